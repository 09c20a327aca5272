//! Where a product runs.

use std::io::Write;
use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use warploom_dialect::Target;
use warploom_emulator::sim::SimOptions;
use warploom_harness::cpu::{self, Emulator};
use warploom_kernels::{Device, Operation};
use warploom_runtime::{Error, Executor, Origin, Settings, Span, open_context};

#[derive(Clone, Copy)]
pub enum Machine<'a> {
    Interpreter,
    Simulator(u32),
    Gpu(&'a Executor),
}

/// Runs `test` if there is a GPU, and else says so.
pub fn on_gpu(name: &str, test: impl FnOnce(Machine<'_>)) {
    match open_context(0) {
        Ok(context) => {
            test(Machine::Gpu(&Executor::new(&context, Settings { cache: None, ..Settings::default() }).unwrap()))
        }
        // Straight to the stream: the test harness swallows what `eprintln!` writes.
        Err(reason @ Error::Unavailable(_)) => drop(writeln!(std::io::stderr(), "skipped {name}: {reason}")),
        Err(error) => panic!("{error}"),
    }
}

impl Machine<'_> {
    pub fn device(self) -> Device {
        // With few SMs, a program takes several tiles even of a small problem.
        let small = |capability| Device { sms: 2, ..Device::nominal(Target::from_capability(capability).unwrap()) };
        match self {
            Self::Interpreter => small(90),
            Self::Simulator(capability) => small(capability),
            Self::Gpu(executor) => *executor.device(),
        }
    }

    pub fn run<O: Operation>(self, problem: &O, config: &O::Config, buffers: &mut [Vec<u8>]) -> Result<(), String> {
        let emulator = match self {
            Self::Interpreter => Emulator::Interpreter,
            Self::Simulator(_) => Emulator::Simulator(SimOptions::default()),
            Self::Gpu(executor) => {
                return run_on(executor, problem, config, buffers).map_err(|error| error.to_string());
            }
        };
        cpu::run(problem, config, &self.device(), &emulator, buffers).map_err(|error| error.to_string())
    }
}

#[allow(unsafe_code)]
fn run_on<O: Operation>(
    executor: &Executor,
    problem: &O,
    config: &O::Config,
    buffers: &mut [Vec<u8>],
) -> Result<(), Error> {
    let gpu = executor.gpu();
    problem.validate().and_then(|()| problem.check(config, executor.device()))?;
    let plan = executor.plan_with(problem, config, Origin::CostModel)?;
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    let copies = buffers.iter().map(|bytes| gpu.upload(bytes)).collect::<Result<Vec<_>, _>>()?;
    let spans: Vec<Span> = copies.iter().map(Span::from).collect();
    // SAFETY: the buffers are ours, and last until the GPU has finished.
    unsafe { plan.enqueue(gpu.stream(), &spans, None) }?;
    gpu.synchronize()?;
    copies[copies.len() - 1].read(0, buffers.last_mut().unwrap())
}

/// compute-sanitizer crashes if several threads launch, so the harness's own limit applies here too.
fn threads() -> usize {
    let asked = std::env::var("RUST_TEST_THREADS").ok().and_then(|count| count.parse().ok());
    asked.or(std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get)
}

/// Checks every case, on all cores, and only then fails with a list.
pub fn check_all<C: Sync>(cases: &[C], check: impl Fn(usize, &C) -> Result<(), String> + Sync) {
    let (next, failures) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
    let work = || {
        for (index, case) in
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).map_while(|i| Some((i, cases.get(i)?)))
        {
            let outcome = catch_unwind(AssertUnwindSafe(|| check(index, case))).unwrap_or(Err("a panic".into()));
            failures.lock().unwrap().extend(outcome.err().map(|failure| format!("case {index}: {failure}")));
        }
    };
    std::thread::scope(|scope| (0..threads()).for_each(|_| drop(scope.spawn(work))));
    let failures = failures.into_inner().unwrap();
    assert!(
        failures.is_empty(),
        "{} of {} failed:\n{}",
        failures.len(),
        cases.len(),
        failures[..failures.len().min(20)].join("\n")
    );
}
