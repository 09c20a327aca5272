//! What the library's problems have in common.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use warploom::cuda::{self, Activation, Choice, DType, Error, Library, RawBuffer};

/// An operation with its sizes, types and options, and without its data.
#[pyclass(frozen, module = "warploom._native")]
pub struct Problem(pub Box<dyn AnyProblem>);

/// The library's methods, which are generic, for a problem whose type Python chooses.
#[expect(unsafe_code, reason = "the library runs on raw addresses")]
pub trait AnyProblem: Send + Sync {
    fn prepare(&self, library: &Library) -> Result<Choice, Error>;

    fn tune(&self, library: &Library) -> Result<Choice, Error>;

    /// Tunes only if there is no result yet.
    fn prepare_tuned(&self, library: &Library) -> Result<Choice, Error> {
        let choice = self.prepare(library)?;
        if choice.is_tuned() { Ok(choice) } else { self.tune(library) }
    }

    /// Prepares the same problem for each M of `rows`. A grouped product has no single M, and prepares nothing.
    fn prepare_rows(&self, _library: &Library, _rows: &[usize], _tunes: bool) -> Result<(), Error> {
        Ok(())
    }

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

/// A description from which the same problem can be made for any M.
pub trait Resizable: Send + Sync + Sized + 'static {
    type Problem: cuda::Problem + Send + Sync;

    fn problem(&self) -> Self::Problem;

    fn with_rows(&self, rows: usize) -> Self;
}

struct AnyRows<R>(R);

impl Problem {
    pub fn resizable(description: impl Resizable) -> Self {
        Self(Box::new(AnyRows(description)))
    }
}

#[expect(unsafe_code, reason = "the library runs on raw addresses")]
impl<R: Resizable> AnyProblem for AnyRows<R> {
    fn prepare(&self, library: &Library) -> Result<Choice, Error> {
        library.prepare(&self.0.problem())
    }

    fn tune(&self, library: &Library) -> Result<Choice, Error> {
        library.tune(&self.0.problem())
    }

    fn prepare_rows(&self, library: &Library, rows: &[usize], tunes: bool) -> Result<(), Error> {
        let problems = || rows.iter().map(|&count| self.0.with_rows(count).problem());
        if tunes {
            problems().try_for_each(|problem| problem.prepare_tuned(library).map(drop))?;
        }
        library.prepare_all(problems())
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
        unsafe { self.0.problem().run(library, stream, inputs, output, workspace) }
    }
}

/// The choice that `name` spells, or an error that lists them all.
pub fn named<T: Copy>(what: &str, name: &str, choices: &[(&str, T)]) -> PyResult<T> {
    choices.iter().find(|choice| choice.0 == name).map(|choice| choice.1).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|choice| choice.0).collect();
        PyValueError::new_err(format!("{what} is {name:?}, but must be one of {}", names.join(", ")))
    })
}

/// By PyTorch's names.
const DTYPES: [(&str, DType); 11] = [
    ("bfloat16", DType::BF16),
    ("float16", DType::F16),
    ("float32", DType::F32),
    ("float64", DType::F64),
    ("float8_e4m3fn", DType::E4M3),
    ("float8_e5m2", DType::E5M2),
    ("int8", DType::I8),
    ("int32", DType::I32),
    ("uint8", DType::U8),
    ("float8_e8m0fnu", DType::U8),
    ("float4_e2m1fn_x2", DType::U8),
];

pub fn dtype(name: &str) -> PyResult<DType> {
    named("a tensor's type", name, &DTYPES)
}

pub fn name_of(dtype: DType) -> &'static str {
    DTYPES.iter().find(|known| known.1 == dtype).expect("Python's problems have only Python's types").0
}

pub fn activation(name: &str) -> PyResult<Activation> {
    use Activation::*;
    named("`activation`", name, &[("relu", Relu), ("gelu", Gelu), ("gelu_tanh", GeluTanh), ("silu", Silu)])
}

/// Applies a builder's method if there is a value for it.
pub fn with<P, T>(problem: P, value: Option<PyResult<T>>, set: impl FnOnce(P, T) -> P) -> PyResult<P> {
    Ok(match value {
        Some(value) => set(problem, value?),
        None => problem,
    })
}
