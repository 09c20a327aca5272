//! MLIR's `arith` dialect. Integers are signless: the op says how to read them.

use super::*;

ops! {
    $ arith_ops;

    Constant = "arith.constant" { results: [out: One], attrs: [value: Attr = "value"], traits: [] }
    AddI = "arith.addi" { operands: [lhs: One, rhs: One], results: [out: One], traits: [ELEMENTWISE, COMMUTATIVE] }
    SubI = "arith.subi" { operands: [lhs: One, rhs: One], results: [out: One], traits: [ELEMENTWISE] }
    MulI = "arith.muli" { operands: [lhs: One, rhs: One], results: [out: One], traits: [ELEMENTWISE, COMMUTATIVE] }
    DivSI = "arith.divsi" { operands: [lhs: One, rhs: One], results: [out: One], traits: [ELEMENTWISE] }
    DivUI = "arith.divui" { operands: [lhs: One, rhs: One], results: [out: One], traits: [ELEMENTWISE] }
    CeilDivSI = "arith.ceildivsi" { operands: [lhs: One, rhs: One], results: [out: One], traits: [ELEMENTWISE] }
    CeilDivUI = "arith.ceildivui" { operands: [lhs: One, rhs: One], results: [out: One], traits: [ELEMENTWISE] }
    FloorDivSI = "arith.floordivsi" { operands: [lhs: One, rhs: One], results: [out: One], traits: [ELEMENTWISE] }
    RemSI = "arith.remsi" { operands: [lhs: One, rhs: One], results: [out: One], traits: [ELEMENTWISE] }
    RemUI = "arith.remui" { operands: [lhs: One, rhs: One], results: [out: One], traits: [ELEMENTWISE] }
    AndI = "arith.andi" { operands: [lhs: One, rhs: One], results: [out: One], traits: [ELEMENTWISE, COMMUTATIVE] }
    OrI = "arith.ori" { operands: [lhs: One, rhs: One], results: [out: One], traits: [ELEMENTWISE, COMMUTATIVE] }
    XorI = "arith.xori" { operands: [lhs: One, rhs: One], results: [out: One], traits: [ELEMENTWISE, COMMUTATIVE] }
    ShlI = "arith.shli" { operands: [lhs: One, rhs: One], results: [out: One], traits: [ELEMENTWISE] }
    ShrSI = "arith.shrsi" { operands: [lhs: One, rhs: One], results: [out: One], traits: [ELEMENTWISE] }
    ShrUI = "arith.shrui" { operands: [lhs: One, rhs: One], results: [out: One], traits: [ELEMENTWISE] }
    MinSI = "arith.minsi" { operands: [lhs: One, rhs: One], results: [out: One], traits: [ELEMENTWISE, COMMUTATIVE] }
    MinUI = "arith.minui" { operands: [lhs: One, rhs: One], results: [out: One], traits: [ELEMENTWISE, COMMUTATIVE] }
    MaxSI = "arith.maxsi" { operands: [lhs: One, rhs: One], results: [out: One], traits: [ELEMENTWISE, COMMUTATIVE] }
    MaxUI = "arith.maxui" { operands: [lhs: One, rhs: One], results: [out: One], traits: [ELEMENTWISE, COMMUTATIVE] }
    AddF = "arith.addf" { operands: [lhs: One, rhs: One], results: [out: One], traits: [ELEMENTWISE, COMMUTATIVE] }
    SubF = "arith.subf" { operands: [lhs: One, rhs: One], results: [out: One], traits: [ELEMENTWISE] }
    MulF = "arith.mulf" { operands: [lhs: One, rhs: One], results: [out: One], traits: [ELEMENTWISE, COMMUTATIVE] }
    DivF = "arith.divf" { operands: [lhs: One, rhs: One], results: [out: One], traits: [ELEMENTWISE] }
    RemF = "arith.remf" { operands: [lhs: One, rhs: One], results: [out: One], traits: [ELEMENTWISE] }
    MinNumF = "arith.minnumf" {
        operands: [lhs: One, rhs: One],
        results: [out: One],
        traits: [ELEMENTWISE, COMMUTATIVE],
    }
    MaxNumF = "arith.maxnumf" {
        operands: [lhs: One, rhs: One],
        results: [out: One],
        traits: [ELEMENTWISE, COMMUTATIVE],
    }
    MinimumF = "arith.minimumf" {
        operands: [lhs: One, rhs: One],
        results: [out: One],
        traits: [ELEMENTWISE, COMMUTATIVE],
    }
    MaximumF = "arith.maximumf" {
        operands: [lhs: One, rhs: One],
        results: [out: One],
        traits: [ELEMENTWISE, COMMUTATIVE],
    }
    NegF = "arith.negf" { operands: [src: One], results: [out: One], traits: [ELEMENTWISE] }
    ExtSI = "arith.extsi" { operands: [src: One], results: [out: One], traits: [ELEMENTWISE] }
    ExtUI = "arith.extui" { operands: [src: One], results: [out: One], traits: [ELEMENTWISE] }
    TruncI = "arith.trunci" { operands: [src: One], results: [out: One], traits: [ELEMENTWISE] }
    ExtF = "arith.extf" { operands: [src: One], results: [out: One], traits: [ELEMENTWISE] }
    TruncF = "arith.truncf" { operands: [src: One], results: [out: One], traits: [ELEMENTWISE] }
    SIToFP = "arith.sitofp" { operands: [src: One], results: [out: One], traits: [ELEMENTWISE] }
    UIToFP = "arith.uitofp" { operands: [src: One], results: [out: One], traits: [ELEMENTWISE] }
    FPToSI = "arith.fptosi" { operands: [src: One], results: [out: One], traits: [ELEMENTWISE] }
    FPToUI = "arith.fptoui" { operands: [src: One], results: [out: One], traits: [ELEMENTWISE] }
    ArithBitcast = "arith.bitcast" { operands: [src: One], results: [out: One], traits: [ELEMENTWISE] }
    IndexCast = "arith.index_cast" { operands: [src: One], results: [out: One], traits: [ELEMENTWISE] }
    CmpI = "arith.cmpi" {
        operands: [lhs: One, rhs: One],
        results: [out: One],
        attrs: [predicate: IntPredicate = "predicate"],
        traits: [ELEMENTWISE],
    }
    CmpF = "arith.cmpf" {
        operands: [lhs: One, rhs: One],
        results: [out: One],
        attrs: [predicate: FloatPredicate = "predicate"],
        traits: [ELEMENTWISE],
    }
    /// The condition may be one scalar for whole tensors.
    Select = "arith.select" {
        operands: [condition: One, if_true: One, if_false: One],
        results: [out: One],
        traits: [ELEMENTWISE],
    }
}
