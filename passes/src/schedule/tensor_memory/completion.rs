//! Gives each dot an mbarrier on which it reports that it is done, and has every thread wait there.
//!
//! A dot is waited for at once, unless it can [overlap](overlap_tensor_memory_dots) the next iteration of its loop. A loop sets up
//! its barriers once, and carries their phase.

use warploom_dialect::ops::{For, WaitBarrier};
use warploom_dialect::{Builder, Diagnostic, Ir, Opcode, Type};

use super::Mma;
use crate::schedule::loops::overlap_tensor_memory_dots;
use crate::schedule::tma::Mbarriers;

/// With fewer than two stages, nothing overlaps.
pub fn run(ir: &mut Ir, num_stages: u32) -> Result<(), Diagnostic> {
    for dot in Mma::all_in(ir, ir.root()) {
        let in_loop = dot.parent(ir).and_then(|parent| parent.view::<For>(ir)).filter(|_| dot.always_runs(ir));
        if let Some(for_op) = in_loop.filter(|_| !dot.is_async(ir)) {
            overlap_tensor_memory_dots(ir, for_op, num_stages)?;
        }
        match in_loop {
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
