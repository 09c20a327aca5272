use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use warploom_runtime::{self as runtime, Event, Executor, InContext, Settings};

use super::{Error, Library};

/// The options of a [`Library`].
///
/// ```no_run
/// use warploom::cuda::{self, CublasUse, Library};
///
/// let library = Library::builder(&cuda::open(0)?)
///     .autotune(true)
///     .cublas(CublasUse::Never)
///     .on_progress(|progress| eprintln!("{progress}"))
///     .build()?;
/// # Ok::<(), cuda::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct LibraryBuilder {
    pub(super) context: InContext,
    pub(super) settings: Settings,
}

/// When a [`Library`] may call cuBLAS, if that is installed. It takes only plain products, with no scale, bias or
/// activation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CublasUse {
    /// It is never loaded.
    Never,
    /// Where none of Warploom's kernels works, with a warning.
    #[default]
    Fallback,
    /// As the fallback, and as one more candidate in tuning.
    Candidate,
}

/// A step of tuning, or a warning. It displays as one line.
#[derive(Clone, Copy, Debug)]
pub struct Progress<'a>(Event<'a>);

impl LibraryBuilder {
    /// Whether a problem that has no tuning result is tuned on its first call. Off by default: the cost model chooses.
    ///
    /// Tuning waits for the GPU, which would spoil a capture on another stream.
    pub fn autotune(mut self, autotune: bool) -> Self {
        self.settings.autotune = autotune;
        self
    }

    /// Tuning starts to compile no more candidates after this long. The default is one second.
    pub fn compile_budget(mut self, budget: Duration) -> Self {
        self.settings.compile_budget = budget;
        self
    }

    /// The folder for machine code and tuning results, or none. The default is `$WARPLOOM_CACHE`, or else `warploom` in
    /// the user's cache folder.
    pub fn cache(mut self, folder: Option<PathBuf>) -> Self {
        self.settings.cache = folder;
        self
    }

    /// The bytes that the cache may take. Beyond that, the entries that were used longest ago are deleted, machine code
    /// before tuning results. The default is `$WARPLOOM_CACHE_MIB` mebibytes, or else 1 GiB.
    pub fn cache_limit(mut self, bytes: u64) -> Self {
        self.settings.cache_limit = bytes;
        self
    }

    /// NVIDIA's assembler, with which candidates compile in parallel, or none to leave that to the driver. The default is
    /// `$WARPLOOM_PTXAS`, or else the one on the `PATH` or in a CUDA toolkit.
    pub fn ptxas(mut self, program: Option<PathBuf>) -> Self {
        self.settings.ptxas = program;
        self
    }

    /// When cuBLAS may be used.
    pub fn cublas(mut self, cublas: CublasUse) -> Self {
        self.settings.cublas = match cublas {
            CublasUse::Never => runtime::CublasUse::Never,
            CublasUse::Fallback => runtime::CublasUse::Fallback,
            CublasUse::Candidate => runtime::CublasUse::Candidate,
        };
        self
    }

    /// Hears of tuning and of warnings, on any thread. It must not call the library. Without it, they are
    /// [`tracing`] events.
    pub fn on_progress(mut self, callback: impl Fn(Progress<'_>) + Send + Sync + 'static) -> Self {
        self.settings.observer = Some(Arc::new(move |event| callback(Progress(event))));
        self
    }

    /// Makes the library. This compiles nothing yet.
    ///
    /// # Errors
    ///
    /// The GPU or its driver is too old.
    pub fn build(mut self) -> Result<Library, Error> {
        self.settings.observer.get_or_insert_with(|| {
            Arc::new(|event| match event {
                Event::Warning(_) => tracing::warn!("{event}"),
                _ => tracing::debug!("{event}"),
            })
        });
        Executor::new(self.context.context(), self.settings).map(Library).map_err(Error::from_runtime)
    }
}

impl fmt::Debug for LibraryBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LibraryBuilder").field("gpu", &self.context.context().ordinal()).finish_non_exhaustive()
    }
}

impl Progress<'_> {
    /// Whether something did not work and the library went on without it: a candidate was wrong, the cache cannot be
    /// written, or cuBLAS is used as the fallback.
    pub fn is_warning(&self) -> bool {
        matches!(self.0, Event::Warning(_))
    }

    /// How far the tuning of one problem has come, from 0 to 1. A warning has none.
    pub fn fraction(&self) -> Option<f64> {
        self.0.fraction()
    }
}

impl fmt::Display for Progress<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
