//! A loop that transposes a carried matrix on the way in, and again on the way out, carries the transposed matrix.
//!
//! Each rewrite takes a transposition out of a loop's body, and adds others only outside that loop. So they end.

use warploom_dialect::ops::{For, Trans};
use warploom_dialect::{Ir, Op, Value};

use crate::driver::rewrite::Rewriter;
use crate::simplify::transposed_dots::transpose_matrices;

pub fn hoist_transpositions(rewriter: &mut Rewriter<'_>, op: Op) {
    let Some(for_op) = op.view::<For>(rewriter.ir()) else { return };
    for index in 0..for_op.outs(rewriter.ir()).len() {
        if let Some(round_trip) = RoundTrip::find(rewriter.ir(), for_op, index) {
            round_trip.hoist(rewriter, for_op, index);
        }
    }
}

struct RoundTrip {
    /// The only user of the carried matrix.
    entry: Trans,
    /// The matrix whose transposition is yielded.
    next: Value,
}

impl RoundTrip {
    fn find(ir: &Ir, for_op: For, index: usize) -> Option<Self> {
        let entry: Trans = for_op.carried(ir)[index].only_use(ir)?.op.view(ir)?;
        let exit: Trans = for_op.yielded(ir)[index].defining_op(ir)?;
        let next = exit.src(ir);
        let swap_rows_and_columns = [entry, exit].iter().all(|trans| trans.order(ir)[..] == [1, 0]);
        // One transposition in both roles turns the matrix once in each trip, and nothing cancels.
        let cancel = *entry != *exit && entry.out(ir).ty(ir) == next.ty(ir);
        (swap_rows_and_columns && cancel && next.encoding(ir).is_none()).then_some(Self { entry, next })
    }

    fn hoist(self, rewriter: &mut Rewriter<'_>, for_op: For, index: usize) {
        let ir = rewriter.ir();
        let (init, carried, out) = (for_op.inits(ir)[index], for_op.carried(ir)[index], for_op.outs(ir)[index]);
        let (terminator, transposed_type) = (for_op.body(ir).terminator(ir), self.next.ty(ir));

        let transposed_init = transpose_matrices(&mut rewriter.before(*for_op), init);
        rewriter.set_operand(*for_op, For::FIRST_INIT + index, transposed_init);
        rewriter.set_operand(terminator, index, self.next);
        rewriter.set_type(carried, transposed_type);
        rewriter.replace(*self.entry, &[carried]);
        rewriter.set_type(out, transposed_type);
        rewriter.adapt_uses(out, |builder| transpose_matrices(builder, out));

        // The new transpositions may be a round trip of the enclosing loop.
        if let Some(outer) = for_op.parent(rewriter.ir()) {
            rewriter.revisit(outer);
        }
    }
}
