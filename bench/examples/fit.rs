//! Fits the library's cost model to `bench/measurements.txt`, and rewrites its constants in `kernels/src/gemm/hopper.json`.
//!
//! ```sh
//! cargo run --release -p warploom-bench --example fit -- [REPORT.json ...]
//! ```
//!
//! Each report, from `warploom bench mm`, `linear` or `grouped` with `--json`, is first added to the measurements.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

fn main() -> ExitCode {
    let (bench, reports) = (Path::new(env!("CARGO_MANIFEST_DIR")), std::env::args_os().skip(1).map(PathBuf::from));
    let [measurements, constants] =
        ["measurements.txt", "../kernels/src/gemm/hopper.json"].map(|name| bench.join(name));
    match warploom_bench::fit::run(&reports.collect::<Vec<_>>(), &measurements, &constants) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            eprintln!("{failure}");
            ExitCode::FAILURE
        }
    }
}
