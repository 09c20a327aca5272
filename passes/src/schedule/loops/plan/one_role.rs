//! Planning rings that all warps fill, some trips before they read them. Each loop has its own, whatever the others do.

use rustc_hash::FxHashSet;
use warploom_dialect::budget::Budget;
use warploom_dialect::ops::{DescriptorLoad, Dot, For, Load};
use warploom_dialect::{Diagnostic, Ir, Op, OpView, Opcode, Target, Value};

use super::capacity::Capacity;
use super::transport::Tile;
use super::{Dots, Group, PipelinedLoop, Roles, Schedule, loads_of, obstacles};
use crate::analysis::axis::AxisAnalysis;
use crate::analysis::buffers::{Footprint, allocation_of, memdesc_operands};
use crate::analysis::stages::{MAX_STAGES, stages_of};
use crate::schedule::loops::address_slice::AddressSlice;
use crate::schedule::memory_order::run_ahead::Writes;

/// Those of one `mma.sync`.
const FEW_ROWS: u32 = 16;

pub struct Plan {
    pub schedule: Schedule,
    /// Of its most demanding loop.
    pub shared_bytes: u64,
    /// One for each load that gets no ring, with its loop.
    pub remarks: Vec<(For, Diagnostic)>,
}

pub fn plan(ir: &mut Ir, axis: &AxisAnalysis, loops: &[For], num_stages: u32, target: Target) -> Plan {
    let (mut schedule, mut shared_bytes) = (Schedule::new(Roles::One, Vec::new(), Vec::new()), 0);
    let mut all_remarks = Vec::new();
    for &for_op in loops {
        let mut stages = stages_of(ir, for_op, num_stages).clamp(2, MAX_STAGES);
        let mut remarks = Vec::new();
        let mut tiles = tiles_of(ir, axis, for_op, target, &mut remarks);
        if rings_lower_occupancy(ir, for_op, &tiles, stages, target) {
            stages = stages.div_ceil(2).max(2);
        }
        let slots = slots_for(ir, for_op, &tiles, stages);
        let bytes = loop {
            let bytes = bytes_needed(ir, for_op, &tiles, slots);
            let is_too_much = bytes > target.shared_memory.into();
            let Some(optional) = tiles.iter().rposition(|tile| is_too_much && !is_operand(ir, tile)) else {
                break bytes;
            };
            let why = "its buffers would not fit in shared memory";
            remarks.push(obstacles::remark(ir, tiles.remove(optional).load, why));
        };
        all_remarks.extend(remarks.into_iter().map(|remark| (for_op, remark)));
        if tiles.is_empty() {
            continue;
        }
        shared_bytes = shared_bytes.max(bytes);
        let dots = Dots::of(ir, for_op, &tiles, stages);
        let group = Group { tiles, channel: schedule.capacities.len() };
        schedule.capacities.push(Capacity::exactly(ir, &group, slots));
        schedule.loops.push(PipelinedLoop { for_op, stages, groups: vec![group], preloaded: Vec::new(), dots });
    }
    Plan { schedule, shared_bytes, remarks: all_remarks }
}

/// The loads that can be copied trips early.
fn tiles_of(ir: &mut Ir, axis: &AxisAnalysis, for_op: For, target: Target, remarks: &mut Vec<Diagnostic>) -> Vec<Tile> {
    let (mut tiles, mut addresses, writes) = (Vec::new(), AddressSlice::default(), Writes::of(ir, *for_op));
    let loads: Vec<Op> = loads_of(ir, for_op).filter(|op| op.opcode(ir) == Opcode::Load || target.has_tma()).collect();
    for op in loads {
        let early = obstacles::early_slice(ir, for_op, &writes, op);
        let copied = early.and_then(|slice| match op.view::<Load>(ir) {
            Some(load) => Ok((slice, Tile::by_threads(ir, axis, load)?)),
            None => Ok((slice, Tile::by_descriptor(ir, DescriptorLoad::wrap(op))?)),
        });
        match copied {
            Ok((slice, tile)) => {
                addresses.extend(&slice);
                tiles.push(tile);
            }
            Err(why) if op.result(ir).ty(ir).is_tensor(ir) => remarks.push(obstacles::remark(ir, op, why)),
            Err(_) => {}
        }
    }
    // A load of indices runs early with the addresses that need it.
    tiles.retain(|tile| !addresses.contains(tile.load));
    tiles
}

