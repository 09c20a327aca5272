//! Which groups of tiles share a channel, and how many slots each channel gets.

use warploom_dialect::budget::Budget;
use warploom_dialect::ops::{DescriptorLoad, DescriptorStore, Store};
use warploom_dialect::{Ir, Op, Opcode, Target, Value};

use super::benefit;
use super::{Dots, Group, PipelinedLoop, Schedule, stored};
use crate::analysis::buffers::allocation_of;
use crate::analysis::resources::live_ranges::bytes_at_peak;
use crate::schedule::tma;

/// The scratch space of tensor maps, and padding.
const OVERHEAD_BYTES: u64 = 1024;
/// The two mbarriers of a slot.
const BARRIER_BYTES: u64 = 16;
/// With fewer, the producer could not fill one slot while the consumers read another.
const MIN_SLOTS: u32 = 2;
/// A dot that runs on into the next trip holds a second slot.
const MIN_OVERLAPPED_SLOTS: u32 = 3;

#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    pub slots: u32,
    /// The fewest that keep the pipeline full, and the most that are of use.
    least: u32,
    most: u32,
    /// Whether its slots are held for a trip longer than others, so that it needs more first.
    is_held_late: bool,
    slot_bytes: u64,
}

impl Capacity {
    /// For a channel that is never resized.
    pub fn exactly(ir: &Ir, group: &Group, slots: u32) -> Self {
        Self { slots, least: slots, most: slots, is_held_late: false, slot_bytes: slot_bytes(ir, group) }
    }
}

fn slot_bytes(ir: &Ir, group: &Group) -> u64 {
    group.tiles.iter().map(|tile| tile.bytes(ir)).sum::<u64>() + BARRIER_BYTES
}

/// Gives each group its channel. A group takes over that of an earlier loop's group if that has a like tile for each
/// of its own.
pub fn share_channels(ir: &Ir, loops: &mut [PipelinedLoop]) -> Vec<Capacity> {
    let mut capacities = Vec::new();
    for index in 0..loops.len() {
        let (earlier, rest) = loops.split_at_mut(index);
        let pipelined = &mut rest[0];
        let mut add = |group: &Group, [least, most]: [u32; 2], is_held_late: bool| {
            let slot_bytes = slot_bytes(ir, group);
            capacities.push(Capacity { slots: most, least, most, is_held_late, slot_bytes });
            capacities.len() - 1
        };
        pipelined.preloaded.iter_mut().for_each(|group| group.channel = add(group, [1, MIN_SLOTS], false));

        let mut taken = Vec::new();
        for position in 0..pipelined.groups.len() {
            let group = &pipelined.groups[position];
            let has_rings = |other: &&Group| !taken.contains(&other.channel) && group.rings_in(ir, other).is_some();
            let shared = earlier
                .iter()
                .filter(|other| other.stages == pipelined.stages)
                .flat_map(|other| &other.groups)
                .find(has_rings);
            let channel = shared.map(|other| other.channel).unwrap_or_else(|| match pipelined.dots {
                Dots::Independent { .. } | Dots::InTensorMemory => {
                    add(group, [pipelined.stages.min(MIN_OVERLAPPED_SLOTS), pipelined.stages], false)
                }
                Dots::Chained { .. } => add(
                    group,
                    [MIN_SLOTS, pipelined.stages.max(MIN_OVERLAPPED_SLOTS)],
                    is_read_late(ir, pipelined, group),
                ),
            });
            pipelined.groups[position].channel = channel;
            taken.push(channel);
        }
    }
    capacities
}

fn is_read_late(ir: &Ir, pipelined: &PipelinedLoop, group: &Group) -> bool {
    let buffer = pipelined.late().and_then(|dot| allocation_of(ir, dot.b(ir)));
    buffer.is_some() && group.tiles.iter().any(|tile| tile.direct == buffer)
}

/// Settles the number of slots, and whether the epilogue takes over the rings. Returns the bytes that the kernel needs.
///
/// Independent dots keep the stage count that they were tuned with, if it fits. Otherwise the rings are as
/// small as it takes for the most thread blocks to share a multiprocessor, and then as large as that allows.
pub fn fit(ir: &Ir, kernel: Op, schedule: &mut Schedule, may_persist: bool, target: Target) -> u64 {
    let (space, needs) = (Space::of(ir, kernel, schedule), benefit::needs(ir, schedule));
    let blocks = |capacities: &[Capacity], frees_rings: bool| {
        let bytes = space.bytes(capacities, frees_rings);
        Budget::new(target, ir.num_warps().unwrap_or(1), bytes, needs).blocks.min(target.blocks_fitting(bytes))
    };
    let (as_written, is_chained) = (&schedule.capacities, schedule.has_chained_dots());
    if !is_chained && !schedule.copies_by_threads() && blocks(as_written, false) > 0 {
        return space.bytes(as_written, false);
    }
    let with_slots = |slots: fn(&Capacity) -> u32| -> Vec<Capacity> {
        as_written.iter().map(|capacity| Capacity { slots: slots(capacity), ..*capacity }).collect()
    };
    let fewest = with_slots(|capacity| capacity.least.min(MIN_SLOTS));
    let mut preferred =
        (!is_chained).then(|| as_written.clone()).into_iter().chain([with_slots(|capacity| capacity.least)]);
    let mut capacities = preferred.find(|capacities| blocks(capacities, space.can_free) > 0).unwrap_or(fewest);
    let most_blocks = blocks(&capacities, space.can_free).max(1);
    schedule.frees_rings = space.can_free && (!may_persist || blocks(&capacities, false) < most_blocks);
    // A second slot for what is loaded before a loop only serves the next program.
    if schedule.frees_rings {
        let preloaded = schedule.loops.iter().flat_map(|pipelined| &pipelined.preloaded);
        preloaded.for_each(|group| capacities[group.channel].most = 1);
    }
    grow(&mut capacities, |capacities| blocks(capacities, schedule.frees_rings) >= most_blocks);
    schedule.capacities = capacities;
    space.bytes(&schedule.capacities, schedule.frees_rings)
}

