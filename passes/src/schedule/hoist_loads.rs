//! Starts a small load before the layout conversions that come right before it.
//!
//! A conversion waits for its own source and then at a barrier, and the assembler moves no load across a barrier. So a
//! load that is written after it would pay the latency of memory a second time.

use std::iter::successors;

use rustc_hash::FxHashSet;
use warploom_dialect::ops::Load;
use warploom_dialect::{Ir, Op, Opcode, Position};

use crate::analysis::buffers::Footprint;
use crate::analysis::resources::registers::{Registers, is_dot};

/// The most registers that a load may hold across the conversions.
const MAX_REGISTERS: u32 = 16;
/// How far back one load looks, which keeps the time linear.
const MAX_STEPS: usize = 64;

pub fn run(ir: &mut Ir) {
    for load in ir.root().find_all::<Load>(ir) {
        let Some((conversion, moved)) = earliest_place(ir, load) else { continue };
        if Registers::new(ir, ir.num_warps().unwrap_or(1)).of(load.out(ir)) <= MAX_REGISTERS {
            moved.into_iter().rev().for_each(|op| ir.move_op(op, Position::Before(conversion)));
        }
    }
}

/// The first conversion that `load` can pass, and the ops that must go with it, from the load backwards.
fn earliest_place(ir: &Ir, load: Load) -> Option<(Op, Vec<Op>)> {
    if load.is_volatile(ir) {
        return None;
    }
    let sources = |op: Op| op.operands(ir).iter().filter_map(|operand| operand.op(ir));
    let (mut needed, mut moved) = (sources(*load).collect::<FxHashSet<Op>>(), vec![*load]);
    let mut place = None;
    for op in successors(load.prev(ir), |op| op.prev(ir)).take(MAX_STEPS) {
        // Any effect, a load included, ends the search: it may be a store, or already hold registers of its own.
        if !op.own_effects(ir).is_empty() || !op.regions(ir).is_empty() || is_dot(ir, op) {
            break;
        }
        let has_barrier = op.opcode(ir) == Opcode::ConvertLayout && Footprint::of(ir, op).is_some();
        match (needed.contains(&op), has_barrier) {
            (true, true) => break,
            (true, false) => {
                needed.extend(sources(op));
                moved.push(op);
            }
            (false, true) => place = Some((op, moved.len())),
            (false, false) => {}
        }
    }
    let (conversion, count) = place?;
    moved.truncate(count);
    Some((conversion, moved))
}
