//! What the suites of the library's operations share: every candidate is checked and timed briefly, and the winner and the
//! cost model's pick are then timed by the full method.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use serde::Serialize;
use warploom_harness::failure::{Failure, Result, note};
use warploom_harness::files;
use warploom_kernels::Operation;
use warploom_kernels::gemm::CostModel;
use warploom_runtime::tuner::{Oracle, Rig, Verdict, fastest, in_parallel, race};
use warploom_runtime::{CublasUse, Error, Event, Executor, Gpu, Method, Origin, Plan, Settings};

use crate::report::{Culprit, Mishap, Report};

/// No candidate of any benchmark takes nearly this long.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[group(id = "library")]
pub struct Flags {
    /// For the library's suites: try only this many of the cost model's best candidates
    #[arg(long, value_name = "N")]
    candidates: Option<std::num::NonZeroUsize>,
    /// For the library's suites: leave out the candidates whose names contain this; may be repeated
    #[arg(long, value_name = "TEXT")]
    skip: Vec<String>,
    /// For the library's suites: one more candidate, as --json writes a `config`; may be repeated
    #[arg(long, value_name = "JSON")]
    config: Vec<String>,
    /// For the library's suites: time winners and peers with a quarter of the effort, which is enough to fit the cost model
    #[arg(long)]
    brief: bool,
    /// For the library's suites: seconds after which a candidate is taken to hang, and the command ends
    #[arg(long, value_name = "S", default_value_t = PATIENCE.as_secs())]
    patience: u64,
}

pub struct Session<'a> {
    pub executor: Executor,
    flags: &'a Flags,
    report: &'a Report,
    /// Takes the name of the candidate that now runs, or none.
    watchdog: mpsc::Sender<Option<String>>,
}

/// The candidates for one problem, the cost model's pick first.
pub struct Field {
    /// Those that built.
    pub plans: Vec<Plan>,
    /// One for each plan, and then one for each candidate that did not build.
    records: Vec<Candidate>,
}

#[derive(Serialize)]
pub struct Candidate {
    name: String,
    config: serde_json::Value,
    predicted_microseconds: Option<f64>,
    /// By the quick method, which all get.
    microseconds: Option<f64>,
    /// Only for the best few.
    close_microseconds: Option<f64>,
    registers: u32,
    local_bytes: u32,
    shared_bytes: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    failure: Option<String>,
}

#[derive(Serialize)]
pub struct Tuned {
    pub microseconds: f64,
    pub choice: String,
    /// Of the first candidate that works.
    pub untuned_microseconds: f64,
    candidates: Vec<Candidate>,
}

impl Display for Tuned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "untuned {:+5.1}%  {}", 100.0 * (self.untuned_microseconds / self.microseconds - 1.0), self.choice)
    }
}

pub fn microseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e6
}

/// No figure of ours may come from cuBLAS.
pub fn settings() -> Settings {
    let warn = |event: Event<'_>| {
        if let Event::Warning(text) = event {
            note(format_args!("warning: {text}"));
        }
    };
    Settings { cublas: CublasUse::Never, observer: Some(std::sync::Arc::new(warn)), ..Settings::default() }
}

/// A kernel that never ends cannot be stopped from inside its process, so this ends the process.
fn watch(patience: Duration, report: Report) -> mpsc::Sender<Option<String>> {
    let (sender, receiver) = mpsc::channel::<Option<String>>();
    std::thread::spawn(move || {
        let mut running = None;
        loop {
            match (receiver.recv_timeout(patience), &running) {
                (Ok(next), _) => running = next,
                (Err(RecvTimeoutError::Disconnected), _) => return,
                (Err(RecvTimeoutError::Timeout), None) => {}
                (Err(RecvTimeoutError::Timeout), Some(name)) => {
                    note(format_args!("error: the candidate {name} hangs; leave it out with --skip"));
                    report.blame(Culprit { candidate: name.clone(), kind: Mishap::Hang });
                    report.write().unwrap_or_else(note);
                    std::process::exit(1);
                }
            }
        }
    });
    sender
}

impl<'a> Session<'a> {
    pub fn new(gpu: &Gpu, flags: &'a Flags, report: &'a Report) -> Result<Self> {
        let executor = Executor::new(gpu.context(), settings()).map_err(Failure::new)?;
        Ok(Self {
            executor,
            flags,
            report,
            watchdog: watch(Duration::from_secs(flags.patience.max(1)), report.clone()),
        })
    }

    /// Whether a fault has ended all use of the GPU.
    pub fn is_lost(&self) -> bool {
        self.executor.gpu().synchronize().is_err()
    }

