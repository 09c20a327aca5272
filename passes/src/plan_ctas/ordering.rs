//! `warploom-order-ctas`: keeps a program's accesses to global memory in order across its thread blocks.
//!
//! A kernel that overwrites its input is right in one thread block as soon as a reduction or a dot lies between the load
//! and the store. In a cluster, one block could store while another has yet to load. Any pointers may alias, so a
//! cluster barrier goes between any two accesses of which one writes.

use warploom_dialect::ops::{ClusterBarrier, Specialize};
use warploom_dialect::{Block, Builder, Ir, Op, Opcode, Traits};

const GLOBAL: Traits = Traits::READS_GLOBAL.union(Traits::WRITES_GLOBAL);

pub fn run(ir: &mut Ir) {
    // A kernel with roles has no accesses that need it.
    if ir.num_ctas() > 1 && ir.root().find_all::<Specialize>(ir).is_empty() {
        let bodies: Vec<Block> = ir.functions().flat_map(|function| function.blocks(ir)).collect();
        bodies.into_iter().for_each(|body| order(ir, body, Traits::empty()));
    }
}

/// `pending` is what a thread block may have done since the last barrier.
fn order(ir: &mut Ir, block: Block, mut pending: Traits) {
    for op in block.ops(ir).collect::<Vec<Op>>() {
        let effects = op.effects(ir) & GLOBAL;
        if op.opcode(ir) == Opcode::ClusterBarrier {
            pending = Traits::empty();
        } else if effects.contains(Traits::WRITES_GLOBAL) && !op.regions(ir).is_empty() {
            let before = if op.opcode(ir) == Opcode::If { pending } else { pending | effects };
            op.blocks(ir).collect::<Vec<_>>().into_iter().for_each(|inner| order(ir, inner, before));
        } else if !pending.is_empty() && !effects.is_empty() && (pending | effects).contains(Traits::WRITES_GLOBAL) {
            ClusterBarrier::build(&mut Builder::before(ir, op));
            pending = Traits::empty();
        }
        pending |= effects;
    }
}
