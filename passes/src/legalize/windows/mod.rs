//! Turns block pointers and tensor descriptors, both windows onto a strided array, into pointers and masks.
//!
//! A window is taken apart into scalars, which go through control flow in its place. Canonicalization then stops
//! carrying those that never change.

mod access;

use rustc_hash::FxHashMap;
use warploom_dialect::number::Format;
use warploom_dialect::ops::{Advance, MakeDescriptor, MakeTensorPtr, Padding};
use warploom_dialect::{Builder, Diagnostic, Ir, Op, OpView, Opcode, Type, TypeKind, Value, Values};

use crate::analysis::axis::{AxisAnalysis, DIVISIBILITY};
use crate::analysis::values::defined_values;
use crate::driver::dce;

/// A descriptor's base and outer strides are multiples of this many bytes.
const DESCRIPTOR_ALIGNMENT: u32 = 16;

/// Which windows to replace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    BlockPointer,
    Descriptor,
}

impl Kind {
    /// The tensor type of one block, if `value` is a window of this kind.
    fn block(self, ir: &Ir, value: Value) -> Option<Type> {
        match (self, value.ty(ir).kind(ir)) {
            (Self::BlockPointer, &TypeKind::Pointer { pointee, .. }) if pointee.is_tensor(ir) => Some(pointee),
            (Self::Descriptor, &TypeKind::TensorDesc(block)) => Some(block),
            _ => None,
        }
    }
}

/// Calls must be inlined and branches structured first. The windows in `kept` stay, and must only be accessed through.
pub fn run(ir: &mut Ir, kind: Kind, kept: &[Value]) -> Result<(), Diagnostic> {
    let is_window = |value: Value| kind.block(ir, value).is_some() && !kept.contains(&value);
    let mut ops = Vec::new();
    ir.root().walk(ir, &mut |op| {
        if defined_values(ir, op).any(is_window) || op.operands(ir).iter().copied().any(is_window) {
            ops.push(op);
        }
    });
    if ops.is_empty() {
        return Ok(());
    }
    let axes = (kind == Kind::Descriptor).then(|| AxisAnalysis::new(ir));
    let may_round = ops.iter().filter_map(|op| op.view::<MakeDescriptor>(ir)).any(|op| op.tf32_param(ir).is_some());
    let mut pass = Windows { kind, axes, may_round, parts: FxHashMap::default() };
    ops.into_iter().try_for_each(|op| pass.replace(ir, op))?;
    dce::run(ir);
    Ok(())
}

/// The scalars of a window: the base, what a load gives outside the array, whether it rounds to tf32, then for each
/// dimension in turn the array's sizes, its strides in elements, and the window's offsets, all as `i64`.
#[derive(Clone)]
struct Window {
    parts: Vec<Value>,
}

impl Window {
    const FIXED: usize = 3;

    fn part_types(ir: &mut Ir, block: Type) -> Vec<Type> {
        let element = block.element(ir);
        let signless = element.as_int(ir).map_or(element, |bits| ir.int_type(bits));
        let mut types = vec![ir.pointer_type(signless), signless, Type::I1];
        types.resize(Self::FIXED + 3 * block.shape(ir).len(), Type::I64);
        types
    }

    fn new(b: &mut Builder<'_>, base: Value, padding: Padding, per_dimension: [&[Value]; 3]) -> Self {
        let element = base.ty(b.ir).pointee(b.ir).expect("a verified base is a pointer");
        let mut parts = vec![base, fill(b, element, padding), b.int(Type::I1, 0)];
        parts.extend(per_dimension.into_iter().flatten().map(|&number| widened(b, number)));
        Self { parts }
    }

    fn base(&self) -> Value {
        self.parts[0]
    }

    fn fill(&self) -> Value {
        self.parts[1]
    }

    fn rounds_to_tf32(&self) -> Value {
        self.parts[2]
    }

    /// The same window, padding and rounding as the launch of a descriptor from the host says.
    fn with_launch_flags(mut self, b: &mut Builder<'_>, op: MakeDescriptor) -> Self {
        if let Some(pads_with_nan) = op.nan_flag(b.ir) {
            let nan = fill(b, self.fill().ty(b.ir), Padding::Nan);
            self.parts[1] = b.select(pads_with_nan, nan, self.fill());
        }
        self.parts[2] = op.tf32_flag(b.ir).unwrap_or(self.rounds_to_tf32());
        self
    }

    fn rank(&self) -> usize {
        (self.parts.len() - Self::FIXED) / 3
    }

    /// The size, the stride and the offset.
    fn dimension(&self, dim: usize) -> [Value; 3] {
        [0, 1, 2].map(|group| self.parts[Self::FIXED + group * self.rank() + dim])
    }

    fn moved_by(mut self, b: &mut Builder<'_>, steps: &[Value]) -> Self {
        let first_offset = Self::FIXED + 2 * self.rank();
        for (offset, &step) in self.parts[first_offset..].iter_mut().zip(steps) {
            let step = widened(b, step);
            *offset = b.binary(Opcode::AddI, *offset, step);
        }
        self
    }
}

fn fill(b: &mut Builder<'_>, element: Type, padding: Padding) -> Value {
    let nan = element.as_float(b.ir).filter(|_| padding == Padding::Nan).map(|kind| Format::of(kind).nan());
    b.constant(element, nan.unwrap_or(0))
}

