use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use warploom_kernels::weights::checkpoint::{self, LoadOptions};
use warploom_kernels::weights::{self as inner, Floats, Packing, Parts, Shape};
use warploom_runtime::{CurrentContext, InContext};

use super::cudarc::driver::{CudaSlice, CudaStream};
use super::{DType, Error, ErrorKind, Input, Propagation, WeightFormat};

fn invalid(cause: inner::Error) -> Error {
    Error::new(ErrorKind::Data, cause)
}

fn shape_of(sizes: &[usize]) -> Result<Shape, Error> {
    match *sizes {
        [rows, columns] => Ok(Shape::matrix(rows, columns)),
        [matrices, rows, columns] => Ok(Shape { matrices, rows, columns }),
        _ => Err(Error::new(ErrorKind::Shape, format!("weights are [N, K] or [matrices, N, K], not {sizes:?}"))),
    }
}

/// A quantized layer of `[N, K]`, or a stack of them, with any bias. It is in host memory and needs no GPU.
///
/// Every method that returns a `Result` fails with [`ErrorKind::Data`] if the format, the sizes and the contents do not
/// go together.
///
/// ```
/// use warploom::cuda::{Code, ScaleType, WeightFormat, Weights, Zeros};
///
/// let format = WeightFormat::grouped(Code::Signed(4), 2, ScaleType::F16, Zeros::None);
/// let weights = Weights::from_codes(&format, &[1, 4], &[0x97, 0xf0], &[0.5, 2.0], &[])?;
/// assert_eq!(weights.dequantize(), [-0.5, 0.5, -16.0, 14.0]);
/// assert_eq!(weights.select_columns(2..4)?.codes(), [0, 15]);
/// # Ok::<(), warploom::cuda::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Weights(pub(super) inner::Weights);

/// All that a problem needs to know of [`Weights`]: their format, shape and layout, and roughly how large they are.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WeightType {
    pub(super) inner: inner::WeightType,
    pub(super) has_bias: bool,
}

/// [`Weights`] on a GPU.
pub struct GpuWeights {
    ty: WeightType,
    buffers: InContext<Vec<CudaSlice<u8>>>,
}

impl Weights {
    /// Rounds row-major, little-endian floats to the nearest codes. `shape` is `[N, K]` or `[matrices, N, K]`.
    pub fn quantize(format: &WeightFormat, shape: &[usize], dtype: DType, bytes: &[u8]) -> Result<Self, Error> {
        let integers = || Error::new(ErrorKind::Type, format!("only floats can be quantized, and these are {dtype}"));
        let floats = Floats { kind: dtype.inner().float_kind().ok_or_else(integers)?, bytes };
        inner::Weights::quantize(&format.0, shape_of(shape)?, Packing::default(), floats).map(Self).map_err(invalid)
    }

    /// Takes codes that are packed along K, the first in the lowest bits, in rows of whole bytes or of whole little-endian
    /// 32-bit words.
    ///
    /// `scales` and `zeros` are `[rows, groups]`, or empty if the format has none, and are rounded to its type. The scale
    /// of each NVFP4 matrix follows all the others.
    pub fn from_codes(
        format: &WeightFormat,
        shape: &[usize],
        codes: &[u8],
        scales: &[f32],
        zeros: &[f32],
    ) -> Result<Self, Error> {
        let mut parts = Parts { zeros: zeros.into(), ..Parts::new(format.0.clone(), shape_of(shape)?) };
        let outer = if format.0.has_tensor_scale() { parts.shape.matrices } else { 0 };
        let (scales, tensor_scales) = scales.split_at(scales.len().saturating_sub(outer));
        (parts.scales, parts.tensor_scales) = (scales.into(), tensor_scales.into());
        inner::Weights::from_rows(&parts, Packing::default(), codes).map(Self).map_err(invalid)
    }

    /// Takes a TQ2_0_g128 buffer of rows of `columns` weights: the f16 scales of all blocks, and then their codes.
    pub fn from_ternary(buffer: &[u8], columns: usize) -> Result<Self, Error> {
        inner::Weights::from_ternary(buffer, columns, Packing::default()).map(Self).map_err(invalid)
    }

    /// Sets the bias, which has a value for each row. An empty one removes it.
    pub fn with_bias(self, bias: &[f32]) -> Result<Self, Error> {
        self.0.with_bias(bias).map(Self).map_err(invalid)
    }

    /// The same weights in another order. They start as [`Propagation::IntraWarp`] for 16-bit activations. Any order
    /// gives right results with any activations.
    pub fn with_layout(&self, layout: Propagation, activations: DType) -> Result<Self, Error> {
        let best = warploom_kernels::linear::best_packing(&self.0.ty().format, activations.inner());
        self.0.repacked(Packing { propagation: layout.inner(), ..best }).map(Self).map_err(invalid)
    }

    /// Some matrices of a stack.
    pub fn select_matrices(&self, matrices: Range<usize>) -> Result<Self, Error> {
        self.0.matrices(matrices).map(Self).map_err(invalid)
    }

