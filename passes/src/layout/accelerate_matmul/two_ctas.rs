//! Two thread blocks that share one `tcgen05.mma`. Each has half the rows of the result, and loads half the columns
//! of B.

use warploom_dialect::layout::{Blocked, CtaLayout, EncodingKind};
use warploom_dialect::{Builder, Dims, Ir, Opcode, Value};

use super::problem::Problem;
use super::provenance;
use super::register_mma::convert;

/// The load that `b` comes from, if the dot can run on a pair.
pub fn splittable_load(ir: &Ir, b: Value, problem: &Problem) -> Option<Value> {
    let is_pair = problem.cta.split[..] == [2, 1] && problem.cta.ctas_per_cga == problem.cta.split;
    let loaded = provenance::source(ir, b, &[Opcode::ConvertLayout]);
    let load = loaded.op(ir).filter(|&op| provenance::is_load(ir, op))?;
    // The encoding that a block pointer loads is part of its type.
    let is_block_pointer = load.operand(ir, 0).ty(ir).pointee(ir).is_some();
    let is_blocked = loaded.encoding(ir)?.as_blocked(ir).is_some();
    (is_pair && problem.m() >= 64 && problem.n() >= 32 && is_blocked && !is_block_pointer).then_some(loaded)
}

/// Cuts the load along N. Its other users get it back in the old encoding.
pub fn split(ir: &mut Ir, loaded: Value) {
    let (load, old_type) = (loaded.op(ir).expect("a load gives the value"), loaded.ty(ir));
    let blocked = old_type.encoding(ir).and_then(|encoding| encoding.as_blocked(ir)).expect("the load is blocked");
    let halves = Dims::from_slice(&[1, 2]);
    let cta = CtaLayout::new(halves.clone(), halves, blocked.cta.order.clone());
    let encoding = ir.intern_encoding(EncodingKind::Blocked(Blocked { cta, ..blocked.clone() }));

    for index in 0..load.operands(ir).len() {
        let operand = load.operand(ir, index);
        if operand.shape(ir).len() == 2 {
            let converted = convert(&mut Builder::before(ir, load), operand, encoding);
            ir.set_operand(load, index, converted);
        }
    }
    let new_type = old_type.with_encoding(ir, encoding);
    ir.set_type(loaded, new_type);
    let restored = Builder::after(ir, load).simple(Opcode::ConvertLayout, old_type, &[loaded]);
    ir.replace_uses_if(loaded, restored, |ir, slot| Some(slot.op) != restored.op(ir));
}
