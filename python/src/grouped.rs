//! Grouped products: of lists of tensors, and of stacked weights.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use warploom::cuda::lists::{self, Call, Tensor};
use warploom::cuda::{Choice, DType, Error, GroupedMatmul, Library, Matrix, RawBuffer, Swiglu};

use crate::layout::Layout;
use crate::library::exception;
use crate::problem::{AnyProblem, Problem, dtype, named, with};

fn swiglu(gating: Option<&str>, limit: Option<f32>) -> PyResult<Option<Swiglu>> {
    let choices = [("separate", Swiglu::SEPARATE), ("halves", Swiglu::HALVES), ("interleaved", Swiglu::INTERLEAVED)];
    match (gating.map(|name| named("`gating`", name, &choices)).transpose()?, limit) {
        (None, Some(_)) => Err(PyValueError::new_err("`limit` clamps a SwiGLU, so it needs a `gating`")),
        (Some(swiglu), Some(limit)) => Ok(Some(swiglu.clamped(limit))),
        (swiglu, None) => Ok(swiglu),
    }
}

fn block_size(size: i64) -> PyResult<usize> {
    size.try_into().map_err(|_| PyValueError::new_err(format!("a block of scales cannot have a size of {size}")))
}

fn block_of_w(sizes: Vec<i64>) -> PyResult<[usize; 2]> {
    match sizes[..] {
        [along_k, along_n] => Ok([block_size(along_k)?, block_size(along_n)?]),
        _ => Err(PyValueError::new_err(format!("`w_block` is {sizes:?}, but must be a size along K and one along N"))),
    }
}

#[derive(Clone, Copy)]
enum Operator {
    Plain,
    Int8,
    Int4,
    Fp8,
    Mxfp4,
}

/// A call on lists, without their memory. Its inputs are their tensors, list after list.
struct Lists {
    operator: Operator,
    /// `x`, `w`, `w_scale`, `w_offset`, `x_scale`, `x_offset` and `bias`.
    matrices: [Vec<Option<Matrix>>; 7],
    w_block: Option<[usize; 2]>,
    x_block: Option<usize>,
    out_dtype: Option<DType>,
    swiglu: Option<Swiglu>,
}

impl Lists {
    fn call(&self, mut tensor: impl FnMut(Matrix) -> Tensor<'static>) -> Result<Call<'static>, Error> {
        use Operator::*;
        let mut all: [Vec<_>; 7] =
            self.matrices.each_ref().map(|list| list.iter().map(|it| it.map(&mut tensor)).collect());
        let x_block = self.x_block.map(|along_k| [1, along_k]);
        // The lists of scales and offsets follow `x` and `w`.
        for (list, block) in all[2..].iter_mut().zip([self.w_block, self.w_block, x_block, x_block]) {
            let Some([rows, columns]) = block else { continue };
            list.iter_mut().flatten().for_each(|tensor| *tensor = tensor.in_blocks(rows, columns));
        }
        let [x, w, w_scale, w_offset, x_scale, x_offset, bias] = &all;
        let [x, w, w_scale, x_scale] =
            &[x, w, w_scale, x_scale].map(|list| Vec::from_iter(list.iter().flatten().copied()));
        let out = self.out_dtype;
        match (self.operator, self.swiglu) {
            (Plain, None) => lists::grouped_matmul(x, w, bias),
            (Int8, None) => lists::grouped_matmul_quant(x, w, w_scale, w_offset, x_scale, x_offset, bias, out),
            (Int4, None) => lists::grouped_matmul_quant_int4(x, w, w_scale, w_offset, x_scale, x_offset, bias, out),
            (Fp8, None) => lists::grouped_matmul_fp8(x, w, w_scale, x_scale, bias, out),
            (Mxfp4, None) => lists::grouped_matmul_mxfp4(x, w, w_scale, x_scale, bias, out),
            (Plain, Some(gate)) => lists::grouped_matmul_swiglu(x, w, bias, gate),
            (Int8, Some(gate)) => {
                lists::grouped_matmul_quant_swiglu(x, w, w_scale, w_offset, x_scale, x_offset, bias, out, gate)
            }
            (Int4, Some(gate)) => {
                lists::grouped_matmul_quant_int4_swiglu(x, w, w_scale, w_offset, x_scale, x_offset, bias, out, gate)
            }
            (Fp8, Some(gate)) => lists::grouped_matmul_fp8_swiglu(x, w, w_scale, x_scale, bias, out, gate),
            (Mxfp4, Some(gate)) => lists::grouped_matmul_mxfp4_swiglu(x, w, w_scale, x_scale, bias, out, gate),
        }
    }
}

#[expect(unsafe_code, reason = "the library runs on raw addresses")]
impl AnyProblem for Lists {
    fn prepare(&self, library: &Library) -> Result<Choice, Error> {
        library.prepare_lists(&self.call(Tensor::meta)?)
    }

