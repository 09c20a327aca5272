//! Reductions and scans, together *folds*: what they cost in a layout, and the layouts in which they cost less.

use warploom_dialect::layout::{Blocked, EXCHANGE_LATENCY, Encoding, EncodingKind, Level};
use warploom_dialect::ops::{Reduce, Scan};
use warploom_dialect::{Ir, Op, Opcode};

use super::{Encodings, Solver};

/// A shuffle, or a word through shared memory, and the op that takes in what comes.
const STEP_BETWEEN_THREADS: f32 = 3.0;

impl Solver<'_> {
    /// Each thread folds its own elements. It then takes a step between threads for each partial result that it has, and
    /// each lane or warp bit on the axis.
    pub(super) fn folding(&mut self, op: Op, encoding: Encoding) -> f32 {
        let Some(axis) = axis_of(self.ir, op) else { return 0.0 };
        let layout = self.layout(op.operand(self.ir, 0), encoding);
        let axis = layout.space.mask(axis);
        let [lane_bits, warp_bits] = [Level::Lane, Level::Warp].map(|level| layout.mask(level) & axis);
        let folded_at_once = match op.opcode(self.ir) {
            // A scan keeps to the order of the elements, so it only folds the registers below the first bit between threads.
            Opcode::Scan => bits_below_lowest(lane_bits | warp_bits) & axis,
            _ => axis,
        };
        let partials = layout.collapsed(folded_at_once).registers() as f32;
        let steps = (lane_bits | warp_bits).count_ones() as f32;
        let exchange = if warp_bits == 0 { 0.0 } else { EXCHANGE_LATENCY };
        let for_each_operand = layout.registers() as f32 + partials * steps * STEP_BETWEEN_THREADS;
        for_each_operand * op.operands(self.ir).len() as f32 + exchange
    }

    /// Variants of `encoding` in which `op`, if it is a fold, takes fewer steps between threads. A thread has as many
    /// registers in each, and a warp's lanes keep their places on the other axes, so loads along those stay coalesced.
    pub(super) fn layouts_for_fold(&mut self, op: Op, encoding: Encoding) -> Encodings {
        let ir = &*self.ir;
        let (Some(axis), Some(given)) = (axis_of(ir, op), encoding.as_blocked(ir)) else { return Encodings::new() };
        let shape = given.cta.shape_per_cta(op.operand(ir, 0).shape(ir));
        let mut variants = vec![with_warps_off_axis(given.clone(), &shape, axis)];
        if op.opcode(ir) == Opcode::Scan {
            let mut in_one_run = variants[0].clone();
            in_one_run.size_per_thread[axis] *= repeats(&in_one_run, &shape, axis);
            variants.push(in_one_run);
        }
        variants.retain(|variant| variant != given);
        variants.into_iter().map(|variant| self.ir.intern_encoding(EncodingKind::Blocked(variant))).collect()
    }
}

fn axis_of(ir: &Ir, op: Op) -> Option<usize> {
    let axis = op.view::<Reduce>(ir).map(|op| op.axis(ir)).or_else(|| op.view::<Scan>(ir).map(|op| op.axis(ir)));
    axis.map(|axis| axis as usize)
}

/// Moves warps from `axis` to the other dimensions, as far as those have elements for them.
fn with_warps_off_axis(mut blocked: Blocked, shape: &[u32], axis: usize) -> Blocked {
    for other in (0..shape.len()).filter(|&dim| dim != axis) {
        let moved = blocked.warps_per_cta[axis].min(repeats(&blocked, shape, other));
        blocked.warps_per_cta[axis] /= moved;
        blocked.warps_per_cta[other] *= moved;
    }
    blocked
}

/// How many times the tile that the threads cover together repeats along `dim`.
pub(super) fn repeats(blocked: &Blocked, shape: &[u32], dim: usize) -> u32 {
    (shape[dim] / (blocked.size_per_thread[dim] * blocked.threads_per_warp[dim] * blocked.warps_per_cta[dim])).max(1)
}

/// All bits if `mask` has none.
fn bits_below_lowest(mask: u32) -> u32 {
    !mask & mask.wrapping_sub(1)
}
