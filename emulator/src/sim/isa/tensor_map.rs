//! Tensor maps: how kernels and launchers build them, and which bytes a tiled copy moves.
//!
//! A map is opaque in PTX, so the layout of its 128 bytes is the simulator's own.

use warploom_lowering::launch::{self, Extents};

use super::descriptor::{CHUNK, swizzle};
use crate::sim::decoder::{Decoder, simple_effect};
use crate::sim::float;
use crate::sim::machine::{Context, Place, Version, lanes};
use crate::sim::program::Action;
use crate::sim::types::{Space, Type, from_bytes};
use crate::sim::{Result, ensure, fault};

pub const MAP_BYTES: usize = 128;
const MAX_RANK: usize = 5;
const MAX_BOX_BYTES: usize = 256 << 10;
/// The element type with which loads round `f32` to tf32.
const TF32_ELEMENTS: u64 = 11;

#[derive(Clone, Copy)]
struct Field {
    offset: usize,
    size: usize,
    /// Whether there is one for each dimension.
    is_array: bool,
}

const ADDRESS: Field = Field { offset: 0, size: 8, is_array: false };
const STRIDES: Field = Field { offset: 8, size: 8, is_array: true };
const EXTENTS: Field = Field { offset: 48, size: 4, is_array: true };
const BOX: Field = Field { offset: 68, size: 4, is_array: true };
const STEPS: Field = Field { offset: 88, size: 4, is_array: true };
/// One less than the number of dimensions.
const RANK: Field = Field { offset: 108, size: 4, is_array: false };
const ELEMENT: Field = Field { offset: 112, size: 2, is_array: false };
const INTERLEAVE: Field = Field { offset: 114, size: 2, is_array: false };
const SWIZZLE: Field = Field { offset: 116, size: 2, is_array: false };
const ATOMICITY: Field = Field { offset: 118, size: 2, is_array: false };
const FILL: Field = Field { offset: 120, size: 2, is_array: false };

pub fn decode(d: &mut Decoder) -> Result<Action> {
    if d.one_of(&["replace", "cp_fenceproxy"])? == "replace" {
        return replace(d);
    }
    d.sync_aligned()?;
    d.require(&["global", "shared::cta", "tensormap::generic", "release"])?;
    d.ignore_scope();
    let (target, source) = (d.address(Space::Global)?, d.address(Space::Shared)?);
    ensure!(d.immediate()? == MAP_BYTES as u64, Syntax, "a tensor map has {MAP_BYTES} bytes");
    simple_effect(move |cx| {
        let lane = cx.active.trailing_zeros() as usize;
        let source = cx.place(source.space, cx.addresses(source)?[lane], MAP_BYTES, MAP_BYTES)?;
        let target = cx.place(target.space, cx.addresses(target)?[lane], MAP_BYTES, MAP_BYTES)?;
        check_is_idle(cx, target)?;
        let mut map = [0; MAP_BYTES];
        cx.load(source, lane, &mut map, Version::Actual)?;
        cx.store(target, lane, &map, Version::Actual)
    })
}

/// No copy reads a map in shared memory.
fn check_is_idle(cx: &mut Context, map: Place) -> Result<()> {
    if let Place::Global(address) = map { cx.check_map_is_idle(address) } else { Ok(()) }
}

fn replace(d: &mut Decoder) -> Result<Action> {
    d.require(&["tile", "b1024"])?;
    let field = d.modifier(|name| match name {
        "global_address" => Some(ADDRESS),
        "global_stride" => Some(STRIDES),
        "global_dim" => Some(EXTENTS),
        "box_dim" => Some(BOX),
        "element_stride" => Some(STEPS),
        "rank" => Some(RANK),
        "elemtype" => Some(ELEMENT),
        "interleave_layout" => Some(INTERLEAVE),
        "swizzle_mode" => Some(SWIZZLE),
        "swizzle_atomicity" => Some(ATOMICITY),
        "fill_mode" => Some(FILL),
        _ => None,
    });
    let field = field.ok_or_else(|| fault!(Syntax, "the field is missing"))?;
    let (space, ty) = (d.space(), d.ty()?);
    let (map, index) = (d.address(space)?, if field.is_array { d.immediate()? as usize } else { 0 });
    ensure!(index < MAX_RANK, Syntax, "a tensor has at most {MAX_RANK} dimensions");
    let value = d.source(ty)?;
    simple_effect(move |cx| {
        lanes(cx.active).try_for_each(|lane| {
            let (address, value) = (cx.addresses(map)?[lane], cx.certain(value, "a tensor map")?[lane]);
            let whole = cx.place(map.space, address, MAP_BYTES, MAP_BYTES)?;
            check_is_idle(cx, whole)?;
            let place = cx.place(map.space, address + (field.offset + index * field.size) as u64, field.size, 1)?;
            cx.store(place, lane, &value.to_le_bytes()[..field.size], Version::Actual)
        })
    })
}

