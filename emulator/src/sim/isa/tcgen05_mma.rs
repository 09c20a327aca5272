//! `tcgen05.mma`, dense, with and without block scales, on one block or on a pair.
//!
//! Each quarter of a block's tensor memory, 32 lanes, computes a tile of D from the A and the scales in those lanes.
//!
//! | Blocks | M   | Rows of quarter `q`      | Columns                       |
//! |--------|-----|--------------------------|-------------------------------|
//! | 1      | 128 | 32 from `32q`            | all                           |
//! | 1      | 64  | 16 from `16q`            | all                           |
//! | 2      | 256 | 32 from `32q`            | all                           |
//! | 2      | 128 | 32 from `32 * (q % 2)`   | the half numbered `q / 2`     |
//!
//! In a pair, each block holds its own half of the rows of A and D, and supplies half of the columns of B.

use std::ops::Range;

use super::descriptor::{CHUNK, Descriptor, SharedOperand};
use super::matrix::{Element, Matrix};
use super::tcgen05::{group, issue};
use crate::sim::decoder::{Address, Decoder, Fit, simple_effect};
use crate::sim::float;
use crate::sim::machine::{Access, COLUMN_BYTES, Cell, Context, Kind, LANES, Reg, Version, Watched, lanes};
use crate::sim::program::{Action, Predicate};
use crate::sim::syntax::Operand;
use crate::sim::types::{B32, B64, Space, Type, field, from_bytes};
use crate::sim::{Result, ensure, fault};

/// The bytes along K that one instruction takes from each row of A and B.
const K_BYTES: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Family {
    F16,
    Tf32,
    /// Each element counts as a byte, however narrow it is.
    F8F6F4,
    I8,
    F4,
}

#[derive(Clone, Copy)]
enum Source {
    Shared(Reg),
    Tensor(Address),
}

struct Operands {
    family: Family,
    blocks: usize,
    d: Address,
    a: Source,
    b: Reg,
    descriptor: Reg,
    disabled_lanes: Vec<Reg>,
    /// The addresses of the scales of A and B, and how many lie along K.
    scales: Option<([Address; 2], usize)>,
    accumulates: Predicate,
    /// D is first divided by two to this power.
    d_shift: i32,
}

pub fn decode(d: &mut Decoder, blocks: usize) -> Result<Action> {
    let kinds =
        ["kind::f16", "kind::tf32", "kind::f8f6f4", "kind::i8", "kind::mxf8f6f4", "kind::mxf4", "kind::mxf4nvf4"];
    let kind = d.one_of(&kinds)?;
    let family = match kind {
        "kind::f16" => Family::F16,
        "kind::tf32" => Family::Tf32,
        "kind::i8" => Family::I8,
        "kind::f8f6f4" | "kind::mxf8f6f4" => Family::F8F6F4,
        _ => Family::F4,
    };
    d.ignore(&["collector::a::fill", "collector::a::use", "collector::a::lastuse", "collector::a::discard"]);
    let result = d.address(Space::Generic)?;
    let in_tensor_memory = matches!(d.remaining(), [Operand::Address(_), ..]);
    let a = if in_tensor_memory { Source::Tensor(d.address(Space::Generic)?) } else { Source::Shared(d.source(B64)?) };
    let (b, descriptor) = (d.source(B64)?, d.source(B32)?);
    let has_mask = matches!(d.remaining(), [Operand::Vector(_), ..]);
    let disabled_lanes = if has_mask { d.sources(4 * blocks, B32, Fit::Exact)? } else { Vec::new() };
    let mut scales = None;
    if kind.starts_with("kind::mx") {
        d.require(&["block_scale"])?;
        let count = match (d.any_of(&["scale_vec::1X", "scale_vec::2X", "scale_vec::4X", "block16", "block32"]), family)
        {
            (None | Some("scale_vec::1X" | "block32"), Family::F8F6F4) => 1,
            (None | Some("scale_vec::2X" | "block32"), Family::F4) => 2,
            (Some("scale_vec::4X" | "block16"), _) if kind == "kind::mxf4nvf4" => 4,
            _ => return Err(fault!(Syntax, "the size of the scale vector does not go with the .kind")),
        };
        scales = Some(([d.address(Space::Generic)?, d.address(Space::Generic)?], count));
    }
    let accumulates = d.predicate()?;
    let d_shift = if d.remaining().is_empty() { 0 } else { d.immediate()?.min(15) as i32 };
    let operands =
        Operands { family, blocks, d: result, a, b, descriptor, disabled_lanes, scales, accumulates, d_shift };
    simple_effect(move |cx| {
        for lane in lanes(cx.active) {
            let (mma, read) = (Mma::new(cx, &operands, lane)?, issue(cx));
            mma.observe(cx, read)?;
            cx.defer(Some((read.agent, read.time)), move |cx| {
                mma.multiply(cx);
                Ok(())
            })?;
        }
        Ok(())
    })
}

