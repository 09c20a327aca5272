//! Linear algebra over GF(2), on vectors of up to 32 bits.

use smallvec::SmallVec;

use crate::Dims;

/// The columns of a matrix: the image of each input bit, from the lowest.
pub type Bases = SmallVec<[u32; 8]>;

/// The image of `input`: the XOR of the bases at its set bits.
pub fn apply(bases: &[u32], input: u32) -> u32 {
    let (mut image, mut bits) = (0, input);
    while let Some(basis) = bases.get(bits.trailing_zeros() as usize).filter(|_| bits != 0) {
        image ^= basis;
        bits &= bits - 1;
    }
    image
}

/// The span of some vectors, which can also say which of them add up to a given one.
#[derive(Clone, Debug, Default)]
pub struct Span {
    /// By highest set bit: a vector of the span, and the inserted vectors whose sum it is.
    pivots: [(u32, u64); 32],
    inserted: u32,
}

impl Span {
    pub fn of(vectors: impl IntoIterator<Item = u32>) -> Self {
        let mut span = Self::default();
        for vector in vectors {
            span.insert(vector);
        }
        span
    }

    /// Adds a vector, and says whether the span grew.
    pub fn insert(&mut self, vector: u32) -> bool {
        let (rest, parts) = self.reduce(vector);
        if rest != 0 {
            self.pivots[rest.ilog2() as usize] = (rest, parts ^ 1u64.checked_shl(self.inserted).unwrap_or(0));
        }
        self.inserted += 1;
        rest != 0
    }

    pub fn contains(&self, vector: u32) -> bool {
        self.reduce(vector).0 == 0
    }

    /// A mask of inserted vectors, among the first 64, whose sum is `vector`.
    pub fn solve(&self, vector: u32) -> Option<u64> {
        let (rest, parts) = self.reduce(vector);
        (rest == 0).then_some(parts)
    }

    pub fn dimension(&self) -> u32 {
        self.pivots.iter().filter(|(vector, _)| *vector != 0).count() as u32
    }

    fn reduce(&self, mut vector: u32) -> (u32, u64) {
        let mut parts = 0;
        while let Some(&(pivot @ 1.., pivot_parts)) = vector.checked_ilog2().map(|bit| &self.pivots[bit as usize]) {
            vector ^= pivot;
            parts ^= pivot_parts;
        }
        (vector, parts)
    }
}

/// The elements of a tensor, numbered in row-major order. Sizes are powers of two, so each dimension is a bit field
/// of the index: in a 4x8 tensor, element (2, 5) is `0b10_101`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct IndexSpace {
    shape: Dims,
}

impl IndexSpace {
    pub fn new(shape: &[u32]) -> Self {
        Self { shape: shape.into() }
    }

    pub fn shape(&self) -> &[u32] {
        &self.shape
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The width of an index.
    pub fn bits(&self) -> u32 {
        self.shape.iter().map(|size| size.ilog2()).sum()
    }

    /// The lowest bit of a dimension's field.
    pub fn shift(&self, dim: usize) -> u32 {
        self.shape[dim + 1..].iter().map(|size| size.ilog2()).sum()
    }

    /// A dimension's field.
    pub fn mask(&self, dim: usize) -> u32 {
        (self.shape[dim] - 1) << self.shift(dim)
    }

    /// The index of `coordinate` along `dim`, wrapped to the dimension's size.
    pub fn along(&self, dim: usize, coordinate: u32) -> u32 {
        (coordinate & (self.shape[dim] - 1)) << self.shift(dim)
    }

    pub fn coordinate(&self, index: u32, dim: usize) -> u32 {
        index >> self.shift(dim) & (self.shape[dim] - 1)
    }

    pub fn coordinates(&self, index: u32) -> Dims {
        (0..self.rank()).map(|dim| self.coordinate(index, dim)).collect()
    }

    /// The index of these coordinates, each wrapped to its dimension's size.
    pub fn index(&self, coordinates: &[u32]) -> u32 {
        coordinates.iter().enumerate().fold(0, |index, (dim, &coordinate)| index | self.along(dim, coordinate))
    }

    /// The dimension that a one-bit index moves along.
    pub fn dim_of(&self, basis: u32) -> Option<usize> {
        (0..self.rank()).find(|&dim| basis & self.mask(dim) != 0)
    }

    /// The one-bit indices along `dim`, from the lowest.
    pub fn steps(&self, dim: usize) -> impl Iterator<Item = u32> + use<> {
        let shift = self.shift(dim);
        (0..self.shape[dim].ilog2()).map(move |bit| 1 << (shift + bit))
    }
}
