//! Cutting a block into the boxes that TMA moves, one to an instruction.

use warploom_dialect::layout::{Bases, EncodingKind, IndexSpace, NvmmaShared, apply};
use warploom_dialect::ops::{MakeDescriptor, TmaLoad, TmaStore};
use warploom_dialect::{Builder, Dims, Ir, Op, Value, ValueMap};

use super::used::{self, PATTERN_ROWS};
use super::{MIN_ROW_BYTES, buffer_encoding};
use crate::analysis::descriptors::block_of;

/// On `tt.make_tensor_descriptor`: the [`BoxFormat`] of its tensor map, where its copies need their own.
const SHAPE: &str = "warploom.box";
const SWIZZLE: &str = "warploom.swizzle";

/// The part of a tensor map that depends on the buffers that it is used with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BoxFormat {
    pub shape: Dims,
    pub swizzle_bytes: u32,
}

/// One copy, as each thread block does it. Corners and ranks are indices into the descriptor's block.
#[derive(Clone, Debug)]
pub struct Boxes {
    pub format: BoxFormat,
    /// Where each box starts.
    pub corners: Vec<u32>,
    /// What each bit of the thread block's rank adds.
    pub ranks: Bases,
}

impl BoxFormat {
    pub fn of(ir: &Ir, descriptor: Value) -> Option<Self> {
        let recorded = |op: Op| Some(Self { shape: op.get(ir, SHAPE)?, swizzle_bytes: op.get(ir, SWIZZLE)? });
        descriptor.op(ir).and_then(recorded).or_else(|| {
            let block = block_of(ir, descriptor)?;
            let nvmma = buffer_encoding(ir, block)?;
            Some(Self { shape: nvmma.box_shape(block.shape(ir)), swizzle_bytes: nvmma.swizzle_bytes })
        })
    }
}

impl Boxes {
    /// `None` if `copy` is no bulk copy, or has a buffer in a layout that TMA does not write.
    pub fn of(ir: &Ir, copy: Op) -> Option<Self> {
        let (buffer, is_multicast) = match copy.view::<TmaLoad>(ir) {
            Some(load) => (load.dst(ir), load.multicast(ir).0),
            None => (copy.view::<TmaStore>(ir)?.src(ir), false),
        };
        let EncodingKind::NvmmaShared(nvmma) = buffer.encoding(ir)?.kind(ir) else { return None };
        let (block, tile) = (block_of(ir, copy.operand(ir, 0))?, IndexSpace::new(buffer.shape(ir)));
        let (own, bits) = (nvmma.cta.shape_per_cta(tile.shape()), block.element_bits(ir));
        let order: Dims = (0..tile.rank() as u32).rev().collect();
        let is_writable = *nvmma == NvmmaShared::widest(tile.shape(), &order, bits, false, nvmma.cta.clone())
            && block.shape(ir).last() == tile.shape().last()
            && own.last()? * bits / 8 >= MIN_ROW_BYTES;

        let within = |shape: &[u32]| (0..tile.rank()).fold(0, |mask, dim| mask | tile.along(dim, shape[dim] - 1));
        let mut in_box = within(&nvmma.box_shape(&own));
        let mut steps: Bases =
            (0..tile.bits()).map(|bit| 1 << bit).filter(|step| step & within(&own) & !in_box != 0).collect();
        let mut ranks = nvmma.cta.bases(tile.shape());
        let is_shared = ranks.iter().all(|&step| step == 0);
        let used =
            copy.view::<TmaLoad>(ir).and_then(|load| used::loaded_shape(ir, load.desc(ir), tile.shape(), is_shared));
        if is_multicast {
            can_multicast(nvmma, tile.shape()).then_some(())?;
            for rank in ranks.iter_mut().filter(|_| used.is_none()) {
                *rank = steps.pop().unwrap_or_else(|| 1 << in_box.ilog2());
                in_box &= !*rank;
            }
        }
        let mut shape: Dims =
            IndexSpace::new(block.shape(ir)).coordinates(in_box).iter().map(|last| last + 1).collect();
        let mut corners: Vec<u32> = (0..1 << steps.len()).map(|number| apply(&steps, number)).collect();
        if let Some([rows, columns]) = used {
            // Each thread block of a pair fetches half of the rows of each box.
            let share = if is_multicast { rows / ir.num_ctas() } else { rows };
            ranks.iter_mut().filter(|_| is_multicast).for_each(|rank| *rank = tile.along(0, share));
            *shape.iter_mut().nth_back(1)? = share;
            corners.retain(|&corner| tile.coordinate(corner, 1) < columns);
        }
        is_writable.then_some(Self { format: BoxFormat { shape, swizzle_bytes: nvmma.swizzle_bytes }, corners, ranks })
    }
}

/// Whether every thread block of a cluster has all of such a buffer, and can fetch a share of it for all.
pub fn can_multicast(nvmma: &NvmmaShared, shape: &[u32]) -> bool {
    let (ranks, rows) = (nvmma.cta.bases(shape), shape.iter().rev().skip(1).product::<u32>());
    !ranks.is_empty() && ranks.iter().all(|&step| step == 0) && rows >= PATTERN_ROWS << ranks.len()
}

/// Gives each copy a descriptor with its format.
pub fn fit_descriptors(ir: &mut Ir) {
    let mut fitted: Vec<(Value, BoxFormat, Value)> = Vec::new();
    for copy in ir.root().descendants(ir) {
        let Some(Boxes { format, .. }) = Boxes::of(ir, copy) else { continue };
        let given = copy.operand(ir, 0);
        let Some(maker) = given.defining_op::<MakeDescriptor>(ir) else { continue };
        if BoxFormat::of(ir, given).as_ref() == Some(&format) {
            continue;
        }
        let known = fitted.iter().find(|known| known.0 == given && known.1 == format).map(|known| known.2);
        let descriptor = known.unwrap_or_else(|| {
            let clone = Builder::after(ir, *maker).clone_op(*maker, &mut ValueMap::default());
            ir.set_attr(clone, SHAPE, format.shape.clone());
            ir.set_attr(clone, SWIZZLE, format.swizzle_bytes);
            fitted.push((given, format, clone.result(ir)));
            clone.result(ir)
        });
        ir.set_operand(copy, 0, descriptor);
    }
    for maker in ir.root().find_all::<MakeDescriptor>(ir) {
        if maker.is_unused(ir) {
            ir.erase_op(*maker);
        }
    }
}
