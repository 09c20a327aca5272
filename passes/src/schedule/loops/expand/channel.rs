//! The rings that carry a group of tiles from the producer to the consumers, and what each side does with one slot.
//!
//! Each slot has two mbarriers. `full` ends a phase when the slot's bytes have arrived, and `empty` when every warp that
//! reads them has released it.

use warploom_dialect::layout::{EncodingKind, NvmmaShared, WARP_SIZE};
use warploom_dialect::ops::{
    Barrier, BarrierExpect, CopiesArrive, FenceAsyncShared, Flag, If, IntPredicate, LoadRuns, MemDescTrans, Release,
    Specialize, TmaLoad, WaitBarrier,
};
use warploom_dialect::{Builder, Dims, MemDescType, Opcode, Type, Value};

use super::cursor::{Cursor, each_slot};
use crate::driver::regions::arm;
use crate::schedule::loops::plan::Group;
use crate::schedule::loops::plan::transport::{Tile, Transport};
use crate::schedule::raise::Raised;
use crate::schedule::rings;
use crate::schedule::tma::Mbarriers;
use crate::schedule::tma::boxes::can_multicast;

pub struct Channel {
    /// One for each tile of the first group that uses it. Later groups may use only some.
    rings: Vec<Ring>,
    slots: u32,
    full: Mbarriers,
    empty: Mbarriers,
    /// Whether producers write into other thread blocks, and so wait for their consumers too.
    pub spans_cluster: bool,
    /// Whether each consumer thread releases a slot, rather than one for its warp. Compute Sanitizer does not see that
    /// a warp's barrier orders its other threads' reads before the next `cp.async`, and would report a race.
    counts_threads: bool,
    /// Who must arrive for a slot to be full, even in a group that has nothing for them to copy.
    awaits_tma: bool,
    awaits_threads: bool,
}

#[derive(Clone, Copy)]
struct Ring {
    /// Row-major if TMA writes it.
    buffer: Value,
    is_multicast: bool,
}

/// One group's use of a channel.
pub struct Transfer<'a> {
    pub channel: &'a Channel,
    pub group: &'a Group,
    pub cursor: Cursor,
    /// For each tile, the number of its ring in the channel.
    pub rings: Vec<usize>,
    /// One for each tile.
    pub raised: Vec<Option<&'a Raised>>,
    pub fence: Fence,
    /// Whether the producer has warps that copy, be it only for other groups.
    pub has_copying_warps: bool,
}

/// Who orders the threads' reads of a slot before TMA's next writes to it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fence {
    /// Only tensor cores read it, or no TMA writes it.
    Nobody,
    Consumers,
    /// A fence waits for all of its thread's loads, those of the next scales too. If a slot is released a trip late, its
    /// reads have long ended, and so the consumers are spared that.
    Producer,
}

impl Channel {
    /// For `groups`, of which the first has a tile for each ring.
    pub fn allocate(b: &mut Builder<'_>, groups: &[&Group], slots: u32) -> Self {
        let (group, mut all_tiles) = (groups[0], groups.iter().flat_map(|group| &group.tiles));
        let rings: Vec<Ring> = group.tiles.iter().map(|tile| Ring::allocate(b, tile, slots)).collect();
        let spans_cluster = rings.iter().any(|ring| ring.is_multicast);
        let counts_threads = all_tiles.any(|tile| tile.is_by_threads() && tile.is_read_by_threads(b.ir));
        let arrivals_per_warp = if spans_cluster {
            b.ir.num_ctas()
        } else if counts_threads {
            WARP_SIZE
        } else {
            1
        };
        let readers = b.ir.num_warps().unwrap_or(1) * arrivals_per_warp;
        // One thread arrives for all TMA copies, and each thread that copies arrives for its own.
        let awaits_tma = !group.tiles.iter().all(Tile::is_by_threads);
        let awaits_threads = group.tiles.iter().any(Tile::is_by_threads);
        let by_tma = if awaits_tma { 1 } else { 0 };
        let by_threads = if awaits_threads { Specialize::COPYING_WARPS * WARP_SIZE } else { 0 };
        let (full, empty) = (Mbarriers::start(b, slots, by_tma + by_threads), Mbarriers::start(b, slots, readers));
        Self { rings, slots, full, empty, spans_cluster, counts_threads, awaits_tma, awaits_threads }
    }

