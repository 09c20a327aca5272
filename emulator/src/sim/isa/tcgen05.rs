//! `tcgen05`: allocating tensor memory, moving data in and out of it, and the waits and fences.

use super::descriptor::{CHUNK, Descriptor};
use super::mbarrier::mbarriers;
use super::tcgen05_mma;
use crate::sim::decoder::{Address, Decoder, Fit, effect, simple_effect};
use crate::sim::machine::{
    ALL_LANES, Access, COLLECTIVE, COLUMN_BYTES, Cell, Context, IN_FLIGHT, Kind, LANES, MbarrierId, Reg, Role, Signal,
    TENSOR_LANES, Unit, Version, lanes,
};
use crate::sim::program::{Action, Flow};
use crate::sim::types::{B16, B32, B64, Space, from_bytes};
use crate::sim::{Result, ensure};

pub fn decode(d: &mut Decoder) -> Result<Action> {
    let blocks = if d.any_of(&["cta_group::1", "cta_group::2"]) == Some("cta_group::2") { 2 } else { 1 };
    let operation = d.one_of(&[
        "alloc",
        "dealloc",
        "relinquish_alloc_permit",
        "ld",
        "st",
        "wait::ld",
        "wait::st",
        "fence::before_thread_sync",
        "fence::after_thread_sync",
        "commit",
        "cp",
        "mma",
    ])?;
    match operation {
        "alloc" => allocate(d, blocks),
        "dealloc" => {
            d.sync_aligned()?;
            d.require(&["b32"])?;
            let (address, count) = (d.source(B32)?, d.source(B32)?);
            simple_effect(move |cx| {
                let first = Cell::at(cx.uniform(address, "an address")?);
                cx.free_tensor_memory(first, cx.uniform(count, "a number of columns")? as usize)
            })
        }
        "relinquish_alloc_permit" => {
            d.sync_aligned()?;
            simple_effect(|cx| {
                cx.block_mut().tensor.may_allocate = false;
                Ok(())
            })
        }
        "ld" | "st" => {
            let transfer = Transfer::decode(d, if operation == "ld" { Kind::Read } else { Kind::Write })?;
            simple_effect(move |cx| transfer.run(cx))
        }
        "wait::ld" | "wait::st" => {
            d.sync_aligned()?;
            let kind = if operation == "wait::ld" { Kind::Read } else { Kind::Write };
            simple_effect(move |cx| {
                let rank = cx.rank();
                let (warp, cells) = (&mut cx.cluster.warps[cx.warp], &mut cx.cluster.blocks[rank].tensor.cells);
                let (agent, now) = (warp.agent(Role::Threads), warp.now);
                for (_, range) in warp.tensor_moves.extract_if(.., |(issued, _)| *issued == kind) {
                    cells.complete(range, (agent, COLLECTIVE), (agent, now));
                }
                Ok(())
            })
        }
        "fence::before_thread_sync" => simple_effect(|cx| {
            cx.warp_mut().mark(Role::TensorFence);
            Ok(())
        }),
        "fence::after_thread_sync" => simple_effect(|cx| {
            let warp = cx.warp_mut();
            warp.known_to_tensor_core.clone_from(&warp.known);
            Ok(())
        }),
        "commit" => commit(d),
        "cp" => copy(d, blocks),
        _ => tcgen05_mma::decode(d, blocks),
    }
}

/// The ranks of the `blocks` blocks that an instruction acts on.
pub fn group(cx: &Context, blocks: usize) -> Result<std::ops::Range<usize>> {
    let first = cx.rank() / blocks * blocks;
    ensure!(first + blocks <= cx.cluster.blocks.len(), Undefined, ".cta_group::2 needs a cluster of pairs of blocks");
    ensure!(
        (first..first + blocks).all(|block| cx.cluster.is_alive(block)),
        Race,
        "the other block of the pair has exited"
    );
    Ok(first..first + blocks)
}

/// Numbers a `tcgen05.mma` or `tcgen05.cp`, and gives the stamp of its reads.
pub fn issue(cx: &mut Context) -> Access {
    let time = cx.warp_mut().mmas.issue();
    Access { unit: Unit::TensorCore, agent: cx.warp().agent(Role::Mma), time, ..cx.access(Kind::Read, COLLECTIVE) }
}

