//! What a grouped product refuses.

use super::blocks::{Blocks, MIN_DEPTH};
use super::{Gating, Grouped, Scatter, Stack};
use crate::gemm::Epilogue;
use crate::weights::{Code, UNIT};
use crate::{DType, Error, MAX_SIZE, Matrix};

/// The table of a list is indexed with 32 bits.
const MAX_MATRICES: u32 = 1 << 24;

pub fn problem(problem: &Grouped) -> Result<(), Error> {
    problem.matrices().try_for_each(|(name, matrix)| matrix.validate(name))?;
    types(problem)?;
    Epilogue::new(DType::F32, problem.y).validate()?;
    shapes(problem)?;
    packed(problem)?;
    let mut small = problem.matrices().filter(|(name, _)| !["x", "w"].contains(name));
    small.try_for_each(|(name, matrix)| blocks(problem, name, matrix))
}

fn types(problem: &Grouped) -> Result<(), Error> {
    use DType::*;
    let (x, y) = (problem.x.dtype, problem.y.dtype);
    let refusal = match (&problem.w, problem.row_weights) {
        _ if !matches!(x, F16 | BF16 | F32 | I8 | E4M3 | E5M2) => {
            format!("`x` cannot be {x}; use f16, bf16, f32, i8, e4m3 or e5m2")
        }
        (Stack::Plain(w), _) if w.dtype != x && !matches!(w.dtype, I8 | E4M3 | E5M2) => {
            format!("`x` is {x} and `w` is {}, but `w` must have the type of `x`, or be i8, e4m3 or e5m2", w.dtype)
        }
        (Stack::Nibbles(w, _), _) if !matches!(w.dtype, U8 | I8) => {
            format!("`w` is {}, but 4-bit weights come in pairs as u8 or i8", w.dtype)
        }
        (_, Some(dtype)) if !dtype.is_float() => format!("`row_weights` is {dtype}, but must have a float type"),
        _ if problem.scatter == Some(Scatter::Sum) && !matches!(y, F16 | BF16 | F32) => {
            format!("rows cannot be added up in a `y` of {y}; use f16, bf16 or f32")
        }
        _ => return Ok(()),
    };
    Err(Error::Type(refusal))
}

fn shapes(problem: &Grouped) -> Result<(), Error> {
    let (&Grouped { x, y, rows, .. }, [matrices, n], width) = (problem, problem.w.shape(), problem.width());
    let k = x.columns;
    let refusal = match (&problem.w, problem.gating()) {
        _ if x.batches != 1 || y.batches != 1 => format!("`x` is {x} and `y` is {y}, but neither can be a batch"),
        _ if rows > MAX_SIZE => format!("there are {rows} rows, but no size may be above {MAX_SIZE}"),
        _ if matrices > MAX_MATRICES => format!("`w` has {matrices} matrices, and may have at most {MAX_MATRICES}"),
        (Stack::Plain(w), _) if w.rows != k => {
            format!("`x` is {x} and `w` is {w}, but `x` needs a column for each row of `w`")
        }
        (Stack::Nibbles(w, _), _) if w.rows != k.div_ceil(2) => {
            format!("`x` is {x} and `w` is {w}, but with two weights in a byte, `w` needs {} rows", k.div_ceil(2))
        }
        (Stack::Packed(ty), _) if ty.shape.columns != k as usize => {
            format!("`x` is {x}, but the weights need {} columns", ty.shape.columns)
        }
        (_, Some(Gating::Separate)) if matrices % 2 != 0 => {
            format!("`w` has {matrices} matrices, but separate SwiGLU needs a gate and an up matrix for each group")
        }
        (_, Some(Gating::Halves | Gating::Interleaved)) if n % 2 != 0 => {
            format!("`w` has {n} columns, but SwiGLU needs as many for the gate as for the up part")
        }
        _ if !problem.gathers && x.rows != rows => format!("`x` is {x}, but without a gather it needs {rows} rows"),
        _ if y.columns != width || problem.scatter.is_none() && y.rows != rows => {
            format!("`y` is {y}, but the result has {rows} rows and {width} columns")
        }
        _ if problem.w_block.is_some_and(|block| block.contains(&0)) || problem.x_block == Some(0) => {
            "a block of scales cannot have a size of 0".into()
        }
        _ if !y.is_row_major() => "`y` is column-major, but a grouped product writes rows; make it row-major".into(),
        _ => match problem.swiglu.and_then(|swiglu| swiglu.limit()) {
            Some(limit) if limit.is_nan() || limit < 0.0 => format!("SwiGLU's limit is {limit}, but must be 0 or more"),
            _ => return Ok(()),
        },
    };
    Err(Error::Shape(refusal))
}

