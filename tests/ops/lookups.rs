use super::{Kernel, random};

#[test]
fn gather_picks_along_each_axis() {
    for (src, out, axis, size, element, index) in [
        ("256", "256", 0, 256, "f32", "i32"),
        ("16", "512", 0, 16, "i8", "i8"),
        ("1", "4", 0, 1, "i16", "i32"),
        ("32x64", "32x64", 0, 32, "f16", "i64"),
        ("32x64", "32x4", 1, 64, "i64", "i16"),
        ("4x8x16", "4x32x16", 1, 8, "i16", "i32"),
    ] {
        let (table, indices) = (format!("tensor<{src}x{element}>"), format!("tensor<{out}x{index}>"));
        let kernel = Kernel::default()
            .load("x", src, element, random(1))
            .load("i", out, index, random(2).map(|bits| bits % size))
            .then(&format!(
                "%y = tt.gather %x[%i] {{axis = {axis} : i32}} : ({table}, {indices}) -> tensor<{out}x{element}>"
            ))
            .store("y", out, element);
        for (capability, num_warps) in [(75, 1), (90, 8)] {
            kernel.check(capability, num_warps);
        }
    }
}

#[test]
fn a_loop_gathers_from_a_table_that_it_does_not_change() {
    for (src, out, axis, size, element) in [
        ("256", "64", 0, 256, "i32"),
        ("16x64", "1x64", 0, 16, "i16"),
        ("16x16", "16x1", 1, 16, "i64"),
        ("4x8x16", "4x8x16", 1, 8, "i8"),
    ] {
        let (table, indices, picked) =
            (format!("tensor<{src}x{element}>"), format!("tensor<{out}xi32>"), format!("tensor<{out}x{element}>"));
        let kernel = Kernel::default()
            .load("x", src, element, random(1))
            .load("i", out, "i32", random(2).map(|bits| bits % size))
            .then(&format!(
                "%first = arith.constant 0 : i32
                 %step = arith.constant 1 : i32
                 %last = arith.constant 4 : i32
                 %zeros = arith.constant dense<0> : {picked}
                 %y = scf.for %trip = %first to %last step %step iter_args(%sum = %zeros) -> ({picked}) : i32 {{
                   %trips = tt.splat %trip : i32 -> {indices}
                   %j = arith.xori %i, %trips : {indices}
                   %by_data = tt.gather %x[%j] {{axis = {axis} : i32}} : ({table}, {indices}) -> {picked}
                   %by_trip = tt.gather %x[%trips] {{axis = {axis} : i32}} : ({table}, {indices}) -> {picked}
                   %both = arith.xori %by_data, %by_trip : {picked}
                   %next = arith.addi %sum, %both : {picked}
                   scf.yield %next : {picked}
                 }}"
            ))
            .store("y", out, element);
        for (capability, num_warps) in [(75, 1), (90, 8)] {
            kernel.check(capability, num_warps);
        }
    }
}

#[test]
fn histogram_counts_each_element_once() {
    for (size, bins, element) in [("1024", "16", "i32"), ("8", "512", "i32"), ("256", "256", "i8"), ("64", "1", "i64")]
    {
        // Some values have no bin: they are negative, too large, or large only in their upper half.
        let range = 2 * bins.parse::<u64>().unwrap() + 2;
        let values = random(1).map(|bits| (bits % range).wrapping_sub(1) ^ (bits & 1 << 40));
        let kernel = Kernel::default()
            .load("x", size, element, values)
            .load("m", size, "i1", random(2).map(|bits| bits & 1))
            .then(&format!(
                "%all = tt.histogram %x : tensor<{size}x{element}> -> tensor<{bins}xi32>
                 %some = tt.histogram %x, %m : tensor<{size}x{element}> -> tensor<{bins}xi32>"
            ))
            .store("all", bins, "i32")
            .store("some", bins, "i32");
        for (capability, num_warps) in [(75, 1), (90, 4)] {
            kernel.check(capability, num_warps);
        }
    }
}

#[test]
fn unsplat_gives_every_thread_the_element() {
    let kernel = Kernel::default().load("x", "1x1", "i16", [1234]).then(
        "%one = tt.unsplat %x : tensor<1x1xi16>
         %y = tt.splat %one : i16 -> tensor<256xi16>",
    );
    kernel.store("y", "256", "i16").check(80, 4);
}
