//! The bundled bf16 matmul, C = A * B^T: its IR, random operands for it, and the check of its result.

use std::fmt::{self, Display};
use std::str::FromStr;

use half::bf16;
use warploom::{Kernel, Options, Target};
use warploom_harness::failure::{Failure, Result};

pub const ELEMENT_BYTES: usize = size_of::<bf16>();
/// An output filled with this byte is all NaN, so that an entry that was never written shows.
pub const POISON: u8 = 0xff;
/// The IR was specialised for sizes that are multiples of this.
const DIVISIBILITY: usize = 16;

/// The corpus `matmul` kernel for each block shape, as bench/export_kernels.py writes it.
const SOURCES: [(Shape, &str); 4] = [
    (Shape::new(128, 256, 64), include_str!("../kernels/matmul_bf16_128x256x64.ttir")),
    (Shape::new(128, 128, 64), include_str!("../kernels/matmul_bf16_128x128x64.ttir")),
    (Shape::new(64, 128, 64), include_str!("../kernels/matmul_bf16_64x128x64.ttir")),
    (Shape::new(64, 64, 128), include_str!("../kernels/matmul_bf16_64x64x128.ttir")),
];

/// The sizes of a product, or of one block of it.
#[derive(Clone, Copy, PartialEq)]
pub struct Shape {
    pub m: usize,
    pub n: usize,
    pub k: usize,
}

impl Shape {
    pub const fn new(m: usize, n: usize, k: usize) -> Self {
        Self { m, n, k }
    }

    /// Whether the bundled kernel can take it.
    pub fn check_for_bundled(self) -> Result<(), String> {
        let Self { m, n, k } = self;
        if [m, n, k].iter().any(|size| !size.is_multiple_of(DIVISIBILITY)) {
            return Err(format!("the kernel needs sizes that are multiples of {DIVISIBILITY}"));
        }
        if [(m, k), (n, k), (m, n)].iter().any(|&(rows, columns)| rows.saturating_mul(columns) > i32::MAX as usize) {
            return Err("the kernel needs matrices of fewer than 2^31 elements".into());
        }
        Ok(())
    }

    /// One program for each block of C.
    pub fn grid(self, [rows, columns]: [usize; 2]) -> [u32; 3] {
        [(self.m.div_ceil(rows) * self.n.div_ceil(columns)) as u32, 1, 1]
    }

    /// The arguments after A, B and C: M, N, K and the row strides of A and B.
    pub fn scalars(self) -> [[u8; 4]; 5] {
        [self.m, self.n, self.k, self.k, self.k].map(|size| (size as i32).to_le_bytes())
    }
}

impl FromStr for Shape {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let [m, n, k] = sizes(text, 'x').ok_or("a shape is three sizes, like 4096x4096x4096")?;
        Ok(Self { m, n, k })
    }
}

impl Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}x{}", self.m, self.n, self.k)
    }
}

/// Parses `N` positive numbers with `separator` between them.
pub fn sizes<const N: usize>(text: &str, separator: char) -> Option<[usize; N]> {
    let size = |word: &str| word.parse::<u32>().ok().filter(|&size| size > 0).map(|size| size as usize);
    text.split(separator).map(size).collect::<Option<Vec<_>>>()?.try_into().ok()
}

/// One way to compile the kernel.
#[derive(Clone, Copy)]
pub struct Tile {
    pub block: Shape,
    pub warps: u32,
    pub stages: u32,
}

impl Tile {
    pub const fn new(block: Shape, warps: u32, stages: u32) -> Self {
        Self { block, warps, stages }
    }

    pub fn compile(self, target: Target) -> Result<Kernel> {
        let source = source(self.block).map_err(Failure::new)?;
        let options = Options::new(target).num_warps(self.warps).num_stages(self.stages).file_name(self.file_name());
        warploom::compile(source, &options).map_err(Failure::rendered)
    }

    pub fn file_name(self) -> String {
        format!("matmul_bf16_{}.ttir", self.block)
    }
}

fn source(block: Shape) -> Result<&'static str, String> {
    let found = SOURCES.iter().find(|(shape, _)| *shape == block);
    found.map(|(_, source)| *source).ok_or_else(|| {
        format!("the bundled block shapes are {}", SOURCES.map(|(shape, _)| shape.to_string()).join(", "))
    })
}

impl FromStr for Tile {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const FORM: &str = "a tile is a block shape, warps and stages, like 128x256x64:8:3";
        let (block, counts) = text.split_once(':').ok_or(FORM)?;
        let (block, [warps, stages]) = (block.parse()?, sizes(counts, ':').ok_or(FORM)?);
        source(block).map(|_| Self::new(block, warps as u32, stages as u32))
    }
}

impl Display for Tile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.block, self.warps, self.stages)
    }
}

/// Standard normal values that repeat after a prime number of them. Operands are windows on this sequence, so that a
/// matrix of any size costs no more random numbers, and no power-of-two error in an address finds the same value.
pub struct Noise(Vec<u8>);

