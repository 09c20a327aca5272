//! Walks a function with the accesses that are not yet ordered, and synchronises before each op that conflicts with one.
//!
//! A loop is solved on its own, for what its trips need of each other. What it needs of the code before it is settled
//! once, before the loop.

use rustc_hash::{FxHashMap, FxHashSet};
use warploom_dialect::ops::{For, If, Specialize};
use warploom_dialect::{Block, Builder, Ir, Op, OpView, Opcode, Value};

use super::ranges::{self, Pair};
use super::{Access, Pending, State, Steps};
use crate::analysis::divergence;
use crate::analysis::values::is_in_first_arm;
use crate::driver::dce::erase_if_unused;
use crate::driver::regions::arm;
use crate::schedule::loops::PROGRAMS;

/// On a conditional that holds a synchronisation: its condition is a range check, which is best computed only once.
pub const RANGE_CHECK: &str = "warploom.range_check";
/// On a conditional whose arms are two versions of the same code. The first runs if a range check has failed.
pub const OVERLAP_VERSIONS: &str = "warploom.overlap_versions";

/// A barrier inside a conditional leaves all pending for the path around it, and each access is compared with all that is
/// pending. Beyond this many, one goes before the conditional, so that a long row of them takes linear time.
const MAX_PENDING: usize = 128;

/// Whose accesses are ordered against whose, and by what.
pub trait Level {
    /// What `access` needs before it is ordered before every later one.
    fn leaves(&self, ir: &Ir, access: &Access) -> Steps;

    /// What must run between two conflicting accesses, of which the earlier still lacks `missing`.
    fn needs(&self, ir: &Ir, earlier: &Access, pending: Pending, missing: Steps, later: &Access) -> Steps;

    /// The loop whose stores `load` need not wait for, if it is one that [runs ahead](super::run_ahead).
    fn runs_ahead_within(&self, ir: &Ir, load: Op) -> Option<Op>;

    /// What `op` does for earlier accesses, and for its own.
    fn pass(&self, ir: &Ir, op: Op, state: &mut State);

    fn synchronise(&self, b: &mut Builder<'_>, steps: Steps);

    /// Whether a range check costs less than `steps` before `later` do. With `repeats`, they would run in a loop.
    fn is_costly(&self, steps: Steps, earlier: &Access, later: &Access, repeats: bool) -> bool;

    /// Whether all who would synchronise take the same path through this loop or conditional.
    fn can_enter(&self, ir: &Ir, op: Op) -> bool;

    /// Whether all who would synchronise can have this scalar.
    fn can_compute(&self, ir: &Ir, value: Value) -> bool;
}

/// Orders the accesses in `body`, the only block of a function.
pub fn place(ir: &mut Ir, body: Block, level: &dyn Level) {
    let ops = body.parent(ir).map_or_else(Vec::new, |function| function.descendants(ir));
    let accesses: Vec<Access> = ops.into_iter().filter_map(|op| Access::of(ir, op)).collect();
    if accesses.iter().any(|access| access.writes) {
        let numbers = accesses.iter().enumerate().map(|(number, access)| (access.op, number)).collect();
        let mut placer = Placer { ir, level, accesses, numbers, mode: Mode::Outside, exits: FxHashMap::default() };
        placer.block(body, &mut State::default());
    }
}

/// An outermost loop, or an access outside all loops, is visited up to three times: once in each mode after the first.
enum Mode {
    Outside,
    /// Places what is cheap, and collects the pairs that need more.
    Survey(Vec<Pair>),
    /// Places what every pair needs but these, which have a range check.
    Unchecked(FxHashSet<Pair>),
    /// Places what is left under this condition, which holds if the ranges of any of those pairs may overlap.
    Checked(Value),
}

struct Placer<'a> {
    ir: &'a mut Ir,
    level: &'a dyn Level,
    accesses: Vec<Access>,
    numbers: FxHashMap<Op, usize>,
    mode: Mode,
    /// The accesses of each solved loop that may be pending when it ends.
    exits: FxHashMap<Op, State>,
}

