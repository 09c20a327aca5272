//! Weighing the candidates. Each must be legal, then fit, then pay, and the first that does all three wins.

use std::fmt::Display;

use warploom_dialect::layout::GROUP_WARPS;
use warploom_dialect::ops::For;
use warploom_dialect::{Block, Diagnostic, Ir, Op, Target};

use super::candidates::{Candidate, Kind, Reason};
use super::{Planner, Roles, Schedule, benefit, loads_of, one_role};
use crate::analysis::axis::AxisAnalysis;
use crate::analysis::origin::has_chained_wgmma;
use crate::analysis::stages::pipelinable_loops;
use crate::schedule::loops::Options;
use crate::schedule::memory_order::run_ahead::Writes;

/// Consumers come in warpgroups.
const MIN_WARPS: u32 = GROUP_WARPS;
/// Two warpgroups can take turns at the tensor cores.
const TURN_WARPS: u32 = 2 * GROUP_WARPS;
/// Twice as many fill a thread block.
const MAX_WARPS: u32 = 16;

/// The fewest stages with which a load runs ahead.
const MIN_STAGES: u32 = 2;

/// The best schedule for the kernel, whose pipelinable `loops` these are, and how each candidate fared. `None` if there
/// is nothing to schedule. `ir` only gains interned layouts.
pub fn best(
    ir: &mut Ir,
    loops: &[For],
    options: Options,
    target: Target,
    remarks: &mut Vec<Diagnostic>,
) -> Result<Option<(Schedule, Vec<Candidate>)>, Diagnostic> {
    if !loops.is_empty() {
        return weigh(ir, loops, options, target, remarks).map(Some);
    }
    // Attention is often tuned to one stage, since rings cost it registers under Triton. A producer costs none, and
    // in a loop that writes no memory, no load can tell that it runs ahead.
    if !options.may_add_warps || !target.has_wgmma() {
        return Ok(None);
    }
    let mut chained = pipelinable_loops(ir, MIN_STAGES);
    chained.retain(|&for_op| has_chained_wgmma(ir, for_op) && Writes::of(ir, *for_op).is_empty());
    if chained.is_empty() {
        return Ok(None);
    }
    let weighed = weigh(ir, &chained, Options { num_stages: MIN_STAGES, ..options }, target, &mut Vec::new())?;
    Ok(Some(weighed).filter(|(schedule, _)| schedule.roles != Roles::One))
}

fn weigh(
    ir: &mut Ir,
    loops: &[For],
    options: Options,
    target: Target,
    remarks: &mut Vec<Diagnostic>,
) -> Result<(Schedule, Vec<Candidate>), Diagnostic> {
    let axis = AxisAnalysis::new(ir);
    let copying_loops = if target.has_cp_async() { loops } else { &[] };
    let rival = one_role::plan(ir, &axis, copying_loops, options.num_stages, target);
    let mut contest = Contest { loops, options, target, axis, remarks, candidates: Vec::new(), register_limit: None };
    let schedule = match contest.with_producer(ir, &rival)? {
        Some(schedule) => schedule,
        None => contest.with_one_role(rival),
    };
    Ok((schedule, contest.candidates))
}

struct Contest<'a> {
    loops: &'a [For],
    options: Options,
    target: Target,
    axis: AxisAnalysis,
    remarks: &'a mut Vec<Diagnostic>,
    /// Those that have been weighed, in the order of [`Kind::ALL`].
    candidates: Vec<Candidate>,
    /// What it takes for one role to have the thread block for whose sake a producer has lost.
    register_limit: Option<u32>,
}

