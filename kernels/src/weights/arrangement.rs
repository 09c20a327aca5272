//! Layout propagation: storing an operand in the order in which the threads of a tensor-core dot read it.
//!
//! An operand is cut into units of [`UNIT`] columns. Inside a unit, the order is a permutation of the bits of the index,
//! and is read off the operand's linear layout. The units of one strip of rows follow each other along K, so the order
//! serves every tile that is made of whole units.

use serde::{Deserialize, Serialize};
use warploom_dialect::Ir;
use warploom_dialect::layout::{Bases, CtaLayout, DotOperand, EncodingKind, Layout, NvidiaMma, apply};

use super::Code;

/// The columns of a unit, and the rows of a unit of weights: those of one `wgmma`.
pub const UNIT: usize = 64;
/// The rows of a unit of activations: the columns of one `mma.sync`.
pub const TOKEN_UNIT: usize = 8;
/// The most that a thread reads at once.
const VECTOR_BITS: u32 = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Propagation {
    /// Row by row.
    None,
    /// Unit by unit, and row by row inside each.
    InterWarp,
    /// Unit by unit, and thread by thread inside each.
    IntraWarp,
}

/// The order of the codes of a weight matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Packing {
    pub propagation: Propagation,
    /// The width of the dot operand that an intra-warp order is made for: 16 or 8. Any other still gets right results.
    pub operand_bits: u32,
}

impl Packing {
    pub const ROWS: Packing = Packing { propagation: Propagation::None, operand_bits: 16 };

    pub const fn fragments(operand_bits: u32) -> Self {
        Self { propagation: Propagation::IntraWarp, operand_bits }
    }
}

impl Default for Packing {
    fn default() -> Self {
        Self::fragments(16)
    }
}

/// For each bit of an element's place in a stored unit, from the lowest, the bit that it is of the row-major index.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Arrangement(pub Bases);

impl Arrangement {
    /// The order of a unit of codes. `None` if rows are stored whole.
    ///
    /// In the intra-warp order, the codes of one operand register are at the same place in the halves, or the bytes, of
    /// a word. For 4-bit codes and 16-bit operands, lane `4g + t` of warp `w` has these (row, column), counted from
    /// (16w + g, 2t), in the first of its four words:
    ///
    /// ```text
    /// nibble    7      6      5      4      3      2      1      0
    ///         (8,9)  (0,9)  (8,1)  (0,1)  (8,8)  (0,8)  (8,0)  (0,0)
    /// ```
    ///
    /// Codes that are not decoded by masks stay neighbours: `prmt` looks up four nibbles in a row, and `cvt` takes two bytes.
    pub fn of_weights(packing: Packing, code: &Code) -> Option<Self> {
        let is_masked = match code {
            Code::E2M1 => packing.operand_bits == 16,
            Code::E4M3 | Code::E5M2 | Code::Nf4 | Code::BitBlasFp4 => false,
            Code::Table(_) => code.bits() != 4,
            Code::Unsigned(_) | Code::Signed(_) | Code::Ternary => true,
        };
        Self::choose(packing.propagation, UNIT, || {
            let mut layout = operand_layout(0, packing.operand_bits, 4, [UNIT, UNIT]);
            let (in_register, in_word) = ((32 / packing.operand_bits).ilog2(), (32 / code.bits()).ilog2());
            if is_masked {
                layout.register[..in_word as usize].rotate_left(in_register as usize);
            }
            by_thread(&layout, code.bits())
        })
    }

    /// The order of a unit of activations of `bits`.
    pub fn of_activations(propagation: Propagation, bits: u32) -> Option<Self> {
        Self::choose(propagation, TOKEN_UNIT, || {
            by_thread(&operand_layout(1, bits, 1, [UNIT, TOKEN_UNIT]).transposed(&[1, 0]), bits)
        })
    }

    fn choose(propagation: Propagation, rows: usize, intra_warp: impl FnOnce() -> Bases) -> Option<Self> {
        match propagation {
            Propagation::None => None,
            Propagation::InterWarp => Some(Self((0..(rows * UNIT).ilog2()).map(|bit| 1 << bit).collect())),
            Propagation::IntraWarp => Some(Self(intra_warp())),
        }
    }

    /// The row and the column of what is stored at `place`.
    pub fn element(&self, place: usize) -> (usize, usize) {
        let index = apply(&self.0, place as u32) as usize;
        (index / UNIT, index % UNIT)
    }

    pub fn place(&self, row: usize, column: usize) -> usize {
        let index = (row * UNIT + column) as u32;
        self.0.iter().enumerate().map(|(bit, basis)| usize::from(index & basis != 0) << bit).sum()
    }
}

/// `mma.sync` and `wgmma` agree on the fragments of an operand in registers.
fn operand_layout(index: u32, bits: u32, warps: u32, shape: [usize; 2]) -> Layout {
    let mut ir = Ir::default();
    let (warps_per_cta, instr_shape) = ([warps, 1].as_slice().into(), [16, 8].as_slice().into());
    let mma = NvidiaMma { version_major: 2, version_minor: 0, warps_per_cta, cta: CtaLayout::single(2), instr_shape };
    let parent = ir.intern_encoding(EncodingKind::NvidiaMma(mma));
    let operand = ir.intern_encoding(EncodingKind::DotOperand(DotOperand { index, parent, k_width: 32 / bits }));
    operand.layout(&ir, &shape.map(|size| size as u32))
}

/// One vector of each lane in turn, so that a warp reads consecutive bytes.
fn by_thread(layout: &Layout, bits: u32) -> Bases {
    let (vector, rest) = layout.register.split_at(layout.register.len().min((VECTOR_BITS / bits).ilog2() as usize));
    [vector, &layout.lane, rest, &layout.warp].concat().into()
}