impl Family {
    /// The element that a type code of the instruction descriptor stands for.
    fn element(self, code: u64) -> Result<Element> {
        Ok(match (self, code) {
            (Self::F16, 0) => Element::float(float::F16),
            (Self::F16, 1) => Element::float(float::BF16),
            (Self::Tf32, 2) => Element::float(float::TF32),
            (Self::F8F6F4, 0) => Element::float(float::E4M3),
            (Self::F8F6F4, 1) => Element::float(float::E5M2),
            (Self::F8F6F4, 3) => Element::float(float::E2M3).packed_in(6),
            (Self::F8F6F4, 4) => Element::float(float::E3M2).packed_in(6),
            (Self::F8F6F4, 5) | (Self::F4, 1) => Element::float(float::E2M1),
            (Self::I8, 0) => Element::new(Type::Unsigned(8)),
            (Self::I8, 1) => Element::new(Type::Signed(8)),
            _ => return Err(fault!(Undefined, "the instruction descriptor's type {code} does not go with the .kind")),
        })
    }

    fn k(self) -> usize {
        match self {
            Self::Tf32 => 8,
            Self::F16 => 16,
            Self::F8F6F4 | Self::I8 => 32,
            Self::F4 => 64,
        }
    }
}

/// What one quarter of a block's tensor memory computes.
struct Tile {
    block: usize,
    first_lane: usize,
    rows: Range<usize>,
    columns: Range<usize>,
}

/// The scales of A or B. Those of row `r` are in column `r / 32` of lane `r % 32` of every quarter.
struct Scales {
    first: Cell,
    bytes: Range<usize>,
    element: Element,
}

impl Scales {
    fn cell(&self, tile: &Tile, row: usize) -> Cell {
        self.first.plus(tile.first_lane + row % LANES, row / LANES)
    }

    fn apply(&self, matrix: &mut Matrix, (tile, rows): (&Tile, &Range<usize>), cells: &Watched, version: Version) {
        matrix.scale(self.bytes.len(), |row, block| {
            let mut byte = [0];
            cells.load(self.cell(tile, rows.start + row).offset() + self.bytes.start + block, &mut byte, version);
            self.element.value(byte[0].into())
        });
    }
}

enum Left {
    /// Its rows are set for each tile.
    Shared(SharedOperand),
    Tensor(Cell, Element),
}

/// One issue of the instruction.
struct Mma {
    blocks: Range<usize>,
    tiles: Vec<Tile>,
    a: Left,
    /// The part in each block.
    b: SharedOperand,
    scales: Option<[Scales; 2]>,
    d: Cell,
    result: Element,
    /// What D is multiplied by, if it is read.
    d_scale: Option<f64>,
    negates: bool,
    saturates: bool,
}

