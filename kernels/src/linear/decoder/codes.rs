//! Fetching a tile of codes, and putting them in the order of the matrix.
//!
//! Words are loaded as they lie. Undoing the arrangement is then a reshape and a transpose, which move no data: the
//! compiler works out from them which thread must read which words.

use super::Place;
use crate::dsl::{Builder, Descriptor, Params, Value};
use crate::weights::{Arrangement, Propagation, UNIT, WeightType};
use crate::{DType, Parameters};

/// Arranged words are described in lines of 128 bytes, which is what TMA swizzles.
const LINE_WORDS: u32 = 32;
const SIDE: u32 = UNIT as u32;

/// For each bit of an element's place in a stored tile of `shape`, the bit that it is of the row-major index. Units
/// follow each other along a strip, and then the strips do.
pub fn tile_order(unit: Option<&Arrangement>, [rows, columns]: [u32; 2]) -> Vec<u32> {
    let (side, width) = (SIDE.ilog2(), columns.ilog2());
    let inside = unit.iter().flat_map(|unit| &unit.0).map(|basis| basis.ilog2());
    let mut order: Vec<u32> = inside.map(|bit| if bit < side { bit } else { bit - side + width }).collect();
    let rest: Vec<u32> = (0..width + rows.ilog2()).filter(|bit| !order.contains(bit)).collect();
    order.extend(rest);
    order
}

/// The tensor of `shape` in whose row-major index bit `order[i]` is bit `i` of the index in `tensor`.
pub fn permute_bits<'k>(tensor: Value<'k>, order: &[u32], shape: &[u32]) -> Value<'k> {
    // Bits that stay together make one dimension. The outermost comes first.
    let runs: Vec<&[u32]> = order.chunk_by(|low, high| low + 1 == *high).rev().collect();
    let sizes: Vec<u32> = runs.iter().map(|run| 1 << run.len()).collect();
    let mut dimensions: Vec<usize> = (0..runs.len()).collect();
    dimensions.sort_by_key(|&dimension| std::cmp::Reverse(runs[dimension][0]));
    if runs.len() == 1 { tensor.reshape(shape) } else { tensor.reshape(&sizes).permute(&dimensions).reshape(shape) }
}

/// Codes are lines of words: a row of the matrix, or with an arrangement a strip.
pub fn declare(weights: &WeightType, owner: &'static str, parameters: &mut Parameters) {
    let height = if weights.packing.propagation == Propagation::None { 1 } else { UNIT };
    let words = weights.padded_columns() * height * weights.format.code.bits() as usize / 32;
    parameters.size((owner, "strips"), (weights.shape.matrices * weights.padded_rows() / height) as u32, 1);
    parameters.size((owner, "strip_words"), words as u32, 4);
    parameters.size((owner, "strip_lines"), words as u32 / LINE_WORDS, 1);
}

pub struct Codes<'k> {
    base: Value<'k>,
    /// Of one matrix, with padding.
    rows: Value<'k>,
    strip_words: Value<'k>,
    bits: u32,
    unit: Option<Arrangement>,
    shape: [u32; 2],
    /// `None` if the tile is not made of whole units. Each code's word is then loaded for it alone.
    descriptor: Option<Descriptor<'k>>,
}

impl<'k> Codes<'k> {
    pub fn new(k: Builder<'k>, owner: &'static str, weights: &WeightType, shape @ [rows, columns]: [u32; 2]) -> Self {
        let [base, strips, strip_words] = ["codes", "strips", "strip_words"].map(|name| k.param((owner, name)));
        let (bits, row_words) = (weights.format.code.bits(), columns * weights.format.code.bits() / 32);
        let unit = Arrangement::of_weights(weights.packing, &weights.format.code);
        let descriptor = (rows.min(columns) >= SIDE).then(|| match unit {
            None => base.descriptor(&[strips, strip_words], &[strip_words], &[rows, row_words]),
            Some(_) => {
                let (lines, line) = (k.param((owner, "strip_lines")), k.constant(LINE_WORDS));
                let block = [rows / SIDE, SIDE * row_words / LINE_WORDS, LINE_WORDS];
                base.descriptor(&[strips, lines, line], &[strip_words, line], &block)
            }
        });
        Self { base, rows: k.param((owner, "rows")), strip_words, bits, unit, shape, descriptor }
    }

