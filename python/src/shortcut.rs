//! The usual calls of `matmul` and `linear`, from the tensors to the launch, with no Python in between.
//!
//! A call is declined, before it has had any effect, if a tensor must be copied, is not on the current GPU, or is wrong in
//! any way. The operator's own code then makes the call, or says what is wrong with it.

use cudarc::driver::result::stream::is_capturing;
use cudarc::driver::sys::{CUstream, CUstreamCaptureStatus};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};
use smallvec::SmallVec;
use warploom::cuda::{self, DType, ErrorKind, RawBuffer};

use crate::layout::{Dimension, Layout};
use crate::library::{Library, exception};
use crate::linear::{self, LowBit, WeightType};
use crate::matmul::{self, Dense};
use crate::problem::{Resizable, dtype};

/// The library's own workspace saves an allocation, and the second launch of a product that splits K. It is kept for each
/// stream outside PyTorch's allocator, so it serves only calls that need little. Those that need more take longer anyway.
const MAX_KEPT_WORKSPACE: u64 = 8 << 20;

type Object<'py> = Bound<'py, PyAny>;
type Dimensions = SmallVec<[Dimension; 4]>;
type Buffers = SmallVec<[RawBuffer; 8]>;

#[pyclass(frozen, module = "warploom._native")]
pub struct Shortcut {
    host: Host,
    dtypes: Vec<(Py<PyAny>, DType)>,
}

/// `_Host` in `warploom.torch._device`, which says what each is.
#[derive(FromPyObject)]
struct Host {
    gpus: Py<PyDict>,
    dtypes: Vec<(String, Py<PyAny>)>,
    has_more_to_do: Py<PyAny>,
    current_device: Py<PyAny>,
    current_stream: Py<PyAny>,
    empty_strided: Py<PyAny>,
}

#[pymethods]
impl Shortcut {
    #[new]
    fn new(py: Python<'_>, host: Host) -> Self {
        let known = |(name, object): &(String, Py<PyAny>)| Some((object.clone_ref(py), dtype(name).ok()?));
        Self { dtypes: host.dtypes.iter().filter_map(known).collect(), host }
    }

    /// The result, or None if the call is declined.
    #[pyo3(signature = (a, b, a_scale, b_scale, bias, out, out_dtype, options, /))]
    #[expect(clippy::too_many_arguments, reason = "they are those of the operator")]
    fn matmul<'py>(
        &self,
        a: &Object<'py>,
        b: &Object<'py>,
        a_scale: Option<&Object<'py>>,
        b_scale: Option<&Object<'py>>,
        bias: Option<&Object<'py>>,
        out: Option<&Object<'py>>,
        out_dtype: Option<&Object<'py>>,
        options: matmul::Keywords,
    ) -> PyResult<Option<Object<'py>>> {
        let describe = |call: &mut Call<'_, 'py>| {
            let (a, b) = (call.read(a)?, call.read(b)?);
            let shape = product_shape(&a.dimensions, &b.dimensions)?;
            let y = call.result(&shape, &a, out, out_dtype)?;
            let dense = Dense {
                a: call.take(&a, &a.dimensions)?,
                b: call.take(&b, &b.dimensions)?,
                a_scale: call.take_optional(a_scale, |scale| Some(as_matrix(scale, Vector::Column)))?,
                b_scale: call.take_optional(b_scale, |scale| Some(as_matrix(scale, Vector::Row)))?,
                bias: call.take_optional(bias, |bias| Some(as_matrix(bias, Vector::Row)))?,
                y: Layout::of(y.dtype, &y.dimensions, y.address)?,
                options: matmul::Options::parse(options).ok()?,
            };
            Some((dense.problem(), y.buffer(dense.y), y.object))
        };
        self.run(a.py(), describe)
    }

    /// The result, or None if the call is declined.
    #[pyo3(signature = (x, packed, weights, x_scale, out, out_dtype, options, /))]
    #[expect(clippy::too_many_arguments, reason = "they are those of the operator")]
    fn linear<'py>(
        &self,
        x: &Object<'py>,
        packed: &Object<'py>,
        weights: &WeightType,
        x_scale: Option<&Object<'py>>,
        out: Option<&Object<'py>>,
        out_dtype: Option<&Object<'py>>,
        options: linear::Keywords,
    ) -> PyResult<Option<Object<'py>>> {
        let describe = |call: &mut Call<'_, 'py>| {
            let (x, [_, features, _]) = (call.read(x)?, weights.0.shape());
            let (_, tokens) = x.dimensions.split_last()?;
            let shape: SmallVec<[usize; 4]> = tokens.iter().map(|dimension| dimension.size).chain([features]).collect();
            let y = call.result(&shape, &x, out, out_dtype)?;
            let x = call.take(&x, &as_rows(&x.dimensions)?)?;
            packed.cast::<PyList>().ok()?.iter().try_for_each(|buffer| call.take_bytes(&buffer))?;
            let as_column = |scale: &[Dimension]| Some(as_matrix(&[Dimension::merged(scale)?], Vector::Column));
            let low_bit = LowBit {
                x,
                weights: weights.0.clone(),
                x_scale: call.take_optional(x_scale, as_column)?,
                y: Layout::of(y.dtype, &as_rows(&y.dimensions)?, y.address)?,
                options: linear::Options::parse(options).ok()?,
            };
            Some((low_bit.problem(), y.buffer(low_bit.y), y.object))
        };
        self.run(x.py(), describe)
    }
}

