//! Converting between any two register layouts through shared memory, in a buffer laid out for that pair.

use super::transfer::{VECTOR_BYTES, WAVEFRONT_BYTES, matrix_row};
use super::{Bases, Layout, Level, SharedLayout, Span, Transfer};

/// Past this size an exchange goes in rounds, so that it does not cost occupancy.
const PREFERRED_SCRATCH_BYTES: u32 = 16 * 1024;

/// Threads store in one layout, meet at a barrier, and load in the other.
#[derive(Clone, Debug)]
pub struct Exchange {
    /// Register bases of both layouts that the buffer leaves out. Each of their combinations is one round.
    pub rounds: Bases,
    pub shared: SharedLayout,
    pub store: Transfer,
    pub load: Transfer,
}

impl Exchange {
    /// The size of the buffer, without planning it.
    pub fn scratch_bytes(src: &Layout, dst: &Layout, element_bytes: u32) -> u32 {
        let dst = &within_one_block(src, dst);
        element_bytes << (src.held_bits().count_ones() - rounds(src, dst, element_bytes).len() as u32)
    }

    /// Tries each run of elements that one side could move at once as the buffer's innermost, and keeps the cheapest
    /// of those without bank conflicts.
    pub fn plan(src: &Layout, dst: &Layout, element_bytes: u32, has_stmatrix: bool) -> Self {
        let rank = |store: &Transfer, load: &Transfer| (store.conflicts * load.conflicts, store.cost() + load.cost());
        Self::least_by(src, dst, element_bytes, has_stmatrix, rank)
    }

    /// Like [`Self::plan`], where each thread stores little and loads much. Wide loads are then worth a conflict in the stores.
    pub fn plan_gathering(src: &Layout, dst: &Layout, element_bytes: u32, has_stmatrix: bool) -> Self {
        Self::least_by(src, dst, element_bytes, has_stmatrix, |store, load| store.cost() + load.cost())
    }

    fn least_by<Rank: Ord>(
        src: &Layout,
        dst: &Layout,
        element_bytes: u32,
        has_stmatrix: bool,
        rank: impl Fn(&Transfer, &Transfer) -> Rank,
    ) -> Self {
        let dst = &within_one_block(src, dst);
        let rounds = rounds(src, dst, element_bytes);
        let one_round = |layout: &Layout| {
            let mut layout = layout.clone();
            layout.register.retain(|basis| !rounds.contains(basis));
            layout
        };
        let pair = Pair { src: one_round(src), dst: one_round(dst), element_bytes, has_stmatrix };
        let candidates = pair.innermost_runs().into_iter().map(|run| pair.swizzled(&run));
        let (shared, store, load) = candidates
            .min_by_key(|(_, store, load)| rank(store, load))
            .expect("the run that both sides share is always a candidate");
        Self { rounds, shared, store, load }
    }
}

/// The part of `dst` that one thread block's buffer serves. Its other steps lead to the buffers of other blocks.
fn within_one_block(src: &Layout, dst: &Layout) -> Layout {
    dst.collapsed(src.mask(Level::Block))
}

fn common_registers(src: &Layout, dst: &Layout) -> Bases {
    dst.register.iter().copied().filter(|basis| src.register.contains(basis)).collect()
}

/// Takes the last of the registers that both layouts have, but none that the first word of a vector packs.
fn rounds(src: &Layout, dst: &Layout, element_bytes: u32) -> Bases {
    let bytes = u64::from(element_bytes) << src.held_bits().count_ones();
    let wanted = (bytes / u64::from(PREFERRED_SCRATCH_BYTES)).max(1).ilog2() as usize;
    let in_vector = (VECTOR_BYTES / element_bytes).ilog2() as usize;
    let vector = &dst.register[..in_vector.min(dst.register.len())];
    common_registers(src, dst).into_iter().rev().filter(|basis| !vector.contains(basis)).take(wanted).collect()
}

struct Pair {
    src: Layout,
    dst: Layout,
    element_bytes: u32,
    has_stmatrix: bool,
}

