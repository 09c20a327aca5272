//! MLIR's `math` dialect.

use super::*;

ops! {
    $ math_ops;

    AbsF = "math.absf" { operands: [src: One], results: [out: One], traits: [ELEMENTWISE] }
    AbsI = "math.absi" { operands: [src: One], results: [out: One], traits: [ELEMENTWISE] }
    Ceil = "math.ceil" { operands: [src: One], results: [out: One], traits: [ELEMENTWISE] }
    Floor = "math.floor" { operands: [src: One], results: [out: One], traits: [ELEMENTWISE] }
    Exp = "math.exp" { operands: [src: One], results: [out: One], traits: [ELEMENTWISE] }
    Exp2 = "math.exp2" { operands: [src: One], results: [out: One], traits: [ELEMENTWISE] }
    Log = "math.log" { operands: [src: One], results: [out: One], traits: [ELEMENTWISE] }
    Log2 = "math.log2" { operands: [src: One], results: [out: One], traits: [ELEMENTWISE] }
    Sin = "math.sin" { operands: [src: One], results: [out: One], traits: [ELEMENTWISE] }
    Cos = "math.cos" { operands: [src: One], results: [out: One], traits: [ELEMENTWISE] }
    Sqrt = "math.sqrt" { operands: [src: One], results: [out: One], traits: [ELEMENTWISE] }
    Rsqrt = "math.rsqrt" { operands: [src: One], results: [out: One], traits: [ELEMENTWISE] }
    Erf = "math.erf" { operands: [src: One], results: [out: One], traits: [ELEMENTWISE] }
    Tanh = "math.tanh" { operands: [src: One], results: [out: One], traits: [ELEMENTWISE] }
    Fma = "math.fma" { operands: [a: One, b: One, c: One], results: [out: One], traits: [ELEMENTWISE] }
}
