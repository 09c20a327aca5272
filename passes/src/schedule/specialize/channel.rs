//! The rings between the producer and one loop of the consumers, and what each side does with them.
//!
//! Each slot has two mbarriers. `full` ends a phase when the slot's bytes have arrived, and `empty` when every warp that
//! reads them has let go of it.

use warploom_dialect::layout::{EncodingKind, NvmmaShared};
use warploom_dialect::ops::{
    BarrierExpect, DescriptorLoad, FenceAsyncShared, Flag, For, If, IntPredicate, LoadRuns, MemDescTrans, Release,
    TmaLoad, WaitBarrier, Yield,
};
use warploom_dialect::{Block, Builder, Dims, Ir, MemDescType, Op, OpView, Opcode, Position, Type, Value, Values};

use super::cursor::Cursor;
use super::plan::{Feed, Tile};
use crate::analysis::stages::STAGES;
use crate::driver::regions::arm;
use crate::schedule::pipeline_loops::{overlap, prefetch, waits};
use crate::schedule::raise::Raised;
use crate::schedule::rings;
use crate::schedule::tma::boxes::can_multicast;
use crate::schedule::tma::{self, Mbarriers};

pub struct Channel<'a> {
    feed: &'a Feed,
    /// One for each tile.
    lanes: Vec<Lane<'a>>,
    full: Mbarriers,
    empty: Mbarriers,
    /// Whether producers write into other thread blocks, and so wait for their consumers too.
    spans_cluster: bool,
    fence: Fence,
}

/// Who orders the threads' reads of a slot before the copy engine's next writes to it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fence {
    /// Only tensor cores read it.
    Nobody,
    Consumers,
    /// A fence waits for all of its thread's loads, those of the next scales too. If a slot is let go an iteration
    /// late, its reads have long ended, and so the consumers are spared that.
    Producer,
}

struct Lane<'a> {
    tile: &'a Tile,
    raised: Option<Raised>,
    /// Row-major, as the copy engine writes it.
    ring: Value,
    is_multicast: bool,
}

impl<'a> Channel<'a> {
    pub fn allocate(b: &mut Builder<'_>, feed: &'a Feed, raised: &mut impl Iterator<Item = Option<Raised>>) -> Self {
        let lanes: Vec<Lane> =
            feed.tiles.iter().zip(raised).map(|(tile, raised)| Lane::new(b, tile, raised, feed.slots)).collect();
        let spans_cluster = lanes.iter().any(|lane| lane.is_multicast);
        let readers = b.ir.num_warps().unwrap_or(1) * if spans_cluster { b.ir.num_ctas() } else { 1 };
        let (full, empty) = (Mbarriers::start(b, feed.slots, 1), Mbarriers::start(b, feed.slots, readers));
        let fence = match feed.tiles.iter().any(|tile| is_read_by_threads(b.ir, tile)) {
            false => Fence::Nobody,
            true if feed.overlapped.is_empty() => Fence::Consumers,
            true => Fence::Producer,
        };
        Self { feed, lanes, full, empty, spans_cluster, fence }
    }

    pub fn spans_cluster(&self) -> bool {
        self.spans_cluster
    }

    /// Puts both sides into the loop, which is in `scope`. Returns the ops that are the producer's.
    pub fn connect(&self, ir: &mut Ir, scope: Block) -> Vec<Op> {
        let for_op = self.feed.for_op;
        let (cursor, last) = Cursor::carry(ir, scope, for_op, self.feed.slots);
        let mut producing = built_at_end(ir, for_op.body(ir), |b| self.produce(b, cursor));
        if self.spans_cluster {
            producing.extend(built_at_end(ir, scope, |b| self.outlive_readers(b, last)));
        }
        self.consume(ir, cursor);
        producing
    }

