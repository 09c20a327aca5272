//! One executor for every operation of the library.
//!
//! A cold call chooses a configuration, compiles and loads its programs, and leaves a [`Plan`] in a table. A warm call
//! finds the plan there and enqueues it.

mod cache;
mod choose;
mod code;
mod external;
mod operations;
mod plan;
mod prepared;
mod settings;
mod table;
mod workspace;

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use cudarc::driver::CudaContext;
use warploom_kernels::Device;

pub use code::compile;
pub use external::{External, Provider};
pub use operations::Runnable;
pub use plan::{Origin, Plan, Span};
pub use settings::{CublasUse, Event, Observer, Settings};
pub use workspace::Workspaces;

use self::plan::Recipe;
use crate::{Cublas, Error, Gpu, Stream};

/// Runs operations in one context. It owns their code and workspaces, so it must outlive graphs that captured them.
pub struct Executor {
    gpu: Gpu,
    device: Device,
    settings: Settings,
    cache: cache::Cache,
    code: code::Code,
    choices: choose::Choices,
    plans: table::Table<Arc<Plan>>,
    prepared: prepared::Prepared,
    workspaces: Arc<Workspaces>,
    cublas: OnceLock<Option<Arc<Cublas>>>,
    /// Two tuners would share our stream, and spoil each other's times.
    tuning: Mutex<()>,
}

impl Executor {
    pub fn new(context: &Arc<CudaContext>, settings: Settings) -> Result<Self, Error> {
        let gpu = Gpu::new(context)?;
        Ok(Self {
            device: gpu.device(settings.target)?,
            gpu,
            cache: cache::Cache::new(settings.cache.clone(), settings.cache_limit),
            settings,
            code: code::Code::default(),
            choices: choose::Choices::default(),
            plans: table::Table::default(),
            prepared: prepared::Prepared::default(),
            workspaces: Arc::new(Workspaces::new(context)),
            cublas: OnceLock::new(),
            tuning: Mutex::new(()),
        })
    }

    pub fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The plan for a problem. If there is none yet, this compiles, and tunes if the settings say so.
    pub fn plan<O: Runnable>(&self, operation: &O) -> Result<Arc<Plan>, Error> {
        self.known_plan(operation).map_or_else(|| self.make_plan(operation, true), Ok)
    }

    /// Like [`plan`](Self::plan), but it does not tune if `stream` is being captured.
    ///
    /// # Safety
    ///
    /// The stream must be alive and of this context.
    pub unsafe fn plan_for<O: Runnable>(&self, operation: &O, stream: Stream) -> Result<Arc<Plan>, Error> {
        if let Some(plan) = self.known_plan(operation) {
            return Ok(plan);
        }
        let _current = self.gpu.enter()?;
        // SAFETY: passed on to the caller.
        self.make_plan(operation, !(self.settings.autotune && unsafe { stream.is_capturing() }?))
    }

    fn known_plan<O: Runnable>(&self, operation: &O) -> Option<Arc<Plan>> {
        self.plans.get(operation).or_else(|| self.prepared.plans.get(operation))
    }

    fn make_plan<O: Runnable>(&self, operation: &O, may_tune: bool) -> Result<Arc<Plan>, Error> {
        operation.validate()?;
        if let Some(recipe) = self.prepared.get(operation) {
            let plan = self.plan_from(operation, Recipe::clone(&recipe))?;
            return Ok(self.prepared.plans.insert(operation, Arc::new(plan)));
        }
        let _current = self.gpu.enter()?;
        let plan = self.choose(operation, may_tune && self.settings.autotune)?;
        // Or the next call, outside the capture, would never tune.
        let is_final = may_tune || plan.origin() == Origin::Tuning;
        Ok(if is_final { self.plans.insert(operation, plan) } else { plan })
    }

    fn tell(&self, event: Event<'_>) {
        self.settings.observer.iter().for_each(|observer| observer(event));
    }
}

/// Our tables are whole between any two statements, so a panic in a callback does not spoil them.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
