//! Software pipelining: a loop's loads become asynchronous copies that run some iterations ahead of its dots.
//!
//! The ops that compute the loads' addresses, the *producer*, are copied: a few times in front of the loop, and once
//! inside it, with their own carried state. The loop's bounds and the rest of its body stay as they are. An iteration
//! past the end has its masks turned off, so short and empty loops need no special case.
//!
//! ```text
//! copy(0); copy(1)                    three stages, wgmma
//! for i:
//!     wait until copy(i) is done
//!     start dot(i)
//!     wait until dot(i - 1) is done
//!     copy(i + 2)                     into the slot that dot(i - 1) read
//! ```

mod obstacles;
pub(crate) mod overlap;
mod plan;
pub(crate) mod prefetch;
mod producer;
mod rewrite;
mod ring;
pub(crate) mod waits;

use warploom_dialect::ops::{For, Load};
use warploom_dialect::{Diagnostic, Ir, Op, Opcode};

use crate::analysis::access;
use crate::analysis::axis::AxisAnalysis;
use crate::driver::dce;
pub use obstacles::why_not;
use plan::Plan;
pub(crate) use ring::swizzled_encoding;

/// On a ring: the number of stages that it was made for.
pub const STAGES: &str = "warploom.stages";
/// No GPU has the shared memory for more.
pub(crate) const MAX_STAGES: u32 = 64;
/// On a loop: a stage count of its own, which also asks for pipelining where there is no dot.
pub(crate) const LOOP_STAGES: &str = "tt.num_stages";
/// On a loop: a stage count that a pass has chosen for it. Unlike the user's, it lets no load run ahead of a store.
pub(crate) const CHOSEN_STAGES: &str = "warploom.num_stages";

pub fn run(ir: &mut Ir, num_stages: u32, diagnostics: &mut Vec<Diagnostic>) -> Result<(), Diagnostic> {
    let target = ir.target()?;
    let loops = candidates(ir, num_stages);
    if loops.is_empty() {
        return Ok(());
    }
    let axis = AxisAnalysis::new(ir);
    let plans: Vec<Plan> = loops
        .iter()
        .filter(|_| target.has_cp_async())
        .filter_map(|&op| Plan::new(ir, &axis, op, stages_of(ir, op, num_stages), target, diagnostics))
        .collect();
    for plan in &plans {
        tracing::debug!(?plan, "pipelining");
        rewrite::apply(ir, plan);
    }
    for &for_op in &loops {
        waits::defer(ir, for_op);
        prefetch::apply(ir, for_op);
    }
    dce::run(ir);
    Ok(())
}

pub(crate) fn candidates(ir: &Ir, num_stages: u32) -> Vec<For> {
    let mut loops = ir.root().find_all::<For>(ir);
    loops.retain(|&op| obstacles::of_loop(ir, op, num_stages).is_none());
    loops
}

pub(crate) fn stages_of(ir: &Ir, for_op: For, num_stages: u32) -> u32 {
    for_op.get(ir, CHOSEN_STAGES).or(for_op.get(ir, LOOP_STAGES)).unwrap_or(num_stages)
}

/// Whether `op` is a loop that is pipelined if there are stages for it.
pub(crate) fn may_pipeline(ir: &Ir, op: Op) -> bool {
    op.view(ir).is_some_and(|for_op| obstacles::of_loop(ir, for_op, MAX_STAGES).is_none())
}

/// Whether `load` is one that pipelining its loop may turn into a copy.
pub(crate) fn may_stage(ir: &Ir, axis: &AxisAnalysis, load: Load) -> bool {
    let Some(for_op) = load.parent(ir).and_then(|parent| parent.view::<For>(ir)) else { return false };
    // A vector of scales is not worth the barriers of a copy in a loop that has none otherwise.
    let has_producer = || {
        let has_descriptors = for_op.body(ir).ops(ir).any(|op| op.opcode(ir) == Opcode::DescriptorLoad);
        has_descriptors && ir.target().is_ok_and(|target| target.has_wgmma())
    };
    let is_vector = load.out(ir).shape(ir).iter().filter(|&&size| size > 1).count() < 2;
    access::as_copy(ir, axis, load).is_ok() && !(is_vector && has_producer())
}