    pub fn buffers(&self) -> impl Iterator<Item = Value> {
        self.rings.iter().map(|ring| ring.buffer)
    }

    /// A thread block must not end while another has yet to arrive at its mbarriers.
    pub fn outlive_readers(&self, b: &mut Builder<'_>, last: Cursor) {
        let (cursor, end) = each_slot(b, last, self.slots);
        self.wait_until_empty(&mut Builder::before(b.ir, end), cursor);
    }

    /// A negative `slot` is none.
    pub fn release(&self, b: &mut Builder<'_>, slot: Value) {
        let (empty, zero) = (self.empty.slot(b, slot), b.int(Type::I32, 0));
        let is_held = b.compare(IntPredicate::Sge, slot, zero);
        let release = Release::build(b, empty, is_held);
        release.set_cluster(b.ir, Flag(self.spans_cluster));
        release.set_each_thread(b.ir, Flag(self.counts_threads));
    }

    /// The first time round, this waits for the phase before the first, which counts as ended.
    fn wait_until_empty(&self, b: &mut Builder<'_>, cursor: Cursor) {
        let (empty, one) = (self.empty.slot(b, cursor.slot), b.int(Type::I32, 1));
        let previous = b.binary(Opcode::XorI, cursor.phase, one);
        WaitBarrier::build(b, empty, previous, None, &[]);
    }
}

