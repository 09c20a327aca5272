//! Internal to Warploom: the kernel generator behind `warploom fuzz`.
//!
//! Generated kernels, run in the interpreter and as PTX, must give the same buffers.

mod case;
mod check;
mod generate;
#[cfg(test)]
mod schedules;

use std::num::NonZero;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Instant;

use warploom::Target;
use warploom_harness::device::target_of;
use warploom_harness::failure::{Failure, Result, note};
use warploom_harness::files;
use warploom_runtime::Gpu;

use check::Checker;
use generate::Family;

const PROGRESS_EVERY: u64 = 500;

#[derive(clap::Args)]
pub struct Command {
    /// The seed of the first kernel; each later one has the next
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// How many kernels to check
    #[arg(long, value_name = "N", default_value_t = 100)]
    count: u64,
    /// [default: the GPU's, or one drawn for each kernel]
    #[arg(long, value_name = "sm_NN")]
    target: Option<Target>,
    /// Thread blocks in a cluster. With more than 1, the simulator's default target is sm_90 [default: drawn]
    #[arg(long, value_name = "N")]
    num_ctas: Option<u32>,
    /// Draw every kernel from one family [default: from all]
    #[arg(long, value_name = "FAMILY")]
    only: Option<Family>,
    #[arg(long, default_value = "sim")]
    device: Choice,
    /// Where the files of a failing kernel go
    #[arg(long, value_name = "FOLDER", default_value = "target/fuzz")]
    out: PathBuf,
    /// Write the files of every kernel
    #[arg(long)]
    keep: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Choice {
    Sim,
    Gpu,
}

#[derive(Default)]
struct Tally {
    started: AtomicU64,
    agreed: AtomicU64,
    failed: AtomicU64,
    unsaved: AtomicU64,
}

impl Command {
    pub fn run(self) -> Result<()> {
        let gpu = (self.device == Choice::Gpu).then(Gpu::open).transpose().map_err(Failure::new)?;
        let target = match (self.target, &gpu) {
            (None, Some(gpu)) => Some(target_of(gpu)?),
            (None, None) if self.num_ctas > Some(1) => Some(Target::Sm90),
            (chosen, _) => chosen,
        };
        let checker = Checker::new(gpu, target, self.num_ctas, self.only);
        let (tally, start) = (Tally::default(), Instant::now());
        thread::scope(|scope| {
            for _ in 0..thread::available_parallelism().map_or(1, NonZero::get) {
                scope.spawn(|| self.work(&checker, &tally));
            }
        });
        let (agreed, failed, seconds) =
            (tally.agreed.into_inner(), tally.failed.into_inner(), start.elapsed().as_secs());
        files::print(format_args!("{agreed} of {} kernels agree and {failed} fail, in {seconds} s\n", self.count))?;
        if agreed == self.count && tally.unsaved.into_inner() == 0 { Ok(()) } else { Err(Failure::reported()) }
    }

    fn work(&self, checker: &Checker, tally: &Tally) {
        while !checker.has_lost_gpu() {
            let index = tally.started.fetch_add(1, Relaxed);
            if index >= self.count {
                return;
            }
            let seed = self.seed.wrapping_add(index);
            if index > 0 && index.is_multiple_of(PROGRESS_EVERY) {
                note(format_args!("at seed {seed}"));
            }
            let (case, fault) = checker.check(seed);
            if fault.is_some() { &tally.failed } else { &tally.agreed }.fetch_add(1, Relaxed);
            if fault.is_some() || self.keep {
                let device = if self.device == Choice::Gpu { "gpu" } else { "sim" };
                let saved = case.save(&self.out, device).inspect_err(|_| _ = tally.unsaved.fetch_add(1, Relaxed));
                let rerun = saved.unwrap_or_else(|failure| failure.to_string());
                note(format_args!(
                    "seed {seed} on {}: {}\n  {rerun}",
                    case.target,
                    fault.as_deref().unwrap_or("agrees").trim_end()
                ));
            }
        }
    }
}
