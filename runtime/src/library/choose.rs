//! Which candidate solves a problem: the tuner's, else the cost model's, else cuBLAS.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use warploom_kernels::{Device, Error as ProblemError, Operation};

use super::cache::Kind;
use super::{Event, Executor, External, Origin, Plan, Runnable, lock};
use crate::tuner::{Rig, Verdict, fastest, in_parallel, race};
use crate::{Cublas, Error};

/// A tuning result, as it is stored.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Choice<Config> {
    Config(Config),
    External(String),
}

/// Tuning results as JSON, by their keys. They are kept here too, as there may be no disk cache.
#[derive(Default)]
pub struct Choices(Mutex<FxHashMap<String, Vec<u8>>>);

type Externals<'a> = [(&'a str, Arc<dyn External>)];

impl Executor {
    pub(super) fn choose<O: Runnable>(&self, operation: &O, tunes: bool) -> Result<Arc<Plan>, Error> {
        let externals = self.externals(operation);
        if let Some(plan) = self.recall(operation, &externals) {
            return Ok(Arc::new(plan));
        }
        if tunes {
            let _alone = lock(&self.tuning);
            // Another thread may have tuned it in the meantime.
            match self.recall(operation, &externals).map_or_else(|| self.search(operation, &[], &externals), Ok) {
                Err(error @ Error::OutOfMemory { .. }) => {
                    self.tell(Event::Warning(&format!("{} was not tuned: {error}", operation.tuning_key())));
                }
                outcome => return self.or_fall_back(operation, outcome),
            }
        }
        self.or_fall_back(operation, self.first_that_builds(operation))
    }

    /// Tunes a problem afresh, with `extra` configurations beside its own candidates, and keeps the result.
    pub fn tune<O: Runnable>(&self, operation: &O, extra: &[O::Config]) -> Result<Arc<Plan>, Error> {
        operation.validate()?;
        extra.iter().try_for_each(|config| operation.check(config, &self.device))?;
        let _current = self.gpu.enter()?;
        let _alone = lock(&self.tuning);
        let plan = self.or_fall_back(operation, self.search(operation, extra, &self.externals(operation)))?;
        // Other problems share the result.
        self.prepared.forget(&operation.tuning_key());
        self.plans.clear();
        Ok(self.plans.insert(operation, plan))
    }

    /// Results are apart for each set of external candidates, so that turning one off does not leave it in use.
    fn key(&self, operation: &impl Operation, externals: &Externals<'_>) -> String {
        let (gpu, driver, Device { sms, target, .. }) = (self.gpu.name(), self.gpu.driver_version(), self.device);
        let (version, names) = (env!("CARGO_PKG_VERSION"), Vec::from_iter(externals.iter().map(|(name, _)| name)));
        let problem = operation.tuning_key();
        format!("{gpu}, {sms} SMs, CUDA {driver}, warploom {version} for {target}, beside {names:?}: {problem}")
    }

    /// A result that does not fit this problem, or no longer builds, is as good as none.
    fn recall<O: Operation>(&self, operation: &O, externals: &Externals<'_>) -> Option<Plan> {
        let key = self.key(operation, externals);
        let known = lock(&self.choices.0).get(&key).cloned();
        match serde_json::from_slice(&known.or_else(|| self.cache.get(Kind::Tuning, &key))?).ok()? {
            Choice::Config(config) => {
                operation.check(&config, &self.device).ok()?;
                self.plan_with(operation, &config, Origin::Tuning).ok()
            }
            Choice::External(chosen) => {
                let (name, work) = externals.iter().find(|(name, _)| *name == chosen)?;
                Some(self.plan_external(operation, name, work.clone(), Origin::Tuning))
            }
        }
    }

    fn first_that_builds<O: Operation>(&self, operation: &O) -> Result<Plan, Error> {
        let (problem, mut first_failure) = (operation.tuning_key(), None);
        for config in operation.candidates(&self.device) {
            match self.plan_with(operation, &config, Origin::CostModel) {
                Err(error @ (Error::OutOfMemory { .. } | Error::Driver { .. })) => return Err(error),
                Err(error) => {
                    self.tell(Event::Warning(&format!("{config} was passed over for {problem}: {error}")));
                    first_failure.get_or_insert((config.to_string(), error.to_string()));
                }
                plan => return plan,
            }
        }
        Err(self.no_candidate(problem, first_failure))
    }

