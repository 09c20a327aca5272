//! Warp specialisation: one more warp, the producer, does the loads of the kernel's loops through the copy engine.
//!
//! ```text
//! producer                              consumers
//! for tile:                             for tile:
//!     for k:                                for k:
//!         wait until the slot is empty          wait until the slot is full
//!         start its copies                      start the dot
//!                                               when the dot before it has ended, release that one's slot
//!                                           epilogue
//! ```
//!
//! Both sides are first written into the kernel as it stands. Then it is copied, and each copy keeps only what the
//! effects of its role need. So the producer follows any control flow, and is a tile ahead during the epilogue.

mod benefit;
mod channel;
mod cursor;
mod legality;
mod order;
mod persist;
mod plan;

use rustc_hash::FxHashSet;
use warploom_dialect::ops::{ClusterBarrier, DescriptorStore, EndRole, FenceAsyncShared, If, Specialize, Store, Trans};
use warploom_dialect::{Block, Builder, Diagnostic, Dims, Ir, Op, Opcode, Position, Target, Value, ValueMap};

use crate::driver::dce;
use crate::driver::regions::arm;
use crate::schedule::raise::{Raised, TripCounters, Window};
use crate::schedule::{pipeline_loops, tma};
use channel::Channel;
pub(crate) use persist::PROGRAMS;
use plan::{Plan, Planner};

/// Consumers come in warpgroups.
const MIN_WARPS: u32 = 4;
/// Twice as many fill a thread block.
const MAX_WARPS: u32 = 16;

pub fn run(ir: &mut Ir, num_stages: u32, remarks: &mut Vec<Diagnostic>) -> Result<(), Diagnostic> {
    let (target, loops) = (ir.target()?, pipeline_loops::candidates(ir, num_stages));
    let warps = ir.num_warps().unwrap_or(0);
    if !target.has_wgmma() || warps < MIN_WARPS {
        return Ok(());
    }
    let Some(&first) = loops.iter().find(|&&op| benefit::is_of_interest(ir, op)) else { return Ok(()) };
    let obstacles = match only_block(ir, warps)? {
        Err(why) => vec![(plan::loads_of(ir, first).next().unwrap_or(*first), why)],
        Ok(body) => match Planner::new(ir, body).plan(&loops, num_stages, target, remarks) {
            Err(obstacles) => obstacles,
            Ok(plan) => {
                apply(ir, body, &plan, target);
                return Ok(());
            }
        },
    };
    for (op, why) in obstacles {
        remarks.push(op.remark(ir, format!("no producer warp feeds this from the copy engine: {why}")));
    }
    Ok(())
}

/// The block that the roles would share, or why the kernel as a whole can have no producer.
fn only_block(ir: &Ir, warps: u32) -> Result<Result<Block, &'static str>, Diagnostic> {
    if warps > MAX_WARPS {
        return Ok(Err("the thread block has no room for another warp; use --num-warps 16 or fewer"));
    }
    Ok(match *ir.kernel()?.body_region(ir).blocks(ir) {
        _ if ir.functions().count() > 1 => Err("the module has more than one function; inline the calls first"),
        [body] => Ok(body),
        _ => Err("the kernel has more than one block; structure its branches first"),
    })
}

fn apply(ir: &mut Ir, body: Block, plan: &Plan, target: Target) {
    order::Roles::new(ir, &plan.feeds).order(ir, body);
    let trips = &mut TripCounters::default();
    let loads: Vec<_> = plan.tiles().map(|tile| Some(tile.window.as_ref()?.raise(ir, tile.load, trips))).collect();
    let stores: Vec<_> = plan.stores.iter().map(|(store, window)| raise_store(ir, *store, window, trips)).collect();
    let persists = persist::suits(ir, body, plan.feeds.iter().map(|feed| feed.for_op));
    let programs = persists.then(|| persist::wrap(ir, body));
    let roles = enclose(ir, programs.as_ref().map_or(body, |programs| programs.working), plan.registers);
    let consumers = roles.consumers(ir).entry(ir);

    let (b, loads) = (&mut Builder::before(ir, *roles), &mut loads.into_iter());
    let channels: Vec<Channel> = plan.feeds.iter().map(|feed| Channel::allocate(b, feed, loads)).collect();
    if channels.iter().any(Channel::spans_cluster) {
        FenceAsyncShared::build(b, false);
        ClusterBarrier::build(b);
    }
    let producing = channels.iter().flat_map(|channel| channel.connect(ir, consumers)).collect();
    for ((store, raised), (_, window)) in stores.into_iter().zip(&plan.stores) {
        expand_store(ir, store, raised, window, target);
    }
    // Until here, windows have referred to the old coordinates.
    programs.into_iter().for_each(|programs| programs.renumber(ir));
    separate(ir, roles, &producing);
}

