//! Starts a small load before the layout conversions, reductions and dots that come right before it.
//!
//! Such an op waits for its own source and then at a barrier, and the assembler moves no load across a barrier. So a
//! load that is written after it would pay the latency of memory a second time.

use std::iter::successors;

use rustc_hash::FxHashSet;
use warploom_dialect::budget::Budget;
use warploom_dialect::ops::Load;
use warploom_dialect::{Ir, Op, Opcode, Position, Traits};

use crate::analysis::buffers::Footprint;
use crate::analysis::resources::registers::{Registers, is_dot};

/// The most registers that a load may hold across the ops that it passes.
const MAX_REGISTERS: u32 = 16;
/// So few are to be had anywhere.
pub(super) const TINY_REGISTERS: u32 = 4;
/// What a thread needs at a dot beside its tensors of data: operands in pieces, addresses and masks.
const OTHER_REGISTERS: u32 = 64;
/// The most that it may hold together with the loads that it passes.
const MAX_REGISTERS_IN_FLIGHT: u32 = 32;
/// How far back one load looks, which keeps the time linear.
const MAX_STEPS: usize = 128;

/// What an op means to a load that is moving up past it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Passing {
    Forbidden,
    Harmless,
    /// The op takes time, in which the load can be under way.
    Gainful,
}

pub fn run(ir: &mut Ir) {
    for load in ir.root().find_all::<Load>(ir) {
        if let Some(hoist) = hoist_of(ir, load) {
            hoist.apply(ir);
        }
    }
}

fn hoist_of(ir: &Ir, load: Load) -> Option<Hoist> {
    let warps = ir.num_warps().unwrap_or(1);
    let mut registers = Registers::new(ir, warps);
    let is_loop = |op: Op| matches!(op.opcode(ir), Opcode::For | Opcode::While);
    // What only the next trip needs is early enough.
    let is_prefetch =
        load.parent(ir).is_some_and(is_loop) && load.out(ir).users(ir).all(|user| user.has(ir, Traits::TERMINATOR));
    let own = registers.of(load.out(ir));
    if load.is_volatile(ir) || is_prefetch || own > MAX_REGISTERS {
        return None;
    }
    let (is_tiny, mut in_flight) = (own <= TINY_REGISTERS, own);
    let limit = Budget::registers(warps).saturating_sub(OTHER_REGISTERS);
    Hoist::find(ir, &[*load], |op| {
        let gainful_if = |has_room: bool| if has_room { Passing::Gainful } else { Passing::Forbidden };
        match op.opcode(ir) {
            Opcode::For | Opcode::While | Opcode::If => Passing::Forbidden,
            _ if !leaves_global_memory_alone(ir, op) => Passing::Forbidden,
            Opcode::Load => {
                in_flight += registers.of(op.result(ir));
                if in_flight <= MAX_REGISTERS_IN_FLIGHT { Passing::Harmless } else { Passing::Forbidden }
            }
            Opcode::Dot | Opcode::DotScaled | Opcode::WarpGroupDot => {
                gainful_if(is_tiny || registers.at(op).total + own <= limit)
            }
            Opcode::WarpGroupDotWait => Passing::Gainful,
            // Outside loops, many thread blocks hide each other's loads, as long as they take few registers.
            Opcode::Reduce | Opcode::Scan if !is_tiny && !load.ancestors(ir).any(is_loop) => Passing::Forbidden,
            _ if Footprint::of(ir, op).is_some() => Passing::Gainful,
            _ => Passing::Harmless,
        }
    })
}

/// Whether a load reads the same before `op` as after it: the op neither writes global memory nor waits for anyone who might.
pub(super) fn leaves_global_memory_alone(ir: &Ir, op: Op) -> bool {
    use Opcode::*;
    let is_harmless = |op: Op| match op.opcode(ir) {
        AsyncCommit | AsyncWait | WarpGroupDotWait => true,
        // It may spin until another program has written.
        While => false,
        opcode => !opcode.is_atomic() && !op.own_effects(ir).intersects(Traits::WRITES_GLOBAL | Traits::OBSERVABLE),
    };
    is_harmless(op) && op.descendants(ir).into_iter().all(is_harmless)
}

/// A move of some ops up their block.
pub(super) struct Hoist {
    before: Op,
    /// From the last.
    ops: Vec<Op>,
}

impl Hoist {
    /// Takes `ops`, which follow one another, past the last gainful op that they can reach. The arithmetic that they need
    /// goes with them.
    pub(super) fn find(ir: &Ir, ops: &[Op], mut passing: impl FnMut(Op) -> Passing) -> Option<Self> {
        let sources = |op: Op| op.operands(ir).iter().filter_map(|operand| operand.op(ir));
        let mut needed: FxHashSet<Op> = ops.iter().copied().flat_map(sources).collect();
        let (mut moved, mut place): (Vec<Op>, _) = (ops.iter().rev().copied().collect(), None);
        for op in successors(ops[0].prev(ir), |op| op.prev(ir)).take(MAX_STEPS) {
            if needed.contains(&op) {
                if !is_arithmetic(ir, op) {
                    break;
                }
                needed.extend(sources(op));
                moved.push(op);
                continue;
            }
            match passing(op) {
                Passing::Forbidden => break,
                Passing::Harmless => {}
                Passing::Gainful => place = Some((op, moved.len())),
            }
        }
        let (before, count) = place?;
        moved.truncate(count);
        Some(Self { before, ops: moved })
    }

    pub(super) fn apply(self, ir: &mut Ir) {
        self.ops.into_iter().rev().for_each(|op| ir.move_op(op, Position::Before(self.before)));
    }
}

fn is_arithmetic(ir: &Ir, op: Op) -> bool {
    op.own_effects(ir).is_empty() && op.regions(ir).is_empty() && !is_dot(ir, op) && Footprint::of(ir, op).is_none()
}
