//! Divergence, calls, and kernels that never end.

use warploom_emulator::sim::SimErrorKind::{Deadlock, StepLimit, Trap, Undefined};

use crate::harness::{Kernel, SEEDS};

const STORE: &str = "mad.wide.u32 %d0, %t, 4, %c; st.global.b32 [%d0], %r0;";

#[test]
fn divergent_lanes_meet_at_a_shuffle() {
    // The loop lies after the shuffle, so lanes that leave it early must wait there.
    let body = format!(
        "mov.b32 %r1, 0; mov.b32 %r2, %t;
        bra again;
        done: shfl.sync.bfly.b32 %r0, %r1, 31, 31, -1; {STORE} ret;
        again: setp.eq.u32 %p0, %r2, 0; @%p0 bra done;
        add.u32 %r1, %r1, %r2; sub.u32 %r2, %r2, 1; bra again;"
    );
    let expected: Vec<u32> = (0..32).rev().map(|n| n * (n + 1) / 2).collect();
    assert_eq!(Kernel::new(1, &body).output(32).result(), expected);
}

#[test]
fn an_indexed_branch_sends_each_lane_its_own_way() {
    let body = format!(
        "and.b32 %r1, %t, 1; mov.b32 %r0, 10;
        table: .branchtargets even, odd;
        brx.idx %r1, table;
        odd: add.u32 %r0, %r0, 1;
        even: {STORE}"
    );
    assert_eq!(Kernel::new(1, &body).output(32).result(), [10, 11].repeat(16));
}

#[test]
fn a_barrier_counts_only_threads_that_have_not_exited() {
    let body =
        format!("setp.ge.u32 %p0, %t, 40; @%p0 ret; setp.lt.u32 %p1, %t, 35; bar.red.popc.u32 %r0, 0, %p1; {STORE}");
    assert_eq!(Kernel::new(4, &body).output(40).result(), [35; 40]);
}

#[test]
fn functions_take_arguments_and_return_early() {
    let function = ".func (.param .b32 result) halve(.param .b32 value) {
        .reg .b32 %r0; .reg .pred %p0;
        ld.param.b32 %r0, [value]; st.param.b32 [result], 0; setp.lt.u32 %p0, %r0, 8; @%p0 ret;
        shr.u32 %r0, %r0, 1; st.param.b32 [result], %r0; ret;
    }";
    let body = format!(
        "{{ .param .b32 x; .param .b32 y; st.param.b32 [x], %t; call (y), halve, (x); ld.param.b32 %r0, [y]; }} {STORE}"
    );
    let expected: Vec<u32> = (0..32).map(|n| if n < 8 { 0 } else { n / 2 }).collect();
    assert_eq!(Kernel::with_declarations(1, function, &body).output(32).result(), expected);
}

fn string(name: &str, text: &str) -> String {
    let bytes: Vec<_> = text.bytes().map(|byte| byte.to_string()).collect();
    format!(".global .b8 {name}[{}] = {{{}}};", bytes.len() + 1, bytes.join(", "))
}

#[test]
fn vprintf_formats_like_c() {
    let declarations = string("format", "%3i|%.2f|%04x|%e|%%\n")
        + ".extern .func (.param .b32 count) vprintf(.param .b64 text, .param .b64 values);";
    let body = "
        .local .align 8 .b8 values[32];
        setp.ne.u32 %p0, %t, 0; @%p0 ret;
        st.local.b32 [values], -7; st.local.f64 [values+8], 2.5; st.local.b32 [values+16], 255;
        st.local.f64 [values+24], 1234.5;
        cvta.global.u64 %d0, format; cvta.local.u64 %d1, values;
        { .param .b64 x; .param .b64 y; .param .b32 z; st.param.b64 [x], %d0; st.param.b64 [y], %d1; call (z), vprintf, (x, y); }";
    let (_, report) = Kernel::with_declarations(1, &declarations, body).run(0).unwrap();
    assert_eq!(report.printed, " -7|2.50|00ff|1.234500e+03|%\n");
}