impl Shortcut {
    /// `describe` takes the inputs in order, and gives the problem, the memory of the result, and its tensor.
    fn run<'py, P: cuda::Problem + Sync>(
        &self,
        py: Python<'py>,
        describe: impl FnOnce(&mut Call<'_, 'py>) -> Option<(P, RawBuffer, Object<'py>)>,
    ) -> PyResult<Option<Object<'py>>> {
        let (host, gpus) = (&self.host, self.host.gpus.bind(py));
        // Asking for the current GPU before any has been used would start CUDA.
        if gpus.is_empty() || host.has_more_to_do.bind(py).call0()?.is_truthy()? {
            return Ok(None);
        }
        let ordinal = host.current_device.bind(py).call0()?;
        let Some(gpu) = gpus.get_item(&ordinal)? else { return Ok(None) };
        let (device, library): (Object<'py>, Bound<'py, Library>) = gpu.extract()?;
        let mut call = Call { shortcut: self, device, inputs: Buffers::new() };
        let Some((problem, output, y)) = describe(&mut call) else { return Ok(None) };

        let stream = host.current_stream.bind(py).call1((ordinal,))?.extract()?;
        let launch = Launch { library: &library.get().0, stream, problem: &problem, inputs: &call.inputs, output };
        match py.detach(|| launch.in_kept_workspace()).map_err(exception)? {
            Attempt::Launched => {}
            Attempt::Invalid => return Ok(None),
            Attempt::NeedsWorkspace(bytes) => {
                let (_tensor, workspace) = self.allocate_bytes(py, bytes)?;
                py.detach(|| launch.enqueue(Some(workspace))).map_err(exception)?;
            }
        }
        Ok(Some(y))
    }

    fn allocate_bytes<'py>(&self, py: Python<'py>, bytes: u64) -> PyResult<(Object<'py>, RawBuffer)> {
        let byte = self.dtypes.iter().find(|(_, dtype)| *dtype == DType::I8).map(|(object, _)| object);
        let tensor = self.host.empty_strided.bind(py).call1(((bytes,), (1,), byte))?;
        let buffer = RawBuffer::new(address_of(&tensor)?, bytes);
        Ok((tensor, buffer))
    }
}

/// Each of its methods gives None to decline the call.
struct Call<'a, 'py> {
    shortcut: &'a Shortcut,
    /// The current GPU, as a `torch.device`.
    device: Object<'py>,
    inputs: Buffers,
}

