//! The accesses that are not yet ordered before what comes next, and what each still needs for that.

use std::collections::BTreeMap;

bitflags::bitflags! {
    /// The parts of a synchronisation, in the order in which they run.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Steps: u8 {
        /// The thread that started a TMA store waits until it has been written.
        const WAIT = 1;
        /// Each thread orders its own accesses before those of TMA, which go through another proxy.
        const FENCE = 1 << 1;
        const BARRIER = 1 << 2;
        /// An asynchronous load is still running. Whoever started it also waits for it, so this is never placed.
        const COPY = 1 << 3;
    }
}

/// One run of an access. Writes sort last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pending {
    pub writes: bool,
    /// Its number among the accesses of the function.
    pub access: usize,
    /// Whether a loop around it has gone round since, so that its operands may now stand for other values.
    pub is_from_earlier_trip: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct State(BTreeMap<Pending, Steps>);

impl State {
    pub fn add(&mut self, pending: Pending, missing: Steps) {
        if !missing.is_empty() {
            *self.0.entry(pending).or_default() |= missing;
        }
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// What orders all of them, but for the copies that are still running.
    pub fn all_missing(&self) -> Steps {
        self.0.values().fold(Steps::BARRIER, |all, &missing| all | missing) - Steps::COPY
    }

    pub fn join(&mut self, other: &Self) {
        other.0.iter().for_each(|(&pending, &missing)| self.add(pending, missing));
    }

    /// Those that a later access may conflict with: all for a write, and the writes for a read.
    pub fn rivals(&self, of_a_write: bool) -> impl Iterator<Item = (Pending, Steps)> {
        let first = Pending { writes: !of_a_write, access: 0, is_from_earlier_trip: false };
        self.0.range(first..).map(|(&pending, &missing)| (pending, missing))
    }

    /// The state at the start of a loop's next trip, if this one ends a trip.
    pub fn round_the_loop(&self) -> Self {
        let mut next = Self::default();
        self.0
            .iter()
            .for_each(|(&pending, &missing)| next.add(Pending { is_from_earlier_trip: true, ..pending }, missing));
        next
    }

    /// Gives each access what `change` says that it still needs, and forgets those that need nothing.
    pub fn update(&mut self, change: impl Fn(Pending, Steps) -> Steps) {
        self.0.retain(|&pending, missing| {
            *missing = change(pending, *missing);
            !missing.is_empty()
        });
    }

    /// Takes note that `steps` have run. A wait or a fence helps other threads only once a barrier follows it.
    pub fn pass(&mut self, steps: Steps) {
        self.update(|_, mut missing| {
            let before_barrier = steps & missing & (Steps::WAIT | Steps::FENCE);
            if !before_barrier.is_empty() {
                missing = (missing - before_barrier) | Steps::BARRIER;
            }
            missing - (steps & Steps::BARRIER)
        });
    }
}
