//! Loads, stores and reductions through a window, as those through a tensor of pointers.
//!
//! Where the window stands is kept in scalars: one distance that all pointers move by, and for each dimension the
//! range of indices that are in bounds. So the tensor of pointers is loop-invariant, and masks compare `i32`s.

use warploom_dialect::ops::{
    self, DescriptorReduce, DescriptorReduceKind, IntPredicate, Load, MemScope, MemSemantic, RmwKind,
};
use warploom_dialect::{Builder, Diagnostic, Dims, Ir, Op, OpView, Opcode, Signedness, Type, TypeKind, Value, Values};

use super::{Window, fill, widened};
use crate::legalize::tensors::{along, broadcast, indices, splat_as, with_constant};

pub(super) fn unsupported(ir: &Ir, op: Op) -> Diagnostic {
    let message = format!(
        "`{}` cannot take or give a block pointer or tensor descriptor here; inline calls and structure branches \
         first, and only load, store or advance through it",
        op.name(ir)
    );
    op.error(ir, message)
}

/// Replaces `op`, whose first operand is `window` onto blocks of type `block`.
pub(super) fn replace(ir: &mut Ir, op: Op, mut window: Window, block: Type, may_round: bool) -> Result<(), Diagnostic> {
    use Opcode::*;
    let (opcode, operands) = (op.opcode(ir), Values::from(op.operands(ir)));
    let b = &mut Builder::before(ir, op);
    let zero = b.int(Type::I64, 0);
    let (data, start, rows): (Value, &[Value], _) = match opcode {
        Load | DescriptorLoad => (op.result(b.ir), if opcode == Load { &[] } else { &operands[1..] }, None),
        Store => (operands[1], &[], None),
        DescriptorStore | DescriptorReduce => (operands[1], &operands[2..], None),
        DescriptorGather => (op.result(b.ir), &[zero, operands[2]], Some(operands[1])),
        DescriptorScatter => (operands[3], &[zero, operands[2]], Some(operands[1])),
        _ => return Err(unsupported(b.ir, op)),
    };
    window = window.moved_by(b, start);
    let checked: Dims = match opcode {
        Load | Store => op.get(b.ir, "boundaryCheck").unwrap_or_default(),
        _ => (0..window.rank() as u32).collect(),
    };
    let mut sizes = Dims::from(block.shape(b.ir));
    if let Some(rows) = rows {
        sizes[0] = rows.shape(b.ir)[0];
    }
    let dims = placement(&sizes, data.shape(b.ir))
        .ok_or_else(|| op.error(b.ir, "the tensor differs from the block by more than dimensions of size 1"))?;
    let (ptr, mask) = Addressing { window: &window, like: data.ty(b.ir), rows }.build(b, &dims, &checked);
    let new = match opcode {
        Load | DescriptorLoad | DescriptorGather => *load(b, op, &window, ptr, mask),
        DescriptorReduce if let Some(larger) = float_extreme(b.ir, op, data) => {
            keep_extreme(b, larger, ptr, data, mask)
        }
        DescriptorReduce => {
            let kind = reduction(b.ir, op, block.element(b.ir))?;
            *ops::AtomicRmw::build(b, data.ty(b.ir), ptr, data, mask, kind, MemSemantic::Relaxed, MemScope::Gpu)
        }
        _ => *ops::Store::build(b, ptr, data, mask),
    };
    for (name, attr) in op.attrs(ir).to_vec() {
        let name = name.as_str(ir).to_owned();
        if !["boundaryCheck", "padding", "kind"].contains(&name.as_str()) {
            ir.set_attr(new, &name, attr);
        }
    }
    let mut results = Values::from(&new.results(ir)[..op.results(ir).len()]);
    let rounds = window.rounds_to_tf32();
    if let [loaded] = &mut results[..]
        && may_round
        && loaded.element(ir) == Type::F32
        && rounds.constant_bits(ir) != Some(0)
    {
        let b = &mut Builder::before(ir, op);
        let rounded = round_to_tf32(b, *loaded);
        *loaded = b.select(rounds, rounded, *loaded);
    }
    ir.replace_op(op, &results);
    Ok(())
}

