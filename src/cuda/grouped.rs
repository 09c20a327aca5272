use warploom_kernels::grouped::{self, Gating, Grouped, Nibble, Scatter, Stack};
use warploom_kernels::{self as kernels, Operation, gemm};

use super::matrix::narrow;
use super::{DType, Error, Matrix, Problem, WeightType, sealed};

/// A product for a mixture of experts. The rows of `x` come in groups, each group has its own weights, and only the GPU
/// knows where the groups end. For the rows of group `g`:
///
/// ```text
/// y = ((x - x_offset) * x_scale) x ((w[g] - w_offset[g]) * w_scale[g]) + bias[g]
/// ```
///
/// Its inputs are `x`; `w`, or the [buffers](super::GpuWeights::inputs) of packed weights; those of `bias`, `w_scale`,
/// `w_offset`, `x_scale` and `x_offset` that were set here; `ends`; and those of `gather`, `scatter` and `row_weights` that
/// were set here. Its output is `y`.
///
/// `ends` has an `i32` for each group: the row that follows its last. Results past the last end are zeros. No contents of
/// `ends`, `gather` or `scatter` make a call reach outside its buffers.
///
/// ```no_run
/// use warploom::cuda::{self, DType, GroupedMatmul, Library, Matrix, Swiglu};
///
/// let context = cuda::open(0)?;
/// let (library, stream) = (Library::new(&context)?, context.default_stream());
/// let (experts, m, n, k) = (4, 100, 512, 256);
/// let matrix = |rows, columns| Matrix::new(DType::BF16, rows, columns);
/// let stack = matrix(2 * n, k).transposed().batched(experts);
/// let layer = GroupedMatmul::new(matrix(m, k), stack, matrix(m, n)).swiglu(Swiglu::HALVES);
///
/// let (x, w) = (stream.alloc_zeros::<u16>(m * k)?, stream.alloc_zeros::<u16>(experts * 2 * n * k)?);
/// let (ends, mut y) = (stream.clone_htod(&[7, 7, 60, 100])?, stream.alloc_zeros::<u16>(m * n)?);
/// library.run(&stream, &layer, &[&x, &w, &ends], &mut [&mut y])?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct GroupedMatmul(pub(super) Grouped);

/// The gated activation `silu(gate) * up`, and where its two sets of weights are. Each has its own scales and bias.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Swiglu(pub(super) grouped::Swiglu);

impl Swiglu {
    /// Two matrices of `[K, N]` for each group, the gate's first. The result has N columns.
    pub const SEPARATE: Self = Self(grouped::Swiglu::new(Gating::Separate));
    /// One matrix whose first N / 2 columns are the gate's. The result has N / 2.
    pub const HALVES: Self = Self(grouped::Swiglu::new(Gating::Halves));
    /// One matrix whose even columns are the gate's. The result has N / 2.
    pub const INTERLEAVED: Self = Self(grouped::Swiglu::new(Gating::Interleaved));

    /// gpt-oss's variant, whose limit is 7: `g * sigmoid(1.702 * g) * (u + 1)`, with `g = min(gate, limit)` and
    /// `u = clamp(up, -limit, limit)`.
    pub const fn clamped(self, limit: f32) -> Self {
        Self(self.0.clamped(limit))
    }
}

impl GroupedMatmul {
    /// `x` is `[M, K]`, `w` is a [batch](Matrix::batched) of `[K, N]` in either order, and `y` is row-major.
    ///
    /// `x` is f16, bf16, f32, i8, e4m3 or e5m2. `w` has the same type, or one of the last three.
    pub fn new(x: Matrix, w: Matrix, y: Matrix) -> Self {
        Self(Grouped::new(x.0, Stack::Plain(w.0), y.0))
    }

    /// `w` is a batch of `[ceil(K / 2), N]` bytes. Each has two weights in two's complement, that of the even K in its low
    /// half.
    pub fn int4(x: Matrix, w: Matrix, y: Matrix) -> Self {
        Self(Grouped::new(x.0, Stack::Nibbles(w.0, Nibble::Int4), y.0))
    }

    /// Like [`int4`](Self::int4), with E2M1 weights. Give their E8M0 scales as a [`w_scale`](Self::w_scale) of bytes.
    pub fn mxfp4(x: Matrix, w: Matrix, y: Matrix) -> Self {
        Self(Grouped::new(x.0, Stack::Nibbles(w.0, Nibble::E2M1), y.0))
    }

    /// For a stack of [`Weights`](super::Weights) in any format, with their scales, zeros and any bias. They are in the
    /// order that is cheapest to decode, so prefer this for low-bit weights.
    pub fn packed(x: Matrix, weights: &WeightType, y: Matrix) -> Self {
        let [matrices, n, _] = weights.shape();
        let bias = weights.has_bias.then(|| Matrix::new(DType::F32, 1, n).batched(matrices).0);
        Self(Grouped { bias, ..Grouped::new(x.0, Stack::Packed(weights.inner.clone()), y.0) })
    }

