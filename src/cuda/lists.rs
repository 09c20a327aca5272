//! Grouped products of lists of tensors, which may lie anywhere.
//!
//! Each of the ten operators computes a [`GroupedMatmul`] whose group `g` is `x[g]` of `[Mg, K]` and `w[g]` of `[K, N]`,
//! and gives the groups' results one after another. It only checks its arguments and returns a [`Call`], so with tensors
//! that are [`Tensor::meta`] it infers the result's shape and type without a GPU. [`Library::run_lists`] runs the call in
//! one launch.
//!
//! A list of scales, offsets or biases may be empty. Otherwise it has an entry for each tensor of `x` or of `w`, shaped as
//! for one matrix of a [`GroupedMatmul`]. `out_dtype` defaults to the type of `x`, or to f32 if there are no groups.
//!
//! ```
//! use warploom::cuda::lists::{self, Tensor};
//! use warploom::cuda::{DType, Matrix, Swiglu};
//!
//! let meta = |rows, columns| Tensor::meta(Matrix::new(DType::BF16, rows, columns));
//! let (x, w) = ([meta(3, 64), meta(0, 64), meta(9, 64)], [meta(64, 32); 6]);
//! let y = lists::grouped_matmul_swiglu(&x, &w, &[], Swiglu::SEPARATE)?.y();
//! assert_eq!(y, Matrix::new(DType::BF16, 12, 32));
//! # Ok::<(), warploom::cuda::Error>(())
//! ```

use std::fmt;
use std::sync::Arc;

use warploom_kernels::grouped::{Lists, Operator};
use warploom_runtime::{Span, Stream};

use super::cudarc::driver::{CudaStream, DevicePtr};
use super::matrix::narrow;
use super::{Choice, DType, Error, ErrorKind, GroupedMatmul, Input, Library, Matrix, Output, RawBuffer, Swiglu, enter};

/// A matrix, and the memory that holds it.
#[derive(Clone, Copy)]
pub struct Tensor<'a> {
    matrix: Matrix,
    memory: Memory<'a>,
    block: Option<[u32; 2]>,
}

#[derive(Clone, Copy)]
enum Memory<'a> {
    None,
    Buffer(&'a dyn Input),
    Raw(Span),
}

impl<'a> Tensor<'a> {
    /// The matrix at the start of `buffer`.
    pub fn new(matrix: Matrix, buffer: &'a dyn Input) -> Self {
        Self { matrix, memory: Memory::Buffer(buffer), block: None }
    }

    /// One with no memory, which will do for inference, or if it is empty.
    pub fn meta(matrix: Matrix) -> Self {
        Self { matrix, memory: Memory::None, block: None }
    }

    /// One in memory that cudarc does not own.
    ///
    /// # Safety
    ///
    /// The buffer must be memory that the library's GPU can reach, and must not be freed or written until the work of each
    /// call that has this tensor has run.
    pub unsafe fn raw(matrix: Matrix, buffer: RawBuffer) -> Self {
        Self { matrix, memory: Memory::Raw(buffer.0), block: None }
    }

    /// For a scale or an offset: each of its values covers `rows` by `columns` elements of its factor. That is S by T
    /// for `w`, as in [`GroupedMatmul::w_block`], and 1 by S for `x`. It holds for all the scales and offsets of that
    /// factor, so one tensor is enough to state it.
    #[must_use]
    pub fn in_blocks(self, rows: usize, columns: usize) -> Self {
        Self { block: Some([rows, columns].map(narrow)), ..self }
    }
}

impl fmt::Debug for Tensor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tensor").field(&self.matrix).finish()
    }
}

/// An operator with arguments that go together.
#[derive(Clone, Debug)]
#[must_use]
pub struct Call<'a> {
    tensors: [Vec<Option<Tensor<'a>>>; 7],
    lists: Lists,
    /// It trusts its table of addresses, so callers must never get to run it with their own.
    problem: GroupedMatmul,
}