    fn tune(&self, library: &Library) -> Result<Choice, Error> {
        library.tune_lists(&self.call(Tensor::meta)?)
    }

    unsafe fn run(
        &self,
        library: &Library,
        stream: usize,
        inputs: &[RawBuffer],
        output: RawBuffer,
        _workspace: RawBuffer,
    ) -> Result<(), Error> {
        let mut inputs = inputs.iter();
        // SAFETY: passed on to the caller.
        let placed =
            |matrix| inputs.next().map_or(Tensor::meta(matrix), |&input| unsafe { Tensor::raw(matrix, input) });
        let call = self.call(placed)?;
        // SAFETY: passed on to the caller.
        unsafe { library.run_lists_raw(stream, &call, output) }
    }
}

#[pyfunction]
#[pyo3(signature = (operator, layouts, out_dtype, gating, limit, w_block, x_block))]
pub fn grouped_lists(
    operator: &str,
    layouts: [Vec<Option<Layout>>; 7],
    out_dtype: &str,
    gating: Option<&str>,
    limit: Option<f32>,
    w_block: Option<Vec<i64>>,
    x_block: Option<i64>,
) -> PyResult<Problem> {
    use Operator::*;
    let operators = [("", Plain), ("_quant", Int8), ("_quant_int4", Int4), ("_fp8", Fp8), ("_mxfp4", Mxfp4)];
    let mut lists = Lists {
        operator: named("the operator", operator, &operators)?,
        matrices: Default::default(),
        w_block: w_block.map(block_of_w).transpose()?,
        x_block: x_block.map(block_size).transpose()?,
        out_dtype: Some(dtype(out_dtype)?),
        swiglu: swiglu(gating, limit)?,
    };
    for (matrices, layouts) in lists.matrices.iter_mut().zip(&layouts) {
        matrices.extend(layouts.iter().map(|layout| layout.map(Layout::matrix)));
    }
    lists.call(Tensor::meta).map(drop).map_err(exception)?;
    Ok(Problem(Box::new(lists)))
}

#[pyfunction]
#[pyo3(signature = (*, x, w, y, extras, w_block, x_block, codes, gating, limit, gathered, scatter, row_weights))]
#[expect(clippy::too_many_arguments, reason = "they are keywords in Python")]
pub fn grouped_stack(
    x: Layout,
    w: Layout,
    y: Layout,
    extras: [Option<Layout>; 5],
    w_block: Option<Vec<i64>>,
    x_block: Option<i64>,
    codes: Option<&str>,
    gating: Option<&str>,
    limit: Option<f32>,
    gathered: Option<usize>,
    scatter: Option<bool>,
    row_weights: Option<&str>,
) -> PyResult<Problem> {
    type Make = fn(Matrix, Matrix, Matrix) -> GroupedMatmul;
    let kinds: [(_, Make); 2] = [("int4", GroupedMatmul::int4), ("mxfp4", GroupedMatmul::mxfp4)];
    let make = codes.map_or(Ok(GroupedMatmul::new as Make), |name| named("`codes`", name, &kinds))?;
    let mut problem = make(x.matrix(), w.matrix(), y.matrix());

    let setters = [
        GroupedMatmul::bias,
        GroupedMatmul::w_scale,
        GroupedMatmul::w_offset,
        GroupedMatmul::x_scale,
        GroupedMatmul::x_offset,
    ];
    for (layout, set) in extras.iter().zip(setters) {
        problem = layout.map(Layout::matrix).into_iter().fold(problem, set);
    }
    problem = with(problem, w_block.map(block_of_w), |it, [along_k, along_n]| it.w_block(along_k, along_n))?;
    problem = with(problem, x_block.map(block_size), GroupedMatmul::x_block)?;
    problem = with(problem, swiglu(gating, limit).transpose(), GroupedMatmul::swiglu)?;
    problem = with(problem, gathered.map(Ok), GroupedMatmul::gather)?;
    problem = with(problem, scatter.map(Ok), |it, sums| if sums { it.scatter_sum() } else { it.scatter() })?;
    problem = with(problem, row_weights.map(dtype), GroupedMatmul::row_weights)?;
    problem.check(None, None, None).map_err(exception)?;
    Ok(Problem(Box::new(problem)))
}
