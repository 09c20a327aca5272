//! Formulas that branch around a rare range, or loop. The simulator must give the bits that the formula gives in the
//! interpreter, where each is a plain select.

use warploom_dialect::verify;
use warploom_emulator::interp;
use warploom_passes::legalize::expand_math;

use super::{Kernel, random};

/// Mostly small numbers, so that some threads take no rare branch. One in eight is any bits.
fn mixed(element: &str, seed: u64) -> impl Iterator<Item = u64> {
    random(seed).zip(random(seed + 100)).map(move |(choice, bits)| {
        let small = (bits >> 40) as f32 / 4e6;
        match (choice % 8, element) {
            (0, _) => bits,
            (_, "f32") => small.to_bits().into(),
            _ => f64::from(small).to_bits(),
        }
    })
}

fn call(result: &str, symbol: &str, args: &[(&str, &str)], element: &str) -> String {
    let (names, types): (Vec<_>, Vec<_>) = args.iter().map(|(name, ty)| (*name, format!("tensor<4x256x{ty}>"))).unzip();
    let symbol = format!("__nv_{symbol}{}", if element == "f32" { "f" } else { "" });
    format!(
        r#"%{result} = tt.extern_elementwise {} {{libname = "", libpath = "", pure = true, symbol = "{symbol}"}}
             : ({}) -> tensor<4x256x{element}>"#,
        names.join(", "),
        types.join(", ")
    )
}

#[track_caller]
fn check_against_the_formula(kernel: &Kernel, element: &str) {
    let mut ir = kernel.ir();
    expand_math::run(&mut ir).unwrap();
    let wanted = kernel.launch(|args| interp::run(verify(&ir)?, [1; 3], args).map(|()| String::new())).unwrap();
    let values = |bytes: &[u8]| -> Vec<Option<u64>> {
        let decode = |bytes: &[u8]| match element {
            "f32" => f32::from_le_bytes(bytes.try_into().unwrap()).into(),
            _ => f64::from_le_bytes(bytes.try_into().unwrap()),
        };
        let decoded = bytes.chunks(super::bytes_of(element)).map(decode);
        decoded.map(|value| (!value.is_nan()).then_some(value.to_bits())).collect()
    };
    for (capability, num_warps) in [(75, 4), (90, 2)] {
        let got = kernel.simulate(&kernel.compile(capability, num_warps).unwrap()).unwrap();
        let agree = got.buffers.iter().zip(&wanted.buffers).all(|(got, wanted)| values(got) == values(wanted));
        assert!(agree, "differs on sm_{capability}:\n{}", kernel.body);
    }
}

#[test]
fn threads_that_branch_and_threads_that_do_not_get_the_formulas_values() {
    for ty in ["f32", "f64"] {
        let operands = Kernel::default().load("x", "4x256", ty, mixed(ty, 1)).load("y", "4x256", ty, mixed(ty, 2));
        for (symbol, arity) in [("tan", 1), ("exp", 1), ("erfinv", 1), ("y1", 1), ("pow", 2), ("remainder", 2)] {
            let body = call("z", symbol, &[("%x", ty), ("%y", ty)][..arity], ty);
            check_against_the_formula(&operands.clone().then(&body).store("z", "4x256", ty), ty);
        }
    }
}

#[test]
fn a_sine_and_a_cosine_of_a_broadcast_value_share_a_branch_in_a_loop() {
    let kernel = Kernel::default().load("row", "1x256", "f32", mixed("f32", 3)).then(
        "%x = tt.broadcast %row : tensor<1x256xf32> -> tensor<4x256xf32>
         %zero = arith.constant 0 : i32
         %one = arith.constant 1 : i32
         %three = arith.constant 3 : i32
         %z = scf.for %i = %zero to %three step %one iter_args(%angle = %x) -> (tensor<4x256xf32>) : i32 {
           %sine = math.sin %angle : tensor<4x256xf32>
           %cosine = math.cos %angle : tensor<4x256xf32>
           %next = math.fma %angle, %sine, %cosine : tensor<4x256xf32>
           scf.yield %next : tensor<4x256xf32>
         }
         %first = math.sin %x : tensor<4x256xf32>",
    );
    check_against_the_formula(&kernel.store("z", "4x256", "f32").store("first", "4x256", "f32"), "f32");
}

#[test]
fn elements_of_different_orders_leave_their_loop_at_different_counts() {
    let orders = random(4).map(|bits| bits % 7);
    let operands = Kernel::default().load("n", "4x256", "i32", orders).load("x", "4x256", "f32", mixed("f32", 5));
    for symbol in ["jn", "yn"] {
        let body = call("z", symbol, &[("%n", "i32"), ("%x", "f32")], "f32");
        check_against_the_formula(&operands.clone().then(&body).store("z", "4x256", "f32"), "f32");
    }
}