fn allocate(d: &mut Decoder, blocks: usize) -> Result<Action> {
    d.sync_aligned()?;
    d.require(&["b32"])?;
    let space = d.space();
    let (result, count) = (d.address(space)?, d.source(B32)?);
    effect(move |cx| {
        group(cx, blocks)?;
        let (count, line) = (cx.uniform(count, "a number of columns")? as usize, cx.line());
        let Some(column) = cx.block_mut().tensor.allocate(count, line)? else { return Ok(Flow::Retry) };
        let address = cx.addresses(result)?[cx.active.trailing_zeros() as usize];
        let ((block, offset), bytes) = (cx.shared_place(result.space, address, 4, 4)?, (column as u32).to_le_bytes());
        cx.observe_shared(block, (offset, 4), cx.access(Kind::Write, ALL_LANES), Some(&bytes), None)?;
        cx.cluster.blocks[block].shared.store(offset, &bytes, Version::Actual);
        Ok(Flow::Next)
    })
}

fn commit(d: &mut Decoder) -> Result<Action> {
    d.require(&["mbarrier::arrive::one", "b64"])?;
    let (space, multicasts) = (d.space(), d.flag("multicast::cluster"));
    // A shared address in a 64-bit register passes for a generic one, as it does on hardware.
    let mbarrier = d.address(if space == Space::Generic { Space::SharedCluster } else { space })?;
    let receivers = d.optional_source(multicasts, B16)?;
    simple_effect(move |cx| {
        for (lane, named) in mbarriers(cx, mbarrier)? {
            let blocks =
                receivers.map_or(Ok(1 << named.block), |mask| cx.certain(mask, "a multicast").map(|row| row[lane]))?;
            for id in lanes(blocks as u32).map(|block| MbarrierId { block, ..named }) {
                cx.touch_mbarrier(id, 1 << lane)?;
                let warp = cx.warp_mut();
                let (queue, last, mut released) = (warp.agent(Role::Mma), warp.mmas.issued, warp.release(false));
                released.advance(queue, last);
                cx.defer(Some((queue, last)), move |cx| {
                    cx.signal_mbarrier(id, Signal { arrivals: 1, releases: Some(&released), ..Signal::default() })
                        .map(drop)
                })?;
            }
        }
        Ok(())
    })
}

fn copy(d: &mut Decoder, blocks: usize) -> Result<Action> {
    // The row of the source that each lane gets.
    let (chunks, row_of): (usize, fn(usize) -> usize) =
        match d.one_of(&["128x256b", "128x128b", "64x128b", "32x128b"])? {
            "128x256b" => (2, |lane| lane),
            "128x128b" => (1, |lane| lane),
            "64x128b" if d.one_of(&["warpx2::02_13", "warpx2::01_23"])? == "warpx2::02_13" => (1, |lane| lane % 64),
            "64x128b" => (1, |lane| lane / 64 * 32 + lane % 32),
            _ => {
                d.require(&["warpx4"])?;
                (1, |lane| lane % 32)
            }
        };
    let (target, source) = (d.address(Space::Generic)?, d.source(B64)?);
    simple_effect(move |cx| {
        for lane in lanes(cx.active) {
            let first = Cell::at(cx.addresses(target)?[lane]);
            let source = Descriptor::tcgen05(cx.certain(source, "a matrix descriptor")?[lane])?;
            let (read, mut moves) = (issue(cx), Vec::new());
            for (block, index) in
                group(cx, blocks)?.flat_map(|block| (0..TENSOR_LANES * chunks).map(move |i| (block, i)))
            {
                let (row, chunk) = (index / chunks, index % chunks);
                let (from, to) = (source.k_major(row_of(row), chunk), first.plus(row, chunk * CHUNK / COLUMN_BYTES));
                cx.check_shared(block, from, CHUNK)?;
                cx.observe_shared(block, (from, CHUNK), read, None, None)?;
                cx.observe_tensor(block, (to, 0..CHUNK), Access { kind: Kind::Write, ..read }, None)?;
                moves.push((block, from, to));
            }
            cx.defer(Some((read.agent, read.time)), move |cx| {
                for (block, from, to) in moves {
                    for version in [Version::Actual, Version::Twin] {
                        let (block, mut bytes) = (&mut cx.cluster.blocks[block], [0; CHUNK]);
                        block.shared.load(from, &mut bytes, version);
                        block.tensor.cells.store(to.offset(), &bytes, version);
                    }
                }
                Ok(())
            })?;
        }
        Ok(())
    })
}

/// `tcgen05.ld` or `tcgen05.st`. The manual lets a load's registers be used at once; only its memory needs the wait.
struct Transfer {
    kind: Kind,
    address: Address,
    registers: Vec<Reg>,
    /// The lanes of tensor memory that it covers.
    rows: usize,
    /// The row and the word of a thread's `index`th register.
    position: fn(usize, usize) -> (usize, usize),
    /// For `.16x32bx2`, the columns between the accesses of the two halves of the warp.
    second_half: Option<usize>,
    /// Whether each half of a register has a column of its own.
    unpacked: bool,
}

