//! Warp specialisation: a producer does the loads of the kernel's loops, through TMA or with threads of its own.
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

use rustc_hash::{FxHashMap, FxHashSet};
use warploom_dialect::budget::Copies;
use warploom_dialect::ops::{
    ClusterBarrier, DescriptorStore, EndRole, FenceAsyncShared, Flag, If, LocalDealloc, PassTurn, Specialize, Store,
    TakeTurn, Trans,
};
use warploom_dialect::{Block, Builder, Dims, Ir, Op, Opcode, Position, Target, Value, ValueMap};

use super::channel::{Channel, Fence, Transfer};
use super::cursor::{Cursor, Cursors};
use super::{consume, gather, persist};
use crate::driver::dce;
use crate::driver::regions::arm;
use crate::schedule::loops::order;
use crate::schedule::loops::plan::{self, Group, PipelinedLoop, Schedule, capacity};
use crate::schedule::overlap_launches::is_dependency_wait;
use crate::schedule::raise::{Raised, TripCounters, Window};
use crate::schedule::tma;

pub fn apply(ir: &mut Ir, body: Block, schedule: &Schedule, takes_turns: bool, target: Target) {
    order::Roles::new(ir, &schedule.loops).order(ir, body);
    let trips = &mut TripCounters::default();
    let windows = schedule.tiles().filter_map(|tile| Some((tile.load, tile.transport.window()?)));
    let raised: FxHashMap<Op, Raised> = windows.map(|(load, window)| (load, window.raise(ir, load, trips))).collect();
    let stores: Vec<_> = schedule.stores.iter().map(|(store, window)| raise_store(ir, *store, window, trips)).collect();
    let programs =
        schedule.persists.then(|| persist::wrap(ir, body, schedule.loops.iter().map(|pipelined| pipelined.for_op)));
    let roles = enclose(ir, programs.as_ref().map_or(body, |programs| programs.working), schedule);
    let consumers = roles.consumers(ir).entry(ir);

    let channels = open_channels(ir, roles, schedule);
    let (mut producing, mut transfers) = (FxHashSet::default(), Vec::new());
    // A fence depends on how other loops read their tiles, so all are settled before any loop is rewritten.
    let planned = schedule.loops.iter().map(|pipelined| {
        let transfer_of = |group| transfer(ir, schedule, pipelined, group, &channels, &raised);
        [&pipelined.preloaded, &pipelined.groups].map(|groups| groups.iter().map(transfer_of).collect::<Vec<_>>())
    });
    let planned: Vec<_> = planned.collect();
    for (pipelined, [preloaded, each_trip]) in schedule.loops.iter().zip(planned) {
        for transfer in &preloaded {
            producing.extend(built_before(ir, transfer.group.tiles[0].load, |b| transfer.produce(b)));
            consume::hold_through_loops(ir, pipelined.for_op, transfer);
        }
        let end = pipelined.for_op.body(ir).terminator(ir);
        producing.extend(built_before(ir, end, |b| each_trip.iter().for_each(|transfer| transfer.produce(b))));
        consume::acquire(ir, pipelined, &each_trip);
        transfers.push(each_trip);
    }
    for (channel, cursors) in channels.iter().filter(|(channel, _)| channel.spans_cluster) {
        producing.extend(built_before(ir, consumers.terminator(ir), |b| channel.outlive_readers(b, cursors.last)));
    }
    if schedule.frees_rings {
        free_rings(ir, schedule, channels.iter().flat_map(|(channel, _)| channel.buffers()));
    }
    for ((store, raised), (_, window)) in stores.into_iter().zip(&schedule.stores) {
        expand_store(ir, store, &raised, window, target);
    }
    // Until here, windows have referred to the old coordinates.
    programs.into_iter().for_each(|programs| programs.renumber(ir));
    separate(ir, roles, &producing);

    for (pipelined, transfers) in schedule.loops.iter().zip(&transfers) {
        consume::release(ir, pipelined, transfers, takes_turns);
    }
    if schedule.copies_by_threads() {
        let ops = roles.producer(ir).entry(ir).ops(ir).flat_map(|op| op.descendants(ir).into_iter().chain([op]));
        gather::streamline(ir, &ops.collect::<Vec<_>>());
    }
    if takes_turns {
        start_turns(ir, consumers);
    }
    if schedule.has_chained_dots() {
        dce::run(ir);
    }
}

/// Allocates each channel before the roles part, and threads its cursor through all its uses.
fn open_channels(ir: &mut Ir, roles: Specialize, schedule: &Schedule) -> Vec<(Channel, Cursors)> {
    let consumers = roles.consumers(ir).entry(ir);
    let open = |(number, capacity): (usize, &capacity::Capacity)| {
        let groups: Vec<&Group> =
            schedule.loops.iter().flat_map(PipelinedLoop::all_groups).filter(|group| group.channel == number).collect();
        let uses: Vec<Op> = groups.iter().map(|group| group.tiles[0].load).collect();
        let channel = Channel::allocate(&mut Builder::before(ir, *roles), &groups, capacity.slots);
        (channel, Cursor::thread(ir, consumers, &uses, capacity.slots))
    };
    let channels: Vec<_> = schedule.capacities.iter().enumerate().map(open).collect();
    if channels.iter().any(|(channel, _)| channel.spans_cluster) {
        let b = &mut Builder::before(ir, *roles);
        FenceAsyncShared::build(b, false);
        ClusterBarrier::build(b);
    }
    channels
}

