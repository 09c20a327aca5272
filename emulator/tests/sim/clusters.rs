//! mbarriers, bulk copies and distributed shared memory.

use warploom_emulator::sim::SimErrorKind::{Deadlock, Misaligned, MissingWait, OutOfBounds};

use crate::harness::{Kernel, SEEDS, bytes};

#[test]
fn a_producer_and_a_consumer_share_a_slot() {
    let body = "
        setp.eq.u32 %p0, %t, 0; @%p0 mbarrier.init.shared.b64 [%s+128], 1; @%p0 mbarrier.init.shared.b64 [%s+136], 32;
        bar.sync 0;
        mov.b32 %r1, 0; mov.b32 %r0, 0; setp.ge.u32 %p1, %t, 32; @%p1 bra consume; @!%p0 ret;
        produce: and.b32 %r2, %r1, 1; xor.b32 %r2, %r2, 1;
        empty: mbarrier.try_wait.parity.shared.b64 %p2, [%s+136], %r2; @!%p2 bra empty; // without: MissingWait|Undefined expect_tx
        mad.wide.u32 %d0, %r1, 128, %a; mbarrier.arrive.expect_tx.shared.b64 _, [%s+128], 128; cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%s], [%d0], 128, [%s+128];
        add.u32 %r1, %r1, 1; setp.lt.u32 %p3, %r1, 4; @%p3 bra produce; ret;
        consume: and.b32 %r2, %r1, 1; mad.lo.u32 %r3, %t, 4, %s;
        full: mbarrier.try_wait.parity.shared.b64 %p2, [%s+128], %r2; @!%p2 bra full; // without: MissingWait|Uninitialised ld.shared
        ld.shared.b32 %r4, [%r3+-128]; add.u32 %r0, %r0, %r4;
        mbarrier.arrive.shared.b64 _, [%s+136]; // without: Deadlock try_wait
        add.u32 %r1, %r1, 1; setp.lt.u32 %p3, %r1, 4; @%p3 bra consume;
        red.global.add.u32 [%c], %r0;";
    let kernel = Kernel::new(2, body).inputs(bytes(0..128), Vec::new()).output(1);
    assert_eq!(kernel.result(), [127 * 128 / 2]);
    kernel.assert_each_safeguard_is_needed(3);
    kernel.edited("[%s+128], 128;", "[%s+128], 144;").assert_fails(Deadlock, "try_wait");
    kernel
        .edited("mbarrier.arrive.shared", "mbarrier.arrive.relaxed.cta.shared")
        .assert_fails(MissingWait, "cp.async.bulk");
}

#[test]
fn a_copy_completes_late_or_early_by_seed() {
    // The source is overwritten while the copy may be in flight.
    let body = "
        setp.ne.u32 %p0, %t, 0; @%p0 ret;
        mbarrier.init.shared.b64 [%s+16], 1; mbarrier.arrive.expect_tx.shared.b64 %d0, [%s+16], 16;
        cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%s], [%a], 16, [%s+16];
        st.global.b32 [%a], 2;
        wait: mbarrier.test_wait.shared.b64 %p1, [%s+16], %d0; @!%p1 bra wait;
        ld.shared.b32 %r0, [%s]; st.global.b32 [%c], %r0;";
    let kernel = Kernel::new(1, body).inputs(bytes([1; 4]), Vec::new());
    assert_eq!([0, 1].map(|seed| kernel.run(seed).unwrap().0[0]), [2, 1]);
}

#[test]
fn a_wait_that_nothing_can_satisfy_yet_times_out() {
    let body = "
        setp.ne.u32 %p0, %t, 0; @%p0 ret;
        mbarrier.init.shared.b64 [%s], 1; mbarrier.try_wait.parity.shared.b64 %p1, [%s], 0;
        mbarrier.arrive.shared.b64 _, [%s]; mbarrier.try_wait.parity.shared.b64 %p2, [%s], 0;
        selp.b32 %r0, 1, 0, %p1; selp.b32 %r1, 1, 0, %p2; st.global.v2.b32 [%c], {%r0, %r1};";
    assert_eq!(Kernel::new(1, body).output(2).result(), [0, 1]);
}

