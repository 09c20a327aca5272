//! Keeping an operand of dots in a buffer, which each of them reads anew.

use std::iter::successors;

use warploom_dialect::budget::Budget;
use warploom_dialect::layout::{EncodingKind, NvmmaShared};
use warploom_dialect::ops::{ConvertLayout, LocalAlloc, LocalLoad, WarpGroupDot, WarpGroupDotWait};
use warploom_dialect::{Builder, Diagnostic, Ir, MemDescType, Opcode, Target, Use, Value};

use crate::analysis::resources::live_ranges::bytes_at_peak;
use crate::driver::dce;

/// The most that a buffer can lose to alignment.
const PADDING: u64 = 1024;
/// The narrowest swizzle of a buffer that tensor cores read.
const MIN_ROW_BYTES: u32 = 32;

/// The dot operands that have been spilled to shared memory, and the room that is left for more.
pub struct SharedSpills {
    target: Target,
    /// The thread blocks that share a multiprocessor. No buffer may lower this number.
    blocks: u32,
    /// At least the kernel's shared memory.
    bytes: u64,
    /// Each tensor that was stored, and its buffer.
    buffers: Vec<(Value, Value)>,
}

impl SharedSpills {
    pub fn new(ir: &Ir, warps: u32) -> Result<Self, Diagnostic> {
        let (target, bytes) = (ir.target()?, bytes_at_peak(ir, |_| false));
        let blocks = Budget::blocks_with_all_registers(target, warps, bytes);
        Ok(Self { target, blocks, bytes, buffers: Vec::new() })
    }

    /// Spills `value` if that is legal and fits. Returns whether it now takes no registers between its dots.
    pub fn spill(&mut self, ir: &mut Ir, value: Value) -> bool {
        let uses = value.uses(ir).to_vec();
        if !uses.iter().all(|&slot| can_read_a_buffer(ir, slot, value)) {
            return false;
        }
        let src = value.defining_op::<ConvertLayout>(ir).map_or(value, |conversion| conversion.src(ir));
        let Some(buffer) = self.buffer_of(ir, src) else { return false };
        for Use { op, index } in uses {
            let ty = value.ty(ir);
            let operand = match op.opcode(ir) {
                Opcode::WarpGroupDot => buffer,
                _ => LocalLoad::build(&mut Builder::before(ir, op), ty, buffer, None).out(ir),
            };
            ir.set_operand(op, index as usize, operand);
        }
        true
    }

    fn buffer_of(&mut self, ir: &mut Ir, src: Value) -> Option<Value> {
        if let Some(&(_, buffer)) = self.buffers.iter().find(|&&(stored, _)| stored == src) {
            return Some(buffer);
        }
        let (ty, bytes) = (src.ty(ir), self.bytes + src.ty(ir).bytes(ir) + PADDING);
        let (shape, bits, order) = (ty.shape(ir), ty.element_bits(ir), ty.layout(ir)?.memory_order());
        // Both `ldmatrix` and `wgmma` read 16-bit elements in either orientation.
        let is_suitable = bits == 16 && shape.len() == 2 && shape.iter().all(|&size| size * 2 >= MIN_ROW_BYTES);
        if !is_suitable || self.target.blocks_fitting(bytes) < self.blocks {
            return None;
        }
        let encoding = NvmmaShared::widest(shape, &order, bits, false, ty.encoding(ir)?.cta_layout(ir));
        let encoding = ir.intern_encoding(EncodingKind::NvmmaShared(encoding));
        let ty = ir.memdesc_type(MemDescType::shared(src.shape(ir).into(), src.element(ir), encoding));
        let buffer = LocalAlloc::build(&mut Builder::after_value(ir, src), ty, Some(src)).out(ir);
        self.bytes = bytes;
        self.buffers.push((src, buffer));
        Some(buffer)
    }

    pub fn finish(self, ir: &mut Ir) {
        if !self.buffers.is_empty() {
            dce::run(ir);
        }
    }
}

/// Whether `slot` is a factor of a dot that is over before a buffer that holds `value` is freed.
fn can_read_a_buffer(ir: &Ir, slot: Use, value: Value) -> bool {
    const ACCUMULATOR: u32 = 2;
    let ends_in_its_loop = || {
        let mut waits = successors(Some(slot.op), |op| op.next(ir)).filter_map(|op| op.view::<WarpGroupDotWait>(ir));
        slot.op.block(ir) != value.block(ir) && waits.any(|wait| wait.pending(ir) == 0)
    };
    slot.index < ACCUMULATOR
        && match slot.op.view::<WarpGroupDot>(ir) {
            Some(dot) => !dot.is_async(ir) || ends_in_its_loop(),
            None => slot.op.opcode(ir) == Opcode::Dot,
        }
}
