//! Grouped matmul: the rows of `x` come in groups, and each group has its own weights.
//!
//! ```text
//! y[rows of g] = swiglu(((x - x_offset) * x_scale)[rows of g] * ((w[g] - w_offset[g]) * w_scale[g]) + bias[g])
//! ```
//!
//! The host does not know the groups' sizes. `walk.rs` finds each program's tiles on the GPU, `factors.rs` and
//! `blocks.rs` read them, and `output.rs` stores them. `list.rs` states lists of separate tensors as the same problem.

mod blocks;
mod choice;
mod factors;
mod kernel;
mod list;
mod output;
mod source;
mod swiglu;
mod validate;
mod walk;

pub use list::{List, Lists, Operator};
pub use swiglu::{Gating, Swiglu};

use crate::gemm::{Accumulation, CostModel, Tiling, bucket};
use crate::linear::{Config, Decoding};
use crate::weights::WeightType;
use crate::{Access, Argument, Contents, DType, Device, Error, Footprint, Launch, Matrix, Operand, Operation, Program};
use kernel::Plan;
use walk::Walk;

/// The operands are `x`; `w` or the buffers of packed weights; those of `bias`, `w_scale`, `w_offset`, `x_scale` and
/// `x_offset` that it has; `ends`; those of `gather`, `scatter`, `row_weights` and `table` that it has; and `y`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Grouped {
    /// `[M, K]`, or with `gathers` any number of rows.
    pub x: Matrix,
    pub w: Stack,
    /// `[M, N]`, or `[M, N / 2]` after a SwiGLU of one matrix. With a `scatter`, any number of rows.
    pub y: Matrix,
    /// M: the rows that `ends` divides into groups.
    pub rows: u32,
    /// `[1 or matrices, 1, N]`.
    pub bias: Option<Matrix>,
    /// `[1 or matrices, blocks along K, blocks along N]`. A scale of `u8` is E8M0.
    pub w_scale: Option<Matrix>,
    pub w_offset: Option<Matrix>,
    /// `[1 or rows of x, blocks along K]`.
    pub x_scale: Option<Matrix>,
    pub x_offset: Option<Matrix>,
    /// The elements along K and along N that share a value of `w_scale` or `w_offset`, if the caller says.
    pub w_block: Option<[u32; 2]>,
    /// Likewise along K, for `x_scale` and `x_offset`.
    pub x_block: Option<u32>,
    pub swiglu: Option<Swiglu>,
    /// Whether row `i` is `x[gather[i]]`.
    pub gathers: bool,
    pub scatter: Option<Scatter>,
    /// The type of a vector with a factor for each of the M results.
    pub row_weights: Option<DType>,
    /// For 8-bit floats.
    pub accumulation: Accumulation,
    /// Whether each group's part of each input lies where `table` says. See [`Lists`].
    pub listed: bool,
}

/// The weights of all groups.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Stack {
    /// `[matrices, K, N]`.
    Plain(Matrix),
    /// `[matrices, ceil(K / 2), N]` bytes. An even K is in the low half.
    Nibbles(Matrix, Nibble),
    Packed(WeightType),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Nibble {
    /// Two's complement.
    Int4,
    E2M1,
}

/// What happens to result `i` and `y[scatter[i]]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scatter {
    /// It is stored there. Other rows of `y` are left as they are.
    Store,
    /// It is added there atomically, after a first kernel has cleared `y`.
    Sum,
}

impl Stack {
    /// The matrices, and N.
    pub fn shape(&self) -> [u32; 2] {
        match self {
            Self::Plain(w) | Self::Nibbles(w, _) => [w.batches, w.columns],
            Self::Packed(ty) => [ty.shape.matrices, ty.shape.rows].map(|size| size.try_into().unwrap_or(u32::MAX)),
        }
    }

    fn matrix(&self) -> Option<Matrix> {
        match *self {
            Self::Plain(w) | Self::Nibbles(w, _) => Some(w),
            Self::Packed(_) => None,
        }
    }
}

impl Grouped {
    /// The plain product.
    pub fn new(x: Matrix, w: Stack, y: Matrix) -> Self {
        Self {
            x,
            w,
            y,
            rows: x.rows,
            bias: None,
            w_scale: None,
            w_offset: None,
            x_scale: None,
            x_offset: None,
            w_block: None,
            x_block: None,
            swiglu: None,
            gathers: false,
            scatter: None,
            row_weights: None,
            accumulation: Accumulation::Exact,
            listed: false,
        }
    }

    fn gating(&self) -> Option<Gating> {
        self.swiglu.map(|swiglu| swiglu.gating)
    }

    /// The length of `ends`.
    pub fn groups(&self) -> u32 {
        self.w.shape()[0] / if self.gating() == Some(Gating::Separate) { 2 } else { 1 }
    }

    /// The columns that `y` must have.
    pub fn width(&self) -> u32 {
        self.w.shape()[1] / if matches!(self.gating(), Some(Gating::Halves | Gating::Interleaved)) { 2 } else { 1 }
    }

    /// The products that make one tile of `y`: the gate and the up part are two, unless they are interleaved.
    fn products(&self) -> u32 {
        if matches!(self.gating(), Some(Gating::Separate | Gating::Halves)) { 2 } else { 1 }
    }

    /// The inputs that a list has one of for each group.
    fn matrices(&self) -> impl Iterator<Item = (&'static str, Matrix)> + use<> {
        let all = [Some(self.x), self.w.matrix(), self.bias, self.w_scale, self.w_offset, self.x_scale, self.x_offset];
        list::NAMES.into_iter().zip(all).filter_map(|(name, matrix)| Some((name, matrix?)))
    }

