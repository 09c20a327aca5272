//! Whether a load may start trips early in its loop, before the stores of the trips in between.
//!
//! It may if it cannot read what they write. Program order has one exception, which is Triton's: a load that feeds a dot,
//! or whose loop has a `num_stages` of its own, may also run ahead of that loop's stores through other parameters.

use rustc_hash::FxHashSet;
use warploom_dialect::ops::{AtomicRmw, DotScaled, For, MemSemantic, RmwKind};
use warploom_dialect::{Ir, Op, Opcode, Traits, Value, Values};

use crate::analysis::buffers::owner_of;
use crate::analysis::divergence::{is_control, polls};
use crate::analysis::roots::Root;
use crate::analysis::slice;
use crate::analysis::stages::LOOP_STAGES;
use crate::schedule::overlap_launches::is_dependency_wait;
use crate::schedule::tensor_memory::mma::Mma;

/// On a load or a copy in a loop: it is for a later trip, and so need not wait for the loop's stores.
pub const RUNS_AHEAD: &str = "warploom.runs_ahead";
/// On a loop: it counts as one loop together with those inside it.
const FLATTEN: &str = "tt.flatten";

/// What a loop, or a whole kernel, may do to global memory.
pub struct Writes {
    roots: Vec<Root>,
    /// Whether it waits for others, who may write anything.
    synchronises: bool,
    /// Whether it has what counts as a store through a parameter of its own, whatever the others promise: inline
    /// assembly with effects, or an [accumulation](is_accumulation) that acquires or releases.
    overlaps_all: bool,
}

/// Why a read may see a write.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Conflict {
    SameParameter,
    Synchronises,
    UntracedRead,
    UntracedWrite,
    /// The caller may have passed overlapping buffers. The exception applies to this kind alone.
    OtherParameter,
}

/// Whether `op` is a read-modify-write that acquires or releases.
pub fn is_ordering_update(ir: &Ir, op: Op) -> bool {
    op.view::<AtomicRmw>(ir).is_some_and(|atomic| atomic.semantic(ir) != MemSemantic::Relaxed)
}

/// Whether `op` updates a whole tile, and nothing reads what it found there. Such an atomic is no signal that the program
/// could act on. It mostly acquires and releases only because that is Triton's default, so the exception takes it for a store.
pub fn is_accumulation(ir: &Ir, op: Op) -> bool {
    op.view::<AtomicRmw>(ir).is_some_and(|atomic| {
        let is_tile = atomic.value(ir).shape(ir).iter().any(|&size| size > 1);
        is_tile && atomic.is_unused(ir) && atomic.kind(ir) != RmwKind::Exchange
    })
}

impl Writes {
    /// A loop that has a barrier, goes by what other programs write or waits for the launch before it, synchronises.
    pub fn of(ir: &Ir, scope: Op) -> Self {
        Self::of_ops(ir, scope.descendants(ir).into_iter(), |_| false)
    }

    /// Likewise, where an atomic for which `is_after` holds comes after all the loads in question.
    pub fn of_ops(ir: &Ir, ops: impl Iterator<Item = Op>, is_after: impl Fn(Op) -> bool) -> Self {
        let (mut roots, mut synchronises, mut overlaps_all) = (Vec::new(), false, false);
        let mut controls = Vec::new();
        for op in ops {
            match op.opcode(ir) {
                _ if is_control(ir, op) => controls.push(op),
                Opcode::AtomicCas | Opcode::AtomicLoad | Opcode::AtomicPoll | Opcode::Barrier => synchronises = true,
                _ if is_dependency_wait(ir, op) => synchronises = true,
                Opcode::InlineAsm => overlaps_all |= !op.own_effects(ir).is_empty(),
                _ if op.has(ir, Traits::WRITES_GLOBAL) => {
                    if is_ordering_update(ir, op) && !is_after(op) {
                        if is_accumulation(ir, op) { overlaps_all = true } else { synchronises = true }
                    }
                    let mut written = Root::all_accessed_by(ir, op).unwrap_or_default();
                    written.retain(|root| !roots.contains(root));
                    roots.extend(written);
                }
                _ => {}
            }
        }
        synchronises |= waits_for_others(ir, &controls);
        Self { roots, synchronises, overlaps_all }
    }

    pub fn is_empty(&self) -> bool {
        self.roots.is_empty() && !self.synchronises && !self.overlaps_all
    }

    /// The strongest reason why `op` reads memory that may be written, if it does.
    pub fn conflict(&self, ir: &Ir, op: Op) -> Option<Conflict> {
        if self.is_empty() {
            return None;
        }
        let reads = Root::all_accessed_by(ir, op)?;
        let may_alias = |read: &Root| self.roots.iter().any(|written| written.may_overlap(ir, *read));
        if self.synchronises {
            Some(Conflict::Synchronises)
        } else if reads.contains(&Root::Unknown) && !self.roots.is_empty() {
            Some(Conflict::UntracedRead)
        } else if reads.iter().any(|read| self.roots.contains(read)) {
            Some(Conflict::SameParameter)
        } else if self.roots.contains(&Root::Unknown) {
            Some(Conflict::UntracedWrite)
        } else {
            (self.overlaps_all || reads.iter().any(may_alias)).then_some(Conflict::OtherParameter)
        }
    }

