//! Dots, and what the three ways of computing them share.

mod descriptor;
mod fma;
mod mma;
mod scaled_mma;
mod streamed;
mod tcgen05;
mod wgmma;

pub use streamed::left_to_dots;

use rustc_hash::FxHashSet;
use warploom_dialect::layout::{Bases, Layout};
use warploom_dialect::ops::{Dot, For};
use warploom_dialect::{Ir, Op, Opcode, Traits, Type, Use, Value, ValueDef};

use super::{Lowerer, Result};
use crate::ptx::{Reg, Regs, Ty};

/// The index of a dot's accumulator among its operands.
const ACCUMULATOR: u32 = 2;

impl Lowerer<'_> {
    pub(super) fn dot(&mut self, op: Dot) -> Result {
        let ir = self.ir;
        let result = op.out(ir).encoding(ir);
        let is_operand = |value: Value, index| {
            let operand = value.encoding(ir).and_then(|encoding| encoding.as_dot_operand(ir));
            operand.is_some_and(|operand| operand.index == index && Some(operand.parent) == result)
        };
        if !is_operand(op.a(ir), 0) || !is_operand(op.b(ir), 1) {
            return Err(self.unsupported(*op, " with operands that are not in its `dot_op` layouts"));
        }
        match result.and_then(|encoding| encoding.as_mma(ir)) {
            Some(_) => self.mma_dot(op),
            None => self.fma_dot(op),
        }
    }

    /// The type that tensor cores read an operand as.
    fn operand_type(&self, op: Op, operand: Value) -> Result<Ty> {
        match operand.element(self.ir) {
            Type::I8 => Ok(Ty::S8),
            Type::F8E4M3FN if self.f.target.has_fp8_conversions() => Ok(Ty::E4M3),
            Type::F8E5M2 if self.f.target.has_fp8_conversions() => Ok(Ty::E5M2),
            Type::F32 => Ok(Ty::TF32),
            _ => self.float_type(op, operand),
        }
    }

    /// The types of the accumulator and of both operands, if tensor cores have that combination.
    fn tensor_core_types(&self, op: Op) -> Result<[Ty; 3]> {
        let [a, b, acc] = [0, 1, 2].map(|index| op.operand(self.ir, index));
        let acc_type = if acc.element(self.ir) == Type::I32 { Ty::S32 } else { self.float_type(op, acc)? };
        match [acc_type, self.operand_type(op, a)?, self.operand_type(op, b)?] {
            types @ ([Ty::S32, Ty::S8, Ty::S8]
            | [Ty::F32 | Ty::F16, Ty::E4M3 | Ty::E5M2, Ty::E4M3 | Ty::E5M2]
            | [Ty::F32 | Ty::F16, Ty::F16, Ty::F16]
            | [Ty::F32, Ty::BF16, Ty::BF16]
            | [Ty::F32, Ty::TF32, Ty::TF32]
            | [Ty::F64, Ty::F64, Ty::F64]) => Ok(types),
            types => {
                let [acc, a, b] = types.map(Ty::name);
                Err(self.unsupported(op, &format!(" of {a} by {b} into {acc}")))
            }
        }
    }

    /// Whether `dot` may overwrite the registers of its accumulator: nothing else reads them, and they are variables
    /// that get a new value each time the dot's block runs.
    pub(super) fn owns_accumulator(&self, dot: Op, acc: Value) -> bool {
        let ir = self.ir;
        let mut value = acc;
        while value.only_use(ir).is_some() && value.block(ir) == dot.block(ir) {
            match value.def(ir) {
                ValueDef::Argument(block, _) => return block.parent(ir).is_some_and(|op| op.view::<For>(ir).is_some()),
                ValueDef::Result(op, index) => match op.opcode(ir) {
                    Opcode::WarpGroupDotWait => value = op.operand(ir, index as usize),
                    Opcode::WarpGroupDot | Opcode::For => return true,
                    _ => return false,
                },
            }
        }
        false
    }

    /// The value whose registers `dot` may take for its sums, if its accumulator is only an elementwise update of that one,
    /// as in `acc * decay`. In other registers, the sums would be copied back on each trip.
    fn updated_accumulator(&self, dot: Op, acc: Value) -> Option<Value> {
        let ir = self.ir;
        let is_update = |op: &Op| op.has(ir, Traits::ELEMENTWISE) && op.block(ir) == dot.block(ir);
        // Each value comes with the use that leads to the dot.
        let mut pending = vec![(acc, Use { op: dot, index: ACCUMULATOR })];
        while let Some((value, slot)) = pending.pop() {
            if self.owns_accumulator(dot, value) || is_spent_state(ir, dot, value, slot) {
                return Some(value);
            }
            let update = value.op(ir).filter(|op| is_update(op) && op.results(ir).len() == 1);
            if let (Some(update), Some(_)) = (update, value.only_use(ir)) {
                let operands = update.operands(ir).iter().zip(0..).filter(|(operand, _)| operand.ty(ir) == acc.ty(ir));
                pending.extend(operands.map(|(&operand, index)| (operand, Use { op: update, index })));
            }
        }
        None
    }

    /// The packed registers of one fragment: the element at `origin`, and those that `steps` lead to from it.
    fn fragment(&mut self, regs: &[Reg], layout: &Layout, bits: u32, origin: u32, steps: &[u32]) -> Regs {
        let elements: Regs = fragment_registers(layout, origin, steps).map(|register| regs[register]).collect();
        self.f.pack_elements(&elements, bits)
    }
}

/// Whether `state` is carried by the loop of `dot`, and is needed from the dot on only for its use in `slot`.
///
/// Pure ops are computed late, so this must hold for all that they make of it too. A `wgmma` reads its operands at once.
fn is_spent_state(ir: &Ir, dot: Op, state: Value, slot: Use) -> bool {
    let Some(for_op) = dot.parent(ir).and_then(|parent| parent.view::<For>(ir)) else { return false };
    if for_op.carried_index(ir, state).is_none() {
        return false;
    }
    let mut pending: Vec<Op> = state.uses(ir).iter().filter(|&&other| other != slot).map(|other| other.op).collect();
    let mut seen = FxHashSet::default();
    while let Some(user) = pending.pop() {
        if user.block(ir) != dot.block(ir) || !user.is_before(ir, dot) {
            return false;
        }
        if user.opcode(ir) != Opcode::WarpGroupDot && seen.insert(user) {
            pending.extend(user.results(ir).iter().flat_map(|result| result.users(ir)));
        }
    }
    true
}

fn fragment_registers(layout: &Layout, origin: u32, steps: &[u32]) -> impl Iterator<Item = usize> + use<> {
    let first = layout.register_of(origin);
    let bits: Bases = steps.iter().map(|&step| layout.register_of(step) as u32).collect();
    (0..1 << bits.len()).map(move |index| first ^ warploom_dialect::layout::apply(&bits, index) as usize)
}

/// The index in an operand of the row, or column, that the result's element at `index` needs, with K at 0.
fn operand_origin(result: &Layout, operand: &Layout, k_dim: usize, index: u32) -> u32 {
    operand.space.index(&result.space.coordinates(index)) & !operand.space.mask(k_dim)
}