    fn produce(&self, b: &mut Builder<'_>, cursor: Cursor) {
        self.wait_until_empty(b, cursor);
        if self.fence == Fence::Producer {
            FenceAsyncShared::build(b, false);
        }
        let (full, always) = (self.full.slot(b, cursor.slot), b.int(Type::I1, 1));
        let (raised, given): (Vec<&Lane>, Vec<&Lane>) = self.lanes.iter().partition(|lane| lane.raised.is_some());
        let fetch = |b: &mut Builder<'_>, lanes: &[&Lane]| {
            let bytes = |lane: &&Lane| tma::bytes_in_one_block(b.ir, lane.tile.load.result(b.ir).ty(b.ir)) as u32;
            BarrierExpect::build(b, full, always, lanes.iter().map(bytes).sum());
            lanes.iter().for_each(|lane| lane.fetch(b, cursor.slot, full, always));
        };
        let all: Vec<&Lane> = self.lanes.iter().collect();
        let guards = raised.iter().filter_map(|lane| lane.raised).map(|raised| raised.guard);
        let Some(guard) = guards.reduce(|all, next| b.binary(Opcode::AndI, all, next)) else { return fetch(b, &all) };
        let branch = If::build(b, &[], guard);
        fetch(&mut arm(b.ir, branch, 0), &all);
        let otherwise = &mut arm(b.ir, branch, 1);
        raised.iter().for_each(|lane| lane.copy_by_threads(otherwise, cursor.slot));
        fetch(otherwise, &given);
    }

    /// The first time round, this waits for the phase before the first, which counts as ended.
    fn wait_until_empty(&self, b: &mut Builder<'_>, cursor: Cursor) {
        let (empty, one) = (self.empty.slot(b, cursor.slot), b.int(Type::I32, 1));
        let previous = b.binary(Opcode::XorI, cursor.phase, one);
        WaitBarrier::build(b, empty, previous, None, &[]);
    }

    /// A thread block must not end while another has yet to arrive at its mbarriers.
    fn outlive_readers(&self, b: &mut Builder<'_>, last: Cursor) {
        let [zero, count, one] = [0, self.feed.slots, 1].map(|number| b.int(Type::I32, number.into()));
        let each_slot = For::build(b, &[], zero, count, one, &[]);
        let body = b.ir.append_block(each_slot.body_region(b.ir));
        b.ir.append_arg(body, Type::I32, b.location);
        let end = Yield::build(&mut Builder::at_end(b.ir, body, b.location), &[]);
        let [slot, phase] = [last.slot, last.phase].map(|start| each_slot.carry(b.ir, start).0);
        self.wait_until_empty(&mut Builder::before(b.ir, *end), Cursor { slot, phase });
        Cursor { slot, phase }.advance_in(b.ir, each_slot, self.feed.slots);
    }

    fn consume(&self, ir: &mut Ir, cursor: Cursor) {
        let Feed { for_op, ref overlapped, .. } = *self.feed;
        let top = &mut Builder::new(ir, Position::Start(for_op.body(ir)), for_op.location(ir));
        let full = self.full.slot(top, cursor.slot);
        WaitBarrier::build(top, full, cursor.phase, None, &[]);
        let views: Vec<Value> = self.lanes.iter().map(|lane| lane.view(top, cursor.slot)).collect();
        for (lane, &view) in self.lanes.iter().zip(&views) {
            rings::read_from_slot(ir, lane.tile.load, lane.tile.direct, view, None);
        }
        if !overlapped.is_empty() {
            overlap::start(ir, for_op, overlapped);
        }
        waits::defer(ir, for_op);
        prefetch::apply(ir, for_op);

        let b = &mut Builder::before(ir, for_op.body(ir).terminator(ir));
        if self.fence == Fence::Consumers {
            FenceAsyncShared::build(b, false);
        }
        if overlapped.is_empty() {
            return self.release(b, cursor.slot);
        }
        // The dots that are still running read this iteration's slot, so the one before it is let go.
        let none = Builder::before(ir, *for_op).int(Type::I32, -1);
        let (previous, last) = for_op.carry(ir, none);
        for_op.set_yielded(ir, previous, cursor.slot);
        self.release(&mut Builder::before(ir, for_op.body(ir).terminator(ir)), previous);
        let behind = &mut Builder::after(ir, *for_op);
        overlap::finish(behind, for_op, overlapped, &self.lanes.iter().map(|lane| lane.ring).collect::<Values>());
        self.release(behind, last);
    }

    /// A negative `slot` is none.
    fn release(&self, b: &mut Builder<'_>, slot: Value) {
        let (empty, zero) = (self.empty.slot(b, slot), b.int(Type::I32, 0));
        let is_held = b.compare(IntPredicate::Sge, slot, zero);
        Release::build(b, empty, is_held).set_cluster(b.ir, Flag(self.spans_cluster));
    }
}

