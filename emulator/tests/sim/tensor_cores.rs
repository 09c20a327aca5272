//! `ldmatrix`, `stmatrix`, `mma.sync` and `wgmma`.

use warploom_emulator::sim::SimErrorKind::{MissingFence, MissingWait};

use crate::harness::{Kernel, a_value, b_value, bytes, encode, product, registers};

/// The manual's figures for A and B: the row, or column, and the K of element `i` in a lane.
fn a_position(ty: &str, lane: usize, i: usize) -> (usize, usize) {
    let (group, thread) = (lane >> 2, lane % 4);
    match ty {
        "tf32" | "f64" => (group + 8 * (i & 1), thread + 4 * (i >> 1)),
        "f16" | "bf16" => (group + 4 * (i & 2), thread * 2 + (i & 1) + 2 * (i & 4)),
        _ => (group + 2 * (i & 4), thread * 4 + (i & 3) + 2 * (i & 8)),
    }
}

fn b_position(ty: &str, lane: usize, i: usize) -> (usize, usize) {
    let (group, thread) = (lane >> 2, lane % 4);
    match ty {
        "tf32" | "f64" => (group, thread + 4 * i),
        "f16" | "bf16" => (group, thread * 2 + (i & 1) + 4 * (i & 2)),
        _ => (group, thread * 4 + (i & 3) + 4 * (i & 4)),
    }
}

fn d_position(thread: usize, i: usize) -> (usize, usize) {
    (thread / 32 * 16 + thread % 32 / 4 + 4 * (i & 2), thread % 4 * 2 + (i & 1) + i / 4 * 8)
}

/// `count` elements for each of `threads` threads.
fn fragments(ty: &str, threads: usize, count: usize, value: impl Fn(usize, usize) -> f32) -> Vec<u8> {
    (0..threads * count).flat_map(|index| encode(ty, value(index / count, index % count))).collect()
}

/// Loads or stores each thread's own run of registers.
fn transfer(is_load: bool, buffer: &str, prefix: &str, indices: std::ops::Range<usize>) -> String {
    let size = if prefix == "%d" { 8 } else { 4 };
    let mut code = format!("mad.wide.u32 %d31, %t, {}, {buffer};\n", size * indices.len());
    for (slot, index) in indices.enumerate() {
        let (bits, reg, address) = (8 * size, format!("{prefix}{index}"), format!("[%d31+{}]", slot * size));
        code += &if is_load {
            format!("ld.global.b{bits} {reg}, {address};\n")
        } else {
            format!("st.global.b{bits} {address}, {reg};\n")
        };
    }
    code
}

#[test]
fn mma_follows_the_fragment_layouts() {
    for (ty, result, m, k) in [
        ("f16", "f32", 16, 8),
        ("f16", "f32", 16, 16),
        ("f16", "f16", 16, 16),
        ("bf16", "f32", 16, 16),
        ("tf32", "f32", 16, 4),
        ("tf32", "f32", 16, 8),
        ("s8", "s32", 8, 16),
        ("s8", "s32", 16, 16),
        ("s8", "s32", 16, 32),
        ("e4m3", "f32", 16, 32),
        ("e5m2", "f32", 16, 32),
        ("f64", "f64", 8, 4),
        ("f64", "f64", 16, 8),
        ("f64", "f64", 16, 16),
    ] {
        let at = |value: fn(usize, usize) -> f32, (row, k)| value(row, k);
        let a = fragments(ty, 32, m * k / 32, |lane, i| at(a_value, a_position(ty, lane, i)));
        let b = fragments(ty, 32, 8 * k / 32, |lane, i| at(b_value, b_position(ty, lane, i)));
        // The instruction runs twice, the second time on its own result.
        let expected =
            fragments(result, 32, m / 4, |lane, i| 2.0 * product(d_position(lane, i).0, d_position(lane, i).1, k));
        let (prefix, size) = if ty == "f64" { ("%d", 8) } else { ("%r", 4) };
        let range = |first: usize, data: &[u8]| first..first + data.len() / 32 / size;
        let [d_range, a_range, b_range] = [range(0, &expected), range(4, &a), range(12, &b)];
        let [d, left, right] = [&d_range, &a_range, &b_range].map(|range| registers(prefix, range.clone()));
        let zeros: String = d_range.clone().map(|index| format!("mov.b{} {prefix}{index}, 0;", 8 * size)).collect();
        let mma =
            format!("mma.sync.aligned.m{m}n8k{k}.row.col.{result}.{ty}.{ty}.{result} {d}, {left}, {right}, {d};\n");
        let loads = transfer(true, "%a", prefix, a_range) + &transfer(true, "%b", prefix, b_range);
        let body = loads + &zeros + &mma + &mma + &transfer(false, "%c", prefix, d_range);
        assert_eq!(bytes(Kernel::new(1, &body).inputs(a, b).output(expected.len() / 4).result()), expected, "{mma}");
    }
}

