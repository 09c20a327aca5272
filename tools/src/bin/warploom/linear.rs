//! `warploom linear`: activations from a file, times one layer of a quantized checkpoint.

use std::collections::BTreeMap;
use std::path::PathBuf;

use warploom_harness::failure::{InFile, Result, note};
use warploom_kernels::linear::{self, Linear};
use warploom_kernels::weights::{Packing, Weights};
use warploom_kernels::{DType, Matrix, Operation};

use crate::layer::{self, Layout};
use crate::library;
use crate::named::{self, Named};

#[derive(clap::Args)]
pub struct Command {
    #[command(flatten)]
    layer: layer::Flags,
    /// A safetensors file with x [M,K]; optionally x_scale, and a bias for a layer that has none
    #[arg(long, value_name = "IN")]
    args: PathBuf,
    /// Where to write y = x * dequantize(w)^T + bias
    #[arg(long, value_name = "OUT")]
    out: PathBuf,
    /// The type of y: e4m3, e5m2, f16, bf16, f32, f64, i8 or i32 [default: that of x]
    #[arg(long, value_name = "TYPE")]
    out_dtype: Option<DType>,
    /// The type of the sums
    #[arg(long, default_value = "f32")]
    accumulator: Accumulator,
    /// Multiply f32 activations on tensor cores, as three bf16 each, and not by FMA
    #[arg(long)]
    split_f32: bool,
    /// Which matrix of a stack of experts to use
    #[arg(long, value_name = "N")]
    expert: Option<usize>,
    /// The order to put the weights in [default: the fastest, or that of a packed file]
    #[arg(long, value_name = "LAYOUT")]
    weight_layout: Option<Layout>,
    /// The order that a first kernel puts x in
    #[arg(long, value_name = "LAYOUT", default_value = "none")]
    x_layout: Layout,
    #[command(flatten)]
    flags: library::Flags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Accumulator {
    F32,
    F16,
    I32,
}

impl Command {
    pub fn run(self) -> Result<()> {
        let mut tensors = named::read(&self.args, &["x"], &["bias", "x_scale"])?;
        let (outer, x) = flatten(&tensors["x"]).in_file(&self.args)?;
        if let Some(scale) = tensors.get_mut("x_scale") {
            flatten_scale(scale, &outer, x.rows).in_file(&self.args)?;
        }
        let weights = self.weights(x)?;
        let (ty, bias) = (weights.ty(), &weights.buffers().bias);
        if !bias.is_empty() {
            let own = Named { dtype: DType::F32, shape: vec![ty.shape.rows as u32], bytes: bias.clone() };
            if tensors.insert("bias".into(), own).is_some() {
                return Err("it has a bias, and so does the layer; leave one out").in_file(&self.args);
            }
        }
        let problem = self.problem(x, &weights, &tensors).in_file(&self.args)?;
        problem.validate().in_file(&self.args)?;
        note(format_args!("{}: [{}, {}] of {}", self.layer.layer, ty.shape.rows, ty.shape.columns, ty.format));

        let bytes = self.flags.run(&problem, |operand| match Linear::weight_buffer(&weights, &operand.name) {
            Some(bytes) => bytes.to_vec(),
            None => tensors.remove(&operand.name.replace("a_scale", "x_scale")).map_or(Vec::new(), |named| named.bytes),
        })?;
        named::write_result(
            &self.out,
            &Named { dtype: problem.y.dtype, shape: [outer, vec![problem.y.columns]].concat(), bytes },
        )
    }

    fn weights(&self, x: Matrix) -> Result<Weights> {
        let (options, file) = (self.layer.options(Some(x.columns as usize)), &self.layer.weights);
        let checkpoint = self.layer.open(&self.out, false)?;
        let weights = checkpoint.load_matrix(&self.layer.layer, options, self.expert).in_file(file)?;
        let (own, best) = (weights.ty().packing, linear::best_packing(&weights.ty().format, x.dtype));
        let packing = Packing { propagation: self.weight_layout.map_or(own.propagation, Into::into), ..best };
        if packing == own { Ok(weights) } else { weights.repacked(packing).in_file(file) }
    }

    fn problem(&self, x: Matrix, weights: &Weights, tensors: &BTreeMap<String, Named>) -> Result<Linear, String> {
        let y = Matrix::new(self.out_dtype.unwrap_or(x.dtype), x.rows, weights.ty().shape.rows as u32);
        let optional = |name: &str| tensors.get(name).map(|tensor| tensor.matrix(name)).transpose();
        Ok(Linear {
            x_scale: optional("x_scale")?,
            bias: optional("bias")?,
            accumulator: match self.accumulator {
                Accumulator::F32 => linear::Accumulator::F32,
                Accumulator::F16 => linear::Accumulator::F16,
                Accumulator::I32 => linear::Accumulator::I32,
            },
            splits_f32: self.split_f32,
            x_layout: self.x_layout.into(),
            ..Linear::new(x, weights.ty().clone(), y)
        })
    }
}

/// Makes `x_scale` a column: of one value, or of one for each of the `rows` that the `outer` sizes of `x` make.
fn flatten_scale(scale: &mut Named, outer: &[u32], rows: u32) -> Result<(), String> {
    let is_vector =
        matches!(scale.shape[..], [count] | [count, 1] | [1, count] | [1, count, 1] | [1, 1, count] if count == rows);
    scale.shape = match &scale.shape[..] {
        shape if shape.iter().all(|&size| size == 1) => vec![1, 1],
        shape if is_vector || shape == outer || shape.strip_suffix(&[1]) == Some(outer) => vec![rows, 1],
        shape => {
            return Err(format!("`x_scale` is {shape:?}, but must be one value, or {outer:?} for the rows of `x`"));
        }
    };
    Ok(())
}

/// The sizes before K, and `x` as one matrix.
fn flatten(x: &Named) -> Result<(Vec<u32>, Matrix), String> {
    let (&columns, outer) = x.shape.split_last().ok_or("`x` is a scalar, but must be [M, K]")?;
    Ok((
        outer.into(),
        Matrix::new(x.dtype, outer.iter().fold(1, |rows: u32, &size| rows.saturating_mul(size)), columns),
    ))
}