/// Whether the loop decodes from pages, and rings for all its `stages` would leave room for few thread blocks.
///
/// Triton spends half of the stages on the page numbers, so the user has tuned for rings of half the size. With so few
/// rows, registers are no limit, and more blocks hide memory's latency better than deeper rings do.
fn rings_lower_occupancy(ir: &Ir, for_op: For, tiles: &[Tile], stages: u32, target: Target) -> bool {
    let dots: Vec<Dot> = for_op.body(ir).ops(ir).filter_map(|op| op.view(ir)).collect();
    let has_few_rows = |dot: &Dot| matches!(*dot.out(ir).shape(ir), [rows, _] if rows <= FEW_ROWS);
    let is_loaded_here = |value: &Value| value.defining_op::<Load>(ir).is_some() && for_op.defines_inside(ir, *value);
    let is_paged = |tile: &Tile| tile.sources(ir).iter().any(is_loaded_here);
    let blocks = || target.blocks_fitting(bytes_needed(ir, for_op, tiles, slots_for(ir, for_op, tiles, stages)));
    !dots.is_empty() && dots.iter().all(has_few_rows) && tiles.iter().any(is_paged) && blocks() < Budget::MAX_BLOCKS
}

/// How many fewer slots than stages the rings need. A slot that tensor cores read is busy for the whole trip. One that
/// is read into registers is not, and is filled again within the trip.
pub fn spared_slots(tiles: &[Tile]) -> u32 {
    if tiles.iter().any(|tile| tile.direct.is_some()) { 0 } else { 1 }
}

fn slots_for(ir: &Ir, for_op: For, tiles: &[Tile], stages: u32) -> u32 {
    at_most_its_trips(ir, for_op, stages - spared_slots(tiles))
}

/// How many trips ahead the copies run.
pub fn distance(ir: &Ir, pipelined: &PipelinedLoop) -> u32 {
    at_most_its_trips(ir, pipelined.for_op, pipelined.stages - 1)
}

fn at_most_its_trips(ir: &Ir, for_op: For, count: u32) -> u32 {
    for_op.trip_count(ir).map_or(count, |trips| trips.clamp(1, count.into()) as u32)
}

/// Whether it goes to a dot as it is. Giving up on such a load would silently undo what the stage count asks for.
fn is_operand(ir: &Ir, tile: &Tile) -> bool {
    let feeds_a_dot =
        |user: Op| user.result(ir).users(ir).any(|next| matches!(next.opcode(ir), Opcode::Dot | Opcode::DotScaled));
    tile.direct.is_some() || conversions_of(ir, tile).any(feeds_a_dot)
}

fn conversions_of(ir: &Ir, tile: &Tile) -> impl Iterator<Item = Op> {
    tile.load.result(ir).users(ir).filter(|user| user.opcode(ir) == Opcode::ConvertLayout)
}

/// The rings, and at most what the rest of the body has in shared memory at once, its own or made before the loop.
fn bytes_needed(ir: &Ir, for_op: For, tiles: &[Tile], slots: u32) -> u64 {
    let mut owners = FxHashSet::default();
    for_op.walk(ir, &mut |op| {
        let used = memdesc_operands(ir, op).filter_map(|operand| allocation_of(ir, operand));
        owners.extend(used.map(|buffer| *buffer).chain([op]));
    });
    for tile in tiles {
        let replaced = conversions_of(ir, tile).chain(tile.direct.map(|buffer| *buffer));
        replaced.for_each(|op| _ = owners.remove(&op));
    }
    let rings: u64 = tiles.iter().map(|tile| tile.bytes(ir) * u64::from(slots)).sum();
    let others = owners.into_iter().filter_map(|op| Footprint::of(ir, op));
    rings + others.map(|footprint| footprint.bytes()).sum::<u64>()
}
