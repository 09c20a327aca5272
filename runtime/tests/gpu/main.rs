//! The runtime against a driver. Without a GPU each test says that it was skipped; see `fake_driver` for a way to run them.

mod cublas;
mod in_place;
mod kernel;
mod library;
mod toy;

use std::io::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};

use warploom_runtime::{Error, Gpu};

/// Tests take turns, since one's wait for the context would spoil another's capture.
fn gpu_for(test: &str) -> Option<(Gpu, MutexGuard<'static, ()>)> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    match Gpu::open() {
        Ok(gpu) => Some((gpu, turn)),
        Err(reason @ Error::Unavailable(_)) => {
            // Straight to the stream: the test harness swallows what `eprintln!` writes.
            let _ = writeln!(std::io::stderr(), "skipped {test}: {reason}");
            None
        }
        Err(error) => panic!("{error}"),
    }
}
