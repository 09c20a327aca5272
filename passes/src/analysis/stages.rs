//! The stage count of each loop, and which loops and loads may be pipelined. Layouts are chosen with that in mind.

use warploom_dialect::ops::{For, Load, WarpGroupDot};
use warploom_dialect::{Ir, Op, Opcode};

use super::access;
use super::axis::AxisAnalysis;

/// On a ring: the number of stages that it was made for.
pub const STAGES: &str = "warploom.stages";
/// No GPU has the shared memory for more.
pub(crate) const MAX_STAGES: u32 = 64;
/// On a loop: a stage count of its own, which also asks for pipelining where there is no dot.
pub(crate) const LOOP_STAGES: &str = "tt.num_stages";
/// On a loop: a stage count that a pass has chosen for it. Unlike the user's, it lets no load run ahead of a store.
pub(crate) const CHOSEN_STAGES: &str = "warploom.num_stages";

pub(crate) fn stages_of(ir: &Ir, for_op: For, num_stages: u32) -> u32 {
    for_op.get(ir, CHOSEN_STAGES).or(for_op.get(ir, LOOP_STAGES)).unwrap_or(num_stages)
}

/// The loops that the scheduler may pipeline, in the order of the text.
pub(crate) fn pipelinable_loops(ir: &Ir, num_stages: u32) -> Vec<For> {
    let mut loops = ir.root().find_all::<For>(ir);
    loops.retain(|&op| of_loop(ir, op, num_stages).is_none());
    loops
}

/// Whether `op` is a loop that the scheduler may pipeline. One with chained `wgmma`s may get a producer with a single stage.
pub(crate) fn may_pipeline(ir: &Ir, op: Op, num_stages: u32) -> bool {
    let may_be_chained = || op.find_all::<WarpGroupDot>(ir).len() > 1;
    let fits = |stages: u32| op.view(ir).is_some_and(|for_op| of_loop(ir, for_op, stages).is_none());
    fits(num_stages) || fits(MAX_STAGES) && may_be_chained()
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

/// Why a loop is not pipelined, if it is not. It must be an innermost one with a dot, or with stages of its own.
pub(crate) fn of_loop(ir: &Ir, op: For, num_stages: u32) -> Option<&'static str> {
    of_body(ir, op).map_or_else(Some, |has_dot| of_stages(ir, op, has_dot, num_stages))
}

/// The obstacle in the body of a loop. If there is none, whether the loop has a dot.
pub(crate) fn of_body(ir: &Ir, op: For) -> Result<bool, &'static str> {
    let (mut has_dot, mut found) = (false, None);
    op.walk(ir, &mut |inner: Op| match inner.opcode(ir) {
        Opcode::Dot | Opcode::DotScaled | Opcode::WarpGroupDot | Opcode::TcGen5Mma | Opcode::TcGen5MmaScaled => {
            has_dot = true
        }
        Opcode::For | Opcode::While => found = Some("its loop is not an innermost one"),
        Opcode::AsyncCommit | Opcode::AsyncWait | Opcode::WarpGroupDotWait | Opcode::WaitBarrier => {
            found = Some("whoever wrote its loop has pipelined that already")
        }
        _ => {}
    });
    found.map_or(Ok(has_dot), Err)
}

pub(crate) fn of_stages(ir: &Ir, op: For, has_dot: bool, num_stages: u32) -> Option<&'static str> {
    match op.get::<u32>(ir, LOOP_STAGES) {
        Some(..2) => Some("its loop asks for one stage; give the loop a `num_stages` of 2 or more"),
        None if !has_dot && op.attr(ir, LOOP_STAGES).is_none() => {
            Some("its loop has no dot; give the loop a `num_stages` of its own, as with tl.range")
        }
        None if num_stages < 2 => Some("there is only one stage; use --num-stages 2 or more"),
        _ => None,
    }
}