impl Pair {
    /// The index bits that fill `bytes`.
    fn bits_in(&self, bytes: u32) -> usize {
        (bytes / self.element_bytes).max(1).ilog2() as usize
    }

    fn innermost_runs(&self) -> Vec<Bases> {
        let common = common_registers(&self.src, &self.dst);
        let mut runs = Vec::new();
        let mut propose = |mut run: Bases, bytes: u32| {
            run.truncate(self.bits_in(bytes));
            // Elements of one word never conflict, so the swizzle must know which those are.
            let fillers: Bases = self
                .src
                .thread()
                .into_iter()
                .chain(self.src.register.clone())
                .filter(|b| *b != 0 && !run.contains(b))
                .collect();
            run.extend(fillers.into_iter().take(self.bits_in(4).saturating_sub(run.len())));
            if !run.contains(&0) && !runs.contains(&run) {
                runs.push(run);
            }
        };
        propose(common.clone(), VECTOR_BYTES);
        for (side, matrices) in [(&self.dst, true), (&self.src, self.has_stmatrix)] {
            let own = side.register.iter().filter(|basis| !common.contains(basis));
            let registers: Bases = common.iter().chain(own).copied().collect();
            propose(registers.clone(), 4);
            propose(registers.clone(), VECTOR_BYTES);
            if let Some(packed) = registers.get(..self.bits_in(4)).filter(|_| matrices && self.element_bytes <= 4) {
                propose(matrix_row(side, packed, false), VECTOR_BYTES);
            }
            if matrices && self.element_bytes == 2 {
                propose(matrix_row(side, &[], true), VECTOR_BYTES);
            }
        }
        runs
    }

    /// A vector stops at the end of `run`: the swizzle is not made for one that goes on by chance.
    fn transfers(&self, run: &[u32], elements: &[u32]) -> (SharedLayout, Transfer, Transfer) {
        let shared = SharedLayout::from_elements(self.src.space.bits(), elements);
        let plan = |layout, matrices| {
            Transfer::plan_within(layout, &shared, self.element_bytes, matrices, self.element_bytes << run.len())
        };
        let (store, load) = (plan(&self.src, self.has_stmatrix), plan(&self.dst, true));
        (shared, store, load)
    }

    /// The buffer that starts with `run` and has the fewest bank conflicts.
    ///
    /// Two accesses conflict when they differ by a step between 128-byte segments alone. So the segments get the steps
    /// that neither side takes within a wavefront, and then sums of one step from each side, which neither can take.
    fn swizzled(&self, run: &[u32]) -> (SharedLayout, Transfer, Transfer) {
        let held = self.src.held_bits();
        let rest: Bases = (0..32).map(|bit| 1 << bit).filter(|step| held & step != 0 && !run.contains(step)).collect();
        let plain: Bases = run.iter().chain(&rest).copied().collect();
        let (shared, store, load) = self.transfers(run, &plain);
        if store.conflicts == 1 && load.conflicts == 1 {
            return (shared, store, load);
        }

        let steps = |transfer: &Transfer| -> Bases {
            transfer.phase.iter().copied().filter(|step| rest.contains(step)).collect()
        };
        let (stored, loaded) = (steps(&store), steps(&load));
        let only = |own: &Bases, other: &Bases| own.iter().copied().filter(|s| !other.contains(s)).collect::<Bases>();
        let neither = rest.iter().rev().copied().filter(|step| !stored.contains(step) && !loaded.contains(step));
        let sums = only(&stored, &loaded).into_iter().rev().zip(only(&loaded, &stored).into_iter().rev());

        let mut span = Span::of(run.iter().copied());
        let segment_bits = plain.len().saturating_sub(self.bits_in(WAVEFRONT_BYTES));
        let candidates = neither.chain(sums.map(|(a, b)| a ^ b)).chain(rest.iter().rev().copied());
        let segments: Bases = candidates.filter(|&step| span.insert(step)).take(segment_bits).collect();
        let banks = rest.iter().copied().filter(|&step| span.insert(step));
        self.transfers(run, &run.iter().copied().chain(banks).chain(segments.iter().rev().copied()).collect::<Bases>())
    }
}
