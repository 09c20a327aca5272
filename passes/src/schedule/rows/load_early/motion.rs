//! Walks a block, and gives each load a value from before it: that of a store, of an earlier load, or of a copy of itself.

use rustc_hash::FxHashSet;
use warploom_dialect::ops::{Load, Store};
use warploom_dialect::{Block, Builder, Ir, Op, OpView, Position, Value, ValueMap};

use super::hazards::{Hazards, Overlap};
use super::unroll::Origins;
use super::{Kind, Room, depends_on_program};
use crate::analysis::resources::registers::Registers;
use crate::analysis::slice::{self, ops_to_hoist};
use crate::schedule::hoist_loads::TINY_REGISTERS;
use crate::schedule::memory_order::are_apart_as_unrolled;
use crate::schedule::raise::has_distinct_addresses;
use crate::simplify::merge_loads::fill;

/// An op, and how many of the pending writes come before it.
#[derive(Clone, Copy)]
struct Place {
    op: Op,
    writes_before: usize,
}

struct Motion<'a> {
    hazards: &'a Hazards,
    origins: &'a Origins,
    room: Room,
    registers_left: u32,
    /// The writes since the last fence.
    writes: Vec<Op>,
    /// The loads since the last fence.
    loads: Vec<Place>,
    /// The reductions and writes since the last fence or assertion. A load gains only by passing one of these.
    stops: Vec<Place>,
    /// The conditions of the assertions so far.
    asserted: FxHashSet<Value>,
    /// What stands for the loads that have passed a write which only the range check keeps apart from them. If the check fails,
    /// these values are stale.
    speculative: FxHashSet<Value>,
}

/// Returns whether the result counts on the range check.
pub(super) fn move_loads(ir: &mut Ir, block: Block, hazards: &Hazards, origins: &Origins, room: Room) -> bool {
    let ops: Vec<Op> = block.ops(ir).collect();
    let reduction = ops.iter().find(|&&op| Kind::of(ir, op) == Kind::Reduction);
    let taken = reduction.map_or(0, |&op| Registers::new(ir, room.num_warps).at(op).total);
    let (writes, loads, stops, asserted, speculative) = Default::default();
    let registers_left = room.registers.saturating_sub(taken);
    let mut motion = Motion { hazards, origins, room, registers_left, writes, loads, stops, asserted, speculative };
    ops.into_iter().for_each(|op| motion.visit(ir, op));
    !motion.speculative.is_empty()
}

