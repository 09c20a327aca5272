//! Bulk copies, plain and tiled (TMA), and `st.async`. Those into shared memory complete on an mbarrier, and those to
//! global memory in groups.

use super::atomic::Operation;
use super::descriptor::CHUNK;
use super::tensor_map::{Piece, TensorMap};
use crate::sim::decoder::{Address, Decoder, Fit, no_effect, simple_effect};
use crate::sim::machine::{
    Access, Arrival, Context, IN_FLIGHT, Kind, MbarrierId, Reg, Role, Signal, Stamp, UNWRITTEN, Unit, Version, lanes,
};
use crate::sim::program::Action;
use crate::sim::syntax::Operand;
use crate::sim::types::{B16, B32, B64, Space, Type, from_bytes};
use crate::sim::{Result, ensure, fault};
use crate::tf32::round_to_tf32;

const COMPLETES_ON_MBARRIER: &str = "mbarrier::complete_tx::bytes";

pub fn decode(d: &mut Decoder, reduces: bool) -> Result<Action> {
    if d.flag("commit_group") {
        return simple_effect(|cx| {
            lanes(cx.active).for_each(|lane| cx.warp_mut().bulk[lane].commit());
            Ok(())
        });
    }
    if d.flag("wait_group") {
        let (reads_only, pending) = (d.flag("read"), d.immediate()? as usize);
        return simple_effect(move |cx| wait(cx, pending, reads_only));
    }
    let (has_policy, dimensions) = (d.cache_hints(), dimensions(d)?);
    if d.flag("prefetch") {
        d.require(&["L2", "global"])?;
        Region::decode(d, dimensions, Space::Global)?;
        d.optional_source(dimensions.is_none(), B32)?;
        d.optional_source(has_policy, B64)?;
        return no_effect();
    }
    let action = match (d.space(), d.space()) {
        (Space::Global, Space::Shared) => decode_store(d, dimensions, reduces),
        (target @ (Space::Shared | Space::SharedCluster), source @ (Space::Global | Space::Shared)) if !reduces => {
            decode_load(d, dimensions, target, source)
        }
        _ => Err(fault!(Syntax, "the simulator does not know this direction of a bulk copy")),
    };
    d.optional_source(has_policy, B64)?;
    action
}

/// The coordinates that a tiled copy takes.
#[derive(Clone, Copy)]
enum Dimensions {
    Tile(usize),
    /// A column, and four rows.
    FourRows,
}

fn dimensions(d: &mut Decoder) -> Result<Option<Dimensions>> {
    if !d.flag("tensor") {
        return Ok(None);
    }
    let rank = d.modifier(|name| name.strip_suffix('d')?.parse().ok().filter(|rank| matches!(rank, 1..=5)));
    let rank = rank.ok_or_else(|| fault!(Syntax, "expected .1d to .5d"))?;
    Ok(Some(match d.any_of(&["tile", "tile::gather4", "tile::scatter4"]) {
        None | Some("tile") => Dimensions::Tile(rank),
        Some(_) => Dimensions::FourRows,
    }))
}

/// The far end of a copy: an address, or a tensor map and coordinates.
struct Region {
    address: Address,
    dimensions: Option<Dimensions>,
    coordinates: Vec<Reg>,
}

impl Region {
    fn decode(d: &mut Decoder, dimensions: Option<Dimensions>, space: Space) -> Result<Self> {
        let count = match dimensions {
            None => return Ok(Self { address: d.address(space)?, dimensions, coordinates: Vec::new() }),
            Some(Dimensions::Tile(rank)) => rank,
            Some(Dimensions::FourRows) => 5,
        };
        if let Operand::Address(parts) = d.operand()?
            && let [map, Operand::Vector(coordinates)] = &parts[..]
            && coordinates.len() == count
        {
            let coordinates = coordinates.iter().map(|item| d.read(item, B32, Fit::Exact)).collect::<Result<_>>()?;
            return Ok(Self { address: d.address_of(map, Space::Generic)?, dimensions, coordinates });
        }
        Err(fault!(Syntax, "expected a tensor map and {count} coordinates"))
    }

    fn shared_alignment(&self) -> usize {
        if self.dimensions.is_some() { 128 } else { CHUNK }
    }

