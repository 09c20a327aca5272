//! What it costs to have a value in a layout, in cycles for each warp.

use warploom_dialect::layout::{Conversion, EXCHANGE_LATENCY, Encoding, Exchange};
use warploom_dialect::ops::{Load, Store};
use warploom_dialect::{Ir, Op, OpView, Opcode, Traits, Value};

use super::{Role, Solver};
use crate::analysis::access;

/// Two cluster barriers, and a read of another thread block's shared memory.
pub const CLUSTER_LATENCY: f32 = 1000.0;
/// The wait for a load that the pipeliner would otherwise have hidden.
const EXPOSED_LOAD: f32 = 400.0;
/// The factor for a store that writes sectors in pieces. Each goes to L2 on its own, while a load finds the rest in L1.
const PIECEMEAL_STORE: f32 = 1.5;
/// A register that holds a copy from its load to its use, and so costs the kernel warps or spills.
const HELD_REGISTER: f32 = 4.0;
/// An exchange that shared memory has no room for.
const OVERFLOW: f32 = 1e15;
/// Every GPU has this many bytes of it.
const ALWAYS_FITS: u32 = 48 * 1024;
/// The assumed trip count of a loop.
const TRIPS: f32 = 8.0;
/// How far up a chain of ops a conversion is looked for.
const MAX_DEPTH: u32 = 96;

/// The cheaper way to get a value in some layout.
#[derive(Clone, Copy, Debug)]
pub struct Choice {
    pub cost: f32,
    /// Run its op in that layout, rather than convert the natural one.
    pub recompute: bool,
}