#[test]
fn a_failed_assertion_and_a_trap_stop_the_launch() {
    let declarations = string("text", "too big")
        + ".extern .func __assertfail(.param .b64 m, .param .b64 f, .param .b32 l, .param .b64 g, .param .b64 s);";
    let body = "cvta.global.u64 %d0, text;
        { .param .b64 x; .param .b32 y; st.param.b64 [x], %d0; st.param.b32 [y], 12; call __assertfail, (x, x, y, x, x); }";
    let error = Kernel::with_declarations(1, &declarations, body).run(0).unwrap_err();
    assert!(
        error.kind == Trap && error.message.starts_with("too big:12: assertion failed in lane 0: too big"),
        "{error}"
    );
    Kernel::new(2, "setp.eq.u32 %p0, %t, 45;\n@%p0 trap;").assert_fails(Trap, "trap");
}

#[test]
fn a_block_may_wait_for_a_later_one() {
    let body = "
        mov.u32 %r0, %ctaid.x; sub.u32 %r0, 3, %r0;
        spin: ld.acquire.gpu.global.u32 %r1, [%c]; setp.ne.u32 %p0, %r1, %r0; @%p0 bra spin;
        bar.sync 0;
        add.u32 %r0, %r0, 1; st.release.gpu.global.u32 [%c], %r0;";
    let kernel = Kernel::new(2, body).output(1).blocks(4, 1);
    assert_eq!(kernel.result(), [4]);
    kernel.edited("%r0, %r0, 1;", "%r0, %r0, 0;").assert_fails(Deadlock, "spin");
}

#[test]
fn lanes_of_one_warp_may_take_a_lock_in_turn() {
    let body = "
        lock: atom.acquire.gpu.global.cas.b32 %r0, [%c], 0, 1; setp.ne.u32 %p0, %r0, 0; @%p0 bra lock;
        ld.volatile.global.b32 %r1, [%c+4]; add.u32 %r1, %r1, 1; st.global.b32 [%c+4], %r1;
        atom.release.gpu.global.exch.b32 %r0, [%c], 0;";
    assert_eq!(Kernel::new(2, body).output(2).result(), [0, 64]);
}

#[test]
fn seeds_change_the_order_of_warps() {
    let kernel = Kernel::new(8, "st.global.b32 [%c], %t;").output(1);
    let last_writers: Vec<_> = SEEDS.map(|seed| kernel.run(seed).unwrap().0).collect();
    assert!(last_writers.iter().any(|writer| *writer != last_writers[0]));
}

#[test]
fn kernels_that_never_end_are_errors() {
    let mut endless = Kernel::new(1, "forever: bra forever;");
    endless.max_steps = 1000;
    endless.assert_fails(StepLimit, "forever");
    Kernel::new(2, "shr.u32 %r0, %t, 5;\nbar.sync %r0, 64;").assert_fails(Deadlock, "bar.sync");
    Kernel::new(1, "setp.eq.u32 %p0, %t, 0; @%p0 bra other;\nbar.sync 0; ret;\nother: bar.sync 0;")
        .assert_fails(Deadlock, "bar.sync");
    Kernel::new(1, "setp.eq.u32 %p0, %t, 0;\n@%p0 bar.sync 0;").assert_fails(Undefined, "bar.sync");
}

#[test]
fn a_warpgroup_waits_for_the_registers_that_it_asks_for() {
    // Twelve warps start with 168 registers for each thread.
    let body = "
        setp.lt.u32 %p0, %t, 128;
        @%p0 setmaxnreg.dec.sync.aligned.u32 40; // without: Deadlock setmaxnreg.inc
        @!%p0 setmaxnreg.inc.sync.aligned.u32 232;
        red.global.add.u32 [%c], 1;";
    let kernel = Kernel::new(12, body).output(1);
    assert_eq!(kernel.result(), [384]);
    kernel.assert_each_safeguard_is_needed(1);
    kernel.edited("232", "240").assert_fails(Deadlock, "setmaxnreg.inc");
}
