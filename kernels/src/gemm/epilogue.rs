//! From a tile of sums to the output: `y = activation(alpha * a_scale * b_scale * sum + beta * bias)`.

use super::{Activation, BoundMatrix, Tile, Tiling};
use crate::dsl::{Builder, Params, Tiles, Value};
use crate::{Access, Argument, Contents, DType, Error, Matrix, Operand, Parameters};

/// The most that a thread holds of one input while the main loop runs.
const PREFETCH_BYTES: u32 = 128;

impl Tiling {
    /// Whether an input of this shape takes few registers beside an accumulator of `wgmma`.
    pub fn can_hold(&self, shape: [u32; 2], dtype: DType) -> bool {
        // A thread has a few rows of the dot, and a quarter of its columns.
        match self.oriented(shape) {
            [_, 1] => true,
            [1, _] => self.dot_shape()[1] / 4 * dtype.bytes() <= PREFETCH_BYTES,
            _ => false,
        }
    }
}

/// The scales and the bias are broadcast to the shape of `y`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Epilogue {
    /// The type of the sums that it takes.
    pub sums: DType,
    pub alpha: f64,
    pub a_scale: Option<Matrix>,
    pub b_scale: Option<Matrix>,
    /// With 0, the bias is no operand.
    pub beta: f64,
    pub bias: Option<Matrix>,
    pub activation: Activation,
    pub y: Matrix,
    /// Whether the bias may be `y` itself.
    pub in_place: bool,
}

impl Epilogue {
    /// One that only casts.
    pub fn new(sums: DType, y: Matrix) -> Self {
        let (activation, in_place) = (Activation::None, false);
        Self { sums, alpha: 1.0, a_scale: None, b_scale: None, beta: 1.0, bias: None, activation, y, in_place }
    }

    fn read_bias(&self) -> Option<Matrix> {
        self.bias.filter(|_| self.beta != 0.0)
    }

    fn inputs(&self) -> impl Iterator<Item = (&'static str, Matrix)> {
        let inputs = [("a_scale", self.a_scale), ("b_scale", self.b_scale), ("bias", self.read_bias())];
        inputs.into_iter().filter_map(|(name, matrix)| Some((name, matrix?)))
    }

    /// Whether an input has an element for each result.
    pub fn reads_tile(&self) -> bool {
        self.inputs().any(|(_, matrix)| matrix.rows > 1 && matrix.columns > 1)
    }

    /// Integer sums stay integers if nothing brings in a fraction.
    pub fn arithmetic(&self) -> DType {
        let is_whole = |factor: f64| f64::from(factor as i32) == factor;
        let keeps_integers = !self.y.dtype.is_float()
            && self.a_scale.or(self.b_scale).is_none()
            && is_whole(self.alpha)
            && self.read_bias().is_none_or(|bias| !bias.dtype.is_float() && is_whole(self.beta))
            && matches!(self.activation, Activation::None | Activation::Relu);
        match self.sums {
            DType::I32 if keeps_integers => DType::I32,
            DType::F64 => DType::F64,
            _ => DType::F32,
        }
    }

    pub fn validate(&self) -> Result<(), Error> {
        let y = self.y;
        y.validate_output("y")?;
        if !y.dtype.is_float() && !matches!(y.dtype, DType::I8 | DType::I32) {
            return Err(Error::Type(format!("`y` cannot be {}; use a float type, i8 or i32", y.dtype)));
        }
        for (name, input) in [("a_scale", self.a_scale), ("b_scale", self.b_scale), ("bias", self.bias)] {
            let Some(input) = input else { continue };
            input.validate(name)?;
            let sizes = [(input.batches, y.batches), (input.rows, y.rows), (input.columns, y.columns)];
            if sizes.into_iter().any(|(own, wanted)| own != wanted && own != 1) {
                return Err(Error::sizes(
                    &[name],
                    format!("`{name}` is {input}, which does not broadcast to the result's {y}"),
                ));
            }
            if matches!(input.dtype, DType::U8 | DType::I64) {
                return Err(Error::Type(format!("`{name}` cannot be {}; use a float type or i32", input.dtype)));
            }
        }
        Ok(())
    }

    /// Those of `a_scale`, `b_scale` and `bias` that are read, and then `y`.
    pub fn operands(&self) -> impl Iterator<Item = Operand> {
        let input = |(name, matrix): (&'static str, Matrix)| {
            let contents = if name == "bias" { Contents::Uniform { low: -2.0, high: 2.0 } } else { Contents::SCALES };
            matrix.operand(name, Access::Read(contents))
        };
        self.inputs().map(input).chain([self.y.operand("y", Access::Write)])
    }

