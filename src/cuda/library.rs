use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;
use warploom_kernels::{Access, Operand};
use warploom_runtime::{Executor, InContext, Origin, Plan, Settings, Span, Stream};

use super::cudarc::driver::{CudaContext, CudaStream};
use super::{Error, ErrorKind, Input, LibraryBuilder, Output, RawBuffer, enter, sealed};

/// One of the library's operations with its sizes, types and options, and without its data: a [`Matmul`](super::Matmul),
/// for one. Each type says which buffers it takes.
pub trait Problem: sealed::Problem {}

/// The matmul library on one GPU. Threads and streams can share it.
///
/// The first call for a problem compiles its kernels, or loads them from the cache. Later calls allocate nothing and never
/// wait. Any call can be captured in a CUDA graph, a first one too, which then does not tune.
///
/// The library owns its kernels and a workspace for each stream. So it must outlive graphs that captured its calls, and
/// two graphs that were captured on one stream must not run at the same time. Dropping it waits for the GPU.
pub struct Library(pub(super) Executor);

/// How a [`Library`] solves a problem. It displays as the name of the configuration or of the candidate, which may change
/// between releases.
#[derive(Clone)]
pub struct Choice(pub(super) Arc<Plan>);

/// More than any operation has, so that lists of buffers stay on the stack.
const BUFFERS: usize = 16;

impl Library {
    /// A library with the default options.
    ///
    /// # Errors
    ///
    /// The GPU or its driver is too old.
    pub fn new(context: &Arc<CudaContext>) -> Result<Self, Error> {
        Self::builder(context).build()
    }

    /// Starts on a library with other options.
    pub fn builder(context: &Arc<CudaContext>) -> LibraryBuilder {
        LibraryBuilder { context: InContext::new(context, ()), settings: Settings::default() }
    }

    /// The context that it works in.
    pub fn context(&self) -> &Arc<CudaContext> {
        self.0.gpu().context()
    }

    /// Does ahead of time what the first call for a problem would, and says what was chosen. With
    /// [`autotune`](LibraryBuilder::autotune), no stream of the context may be capturing.
    ///
    /// # Errors
    ///
    /// The problem is invalid, or nothing can run it here.
    pub fn prepare(&self, problem: &impl Problem) -> Result<Choice, Error> {
        self.0.plan(problem.operation()).map(Choice).map_err(Error::from_runtime)
    }

    /// Like [`prepare`](Self::prepare) for many problems, such as one for each M that a server may see. No later call for
    /// one of them waits for the compiler or the cost model.
    ///
    /// It compiles on several threads. Each problem gets the configuration that it would have got unprepared, and those
    /// that differ only in M take a few dozen bytes each. A later [`tune`](Self::tune) undoes the preparation of the
    /// problems that share its result, so tune first.
    ///
    /// ```no_run
    /// use warploom::cuda::{self, DType, Library, Matmul, Matrix};
    ///
    /// let matrix = |rows, columns| Matrix::new(DType::BF16, rows, columns);
    /// let layer = |m| Matmul::new(matrix(m, 4096), matrix(6144, 4096).transposed(), matrix(m, 6144));
    /// Library::new(&cuda::open(0)?)?.prepare_all((1..=8192).map(layer))?;
    /// # Ok::<(), cuda::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`prepare`](Self::prepare), for any of the problems.
    pub fn prepare_all(&self, problems: impl IntoIterator<Item = impl Problem>) -> Result<(), Error> {
        let problems = Vec::from_iter(problems);
        let operations = Vec::from_iter(problems.iter().map(sealed::Problem::operation));
        self.0.prepare_all(&operations).map_err(Error::from_runtime)
    }

    /// Checks and times the candidates for a problem on scratch buffers, even if it has been tuned before. Later calls
    /// use the fastest, for similar problems too, and so do later processes that share the cache.
    ///
    /// It waits for the GPU, so no stream of the context may be capturing.
    ///
    /// # Errors
    ///
    /// As for [`prepare`](Self::prepare), or there is no memory for the scratch buffers.
    pub fn tune(&self, problem: &impl Problem) -> Result<Choice, Error> {
        self.0.tune(problem.operation(), &[]).map(Choice).map_err(Error::from_runtime)
    }

