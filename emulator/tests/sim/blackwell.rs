//! `tcgen05`.

use warploom_emulator::sim::SimErrorKind::{OutOfBounds, Uninitialised};

use crate::harness::{Kernel, a_value, b_value, product, registers};
use crate::tensor_cores::{IMAGE_BYTES, canonical, stage_operands};

const N: usize = 32;
/// Bits 46 to 48 of a matrix descriptor.
const VERSION: u64 = 1 << 46;

/// Multiplies on one block or a pair, and stores the first `columns` columns of each lane of tensor memory.
/// `mma` gets the address of D in `%r50`. `descriptor` lacks M and N.
fn kernel(ty: &str, blocks: usize, m: usize, descriptor: u32, columns: usize, mma: &str) -> Kernel {
    let images = |rows: usize, value: fn(usize, usize) -> f32| {
        let image = |block: usize| canonical(ty, rows, 32, true, |row, k| value(block * rows + row, k));
        ((0..blocks).flat_map(|block| image(block).0).collect(), image(0).1 | VERSION)
    };
    let ((a, a_descriptor), (b, b_descriptor)) = (images(m / blocks, a_value), images(N / blocks, b_value));
    let descriptor = descriptor | (N as u32 / 8) << 17 | (m as u32 / 16) << 24;
    let (stage, results) = (stage_operands(a_descriptor, b_descriptor), registers("%r", 0..columns));
    let stores: String =
        (0..columns).map(|column| format!("st.global.b32 [%d7+{}], %r{column};", 4 * column)).collect();
    let (group, receivers, ones) = (format!("cta_group::{blocks}"), (1 << blocks) - 1, registers("%r", 0..32));
    let fill: String = (0..32).map(|index| format!("mov.f32 %r{index}, 1.0;")).collect();
    let body = format!(
        "mov.u32 %r42, %cluster_ctarank; mad.wide.u32 %a, %r42, {IMAGE_BYTES}, %a; mad.wide.u32 %b, %r42, {IMAGE_BYTES}, %b;
        setp.lt.u32 %p0, %t, 32; setp.eq.u32 %p1, %t, 0; setp.eq.and.u32 %p2, %r42, 0, %p1; mov.b32 %r52, {descriptor};
        @%p0 tcgen05.alloc.{group}.sync.aligned.shared::cta.b32 [%s+20000], 64;
        @%p1 mbarrier.init.shared.b64 [%s+20008], 1;
        {stage}
        cp.async.wait_all;
        fence.proxy.async; // without: MissingFence st.shared
        bar.sync 0; // without: Race|Uninitialised ld.shared
        ld.shared.b32 %r50, [%s+20000]; and.b32 %r51, %t, 96; mad.lo.u32 %r51, %r51, 65536, %r50; {fill}
        tcgen05.st.sync.aligned.32x32b.x32.b32 [%r51], {ones};
        tcgen05.wait::st.sync.aligned; // without: MissingWait tcgen05.st
        tcgen05.fence::before_thread_sync; // without: Warning tcgen05.st
        barrier.cluster.arrive; barrier.cluster.wait; // without: Race|Uninitialised|MissingWait|OutOfBounds tcgen05
        tcgen05.fence::after_thread_sync; // without: Warning tcgen05.mma
        {mma}
        mov.b16 %h0, {receivers};
        @%p2 tcgen05.commit.{group}.mbarrier::arrive::one.shared::cluster.multicast::cluster.b64 [%s+20008], %h0; // without: Deadlock try_wait
        wait: mbarrier.try_wait.parity.shared.b64 %p3, [%s+20008], 0; @!%p3 bra wait; // without: MissingWait|Race tcgen05.mma
        tcgen05.fence::after_thread_sync; // without: Warning tcgen05.ld
        tcgen05.ld.sync.aligned.32x32b.x{columns}.b32 {results}, [%r51];
        tcgen05.wait::ld.sync.aligned; // without: MissingWait tcgen05.ld
        mad.lo.u32 %r43, %r42, 128, %t; mad.wide.u32 %d7, %r43, {}, %c; {stores}
        barrier.cluster.arrive; barrier.cluster.wait; // without: Race|MissingWait|OutOfBounds tcgen05.ld
        @%p0 tcgen05.dealloc.{group}.sync.aligned.b32 %r50, 64; // without: Undefined tcgen05.alloc
        ",
        4 * columns
    );
    Kernel::new(4, &body).inputs(a, b).output(blocks * 128 * columns).blocks(1, blocks as u32)
}

pub fn dense(blocks: usize, m: usize, columns: usize) -> Kernel {
    let mma = format!("@%p2 tcgen05.mma.cta_group::{blocks}.kind::f16 [%r50], %d1, %d2, %r52, 1;");
    kernel("f16", blocks, m, 1 << 4, columns, &mma)
}

