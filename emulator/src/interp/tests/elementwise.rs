use super::{assert_fails, check};

#[test]
fn integer_division_rounds_each_way() {
    check(
        "let %a = [7, -7, 7, -7] : tensor<4xi8>
        let %b = [2, 2, -2, -2] : tensor<4xi8>
        expect arith.divsi %a, %b : tensor<4xi8> => [3, -3, -3, 3] : tensor<4xi8>
        expect arith.remsi %a, %b : tensor<4xi8> => [1, -1, 1, -1] : tensor<4xi8>
        expect arith.floordivsi %a, %b : tensor<4xi8> => [3, -4, -4, 3] : tensor<4xi8>
        expect arith.ceildivsi %a, %b : tensor<4xi8> => [4, -3, -3, 4] : tensor<4xi8>
        expect arith.divui %a, %b : tensor<4xi8> => [3, 124, 0, 0] : tensor<4xi8>
        expect arith.remui %a, %b : tensor<4xi8> => [1, 1, 7, -7] : tensor<4xi8>
        expect arith.ceildivui %a, %b : tensor<4xi8> => [4, 125, 1, 1] : tensor<4xi8>",
    );
}

#[test]
fn what_mlir_leaves_undefined_has_a_value() {
    check(
        "let %a = [5, -9223372036854775808] : tensor<2xi64>
        let %b = [0, -1] : tensor<2xi64>
        expect arith.divsi %a, %b : tensor<2xi64> => [-1, -9223372036854775808] : tensor<2xi64>
        expect arith.remsi %a, %b : tensor<2xi64> => [-1, 0] : tensor<2xi64>
        expect arith.divui %a, %b : tensor<2xi64> => [-1, 0] : tensor<2xi64>
        let %x = -2 : tensor<4xi16>
        let %n = [1, 16, 64, -1] : tensor<4xi16>
        expect arith.shli %x, %n : tensor<4xi16> => [-4, 0, 0, 0] : tensor<4xi16>
        expect arith.shrui %x, %n : tensor<4xi16> => [32767, 0, 0, 0] : tensor<4xi16>
        expect arith.shrsi %x, %n : tensor<4xi16> => -1 : tensor<4xi16>
        let %f = [-2.9, 300.0, -300.0, 0x7FC00000] : tensor<4xf32>
        expect arith.fptosi %f : tensor<4xf32> to tensor<4xi8> => [-2, 127, -128, 0] : tensor<4xi8>
        expect arith.fptoui %f : tensor<4xf32> to tensor<4xi8> => [0, -1, 0, 0] : tensor<4xi8>",
    );
}

#[test]
fn the_op_says_whether_an_integer_is_signed() {
    check(
        "let %a = [-1, 100] : tensor<2xi8>
        let %b = [2, 100] : tensor<2xi8>
        expect arith.addi %a, %b : tensor<2xi8> => [1, -56] : tensor<2xi8>
        expect arith.subi %a, %b : tensor<2xi8> => [-3, 0] : tensor<2xi8>
        expect arith.muli %a, %b : tensor<2xi8> => [-2, 16] : tensor<2xi8>
        expect arith.xori %a, %b : tensor<2xi8> => [-3, 0] : tensor<2xi8>
        expect arith.minsi %a, %b : tensor<2xi8> => [-1, 100] : tensor<2xi8>
        expect arith.minui %a, %b : tensor<2xi8> => [2, 100] : tensor<2xi8>
        expect arith.maxsi %a, %b : tensor<2xi8> => [2, 100] : tensor<2xi8>
        expect arith.maxui %a, %b : tensor<2xi8> => [-1, 100] : tensor<2xi8>
        expect math.absi %a : tensor<2xi8> => [1, 100] : tensor<2xi8>
        expect arith.cmpi slt, %a, %b : tensor<2xi8> => [true, false] : tensor<2xi1>
        expect arith.cmpi ule, %a, %b : tensor<2xi8> => [false, true] : tensor<2xi1>
        expect arith.extsi %a : tensor<2xi8> to tensor<2xi32> => [-1, 100] : tensor<2xi32>
        expect arith.extui %a : tensor<2xi8> to tensor<2xi32> => [255, 100] : tensor<2xi32>
        expect arith.sitofp %a : tensor<2xi8> to tensor<2xf16> => [-1.0, 100.0] : tensor<2xf16>
        expect arith.uitofp %a : tensor<2xi8> to tensor<2xf16> => [255.0, 100.0] : tensor<2xf16>
        expect arith.extsi %true : i1 to i32 => -1 : i32
        let %ones = -1 : i64
        expect tt.mulhiui %ones, %ones : i64 => -2 : i64",
    );
}

/// Each exact result lies just beside a tie, on which rounding to `f64` first would land.
#[test]
fn results_are_rounded_once() {
    check(
        "let %n = 1152921573326323713 : i64
        expect arith.sitofp %n : i64 to f32 => 0x5D800001 : f32
        let %a = 0x3F800800 : f32
        let %tiny = 0x00800000 : f32
        expect math.fma %a, %a, %tiny : f32 => 0x3F801001 : f32
        let %wide = 0x3FF0020000000001 : f64
        expect arith.truncf %wide : f64 to f16 => 0x3C01 : f16",
    );
}

