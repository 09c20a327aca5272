//! Index arithmetic that lowering rewrites: divisions by constants, and runs that share a quotient or a comparison.

use super::{Kernel, random};

/// Divisors whose reciprocals take each form, and those at the ends of the integers of `bits`.
fn divisors(bits: u32) -> Vec<i64> {
    let greatest = i64::MAX >> (64 - bits);
    let mut all = vec![1, -1, 2, 3, 6, 7, -7, 8, -8, 14, 96, 125, greatest, greatest - 2, -greatest, -greatest - 1];
    all.extend(random(bits.into()).take(6).zip(1..).map(|(word, step)| (word as i64 >> (64 - bits * step / 6)) | 1));
    all
}

/// Numbers beside the ends of the range and beside multiples of the divisors, where a reciprocal errs first.
fn dividends(bits: u32) -> impl Iterator<Item = u64> {
    let ends = [0, u64::MAX >> (64 - bits), u64::MAX >> (65 - bits)];
    let multiples = divisors(bits).into_iter().flat_map(move |divisor| {
        let last = ends.map(|end| end - end % divisor.unsigned_abs());
        [last[1], last[2], last[2].wrapping_neg()]
    });
    let beside = |number: u64| [number.wrapping_sub(1), number, number.wrapping_add(1)];
    ends.into_iter().chain(multiples).flat_map(beside).chain(random(1))
}

const DIVISIONS: [&str; 4] = ["divsi", "remsi", "divui", "remui"];

/// Stores `%x op constant` for each of `ops` and `constants`.
fn with_each(mut kernel: Kernel, shape: &str, element: &str, ops: &[&str], constants: &[i64]) -> Kernel {
    let ty = format!("tensor<{shape}x{element}>");
    for (index, constant) in constants.iter().enumerate() {
        kernel = kernel.then(&format!("%c{index} = arith.constant dense<{constant}> : {ty}"));
        for op in ops {
            let name = format!("{op}{index}");
            let text = match DIVISIONS.contains(op) {
                true => format!("%{name} = arith.{op} %x, %c{index} : {ty}"),
                false => format!(
                    "%{name}_left = arith.cmpi {op}, %x, %c{index} : {ty}
                     %{name}_right = arith.cmpi {op}, %c{index}, %x : {ty}
                     %{name}_one = arith.extui %{name}_left : tensor<{shape}xi1> to {ty}
                     %{name} = arith.select %{name}_right, %x, %{name}_one : tensor<{shape}xi1>, {ty}"
                ),
            };
            kernel = kernel.then(&text).store(&name, shape, element);
        }
    }
    kernel
}

#[test]
fn a_constant_divisor_needs_no_division() {
    for bits in [8, 16, 32, 64] {
        let element = format!("i{bits}");
        for divisors in divisors(bits).chunks(6) {
            let kernel = Kernel::default().load("x", "256", &element, dividends(bits));
            let ptx = with_each(kernel, "256", &element, &DIVISIONS, divisors).check(80, 4).ptx;
            assert!(!ptx.contains("div.") && !ptx.contains("rem."), "{ptx}");
        }
    }
}

#[test]
fn a_narrow_dividend_gets_an_exact_reciprocal_of_its_own() {
    for (narrow, bits, element) in [("i16", 16, "i32"), ("i32", 32, "i64")] {
        for extension in ["extui", "extsi"] {
            let kernel = Kernel::default()
                .load("narrow", "256", narrow, dividends(bits))
                .then(&format!("%x = arith.{extension} %narrow : tensor<256x{narrow}> to tensor<256x{element}>"));
            with_each(kernel, "256", element, &DIVISIONS, &[3, 7, -7, 96, 32_767, i32::MAX.into()]).check(80, 4);
        }
    }
}