/// Rounds as TMA does: to the nearest, and to the even one in a tie. A NaN stays, since it might round to an infinity.
fn round_to_tf32(b: &mut Builder<'_>, floats: Value) -> Value {
    const DROPPED_BITS: i64 = 13;
    let bits = b.cast(Opcode::Bitcast, floats, Type::I32);
    let kept = with_constant(b, Opcode::ShrUI, bits, DROPPED_BITS);
    let is_odd = with_constant(b, Opcode::AndI, kept, 1);
    let bias = with_constant(b, Opcode::AddI, is_odd, (1 << (DROPPED_BITS - 1)) - 1);
    let biased = b.binary(Opcode::AddI, bits, bias);
    let rounded = with_constant(b, Opcode::AndI, biased, -1 << DROPPED_BITS);
    let rounded = b.cast(Opcode::Bitcast, rounded, Type::F32);
    let flags = floats.ty(b.ir).with_element(b.ir, Type::I1);
    let is_nan = ops::CmpF::build(b, flags, floats, floats, ops::FloatPredicate::Uno).out(b.ir);
    b.select(is_nan, floats, rounded)
}

fn load(b: &mut Builder<'_>, op: Op, window: &Window, ptr: Value, mask: Option<Value>) -> Load {
    let data = op.result(b.ir);
    let outside = match op.view::<Load>(b.ir) {
        Some(load) => load.padding(b.ir).map(|padding| fill(b, data.element(b.ir), padding)),
        None => Some(window.fill()),
    };
    let other = mask.and(outside).map(|scalar| splat_as(b, scalar, data));
    Load::build(b, data.ty(b.ir), ptr, mask, other)
}

/// If `op` is a minimum or a maximum of floats, whether it is a maximum.
fn float_extreme(ir: &Ir, op: Op, data: Value) -> Option<bool> {
    data.element(ir).as_float(ir)?;
    match DescriptorReduce::wrap(op).kind(ir) {
        DescriptorReduceKind::Min => Some(false),
        DescriptorReduceKind::Max => Some(true),
        _ => None,
    }
}

/// Positive floats are ordered as their bits are with sign, and negative ones in reverse without. A NaN is left out.
fn keep_extreme(b: &mut Builder<'_>, larger: bool, ptr: Value, data: Value, mask: Option<Value>) -> Op {
    let int = b.ir.int_type(data.ty(b.ir).element_bits(b.ir));
    let (pointer, flags) = (b.ir.pointer_type(int), data.ty(b.ir).with_element(b.ir, Type::I1));
    let (ptr, bits) = (b.cast(Opcode::Bitcast, ptr, pointer), b.cast(Opcode::Bitcast, data, int));
    let is_number = ops::CmpF::build(b, flags, data, data, ops::FloatPredicate::Ord).out(b.ir);
    let (counts, zero) =
        (mask.map_or(is_number, |mask| b.binary(Opcode::AndI, mask, is_number)), b.int(bits.ty(b.ir), 0));
    let mut update = |sign: IntPredicate, kind: RmwKind| {
        let has_sign = b.compare(sign, bits, zero);
        let mask = b.binary(Opcode::AndI, counts, has_sign);
        *ops::AtomicRmw::build(b, bits.ty(b.ir), ptr, bits, Some(mask), kind, MemSemantic::Relaxed, MemScope::Gpu)
    };
    update(IntPredicate::Sge, if larger { RmwKind::Max } else { RmwKind::Min });
    update(IntPredicate::Slt, if larger { RmwKind::UMin } else { RmwKind::UMax })
}

fn reduction(ir: &Ir, op: Op, element: Type) -> Result<RmwKind, Diagnostic> {
    use DescriptorReduceKind::*;
    let is_unsigned = matches!(element.kind(ir), TypeKind::Int { signedness: Signedness::Unsigned, .. });
    Ok(match (DescriptorReduce::wrap(op).kind(ir), element.as_float(ir)) {
        (Add, Some(_)) => RmwKind::FAdd,
        (Add, None) => RmwKind::Add,
        (Min, None) if is_unsigned => RmwKind::UMin,
        (Max, None) if is_unsigned => RmwKind::UMax,
        (Min, None) => RmwKind::Min,
        (Max, None) => RmwKind::Max,
        (And, None) => RmwKind::And,
        (Or, None) => RmwKind::Or,
        (Xor, None) => RmwKind::Xor,
        (kind, _) => {
            let message = format!(
                "no atomic instruction does a descriptor's `{}` on this type; use `tl.atomic_cas` on pointers",
                kind.keyword()
            );
            return Err(op.error(ir, message));
        }
    })
}

