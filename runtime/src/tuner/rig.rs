//! The memory that candidates are checked and timed on. None of it is the caller's.

use std::cell::RefCell;
use std::time::Duration;

use warploom_kernels::{Access, COUNTERS, Operand, Scratch};

use super::compare::{Comparer, REPORT_BYTES, tolerance};
use super::stand_in::{StandIn, pattern};
use crate::{Buffer, Error, Executor, Gpu, Method, Plan, Span, Timer};

/// More than any L2 cache holds.
const ROTATED_BYTES: u64 = 150_000_000;
const MAX_SETS: u64 = 64;
/// What outputs and the workspace hold before a checked run: NaN in every float type.
const POISON: u8 = 0xff;
/// Bytes behind each checked output, which must stay poisoned.
const GUARD_BYTES: usize = 1024;

pub struct Rig<'a> {
    gpu: &'a Gpu,
    operands: Vec<Operand>,
    stand_ins: Vec<StandIn<'a>>,
    sets: usize,
    workspace: Buffer<'a>,
    counters: Buffer<'a>,
    /// One for each output.
    comparers: Vec<Comparer>,
    report: Buffer<'a>,
    spare: RefCell<Option<Results<'a>>>,
    timer: Timer<'a>,
}

/// The outputs of one checked run, in the order of the operands.
pub struct Results<'a>(Vec<Buffer<'a>>);

impl<'a> Results<'a> {
    pub fn outputs(&self) -> &[Buffer<'a>] {
        &self.0
    }

    /// What is wrong with them, whatever the right values are.
    pub(super) fn flaw(&self) -> Result<Option<String>, Error> {
        let mut guard = [0; GUARD_BYTES];
        for output in &self.0 {
            output.read(output.size() - GUARD_BYTES, &mut guard)?;
            if guard != [POISON; GUARD_BYTES] {
                return Ok(Some("it writes past the end of its output".into()));
            }
        }
        Ok(None)
    }
}

fn outputs(operands: &[Operand]) -> impl Iterator<Item = &Operand> {
    operands.iter().filter(|operand| operand.access == Access::Write)
}

impl<'a> Rig<'a> {
    /// Inputs hold what their operands suggest. There are no more copies than it takes to keep them out of L2, and
    /// large outputs make them fewer.
    pub fn for_tuning(executor: &'a Executor, operands: Vec<Operand>, plans: &[Plan]) -> Result<Self, Error> {
        let patterns: Vec<_> = operands.iter().zip(0..).map(|(operand, seed)| pattern(operand, seed)).collect();
        let bytes = operands.iter().fold(1, |sum: u64, operand| sum.saturating_add(operand.bytes));
        let sets = (3 * executor.device().l2_bytes).div_ceil(bytes).clamp(1, MAX_SETS);
        Self::new(executor, operands, &patterns, sets as usize, plans)
    }

    /// The sets of operands that a reported figure rotates through.
    pub fn rotations(input_bytes: u64) -> usize {
        ROTATED_BYTES.div_ceil(input_bytes.max(1)).clamp(2, MAX_SETS) as usize
    }

    /// Each input repeats its pattern. There is workspace for any of `plans`.
    pub fn new<'p>(
        executor: &'a Executor,
        operands: Vec<Operand>,
        patterns: &[Vec<u8>],
        sets: usize,
        plans: impl IntoIterator<Item = &'p Plan>,
    ) -> Result<Self, Error> {
        let gpu = executor.gpu();
        let stand_in = |(operand, pattern): (&Operand, &Vec<u8>)| StandIn::new(gpu, operand.bytes, sets, pattern);
        let workspace_bytes = plans.into_iter().map(Plan::workspace_bytes).max().unwrap_or(0);
        Ok(Self {
            gpu,
            stand_ins: operands.iter().zip(patterns).map(stand_in).collect::<Result<_, _>>()?,
            sets,
            workspace: gpu.allocate_for(workspace_bytes, "the tuner's workspace")?,
            counters: gpu.upload(&[0; 4 * COUNTERS as usize])?,
            comparers: outputs(&operands).map(|out| Comparer::new(executor, out.dtype)).collect::<Result<_, _>>()?,
            report: gpu.allocate_for(REPORT_BYTES, "the tuner's comparisons")?,
            spare: RefCell::new(None),
            timer: Timer::new(gpu)?,
            operands,
        })
    }

    pub fn gpu(&self) -> &'a Gpu {
        self.gpu
    }

    /// One set of operands.
    pub fn spans(&self, set: usize) -> Vec<Span> {
        let span = |(operand, stand_in): (&Operand, &StandIn<'_>)| Span {
            address: stand_in.address(set),
            bytes: operand.bytes,
        };
        self.operands.iter().zip(&self.stand_ins).map(span).collect()
    }

    /// Runs a plan to its end, on poisoned outputs of its own.
    pub fn run(&self, plan: &Plan) -> Result<Results<'a>, Error> {
        let allocate = |out: &Operand| self.gpu.allocate_for(out.bytes + GUARD_BYTES as u64, "the tuner's results");
        let results = match self.spare.take() {
            Some(results) => results,
            None => Results(outputs(&self.operands).map(allocate).collect::<Result<_, _>>()?),
        };
        results.0.iter().chain([&self.workspace]).try_for_each(|buffer| buffer.fill(POISON))?;
        let mut spans = self.spans(0);
        let written = spans.iter_mut().zip(&self.operands).filter(|(_, operand)| operand.access == Access::Write);
        written.zip(&results.0).for_each(|((span, _), buffer)| span.address = buffer.address());
        self.enqueue(plan, &spans)?;
        self.gpu.synchronize()?;
        Ok(results)
    }

    /// Gives the next run its memory.
    pub(super) fn recycle(&self, results: Results<'a>) {
        self.spare.replace(Some(results));
    }

    pub fn agree(&self, known: &Results<'_>, found: &Results<'_>) -> Result<bool, Error> {
        for (index, (out, comparer)) in outputs(&self.operands).zip(&self.comparers).enumerate() {
            let [difference, magnitude] =
                comparer.extremes(self.gpu, [&known.0[index], &found.0[index], &self.report])?;
            if difference > tolerance(out.dtype, &self.operands) * magnitude {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn time(&self, plan: &Plan, method: Method) -> Result<Duration, Error> {
        let sets: Vec<_> = (0..self.sets).map(|set| self.spans(set)).collect();
        self.timer.measure(method, self.sets, |set| self.enqueue(plan, &sets[set]))
    }

    fn enqueue(&self, plan: &Plan, spans: &[Span]) -> Result<(), Error> {
        let addresses = plan.addresses(spans)?;
        plan.check_workspace(Span::from(&self.workspace), &addresses)?;
        let scratch = Scratch { workspace: self.workspace.address(), counters: Some(self.counters.address()) };
        let _current = self.gpu.enter()?;
        // SAFETY: the memory is ours, is used on this stream alone, and waits for the context before it is freed.
        unsafe { plan.enqueue_checked(self.gpu.stream(), &addresses, scratch) }
    }
}