    /// Enqueues a problem's work on `stream`.
    ///
    /// # Errors
    ///
    /// As for [`prepare`](Self::prepare), or a buffer is missing, too small, misaligned, of the wrong type or on another
    /// GPU.
    pub fn run(
        &self,
        stream: &CudaStream,
        problem: &impl Problem,
        inputs: &[&dyn Input],
        outputs: &mut [&mut dyn Output],
    ) -> Result<(), Error> {
        let _current = enter(self.context(), stream)?;
        // SAFETY: the stream is alive and of our context.
        let plan = unsafe { self.0.plan_for(problem.operation(), stream.into()) }.map_err(Error::from_runtime)?;
        let inputs = inputs.iter().map(|input| input.acquire(stream));
        let outputs = outputs.iter_mut().map(|output| output.acquire_mut(stream));
        let buffers = in_order(problem, plan.operands(), inputs, outputs)?;
        let mut spans = SmallVec::<[Span; BUFFERS]>::new();
        for (Operand { name, dtype, .. }, buffer) in plan.operands().iter().zip(&buffers) {
            buffer.check_elements(name, *dtype)?;
            spans.push(buffer.span);
        }
        // SAFETY: cudarc orders other uses of the buffers, and their release, behind this one.
        unsafe { plan.enqueue(stream.into(), &spans, None) }.map_err(Error::from_runtime)
    }

    /// Like [`run`](Self::run), for a host that does not use cudarc. `stream` is a `CUstream`.
    ///
    /// A `workspace` of [`Choice::workspace_bytes`], aligned to 256 bytes, is used in place of the library's own.
    ///
    /// No element of the output or the workspace may be part of another buffer, though buffers may interleave, as the column
    /// slices of one allocation do. The one exception is the bias of a [`Matmul`](super::Matmul), which may be `y` itself.
    /// Such a call has kernels of its own, and takes the library's workspace if they need more than yours.
    ///
    /// # Errors
    ///
    /// As for [`run`](Self::run), or the output or the workspace overlaps another buffer.
    ///
    /// # Safety
    ///
    /// The stream must be alive and of the library's context. The buffers must be memory that its GPU can reach, and must
    /// not be freed or raced with until the work has run.
    pub unsafe fn run_raw(
        &self,
        stream: usize,
        problem: &impl Problem,
        inputs: &[RawBuffer],
        outputs: &[RawBuffer],
        workspace: Option<RawBuffer>,
    ) -> Result<(), Error> {
        let in_place = problem.in_place(inputs, outputs);
        let operation = in_place.as_ref().unwrap_or(problem.operation());
        // SAFETY: passed on to the caller.
        let plan = unsafe { self.0.plan_for(operation, Stream(stream)) }.map_err(Error::from_runtime)?;
        // The caller sized the workspace for the choice that `prepare` made, which was not one for working in place.
        let workspace = workspace.filter(|buffer| in_place.is_none() || buffer.0.bytes >= plan.workspace_bytes());
        let [inputs, outputs] = [inputs, outputs].map(|buffers| buffers.iter().map(|buffer| Ok(buffer.0)));
        let spans = in_order(problem, plan.operands(), inputs, outputs)?;
        // SAFETY: passed on to the caller.
        unsafe { plan.enqueue(Stream(stream), &spans, workspace.map(|buffer| buffer.0)) }.map_err(Error::from_runtime)
    }
}

/// A buffer for each operand.
fn in_order<T>(
    problem: &impl Problem,
    operands: &[Operand],
    inputs: impl ExactSizeIterator<Item = Result<T, Error>>,
    mut outputs: impl ExactSizeIterator<Item = Result<T, Error>>,
) -> Result<SmallVec<[T; BUFFERS]>, Error> {
    let is_output = |operand: &Operand| operand.access == Access::Write;
    let (unread, written) = (problem.unread_input(), operands.iter().filter(|operand| is_output(operand)).count());
    let wanted = (operands.len() - written + usize::from(unread.is_some()), written);
    let given = (inputs.len(), outputs.len());
    if given != wanted {
        let names: Vec<_> = operands.iter().map(|operand| format!("`{}`", operand.name)).collect();
        let message = format!(
            "the problem takes {} inputs and {} outputs, for {}, but {} and {} were given",
            wanted.0,
            wanted.1,
            names.join(", "),
            given.0,
            given.1
        );
        return Err(Error::new(ErrorKind::Argument, message));
    }
    let mut inputs = inputs.enumerate().filter(|&(index, _)| Some(index) != unread).map(|(_, input)| input);
    operands.iter().filter_map(|operand| if is_output(operand) { outputs.next() } else { inputs.next() }).collect()
}

impl fmt::Debug for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Library").field("gpu", &self.0.gpu().name()).finish_non_exhaustive()
    }
}

impl Choice {
    /// Whether it was measured to be the fastest, now or in an earlier process.
    pub fn is_tuned(&self) -> bool {
        self.0.origin() == Origin::Tuning
    }

    /// Whether it is cuBLAS or one of the caller's candidates, and not Warploom's kernels.
    pub fn is_external(&self) -> bool {
        self.0.is_external()
    }

    /// The scratch memory that one call needs.
    pub fn workspace_bytes(&self) -> u64 {
        self.0.workspace_bytes()
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.0.name())
    }
}

impl fmt::Debug for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Choice").field(&self.0.name()).finish()
    }
}
