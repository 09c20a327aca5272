//! Scratch memory for calls that bring none. Calls on one stream run in order, so they share one workspace.

use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};

use cudarc::driver::CudaContext;
use rustc_hash::FxHashMap;

use super::lock;
use crate::driver::Allocation;
use crate::error::During;
use crate::{Error, Stream};

const MIN_BYTES: u64 = 1 << 20;

/// Those that were outgrown stay, since a graph may hold their addresses. The last is the largest.
type Workspace = Arc<Mutex<Vec<Allocation>>>;

#[derive(Debug)]
pub struct Workspaces {
    context: Arc<CudaContext>,
    by_stream: Mutex<FxHashMap<(Stream, Option<ThreadId>), Workspace>>,
}

impl Workspaces {
    pub fn new(context: &Arc<CudaContext>) -> Self {
        Self { context: context.clone(), by_stream: Mutex::default() }
    }

    pub(super) fn bind(&self) -> Result<(), Error> {
        self.context.bind_to_thread().during("use the CUDA context")
    }

    /// Makes the context current, and gives `enqueue` the address of at least `bytes`. Other threads wait for it, so that
    /// their launches do not come between its own.
    pub fn lend(
        &self,
        stream: Stream,
        bytes: u64,
        enqueue: impl FnOnce(u64) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.bind()?;
        if bytes == 0 {
            return enqueue(0);
        }
        let thread = (stream == Stream::PER_THREAD).then(|| thread::current().id());
        let workspace = lock(&self.by_stream).entry((stream, thread)).or_default().clone();
        let mut allocations = lock(&workspace);
        let (address, size) = allocations.last().map_or((0, 0), |memory| (memory.address, memory.size));
        if size >= bytes {
            return enqueue(address);
        }
        // Doubling keeps the sum of all under twice the last.
        let memory = Allocation::new(&self.context, bytes.max(2 * size).max(MIN_BYTES), "a workspace")?;
        let address = memory.address;
        allocations.push(memory);
        enqueue(address)
    }
}