impl Mma {
    fn new(cx: &Context, operands: &Operands, lane: usize) -> Result<Self> {
        let value = |reg| cx.certain(reg, "a tcgen05.mma").map(|row| row[lane]);
        let cell = |address| cx.addresses(address).map(|row| Cell::at(row[lane]));
        for &mask in &operands.disabled_lanes {
            ensure!(value(mask)? == 0, Undefined, "the simulator does not know disabled output lanes");
        }
        let (family, blocks, descriptor) = (operands.family, group(cx, operands.blocks)?, value(operands.descriptor)?);
        let bits = |first, count| field(descriptor, first, count);
        let (m, n) = (bits(24, 5) as usize * 16, bits(17, 6) as usize * 8);
        let (rows, is_scaled) = (m / blocks.len(), operands.scales.is_some());
        let valid = (rows == 128 || rows == 64 && !is_scaled) && matches!(n, 8..=256) && n % (8 * blocks.len()) == 0;
        ensure!(valid, Undefined, "the simulator does not know a tcgen05.mma of this kind with M = {m} and N = {n}");
        ensure!(bits(2, 1) == 0 && bits(31, 1) == 0, Undefined, "the simulator does not know sparsity or K = 96");
        let result = match (bits(4, 2), family) {
            _ if is_scaled => Element::float(float::F32),
            (0, Family::F16 | Family::F8F6F4) => Element::float(float::F16),
            (1, Family::F16 | Family::F8F6F4 | Family::Tf32) => Element::float(float::F32),
            (2, Family::I8) => Element::new(Type::Signed(32)),
            _ => return Err(fault!(Undefined, "the instruction descriptor's type of D does not go with the .kind")),
        };
        let shared = |reg, element: Element, transposed: bool, rows| {
            let transposable = matches!(element.bits, 8 | 16);
            ensure!(!transposed || transposable, Undefined, "the simulator knows only K-major operands of this type");
            let (descriptor, k) = (Descriptor::tcgen05(value(reg)?)?, family.k());
            Ok(SharedOperand { descriptor, element, per_chunk: k * CHUNK / K_BYTES, k_major: !transposed, rows, k })
        };
        let (a_element, b_element) = (family.element(bits(7, 3))?, family.element(bits(10, 3))?);
        let a = match operands.a {
            Source::Shared(reg) => Left::Shared(shared(reg, a_element, bits(15, 1) == 1, 0..rows)?),
            Source::Tensor(_) if bits(15, 1) == 1 => return Err(fault!(Undefined, "A in tensor memory is K-major")),
            Source::Tensor(a) => {
                Left::Tensor(cell(a)?, if family == Family::F8F6F4 { a_element.in_byte() } else { a_element })
            }
        };
        let b = shared(operands.b, b_element, bits(16, 1) == 1, 0..n / blocks.len())?;
        let scales = operands.scales.map(|([a, b], count)| -> Result<_> {
            let element = Element::float(if bits(23, 1) == 1 { float::UE8M0 } else { float::E4M3 });
            let scales = |address, byte: u64| {
                let byte = byte as usize;
                ensure!(
                    byte.is_multiple_of(count),
                    Misaligned,
                    "{count} scales cannot start at byte {byte} of a column"
                );
                Ok(Scales { first: cell(address)?, bytes: byte..byte + count, element })
            };
            Ok([scales(a, bits(29, 2))?, scales(b, bits(4, 2))?])
        });
        let tile = |block, quarter: usize| {
            let (rows, columns) = match (rows, blocks.len()) {
                (64, 2) => (quarter % 2 * 32..quarter % 2 * 32 + 32, quarter / 2 * n / 2..(quarter / 2 + 1) * n / 2),
                _ => (quarter * rows / 4..(quarter + 1) * rows / 4, 0..n),
            };
            Tile { block, first_lane: quarter * LANES, rows, columns }
        };
        let tiles: Vec<_> = blocks
            .clone()
            .flat_map(|block| (0..4).map(move |quarter| (block, quarter)))
            .map(|(block, quarter)| tile(block, quarter))
            .collect();
        let d = cell(operands.d)?;
        let aligned = d.lane == 0 || d.lane == 16 && tiles[0].rows.len() == 16;
        let alike = !matches!(a, Left::Tensor(a, _) if a.lane != d.lane);
        ensure!(aligned && alike, Misaligned, "A and D must start at lane 0, or for M = 64 both at lane 16");
        let accumulates = cx.predicate(operands.accumulates, "a tcgen05.mma")? >> lane & 1 == 1;
        Ok(Self {
            blocks,
            tiles,
            a,
            b,
            scales: scales.transpose()?,
            d,
            result,
            d_scale: accumulates.then(|| 0.5f64.powi(operands.d_shift)),
            negates: bits(13, 1) != bits(14, 1),
            saturates: bits(3, 1) == 1,
        })
    }

