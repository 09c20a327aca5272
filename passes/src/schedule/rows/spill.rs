//! Keeps in shared memory the part of a wide row that would not fit in registers while a reduction runs.
//!
//! ```text
//! %x = extf %narrow                 wl.spill %narrow
//! %top = reduce %x                  %x = extf %narrow
//! %y = subf %x, %top       =>       %top = reduce %x
//!                                   %y = subf (extf (wl.reload %narrow)), %top
//! ```
//!
//! `ptxas` would spill to local memory, which writes through to L2 and can move more bytes than the row itself. Each thread
//! reads back only what it wrote, so this takes no barrier.

use cranelift_entity::SecondaryMap;
use warploom_dialect::budget::Budget;
use warploom_dialect::layout::WARP_SIZE;
use warploom_dialect::ops::{Reload, Spill};
use warploom_dialect::{Block, Builder, Diagnostic, Ir, Op, Opcode, Use, Value, ValueMap};

use super::{excess_pressure, has_combining, is_combining};
use crate::analysis::buffers::Footprint;
use crate::analysis::resources::live_ranges::{Interval, bytes_at_peak, pack};
use crate::analysis::resources::registers::Registers;
use crate::analysis::values::is_row_kernel;

/// A thread that spills is left this many registers beside its tensors, so that `ptxas` can overlap the work on several elements.
const OTHER_REGISTERS: u32 = 36;
/// What the slots may lose to alignment.
const PADDING: u64 = 1024;

pub fn run(ir: &mut Ir) -> Result<(), Diagnostic> {
    if ir.may_have(Opcode::Spill) || !has_combining(ir) || !is_row_kernel(ir) {
        return Ok(());
    }
    let warps = ir.num_warps().unwrap_or(1);
    let (limit, ops) = (Budget::registers(warps), ir.root().descendants(ir));
    let mut registers = Registers::new(ir, warps);
    let overloaded: Vec<_> =
        ops.iter().filter_map(|&op| Some((op, excess_pressure(ir, &mut registers, op, 1)?))).collect();
    if overloaded.is_empty() {
        return Ok(());
    }

    let mut plan = Plan::new(ir, &ops, available_slots(ir, warps)?);
    for (op, mut pressure) in overloaded {
        pressure.held.sort_by_key(|&(value, _)| traffic_rank(ir, op, value));
        let freed: u32 = pressure.held.iter().map(|&(value, _)| plan.freed_registers(ir, value)).sum();
        let mut excess = (pressure.total + OTHER_REGISTERS).saturating_sub(limit + freed);
        for (value, _) in pressure.held {
            excess = excess.saturating_sub(plan.spill_more(ir, value, excess));
        }
    }
    plan.apply(ir);
    Ok(())
}

/// How many slots each thread can have, without lowering occupancy if each block has all its registers.
fn available_slots(ir: &Ir, warps: u32) -> Result<u64, Diagnostic> {
    let (target, taken) = (ir.target()?, bytes_at_peak(ir, |_| false) + PADDING);
    let blocks = Budget::blocks_with_all_registers(target, warps, taken);
    let slot_bytes = u64::from(Spill::SLOT_BYTES * warps * WARP_SIZE);
    Ok((1..).take_while(|slots| target.blocks_fitting(taken + slots * slot_bytes) >= blocks).last().unwrap_or(0))
}

/// Least for the values that move the fewest bytes for each register that they free at `op`.
fn traffic_rank(ir: &Ir, op: Op, value: Value) -> (bool, bool, bool) {
    // A carried value is back in registers at the end of each trip. One from before the loop is written only once.
    let (is_carried, is_written_each_trip) = (value.op(ir).is_none(), value.block(ir) == op.block(ir));
    (is_carried, is_written_each_trip, narrow_source(ir, value) == value)
}

/// What `value` was widened from, or else itself.
fn narrow_source(ir: &Ir, value: Value) -> Value {
    let widens = |op: &Op| {
        let is_conversion = matches!(op.opcode(ir), Opcode::ExtF | Opcode::FpToFp | Opcode::SIToFP | Opcode::UIToFP);
        is_conversion && (8..value.ty(ir).element_bits(ir)).contains(&op.operand(ir, 0).ty(ir).element_bits(ir))
    };
    value.op(ir).filter(widens).map_or(value, |op| op.operand(ir, 0))
}

struct Plan {
    /// Of each op in the text.
    positions: SecondaryMap<Op, u32>,
    available_slots: u64,
    values: Vec<Value>,
    /// When each of the values has its slots. A footprint counts slots here, not bytes.
    intervals: Vec<Interval>,
}

