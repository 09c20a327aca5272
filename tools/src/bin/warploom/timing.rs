//! `compile --timing`: the time of each `tracing` span, nested as the spans are.

use std::fmt::Write;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};
use warploom_harness::failure::note;

/// Runs `work`, and prints a table of the spans that it entered.
pub fn report<T>(work: impl FnOnce() -> T) -> T {
    let stopwatch = Arc::new(Stopwatch::default());
    let result = tracing::subscriber::with_default(Arc::clone(&stopwatch), work);
    let mut table = String::new();
    for span in &stopwatch.state().spans {
        let milliseconds = span.total.as_secs_f64() * 1e3;
        let _ = writeln!(table, "{milliseconds:8.3} ms  {:indent$}{}", "", span.name, indent = 2 * span.depth);
    }
    note(table);
    result
}

#[derive(Default)]
struct Stopwatch(Mutex<State>);

#[derive(Default)]
struct State {
    /// In order of creation. A span's `Id` is its position plus one.
    spans: Vec<Span>,
    /// When each of the open spans was entered, innermost last.
    entered: Vec<Instant>,
}

struct Span {
    name: &'static str,
    depth: usize,
    total: Duration,
}

impl Stopwatch {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("nothing panics while it holds the lock")
    }
}

impl Subscriber for Stopwatch {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_span()
    }

    fn new_span(&self, attributes: &Attributes<'_>) -> Id {
        let mut state = self.state();
        let span = Span { name: attributes.metadata().name(), depth: state.entered.len(), total: Duration::ZERO };
        state.spans.push(span);
        Id::from_u64(state.spans.len() as u64)
    }

    fn enter(&self, _: &Id) {
        self.state().entered.push(Instant::now());
    }

    fn exit(&self, id: &Id) {
        let mut state = self.state();
        if let Some(start) = state.entered.pop() {
            state.spans[id.into_u64() as usize - 1].total += start.elapsed();
        }
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn event(&self, _: &Event<'_>) {}
}
