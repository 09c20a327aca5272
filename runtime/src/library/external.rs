//! Candidates that are not our kernels: cuBLAS, and the caller's own.

use std::any::Any;
use std::sync::Arc;

use super::{CublasUse, Executor, Runnable};
use crate::{Cublas, Error, Stream};

/// A way to solve one problem.
pub trait External: Send + Sync {
    fn workspace_bytes(&self) -> u64;

    /// Enqueues the work, in a way that a graph can capture.
    ///
    /// # Safety
    ///
    /// The context must be current and the stream alive. The addresses must be those of the problem's operands and of
    /// a workspace, which stay valid until the work has run.
    unsafe fn enqueue(&self, stream: Stream, operands: &[u64], workspace: u64) -> Result<(), Error>;
}

/// A caller's candidate, for the problems that it takes.
#[derive(Clone)]
pub struct Provider {
    name: String,
    offer: Arc<Offer>,
}

type Offer = dyn Fn(&dyn Any) -> Option<Arc<dyn External>> + Send + Sync;

impl Provider {
    /// Tuning results know the candidate by `name`.
    pub fn new<O: Runnable>(
        name: String,
        offer: impl Fn(&O) -> Option<Arc<dyn External>> + Send + Sync + 'static,
    ) -> Self {
        Self { name, offer: Arc::new(move |operation| offer(operation.downcast_ref()?)) }
    }
}

impl Executor {
    /// The external candidates that take a problem, by name.
    pub(super) fn externals<O: Runnable>(&self, operation: &O) -> Vec<(&str, Arc<dyn External>)> {
        let providers = self.settings.providers.iter();
        let own = providers.filter_map(|provider| Some((provider.name.as_str(), (provider.offer)(operation)?)));
        let cublas = (self.settings.cublas == CublasUse::Candidate).then(|| self.cublas_for(operation)).flatten();
        own.chain(cublas.map(|cublas| (Cublas::NAME, cublas))).collect()
    }

    /// cuBLAS is loaded only here, since that takes long and much memory.
    pub(super) fn cublas_for<O: Runnable>(&self, operation: &O) -> Option<Arc<dyn External>> {
        let gemm = operation.as_gemm().filter(|_| self.settings.cublas != CublasUse::Never)?;
        self.cublas.get_or_init(|| Cublas::load(&self.gpu).ok()).as_ref()?.prepare(gemm).ok()
    }
}