#[test]
fn blocks_read_each_others_shared_memory() {
    let body = "
        mov.u32 %r1, %cluster_ctarank; mov.u32 %r2, %ctaid.x; st.shared.b32 [%s], %r2;
        barrier.cluster.arrive; barrier.cluster.wait; // without: Race|Uninitialised ld.shared::cluster
        xor.b32 %r1, %r1, 1; mapa.shared::cluster.u32 %r3, %s, %r1; ld.shared::cluster.b32 %r0, [%r3];
        barrier.cluster.arrive; barrier.cluster.wait; // without: Race ld.shared::cluster
        mad.wide.u32 %d0, %r2, 4, %c; st.global.b32 [%d0], %r0;";
    let kernel = Kernel::new(1, body).output(4).blocks(2, 2);
    assert_eq!(kernel.result(), [1, 0, 3, 2]);
    kernel.assert_each_safeguard_is_needed(2);
}

#[test]
fn blocks_send_to_each_other_asynchronously() {
    let body = "
        setp.ne.u32 %p0, %t, 0; @%p0 ret;
        mov.u32 %r1, %cluster_ctarank; xor.b32 %r2, %r1, 1; mapa.shared::cluster.u32 %r3, %s, %r2;
        st.shared.v4.b32 [%s+32], {%r1, 5, 6, 7};
        fence.proxy.async; // without: MissingFence cp.async.bulk
        mbarrier.init.shared.b64 [%s+64], 1; mbarrier.arrive.expect_tx.shared.b64 _, [%s+64], 20;
        fence.mbarrier_init.release.cluster; // without: Race mbarrier.init
        barrier.cluster.arrive.relaxed; barrier.cluster.wait;
        cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%r3], [%s+32], 16, [%r3+64];
        st.async.shared::cluster.mbarrier::complete_tx::bytes.b32 [%r3+16], 9, [%r3+64];
        wait: mbarrier.try_wait.parity.acquire.cluster.shared.b64 %p1, [%s+64], 0; @!%p1 bra wait;
        ld.shared.b32 %r4, [%s]; ld.shared.b32 %r5, [%s+16];
        mad.wide.u32 %d0, %r1, 8, %c; st.global.v2.b32 [%d0], {%r4, %r5};
        barrier.cluster.arrive; barrier.cluster.wait;";
    let kernel = Kernel::new(1, body).output(4).blocks(1, 2);
    assert_eq!(kernel.result(), [1, 9, 0, 9]);
    kernel.assert_each_safeguard_is_needed(2);
}

/// Block 0 sends both blocks the 8x32 box at (2, 8) of an 8x36 tensor of words. Each adds one, and stores its raw image.
pub fn tiled_copy() -> Kernel {
    let fields = [
        "global_address.b64 [%s+2048], %a",
        "rank.b32 [%s+2048], 1",
        "box_dim.b32 [%s+2048], 0, 32",
        "box_dim.b32 [%s+2048], 1, 8",
        "global_dim.b32 [%s+2048], 0, 35",
        "global_dim.b32 [%s+2048], 1, 8",
        "global_stride.b64 [%s+2048], 0, 144",
        "element_stride.b32 [%s+2048], 0, 1",
        "element_stride.b32 [%s+2048], 1, 1",
        "elemtype.b32 [%s+2048], 2",
        "swizzle_mode.b32 [%s+2048], 3",
    ];
    let replace =
        |field: &str| format!("@%p0 tensormap.replace.tile.{};\n", field.replacen(".b", ".shared::cta.b1024.b", 1));
    let body = format!(
        "setp.eq.u32 %p0, %t, 0; mov.u32 %r1, %cluster_ctarank; mad.wide.u32 %d1, %r1, 128, %scratch;
        mad.lo.u32 %r2, %t, 4, %s; st.shared.b32 [%r2+2048], 0; bar.warp.sync -1;
        {}
        tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%d1], [%s+2048], 128;
        fence.proxy.tensormap::generic.acquire.gpu [%d1], 128; // without: MissingFence bulk.tensor
        @%p0 mbarrier.init.shared.b64 [%s+1024], 1; @%p0 mbarrier.arrive.expect_tx.shared.b64 _, [%s+1024], 1024;
        barrier.cluster.arrive; barrier.cluster.wait; // without: Race|Uninitialised mbarrier
        setp.eq.and.u32 %p1, %r1, 0, %p0; mov.b16 %h0, 3;
        @%p1 cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%s], [%d1, {{8, 2}}], [%s+1024], %h0;
        wait: mbarrier.try_wait.parity.shared.b64 %p2, [%s+1024], 0; @!%p2 bra wait; // without: MissingWait|Uninitialised red.shared
        red.shared.add.u32 [%r2], 1;
        fence.proxy.async; // without: MissingFence bulk.global
        bar.sync 0; // without: Race bulk.global
        mad.wide.u32 %d2, %r1, 1024, %c; @%p0 cp.async.bulk.global.shared::cta.bulk_group [%d2], [%s], 1024;
        cp.async.bulk.commit_group; // without: MissingWait bulk.global
        cp.async.bulk.wait_group.read 0; // without: MissingWait bulk.global
        ",
        fields.map(replace).concat()
    );
    Kernel::new(1, &body).inputs(bytes(1000..1000 + 8 * 36), Vec::new()).output(512).blocks(1, 2)
}

