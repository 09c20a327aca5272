//! The atomics on 8 and 16 bits that have no instruction: a loop around a 16-bit compare-and-swap.
//!
//! A byte is swapped together with its neighbour, which is written back as it was read.

use warploom_dialect::Opcode;

use super::Lowerer;
use super::float::arithmetic;
use super::integer::{resize, widen};
use crate::ptx::{
    Atomic, AtomicOp, BinaryOp, Chunk, Class, Comparison, Function, GlobalHints, Inst, Reg, Regs, ScopeKind, Space, Ty,
};

impl Lowerer<'_> {
    /// Does `atomic` on one element of `bits` where `enabled` holds. Returns the old element, and 0 elsewhere.
    pub(super) fn update_by_swapping(&mut self, enabled: Reg, atomic: &Atomic, bits: u32) -> Reg {
        let (mut address, mut shift) = (atomic.address, self.f.word(0));
        if bits == 8 {
            let pointer = self.f.add_const(address.base, i64::from(address.offset) as u64);
            let (low, aligned) = (self.f.half(pointer, false), self.f.logic_const(BinaryOp::And, pointer, !1));
            let is_odd = self.f.logic_const(BinaryOp::And, low, 1);
            (address, shift) = (self.f.address(aligned), self.f.shift(is_odd, 3));
        }
        let element_of = |f: &mut Function, pair: Reg| {
            let moved = f.binary(BinaryOp::Shr, Ty::U16, pair, shift);
            resize(f, moved, 16, bits, false)
        };

        let zero = self.f.constant(Class::B16, 0);
        let seen = self.f.copy(zero);
        self.only_where(enabled, |Self { f, .. }| {
            let (again, old) = (f.label(), Regs::from_slice(&[seen]));
            let space = Space::Global(GlobalHints { volatile: true, ..GlobalHints::default() });
            f.emit(Inst::Load { space, chunk: Chunk { ty: Ty::U16, regs: old.clone() }, address });
            f.open_scope(ScopeKind::InnermostLoop);
            f.emit(Inst::Label(again));
            let expected = f.copy(seen);
            let before = element_of(f, expected);
            let mut new = updated(f, atomic, before, bits);
            if bits == 8 {
                let changes = f.logic(BinaryOp::Xor, before, new);
                let changes = resize(f, changes, 8, 16, false);
                let changes = f.binary(BinaryOp::Shl, Ty::B16, changes, shift);
                new = f.logic(BinaryOp::Xor, expected, changes);
            }
            let (op, values) = (AtomicOp::CompareAndSwap, Regs::from_slice(&[new]));
            let swap = Atomic { op, ty: Ty::B16, old, address, expected: Some(expected), values, ..*atomic };
            f.emit(Inst::Atomic(Box::new(swap)));
            let found = f.current(seen);
            let was_changed = f.compare(Comparison::Ne, Ty::U16, found, expected);
            f.emit_if(was_changed, Inst::Branch(again));
            f.close_scope();
        });
        let last = self.f.current(seen);
        element_of(&mut self.f, last)
    }
}

/// What `atomic` makes of the element `old`.
fn updated(f: &mut Function, atomic: &Atomic, old: Reg, bits: u32) -> Reg {
    let (ty, value) = (atomic.ty, atomic.values[0]);
    let op = match atomic.op {
        AtomicOp::Exchange | AtomicOp::CompareAndSwap | AtomicOp::Store => return value,
        AtomicOp::Load => return old,
        AtomicOp::Add if !ty.is_integral() => return arithmetic(f, Opcode::AddF, ty, false, &[old, value]),
        AtomicOp::Add => BinaryOp::Add,
        AtomicOp::And => BinaryOp::And,
        AtomicOp::Or => BinaryOp::Or,
        AtomicOp::Xor => BinaryOp::Xor,
        AtomicOp::Min => BinaryOp::Min,
        AtomicOp::Max => BinaryOp::Max,
    };
    let [old, value] = [old, value].map(|reg| widen(f, reg, bits, ty.is_signed()));
    f.binary(op, ty, old, value)
}
