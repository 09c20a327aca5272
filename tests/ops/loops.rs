use super::{Kernel, random};

/// Counts a loop's trips, and swaps two carried tensors on each.
fn counted(lower: i32, upper: i32, step: i32) -> Kernel {
    Kernel::default()
        .load("a", "128", "i32", random(1))
        .load("b", "128", "i32", random(2))
        .then(&format!(
            "%lower = arith.constant {lower} : i32
             %upper = arith.constant {upper} : i32
             %step = arith.constant {step} : i32
             %one = arith.constant dense<1> : tensor<128xi32>
             %x, %y = scf.for %i = %lower to %upper step %step iter_args(%p = %a, %q = %b)
                 -> (tensor<128xi32>, tensor<128xi32>) : i32 {{
               %next = arith.addi %q, %one : tensor<128xi32>
               scf.yield %next, %p : tensor<128xi32>, tensor<128xi32>
             }}"
        ))
        .store("x", "128", "i32")
        .store("y", "128", "i32")
}

#[test]
fn a_loop_runs_as_often_as_its_bounds_say() {
    for (lower, upper, step) in [(0, 0, 1), (5, 2, 3), (0, 1, 64), (-7, 8, 5), (0, 3, 1)] {
        counted(lower, upper, step).check(80, 4);
    }
}

#[test]
fn a_counter_does_not_wrap_past_its_bound() {
    for (lower, upper, step) in
        [(0, i32::MAX, (1 << 30) + 1), (i32::MIN, i32::MAX, i32::MAX), (i32::MAX - 9, i32::MAX, 4)]
    {
        counted(lower, upper, step).check(80, 4);
    }
}
