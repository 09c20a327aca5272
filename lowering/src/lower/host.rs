//! What the launcher does for a kernel: it computes integers from the arguments, encodes tensor maps, and checks guards.

use rustc_hash::{FxHashMap, FxHashSet};
use warploom_dialect::ops::{CmpI, MakeDescriptor, Padding};
use warploom_dialect::{Ir, Op, OpView, Opcode, Traits, Type, Value};
use warploom_passes::analysis::descriptors::is_planned;
use warploom_passes::analysis::roots::Root;
use warploom_passes::schedule::tma::host::{self, Known};

use super::tensor_map::REBASED_BITS;
use super::{Lowerer, Result};
use crate::launch::{Arithmetic, Float, MAX_GUARDS, MapPlan, Size, Step, TensorMap};
use crate::ptx::{Bulk, Class, Expr};

/// Reading a guard takes the kernel about as long as one comparison.
const LEAST_CONDITIONS_OF_A_GUARD: usize = 2;

#[derive(Default)]
pub struct Host {
    pub steps: Vec<Step>,
    pub tensor_maps: Vec<TensorMap>,
    pub guards: Vec<Size>,
    /// The parameter with a bit for each guard, in a kernel that cannot be launched without its plan anyway.
    guard_param: Option<u32>,
    /// What stands for the results of ops.
    computed: FxHashMap<Value, Size>,
}

impl Host {
    pub fn new(ir: &Ir, descriptors: &[MakeDescriptor]) -> Self {
        let kernel = ir.kernel().ok().filter(|_| descriptors.iter().any(|&op| is_planned(ir, *op)));
        // The profiling scratch pointer follows the global one.
        let guard_param = kernel.and_then(|kernel| kernel.entry(ir)).map(|body| body.args(ir).len() as u32 + 1);
        Self { guard_param, ..Self::default() }
    }

    /// Has the launcher check that all `conditions` hold, and returns the number of that guard.
    fn guard(&mut self, ir: &Ir, conditions: &[Value]) -> Option<usize> {
        let sizes: Vec<Size> = conditions.iter().map(|&condition| self.size(ir, condition)).collect::<Option<_>>()?;
        let all = sizes.into_iter().reduce(|all, next| self.step(Opcode::AndI, 1, all, next))?;
        Some(position_or_push(&mut self.guards, all))
    }

    /// Has the launcher compute `value`, if it can.
    fn size(&mut self, ir: &Ir, value: Value) -> Option<Size> {
        for op in host::slice(ir, value)? {
            let size = self.compute(ir, op)?;
            self.computed.insert(op.result(ir), size);
        }
        self.known(ir, value)
    }

    fn known(&self, ir: &Ir, value: Value) -> Option<Size> {
        match host::known(ir, value) {
            Some(Known::Param(index)) => Some(Size::Param(index)),
            Some(Known::Constant(number)) => Some(Size::Constant(number)),
            None => self.computed.get(&value).copied(),
        }
    }

    /// The launcher keeps all integers sign-extended to 64 bits, and pointers as addresses.
    fn compute(&mut self, ir: &Ir, op: Op) -> Option<Size> {
        let (lhs, bits) = (self.known(ir, op.operand(ir, 0))?, op.result(ir).ty(ir).element_bits(ir));
        Some(match op.opcode(ir) {
            Opcode::ExtSI | Opcode::Bitcast | Opcode::PtrToInt | Opcode::IntToPtr => lhs,
            Opcode::TruncI => self.step(Opcode::AddI, bits, lhs, Size::Constant(0)),
            Opcode::ExtUI => {
                let low_bits = (1 << op.operand(ir, 0).ty(ir).element_bits(ir)) - 1;
                self.step(Opcode::AndI, bits, lhs, Size::Constant(low_bits))
            }
            Opcode::AddPtr => {
                let element_bytes = op.result(ir).ty(ir).pointee(ir)?.element_bytes(ir);
                let elements = self.known(ir, op.operand(ir, 1))?;
                let bytes = self.step(Opcode::MulI, u64::BITS, elements, Size::Constant(element_bytes.into()));
                self.step(Opcode::AddI, u64::BITS, lhs, bytes)
            }
            Opcode::CmpI => {
                let (rhs, bits) = (self.known(ir, op.operand(ir, 1))?, op.operand(ir, 0).ty(ir).element_bits(ir));
                let step = Step { op: Arithmetic::Compare(CmpI::wrap(op).predicate(ir)), bits, lhs, rhs };
                Size::Step(position_or_push(&mut self.steps, step))
            }
            opcode => self.step(opcode, bits, lhs, self.known(ir, op.operand(ir, 1))?),
        })
    }

    fn step(&mut self, opcode: Opcode, bits: u32, lhs: Size, rhs: Size) -> Size {
        Size::Step(position_or_push(&mut self.steps, Step { op: Arithmetic::Binary(opcode), bits, lhs, rhs }))
    }