    /// The pieces of one lane's copy, whose near end is at `start` in shared memory.
    fn plan(&self, cx: &mut Context, lane: usize, start: usize, size: Option<Reg>) -> Result<Plan> {
        let address = cx.addresses(self.address)?[lane];
        if let Some(size) = size {
            let size = cx.certain(size, "the size of a copy")?[lane] as u32 as usize;
            ensure!(size.is_multiple_of(CHUNK), Misaligned, "a bulk copy moves a multiple of 16 bytes, not {size}");
            cx.check_shared(cx.rank(), start, size)?;
            cx.place(self.address.space, address, size, CHUNK)?;
            let piece =
                |at| Piece { shared: start + at, global: address.wrapping_add(at as u64), size: CHUNK, valid: CHUNK };
            return Ok(Plan {
                pieces: (0..size).step_by(CHUNK).map(piece).collect(),
                map: None,
                arrival: None,
                starts_outside: false,
            });
        }
        let coordinate = |&reg| cx.certain(reg, "a tensor's coordinates").map(|row| i64::from(row[lane] as i32));
        let coordinates = self.coordinates.iter().map(coordinate).collect::<Result<Vec<_>>>()?;
        let starts_outside = coordinates.iter().any(|&coordinate| coordinate < 0);
        let corners = match self.dimensions {
            Some(Dimensions::FourRows) => coordinates[1..].iter().map(|&row| vec![coordinates[0], row]).collect(),
            _ => vec![coordinates],
        };
        let map = TensorMap::read(cx, address, lane)?;
        let arrival = Some(cx.start_map_read(address, lane));
        Ok(Plan { pieces: map.pieces(&corners, start)?, map: Some(map), arrival, starts_outside })
    }
}

struct Plan {
    pieces: Vec<Piece>,
    map: Option<TensorMap>,
    /// Where a tiled load tells that it no longer needs its map.
    arrival: Option<Arrival>,
    starts_outside: bool,
}

fn decode_load(d: &mut Decoder, dimensions: Option<Dimensions>, target: Space, source: Space) -> Result<Action> {
    d.require(&[COMPLETES_ON_MBARRIER])?;
    let in_pairs = d.any_of(&["cta_group::1", "cta_group::2"]) == Some("cta_group::2");
    let (address, region) = (d.address(target)?, Region::decode(d, dimensions, source)?);
    let (size, mbarrier) = (d.optional_source(dimensions.is_none(), B32)?, d.address(Space::SharedCluster)?);
    let multicasts = d.flag("multicast::cluster");
    let receivers = d.optional_source(multicasts, B16)?;
    simple_effect(move |cx| {
        for lane in lanes(cx.active) {
            let (home, start) = cx.shared_place(target, cx.addresses(address)?[lane], 0, region.shared_alignment())?;
            let named = cx.mbarrier_at(mbarrier.space, cx.addresses(mbarrier)?[lane])?;
            let Plan { pieces, map, arrival, .. } = region.plan(cx, lane, start, size)?;
            // An H200 touches the base of the tensor when it loads a box that lies wholly outside.
            if let Some(map) = map.as_ref().filter(|_| pieces.iter().all(|piece| piece.valid == 0)) {
                cx.device.global.read(map.base(), 0)?;
            }
            let rounds_to_tf32 = map.as_ref().is_some_and(TensorMap::rounds_to_tf32);
            let fill = map.map_or(Ok([0; CHUNK]), |map| map.fill())?;
            let blocks =
                receivers.map_or(Ok(1 << home), |mask| cx.certain(mask, "a multicast").map(|row| row[lane]))?;
            for block in lanes(blocks as u32) {
                // Under `.cta_group::2`, the mbarrier may be in either block of the receiver's pair.
                let signalled = if in_pairs { block & !1 | named.block & 1 } else { block };
                let near = multicasts || signalled == named.block;
                ensure!(near, Undefined, "the mbarrier is not in the block that receives the copy");
                let delivery = Delivery { lane, block, mbarrier: MbarrierId { block: signalled, ..named } };
                match source {
                    Space::Global => load(
                        cx,
                        delivery,
                        pieces.clone(),
                        fill,
                        rounds_to_tf32,
                        arrival.clone().filter(|_| block == home),
                    )?,
                    _ => forward(cx, delivery, pieces.clone())?,
                }
            }
        }
        Ok(())
    })
}

/// One lane's asynchronous write to a block's shared memory.
#[derive(Clone, Copy)]
struct Delivery {
    lane: usize,
    block: usize,
    mbarrier: MbarrierId,
}

