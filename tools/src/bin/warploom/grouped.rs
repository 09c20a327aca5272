//! `warploom grouped`: groups of rows from a file, each times its own weights.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use warploom_harness::failure::{InFile, Result};
use warploom_kernels::gemm::Accumulation;
use warploom_kernels::grouped::{self, Grouped, Nibble, Scatter, Stack, Swiglu};
use warploom_kernels::linear::{self, Linear};
use warploom_kernels::weights::Weights;
use warploom_kernels::{DType, Matrix, Operation};

use crate::named::{self, Named};
use crate::{layer, library};

const OPTIONAL: [&str; 8] = ["bias", "w_scale", "w_offset", "x_scale", "x_offset", "gather", "scatter", "row_weights"];

#[derive(clap::Args)]
#[command(mut_arg("weights", |flag| flag.required(false).requires("layer")))]
#[command(mut_arg("layer", |flag| flag.required(false).requires("weights")))]
#[command(mut_arg("format", |flag| flag.requires("weights")))]
pub struct Command {
    /// A safetensors file with x [M,K], ends [G] and, without --weights, w [G,K,N]; optionally bias, w_scale, w_offset,
    /// x_scale, x_offset, gather, scatter and row_weights
    #[arg(long, value_name = "IN")]
    args: PathBuf,
    /// Where to write y
    #[arg(long, value_name = "OUT")]
    out: PathBuf,
    /// Apply silu(gate) * up, with the gate's weights and the up weights placed so
    #[arg(long, value_name = "FORM")]
    swiglu: Option<Gating>,
    /// Use gpt-oss's clamped SwiGLU, whose own limit is 7
    #[arg(long, value_name = "L", requires = "swiglu")]
    swiglu_limit: Option<f32>,
    /// The type of y: e4m3, e5m2, f16, bf16, f32, f64, i8 or i32 [default: that of x]
    #[arg(long, value_name = "TYPE")]
    out_dtype: Option<DType>,
    /// The file holds w as [G,N,K], and a w_scale or w_offset of three dimensions likewise
    #[arg(long, conflicts_with = "weights")]
    transpose_w: bool,
    /// Each byte of w holds two weights along K, the first in its low half
    #[arg(long, value_name = "CODE", conflicts_with = "weights")]
    nibbles: Option<Code>,
    /// The weights that share a value of w_scale or w_offset: S along K by T along N [default: what their shapes show]
    #[arg(long, value_name = "SxT", conflicts_with = "weights", value_parser = parse_block)]
    w_block: Option<[u32; 2]>,
    /// The elements along K that share a value of x_scale or x_offset [default: what their shapes show]
    #[arg(long, value_name = "S")]
    x_block: Option<u32>,
    /// With a scatter, the rows of y [default: up to the last that it names]
    #[arg(long, value_name = "ROWS")]
    out_rows: Option<u32>,
    /// With a scatter, add up the results that name the same row
    #[arg(long)]
    sum: bool,
    /// Leave sums of 8-bit floats to the tensor cores, which on Hopper keep fewer bits than f32
    #[arg(long)]
    fast_accumulation: bool,
    #[command(flatten)]
    layer: Option<layer::Flags>,
    #[command(flatten)]
    flags: library::Flags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Gating {
    /// Two matrices for each group, the gate's first
    Separate,
    /// The first half of the columns is the gate's
    Halves,
    /// The even columns are the gate's
    Interleaved,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Code {
    /// Two's complement
    Int4,
    /// E2M1
    Mxfp4,
}

type Tensors = BTreeMap<String, Named>;

impl Command {
    pub fn run(self) -> Result<()> {
        let required = if self.layer.is_some() { &["x", "ends"][..] } else { &["x", "w", "ends"] };
        let mut tensors = named::read(&self.args, required, &OPTIONAL)?;
        let weights = self.weights(&mut tensors)?;
        let problem = self.problem(&mut tensors, weights.as_ref()).in_file(&self.args)?;
        let scatter = indices(&mut tensors, "scatter").in_file(&self.args)?;
        let mut bytes = self.flags.run(&problem, |operand| {
            let packed = weights.as_ref().and_then(|weights| Linear::weight_buffer(weights, &operand.name));
            let named = tensors.remove(&*operand.name).map(|tensor| tensor.bytes);
            named.or(packed.map(<[u8]>::to_vec)).unwrap_or_default()
        })?;
        let Matrix { dtype, rows, columns, .. } = problem.y;
        if let Some(named) = scatter.filter(|_| !bytes.is_empty()).map(HashSet::<i32>::from_iter) {
            // A scatter leaves other rows as they are, and a file has nothing there to keep.
            let lines = bytes.chunks_mut(columns as usize * dtype.bytes() as usize).zip(0..);
            lines.filter(|(_, row)| !named.contains(row)).for_each(|(line, _)| line.fill(0));
        }
        named::write_result(&self.out, &Named { dtype, shape: vec![rows, columns], bytes })
    }

    /// The layer of a checkpoint, whose bias joins the tensors.
    fn weights(&self, tensors: &mut Tensors) -> Result<Option<Weights>> {
        let (Some(layer), x) = (&self.layer, &tensors["x"]) else { return Ok(None) };
        let options = layer.options(x.shape.last().map(|&columns| columns as usize));
        let mut weights = layer.open(&self.out, false)?.load(&layer.layer, options).in_file(&layer.weights)?;
        let best = linear::best_packing(&weights.ty().format, x.dtype);
        if weights.ty().packing != best {
            weights = weights.repacked(best).in_file(&layer.weights)?;
        }
        let (shape, bytes) = (weights.ty().shape, weights.buffers().bias.clone());
        let bias = Named { dtype: DType::F32, shape: vec![shape.matrices as u32, shape.rows as u32], bytes };
        if !bias.bytes.is_empty() && tensors.insert("bias".into(), bias).is_some() {
            return Err("it has a bias, and so does the layer; leave one out").in_file(&self.args);
        }
        Ok(Some(weights))
    }

    fn stack(&self, tensors: &Tensors, x: Matrix) -> Result<Stack, String> {
        let depth = if self.nibbles.is_some() { x.columns.div_ceil(2) } else { x.columns };
        let w = match &tensors["w"] {
            // The library would show the shape that the flag makes, and not the file's.
            w if self.transpose_w && w.shape.last() != Some(&depth) => {
                return Err(format!(
                    "`w` is {:?}, but with --transpose-w and this `x` must be [G, N, {depth}]",
                    w.shape
                ));
            }
            w if w.shape.len() == 3 => self.oriented(w.matrix("w")?),
            w => return Err(format!("`w` is {:?}, but must be a stack of matrices", w.shape)),
        };
        Ok(match self.nibbles {
            None if w.dtype == DType::U8 => return Err("`w` is u8; say what its bytes hold with --nibbles".into()),
            None => Stack::Plain(w),
            Some(Code::Int4) => Stack::Nibbles(w, Nibble::Int4),
            Some(Code::Mxfp4) => Stack::Nibbles(w, Nibble::E2M1),
        })
    }

    fn oriented(&self, matrix: Matrix) -> Matrix {
        if self.transpose_w { matrix.transposed() } else { matrix }
    }

    /// The first dimension of what belongs to the weights counts their matrices, and that of the others the rows of `x`.
    fn blocks(&self, tensors: &Tensors, name: &str, count: u32) -> Result<Option<Matrix>, String> {
        let Some(tensor) = tensors.get(name) else { return Ok(None) };
        let (matrix, row) = (tensor.matrix(name)?, |columns| Matrix::new(tensor.dtype, 1, columns));
        Ok(Some(match tensor.shape[..] {
            [_] if name.starts_with('x') => matrix.transposed(),
            _ if name.starts_with('x') => matrix,
            [_] if name == "bias" => matrix,
            [matrices, ..] if ![1, count].contains(&matrices) => {
                let shape = &tensor.shape;
                return Err(format!(
                    "`{name}` is {shape:?}, but its first dimension counts the weights' matrices, and must be {count} or 1"
                ));
            }
            [matrices] => row(1).batched(matrices),
            [matrices, columns] => row(columns).batched(matrices),
            _ if name == "bias" => matrix,
            _ => self.oriented(matrix),
        }))
    }

    fn problem(&self, tensors: &mut Tensors, weights: Option<&Weights>) -> Result<Grouped, String> {
        let [ends, gather, scatter] = ["ends", "gather", "scatter"].map(|name| indices(tensors, name));
        let (ends, gather, scatter) = (ends?, gather?, scatter?);
        let x = match &tensors["x"] {
            x if x.shape.len() == 2 => x.matrix("x")?,
            x => return Err(format!("`x` is {:?}, but must be a matrix", x.shape)),
        };
        if scatter.is_none() && (self.sum || self.out_rows.is_some()) {
            return Err("--sum and --out-rows need a tensor \"scatter\"".into());
        }
        let rows = gather.as_ref().map_or(x.rows, |gather| gather.len() as u32);
        if let Some(Named { shape, .. }) = tensors.get("row_weights").filter(|weights| weights.shape != [rows]) {
            return Err(format!("`row_weights` is {shape:?}, but must be [{rows}]"));
        }
        let swiglu = self.swiglu.map(|gating| match gating {
            Gating::Separate => Swiglu::new(grouped::Gating::Separate),
            Gating::Halves => Swiglu::new(grouped::Gating::Halves),
            Gating::Interleaved => Swiglu::new(grouped::Gating::Interleaved),
        });
        let w = weights.map_or_else(|| self.stack(tensors, x), |weights| Ok(Stack::Packed(weights.ty().clone())))?;
        let [matrices, _] = w.shape();
        let blocks = |name| self.blocks(tensors, name, matrices);
        let mut problem = Grouped {
            rows,
            bias: blocks("bias")?,
            w_scale: blocks("w_scale")?,
            w_offset: blocks("w_offset")?,
            x_scale: blocks("x_scale")?,
            x_offset: blocks("x_offset")?,
            w_block: self.w_block,
            x_block: self.x_block,
            swiglu: swiglu.map(|swiglu| self.swiglu_limit.map_or(swiglu, |limit| swiglu.clamped(limit))),
            gathers: gather.is_some(),
            scatter: scatter.as_ref().map(|_| if self.sum { Scatter::Sum } else { Scatter::Store }),
            row_weights: tensors.get("row_weights").map(|weights| weights.dtype),
            accumulation: if self.fast_accumulation { Accumulation::Fast } else { Accumulation::Exact },
            ..Grouped::new(x, w, x)
        };
        let named = |scatter: &Vec<i32>| scatter.iter().map(|&row| (row.max(-1) as u32).wrapping_add(1)).max();
        let out_rows = self.out_rows.or(scatter.as_ref().map(|it| named(it).unwrap_or(0))).unwrap_or(rows);
        problem.y = Matrix::new(self.out_dtype.unwrap_or(x.dtype), out_rows, problem.width());
        problem.validate().map_err(|error| error.to_string())?;
        for (name, values) in [("ends", ends), ("gather", gather), ("scatter", scatter)] {
            values.map_or(Ok(()), |values| problem.check_contents(name, &values)).map_err(|error| error.to_string())?;
        }
        Ok(problem)
    }
}

fn parse_block(text: &str) -> Result<[u32; 2], String> {
    let block = text.split_once('x').and_then(|(depth, width)| Some([depth.parse().ok()?, width.parse().ok()?]));
    block.ok_or_else(|| "it is a size along K and one along N, as in 128x128 or 96x1".into())
}

/// The values of a vector of i32 or i64, which is left as i32.
fn indices(tensors: &mut Tensors, name: &str) -> Result<Option<Vec<i32>>, String> {
    let Some(Named { dtype, shape, bytes }) = tensors.get_mut(name) else { return Ok(None) };
    if shape.len() != 1 || !matches!(dtype, DType::I32 | DType::I64) {
        return Err(format!("`{name}` is {shape:?} of {dtype}, but must be a vector of i32 or i64"));
    }
    let wide: Vec<f64> = bytes.chunks(dtype.bytes() as usize).map(|bytes| dtype.read(bytes)).collect();
    if let Some(index) = wide.iter().position(|&value| f64::from(value as i32) != value) {
        return Err(format!("`{name}[{index}]` is {}, which is no row", wide[index]));
    }
    let values: Vec<i32> = wide.into_iter().map(|value| value as i32).collect();
    (*dtype, *bytes) = (DType::I32, values.iter().flat_map(|value| value.to_le_bytes()).collect());
    Ok(Some(values))
}