fn transfer<'a>(
    ir: &Ir,
    schedule: &Schedule,
    pipelined: &PipelinedLoop,
    group: &'a Group,
    channels: &'a [(Channel, Cursors)],
    raised: &'a FxHashMap<Op, Raised>,
) -> Transfer<'a> {
    let (channel, cursors) = &channels[group.channel];
    // The producer refills a slot for whichever group comes next, so if it fences for one of a channel, it does for all.
    let groups =
        schedule.loops.iter().flat_map(|pipelined| pipelined.all_groups().map(move |group| (pipelined, group)));
    let sharing: Vec<_> = groups.filter(|(_, other)| other.channel == group.channel).collect();
    let mut fences = sharing.iter().map(|(pipelined, other)| fence(ir, pipelined, other));
    let fence = fences.find(|fence| matches!(fence, Fence::Producer)).unwrap_or(fence(ir, pipelined, group));
    let rings = group.rings_in(ir, sharing[0].1).expect("a channel has rings for all its groups");
    let raised = group.tiles.iter().map(|tile| raised.get(&tile.load)).collect();
    let cursor = cursors.at[&group.tiles[0].load];
    Transfer { channel, group, cursor, rings, raised, fence, has_copying_warps: schedule.copies_by_threads() }
}

/// Who orders the threads' reads of a slot before TMA's next write.
fn fence(ir: &Ir, pipelined: &PipelinedLoop, group: &Group) -> Fence {
    match group.tiles.iter().any(|tile| !tile.is_by_threads() && tile.is_read_by_threads(ir)) {
        false => Fence::Nobody,
        true if pipelined.overlapped().is_empty() => Fence::Consumers,
        true => Fence::Producer,
    }
}

/// Ends the rings after the last loop. All that the producer copies into them has been waited for by then.
fn free_rings(ir: &mut Ir, schedule: &Schedule, rings: impl Iterator<Item = Value>) {
    let b = &mut Builder::after(ir, *schedule.loops.last().expect("a schedule has a loop").for_op);
    rings.for_each(|ring| _ = LocalDealloc::build(b, ring));
}

/// The second warpgroup gives the first its first turn. At the end the first takes the turn that is left over.
fn start_turns(ir: &mut Ir, consumers: Block) {
    let end = consumers.terminator(ir);
    PassTurn::build(&mut Builder::new(ir, Position::Start(consumers), end.location(ir)))
        .set_only_second(ir, Flag(true));
    TakeTurn::build(&mut Builder::before(ir, end)).set_only_first(ir, Flag(true));
}

/// The ops that `build` puts before `next`, with those in their regions.
fn built_before(ir: &mut Ir, next: Op, build: impl FnOnce(&mut Builder<'_>)) -> Vec<Op> {
    let before = next.prev(ir);
    build(&mut Builder::before(ir, next));
    let built = std::iter::successors(next.prev(ir), |op| op.prev(ir)).take_while(|&op| Some(op) != before);
    built.flat_map(|op| op.descendants(ir).into_iter().chain([op])).collect()
}

/// Moves everything in `body` to the consumers of a new op.
fn enclose(ir: &mut Ir, body: Block, schedule: &Schedule) -> Specialize {
    let end = body.terminator(ir);
    let ops: Vec<Op> = body.ops(ir).filter(|&op| op != end).collect();
    let roles = Specialize::build(&mut Builder::before(ir, end), schedule.registers);
    roles.set_copies(ir, Flag(schedule.copies_by_threads()));
    roles.set_only_vectors(ir, Flag(schedule.copies(ir) == Copies::Vectors));
    let [consumers, _] = [roles.consumers(ir), roles.producer(ir)].map(|region| {
        let block = ir.append_block(region);
        EndRole::build(&mut Builder::at_end(ir, block, end.location(ir)))
    });
    ops.into_iter().for_each(|op| ir.move_op(op, Position::Before(*consumers)));
    roles
}

/// Copies the consumers' code for the producer, and leaves each the effects that are its own. Both keep their meetings,
/// and their waits for the launch before.
fn separate(ir: &mut Ir, roles: Specialize, producing: &FxHashSet<Op>) {
    let (consumers, producer) = (roles.consumers(ir).entry(ir), roles.producer(ir).entry(ir));
    let (mut map, mut unwanted) = (ValueMap::default(), FxHashSet::default());
    for op in consumers.ops(ir).filter(|&op| op != consumers.terminator(ir)).collect::<Vec<_>>() {
        let copy = Builder::before(ir, producer.terminator(ir)).clone_op(op, &mut map);
        let pairs = op.descendants(ir).into_iter().zip(copy.descendants(ir)).chain([(op, copy)]);
        let is_for_both = |op: Op| op.opcode(ir) == Opcode::RoleBarrier || is_dependency_wait(ir, op);
        let pairs = pairs.filter(|&(original, _)| !is_for_both(original));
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

fn expand_store(ir: &mut Ir, store: DescriptorStore, raised: &Raised, window: &Window, target: Target) {
    tma::store::expand(ir, store, target, &|b, descriptor, indices, buffer, corner| {
        let branch = If::build(b, &[], raised.guard);
        tma::store::send(&mut arm(b.ir, branch, 0), descriptor, indices, buffer, corner);
        let copy = tma::store::send_by_threads(&mut arm(b.ir, branch, 1), buffer);
        window.locate_runs(b.ir, raised, *copy, corner);
    });
}
