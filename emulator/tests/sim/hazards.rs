//! Races, and accesses that are uninitialised, misaligned or out of bounds.

use warploom_emulator::sim::SimErrorKind::{Misaligned, MissingWait, OutOfBounds, Race, Uninitialised};

use crate::harness::{Kernel, bytes};

#[test]
fn threads_exchange_through_shared_memory() {
    let body = "
        mad.lo.u32 %r1, %t, 4, %s; xor.b32 %r2, %r1, 128; xor.b32 %r3, %r1, 4;
        st.shared.b32 [%r1], 0;
        bar.sync 0; // without: Race st.shared.b32 [%r1], 0
        st.shared.b32 [%r2], %t;
        bar.sync 0; // without: Race st.shared.b32 [%r2], %t
        ld.shared.b32 %r0, [%r1];
        bar.sync 0; // without: Race ld.shared.b32 %r0, [%r1]
        add.u32 %r0, %r0, 100; st.shared.b32 [%r2], %r0;
        bar.warp.sync -1; // without: Race ld.shared.b32 %r0, [%r3]
        xor.b32 %r3, %r3, 128; ld.shared.b32 %r0, [%r3];
        mad.wide.u32 %d0, %t, 4, %c; st.global.b32 [%d0], %r0;";
    let kernel = Kernel::new(2, body).output(64);
    assert_eq!(kernel.result(), (0..64).map(|thread| (thread ^ 33) + 100).collect::<Vec<_>>());
    kernel.assert_each_safeguard_is_needed(4);
}

#[test]
fn threads_may_store_the_same_value_or_neighbouring_bytes() {
    let same = Kernel::new(4, "st.shared.b32 [%s], 7;\nbar.sync 0; ld.shared.b32 %r0, [%s]; st.global.b32 [%c], %r0;");
    assert_eq!(same.result()[0], 7);
    same.edited("[%s], 7", "[%s], %t").assert_fails(Race, "st.shared");
    let neighbours = same.edited("st.shared.b32 [%s], 7", "add.u32 %r1, %s, %t; st.shared.b8 [%r1], %t");
    assert_eq!(neighbours.result()[0], 0x0302_0100);
}

#[test]
fn a_producer_hands_over_through_named_barriers() {
    let body = "
        and.b32 %r1, %t, 31; mad.lo.u32 %r1, %r1, 4, %s; st.shared.b32 [%r1], 0; bar.sync 0;
        setp.ge.u32 %p0, %t, 32; @%p0 bra consumer;
        st.shared.b32 [%r1], %t;
        bar.arrive 1, 64; // without: Deadlock bar.sync 1
        bar.sync 2, 64; // without: Race ld.shared
        st.shared.b32 [%r1], 99; ret;
        consumer:
        bar.sync 1, 64; // without: Race ld.shared
        ld.shared.b32 %r0, [%r1];
        bar.arrive 2, 64; // without: Deadlock bar.sync 2
        red.global.add.u32 [%c], %r0;";
    let kernel = Kernel::new(2, body).output(1);
    assert_eq!(kernel.result(), [496]);
    kernel.assert_each_safeguard_is_needed(4);
}

#[test]
fn a_producer_hands_over_through_a_flag() {
    let body = "
        st.shared.v2.b32 [%s], {0, 0}; bar.sync 0;
        setp.eq.u32 %p0, %t, 0; setp.eq.u32 %p1, %t, 32; @%p1 bra spin; @!%p0 ret;
        st.shared.b32 [%s+4], 7;
        fence.acq_rel.cta; // without: Race [%s+4]
        st.volatile.shared.b32 [%s], 1; ret;
        spin: ld.relaxed.cta.shared.b32 %r1, [%s]; setp.eq.u32 %p2, %r1, 0; @%p2 bra spin;
        membar.cta; // without: Race [%s+4]
        ld.shared.b32 %r0, [%s+4]; st.global.b32 [%c], %r0;";
    let fenced = Kernel::new(2, body).output(1);
    assert_eq!(fenced.result(), [7]);
    fenced.assert_each_safeguard_is_needed(2);
    let releasing = fenced.edited("fence.acq_rel.cta;", "").edited("st.volatile.shared", "red.release.cta.or.shared");
    assert_eq!(releasing.edited("membar.cta;", "").edited("ld.relaxed", "ld.acquire").result(), [7]);
}

