//! A product with low-bit weights: `y = activation(x_scale * x * dequantize(w)ᵀ + bias)`.

mod choice;
pub mod decoder;
mod expansion;
mod kernel;
pub mod staging;

pub use choice::{Config, Decoding};
use decoder::Decoder;
use kernel::Plan;
use staging::Staging;

use crate::gemm::{Activation, CostModel, Epilogue, Tiling, bucket};
use crate::weights::{Code, Format, Packing, Propagation, WeightType, Weights, Zeros};
use crate::{Access, Argument, Contents, DType, Device, Error, Launch, Matrix, Operand, Operation, Program};

/// The type in which products are added up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Accumulator {
    /// Sums of integers are kept as such for as long as they can be.
    #[default]
    F32,
    F16,
    I32,
}

/// The operands are `x`; those of the weights' `codes`, `scales`, `zeros`, `tensor_scales` and `order` that they have;
/// any `bias` and `a_scale`; and `y`, in this order.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Linear {
    /// `[M, K]`.
    pub x: Matrix,
    /// `[N, K]`.
    pub weights: WeightType,
    /// `[M, N]`.
    pub y: Matrix,
    /// `[1 or M, 1]`. Its operand is `a_scale`.
    pub x_scale: Option<Matrix>,
    /// `[1, N]`.
    pub bias: Option<Matrix>,
    pub activation: Activation,
    pub accumulator: Accumulator,
    /// Whether f32 activations are cut into three bf16 for the tensor cores, and not multiplied by FMA.
    pub splits_f32: bool,
    /// How a first kernel arranges the activations.
    pub x_layout: Propagation,
}

/// The order of the codes that is read fastest beside activations of `dtype`.
pub fn best_packing(format: &Format, dtype: DType) -> Packing {
    Packing::fragments(if dtype.bytes() == 1 && Decoder::is_exact(format, dtype) { 8 } else { 16 })
}

impl Linear {
    /// The plain product.
    pub fn new(x: Matrix, weights: WeightType, y: Matrix) -> Self {
        let (activation, accumulator, x_layout) = (Activation::None, Accumulator::F32, Propagation::None);
        Self { x, weights, y, x_scale: None, bias: None, activation, accumulator, splits_f32: false, x_layout }
    }

    /// The type that is multiplied. 8-bit activations that cannot meet the weights as they are become f16, exactly.
    pub fn operand(&self) -> DType {
        match self.x.dtype {
            DType::F32 if self.splits_f32 => DType::BF16,
            dtype if dtype.bytes() > 1 => dtype,
            dtype if self.accumulator != Accumulator::F16 && Decoder::is_exact(&self.weights.format, dtype) => dtype,
            _ => DType::F16,
        }
    }