struct Tensor<'py> {
    object: Object<'py>,
    torch_dtype: Object<'py>,
    dtype: DType,
    dimensions: Dimensions,
    address: u64,
}

impl Tensor<'_> {
    /// PyTorch keeps a tensor's elements within its storage.
    fn buffer(&self, layout: Layout) -> RawBuffer {
        RawBuffer::new(self.address, layout.matrix().bytes())
    }
}

impl<'py> Call<'_, 'py> {
    /// A tensor with no address is empty, or its storage has been freed.
    fn address_on_gpu(&self, tensor: &Object<'py>) -> Option<u64> {
        let is_here = tensor.getattr(intern!(tensor.py(), "device")).ok()?.eq(&self.device).ok()?;
        address_of(tensor).ok().filter(|&address| is_here && address != 0)
    }

    fn dtype(&self, torch_dtype: &Object<'py>) -> Option<DType> {
        self.shortcut.dtypes.iter().find(|(known, _)| torch_dtype.is(known)).map(|&(_, dtype)| dtype)
    }

    fn read(&self, tensor: &Object<'py>) -> Option<Tensor<'py>> {
        let (py, address) = (tensor.py(), self.address_on_gpu(tensor)?);
        let torch_dtype = tensor.getattr(intern!(py, "dtype")).ok()?;
        let shape = tensor.getattr(intern!(py, "shape")).ok()?.cast_into::<PyTuple>().ok()?;
        let strides = tensor.call_method0(intern!(py, "stride")).ok()?.cast_into::<PyTuple>().ok()?;
        let mut dimensions = Dimensions::new();
        for (size, stride) in shape.iter_borrowed().zip(strides.iter_borrowed()) {
            dimensions.push(Dimension { size: size.extract().ok()?, stride: stride.extract().ok()? });
        }
        Some(Tensor { object: tensor.clone(), dtype: self.dtype(&torch_dtype)?, torch_dtype, dimensions, address })
    }

    /// Makes the tensor the next input, seen with these dimensions.
    fn take(&mut self, tensor: &Tensor<'py>, dimensions: &[Dimension]) -> Option<Layout> {
        let layout = Layout::of(tensor.dtype, dimensions, tensor.address)?;
        self.inputs.push(tensor.buffer(layout));
        Some(layout)
    }

    fn take_optional(
        &mut self,
        tensor: Option<&Object<'py>>,
        view: impl FnOnce(&[Dimension]) -> Option<Dimensions>,
    ) -> Option<Option<Layout>> {
        let Some(tensor) = tensor else { return Some(None) };
        let tensor = self.read(tensor)?;
        self.take(&tensor, &view(&tensor.dimensions)?).map(Some)
    }

    fn take_bytes(&mut self, tensor: &Object<'py>) -> Option<()> {
        let (py, address) = (tensor.py(), self.address_on_gpu(tensor)?);
        let is_contiguous = tensor.call_method0(intern!(py, "is_contiguous")).ok()?.is_truthy().ok()?;
        let bytes = tensor.getattr(intern!(py, "nbytes")).ok()?.extract().ok()?;
        is_contiguous.then(|| self.inputs.push(RawBuffer::new(address, bytes)))
    }

    /// `out`, or else a new tensor of `out_dtype`, or else one of the type of `like`.
    fn result(
        &self,
        shape: &[usize],
        like: &Tensor<'py>,
        out: Option<&Object<'py>>,
        out_dtype: Option<&Object<'py>>,
    ) -> Option<Tensor<'py>> {
        if let Some(out) = out {
            let out = self.read(out)?;
            let has_shape = out.dimensions.iter().map(|dimension| &dimension.size).eq(shape);
            return (has_shape && out_dtype.is_none_or(|wanted| wanted.is(&out.torch_dtype))).then_some(out);
        }
        let (py, torch_dtype) = (self.device.py(), out_dtype.unwrap_or(&like.torch_dtype).clone());
        let (dtype, dimensions) = (self.dtype(&torch_dtype)?, contiguous(shape)?);
        let strides = PyTuple::new(py, dimensions.iter().map(|dimension| dimension.stride)).ok()?;
        let arguments = (PyTuple::new(py, shape).ok()?, strides, &torch_dtype);
        let object = self.shortcut.host.empty_strided.bind(py).call1(arguments).ok()?;
        Some(Tensor { address: address_of(&object).ok()?, object, torch_dtype, dtype, dimensions })
    }
}