/// `fence.proxy.tensormap::generic.acquire`: from now on the block's copies may use the map as it is.
pub fn acquire(d: &mut Decoder) -> Result<Action> {
    let map = d.address(Space::Generic)?;
    ensure!(d.immediate()? == MAP_BYTES as u64, Syntax, "a tensor map has {MAP_BYTES} bytes");
    simple_effect(move |cx| {
        let addresses = cx.addresses(map)?;
        for lane in lanes(cx.active) {
            if let Place::Global(address) = cx.place(map.space, addresses[lane], MAP_BYTES, 64)? {
                let contents = cx.device.global.read(address, MAP_BYTES)?.to_vec();
                cx.block_mut().acquired_maps.insert(address, contents);
            }
        }
        Ok(())
    })
}

/// Up to 16 bytes of a bulk copy.
#[derive(Clone, Copy)]
pub struct Piece {
    pub shared: usize,
    pub global: u64,
    pub size: usize,
    /// The leading bytes that lie within the tensor.
    pub valid: usize,
}

/// The map that a launcher passes by value.
pub fn encode_on_host(map: &launch::TensorMap, extents: &Extents) -> [u8; MAP_BYTES] {
    let mut bytes = [0; MAP_BYTES];
    let mut set = |field: Field, index: usize, value: u64| {
        bytes[field.offset + index * field.size..][..field.size].copy_from_slice(&value.to_le_bytes()[..field.size]);
    };
    set(ADDRESS, 0, extents.address);
    set(RANK, 0, map.rank() as u64 - 1);
    let element = match extents.float {
        None => (map.element_bytes / 2).into(),
        Some(launch::Float::F16) => 6,
        Some(launch::Float::F32) => 7,
        Some(launch::Float::F64) => 9,
        Some(launch::Float::Bf16) => 10,
        Some(launch::Float::Tf32) => TF32_ELEMENTS,
    };
    set(ELEMENT, 0, element);
    set(FILL, 0, extents.pads_with_nan.into());
    set(SWIZZLE, 0, (map.swizzle_bytes / CHUNK as u32).max(1).ilog2().into());
    for axis in 0..map.rank() {
        set(EXTENTS, axis, extents.sizes[axis]);
        set(BOX, axis, extents.box_sizes[axis].into());
        set(STEPS, axis, 1);
    }
    extents.strides.iter().enumerate().for_each(|(axis, &stride)| set(STRIDES, axis, stride));
    bytes
}

pub struct TensorMap([u8; MAP_BYTES]);

impl TensorMap {
    pub fn read(cx: &mut Context, address: u64, lane: usize) -> Result<Self> {
        let (place, mut bytes) = (cx.place(Space::Generic, address, MAP_BYTES, 64)?, [0; MAP_BYTES]);
        cx.load(place, lane, &mut bytes, Version::Actual)?;
        let acquired = match place {
            Place::Global(address) => cx.block().acquired_maps.get(&address).is_some_and(|known| *known == bytes),
            Place::Param(_) => true,
            _ => return Err(fault!(Undefined, "a tensor map must lie in global memory or among the parameters")),
        };
        ensure!(
            acquired,
            MissingFence,
            "the block needs fence.proxy.tensormap::generic.acquire after the map is written"
        );
        Ok(Self(bytes))
    }

    fn get(&self, field: Field, index: usize) -> u64 {
        from_bytes(&self.0[field.offset + index * field.size..][..field.size])
    }

    /// The element type, and how many elements take one 16-byte chunk of shared memory.
    pub fn element(&self) -> Result<(Type, usize)> {
        let ty = match self.get(ELEMENT, 0) {
            0 => Type::Unsigned(8),
            1 => Type::Unsigned(16),
            2 => Type::Unsigned(32),
            3 => Type::Signed(32),
            4 => Type::Unsigned(64),
            5 => Type::Signed(64),
            6 => Type::Float(float::F16),
            7 | 8 | TF32_ELEMENTS => Type::Float(float::F32),
            9 => Type::Float(float::F64),
            10 => Type::Float(float::BF16),
            13 => Type::Bits(4),
            14 => return Ok((Type::Bits(4), 16)),
            15 => return Ok((Type::Bits(6), 16)),
            code => return Err(fault!(Undefined, "the simulator does not know the tensor element type {code}")),
        };
        Ok((ty, 8 * CHUNK / ty.bits() as usize))
    }