impl Plan {
    fn new(ir: &Ir, ops: &[Op], available_slots: u64) -> Self {
        let mut positions = SecondaryMap::with_capacity(ir.op_capacity());
        ops.iter().zip(0..).for_each(|(&op, position)| positions[op] = position);
        Self { positions, available_slots, values: Vec::new(), intervals: Vec::new() }
    }

    fn freed_registers(&self, ir: &Ir, value: Value) -> u32 {
        let index = self.values.iter().position(|&spilled| spilled == value);
        index.map_or(0, |index| self.intervals[index].footprint.slot_bytes as u32 * registers_per_slot(ir, value))
    }

    /// Gives `value` the slots that free `wanted` more registers, or as many as it can have. Returns the registers freed.
    fn spill_more(&mut self, ir: &Ir, value: Value, wanted: u32) -> u32 {
        let index = self.values.iter().position(|&spilled| spilled == value).unwrap_or_else(|| {
            self.intervals.push(self.interval(ir, value));
            self.values.push(value);
            self.values.len() - 1
        });
        let (per_slot, before) = (registers_per_slot(ir, value), self.intervals[index].footprint.slot_bytes as u32);
        let most = Spill::slots_of(ir, narrow_source(ir, value)).min(before + wanted.div_ceil(per_slot));
        for slots in (before..=most).rev() {
            self.intervals[index].footprint.slot_bytes = slots.into();
            if pack(&self.intervals).1 <= self.available_slots {
                return (slots - before) * per_slot;
            }
        }
        0
    }

    /// From after the definition of what is stored to the last use, or the end of a loop around only that use.
    fn interval(&self, ir: &Ir, value: Value) -> Interval {
        let source = narrow_source(ir, value);
        let block = source.block(ir).expect("a live value is in a block");
        let op = source.op(ir).or(block.parent(ir)).expect("a block is in an op");
        let end_of = |user: Op| self.positions[user] + user.descendants(ir).len() as u32;
        let end = value.users(ir).filter_map(|user| user.ancestor_in(ir, block)).map(end_of).max().unwrap_or(0);
        let footprint = Footprint { slot_bytes: 0, slots: 1, alignment: 1 };
        Interval { op, footprint, start: self.positions[op] + 1, end }
    }

    fn apply(self, ir: &mut Ir) {
        let (firsts, _) = pack(&self.intervals);
        // All uses are grouped first, since a new op has no position.
        let later_uses: Vec<_> = self.values.iter().map(|&value| self.uses_after_reductions(ir, value)).collect();
        for (index, groups) in later_uses.into_iter().enumerate() {
            let (value, first) = (self.values[index], firsts[index] as u32);
            let (source, count) = (narrow_source(ir, value), self.intervals[index].footprint.slot_bytes as u32);
            if count == 0 {
                continue;
            }
            Spill::build(&mut Builder::after_value(ir, source), source, first, count);
            for uses in groups {
                let b = &mut Builder::before(ir, uses[0].op);
                let mut reloaded = Reload::build(b, source.ty(b.ir), source, first, count).out(b.ir);
                if let Some(conversion) = value.op(b.ir).filter(|_| source != value) {
                    let mut map = ValueMap::default();
                    map.insert(source, reloaded);
                    reloaded = b.clone_op(conversion, &mut map).result(b.ir);
                }
                uses.into_iter().for_each(|slot| ir.set_operand(slot.op, slot.index as usize, reloaded));
            }
        }
    }

    /// The uses of `value` in groups that no reduction and no edge of a block divides, but for those beside its definition.
    fn uses_after_reductions(&self, ir: &Ir, value: Value) -> Vec<Vec<Use>> {
        let mut uses = value.uses(ir).to_vec();
        uses.sort_by_key(|slot| self.positions[slot.op]);
        let home = value.op(ir).map_or((value.block(ir), None), |op| stretch_after(ir, op.block(ir), Some(op)));
        let stretch_of = |slot: &Use| stretch_after(ir, slot.op.block(ir), slot.op.prev(ir));
        let groups = uses.chunk_by(|a, b| stretch_of(a) == stretch_of(b));
        groups.filter(|group| stretch_of(&group[0]) != home).map(<[Use]>::to_vec).collect()
    }
}

/// Names the code in `block` that follows `op`, by the last op up to there that is or holds a reduction.
fn stretch_after(ir: &Ir, block: Option<Block>, op: Option<Op>) -> (Option<Block>, Option<Op>) {
    let divides =
        |&op: &Op| is_combining(ir, op) || op.descendants(ir).into_iter().any(|inner| is_combining(ir, inner));
    (block, std::iter::successors(op, |op| op.prev(ir)).find(divides))
}

fn registers_per_slot(ir: &Ir, value: Value) -> u32 {
    let elements = Spill::SLOT_BYTES / narrow_source(ir, value).ty(ir).element_bytes(ir);
    elements * value.ty(ir).element_bits(ir) / u32::BITS
}