    fn no_candidate(&self, problem: String, first_failure: Option<(String, String)>) -> Error {
        match first_failure {
            Some((first, reason)) => Error::NoValidCandidate { problem, first, reason },
            None => ProblemError::NoCandidate { problem, target: self.device.target.to_string() }.into(),
        }
    }

    fn or_fall_back<O: Runnable>(&self, operation: &O, outcome: Result<Plan, Error>) -> Result<Arc<Plan>, Error> {
        if let Err(error @ (Error::NoValidCandidate { .. } | Error::Problem(ProblemError::NoCandidate { .. }))) =
            &outcome
            && let Some(cublas) = self.cublas_for(operation)
        {
            self.tell(Event::Warning(&format!("cuBLAS is used, as {error}")));
            return Ok(Arc::new(self.plan_external(operation, Cublas::NAME, cublas, Origin::Fallback)));
        }
        outcome.map(Arc::new)
    }

    /// The threads that compile. The driver assembles one kernel at a time, so more would only queue up in it.
    pub fn compile_threads(&self) -> usize {
        if self.settings.ptxas.is_some() { std::thread::available_parallelism().map_or(1, usize::from) } else { 2 }
    }

    fn search<O: Operation>(
        &self,
        operation: &O,
        extra: &[O::Config],
        externals: &Externals<'_>,
    ) -> Result<Plan, Error> {
        let problem = &operation.tuning_key();
        let own = operation.candidates(&self.device).into_iter();
        let configs: Vec<_> = extra.iter().cloned().chain(own.filter(|config| !extra.contains(config))).collect();
        if configs.first().is_some_and(|config| operation.launches(config, &self.device).is_empty()) {
            return self.first_that_builds(operation);
        }
        let mut first_failure = None;
        let mut reject = |name: String, reason: String| {
            self.tell(Event::Warning(&format!("{name} was passed over for {problem}: {reason}")));
            first_failure.get_or_insert((name, reason));
        };

        let (mut choices, mut plans) = (Vec::new(), Vec::new());
        for (config, built) in configs.iter().zip(self.build_in_time(operation, &configs, extra.len() + 1)) {
            match built {
                Some(Ok(plan)) => {
                    choices.push(Choice::Config(config));
                    plans.push(plan);
                }
                Some(Err(error)) => reject(config.to_string(), error.to_string()),
                None => {}
            }
        }
        for (name, work) in externals {
            choices.push(Choice::External((*name).into()));
            plans.push(self.plan_external(operation, name, work.clone(), Origin::Tuning));
        }

        let trying = |done, plan: &Plan| {
            self.tell(Event::Trying { problem, candidate: plan.name(), done, total: plans.len() });
        };
        let verdicts = race(&Rig::for_tuning(self, operation.operands(), &plans)?, &plans, &trying, &|_| Ok(()))?;
        for (plan, verdict) in plans.iter().zip(&verdicts) {
            if let Verdict::Rejected(reason) = verdict {
                reject(plan.name().into(), reason.clone());
            }
        }
        let (winner, time) = fastest(&verdicts).ok_or_else(|| self.no_candidate(problem.clone(), first_failure))?;
        let key = self.key(operation, externals);
        let json = serde_json::to_vec(&choices[winner]).expect("configurations are plain data");
        self.store(Kind::Tuning, &key, &json);
        lock(&self.choices.0).insert(key, json);
        self.tell(Event::Tuned { problem, candidate: plans[winner].name(), time });
        Ok(plans.swap_remove(winner))
    }

    /// Builds the first `required` configurations, and as many more as the budget has time for.
    fn build_in_time<O: Operation>(
        &self,
        operation: &O,
        configs: &[O::Config],
        required: usize,
    ) -> Vec<Option<Result<Plan, Error>>> {
        let (problem, start) = (&operation.tuning_key(), Instant::now());
        let (finished, working) = (AtomicUsize::new(0), AtomicUsize::new(0));
        in_parallel(self.compile_threads(), configs, |index, config| {
            let may_stop = index >= required && working.load(Ordering::Relaxed) > 0;
            if may_stop && start.elapsed() > self.settings.compile_budget {
                return None;
            }
            let plan = self.plan_with(operation, config, Origin::Tuning);
            working.fetch_add(plan.is_ok().into(), Ordering::Relaxed);
            let done = finished.fetch_add(1, Ordering::Relaxed) + 1;
            self.tell(Event::Compiled { problem, done, total: configs.len() });
            Some(plan)
        })
    }
}