impl Contest<'_> {
    /// The three candidates with a producer share their tiles. Only the best one that has its registers is planned further.
    fn with_producer(&mut self, ir: &mut Ir, rival: &one_role::Plan) -> Result<Option<Schedule>, Diagnostic> {
        let body = match self.shared_block(ir)? {
            Ok(body) => body,
            Err(reason) => return Ok(self.rule_out_producers(ir, reason)),
        };
        let mut planner = Planner::new(ir, &self.axis, body, self.options.num_stages, self.target);
        let mut schedule = match planner.draft(self.loops) {
            Ok(schedule) => schedule,
            Err(obstacles) => return Ok(self.rule_out_producers(ir, Reason::Obstacles(obstacles))),
        };
        let kind = choose_overlap(&planner, &mut schedule, &mut self.candidates);
        let mut declined = Vec::new();
        let shared_bytes = planner.complete(&mut schedule, &mut declined);

        // What one role saves by leaving a tile without its ring is no gain.
        let mut each_trip =
            schedule.loops.iter().flat_map(|pipelined| &pipelined.groups).flat_map(|group| &group.tiles);
        let has_all_rings = each_trip.all(|tile| rival.schedule.tiles().any(|own| own.load == tile.load));
        let with_one_role = if has_all_rings { rival.shared_bytes } else { shared_bytes };
        let bytes = benefit::SharedBytes { with_producer: shared_bytes, with_one_role };
        let loss = benefit::check(ir, &schedule, bytes, self.target).err();
        let registers = Some(schedule.registers);
        self.candidates.push(Candidate { kind, loss: loss.clone(), registers, shared_bytes: Some(shared_bytes) });
        let Some(reason) = loss else {
            self.lose_before(None, &Reason::Outdone(kind));
            self.remarks.extend(declined);
            self.explain_unfed_loops(&schedule, rival);
            return Ok(Some(schedule));
        };
        self.lose_before(Some(Kind::OneRole), &reason);
        self.register_limit = benefit::register_limit(ir, &schedule, bytes, self.target);
        self.remark_no_producer(ir, schedule.loops[0].groups[0].tiles[0].load, &reason);
        Ok(None)
    }

    /// The block that the roles would share, or why the kernel as a whole can have no producer.
    fn shared_block(&self, ir: &Ir) -> Result<Result<Block, Reason>, Diagnostic> {
        let warps = ir.num_warps().unwrap_or(0);
        let of_interest = self.loops.iter().find(|&&for_op| benefit::is_of_interest(ir, for_op));
        let first = match of_interest {
            _ if !self.options.may_add_warps => Err("the options forbid more warps"),
            _ if !self.target.has_wgmma() => Err("producers are only made for sm_90"),
            _ if warps < MIN_WARPS => Err("the kernel has fewer warps than a warpgroup"),
            None => Err("no loop has a descriptor load, or a load and a wgmma"),
            Some(&first) => Ok(first),
        };
        let first = match first {
            Ok(first) => first,
            Err(why) => return Ok(Err(Reason::DoesNotApply(why))),
        };
        let why = match *ir.kernel()?.body_region(ir).blocks(ir) {
            _ if warps > MAX_WARPS => "the thread block has no room for another warp; use --num-warps 16 or fewer",
            _ if ir.functions().count() > 1 => "the module has more than one function; inline the calls first",
            [body] => return Ok(Ok(body)),
            _ => "the kernel has more than one block; structure its branches first",
        };
        Ok(Err(Reason::Obstacles(vec![(loads_of(ir, first).next().unwrap_or(*first), why)])))
    }

    fn rule_out_producers(&mut self, ir: &Ir, reason: Reason) -> Option<Schedule> {
        if let Reason::Obstacles(obstacles) = &reason {
            obstacles.iter().for_each(|(op, why)| self.remark_no_producer(ir, *op, why));
        }
        self.lose_before(Some(Kind::OneRole), &reason);
        None
    }

    fn remark_no_producer(&mut self, ir: &Ir, op: Op, why: &dyn Display) {
        self.remarks.push(op.remark(ir, format!("no producer warp loads this: {why}")));
    }

    /// A loop that the producer leaves alone has no load that can be copied. The plan with one role says why.
    fn explain_unfed_loops(&mut self, schedule: &Schedule, rival: &one_role::Plan) {
        let is_unfed = |for_op: For| schedule.loops.iter().all(|pipelined| *pipelined.for_op != *for_op);
        let unfed = rival.remarks.iter().filter(|(for_op, _)| is_unfed(*for_op));
        self.remarks.extend(unfed.map(|(_, remark)| remark.clone()));
    }

    /// Rings always pay. One that does not fit is left to the allocator, whose error says how many stages would.
    fn with_one_role(&mut self, plan: one_role::Plan) -> Schedule {
        let one_role::Plan { schedule, shared_bytes, remarks } = plan;
        self.remarks.extend(remarks.into_iter().map(|(_, remark)| remark));
        if schedule.loops.is_empty() {
            let why = if self.target.has_cp_async() {
                "no load can be copied"
            } else {
                "this GPU has no asynchronous copies"
            };
            self.candidates.push(Candidate::lost(Kind::OneRole, Reason::DoesNotApply(why)));
            self.candidates.push(Candidate { kind: Kind::AsWritten, loss: None, registers: None, shared_bytes: None });
        } else {
            let shared_bytes = Some(shared_bytes);
            self.candidates.push(Candidate { kind: Kind::OneRole, loss: None, registers: None, shared_bytes });
            self.lose_before(None, &Reason::Outdone(Kind::OneRole));
        }
        Schedule { register_limit: self.register_limit, ..schedule }
    }

    /// Has the candidates that are not yet weighed lose, up to `next` or else to the last.
    fn lose_before(&mut self, next: Option<Kind>, reason: &Reason) {
        let left = Kind::ALL.into_iter().skip(self.candidates.len()).take_while(|&kind| Some(kind) != next);
        self.candidates.extend(left.map(|kind| Candidate::lost(kind, reason.clone())));
    }
}

