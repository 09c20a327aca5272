//! Software pipelining: all warps start a loop's copies, some trips before they read the tiles.
//!
//! The ops that compute the loads' addresses, the *address slice*, are copied: a few times before the loop, and once
//! inside it, with their own carried state. The loop's bounds and the rest of its body stay as they are. A trip past
//! the end has its masks turned off, so short and empty loops need no special case.
//!
//! ```text
//! copy(0); copy(1)                    three stages, wgmma
//! for i:
//!     wait until copy(i) is done
//!     start dot(i)
//!     wait until dot(i - 1) is done
//!     copy(i + 2)                     into the slot that dot(i - 1) read
//! ```

use cranelift_entity::EntityRef;
use warploom_dialect::ops::{
    AsyncCommit, AsyncWait, BarrierExpect, For, LocalDealloc, TmaLoad, WaitBarrier, WarpGroupDot,
};
use warploom_dialect::{Builder, Ir, Op, Position, Traits, Type, Value, Values};

use super::cursor::Cursor;
use super::waits;
use crate::schedule::loops::address_slice::{AddressSlice, State, mask_in_range};
use crate::schedule::loops::plan::transport::{Tile, Transport};
use crate::schedule::loops::plan::{Dots, PipelinedLoop, dots, one_role};
use crate::schedule::memory_order::run_ahead::{RUNS_AHEAD, Writes};
use crate::schedule::rings;
use crate::schedule::tma::Mbarriers;

/// One loop's copies, and what they write to.
struct Pipeline<'a> {
    for_op: For,
    tiles: &'a [Tile],
    dots: &'a Dots,
    addresses: AddressSlice,
    slots: u32,
    /// How many trips ahead the copies run.
    distance: u32,
    /// One for each tile.
    rings: Vec<Value>,
    /// One for each slot, if TMA has a part.
    barriers: Option<Mbarriers>,
}

pub fn apply(ir: &mut Ir, pipelined: &PipelinedLoop, slots: u32) {
    let for_op = pipelined.for_op;
    let b = &mut Builder::before(ir, *for_op);
    let pipeline = Pipeline::allocate(b, pipelined, slots);
    let distance = pipeline.distance;
    let mut state = pipeline.addresses.first_state(b, for_op);
    for stage in 0..distance {
        let slot = b.int(Type::I32, stage.into());
        state = pipeline.fill(b, slot, &state);
    }
    let initial = [0, distance % slots, 0].map(|number| b.int(Type::I32, number.into()));
    let [slot, write_slot, phase] = initial.map(|value| for_op.carry(ir, value).0);
    let read = Cursor { slot, phase };
    let carried: Values = state.values().into_iter().map(|value| for_op.carry(ir, value).0).collect();

    // Groups of copies end in the order in which they start, so those of the later trips may stay pending.
    let top = &mut Builder::new(ir, Position::Start(for_op.body(ir)), for_op.location(ir));
    let token = pipeline.has_thread_copies().then(|| AsyncWait::build(top, Type::TOKEN, &[], distance - 1));
    if let Some(barriers) = pipeline.barriers {
        let barrier = barriers.slot(top, read.slot);
        WaitBarrier::build(top, barrier, read.phase, None, &[]);
    }
    let views: Vec<Value> = pipeline.rings.iter().map(|&ring| rings::slot(top, ring, read.slot)).collect();
    let after_wait = top.position;

    waits::overlap_trips(ir, for_op, pipelined.overlapped());
    let b = &mut Builder::new(ir, pipeline.first_free_position(ir, after_wait), for_op.location(ir));
    let next = pipeline.refill(b, write_slot, State::from_values(&carried));
    let next_read = read.advanced(b, slots);
    let next_write = if slots > distance { read.slot } else { next_read.slot };
    read.yield_next(ir, for_op, next_read);
    for (carried, next) in carried.into_iter().zip(next.values()).chain([(write_slot, next_write)]) {
        for_op.set_yielded(ir, carried, next);
    }

    for (tile, view) in pipeline.tiles.iter().zip(views) {
        rings::read_from_slot(ir, tile.load, tile.direct, view, token.map(|wait| wait.token(ir)));
    }
    let after = &mut Builder::after(ir, *for_op);
    waits::end_last_trip(after, for_op, pipelined.overlapped(), &pipeline.rings);
    pipeline.drain(after);
}

impl<'a> Pipeline<'a> {
    fn allocate(b: &mut Builder<'_>, pipelined: &'a PipelinedLoop, slots: u32) -> Self {
        let (for_op, tiles, mut addresses) = (pipelined.for_op, &pipelined.groups[0].tiles, AddressSlice::default());
        for tile in tiles {
            addresses.extend(&AddressSlice::of(b.ir, for_op, tile.load).expect("a planned load can run early"));
        }
        // A loop that is too short to fill its slots has that many fewer stages.
        let stages = slots + one_role::spared_slots(tiles);
        let ring_for = |tile: &Tile| {
            let ring = rings::allocate_for(b, slots, tile.load.result(b.ir), tile.encoding);
            tile.describe_ring(b.ir, ring, stages);
            ring.out(b.ir)
        };
        let rings = tiles.iter().map(ring_for).collect();
        let barriers = tiles.iter().any(|tile| !tile.is_by_threads()).then(|| Mbarriers::start(b, slots, 1));
        let distance = one_role::distance(b.ir, pipelined);
        Self { for_op, tiles, dots: &pipelined.dots, addresses, slots, distance, rings, barriers }
    }

