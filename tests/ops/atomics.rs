use warploom_dialect::FloatKind;
use warploom_dialect::number::encode;
use warploom_dialect::ops::Rounding;

use super::{Kernel, random};

fn update(kind: &str, element: &str, size: &str, pointers: &str) -> String {
    let types = format!("tensor<{size}x!tt.ptr<{element}>>, tensor<{size}x{element}>, tensor<{size}xi1>");
    format!("%old = tt.atomic_rmw {kind}, relaxed, gpu, {pointers}, %v, %m : ({types}) -> tensor<{size}x{element}>")
}

/// Floats are small integers, whose sums do not depend on the order.
fn operands(element: &str, size: &str) -> Kernel {
    let values = |seed| {
        let small = |bits: u64| encode(FloatKind::BF16, (bits % 7) as f64 - 3.0, Rounding::NearestEven);
        random(seed).map(move |bits| if element == "bf16" { small(bits) } else { bits })
    };
    let kernel = Kernel::default().buffer("x", size, element, values(1)).load("v", size, element, values(2));
    kernel.load("m", size, "i1", random(3).map(|bits| u64::from(bits % 4 > 0)))
}

fn narrow_updates() -> impl Iterator<Item = (&'static str, &'static str, u32)> {
    let kinds = ["and", "or", "xor", "add", "max", "min", "umax", "umin", "exch"];
    let integers = kinds.into_iter().flat_map(|kind| [(kind, "i8", 90), (kind, "i16", 75)]);
    integers.chain([("fadd", "bf16", 75), ("fadd", "bf16", 80), ("exch", "f16", 80)])
}

#[test]
fn narrow_atomics_return_the_old_elements() {
    for ((kind, element, capability), size) in narrow_updates().flat_map(|case| [(case, "16"), (case, "512")]) {
        let kernel = operands(element, size).then(&update(kind, element, size, "%x_ptrs"));
        kernel.store("old", size, element).check(capability, 2);
    }
}

#[test]
fn narrow_atomics_lose_no_update_under_contention() {
    for (kind, element, capability) in narrow_updates().filter(|case| case.0 != "exch") {
        let kernel = operands(element, "128").load("i", "128", "i32", random(4).map(|bits| bits % 5));
        let pointers = format!("%p = tt.addptr %x_bases, %i : tensor<128x!tt.ptr<{element}>>, tensor<128xi32>");
        kernel.then(&pointers).then(&update(kind, element, "128", "%p")).check(capability, 4);
    }
}

#[test]
fn a_descriptor_keeps_the_extreme_of_floats() {
    // Clearing a bit of the exponent leaves no NaN.
    let finite = |seed| random(seed).map(|bits| bits & 0xbfff);
    for (kind, element) in [("min", "f16"), ("max", "f16"), ("max", "bf16")] {
        let kernel = Kernel::default().load("x", "128", element, finite(1)).buffer("y", "128", element, finite(2)).then(&format!(
            "%size = arith.constant 100 : i32
             %zero = arith.constant 0 : i32
             %one = arith.constant 1 : i64
             %desc = tt.make_tensor_descriptor %y_base, [%size], [%one] : <{element}>, <tensor<128x{element}>>
             tt.descriptor_reduce {kind}, %desc[%zero], %x : !tt.tensordesc<tensor<128x{element}>>, tensor<128x{element}>"
        ));
        kernel.check(90, 4);
    }
}
