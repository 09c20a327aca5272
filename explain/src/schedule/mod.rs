//! What each role does in one trip of each pipelined loop, and the schedules that lost.
//!
//! The loops are read from the IR that PTX was written from, and not from the scheduler's plan. So they show what
//! runs, and a schedule that was written by hand shows as well.

mod arithmetic;
pub mod candidates;
pub mod picture;
mod rings;
mod steps;
mod trips;

use warploom_dialect::ops::Specialize;
use warploom_dialect::{Ir, Op};

use self::rings::{Names, Rings};
use super::report::{PipelinedLoop, Role, RoleKind, Schedule, StepKind};
use super::trace::{Site, Trace, find, is_in_producer, is_loop};

pub fn describe(trace: &Trace, file: &str) -> Schedule {
    let (ir, rings) = (&trace.last, Rings::new(&trace.last));
    let (producers, consumers): (Vec<Op>, Vec<Op>) =
        pipelined_loops(ir, &rings).into_iter().partition(|&op| is_in_producer(ir, op));
    let describe = |loops: Vec<Op>| {
        let names = Names::new(ir, &rings, &loops);
        let role = |&op: &Op| {
            let (role, warps) = role_of(ir, op);
            Role { role, warps, steps: steps::of_loop(ir, &rings, &names, op) }
        };
        PipelinedLoop {
            place: trace.place(Site::of(ir, loops[loops.len() - 1]), file),
            rings: names.describe_rings(),
            roles: loops.iter().map(role).collect(),
        }
    };
    Schedule {
        by_hand: trace.is_scheduled_by_hand,
        loops: side_by_side(ir, &producers, &consumers).into_iter().map(describe).collect(),
        candidates: trace.candidates.iter().map(|weighed| candidates::describe(trace, weighed, file)).collect(),
    }
}

/// The innermost loops that overlap one trip with another. A loop around one holds only its prologue and epilogue.
fn pipelined_loops(ir: &Ir, rings: &Rings) -> Vec<Op> {
    let overlaps = |&op: &Op| {
        let has_two_roles = !matches!(role_of(ir, op), (RoleKind::All, _));
        steps::of_loop(ir, rings, &Names::new(ir, rings, &[op]), op).iter().any(|step| {
            let goes_through_ring = matches!(step.kind, StepKind::Copy | StepKind::WaitForTile);
            (goes_through_ring && has_two_roles) || step.trip.is_some_and(|trip| trip != 0)
        })
    };
    let loops: Vec<Op> = find(ir, is_loop).into_iter().filter(overlaps).collect();
    let holds = |outer: Op, inner: Op| inner.ancestors(ir).skip(1).any(|ancestor| ancestor == outer);
    loops.iter().copied().filter(|&outer| !loops.iter().any(|&inner| holds(outer, inner))).collect()
}

/// Each loop of the consumers after the producer's loop that feeds it, and then the producer's other loops alone.
///
/// The two come from the same loop of the source. In IR that was written by hand they do not, and successive loops may
/// share a ring, so they are paired in order.
fn side_by_side(ir: &Ir, producers: &[Op], consumers: &[Op]) -> Vec<Vec<Op>> {
    let mut unpaired = producers.to_vec();
    let mut groups = Vec::new();
    for &consumer in consumers {
        let read = rings::used_in(ir, consumer);
        let feeds = |producer: &&Op| rings::used_in(ir, **producer).iter().any(|buffer| read.contains(buffer));
        let is_twin = |producer: &&Op| Site::of(ir, **producer) == Site::of(ir, consumer);
        let twin = unpaired.iter().chain(producers).filter(feeds).find(is_twin);
        let producer = twin.or_else(|| unpaired.iter().find(feeds)).copied();
        unpaired.retain(|&other| Some(other) != producer);
        groups.push(producer.into_iter().chain([consumer]).collect());
    }
    groups.extend(unpaired.into_iter().map(|producer| vec![producer]));
    groups
}

/// The role that runs `op`, and its warps.
fn role_of(ir: &Ir, op: Op) -> (RoleKind, u32) {
    let own_warps = ir.num_warps().unwrap_or(0);
    match op.ancestors(ir).find_map(|outer| outer.view::<Specialize>(ir)) {
        None => (RoleKind::All, own_warps),
        Some(roles) if is_in_producer(ir, op) => (RoleKind::Producer, roles.producer_warps(ir)),
        Some(_) => (RoleKind::Consumers, own_warps),
    }
}