fn packed(problem: &Grouped) -> Result<(), Error> {
    let Stack::Packed(ty) = &problem.w else { return Ok(()) };
    ty.format.check()?;
    ty.shape.check()?;
    let (code, width) = (&ty.format.code, problem.width());
    let refusal = if problem.w_scale.or(problem.w_offset).is_some() || problem.w_block.is_some() {
        "packed weights hold their own scales and zeros; leave `w_scale`, `w_offset` and `w_block` out".into()
    } else if ty.reordered.is_some() {
        "a grouped product cannot read weights whose columns are reordered; quantize them without act-order".into()
    } else if problem.gating() == Some(Gating::Halves) && !width.is_multiple_of(UNIT as u32) {
        format!(
            "the halves of packed weights must be a multiple of {UNIT} wide, and these are {width}; reshape the stack \
             from [G, N, K] to [2G, N / 2, K] before it is loaded, and use separate SwiGLU"
        )
    } else if problem.operand() == DType::F16 && matches!(code, Code::Table(_)) && code.magnitude() > 65504.0 {
        "the table has entries beyond the range of f16; divide them, and multiply the scales".into()
    } else {
        return Ok(());
    };
    Err(Error::Unsupported(refusal))
}

fn blocks(problem: &Grouped, name: &'static str, matrix: Matrix) -> Result<(), Error> {
    let (dtype, is_of_x) = (matrix.dtype, name.starts_with('x'));
    if name.ends_with("scale") && !dtype.is_float() && dtype != DType::U8 {
        return Err(Error::Type(format!("`{name}` is {dtype}, but must have a float type, or be E8M0 as u8")));
    }
    if !name.ends_with("scale") && matches!(dtype, DType::U8 | DType::I64) {
        return Err(Error::Type(format!("`{name}` is {dtype}, but must have a float type, or be i8, i16 or i32")));
    }
    let ([matrices, n], m, k) = (problem.w.shape(), problem.x.rows, problem.x.columns);
    let suits = |blocks: Blocks| match (blocks.height.unwrap_or(1), blocks.depth) {
        (height, depth) if name == "bias" => height == 1 && depth.is_none(),
        (height, depth) => (height == 1 || !is_of_x) && depth.is_none_or(|depth| depth.is_multiple_of(MIN_DEPTH)),
    };
    let has_matrices = matrix.batches == 1 || !is_of_x && matrix.batches == matrices;
    let has_rows = !is_of_x || [1, m].contains(&matrix.rows);
    match Blocks::of(problem, name, matrix) {
        Ok(blocks) if has_matrices && suits(blocks) => return Ok(()),
        Err(why) if has_matrices && has_rows && name != "bias" => {
            let option = if is_of_x { "x_block" } else { "w_block" };
            let flag = option.replace('_', "-");
            return Err(Error::Shape(format!(
                "`{name}` is {matrix}: {why}; give the size of a block as `{option}` (--{flag})"
            )));
        }
        _ => {}
    }
    let (along_k, sizes) = (format!("1 or ceil({k} / S)"), format!("S is a multiple of {MIN_DEPTH}"));
    let wanted = match name {
        "bias" => format!("[1, {n}], for all matrices or for each of the {matrices}"),
        _ if is_of_x => format!("[1 or {m}, {along_k}], where {sizes}"),
        _ => format!("[{along_k}, 1 or ceil({n} / T)], for all matrices or for each of the {matrices}, where {sizes}"),
    };
    Err(Error::Shape(format!("`{name}` is {matrix}, but must be {wanted}")))
}

impl Grouped {
    /// Whether `ends`, `gather` or `scatter` holds what the product expects. The kernel is safe with any contents.
    pub fn check_contents(&self, name: &str, values: &[i32]) -> Result<(), Error> {
        let length = if name == "ends" { self.groups() } else { self.rows };
        if values.len() != length as usize {
            let is_paired = name == "ends" && self.gating() == Some(Gating::Separate);
            let why = if is_paired { ", since separate SwiGLU takes two matrices for each group" } else { "" };
            return Err(Error::Shape(format!("`{name}` has {} entries, but needs {length}{why}", values.len())));
        }
        let mut named = std::collections::HashSet::new();
        let mut refusal = |index: usize, value: i64| match name {
            "ends" => {
                let start = index.checked_sub(1).map_or(0, |before| values[before]);
                let range = format!("from the group's start, {start}, to the number of rows, {}", self.rows);
                (!(start.into()..=self.rows.into()).contains(&value)).then(|| format!("must be {range}"))
            }
            _ => match if name == "gather" { self.x.rows } else { self.y.rows } {
                limit if !(-1..limit.into()).contains(&value) => {
                    Some(format!("must be one of the {limit} rows, or -1 for none"))
                }
                _ if name == "scatter" && self.scatter == Some(Scatter::Store) && value >= 0 => {
                    (!named.insert(value)).then(|| "so is an earlier one; ask for their sum".into())
                }
                _ => None,
            },
        };
        values.iter().enumerate().try_for_each(|(index, &value)| match refusal(index, value.into()) {
            Some(why) => Err(Error::Data(format!("`{name}[{index}]` is {value}, but {why}"))),
            None => Ok(()),
        })
    }
}
