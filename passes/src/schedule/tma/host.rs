//! Leaves it to the launcher to make the tensor maps that depend on nothing but the kernel's parameters.
//!
//! A map that the kernel makes must go through global memory before the first copy can start. One that arrives as a
//! parameter is ready at once.

use warploom_dialect::ops::{MakeDescriptor, Padding};
use warploom_dialect::{Diagnostic, Ir, Op, Opcode, Type, Value, ValueDef};

use crate::analysis::descriptors::{ON_HOST, PLANNED, is_on_host};
use crate::analysis::roots::Root;

/// These bound what a plan costs the host at each launch, and the room that it takes among the parameters.
const MAX_OPS_FOR_A_VALUE: usize = 32;
const MAX_PLANNED_MAPS: usize = 16;

/// A number that the launcher knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Known {
    Param(usize),
    Constant(i64),
}

/// For a launcher that only fills in parameters and constants.
pub fn run(ir: &mut Ir) {
    for op in ir.root().find_all::<MakeDescriptor>(ir) {
        let is_plain = op.padding(ir) == Padding::Zero && op.nan_param(ir).is_none() && op.tf32_param(ir).is_none();
        if is_plain && !op.from_zero(ir).0 && op.operands(ir).iter().all(|&operand| known(ir, operand).is_some()) {
            ir.set_attr(*op, ON_HOST, true);
        }
    }
}

/// For a launcher that follows a plan. It runs after the loops are scheduled, and so finds the maps of raised pointers too.
pub fn plan(ir: &mut Ir, remarks: &mut Vec<Diagnostic>) {
    let mut planned = 0;
    for op in ir.root().find_all::<MakeDescriptor>(ir) {
        let has_known_base =
            matches!(Root::of(ir, op.base(ir)), Root::Parameter(base) if base.ty(ir).pointee(ir).is_some());
        let why = if is_on_host(ir, *op) {
            continue;
        } else if !has_known_base || op.operands(ir).iter().any(|&operand| slice(ir, operand).is_none()) {
            "its address or a size is more than arithmetic on parameters"
        } else if planned == MAX_PLANNED_MAPS {
            "the launcher makes enough others"
        } else {
            ir.set_attr(*op, ON_HOST, true);
            ir.set_attr(*op, PLANNED, true);
            planned += 1;
            continue;
        };
        remarks.push(op.remark(ir, format!("the kernel makes this tensor map itself: {why}")));
    }
}

/// The ops with which a launcher computes `value` from what is [`known`], in order, if it can.
pub fn slice(ir: &Ir, value: Value) -> Option<Vec<Op>> {
    fn visit(ir: &Ir, value: Value, depth: usize, ops: &mut Vec<Op>) -> Option<()> {
        use Opcode::*;
        let is_number = value.ty(ir).pointee(ir).is_some() || value.ty(ir).as_int(ir).is_some();
        let is_widened = value.op(ir).is_some_and(|op| op.opcode(ir) == ExtSI);
        is_number.then_some(())?;
        if !is_widened && known(ir, value).is_some() {
            // A launcher passes `true` as 1, which is not its sign extension.
            return (value.ty(ir) != Type::I1).then_some(());
        }
        let op = value.op(ir).filter(|_| depth.max(ops.len()) < MAX_OPS_FOR_A_VALUE)?;
        let is_cast = matches!(op.opcode(ir), ExtSI | ExtUI | TruncI | Bitcast | PtrToInt | IntToPtr);
        (is_cast || matches!(op.opcode(ir), AddPtr | CmpI) || is_host_arithmetic(op.opcode(ir))).then_some(())?;
        if !ops.contains(&op) {
            op.operands(ir).iter().try_for_each(|&operand| visit(ir, operand, depth + 1, ops))?;
            ops.push(op);
        }
        Some(())
    }
    let mut ops = Vec::new();
    visit(ir, value, 0, &mut ops).map(|()| ops)
}

/// The binary ops on integers that a launch plan may have.
pub fn is_host_arithmetic(opcode: Opcode) -> bool {
    use Opcode::*;
    matches!(opcode, AddI | SubI | MulI | DivSI | DivUI | RemSI | RemUI | MinSI | MinUI | MaxSI | MaxUI)
        || matches!(opcode, AndI | OrI | XorI | ShlI | ShrSI | ShrUI)
}

pub fn known(ir: &Ir, value: Value) -> Option<Known> {
    match value.def(ir) {
        ValueDef::Argument(block, index) => {
            (block.parent(ir)?.opcode(ir) == Opcode::Func).then_some(Known::Param(index as usize))
        }
        ValueDef::Result(op, _) if op.opcode(ir) == Opcode::ExtSI => known(ir, op.operand(ir, 0)),
        ValueDef::Result(..) => value.constant_int(ir).map(Known::Constant),
    }
}
