//! Functions of integers.

use warploom_dialect::Opcode;

use super::expr::Expr;

/// Half the sum, rounded down. The sum, which may overflow, is twice the common bits plus the others.
pub fn mean_down<'e>(a: Expr<'e>, b: Expr<'e>, shift: Opcode) -> Expr<'e> {
    (a & b) + (a ^ b).binary(shift, 1)
}

pub fn mean_up<'e>(a: Expr<'e>, b: Expr<'e>, shift: Opcode) -> Expr<'e> {
    (a | b) - (a ^ b).binary(shift, 1)
}

pub fn distance<'e>(a: Expr<'e>, b: Expr<'e>, [max, min]: [Opcode; 2]) -> Expr<'e> {
    a.binary(max, b) - a.binary(min, b)
}
