//! MLIR's `math` dialect.

use super::*;

ops! {
    $ math_ops;

    AbsF = "math.absf", Ceil = "math.ceil", Floor = "math.floor", Exp = "math.exp", Exp2 = "math.exp2",
    Log = "math.log", Log2 = "math.log2", Sin = "math.sin", Cos = "math.cos", Sqrt = "math.sqrt", Rsqrt = "math.rsqrt",
    Erf = "math.erf", Tanh = "math.tanh", RoundEven = "math.roundeven", Trunc = "math.trunc" {
        operands: [src: One],
        results: [out: One],
        options: [fast_math: FastMath = "fastmath"],
        types: [out: Floats, src: Same(out)],
        syntax: FLOAT_UNARY,
        traits: [ELEMENTWISE],
    }
    AbsI = "math.absi" {
        operands: [src: One],
        results: [out: One],
        types: [out: Ints, src: Same(out)],
        syntax: UNARY,
        traits: [ELEMENTWISE],
    }
    Fma = "math.fma" {
        operands: [a: One, b: One, c: One],
        results: [out: One],
        options: [fast_math: FastMath = "fastmath"],
        types: [out: Floats, a: Same(out), b: Same(out), c: Same(out)],
        syntax: "{a}, {b}, {c}{? fastmath{fast_math}} {attrs} : {out.ty}",
        traits: [ELEMENTWISE],
    }
}