    /// Compiles the candidates of all problems at once, which keeps every core busy.
    pub fn build<O: Operation>(&self, problems: &[O]) -> Result<Vec<Field>> {
        let (device, start) = (self.executor.device(), Instant::now());
        let parse = |text: &String| serde_json::from_str(text).map_err(|error| Failure::at("--config", error));
        let extra: Vec<O::Config> = self.flags.config.iter().map(parse).collect::<Result<_>>()?;
        let mut jobs = Vec::new();
        for (index, problem) in problems.iter().enumerate() {
            problem.validate().map_err(Failure::new)?;
            let is_wanted = |config: &O::Config| !self.flags.skip.iter().any(|text| config.to_string().contains(text));
            let own = problem.candidates(device).into_iter().filter(is_wanted);
            let own = own.take(self.flags.candidates.map_or(usize::MAX, usize::from));
            jobs.extend(own.chain(extra.iter().cloned()).map(|config| (index, config)));
        }
        let built = in_parallel(self.executor.compile_threads(), &jobs, |_, (index, config)| {
            problems[*index].check(config, device)?;
            self.executor.plan_with(&problems[*index], config, Origin::Tuning)
        });
        files::print(format_args!("built {} candidates in {:.1?}\n", jobs.len(), start.elapsed()))?;

        let mut fields: Vec<_> = problems.iter().map(|_| Field { plans: Vec::new(), records: Vec::new() }).collect();
        for ((index, config), plan) in jobs.iter().zip(built) {
            let mut record = Candidate::new(config);
            let Field { plans, records } = &mut fields[*index];
            match plan.and_then(|plan| record.count_resources(&plan).map(|()| plan)) {
                Ok(plan) => {
                    record.predicted_microseconds =
                        problems[*index].predicted_microseconds(config, &CostModel::new(device));
                    records.insert(plans.len(), record);
                    plans.push(plan);
                }
                Err(error) => records.push(Candidate { failure: Some(error.to_string()), ..record }),
            }
        }
        Ok(fields)
    }

    /// Races a field, and gives its figures and its winner. It prints the candidates that failed.
    pub fn tune(&self, rig: &Rig<'_>, field: Field, oracle: Oracle<'_>) -> Result<(Tuned, Plan)> {
        let Field { mut plans, mut records } = field;
        let trying = |_, plan: &Plan| _ = self.watchdog.send(Some(plan.name().into()));
        let verdicts = race(rig, &plans, &trying, oracle);
        _ = self.watchdog.send(None);
        if let Err(Error::Fault { candidate, .. }) = &verdicts {
            self.report.blame(Culprit { candidate: candidate.clone(), kind: Mishap::Fault });
        }
        let verdicts = verdicts.map_err(Failure::new)?;
        for (record, verdict) in records.iter_mut().zip(&verdicts) {
            match verdict {
                Verdict::Timed { quick, close } => {
                    (record.microseconds, record.close_microseconds) =
                        (Some(microseconds(*quick)), close.map(microseconds));
                }
                Verdict::Rejected(reason) => record.failure = Some(reason.clone()),
            }
        }
        print_failures(&records)?;
        let (winner, _) = fastest(&verdicts).ok_or_else(|| Failure::new("no candidate works"))?;
        let pick = records.iter().position(|record| record.failure.is_none()).unwrap_or(winner);
        let time = self.time(rig, &plans[winner])?;
        let untuned_microseconds = if pick == winner { time } else { self.time(rig, &plans[pick])? };
        let choice = plans[winner].name().into();
        Ok((Tuned { microseconds: time, choice, untuned_microseconds, candidates: records }, plans.swap_remove(winner)))
    }

    /// Microseconds, by the full method unless the run is brief.
    pub fn time(&self, rig: &Rig<'_>, plan: &Plan) -> Result<f64> {
        _ = self.watchdog.send(Some(plan.name().into()));
        let time = rig.time(plan, if self.flags.brief { Method::CLOSE } else { Method::FULL });
        _ = self.watchdog.send(None);
        time.map(microseconds).map_err(|error| Failure::at(plan.name(), error))
    }
}

/// One line for each reason.
fn print_failures(records: &[Candidate]) -> Result<()> {
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    for Candidate { name, failure, .. } in records {
        failure.iter().for_each(|reason| by_reason.entry(reason).or_default().push(name));
    }
    by_reason.into_iter().try_for_each(|(reason, names)| {
        let others = if names.len() > 1 { format!(" and {} more", names.len() - 1) } else { String::new() };
        files::print(format_args!("    skipped {}{others}: {reason}\n", names[0]))
    })
}

impl Candidate {
    fn new(config: &(impl Display + Serialize)) -> Self {
        Self {
            name: config.to_string(),
            config: serde_json::to_value(config).unwrap_or_default(),
            predicted_microseconds: None,
            microseconds: None,
            close_microseconds: None,
            registers: 0,
            local_bytes: 0,
            shared_bytes: 0,
            failure: None,
        }
    }

    /// The most that any of its kernels uses.
    fn count_resources(&mut self, plan: &Plan) -> Result<(), Error> {
        for function in plan.functions() {
            let (registers, local_bytes) = function.registers_and_local_bytes()?;
            self.registers = self.registers.max(registers);
            self.local_bytes = self.local_bytes.max(local_bytes);
            self.shared_bytes = self.shared_bytes.max(function.description().shared);
        }
        Ok(())
    }
}