/// `added` gives what the MMA adds to the one in each lane and column.
#[track_caller]
fn assert_adds(kernel: &Kernel, columns: usize, added: impl Fn(usize, usize) -> f32) {
    for (index, word) in kernel.result().into_iter().enumerate() {
        let (lane, column) = (index / columns, index % columns);
        assert_eq!(f32::from_bits(word), 1.0 + added(lane, column), "lane {lane}, column {column}");
    }
}

#[test]
fn mma_fills_the_lanes_of_each_layout() {
    assert_adds(&dense(1, 128, N), N, |lane, column| product(lane, column, 16));
    assert_adds(&dense(2, 256, N), N, |lane, column| product(lane, column, 16));
    assert_adds(&dense(1, 64, N), N, |lane, column| match lane % 32 {
        row @ ..16 => product(lane / 32 * 16 + row, column, 16),
        _ => 0.0,
    });
    assert_adds(&dense(2, 128, N / 2), N / 2, |lane, column| {
        product(lane / 128 * 64 + lane % 64, lane / 64 % 2 * N / 2 + column, 16)
    });
}

#[test]
fn mma_needs_its_fences_and_waits() {
    dense(1, 128, N).assert_each_safeguard_is_needed(12);
    dense(2, 256, N).assert_each_safeguard_is_needed(12);
    dense(1, 128, N).edited(", [%r51];", ", [%r50];").assert_fails(OutOfBounds, "tcgen05.ld");
    dense(1, 128, N).edited(", [%r51];", ", [%r51+48];").assert_fails(OutOfBounds, "tcgen05.ld");
}

#[test]
fn unwritten_cells_are_a_fault_only_where_they_are_used() {
    // Columns 32 to 63 are allocated, and nothing writes them.
    let after_loading = |using: &str| {
        let load = format!("tcgen05.ld.sync.aligned.32x32b.x1.b32 {{%r44}}, [%r51+32]; {using} tcgen05.wait::ld");
        dense(1, 128, N).edited("tcgen05.wait::ld", &load)
    };
    for dropped in ["", "selp.b32 %r0, %r0, %r44, %p3;"] {
        assert_adds(&after_loading(dropped), N, |lane, column| product(lane, column, 16));
    }
    after_loading("add.f32 %r0, %r0, %r44;").assert_fails(Uninitialised, "st.global");

    let elsewhere = dense(1, 128, N).edited("f16 [%r50]", "f16 [%r50+32]").edited(", [%r51];", ", [%r51+32];");
    elsewhere.assert_fails(Uninitialised, "st.global");
    assert_adds(&elsewhere.edited("%r52, 1;", "%r52, 0;"), N, |lane, column| product(lane, column, 16) - 1.0);
}

#[test]
fn mma_takes_a_from_tensor_memory() {
    let mma = "@%p2 tcgen05.cp.cta_group::1.128x256b [%r50+32], %d1;
        @%p2 tcgen05.mma.cta_group::1.kind::tf32 [%r50], [%r50+32], %d2, %r52, 1;";
    let kernel = kernel("tf32", 1, 128, 1 << 4 | 2 << 7 | 2 << 10, N, mma);
    assert_adds(&kernel, N, |lane, column| product(lane, column, 8));
}

#[test]
fn mma_applies_block_scales() {
    // Row r of 32 holds, in byte 1 of column c, the scale 2^(r % 4 + c), and in byte 2, 2^(r % 2).
    let scales = "
        and.b32 %r44, %t, 3; and.b32 %r45, %t, 1; mad.lo.u32 %r44, %r44, 256, 0x7f7f00; mad.lo.u32 %r44, %r45, 65536, %r44;
        add.u32 %r45, %r44, 256; add.u32 %r46, %r44, 512; add.u32 %r47, %r44, 768; mad.lo.u32 %r48, %t, 16, %s;
        st.shared.v4.b32 [%r48+16384], {%r44, %r45, %r46, %r47}; cp.async.wait_all;";
    let unswizzled = VERSION | 8 << 32 | (16384 / 16);
    let mma = format!(
        "add.u64 %d8, %d0, {unswizzled}; @%p2 tcgen05.cp.cta_group::1.32x128b.warpx4 [%r50+32], %d8;
        @%p2 tcgen05.mma.cta_group::1.kind::mxf8f6f4.block_scale [%r50], %d1, %d2, %r52, [%r50+32], [%r50+32], 1;"
    );
    let kernel = kernel("e4m3", 1, 128, 1 << 23 | 1 << 29 | 2 << 4, N, &mma).edited("cp.async.wait_all;", scales);
    assert_adds(&kernel, N, |row, column| {
        product(row, column, 32) * 2f32.powi((row % 4 + row / 32 + column % 2) as i32)
    });
}
