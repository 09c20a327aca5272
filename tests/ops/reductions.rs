//! Reductions and scans with pure regions, in every way that their axis can lie across registers, lanes and warps.

use super::{Kernel, count_of, random};

/// Shapes, axes and warps. Some have several results for each thread, some copies of elements, some many warps.
const CASES: [(&str, usize, u32); 10] = [
    ("8", 0, 4),
    ("64", 0, 1),
    ("2048", 0, 4),
    ("1024", 0, 32),
    ("16x32", 0, 2),
    ("64x16", 0, 4),
    ("8x256", 1, 2),
    ("4x512", 1, 16),
    ("32x32", 1, 1),
    ("2x16x32", 1, 4),
];

/// `%name = tt.reduce` or `tt.scan` of `src` by one op.
fn combining(kind: &str, attrs: &str, (name, src): (&str, &str), op: &str, element: &str, types: [&str; 2]) -> String {
    format!(
        r#"%{name} = "tt.{kind}"(%{src}) <{{{attrs}}}> ({{
           ^bb0(%a: {element}, %b: {element}):
             %c = arith.{op} %a, %b : {element}
             tt.{kind}.return %c : {element}
           }}) : ({}) -> {}"#,
        types[0], types[1]
    )
}

/// The shape that is left without `axis`, or `None` for a scalar.
fn without_axis(shape: &str, axis: usize) -> Option<String> {
    let sizes: Vec<&str> = shape.split('x').enumerate().filter(|&(dim, _)| dim != axis).map(|(_, size)| size).collect();
    (!sizes.is_empty()).then(|| sizes.join("x"))
}

fn type_of(shape: Option<&str>, element: &str) -> String {
    shape.map_or(element.into(), |shape| format!("tensor<{shape}x{element}>"))
}

/// A scalar is stored from every thread, since all must agree on it.
fn store_result(kernel: Kernel, name: &str, shape: Option<&str>, element: &str) -> Kernel {
    match shape {
        Some(shape) => kernel.store(name, shape, element),
        None => {
            let copies = format!("%{name}_copies = tt.splat %{name} : {element} -> tensor<1024x{element}>");
            kernel.then(&copies).store(&format!("{name}_copies"), "1024", element)
        }
    }
}

fn reduction(shape: &str, axis: usize, op: &str, element: &str, values: impl Iterator<Item = u64>) -> Kernel {
    let left = without_axis(shape, axis);
    let types = [Some(shape), left.as_deref()].map(|shape| type_of(shape, element));
    let text = combining("reduce", &format!("axis = {axis} : i32"), ("y", "x"), op, element, [&types[0], &types[1]]);
    store_result(Kernel::default().load("x", shape, element, values).then(&text), "y", left.as_deref(), element)
}

/// Small whole numbers, whose sums are exact in any order.
fn whole_floats(seed: u64) -> impl Iterator<Item = u64> {
    random(seed).map(|bits| ((bits % 17) as f32 - 8.0).to_bits().into())
}

#[test]
fn integers_reduce_as_in_the_interpreter() {
    let ops = ["addi", "muli", "andi", "ori", "xori", "minsi", "minui", "maxsi", "maxui"];
    for (number, (shape, axis, warps)) in CASES.into_iter().enumerate() {
        for op in ops.into_iter().skip(number % 3).step_by(3) {
            reduction(shape, axis, op, "i32", random(1).map(|bits| bits | 0x101)).check(80, warps);
        }
        reduction(shape, axis, "addi", ["i8", "i16", "i64"][number % 3], random(2)).check(75, warps);
        reduction(shape, axis, "addf", "f32", whole_floats(3)).check(90, warps);
    }
}

/// `redux.sync` compares floats as integers, and must still treat signs, infinities and NaN as the op does.
#[test]
fn float_extrema_keep_their_rules_for_nan() {
    let (nan, infinity) = (f32::NAN, f32::INFINITY);
    let rows: [&[f32]; 6] =
        [&[-3.0, -1e-42, -2.5], &[nan], &[-nan, -7.0, -9.0], &[nan, infinity, 1.0], &[-infinity, nan], &[2.0, -2.0]];
    for op in ["maxnumf", "minnumf", "maximumf", "minimumf"] {
        for row in rows {
            // Whole lanes hold one value, so that each reaches the warp's reduction.
            let values = (0..).map(|index: usize| row[index / 8 % row.len()].to_bits().into());
            let kernel = reduction("256", 0, op, "f32", values);
            let lowered = kernel.compile(80, 2).unwrap();
            assert!(lowered.ptx.contains("redux.sync"));
            let [ours, expected] = [kernel.simulate(&lowered).unwrap(), kernel.interpret()]
                .map(|outcome| f32::from_le_bytes(outcome.buffers[1][..4].try_into().unwrap()));
            assert!(ours == expected || ours.is_nan() && expected.is_nan(), "{op} of {row:?} is {ours}");
        }
    }
}

