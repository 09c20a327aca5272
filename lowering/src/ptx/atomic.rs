//! Atomic operations on global and shared memory.

use warploom_dialect::ops::{MemScope, MemSemantic};

use super::expr::spelled;
use super::print::{Piece, Printer, put};
use super::{Address, Reg, Regs, Ty};

spelled! {
    AtomicOp {
        And = "and", Or = "or", Xor = "xor", Add = "add", Min = "min", Max = "max", Exchange = "exch",
        CompareAndSwap = "cas", Load = "ld", Store = "st",
    }
}

/// An `atom`, or a `red` if it has no results. Several values make it a vector operation. A load has no values.
#[derive(Clone, Debug)]
pub struct Atomic {
    pub op: AtomicOp,
    pub ty: Ty,
    pub semantic: MemSemantic,
    pub scope: MemScope,
    pub is_shared: bool,
    pub old: Regs,
    pub address: Address,
    pub expected: Option<Reg>,
    pub values: Regs,
}

impl Piece for &Atomic {
    fn write(&self, printer: &mut Printer<'_>) {
        let operand = |printer: &mut Printer<'_>, regs: &[Reg]| match *regs {
            [only] => put!(printer, only),
            _ => put!(printer, regs),
        };
        let is_update = !matches!(self.op, AtomicOp::Load | AtomicOp::Store);
        let name = match is_update {
            true if self.old.is_empty() => "red",
            true => "atom",
            false => self.op.name(),
        };
        let space = if self.is_shared { ".shared" } else { ".global" };
        put!(printer, name, ".", self.semantic.keyword(), ".", self.scope.keyword(), space);
        if is_update {
            put!(printer, ".", self.op.name());
        }
        if matches!(self.ty, Ty::F16 | Ty::F16x2 | Ty::BF16 | Ty::BF16x2) {
            put!(printer, ".noftz");
        }
        if self.values.len() > 1 {
            put!(printer, ".v", self.values.len() as u32);
        }
        put!(printer, self.ty, " ");
        if !self.old.is_empty() {
            operand(printer, &self.old);
            put!(printer, ", ");
        }
        put!(printer, self.address);
        self.expected.into_iter().for_each(|expected| put!(printer, ", ", expected));
        if !self.values.is_empty() {
            put!(printer, ", ");
            operand(printer, &self.values);
        }
    }
}