/// For each dimension of a block, the one of `shape` that it becomes. Those of size 1 need none.
fn placement(block: &[u32], shape: &[u32]) -> Option<Vec<Option<usize>>> {
    if block == shape {
        return Some((0..shape.len()).map(Some).collect());
    }
    let mut long = (0..shape.len()).filter(|&dim| shape[dim] > 1);
    let mut place =
        |size: u32| if size == 1 { Some(None) } else { long.next().filter(|&dim| shape[dim] == size).map(Some) };
    let dims = block.iter().map(|&size| place(size)).collect();
    if long.next().is_some() { None } else { dims }
}

struct Addressing<'a> {
    window: &'a Window,
    /// The type of the tensor that is read or written.
    like: Type,
    /// The indices in the first dimension, if they are not consecutive.
    rows: Option<Value>,
}

impl Addressing<'_> {
    /// The pointers, and the mask if any dimension is `checked`.
    fn build(&self, b: &mut Builder<'_>, dims: &[Option<usize>], checked: &[u32]) -> (Value, Option<Value>) {
        let shape = Dims::from(self.like.shape(b.ir));
        let mut reached = Dims::from_elem(1, shape.len());
        let corner = b.ir.tensor_type(reached.clone(), Type::I32, self.like.encoding(b.ir));
        let mut ptr = b.splat_like(self.window.base(), corner);
        let mut distance = b.int(Type::I64, 0);
        let mut mask = None;
        for (index, &dim) in dims.iter().enumerate() {
            let [size, stride, offset] = self.window.dimension(index);
            let rows = self.rows.filter(|_| index == 0);
            let positions = match (dim, rows) {
                (Some(dim), Some(rows)) => along(b, self.like, dim, |b, encoding| {
                    encoding.map_or(rows, |encoding| b.in_encoding(rows, encoding))
                }),
                (Some(dim), None) => indices(b, self.like, dim),
                (None, _) => b.int(corner, 0),
            };
            let wide = widened(b, positions);
            if let Some(dim) = dim {
                reached[dim] = shape[dim];
                let strides = splat_as(b, stride, wide);
                let steps = b.binary(Opcode::MulI, wide, strides);
                let (from, steps) = (broadcast(b, ptr, &reached), broadcast(b, steps, &reached));
                ptr = b.binary(Opcode::AddPtr, from, steps);
            }
            let skipped = b.binary(Opcode::MulI, offset, stride);
            distance = b.binary(Opcode::AddI, distance, skipped);
            if checked.contains(&(index as u32)) {
                let inside = match rows {
                    Some(_) => between(b, wide, offset, size),
                    None => in_bounds(b, positions, dim.map_or(1, |dim| shape[dim]), offset, size),
                };
                let inside = broadcast(b, inside, &shape);
                mask = Some(mask.map_or(inside, |mask| b.binary(Opcode::AndI, mask, inside)));
            }
        }
        let distance = splat_as(b, distance, ptr);
        (b.binary(Opcode::AddPtr, ptr, distance), mask)
    }
}

/// Where `offset + positions`, for positions below `count`, lies in `0..size`.
fn in_bounds(b: &mut Builder<'_>, positions: Value, count: u32, offset: Value, size: Value) -> Value {
    let zero = b.int(Type::I64, 0);
    let [first, end] = [zero, size].map(|bound| {
        let position = b.binary(Opcode::SubI, bound, offset);
        let position = with_constant(b, Opcode::MaxSI, position, 0);
        let position = with_constant(b, Opcode::MinSI, position, count.into());
        b.cast(Opcode::TruncI, position, Type::I32)
    });
    between(b, positions, first, end)
}

fn between(b: &mut Builder<'_>, positions: Value, first: Value, end: Value) -> Value {
    let [low, high] = [(IntPredicate::Sge, first), (IntPredicate::Slt, end)].map(|(predicate, bound)| {
        let bound = splat_as(b, bound, positions);
        b.compare(predicate, positions, bound)
    });
    b.binary(Opcode::AndI, low, high)
}