#[test]
fn an_argmax_takes_one_barrier() {
    for (shape, axis, warps) in CASES {
        let left = without_axis(shape, axis);
        let [values, indices, best, place] =
            [(Some(shape), "i16"), (Some(shape), "i32"), (left.as_deref(), "i16"), (left.as_deref(), "i32")]
                .map(|(shape, element)| type_of(shape, element));
        let text = format!(
            r#"%best, %place = "tt.reduce"(%x, %x_at) <{{axis = {axis} : i32}}> ({{
               ^bb0(%a: i16, %i: i32, %b: i16, %j: i32):
                 %greater = arith.cmpi sgt, %a, %b : i16
                 %equal = arith.cmpi eq, %a, %b : i16
                 %earlier = arith.cmpi slt, %i, %j : i32
                 %wins_tie = arith.andi %equal, %earlier : i1
                 %wins = arith.ori %greater, %wins_tie : i1
                 %c = arith.select %wins, %a, %b : i16
                 %k = arith.select %wins, %i, %j : i32
                 tt.reduce.return %c, %k : i16, i32
               }}) : ({values}, {indices}) -> ({best}, {place})"#
        );
        let kernel = Kernel::default().load("x", shape, "i16", random(4).map(|bits| bits % 50)).then(&text);
        let lowered = store_result(kernel, "place", left.as_deref(), "i32").check(80, warps);
        assert!(left.is_some() || lowered.ptx.matches("bar.sync").count() <= 1, "{shape}");
    }
}

#[test]
fn a_scan_takes_one_barrier() {
    for (shape, axis, warps) in CASES {
        for (op, element, reverse) in [("addf", "f32", false), ("maxsi", "i32", true), ("addi", "i64", true)] {
            let (ty, attrs) = (type_of(Some(shape), element), format!("axis = {axis} : i32, reverse = {reverse}"));
            let values: Vec<u64> = match element {
                "f32" => whole_floats(5).take(count_of(shape)).collect(),
                _ => random(6).take(count_of(shape)).collect(),
            };
            let scan = combining("scan", &attrs, ("y", "x"), op, element, [&ty, &ty]);
            let kernel = Kernel::default().load("x", shape, element, values).then(&scan).store("y", shape, element);
            // The second may order the store after the load, since the buffers could overlap.
            assert!(kernel.check(80, warps).ptx.matches("bar.sync").count() <= 2, "{shape}");
        }
    }
}

#[test]
fn a_reduction_that_loops_accumulate_is_finished_after_them() {
    let ops = [("addi", "i32"), ("minsi", "i64"), ("addf", "f32"), ("maxnumf", "f32"), ("andi", "i16")];
    for (number, (shape, axis, warps)) in CASES.into_iter().enumerate() {
        let ((op, element), left) = (ops[number % ops.len()], without_axis(shape, axis));
        let [tile, total] = [Some(shape), left.as_deref()].map(|shape| type_of(shape, element));
        let (pointers, count) = (format!("tensor<{shape}x!tt.ptr<{element}>>"), count_of(shape));
        let reduce = combining("reduce", &format!("axis = {axis} : i32"), ("part", "x"), op, element, [&tile, &total]);
        let three = if element == "f32" { "3.0" } else { "3" };
        let init = if left.is_some() { format!("dense<{three}>") } else { three.into() };
        for trips in [0, 3] {
            let text = format!(
                "%zero = arith.constant 0 : i32
                 %step = arith.constant {count} : i32
                 %end = tt.load %end_base : !tt.ptr<i32>
                 %init = arith.constant {init} : {total}
                 %y = scf.for %outer = %zero to %end step %step iter_args(%before = %init) -> ({total}) : i32 {{
                   %after = scf.for %i = %outer to %end step %step iter_args(%total = %before) -> ({total}) : i32 {{
                     %starts = tt.splat %i : i32 -> tensor<{shape}xi32>
                     %at = tt.addptr %tiles_ptrs, %starts : {pointers}, tensor<{shape}xi32>
                     %x = tt.load %at : {pointers}
                     {reduce}
                     %next = arith.{op} %total, %part : {total}
                     scf.yield %next : {total}
                   }}
                   scf.yield %after : {total}
                 }}"
            );
            let values: Vec<u64> = if element == "f32" {
                whole_floats(7).take(3 * count).collect()
            } else {
                random(8).take(3 * count).collect()
            };
            let mut kernel = Kernel::default().buffer("tiles", shape, element, []);
            kernel.buffers[0] = super::to_bytes(element, values);
            let kernel = kernel.buffer("end", "1", "i32", [(trips * count) as u64]).then(&text);
            let ptx = store_result(kernel, "y", left.as_deref(), element).check(80, warps).ptx;
            let (first_branch, load) = (ptx.find("bra ").unwrap(), ptx.rfind("ld.global").unwrap());
            let inner_loop = &ptx[first_branch..load + ptx[load..].find("bra ").unwrap()];
            assert!(!["shfl", "redux", "bar.sync"].iter().any(|name| inner_loop.contains(name)), "{op} of {shape}");
        }
    }
}

