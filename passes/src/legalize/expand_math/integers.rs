//! Functions of integers.

use warploom_dialect::Opcode;

use super::expr::Expr;

pub fn count_ones(x: Expr<'_>) -> Expr<'_> {
    let every_byte = |byte: u8| u64::from_le_bytes([byte; 8]);
    let pairs = x - ((x >> 1) & every_byte(0x55));
    let nibbles = (pairs & every_byte(0x33)) + ((pairs >> 2) & every_byte(0x33));
    let bytes = (nibbles + (nibbles >> 4)) & every_byte(0x0f);
    ((bytes * every_byte(1)) >> (x.width() - 8)).resize(32, Opcode::ExtUI)
}

pub fn leading_zeros(x: Expr<'_>) -> Expr<'_> {
    let filled = (0..x.width().ilog2()).fold(x, |x, step| x | (x >> (1 << step)));
    count_ones(filled ^ -1)
}

/// Counts from 1. Zero has none, and gives 0.
pub fn first_set_bit(x: Expr<'_>) -> Expr<'_> {
    count_ones(x ^ (x - 1)).unless(x.eq(0), 0)
}

pub fn signed_high_product<'e>(a: Expr<'e>, b: Expr<'e>) -> Expr<'e> {
    let top = a.width() - 1;
    a.binary(Opcode::MulHiUI, b) - (a.shift_signed(top) & b) - (b.shift_signed(top) & a)
}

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
