//! Inputs for a product, and samples of its result against float64.

use std::f64::consts::TAU;

use warploom_kernels::dense::Matmul;
use warploom_kernels::{DType, Matrix};
use warploom_runtime::Buffer;
use warploom_runtime::tuner::{PATTERN_ELEMENTS, generator};

/// Entries that are compared, besides the corners.
const SAMPLES: usize = 128;

/// What a factor repeats: floats from a normal distribution, or any integers.
pub fn pattern(dtype: DType, seed: u64) -> Vec<u8> {
    let mut rng = generator(seed);
    let mut bytes = vec![0; PATTERN_ELEMENTS * dtype.bytes() as usize];
    rng.fill(&mut bytes);
    for element in bytes.chunks_mut(dtype.bytes() as usize).filter(|_| dtype.is_float()) {
        dtype.write(element, (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (TAU * rng.f64()).cos());
    }
    bytes
}

pub struct Samples {
    y: Matrix,
    /// The row, the column and the value.
    entries: Vec<(u32, u32, f64)>,
    /// As a part of an entry's size, or of the typical one's if that is more.
    tolerance: f64,
}

impl Samples {
    pub fn new(&Matmul { a, b, y, .. }: &Matmul, patterns: &[Vec<u8>]) -> Self {
        let decode =
            |bytes: &Vec<u8>| Vec::from_iter(bytes.chunks(a.dtype.bytes() as usize).map(|at| a.dtype.read(at)));
        let (of_a, of_b) = (decode(&patterns[0]), decode(&patterns[1]));
        let at = |values: &[f64], offset: u64| values[offset as usize % PATTERN_ELEMENTS];
        let tolerance = match a.dtype {
            DType::I8 => 0.0,
            // Well under what tf32 would give.
            DType::F32 => 0.5f64.powi(14),
            DType::E4M3 => 0.5f64.powi(4),
            _ => 0.5f64.powi(7),
        };
        Self::of(y, tolerance, |row, column| {
            (0..a.columns).map(|k| at(&of_a, a.offset(0, row, k)) * at(&of_b, b.offset(0, k, column))).sum()
        })
    }

    /// `entry` computes what is at a row and a column.
    pub fn of(y: Matrix, tolerance: f64, entry: impl Fn(u32, u32) -> f64) -> Self {
        let (mut rng, last_row, last_column) = (fastrand::Rng::with_seed(0), y.rows - 1, y.columns - 1);
        let corners = [(0, 0), (0, last_column), (last_row, 0), (last_row, last_column)];
        let places = corners.into_iter().chain((0..SAMPLES).map(|_| (rng.u32(..y.rows), rng.u32(..y.columns))));
        Self { y, entries: places.map(|(row, column)| (row, column, entry(row, column))).collect(), tolerance }
    }

    /// The error relative to the result's norm, or what is wrong.
    pub fn check(&self, result: &Buffer<'_>) -> Result<f64, String> {
        let (dtype, mut bytes, mut squares) = (self.y.dtype, [0; 8], 0.0);
        let norm = self.entries.iter().map(|(_, _, wanted)| wanted * wanted).sum::<f64>().sqrt();
        let typical = norm / (self.entries.len() as f64).sqrt();
        for &(row, column, wanted) in &self.entries {
            let width = dtype.bytes() as usize;
            let offset = self.y.offset(0, row, column) as usize * width;
            result.read(offset, &mut bytes[..width]).map_err(|error| error.to_string())?;
            let found = dtype.read(&bytes);
            if found.is_nan() || (found - wanted).abs() > self.tolerance * wanted.abs().max(typical) {
                return Err(format!("y[{row}, {column}] is {found}, and should be {wanted:.6}"));
            }
            squares += (found - wanted).powi(2);
        }
        Ok(squares.sqrt() / norm)
    }
}