#[test]
fn nan_and_signed_zero() {
    check(
        "let %a = [0x7FFF, 0x8000, 1.0, 3.0] : tensor<4xf16>
        let %b = [2.0, 0.0, 0x7FFF, 2.0] : tensor<4xf16>
        expect arith.minnumf %a, %b : tensor<4xf16> => [2.0, 0x8000, 1.0, 2.0] : tensor<4xf16>
        expect arith.maxnumf %a, %b : tensor<4xf16> => [2.0, 0.0, 1.0, 3.0] : tensor<4xf16>
        expect arith.minimumf %a, %b : tensor<4xf16> => [0x7FFF, 0x8000, 0x7FFF, 2.0] : tensor<4xf16>
        expect arith.maximumf %a, %b : tensor<4xf16> => [0x7FFF, 0.0, 0x7FFF, 3.0] : tensor<4xf16>
        expect arith.cmpf one, %a, %b : tensor<4xf16> => [false, false, false, true] : tensor<4xi1>
        expect arith.cmpf ule, %a, %b : tensor<4xf16> => [true, true, true, false] : tensor<4xi1>
        expect arith.negf %a : tensor<4xf16> => [0xFFFF, 0.0, -1.0, -3.0] : tensor<4xf16>
        expect math.absf %a : tensor<4xf16> => [0x7FFF, 0.0, 1.0, 3.0] : tensor<4xf16>
        let %low = 0.5 : tensor<4xf16>
        let %high = 2.0 : tensor<4xf16>
        expect tt.clampf %a, %low, %high, propagateNan = none : tensor<4xf16> => [0.5, 0.5, 1.0, 2.0] : tensor<4xf16>
        expect tt.clampf %a, %low, %high, propagateNan = all : tensor<4xf16> => [0x7FFF, 0.5, 1.0, 2.0] : tensor<4xf16>",
    );
}

#[test]
fn narrowing_follows_its_rounding() {
    check(
        "let %a = [1.2, -1000.0] : tensor<2xf32>
        expect tt.fp_to_fp %a, rounding = rtne : tensor<2xf32> -> tensor<2xf8E4M3FN> => [0x3A, 0xFE] : tensor<2xf8E4M3FN>
        expect tt.fp_to_fp %a, rounding = rtz : tensor<2xf32> -> tensor<2xf8E5M2> => [0x3C, 0xE3] : tensor<2xf8E5M2>",
    );
}

/// The values are NumPy's, and those of Python's `math.erf`.
#[test]
fn math_functions() {
    check(
        "let %x = 0.75 : f32
        let %y = -7.0 : f32
        expect math.exp %x : f32 => 2.117000016612675 : f32
        expect math.exp2 %x : f32 => 1.681792830507429 : f32
        expect math.log %x : f32 => -0.2876820724517809 : f32
        expect math.log2 %x : f32 => -0.4150374992788438 : f32
        expect math.sin %x : f32 => 0.6816387600233341 : f32
        expect math.cos %x : f32 => 0.7316888688738209 : f32
        expect math.sqrt %x : f32 => 0.8660254037844386 : f32
        expect math.rsqrt %x : f32 => 1.1547005383792517 : f32
        expect math.erf %x : f32 => 0.7111556336535151 : f32
        expect math.tanh %x : f32 => 0.6351489523872873 : f32
        expect math.floor %x : f32 => 0.0 : f32
        expect math.ceil %x : f32 => 1.0 : f32
        expect arith.remf %y, %x : f32 => -0.25 : f32",
    );
}

fn libdevice(symbol: &str, operands: &str, types: &str) -> String {
    let attrs = format!("libname = \"\", libpath = \"\", pure = true, symbol = \"{symbol}\"");
    format!("tt.extern_elementwise {operands} {{{attrs}}} : {types}")
}

#[test]
fn libdevice_calls() {
    for (symbol, operands, types, expected) in [
        ("__nv_rintf", "%x", "(f32) -> f32", "-2.0 : f32"),
        ("__nv_roundf", "%x", "(f32) -> f32", "-3.0 : f32"),
        ("__nv_llroundf", "%x", "(f32) -> i64", "-3 : i64"),
        ("__nv_signbitf", "%x", "(f32) -> i32", "1 : i32"),
        ("__nv_isinfd", "%y", "(f64) -> i32", "0 : i32"),
        ("__nv_powif", "%x, %c2", "(f32, i32) -> f32", "6.25 : f32"),
        ("__nv_pow", "%y, %y", "(f64, f64) -> f64", "27.0 : f64"),
        ("__nv_clz", "%c4", "(i32) -> i32", "29 : i32"),
        ("__nv_ffs", "%c4", "(i32) -> i32", "3 : i32"),
    ] {
        let call = libdevice(symbol, operands, types);
        check(&format!("let %x = -2.5 : f32\nlet %y = 3.0 : f64\nexpect {call} => {expected}"));
    }
    let call = |symbol| format!("%r = {}", libdevice(symbol, "%c1", "(i32) -> f32"));
    assert_fails(&call("__nv_unknownf"), "extern_elementwise", "`__nv_unknownf` is not supported");
    assert_fails(&call("__nv_expf"), "extern_elementwise", "`__nv_expf` takes (f32) and gives f32");
}

#[test]
fn only_tf32_rounding_runs_as_assembly() {
    let asm = |text| {
        let attrs = "constraints = \"=r,r\", packed_element = 1 : i32, pure = true";
        format!(
            "let %x = [0x3F801000, 0xBF800FFF] : tensor<2xf32>
            %r = tt.elementwise_inline_asm \"{text}\" {{{attrs}}} %x : tensor<2xf32> -> tensor<2xf32>
            expect %r = [0x3F802000, -1.0] : tensor<2xf32>"
        )
    };
    check(&asm("cvt.rna.tf32.f32 $0, $1;"));
    assert_fails(&asm("ex2.approx.f32 $0, $1;"), "inline_asm", "does not run inline assembly");
}
