//! The FMA dots that read their operands from shared memory as they go.
//!
//! The IR has such an operand in registers, and lowering leaves its load to the dot. This is the rule of its
//! `dot/streamed.rs`, to which a test holds it.

use std::collections::HashSet;
use std::iter::successors;

use warploom_dialect::ops::Dot;
use warploom_dialect::{Ir, Op, Opcode, Traits, Value};
use warploom_passes::analysis::buffers::Footprint;

/// The ops between a buffer and such a dot. They have no instructions of their own.
pub fn left_to_dots(ir: &Ir) -> HashSet<Op> {
    let of_dot = |dot: Dot| {
        let out = dot.out(ir);
        out.encoding(ir)?.as_blocked(ir).filter(|_| out.ty(ir).element_bits(ir) >= 32)?;
        Some([path(ir, dot, dot.a(ir))?, path(ir, dot, dot.b(ir))?].concat())
    };
    ir.root().find_all(ir).into_iter().filter_map(of_dot).flatten().collect()
}

/// The ops that only renumber an operand, and the load behind them, if nothing disturbs its buffer before the dot.
fn path(ir: &Ir, dot: Dot, operand: Value) -> Option<Vec<Op>> {
    let producer = |value: Value| value.only_use(ir).and(value.op(ir)).filter(|op| op.block(ir) == dot.block(ir));
    let renumbers = |op: Op| match op.opcode(ir) {
        Opcode::Reshape | Opcode::ConvertLayout => {
            let [from, to] = [op.operand(ir, 0), op.result(ir)].map(|value| value.ty(ir).layout(ir));
            from.zip(to).is_some_and(|(from, to)| from.same_threads(&to))
        }
        opcode => opcode == Opcode::Trans,
    };
    let path: Vec<Op> =
        successors(producer(operand), |&op| renumbers(op).then(|| producer(op.operand(ir, 0)))?).collect();
    let load = *path.last().filter(|op| op.opcode(ir) == Opcode::LocalLoad)?;
    let only_reads = |op: Op| {
        let effects = op.own_effects(ir) - Traits::READS_LOCAL - Traits::READS_GLOBAL;
        effects.is_empty() && op.regions(ir).is_empty() && Footprint::of(ir, op).is_none()
    };
    successors(Some(load), |op| op.next(ir)).take_while(|&op| op != *dot).all(only_reads).then_some(path)
}
