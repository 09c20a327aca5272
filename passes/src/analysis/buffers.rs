//! Which allocation a memdesc is a view of, and how much shared memory each op needs.

use std::iter::successors;

use warploom_dialect::layout::{Conversion, EncodingKind, Exchange, Layout, Level, WARP_SIZE};
use warploom_dialect::ops::{ConvertLayout, LocalAlloc, Lookup, Reduce, Scan, Spill};
use warploom_dialect::{Ir, Op, OpView, Opcode, Traits, Value, ValueDef};

use super::descriptors::is_on_host;
use super::divergence::BROADCAST;

/// One word from each bank. Swizzles assume that a buffer starts in bank 0.
const BANK_ALIGNMENT: u32 = 128;

/// Where several tensors share the scratch space of one op, each starts at a multiple of the widest access.
pub const PART_ALIGNMENT: u32 = 16;

/// The size and the alignment of TMA's description of a tensor.
pub const TENSOR_MAP_BYTES: u32 = 128;

/// On a ring: its slots are this many bytes apart, since nothing touches the rest of each.
pub const SLOT_BYTES: &str = "warploom.slot_bytes";

/// The shared memory that one op owns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Footprint {
    /// The bytes of one slot.
    pub slot_bytes: u64,
    /// More than 1 in a ring.
    pub slots: u32,
    pub alignment: u32,
}

impl Footprint {
    /// The buffer that `op` makes, or the scratch space that it uses while it runs.
    ///
    /// An op with scratch space writes it, meets the other threads at a barrier, and reads it, unless that space
    /// [is permanent](is_permanent).
    pub fn of(ir: &Ir, op: Op) -> Option<Self> {
        match op.opcode(ir) {
            Opcode::LocalAlloc => Self::of_buffer(ir, LocalAlloc::wrap(op)),
            Opcode::ConvertLayout => conversion_scratch(ir, ConvertLayout::wrap(op)).map(Self::scratch),
            Opcode::Reduce => combining_scratch(ir, op, Reduce::wrap(op).axis(ir), reduction_across_warps),
            Opcode::Scan => combining_scratch(ir, op, Scan::wrap(op).axis(ir), scan_across_warps),
            Opcode::AtomicRmw | Opcode::AtomicCas | Opcode::AtomicLoad => {
                broadcast_scratch(ir, op.result(ir)).map(Self::scratch)
            }
            Opcode::Load if op.attr(ir, BROADCAST).is_some() => broadcast_scratch(ir, op.result(ir)).map(Self::scratch),
            Opcode::Gather => Self::table(ir, op.operand(ir, 0), op.operand(ir, 0).ty(ir).element_bytes(ir)),
            Opcode::Lookup => (*Lookup::wrap(op).table_owner(ir)? == op).then(|| Self::scratch(Lookup::SHARED_BYTES)),
            Opcode::Spill | Opcode::Reload => Self::of_slots(ir, op),
            Opcode::Histogram => Self::table(ir, op.result(ir), u32::BITS / 8),
            Opcode::MakeDescriptor if !is_on_host(ir, op) => Some(Self::scratch(TENSOR_MAP_BYTES)),
            _ => None,
        }
    }

    pub fn bytes(&self) -> u64 {
        self.slot_bytes * u64::from(self.slots)
    }

    fn scratch(bytes: u32) -> Self {
        Self { slot_bytes: bytes.into(), slots: 1, alignment: BANK_ALIGNMENT }
    }

    /// Room for one entry for each element of `tensor`.
    fn table(ir: &Ir, tensor: Value, entry_bytes: u32) -> Option<Self> {
        Some(Self {
            slot_bytes: tensor.ty(ir).as_tensor(ir)?.element_count() * u64::from(entry_bytes),
            ..Self::scratch(0)
        })
    }

    /// The first spill or reload has the slots of all. Each of the others only searches back to the one before it.
    fn of_slots(ir: &Ir, op: Op) -> Option<Self> {
        let uses_slots = |op: Op| matches!(op.opcode(ir), Opcode::Spill | Opcode::Reload);
        let mut earlier = op.ancestors(ir).flat_map(|outer| successors(outer.prev(ir), |op| op.prev(ir)));
        if earlier.any(|other| uses_slots(other) || other.descendants(ir).into_iter().any(uses_slots)) {
            return None;
        }
        let users = Spill::users_of_slots(ir);
        let (slots, threads) = (users.iter().map(|&(_, end)| end).max()?, ir.num_warps()? * WARP_SIZE);
        // One may also come earlier in another arm of a conditional.
        (users[0].0 == op).then(|| Self::scratch(slots * threads * Spill::SLOT_BYTES))
    }

    fn of_buffer(ir: &Ir, alloc: LocalAlloc) -> Option<Self> {
        let ty = alloc.out(ir).ty(ir);
        let memdesc = ty.as_memdesc(ir)?;
        // Tensor cores swizzle by address bits, so a buffer must start where the pattern does: every eight rows.
        let pattern = match memdesc.encoding.kind(ir) {
            EncodingKind::NvmmaShared(nvmma) => 8 * nvmma.swizzle_bytes,
            _ => 0,
        };
        let whole_slot = u64::from(memdesc.shared_layout(ir)?.size()) * u64::from(ty.element_bytes(ir));
        Some(Self {
            slot_bytes: alloc.get::<u32>(ir, SLOT_BYTES).map_or(whole_slot, u64::from),
            slots: memdesc.slots(ir).0,
            alignment: BANK_ALIGNMENT.max(pattern).max(alloc.alignment(ir).unwrap_or(0)),
        })
    }
}

