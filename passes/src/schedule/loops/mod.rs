//! The loop scheduler: which warps do the loads of each loop, how far ahead, and when its dots are waited for.
//!
//! [`plan`] weighs a handful of candidates without editing the kernel, and gives the best as a `Schedule`. [`expand`]
//! then carries that out. With one role, all warps start the copies of a later trip. With a producer, other warps do.

mod address_slice;
mod expand;
mod order;
mod plan;

use warploom_dialect::{Diagnostic, Ir};

use crate::analysis::stages::pipelinable_loops;
pub(crate) use expand::persist::PROGRAMS;
pub(crate) use expand::tensor_overlap;
pub use plan::candidates::{Candidate, Check, Kind, Obstacle, Reason};
pub use plan::obstacles::why_not;
pub(crate) use plan::thread_copy::{ThreadCopy, swizzled_encoding};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    /// For the loops that have no stage count of their own.
    pub num_stages: u32,
    /// Whether the kernel may get more warps than it has.
    pub may_add_warps: bool,
}

pub fn run(ir: &mut Ir, options: Options, remarks: &mut Vec<Diagnostic>) -> Result<(), Diagnostic> {
    let (target, loops) = (ir.target()?, pipelinable_loops(ir, options.num_stages));
    if target.has_tcgen05() {
        tensor_overlap::record(ir, options.num_stages);
    }
    if let Some((schedule, _)) = plan::choose::best(ir, &loops, options, target, remarks)? {
        tracing::debug!(?schedule, "scheduling");
        expand::apply(ir, &schedule, &loops, options.num_stages, target);
    }
    Ok(())
}

/// The candidates that [`run`] weighs for this module, from the most ambitious to the plainest. Exactly one has won.
/// There are none if the module has no loop that can be pipelined.
pub fn survey(ir: &Ir, options: Options) -> Result<Vec<Candidate>, Diagnostic> {
    let (target, loops) = (ir.target()?, pipelinable_loops(ir, options.num_stages));
    // Planning interns layouts, so it takes a copy, in which each op has the same number.
    let best = plan::choose::best(&mut ir.clone(), &loops, options, target, &mut Vec::new())?;
    Ok(best.map_or_else(Vec::new, |(_, candidates)| candidates))
}
