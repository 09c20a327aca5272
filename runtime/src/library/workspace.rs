//! Scratch memory for calls that bring none. Calls on one stream run in order, so they share one workspace.

use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};

use cudarc::driver::CudaContext;
use rustc_hash::FxHashMap;
use warploom_kernels::{COUNTERS, Scratch};

use super::lock;
use crate::driver::Allocation;
use crate::{CurrentContext, Error, InContext, Stream};

const MIN_BYTES: u64 = 1 << 20;

/// In front of each workspace.
const COUNTER_BYTES: u64 = 4 * COUNTERS as u64;

/// Those that were outgrown stay, since a graph may hold their addresses. The last is the largest.
type Workspace = Arc<Mutex<Vec<Allocation>>>;

#[derive(Debug)]
pub struct Workspaces {
    context: InContext,
    by_stream: Mutex<FxHashMap<(Stream, Option<ThreadId>), Workspace>>,
}

impl Workspaces {
    pub fn new(context: &Arc<CudaContext>) -> Self {
        Self { context: InContext::new(context, ()), by_stream: Mutex::default() }
    }

    pub(super) fn enter(&self) -> Result<CurrentContext, Error> {
        self.context.enter()
    }

    /// Gives `enqueue` counters and at least `bytes`, with the context current. Other threads wait for it, so that
    /// their launches do not come between its own.
    pub fn lend(
        &self,
        stream: Stream,
        bytes: u64,
        enqueue: impl FnOnce(Scratch) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let _current = self.enter()?;
        if bytes == 0 {
            return enqueue(Scratch::default());
        }
        let thread = (stream == Stream::PER_THREAD).then(|| thread::current().id());
        let workspace = lock(&self.by_stream).entry((stream, thread)).or_default().clone();
        let mut allocations = lock(&workspace);
        let (size, needed) = (allocations.last().map_or(0, |memory| memory.size), bytes.saturating_add(COUNTER_BYTES));
        if size < needed {
            // Doubling keeps the sum of all under twice the last.
            let memory = Allocation::new(self.context.context(), needed.max(2 * size).max(MIN_BYTES), "a workspace")?;
            memory.clear_start(COUNTER_BYTES)?;
            allocations.push(memory);
        }
        let counters = allocations.last().map(|memory| memory.address);
        enqueue(Scratch { workspace: counters.unwrap_or(0) + COUNTER_BYTES, counters })
    }
}