fn widened(b: &mut Builder<'_>, number: Value) -> Value {
    if number.element(b.ir) == Type::I64 { number } else { b.cast(Opcode::ExtSI, number, Type::I64) }
}

struct Windows {
    kind: Kind,
    axes: Option<AxisAnalysis>,
    /// Whether any descriptor can be asked to round to tf32.
    may_round: bool,
    parts: FxHashMap<Value, Window>,
}

impl Windows {
    fn replace(&mut self, ir: &mut Ir, op: Op) -> Result<(), Diagnostic> {
        let operands = Values::from(op.operands(ir));
        let b = &mut Builder::before(ir, op);
        let window = match op.opcode(b.ir) {
            Opcode::For | Opcode::While | Opcode::If | Opcode::Yield | Opcode::Condition => {
                self.pass_through(ir, op);
                return Ok(());
            }
            Opcode::MakeTensorPtr => {
                let op = MakeTensorPtr::wrap(op);
                let [shape, strides, offsets] = [op.shape(b.ir), op.strides(b.ir), op.offsets(b.ir)].map(Values::from);
                Window::new(b, operands[0], Padding::Zero, [&shape, &strides, &offsets])
            }
            Opcode::MakeDescriptor => self.descriptor(b, MakeDescriptor::wrap(op)),
            Opcode::Advance => self.parts[&Advance::wrap(op).ptr(b.ir)].clone().moved_by(b, &operands[1..]),
            Opcode::Select => {
                let pairs = self.parts[&operands[1]].parts.iter().zip(&self.parts[&operands[2]].parts);
                Window { parts: pairs.map(|(&yes, &no)| b.select(operands[0], yes, no)).collect() }
            }
            Opcode::Poison => {
                self.fresh(b.ir, op.result(b.ir), |ir, ty| Builder::before(ir, op).simple(Opcode::Poison, ty, &[]))
            }
            Opcode::Func => {
                let message = "a block pointer or tensor descriptor cannot be a parameter; pass the base pointer, and \
                               make it in the kernel";
                return Err(op.error(ir, message));
            }
            _ => {
                let window = operands.first().and_then(|first| self.parts.get(first).zip(self.kind.block(ir, *first)));
                let (window, block) = window.ok_or_else(|| access::unsupported(ir, op))?;
                return access::replace(ir, op, window.clone(), block, self.may_round);
            }
        };
        self.parts.insert(op.result(ir), window);
        Ok(())
    }

    /// New parts for the window `value`, each made by `make` from its type.
    fn fresh(&self, ir: &mut Ir, value: Value, mut make: impl FnMut(&mut Ir, Type) -> Value) -> Window {
        let block = self.kind.block(ir, value).expect("only windows are taken apart");
        Window { parts: Window::part_types(ir, block).into_iter().map(|ty| make(ir, ty)).collect() }
    }

    /// Appends the parts of each window that `op` takes or gives. The windows themselves are left dead.
    fn pass_through(&mut self, ir: &mut Ir, op: Op) {
        for operand in Values::from(op.operands(ir)) {
            self.parts
                .get(&operand)
                .into_iter()
                .flat_map(|window| &window.parts)
                .for_each(|&part| ir.push_operand(op, part));
        }
        let windows: Values = defined_values(ir, op).filter(|&value| self.kind.block(ir, value).is_some()).collect();
        for value in windows {
            let window = self.fresh(ir, value, |ir, ty| match (value.op(ir), value.block(ir)) {
                (None, Some(block)) => ir.append_arg(block, ty, op.location(ir)),
                _ => ir.append_result(op, ty),
            });
            self.parts.insert(value, window);
        }
    }

    fn descriptor(&self, b: &mut Builder<'_>, op: MakeDescriptor) -> Window {
        let (base, shape, mut strides) = (op.base(b.ir), Values::from(op.shape(b.ir)), Values::from(op.strides(b.ir)));
        let element_bytes = base.ty(b.ir).pointee(b.ir).map_or(1, |element| element.element_bytes(b.ir).max(1));
        let zero = b.int(Type::I64, 0);
        let base = self.promise(b, Opcode::AddPtr, base, DESCRIPTOR_ALIGNMENT);
        for stride in strides.iter_mut().rev().skip(1) {
            *stride = self.promise(b, Opcode::AddI, *stride, DESCRIPTOR_ALIGNMENT / element_bytes);
        }
        Window::new(b, base, op.padding(b.ir), [&shape, &strides, &Values::from_elem(zero, shape.len())])
            .with_launch_flags(b, op)
    }

    /// `value`, known to be a multiple of `divisor`. Where that takes a hint, it stands on an addition of zero.
    fn promise(&self, b: &mut Builder<'_>, add: Opcode, value: Value, divisor: u32) -> Value {
        if self.axes.as_ref().is_some_and(|axes| axes.of(value).divisibility(0) >= divisor) {
            return value;
        }
        let zero = b.int(if add == Opcode::AddI { value.ty(b.ir) } else { Type::I32 }, 0);
        let sum = b.binary(add, value, zero);
        b.ir.set_attr(sum.op(b.ir).expect("it was just built"), DIVISIBILITY, divisor);
        sum
    }
}
