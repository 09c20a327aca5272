//! The loops and conditionals through which the warps of a block may take different paths. No barrier may go in one.
//!
//! A scalar is the same in all threads, with two exceptions: a load that races with another program, which each warp
//! does for itself, and inline assembly, which can read memory or the thread's own number.

use rustc_hash::FxHashSet;
use warploom_dialect::ops::{CacheModifier, InlineAsm, Load};
use warploom_dialect::{Ir, Op, Opcode, Traits, Value};

use super::buffers::{Footprint, is_permanent, memdesc_operands};
use super::roots::Root;
use crate::analysis::slice;

/// On a load: of the threads that hold an element, one loads it and hands it to the others.
pub const BROADCAST: &str = "warploom.broadcast";

/// How the names of the special registers start that two threads of a block may read differently. A block can move to
/// another multiprocessor between their reads of `%smid`.
const VARYING_IN_BLOCK: [&str; 8] =
    ["%tid", "%laneid", "%lanemask", "%warpid", "%smid", "%clock", "%globaltimer", "%pm"];
/// Those that differ only between the blocks of a cluster.
const VARYING_IN_CLUSTER: [&str; 2] = ["%ctaid", "%cluster_cta"];

#[derive(Default)]
pub struct Divergence {
    /// The ops whose results may differ between threads that hold the same element.
    varying: FxHashSet<Op>,
    divergent: FxHashSet<Op>,
}

impl Divergence {
    pub fn of(ir: &Ir, function: Op) -> Self {
        let polls = polls(ir, function);
        let is_unshared_poll = |op: Op| polls.contains(&op) && op.attr(ir, BROADCAST).is_none();
        Self::caused_by(ir, function, |op| is_unshared_poll(op) || is_varying_assembly(ir, op))
    }

    pub fn by_assembly(ir: &Ir, function: Op) -> Self {
        Self::caused_by(ir, function, |op| is_varying_assembly(ir, op))
    }

    fn caused_by(ir: &Ir, function: Op, varies: impl Fn(Op) -> bool) -> Self {
        let ops = function.descendants(ir);
        let varying = ops.iter().copied().filter(|&op| varies(op) && !op.is_unused(ir)).collect();
        let mut found = Self { varying, divergent: FxHashSet::default() };
        if !found.varying.is_empty() {
            // A kernel that itself has a barrier on some path counts on all warps taking that path together.
            let may_diverge = |&op: &Op| is_control(ir, op) && !needs_all_warps(ir, op);
            let varies = |&op: &Op| found.any_varies(ir, &slice::sources(ir, [op].into_iter(), [].into_iter()));
            found.divergent = ops.into_iter().filter(may_diverge).filter(varies).collect();
        }
        found
    }

    pub fn contains(&self, op: Op) -> bool {
        self.divergent.contains(&op)
    }

    /// Whether a scalar is surely the same in all threads.
    pub fn is_uniform(&self, ir: &Ir, value: Value) -> bool {
        self.varying.is_empty() || !self.any_varies(ir, &slice::sources(ir, [].into_iter(), [value].into_iter()))
    }

    fn any_varies(&self, ir: &Ir, values: &[Value]) -> bool {
        values.iter().filter_map(|value| value.op(ir)).any(|op| self.varying.contains(&op))
    }
}

pub fn is_control(ir: &Ir, op: Op) -> bool {
    matches!(op.opcode(ir), Opcode::For | Opcode::While | Opcode::If)
}

/// Whether `op` is a reduction or a scan. Each thread runs its region on values of its own.
pub fn combines(ir: &Ir, op: Op) -> bool {
    matches!(op.opcode(ir), Opcode::Reduce | Opcode::Scan)
}

/// The loads of `function` that may see what others write while this program runs.
///
/// A load that is not volatile is one too if the kernel writes through its parameter, as other programs then do, or if a
/// `while` loop repeats it at one address.
pub fn polls(ir: &Ir, function: Op) -> FxHashSet<Op> {
    let ops = function.descendants(ir);
    let writes = ops.iter().filter(|op| op.has(ir, Traits::WRITES_GLOBAL));
    let written: FxHashSet<Root> =
        writes.filter_map(|&op| Root::accessed_by(ir, op)).filter(|&root| root != Root::Unknown).collect();
    let may_race = |load: Load| {
        let is_fresh = load.is_volatile(ir) || load.cache(ir) == CacheModifier::Cv;
        let repeats = |outer: Op| outer.opcode(ir) == Opcode::While && !outer.defines_inside(ir, load.ptr(ir));
        is_fresh || load.ancestors(ir).any(repeats) || written.contains(&Root::of(ir, load.ptr(ir)))
    };
    let is_of_all_threads = |op: &Op| !op.ancestors(ir).any(|outer| combines(ir, outer));
    ops.into_iter().filter(|op| op.view(ir).is_some_and(may_race)).filter(is_of_all_threads).collect()
}

pub fn is_loop(ir: &Ir, op: Op) -> bool {
    matches!(op.opcode(ir), Opcode::For | Opcode::While)
}

/// Pure assembly is a function of its operands and of the special registers that it names.
fn is_varying_assembly(ir: &Ir, op: Op) -> bool {
    let Some(asm) = op.view::<InlineAsm>(ir) else { return false };
    let names_any = |registers: &[&str]| registers.iter().any(|name| asm.text(ir).as_str(ir).contains(name));
    !asm.is_pure(ir) || names_any(&VARYING_IN_BLOCK) || ir.num_ctas() > 1 && names_any(&VARYING_IN_CLUSTER)
}

/// Whether all threads of the block, or of their role, meet while `op` runs, after any access of its own.
pub fn has_barrier(ir: &Ir, op: Op) -> bool {
    match op.opcode(ir) {
        Opcode::Barrier | Opcode::ClusterBarrier | Opcode::RoleBarrier | Opcode::AtomicPoll => true,
        Opcode::LocalAlloc => false,
        _ => !is_permanent(ir, op) && Footprint::of(ir, op).is_some(),
    }
}

/// Whether the regions of `op` have a barrier, or work with a buffer and so will get one.
pub fn needs_all_warps(ir: &Ir, op: Op) -> bool {
    let is_collective = |inner: Op| {
        has_barrier(ir, inner) || inner.opcode(ir) == Opcode::LocalAlloc || memdesc_operands(ir, inner).next().is_some()
    };
    op.descendants(ir).into_iter().any(is_collective)
}
