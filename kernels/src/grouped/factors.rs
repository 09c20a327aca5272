//! Reading `x`, and weights that are not packed, in the type that is multiplied.

use super::blocks::{Blocks, BoundBlocks, Strip, granule, scale_as};
use super::source::Source;
use super::{Grouped, Nibble, Stack};
use crate::DType;
use crate::dsl::{Builder, Tiles, Value};
use crate::gemm::{Lines, Reader, Tile, TileAccess};
use crate::linear::Decoding;
use crate::linear::decoder::{Decoder, ScalesAt, of_fields};
use crate::weights::Code;

impl Grouped {
    /// The type that is multiplied. 8-bit activations that cannot meet the weights as they are become wider, exactly.
    pub(super) fn operand(&self) -> DType {
        let x = self.x.dtype;
        let meets = match &self.w {
            Stack::Plain(w) => w.dtype == x || w.dtype.is_fp8() && x.is_fp8(),
            Stack::Nibbles(_, nibble) => *nibble == Nibble::Int4 && x == DType::I8,
            // The decoder may keep integer sums for all of K.
            Stack::Packed(ty) => {
                Decoder::is_exact(&ty.format, x) && (x.is_fp8() || self.varies_along_k("x_scale").is_none())
            }
        };
        match self.varies_along_k("w_scale") {
            _ if x.bytes() > 1 || meets && self.x_offset.or(self.w_offset).is_none() => x,
            // A power of two goes on a weight without a loss, given the range.
            Some(Blocks { dtype: DType::U8, .. }) => DType::BF16,
            _ => DType::F16,
        }
    }

    fn varies_along_k(&self, name: &str) -> Option<Blocks> {
        self.blocks(name).filter(|blocks| blocks.depth.is_some())
    }

    /// For packed weights, if they can be decoded so.
    pub(super) fn decoder(&self, decoding: Decoding) -> Option<Decoder<'_>> {
        let Stack::Packed(ty) = &self.w else { return None };
        let plain = Decoder::new(ty, self.operand());
        match decoding {
            Decoding::InLoop => Some(plain),
            Decoding::ScaledSums => plain.scaling_steps().filter(|_| plain.scales_at == ScalesAt::Weights),
            Decoding::SharedTable | Decoding::Ahead => None,
        }
    }

    /// Whether threads work on each element of `x`, and of plain weights, on its way to the dot.
    pub(super) fn is_converted(&self) -> [bool; 2] {
        let differs = |dtype: DType| dtype != self.operand() && !self.operand().is_fp8();
        let w = self.w.matrix().is_some_and(|w| differs(w.dtype));
        [differs(self.x.dtype) || self.x_offset.is_some(), w || self.w_offset.is_some()]
    }

    /// Where the scales of `x`, and of plain weights, are applied.
    fn scales_at(&self) -> [ScalesAt; 2] {
        let has_range = matches!(self.operand(), DType::BF16 | DType::F32);
        let place = |name: &str, is_converted: bool| match self.varies_along_k(name) {
            None => ScalesAt::End,
            Some(_) if is_converted && has_range => ScalesAt::Weights,
            Some(_) => ScalesAt::Steps,
        };
        [place("x_scale", false), place("w_scale", self.is_converted()[1])]
    }

    /// The deepest step that lies within one block of each scale that goes on the steps' sums, if any does.
    pub(super) fn scaled_depth(&self) -> Option<u32> {
        let on_steps = ["x_scale", "w_scale"].into_iter().zip(self.scales_at()).filter(|it| it.1 == ScalesAt::Steps);
        on_steps.filter_map(|(name, _)| self.blocks(name)?.depth.map(granule)).min()
    }

    /// The type of the main loop's sums, for weights that are not packed.
    pub(super) fn sums(&self) -> DType {
        let stays_whole = self.operand() == DType::I8 && self.scaled_depth().is_none();
        if stays_whole { DType::I32 } else { DType::F32 }
    }
}

/// `x`, or plain weights.
pub struct Factor<'k> {
    source: Source<'k>,
    /// If its tiles are whole rectangles of one tensor.
    tiles: Option<TileAccess<'k>>,
    nibble: Option<Nibble>,
    scale: Option<BoundBlocks<'k>>,
    offset: Option<BoundBlocks<'k>>,
    scales_at: ScalesAt,
    /// The type that it is converted to, if it is.
    operand: Option<DType>,
    /// Whether it is the factor that must be zero past the end of K.
    ends_in_zeros: bool,
    /// A step, as it is stored and as it is multiplied.
    depths: [u32; 2],
}