impl Solver<'_> {
    pub(super) fn choose(&mut self, value: Value, wanted: Encoding) -> Choice {
        self.choose_within(value, wanted, MAX_DEPTH)
    }

    fn choose_within(&mut self, value: Value, wanted: Encoding, depth: u32) -> Choice {
        let natural = match self.natural[value] {
            Some(natural) if natural != wanted => natural,
            same_or_free => return Choice { cost: 0.0, recompute: same_or_free.is_none() },
        };
        if let Some(&known) = self.costs.get(&(value, wanted)) {
            return known;
        }
        let mut best = Choice { cost: self.conversion(value, natural, wanted), recompute: false };
        if best.cost > 0.0 && depth > 0 {
            let recomputed = self.recomputation(value, natural, wanted, depth - 1);
            best = recomputed.filter(|&cost| cost < best.cost).map_or(best, |cost| Choice { cost, recompute: true });
        }
        self.costs.insert((value, wanted), best);
        best
    }

    pub(super) fn conversion(&mut self, value: Value, from: Encoding, to: Encoding) -> f32 {
        let (from, to) = (self.layout(value, from), self.layout(value, to));
        match Conversion::choose(&from, &to, value.ty(self.ir).element_bytes(self.ir)) {
            Conversion::Renaming => return 0.0,
            Conversion::Shuffles(shuffles) if !self.stageable[value] && !self.is_index[value] => {
                return shuffles.cost * self.frequency(value);
            }
            _ => {}
        }
        // An exchange would tie the address to all warps, so that no producer could compute it.
        if self.is_index[value] {
            return OVERFLOW;
        }
        let scratch = Exchange::scratch_bytes(&from, &to, value.ty(self.ir).element_bytes(self.ir));
        if scratch > ALWAYS_FITS && self.ir.target().is_ok_and(|target| scratch > target.shared_memory) {
            return OVERFLOW;
        }
        let words = |registers: usize| registers as f32 * value.ty(self.ir).element_bytes(self.ir) as f32 / 4.0;
        // A staged load is in shared memory already.
        let store = if self.stageable[value] { 0.0 } else { words(from.registers()) + EXCHANGE_LATENCY };
        let crossing = if from.block == to.block { 0.0 } else { CLUSTER_LATENCY };
        (store + crossing + words(to.registers())) * self.frequency(value)
    }

    fn recomputation(&mut self, value: Value, natural: Encoding, wanted: Encoding, depth: u32) -> Option<f32> {
        let op = value.op(self.ir).filter(|&op| Role::of(self.ir, op) == Role::Movable)?;
        let operand_encoding =
            self.backward(op, wanted).filter(|_| self.cut_like_buffer(op, value, wanted) == wanted)?;
        let mut work = self.work(op, wanted);
        let all_users_move =
            !self.is_anchored[value] && self.sharers(value, wanted) == value.uses(self.ir).len() as f32;
        if op.results(self.ir).len() == 1 && all_users_move {
            work = (work - self.work(op, natural)).max(0.0);
        }
        let mut penalty = if self.stageable[value] { EXPOSED_LOAD } else { 0.0 };
        // The operand of an FMA dot has many copies of each element. Converted, it waits in shared memory and needs none.
        if op.opcode(self.ir) == Opcode::Load && is_fma_operand(self.ir, wanted) {
            let [held, needed] = [wanted, natural].map(|encoding| self.layout(value, encoding).registers());
            penalty += held.saturating_sub(needed) as f32 * HELD_REGISTER;
        }
        let mut cost = (work + penalty) * self.frequency(value);
        for operand in self.tensors(op.operands(self.ir)) {
            cost += self.choose_within(operand, operand_encoding, depth).cost / self.sharers(operand, operand_encoding);
        }
        Some(cost)
    }

    /// How many users are likely to want a value in the same new layout, and so to share what that costs.
    fn sharers(&self, value: Value, wanted: Encoding) -> f32 {
        let ir = &*self.ir;
        let uses = value.uses(ir);
        let stays_in_place =
            |&result: &Value| self.is_anchored[result] && self.natural[result].is_some_and(|natural| natural != wanted);
        let moves = |op: Op| Role::of(ir, op) == Role::Movable && !op.results(ir).iter().any(stays_in_place);
        let are_together = uses.iter().all(|slot| slot.op.block(ir) == uses[0].op.block(ir));
        let all_move = uses.len() <= 4 && are_together && uses.iter().all(|slot| moves(slot.op));
        if all_move { uses.len() as f32 } else { 1.0 }
    }

    /// The cost of running an op once, in `encoding`. That of a reduction is its operand's.
    pub(super) fn work(&mut self, op: Op, encoding: Encoding) -> f32 {
        let ir = &*self.ir;
        let (ptr, mask) = match op.opcode(ir) {
            Opcode::Load => (Load::wrap(op).ptr(ir), Load::wrap(op).mask(ir)),
            Opcode::Store => (Store::wrap(op).ptr(ir), Store::wrap(op).mask(ir)),
            Opcode::Fp4ToFp | Opcode::LocalLoad | Opcode::GatherShared => {
                return self.layout(op.result(ir), encoding).registers() as f32;
            }
            Opcode::Reduce | Opcode::Scan => return self.folding(op, encoding),
            _ if op.results(ir).is_empty() => return 0.0,
            _ if op.has(ir, Traits::ELEMENTWISE) => return self.distinct_registers(op.result(ir), encoding),
            _ => return 0.0,
        };
        let layout = self.layout(ptr, encoding);
        let (ir, axis) = (&*self.ir, &self.axis);
        let is_piecemeal = op.opcode(ir) == Opcode::Store && access::splits_sectors(ir, axis, ptr, mask, &layout);
        access::cost(ir, axis, ptr, mask, &layout) as f32 * if is_piecemeal { PIECEMEAL_STORE } else { 1.0 }
    }

    /// How many different elements of `value` a thread has. Lowering computes equal ones once.
    fn distinct_registers(&mut self, value: Value, encoding: Encoding) -> f32 {
        let layout = self.layout(value, encoding);
        let differs = |&&basis: &&u32| {
            let dim = layout.space.dim_of(basis);
            dim.is_some_and(|dim| layout.space.coordinate(basis, dim) >= self.axis.of(value).constancy(dim))
        };
        (1u64 << layout.register.iter().filter(differs).count()) as f32
    }

    /// How often a value is computed in one run of its function.
    pub(super) fn frequency(&self, value: Value) -> f32 {
        let ir = &*self.ir;
        value.block(ir).and_then(|block| block.parent(ir)).map_or(1.0, |parent| self.frequency_within(parent))
    }

    pub(super) fn frequency_within(&self, op: Op) -> f32 {
        let is_loop = |op: &Op| matches!(op.opcode(self.ir), Opcode::For | Opcode::While);
        TRIPS.powi(op.ancestors(self.ir).filter(is_loop).count().min(8) as i32)
    }
}

fn is_fma_operand(ir: &Ir, encoding: Encoding) -> bool {
    encoding.as_dot_operand(ir).is_some_and(|operand| operand.parent.as_blocked(ir).is_some())
}
