//! MLIR's `arith` dialect. Integers are signless: the op says how to read them.

use super::*;

const WRAPPING_BINARY: &str = "{lhs}, {rhs}{? overflow{overflow}} {attrs} : {out.ty}";
const FLOAT_BINARY: &str = "{lhs}, {rhs}{? fastmath{fast_math}} {attrs} : {out.ty}";
const CAST: &str = "{src} {attrs} : {src.ty} to {out.ty}";
const FLOAT_CAST: &str = "{src}{? fastmath{fast_math}} {attrs} : {src.ty} to {out.ty}";

ops! {
    $ arith_ops;

    Constant = "arith.constant" {
        results: [out: One],
        attrs: [value: Attr = "value"],
        custom: CONSTANT,
        verify: elementwise::constant,
        traits: [],
    }
    AddI = "arith.addi", MulI = "arith.muli" {
        operands: [lhs: One, rhs: One],
        results: [out: One],
        options: [overflow: Overflow = "overflowFlags"],
        types: [out: IntsOrIndex, lhs: Same(out), rhs: Same(out)],
        syntax: WRAPPING_BINARY,
        traits: [ELEMENTWISE, COMMUTATIVE],
    }
    SubI = "arith.subi", ShlI = "arith.shli" {
        operands: [lhs: One, rhs: One],
        results: [out: One],
        options: [overflow: Overflow = "overflowFlags"],
        types: [out: IntsOrIndex, lhs: Same(out), rhs: Same(out)],
        syntax: WRAPPING_BINARY,
        traits: [ELEMENTWISE],
    }
    AndI = "arith.andi", OrI = "arith.ori", XorI = "arith.xori", MinSI = "arith.minsi", MinUI = "arith.minui",
    MaxSI = "arith.maxsi", MaxUI = "arith.maxui" {
        operands: [lhs: One, rhs: One],
        results: [out: One],
        types: [out: IntsOrIndex, lhs: Same(out), rhs: Same(out)],
        syntax: BINARY,
        traits: [ELEMENTWISE, COMMUTATIVE],
    }
    DivSI = "arith.divsi", DivUI = "arith.divui", CeilDivSI = "arith.ceildivsi", CeilDivUI = "arith.ceildivui",
    FloorDivSI = "arith.floordivsi", RemSI = "arith.remsi", RemUI = "arith.remui", ShrSI = "arith.shrsi",
    ShrUI = "arith.shrui" {
        operands: [lhs: One, rhs: One],
        results: [out: One],
        types: [out: IntsOrIndex, lhs: Same(out), rhs: Same(out)],
        syntax: BINARY,
        traits: [ELEMENTWISE],
    }
    /// Both halves of the full product.
    MulSIExtended = "arith.mulsi_extended", MulUIExtended = "arith.mului_extended" {
        operands: [lhs: One, rhs: One],
        results: [low: One, high: One],
        types: [low: Ints, high: Same(low), lhs: Same(low), rhs: Same(low)],
        syntax: "{lhs}, {rhs} {attrs} : {low.ty}",
        names: ["low", "high"],
        traits: [ELEMENTWISE, COMMUTATIVE],
    }
    AddF = "arith.addf", MulF = "arith.mulf", MinNumF = "arith.minnumf", MaxNumF = "arith.maxnumf",
    MinimumF = "arith.minimumf", MaximumF = "arith.maximumf" {
        operands: [lhs: One, rhs: One],
        results: [out: One],
        options: [fast_math: FastMath = "fastmath"],
        types: [out: Floats, lhs: Same(out), rhs: Same(out)],
        syntax: FLOAT_BINARY,
        traits: [ELEMENTWISE, COMMUTATIVE],
    }
    SubF = "arith.subf", DivF = "arith.divf", RemF = "arith.remf" {
        operands: [lhs: One, rhs: One],
        results: [out: One],
        options: [fast_math: FastMath = "fastmath"],
        types: [out: Floats, lhs: Same(out), rhs: Same(out)],
        syntax: FLOAT_BINARY,
        traits: [ELEMENTWISE],
    }
    NegF = "arith.negf" {
        operands: [src: One],
        results: [out: One],
        options: [fast_math: FastMath = "fastmath"],
        types: [out: Floats, src: Same(out)],
        syntax: FLOAT_UNARY,
        traits: [ELEMENTWISE],
    }
    ExtSI = "arith.extsi", ExtUI = "arith.extui" {
        operands: [src: One],
        results: [out: One],
        types: [src: Ints, out: Ints, out: ShapedLike(src)],
        syntax: CAST,
        verify: elementwise::widens,
        traits: [ELEMENTWISE],
    }
    TruncI = "arith.trunci" {
        operands: [src: One],
        results: [out: One],
        options: [overflow: Overflow = "overflowFlags"],
        types: [src: Ints, out: Ints, out: ShapedLike(src)],
        syntax: "{src}{? overflow{overflow}} {attrs} : {src.ty} to {out.ty}",
        verify: elementwise::narrows,
        traits: [ELEMENTWISE],
    }
    ExtF = "arith.extf" {
        operands: [src: One],
        results: [out: One],
        options: [fast_math: Option<FastMath> = "fastmath"],
        types: [src: Floats, out: Floats, out: ShapedLike(src)],
        syntax: FLOAT_CAST,
        verify: elementwise::widens,
        traits: [ELEMENTWISE],
    }
    TruncF = "arith.truncf" {
        operands: [src: One],
        results: [out: One],
        options: [fast_math: Option<FastMath> = "fastmath"],
        types: [src: Floats, out: Floats, out: ShapedLike(src)],
        syntax: FLOAT_CAST,
        verify: elementwise::narrows,
        traits: [ELEMENTWISE],
    }
    SIToFP = "arith.sitofp", UIToFP = "arith.uitofp" {
        operands: [src: One],
        results: [out: One],
        types: [src: Ints, out: Floats, out: ShapedLike(src)],
        syntax: CAST,
        traits: [ELEMENTWISE],
    }
    FPToSI = "arith.fptosi", FPToUI = "arith.fptoui" {
        operands: [src: One],
        results: [out: One],
        types: [src: Floats, out: Ints, out: ShapedLike(src)],
        syntax: CAST,
        traits: [ELEMENTWISE],
    }
    ArithBitcast = "arith.bitcast" {
        operands: [src: One],
        results: [out: One],
        types: [src: Numbers, out: Numbers, out: ShapedLike(src)],
        syntax: CAST,
        verify: elementwise::keeps_width,
        traits: [ELEMENTWISE],
    }
    IndexCast = "arith.index_cast" {
        operands: [src: One],
        results: [out: One],
        types: [src: IntsOrIndex, out: IntsOrIndex, out: ShapedLike(src)],
        syntax: CAST,
        verify: elementwise::index_cast,
        traits: [ELEMENTWISE],
    }
    CmpI = "arith.cmpi" {
        operands: [lhs: One, rhs: One],
        results: [out: One],
        attrs: [predicate: IntPredicate = "predicate"],
        types: [lhs: IntsOrIndex, rhs: Same(lhs), out: BoolsLike(lhs)],
        syntax: "{predicate}, {lhs}, {rhs} {attrs} : {lhs.ty}",
        traits: [ELEMENTWISE],
    }
    CmpF = "arith.cmpf" {
        operands: [lhs: One, rhs: One],
        results: [out: One],
        attrs: [predicate: FloatPredicate = "predicate"],
        options: [fast_math: FastMath = "fastmath"],
        types: [lhs: Floats, rhs: Same(lhs), out: BoolsLike(lhs)],
        syntax: "{predicate}, {lhs}, {rhs}{? fastmath{fast_math}} {attrs} : {lhs.ty}",
        traits: [ELEMENTWISE],
    }
    /// The condition may be one scalar for whole tensors.
    Select = "arith.select" {
        operands: [condition: One, if_true: One, if_false: One],
        results: [out: One],
        types: [condition: Bools, if_true: Same(out), if_false: Same(out)],
        custom: SELECT,
        verify: elementwise::select,
        traits: [ELEMENTWISE],
    }
}
