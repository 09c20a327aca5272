//! Moving codes between bytes, one for each, and packed words. A strip is the [`UNIT`] rows that are stored together.

use std::ops::Range;

use rayon::prelude::*;

use super::{Arrangement, UNIT, WeightType};

/// Rows that are a power of two apart would compete for one set of the cache.
const SKEW: usize = 64;

/// The codes of some rows, for a source of weights to fill in. They start as zero.
pub struct Strip<'a> {
    pub matrix: usize,
    pub rows: Range<usize>,
    columns: usize,
    pitch: usize,
    codes: &'a mut [u8],
}

impl Strip<'_> {
    /// Each row's number in its matrix, and its codes.
    pub fn each_row(&mut self) -> impl Iterator<Item = (usize, &mut [u8])> {
        let columns = self.columns;
        self.rows.clone().zip(self.codes.chunks_exact_mut(self.pitch).map(move |row| &mut row[..columns]))
    }

    /// The codes of one column, from the first row.
    pub fn column(&mut self, column: usize) -> impl Iterator<Item = &mut u8> {
        self.codes[column..].iter_mut().step_by(self.pitch).take(self.rows.len())
    }
}

/// Packs what `fill` gives, strip by strip and in parallel. With an `order`, stored column `j` is `fill`'s `order[j]`.
pub fn pack(ty: &WeightType, order: &[i32], fill: impl Fn(&mut Strip<'_>) + Sync) -> Vec<u8> {
    let (bits, padded) = (ty.format.code.bits(), ty.padded_columns());
    let (pitch, strips) = (padded.max(ty.shape.columns) + SKEW, ty.padded_rows() / UNIT);
    let per_word = (32 / bits) as usize;
    // Where each word of a run starts among the bytes, where its fields are from there, and where the next run starts.
    let (words, fields, run): (Vec<usize>, Vec<usize>, usize) =
        match Arrangement::of_weights(ty.packing, &ty.format.code) {
            None => ((0..padded).step_by(per_word).collect(), (0..per_word).collect(), pitch),
            Some(unit) => {
                let offset = |place| unit.element(place).0 * pitch + unit.element(place).1;
                ((0..UNIT * UNIT).step_by(per_word).map(offset).collect(), (0..per_word).map(offset).collect(), UNIT)
            }
        };
    let gather = match bits {
        1 => gather_words::<32>,
        2 => gather_words::<16>,
        4 => gather_words::<8>,
        _ => gather_words::<4>,
    };

    let mut packed = vec![0; ty.code_bytes()];
    let chunks = packed.par_chunks_mut(UNIT * padded * bits as usize / 8).enumerate();
    chunks.for_each_init(Vec::new, |codes, (index, out)| {
        codes.clear();
        codes.resize(UNIT * pitch, 0);
        let first = index % strips * UNIT;
        let rows = first..ty.shape.rows.min(first + UNIT);
        fill(&mut Strip { matrix: index / strips, rows, columns: ty.shape.columns, pitch, codes });
        if !order.is_empty() {
            codes.chunks_exact_mut(pitch).for_each(|row| reorder(row, order));
        }
        for (index, out) in out.chunks_exact_mut(4 * words.len()).enumerate() {
            gather(&codes[index * run..], &words, &fields, out);
        }
    });
    packed
}

fn reorder(row: &mut [u8], order: &[i32]) {
    let sorted: Vec<u8> = order.iter().map(|&column| usize::try_from(column).map_or(0, |column| row[column])).collect();
    row.fill(0);
    row[..sorted.len()].copy_from_slice(&sorted);
}

fn gather_words<const FIELDS: usize>(codes: &[u8], words: &[usize], fields: &[usize], out: &mut [u8]) {
    let fields: [usize; FIELDS] = std::array::from_fn(|field| fields[field]);
    for (start, out) in words.iter().zip(out.chunks_exact_mut(4)) {
        let word = fields.iter().rev().fold(0, |word, field| word << (32 / FIELDS) | u32::from(codes[start + field]));
        out.copy_from_slice(&word.to_le_bytes());
    }
}

/// Reads rows back from packed codes.
pub struct Unpacker<'a> {
    ty: &'a WeightType,
    packed: &'a [u8],
    /// The place of each row of a strip, and of each stored column. A code is at their sum.
    rows: Vec<usize>,
    columns: Vec<usize>,
}

impl<'a> Unpacker<'a> {
    pub fn new(ty: &'a WeightType, packed: &'a [u8]) -> Self {
        let unit = Arrangement::of_weights(ty.packing, &ty.format.code);
        let place = |row: usize, column: usize| match &unit {
            None => row * ty.padded_columns() + column,
            Some(unit) => column / UNIT * UNIT * UNIT + unit.place(row, column % UNIT),
        };
        let rows = (0..UNIT).map(|row| place(row, 0)).collect();
        Self { ty, packed, rows, columns: (0..ty.stored_columns()).map(|column| place(0, column)).collect() }
    }

    /// The codes of a row, in the order of the stored columns.
    pub fn row(&self, matrix: usize, row: usize) -> impl Iterator<Item = u8> {
        let (bits, strip) = (self.ty.format.code.bits() as usize, matrix * self.ty.padded_rows() + row / UNIT * UNIT);
        let start = strip * self.ty.padded_columns() + self.rows[row % UNIT];
        self.columns.iter().map(move |column| {
            let bit = (start + column) * bits;
            self.packed[bit / 8] >> (bit % 8) & u8::MAX >> (8 - bits)
        })
    }
}

/// Field `index` of a run of fields of up to 8 bits, the first in the lowest bits.
#[inline]
pub fn field(bytes: &[u8], bits: usize, index: usize) -> u8 {
    let (byte, shift) = (index * bits / 8, index * bits % 8);
    let next = if shift + bits > 8 { bytes[byte + 1] } else { 0 };
    (u16::from_le_bytes([bytes[byte], next]) >> shift) as u8 & u8::MAX >> (8 - bits)
}

/// The first fields of such a run.
pub fn spread(bytes: &[u8], bits: usize, codes: &mut [u8]) {
    match bits {
        8 => codes.copy_from_slice(&bytes[..codes.len()]),
        4 => spread_bytes::<2>(bytes, codes),
        2 => spread_bytes::<4>(bytes, codes),
        1 => spread_bytes::<8>(bytes, codes),
        _ => codes.iter_mut().enumerate().for_each(|(index, code)| *code = field(bytes, bits, index)),
    }
}

fn spread_bytes<const FIELDS: usize>(bytes: &[u8], codes: &mut [u8]) {
    let fields =
        |byte: u8| std::array::from_fn::<u8, FIELDS, _>(|i| byte >> (i * 8 / FIELDS) & u8::MAX >> (8 - 8 / FIELDS));
    let (whole, rest) = codes.as_chunks_mut::<FIELDS>();
    whole.iter_mut().zip(bytes).for_each(|(codes, &byte)| *codes = fields(byte));
    if !rest.is_empty() {
        rest.copy_from_slice(&fields(bytes[whole.len()])[..rest.len()]);
    }
}
