//! What the library's problems have in common, and dense matmul.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use warploom::cuda::{self, Activation, Choice, DType, Error, Library, Matmul, Matrix, Precision, RawBuffer};

/// An operation with its sizes, types and options, and without its data.
#[pyclass(frozen, module = "warploom._native")]
pub struct Problem(pub Box<dyn AnyProblem>);

/// The library's methods, which are generic, for a problem whose type Python chooses.
#[expect(unsafe_code, reason = "the library runs on raw addresses")]
pub trait AnyProblem: Send + Sync {
    fn prepare(&self, library: &Library) -> Result<Choice, Error>;

    fn tune(&self, library: &Library) -> Result<Choice, Error>;

    /// # Safety
    ///
    /// As for [`Library::run_raw`].
    unsafe fn run(
        &self,
        library: &Library,
        stream: usize,
        inputs: &[RawBuffer],
        output: RawBuffer,
        workspace: RawBuffer,
    ) -> Result<(), Error>;
}

#[expect(unsafe_code, reason = "the library runs on raw addresses")]
impl<P: cuda::Problem + Send + Sync> AnyProblem for P {
    fn prepare(&self, library: &Library) -> Result<Choice, Error> {
        library.prepare(self)
    }

    fn tune(&self, library: &Library) -> Result<Choice, Error> {
        library.tune(self)
    }

    unsafe fn run(
        &self,
        library: &Library,
        stream: usize,
        inputs: &[RawBuffer],
        output: RawBuffer,
        workspace: RawBuffer,
    ) -> Result<(), Error> {
        // SAFETY: passed on to the caller.
        unsafe { library.run_raw(stream, self, inputs, &[output], Some(workspace)) }
    }
}

/// `Layout` in `warploom.torch._operands`.
#[derive(FromPyObject)]
pub struct Layout {
    dtype: String,
    batches: usize,
    rows: usize,
    columns: usize,
    batch_stride: usize,
    leading: usize,
    column_major: bool,
    alignment: usize,
}

impl Layout {
    pub fn matrix(&self) -> PyResult<Matrix> {
        let dtype = dtype(&self.dtype)?;
        let matrix = match self.column_major {
            true => Matrix::new(dtype, self.columns, self.rows).transposed(),
            false => Matrix::new(dtype, self.rows, self.columns),
        };
        let matrix = matrix.leading(self.leading).alignment(self.alignment);
        Ok(if self.batches == 1 { matrix } else { matrix.batched(self.batches).batch_stride(self.batch_stride) })
    }
}

/// The choice that `name` spells, or an error that lists them all.
pub fn named<T: Copy>(what: &str, name: &str, choices: &[(&str, T)]) -> PyResult<T> {
    choices.iter().find(|choice| choice.0 == name).map(|choice| choice.1).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|choice| choice.0).collect();
        PyValueError::new_err(format!("{what} is {name:?}, but must be one of {}", names.join(", ")))
    })
}

pub fn dtype(name: &str) -> PyResult<DType> {
    use DType::*;
    let floats = [("bfloat16", BF16), ("float16", F16), ("float32", F32), ("float64", F64)];
    let others = [("float8_e4m3fn", E4M3), ("float8_e5m2", E5M2), ("int8", I8), ("int32", I32)];
    let bytes = [("uint8", U8), ("float8_e8m0fnu", U8), ("float4_e2m1fn_x2", U8)];
    named("a tensor's type", name, &[&floats[..], &others, &bytes].concat())
}

pub fn activation(name: &str) -> PyResult<Activation> {
    use Activation::*;
    named("`activation`", name, &[("relu", Relu), ("gelu", Gelu), ("gelu_tanh", GeluTanh), ("silu", Silu)])
}

fn precision(name: &str) -> PyResult<Precision> {
    use Precision::*;
    let choices = [("exact", Exact), ("tf32", Tf32), ("tf32x3", Tf32x3), ("bf16x3", Bf16x3), ("bf16x6", Bf16x6)];
    named("`precision`", name, &choices)
}

/// Applies a builder's method if there is a value for it.
pub fn with<P, T>(problem: P, value: Option<PyResult<T>>, set: impl FnOnce(P, T) -> P) -> PyResult<P> {
    Ok(match value {
        Some(value) => set(problem, value?),
        None => problem,
    })
}

#[pyfunction]
#[pyo3(signature = (
    *, a, b, y, a_scale, b_scale, bias, alpha, beta, activation, precision, fast_accumulation, batch_invariant
))]
#[expect(clippy::too_many_arguments, reason = "they are keywords in Python")]
pub fn matmul(
    a: Layout,
    b: Layout,
    y: Layout,
    a_scale: Option<Layout>,
    b_scale: Option<Layout>,
    bias: Option<Layout>,
    alpha: f64,
    beta: f64,
    activation: Option<&str>,
    precision: &str,
    fast_accumulation: bool,
    batch_invariant: bool,
) -> PyResult<Problem> {
    let mut problem = Matmul::new(a.matrix()?, b.matrix()?, y.matrix()?)
        .alpha(alpha)
        .beta(beta)
        .precision(self::precision(precision)?)
        .fast_accumulation(fast_accumulation)
        .batch_invariant(batch_invariant);
    problem = with(problem, a_scale.as_ref().map(Layout::matrix), Matmul::a_scale)?;
    problem = with(problem, b_scale.as_ref().map(Layout::matrix), Matmul::b_scale)?;
    problem = with(problem, bias.as_ref().map(Layout::matrix), Matmul::bias)?;
    Ok(Problem(Box::new(with(problem, activation.map(self::activation), Matmul::activation)?)))
}
