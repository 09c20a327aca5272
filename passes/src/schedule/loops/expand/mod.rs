//! Carrying out a schedule: all that edits the IR.

mod channel;
mod consume;
mod cursor;
mod gather;
mod late;
mod one_role;
pub(super) mod persist;
mod prefetch;
mod roles;
pub(crate) mod tensor_overlap;
mod waits;

use warploom_dialect::ops::For;
use warploom_dialect::{Ir, Target};

use super::plan::{Roles, Schedule};
use crate::analysis::stages::pipelinable_loops;
use crate::driver::dce;

/// `loops` are all that the schedule was planned for, with rings or without.
pub fn apply(ir: &mut Ir, schedule: &Schedule, loops: &[For], num_stages: u32, target: Target) {
    if let Some(limit) = schedule.register_limit {
        ir.set_attr(ir.root(), Ir::MAX_REGISTERS, limit);
    }
    match schedule.roles {
        Roles::One => {
            for pipelined in &schedule.loops {
                one_role::apply(ir, pipelined, schedule.capacities[pipelined.groups[0].channel].slots);
            }
            overlap_within_trips(ir, loops);
        }
        Roles::Producer { takes_turns } => {
            let body = ir.kernel().expect("planning has found the kernel").body_region(ir).entry(ir);
            roles::apply(ir, body, schedule, takes_turns, target);
            // These are the loops without rings, of which each role may now have a copy.
            overlap_within_trips(ir, &pipelinable_loops(ir, num_stages));
        }
    }
}

/// What needs no ring: dots run on until their results are needed, and small loads run a trip ahead.
fn overlap_within_trips(ir: &mut Ir, loops: &[For]) {
    for &for_op in loops {
        waits::defer(ir, for_op);
        prefetch::apply(ir, for_op);
    }
    if !loops.is_empty() {
        dce::run(ir);
    }
}