impl Default for Noise {
    fn default() -> Self {
        let mut rng = fastrand::Rng::with_seed(0);
        let normal = |_| bf16::from_f64(crate::corpus::launches::box_muller(rng.f64(), rng.f64()));
        Self((0..Self::PERIOD).map(normal).flat_map(bf16::to_le_bytes).collect())
    }
}

impl Noise {
    const PERIOD: usize = 1_048_573;

    /// The bytes of `count` values from `start`, in pieces.
    fn window(&self, start: usize, count: usize) -> impl Iterator<Item = &[u8]> {
        let (mut rest, mut left) = (&self.0[start % Self::PERIOD * ELEMENT_BYTES..], count * ELEMENT_BYTES);
        std::iter::from_fn(move || {
            let piece = &rest[..left.min(rest.len())];
            (rest, left) = (&self.0, left - piece.len());
            (!piece.is_empty()).then_some(piece)
        })
    }

    fn values(&self, start: usize, count: usize) -> impl Iterator<Item = f64> {
        self.window(start, count).flat_map(entries).map(bf16::to_f64)
    }
}

fn entries(bytes: &[u8]) -> impl Iterator<Item = bf16> {
    bytes.as_chunks().0.iter().map(|&pair| bf16::from_le_bytes(pair))
}

/// A and B for one product.
pub struct Operands<'a> {
    noise: &'a Noise,
    shape: Shape,
    a_start: usize,
    b_start: usize,
}

impl<'a> Operands<'a> {
    /// Different seeds give different operands.
    pub fn new(noise: &'a Noise, shape: Shape, seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let a_start = rng.usize(..Noise::PERIOD);
        Self { noise, shape, a_start, b_start: a_start + shape.m * shape.k }
    }

    pub fn a(&self) -> impl Iterator<Item = &'a [u8]> {
        self.noise.window(self.a_start, self.shape.m * self.shape.k)
    }

    pub fn b(&self) -> impl Iterator<Item = &'a [u8]> {
        self.noise.window(self.b_start, self.shape.n * self.shape.k)
    }

    /// Checks that all of C was written, and compares the entries at `positions` with a float64 product. Returns their
    /// relative error in the Frobenius norm.
    pub fn check(&self, c: &[u8], positions: impl Iterator<Item = (usize, usize)>) -> Result<f64, String> {
        let Shape { n, k, .. } = self.shape;
        if let Some(index) = entries(c).position(|entry| !entry.is_finite()) {
            return Err(format!("wrong result: C[{}, {}] is not finite, or was never written", index / n, index % n));
        }
        let (mut error, mut norm) = (0.0, 0.0);
        for (row, column) in positions {
            let (a, b) =
                (self.noise.values(self.a_start + row * k, k), self.noise.values(self.b_start + column * k, k));
            let want: f64 = a.zip(b).map(|(a, b)| a * b).sum();
            let got = bf16::from_le_bytes(c.as_chunks().0[row * n + column]).to_f64();
            // Rounding to bf16, and sums in f32 of terms whose total is about sqrt(K).
            if (got - want).abs() > want.abs() / 256.0 + (k as f64).sqrt() / 512.0 {
                return Err(format!("wrong result: C[{row}, {column}] is {got}, and should be {want:.4}"));
            }
            error += (got - want).powi(2);
            norm += want.powi(2);
        }
        Ok((error / norm).sqrt())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_check_passes_a_right_product_and_no_other() {
        let (noise, shape) = (Noise::default(), Shape::new(2, 3, 400_000));
        let operands = Operands::new(&noise, shape, 0);
        let matrix = |pieces: Vec<&[u8]>| entries(&pieces.concat()).map(bf16::to_f64).collect::<Vec<_>>();
        // B is longer than the period of the noise, so it wraps around.
        let (a, b) = (matrix(operands.a().collect()), matrix(operands.b().collect()));
        assert_eq!((a.len(), b.len()), (800_000, 1_200_000));
        let variance = a.iter().map(|x| x * x).sum::<f64>() / a.len() as f64;
        assert!((variance - 1.0).abs() < 0.01, "{variance}");

        let dot = |x: &[f64], y: &[f64]| x.iter().zip(y).map(|(x, y)| x * y).sum();
        let products = a.chunks(shape.k).flat_map(|x| b.chunks(shape.k).map(|y| dot(x, y)));
        let mut c: Vec<u8> = products.flat_map(|sum| bf16::from_f64(sum).to_le_bytes()).collect();
        let check = |c: &[u8]| operands.check(c, [(0, 0), (0, 2), (1, 1)].into_iter());
        assert!(check(&c).unwrap() < 4e-3);
        c[9] ^= 0x80;
        assert!(check(&c).unwrap_err().contains("C[1, 1] is"));
        c[6..8].fill(POISON);
        assert!(check(&c).unwrap_err().contains("C[1, 0] is not finite"));
    }
}
