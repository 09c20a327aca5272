//! `warploom-broadcast-polls`: has all warps agree on a [racing load](polls) that decides their path past a barrier.
//!
//! Each warp loads its own copy of a scalar, so two of them can see different values if another program writes it. That
//! is harmless in a loop that only spins. Where the loop or the conditional also has a store or needs a barrier, one
//! thread does the load and hands the value to the others.

use warploom_dialect::{Ir, Op, Traits};

use crate::analysis::divergence::{BROADCAST, Divergence, is_control, needs_all_warps, polls};
use crate::analysis::slice;

pub fn run(ir: &mut Ir) {
    for function in ir.functions().collect::<Vec<_>>() {
        let (ops, polls) = (function.descendants(ir), polls(ir, *function));
        if polls.is_empty() {
            continue;
        }
        // Where inline assembly has sent threads different ways, they cannot meet to exchange anything.
        let apart = Divergence::by_assembly(ir, *function);
        let is_shared = |op: &Op| !op.ancestors(ir).any(|outer| apart.contains(outer));
        let may_get_barriers = |op: &Op| needs_all_warps(ir, *op) || op.effects(ir).contains(Traits::WRITES_GLOBAL);
        let deciding = ops.iter().copied().filter(|&op| is_control(ir, op)).filter(may_get_barriers).filter(is_shared);
        let sources = slice::sources(ir, deciding, [].into_iter());
        let decisive = sources.iter().filter_map(|value| value.op(ir)).filter(|op| polls.contains(op));
        for poll in decisive.filter(is_shared).collect::<Vec<_>>() {
            ir.set_attr(poll, BROADCAST, true);
        }
    }
}