impl Transfer {
    fn decode(d: &mut Decoder, kind: Kind) -> Result<Self> {
        d.sync_aligned()?;
        d.require(&["b32"])?;
        let shape = d.one_of(&["32x32b", "16x32bx2", "16x64b", "16x128b", "16x256b"])?;
        let (rows, per_repeat, position): (_, _, fn(usize, usize) -> _) = match shape {
            "32x32b" => (32, 1, |thread, index| (thread, index)),
            "16x32bx2" => (16, 1, |thread, index| (thread % 16, index)),
            "16x64b" => (16, 1, |thread, index| (thread / 4 + thread % 2 * 8, thread / 2 % 2 + index * 2)),
            "16x128b" => (16, 2, |thread, index| (thread / 4 + index % 2 * 8, thread % 4 + index / 2 * 4)),
            _ => (16, 4, |thread, index| (thread / 4 + index / 2 % 2 * 8, thread % 4 * 2 + index % 2 + index / 4 * 8)),
        };
        let count = d.numbered("x").unwrap_or(0) * per_repeat;
        ensure!(count.is_power_of_two() && count <= 128, Syntax, "expected .x1 to .x128, for at most 128 registers");
        let unpacked = d.flag(if kind == Kind::Read { "pack::16b" } else { "unpack::16b" });
        let results = (kind == Kind::Read).then(|| d.destinations(count, B32, Fit::Exact)).transpose()?;
        let address = d.address(Space::Generic)?;
        let second_half =
            (shape == "16x32bx2").then(|| d.immediate()).transpose()?.map(|columns| columns as u16 as usize);
        let registers = results.map_or_else(|| d.sources(count, B32, Fit::Exact), Ok)?;
        Ok(Self { kind, address, registers, rows, position, second_half, unpacked })
    }

    fn run(&self, cx: &mut Context) -> Result<()> {
        ensure!(cx.active == ALL_LANES, Undefined, "some lanes of the warp have exited");
        let first = Cell::at(cx.uniform(self.address.base, "an address")?.wrapping_add(self.address.offset));
        let own = cx.warp % cx.cluster.warps_per_block % 4 * LANES;
        let reachable = first.lane >= own && first.lane + self.rows <= own + LANES;
        ensure!(reachable, OutOfBounds, "this warp reaches only lanes {own}..{}, not lane {}", own + LANES, first.lane);
        // The data is staged as one span of bytes for each row of each half of the warp.
        let spans = self.rows * if self.second_half.is_some() { 2 } else { 1 };
        let word_bytes = COLUMN_BYTES << usize::from(self.unpacked);
        let span_bytes = self.registers.len() * LANES / spans * word_bytes;
        let cell = |span: usize| first.plus(span % self.rows, span / self.rows * self.second_half.unwrap_or(0));
        // Where the halves of a thread's register lie in the staged data.
        let halves = |thread: usize, index: usize| {
            let (row, word) = (self.position)(thread, index);
            let low = (if self.second_half.is_some() { thread } else { row }) * span_bytes + word * word_bytes;
            [low, low + word_bytes / 2]
        };
        let (rank, is_store) = (cx.rank(), self.kind == Kind::Write);
        let access = Access { unit: Unit::TensorMove, time: IN_FLIGHT, ..cx.access(self.kind, COLLECTIVE) };
        let sources = if is_store { &self.registers[..] } else { &[] };
        for version in [Version::Actual, Version::Twin] {
            // Asked anew, since it is the actual run that finds cells unwritten.
            if !cx.versions(sources, !is_store && cx.block().tensor.cells.has_twins()).contains(&version) {
                break;
            }
            let mut data = vec![0; spans * span_bytes];
            for (index, &reg) in sources.iter().enumerate() {
                for (thread, value) in cx.warp().registers.version(reg, version).into_iter().enumerate() {
                    for (at, half) in halves(thread, index).into_iter().zip([value, value >> 16]) {
                        data[at..at + 2].copy_from_slice(&(half as u16).to_le_bytes());
                    }
                }
            }
            for (span, bytes) in data.chunks_mut(span_bytes).enumerate() {
                if version == Version::Actual {
                    cx.observe_tensor(rank, (cell(span), 0..span_bytes), access, is_store.then_some(bytes))?;
                    cx.warp_mut().tensor_moves.push((self.kind, (cell(span).offset(), span_bytes)));
                }
                let (cells, offset) = (&mut cx.block_mut().tensor.cells, cell(span).offset());
                if is_store { cells.store(offset, bytes, version) } else { cells.load(offset, bytes, version) }
            }
            for (index, &reg) in self.registers.iter().enumerate().filter(|_| !is_store) {
                let value = |thread| halves(thread, index).map(|at| from_bytes(&data[at..at + 2]));
                cx.write_version(reg, &std::array::from_fn(value).map(|[low, high]| high << 16 | low), version);
            }
        }
        Ok(())
    }
}
