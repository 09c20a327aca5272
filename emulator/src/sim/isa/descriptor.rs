//! Matrices in shared memory, as the descriptors of `wgmma` and `tcgen05` give them.
//!
//! The unit of every layout is a 16-byte chunk. Eight rows, each as wide as the swizzle, make an atom.

use super::matrix::{Element, Matrix};
use crate::sim::machine::{Access, Clocks, Context, Version, Watched};
use crate::sim::types::field;
use crate::sim::{Result, ensure};

pub const CHUNK: usize = 16;

/// Permutes the chunks of each `width`-byte row by the address bits above 128 bytes.
pub fn swizzle(address: usize, width: usize) -> usize {
    address ^ (address >> 3 & (width - CHUNK))
}

#[derive(Clone, Copy)]
pub struct Descriptor {
    start: usize,
    leading: usize,
    stride: usize,
    /// Bytes in a row of an atom: 16 with no swizzle, or 32, 64 or 128.
    width: usize,
    /// The row of a 1024-byte pattern at which the swizzle starts.
    base_offset: usize,
}

impl Descriptor {
    fn new(bits: u64, swizzle_mode: u64) -> Self {
        let bytes = |first| field(bits, first, 14) as usize * CHUNK;
        let width = [CHUNK, 128, 64, 32][swizzle_mode as usize];
        Self { start: bytes(0), leading: bytes(16), stride: bytes(32), width, base_offset: field(bits, 49, 3) as usize }
    }

    pub fn wgmma(bits: u64) -> Self {
        Self::new(bits, field(bits, 62, 2))
    }

    pub fn tcgen05(bits: u64) -> Result<Self> {
        ensure!(field(bits, 46, 3) == 1, Undefined, "bits 46 to 48 of the matrix descriptor {bits:#x} must be 0b001");
        let known = field(bits, 52, 1) == 0 && field(bits, 61, 1) == 0;
        ensure!(known, Undefined, "the simulator does not know the stride or swizzle mode of the descriptor {bits:#x}");
        Ok(Self::new(bits, field(bits, 62, 2)))
    }

    fn locate(self, offset: usize) -> usize {
        let address = self.start + offset;
        let in_pattern = address.wrapping_sub(self.base_offset << 7);
        address ^ in_pattern ^ swizzle(in_pattern, self.width)
    }

    /// The address of the `chunk`th chunk along K of a row of M or N, where K is contiguous.
    pub fn k_major(self, row: usize, chunk: usize) -> usize {
        let along_k = chunk * if self.width == CHUNK { self.leading } else { CHUNK };
        self.locate(row / 8 * self.stride + row % 8 * self.width + along_k)
    }

    /// The address of the `chunk`th chunk along M or N at `k`, where M or N is contiguous.
    fn mn_major(self, k: usize, chunk: usize) -> usize {
        let (next_k, next_mn) =
            if self.width == CHUNK { (self.leading, self.stride) } else { (self.stride, self.leading) };
        let byte = chunk * CHUNK;
        self.locate(k / 8 * next_k + k % 8 * self.width + byte / self.width * next_mn + byte % self.width)
    }
}

/// Some rows of an A or B operand in shared memory.
#[derive(Clone)]
pub struct SharedOperand {
    pub descriptor: Descriptor,
    pub element: Element,
    /// Elements in a chunk. Narrow types may leave the end of each chunk unused.
    pub per_chunk: usize,
    pub k_major: bool,
    pub rows: std::ops::Range<usize>,
    pub k: usize,
}

impl SharedOperand {
    /// The address of each chunk, and the row and K of its first element.
    fn chunks(&self) -> impl Iterator<Item = (usize, usize, usize)> {
        let (row_step, k_step) = if self.k_major { (1, self.per_chunk) } else { (self.per_chunk, 1) };
        let first_row = self.rows.start / row_step * row_step;
        (first_row..self.rows.end).step_by(row_step).flat_map(move |row| {
            (0..self.k).step_by(k_step).map(move |k| match self.k_major {
                true => (self.descriptor.k_major(row, k / self.per_chunk), row, k),
                false => (self.descriptor.mn_major(k, row / self.per_chunk), row, k),
            })
        })
    }

    /// The bytes of a chunk that hold elements.
    fn chunk_bytes(&self) -> usize {
        self.per_chunk * self.element.bits as usize / 8
    }

    /// Checks and remembers the read of the operand from `block`. `known` replaces what the warp knows.
    pub fn observe(&self, cx: &mut Context, block: usize, access: Access, known: Option<&Clocks>) -> Result<()> {
        self.chunks().try_for_each(|(address, _, _)| {
            cx.check_shared(block, address, CHUNK)?;
            cx.observe_shared(block, (address, self.chunk_bytes()), access, None, known)
        })
    }

    pub fn read(&self, shared: &Watched, version: Version) -> Matrix {
        let mut matrix = Matrix::zeros(self.rows.len(), self.k);
        for (address, row, k) in self.chunks() {
            let mut bytes = [0; CHUNK];
            shared.load(address, &mut bytes[..self.chunk_bytes()], version);
            let mut chunk = u128::from_le_bytes(bytes);
            for index in 0..self.per_chunk {
                let (row, k) = if self.k_major { (row, k + index) } else { (row + index, k) };
                if self.rows.contains(&row) {
                    *matrix.at(row - self.rows.start, k) = self.element.value(chunk as u64);
                }
                chunk >>= self.element.bits;
            }
        }
        matrix
    }
}
