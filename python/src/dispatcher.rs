//! Tells when a call can go around PyTorch's dispatcher, which takes longer than all the rest of a warm call.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple, PyType};

/// All that makes the dispatcher do more for an operator than call its function.
#[pyclass(frozen, module = "warploom._native")]
pub struct Dispatcher(Signs);

/// `_Signs` in `warploom.torch._operator`, which says what each is.
#[derive(FromPyObject)]
struct Signs {
    modes: Vec<Py<PyAny>>,
    tensor_types: Vec<Py<PyType>>,
    value_types: Vec<Py<PyType>>,
    is_grad_enabled: Py<PyAny>,
    is_autocast_enabled: Py<PyAny>,
    autocast_sources: Py<PyAny>,
}

/// What holds in this thread during one call.
struct State<'py> {
    records_gradients: bool,
    /// The types that autocast would convert, if it is on.
    cast_types: Option<Bound<'py, PyAny>>,
}

#[pymethods]
impl Dispatcher {
    #[new]
    fn new(signs: Signs) -> Self {
        Self(signs)
    }

    /// It is needed for anything that is in doubt, so that it is the one to raise errors.
    #[pyo3(signature = (args, kwargs, /))]
    fn is_needed(&self, args: &Bound<'_, PyTuple>, kwargs: &Bound<'_, PyDict>) -> bool {
        !self.is_plain_call(args, kwargs).unwrap_or(false)
    }
}

impl Dispatcher {
    fn is_plain_call(&self, args: &Bound<'_, PyTuple>, kwargs: &Bound<'_, PyDict>) -> PyResult<bool> {
        let (signs, py) = (&self.0, args.py());
        let holds = |question: &Py<PyAny>| question.bind(py).call0()?.is_truthy();
        // Modes come first, since one would also see each question that a tensor is asked.
        for mode in &signs.modes {
            if holds(mode)? {
                return Ok(false);
            }
        }
        let cast_types = holds(&signs.is_autocast_enabled)?.then(|| signs.autocast_sources.bind(py).call0());
        let state = State { records_gradients: holds(&signs.is_grad_enabled)?, cast_types: cast_types.transpose()? };
        self.are_plain(args.iter().chain(kwargs.iter().map(|(_, value)| value)), &state)
    }

    fn are_plain<'py>(&self, values: impl Iterator<Item = Bound<'py, PyAny>>, state: &State<'py>) -> PyResult<bool> {
        for value in values {
            let is_plain = if let Ok(list) = value.cast_exact::<PyList>() {
                self.are_plain_items(list.iter(), state)?
            } else if let Ok(tuple) = value.cast_exact::<PyTuple>() {
                self.are_plain_items(tuple.iter(), state)?
            } else {
                self.are_plain_items([value].into_iter(), state)?
            };
            if !is_plain {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn are_plain_items<'py>(
        &self,
        items: impl Iterator<Item = Bound<'py, PyAny>>,
        state: &State<'py>,
    ) -> PyResult<bool> {
        for item in items {
            let is_plain = match is_of_type(&item, &self.0.tensor_types) {
                true => is_plain_tensor(&item, state)?,
                false => is_of_type(&item, &self.0.value_types),
            };
            if !is_plain {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// Only exact types count, as a subclass may override anything.
fn is_of_type(value: &Bound<'_, PyAny>, types: &[Py<PyType>]) -> bool {
    types.iter().any(|ty| ty.as_ptr() == value.get_type_ptr().cast())
}

fn is_plain_tensor<'py>(tensor: &Bound<'py, PyAny>, state: &State<'py>) -> PyResult<bool> {
    let py = tensor.py();
    if state.records_gradients && tensor.getattr(intern!(py, "requires_grad"))?.is_truthy()? {
        return Ok(false);
    }
    if let Some(types) = &state.cast_types
        && types.contains(tensor.getattr(intern!(py, "dtype"))?)?
    {
        return Ok(false);
    }
    // Meta tensors, lazy zeros and the wrappers of `torch.func` have no address. A negated view has the wrong values at its.
    let has_address = tensor.call_method0(intern!(py, "data_ptr"))?.is_truthy()?;
    Ok(has_address && !tensor.call_method0(intern!(py, "is_neg"))?.is_truthy()?)
}
