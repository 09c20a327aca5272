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

mod address_slice;
pub(crate) mod expand;
mod plan;

use warploom_dialect::ops::For;
use warploom_dialect::{Diagnostic, Ir};

use crate::analysis::axis::AxisAnalysis;
use crate::analysis::stages::of_loop;
use crate::analysis::stages::stages_of;
use crate::driver::dce;
pub(crate) use expand::persist::PROGRAMS;
pub use expand::roles::run as specialize;
use expand::{one_role, prefetch, waits};
pub use plan::obstacles::why_not;
use plan::one_role::Plan;
pub(crate) use plan::thread_copy::swizzled_encoding;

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
        one_role::apply(ir, plan);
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
    loops.retain(|&op| of_loop(ir, op, num_stages).is_none());
    loops
}
