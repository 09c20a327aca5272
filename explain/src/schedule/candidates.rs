//! The schedules that the scheduler weighed, by its own account.

use warploom_dialect::Ir;
use warploom_passes::schedule::loops::{self, Check, Kind, Reason};

use crate::report::{Candidate, Loss};
use crate::trace::{Site, Trace};

pub struct Weighed {
    candidate: loops::Candidate,
    /// The first op that stands in its way.
    obstacle: Option<Site>,
}

/// `ir` is the module that the scheduler is about to get. If it refuses that, the compile fails too.
pub fn survey(ir: &Ir, options: loops::Options) -> Vec<Weighed> {
    let locate = |candidate: loops::Candidate| {
        let obstacle = match &candidate.loss {
            Some(Reason::Obstacles(obstacles)) => obstacles.first().map(|&(op, _)| Site::of(ir, op)),
            _ => None,
        };
        Weighed { candidate, obstacle }
    };
    loops::survey(ir, options).unwrap_or_default().into_iter().map(locate).collect()
}

pub fn describe(trace: &Trace, Weighed { candidate, obstacle }: &Weighed, file: &str) -> Candidate {
    let loss = |reason: &Reason| Loss {
        check: match reason.check() {
            Check::Legality => "legality",
            Check::Resources => "resources",
            Check::Profit => "profit",
        },
        text: reason.to_string(),
        place: obstacle.map(|site| trace.place(site, file)),
    };
    Candidate {
        kind: match candidate.kind {
            Kind::Turns => "turns",
            Kind::LateDot => "late_dot",
            Kind::Producer => "producer",
            Kind::OneRole => "one_role",
            Kind::AsWritten => "as_written",
        },
        text: candidate.kind.to_string(),
        loss: candidate.loss.as_ref().map(loss),
        registers: candidate.registers,
        shared_bytes: candidate.shared_bytes,
    }
}
