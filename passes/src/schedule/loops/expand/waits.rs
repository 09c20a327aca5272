//! Where a loop waits for its `wgmma`s.

use warploom_dialect::ops::{For, WarpGroupDot, WarpGroupDotWait};
use warploom_dialect::{Builder, Ir, Op, Opcode, Traits, Type, Value, Values};

use crate::analysis::buffers::{allocation_of, memdesc_operands};
use crate::analysis::stages::STAGES;

/// Puts a wait between `accumulators` and their later users. The buffers that the dots read stay allocated until then.
pub fn wait_for(b: &mut Builder<'_>, accumulators: &[Value], buffers: &[Value], pending: u32) {
    let inputs: Values = accumulators.iter().chain(buffers).copied().collect();
    let types: Vec<Type> = inputs.iter().map(|input| input.ty(b.ir)).collect();
    let wait = WarpGroupDotWait::build(b, &types, &inputs, pending);
    let follows = |ir: &Ir, user: Op| {
        wait.block(ir).and_then(|block| user.ancestor_in(ir, block)).is_some_and(|op| wait.is_before(ir, op))
    };
    for (index, &accumulator) in accumulators.iter().enumerate() {
        b.ir.replace_uses_if(accumulator, wait.outs(b.ir)[index], |ir, slot| follows(ir, slot.op));
    }
}

/// Lets each synchronous dot of the body run on until its result is needed, within its iteration.
pub fn defer(ir: &mut Ir, for_op: For) {
    let dots: Vec<WarpGroupDot> = for_op.body(ir).ops(ir).filter_map(|op| op.view(ir)).collect();
    for mut dot in dots {
        if dot.is_async(ir) {
            continue;
        }
        let (mut buffers, mut last_allowed) = (Values::new(), *dot);
        loop {
            dot.set_async(ir, true);
            buffers.extend(memdesc_operands(ir, *dot));
            while let Some(next) = last_allowed.next(ir).filter(|&next| can_run_beside(ir, next, dot.out(ir))) {
                last_allowed = next;
            }
            // Tensor cores keep the order of dots into one accumulator by themselves.
            let takes_it_on = |next: &WarpGroupDot| dot.out(ir).only_use(ir).is_some() && next.acc(ir) == dot.out(ir);
            match last_allowed.next(ir).and_then(|next| next.view(ir)).filter(takes_it_on) {
                Some(next) => (dot, last_allowed) = (next, *next),
                None => break,
            }
        }
        let result = dot.out(ir);
        wait_for(&mut Builder::after(ir, last_allowed), &[result], &buffers, 0);
    }
}

/// Whether `op` may start while the dot that gives `result` is running. The pipeliner's own copies fill other slots.
fn can_run_beside(ir: &Ir, op: Op, result: Value) -> bool {
    let is_ring = |buffer: Value| allocation_of(ir, buffer).is_some_and(|ring| ring.attr(ir, STAGES).is_some());
    let may_overwrite = match op.opcode(ir) {
        Opcode::AsyncCopy | Opcode::TmaLoad => !memdesc_operands(ir, op).any(is_ring),
        opcode => opcode != Opcode::BarrierExpect && op.has(ir, Traits::WRITES_LOCAL),
    };
    let is_boundary = op.has(ir, Traits::TERMINATOR) || op.opcode(ir) == Opcode::WarpGroupDotWait;
    !may_overwrite && !is_boundary && op.regions(ir).is_empty() && !op.operands(ir).contains(&result)
}