    /// The contents of an operand, if it is one of the weights' buffers.
    pub fn weight_buffer<'w>(weights: &'w Weights, name: &str) -> Option<&'w [u8]> {
        weights.buffers().named().into_iter().find(|&(own, _)| own == name && own != "bias").map(|(_, bytes)| bytes)
    }

    fn decoder(&self) -> Decoder<'_> {
        let plain = Decoder::new(&self.weights, self.operand());
        match self.accumulator {
            Accumulator::F16 => Decoder::with_f16_sums(&self.weights),
            // Tensor cores cut their sums off where FMA rounds them, so only a step's worth is left to them.
            _ if self.is_split() => plain.scaling_steps().unwrap_or(plain),
            _ => plain,
        }
    }

    fn is_split(&self) -> bool {
        self.splits_f32 && self.x.dtype == DType::F32
    }

    fn staging(&self) -> Staging {
        let reordered = self.weights.reordered.map(|columns| columns as u32);
        Staging { x: self.x, operand: self.operand(), reordered, propagation: self.x_layout }
    }

    fn epilogue(&self) -> Epilogue {
        let Self { x_scale, bias, activation, y, .. } = *self;
        Epilogue { a_scale: x_scale, bias, activation, ..Epilogue::new(self.decoder().finished(), y) }
    }

    /// Finds an operand by its name.
    fn addresses(&self) -> impl Fn(&str) -> Argument + use<> {
        let (format, reordered) = (&self.weights.format, self.weights.reordered);
        let operands = [
            ("x", true),
            ("codes", true),
            ("scales", format.scaling.is_some()),
            ("zeros", format.zeros() != Zeros::None),
            ("tensor_scales", format.has_tensor_scale()),
            ("order", reordered.is_some()),
            ("bias", self.bias.is_some()),
            ("a_scale", self.x_scale.is_some()),
        ];
        move |name| Argument::operand(operands.iter().take_while(|(own, _)| *own != name).filter(|it| it.1).count())
    }

    fn validate_shapes(&self) -> Result<(), Error> {
        let (Self { x, y, .. }, shape) = (self, self.weights.shape);
        let (m, n, k) = (x.rows, shape.rows, shape.columns);
        let refusal = match (self.x_scale, self.bias) {
            _ if shape.matrices != 1 => format!("the weights are a stack of {} matrices; choose one", shape.matrices),
            _ if x.batches != 1 || x.columns as usize != k => {
                format!("`x` is {x}, but weights of [{n}, {k}] need one matrix of {k} columns")
            }
            _ if y.batches != 1 || (y.rows, y.columns as usize) != (m, n) => {
                format!("`y` is {y}, but {x} times weights of [{n}, {k}] is [{m}, {n}]")
            }
            (Some(scale), _) if scale.batches != 1 || scale.columns != 1 || ![1, m].contains(&scale.rows) => {
                format!("`x_scale` is {scale}, but must be [1, 1] for the tensor or [{m}, 1] for rows")
            }
            (_, Some(bias)) if (bias.batches, bias.rows, bias.columns as usize) != (1, 1, n) => {
                format!("`bias` is {bias}, but needs one value for each of the {n} outputs")
            }
            _ => return Ok(()),
        };
        Err(Error::Shape(refusal))
    }

    fn validate_types(&self) -> Result<(), Error> {
        let (x, format) = (self.x.dtype, &self.weights.format);
        if !matches!(x, DType::F16 | DType::BF16 | DType::F32 | DType::I8 | DType::E4M3 | DType::E5M2) {
            return Err(Error::Type(format!("`x` cannot be {x}; use f16, bf16, f32, i8, e4m3 or e5m2")));
        }
        let refusal = match self.accumulator {
            Accumulator::F16 if matches!(x, DType::BF16 | DType::F32) => {
                format!("{x} activations cannot be summed in f16; use the f32 accumulator")
            }
            Accumulator::I32 if self.decoder().sums != DType::I32 => format!(
                "the i32 accumulator needs i8 activations, a K below 2^17, and integer weights that fit in i8 with at most \
                 one scale in a row, and these are {x} and {format}; use the f32 accumulator"
            ),
            _ if self.is_split() && !Decoder::is_exact(format, DType::BF16) => format!(
                "tensor cores keep f32 accuracy only for codes that bf16 holds, with no float zeros, in groups of a \
                 multiple of 64, and these are {format}; use FMA"
            ),
            _ if self.operand() == DType::F16
                && matches!(format.code, Code::Table(_))
                && format.code.magnitude() > 65504.0 =>
            {
                "the table has entries beyond the range of f16; divide them, and multiply the scales".into()
            }
            _ if self.operand() == DType::F32 && self.x_layout != Propagation::None => {
                "FMA has no fragments to arrange f32 activations for; use no activation layout, or tensor cores".into()
            }
            _ => return Ok(()),
        };
        Err(Error::Unsupported(refusal))
    }

    /// The options that reach the kernels.
    fn mode(&self) -> String {
        let order = if self.weights.reordered.is_some() { ",reordered" } else { "" };
        format!("{},{:?}{order} {}", self.decoder().key(), self.x_layout, self.epilogue().key())
    }
}

impl Operation for Linear {
    type Config = Config;

    fn validate(&self) -> Result<(), Error> {
        self.weights.format.check()?;
        self.weights.shape.check()?;
        self.x.validate("x")?;
        self.validate_shapes()?;
        self.validate_types()?;
        self.epilogue().validate()
    }

    fn tuning_key(&self) -> String {
        let Self { x, y, .. } = self;
        let sizes = format!("{}x{}x{}", bucket(y.rows), y.columns, self.weights.stored_columns());
        format!("linear {sizes} {} {} {}", x.class(), y.class(), self.mode())
    }

    fn code_key(&self) -> String {
        // The kernel with no split has every parameter that the others depend on, but for what is staged.
        let (plain, staging) =
            (Config { tiling: Tiling::new([64; 3], 4, 1), decoding: Decoding::InLoop }, self.staging());
        let staged = if staging.is_needed() { staging.parameters(self.addresses()).to_string() } else { String::new() };
        format!("linear {} {} {staged}", self.mode(), Plan::new(self, &plain).parameters())
    }

    fn operands(&self) -> Vec<Operand> {
        let mut operands = vec![self.x.operand("x", Access::Read(Contents::numbers(self.x.dtype)))];
        operands.extend(self.decoder().operands());
        operands.extend(self.weights.reordered.map(|columns| {
            let any_column = Contents::Uniform { low: 0.0, high: f64::from(self.x.columns - 1) };
            Matrix::new(DType::I32, 1, columns as u32).operand("order", Access::Read(any_column))
        }));
        // A layer's own bias follows its other buffers.
        operands.extend(self.epilogue().operands().filter(|operand| operand.name == "bias"));
        operands.extend(self.epilogue().operands().filter(|operand| operand.name != "bias"));
        operands
    }

    fn candidates(&self, device: &Device) -> Vec<Config> {
        choice::candidates(self, device)
    }

    fn check(&self, config: &Config, device: &Device) -> Result<(), Error> {
        choice::check(self, config, device).map_err(|reason| Error::Config { config: config.to_string(), reason })
    }

    fn predicted_microseconds(&self, config: &Config, model: &CostModel) -> Option<f64> {
        Some(choice::microseconds(self, config, model))
    }

    fn programs(&self, config: &Config, _: &Device) -> Vec<Program> {
        Plan::new(self, config).programs()
    }

    fn launches(&self, config: &Config, device: &Device) -> Vec<Launch> {
        if self.y.is_empty() { Vec::new() } else { Plan::new(self, config).launches(device) }
    }

    fn workspace_bytes(&self, config: &Config, _: &Device) -> u64 {
        Plan::new(self, config).workspace_bytes
    }
}