#[test]
fn asynchronous_copies_complete_in_groups() {
    let body = "
        mad.lo.u32 %r1, %t, 16, %s; xor.b32 %r2, %r1, 512; mad.wide.u32 %d0, %t, 16, %a;
        st.shared.v4.b32 [%r1], {1, 1, 1, 1};
        cp.async.cg.shared.global [%r1], [%d0], 16;
        cp.async.commit_group; // without: MissingWait cp.async.cg
        cp.async.ca.shared.global [%r1+1024], [%d0], 8, 4;
        cp.async.commit_group; // without: MissingWait cp.async.cg
        cp.async.wait_group 1; // without: MissingWait cp.async.cg
        bar.sync 0; // without: Race|MissingWait|Uninitialised ld.shared.b32
        ld.shared.b32 %r3, [%r2+12];
        cp.async.wait_all; // without: MissingWait cp.async.ca
        ld.shared.v2.b32 {%r4, %r5}, [%r1+1024];
        mad.wide.u32 %d1, %t, 16, %c; st.global.v4.b32 [%d1], {%r3, %r4, %r5, 0};";
    let kernel = Kernel::new(2, body).inputs(bytes(0..256), Vec::new()).output(256);
    assert_eq!(
        kernel.result(),
        (0..64).flat_map(|thread| [(thread ^ 32) * 4 + 3, thread * 4, 0, 0]).collect::<Vec<_>>()
    );
    kernel.assert_each_safeguard_is_needed(5);
    kernel.edited("wait_group 1", "wait_group 2").assert_fails(MissingWait, "cp.async.cg");
}

#[test]
fn asynchronous_copies_complete_on_an_mbarrier() {
    let body = "
        setp.eq.u32 %p0, %t, 0; @%p0 mbarrier.init.shared.b64 [%s+512], 64;
        bar.sync 0; // without: Race|Uninitialised mbarrier.arrive
        mad.lo.u32 %r1, %t, 4, %s; mad.wide.u32 %d0, %t, 4, %a; cp.async.ca.shared.global [%r1], [%d0], 4;
        cp.async.mbarrier.arrive.noinc.shared.b64 [%s+512]; // without: Deadlock try_wait
        wait: mbarrier.try_wait.parity.shared.b64 %p1, [%s+512], 0; @!%p1 bra wait; // without: MissingWait|Race|Uninitialised ld.shared
        ld.shared.b32 %r0, [%s+252]; st.global.b32 [%c], %r0;";
    let kernel = Kernel::new(2, body).inputs(bytes(0..64), Vec::new()).output(1);
    assert_eq!(kernel.result(), [63]);
    kernel.assert_each_safeguard_is_needed(3);
}

#[test]
fn stray_addresses_are_caught() {
    let fails = |code, kind| Kernel::new(1, code).inputs(vec![0; 16], vec![0; 16]).assert_fails(kind, code);
    fails("ld.global.b32 %r0, [%a+16];", OutOfBounds);
    fails("st.global.b8 [%b+-1], 0;", OutOfBounds);
    fails("mov.b64 %d0, 0; ld.global.b32 %r0, [%d0];", OutOfBounds);
    fails("st.shared.b32 [%s+32768], 0;", OutOfBounds);
    fails("st.shared.b32 [%s+-4], 0;", OutOfBounds);
    fails("cp.async.cg.shared.global [%s], [%a+16], 16, 1;", OutOfBounds);
    fails("ld.global.v2.b32 {%r0, %r1}, [%a+4];", Misaligned);
    fails("cp.async.cg.shared.global [%s+8], [%a], 16;", Misaligned);
    fails("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%s+8];", Misaligned);
    fails("st.shared.b16 [%s], 0; bar.sync 0; ld.shared.b32 %r0, [%s];", Uninitialised);
}

#[test]
fn an_unwritten_register_is_an_error_only_where_it_matters() {
    for code in [
        "add.u32 %r0, %r9, 1; st.global.b32 [%c], %r0;",
        "mad.wide.u32 %d0, %r9, 4, %c; ld.global.b32 %r0, [%d0];",
        "setp.eq.u32 %p0, %r9, 0; @%p0 bra end; end:",
        "setp.ne.u32 %p0, %t, 3; @%p0 mov.b32 %r0, 1; st.global.b32 [%c], %r0;",
        "st.shared.b32 [%s], %r9; bar.sync 0; ld.shared.b32 %r0, [%s]; st.global.b32 [%c], %r0;",
    ] {
        Kernel::new(1, code).assert_fails(Uninitialised, code);
    }
    for code in [
        "mov.b32 %r1, {5, %h7}; and.b32 %r0, %r1, 0xffff;",
        "setp.lt.u32 %p0, %t, 99; selp.b32 %r0, 5, %r9, %p0;",
        "st.shared.v2.b32 [%s], {%r9, 5}; bar.sync 0; ld.shared.v2.b32 {%r1, %r0}, [%s];",
        "setp.eq.u32 %p0, %t, 3; @%p0 mov.b32 %r1, 5; shfl.sync.idx.b32 %r0, %r1, 3, 31, -1;",
    ] {
        assert_eq!(Kernel::new(1, &format!("{code} st.global.b32 [%c], %r0;")).output(1).result(), [5], "{code}");
    }
}