fn address_of(tensor: &Object<'_>) -> PyResult<u64> {
    tensor.call_method0(intern!(tensor.py(), "data_ptr"))?.extract()
}

/// With the strides that PyTorch gives a new tensor.
fn contiguous(shape: &[usize]) -> Option<Dimensions> {
    let (mut dimensions, mut stride) = (Dimensions::new(), 1usize);
    for &size in shape.iter().rev() {
        dimensions.insert(0, Dimension { size, stride });
        stride = stride.checked_mul(size.max(1))?;
    }
    Some(dimensions)
}

/// The library checks that the sizes go together.
fn product_shape(a: &[Dimension], b: &[Dimension]) -> Option<SmallVec<[usize; 3]>> {
    let ([a_batch @ .., rows, _], [b_batch @ .., _, columns]) = (a, b) else { return None };
    let batches = a_batch.iter().chain(b_batch).map(|batch| batch.size).max();
    Some(batches.into_iter().chain([rows.size, columns.size]).collect())
}

/// What a vector stands for.
enum Vector {
    Row,
    Column,
}

fn as_matrix(dimensions: &[Dimension], vector: Vector) -> Dimensions {
    match (dimensions, vector) {
        ([], _) => Dimensions::from_slice(&[Dimension::SINGLE; 2]),
        (&[only], Vector::Row) => Dimensions::from_slice(&[Dimension::SINGLE, only]),
        (&[only], Vector::Column) => Dimensions::from_slice(&[only, Dimension::SINGLE]),
        _ => Dimensions::from_slice(dimensions),
    }
}

/// All dimensions but the last as one.
fn as_rows(dimensions: &[Dimension]) -> Option<[Dimension; 2]> {
    let (&columns, rows) = dimensions.split_last()?;
    Some([Dimension::merged(rows)?, columns])
}

struct Launch<'a, P> {
    library: &'a cuda::Library,
    stream: usize,
    problem: &'a P,
    inputs: &'a [RawBuffer],
    output: RawBuffer,
}

enum Attempt {
    Launched,
    Invalid,
    NeedsWorkspace(u64),
}

#[expect(unsafe_code, reason = "the addresses and the stream come from Python")]
impl<P: cuda::Problem> Launch<'_, P> {
    fn in_kept_workspace(&self) -> Result<Attempt, cuda::Error> {
        let Ok(choice) = self.library.prepare(self.problem) else { return Ok(Attempt::Invalid) };
        let bytes = choice.workspace_bytes();
        // A graph may be replayed on any stream, so it must have memory of its own.
        if bytes > MAX_KEPT_WORKSPACE || bytes > 0 && self.may_be_captured() {
            return Ok(Attempt::NeedsWorkspace(bytes));
        }
        match self.enqueue(None) {
            // PyTorch's allocator may hold all the free memory.
            Err(error) if error.kind() == ErrorKind::OutOfMemory => Ok(Attempt::NeedsWorkspace(bytes)),
            outcome => outcome.map(|()| Attempt::Launched),
        }
    }

    fn may_be_captured(&self) -> bool {
        // SAFETY: it is PyTorch's current stream. The default one cannot be captured.
        let status = || unsafe { is_capturing(self.stream as CUstream) };
        self.stream != 0 && status() != Ok(CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE)
    }

    fn enqueue(&self, workspace: Option<RawBuffer>) -> Result<(), cuda::Error> {
        // SAFETY: the buffers are those of live tensors of this GPU, and the stream is the current one, in whose order
        // PyTorch reuses memory.
        unsafe { self.library.run_raw(self.stream, self.problem, self.inputs, &[self.output], workspace) }
    }
}
