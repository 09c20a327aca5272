//! Dense matmul: `y = activation(alpha * (a_scale * a) x (b_scale * b) + beta * bias)`, for one product or a batch.

mod choice;
mod kernel;
mod scales;

use std::fmt::Write;
use std::hash::{Hash, Hasher};

use warploom_dialect::Target;

pub use choice::Config;
use kernel::Plan;
use scales::BlockScale;
pub use scales::SCALE_BLOCK;

use crate::gemm::{Accumulation, Activation, CostModel, Epilogue, Precision, Tiling, bucket};
use crate::{Access, Argument, Contents, DType, Device, Error, Launch, Matrix, Operand, Operation, Program};

/// The operands are `a`, `b`, those of `a_scale`, `b_scale` and `bias` that are read, and `y`, in this order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Matmul {
    /// `[M, K]`.
    pub a: Matrix,
    /// `[K, N]`.
    pub b: Matrix,
    /// `[M, N]`.
    pub y: Matrix,
    /// `[1 or M, 1 or ceil(K / 128)]`.
    pub a_scale: Option<Matrix>,
    /// `[1 or ceil(K / 128), 1 or N or ceil(N / 128)]`.
    pub b_scale: Option<Matrix>,
    /// `[1 or M, 1 or N]`.
    pub bias: Option<Matrix>,
    pub alpha: f64,
    /// With 0, the bias is not read.
    pub beta: f64,
    pub activation: Activation,
    /// For f32 operands.
    pub precision: Precision,
    /// For 8-bit floats.
    pub accumulation: Accumulation,
    /// Whether a row of `y` must have the same bits whatever M is.
    pub batch_invariant: bool,
    /// Whether the bias may be `y` itself. It has kernels of its own, as the others take their operands to be apart.
    pub in_place: bool,
}

impl Matmul {
    /// The plain product.
    pub fn new(a: Matrix, b: Matrix, y: Matrix) -> Self {
        Self {
            a,
            b,
            y,
            a_scale: None,
            b_scale: None,
            bias: None,
            alpha: 1.0,
            beta: 1.0,
            activation: Activation::None,
            precision: Precision::Exact,
            accumulation: Accumulation::Exact,
            batch_invariant: false,
            in_place: false,
        }
    }

    /// Whether a bias at the address of `y` would be `y` itself, as in `C = A x B + beta * C`. That is safe, since each of
    /// its elements is then read only for the result that replaces it.
    pub fn can_be_in_place(&self) -> bool {
        self.beta != 0.0 && self.bias.is_some_and(|bias| bias.coincides_with(&self.y))
    }

    /// The scales that vary along K or by blocks, and so belong in the main loop.
    fn block_scales(&self) -> [Option<BlockScale>; 2] {
        let of_b = self.b_scale.and_then(|scale| BlockScale::of(scale.transposed(), self.b.columns));
        [self.a_scale.and_then(|scale| BlockScale::of(scale, self.a.rows)), of_b]
    }

    fn has_block_scales(&self) -> bool {
        self.block_scales().iter().any(Option::is_some)
    }

    fn epilogue(&self) -> Epilogue {
        let Self { alpha, beta, bias, activation, y, in_place, .. } = *self;
        let [a_blocks, b_blocks] = self.block_scales();
        let sums = match self.a.dtype {
            DType::F64 => DType::F64,
            DType::I8 if !self.has_block_scales() => DType::I32,
            _ => DType::F32,
        };
        let (a_scale, b_scale) =
            (self.a_scale.filter(|_| a_blocks.is_none()), self.b_scale.filter(|_| b_blocks.is_none()));
        Epilogue { sums, alpha, a_scale, b_scale, beta, bias, activation, y, in_place }
    }

    fn matrices(&self) -> impl Iterator<Item = (&'static str, Matrix)> {
        let bias = self.bias.filter(|_| self.beta != 0.0);
        let inputs = [("a", Some(self.a)), ("b", Some(self.b)), ("a_scale", self.a_scale), ("b_scale", self.b_scale)];
        let all = inputs.into_iter().chain([("bias", bias), ("y", Some(self.y))]);
        all.filter_map(|(name, matrix)| Some((name, matrix?)))
    }

    fn address(&self, name: &str) -> Argument {
        Argument::operand(self.matrices().position(|(own, _)| own == name).expect("the operand exists"))
    }