impl<'k> Factor<'k> {
    /// Side 0 is `x`. `None` for packed weights. Call it outside all loops.
    pub fn bind(problem: &Grouped, k: Builder<'k>, side: usize, [lines, tile_k]: [u32; 2]) -> Option<Self> {
        let [name, scale, offset] = [["x", "x_scale", "x_offset"], ["w", "w_scale", "w_offset"]][side];
        let source = Source::bind(problem, k, name)?;
        let nibble = if let (Stack::Nibbles(_, nibble), 1) = (&problem.w, side) { Some(*nibble) } else { None };
        let stored = if nibble.is_some() { tile_k / 2 } else { tile_k };
        let is_scattered = problem.listed || side == 0 && problem.gathers;
        Some(Self {
            source,
            tiles: (!is_scattered).then(|| source.matrix.reader([lines, stored])),
            nibble,
            scale: BoundBlocks::bind(problem, k, scale),
            offset: BoundBlocks::bind(problem, k, offset),
            scales_at: problem.scales_at()[side],
            operand: problem.is_converted()[side].then(|| problem.operand()),
            ends_in_zeros: side == 0,
            depths: [stored, tile_k],
        })
    }

    /// Of `x`.
    pub fn rows(&self) -> Value<'k> {
        self.source.matrix.rows
    }

    /// The scale that is left for the finished sums.
    pub fn last_scale(&self) -> Option<BoundBlocks<'k>> {
        self.scale.filter(|_| self.scales_at == ScalesAt::End)
    }

    pub fn reader(&self, strip: Strip<'k>) -> FactorReader<'_, 'k> {
        FactorReader { factor: self, strip }
    }

    fn read(&self, strip: Strip<'k>, step: Value<'k>) -> Value<'k> {
        let [depth, tile_k] = self.depths;
        let columns = Lines::run(step * depth, depth, self.source.matrix.columns);
        let stored = match &self.tiles {
            Some(tiles) => tiles.load(Tile { batch: strip.index, row: strip.first, column: step * depth }),
            None => self.source.tile(strip.index, strip.lines, columns),
        };
        let Some(operand) = self.operand else { return stored };
        let mut values = self.nibble.map_or_else(|| stored.to(operand), |nibble| unpack(stored, nibble, operand));

        let load = |blocks: BoundBlocks<'k>| blocks.load(strip, step * tile_k, tile_k);
        let offset = self.offset.map(load);
        let scale = self.scale.filter(|_| self.scales_at == ScalesAt::Weights).map(load);
        // Where the operand's type would round an offset or a scale, the work is done in f32.
        let is_held = |value: &Value<'k>| value.dtype() == operand || value.dtype().bytes() == 1;
        let dtype = if offset.iter().chain(&scale).all(is_held) { operand } else { DType::F32 };
        if let Some(offset) = offset {
            values = values.to(dtype) - offset.to(dtype);
            // What does not exist stays zero: columns past K, and rows that an index leaves out.
            let rows = strip.lines.mask.filter(|_| self.tiles.is_none()).map(Value::column);
            let masks = [columns.mask.map(Value::row), rows].into_iter().flatten().filter(|_| self.ends_in_zeros);
            values = masks.fold(values, |values, mask| mask.select(values, 0));
        }
        scale.map_or(values, |scale| values.to(dtype) * scale_as(scale, dtype)).to(operand)
    }
}

pub struct FactorReader<'f, 'k> {
    factor: &'f Factor<'k>,
    strip: Strip<'k>,
}

impl<'k> Reader<'k> for FactorReader<'_, 'k> {
    fn read(&self, step: Value<'k>) -> Value<'k> {
        self.factor.read(self.strip, step)
    }

    fn scale(&self, step: Value<'k>) -> Option<Value<'k>> {
        let (Factor { scale, scales_at, depths: [_, tile_k], .. }, strip) = (self.factor, self.strip);
        let scale = scale.filter(|_| *scales_at == ScalesAt::Steps)?;
        Some(scale_as(scale.load(strip, step * *tile_k, *tile_k), DType::F32))
    }
}

fn unpack(bytes: Value<'_>, nibble: Nibble, operand: DType) -> Value<'_> {
    // The library's signed codes are offset binary, which differs from two's complement in the highest bit.
    let (code, bytes) = match nibble {
        Nibble::Int4 => (Code::Signed(4), bytes ^ -0x78),
        Nibble::E2M1 => (Code::E2M1, bytes),
    };
    let (bytes, shape) = (bytes.unsigned_to(DType::I32), bytes.shape());
    of_fields(&code, (bytes & 15).join(bytes >> 4).reshape(&[shape[0], 2 * shape[1]]), None, operand)
}