impl<'a> Lane<'a> {
    fn new(b: &mut Builder<'_>, tile: &'a Tile, raised: Option<Raised>, slots: u32) -> Self {
        let loaded = tile.load.result(b.ir);
        let EncodingKind::NvmmaShared(seen) = tile.encoding.kind(b.ir).clone() else {
            unreachable!("the plan chose it")
        };
        let (mut shape, mut written) = (Dims::from(loaded.shape(b.ir)), seen.clone());
        if seen.transposed {
            shape.reverse();
            written = NvmmaShared { transposed: false, cta: seen.cta.transposed(&[1, 0]), ..seen };
        }
        let is_multicast = can_multicast(&written, &shape);
        let encoding = b.ir.intern_encoding(EncodingKind::NvmmaShared(written));
        let ring = rings::allocate(b, slots, &shape, loaded.element(b.ir), encoding);
        b.ir.set_location(*ring, loaded.location(b.ir));
        b.ir.set_attr(*ring, STAGES, slots);
        Self { tile, raised, ring: ring.out(b.ir), is_multicast }
    }

    fn fetch(&self, b: &mut Builder<'_>, slot: Value, barrier: Value, always: Value) {
        let (descriptor, indices) = match self.raised {
            Some(raised) => (raised.descriptor, Values::from_slice(&raised.indices)),
            None => {
                let load = DescriptorLoad::wrap(self.tile.load);
                (load.desc(b.ir), load.indices(b.ir).into())
            }
        };
        let buffer = rings::slot(b, self.ring, slot);
        let copy = TmaLoad::build(b, descriptor, &indices, barrier, buffer, always);
        copy.set_multicast(b.ir, Flag(self.is_multicast));
        b.ir.set_location(*copy, self.tile.load.location(b.ir));
    }

    fn copy_by_threads(&self, b: &mut Builder<'_>, slot: Value) {
        let buffer = rings::slot(b, self.ring, slot);
        let copy = LoadRuns::build(b, buffer);
        b.ir.set_location(*copy, self.tile.load.location(b.ir));
        if let Some((window, raised)) = self.tile.window.as_ref().zip(self.raised) {
            window.locate_runs(b.ir, raised, *copy, [0; 2]);
        }
    }

    /// A slot in the shape of the load.
    fn view(&self, b: &mut Builder<'_>, slot: Value) -> Value {
        let (buffer, loaded) = (rings::slot(b, self.ring, slot), self.tile.load.result(b.ir));
        if buffer.encoding(b.ir) == Some(self.tile.encoding) {
            return buffer;
        }
        let seen = MemDescType::shared(loaded.shape(b.ir).into(), loaded.element(b.ir), self.tile.encoding);
        let ty = b.ir.memdesc_type(MemDescType { mutable: true, ..seen });
        MemDescTrans::build(b, ty, buffer, Dims::from_slice(&[1, 0])).out(b.ir)
    }
}

/// The ops that `build` puts in front of the terminator of `block`, with those in their regions.
fn built_at_end(ir: &mut Ir, block: Block, build: impl FnOnce(&mut Builder<'_>)) -> Vec<Op> {
    let end = block.terminator(ir);
    let before = end.prev(ir);
    build(&mut Builder::before(ir, end));
    let built = std::iter::successors(end.prev(ir), |op| op.prev(ir)).take_while(|&op| Some(op) != before);
    built.flat_map(|op| op.descendants(ir).into_iter().chain([op])).collect()
}

fn is_read_by_threads(ir: &Ir, tile: &Tile) -> bool {
    let is_only_for_its_buffer = tile.load.result(ir).only_use(ir).is_some();
    tile.direct.is_none_or(|buffer| !is_only_for_its_buffer || is_loaded(ir, buffer.out(ir)))
}

fn is_loaded(ir: &Ir, buffer: Value) -> bool {
    buffer.users(ir).any(|user| match user.opcode(ir) {
        Opcode::MemDescTrans => is_loaded(ir, user.result(ir)),
        opcode => opcode == Opcode::LocalLoad,
    })
}