#[test]
fn mma_applies_block_scales_from_the_selected_lanes() {
    let a = fragments("e4m3", 32, 16, |lane, i| a_value(a_position("e4m3", lane, i).0, a_position("e4m3", lane, i).1));
    let b = fragments("e5m2", 32, 8, |lane, i| b_value(b_position("e5m2", lane, i).0, b_position("e5m2", lane, i).1));
    // Byte 1 of lane l holds 2^l.
    let mma = "mad.lo.u32 %r20, %t, 256, 0x7f00; mov.b32 %r21, 0;
        mma.sync.aligned.m16n8k32.row.col.kind::mxf8f6f4.block_scale.scale_vec::1X.f32.e4m3.e5m2.f32.ue8m0 {%r0, %r1, %r2, %r3},
        {%r4, %r5, %r6, %r7}, {%r8, %r9}, {%r21, %r21, %r21, %r21}, %r20, {1, 1}, %r20, {1, 3};";
    let body = transfer(true, "%a", "%r", 4..8)
        + &transfer(true, "%b", "%r", 8..10)
        + mma
        + &transfer(false, "%c", "%r", 0..4);
    let expected = fragments("f32", 32, 4, |lane, i| {
        let (row, column) = d_position(lane, i);
        product(row, column, 32) * 2f32.powi((row % 8 * 4 + 2 + row / 8 + column * 4 + 3) as i32)
    });
    assert_eq!(bytes(Kernel::new(1, &body).inputs(a, b).output(128).result()), expected);
}

#[test]
fn matrices_move_between_registers_and_shared_memory() {
    // Element (row, column) of matrix m holds 64 * m + 8 * row + column.
    let body = "
        mad.lo.u32 %r0, %t, 0x20002, 0x10000; add.u32 %r1, %r0, 0x400040; mad.lo.u32 %r9, %t, 16, %s;
        stmatrix.sync.aligned.m8n8.x2.shared.b16 [%r9], {%r0, %r1};
        bar.warp.sync -1; // without: Race ld.shared
        mad.lo.u32 %r8, %t, 8, %s; ld.shared.v2.b32 {%r2, %r3}, [%r8];
        ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%r4, %r5}, [%r9];\n";
    let kernel = Kernel::new(1, &(body.to_owned() + &transfer(false, "%c", "%r", 2..6))).output(128);
    let expected = (0..32).flat_map(|lane| {
        let transposed = lane % 4 * 16 + lane / 4;
        [(4 * lane, 1), (4 * lane + 2, 1), (transposed, 8), (transposed + 64, 8)]
            .map(|(low, step)| (low + step) << 16 | low)
    });
    assert_eq!(kernel.result(), expected.collect::<Vec<_>>());
    kernel.assert_each_safeguard_is_needed(1);
}

/// Bytes of shared memory for each operand.
pub const IMAGE_BYTES: usize = 8192;