impl Delivery {
    /// `fetch` yields a piece's bytes when the write takes effect. It also gets the stamp of that event.
    fn issue(
        self,
        cx: &mut Context,
        pieces: Vec<Piece>,
        fetch: impl Fn(&mut Context, &Piece, Stamp) -> Result<[u8; CHUNK]> + 'static,
    ) -> Result<()> {
        let Self { lane, block, mbarrier } = self;
        ensure!(block < cx.cluster.blocks.len(), OutOfBounds, "the cluster has no block {block}");
        cx.touch_mbarrier(mbarrier, 1 << lane)?;
        let access = in_flight(cx, Kind::Write, lane);
        for piece in &pieces {
            cx.check_shared(block, piece.shared, piece.size)?;
            cx.observe_shared(block, (piece.shared, piece.size), access, None, None)?;
        }
        let released = cx.warp_mut().release(false);
        cx.defer(None, move |cx| {
            ensure!(cx.cluster.is_alive(block), MissingWait, "the block exits before this copy into it has completed");
            let event = cx.mbarrier(mbarrier)?.next_event();
            for piece in &pieces {
                let bytes = fetch(cx, piece, event)?;
                let shared = &mut cx.cluster.blocks[block].shared;
                shared.store(piece.shared, &bytes[..piece.size], Version::Actual);
                shared.complete((piece.shared, piece.size), (access.agent, access.lanes), event);
            }
            let bytes = -(pieces.iter().map(|piece| piece.size as i64).sum::<i64>());
            cx.signal_mbarrier(mbarrier, Signal { bytes, releases: Some(&released), ..Signal::default() }).map(drop)
        })
    }
}

fn in_flight(cx: &Context, kind: Kind, lane: usize) -> Access {
    Access {
        unit: Unit::BulkCopy,
        agent: cx.warp().agent(Role::BulkReads),
        time: IN_FLIGHT,
        ..cx.access(kind, 1 << lane)
    }
}

fn load(
    cx: &mut Context,
    delivery: Delivery,
    pieces: Vec<Piece>,
    fill: [u8; CHUNK],
    rounds_to_tf32: bool,
    arrival: Option<Arrival>,
) -> Result<()> {
    let access = in_flight(cx, Kind::Read, delivery.lane);
    for piece in pieces.iter().filter(|piece| piece.valid > 0) {
        cx.observe_global((piece.global, piece.valid), access, None)?;
    }
    delivery.issue(cx, pieces, move |cx, piece, event| {
        arrival.iter().for_each(|arrival| arrival.set(Some(event)));
        let mut bytes = fill;
        if piece.valid > 0 {
            bytes[..piece.valid].copy_from_slice(cx.device.global.read(piece.global, piece.valid)?);
            cx.cluster.global_history.complete((piece.global, piece.valid), (access.agent, access.lanes), event);
        }
        if rounds_to_tf32 {
            for element in bytes.as_chunks_mut().0 {
                *element = round_to_tf32(u32::from_le_bytes(*element)).to_le_bytes();
            }
        }
        Ok(bytes)
    })
}

/// A copy from the block's own shared memory, where the pieces' `global` addresses point.
fn forward(cx: &mut Context, delivery: Delivery, mut pieces: Vec<Piece>) -> Result<()> {
    let access = in_flight(cx, Kind::Read, delivery.lane);
    for piece in &mut pieces {
        let (block, offset) = cx.shared_place(Space::Shared, piece.global, CHUNK, CHUNK)?;
        cx.observe_shared(block, (offset, CHUNK), access, None, None)?;
        piece.global = offset as u64;
    }
    delivery.issue(cx, pieces, move |cx, piece, event| {
        ensure!(cx.cluster.is_alive(cx.rank()), MissingWait, "the block exits before this copy from it has completed");
        let (shared, mut bytes) = (&mut cx.block_mut().shared, [0; CHUNK]);
        shared.load(piece.global as usize, &mut bytes, Version::Actual);
        shared.complete((piece.global as usize, CHUNK), (access.agent, access.lanes), event);
        Ok(bytes)
    })
}

pub fn store_async(d: &mut Decoder) -> Result<Action> {
    d.require(&[COMPLETES_ON_MBARRIER])?;
    d.ignore(&["weak"]);
    let (space, ty, count) = (d.space(), d.ty()?, d.numbered("v").unwrap_or(1));
    let (address, values, mbarrier) = (d.address(space)?, d.sources(count, ty, Fit::Exact)?, d.address(space)?);
    let size = count * ty.bytes();
    ensure!(matches!(size, 4 | 8 | 16), Syntax, "it stores 4, 8 or 16 bytes");
    simple_effect(move |cx| {
        for (lane, mbarrier) in super::mbarrier::mbarriers(cx, mbarrier)? {
            let (block, shared) = cx.shared_place(address.space, cx.addresses(address)?[lane], size, size)?;
            ensure!(block == mbarrier.block, Undefined, "the mbarrier is not in the block that receives the store");
            let mut bytes = [0; CHUNK];
            for (element, &value) in bytes.chunks_mut(ty.bytes()).zip(&values) {
                element.copy_from_slice(&cx.certain(value, "another block")?[lane].to_le_bytes()[..ty.bytes()]);
            }
            let piece = Piece { shared, global: 0, size, valid: size };
            Delivery { lane, block, mbarrier }.issue(cx, vec![piece], move |_, _, _| Ok(bytes))?;
        }
        Ok(())
    })
}

