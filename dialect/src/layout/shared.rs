//! The layout of a buffer in shared memory, as a linear map.

use super::encoding::row_major;
use super::{Bases, Encoding, EncodingKind, IndexSpace, Layout, Level, NvmmaShared, Span, SwizzledShared, apply};
use crate::{Dims, Ir, MemDescType};

/// The longest side of a box that TMA moves.
const MAX_BOX_SIDE: u32 = 256;

/// A map from an element's row-major index to its offset, counted in elements, in its thread block's buffer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SharedLayout {
    /// The offset of each index bit. Zero for the bits that the buffer does not tell apart.
    offsets: Bases,
}

impl SharedLayout {
    /// From the inverse map: the index of the element at each power-of-two offset. These must be independent.
    pub fn from_elements(index_bits: u32, elements: &[u32]) -> Self {
        let span = Span::of(elements.iter().copied());
        Self { offsets: (0..index_bits).map(|bit| span.solve(1 << bit).unwrap_or(0) as u32).collect() }
    }

    pub fn offset(&self, index: u32) -> u32 {
        apply(&self.offsets, index)
    }

    /// The same buffer for the transposition of a tensor of `shape`, whose dimension `i` is `order[i]` of that.
    pub fn transposed(&self, shape: &[u32], order: &[u32]) -> Self {
        let space = IndexSpace::new(shape);
        Self {
            offsets: order
                .iter()
                .rev()
                .flat_map(|&dim| space.steps(dim as usize))
                .map(|step| self.offset(step))
                .collect(),
        }
    }

    /// Whether the bases in `run` lie at offsets 1, 2, 4, ..., and no other basis of `layout` disturbs those.
    pub fn has_run(&self, layout: &Layout, run: &[u32]) -> bool {
        let low = (1 << run.len()) - 1;
        let mut others = Level::ALL.into_iter().flat_map(|level| layout.level(level)).filter(|b| !run.contains(b));
        run.iter().enumerate().all(|(bit, &basis)| self.offset(basis) == 1 << bit)
            && others.all(|&basis| self.offset(basis) & low == 0)
    }

    /// Elements in the buffer, padding included.
    pub fn size(&self) -> u32 {
        (self.offsets.iter().fold(0, |bits, offset| bits | offset) + 1).next_power_of_two()
    }
}

impl MemDescType {
    /// The number of slots and the shape of each. A buffer with one dimension more than its encoding is a ring.
    pub fn slots(&self, ir: &Ir) -> (u32, &[u32]) {
        let rank = match self.encoding.kind(ir) {
            EncodingKind::SwizzledShared(SwizzledShared { cta, .. }) => cta.rank(),
            EncodingKind::NvmmaShared(NvmmaShared { cta, .. }) => cta.rank(),
            _ => 2,
        };
        let (outer, tile) = self.shape.split_at(self.shape.len().saturating_sub(rank));
        (outer.iter().product(), tile)
    }

    /// The layout of one slot, if this is in shared memory.
    pub fn shared_layout(&self, ir: &Ir) -> Option<SharedLayout> {
        self.encoding.shared_layout(ir, self.slots(ir).1)
    }
}

impl Encoding {
    /// The layout of a buffer of this shape, if this is a shared-memory encoding.
    pub fn shared_layout(self, ir: &Ir, shape: &[u32]) -> Option<SharedLayout> {
        match self.kind(ir) {
            EncodingKind::SwizzledShared(swizzled) => {
                let space = IndexSpace::new(shape);
                Some(SharedLayout::from_elements(space.bits(), &swizzled_elements(swizzled, &space)))
            }
            EncodingKind::NvmmaShared(nvmma) => Some(nvmma.layout(shape)),
            _ => None,
        }
    }
}

impl NvmmaShared {
    pub fn layout(&self, shape: &[u32]) -> SharedLayout {
        let space = IndexSpace::new(shape);
        SharedLayout::from_elements(space.bits(), &nvmma_elements(self, &space))
    }

    /// The part of a buffer of this shape that is contiguous, and that TMA moves in one instruction.
    pub fn box_shape(&self, shape: &[u32]) -> Dims {
        let mut box_shape: Dims = shape.iter().map(|&size| size.min(MAX_BOX_SIDE)).collect();
        let column = if self.transposed { 0 } else { shape.len() - 1 };
        if self.swizzle_bytes != 0 {
            box_shape[column] =
                shape[column].min((self.swizzle_bytes * 8 / self.element_bits) >> u32::from(self.fp4_padded));
        }
        box_shape
    }
}

fn swizzled_elements(swizzled: &SwizzledShared, space: &IndexSpace) -> Bases {
    let per_cta = swizzled.cta.shape_per_cta(space.shape());
    let mut elements = Bases::new();
    for (position, dim) in swizzled.order.iter().map(|&dim| dim as usize).enumerate() {
        let column = swizzled.order[0] as usize;
        for (bit, step) in space.steps(dim).take(per_cta[dim].ilog2() as usize).enumerate() {
            let phase = if position == 1 { (1 << bit) / swizzled.per_phase % swizzled.max_phase } else { 0 };
            elements.push(step | space.along(column, phase.wrapping_mul(swizzled.vec) % per_cta[column]));
        }
    }
    elements
}

/// PTX manual, "Shared Memory Matrix Layout": rows of `swizzle_bytes`, whose 16-byte units are permuted by XOR with
/// bits 7 and up of the address. A wider buffer is several such boxes, one after another.
fn nvmma_elements(nvmma: &NvmmaShared, space: &IndexSpace) -> Bases {
    let per_cta = nvmma.cta.shape_per_cta(space.shape());
    let mut order = row_major(space.rank());
    if nvmma.transposed {
        order.reverse();
    }
    let box_shape = nvmma.box_shape(&per_cta);
    let steps = |dim: &u32, from: &[u32], to: &[u32]| {
        let dim = *dim as usize;
        space.steps(dim).take(to[dim].ilog2() as usize).skip(from[dim].ilog2() as usize)
    };
    let ones = Dims::from_elem(1, space.rank());
    let mut elements: Bases = order.iter().flat_map(|dim| steps(dim, &ones, &box_shape)).collect();
    elements.extend(order.iter().flat_map(|dim| steps(dim, &box_shape, &per_cta)));

    let unit = (128 / nvmma.element_bits).ilog2() as usize;
    if nvmma.fp4_padded && (1..=elements.len() + 1).contains(&unit) {
        // The second half of each unit is empty.
        elements.insert(unit - 1, 0);
    }
    for phase_bit in 0..(nvmma.swizzle_bytes / 16).max(1).ilog2() as usize {
        if unit + 3 + phase_bit < elements.len() {
            elements[unit + 3 + phase_bit] ^= elements[unit + phase_bit];
        }
    }
    elements
}