    fn validate_shapes(&self) -> Result<(), Error> {
        let Self { a, b, y, .. } = self;
        if a.columns != b.rows {
            return Err(Error::sizes(
                &["a", "b"],
                format!("`a` is {a} and `b` is {b}, but `a` needs a column for each row of `b`"),
            ));
        }
        if (y.rows, y.columns) != (a.rows, b.columns) {
            let (m, n) = (a.rows, b.columns);
            return Err(Error::sizes(
                &["y", "a", "b"],
                format!("`y` is {y}, but the product of {a} and {b} has {m} rows and {n} columns"),
            ));
        }
        match self.matrices().find(|(_, matrix)| matrix.batches != 1 && matrix.batches != y.batches) {
            Some((name, matrix)) => Err(Error::sizes(
                &[name, "y"],
                format!(
                    "`{name}` is {matrix} and `y` is {y}; an input needs a matrix for each of the result's, or just one"
                ),
            )),
            None => Ok(()),
        }
    }

    fn validate_types(&self) -> Result<(), Error> {
        let (a, b) = (self.a.dtype, self.b.dtype);
        if a != b && !(a.is_fp8() && b.is_fp8()) {
            return Err(Error::Type(format!(
                "`a` is {a} and `b` is {b}; convert one, as only e4m3 and e5m2 can be mixed"
            )));
        }
        if !a.is_float() && a != DType::I8 {
            return Err(Error::Type(format!(
                "`a` and `b` are {a}, which cannot be multiplied; use a float type or i8"
            )));
        }
        Ok(())
    }

    /// The options that reach the main loop.
    fn mode(&self) -> String {
        let mut mode = match self.a.dtype {
            DType::F32 => format!("{:?}", self.precision),
            dtype if dtype.is_fp8() => format!("{:?}", self.accumulation),
            _ => "plain".into(),
        };
        for (name, scale) in ["a", "b"].into_iter().zip(self.block_scales()) {
            if let Some(scale) = scale {
                let _ = write!(mode, ",{name}_blocks={}", scale.key());
            }
        }
        mode.to_lowercase()
    }
}

/// Adding zero gives the two zeros, which are equal, the same bits.
impl Hash for Matmul {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let factors = [self.alpha, self.beta].map(|factor| (factor + 0.0).to_bits());
        (self.a, self.b, self.y, self.bias, self.activation, factors).hash(state);
    }
}

impl Operation for Matmul {
    type Config = Config;

    fn validate(&self) -> Result<(), Error> {
        self.matrices().try_for_each(|(name, matrix)| matrix.validate(name))?;
        self.validate_shapes()?;
        self.validate_types()?;
        scales::validate(self)?;
        self.epilogue().validate()
    }

    fn tuning_key(&self) -> String {
        let Self { a, b, y, .. } = self;
        let sizes = format!("{}x{}x{}x{}", y.batches, bucket(y.rows), y.columns, a.columns);
        let invariant = if self.batch_invariant { " invariant" } else { "" };
        format!(
            "mm {sizes} {} {} {} {} {}{invariant}",
            a.class(),
            b.class(),
            y.class(),
            self.mode(),
            self.epilogue().key()
        )
    }

    fn code_key(&self) -> String {
        // The kernel with no split and no copy has every parameter that any other depends on.
        let plain = Config::from(Tiling::new([64; 3], 4, 1));
        format!("mm {} {} {}", self.mode(), self.epilogue().key(), Plan::new(self, &plain, Target::ALL[0]).parameters())
    }

    fn operands(&self) -> Vec<Operand> {
        let access = |name: &str, dtype: DType| match name {
            "y" => Access::Write,
            "a_scale" | "b_scale" => Access::Read(Contents::SCALES),
            _ => Access::Read(Contents::numbers(dtype)),
        };
        let operand = |(name, matrix): (&'static str, Matrix)| Operand {
            may_be_output: name == "bias" && self.in_place && self.can_be_in_place(),
            ..matrix.operand(name, access(name, matrix.dtype))
        };
        self.matrices().map(operand).collect()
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

    fn programs(&self, config: &Config, device: &Device) -> Vec<Program> {
        Plan::new(self, config, device.target).programs()
    }

    fn launches(&self, config: &Config, device: &Device) -> Vec<Launch> {
        if self.y.is_empty() { Vec::new() } else { Plan::new(self, config, device.target).launches(device) }
    }

    fn workspace_bytes(&self, config: &Config, device: &Device) -> u64 {
        Plan::new(self, config, device.target).workspace_bytes
    }
}
