use std::fmt;

use warploom_kernels as kernels;

/// The type of the elements in a buffer. It displays as `bf16`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    /// The 8-bit float with no infinities, which PyTorch calls `float8_e4m3fn`.
    E4M3,
    /// The 8-bit float with a wider range.
    E5M2,
    /// IEEE half precision.
    F16,
    /// bfloat16.
    BF16,
    /// Single precision.
    F32,
    /// Double precision.
    F64,
    /// A signed byte.
    I8,
    /// An unsigned byte: two 4-bit codes, or an E8M0 scale.
    U8,
    /// A signed 32-bit integer.
    I32,
}

impl DType {
    /// The size of one element.
    pub fn bytes(self) -> usize {
        self.inner().bytes() as usize
    }

    pub(super) fn inner(self) -> kernels::DType {
        match self {
            Self::E4M3 => kernels::DType::E4M3,
            Self::E5M2 => kernels::DType::E5M2,
            Self::F16 => kernels::DType::F16,
            Self::BF16 => kernels::DType::BF16,
            Self::F32 => kernels::DType::F32,
            Self::F64 => kernels::DType::F64,
            Self::I8 => kernels::DType::I8,
            Self::U8 => kernels::DType::U8,
            Self::I32 => kernels::DType::I32,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner().fmt(f)
    }
}

/// How a matrix, or a batch of them, lies in a buffer. Strides count elements.
///
/// ```
/// use warploom::cuda::{DType, Matrix};
///
/// // The first 100 columns of a row-major matrix with 128, as their transpose.
/// let matrix = Matrix::new(DType::F16, 8, 100).leading(128).transposed();
/// assert_eq!((matrix.rows(), matrix.columns()), (100, 8));
/// assert_eq!(matrix.bytes(), (7 * 128 + 100) * 2);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Matrix(pub(super) kernels::Matrix);

/// A size that does not fit stays too large, and is refused with its problem.
pub(super) fn narrow(size: usize) -> u32 {
    size.try_into().unwrap_or(u32::MAX)
}

impl Matrix {
    /// Row-major with no gaps, at an address that is a multiple of 16.
    pub fn new(dtype: DType, rows: usize, columns: usize) -> Self {
        Self(kernels::Matrix::new(dtype.inner(), narrow(rows), narrow(columns)))
    }

    /// The same memory with rows and columns exchanged, which makes a row-major matrix column-major.
    pub fn transposed(self) -> Self {
        Self(self.0.transposed())
    }

    /// The stride from one row to the next, or from one column to the next if it is column-major.
    pub fn leading(self, stride: usize) -> Self {
        Self(kernels::Matrix { leading: stride as u64, ..self.0 })
    }

    /// `count` such matrices, one after another. Set [`leading`](Self::leading) first.
    pub fn batched(self, count: usize) -> Self {
        Self(self.0.batched(narrow(count)))
    }

    /// The stride from one matrix of a batch to the next. Call [`batched`](Self::batched) first.
    pub fn batch_stride(self, stride: usize) -> Self {
        Self(kernels::Matrix { batch_stride: stride as u64, ..self.0 })
    }

    /// Its address is only known to be a multiple of this many bytes. The fastest kernels need 16, and more is no use.
    pub fn alignment(self, bytes: usize) -> Self {
        Self(kernels::Matrix { alignment: kernels::alignment_of(bytes as u64, 16), ..self.0 })
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        use DType::*;
        let mut all = [E4M3, E5M2, F16, BF16, F32, F64, I8, U8, I32].into_iter();
        all.find(|dtype| dtype.inner() == self.0.dtype).expect("a matrix is made from a public type")
    }

    /// The rows of one matrix.
    pub fn rows(&self) -> usize {
        self.0.rows as usize
    }

    /// The columns of one matrix.
    pub fn columns(&self) -> usize {
        self.0.columns as usize
    }

    /// The least size of a buffer that holds it.
    pub fn bytes(&self) -> u64 {
        self.0.bytes()
    }
}
