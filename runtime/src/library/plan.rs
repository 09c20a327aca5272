//! A problem with its way of solving it, ready to enqueue.

use std::any::Any;
use std::sync::Arc;

use smallvec::SmallVec;
use warploom_kernels::{Access, Argument, DType, Launch, Operand, Operation, Scratch, WORKSPACE_ALIGNMENT};
use warploom_lowering::launch::thread_blocks;

use super::workspace::Workspaces;
use super::{Executor, External};
use crate::driver::LastLaunch;
use crate::{Buffer, Error, Function, Gpu, Stream};

/// Device memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub address: u64,
    pub bytes: u64,
}

impl From<&Buffer<'_>> for Span {
    fn from(buffer: &Buffer<'_>) -> Self {
        Self { address: buffer.address(), bytes: buffer.size() as u64 }
    }
}

/// How a plan came to be chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    CostModel,
    Tuning,
    /// None of our candidates worked.
    Fallback,
}

pub struct Plan {
    name: Arc<str>,
    origin: Origin,
    operands: Vec<Operand>,
    work: Work,
    workspace_bytes: u64,
    workspaces: Arc<Workspaces>,
}

/// A configuration with its loaded code: all of a plan that is slow to make. Problems of many sizes can share one.
#[derive(Clone)]
pub(super) struct Recipe {
    /// The operation's `Config`.
    config: Arc<dyn Any + Send + Sync>,
    name: Arc<str>,
    origin: Origin,
    functions: Arc<[Arc<Function>]>,
}

impl Recipe {
    /// Each configuration has a list of functions of its own, unless it has nothing to launch.
    pub fn is_same_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.functions, &other.functions) && self.origin == other.origin && self.name == other.name
    }
}

enum Work {
    Kernels(Vec<Step>, Recipe),
    External(Arc<dyn External>),
}

struct Step {
    function: Arc<Function>,
    blocks: [u32; 3],
    arguments: Vec<Argument>,
    /// Where in the workspace the kernel's global scratch memory is.
    scratch: u64,
    only_without_counters: bool,
    last_launch: LastLaunch,
}

impl Executor {
    /// The plan for a configuration that has passed the operation's checks.
    pub fn plan_with<O: Operation>(&self, operation: &O, config: &O::Config, origin: Origin) -> Result<Plan, Error> {
        let has_no_work = operation.launches(config, &self.device).is_empty();
        let functions = if has_no_work { Arc::default() } else { self.functions(operation, config)? };
        let recipe = Recipe { config: Arc::new(config.clone()), name: config.to_string().into(), origin, functions };
        let plan = self.plan_from(operation, recipe)?;
        plan.check_arguments()?;
        Ok(plan)
    }

    /// The recipe must come from a plan that [`plan_with`](Self::plan_with) made for this very problem.
    pub(super) fn plan_from<O: Operation>(&self, operation: &O, recipe: Recipe) -> Result<Plan, Error> {
        let config: &O::Config = recipe.config.downcast_ref().expect("the recipe is of this operation");
        let (operands, launches) = (operation.operands(), operation.launches(config, &self.device));
        let mut workspace_bytes = operation.workspace_bytes(config, &self.device);
        let mut steps = Vec::with_capacity(launches.len());
        for Launch { program, grid, arguments, only_without_counters } in launches {
            let function = recipe.functions[program].clone();
            let blocks = thread_blocks(grid, function.description().num_ctas)?;
            let scratch = workspace_bytes;
            workspace_bytes = workspace_bytes.saturating_add(function.scratch_bytes(blocks));
            steps.push(Step {
                function,
                blocks,
                arguments,
                scratch,
                only_without_counters,
                last_launch: LastLaunch::default(),
            });
        }
        let (name, origin, workspaces) = (recipe.name.clone(), recipe.origin, self.workspaces.clone());
        Ok(Plan { name, origin, operands, work: Work::Kernels(steps, recipe), workspace_bytes, workspaces })
    }

    pub fn plan_external(
        &self,
        operation: &impl Operation,
        name: &str,
        work: Arc<dyn External>,
        origin: Origin,
    ) -> Plan {
        Plan {
            name: name.into(),
            origin,
            operands: operation.operands(),
            workspace_bytes: work.workspace_bytes(),
            work: Work::External(work),
            workspaces: self.workspaces.clone(),
        }
    }
}

impl Plan {
    /// Whether each launch passes what its kernel takes and was promised.
    fn check_arguments(&self) -> Result<(), Error> {
        // Addresses that are as aligned as a call's must be, and no more.
        let least_aligned = |operand: &Operand| if operand.bytes == 0 { 0 } else { operand.alignment.into() };
        let addresses = Vec::from_iter(self.operands.iter().map(least_aligned));
        let scratch = Scratch { workspace: WORKSPACE_ALIGNMENT.into(), counters: None };
        let check =
            |step: &Step| step.function.check(step.arguments.iter().map(|value| value.bits(&addresses, scratch)));
        self.steps().iter().try_for_each(check)
    }