#[test]
fn extremes_of_widened_floats_are_found_in_pairs() {
    let ops = ["maxnumf", "minnumf", "maximumf", "minimumf"];
    let shapes = [("2048", 0, 4), ("8x256", 1, 2), ("64x32", 0, 2)];
    for (number, (op, (shape, axis, warps))) in ops.into_iter().flat_map(|op| shapes.map(|it| (op, it))).enumerate() {
        let (narrow, is_absolute) = (["bf16", "f16"][number % 2], number % 4 >= 2);
        let (left, wide) = (without_axis(shape, axis), type_of(Some(shape), "f32"));
        let widening =
            format!("%wide = arith.extf %x : tensor<{shape}x{narrow}> to {wide}\n%size = math.absf %wide : {wide}");
        let names = ("y", if is_absolute { "size" } else { "wide" });
        let result = type_of(left.as_deref(), "f32");
        let reduction = combining("reduce", &format!("axis = {axis} : i32"), names, op, "f32", [&wide, &result]);
        // One element in 64 is any bits, so that some results meet a NaN and others do not.
        let values = random(5).map(|bits| if (bits >> 32) % 64 == 0 { bits } else { bits & 0xbfff });
        let kernel = Kernel::default().load("x", shape, narrow, values).then(&widening).then(&reduction);
        let kernel = store_result(kernel, "y", left.as_deref(), "f32");
        let lowered = kernel.compile(80, warps).unwrap();
        assert!(lowered.ptx.contains(&format!(".{narrow}x2")), "{op} of {shape}");
        let [ours, expected] = [kernel.simulate(&lowered).unwrap(), kernel.interpret()].map(|outcome| {
            let floats = outcome.buffers[1].chunks(4).map(|bytes| f32::from_le_bytes(bytes.try_into().unwrap()));
            floats.map(|float| (!float.is_nan()).then_some(float)).collect::<Vec<_>>()
        });
        assert_eq!(ours, expected, "{op} of {shape}x{narrow}");
    }
}

/// Each row is one number repeated, from where the sum is zero, through the subnormals, to where it overflows.
#[test]
fn a_sum_of_exponentials_squares_them_and_keeps_subnormals() {
    let arguments = [f32::NEG_INFINITY, -200.0, -100.0, -90.0, -1.5, 0.0, 80.0, 89.0];
    let exponentials = "%e = math.exp %x : tensor<8x64xf32>";
    let sum = combining("reduce", "axis = 1 : i32", ("y", "e"), "addf", "f32", ["tensor<8x64xf32>", "tensor<8xf32>"]);
    let values = (0..).map(|index: usize| arguments[index / 64].to_bits().into());
    let kernel =
        Kernel::default().load("x", "8x64", "f32", values).then(exponentials).then(&sum).store("y", "8", "f32");
    let lowered = kernel.compile(90, 1).unwrap();
    assert!(!lowered.ptx.contains("ex2.approx.f32"));
    let outcome = kernel.simulate(&lowered).unwrap();
    for (bytes, argument) in outcome.buffers[1].chunks(4).zip(arguments) {
        let (ours, expected) =
            (f32::from_le_bytes(bytes.try_into().unwrap()), (64.0 * f64::from(argument).exp()) as f32);
        let tolerance = expected * 1e-5 + 64.0 * f32::from_bits(1);
        assert!(ours == expected || (ours - expected).abs() <= tolerance, "{ours} for {argument}");
    }

    // An exponential that is stored in f32 keeps the instruction's own accuracy.
    let stored = kernel.store("e", "8x64", "f32").compile(90, 1).unwrap();
    assert!(!stored.ptx.contains("ex2.approx.ftz"));
}