fn decode_store(d: &mut Decoder, dimensions: Option<Dimensions>, reduces: bool) -> Result<Action> {
    d.require(&["bulk_group"])?;
    d.ignore(&["noftz"]);
    let operation = reduces.then(|| Operation::decode(d)).transpose()?;
    let plain_type = (reduces && dimensions.is_none()).then(|| d.ty()).transpose()?;
    let (region, source) = (Region::decode(d, dimensions, Space::Global)?, d.address(Space::Shared)?);
    let size = d.optional_source(dimensions.is_none(), B32)?;
    simple_effect(move |cx| {
        for lane in lanes(cx.active) {
            let (_, start) =
                cx.shared_place(source.space, cx.addresses(source)?[lane], 0, region.shared_alignment())?;
            let Plan { pieces, map, starts_outside, .. } = region.plan(cx, lane, start, size)?;
            ensure!(!starts_outside, Undefined, "a tiled store cannot start at negative coordinates");
            // Seen on an H100: the rest of the last 16 bytes is written too.
            let overruns = map.is_some()
                && operation.is_none()
                && pieces.iter().any(|piece| (1..piece.size).contains(&piece.valid));
            ensure!(
                !overruns,
                OutOfBounds,
                "a tiled store writes past the end of a row that is no multiple of 16 bytes"
            );
            let ty = map.map(|map| map.element().map(|(ty, _)| ty)).transpose()?.or(plain_type);
            store(cx, lane, pieces, operation.zip(ty))?;
        }
        Ok(())
    })
}

/// It reads shared memory in one step, and writes global memory in another.
fn store(cx: &mut Context, lane: usize, mut pieces: Vec<Piece>, reduction: Option<(Operation, Type)>) -> Result<()> {
    let line = cx.line();
    let time = cx.warp_mut().issue_bulk_store(lane, line);
    let access = Access { time, ..in_flight(cx, Kind::Read, lane) };
    let kind = if reduction.is_some() { Kind::Atomic } else { Kind::Write };
    let written = Access { kind, agent: cx.warp().agent(Role::BulkWrites), ..access };
    pieces.retain(|piece| piece.valid > 0);
    for piece in &pieces {
        cx.check_shared(cx.rank(), piece.shared, piece.size)?;
        cx.observe_shared(cx.rank(), (piece.shared, piece.valid), access, None, None)?;
        cx.observe_global((piece.global, piece.valid), written, None)?;
    }
    cx.defer(Some((access.agent, time)), move |cx| {
        let mut data = vec![[0; CHUNK]; pieces.len()];
        for (piece, bytes) in pieces.iter().zip(&mut data) {
            let mut twin = [0; CHUNK];
            cx.block().shared.load(piece.shared, &mut bytes[..piece.valid], Version::Actual);
            cx.block().shared.load(piece.shared, &mut twin[..piece.valid], Version::Twin);
            ensure!(*bytes == twin, Uninitialised, "this stores values that depend on {UNWRITTEN}");
        }
        cx.defer(Some((written.agent, time)), move |cx| {
            pieces
                .iter()
                .zip(&data)
                .try_for_each(|(piece, bytes)| write(cx, piece.global, &bytes[..piece.valid], reduction))
        })
    })
}

fn write(cx: &mut Context, address: u64, bytes: &[u8], reduction: Option<(Operation, Type)>) -> Result<()> {
    let Some((operation, ty)) = reduction else { return cx.device.global.write(address, bytes) };
    for (index, element) in bytes.chunks(ty.bytes()).enumerate() {
        let address = address.wrapping_add((index * ty.bytes()) as u64);
        cx.device.global.update(address, element.len(), |old| operation.apply(ty, old, from_bytes(element)))?;
    }
    Ok(())
}

fn wait(cx: &mut Context, pending: usize, reads_only: bool) -> Result<()> {
    let (active, warp) = (cx.active, cx.warp_mut());
    let last = lanes(active).map(|lane| warp.bulk[lane].retire(pending)).max().unwrap_or(0);
    let (reads, writes) = (warp.agent(Role::BulkReads), warp.agent(Role::BulkWrites));
    warp.known.advance(reads, last);
    cx.complete_up_to(reads, last)?;
    if reads_only {
        return Ok(());
    }
    cx.warp_mut().known.advance(writes, last);
    cx.complete_up_to(writes, last)
}
