//! Split dots against a product in `f64`.

use fastrand::Rng;
use warploom_passes::driver::registry::Pass;

use super::{execute, parse, transformed};

const SIZE: usize = 16;
const SCHEMES: [(&str, f64); 3] = [("tf32x3", 1e-6), ("bf16x3", 5e-5), ("bf16x6", 3e-7)];

type Matrix = [f32; SIZE * SIZE];

fn split_dot(precision: &str, operands: [Matrix; 3]) -> Vec<f32> {
    let load = |name| {
        format!(
            "%{name}s = tt.splat %{name} : !tt.ptr<f32> -> PTRS
            %{name}p = tt.addptr %{name}s, %places : PTRS, tensor<16x16xi32>
            %{name}v = tt.load %{name}p : PTRS\n"
        )
    };
    let source = format!(
        "tt.func public @kernel(%a: !tt.ptr<f32>, %b: !tt.ptr<f32>, %c: !tt.ptr<f32>, %d: !tt.ptr<f32>) {{
        %range = tt.make_range {{start = 0 : i32, end = 256 : i32}} : tensor<256xi32>
        %places = tt.reshape %range : tensor<256xi32> -> tensor<16x16xi32>
        {}
        %y = tt.dot %av, %bv, %cv, inputPrecision = {precision} : TILE * TILE -> TILE
        tt.store %dp, %y : PTRS
        tt.return
    }}",
        ["a", "b", "c", "d"].map(load).concat()
    );
    let ir = parse(&source.replace("PTRS", "tensor<16x16x!tt.ptr<f32>>").replace("TILE", "tensor<16x16xf32>"));
    let buffers = [0, 1, 2, 2].map(|index| operands[index].iter().flat_map(|x| x.to_le_bytes()).collect());
    let outcome = execute(&transformed(&ir, &[Pass::F32Dot, Pass::Canonicalize]), &buffers, &[]);
    outcome.buffers[3].as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect()
}

fn check(operands @ [a, b, c]: [Matrix; 3]) {
    for (precision, tolerance) in SCHEMES {
        for (place, &got) in split_dot(precision, operands).iter().enumerate() {
            let (row, column) = (place / SIZE, place % SIZE);
            let products = (0..SIZE).map(|k| f64::from(a[row * SIZE + k]) * f64::from(b[k * SIZE + column]));
            let terms = products.chain([c[place].into()]);
            let (exact, scale): (f64, f64) = (terms.clone().sum(), terms.map(f64::abs).sum());
            let agrees = match exact as f32 {
                rounded if rounded.is_nan() => got.is_nan(),
                rounded if rounded.is_infinite() => got == rounded,
                _ => (f64::from(got) - exact).abs() <= tolerance * scale,
            };
            assert!(agrees, "{precision} gives {got:e} for {exact:e} at ({row}, {column})");
        }
    }
}

fn random_operands() -> [Matrix; 3] {
    let mut rng = Rng::with_seed(1);
    [(); 3].map(|()| std::array::from_fn(|_| rng.f32() * 1.98 - 0.99))
}

#[test]
fn ordinary_values_keep_their_precision() {
    check(random_operands());
}

#[test]
fn special_values_come_out_as_in_an_ieee_dot() {
    let nans = [0x7f80_0001, 0x7fff_ffff, 0xffff_f000].map(f32::from_bits);
    let specials = [f32::INFINITY, f32::NEG_INFINITY, f32::MAX, f32::MIN, f32::from_bits(0x7f7f_f000)];
    for side in [0, 1] {
        let mut operands = random_operands();
        for (index, special) in specials.into_iter().chain(nans).enumerate() {
            operands[side][index * (SIZE + 1)] = special;
        }
        // A number with no rest, and a zero, meet the first infinity.
        let stride = if side == 0 { 1 } else { SIZE };
        (operands[1 - side][0], operands[1 - side][stride]) = (0.5, 0.0);
        check(operands);
    }
}