/// Adds a slot at a time, to the channel that has the fewest, while they all still fit.
fn grow(capacities: &mut [Capacity], fits: impl Fn(&[Capacity]) -> bool) {
    let urgency = |capacity: &Capacity| (capacity.slots, !capacity.is_held_late);
    let neediest = |all: &[Capacity]| {
        (0..all.len()).filter(|&at| all[at].slots < all[at].most).min_by_key(|&at| urgency(&all[at]))
    };
    while let Some(channel) = neediest(capacities) {
        capacities[channel].slots += 1;
        if !fits(capacities) {
            capacities[channel].slots -= 1;
            capacities[channel].most = capacities[channel].slots;
        }
    }
}

/// The shared memory that a kernel needs beside its rings, at most, with the smallest buffers for its stores.
struct Space {
    /// Throughout the kernel, and up to the end of its last loop.
    in_all: u64,
    in_loops: u64,
    /// Whether the loops run once, one after another, so that the rings have ended after the last.
    can_free: bool,
}

impl Space {
    fn of(ir: &Ir, kernel: Op, schedule: &Schedule) -> Self {
        let last = *schedule.loops.last().expect("a schedule has a loop").for_op;
        let is_repeated = last.ancestors(ir).skip(1).any(|op| matches!(op.opcode(ir), Opcode::For | Opcode::While));
        let can_free = ir.num_ctas() == 1
            && !is_repeated
            && schedule.loops.iter().all(|pipelined| pipelined.for_op.block(ir) == last.block(ir));
        let is_in_epilogue = |op: Op| {
            last.block(ir).and_then(|block| op.ancestor_in(ir, block)).is_some_and(|op| last.is_before(ir, op))
        };
        let in_loops = if can_free { others(ir, kernel, schedule, is_in_epilogue) } else { 0 };
        Self { in_all: others(ir, kernel, schedule, |_| false), in_loops, can_free }
    }

    fn bytes(&self, capacities: &[Capacity], frees_rings: bool) -> u64 {
        let rings: u64 = capacities.iter().map(|capacity| capacity.slot_bytes * u64::from(capacity.slots)).sum();
        OVERHEAD_BYTES + if frees_rings { self.in_all.max(rings + self.in_loops) } else { rings + self.in_all }
    }
}

/// The bytes of the buffers that no ring replaces, less those of the ops that `is_left_out` picks.
fn others(ir: &Ir, kernel: Op, schedule: &Schedule, is_left_out: impl Fn(Op) -> bool) -> u64 {
    let is_replaced = |op: Op| {
        let converts = |value: Value| op.opcode(ir) == Opcode::ConvertLayout && op.operand(ir, 0) == value;
        let is_only_stored = |store: Store| {
            converts(stored(ir, store)) && op.result(ir).only_use(ir).is_some_and(|slot| slot.op == *store)
        };
        schedule.tiles().any(|tile| tile.direct.map(|buffer| *buffer) == Some(op) || converts(tile.load.result(ir)))
            || schedule.stores.iter().any(|&(store, _)| is_only_stored(store))
    };
    let loads = kernel
        .find_all::<DescriptorLoad>(ir)
        .into_iter()
        .filter(|load| schedule.tiles().all(|tile| tile.load != **load));
    let loads = loads.map(|load| (*load, tma::bytes_in_one_block(ir, load.out(ir).ty(ir))));
    let stores = kernel.find_all::<DescriptorStore>(ir).into_iter().map(|op| (*op, tma::store::least_bytes_of(ir, op)));
    let raised = schedule
        .stores
        .iter()
        .map(|(op, window)| (**op, tma::store::least_bytes(ir, stored(ir, *op), window.is_transposed)));
    let staging = loads.chain(stores).chain(raised).filter(|&(op, _)| !is_left_out(op));
    staging.map(|(_, bytes)| bytes).sum::<u64>() + bytes_at_peak(ir, |op| is_replaced(op) || is_left_out(op))
}
