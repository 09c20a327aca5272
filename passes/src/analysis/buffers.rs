//! Which allocation a memdesc is a view of, and how much shared memory each op needs.

use warploom_dialect::layout::{EncodingKind, Exchange};
use warploom_dialect::ops::{ConvertLayout, LocalAlloc};
use warploom_dialect::{Ir, Op, OpView, Opcode, Traits, Value, ValueDef};

/// One word from each bank. Swizzles assume that a buffer starts in bank 0.
const BANK_ALIGNMENT: u32 = 128;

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
    /// An op with scratch space writes it, meets the other threads at a barrier, and reads it.
    pub fn of(ir: &Ir, op: Op) -> Option<Self> {
        match op.opcode(ir) {
            Opcode::LocalAlloc => Self::of_buffer(ir, LocalAlloc::wrap(op)),
            Opcode::ConvertLayout => conversion_scratch(ir, ConvertLayout::wrap(op)).map(Self::scratch),
            _ => None,
        }
    }

    pub fn bytes(&self) -> u64 {
        self.slot_bytes * u64::from(self.slots)
    }

    fn scratch(bytes: u32) -> Self {
        Self { slot_bytes: bytes.into(), slots: 1, alignment: BANK_ALIGNMENT }
    }

    fn of_buffer(ir: &Ir, alloc: LocalAlloc) -> Option<Self> {
        let ty = alloc.out(ir).ty(ir);
        let memdesc = ty.as_memdesc(ir)?;
        // Tensor cores swizzle by address bits, so a buffer must start where the pattern does: every eight rows.
        let pattern = match memdesc.encoding.kind(ir) {
            EncodingKind::NvmmaShared(nvmma) => 8 * nvmma.swizzle_bytes,
            _ => 0,
        };
        Some(Self {
            slot_bytes: u64::from(memdesc.shared_layout(ir)?.size()) * u64::from(ty.element_bytes(ir)),
            slots: memdesc.slots(ir).0,
            alignment: BANK_ALIGNMENT.max(pattern).max(alloc.alignment(ir).unwrap_or(0)),
        })
    }
}

fn conversion_scratch(ir: &Ir, op: ConvertLayout) -> Option<u32> {
    let (src, dst) = (op.src(ir).ty(ir).layout(ir)?, op.out(ir).ty(ir).layout(ir)?);
    (!src.same_threads(&dst)).then(|| Exchange::scratch_bytes(&src, &dst, op.src(ir).ty(ir).element_bytes(ir)))
}

/// The allocation that `memdesc` is a view of. `None` if it came through control flow, or is not in shared memory.
pub fn allocation_of(ir: &Ir, mut memdesc: Value) -> Option<LocalAlloc> {
    loop {
        let ValueDef::Result(op, index) = memdesc.def(ir) else { return None };
        memdesc = match op.opcode(ir) {
            Opcode::LocalAlloc => return Some(LocalAlloc::wrap(op)),
            Opcode::WarpGroupDotWait => op.operand(ir, index as usize),
            _ if op.has(ir, Traits::VIEW) => op.operand(ir, 0),
            _ => return None,
        };
    }
}

/// The operands of `op` that are buffers.
pub fn memdesc_operands(ir: &Ir, op: Op) -> impl Iterator<Item = Value> {
    op.operands(ir).iter().copied().filter(|operand| operand.ty(ir).as_memdesc(ir).is_some())
}
