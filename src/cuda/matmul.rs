use std::sync::Arc;

use warploom_kernels::{dense, gemm};
use warploom_runtime::{self as runtime, External, InContext, Provider, Stream};

use super::cudarc::driver::CudaStream;
use super::{Choice, Error, Input, Library, LibraryBuilder, Matrix, Output, Problem, RawBuffer, sealed};

/// A dense product, or a batch of them: `y = activation(alpha * (a_scale * a) x (b_scale * b) + beta * bias)`.
///
/// Its inputs are `a` and `b`, then those of `a_scale`, `b_scale` and `bias` that it has. Its output is `y`. Shapes and
/// types are checked when it is first used.
///
/// ```
/// use warploom::cuda::{Activation, DType, Matmul, Matrix};
///
/// // A linear layer whose e4m3 weights have a scale for each output feature.
/// let (m, n, k) = (512, 4096, 1024);
/// let (x, weights) = (Matrix::new(DType::E4M3, m, k), Matrix::new(DType::E4M3, n, k));
/// let layer = Matmul::new(x, weights.transposed(), Matrix::new(DType::BF16, m, n))
///     .b_scale(Matrix::new(DType::F32, 1, n))
///     .bias(Matrix::new(DType::BF16, 1, n))
///     .activation(Activation::Gelu);
/// assert_eq!(layer.y().bytes(), 512 * 4096 * 2);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Matmul(dense::Matmul);

/// A function that is applied to each result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Activation {
    /// `max(x, 0)`.
    Relu,
    /// GELU, with the error function.
    Gelu,
    /// GELU's approximation with `tanh`.
    GeluTanh,
    /// `x * sigmoid(x)`.
    Silu,
}

/// How f32 operands are multiplied.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Precision {
    /// Plain FMA, with no tensor cores.
    #[default]
    Exact,
    /// On tensor cores, with 10 bits of each operand's fraction.
    Tf32,
    /// As three tf32 products.
    Tf32x3,
    /// As three bf16 products.
    Bf16x3,
    /// As six bf16 products.
    Bf16x6,
}

impl Activation {
    pub(super) fn inner(self) -> gemm::Activation {
        match self {
            Self::Relu => gemm::Activation::Relu,
            Self::Gelu => gemm::Activation::Gelu,
            Self::GeluTanh => gemm::Activation::GeluTanh,
            Self::Silu => gemm::Activation::Silu,
        }
    }
}

impl Matmul {
    /// `y = a x b`, where `a` is `[M, K]` and `b` is `[K, N]`. If `y` is a batch, each input is a batch of as many or
    /// one matrix for all. The sums are cast to the type of `y`.
    pub fn new(a: Matrix, b: Matrix, y: Matrix) -> Self {
        Self(dense::Matmul::new(a.0, b.0, y.0))
    }

    /// Adds a bias of `[1 or M, 1 or N]`. In [`Library::run_raw`] it may be `y` itself.
    pub fn bias(self, bias: Matrix) -> Self {
        Self(dense::Matmul { bias: Some(bias.0), ..self.0 })
    }

    /// The factor of the product. The default is 1.
    pub fn alpha(self, alpha: f64) -> Self {
        Self(dense::Matmul { alpha, ..self.0 })
    }

    /// The factor of the bias. The default is 1. With 0 the bias is still passed, but is not read.
    pub fn beta(self, beta: f64) -> Self {
        Self(dense::Matmul { beta, ..self.0 })
    }

    /// Scales `a`: `[1, 1]` for the tensor, `[M, 1]` for rows, or `[M, ceil(K / 128)]` for blocks of 1x128.
    pub fn a_scale(self, scale: Matrix) -> Self {
        Self(dense::Matmul { a_scale: Some(scale.0), ..self.0 })
    }

    /// Scales `b`: `[1, 1]` for the tensor, `[1, N]` for columns, or `[ceil(K / 128), ceil(N / 128)]` for blocks of
    /// 128x128.
    pub fn b_scale(self, scale: Matrix) -> Self {
        Self(dense::Matmul { b_scale: Some(scale.0), ..self.0 })
    }

    /// Applies a function last, before the cast.
    pub fn activation(self, activation: Activation) -> Self {
        Self(dense::Matmul { activation: activation.inner(), ..self.0 })
    }

    /// How f32 operands are multiplied.
    pub fn precision(self, precision: Precision) -> Self {
        let precision = match precision {
            Precision::Exact => gemm::Precision::Exact,
            Precision::Tf32 => gemm::Precision::Tf32,
            Precision::Tf32x3 => gemm::Precision::Tf32x3,
            Precision::Bf16x3 => gemm::Precision::Bf16x3,
            Precision::Bf16x6 => gemm::Precision::Bf16x6,
        };
        Self(dense::Matmul { precision, ..self.0 })
    }

    /// Whether tensor cores may sum products of 8-bit floats in less than f32, which on Hopper is faster. Off by default.
    pub fn fast_accumulation(self, fast: bool) -> Self {
        let accumulation = if fast { gemm::Accumulation::Fast } else { gemm::Accumulation::Exact };
        Self(dense::Matmul { accumulation, ..self.0 })
    }

    /// Whether a row of `y` must have the same bits whatever M is. Off by default, as thin products are then slower.
    pub fn batch_invariant(self, batch_invariant: bool) -> Self {
        Self(dense::Matmul { batch_invariant, ..self.0 })
    }

    /// The left factor.
    pub fn a(&self) -> Matrix {
        Matrix(self.0.a)
    }

    /// The right factor.
    pub fn b(&self) -> Matrix {
        Matrix(self.0.b)
    }

