use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use warploom_kernels::weights::{self as inner, Floats, Packing, Parts, Shape};
use warploom_runtime::{CurrentContext, InContext};

use super::cudarc::driver::{CudaSlice, CudaStream};
use super::{DType, Error, ErrorKind, Input, Propagation, WeightFormat};

pub(super) fn invalid(cause: inner::Error) -> Error {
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

    /// Takes back what [`buffers`](Self::buffers) gave for weights of this type.
    pub fn from_buffers(ty: &WeightType, buffers: &[&[u8]]) -> Result<Self, Error> {
        inner::Weights::from_buffers(&ty.inner, ty.has_bias, buffers).map(Self).map_err(invalid)
    }

    /// One layer with the output features of all, in order, such as Q, K and V. Stacks are joined matrix by matrix.
    ///
    /// The layers need the same K, codes and groups, and with act-order the same order. One without a bias gets zeros if
    /// another has one. Scales of different types become f32, and so do NVFP4's if the layers' tensor scales differ.
    ///
    /// ```
    /// use warploom::cuda::{Code, ScaleType, WeightFormat, Weights, Zeros};
    ///
    /// let format = WeightFormat::per_channel(Code::Signed(8), ScaleType::F16, Zeros::None);
    /// let gate = Weights::from_codes(&format, &[1, 2], &[1, 2], &[0.5], &[])?;
    /// let up = Weights::from_codes(&format, &[1, 2], &[3, 4], &[2.0], &[])?;
    /// let expert = Weights::join([&gate, &up])?;
    /// assert_eq!(expert.dequantize(), [0.5, 1.0, 6.0, 8.0]);
    /// assert_eq!(Weights::stack([&expert, &expert, &expert])?.ty().shape(), [3, 2, 2]);
    /// # Ok::<(), warploom::cuda::Error>(())
    /// ```
    pub fn join<'a>(layers: impl IntoIterator<Item = &'a Self>) -> Result<Self, Error> {
        inner::Weights::join(&Vec::from_iter(layers.into_iter().map(|layer| &layer.0))).map(Self).map_err(invalid)
    }

    /// One stack with the matrices of all, in order, for [`GroupedMatmul::packed`](super::GroupedMatmul::packed). The
    /// layers need the same N, and must otherwise agree as for [`join`](Self::join).
    pub fn stack<'a>(layers: impl IntoIterator<Item = &'a Self>) -> Result<Self, Error> {
        inner::Weights::stack(&Vec::from_iter(layers.into_iter().map(|layer| &layer.0))).map(Self).map_err(invalid)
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

    /// The bias, with a value for each row of each matrix. It is empty if there is none.
    pub fn bias(&self) -> Vec<f32> {
        self.0.bias()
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
