//! Carries one scalar through a loop in place of a tensor of pointers or offsets that moves as a whole.
//!
//! ```text
//! for iter_args(%p = %start) {          for iter_args(%moved = 0) {
//!                                         %p = addptr %start, splat(%moved)
//!   yield addptr %p, splat(%step)         yield %moved + %step
//! }                                     }
//! ```
//!
//! That frees the tensor's registers, and lets the address of any iteration be computed ahead. The scalar of a
//! pointer is an `i64`, so it is as exact as the pointer was. That of an integer wraps as the integer did.

use warploom_dialect::ops::{For, Splat, While};
use warploom_dialect::{Block, Builder, Ir, Op, OpView, Opcode, Type, Value, ValueDef};

use crate::analysis::axis::{AxisAnalysis, DIVISIBILITY, copy_hints, has_hints};
use crate::analysis::values::is_splat;
use crate::driver::dce;

pub fn run(ir: &mut Ir) {
    let ops = ir.root().descendants(ir);
    let hinted = ops.iter().any(|&op| has_hints(ir, op)).then(|| AxisAnalysis::new(ir));
    let op_count = ir.op_capacity();
    // What an inner op gives is then one more step for the loop around it.
    for &op in ops.iter().rev() {
        match op.opcode(ir) {
            Opcode::For => counted_loop(ir, For::wrap(op), hinted.as_ref()),
            Opcode::While => while_loop(ir, While::wrap(op), hinted.as_ref()),
            Opcode::If => conditional(ir, op),
            _ => {}
        }
    }
    if ir.op_capacity() != op_count {
        dce::run(ir);
    }
}

/// How a tensor came from `origin` by steps that are the same for all elements.
struct Motion {
    origin: Value,
    /// `AddI` or `SubI`, with a splat or a constant.
    steps: Vec<(Opcode, Value)>,
    has_hints: bool,
}

impl Motion {
    /// Follows the value that `block` passes on at `index` back through the steps taken in the block.
    fn out_of(ir: &Ir, block: Block, index: usize) -> Self {
        let origin = block.terminator(ir).operand(ir, index);
        let mut motion = Self { origin, steps: Vec::new(), has_hints: false };
        while let Some(op) =
            motion.origin.op(ir).filter(|op| op.block(ir) == Some(block) && origin.ty(ir).is_tensor(ir))
        {
            let (opcode, from, by) = match (op.opcode(ir), op.operands(ir)) {
                (Opcode::AddPtr | Opcode::AddI, &[from, by]) if is_splat(ir, by) => (Opcode::AddI, from, by),
                (Opcode::AddI, &[by, from]) if is_splat(ir, by) => (Opcode::AddI, from, by),
                (Opcode::SubI, &[from, by]) if is_splat(ir, by) => (Opcode::SubI, from, by),
                _ => break,
            };
            motion.has_hints |= has_hints(ir, op) || by.op(ir).is_some_and(|op| has_hints(ir, op));
            motion.steps.push((opcode, by));
            motion.origin = from;
        }
        motion
    }

    /// Makes `block` also pass on `moved` plus the steps, and returns that.
    fn pass_on(&self, ir: &mut Ir, block: Block, mut moved: Value) -> Value {
        let (terminator, ty) = (block.terminator(ir), moved.ty(ir));
        let mut b = Builder::before(ir, terminator);
        for &(opcode, by) in self.steps.iter().rev() {
            let step = match by.constant_int(b.ir) {
                Some(constant) => b.int(ty, constant),
                None => {
                    let scalar = by.defining_op::<Splat>(b.ir).expect("a step is a constant or a splat").src(b.ir);
                    if scalar.ty(b.ir) == ty { scalar } else { b.cast(Opcode::ExtSI, scalar, ty) }
                }
            };
            moved = b.binary(opcode, moved, step);
        }
        ir.push_operand(terminator, moved);
        moved
    }

    /// Hints on the steps kept `tensor` aligned. Its first element is aligned before and after each move, so the
    /// distance `moved` is too.
    fn keep_alignment(&self, ir: &mut Ir, moved: Value, tensor: Value, analysis: Option<&AxisAnalysis>) {
        let (true, Some(analysis), Some(op)) = (self.has_hints, analysis, moved.op(ir)) else { return };
        let aligned = (0..tensor.shape(ir).len()).map(|dim| analysis.of(tensor).divisibility(dim)).max().unwrap_or(1);
        let unit = tensor.element(ir).pointee(ir).map_or(1, |pointee| pointee.element_bytes(ir).max(1));
        if aligned > unit {
            ir.set_attr(op, DIVISIBILITY, aligned / unit);
        }
    }
}