impl Motion<'_> {
    fn visit(&mut self, ir: &mut Ir, op: Op) {
        let (kind, here) = (Kind::of(ir, op), Place { op, writes_before: self.writes.len() });
        match kind {
            // The loads that start before the check hide the time that it takes.
            _ if self.hazards.fallback(ir).is_some_and(|fallback| fallback.op() == op) => self.stops.push(here),
            Kind::Neutral => {}
            Kind::Load => {
                if !self.replace_by_earlier_value(ir, Load::wrap(op)) {
                    self.loads.push(here);
                }
            }
            Kind::Write => {
                self.stops.push(here);
                self.writes.push(op);
            }
            Kind::Reduction => self.stops.push(here),
            // Unrolling repeats the assertion of a loop.
            Kind::Assertion if !self.asserted.insert(op.operand(ir, 0)) => ir.erase_op(op),
            Kind::Assertion => self.stops.clear(),
            Kind::Fence => (self.writes, self.loads, self.stops) = Default::default(),
        }
    }

    /// Returns whether there is one.
    fn replace_by_earlier_value(&mut self, ir: &mut Ir, load: Load) -> bool {
        let registers = Registers::new(ir, self.room.num_warps).of(load.out(ir));
        if registers > self.registers_left || !self.room.is_worth_holding(ir, *load) {
            return false;
        }
        let overlap_with = |&write: &Op| self.hazards.between(ir, self.origins, write, *load);
        let overlaps: Vec<Overlap> = self.writes.iter().map(overlap_with).collect();
        let earlier = self.stored_value(ir, load, &overlaps).or_else(|| self.loaded_value(ir, load, &overlaps));
        let Some((value, passed)) = earlier else { return false };
        self.registers_left -= registers;
        if passed.contains(&Overlap::Checked) {
            self.speculative.insert(value);
        }
        ir.replace_op(*load, &[value]);
        true
    }

    /// What a store through the same pointers and mask has left for `load`, and how the writes since then overlap it.
    fn stored_value(&self, ir: &mut Ir, load: Load, overlaps: &[Overlap]) -> Option<(Value, Vec<Overlap>)> {
        let (pointers, mask) = (load.ptr(ir), load.mask(ir));
        let is_source = |store: Store| store.ptr(ir) == pointers && store.mask(ir) == mask;
        let index = self.writes.iter().rposition(|write| write.view(ir).is_some_and(is_source))?;
        let store = Store::wrap(self.writes[index]);
        let later = self.writes.iter().zip(overlaps).skip(index + 1);
        let passed: Vec<Overlap> = later
            .filter(|&(&write, _)| !are_apart_as_unrolled(ir, *store, write))
            .map(|(_, &overlap)| overlap)
            .collect();
        // Of two elements with one address, only one is stored.
        let is_whole =
            store.value(ir).ty(ir) == load.out(ir).ty(ir) && has_distinct_addresses(ir, pointers, mask, None);
        if !is_whole || passed.contains(&Overlap::Possible) {
            return None;
        }
        let (stored, b) = (store.value(ir), &mut Builder::before(ir, *load));
        let masked = mask.map(|mask| {
            let fill = fill(b, load);
            b.select(mask, stored, fill)
        });
        Some((masked.unwrap_or(stored), passed))
    }

    /// The result of an earlier load that reads the same, and how the writes since then overlap it.
    fn loaded_value(&mut self, ir: &mut Ir, load: Load, overlaps: &[Overlap]) -> Option<(Value, Vec<Overlap>)> {
        let can_reach = |place: &Place| !overlaps[place.writes_before..].contains(&Overlap::Possible);
        let reads_the_same = |other: &Place| other.op.operands(ir) == load.operands(ir);
        let early = match self.loads.iter().copied().filter(can_reach).find(reads_the_same) {
            Some(first) => {
                // It now stands for the last read too, which says whether the bytes are worth keeping in the cache.
                Load::wrap(first.op).set_evict(ir, load.evict(ir));
                first
            }
            None => self.hoist_copy(ir, load, can_reach)?,
        };
        Some((early.op.result(ir), overlaps[early.writes_before..].to_vec()))
    }

    /// Puts a copy of `load` before the first stop that it can reach, and where its operands can be computed.
    fn hoist_copy(&mut self, ir: &mut Ir, load: Load, can_reach: impl Fn(&Place) -> bool) -> Option<Place> {
        // A load from the cache only gains by sparing the barrier after a write.
        let is_from_cache = !depends_on_program(ir, *load);
        let gains = |stop: &Place| !is_from_cache || Kind::of(ir, stop.op) == Kind::Write;
        // A stale index or mask could lead out of bounds, so a load that needs one must wait for the check.
        let check = self.hazards.fallback(ir).filter(|_| self.has_speculative_operands(ir, load));
        let is_in_bounds = |stop: &Place| check.is_none_or(|check| check.op().is_before(ir, stop.op));
        let mut stops =
            self.stops_with_room(ir, load).iter().copied().filter(can_reach).filter(gains).filter(is_in_bounds);
        let (stop, moved) = stops.find_map(|stop| Some((stop, ops_to_hoist(ir, load.operands(ir), stop.op)?)))?;
        moved.into_iter().for_each(|op| ir.move_op(op, Position::Before(stop.op)));
        let copy = Builder::before(ir, stop.op).clone_op(*load, &mut ValueMap::default());
        let early = Place { op: copy, ..stop };
        self.loads.push(early);
        Some(early)
    }

    /// The stops that `load` may be held across. A reduction needs many registers of its own, which only pays for a small
    /// load, or where a whole loop would otherwise wait for memory on each trip.
    fn stops_with_room(&self, ir: &Ir, load: Load) -> &[Place] {
        let is_tiny = Registers::new(ir, self.room.num_warps).of(load.out(ir)) <= TINY_REGISTERS;
        let last_reduction = self.stops.iter().rposition(|stop| Kind::of(ir, stop.op) == Kind::Reduction);
        match last_reduction {
            Some(index) if !is_tiny && !self.origins.contains_key(&load) => &self.stops[index + 1..],
            _ => &self.stops,
        }
    }

    fn has_speculative_operands(&self, ir: &Ir, load: Load) -> bool {
        let sources = || slice::sources(ir, [].into_iter(), load.operands(ir).iter().copied());
        !self.speculative.is_empty() && sources().iter().any(|source| self.speculative.contains(source))
    }
}
