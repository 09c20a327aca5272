//! Barriers in shared memory, and the copies that complete on them.

use super::buffers::check_mutable;
use super::dots::check_shared_operand;
use super::memory::check_tile;
use super::{Rule, ensure};
use crate::ops::{BarrierExpect, InitBarrier, OpView, TmaLoad, TmaStore};
use crate::{Ir, Type, Value};

/// PTX manual, "Contents of the mbarrier object": the range of the arrival count and of the byte count.
const MAX_COUNT: u32 = (1 << 20) - 1;

pub(super) fn check_barrier(ir: &Ir, barrier: Value) -> Rule {
    let is_barrier = barrier.element(ir) == Type::I64 && barrier.shape(ir).len() == 1;
    ensure!(is_barrier, "a barrier must be a memdesc of i64 with one dimension, not '{}'", barrier.ty(ir).display(ir));
    Ok(())
}

/// For an op whose first operand is a barrier.
pub fn on_barrier(ir: &Ir, op: impl OpView) -> Rule {
    check_barrier(ir, op.operand(ir, 0))
}

pub fn init_barrier(ir: &Ir, op: InitBarrier) -> Rule {
    ensure!((1..=MAX_COUNT).contains(&op.count(ir)), "count must be from 1 to {MAX_COUNT}");
    on_barrier(ir, op)
}

pub fn barrier_expect(ir: &Ir, op: BarrierExpect) -> Rule {
    ensure!(op.bytes(ir) <= MAX_COUNT, "can expect at most {MAX_COUNT} bytes");
    on_barrier(ir, op)
}

pub fn tma_load(ir: &Ir, op: TmaLoad) -> Rule {
    check_barrier(ir, op.barrier(ir))?;
    check_mutable(ir, op.dst(ir))
}

pub fn tma_load_limits(ir: &Ir, op: TmaLoad) -> Rule {
    check_shared_operand(ir, "the destination", op.dst(ir))?;
    check_tile(ir, op.desc(ir), op.indices(ir), op.dst(ir))
}

pub fn tma_store_limits(ir: &Ir, op: TmaStore) -> Rule {
    check_shared_operand(ir, "the source", op.src(ir))?;
    check_tile(ir, op.desc(ir), op.indices(ir), op.src(ir))
}