fn is_pointer(ir: &Ir, tensor: Value) -> bool {
    tensor.element(ir).pointee(ir).is_some()
}

/// A distance of zero for `tensor`, before `op`.
fn zero(ir: &mut Ir, op: Op, tensor: Value) -> Value {
    let ty = if is_pointer(ir, tensor) { Type::I64 } else { tensor.element(ir) };
    Builder::before(ir, op).int(ty, 0)
}

/// Replaces `tensor` by `start` plus `moved`, and returns that.
fn rebuild(ir: &mut Ir, tensor: Value, start: Value, moved: Value) -> Value {
    let opcode = if is_pointer(ir, start) { Opcode::AddPtr } else { Opcode::AddI };
    let mut b = Builder::after_value(ir, tensor);
    let distance = b.splat_like(moved, start.ty(b.ir));
    let rebuilt = b.binary(opcode, start, distance);
    ir.replace_uses(tensor, rebuilt);
    rebuilt
}

/// Gives `op` a result for the distance, and rebuilds its result `index` from it.
fn rebuild_result(ir: &mut Ir, op: Op, index: usize, start: Value, ty: Type) {
    let was_only_result = op.results(ir).len() == 1;
    let moved = ir.append_result(op, ty);
    let rebuilt = rebuild(ir, op.results(ir)[index], start, moved);
    if was_only_result {
        copy_hints(ir, op, rebuilt);
    }
}

fn counted_loop(ir: &mut Ir, op: For, analysis: Option<&AxisAnalysis>) {
    let body = op.body(ir);
    for index in 0..op.inits(ir).len() {
        let (start, tensor, motion) = (op.inits(ir)[index], op.carried(ir)[index], Motion::out_of(ir, body, index));
        if motion.origin != tensor || motion.steps.is_empty() {
            continue;
        }
        let zero = zero(ir, *op, start);
        let moved = carry(ir, *op, body, zero);
        let next = motion.pass_on(ir, body, moved);
        motion.keep_alignment(ir, next, tensor, analysis);
        rebuild(ir, tensor, start, moved);
        rebuild_result(ir, *op, index, start, zero.ty(ir));
    }
}

/// Gives a loop one more initial value, and returns its argument in `block`.
fn carry(ir: &mut Ir, op: Op, block: Block, init: Value) -> Value {
    ir.push_operand(op, init);
    ir.append_arg(block, init.ty(ir), op.location(ir))
}

fn while_loop(ir: &mut Ir, op: While, analysis: Option<&AxisAnalysis>) {
    let (before, after) = (op.before(ir).entry(ir), op.after(ir).entry(ir));
    for index in 0..op.inits(ir).len() {
        let (start, tensor, second) = (op.inits(ir)[index], before.args(ir)[index], Motion::out_of(ir, after, index));
        let ValueDef::Argument(block, result) = second.origin.def(ir) else { continue };
        if block != after {
            continue;
        }
        let first = Motion::out_of(ir, before, result as usize + 1);
        // A hint in the first half says nothing of the distance, since the start need not be aligned.
        if first.origin != tensor || first.has_hints || first.steps.len() + second.steps.len() == 0 {
            continue;
        }
        let zero = zero(ir, *op, start);
        let moved = carry(ir, *op, before, zero);
        first.pass_on(ir, before, moved);
        let moved_after = ir.append_arg(after, zero.ty(ir), op.location(ir));
        let next = second.pass_on(ir, after, moved_after);
        second.keep_alignment(ir, next, tensor, analysis);
        rebuild(ir, tensor, start, moved);
        rebuild(ir, second.origin, start, moved_after);
        rebuild_result(ir, *op, result as usize, start, zero.ty(ir));
    }
}

fn conditional(ir: &mut Ir, op: Op) {
    for index in 0..op.results(ir).len() {
        let arms = [0, 1].map(|arm| op.regions(ir)[arm].entry(ir)).map(|arm| (arm, Motion::out_of(ir, arm, index)));
        let start = arms[0].1.origin;
        if arms.iter().any(|(_, motion)| motion.origin != start || motion.has_hints)
            || arms.iter().all(|(_, motion)| motion.steps.is_empty())
        {
            continue;
        }
        let zero = zero(ir, op, start);
        for (arm, motion) in arms {
            motion.pass_on(ir, arm, zero);
        }
        rebuild_result(ir, op, index, start, zero.ty(ir));
    }
}