#[test]
fn a_wide_division_is_right_whether_or_not_its_operands_fit_a_word() {
    let sizes = |seed| random(seed).map(|bits| (bits as i64 >> [0, 30, 31, 32, 33, 56][bits as usize % 6]) as u64);
    let divisors = sizes(2).map(|bits| if bits % 5 == 0 { 1 << 32 } else { bits | 1 });
    let mut kernel = Kernel::default().load("a", "512", "i64", sizes(1)).load("b", "512", "i64", divisors);
    kernel = kernel
        .load("words", "512", "i32", dividends(32))
        .load("small", "512", "i8", random(3).map(|bits| bits | 1))
        .then(
            "%signed = arith.extsi %words : tensor<512xi32> to tensor<512xi64>
         %positive = arith.extui %small : tensor<512xi8> to tensor<512xi64>
         %any = arith.extsi %small : tensor<512xi8> to tensor<512xi64>",
        );
    for op in DIVISIONS {
        for (a, b) in [("a", "b"), ("signed", "any"), ("signed", "positive"), ("positive", "any")] {
            let name = format!("{op}_{a}_{b}");
            kernel =
                kernel.then(&format!("%{name} = arith.{op} %{a}, %{b} : tensor<512xi64>")).store(&name, "512", "i64");
        }
    }
    let ptx = kernel.check(80, 4).ptx;
    let is_wide_division =
        |line: &&str| ["div.s64", "div.u64", "rem.s64", "rem.u64"].iter().any(|name| line.contains(name));
    assert!(ptx.lines().filter(is_wide_division).all(|line| line.trim().starts_with('@')), "{ptx}");
}

/// Defines `%x` as `start * 8 + offset + (0..256)`. Lowering sees only that the first term is a multiple of 8.
fn run_from(start: i32, offset: i32, element: &str) -> Kernel {
    let resize = if element == "i32" { "bitcast" } else { "extsi" };
    Kernel::default().buffer("start", "1", "i32", [start as u64]).then(&format!(
        "%start = tt.load %start_base : !tt.ptr<i32>
         %eight = arith.constant 8 : i32
         %first = arith.muli %start, %eight : i32
         %firsts = tt.splat %first : i32 -> tensor<256xi32>
         %range = tt.make_range {{start = {offset} : i32, end = {} : i32}} : tensor<256xi32>
         %words = arith.addi %firsts, %range : tensor<256xi32>
         %x = arith.{resize} %words : tensor<256xi32> to tensor<256x{element}>",
        offset + 256
    ))
}

/// Runs that cross zero and the signed overflow, from aligned starts and others.
const RUNS: [(i32, i32); 4] = [(-17, 0), (i32::MAX / 8 - 12, 0), (-20, 3), (i32::MAX / 8 - 12, 6)];

#[test]
fn runs_share_a_quotient_only_where_it_is_the_same() {
    for ((start, offset), element) in RUNS.into_iter().flat_map(|run| [(run, "i32"), (run, "i64")]) {
        let divisors = [2, 8, 12, -24, 64, i32::MIN.into()];
        with_each(run_from(start, offset, element), "256", element, &DIVISIONS, &divisors).check(80, 1);
    }
}

#[test]
fn runs_share_a_division_by_an_aligned_scalar() {
    for ((start, offset), divisor) in RUNS.into_iter().zip([3, -3, 1, 5]) {
        let mut kernel = run_from(start, offset, "i32").buffer("n", "1", "i32", [divisor as u64]).then(
            "%n = tt.load %n_base : !tt.ptr<i32>
             %divisor = arith.muli %n, %eight : i32
             %divisors = tt.splat %divisor : i32 -> tensor<256xi32>",
        );
        for op in DIVISIONS {
            kernel =
                kernel.then(&format!("%{op} = arith.{op} %x, %divisors : tensor<256xi32>")).store(op, "256", "i32");
        }
        let ptx = kernel.check(80, 1).ptx;
        // A thread has two runs of four.
        assert!(offset != 0 || ptx.matches("div.u32").count() == 2, "{ptx}");
    }
}

