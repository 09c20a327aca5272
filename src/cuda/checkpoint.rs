use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use warploom_kernels::weights::checkpoint::{self, Contents, LoadOptions};
use warploom_kernels::weights::{self as inner, Packing};

use super::weights::invalid;
use super::{Error, ErrorKind, WeightFormat, Weights};

/// A safetensors file or a folder of them, and the `config.json` beside it.
///
/// The files are mapped and not read whole, so nothing may rewrite them in place while this exists. Every error is of
/// [`ErrorKind::Data`], and names the file and the tensor.
///
/// ```no_run
/// let checkpoint = warploom::cuda::Checkpoint::open("model")?;
/// for layer in checkpoint.layers() {
///     println!("{layer} is {:?}", checkpoint.load(layer)?.ty().shape());
/// }
/// for name in checkpoint.other_tensors() {
///     println!("{name} is {:?}", checkpoint.tensor(name)?.shape());
/// }
/// # Ok::<(), warploom::cuda::Error>(())
/// ```
pub struct Checkpoint {
    inner: checkpoint::Checkpoint,
    path: PathBuf,
    contents: OnceLock<Contents>,
}

/// A tensor of a [`Checkpoint`], as its file has it.
#[derive(Clone, Copy)]
pub struct StoredTensor<'a>(checkpoint::Tensor<'a>);

impl Checkpoint {
    /// Reads the headers.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let inner = checkpoint::Checkpoint::open(path).map_err(|cause| in_file(path, cause))?;
        Ok(Self { inner, path: path.into(), contents: OnceLock::new() })
    }

    /// The names of the quantized layers, in order, with `layers.2` before `layers.10`.
    ///
    /// One whose format cannot be read is listed too, and [`load`](Self::load) then says why.
    pub fn layers(&self) -> &[String] {
        &self.contents().layers
    }

    /// The names of the tensors that belong to none of the [`layers`](Self::layers), in the same order: embeddings, norms,
    /// and the weights and biases of layers of floats.
    pub fn other_tensors(&self) -> &[String] {
        &self.contents().other_tensors
    }

    fn contents(&self) -> &Contents {
        self.contents.get_or_init(|| self.inner.contents())
    }

    /// Any tensor, by its whole name. Nothing is copied.
    pub fn tensor(&self, name: &str) -> Result<StoredTensor<'_>, Error> {
        self.inner.tensor(name).map(StoredTensor).map_err(|cause| in_file(&self.path, cause))
    }

    /// The quantized layer whose tensors start with `layer`, in the format that they and the configuration show.
    pub fn load(&self, layer: &str) -> Result<Weights, Error> {
        self.finish(self.inner.load(layer, LoadOptions::default()))
    }

    /// Likewise in a given format, named as for `warploom linear --format`: `gptq`, `gptq-v2`, `awq`,
    /// `compressed-tensors`, `nf4`, `mxfp4`, `mxfp8`, `nvfp4`, `fp8-block` or `packed`.
    pub fn load_as(&self, layer: &str, format: &str) -> Result<Weights, Error> {
        let convention = Some(format.parse().map_err(invalid)?);
        self.finish(self.inner.load(layer, LoadOptions { convention, ..LoadOptions::default() }))
    }

    /// One matrix of a stack, with its bias. The other matrices are not read. `format` is as for
    /// [`load_as`](Self::load_as), or is detected.
    pub fn load_expert(&self, layer: &str, expert: usize, format: Option<&str>) -> Result<Weights, Error> {
        let convention = format.map(str::parse).transpose().map_err(invalid)?;
        self.finish(self.inner.load_matrix(layer, LoadOptions { convention, ..LoadOptions::default() }, Some(expert)))
    }

    /// A tensor that holds a buffer for [`Weights::from_ternary`].
    pub fn load_ternary(&self, layer: &str, columns: usize) -> Result<Weights, Error> {
        let (convention, columns) = (Some(checkpoint::Convention::Ternary), Some(columns));
        self.finish(self.inner.load(layer, LoadOptions { convention, columns, packing: None }))
    }

    /// Quantizes a layer of floats.
    pub fn quantize(&self, layer: &str, format: &WeightFormat) -> Result<Weights, Error> {
        self.finish(self.inner.quantize(layer, &format.0, Packing::default()))
    }

    fn finish(&self, weights: inner::Result<inner::Weights>) -> Result<Weights, Error> {
        weights.map(Weights).map_err(|cause| in_file(&self.path, cause))
    }
}

impl<'a> StoredTensor<'a> {
    /// The type of the elements, as safetensors names it: `BF16`, `F32`, `I64`, `F8_E4M3` and so on.
    pub fn dtype(&self) -> String {
        self.0.dtype.to_string()
    }

    /// The size along each dimension.
    pub fn shape(&self) -> &'a [usize] {
        self.0.shape
    }

    /// The elements, row-major and little-endian. They may start at any address.
    pub fn bytes(&self) -> &'a [u8] {
        self.0.bytes
    }

    /// The elements as `f32`, if they are floats.
    pub fn to_f32(&self) -> Result<Vec<f32>, Error> {
        self.0.floats().map_err(invalid)
    }
}

impl fmt::Debug for StoredTensor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "StoredTensor({:?}, {} {:?})", self.0.name, self.0.dtype, self.0.shape)
    }
}

fn in_file(path: &Path, cause: inner::Error) -> Error {
    Error::new(ErrorKind::Data, format!("{}: {cause}", path.display()))
}

impl fmt::Debug for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Checkpoint").field(&self.path).finish()
    }
}