    /// Some output features.
    pub fn select_rows(&self, rows: Range<usize>) -> Result<Self, Error> {
        self.0.rows(rows).map(Self).map_err(invalid)
    }

    /// Some input features. The products of such parts add up to the whole, so only the first keeps the bias.
    pub fn select_columns(&self, columns: Range<usize>) -> Result<Self, Error> {
        self.0.columns(columns).map(Self).map_err(invalid)
    }

    /// The bytes of a packed file that holds them as `layer`. Every later release reads it, for every GPU.
    pub fn to_safetensors(&self, layer: &str) -> Result<Vec<u8>, Error> {
        self.0.to_file(layer).map_err(invalid)
    }

    /// Their type.
    pub fn ty(&self) -> WeightType {
        WeightType { inner: self.0.ty().clone(), has_bias: !self.0.buffers().bias.is_empty() }
    }

    /// The codes in row-major order, one in each byte.
    pub fn codes(&self) -> Vec<u8> {
        self.0.codes()
    }

    /// The weights in row-major order.
    pub fn dequantize(&self) -> Vec<f32> {
        self.0.dequantize()
    }

    /// What [`upload`](Self::upload) copies, for a host that has its own memory. The bias is the last, if there is one.
    pub fn buffers(&self) -> impl Iterator<Item = &[u8]> {
        self.0.buffers().named().into_iter().map(|(_, bytes)| bytes).filter(|bytes| !bytes.is_empty())
    }

    /// Copies them to the stream's GPU.
    ///
    /// # Errors
    ///
    /// The GPU has too little memory, or the driver fails.
    pub fn upload(&self, stream: &Arc<CudaStream>) -> Result<GpuWeights, Error> {
        let _current = CurrentContext::enter(stream.context()).map_err(Error::from_runtime)?;
        let copy =
            |bytes: &[u8]| stream.clone_htod(bytes).map_err(|cause| Error::from_copy(bytes.len(), "weights", cause));
        let buffers = self.buffers().map(copy).collect::<Result<_, _>>()?;
        Ok(GpuWeights { ty: self.ty(), buffers: InContext::new(stream.context(), buffers) })
    }
}

impl fmt::Debug for Weights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Weights").field(&self.ty()).finish()
    }
}

impl WeightType {
    /// Their format. A checkpoint's may be stored as a simpler one with the same values.
    pub fn format(&self) -> WeightFormat {
        WeightFormat(self.inner.format.clone())
    }

    /// The matrices, which is 1 for a plain layer; N; and K.
    pub fn shape(&self) -> [usize; 3] {
        let Shape { matrices, rows, columns } = self.inner.shape;
        [matrices, rows, columns]
    }

    /// Versioned JSON, for a host that stores [`Weights::buffers`] itself.
    pub fn to_json(&self) -> String {
        self.inner.to_json(self.has_bias)
    }

    /// Reads what [`to_json`](Self::to_json) wrote, in this release or an earlier one.
    ///
    /// ```
    /// use warploom::cuda::{WeightFormat, WeightType};
    ///
    /// let text = r#"{"version":1,"shape":[1,64,256],"code":"e2m1",
    ///     "scales":{"group":32,"type":"e8m0","zeros":"none","tensor_scale":false},
    ///     "layout":"intra-warp","operand_bits":16,"stored_columns":null,"peak":7,"bias":true}"#;
    /// let ty = WeightType::from_json(text)?;
    /// assert_eq!((ty.shape(), ty.format()), ([1, 64, 256], WeightFormat::mxfp4()));
    /// assert_eq!(ty.to_json(), text.split_whitespace().collect::<String>());
    /// # Ok::<(), warploom::cuda::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// The text is damaged, or of a later version.
    pub fn from_json(text: &str) -> Result<Self, Error> {
        let (inner, has_bias) = inner::WeightType::from_json(text).map_err(invalid)?;
        Ok(Self { inner, has_bias })
    }
}

impl GpuWeights {
    /// Their type.
    pub fn ty(&self) -> &WeightType {
        &self.ty
    }

    /// Their buffers, as inputs for [`Library::run`](super::Library::run).
    pub fn inputs(&self) -> impl Iterator<Item = &dyn Input> {
        self.buffers.iter().map(|buffer| buffer as &dyn Input)
    }
}

impl fmt::Debug for GpuWeights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("GpuWeights").field(&self.ty).finish()
    }
}

/// A safetensors file or a folder of them, and the `config.json` beside it.
///
/// The files are mapped and not read whole, so nothing may rewrite them in place while this exists. Every error is of
/// [`ErrorKind::Data`], and names the file and the tensor.
pub struct Checkpoint {
    inner: checkpoint::Checkpoint,
    path: PathBuf,
}

impl Checkpoint {
    /// Reads the headers.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        Ok(Self { inner: checkpoint::Checkpoint::open(path).map_err(|cause| in_file(path, cause))?, path: path.into() })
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

fn in_file(path: &Path, cause: inner::Error) -> Error {
    Error::new(ErrorKind::Data, format!("{}: {cause}", path.display()))
}

impl fmt::Debug for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Checkpoint").field(&self.path).finish()
    }
}