/// An operand in one of the manual's canonical layouts: its image, and its descriptor's strides and swizzle mode.
pub fn canonical(
    ty: &str,
    rows: usize,
    width: usize,
    k_major: bool,
    value: impl Fn(usize, usize) -> f32,
) -> (Vec<u8>, u64) {
    let size = encode(ty, 0.0).len();
    let (leading, stride) = match (k_major, width) {
        (true, 16) => (128, 256),
        (true, _) => (16, 8 * width),
        (false, 16) => (2048, 128),
        (false, _) => (8 * width, 2048),
    };
    let mut image = vec![0; IMAGE_BYTES];
    for (row, k) in (0..rows).flat_map(|row| (0..32 / size).map(move |k| (row, k))) {
        let offset = match (k_major, width) {
            (true, 16) => row % 8 * 16 + row / 8 * stride + k * size % 16 + k * size / 16 * leading,
            (true, _) => row % 8 * width + row / 8 * stride + k * size,
            (false, 16) => row * size % 16 + row * size / 16 * stride + k % 8 * 16 + k / 8 * leading,
            (false, _) => row * size % width + row * size / width * leading + k % 8 * width + k / 8 * stride,
        };
        let swizzled = offset ^ (offset / 128 % (width / 16) * 16);
        image[swizzled..][..size].copy_from_slice(&encode(ty, value(row, k)));
    }
    let mode = [16, 128, 64, 32].iter().position(|&known| known == width).unwrap();
    (image, (leading as u64 / 16) << 16 | (stride as u64 / 16) << 32 | (mode as u64) << 62)
}

/// Copies A with plain stores and B with `cp.async`, and makes their descriptors in `%d1` and `%d2`.
pub fn stage_operands(a_descriptor: u64, b_descriptor: u64) -> String {
    let mut code =
        "mad.lo.u32 %r40, %t, 16, %s; mad.wide.u32 %d3, %t, 16, %a; mad.wide.u32 %d4, %t, 16, %b;\n".to_owned();
    for at in (0..IMAGE_BYTES).step_by(2048) {
        code += &format!(
            "ld.global.v2.b64 {{%d5, %d6}}, [%d3+{at}]; st.shared.v2.b64 [%r40+{at}], {{%d5, %d6}};
            cp.async.cg.shared.global [%r40+{}], [%d4+{at}], 16;\n",
            at + IMAGE_BYTES
        );
    }
    let b_descriptor = b_descriptor + IMAGE_BYTES as u64 / 16;
    code + &format!(
        "bfe.u32 %r41, %s, 4, 14; cvt.u64.u32 %d0, %r41; add.u64 %d1, %d0, {a_descriptor:#x}; add.u64 %d2, %d0, {b_descriptor:#x};\n"
    )
}

/// A 64x32 product, made twice and summed, and its expected output.
pub fn wgmma(ty: &str, width: usize, k_major: bool) -> (Kernel, Vec<u8>) {
    let (a, a_descriptor) = canonical(ty, 64, width, k_major, a_value);
    let (b, b_descriptor) = canonical(ty, 32, width, k_major, b_value);
    let (k, result) = (32 / encode(ty, 0.0).len(), if ty == "s8" { "s32" } else { "f32" });
    let options = match (ty, k_major) {
        ("s8", _) => "",
        ("f16" | "bf16", true) => ", 1, 1, 0, 0",
        ("f16" | "bf16", false) => ", 1, 1, 1, 1",
        _ => ", 1, 1",
    };
    let mma =
        format!("wgmma.mma_async.sync.aligned.m64n32k{k}.{result}.{ty}.{ty} {}, %d1, %d2", registers("%r", 0..16));
    let body = format!(
        "{}
        cp.async.wait_all; // without: MissingWait cp.async.cg
        fence.proxy.async.shared::cta; // without: MissingFence st.shared
        bar.sync 0; // without: Race wgmma.mma_async
        wgmma.fence.sync.aligned; // without: MissingFence wgmma.mma_async
        {mma}, 0{options};
        {mma}, 1{options};
        wgmma.commit_group.sync.aligned; // without: MissingWait wgmma.mma_async
        wgmma.wait_group.sync.aligned 0; // without: MissingWait wgmma.mma_async
        {}",
        stage_operands(a_descriptor, b_descriptor),
        transfer(false, "%c", "%r", 0..16),
    );
    let expected =
        fragments(result, 128, 16, |thread, i| 2.0 * product(d_position(thread, i).0, d_position(thread, i).1, k));
    (Kernel::new(4, &body).inputs(a, b).output(64 * 32), expected)
}

#[test]
fn wgmma_reads_every_canonical_layout() {
    for width in [16, 32, 64, 128] {
        for (ty, k_major) in [("f16", true), ("bf16", false), ("tf32", true), ("e4m3", true), ("s8", true)] {
            let (kernel, expected) = wgmma(ty, width, k_major);
            assert!(bytes(kernel.result()) == expected, "{ty} in rows of {width} bytes");
        }
    }
}