    /// The map of `op`, with boxes of `box_shape`.
    fn describe(&mut self, ir: &Ir, op: MakeDescriptor, block: Type, box_shape: &[u32]) -> Option<TensorMap> {
        let element_bytes = block.element_bytes(ir);
        let outer_strides = op.strides(ir).split_last()?.1;
        let shape = op.shape(ir).iter().map(|&size| self.size(ir, size)).collect::<Option<_>>()?;
        let mut strides: Vec<Size> = outer_strides.iter().map(|&size| self.size(ir, size)).collect::<Option<_>>()?;
        if op.from_zero(ir).0 {
            for (stride, bits) in strides.iter_mut().zip(REBASED_BITS) {
                *stride = Size::Constant((1 << bits) / i64::from(element_bytes));
            }
        }
        let Root::Parameter(parameter) = Root::of(ir, op.base(ir)) else { return None };
        let Size::Param(base) = self.known(ir, parameter)? else { return None };
        let plan = match is_planned(ir, *op) {
            true => Some(self.plan(ir, op, block.element(ir))?),
            false if parameter == op.base(ir) => None,
            false => return None,
        };
        Some(TensorMap { base, element_bytes, shape, strides, box_shape: box_shape.into(), swizzle_bytes: 0, plan })
    }

    fn plan(&mut self, ir: &Ir, op: MakeDescriptor, element: Type) -> Option<MapPlan> {
        let flag = |param: Option<u32>| param.map(|index| Size::Param(index as usize));
        // A descriptor that a select or a loop passes on may reach a store.
        let may_store = |user: Op| user.has(ir, Traits::WRITES_GLOBAL) || !user.has(ir, Traits::READS_GLOBAL);
        let always_nan = (op.padding(ir) == Padding::Nan).then_some(Size::Constant(1));
        Some(MapPlan {
            address: if op.from_zero(ir).0 { None } else { Some(self.size(ir, op.base(ir))?) },
            stored: op.out(ir).users(ir).any(may_store),
            float: match element {
                Type::F16 => Some(Float::F16),
                Type::BF16 => Some(Float::Bf16),
                Type::F32 => Some(Float::F32),
                Type::F64 => Some(Float::F64),
                _ => None,
            },
            nan_padding: always_nan.or(flag(op.nan_param(ir))),
            tf32_rounding: flag(op.tf32_param(ir)),
        })
    }
}

fn position_or_push<T: PartialEq>(items: &mut Vec<T>, item: T) -> usize {
    items.iter().position(|known| *known == item).unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    })
}

/// The operands of a tree of `andi`, each once.
fn conjuncts(ir: &Ir, root: Value) -> Vec<Value> {
    let (mut pending, mut seen, mut leaves) = (vec![root], FxHashSet::default(), Vec::new());
    while let Some(value) = pending.pop() {
        match value.op(ir).filter(|op| op.opcode(ir) == Opcode::AndI) {
            _ if !seen.insert(value) => {}
            Some(and) => pending.extend(and.operands(ir).iter().rev()),
            None => leaves.push(value),
        }
    }
    leaves
}

impl Lowerer<'_> {
    /// Lowers an `andi` of conditions, if the launcher can check those of them that depend on nothing but the arguments.
    ///
    /// The conditions that the kernel then has no use for are never computed.
    pub(super) fn receive_guard(&mut self, and: Op) -> Option<()> {
        let (ir, param) = (self.ir, self.host.guard_param?);
        let is_whole =
            |all: &Value| all.ty(ir) == Type::I1 && all.users(ir).any(|user| user.opcode(ir) != Opcode::AndI);
        let all = Some(and.result(ir)).filter(is_whole)?;
        let (of_launch, of_program): (Vec<_>, Vec<_>) =
            conjuncts(ir, all).into_iter().partition(|&condition| host::slice(ir, condition).is_some());
        if of_launch.len() < LEAST_CONDITIONS_OF_A_GUARD || self.host.guards.len() == MAX_GUARDS {
            return None;
        }
        let bit = self.host.guard(ir, &of_launch)?;
        let bits = self.f.intern(Expr::Param(Class::B64, param));
        let mut holds = self.f.any_set(bits, 1 << bit);
        for condition in of_program {
            holds = self.f.and(holds, self.scalar(condition));
        }
        self.define(all, [holds]);
        Some(())
    }

    /// Asks the launcher for the map.
    pub(super) fn receive_descriptor(&mut self, op: MakeDescriptor) -> Result {
        let (block, format) = self.block_format(*op, op.out(self.ir))?;
        let Some(description) = self.host.describe(self.ir, op, block, &format.shape) else {
            return Err(self.unsupported(*op, " on the host, from values that are not parameters,"));
        };
        let description = TensorMap { swizzle_bytes: format.swizzle_bytes, ..description };
        let index = position_or_push(&mut self.host.tensor_maps, description);
        let map = self.f.intern(Expr::TensorMap(index as u32));
        self.trap_on_nan_bytes(op);
        self.lead(None, Bulk::Prefetch { map });
        self.define(op.out(self.ir), [map]);
        Ok(())
    }
}
