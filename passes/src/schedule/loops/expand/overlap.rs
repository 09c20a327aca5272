//! `wgmma`s that are still running when the next iteration of their loop starts.

use warploom_dialect::ops::{For, LocalAlloc, WarpGroupDot};
use warploom_dialect::{Block, Builder, Ir, Op, Opcode, Position, Value, Values};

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

/// The `wgmma`s that may still be running when the next trip starts. Each is in a chain that meets three rules:
///
/// 1. It takes a carried accumulator from dot to dot, and yields it again.
/// 2. Nothing else reads the accumulator, except conditionals after the last dot, which can wait for it themselves.
/// 3. The operands stay as they are for another trip.
pub fn find(ir: &Ir, for_op: For, slots: &[LocalAlloc], stages: u32) -> Vec<WarpGroupDot> {
    let stays = |operand: Value| is_in_place(ir, for_op, slots, operand);
    let can_run_on = |dot: &WarpGroupDot| (stays(dot.a(ir)) || decodes_ahead(ir, *dot, stages)) && stays(dot.b(ir));
    let chains = (0..for_op.carried(ir).len()).filter_map(|index| chain_of(ir, for_op, index));
    chains.filter(|chain| chain.iter().all(can_run_on)).flatten().collect()
}

/// The dots through which the carried value at `index` goes, if it meets the first two rules.
fn chain_of(ir: &Ir, for_op: For, index: usize) -> Option<Vec<WarpGroupDot>> {
    let (body, mut value, mut chain) = (for_op.body(ir), for_op.carried(ir)[index], Vec::new());
    while value != for_op.yielded(ir)[index] {
        let dot = value.only_use(ir)?.op.view::<WarpGroupDot>(ir)?;
        if dot.block(ir) != Some(body) || dot.acc(ir) != value {
            return None;
        }
        chain.push(dot);
        value = dot.out(ir);
    }
    let is_conditional = |user: &Op| {
        user.block(ir) != Some(body) && user.ancestor_in(ir, body).is_some_and(|outer| outer.opcode(ir) == Opcode::If)
    };
    let unconditional = value.users(ir).filter(|user| !is_conditional(user));
    (unconditional.count() == 1).then_some(chain)
}

/// Ends the body with a wait for the previous trip's dots only. An arm that reads an accumulator starts with a wait for all.
pub fn start(ir: &mut Ir, for_op: For, dots: &[WarpGroupDot]) {
    let (body, terminator) = (for_op.body(ir), for_op.body(ir).terminator(ir));
    dots.iter().for_each(|dot| dot.set_async(ir, true));
    let results = dots.iter().map(|dot| dot.out(ir));
    let yielded: Values = results.filter(|out| terminator.operands(ir).contains(out)).collect();

    let arms: Vec<Block> = body.ops(ir).filter(|op| op.opcode(ir) == Opcode::If).flat_map(|op| op.blocks(ir)).collect();
    for arm in arms {
        let is_read_here = |sums: &Value| sums.users(ir).any(|user| user.ancestor_in(ir, arm).is_some());
        let read: Values = yielded.iter().copied().filter(is_read_here).collect();
        if !read.is_empty() {
            wait_for(&mut Builder::new(ir, Position::Start(arm), terminator.location(ir)), &read, &[], 0);
        }
    }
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
