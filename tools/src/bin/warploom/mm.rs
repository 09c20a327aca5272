//! `warploom mm`: a dense product of tensors from a file.

use std::collections::BTreeMap;
use std::path::PathBuf;

use warploom_harness::failure::{InFile, Result};
use warploom_kernels::Error;
use warploom_kernels::dense::Matmul;
use warploom_kernels::gemm::{self, Accumulation};
use warploom_kernels::{DType, Matrix, Operation};

use crate::library;
use crate::named::{self, Named};

#[derive(clap::Args)]
pub struct Command {
    /// A safetensors file with a [M,K] and b [K,N], or batches of them; optionally bias, a_scale and b_scale
    #[arg(long, value_name = "IN")]
    args: PathBuf,
    /// Where to write y = activation(alpha * a x b + beta * bias)
    #[arg(long, value_name = "OUT")]
    out: PathBuf,
    /// Multiplies the product
    #[arg(long, value_name = "A", default_value_t = 1.0, allow_hyphen_values = true)]
    alpha: f64,
    /// Multiplies the bias. With 0, the bias is not read
    #[arg(long, value_name = "B", default_value_t = 1.0, allow_hyphen_values = true)]
    beta: f64,
    #[arg(long)]
    activation: Option<Activation>,
    /// The type of y: e4m3, e5m2, f16, bf16, f32, f64, i8 or i32 [default: that of a]
    #[arg(long, value_name = "TYPE")]
    out_dtype: Option<DType>,
    /// The file holds a as [K,M]
    #[arg(long)]
    transpose_a: bool,
    /// The file holds b as [N,K], and b_scale likewise unless it is a vector
    #[arg(long)]
    transpose_b: bool,
    /// How f32 operands are multiplied
    #[arg(long, default_value = "exact")]
    precision: Precision,
    /// Leave sums of 8-bit floats to the tensor cores, which on Hopper keep fewer bits than f32
    #[arg(long)]
    fast_accumulation: bool,
    /// Give each row of y the same bits whatever M is
    #[arg(long)]
    batch_invariant: bool,
    #[command(flatten)]
    flags: library::Flags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Activation {
    Relu,
    Gelu,
    GeluTanh,
    Silu,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Precision {
    Exact,
    Tf32,
    Tf32x3,
    Bf16x3,
    Bf16x6,
}

impl Command {
    pub fn run(self) -> Result<()> {
        let mut tensors = named::read(&self.args, &["a", "b"], &["bias", "a_scale", "b_scale"])?;
        let problem = self.problem(&tensors).in_file(&self.args)?;
        problem.validate().map_err(|error| self.with_orientation(error, &tensors)).in_file(&self.args)?;
        let rank = tensors["a"].shape.len().max(tensors["b"].shape.len());
        let Matrix { dtype, batches, rows, columns, .. } = problem.y;
        let bytes =
            self.flags.run(&problem, |operand| tensors.remove(&*operand.name).map_or(Vec::new(), |t| t.bytes))?;
        named::write_result(&self.out, &Named { dtype, shape: [batches, rows, columns][3 - rank..].to_vec(), bytes })
    }

    /// Errors give the shapes of the product, which are not the file's where a flag transposes them.
    fn with_orientation(&self, error: Error, tensors: &BTreeMap<String, Named>) -> String {
        let Error::Sizes { operands, message } = error else { return error.to_string() };
        let turned = [("a", self.transpose_a), ("b", self.transpose_b), ("b_scale", self.transpose_b)];
        let is_named = |name: &str| operands.iter().any(|operand| operand == name) && tensors[name].shape.len() >= 2;
        let notes = turned.into_iter().filter(|&(name, is_transposed)| is_transposed && is_named(name));
        let notes: String = notes.map(|(name, _)| format!("; the file holds `{name}` transposed")).collect();
        message + &notes
    }

    fn problem(&self, tensors: &BTreeMap<String, Named>) -> Result<Matmul, String> {
        let oriented = |matrix: Matrix, is_transposed: bool| if is_transposed { matrix.transposed() } else { matrix };
        let factor = |name: &str, is_transposed: bool| match &tensors[name] {
            tensor if tensor.shape.len() >= 2 => Ok(oriented(tensor.matrix(name)?, is_transposed)),
            tensor => Err(format!("`{name}` is {:?}, but must be a matrix or a batch of them", tensor.shape)),
        };
        let optional = |name: &str, is_transposed: fn(&Self, usize) -> bool| {
            let matrix = |tensor: &Named| {
                Ok::<_, String>(oriented(tensor.matrix(name)?, is_transposed(self, tensor.shape.len())))
            };
            tensors.get(name).map(matrix).transpose()
        };
        let (a, b) = (factor("a", self.transpose_a)?, factor("b", self.transpose_b)?);
        if a.batches != b.batches && a.batches != 1 && b.batches != 1 {
            return Err(format!("`a` is {a} and `b` is {b}, but their batches must be of one size"));
        }
        let batches = if a.batches == 1 { b.batches } else { a.batches };
        let y = Matrix::new(self.out_dtype.unwrap_or(a.dtype), a.rows, b.columns).batched(batches);
        Ok(Matmul {
            // A vector of scales for A has one for each row.
            a_scale: optional("a_scale", |_, rank| rank == 1)?,
            b_scale: optional("b_scale", |command, rank| rank >= 2 && command.transpose_b)?,
            bias: optional("bias", |_, _| false)?,
            alpha: self.alpha,
            beta: self.beta,
            activation: match self.activation {
                None => gemm::Activation::None,
                Some(Activation::Relu) => gemm::Activation::Relu,
                Some(Activation::Gelu) => gemm::Activation::Gelu,
                Some(Activation::GeluTanh) => gemm::Activation::GeluTanh,
                Some(Activation::Silu) => gemm::Activation::Silu,
            },
            precision: match self.precision {
                Precision::Exact => gemm::Precision::Exact,
                Precision::Tf32 => gemm::Precision::Tf32,
                Precision::Tf32x3 => gemm::Precision::Tf32x3,
                Precision::Bf16x3 => gemm::Precision::Bf16x3,
                Precision::Bf16x6 => gemm::Precision::Bf16x6,
            },
            accumulation: if self.fast_accumulation { Accumulation::Fast } else { Accumulation::Exact },
            batch_invariant: self.batch_invariant,
            ..Matmul::new(a, b, y)
        })
    }
}
