//! Effects in the regions of scans and reductions happen for the combinations that make up a result, and no others.

use warploom_emulator::sim::SimErrorKind;

use super::{Kernel, count_of, to_bytes};

/// Shapes, axes and warps that put the axis in registers, lanes and warps, with and without copies of the elements.
const CASES: [(&str, usize, u32); 6] =
    [("8", 0, 4), ("128", 0, 4), ("1024", 0, 4), ("512", 0, 1), ("16x32", 0, 2), ("4x64", 1, 8)];

/// What Triton's front end writes for `a + b` under `debug=True`.
const CHECKED_SUM: &str = r#"
    %wide_a = arith.extsi %a : i32 to i64
    %wide_b = arith.extsi %b : i32 to i64
    %wide = arith.addi %wide_a, %wide_b : i64
    %c = arith.addi %a, %b : i32
    %kept = arith.extsi %c : i32 to i64
    %fits = arith.cmpi eq, %wide, %kept : i64
    tt.assert %fits, "overflow" : i1"#;

/// `region` makes `%c` from `%a` and `%b`.
fn scan(kernel: Kernel, shape: &str, axis: usize, reverse: bool, region: &str) -> Kernel {
    let text = format!(
        r#"%y = "tt.scan"(%x) <{{axis = {axis} : i32, reverse = {reverse}}}> ({{
           ^bb0(%a: i32, %b: i32):
             {region}
             tt.scan.return %c : i32
           }}) : (tensor<{shape}xi32>) -> tensor<{shape}xi32>"#
    );
    kernel.then(&text).store("y", shape, "i32")
}

fn reduce(kernel: Kernel, shape: &str, axis: usize, region: &str) -> Kernel {
    let result = shape.split('x').nth(1 - axis).filter(|_| shape.contains('x'));
    let result = result.map_or("i32".into(), |size| format!("tensor<{size}xi32>"));
    kernel.then(&format!(
        r#"%y = "tt.reduce"(%x) <{{axis = {axis} : i32}}> ({{
           ^bb0(%a: i32, %b: i32):
             {region}
             tt.reduce.return %c : i32
           }}) : (tensor<{shape}xi32>) -> {result}"#
    ))
}

fn of_values(shape: &str, values: &[i32]) -> Kernel {
    Kernel::default().load("x", shape, "i32", values.iter().map(|&value| value as u64))
}

fn assert_cumsum(values: &[i32]) {
    let shape = values.len().to_string();
    let kernel = scan(of_values(&shape, values), &shape, 0, false, CHECKED_SUM);
    let sums = (1..=values.len()).map(|end| values[..end].iter().sum::<i32>() as u64);
    let outcome = kernel.simulate(&kernel.compile(90, 4).unwrap()).unwrap();
    assert!(outcome.buffers[1] == to_bytes("i32", sums));
}

#[test]
fn a_checked_cumsum_traps_only_on_sums_that_it_uses() {
    for place in [0, 1, 77, 511] {
        let mut values = [1; 512];
        values[place] = 1 << 30;
        assert_cumsum(&values);
    }
    // No prefix overflows, but the total of the last two would.
    assert_cumsum(&[0, i32::MIN, i32::MAX, i32::MAX]);

    let kernel = scan(of_values("512", &[1 << 22; 512]), "512", 0, false, CHECKED_SUM);
    assert_eq!(kernel.simulate(&kernel.compile(90, 4).unwrap()).unwrap_err().kind, SimErrorKind::Trap);
}

/// An element is a range of positions, with its start in the upper half and its end in the lower.
#[test]
fn a_scan_only_joins_neighbouring_ranges() {
    let join = r#"
        %half = arith.constant 16 : i32
        %low = arith.constant 65535 : i32
        %end = arith.andi %a, %low : i32
        %start = arith.shrui %b, %half : i32
        %meet = arith.cmpi eq, %end, %start : i32
        tt.assert %meet, "not neighbours" : i1
        %upper = arith.subi %a, %end : i32
        %lower = arith.andi %b, %low : i32
        %c = arith.ori %upper, %lower : i32"#;
    for (shape, axis, warps) in CASES {
        let sizes: Vec<usize> = shape.split('x').map(count_of).collect();
        let stride: usize = sizes[axis + 1..].iter().product();
        for reverse in [false, true] {
            let range = |index: usize| {
                let along = index / stride % sizes[axis];
                let start = if reverse { sizes[axis] - 1 - along } else { along };
                ((start << 16) + start + 1) as i32
            };
            let ranges: Vec<i32> = (0..count_of(shape)).map(range).collect();
            scan(of_values(shape, &ranges), shape, axis, reverse, join).check(80, warps);
        }
    }
}

/// Every tree over n leaves has n - 1 inner nodes.
#[test]
fn a_reduction_has_each_effect_once_for_each_combination() {
    let region = r#"
        %c = arith.addi %a, %b : i32
        %one = arith.constant 1 : i32
        %old = tt.atomic_rmw add, acq_rel, gpu, %count_base, %one : (!tt.ptr<i32>, i32) -> i32
        tt.print " sum: " {hex = false, isSigned = array<i32: 1>} : %c : i32"#;
    for (shape, axis, warps) in CASES {
        let (count, length) = (count_of(shape), count_of(shape.split('x').nth(axis).unwrap()));
        let kernel = reduce(of_values(shape, &vec![1; count]).buffer("count", "1", "i32", [0]), shape, axis, region);
        let outcome = kernel.simulate(&kernel.compile(80, warps).unwrap()).unwrap();
        let (results, whole_sum) = (count / length, format!("sum: {length}"));
        assert_eq!(outcome.lines.len(), count - results, "{shape}");
        assert_eq!(outcome.lines.iter().filter(|line| line.ends_with(&whole_sum)).count(), results, "{shape}");
        assert_eq!(outcome.buffers[1], to_bytes("i32", [(count - results) as u64]), "{shape}");
    }
}

/// The table has one entry for each prefix sum, and a dropped sum can be twice the greatest.
#[test]
fn a_scan_loads_nothing_for_dropped_sums() {
    let region = "
        %sum = arith.addi %a, %b : i32
        %entry = tt.addptr %table_base, %sum : !tt.ptr<i32>, i32
        %c = tt.load %entry : !tt.ptr<i32>";
    let mut values = [1; 64];
    values[5] = 190;
    scan(of_values("64", &values).buffer("table", "256", "i32", 0..), "64", 0, false, region).check(80, 2);
}

#[test]
fn a_region_whose_effects_need_other_threads_is_refused() {
    let region = "%c = tt.atomic_rmw add, relaxed, gpu, %x_base, %a : (!tt.ptr<i32>, i32) -> i32";
    let error = scan(of_values("64", &[1; 64]), "64", 0, false, region).compile(80, 2).map(drop).unwrap_err();
    assert!(error.to_string().contains("'tt.scan' whose region has effects, and also needs other threads"), "{error}");
}
