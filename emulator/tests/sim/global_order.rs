//! Accesses to global memory that nothing orders, and barriers that warps meet out of step.

use crate::harness::{Kernel, bytes};

/// `%d0` is the thread's own word of `%c`, and `%d1` that of the thread in the other warp.
const WORDS: &str = "mad.wide.u32 %d0, %t, 4, %c; xor.b32 %r1, %t, 32; mad.wide.u32 %d1, %r1, 4, %c;\n";

#[test]
fn threads_exchange_through_global_memory() {
    let body = "
        st.global.b32 [%d0], 99;
        bar.sync 0; // without: Warning st.global.b32 [%d0], 99
        st.global.b32 [%d1], %t;
        bar.sync 0; // without: Warning st.global.b32 [%d1], %t
        ld.global.b32 %r0, [%d0];
        bar.sync 0; // without: Warning ld.global.b32 %r0, [%d0]
        add.u32 %r0, %r0, 100; st.global.b32 [%d1], %r0;
        bar.warp.sync -1; // without: Warning red.global
        xor.b64 %d2, %d1, 4; red.global.add.u32 [%d2], 100;";
    let kernel = Kernel::new(2, &format!("{WORDS}{body}")).output(64);
    assert_eq!(kernel.result(), (200..264).collect::<Vec<_>>());
    kernel.assert_each_safeguard_is_needed(4);
}

#[test]
fn one_store_may_collide_with_itself_but_not_with_its_earlier_trips() {
    for harmless in [
        "st.global.b32 [%c], %t;",
        "st.global.b32 [%d0], 7;\nst.global.b32 [%d1], 7;",
        "red.global.add.u32 [%d0], 1;\nld.volatile.global.b32 %r0, [%d1];",
        "ld.global.b32 %r0, [%d0];\nadd.u32 %r0, %r0, 1; st.global.b32 [%d0], %r0;",
    ] {
        let (_, report) = Kernel::new(2, &format!("{WORDS}{harmless}")).blocks(2, 1).run(0).unwrap();
        assert_eq!(report.warnings, [], "{harmless}");
    }
    let body = "
        mov.b32 %r2, 0;
        trip: add.u32 %r2, %r2, 1; st.global.b32 [%d0], %r2; mov.b64 %d0, %d1;
        bar.sync 0; // without: Warning st.global
        setp.lt.u32 %p0, %r2, 2; @%p0 bra trip;";
    let kernel = Kernel::new(2, &format!("{WORDS}{body}")).output(64);
    assert_eq!(kernel.result(), [2; 64]);
    kernel.assert_each_safeguard_is_needed(1);
}

#[test]
fn the_blocks_of_a_cluster_need_their_barrier() {
    let body = "
        mov.u32 %r2, %cluster_ctarank; setp.eq.u32 %p0, %r2, 0;
        @%p0 st.global.b32 [%d0], 1;
        barrier.cluster.arrive; barrier.cluster.wait; // without: Warning st.global.b32 [%d0], 1
        @!%p0 st.global.b32 [%d0], 2;";
    let kernel = Kernel::new(1, &format!("{WORDS}{body}")).blocks(1, 2).output(32);
    assert_eq!(kernel.result(), [2; 32]);
    kernel.assert_each_safeguard_is_needed(1);
}

#[test]
fn an_asynchronous_copy_holds_its_source_until_the_wait() {
    let body = "
        mad.lo.u32 %r2, %t, 4, %s; cp.async.ca.shared.global [%r2], [%d0], 4;
        cp.async.wait_all; // without: Warning cp.async.ca
        bar.sync 0; // without: Warning cp.async.ca
        st.global.b32 [%d1], 5;";
    let kernel = Kernel::new(2, &format!("{WORDS}{body}")).output(64);
    assert_eq!(kernel.result(), [5; 64]);
    kernel.assert_each_safeguard_is_needed(2);
}

#[test]
fn a_bulk_load_needs_a_proxy_fence_and_holds_its_source() {
    let body = "
        setp.eq.u32 %p0, %t, 0; @%p0 mbarrier.init.shared.b64 [%s+512], 1;
        st.global.b32 [%d0], %t;
        fence.proxy.async.global; // without: Warning st.global.b32 [%d0], %t
        bar.sync 0;
        @%p0 mbarrier.arrive.expect_tx.shared.b64 _, [%s+512], 256;
        @%p0 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%s], [%c], 256, [%s+512];
        wait: mbarrier.try_wait.parity.shared.b64 %p1, [%s+512], 0; @!%p1 bra wait;
        mad.lo.u32 %r2, %r1, 4, %s; ld.shared.b32 %r0, [%r2]; st.global.b32 [%d0], %r0;";
    let kernel = Kernel::new(2, &format!("{WORDS}{body}")).output(64);
    assert_eq!(kernel.result(), (0..64).map(|thread| thread ^ 32).collect::<Vec<_>>());
    kernel.assert_each_safeguard_is_needed(1);
    kernel.edited("async.global", "async.shared::cta").assert_verdict("Warning", "cp.async.bulk");
    kernel.edited("wait:", "st.global.b32 [%d0], 0;\nwait:").assert_verdict("Warning", "cp.async.bulk");
}

#[test]
fn a_bulk_store_holds_its_destination_until_it_has_written() {
    let body = "
        mad.lo.u32 %r2, %t, 4, %s; st.shared.b32 [%r2], %t; fence.proxy.async; bar.sync 0; setp.eq.u32 %p0, %t, 0;
        @%p0 cp.async.bulk.global.shared::cta.bulk_group [%a], [%s], 256;
        cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;
        bar.sync 0; // without: Warning cp.async.bulk.global
        mad.wide.u32 %d2, %r1, 4, %a; ld.global.b32 %r0, [%d2]; st.global.b32 [%d0], %r0;";
    let kernel = Kernel::new(2, &format!("{WORDS}{body}")).inputs(bytes([0; 64]), Vec::new()).output(64);
    assert_eq!(kernel.result(), (0..64).map(|thread| thread ^ 32).collect::<Vec<_>>());
    kernel.assert_each_safeguard_is_needed(1);
    kernel.edited("wait_group 0", "wait_group.read 0").assert_verdict("Warning", "cp.async.bulk.global");
}

#[test]
fn warps_must_meet_at_one_aligned_barrier_on_one_trip() {
    let apart = Kernel::new(2, "setp.lt.u32 %p0, %t, 32;\n@%p0 bar.sync 0;\n@!%p0 bar.sync 0;");
    apart.assert_verdict("Warning", "bar.sync");
    assert_eq!(apart.edited("bar.sync", "barrier.sync").output(1).result(), [0]);
    let body = "
        shr.u32 %r1, %t, 5; mov.b32 %r2, 0;
        trip: setp.eq.u32 %p0, %r2, %r1;
        @%p0 bar.sync 0;
        add.u32 %r2, %r2, 1; setp.lt.u32 %p1, %r2, 2; @%p1 bra trip;";
    Kernel::new(2, body).assert_verdict("Warning", "bar.sync");
}
