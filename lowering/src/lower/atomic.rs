//! Atomics. Of the threads that hold the same element, one does the operation and tells the others its result.

use warploom_dialect::layout::Bases;
use warploom_dialect::ops::{
    AtomicCas, AtomicLoad, AtomicPoll, AtomicRmw, AtomicStore, MemScope, MemSemantic, RmwKind,
};
use warploom_dialect::{Op, Value};
use warploom_passes::analysis::access;

use super::{Lowerer, Result};
use crate::ptx::{Atomic, AtomicOp, Comparison, Inst, Regs, ScopeKind, Ty};

/// What the atomic ops come down to.
struct Update {
    op: AtomicOp,
    ty: Ty,
    semantic: MemSemantic,
    scope: MemScope,
    ptr: Value,
    expected: Option<Value>,
    /// For a load, its result.
    value: Value,
    mask: Option<Value>,
    /// The register bases of the elements that one instruction updates.
    vector: Bases,
}

impl Lowerer<'_> {
    pub(super) fn atomic_rmw(&mut self, op: AtomicRmw) -> Result {
        let ir = self.ir;
        let (ptr, value, mask) = (op.ptr(ir), op.value(ir), op.mask(ir));
        let class = self.class(value);
        let (atomic, mut ty) = match op.kind(ir) {
            RmwKind::FAdd => (AtomicOp::Add, self.float_type(*op, value)?),
            _ if self.bits(value) == 1 => return Err(self.unsupported_type(*op, value)),
            RmwKind::And => (AtomicOp::And, class.untyped()),
            RmwKind::Or => (AtomicOp::Or, class.untyped()),
            RmwKind::Xor => (AtomicOp::Xor, class.untyped()),
            RmwKind::Exchange => (AtomicOp::Exchange, class.untyped()),
            RmwKind::Add => (AtomicOp::Add, class.int(false)),
            RmwKind::Max => (AtomicOp::Max, class.int(true)),
            RmwKind::Min => (AtomicOp::Min, class.int(true)),
            RmwKind::UMax => (AtomicOp::Max, class.int(false)),
            RmwKind::UMin => (AtomicOp::Min, class.int(false)),
        };
        let mut vector = self.vector(*op, ptr, mask)?;
        vector.truncate(access::widest_update(ir, op, self.f.target).ilog2() as usize);
        if !vector.is_empty() {
            ty = ty.paired().unwrap_or(ty);
        }
        let (semantic, scope) = (op.semantic(ir), op.scope(ir));
        self.update(*op, &Update { op: atomic, ty, semantic, scope, ptr, expected: None, value, mask, vector })
    }

    pub(super) fn atomic_cas(&mut self, op: AtomicCas) -> Result {
        let ir = self.ir;
        let value = op.value(ir);
        let update = Update {
            op: AtomicOp::CompareAndSwap,
            ty: self.class(value).untyped(),
            semantic: op.semantic(ir),
            scope: op.scope(ir),
            ptr: op.ptr(ir),
            expected: Some(op.expected(ir)),
            value,
            mask: None,
            vector: Bases::new(),
        };
        self.update(*op, &update)
    }

    pub(super) fn atomic_load(&mut self, op: AtomicLoad) -> Result {
        let ir = self.ir;
        let order = (op.semantic(ir), op.scope(ir));
        self.transfer_atomically(*op, AtomicOp::Load, order, op.out(ir), op.mask(ir))
    }

    pub(super) fn atomic_store(&mut self, op: AtomicStore) -> Result {
        let ir = self.ir;
        let order = (op.semantic(ir), op.scope(ir));
        self.transfer_atomically(*op, AtomicOp::Store, order, op.value(ir), op.mask(ir))
    }

    fn transfer_atomically(
        &mut self,
        op: Op,
        direction: AtomicOp,
        (semantic, scope): (MemSemantic, MemScope),
        value: Value,
        mask: Option<Value>,
    ) -> Result {
        self.check_one_way(op, direction, semantic)?;
        if self.bits(value) == 1 {
            return Err(self.unsupported_type(op, value));
        }
        let (ty, ptr) = (self.f.empty_chunk(self.bits(value), 1).ty, op.operand(self.ir, 0));
        let vector = Bases::new();
        self.update(op, &Update { op: direction, ty, semantic, scope, ptr, expected: None, value, mask, vector })
    }

    fn check_one_way(&self, op: Op, direction: AtomicOp, semantic: MemSemantic) -> Result {
        let own = if direction == AtomicOp::Load { MemSemantic::Acquire } else { MemSemantic::Release };
        if semantic == own || semantic == MemSemantic::Relaxed {
            return Ok(());
        }
        Err(op.error(self.ir, format!("`{}` must be `relaxed` or `{}`", op.name(self.ir), own.keyword())))
    }

    /// Each thread spins on its own elements in turn, and then waits for the others of its block.
    pub(super) fn atomic_poll(&mut self, op: AtomicPoll) -> Result {
        let ir = self.ir;
        if op.timeout(ir).is_some() {
            return Err(op
                .error(ir, "`tt.atomic_poll` with a timeout is not supported")
                .note("leave the timeout out, or count tries in a loop around `tl.atomic_load`"));
        }
        let (expected, semantic, scope) = (op.expected(ir), op.semantic(ir), op.scope(ir));
        self.check_one_way(*op, AtomicOp::Load, semantic)?;
        let (class, pointers, wanted) = (self.class(expected), self.regs(op.ptr(ir)), self.regs(expected));
        let layout = self.layout(expected);
        let is_first_copy = self.is_first_copy(&layout);
        self.only_where(is_first_copy, |Self { f, .. }| {
            for (&pointer, &wanted) in pointers.iter().zip(wanted.iter()) {
                let (again, seen, address) = (f.label(), f.variable(class), f.address(pointer));
                let (op, ty, old, values) = (AtomicOp::Load, class.untyped(), Regs::from_slice(&[seen]), Regs::new());
                let load = Atomic { op, ty, semantic, scope, is_shared: false, old, address, expected: None, values };
                f.open_scope(ScopeKind::InnermostLoop);
                f.emit(Inst::Label(again));
                f.emit(Inst::Atomic(Box::new(load)));
                let found = f.current(seen);
                let differs = f.compare(Comparison::Ne, class.int(false), found, wanted);
                f.emit_if(differs, Inst::Branch(again));
                f.close_scope();
            }
        });
        self.f.barrier();
        let succeeded = self.f.constant(self.class(op.out(ir)), 1);
        self.define(op.out(ir), vec![succeeded; wanted.len()]);
        Ok(())
    }

    fn update(&mut self, op: Op, update: &Update) -> Result {
        let &Update { ty, semantic, scope, value, .. } = update;
        let (bits, layout, is_load) = (self.bits(value), self.layout(value), update.op == AtomicOp::Load);
        let acquires = matches!(semantic, MemSemantic::Acquire | MemSemantic::AcqRel);
        let is_used = !op.is_unused(self.ir);
        let returns =
            is_used || acquires || matches!(update.op, AtomicOp::Exchange | AtomicOp::CompareAndSwap | AtomicOp::Load);
        let is_native = match ty {
            _ if is_load || update.op == AtomicOp::Store => true,
            Ty::BF16 => self.f.target.has_vector_atomics(),
            _ => bits >= 32 || !ty.is_integral() || update.op == AtomicOp::CompareAndSwap,
        };

        let (pointers, is_first_copy) = (self.regs(update.ptr), self.is_first_in_cluster(&layout));
        let zero = self.f.constant(self.class(value), 0);
        let mut olds = vec![zero; pointers.len()];
        for group in layout.groups(&update.vector) {
            let old = if returns { self.f.empty_chunk(bits, group.len()).regs } else { Regs::new() };
            if is_used && is_native {
                let zeros = self.f.pack_elements(&Regs::from_elem(zero, group.len()), bits);
                self.f.assign(&old, &zeros);
                group.iter().zip(self.f.unpack_elements(&old, bits, group.len())).for_each(|(&at, reg)| olds[at] = reg);
            }
            let elements: Regs = group.iter().filter(|_| !is_load).map(|&index| self.regs(value)[index]).collect();
            let (values, address) = (self.f.pack_elements(&elements, bits), self.f.address(pointers[group[0]]));
            let expected = update.expected.map(|expected| self.regs(expected)[group[0]]);
            let enabled = self.enabled(update.mask, group[0]);
            let enabled = self.f.and(enabled, is_first_copy);
            let atomic =
                Atomic { op: update.op, ty, semantic, scope, is_shared: false, old, address, expected, values };
            if is_native {
                self.f.emit_if(enabled, Inst::Atomic(Box::new(atomic)));
            } else {
                olds[group[0]] = self.update_by_swapping(enabled, &atomic, bits);
            }
        }
        if is_used {
            olds = self.broadcast_from_first_copy(op, olds, bits, &layout)?;
        }
        if let &[out] = op.results(self.ir) {
            self.define(out, olds);
        }
        Ok(())
    }
}