    fn steps(&self) -> &[Step] {
        if let Work::Kernels(steps, _) = &self.work { steps } else { &[] }
    }

    /// The configuration, or the external candidate.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn origin(&self) -> Origin {
        self.origin
    }

    pub fn is_external(&self) -> bool {
        matches!(self.work, Work::External(_))
    }

    pub(super) fn recipe(&self) -> Option<&Recipe> {
        match &self.work {
            Work::Kernels(_, recipe) => Some(recipe),
            Work::External(_) => None,
        }
    }

    pub fn operands(&self) -> &[Operand] {
        &self.operands
    }

    pub fn workspace_bytes(&self) -> u64 {
        self.workspace_bytes
    }

    pub fn functions(&self) -> impl Iterator<Item = &Function> {
        self.steps().iter().map(|step| &*step.function)
    }

    /// Enqueues it on the own stream of a GPU of the executor's context.
    pub fn start(&self, gpu: &Gpu, buffers: &[Buffer<'_>]) -> Result<(), Error> {
        let spans: SmallVec<[Span; 16]> = buffers.iter().map(Span::from).collect();
        // SAFETY: the buffers wait for the context before they are freed. The driver refuses a stream of another context.
        unsafe { self.enqueue(gpu.stream(), &spans, None) }
    }

    /// Like [`start`](Self::start), and waits for it.
    pub fn run(&self, gpu: &Gpu, buffers: &[Buffer<'_>]) -> Result<(), Error> {
        self.start(gpu, buffers).and_then(|()| gpu.synchronize())
    }

    /// Checks the buffers and enqueues the work. It never waits, and allocates only if no `workspace` is given and the
    /// stream's own is too small.
    ///
    /// # Safety
    ///
    /// The stream must be alive and of the executor's context. The spans must be memory that the device can reach, and
    /// that nothing else frees or races with until the work has run.
    pub unsafe fn enqueue(&self, stream: Stream, buffers: &[Span], workspace: Option<Span>) -> Result<(), Error> {
        let addresses = self.addresses(buffers)?;
        // SAFETY: the context is current, and the rest is passed on to the caller.
        let enqueue = |scratch| unsafe { self.enqueue_checked(stream, &addresses, scratch) };
        let Some(span) = workspace.filter(|_| self.workspace_bytes > 0) else {
            return self.workspaces.lend(stream, self.workspace_bytes, enqueue);
        };
        self.check_workspace(span, &addresses)?;
        let _current = self.workspaces.enter()?;
        enqueue(Scratch { workspace: span.address, counters: None })
    }

    /// Those of the operands, if the buffers suit them and no output overlaps another.
    pub(crate) fn addresses(&self, buffers: &[Span]) -> Result<SmallVec<[u64; 16]>, Error> {
        if buffers.len() != self.operands.len() {
            return Err(Error::OperandCount { expected: self.operands.len(), given: buffers.len() });
        }
        let mut addresses = SmallVec::new();
        for (operand, buffer) in self.operands.iter().zip(buffers) {
            operand.check(buffer.address, buffer.bytes)?;
            addresses.push(if operand.bytes == 0 { 0 } else { buffer.address });
        }
        for (output, &address) in self.operands.iter().zip(&addresses) {
            if output.access == Access::Write {
                self.check_apart(output, address, &addresses)?;
            }
        }
        Ok(addresses)
    }

    /// `addresses` are those of the operands.
    pub(crate) fn check_workspace(&self, Span { address, bytes }: Span, addresses: &[u64]) -> Result<(), Error> {
        let workspace = Operand::new("workspace", DType::U8, self.workspace_bytes, WORKSPACE_ALIGNMENT, Access::Write);
        workspace.check(address, bytes)?;
        self.check_apart(&workspace, address, addresses)
    }

    /// Whether `written`, at `address`, is apart from every operand but itself.
    fn check_apart(&self, written: &Operand, address: u64, addresses: &[u64]) -> Result<(), Error> {
        let mut others = self.operands.iter().zip(addresses).filter(|(other, _)| !std::ptr::eq(*other, written));
        Ok(others.try_for_each(|(other, &other_address)| written.check_apart(address, other, other_address))?)
    }

    pub(crate) unsafe fn enqueue_checked(
        &self,
        stream: Stream,
        addresses: &[u64],
        memory: Scratch,
    ) -> Result<(), Error> {
        let steps = match &self.work {
            // SAFETY: passed on to the caller.
            Work::External(work) => return unsafe { work.enqueue(stream, addresses, memory.workspace) },
            Work::Kernels(steps, _) => {
                steps.iter().filter(|step| !step.only_without_counters || memory.counters.is_none())
            }
        };
        for Step { function, blocks, arguments, scratch, last_launch, .. } in steps {
            let words: SmallVec<[u64; 64]> = arguments.iter().map(|value| value.bits(addresses, memory).0).collect();
            // SAFETY: the arguments were checked with the plan, and the kernels keep within their operands.
            unsafe { function.enqueue_after(last_launch, stream, *blocks, &words, memory.workspace + scratch) }?;
        }
        Ok(())
    }
}
