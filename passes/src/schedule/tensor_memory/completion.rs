//! Gives each dot an mbarrier on which it reports that it is done, and has every thread wait there.
//!
//! A dot is waited for at once, unless the scheduler has it [overlap](tensor_overlap) the next iteration of its loop. A
//! loop sets up its barriers once, and carries their phase.

use warploom_dialect::ops::{For, WaitBarrier};
use warploom_dialect::{Builder, Diagnostic, Ir, Opcode, Type};

use super::Mma;
use crate::schedule::loops::tensor_overlap;
use crate::schedule::tma::Mbarriers;

/// `num_stages` only counts for loops that the scheduler has not seen, as when this pass runs alone.
pub fn run(ir: &mut Ir, num_stages: u32) -> Result<(), Diagnostic> {
    tensor_overlap::record(ir, num_stages);
    for dot in Mma::all_in(ir, ir.root()) {
        let in_loop = dot.parent(ir).and_then(|parent| parent.view::<For>(ir));
        if let Some(for_op) = in_loop {
            tensor_overlap::apply(ir, for_op)?;
        }
        match in_loop.filter(|_| dot.always_runs(ir)) {
            _ if dot.is_async(ir) => {}
            Some(for_op) => await_in_loop(ir, dot, for_op),
            None => await_once(ir, dot),
        }
    }
    Ok(())
}

fn await_once(ir: &mut Ir, dot: Mma) {
    let b = &mut Builder::before(ir, *dot);
    let (barriers, zero) = (Mbarriers::start(b, 1, 1), b.int(Type::I32, 0));
    let barrier = barriers.slot(b, zero);
    dot.signal(ir, barrier);
    let b = &mut Builder::after(ir, *dot);
    WaitBarrier::build(b, barrier, zero, Some(dot.predicate(b.ir)), &[]);
    barriers.end(b);
}

fn await_in_loop(ir: &mut Ir, dot: Mma, for_op: For) {
    let b = &mut Builder::before(ir, *for_op);
    let (barriers, [zero, one]) = (Mbarriers::start(b, 1, 1), [0, 1].map(|number| b.int(Type::I32, number)));
    let (barrier, phase) = (barriers.slot(b, zero), for_op.carry(ir, zero).0);
    dot.signal(ir, barrier);
    let b = &mut Builder::after(ir, *dot);
    WaitBarrier::build(b, barrier, phase, None, &[]);
    let next = b.binary(Opcode::XorI, phase, one);
    for_op.set_yielded(ir, phase, next);
    barriers.end(&mut Builder::after(ir, *for_op));
}
