use warploom_dialect::FloatKind;
use warploom_dialect::number::encode;
use warploom_dialect::ops::Rounding;
use warploom_emulator::sim::{self, SimOptions};

use super::{Kernel, random, to_bytes};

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

#[test]
fn atomic_loads_and_stores_move_each_type() {
    for (element, size) in [("i8", "512"), ("f16", "16"), ("i32", "16"), ("f32", "512"), ("i64", "256")] {
        let (values, pointers) = (format!("tensor<{size}x{element}>"), format!("tensor<{size}x!tt.ptr<{element}>>"));
        let kernel = operands(element, size).then(&format!(
            "%old = tt.atomic_load acquire, gpu, %x_ptrs, %m : ({pointers}, tensor<{size}xi1>) -> {values}
             tt.atomic_store release, sys, %x_ptrs, %v, %m : {pointers}
             %first = tt.atomic_load relaxed, cta, %v_base : (!tt.ptr<{element}>) -> {element}
             tt.atomic_store relaxed, gpu, %x_base, %first : !tt.ptr<{element}>"
        ));
        let ptx = kernel.store("old", size, element).check(90, 2).ptx;
        assert!(ptx.contains("ld.acquire.gpu.global") && ptx.contains("st.release.sys.global"));
    }
}

/// The first program can only go on after the second, and must then see all that the second wrote.
#[test]
fn a_poll_waits_for_another_program() {
    let kernel = Kernel::default().buffer("flag", "1", "i32", [0]).buffer("data", "256", "i32", [0; 256]);
    let kernel = kernel.buffer("copy", "256", "i32", [0; 256]).then(
        "%one = arith.constant 1 : i32
         %program = tt.get_program_id x : i32
         %is_second = arith.cmpi eq, %program, %one : i32
         scf.if %is_second {
           tt.store %data_ptrs, %data_at : tensor<256x!tt.ptr<i32>>
           tt.atomic_store release, gpu, %flag_base, %one : !tt.ptr<i32>
         } else {
           %done = tt.atomic_poll acquire, gpu, %flag_base, %one : !tt.ptr<i32>, i32 -> i1
           %mask = tt.splat %done : i1 -> tensor<256xi1>
           %seen = tt.load %data_ptrs, %mask : tensor<256x!tt.ptr<i32>>
           tt.store %copy_ptrs, %seen : tensor<256x!tt.ptr<i32>>
         }",
    );
    let lowered = kernel.compile(90, 4).unwrap();
    let outcome = kernel.launch(|args| {
        sim::run(&lowered.ptx, &lowered.launch, [2, 1, 1], args, &SimOptions::default()).map(|report| report.printed)
    });
    assert_eq!(outcome.unwrap().buffers[2], to_bytes("i32", 0..256));
}

#[test]
fn a_poll_of_a_tensor_succeeds_where_memory_holds_it() {
    let poll = |timeout| {
        let types = "tensor<256x!tt.ptr<i16>>, tensor<256xi16> -> tensor<256xi1>";
        let kernel = Kernel::default().load("x", "256", "i16", random(1)).then("%ns = arith.constant 5 : i64");
        kernel
            .then(&format!("%met = tt.atomic_poll relaxed, gpu, %x_ptrs, %x {timeout} : {types}"))
            .store("met", "256", "i1")
    };
    poll("").check(80, 2);
    assert!(poll("timeout %ns").compile(90, 4).unwrap_err().message.contains("with a timeout"));
}
