//! The 64-bit descriptors through which tensor cores address an operand in shared memory.
//!
//! PTX manual, "Shared Memory Matrix Layout" and "Matrix Descriptor Format".

use warploom_dialect::layout::{Bases, EncodingKind, IndexSpace};
use warploom_dialect::{Op, Value};

use crate::lower::shared::Buffer;
use crate::lower::{Lowerer, Result};
use crate::ptx::{BinaryOp, Function, Reg};

/// Addresses and strides are counted in 16-byte units.
const UNIT: u32 = 16;
/// One instruction reads this much of K.
pub(super) const K_BYTES: u32 = 32;

/// An operand as the hardware sees it: blocks of eight swizzled rows, at two strides.
pub(super) struct SharedOperand {
    buffer: Buffer,
    space: IndexSpace,
    k_dim: usize,
    /// Whether M or N, rather than K, is the contiguous dimension.
    pub transposed: bool,
    swizzle_bytes: u32,
    /// Whether each unit holds only eight bytes.
    is_padded: bool,
    leading_stride: u32,
    stride: u32,
    /// The address field for this warpgroup's first tile.
    start: Reg,
}

impl Lowerer<'_> {
    /// Describes `memdesc` for instructions that cover `extent` of M or N. Each bit of `group`, the warpgroup's number,
    /// moves along that dimension by its entry in `group_steps`.
    pub(super) fn shared_operand(
        &mut self,
        op: Op,
        memdesc: Value,
        (k_dim, extent): (usize, u32),
        (group, group_steps): (Reg, &[u32]),
    ) -> Result<SharedOperand> {
        let ir = self.ir;
        let (buffer, space) = (self.buffer(op, memdesc)?, IndexSpace::new(memdesc.shape(ir)));
        let refusal = self.unsupported(op, " with an operand whose layout in shared memory tensor cores cannot read");
        let Some(EncodingKind::NvmmaShared(nvmma)) = memdesc.encoding(ir).map(|encoding| encoding.kind(ir)) else {
            return Err(refusal);
        };
        let transposed = nvmma.transposed != (k_dim == 0);
        let offsets: Bases = group_steps.iter().map(|&step| buffer.byte_offset(space.along(1 - k_dim, step))).collect();
        let group_offset = self.f.linear_map(group, &offsets);
        let address = self.f.add(buffer.base, group_offset);
        let units = self.f.shift(address, -(UNIT.ilog2() as i32));
        let start = self.f.logic_const(BinaryOp::And, units, 0x3fff);

        let swizzle_bytes = nvmma.swizzle_bytes;
        let mut operand = SharedOperand {
            buffer,
            space,
            k_dim,
            transposed,
            swizzle_bytes,
            is_padded: nvmma.fp4_padded,
            leading_stride: 0,
            stride: 0,
            start,
        };
        let per_row = (swizzle_bytes.max(UNIT) / operand.buffer.element_bytes) >> u32::from(operand.is_padded);
        (operand.leading_stride, operand.stride) = match (transposed, swizzle_bytes) {
            (false, 0) => (operand.offset(0, per_row), operand.offset(8, 0)),
            (false, _) => (UNIT, operand.offset(8, 0)),
            (true, 0) => (operand.offset(0, 8), operand.offset(per_row, 0)),
            (true, _) => (operand.offset(per_row, 0), operand.offset(0, 8)),
        };
        let transposes = operand.buffer.element_bytes == 2 || self.f.target.has_tcgen05() && nvmma.element_bits == 8;
        if (transposes || !transposed) && operand.is_what_hardware_reads(extent) { Ok(operand) } else { Err(refusal) }
    }
}

impl SharedOperand {
    /// The descriptor of the tile that starts at `outer` along M or N and at `k`.
    pub fn descriptor(&self, f: &mut Function, outer: u32, k: u32) -> Reg {
        let mode = match self.swizzle_bytes {
            128 => 1,
            64 => 2,
            32 => 3,
            _ => 0,
        };
        let low = f.add_const(self.start, (self.offset(outer, k) / UNIT + ((self.leading_stride / UNIT) << 16)).into());
        let version = u32::from(f.target.has_tcgen05());
        let high = f.word((self.stride / UNIT) | version << 14 | mode << 30);
        f.pack(low, high)
    }

    /// The bytes from the start of a row to its element at `position`, before swizzling.
    fn pitch(&self, position: u32) -> u32 {
        let byte = position * self.buffer.element_bytes;
        if self.is_padded { byte / 8 * UNIT + byte % 8 } else { byte }
    }

    fn offset(&self, outer: u32, k: u32) -> u32 {
        self.buffer.byte_offset(self.space.along(1 - self.k_dim, outer) | self.space.along(self.k_dim, k))
    }

    /// Compares the buffer's layout with the canonical one for these strides, at each step within one instruction.
    fn is_what_hardware_reads(&self, extent: u32) -> bool {
        let (bytes, row) = (self.buffer.element_bytes, self.swizzle_bytes.max(UNIT));
        let (next_eight, next_chunk) = match (self.transposed, self.swizzle_bytes) {
            (true, 0) => (self.leading_stride, self.stride),
            _ => (self.stride, self.leading_stride),
        };
        let canonical = |outer: u32, k: u32| {
            let (across, along) = if self.transposed { (k, self.pitch(outer)) } else { (outer, self.pitch(k)) };
            let plain = across / 8 * next_eight + across % 8 * row + along / row * next_chunk + along % row;
            plain ^ (plain >> 7 & (row / UNIT - 1)) << 4
        };
        let steps = |count: u32| (0..count.ilog2()).map(|bit| 1 << bit);
        let positions = steps(extent)
            .map(|outer| (outer, 0))
            .chain(steps((K_BYTES / bytes) >> u32::from(self.is_padded)).map(|k| (0, k)));
        positions.into_iter().all(|(o, k)| self.offset(o, k) == canonical(o, k))
    }
}