    /// The vectors that say where rows come from and go to.
    fn routing(&self) -> impl Iterator<Item = (&'static str, Matrix)> + use<> {
        let entries = (list::ENTRY * self.matrices().count() as u32).saturating_mul(self.w.shape()[0]);
        let all = [
            ("ends", Some(DType::I32), self.groups()),
            ("gather", self.gathers.then_some(DType::I32), self.rows),
            ("scatter", self.scatter.map(|_| DType::I32), self.rows),
            ("row_weights", self.row_weights, self.rows),
            ("table", self.listed.then_some(DType::I64), entries),
        ];
        all.into_iter().filter_map(|(name, dtype, length)| {
            Some((name, Matrix { alignment: dtype?.bytes(), ..Matrix::new(dtype?, 1, length) }))
        })
    }

    /// The operands, with `describe` for all but the buffers of packed weights.
    fn operands_with(&self, describe: impl Fn(&str, Matrix) -> Access) -> Vec<Operand> {
        let all = self.matrices().chain(self.routing()).chain([("y", self.y)]);
        let mut operands: Vec<_> = all.map(|(name, matrix)| matrix.operand(name, describe(name, matrix))).collect();
        if self.listed {
            operands.iter_mut().take(self.matrices().count()).for_each(|list| list.footprint = Footprint::Listed);
        }
        operands.splice(1..1, self.decoder(Decoding::InLoop).iter().flat_map(|decoder| decoder.operands()));
        operands
    }

    /// Finds an operand by its name.
    fn addresses(&self) -> impl Fn(&str) -> Argument + use<> {
        let operands = self.operands_with(|_, _| Access::Write);
        move |name| Argument::operand(operands.iter().position(|own| own.name == name).expect("the operand exists"))
    }

    /// Ends for a tuner: groups of half to one and a half times the mean, in a scattered order.
    pub fn typical_ends(&self) -> Vec<i32> {
        let shares: Vec<f64> = (0..self.groups()).map(|group| 0.5 + (f64::from(group) * 0.618_034).fract()).collect();
        let (unit, mut sum) = (f64::from(self.rows) / shares.iter().sum::<f64>(), 0.0);
        let end = |share: &f64| {
            sum += share;
            (sum * unit).round() as i32
        };
        shares.iter().map(end).collect()
    }

    fn typical_contents(&self, name: &str, dtype: DType) -> Contents {
        let words = |values: Vec<i32>| Contents::Exact(values.into_iter().flat_map(i32::to_le_bytes).collect());
        match name {
            "ends" => words(self.typical_ends()),
            "gather" => Contents::Uniform { low: 0.0, high: self.x.rows.saturating_sub(1).into() },
            // No row twice, or the order of the stores would decide the result.
            "scatter" => words((0..self.rows.cast_signed()).collect()),
            "table" => Contents::Exact(list::stacked_table(self)),
            "w_scale" | "x_scale" if dtype == DType::U8 => Contents::Uniform { low: 124.0, high: 127.0 },
            "w_scale" | "x_scale" | "row_weights" => Contents::SCALES,
            "x" | "w" => Contents::numbers(dtype),
            _ => Contents::Uniform { low: 0.0, high: 2.0 },
        }
    }

    /// The options that reach the kernel.
    fn mode(&self) -> String {
        let weights = match &self.w {
            Stack::Plain(w) => w.class(),
            Stack::Nibbles(w, nibble) => format!("{nibble:?}:{}", w.class()),
            Stack::Packed(_) => self.decoder(Decoding::InLoop).map(|decoder| decoder.key()).unwrap_or_default(),
        };
        let blocks: String = self.all_blocks().map(|blocks| blocks.key()).collect();
        let swiglu = self.swiglu.map(|swiglu| (swiglu.gating, swiglu.limit().is_some()));
        let Self { gathers, scatter, row_weights, accumulation, listed, .. } = self;
        let routing = format!("{gathers},{scatter:?},{row_weights:?},{listed}");
        format!("{} {weights} {} {blocks}{swiglu:?},{routing},{accumulation:?}", self.x.class(), self.y.class())
    }
}

impl Operation for Grouped {
    type Config = Config;

    fn validate(&self) -> Result<(), Error> {
        validate::problem(self)
    }

    fn tuning_key(&self) -> String {
        format!("grouped {}x{}x{}x{} {}", self.groups(), bucket(self.rows), self.width(), self.x.columns, self.mode())
    }

    fn code_key(&self) -> String {
        let any = Config { tiling: Tiling::new([64; 3], 4, 1), decoding: Decoding::InLoop };
        let (walk, parameters) = (Walk::of(self), Plan::new(self, &any).parameters());
        format!("grouped {} {} {walk:?} {parameters}", self.x.columns, self.mode())
    }

    fn operands(&self) -> Vec<Operand> {
        self.operands_with(|name, matrix| match name {
            "y" => Access::Write,
            _ => Access::Read(self.typical_contents(name, matrix.dtype)),
        })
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
        Plan::new(self, config).programs(device.target)
    }

    fn launches(&self, config: &Config, device: &Device) -> Vec<Launch> {
        if self.y.is_empty() { Vec::new() } else { Plan::new(self, config).launches(device) }
    }

    fn workspace_bytes(&self, _: &Config, _: &Device) -> u64 {
        0
    }
}