/// Whether the shared memory of `op` is its own for the whole kernel, and takes no barrier. A lookup's table is written only
/// when the kernel starts, and a slot for spills is touched by only one thread.
pub fn is_permanent(ir: &Ir, op: Op) -> bool {
    matches!(op.opcode(ir), Opcode::Lookup | Opcode::Spill | Opcode::Reload)
}

fn conversion_scratch(ir: &Ir, op: ConvertLayout) -> Option<u32> {
    let (src, dst) = (op.src(ir).ty(ir).layout(ir)?, op.out(ir).ty(ir).layout(ir)?);
    let element_bytes = op.src(ir).ty(ir).element_bytes(ir);
    let is_needed = matches!(Conversion::choose(&src, &dst, element_bytes), Conversion::Exchange);
    is_needed.then(|| Exchange::scratch_bytes(&src, &dst, element_bytes))
}

/// Of the index bits in `axis`, those that a reduction folds before warps exchange results, and those of the exchange.
pub fn reduction_across_warps(layout: &Layout, axis: u32) -> (u32, u32) {
    let warps = axis & (layout.mask(Level::Warp) | layout.mask(Level::Block));
    (axis & !warps, warps)
}

/// A scan goes through the bits in order, and warps exchange their totals at the first bit that tells them apart.
fn scan_across_warps(layout: &Layout, axis: u32) -> (u32, u32) {
    let warps = axis & (layout.mask(Level::Warp) | layout.mask(Level::Block));
    let lowest = warps & warps.wrapping_neg();
    (axis & lowest.wrapping_sub(1), warps)
}

fn combining_scratch(ir: &Ir, op: Op, axis: u32, step: fn(&Layout, u32) -> (u32, u32)) -> Option<Footprint> {
    let layout = op.operand(ir, 0).ty(ir).layout(ir)?;
    let (folded, exchanged) = step(&layout, layout.space.mask(axis as usize));
    let elements = 1 << layout.collapsed(folded).held_bits().count_ones();
    // Each operand has its own part, so that one barrier serves all.
    let parts = op.operands(ir).iter().map(|operand| operand.ty(ir).element_bytes(ir) * elements);
    let bytes = parts.fold(0, |end: u32, part| end.next_multiple_of(PART_ALIGNMENT) + part);
    (exchanged != 0).then(|| Footprint::scratch(bytes))
}

/// Of threads that hold the same element only one does an atomic or a broadcast load, and the others learn its result from that one.
fn broadcast_scratch(ir: &Ir, result: Value) -> Option<u32> {
    let (ty, scalar) = (result.ty(ir), Layout::scalar(ir.num_warps()?, ir.num_ctas()));
    let layout = ty.layout(ir).unwrap_or(scalar);
    let is_needed = layout.cluster_copy_bits() != 0 && !result.uses(ir).is_empty();
    is_needed.then(|| Exchange::scratch_bytes(&layout, &layout, ty.element_bytes(ir)))
}

/// The allocation that `memdesc` is a view of. `None` if it came through control flow, or is not in shared memory.
pub fn allocation_of(ir: &Ir, memdesc: Value) -> Option<LocalAlloc> {
    owner_of(ir, memdesc)?.view(ir)
}

/// Like [`allocation_of`], for tensor memory too.
pub fn owner_of(ir: &Ir, mut memdesc: Value) -> Option<Op> {
    loop {
        let ValueDef::Result(op, index) = memdesc.def(ir) else { return None };
        memdesc = match op.opcode(ir) {
            Opcode::LocalAlloc | Opcode::TmemAlloc => return Some(op),
            Opcode::WarpGroupDotWait => op.operand(ir, index as usize),
            _ if op.has(ir, Traits::VIEW) => op.operand(ir, 0),
            _ => return None,
        };
    }
}

/// Whether `op` is a dot that takes operands straight from shared memory.
pub fn reads_with_tensor_cores(ir: &Ir, op: Op) -> bool {
    matches!(op.opcode(ir), Opcode::WarpGroupDot | Opcode::TcGen5Mma | Opcode::TcGen5MmaScaled)
}

/// The operands of `op` that are buffers.
pub fn memdesc_operands(ir: &Ir, op: Op) -> impl Iterator<Item = Value> {
    op.operands(ir).iter().copied().filter(|operand| operand.ty(ir).as_memdesc(ir).is_some())
}

/// The buffers that are filled with `loaded` and then only read: those that a slot can stand in for.
pub fn buffers_of(ir: &Ir, loaded: Value) -> impl Iterator<Item = LocalAlloc> {
    let only_read = |alloc: &LocalAlloc| {
        let readers = [Opcode::MemDescTrans, Opcode::LocalLoad, Opcode::WarpGroupDotWait];
        let is_mutable = alloc.out(ir).ty(ir).as_memdesc(ir).is_none_or(|ty| ty.mutable);
        !is_mutable
            && alloc
                .out(ir)
                .users(ir)
                .all(|user| readers.contains(&user.opcode(ir)) || reads_with_tensor_cores(ir, user))
    };
    loaded.users(ir).filter_map(|user| user.view::<LocalAlloc>(ir)).filter(only_read)
}