    fn per_word(&self) -> u32 {
        32 / self.bits
    }

    /// The tile's words as a column, or one word for each of its codes.
    pub fn load(&self, at: Place<'k>) -> Value<'k> {
        let Some(descriptor) = &self.descriptor else { return self.gather(at) };
        let (row, row_words) = (at.matrix * self.rows + at.row, self.shape[1] / self.per_word());
        let words = match self.unit {
            None => descriptor.load(&[row, at.step * row_words]),
            Some(_) => descriptor.load(&[
                row.div_rem(SIDE).0,
                at.step * (SIDE * row_words / LINE_WORDS),
                row.builder().constant(0),
            ]),
        };
        words.reshape(&[self.shape[0] * row_words, 1])
    }

    /// The tile of codes in the `words` that were loaded.
    pub fn fields(&self, words: Value<'k>, at: Place<'k>) -> Value<'k> {
        let field = |index: Value<'k>| match (words.unsigned_shr(index * self.bits), self.bits) {
            (shifted, 8) => shifted.to(DType::I8).unsigned_to(DType::I32),
            (shifted, bits) => shifted & ((1 << bits) - 1),
        };
        if self.descriptor.is_none() {
            let [rows, columns] = self.places(at);
            return field((rows + columns) & (self.per_word() - 1));
        }
        let order = tile_order(self.unit.as_ref(), self.shape);
        permute_bits(field(words.builder().arange(self.per_word()).row()), &order, &self.shape)
    }

    /// `words`, if each is there once, so that both its halves can be worked on together.
    pub fn halves(&self, words: Value<'k>) -> Option<Value<'k>> {
        self.descriptor.as_ref().map(|_| words)
    }

    /// Makes a tile of `[words, fields of a half, halves]`.
    pub fn arrange_halves(&self, values: Value<'k>) -> Value<'k> {
        let mut order = tile_order(self.unit.as_ref(), self.shape);
        order[..self.per_word().ilog2() as usize].rotate_right(1);
        permute_bits(values, &order, &self.shape)
    }

    /// The places in their strips of a column of rows and of a row of columns. A code is at their sum.
    fn places(&self, at: Place<'k>) -> [Value<'k>; 2] {
        let (k, [height, width]) = (at.row.builder(), self.shape);
        let Some(unit) = &self.unit else {
            return [k.zeros(&[height, 1], DType::I32), (at.step * width + k.arange(width)).row()];
        };
        let moved = |index: Value<'k>, place: &dyn Fn(usize) -> usize| {
            let bit = |bit: u32| (index >> bit & 1) * place(1 << bit) as u32;
            (1..SIDE.ilog2()).fold(bit(0), |sum, next| sum + bit(next))
        };
        let of_column =
            |column: Value<'k>| (column >> SIDE.ilog2()) * (SIDE * SIDE) + moved(column, &|c| unit.place(0, c));
        let rows = moved(at.row + k.arange(height), &|row| unit.place(row, 0));
        [rows.column(), (of_column(at.step * width) + of_column(k.arange(width))).row()]
    }

    fn gather(&self, at: Place<'k>) -> Value<'k> {
        // Rows past the end give no output, so any will do.
        let rows = at.matrix * self.rows + (at.row + at.row.builder().arange(self.shape[0])).min(self.rows - 1);
        let strips = if self.unit.is_some() { rows >> SIDE.ilog2() } else { rows };
        let [in_rows, in_columns] = self.places(at).map(|place| place >> self.per_word().ilog2());
        let starts = self.base + (strips.to(DType::I64) * self.strip_words).column() + in_rows;
        (starts + in_columns).load_if(in_columns.lt(self.strip_words))
    }
}
