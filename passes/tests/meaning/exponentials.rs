//! The two exponentials of an online softmax keep every bit when they share one.

use warploom_passes::driver::registry::Pass;

use super::{assert_same, parse, text, transformed};

const NUMBERS: [f32; 12] =
    [0.0, -0.0, 1.0, -1.5, 0.1, 88.0, -100.0, f32::MAX, f32::MIN, f32::INFINITY, f32::NEG_INFINITY, f32::NAN];

/// Prints the exponentials of `%a` and `%b` less the `%m` that `maximum` defines.
fn kernel(maximum: &str, exponential: &str) -> String {
    let [x, y] = ["%x_less", "%y_less"].map(|operand| exponential.replace("OPERAND", operand));
    let text = format!(
        "tt.func public @kernel(%p: !tt.ptr<f32>, %q: !tt.ptr<f32>) {{
        %range = tt.make_range {{start = 0 : i32, end = 256 : i32}} : tensor<256xi32>
        %ps = tt.splat %p : !tt.ptr<f32> -> PTRS
        %qs = tt.splat %q : !tt.ptr<f32> -> PTRS
        %at_a = tt.addptr %ps, %range : PTRS, tensor<256xi32>
        %at_b = tt.addptr %qs, %range : PTRS, tensor<256xi32>
        %a = tt.load %at_a : PTRS
        %b = tt.load %at_b : PTRS
        {maximum}
        %y_less = arith.subf %b, %m : FLOATS
        %y = {y}
        %x_less = arith.subf %a, %m : FLOATS
        %x = {x}
        tt.print \"\" {{hex = true, isSigned = array<i32: 0, 0>}} : %x, %y : FLOATS, FLOATS
        tt.return
    }}"
    );
    let types = [("FLOATS", "tensor<256xf32>"), ("BOOLS", "tensor<256xi1>"), ("PTRS", "tensor<256x!tt.ptr<f32>>")];
    types.into_iter().fold(text, |text, (name, ty)| text.replace(name, ty))
}

#[test]
fn exponentials_are_shared_only_around_a_maximum() {
    let chosen = |comparison: &str| {
        format!("%c = arith.cmpf {comparison} : FLOATS\n%m = arith.select %c, %a, %b : BOOLS, FLOATS")
    };
    let keeping_nan = |test: &str| {
        format!(
            "%greater = arith.cmpf ogt, %a, %b : FLOATS
            %nan = arith.cmpf {test} : FLOATS
            %c = arith.ori %greater, %nan : BOOLS
            %m = arith.select %c, %a, %b : BOOLS, FLOATS"
        )
    };
    let cases = [
        ("%m = arith.maxnumf %a, %b : FLOATS".into(), 1),
        ("%m = arith.maximumf %b, %a : FLOATS".into(), 1),
        ("%m = arith.minnumf %a, %b : FLOATS".into(), 2),
        (chosen("oge, %a, %b"), 1),
        (chosen("ult, %b, %a"), 1),
        (chosen("olt, %a, %b"), 2),
        (keeping_nan("une, %a, %a"), 1),
        (keeping_nan("une, %a, %b"), 2),
    ];
    let call = "tt.extern_elementwise OPERAND {libname = \"\", libpath = \"\", pure = true, symbol = \"__nv_expf\"}";
    let exponentials =
        [("math.exp", "math.exp OPERAND : FLOATS".into()), ("__nv_expf", format!("{call} : (FLOATS) -> FLOATS"))];
    let buffers = [1, NUMBERS.len()].map(|period| -> Vec<u8> {
        (0..256).flat_map(|index| NUMBERS[index / period % NUMBERS.len()].to_le_bytes()).collect()
    });
    for (maximum, count) in cases {
        for (name, exponential) in &exponentials {
            let ir = parse(&kernel(&maximum, exponential));
            let shared = transformed(&ir, &[Pass::ShareExponentials]);
            assert_eq!(text(&shared).matches(name).count(), count, "{maximum}");
            assert_same(&ir, &shared, &buffers, &[]);
        }
    }
}
