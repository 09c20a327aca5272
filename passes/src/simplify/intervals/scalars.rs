//! Builds the scalar arithmetic of a test in a loop: folded where it is constant, and before the loop where it is invariant.

use warploom_dialect::ops::IntPredicate;
use warploom_dialect::{Builder, Ir, Op, Opcode, Position, Type, Value};

use crate::analysis::integer::Int;
use crate::driver::arithmetic::Arithmetic;
use crate::simplify::canonicalize::fold;

/// Booleans that must all be true.
pub(super) type Conditions = Vec<Value>;

pub(super) struct Scalars<'ir> {
    arithmetic: Arithmetic<'ir>,
    loop_op: Op,
    /// The op in the loop that needs the test.
    user: Op,
    /// Every value so far, each after its operands.
    made: Vec<Value>,
}

impl<'ir> Scalars<'ir> {
    pub fn new(ir: &'ir mut Ir, loop_op: Op, user: Op) -> Self {
        Self { arithmetic: Arithmetic::new(Builder::before(ir, user)), loop_op, user, made: Vec::new() }
    }

    pub fn ir(&self) -> &Ir {
        self.arithmetic.b.ir
    }

    fn varies(&self, value: Value) -> bool {
        self.loop_op.defines_inside(self.ir(), value)
    }

    fn build(&mut self, operands: &[Value], make: impl FnOnce(&mut Arithmetic<'ir>) -> Value) -> Value {
        let varies = operands.iter().any(|&operand| self.varies(operand));
        self.arithmetic.b.position = Position::Before(if varies { self.user } else { self.loop_op });
        let value = make(&mut self.arithmetic);
        self.made.push(value);
        value
    }

    pub fn number(&mut self, ty: Type, number: i64) -> Value {
        self.build(&[], |arithmetic| arithmetic.number(ty, number))
    }

    pub fn binary(&mut self, opcode: Opcode, lhs: Value, rhs: Value) -> Value {
        let ir = self.ir();
        match fold::int(ir, lhs).zip(fold::int(ir, rhs)).and_then(|(lhs, rhs)| lhs.binary(opcode, rhs)) {
            Some(folded) => self.number(lhs.ty(ir), folded.signed()),
            None => self.build(&[lhs, rhs], |arithmetic| arithmetic.binary(opcode, lhs, rhs)),
        }
    }

    pub fn cast(&mut self, opcode: Opcode, src: Value, ty: Type) -> Value {
        let ir = self.ir();
        match fold::int(ir, src).and_then(|src| src.unary(opcode, ty.element_bits(ir))) {
            Some(folded) => self.number(ty, folded.signed()),
            None => self.build(&[src], |arithmetic| arithmetic.b.cast(opcode, src, ty)),
        }
    }

    /// Adds a comparison to `conditions`, unless its result is known. Fails if it is known to be false.
    pub fn require(&mut self, conditions: &mut Conditions, lhs: Value, is: IntPredicate, rhs: Value) -> Option<()> {
        let ir = self.ir();
        let any = Int::new(0, 1);
        let known = if lhs == rhs { Some((any, any)) } else { fold::int(ir, lhs).zip(fold::int(ir, rhs)) };
        if let Some((lhs, rhs)) = known {
            return lhs.compare(is, rhs).then_some(());
        }
        conditions.push(self.build(&[lhs, rhs], |arithmetic| arithmetic.compare(is, lhs, rhs)));
        Some(())
    }

    /// One boolean for all `conditions`. The invariant ones come first, so that they are combined before the loop.
    pub fn all(&mut self, mut conditions: Conditions) -> Value {
        conditions.sort_by_key(|&condition| (self.varies(condition), condition));
        conditions.dedup();
        let combined = conditions.into_iter().reduce(|so_far, next| self.binary(Opcode::AndI, so_far, next));
        combined.unwrap_or_else(|| self.number(Type::I1, 1))
    }

    /// Erases what was built in vain.
    pub fn keep_only(self, results: &[Value]) {
        let ir = self.arithmetic.b.ir;
        for value in self.made.into_iter().rev().filter(|value| !results.contains(value)) {
            if let Some(op) = value.op(ir).filter(|op| !op.is_erased(ir) && op.is_unused(ir)) {
                ir.erase_op(op);
            }
        }
    }
}