impl Placer<'_> {
    fn block(&mut self, block: Block, state: &mut State) {
        let mut next = block.first(self.ir);
        while let Some(op) = next {
            next = op.next(self.ir);
            self.op(op, state);
        }
    }

    fn op(&mut self, op: Op, state: &mut State) {
        match op.opcode(self.ir) {
            Opcode::Specialize => self.block(Specialize::wrap(op).consumers(self.ir).entry(self.ir), state),
            // Different programs have no order, even where one thread block runs them in turn.
            Opcode::For if !is_loop(self.ir, op) => self.block(For::wrap(op).body(self.ir), state),
            Opcode::If if self.level.can_enter(self.ir, op) => {
                if !matches!(self.mode, Mode::Checked(_)) && state.len() > MAX_PENDING {
                    self.synchronise(op, state.all_missing(), state);
                }
                let (entry, mut exit) = (state.clone(), self.state_if_skipped(op, state));
                for arm in op.blocks(self.ir).collect::<Vec<_>>() {
                    *state = entry.clone();
                    self.block(arm, state);
                    exit.join(state);
                }
                *state = exit;
            }
            _ if op.regions(self.ir).is_empty() && !self.numbers.contains_key(&op) => {
                self.level.pass(self.ir, op, state)
            }
            _ if matches!(self.mode, Mode::Outside) => self.outermost(op, state),
            _ => self.unit(op, state),
        }
    }

    /// What a conditional leaves pending by running neither arm. The synchronisation that is being placed counts as run.
    fn state_if_skipped(&self, branch: Op, entry: &State) -> State {
        let is_assumed = matches!(self.mode, Mode::Checked(condition) if branch.operand(self.ir, 0) == condition);
        let has_else = branch.blocks(self.ir).count() == 2;
        if is_assumed || has_else { State::default() } else { entry.clone() }
    }

    fn outermost(&mut self, op: Op, state: &mut State) {
        let (entry, before) = (state.clone(), op.prev(self.ir));
        if let Mode::Survey(pairs) = self.visit_in(Mode::Survey(Vec::new()), op, state)
            && !pairs.is_empty()
        {
            let level = self.level;
            let (may_overlap, checked) = ranges::check(self.ir, op, &pairs, &|ir, value| level.can_compute(ir, value));
            *state = self.visit_again(Mode::Unchecked(checked), op, before, &entry);
            if let Some(may_overlap) = may_overlap {
                self.visit_again(Mode::Checked(may_overlap), op, before, &entry);
                erase_if_unused(self.ir, may_overlap);
            }
        }
    }

    /// `entry` is the state after `before`. What has been placed between that and `op` is passed first.
    fn visit_again(&mut self, mode: Mode, op: Op, before: Option<Op>, entry: &State) -> State {
        let mut state = entry.clone();
        let backwards = std::iter::successors(op.prev(self.ir), |placed| placed.prev(self.ir));
        let placed: Vec<Op> = backwards.take_while(|&placed| Some(placed) != before).collect();
        placed.into_iter().rev().for_each(|placed| self.level.pass(self.ir, placed, &mut state));
        self.visit_in(mode, op, &mut state);
        state
    }

    fn visit_in(&mut self, mode: Mode, op: Op, state: &mut State) -> Mode {
        self.exits.clear();
        self.mode = mode;
        self.unit(op, state);
        std::mem::replace(&mut self.mode, Mode::Outside)
    }

    /// An access, a loop, or an op with regions that cannot be entered.
    fn unit(&mut self, op: Op, state: &mut State) {
        if !is_loop(self.ir, op) || !self.level.can_enter(self.ir, op) {
            let inner = op.descendants(self.ir).into_iter().chain([op]);
            let accesses: Vec<usize> = inner.filter_map(|inner| self.numbers.get(&inner).copied()).collect();
            let steps = accesses.iter().fold(Steps::empty(), |steps, &access| steps | self.needs(state, op, access));
            self.synchronise(op, steps, state);
            for access in accesses {
                let pending = Pending { writes: self.accesses[access].writes, access, is_from_earlier_trip: false };
                state.add(pending, self.level.leaves(self.ir, &self.accesses[access]));
            }
            return self.level.pass(self.ir, op, state);
        }
        self.level.pass(self.ir, op, state);
        let exit = self.solve(op, state);
        let steps = self.probe(op, op, &mut state.clone());
        self.synchronise(op, steps, state);
        // The loop may have no trips, so its barriers do nothing for what came before it.
        state.join(&exit);
    }

    /// Orders the trips of a loop among themselves, and returns what they leave pending.
    fn solve(&mut self, op: Op, entry: &State) -> State {
        if let Some(exit) = self.exits.get(&op) {
            return exit.clone();
        }
        let blocks: Vec<Block> = op.blocks(self.ir).collect();
        // A copy that starts before the loop may end in it, where no barrier before the loop is of any use.
        let mut head = entry.clone();
        head.update(|_, missing| missing & Steps::COPY);
        // The head only grows, and has a bounded number of entries, so this ends.
        let exit = loop {
            let (mut current, mut exit) = (head.clone(), None);
            for &block in &blocks {
                self.block(block, &mut current);
                // Both kinds of loop end after their first block.
                exit.get_or_insert_with(|| current.clone());
            }
            let mut next = current.round_the_loop();
            next.join(&head);
            if next == head {
                break exit.unwrap_or_default();
            }
            head = next;
        };
        self.exits.insert(op, exit.clone());
        exit
    }

    /// What the accesses in the regions of `op` need of those in `state`, beyond what the regions do for them.
    ///
    /// `state` has only accesses from before `for_op`, the loop that is `op` or has it.
    fn probe(&mut self, for_op: Op, op: Op, state: &mut State) -> Steps {
        let (mut steps, entry) = (Steps::empty(), state.clone());
        let is_branch = op.opcode(self.ir) == Opcode::If;
        let mut exit = if is_branch { self.state_if_skipped(op, &entry) } else { entry.clone() };
        for block in op.blocks(self.ir).collect::<Vec<_>>() {
            if is_branch {
                *state = entry.clone();
            }
            for inner in block.ops(self.ir).collect::<Vec<_>>() {
                if let Some(&access) = self.numbers.get(&inner) {
                    steps |= self.needs(state, for_op, access);
                }
                self.level.pass(self.ir, inner, state);
                if !inner.regions(self.ir).is_empty() {
                    steps |= self.probe(for_op, inner, state);
                }
            }
            exit.join(state);
        }
        *state = exit;
        steps
    }

    /// What access `number` needs, in the present mode, of those that are pending before `unit`, which is it or has it.
    fn needs(&mut self, state: &State, unit: Op, number: usize) -> Steps {
        let (ir, later, mut all) = (&*self.ir, &self.accesses[number], Steps::empty());
        let outermost_loop = later.op.ancestors(ir).filter(|&outer| is_loop(ir, outer)).last();
        // A load overtakes only the present run of its loop. If that starts within `unit`, all that is pending is older.
        let overtaken_loop = (self.level.runs_ahead_within(ir, later.op))
            .filter(|&for_op| unit.ancestors(ir).skip(1).any(|outer| outer == for_op));
        // Where one check has failed, another would too.
        let may_check = !is_in_first_arm(ir, later.op, OVERLAP_VERSIONS);
        for (pending, missing) in state.rivals(later.writes) {
            let earlier = &self.accesses[pending.access];
            let is_overtaken = earlier.op.ancestors(ir).any(|outer| Some(outer) == overtaken_loop);
            if is_overtaken || !earlier.conflicts_with(ir, later) {
                continue;
            }
            let steps = self.level.needs(ir, earlier, pending, missing, later);
            let may_end_in_loop = missing.contains(Steps::COPY) && outermost_loop.is_some();
            let repeats = may_end_in_loop || earlier.op.ancestors(ir).any(|outer| Some(outer) == outermost_loop);
            let pair = Pair { earlier: earlier.op, later: later.op, is_same_trip: !pending.is_from_earlier_trip };
            match &mut self.mode {
                Mode::Survey(pairs)
                    if may_check
                        && self.level.is_costly(steps, earlier, later, repeats)
                        && !earlier.synchronises_with(later) =>
                {
                    pairs.push(pair)
                }
                Mode::Unchecked(checked) if checked.contains(&pair) => {}
                _ => all |= steps,
            }
        }
        all
    }

    fn synchronise(&mut self, op: Op, steps: Steps, state: &mut State) {
        if steps.is_empty() {
            return;
        }
        let mut b = Builder::before(self.ir, op);
        if let Mode::Checked(may_overlap) = self.mode {
            let branch = If::build(&mut b, &[], may_overlap);
            b.ir.set_attr(*branch, RANGE_CHECK, true);
            b = arm(self.ir, branch, 0);
        }
        self.level.synchronise(&mut b, steps);
        state.pass(steps);
    }
}

/// Whether `op` is a loop within one program.
fn is_loop(ir: &Ir, op: Op) -> bool {
    divergence::is_loop(ir, op) && op.attr(ir, PROGRAMS).is_none()
}