    fn observe(&self, cx: &mut Context, read: Access) -> Result<()> {
        for block in self.blocks.clone() {
            self.b.observe(cx, block, read, None)?;
            if let Left::Shared(a) = &self.a {
                a.observe(cx, block, read, None)?;
            }
        }
        for tile in &self.tiles {
            for lane in (tile.first_lane..).take(tile.rows.len()) {
                if let Left::Tensor(a, _) = self.a {
                    cx.observe_tensor(tile.block, (a.plus(lane, 0), 0..K_BYTES), read, None)?;
                }
                let d = (self.d.plus(lane, 0), 0..tile.columns.len() * COLUMN_BYTES);
                if self.d_scale.is_some() {
                    cx.observe_tensor(tile.block, d.clone(), read, None)?;
                }
                cx.observe_tensor(tile.block, d, Access { kind: Kind::Write, ..read }, None)?;
            }
            for (scales, rows) in self.scales.iter().flatten().zip([&tile.rows, &tile.columns]) {
                for row in rows.clone() {
                    cx.observe_tensor(tile.block, (scales.cell(tile, row), scales.bytes.clone()), read, None)?;
                }
            }
        }
        Ok(())
    }

    fn multiply(&self, cx: &mut Context) {
        let blocks = &cx.cluster.blocks[self.blocks.clone()];
        let in_doubt = blocks.iter().any(|block| block.shared.has_twins() || block.tensor.cells.has_twins());
        let mut results = Vec::new();
        for &version in cx.versions(&[], in_doubt) {
            let b: Vec<_> = blocks.iter().flat_map(|block| self.b.read(&block.shared, version).values).collect();
            results.extend(self.tiles.iter().map(|tile| (version, tile, self.product(cx, tile, &b, version))));
        }
        for (version, tile, sums) in results {
            for (lane, row) in (tile.first_lane..).zip(sums.values.chunks(sums.columns)) {
                let words = row.iter().map(|&sum| (self.result.encode(sum, self.saturates) as u32).to_le_bytes());
                let (words, offset): (Vec<_>, _) = (words.collect(), self.d.plus(lane, 0).offset());
                cx.cluster.blocks[tile.block].tensor.cells.store(offset, words.as_flattened(), version);
            }
        }
    }

    /// `b` holds the rows of all blocks.
    fn product(&self, cx: &Context, tile: &Tile, b: &[f64], version: Version) -> Matrix {
        let (block, k) = (&cx.cluster.blocks[tile.block], self.b.k);
        let cells = &block.tensor.cells;
        // `columns` elements from each of the tile's lanes, of which a column holds `packed`.
        let read = |first: Cell, element: Element, columns: usize, packed: usize| {
            let (mut matrix, mut words) =
                (Matrix::zeros(tile.rows.len(), columns), vec![[0; COLUMN_BYTES]; columns / packed]);
            for (lane, row) in (tile.first_lane..).zip(matrix.values.chunks_mut(columns)) {
                cells.load(first.plus(lane, 0).offset(), words.as_flattened_mut(), version);
                for (values, word) in row.chunks_mut(packed).zip(&words) {
                    for (part, value) in (0..).zip(values) {
                        *value = element.value(from_bytes(word) >> (part * element.bits));
                    }
                }
            }
            matrix
        };
        let mut a = match &self.a {
            Left::Shared(a) => SharedOperand { rows: tile.rows.clone(), ..a.clone() }.read(&block.shared, version),
            Left::Tensor(first, element) => read(*first, *element, k, element.per_register()),
        };
        let mut b = Matrix { columns: k, values: b[tile.columns.start * k..tile.columns.end * k].to_vec() };
        if let Some([a_scales, b_scales]) = &self.scales {
            a_scales.apply(&mut a, (tile, &tile.rows), cells, version);
            b_scales.apply(&mut b, (tile, &tile.columns), cells, version);
        }
        let mut sums = Matrix::zeros(tile.rows.len(), tile.columns.len());
        if let Some(scale) = self.d_scale {
            sums = read(self.d, self.result, sums.columns, 1);
            sums.scale(1, |_, _| scale);
        }
        sums.accumulate(&a.negate_if(self.negates), &b, self.b.element);
        sums
    }
}
