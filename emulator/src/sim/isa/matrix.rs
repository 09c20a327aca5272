//! What all tensor-core instructions share: element types, the layout of fragments in a warp, and the product.
//!
//! Products are exact, and are summed in f64 and rounded once. Hardware keeps fewer bits, which the manual allows.
//! Where it keeps far fewer, `short_sum` takes over.

use crate::sim::decoder::Decoder;
use crate::sim::float::{self, Format};
use crate::sim::machine::{LANES, Row};
use crate::sim::types::{Type, field};
use crate::sim::{Result, fault};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Element {
    ty: Type,
    /// The bits that it takes in a register or in memory.
    pub bits: u32,
    /// The first bit of the value within those.
    first: u32,
}

impl Element {
    pub fn new(ty: Type) -> Self {
        Self { ty, bits: ty.bits(), first: 0 }
    }

    pub fn float(format: Format) -> Self {
        Self::new(Type::Float(format))
    }

    pub fn decode(d: &mut Decoder) -> Result<Self> {
        let ty = d.modifier(|name| match name {
            "s4" => Some(Type::Signed(4)),
            "u4" => Some(Type::Unsigned(4)),
            _ => Type::named(name).filter(|ty| matches!(ty, Type::Float(_) | Type::Signed(8 | 32) | Type::Unsigned(8))),
        });
        ty.map(Self::new).ok_or_else(|| fault!(Syntax, "an element type is missing, or is unknown to the simulator"))
    }

    pub fn packed_in(self, bits: u32) -> Self {
        Self { bits, ..self }
    }

    /// As it lies in a byte of a register under `.kind::f8f6f4`: a 4-bit value takes the middle bits.
    pub fn in_byte(self) -> Self {
        Self { bits: 8, first: if self.bits == 4 { 2 } else { 0 }, ..self }
    }

    pub fn format(self) -> Option<Format> {
        self.ty.format()
    }

    pub fn register_type(self) -> Type {
        if self.bits >= 32 { self.ty } else { Type::Bits(32) }
    }

    pub fn per_register(self) -> usize {
        (self.register_type().bits() / self.bits) as usize
    }

    #[inline]
    pub fn value(self, bits: u64) -> f64 {
        match self.ty {
            Type::Float(format) => format.decode(bits >> self.first),
            ty => ty.integer(bits) as i64 as f64,
        }
    }

    #[inline]
    pub fn encode(self, value: f64, saturate: bool) -> u64 {
        match self.ty {
            Type::Float(format) => format.nearest(value),
            ty if saturate => field(ty.saturate((value as i64).into()), 0, self.bits),
            _ => field(value as i64 as u64, 0, self.bits),
        }
    }
}

/// The M, N and K of a modifier such as `.m16n8k16`.
pub fn shape(d: &mut Decoder) -> Result<[usize; 3]> {
    let shape = d.modifier(|name| {
        let (m, rest) = name.strip_prefix('m')?.split_once('n')?;
        let (n, k) = rest.split_once('k')?;
        Some([m.parse::<u16>().ok()?, n.parse().ok()?, k.parse().ok()?].map(usize::from))
    });
    shape.ok_or_else(|| fault!(Syntax, "the shape is missing"))
}

/// Row-major. An operand has a row for each M or N, and a column for each K.
#[derive(Clone)]
pub struct Matrix {
    pub columns: usize,
    pub values: Vec<f64>,
}

impl Matrix {
    pub fn zeros(rows: usize, columns: usize) -> Self {
        Self { columns, values: vec![0.0; rows * columns] }
    }

    #[inline]
    pub fn at(&mut self, row: usize, column: usize) -> &mut f64 {
        &mut self.values[row * self.columns + column]
    }

    pub fn negate_if(mut self, negate: bool) -> Self {
        if negate {
            self.values.iter_mut().for_each(|value| *value = -*value);
        }
        self
    }

    /// Multiplies each row's `blocks` equal parts by `scale(row, block)`.
    pub fn scale(&mut self, blocks: usize, scale: impl Fn(usize, usize) -> f64) {
        for (index, block) in self.values.chunks_mut(self.columns / blocks).enumerate() {
            let scale = scale(index / blocks, index % blocks);
            block.iter_mut().for_each(|value| *value *= scale);
        }
    }

    /// An A or B fragment. A register holds consecutive K; the lanes of a quad continue along K, and the quads take 8
    /// rows. Further registers go down to the next 8 rows, then on along K.
    pub fn from_operand(registers: &[&Row], element: Element, rows: usize) -> Self {
        let (packed, bands) = (element.per_register(), rows / 8);
        let mut matrix = Self::zeros(rows, registers.len() / bands * 4 * packed);
        for (index, register) in registers.iter().enumerate() {
            for (lane, &word) in register.iter().enumerate() {
                let (row, first) = (index % bands * 8 + lane / 4, (index / bands * 4 + lane % 4) * packed);
                for part in 0..packed {
                    *matrix.at(row, first + part) = element.value(word >> (part as u32 * element.bits));
                }
            }
        }
        matrix
    }

    /// Where lane 0's `index`th accumulator element lies: two columns, then 8 rows down, then 8 columns on. The lanes
    /// of a quad take the next pairs of columns, and the quads take 8 rows.
    #[inline]
    fn accumulator_position(rows: usize, index: usize) -> (usize, usize) {
        let (pair, bands) = (index / 2, rows / 8);
        (pair % bands * 8, pair / bands * 8 + index % 2)
    }

    pub fn from_accumulator(registers: &[&Row], element: Element, rows: usize) -> Self {
        let packed = element.per_register();
        let mut matrix = Self::zeros(rows, registers.len() * packed * LANES / rows);
        for index in 0..registers.len() * packed {
            let (top, left) = Self::accumulator_position(rows, index);
            let shift = (index % packed) as u32 * element.bits;
            for (lane, word) in registers[index / packed].iter().enumerate() {
                *matrix.at(top + lane / 4, left + lane % 4 * 2) = element.value(word >> shift);
            }
        }
        matrix
    }

    pub fn into_accumulator(mut self, registers: &mut [Row], element: Element, saturate: bool) {
        let (packed, rows) = (element.per_register(), self.values.len() / self.columns);
        registers.fill([0; LANES]);
        for index in 0..registers.len() * packed {
            let (top, left) = Self::accumulator_position(rows, index);
            let shift = (index % packed) as u32 * element.bits;
            for (lane, word) in registers[index / packed].iter_mut().enumerate() {
                *word |= element.encode(*self.at(top + lane / 4, left + lane % 4 * 2), saturate) << shift;
            }
        }
    }

    /// Adds `a` times the transpose of `b`, whose elements are of type `element`.
    pub fn accumulate(&mut self, a: &Self, b: &Self, element: Element) {
        let is_double = element.format() == Some(float::F64);
        for (sums, a) in self.values.chunks_mut(self.columns).zip(a.values.chunks(a.columns)) {
            for (sum, b) in sums.iter_mut().zip(b.values.chunks(b.columns)) {
                *sum = if is_double {
                    a.iter().zip(b).fold(*sum, |sum, (a, b)| a.mul_add(*b, sum))
                } else {
                    *sum + dot(a, b)
                };
            }
        }
    }
}

/// For lengths that are multiples of 4.
#[inline]
fn dot(a: &[f64], b: &[f64]) -> f64 {
    let mut sums = [-0.0; 4];
    for (a, b) in a.as_chunks::<4>().0.iter().zip(b.as_chunks::<4>().0) {
        sums = std::array::from_fn(|index| sums[index] + a[index] * b[index]);
    }
    (sums[0] + sums[2]) + (sums[1] + sums[3])
}
