//! The ops of a loop's body as steps that a reader can follow. Scalars, fences and views are left out.

use warploom_dialect::ops::{AsyncWait, TmaLoad, WarpGroupDot, WarpGroupDotWait};
use warploom_dialect::{Block, Ir, Op, Opcode, Value};
use warploom_passes::analysis::buffers::{memdesc_operands, owner_of};
use warploom_passes::analysis::origin::unmoved;

use super::arithmetic::{is_arithmetic, summarize};
use super::rings::{Names, Rings, Signal, destination};
use super::trips::Trips;
use crate::promises::parameter_of;
use crate::prose::tensor;
use crate::report::{Step, StepKind};
use crate::trace::{is_dot, is_loop};

pub fn of_loop(ir: &Ir, rings: &Rings, names: &Names<'_>, op: Op) -> Vec<Step> {
    let ops = op.descendants(ir);
    let dots: Vec<Op> = ops.iter().copied().filter(|inner| is_dot(inner.opcode(ir))).collect();
    let waits = ops.iter().filter(|inner| inner.opcode(ir) == Opcode::WaitBarrier).map(|wait| wait.operand(ir, 0));
    let operands = dots.iter().flat_map(|dot| [0, 1].map(|index| buffer_behind(ir, dot.operand(ir, index)))).flatten();
    let trips = Trips::new(ir, op, waits.chain(operands));
    let reader = Reader { ir, rings, names, trips, ops, dots };
    op.blocks(ir).flat_map(|block| reader.block(block, 0)).collect()
}

struct Reader<'a> {
    ir: &'a Ir,
    rings: &'a Rings,
    names: &'a Names<'a>,
    trips: Trips<'a>,
    /// All that are in the loop, in the order of the text.
    ops: Vec<Op>,
    dots: Vec<Op>,
}

