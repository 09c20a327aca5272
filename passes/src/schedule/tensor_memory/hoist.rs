//! Keeps an accumulator in tensor memory for as long as only dots change it.
//!
//! ```text
//! for (acc = init):                       buffer = alloc(init)
//!     buffer = alloc(acc)                 for:
//!     mma(a, b, buffer)           ->          mma(a, b, buffer)
//!     yield load(buffer)                  load(buffer)
//! ```

use warploom_dialect::layout::TENSOR_MEMORY_COLUMNS;
use warploom_dialect::ops::{For, TmemAlloc, TmemLoad};
use warploom_dialect::{Builder, Ir, Op, Position, Type, Value};

use super::{Mma, operand_group};
use crate::analysis::resources::tensor_columns::columns;
use crate::analysis::values::first_user_in;
use crate::driver::dce;

pub fn run(ir: &mut Ir) {
    let buffers = ir.root().find_all::<TmemAlloc>(ir);
    if buffers.is_empty() {
        return;
    }
    drop_tokens(ir);
    buffers.into_iter().for_each(|alloc| continue_in_place(ir, alloc));
    // Inner loops first, so that a buffer can leave several.
    for for_op in ir.root().find_all::<For>(ir).into_iter().rev() {
        let needed: u64 = for_op.find_all::<TmemAlloc>(ir).into_iter().map(|alloc| columns(ir, alloc)).sum();
        if !for_op.is_erased(ir) && (1..=TENSOR_MEMORY_COLUMNS.into()).contains(&needed) {
            (0..for_op.carried(ir).len()).for_each(|index| hoist(ir, for_op, index));
            dce::run(ir);
        }
    }
    ir.root().find_all::<TmemAlloc>(ir).into_iter().for_each(|alloc| skip_zero_fill(ir, alloc));
    dce::run(ir);
}

/// Tokens only repeat the order of the text, which no later pass changes.
fn drop_tokens(ir: &mut Ir) {
    let ordered = |ir: &Ir, op: Op| operand_group(ir, op, "dep");
    for op in ir.root().descendants(ir) {
        if let Some(group) = ordered(ir, op) {
            ir.set_operand_group(op, group, &[]);
        }
    }
    dce::run(ir);
    for op in ir.root().descendants(ir) {
        let has_token = ordered(ir, op).is_some() || op.view::<TmemAlloc>(ir).is_some();
        let token = op.results(ir).iter().position(|result| result.ty(ir) == Type::TOKEN && result.uses(ir).is_empty());
        if let Some(token) = token.filter(|_| has_token) {
            ir.retain_results(op, |index| index != token);
        }
    }
}

/// The buffer that `value` was loaded from, if that load is the last that happens to it, in the buffer's own block.
fn final_contents_of(ir: &Ir, value: Value) -> Option<TmemAlloc> {
    let load = value.defining_op::<TmemLoad>(ir)?;
    let (alloc, block) = (load.src(ir).defining_op::<TmemAlloc>(ir)?, load.block(ir)?);
    let is_earlier = |user: Op| {
        user == *load || Mma::of(ir, user).is_some_and(|mma| !mma.is_async(ir)) || user.view::<TmemLoad>(ir).is_some()
    } && user.ancestor_in(ir, block).is_some_and(|user| !load.is_before(ir, user));
    let is_plain = alloc.block(ir) == Some(block) && alloc.token(ir).is_none();
    (is_plain && alloc.out(ir).users(ir).all(is_earlier)).then_some(alloc)
}

/// A buffer that starts as what another ended as can be that one, unless a third needs the columns in between.
fn continue_in_place(ir: &mut Ir, alloc: TmemAlloc) {
    let Some(src) = alloc.src(ir).filter(|_| alloc.token(ir).is_none()) else { return };
    let Some(earlier) = final_contents_of(ir, src).filter(|earlier| earlier.block(ir) == alloc.block(ir)) else {
        return;
    };
    let between = std::iter::successors(src.op(ir), |op| op.next(ir)).take_while(|&op| op != *alloc);
    let nested = between.flat_map(|op| op.descendants(ir).into_iter().chain([op]));
    let needed: u64 = nested.filter_map(|op| op.view(ir)).chain([earlier]).map(|alloc| columns(ir, alloc)).sum();
    if earlier.out(ir).ty(ir) == alloc.out(ir).ty(ir) && needed <= TENSOR_MEMORY_COLUMNS.into() {
        ir.replace_op(*alloc, &[earlier.out(ir)]);
    }
}

/// Leaves the carried value dead.
fn hoist(ir: &mut Ir, for_op: For, index: usize) {
    let (carried, init, out) = (for_op.carried(ir)[index], for_op.inits(ir)[index], for_op.outs(ir)[index]);
    let is_refilled = |alloc: &TmemAlloc| alloc.src(ir) == Some(carried) && alloc.block(ir) == Some(for_op.body(ir));
    let Some(alloc) = final_contents_of(ir, for_op.yielded(ir)[index]).filter(is_refilled) else { return };
    if carried.only_use(ir).is_none() {
        return;
    }
    ir.move_op(*alloc, Position::Before(*for_op));
    ir.set_operand(*alloc, 0, init);
    for_op.set_yielded(ir, carried, carried);
    let (ty, buffer) = (out.ty(ir), alloc.out(ir));
    let result = TmemLoad::build(&mut Builder::after(ir, *for_op), ty, None, buffer, None).out(ir);
    ir.replace_uses(out, result);
    if let Some(next) = result.only_use(ir).and_then(|slot| slot.op.view(ir)) {
        continue_in_place(ir, next);
    }
    if !alloc.is_erased(ir) {
        continue_in_place(ir, alloc);
    }
}

/// A dot that is the first to use a buffer of zeros can ignore what the buffer holds.
fn skip_zero_fill(ir: &mut Ir, alloc: TmemAlloc) {
    let (buffer, Some(block)) = (alloc.out(ir), alloc.block(ir)) else { return };
    if alloc.src(ir).is_none_or(|src| src.constant_bits(ir) != Some(0)) {
        return;
    }
    let first = first_user_in(ir, buffer, block).and_then(|op| Mma::of(ir, op));
    if let Some(dot) = first.filter(|dot| dot.always_runs(ir) && dot.inputs(ir).all(|input| input != buffer)) {
        let no = Builder::before(ir, *dot).constant(Type::I1, 0);
        dot.set_use_acc(ir, no);
        ir.set_operands(*alloc, &[]);
    }
}
