//! Local simplifications, applied until none is left, and then dead code removal.
//!
//! Each keeps every defined result bit for bit, and so none changes the order of a float sum.

pub(crate) mod algebra;
mod control;
pub(crate) mod fold;
mod memory;
mod shape;

use warploom_dialect::{Diagnostic, Ir, Op, Opcode, Traits, Value};

use crate::analysis::axis::has_hints;
use crate::driver::dce;
use crate::driver::rewrite::{self, Rewriter};

pub fn run(ir: &mut Ir) -> Result<(), Diagnostic> {
    run_with(ir, "canonicalize", |_, _| {})
}

/// Simplifies as a part of `pass`, whose own `rule` gets each op that is still there after the common ones.
pub(crate) fn run_with(
    ir: &mut Ir,
    pass: &'static str,
    rule: impl Fn(&mut Rewriter<'_>, Op),
) -> Result<(), Diagnostic> {
    rewrite::run(ir, pass, |rewriter, op| {
        simplify(rewriter, op);
        if !op.is_erased(rewriter.ir()) {
            rule(rewriter, op);
        }
    })?;
    dce::run(ir);
    Ok(())
}

/// What an op with one result can become.
pub(crate) enum Simpler {
    Value(Value),
    /// These bits in every element.
    Constant(u64),
    /// An op of the same type, with one operand.
    Unary(Opcode, Value),
    /// An op of the same type, whose second operand has these bits in every element.
    WithConstant(Opcode, Value, u64),
}

impl Simpler {
    /// `value`, if it has the type of `op`'s result.
    pub(crate) fn same(ir: &Ir, op: Op, value: Value) -> Option<Self> {
        (value.ty(ir) == op.result(ir).ty(ir)).then_some(Self::Value(value))
    }

    fn apply(self, rewriter: &mut Rewriter<'_>, op: Op) {
        let ty = op.result(rewriter.ir()).ty(rewriter.ir());
        let value = match self {
            Self::Value(value) => value,
            Self::Constant(bits) => rewriter.constant(op, ty, bits),
            Self::Unary(opcode, src) => rewriter.before(op).simple(opcode, ty, &[src]),
            Self::WithConstant(opcode, lhs, bits) => {
                let rhs = rewriter.constant(op, ty, bits);
                rewriter.before(op).binary(opcode, lhs, rhs)
            }
        };
        rewriter.replace(op, &[value]);
    }
}

fn simplify(rewriter: &mut Rewriter<'_>, op: Op) {
    let ir = rewriter.ir();
    match op.opcode(ir) {
        Opcode::If | Opcode::For | Opcode::Assert => control::simplify(rewriter, op),
        Opcode::Load | Opcode::Store | Opcode::AtomicRmw | Opcode::AsyncCopy => memory::simplify(rewriter, op),
        Opcode::DescriptorLoad | Opcode::DescriptorStore => memory::drop_leading_ones(rewriter, op),
        Opcode::Split => shape::split_of_join(rewriter, op),
        _ if op.results(ir).len() != 1 || op.operands(ir).is_empty() => {}
        _ if op.has(ir, Traits::ELEMENTWISE) => simplify_elementwise(rewriter, op),
        _ if has_hints(ir, op) => {}
        Opcode::Trans if let Some(chain) = shape::transposed_twice(ir, op) => chain.merge(rewriter, op),
        _ => {
            if let Some(simpler) = shape::simpler(ir, op) {
                simpler.apply(rewriter, op);
            }
        }
    }
}

fn simplify_elementwise(rewriter: &mut Rewriter<'_>, op: Op) {
    let ir = rewriter.ir();
    if let Some(bits) = fold::constant(ir, op) {
        Simpler::Constant(bits).apply(rewriter, op);
    } else if has_hints(ir, op) {
        // What replaced the op would lack its hints.
    } else if let Some([constant, other]) = algebra::constant_on_the_left(ir, op) {
        rewriter.set_operand(op, 0, other);
        rewriter.set_operand(op, 1, constant);
    } else if let Some(simpler) = algebra::simpler(ir, op) {
        simpler.apply(rewriter, op);
    } else if let Some(sum) = algebra::DotPlus::find(ir, op) {
        sum.accumulate(rewriter, op);
    } else if shape::computes_on_splats(ir, op) {
        shape::compute_on_scalars(rewriter, op);
    }
}