#[test]
fn runs_share_a_comparison_only_where_it_is_the_same() {
    let predicates = ["slt", "sle", "ult", "ugt", "eq"];
    for ((start, offset), element) in RUNS.into_iter().flat_map(|run| [(run, "i32"), (run, "i64")]) {
        let bounds = [0, -1, 14, 31, -32, i32::MAX.into(), i32::MIN.into()];
        with_each(run_from(start, offset, element), "256", element, &predicates, &bounds).check(80, 1);
    }
}

#[test]
fn a_comparison_is_decided_for_the_registers_that_lie_on_one_side() {
    let kernel = Kernel::default().then("%x = tt.make_range {start = 0 : i32, end = 512 : i32} : tensor<512xi32>");
    let ptx = with_each(kernel.clone(), "512", "i32", &["slt", "uge"], &[128, 384]).check(80, 1).ptx;
    assert_eq!(ptx.matches("setp").count(), 4, "{ptx}");
    with_each(kernel, "512", "i32", &["sle", "sgt", "ne"], &[-1, 127, 129, 252, 511]).check(80, 1);
}

#[test]
fn two_elements_of_a_run_are_compared_by_their_offsets_unless_one_may_wrap() {
    for (start, offset) in RUNS {
        let kernel = run_from(start, offset, "i32").then(
            "%one = arith.constant dense<1> : tensor<256xi32>
             %next = arith.addi %x, %one : tensor<256xi32>
             %rises = arith.cmpi slt, %x, %next : tensor<256xi32>
             %y = arith.extui %rises : tensor<256xi1> to tensor<256xi32>",
        );
        let ptx = kernel.store("y", "256", "i32").check(80, 1).ptx;
        // Only the last of each run of four has its successor in another run.
        assert!(offset != 0 || ptx.matches("setp").count() == 2, "{ptx}");
    }
}

#[test]
fn elements_with_one_address_share_a_load() {
    let kernel = Kernel::default().buffer("table", "256", "i32", random(1)).then(
        "%four = arith.constant dense<4> : tensor<256xi32>
         %rows = arith.divsi %table_at, %four : tensor<256xi32>
         %pointers = tt.addptr %table_bases, %rows : tensor<256x!tt.ptr<i32>>, tensor<256xi32>
         %found = tt.load %pointers : tensor<256x!tt.ptr<i32>>",
    );
    let kernel = kernel.load("x", "256", "i32", random(2)).then("%y = arith.addi %x, %found : tensor<256xi32>");
    let ptx = kernel.store("y", "256", "i32").check(80, 1).ptx;
    assert_eq!(ptx.matches("ld.global.b32").count(), 2, "{ptx}");
}

/// Each step uses a chain of arithmetic under a condition of its own, and then makes it one link longer.
fn guarded_chain(steps: usize) -> Kernel {
    let kernel = Kernel::default().load("x0", "128", "i32", random(1)).buffer("y", "128", "i32", random(2));
    (0..steps).fold(kernel.then("%bits = tt.load %y_base : !tt.ptr<i32>"), |kernel, step| {
        kernel.then(&format!(
            "%limit{step} = arith.constant {} : i32
             %runs{step} = arith.cmpi ne, %bits, %limit{step} : i32
             scf.if %runs{step} {{
               tt.store %y_ptrs, %x{step} : tensor<128x!tt.ptr<i32>>
             }}
             %square{step} = arith.muli %x{step}, %x{step} : tensor<128xi32>
             %x{} = arith.xori %square{step}, %x0 : tensor<128xi32>",
            step + 1,
            step + 1
        ))
    })
}

#[test]
fn a_chain_that_many_arms_need_is_not_computed_in_each() {
    let [short, long] = [40, 80].map(|steps| guarded_chain(steps).check(80, 4).ptx.matches("xor.b32").count());
    assert!(long - short <= 3 * 40, "{short} grew to {long}");
}