/// Keeps the early and the late dots of a draft if they fit in registers, and has the warpgroups take turns if there are
/// two. Returns what the draft has become, and adds the more ambitious candidates to `losers`.
fn choose_overlap(planner: &Planner<'_>, schedule: &mut Schedule, losers: &mut Vec<Candidate>) -> Kind {
    let (ir, kernel) = (&*planner.ir, planner.kernel());
    let fits = |schedule: &mut Schedule| {
        schedule.registers = benefit::registers(ir, kernel, &schedule.loops);
        benefit::has_registers(ir, schedule, planner.target)
    };
    let mut has_registers = fits(schedule);
    if schedule.loops.iter().all(|pipelined| pipelined.late().is_none()) {
        let reason = Reason::DoesNotApply("no loop ends in a chained dot that may run late");
        losers.extend([Kind::Turns, Kind::LateDot].map(|kind| Candidate::lost(kind, reason.clone())));
    } else {
        let takes_turns = ir.num_warps() == Some(TURN_WARPS);
        if !takes_turns {
            losers.push(Candidate::lost(Kind::Turns, Reason::DoesNotApply("it takes exactly two warpgroups")));
        }
        if has_registers {
            schedule.roles = Roles::Producer { takes_turns };
            return if takes_turns { Kind::Turns } else { Kind::LateDot };
        }
        let registers = Some(schedule.registers);
        let spilling = takes_turns.then_some(Kind::Turns).into_iter().chain([Kind::LateDot]);
        losers.extend(spilling.map(|kind| Candidate { registers, ..Candidate::lost(kind, Reason::LateDotSpills) }));
        schedule.loops.iter_mut().for_each(|pipelined| pipelined.dots.run_none_late());
        has_registers = fits(schedule);
    }
    if !has_registers && schedule.loops.iter().any(|pipelined| !pipelined.early().is_empty()) {
        schedule.loops.iter_mut().for_each(|pipelined| pipelined.dots.start_none_early());
        fits(schedule);
    }
    Kind::Producer
}