    /// Adds a bias of `[1, N]`, or a batch with one for each matrix, to weights that have none.
    pub fn bias(self, bias: Matrix) -> Self {
        Self(Grouped { bias: Some(bias.0), ..self.0 })
    }

    /// Scales `w`: `[1 or ceil(K / S), 1 or ceil(N / T)]`, or a batch with one for each matrix. S is a multiple of 32.
    /// It has a float type, or is E8M0 as [`DType::U8`]. A shape that leaves S or T in doubt needs a
    /// [`w_block`](Self::w_block).
    pub fn w_scale(self, scale: Matrix) -> Self {
        Self(Grouped { w_scale: Some(scale.0), ..self.0 })
    }

    /// The zero point of `w`, in any shape that [`w_scale`](Self::w_scale) takes.
    pub fn w_offset(self, offset: Matrix) -> Self {
        Self(Grouped { w_offset: Some(offset.0), ..self.0 })
    }

    /// Scales `x`: `[1 or its rows, 1 or ceil(K / S)]`, with S and the type as for [`w_scale`](Self::w_scale).
    pub fn x_scale(self, scale: Matrix) -> Self {
        Self(Grouped { x_scale: Some(scale.0), ..self.0 })
    }

    /// The zero point of `x`, in any shape that [`x_scale`](Self::x_scale) takes.
    pub fn x_offset(self, offset: Matrix) -> Self {
        Self(Grouped { x_offset: Some(offset.0), ..self.0 })
    }

    /// States S and T: each value of [`w_scale`](Self::w_scale) and [`w_offset`](Self::w_offset) covers `along_k` by
    /// `along_n` weights. Two scales over a K of 192, say, could otherwise cover 96 or 128, and are refused.
    pub fn w_block(self, along_k: usize, along_n: usize) -> Self {
        Self(Grouped { w_block: Some([along_k, along_n].map(narrow)), ..self.0 })
    }

    /// Likewise states S for [`x_scale`](Self::x_scale) and [`x_offset`](Self::x_offset).
    pub fn x_block(self, along_k: usize) -> Self {
        Self(Grouped { x_block: Some(narrow(along_k)), ..self.0 })
    }

    /// Applies a gated activation, after the bias.
    pub fn swiglu(self, swiglu: Swiglu) -> Self {
        Self(Grouped { swiglu: Some(swiglu.0), ..self.0 })
    }

    /// Multiplies `x[gather[i]]` for each of `rows` indices of `i32`, which are what `ends` then divides. An index outside
    /// `x` reads zeros.
    pub fn gather(self, rows: usize) -> Self {
        Self(Grouped { gathers: true, rows: narrow(rows), ..self.0 })
    }

    /// Stores result `i` in `y[scatter[i]]`, and leaves the other rows as they are. The indices are `i32`, and must differ.
    /// One outside `y` drops its result.
    pub fn scatter(self) -> Self {
        Self(Grouped { scatter: Some(Scatter::Store), ..self.0 })
    }

    /// Like [`scatter`](Self::scatter), but each row of `y` becomes the sum of all results that name it. A small kernel
    /// clears `y` first. The sums are made atomically in its type, so their last bits vary from call to call.
    pub fn scatter_sum(self) -> Self {
        Self(Grouped { scatter: Some(Scatter::Sum), ..self.0 })
    }

    /// Multiplies result `i` last by `row_weights[i]`, a vector of this float type.
    pub fn row_weights(self, dtype: DType) -> Self {
        Self(Grouped { row_weights: Some(dtype.inner()), ..self.0 })
    }

    /// Whether tensor cores may sum products of 8-bit floats in less than f32, which on Hopper is faster. Off by default.
    pub fn fast_accumulation(self, fast: bool) -> Self {
        let accumulation = if fast { gemm::Accumulation::Fast } else { gemm::Accumulation::Exact };
        Self(Grouped { accumulation, ..self.0 })
    }

    /// Checks the problem with no GPU, and those of `ends`, `gather` and `scatter` that the host has.
    ///
    /// # Errors
    ///
    /// The problem is invalid, an end is out of order or past the rows, or an index is neither a row nor -1.
    pub fn check(&self, ends: Option<&[i32]>, gather: Option<&[i32]>, scatter: Option<&[i32]>) -> Result<(), Error> {
        let check = || -> Result<(), kernels::Error> {
            self.0.validate()?;
            let given = ["ends", "gather", "scatter"].into_iter().zip([ends, gather, scatter]);
            given
                .filter_map(|(name, values)| Some((name, values?)))
                .try_for_each(|it| self.0.check_contents(it.0, it.1))
        };
        check().map_err(Error::from_problem)
    }
}

impl Problem for GroupedMatmul {}

impl sealed::Problem for GroupedMatmul {
    type Operation = Grouped;

    fn operation(&self) -> &Grouped {
        &self.0
    }
}
