//! Whether a warp can do a kernel's loads on its own, any distance ahead of the rest.

use warploom_dialect::ops::{For, InlineAsm, MakeDescriptor, While};
use warploom_dialect::{Block, Ir, Op, Opcode, Traits, Value};

use super::transport::Tile;
use super::{Obstacle, PipelinedLoop};
use crate::analysis::buffers::Footprint;
use crate::analysis::invariants::Invariants;
use crate::schedule::loops::order::Roles;
use crate::schedule::memory_order::run_ahead::{Conflict, Writes, is_accumulation, is_ordering_update};
use crate::schedule::overlap_launches::{is_trigger, only_orders_launches};

pub fn check(ir: &Ir, kernel: Op, loops: &[PipelinedLoop]) -> Result<(), Vec<Obstacle>> {
    let (ops, first) = (ops_to_order(ir, kernel, loops), loops[0].groups[0].tiles[0].load);
    // Without a loop to spin in, an update that all loads are done before waits for no one, and holds nothing back.
    let can_spin = ops.iter().any(|op| op.opcode(ir) == Opcode::While);
    let is_last = |op: Op| !can_spin && loops.iter().all(|pipelined| follows(ir, kernel, op, *pipelined.for_op));
    let writes = Writes::of_ops(ir, ops.iter().copied(), is_last);
    // The roles meet after an accumulation that acquires, unless it is in the loop whose loads run ahead of it.
    let is_signal = |op: Op| is_ordering_update(ir, op) && !is_accumulation(ir, op) && !is_last(op);
    if ops.iter().any(|&op| is_signal(op) || fixes_an_order(ir, op)) {
        return Err(vec![(first, "the kernel synchronises, prints or asserts, and no load may overtake that")]);
    }
    if let Some(asm) = kernel.find_all::<InlineAsm>(ir).into_iter().find(|asm| asm.sees_the_launch(ir)) {
        return Err(vec![(
            *asm,
            "the assembly asks for the size or the number of its thread block, which would change",
        )]);
    }
    if ir.num_ctas() > 1 && (ops.iter().any(|&op| spans_blocks(ir, op)) || has_unorderable_write(ir, &ops, loops)) {
        let why = "the thread blocks of the cluster wait for each other, which a producer cannot join in";
        return Err(vec![(first, why)]);
    }
    let tiles = loops.iter().flat_map(|pipelined| pipelined.tiles().map(|tile| (pipelined.for_op, tile)));
    let has_tensors = loops.iter().flat_map(PipelinedLoop::tiles).any(Tile::is_by_threads);
    let obstacle = |(for_op, tile): (For, &Tile)| {
        let reads_a_ring = needs_a_fed_tile(ir, loops, tile).then_some("its address depends on a tile of another loop");
        Some((tile.load, reads_a_ring.or_else(|| holds_back(ir, &writes, for_op, tile, has_tensors))?))
    };
    let obstacles: Vec<_> = tiles.filter_map(obstacle).collect();
    if obstacles.is_empty() { Ok(()) } else { Err(obstacles) }
}

/// Whether the producer of a kernel that has passed the [check] can also do a load outside the pipelined loops.
pub fn can_preload(ir: &Ir, kernel: Op, loops: &[PipelinedLoop], tile: &Tile, has_tensors: bool) -> bool {
    let writes = Writes::of_ops(ir, ops_to_order(ir, kernel, loops).into_iter(), |_| false);
    !needs_a_fed_tile(ir, loops, tile)
        && obstacle_in_kernel(ir, &writes, tile, &tile.sources(ir), has_tensors).is_none()
}

/// Whether a thread block may do several programs:
///
/// 1. They share their descriptors, and none can wait for another.
/// 2. No trigger tells the next launch that some accesses are done. The first program would speak for the later ones.
pub fn may_persist(ir: &Ir, body: Block) -> bool {
    let (invariants, kernel) = (Invariants::of(ir, body), body.parent(ir).expect("a body has its kernel"));
    let is_access = |op: &Op| op.has(ir, Traits::READS_GLOBAL | Traits::WRITES_GLOBAL);
    let mut after_an_access = kernel.descendants(ir).into_iter().skip_while(|op| !is_access(op));
    ir.num_ctas() == 1
        && kernel.find_all::<While>(ir).is_empty()
        && kernel.find_all::<MakeDescriptor>(ir).iter().all(|op| invariants.contains(op.out(ir)))
        && !after_an_access.any(|op| is_trigger(ir, op))
}

/// The kernel's ops, less the waits and triggers of dependent launch in the blocks around a pipelined loop. The producer
/// computes the conditions of those blocks anyway, so both roles can wait there. The consumers alone trigger.
fn ops_to_order(ir: &Ir, kernel: Op, loops: &[PipelinedLoop]) -> Vec<Op> {
    let is_around_a_loop = |op: Op| {
        op.block(ir)
            .is_some_and(|block| loops.iter().any(|pipelined| pipelined.for_op.ancestor_in(ir, block).is_some()))
    };
    let mut ops = kernel.descendants(ir);
    ops.retain(|&op| !(only_orders_launches(ir, op) && op.is_unused(ir) && is_around_a_loop(op)));
    ops
}