impl Transfer<'_> {
    /// The producer's part: waits until the slot is empty, and starts the copies into it.
    pub fn produce(&self, b: &mut Builder<'_>) {
        self.channel.wait_until_empty(b, self.cursor);
        if self.fence == Fence::Producer {
            FenceAsyncShared::build(b, false);
        }
        let full = self.channel.full.slot(b, self.cursor.slot);
        let (by_threads, by_tma): (Vec<usize>, Vec<usize>) =
            (0..self.group.tiles.len()).partition(|&tile| self.group.tiles[tile].is_by_threads());
        // A slot must not fill without all of the producer's warps. One that fell behind would miss a phase of `empty`
        // and wait for ever, or load a scalar that the consumers have since overwritten.
        if self.has_copying_warps && !self.channel.awaits_threads {
            Barrier::build(b);
        }
        if self.channel.awaits_tma {
            self.fetch_if_guarded(b, &by_tma, full);
        }
        for &index in &by_threads {
            let Transport::Threads { load, width } = self.group.tiles[index].transport else { continue };
            let (slot, pointers, mask) = (self.slot(b, index), load.ptr(b.ir), load.mask(b.ir));
            rings::start_copy(b, load, width, (pointers, mask), slot);
        }
        if self.channel.awaits_threads {
            CopiesArrive::build(b, full);
        }
    }

    /// The consumers' part: waits until the slot is full.
    pub fn wait_until_full(&self, b: &mut Builder<'_>) {
        let full = self.channel.full.slot(b, self.cursor.slot);
        WaitBarrier::build(b, full, self.cursor.phase, None, &[]);
        // Tensor cores read through another proxy than `cp.async` writes through.
        if self.group.tiles.iter().any(|tile| tile.is_by_threads() && tile.direct.is_some()) {
            FenceAsyncShared::build(b, false);
        }
    }

    /// The slot of each tile, in the shape of its load.
    pub fn views(&self, b: &mut Builder<'_>) -> Vec<Value> {
        let view = |(index, tile): (usize, &Tile)| {
            let (buffer, loaded) = (self.slot(b, index), tile.load.result(b.ir));
            if buffer.encoding(b.ir) == Some(tile.encoding) {
                return buffer;
            }
            let seen = MemDescType::shared(loaded.shape(b.ir).into(), loaded.element(b.ir), tile.encoding);
            let ty = b.ir.memdesc_type(MemDescType { mutable: true, ..seen });
            MemDescTrans::build(b, ty, buffer, Dims::from_slice(&[1, 0])).out(b.ir)
        };
        self.group.tiles.iter().enumerate().map(view).collect()
    }

    /// The consumers' part, once they have read the slot.
    pub fn release(&self, b: &mut Builder<'_>) {
        if self.fence == Fence::Consumers {
            FenceAsyncShared::build(b, false);
        }
        self.channel.release(b, self.cursor.slot);
    }

    fn slot(&self, b: &mut Builder<'_>, tile: usize) -> Value {
        rings::slot(b, self.ring(tile).buffer, self.cursor.slot)
    }

    fn ring(&self, tile: usize) -> Ring {
        self.channel.rings[self.rings[tile]]
    }

    /// Where the guard of a raised tile fails, the producer's threads copy all raised tiles instead of TMA.
    fn fetch_if_guarded(&self, b: &mut Builder<'_>, tiles: &[usize], full: Value) {
        let guards = self.raised.iter().flatten().map(|raised| raised.guard);
        let Some(guard) = guards.reduce(|all, next| b.binary(Opcode::AndI, all, next)) else {
            return self.fetch(b, tiles, full);
        };
        let branch = If::build(b, &[], guard);
        self.fetch(&mut arm(b.ir, branch, 0), tiles, full);

        let b = &mut arm(b.ir, branch, 1);
        let mut given = Vec::new();
        for &index in tiles {
            let tile = &self.group.tiles[index];
            let Some((window, raised)) = tile.transport.window().zip(self.raised[index]) else {
                given.push(index);
                continue;
            };
            let slot = self.slot(b, index);
            let copy = LoadRuns::build(b, slot);
            b.ir.set_location(*copy, tile.load.location(b.ir));
            window.locate_runs(b.ir, raised, *copy, [0; 2]);
        }
        self.fetch(b, &given, full);
    }

    fn fetch(&self, b: &mut Builder<'_>, tiles: &[usize], full: Value) {
        let (always, bytes) =
            (b.int(Type::I1, 1), tiles.iter().map(|&index| self.group.tiles[index].fetched_bytes(b.ir)).sum());
        BarrierExpect::build(b, full, always, bytes);
        for &index in tiles {
            let tile = &self.group.tiles[index];
            let (descriptor, indices) = match (self.raised[index], &tile.transport) {
                (Some(raised), _) => (raised.descriptor, raised.indices.clone()),
                (None, Transport::Descriptor(load)) => (load.desc(b.ir), load.indices(b.ir).into()),
                (None, _) => unreachable!("a tile that TMA fetches has a descriptor"),
            };
            let slot = self.slot(b, index);
            let copy = TmaLoad::build(b, descriptor, &indices, full, slot, always);
            copy.set_multicast(b.ir, Flag(self.ring(index).is_multicast));
            b.ir.set_location(*copy, tile.load.location(b.ir));
        }
    }
}

impl Ring {
    fn allocate(b: &mut Builder<'_>, tile: &Tile, slots: u32) -> Self {
        let loaded = tile.load.result(b.ir);
        let (mut shape, mut encoding, mut is_multicast) = (Dims::from(loaded.shape(b.ir)), tile.encoding, false);
        if let (EncodingKind::NvmmaShared(mut written), false) = (encoding.kind(b.ir).clone(), tile.is_by_threads()) {
            if written.transposed {
                shape.reverse();
                written = NvmmaShared { transposed: false, cta: written.cta.transposed(&[1, 0]), ..written };
            }
            is_multicast = can_multicast(&written, &shape);
            encoding = b.ir.intern_encoding(EncodingKind::NvmmaShared(written));
        }
        let ring = rings::allocate(b, slots, &shape, loaded.element(b.ir), encoding);
        b.ir.set_location(*ring, loaded.location(b.ir));
        tile.describe_ring(b.ir, ring, slots);
        Self { buffer: ring.out(b.ir), is_multicast }
    }
}