/// Moves everything in `body` to the consumers of a new op.
fn enclose(ir: &mut Ir, body: Block, registers: u32) -> Specialize {
    let end = body.terminator(ir);
    let ops: Vec<Op> = body.ops(ir).filter(|&op| op != end).collect();
    let roles = Specialize::build(&mut Builder::before(ir, end), registers);
    let [consumers, _] = [roles.consumers(ir), roles.producer(ir)].map(|region| {
        let block = ir.append_block(region);
        EndRole::build(&mut Builder::at_end(ir, block, end.location(ir)))
    });
    ops.into_iter().for_each(|op| ir.move_op(op, Position::Before(*consumers)));
    roles
}

/// Copies the consumers' code for the producer, and leaves each the effects that are its own. Both keep their meetings.
fn separate(ir: &mut Ir, roles: Specialize, producing: &FxHashSet<Op>) {
    let (consumers, producer) = (roles.consumers(ir).entry(ir), roles.producer(ir).entry(ir));
    let (mut map, mut unwanted) = (ValueMap::default(), FxHashSet::default());
    for op in consumers.ops(ir).filter(|&op| op != consumers.terminator(ir)).collect::<Vec<_>>() {
        let copy = Builder::before(ir, producer.terminator(ir)).clone_op(op, &mut map);
        let pairs = op.descendants(ir).into_iter().zip(copy.descendants(ir)).chain([(op, copy)]);
        let pairs = pairs.filter(|(original, _)| original.opcode(ir) != Opcode::RoleBarrier);
        unwanted.extend(pairs.map(|(original, copy)| if producing.contains(&original) { original } else { copy }));
    }
    dce::keep_only(ir, |op| !unwanted.contains(&op));
}

/// The new store is unguarded until it is expanded.
fn raise_store(ir: &mut Ir, store: Store, window: &Window, trips: &mut TripCounters) -> (DescriptorStore, Raised) {
    let (raised, mut tile) = (window.raise(ir, *store, trips), plan::stored(ir, store));
    let (converted, b) = (store.value(ir).op(ir), &mut Builder::before(ir, *store));
    if window.is_transposed {
        tile = transposed(b, tile);
    }
    let replacement = DescriptorStore::build(b, raised.descriptor, tile, &raised.indices);
    ir.erase_op(*store);
    converted.filter(|op| op.is_unused(ir) && op.own_effects(ir).is_empty()).into_iter().for_each(|op| ir.erase_op(op));
    (replacement, raised)
}

fn transposed(b: &mut Builder<'_>, matrix: Value) -> Value {
    let (mut shape, order) = (Dims::from(matrix.shape(b.ir)), Dims::from_slice(&[1, 0]));
    let encoding = matrix.encoding(b.ir).map(|encoding| encoding.transposed(b.ir, &shape, &order));
    shape.reverse();
    let ty = b.ir.tensor_type(shape, matrix.element(b.ir), encoding);
    Trans::build(b, ty, matrix, order).out(b.ir)
}

fn expand_store(ir: &mut Ir, store: DescriptorStore, raised: Raised, window: &Window, target: Target) {
    tma::store::expand(ir, store, target, &|b, descriptor, indices, buffer, corner| {
        let branch = If::build(b, &[], raised.guard);
        tma::store::send(&mut arm(b.ir, branch, 0), descriptor, indices, buffer, corner);
        let copy = tma::store::send_by_threads(&mut arm(b.ir, branch, 1), buffer);
        window.locate_runs(b.ir, raised, *copy, corner);
    });
}
