//! Integer negation, in forms that `ptxas` gets right.
//!
//! Versions 12.8 and 13.0 drop the negation of an operand when they fuse two `min` or two `max`, and negate an s16 in 32
//! bits, without wrapping. They see no negation in `!a + 1`.

use super::{BinaryOp, Class, Expr, Function, Reg, Ty};

impl Function {
    pub fn negate(&mut self, a: Reg) -> Reg {
        let complement = self.not(a);
        self.add_const(complement, 1)
    }

    /// An operation on integers that does not fold.
    pub(super) fn binary_without_negation(&mut self, op: BinaryOp, ty: Ty, a: Reg, b: Reg) -> Reg {
        let (class, constants) = (ty.class(), (self.as_const(a), self.as_const(b)));
        match (op, constants) {
            _ if !matches!(class, Class::B16 | Class::B32) => self.intern(Expr::Binary(op, ty, a, b)),
            (BinaryOp::Sub, (Some(0), _)) => self.negate(b),
            (BinaryOp::MulLow, (_, Some(factor))) if factor == class.ones() => self.negate(a),
            // `ptxas` may find a zero where we do not, and then make a negation of a difference.
            (BinaryOp::Sub, _) if ty == Ty::S16 => self.intern(Expr::Binary(op, Ty::U16, a, b)),
            (BinaryOp::Min | BinaryOp::Max, _) if self.may_fuse(op, a) || self.may_fuse(op, b) => {
                let [a, b] = [a, b].map(|operand| self.without_differences(op, operand));
                self.intern(Expr::Binary(op, ty, a, b))
            }
            _ => self.intern(Expr::Binary(op, ty, a, b)),
        }
    }

    /// Whether `operand` may be the result of another `op`, as a variable is once its loop is unrolled.
    fn may_fuse(&self, op: BinaryOp, operand: Reg) -> bool {
        self.expr(operand).is_none_or(|expr| matches!(expr, Expr::Binary(inner, ..) if inner == op))
    }

    /// The same value, in which no input of a fused `op` is a difference.
    fn without_differences(&mut self, op: BinaryOp, operand: Reg) -> Reg {
        match self.expr(operand) {
            Some(Expr::Binary(inner, ty, a, b)) if inner == op => {
                let [a, b] = [a, b].map(|input| self.difference_as_sum(input));
                self.intern(Expr::Binary(op, ty, a, b))
            }
            _ => self.difference_as_sum(operand),
        }
    }

    fn difference_as_sum(&mut self, value: Reg) -> Reg {
        let (rest, constant) = self.split_constant(value);
        let Some(Expr::Binary(BinaryOp::Sub, _, a, b)) = rest.and_then(|rest| self.expr(rest)) else { return value };
        let negated = self.negate(b);
        let sum = self.add(a, negated);
        self.add_const(sum, constant)
    }
}