    /// Why `load` cannot run ahead in `for_op`, whose writes these are, together with the `reads` that its address needs.
    pub fn holds_back(&self, ir: &Ir, for_op: For, load: Op, reads: impl Iterator<Item = Op>) -> Option<Conflict> {
        let conflicts: Vec<Conflict> = [load].into_iter().chain(reads).filter_map(|op| self.conflict(ir, op)).collect();
        let strong = conflicts.iter().copied().find(|&conflict| conflict != Conflict::OtherParameter);
        strong.or_else(|| conflicts.first().copied().filter(|_| !is_excepted(ir, for_op, load)))
    }
}

/// Whether some of these loops and conditionals go by what other programs write meanwhile: a poll decides one, or any
/// atomic decides a `while` loop. What comes after may read what those programs have written.
fn waits_for_others(ir: &Ir, controls: &[Op]) -> bool {
    let deciding = |controls: &mut dyn Iterator<Item = Op>| -> Vec<Op> {
        let sources = slice::sources(ir, controls, [].into_iter());
        sources.iter().filter_map(|value| value.op(ir)).filter(|op| op.has(ir, Traits::READS_GLOBAL)).collect()
    };
    let mut spins = controls.iter().copied().filter(|op| op.opcode(ir) == Opcode::While);
    if deciding(&mut spins).iter().any(|op| op.opcode(ir).is_atomic()) {
        return true;
    }
    let reads = deciding(&mut controls.iter().copied());
    let function = reads.first().and_then(|read| read.ancestors(ir).find(|op| op.opcode(ir) == Opcode::Func));
    function.map(|function| polls(ir, function)).is_some_and(|polls| reads.iter().any(|read| polls.contains(read)))
}

impl Conflict {
    /// In words, of a loop or else of the whole kernel.
    pub fn reason(self, in_loop: bool) -> &'static str {
        macro_rules! of {
            ($before:literal, $after:literal) => {
                if in_loop { concat!($before, "the loop", $after) } else { concat!($before, "the kernel", $after) }
            };
        }
        match self {
            Self::SameParameter => of!("", " writes the memory that it reads"),
            Self::Synchronises => of!("", " synchronises with others, who may write the memory that it reads"),
            Self::UntracedRead => {
                of!("it needs a pointer that cannot be traced to a parameter, so ", " may write what it reads")
            }
            Self::UntracedWrite => {
                of!("", " writes through a pointer that cannot be traced to a parameter, and so perhaps what it reads")
            }
            Self::OtherParameter => {
                "it feeds no dot, and the loop writes through another parameter, which may be the same memory; if it never \
                 is, give the loop a `num_stages` of its own, as with tl.range"
            }
        }
    }
}

/// The loop within which `load`, of `for_op`, may run ahead of stores through other parameters: `for_op` itself, or the
/// outermost loop that is flattened with it.
pub fn excepted_within(ir: &Ir, for_op: For, load: Op) -> Option<Op> {
    // A pointer that cannot be traced may come from the load's own parameter.
    let writes_only_others = |outer: &Op| {
        Writes::of(ir, *outer).conflict(ir, load).is_none_or(|conflict| conflict == Conflict::OtherParameter)
    };
    let flattened =
        for_op.ancestors(ir).filter(|outer| outer.attr(ir, FLATTEN).is_some()).filter(writes_only_others).last();
    is_excepted(ir, for_op, load).then(|| flattened.unwrap_or(*for_op))
}

fn is_excepted(ir: &Ir, for_op: For, load: Op) -> bool {
    for_op.attr(ir, LOOP_STAGES).is_some() || feeds_a_dot(ir, for_op, load)
}

/// Whether a factor of a dot is computed from `load` within one trip. What a dot only adds to is no factor.
fn feeds_a_dot(ir: &Ir, for_op: For, load: Op) -> bool {
    let mut pending: Vec<Value> =
        for_op.descendants(ir).into_iter().flat_map(|op| factors(ir, op).unwrap_or_default()).collect();
    let mut seen = FxHashSet::default();
    while let Some(value) = pending.pop() {
        let is_new = |op: &Op| for_op.defines_inside(ir, value) && seen.insert(*op);
        let Some(op) = owner_of(ir, value).or(value.op(ir)).filter(is_new) else { continue };
        if op == load {
            return true;
        }
        let yielded = op.blocks(ir).flat_map(|block| block.terminator(ir).operands(ir));
        pending.extend(factors(ir, op).unwrap_or_else(|| op.operands(ir).iter().chain(yielded).copied().collect()));
    }
    false
}

/// The operands that a dot multiplies, their scales included. `None` for any other op.
fn factors(ir: &Ir, op: Op) -> Option<Values> {
    if let Some(dot) = op.view::<DotScaled>(ir) {
        return Some([dot.a(ir), dot.b(ir)].into_iter().chain(dot.a_scale(ir)).chain(dot.b_scale(ir)).collect());
    }
    match op.opcode(ir) {
        Opcode::Dot | Opcode::WarpGroupDot => Some(op.operands(ir)[..2].into()),
        _ => Mma::of(ir, op).map(|mma| mma.inputs(ir).collect()),
    }
}