#[test]
fn a_tiled_copy_swizzles_fills_and_multicasts() {
    let image = (0..256).map(|word| {
        let (row, column) = (word / 32, (word % 32) ^ (word / 32 * 4));
        (if row + 2 < 8 && column + 8 < 35 { 1000 + (row + 2) * 36 + column + 8 } else { 0 }) + u32::from(row == 0)
    });
    let kernel = tiled_copy();
    assert_eq!(kernel.result(), image.collect::<Vec<_>>().repeat(2));
    kernel.assert_each_safeguard_is_needed(7);
    kernel.edited("{8, 2}", "{7, 2}").assert_fails(Misaligned, "bulk.tensor");
    kernel.edited("0, 144", "0, 140").assert_fails(Misaligned, "bulk.tensor");
}

#[test]
fn a_map_is_rewritten_only_after_its_copies_have_read_it() {
    let rewrite =
        "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%d1], [%s+2048], 128;";
    let before = |line: &str, added: &str| tiled_copy().edited(line, &format!("{added}\n{rewrite}\n{line}"));
    let (during_load, expected) = ("wait: mbarrier", tiled_copy().result());
    before(during_load, "").assert_fails(MissingWait, "cp_fenceproxy");
    before(during_load, "cp.async.bulk.wait_group.read 0;").assert_fails(MissingWait, "cp_fenceproxy");
    let in_a_group = before(during_load, "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;");
    assert_eq!(in_a_group.result(), expected);
    assert_eq!(before("red.shared.add", "").result(), expected);
}

#[test]
fn a_tiled_reduction_stays_within_the_tensor() {
    let mut kernel = tiled_copy().edited("[%s+2048], %a", "[%s+2048], %c").edited(
        "@%p0 cp.async.bulk.global.shared::cta.bulk_group [%d2], [%s], 1024",
        "@%p1 cp.reduce.async.bulk.tensor.2d.global.shared::cta.add.bulk_group [%d1, {8, 2}], [%s]",
    );
    kernel.buffers[2] = bytes(0..8 * 36);
    let expected = (0..8 * 36).map(|word| match (word / 36, word % 36) {
        (row @ 2.., 8..35) => 2 * word + u32::from(row == 2),
        _ => word,
    });
    let expected: Vec<_> = expected.collect();
    SEEDS.for_each(|seed| assert_eq!(kernel.run(seed).unwrap().0, expected));
    // A plain store does not: it writes the whole of the row's last 16 bytes.
    let store = kernel
        .edited("cp.reduce.async.bulk.tensor.2d.global.shared::cta.add", "cp.async.bulk.tensor.2d.global.shared::cta");
    store.assert_fails(OutOfBounds, "bulk_group");
}
