//! Loads that no asynchronous copy can do, such as scales and scalars, run one iteration ahead in registers.
//! In a loop with stores, only those do that [may run ahead](crate::schedule::memory_order::run_ahead) of them.

use warploom_dialect::ops::{For, Load, WarpGroupDot};
use warploom_dialect::{Builder, Ir, Op, Opcode, Position, Values};

use crate::schedule::loops::address_slice::{AddressSlice, State};
use crate::schedule::memory_order::run_ahead::{RUNS_AHEAD, Writes};

/// The most elements that a thread holds for the next iteration.
const REGISTER_BUDGET: usize = 16;

pub fn apply(ir: &mut Ir, for_op: For) {
    let (body, writes) = (for_op.body(ir), Writes::of(ir, *for_op));
    let registers = |op: Op| op.result(ir).ty(ir).layout(ir).map_or(1, |layout| layout.registers());
    let (mut slice, mut loads) = (AddressSlice::default(), Vec::new());
    for load in body.ops(ir).filter_map(|op| op.view::<Load>(ir)).filter(|load| !load.is_volatile(ir)) {
        let Ok(mut together) = AddressSlice::of(ir, for_op, *load) else { continue };
        if writes.holds_back(ir, for_op, *load, together.ops()).is_some() {
            continue;
        }
        together.include(*load);
        together.extend(&slice);
        if together.ops().filter(|op| op.view::<Load>(ir).is_some()).map(registers).sum::<usize>() <= REGISTER_BUDGET {
            slice = together;
            loads.push(load);
        }
    }
    let Some(&first) = loads.first() else { return };

    let b = &mut Builder::before(ir, *for_op);
    let start = slice.first_state(b, for_op);
    let (initial, second) = slice.iterate(b, for_op, &start);
    let state: Values = second.values().into_iter().map(|value| for_op.carry(ir, value).0).collect();
    let fetched: Values = loads.iter().map(|load| for_op.carry(ir, initial.get(load.out(ir))).0).collect();

    // The fence before a `wgmma` would wait for these loads.
    let last_running = body.ops(ir).filter(|op| op.view::<WarpGroupDot>(ir).is_some_and(|dot| dot.is_async(ir))).last();
    let (position, location) = (last_running.map_or(Position::Before(*first), Position::After), first.location(ir));
    let b = &mut Builder::new(ir, position, location);
    let (following, next) = slice.iterate(b, for_op, &State::from_values(&state));
    for load in slice.ops().filter(|op| op.opcode(ir) == Opcode::Load && !writes.is_empty()).collect::<Vec<_>>() {
        let early = following.get(load.result(ir)).op(ir).expect("the slice has a copy of each of its loads");
        ir.set_attr(early, RUNS_AHEAD, true);
    }
    state.into_iter().zip(next.values()).for_each(|(carried, next)| for_op.set_yielded(ir, carried, next));
    for (load, carried) in loads.into_iter().zip(fetched) {
        for_op.set_yielded(ir, carried, following.get(load.out(ir)));
        ir.replace_op(*load, &[carried]);
    }
}