impl<'a> Call<'a> {
    fn new(
        operator: Operator,
        [x, w, w_scale, x_scale]: [&[Tensor<'a>]; 4],
        [w_offset, x_offset, bias]: [&[Option<Tensor<'a>>]; 3],
        out_dtype: Option<DType>,
        swiglu: Option<Swiglu>,
    ) -> Result<Self, Error> {
        let all = |tensors: &[Tensor<'a>]| tensors.iter().copied().map(Some).collect();
        let tensors: [Vec<Option<Tensor<'a>>>; 7] =
            [all(x), all(w), bias.into(), all(w_scale), w_offset.into(), all(x_scale), x_offset.into()];
        let matrices = tensors.each_ref().map(|list| list.iter().map(|it| it.map(|it| it.matrix.0)).collect());
        let (swiglu, out_dtype) = (swiglu.map(|swiglu| swiglu.0), out_dtype.map(DType::inner));
        let [x, w, _, w_scale, w_offset, x_scale, x_offset] = &tensors;
        let w_block = stated_block("w", [w, w_scale, w_offset])?;
        let x_block = match stated_block("x", [x, x_scale, x_offset])? {
            Some([rows, _]) if rows != 1 => {
                return Err(refused(format!("a block of `x` is part of one row, and cannot have {rows}")));
            }
            block => block.map(|[_, along_k]| along_k),
        };
        let lists = Lists { operator, lists: matrices, w_block, x_block, swiglu, out_dtype };
        Ok(Self { problem: GroupedMatmul(lists.problem().map_err(Error::from_problem)?), tensors, lists })
    }

    /// The result: row-major with no gaps.
    pub fn y(&self) -> Matrix {
        Matrix(self.problem.0.y)
    }
}

/// The block on which the tensors that belong to a `factor` agree, if any states one.
fn stated_block(factor: &str, lists: [&Vec<Option<Tensor<'_>>>; 3]) -> Result<Option<[u32; 2]>, Error> {
    let mut blocks = lists.into_iter().flatten().flatten().filter_map(|tensor| tensor.block);
    let Some(first) = blocks.next() else { return Ok(None) };
    match blocks.find(|&other| other != first) {
        Some(other) => Err(refused(format!("`{factor}` is said to be in blocks of {first:?} and of {other:?}"))),
        None => Ok(Some(first)),
    }
}

fn refused(why: String) -> Error {
    Error::from_problem(warploom_kernels::Error::Shape(why))
}

impl Library {
    /// [`prepare`](Self::prepare) for calls like this one. Its tensors need no memory, and how its rows are divided does
    /// not matter.
    ///
    /// # Errors
    ///
    /// As for [`prepare`](Self::prepare).
    pub fn prepare_lists(&self, call: &Call<'_>) -> Result<Choice, Error> {
        self.prepare(&call.problem)
    }

    /// Likewise [`tune`](Self::tune).
    ///
    /// # Errors
    ///
    /// As for [`tune`](Self::tune).
    pub fn tune_lists(&self, call: &Call<'_>) -> Result<Choice, Error> {
        self.tune(&call.problem)
    }

    /// Enqueues a call on `stream`: a copy of a table that says where its tensors are, and one launch.
    ///
    /// # Errors
    ///
    /// As for [`run`](Self::run), or a tensor has no memory or overlaps `y`, or the stream is being captured. A graph cannot keep the
    /// table, so capture a [`GroupedMatmul`] instead.
    pub fn run_lists(&self, stream: &Arc<CudaStream>, call: &Call<'_>, y: &mut impl Output) -> Result<(), Error> {
        let _current = enter(self.context(), stream)?;
        let y = y.acquire_mut(stream)?;
        y.check_elements("y", call.problem.0.y.dtype)?;
        // SAFETY: cudarc orders other uses of `y`, and its release, behind this one.
        unsafe { self.enqueue_lists(stream, call, y.span) }
    }

    /// Like [`run_lists`](Self::run_lists), for a host that does not use cudarc.
    ///
    /// # Errors
    ///
    /// As for [`run_lists`](Self::run_lists).
    ///
    /// # Safety
    ///
    /// As for [`run_raw`](Self::run_raw).
    pub unsafe fn run_lists_raw(&self, stream: usize, call: &Call<'_>, y: RawBuffer) -> Result<(), Error> {
        // SAFETY: passed on to the caller.
        unsafe { self.enqueue_lists(&self.context().wrap_borrowed_stream(stream as _), call, y.0) }
    }

    unsafe fn enqueue_lists(&self, stream: &Arc<CudaStream>, call: &Call<'_>, y: Span) -> Result<(), Error> {
        let _current = self.0.gpu().enter().map_err(Error::from_runtime)?;
        let raw = Stream::from(&**stream);
        // SAFETY: the stream is alive, and its context is current.
        if unsafe { raw.is_capturing() }.map_err(Error::from_runtime)? {
            let message = "a call on lists cannot be captured; stack the tensors, and run a `GroupedMatmul`";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let plan = self.0.plan(&call.problem.0).map_err(Error::from_runtime)?;
        let mut acquired = Vec::new();
        let buffer = |name: &str, list: usize, index: usize| {
            let tensor = call.tensors[list][index].expect("only tensors that exist are located");
            let span = match tensor.memory {
                Memory::None => return Err(Error::new(ErrorKind::Argument, format!("`{name}` has no memory"))),
                Memory::Raw(span) => span,
                Memory::Buffer(buffer) => {
                    let buffer = buffer.acquire(stream)?;
                    buffer.check_elements(name, tensor.matrix.0.dtype)?;
                    acquired.push_mut(buffer).span
                }
            };
            Ok((span.address, span.bytes))
        };
        let (bases, table) = call.lists.locate((call.problem.0.y, y.address), buffer, Error::from_problem)?;
        let ends = call.lists.ends();
        let mut bytes: Vec<u8> = table.iter().flat_map(|field| field.to_le_bytes()).collect();
        let table_bytes = bytes.len() as u64;
        bytes.extend(ends.iter().chain(&[0]).flat_map(|end| end.to_le_bytes()));
        let copy = stream.clone_htod(&bytes).map_err(|cause| Error::from_copy(bytes.len(), "a table", cause))?;
        let (table, _use) = copy.device_ptr(stream);
        // Each tensor has been checked by itself, and the kernel reaches no more than those.
        let inputs = bases.into_iter().chain([table + table_bytes, table]);
        let spans: Vec<Span> = inputs.map(|address| Span { address, bytes: u64::MAX }).chain([y]).collect();
        // SAFETY: the table is freed behind the launch, and the tensors are cudarc's or have been vouched for.
        unsafe { plan.enqueue(raw, &spans, None) }.map_err(Error::from_runtime)
    }
}

/// `x` times `w`, plus `bias`.
///
/// # Errors
///
/// The lengths of the lists, or the shapes or types of their tensors, do not go together.
pub fn grouped_matmul<'a>(x: &[Tensor<'a>], w: &[Tensor<'a>], bias: &[Option<Tensor<'a>>]) -> Result<Call<'a>, Error> {
    Call::new(Operator::Plain, [x, w, &[], &[]], [&[], &[], bias], None, None)
}

/// For `w` of i8, with scales and zero points.
///
/// # Errors
///
/// The lengths of the lists, or the shapes or types of their tensors, do not go together.
#[allow(clippy::too_many_arguments)]
pub fn grouped_matmul_quant<'a>(
    x: &[Tensor<'a>],
    w: &[Tensor<'a>],
    w_scale: &[Tensor<'a>],
    w_offset: &[Option<Tensor<'a>>],
    x_scale: &[Tensor<'a>],
    x_offset: &[Option<Tensor<'a>>],
    bias: &[Option<Tensor<'a>>],
    out_dtype: Option<DType>,
) -> Result<Call<'a>, Error> {
    Call::new(Operator::Int8, [x, w, w_scale, x_scale], [w_offset, x_offset, bias], out_dtype, None)
}

/// For `w` of `[ceil(K / 2), N]` bytes, as in [`GroupedMatmul::int4`], with scales and zero points.
///
/// # Errors
///
/// The lengths of the lists, or the shapes or types of their tensors, do not go together.
#[allow(clippy::too_many_arguments)]
pub fn grouped_matmul_quant_int4<'a>(
    x: &[Tensor<'a>],
    w: &[Tensor<'a>],
    w_scale: &[Tensor<'a>],
    w_offset: &[Option<Tensor<'a>>],
    x_scale: &[Tensor<'a>],
    x_offset: &[Option<Tensor<'a>>],
    bias: &[Option<Tensor<'a>>],
    out_dtype: Option<DType>,
) -> Result<Call<'a>, Error> {
    Call::new(Operator::Int4, [x, w, w_scale, x_scale], [w_offset, x_offset, bias], out_dtype, None)
}

/// For `w` of e4m3 or e5m2, with scales.
///
/// # Errors
///
/// The lengths of the lists, or the shapes or types of their tensors, do not go together.
pub fn grouped_matmul_fp8<'a>(
    x: &[Tensor<'a>],
    w: &[Tensor<'a>],
    w_scale: &[Tensor<'a>],
    x_scale: &[Tensor<'a>],
    bias: &[Option<Tensor<'a>>],
    out_dtype: Option<DType>,
) -> Result<Call<'a>, Error> {
    Call::new(Operator::Fp8, [x, w, w_scale, x_scale], [&[], &[], bias], out_dtype, None)
}

/// For `w` of `[ceil(K / 2), N]` bytes, as in [`GroupedMatmul::mxfp4`], and a `w_scale` of `[ceil(K / 32), N]`.
///
/// # Errors
///
/// The lengths of the lists, or the shapes or types of their tensors, do not go together.
pub fn grouped_matmul_mxfp4<'a>(
    x: &[Tensor<'a>],
    w: &[Tensor<'a>],
    w_scale: &[Tensor<'a>],
    x_scale: &[Tensor<'a>],
    bias: &[Option<Tensor<'a>>],
    out_dtype: Option<DType>,
) -> Result<Call<'a>, Error> {
    Call::new(Operator::Mxfp4, [x, w, w_scale, x_scale], [&[], &[], bias], out_dtype, None)
}

/// [`grouped_matmul`], and then a gated activation.
///
/// # Errors
///
/// The lengths of the lists, or the shapes or types of their tensors, do not go together.
pub fn grouped_matmul_swiglu<'a>(
    x: &[Tensor<'a>],
    w: &[Tensor<'a>],
    bias: &[Option<Tensor<'a>>],
    swiglu: Swiglu,
) -> Result<Call<'a>, Error> {
    Call::new(Operator::Plain, [x, w, &[], &[]], [&[], &[], bias], None, Some(swiglu))
}

/// [`grouped_matmul_quant`], and then a gated activation.
///
/// # Errors
///
/// The lengths of the lists, or the shapes or types of their tensors, do not go together.
#[allow(clippy::too_many_arguments)]
pub fn grouped_matmul_quant_swiglu<'a>(
    x: &[Tensor<'a>],
    w: &[Tensor<'a>],
    w_scale: &[Tensor<'a>],
    w_offset: &[Option<Tensor<'a>>],
    x_scale: &[Tensor<'a>],
    x_offset: &[Option<Tensor<'a>>],
    bias: &[Option<Tensor<'a>>],
    out_dtype: Option<DType>,
    swiglu: Swiglu,
) -> Result<Call<'a>, Error> {
    Call::new(Operator::Int8, [x, w, w_scale, x_scale], [w_offset, x_offset, bias], out_dtype, Some(swiglu))
}

/// [`grouped_matmul_quant_int4`], and then a gated activation.
///
/// # Errors
///
/// The lengths of the lists, or the shapes or types of their tensors, do not go together.
#[allow(clippy::too_many_arguments)]
pub fn grouped_matmul_quant_int4_swiglu<'a>(
    x: &[Tensor<'a>],
    w: &[Tensor<'a>],
    w_scale: &[Tensor<'a>],
    w_offset: &[Option<Tensor<'a>>],
    x_scale: &[Tensor<'a>],
    x_offset: &[Option<Tensor<'a>>],
    bias: &[Option<Tensor<'a>>],
    out_dtype: Option<DType>,
    swiglu: Swiglu,
) -> Result<Call<'a>, Error> {
    Call::new(Operator::Int4, [x, w, w_scale, x_scale], [w_offset, x_offset, bias], out_dtype, Some(swiglu))
}

/// [`grouped_matmul_fp8`], and then a gated activation.
///
/// # Errors
///
/// The lengths of the lists, or the shapes or types of their tensors, do not go together.
pub fn grouped_matmul_fp8_swiglu<'a>(
    x: &[Tensor<'a>],
    w: &[Tensor<'a>],
    w_scale: &[Tensor<'a>],
    x_scale: &[Tensor<'a>],
    bias: &[Option<Tensor<'a>>],
    out_dtype: Option<DType>,
    swiglu: Swiglu,
) -> Result<Call<'a>, Error> {
    Call::new(Operator::Fp8, [x, w, w_scale, x_scale], [&[], &[], bias], out_dtype, Some(swiglu))
}

/// [`grouped_matmul_mxfp4`], and then a gated activation.
///
/// # Errors
///
/// The lengths of the lists, or the shapes or types of their tensors, do not go together.
pub fn grouped_matmul_mxfp4_swiglu<'a>(
    x: &[Tensor<'a>],
    w: &[Tensor<'a>],
    w_scale: &[Tensor<'a>],
    x_scale: &[Tensor<'a>],
    bias: &[Option<Tensor<'a>>],
    out_dtype: Option<DType>,
    swiglu: Swiglu,
) -> Result<Call<'a>, Error> {
    Call::new(Operator::Mxfp4, [x, w, w_scale, x_scale], [&[], &[], bias], out_dtype, Some(swiglu))
}