    /// What a load puts in place of a chunk outside the tensor.
    pub fn fill(&self) -> Result<[u8; CHUNK]> {
        let (ty, _) = self.element()?;
        let element = ty.format().filter(|_| self.get(FILL, 0) != 0).map_or(0, float::Format::nan).to_le_bytes();
        Ok(std::array::from_fn(|index| element[index % ty.bytes()]))
    }

    pub fn base(&self) -> u64 {
        self.get(ADDRESS, 0)
    }

    pub fn rounds_to_tf32(&self) -> bool {
        self.get(ELEMENT, 0) == TF32_ELEMENTS
    }

    fn validate(&self, rank: usize) -> Result<()> {
        let declared = self.get(RANK, 0) + 1;
        ensure!(declared == rank as u64, Undefined, "the tensor map has {declared} dimensions, not {rank}");
        let plain = self.get(INTERLEAVE, 0) == 0 && self.get(ATOMICITY, 0) == 0 && self.get(SWIZZLE, 0) < 4;
        let dense = (0..rank).all(|axis| self.get(STEPS, axis) == 1);
        ensure!(
            plain && dense,
            Undefined,
            "the simulator does not know this map's interleave, swizzle or element stride"
        );
        let sized = (0..rank).all(|axis| matches!(self.get(BOX, axis), 1..=256));
        ensure!(sized, Undefined, "each side of a tensor map's box has 1 to 256 elements");
        let mut addresses = (0..rank - 1).map(|axis| self.get(STRIDES, axis)).chain([self.get(ADDRESS, 0)]);
        let aligned = addresses.all(|bytes| bytes.is_multiple_of(CHUNK as u64));
        ensure!(aligned, Misaligned, "a tensor's address and strides must be multiples of 16 bytes");
        Ok(())
    }

    /// The pieces of the boxes at `corners`, which follow each other in shared memory from `start` on.
    pub fn pieces(&self, corners: &[Vec<i64>], start: usize) -> Result<Vec<Piece>> {
        let rank = corners[0].len();
        self.validate(rank)?;
        let (ty, per_chunk) = self.element()?;
        let (bits, inner, width) = (i64::from(ty.bits()), self.get(BOX, 0) as usize, CHUNK << self.get(SWIZZLE, 0));
        ensure!(inner.is_multiple_of(per_chunk), Undefined, "a row of the box must be a multiple of 16 bytes");
        let row_bytes = inner / per_chunk * CHUNK;
        let fits = width == CHUNK || row_bytes == width;
        ensure!(fits, Undefined, "a row of the box has {row_bytes} bytes, but the swizzle spans {width}");
        let rows: usize = (1..rank).map(|axis| self.get(BOX, axis) as usize).product();
        ensure!(rows * row_bytes <= MAX_BOX_BYTES, OutOfBounds, "the box is larger than shared memory");
        ensure!(corners[0][0] * bits % 128 == 0, Misaligned, "the box must start at a multiple of 16 bytes in its row");
        let (mut pieces, size) = (Vec::new(), per_chunk * bits as usize / 8);
        for (corner, row) in corners.iter().flat_map(|corner| (0..rows).map(move |row| (corner, row))) {
            let (mut address, mut inside, mut rest) = (self.get(ADDRESS, 0), true, row as u64);
            for (axis, first) in corner.iter().enumerate().skip(1) {
                let index = first + (rest % self.get(BOX, axis)) as i64;
                rest /= self.get(BOX, axis);
                inside &= (0..self.get(EXTENTS, axis) as i64).contains(&index);
                address = address.wrapping_add(self.get(STRIDES, axis - 1).wrapping_mul(index as u64));
            }
            for first in (corner[0]..).step_by(per_chunk).take(inner / per_chunk) {
                let left = if inside && first >= 0 { (self.get(EXTENTS, 0) as i64 - first).max(0) } else { 0 };
                pieces.push(Piece {
                    shared: swizzle(start + pieces.len() * CHUNK, width),
                    global: address.wrapping_add((first * bits / 8) as u64),
                    size,
                    valid: size.min((left * bits / 8) as usize),
                });
            }
        }
        Ok(pieces)
    }
}