    /// `address` gives that of an operand by its name.
    pub fn declare(&self, address: impl Fn(&str) -> Argument, parameters: &mut Parameters) {
        for (name, matrix) in self.inputs().chain([("y", self.y)]) {
            matrix.declare(name, address(name), parameters);
        }
        if self.in_place {
            parameters.allow_aliasing(&["bias", "y"]);
        }
        if self.alpha != 1.0 {
            parameters.number("alpha", self.arithmetic(), self.alpha);
        }
        if self.read_bias().is_some() {
            parameters.number("beta", self.arithmetic(), self.beta);
        }
    }

    /// What its code depends on, beside its parameters.
    pub fn key(&self) -> String {
        let inputs = self.inputs().map(|(name, matrix)| format!("{name}={},", matrix.spread()));
        format!("{}{},{:?}", inputs.collect::<String>(), self.arithmetic(), self.activation).to_lowercase()
    }

    pub fn bind<'k>(&self, k: Builder<'k>) -> BoundEpilogue<'k> {
        let bind = |matrix: Option<Matrix>, name| matrix.map(|matrix| Input::InMemory(matrix.bind(k, name)));
        BoundEpilogue {
            alpha: k.optional_param("alpha"),
            beta: k.optional_param("beta"),
            inputs: [bind(self.a_scale, "a_scale"), bind(self.b_scale, "b_scale"), bind(self.read_bias(), "bias")],
            y: self.y.bind(k, "y"),
            epilogue: *self,
        }
    }
}

#[derive(Clone, Copy)]
enum Input<'k> {
    InMemory(BoundMatrix<'k>),
    Loaded(Value<'k>),
}

#[derive(Clone, Copy)]
pub struct BoundEpilogue<'k> {
    alpha: Option<Value<'k>>,
    beta: Option<Value<'k>>,
    /// The two scales and the bias.
    inputs: [Option<Input<'k>>; 3],
    pub y: BoundMatrix<'k>,
    epilogue: Epilogue,
}

impl<'k> BoundEpilogue<'k> {
    /// The epilogue of the tile `at`, with those inputs loaded that take few registers beside an accumulator of
    /// `wgmma`. Called before the main loop, it hides their latency, for which tensor cores would stand still.
    pub fn prefetched(mut self, at: Tile<'k>, tiling: &Tiling) -> Self {
        for input in self.inputs.iter_mut().flatten() {
            let Input::InMemory(matrix) = *input else { continue };
            let Matrix { rows, columns, dtype, .. } = matrix.layout;
            if tiling.can_hold([rows, columns], dtype) {
                *input = Input::Loaded(matrix.load_spread(at, tiling.shape()));
            }
        }
        self
    }

    /// Everything up to the activation, in the type of [`Epilogue::arithmetic`].
    pub fn affine(&self, at: Tile<'k>, sums: Value<'k>) -> Value<'k> {
        let (dtype, shape) = (self.epilogue.arithmetic(), sums.shape());
        let load = |input: Input<'k>| match input {
            Input::InMemory(matrix) => matrix.load_spread(at, [shape[0], shape[1]]).to(dtype),
            Input::Loaded(values) => values.to(dtype),
        };
        let [a_scale, b_scale, bias] = self.inputs.map(|input| input.map(load));
        // The small factors are multiplied first, in an order that does not depend on the number of rows.
        let is_scalar = b_scale.is_some_and(|scale| scale.shape().is_empty());
        let (scalar, vector) = if is_scalar { (b_scale, None) } else { (None, b_scale) };
        let factor = [self.alpha, scalar, a_scale].into_iter().flatten().reduce(|product, factor| product * factor);
        let scaled = [factor, vector].into_iter().flatten().fold(sums.to(dtype), |product, factor| product * factor);
        match bias.zip(self.beta) {
            None => scaled,
            Some((bias, beta)) if dtype.is_float() => bias.fma(beta, scaled),
            Some((bias, beta)) => bias * beta + scaled,
        }
    }

    /// The tile of `y`, ready to be stored.
    pub fn apply(&self, at: Tile<'k>, sums: Value<'k>) -> Value<'k> {
        saturate(self.epilogue.activation.apply(self.affine(at, sums)), self.epilogue.y.dtype)
    }
}

/// Rounds to nearest even. Integers and 8-bit floats saturate, and a NaN becomes the integer 0.
pub fn saturate(values: Value<'_>, dtype: DType) -> Value<'_> {
    match (values.dtype(), dtype.int_range()) {
        (_, None) => values.to(dtype),
        (DType::F64, _) => values.libdevice("__nv_rint", &[]).to(dtype),
        (from, _) if from.is_float() => values.to(DType::F32).libdevice("__nv_rintf", &[]).to(dtype),
        (from, Some((least, greatest))) if from.bytes() > dtype.bytes() => values.max(least).min(greatest).to(dtype),
        _ => values.to(dtype),
    }
}
