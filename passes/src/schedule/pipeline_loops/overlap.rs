//! `wgmma`s that are still running when the next iteration of their loop starts.

use warploom_dialect::ops::{For, LocalAlloc, WarpGroupDot};
use warploom_dialect::{Builder, Ir, Value, Values};

use super::waits::wait_for;
use crate::analysis::buffers::allocation_of;
use crate::analysis::origin::Origin;

/// Whether a dot's operand is one of the buffers that `slots` of a ring replace, or was filled in front of the loop.
pub fn is_in_place(ir: &Ir, for_op: For, slots: &[LocalAlloc], operand: Value) -> bool {
    allocation_of(ir, operand).is_some_and(|buffer| {
        let is_constant = buffer.out(ir).ty(ir).as_memdesc(ir).is_some_and(|ty| !ty.mutable);
        is_constant && !for_op.defines_inside(ir, buffer.out(ir)) || slots.contains(&buffer)
    })
}

/// About the time of a copy from L2, in multiply-adds of one byte by an SM's tensor cores.
const COPY_LATENCY: u64 = 2048 * 4096;

/// Whether `dot` decodes its first operand, and gains from doing so while its previous iteration runs. That holds a
/// slot for one more iteration, so the others must be enough to hide the copies.
fn decodes_ahead(ir: &Ir, dot: WarpGroupDot, stages: u32) -> bool {
    let a = dot.a(ir);
    let work = || a.ty(ir).bytes(ir) * u64::from(dot.out(ir).shape(ir)[1]) / u64::from(ir.num_ctas());
    a.ty(ir).is_tensor(ir)
        && work() * u64::from(stages.saturating_sub(2)) >= COPY_LATENCY
        && Origin::of(ir, *dot, a) == Origin::Decoded
}

/// The chains of `wgmma`s that take a carried accumulator and yield it again, with nothing else looking at it, and
/// whose operands stay as they are for another iteration.
pub fn find(ir: &Ir, for_op: For, slots: &[LocalAlloc], stages: u32) -> Vec<WarpGroupDot> {
    let body = for_op.body(ir);
    let stays = |operand: Value| is_in_place(ir, for_op, slots, operand);
    let is_decoded = |dot: &WarpGroupDot| decodes_ahead(ir, *dot, stages);
    let chain_from = |index: usize| {
        let (mut value, mut chain) = (for_op.carried(ir)[index], Vec::new());
        loop {
            let slot = value.only_use(ir)?;
            if slot.op == body.terminator(ir) {
                return (slot.index as usize == index).then_some(chain);
            }
            let dot = slot.op.view::<WarpGroupDot>(ir).filter(|dot| dot.block(ir) == Some(body))?;
            chain.push(
                Some(dot)
                    .filter(|dot| dot.acc(ir) == value && (stays(dot.a(ir)) || is_decoded(dot)) && stays(dot.b(ir)))?,
            );
            value = dot.out(ir);
        }
    };
    (0..for_op.carried(ir).len()).filter_map(chain_from).flatten().collect()
}

/// Ends the body with a wait for the previous iteration's dots only.
pub fn start(ir: &mut Ir, for_op: For, dots: &[WarpGroupDot]) {
    let terminator = for_op.body(ir).terminator(ir);
    dots.iter().for_each(|dot| dot.set_async(ir, true));
    let results = dots.iter().map(|dot| dot.out(ir));
    let yielded: Values = results.filter(|out| terminator.operands(ir).contains(out)).collect();
    wait_for(&mut Builder::before(ir, terminator), &yielded, &[], dots.len() as u32);
}

/// Behind the loop, waits for the last iteration's dots.
pub fn finish(b: &mut Builder<'_>, for_op: For, dots: &[WarpGroupDot], rings: &[Value]) {
    let ir = &*b.ir;
    let is_overlapped = |carried: Value| dots.iter().any(|dot| dot.acc(ir) == carried);
    let carried = for_op.carried(ir).iter().zip(for_op.outs(ir));
    let accumulators: Values = carried.filter(|(carried, _)| is_overlapped(**carried)).map(|(_, &out)| out).collect();
    let operands = dots.iter().flat_map(|dot| [dot.a(ir), dot.b(ir)]);
    let buffers = operands.filter_map(|operand| allocation_of(ir, operand)).map(|buffer| buffer.out(ir));
    let invariant: Values = buffers.filter(|buffer| !rings.contains(buffer)).collect();
    if !accumulators.is_empty() {
        wait_for(b, &accumulators, &invariant, 0);
    }
}
