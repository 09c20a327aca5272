use smallvec::SmallVec;
use warploom_kernels::{self as kernels, linear};

use super::cudarc::driver::CudaStream;
use super::{
    Activation, Error, ErrorKind, GpuWeights, Input, Library, Matrix, Output, Problem, Propagation, WeightType, sealed,
};

/// A product with low-bit weights: `y = activation(x_scale * x * dequantize(w)ᵀ + bias)`.
///
/// Its inputs are `x`, then the weights' [buffers](GpuWeights::inputs), and then those of `bias` and `x_scale` that were
/// set here. Its output is `y`. Problems that differ only in M share their kernels where they share a tiling.
///
/// ```no_run
/// use warploom::cuda::{self, Checkpoint, DType, Library, Linear, Matrix};
///
/// let context = cuda::open(0)?;
/// let (library, stream) = (Library::new(&context)?, context.default_stream());
/// let weights = Checkpoint::open("model")?.load("model.layers.0.mlp.down_proj")?.upload(&stream)?;
///
/// let (m, [_, n, k]) = (16, weights.ty().shape());
/// let layer = Linear::new(Matrix::new(DType::F16, m, k), weights.ty(), Matrix::new(DType::F16, m, n));
/// let (x, mut y) = (stream.alloc_zeros::<u16>(m * k)?, stream.alloc_zeros::<u16>(m * n)?);
/// library.linear(&stream, &layer, &x, &weights, &mut y)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Linear(linear::Linear);

/// The type in which the products of a [`Linear`] are added up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Accumulator {
    /// For any activations.
    #[default]
    F32,
    /// For f16 and 8-bit activations. Sums beyond 65504 overflow.
    F16,
    /// For i8 activations, and integer weights that fit in i8 and have at most one scale in a row.
    I32,
}

impl Linear {
    /// `x` is `[M, K]` of f16, bf16, f32, i8, e4m3 or e5m2, and `y` is `[M, N]`. Any bias of the weights is added.
    pub fn new(x: Matrix, weights: &WeightType, y: Matrix) -> Self {
        let bias =
            weights.has_bias.then(|| kernels::Matrix::new(kernels::DType::F32, 1, weights.inner.shape.rows as u32));
        Self(linear::Linear { bias, ..linear::Linear::new(x.0, weights.inner.clone(), y.0) })
    }

    /// Adds a bias of `[1, N]` to weights that have none.
    pub fn bias(self, bias: Matrix) -> Self {
        Self(linear::Linear { bias: Some(bias.0), ..self.0 })
    }

    /// Scales `x`: `[1, 1]` for the tensor, or `[M, 1]` for rows.
    pub fn x_scale(self, scale: Matrix) -> Self {
        Self(linear::Linear { x_scale: Some(scale.0), ..self.0 })
    }

    /// Applies a function last, before the cast.
    pub fn activation(self, activation: Activation) -> Self {
        Self(linear::Linear { activation: activation.inner(), ..self.0 })
    }

    /// The type of the sums.
    pub fn accumulator(self, accumulator: Accumulator) -> Self {
        let accumulator = match accumulator {
            Accumulator::F32 => linear::Accumulator::F32,
            Accumulator::F16 => linear::Accumulator::F16,
            Accumulator::I32 => linear::Accumulator::I32,
        };
        Self(linear::Linear { accumulator, ..self.0 })
    }

    /// Whether f32 activations go to the tensor cores as three bf16 each, which keeps their accuracy. Off by default, and
    /// they are then multiplied by plain FMA. It needs codes that bf16 holds, in groups of a multiple of 64.
    pub fn split_f32(self, splits_f32: bool) -> Self {
        Self(linear::Linear { splits_f32, ..self.0 })
    }

    /// Has a first kernel arrange `x` for the tensor cores. The default is none.
    pub fn x_layout(self, layout: Propagation) -> Self {
        Self(linear::Linear { x_layout: layout.inner(), ..self.0 })
    }
}

impl Problem for Linear {}

impl sealed::Problem for Linear {
    type Operation = linear::Linear;

    fn operation(&self) -> &linear::Linear {
        &self.0
    }
}

impl Library {
    /// [`run`](Self::run) for a [`Linear`] with no inputs but `x` and the weights.
    ///
    /// # Errors
    ///
    /// As for [`run`](Self::run), or the problem was made for weights of another type.
    pub fn linear(
        &self,
        stream: &CudaStream,
        problem: &Linear,
        x: &impl Input,
        weights: &GpuWeights,
        y: &mut impl Output,
    ) -> Result<(), Error> {
        if problem.0.weights != weights.ty().inner {
            let message = "the problem was made for weights of another type; make it from the `ty()` of these";
            return Err(Error::new(ErrorKind::Argument, message));
        }
        let inputs: SmallVec<[&dyn Input; 8]> = [x as &dyn Input].into_iter().chain(weights.inputs()).collect();
        self.run(stream, problem, &inputs, &mut [y])
    }
}