    /// The result.
    pub fn y(&self) -> Matrix {
        Matrix(self.0.y)
    }
}

impl Problem for Matmul {}

impl sealed::Problem for Matmul {
    type Operation = dense::Matmul;

    fn operation(&self) -> &dense::Matmul {
        &self.0
    }

    fn unread_input(&self) -> Option<usize> {
        let dense::Matmul { a_scale, b_scale, bias, beta, .. } = &self.0;
        (bias.is_some() && *beta == 0.0).then(|| 2 + a_scale.iter().chain(b_scale).count())
    }

    fn in_place(&self, inputs: &[RawBuffer], outputs: &[RawBuffer]) -> Option<dense::Matmul> {
        let (bias, y) = (inputs.last()?, outputs.first()?);
        let is_in_place = bias.0.address == y.0.address && self.0.can_be_in_place();
        is_in_place.then_some(dense::Matmul { in_place: true, ..self.0 })
    }
}

impl Library {
    /// [`run`](Self::run) for a product with no bias and no scales. For `bmm`, make its matrices
    /// [`batched`](Matrix::batched).
    ///
    /// # Errors
    ///
    /// As for [`run`](Self::run).
    pub fn mm(
        &self,
        stream: &CudaStream,
        problem: &Matmul,
        a: &impl Input,
        b: &impl Input,
        y: &mut impl Output,
    ) -> Result<(), Error> {
        self.run(stream, problem, &[a, b], &mut [y])
    }

    /// [`run`](Self::run) for a product with a [`bias`](Matmul::bias) and no scales.
    ///
    /// # Errors
    ///
    /// As for [`run`](Self::run).
    pub fn addmm(
        &self,
        stream: &CudaStream,
        problem: &Matmul,
        a: &impl Input,
        b: &impl Input,
        bias: &impl Input,
        y: &mut impl Output,
    ) -> Result<(), Error> {
        self.run(stream, problem, &[a, b, bias], &mut [y])
    }

    /// Like [`tune`](Self::tune), with `tilings` as further candidates.
    ///
    /// # Errors
    ///
    /// As for [`tune`](Self::tune), or a tiling is not legal for this problem or does not fit the GPU.
    pub fn tune_with(&self, problem: &Matmul, tilings: &[Tiling]) -> Result<Choice, Error> {
        let configs: Vec<_> = tilings.iter().map(|tiling| dense::Config::from(tiling.0)).collect();
        self.0.tune(&problem.0, &configs).map(Choice).map_err(Error::from_runtime)
    }
}

/// A way to cut up a [`Matmul`], for [`Library::tune_with`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Tiling(gemm::Tiling);

impl Tiling {
    /// A program takes a tile of `[M, N]` and steps through K, with this many warps and pipeline stages.
    pub fn new(tile: [u32; 3], warps: u32, stages: u32) -> Self {
        Self(gemm::Tiling::new(tile, warps, stages))
    }

    /// Cuts K into this many parts, which are then added up in a fixed order.
    pub fn split_k(self, splits: u32) -> Self {
        Self(gemm::Tiling { splits, ..self.0 })
    }

    /// Divides the tile's rows among a cluster of this many thread blocks.
    pub fn cluster(self, ctas: u32) -> Self {
        Self(gemm::Tiling { ctas, ..self.0 })
    }
}

/// A matmul of the caller's own, which tuning checks and times beside Warploom's kernels.
pub trait Candidate: Send + Sync + 'static {
    /// Whether it can solve a problem, options and all. Compare it with one that you build from its matrices.
    fn accepts(&self, problem: &Matmul) -> bool;

    /// Enqueues the work for a problem that it accepted, in a way that a graph can capture. `addresses` has those of the
    /// inputs that are read, and then that of `y`, which overlaps none of them.
    ///
    /// # Errors
    ///
    /// In tuning, an error only rules the candidate out.
    ///
    /// # Safety
    ///
    /// The addresses must be those of buffers that fit the problem, and that last until the work has run.
    unsafe fn enqueue(
        &self,
        stream: &CudaStream,
        problem: &Matmul,
        addresses: &[u64],
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>>;
}

impl LibraryBuilder {
    /// Adds a candidate to every tuning of a [`Matmul`]. Cached results know it by `name`.
    pub fn candidate(mut self, name: &str, candidate: impl Candidate) -> Self {
        let registered = Arc::new(Registered { name: name.into(), context: self.context.clone(), candidate });
        self.settings.providers.push(Provider::new(name.into(), move |&problem: &dense::Matmul| {
            // A candidate may write `y` before it reads the bias.
            let accepts = !problem.in_place && registered.candidate.accepts(&Matmul(problem));
            accepts.then(|| Arc::new(Offer(registered.clone(), Matmul(problem))) as Arc<dyn External>)
        }));
        self
    }
}

struct Registered<C> {
    name: String,
    context: InContext,
    candidate: C,
}

struct Offer<C>(Arc<Registered<C>>, Matmul);

impl<C: Candidate> External for Offer<C> {
    fn workspace_bytes(&self) -> u64 {
        0
    }

    unsafe fn enqueue(&self, stream: Stream, operands: &[u64], _workspace: u64) -> Result<(), runtime::Error> {
        let Registered { name, context, candidate } = &*self.0;
        // SAFETY: the caller promises the same of the stream and the addresses.
        let outcome =
            unsafe { candidate.enqueue(&context.context().wrap_borrowed_stream(stream.0 as _), &self.1, operands) };
        outcome.map_err(|cause| runtime::Error::External { name: name.clone(), cause: cause.to_string() })
    }
}