    fn has_thread_copies(&self) -> bool {
        self.tiles.iter().any(Tile::is_by_threads)
    }

    /// Where in the body the slot that the copies fill has had its last reader.
    fn first_free_position(&self, ir: &Ir, after_wait: Position) -> Position {
        let end = Position::Before(self.for_op.body(ir).terminator(ir));
        let last_load = self.tiles.iter().map(|tile| tile.load).reduce(|a, b| if a.is_before(ir, b) { b } else { a });
        let has_spare_slot = self.slots > self.distance;
        match self.dots {
            Dots::Independent { overlapped } if !overlapped.is_empty() => end,
            Dots::Independent { .. } | Dots::Chained { .. } if has_spare_slot => {
                self.early_dot(ir).map_or(after_wait, Position::After)
            }
            // With deeper rings the copies can wait, which lets reads and dots interleave and keeps fewer registers live.
            _ if self.slots == 1 => last_load.map_or(end, Position::After),
            _ => end,
        }
    }

    /// The first dot, if it can start as soon as the copies have arrived. The next copies then start in its shadow.
    fn early_dot(&self, ir: &Ir) -> Option<Op> {
        let first = self.for_op.body(ir).ops(ir).find_map(|op| op.view::<WarpGroupDot>(ir))?;
        let is_in_place = |operand| dots::is_in_place(ir, self.for_op, self.tiles, operand);
        (is_in_place(first.a(ir)) && is_in_place(first.b(ir))).then_some(*first)
    }

    /// Within the loop: starts the copies of a later trip, if the loop has more than those that start before it.
    fn refill(&self, b: &mut Builder<'_>, slot: Value, state: State) -> State {
        if self.for_op.trip_count(b.ir).is_some_and(|trips| trips <= self.distance.into()) {
            // The wait counts groups, so each trip still ends one.
            if self.has_thread_copies() {
                AsyncCommit::build(b, Type::TOKEN, &[]);
            }
            return state;
        }
        let (count, has_writes) = (b.ir.op_capacity(), !Writes::of(b.ir, *self.for_op).is_empty());
        let next = self.fill(b, slot, &state);
        let is_new_read = |op: &Op| op.index() >= count && op.has(b.ir, Traits::READS_GLOBAL);
        for read in self.for_op.body(b.ir).ops(b.ir).filter(|op| has_writes && is_new_read(op)).collect::<Vec<_>>() {
            b.ir.set_attr(read, RUNS_AHEAD, true);
        }
        next
    }

    /// Starts the copies of the trip that `state` stands at.
    fn fill(&self, b: &mut Builder<'_>, slot: Value, state: &State) -> State {
        let (map, next) = self.addresses.iterate(b, self.for_op, state);
        let barrier = self.barriers.map(|barriers| barriers.slot(b, slot));
        if let Some(barrier) = barrier {
            let by_tma = self.tiles.iter().filter(|tile| !tile.is_by_threads());
            let bytes = by_tma.map(|tile| tile.fetched_bytes(b.ir)).sum();
            BarrierExpect::build(b, barrier, state.in_range, bytes);
        }
        let mut tokens = Values::new();
        for (tile, &ring) in self.tiles.iter().zip(&self.rings) {
            let dst = rings::slot(b, ring, slot);
            let copy = match tile.transport {
                Transport::Threads { load, width } => {
                    let mask = mask_in_range(b, load, &map, state);
                    let copy = rings::start_copy(b, load, width, (map.get(load.ptr(b.ir)), Some(mask)), dst);
                    tokens.push(copy.token(b.ir));
                    *copy
                }
                Transport::Descriptor(load) => {
                    let indices: Values = load.indices(b.ir).iter().map(|&index| map.get(index)).collect();
                    let barrier = barrier.expect("a loop with descriptor loads has mbarriers");
                    *TmaLoad::build(b, map.get(load.desc(b.ir)), &indices, barrier, dst, state.in_range)
                }
                _ => unreachable!("only a producer raises tiles of pointers"),
            };
            b.ir.set_location(copy, tile.load.location(b.ir));
        }
        if !tokens.is_empty() {
            AsyncCommit::build(b, Type::TOKEN, &tokens);
        }
        next
    }

    /// After the loop: waits for the copies in flight, and frees the rings.
    fn drain(&self, b: &mut Builder<'_>) {
        if self.has_thread_copies() {
            AsyncWait::build(b, Type::TOKEN, &[], 0);
        }
        self.barriers.into_iter().for_each(|barriers| barriers.end(b));
        self.rings.iter().for_each(|&ring| _ = LocalDealloc::build(b, ring));
    }
}