/// Each expected value is worked out by hand from the published rule.
#[test]
fn wgmma_on_fp8_keeps_13_bits_of_fraction() {
    let (twice, _) = wgmma("e4m3", 32, true);
    let once = twice.edited("%d2, 1, 1, 1;", "%d2, 0, 1, 1;");
    // One product of `first`, and 31 of `rest`.
    let sum = |kernel: &Kernel, first: [f32; 2], rest: [f32; 2]| {
        let operand = |side: usize| canonical("e4m3", 64, 32, true, |_, k| if k == 0 { first } else { rest }[side]).0;
        f32::from_bits(kernel.clone().inputs(operand(0), operand(1)).result()[0])
    };
    // Beside 2^13 the last place is 1, and a term is cut off towards zero.
    assert_eq!(sum(&once, [128.0, 64.0], [1.0, 1.0]), 8192.0 + 31.0);
    assert_eq!(sum(&once, [128.0, 64.0], [1.0, 0.875]), 8192.0);
    assert_eq!(sum(&once, [128.0, 64.0], [1.0, -1.75]), 8192.0 - 31.0);
    // 192 * 96 is past 2^14, but has the exponent 7 + 6. So the ones count, and only the result loses its last bit.
    assert_eq!(sum(&once, [192.0, 96.0], [1.0, 1.0]), 18432.0 + 30.0);
    // In the second instruction the accumulator has the largest exponent.
    assert_eq!(sum(&twice, [192.0, 96.0], [1.0, 1.0]), 2.0 * 18432.0 + 28.0);
    // The subnormal 2^-9 has the exponent -6, so beside it times 2^8 the last place is 2^-11.
    assert_eq!(sum(&once, [1.0 / 512.0, 256.0], [1.0 / 64.0, 1.0 / 64.0]), 0.5);
}

#[test]
fn wgmma_needs_its_fences_and_waits() {
    let (kernel, expected) = wgmma("f16", 128, true);
    kernel.assert_each_safeguard_is_needed(6);
    let before_wait = |code: &str| kernel.edited("wgmma.wait_group", &format!("{code};\nwgmma.wait_group"));
    before_wait("mov.b32 %r50, %r3").assert_fails(MissingWait, "mov.b32 %r50");
    before_wait("st.shared.b32 [%s+8192], 1").assert_fails(MissingWait, "st.shared.b32");
    kernel.edited("aligned 0;", "aligned 1;").assert_fails(MissingWait, "st.global");
    kernel.edited("fence.sync.aligned;", "fence.sync.aligned; mov.b32 %r3, 0;").assert_fails(MissingFence, "mma_async");
    // A fence before the wait does not cover the copies, which is forgiven. So is a fence after the barrier.
    let unfenced = kernel.edited("fence.proxy.async.shared::cta;", "");
    for (anchor, replacement) in [
        ("cp.async.wait_all;", "fence.proxy.async; cp.async.wait_all;"),
        ("bar.sync 0;", "bar.sync 0; fence.proxy.async;"),
    ] {
        let (output, report) = unfenced.edited(anchor, replacement).run(0).unwrap();
        assert!(bytes(output) == expected);
        assert_eq!(report.warnings.iter().map(|warning| warning.kind).collect::<Vec<_>>(), [MissingFence; 2]);
    }
}

#[test]
fn wgmma_borrows_a_from_registers() {
    let (in_shared, expected) = wgmma("f16", 64, true);
    let load = transfer(true, "%a", "%r", 20..24) + "wgmma.fence";
    let kernel = in_shared.edited("%d1, %d2", "{%r20, %r21, %r22, %r23}, %d2").edited(", 0, 0;", ", 0;");
    let mut kernel = kernel.edited("wgmma.fence", &load);
    let a = fragments("f16", 128, 8, |thread, i| {
        let (row, k) = a_position("f16", thread % 32, i);
        a_value(thread / 32 * 16 + row, k)
    });
    kernel.buffers[0][..a.len()].copy_from_slice(&a);
    assert!(bytes(kernel.edited("wgmma.wait_group", "mov.b32 %r50, %r21;\nwgmma.wait_group").result()) == expected);
    kernel.edited("wgmma.wait_group", "mov.b32 %r21, 0;\nwgmma.wait_group").assert_fails(MissingWait, "mov.b32 %r21");
}
