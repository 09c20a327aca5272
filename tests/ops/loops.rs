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

/// Adds up the counter of a loop whose bounds are loaded. With `from_zero`, the lower one is known not to be negative.
fn with_loaded_bounds(lower: i32, upper: i32, step: i32, from_zero: bool) -> Kernel {
    let floor = if from_zero { 0 } else { i32::MIN };
    let kernel =
        Kernel::default().buffer("lower", "1", "i32", [lower as u64]).buffer("upper", "1", "i32", [upper as u64]);
    kernel.then(&format!(
        "%loaded = tt.load %lower_base : !tt.ptr<i32>
         %floor = arith.constant {floor} : i32
         %lower = arith.maxsi %loaded, %floor : i32
         %upper = tt.load %upper_base : !tt.ptr<i32>
         %step = arith.constant {step} : i32
         %sum = scf.for %i = %lower to %upper step %step iter_args(%before = %step) -> (i32) : i32 {{
           %trip = arith.divsi %i, %step : i32
           %mixed = arith.xori %before, %trip : i32
           %after = arith.addi %mixed, %i : i32
           scf.yield %after : i32
         }}
         tt.store %lower_base, %sum : !tt.ptr<i32>"
    ))
}

#[test]
fn a_loop_with_unknown_bounds_ends_at_the_ends_of_the_integers() {
    let (min, max) = (i32::MIN, i32::MAX);
    let ends = [(max - 9, max, 4), (max - 8, max, 4), (max - 3, max, 1), (0, max, 1 << 30), (1, max, max), (9, 2, 3)];
    let negative = [
        (min, max, 1 << 30),
        (min, max, max),
        (min, min + 7, 3),
        (-7, 8, 5),
        (min + 1, min, 2),
        (min, max, (1 << 24) - 1),
    ];
    for (lower, upper, step) in ends.into_iter().chain(negative) {
        with_loaded_bounds(lower, upper, step, false).check(80, 1);
        with_loaded_bounds(lower, upper, step, true).check(80, 1);
    }
}

/// `ptxas` unrolls wrongly where a signed distance to the bound or a few steps overflow, which the simulator cannot see.
#[test]
fn only_a_safe_test_follows_the_step_of_a_counter() {
    let test_after_the_step = |step: i32, from_zero: bool| {
        let ptx = with_loaded_bounds(0, 1, step, from_zero).check(80, 1).ptx;
        let before_branch = ptx[..ptx.rfind(" bra ").unwrap()].lines().rev().nth(1).unwrap().trim();
        before_branch.split(' ').next().filter(|name| name.starts_with("setp")).map(String::from)
    };
    for from_zero in [false, true] {
        assert_eq!(test_after_the_step(64, from_zero).as_deref(), Some("setp.lt.u32"));
        assert_eq!(test_after_the_step(1 << 30, from_zero), None);
    }
}