impl Reader<'_> {
    fn block(&self, block: Block, depth: usize) -> Vec<Step> {
        let ir = self.ir;
        let (mut steps, mut arithmetic) = (Vec::new(), Vec::new());
        for op in block.ops(ir) {
            let own = match op.opcode(ir) {
                opcode if opcode == Opcode::If || is_loop(opcode) => self.nested(op, depth),
                _ => self.step(op).map(|step| Step { depth, ..step }).into_iter().collect(),
            };
            if own.is_empty() {
                arithmetic.extend(is_arithmetic(ir, op).then_some(op));
            } else {
                steps.extend(summarize(ir, &std::mem::take(&mut arithmetic), depth));
                steps.extend(own);
            }
        }
        steps.extend(summarize(ir, &arithmetic, depth));
        steps
    }

    /// The steps of a conditional or an inner loop, under a heading for each part that has any.
    fn nested(&self, op: Op, depth: usize) -> Vec<Step> {
        let ir = self.ir;
        let is_fallback =
            |arm: &Block| arm.ops(ir).any(|inner| matches!(inner.opcode(ir), Opcode::LoadRuns | Opcode::StoreRuns));
        let parts: Vec<Block> = op.blocks(ir).collect();
        // Threads stand in for TMA only where a check at run time fails. The list of accesses says so.
        if let [usual, fallback] = parts[..]
            && is_fallback(&fallback)
        {
            return self.block(usual, depth);
        }
        let mut steps = Vec::new();
        for part in parts {
            let inner = self.block(part, depth + 1);
            let (kind, heading) = match op.opcode(ir) {
                Opcode::If if steps.is_empty() => (StepKind::Branch, "on some trips:"),
                Opcode::If => (StepKind::Branch, "on the others:"),
                _ => (StepKind::Loop, "in an inner loop:"),
            };
            steps.extend((!inner.is_empty()).then(|| Step { depth, ..Step::new(kind, heading) }));
            steps.extend(inner);
        }
        steps
    }

    fn step(&self, op: Op) -> Option<Step> {
        let ir = self.ir;
        let tile = |value: Value| tensor(value.shape(ir), &value.element(ir).display(ir));
        let parameter =
            |preposition: &str| parameter_of(ir, op).map(|name| format!(" {preposition} `{name}`")).unwrap_or_default();
        Some(match op.opcode(ir) {
            _ if let Some(slot) = destination(ir, op) => self.copy(op, slot),
            opcode if is_dot(opcode) => self.dot(op),
            Opcode::WaitBarrier => self.barrier_wait(op),
            Opcode::AsyncWait => self.copy_wait(op.view(ir)?),
            Opcode::WarpGroupDotWait => self.dot_wait(op.view(ir)?),
            Opcode::Release => {
                let barrier = op.operand(ir, 0);
                Step::new(StepKind::Release, format!("release {}", self.guarded_by(barrier)))
                    .of_trip(self.trips.of_slot(barrier))
            }
            Opcode::TakeTurn => Step::new(StepKind::TakeTurn, "wait for this warpgroup's turn"),
            Opcode::PassTurn => Step::new(StepKind::PassTurn, "pass the turn to the other warpgroup"),
            Opcode::Barrier => Step::new(StepKind::Barrier, "wait for the other warps"),
            Opcode::RoleBarrier => Step::new(StepKind::Barrier, "wait for the other role"),
            Opcode::ClusterBarrier => Step::new(StepKind::Barrier, "wait for the cluster"),
            Opcode::TmaStoreWait => Step::new(StepKind::WaitForStore, "wait for earlier stores by TMA"),
            Opcode::Load if op.result(ir).ty(ir).as_tensor(ir).is_some() => {
                let text = format!("load {}{} into registers", tile(op.result(ir)), parameter("from"));
                Step::new(StepKind::Load, text).of_trip(self.trips.of_load(op.result(ir)))
            }
            Opcode::LoadRuns => Step::new(StepKind::Load, format!("load a tile{} and wait for it", parameter("from"))),
            Opcode::TmaStore => Step::new(StepKind::Store, format!("store{} by TMA", parameter("to"))),
            opcode if opcode.is_atomic() => Step::new(StepKind::Store, format!("atomic{}", parameter("in"))),
            Opcode::Store | Opcode::StoreRuns => Step::new(StepKind::Store, format!("store{}", parameter("to"))),
            Opcode::LocalLoad | Opcode::TmemLoad => {
                let buffer = op.operand(ir, 0);
                Step::new(StepKind::Read, format!("read {} into registers", self.name_of(buffer)))
                    .of_trip(self.trips.of_slot(buffer))
            }
            Opcode::LocalStore | Opcode::LocalAlloc | Opcode::TmemStore | Opcode::TmemAlloc => {
                let &written = op.operands(ir).iter().find(|value| value.ty(ir).as_tensor(ir).is_some())?;
                let is_shared = matches!(op.opcode(ir), Opcode::LocalStore | Opcode::LocalAlloc);
                let space = if is_shared { "shared" } else { "tensor" };
                Step::new(StepKind::Write, format!("write {} to {space} memory", tile(written)))
            }
            _ => return None,
        })
    }

    fn copy(&self, op: Op, slot: Value) -> Step {
        let method = match op.view::<TmaLoad>(self.ir) {
            Some(copy) if copy.multicast(self.ir).0 => "TMA multicast",
            Some(_) => "TMA",
            None => "cp.async",
        };
        Step::new(StepKind::Copy, format!("copy {} by {method}", self.name_of(slot)))
            .of_trip(self.trips.of_copy(self.rings, slot))
    }

    fn dot(&self, op: Op) -> Step {
        let ir = self.ir;
        let [a, b] = [0, 1].map(|index| match buffer_behind(ir, op.operand(ir, index)) {
            Some(buffer) => self.name_of(buffer),
            None => "registers".into(),
        });
        let is_async = op
            .view::<WarpGroupDot>(ir)
            .map_or(!matches!(op.opcode(ir), Opcode::Dot | Opcode::DotScaled), |dot| dot.is_async(ir));
        let verb = if is_async { "start" } else { "do" };
        Step::new(StepKind::Dot, format!("{verb} {} ({a} x {b})", self.name_of_dot(op))).of_trip(self.trip_of_dot(op))
    }

    fn barrier_wait(&self, op: Op) -> Step {
        let (ir, barrier) = (self.ir, op.operand(self.ir, 0));
        let (tiles, trip) = (self.guarded_by(barrier), self.trips.of_slot(barrier));
        match self.rings.signal(ir, barrier) {
            Some(Signal::Full(_)) => Step::new(StepKind::WaitForTile, format!("wait for {tiles}")).of_trip(trip),
            Some(Signal::Empty(_)) => Step::new(StepKind::WaitForSlot, format!("wait for a free slot for {tiles}")),
            None if let Some(dot) = self.dot_that_signals(op) => self.wait_for_dot(dot, trip),
            None => Step::new(StepKind::Barrier, "wait at an mbarrier"),
        }
    }

    /// The `tcgen05` dot that arrives at the mbarrier of `wait`. Of several, the last one before the wait.
    fn dot_that_signals(&self, wait: Op) -> Option<Op> {
        let (ir, barrier) = (self.ir, owner_of(self.ir, wait.operand(self.ir, 0))?);
        let signals = |op: Op| {
            is_dot(op.opcode(ir)) && memdesc_operands(ir, op).any(|buffer| owner_of(ir, buffer) == Some(barrier))
        };
        self.newest_finished(wait, 0, signals).map(|(dot, _)| dot)
    }

    fn dot_wait(&self, wait: WarpGroupDotWait) -> Step {
        let is_async = |op: Op| op.view::<WarpGroupDot>(self.ir).is_some_and(|dot| dot.is_async(self.ir));
        match self.newest_finished(*wait, wait.pending(self.ir), is_async) {
            Some((dot, started_in)) => self.wait_for_dot(dot, started_in),
            None => Step::new(StepKind::WaitForDot, "wait for dots from before the loop"),
        }
    }

    fn wait_for_dot(&self, dot: Op, started_in: i64) -> Step {
        Step::new(StepKind::WaitForDot, format!("wait for {}", self.name_of_dot(dot)))
            .of_trip(started_in + self.trip_of_dot(dot))
    }

    fn copy_wait(&self, wait: AsyncWait) -> Step {
        let ir = self.ir;
        let step = Step::new(StepKind::WaitForTile, "wait for the copies");
        let is_commit = |op: Op| op.opcode(ir) == Opcode::AsyncCommit;
        let is_copy = |op: Op| op.opcode(ir) == Opcode::AsyncCopy;
        let trip = self.newest_finished(*wait, wait.pending(ir), is_commit).and_then(|(commit, committed_in)| {
            let (copy, started_in) = self.newest_finished(commit, 0, is_copy)?;
            Some(committed_in + started_in + self.trips.of_copy(self.rings, destination(ir, copy)?))
        });
        Step { trip, ..step }
    }

    /// Ops of one kind end in the order of their start. Gives the newest that has ended if at most `pending` are still
    /// running at `wait`, and the trip that started it.
    fn newest_finished(&self, wait: Op, pending: u32, is_of_kind: impl Fn(Op) -> bool) -> Option<(Op, i64)> {
        let in_a_trip: Vec<Op> = self.ops.iter().copied().filter(|&op| is_of_kind(op)).collect();
        let started = self.ops.iter().take_while(|&&op| op != wait).filter(|&&op| is_of_kind(op)).count();
        let (newest, each_trip) = (started as i64 - 1 - i64::from(pending), in_a_trip.len() as i64);
        Some((in_a_trip[newest.checked_rem_euclid(each_trip)? as usize], newest.div_euclid(each_trip)))
    }

    /// That of its older operand.
    fn trip_of_dot(&self, dot: Op) -> i64 {
        let slots = (0..2).filter_map(|index| buffer_behind(self.ir, dot.operand(self.ir, index)));
        slots.map(|slot| self.trips.of_slot(slot)).min().unwrap_or(0)
    }

    fn name_of_dot(&self, dot: Op) -> String {
        match self.dots.iter().position(|&other| other == dot) {
            Some(index) if self.dots.len() > 1 => format!("dot {}", index + 1),
            _ => "the dot".into(),
        }
    }

    fn name_of(&self, buffer: Value) -> String {
        let owner = owner_of(self.ir, buffer);
        match owner.and_then(|ring| self.names.of(ring)) {
            Some(name) => format!("`{name}`"),
            None if owner.is_some_and(|op| op.opcode(self.ir) == Opcode::TmemAlloc) => "tensor memory".into(),
            None => "shared memory".into(),
        }
    }

    /// The rings that an mbarrier speaks for, as a list.
    fn guarded_by(&self, barrier: Value) -> String {
        let rings = match self.rings.signal(self.ir, barrier) {
            Some(Signal::Full(rings) | Signal::Empty(rings)) => &rings[..],
            None => &[],
        };
        let names: Vec<String> =
            rings.iter().filter_map(|&ring| self.names.of(ring)).map(|name| format!("`{name}`")).collect();
        if names.is_empty() { "a tile".into() } else { names.join(", ") }
    }
}

impl Step {
    pub(super) fn new(kind: StepKind, text: impl Into<String>) -> Self {
        Self { kind, text: text.into(), trip: None, depth: 0 }
    }

    fn of_trip(self, trip: i64) -> Self {
        Self { trip: Some(trip), ..self }
    }
}

/// The buffer that a dot's operand is, or is read from with no arithmetic.
fn buffer_behind(ir: &Ir, operand: Value) -> Option<Value> {
    if operand.ty(ir).as_memdesc(ir).is_some() {
        return Some(operand);
    }
    let read = unmoved(ir, operand).op(ir).filter(|op| op.opcode(ir) == Opcode::LocalLoad)?;
    Some(read.operand(ir, 0))
}