/// Only the consumers wait for a ring, so the producer cannot read what it has put in one.
fn needs_a_fed_tile(ir: &Ir, loops: &[PipelinedLoop], tile: &Tile) -> bool {
    let sources = tile.sources(ir);
    loops
        .iter()
        .flat_map(PipelinedLoop::tiles)
        .any(|other| other.load != tile.load && sources.contains(&other.load.result(ir)))
}

fn obstacle_in_kernel(
    ir: &Ir,
    writes: &Writes,
    tile: &Tile,
    sources: &[Value],
    has_tensors: bool,
) -> Option<&'static str> {
    if !sources.iter().all(|&value| is_repeatable(ir, value, has_tensors)) {
        return Some("its address or its loop depends on an atomic, or on work that the warps share");
    }
    // Outside its loop, the roles can meet wherever a store through another pointer needs that.
    let reads = sources.iter().filter_map(|value| value.op(ir)).chain([tile.load]);
    let conflict = reads
        .filter_map(|op| writes.conflict(ir, op))
        .find(|conflict| matches!(conflict, Conflict::SameParameter | Conflict::Synchronises));
    Some(conflict?.reason(false))
}

/// What keeps the load of `tile` from running ahead, in a kernel that has these `writes`.
fn holds_back(ir: &Ir, writes: &Writes, for_op: For, tile: &Tile, has_tensors: bool) -> Option<&'static str> {
    let sources = tile.sources(ir);
    if let Some(why) = obstacle_in_kernel(ir, writes, tile, &sources, has_tensors) {
        return Some(why);
    }
    let reads = || sources.iter().filter_map(|value| value.op(ir));
    let in_loop = reads().filter(|op| op.ancestor_in(ir, for_op.body(ir)).is_some());
    Some(Writes::of(ir, *for_op).holds_back(ir, for_op, tile.load, in_loop)?.reason(true))
}

/// The thread blocks of a cluster order their writes by barriers of both roles, which cannot be everywhere.
fn has_unorderable_write(ir: &Ir, ops: &[Op], loops: &[PipelinedLoop]) -> bool {
    let roles = Roles::new(ir, loops);
    ops.iter().any(|&op| op.has(ir, Traits::WRITES_GLOBAL) && roles.cannot_meet_at(ir, op))
}

fn fixes_an_order(ir: &Ir, op: Op) -> bool {
    let is_harmless = matches!(op.opcode(ir), Opcode::AtomicRmw | Opcode::Assume);
    op.own_effects(ir).contains(Traits::OBSERVABLE) && !is_harmless
}

/// Whether `op` is in a later op of the kernel's own block than `other` is.
fn follows(ir: &Ir, kernel: Op, op: Op, other: Op) -> bool {
    let outermost = |op: Op| op.ancestor_in(ir, kernel.regions(ir)[0].entry(ir));
    outermost(other).zip(outermost(op)).is_some_and(|(earlier, later)| earlier.is_before(ir, later))
}

/// Whether `op` may pass data between thread blocks.
fn spans_blocks(ir: &Ir, op: Op) -> bool {
    let cut = |value: Value| value.ty(ir).layout(ir).map(|layout| layout.block);
    match op.opcode(ir) {
        Opcode::LocalAlloc | Opcode::MakeDescriptor | Opcode::Lookup => false,
        Opcode::ConvertLayout if cut(op.operand(ir, 0)) == cut(op.result(ir)) => false,
        _ => Footprint::of(ir, op).is_some(),
    }
}

/// Whether the producer can compute `value` again. With `has_tensors` it has threads that copy, and those can compute any
/// tensor for which no thread needs an element of another.
pub fn is_repeatable(ir: &Ir, value: Value, has_tensors: bool) -> bool {
    use Opcode::*;
    let is_tensor = |value: &Value| value.ty(ir).is_tensor(ir);
    let is_within_threads = |op: Op| match op.opcode(ir) {
        Constant | Poison | MakeRange | Splat | Broadcast | ExpandDims | Trans | Load | For | While | If => true,
        ConvertLayout => {
            let [from, to] = [op.operand(ir, 0), op.result(ir)].map(|value| value.ty(ir).layout(ir));
            from.zip(to).is_some_and(|(from, to)| from.same_threads(&to))
        }
        opcode => op.has(ir, Traits::ELEMENTWISE) && opcode != Lookup,
    };
    let is_plain = |op: Op| {
        let is_pure = op.opcode(ir) == Load || op.own_effects(ir).is_empty() && op.opcode(ir) != InlineAsm;
        is_pure && (!op.operands(ir).iter().chain([&value]).any(is_tensor) || is_within_threads(op))
    };
    (has_tensors || !is_tensor(&value)) && value.op(ir).is_none_or(is_plain)
}
