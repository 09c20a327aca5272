//! Single instructions.

use float8::{F8E4M3, F8E5M2};
use half::{bf16, f16};

use crate::harness::{Kernel, bytes, noise};

/// Each case ends with an instruction that writes `%r0`, `%h0`, `%d0` or `%p0`.
#[track_caller]
fn check(cases: &[(&str, u64)]) {
    for &(code, expected) in cases {
        let store = match code.rsplit(';').next().unwrap().split_whitespace().nth(1).unwrap() {
            "%h0," => "st.global.b16 [%c], %h0",
            "%d0," => "st.global.b64 [%c], %d0",
            "%p0," => "selp.b32 %r0, 1, 0, %p0; st.global.b32 [%c], %r0",
            _ => "st.global.b32 [%c], %r0",
        };
        let output = Kernel::new(1, &format!("{code};\n{store};")).output(2).result();
        let found = u64::from(output[1]) << 32 | u64::from(output[0]);
        assert!(found == expected, "`{code}` gives {found:#x}, not {expected:#x}");
    }
}

#[test]
fn negations_that_ptxas_does_not_wrap_are_warned_of() {
    let unsound = ["abs.s16 %h0, 0x8000", "abs.s32 %r0, 0x80000000", "abs.s64 %d0, 0x8000000000000000"];
    for code in unsound.into_iter().chain(["neg.s16 %h0, -32768", "sub.s16 %h0, 0, -32768"]) {
        Kernel::new(1, &format!("{code};")).assert_verdict("Warning", code);
    }
    check(&[
        ("abs.s16 %h0, -32767", 0x7fff),
        ("sub.s16 %h0, 1, -32768", 0x8001),
        ("sub.u16 %h0, 0, 0x8000", 0x8000),
        ("neg.s32 %r0, 0x80000000", 0x8000_0000),
    ]);
}

#[test]
fn integers() {
    check(&[
        ("add.sat.s32 %r0, 0x7fffffff, 1", 0x7fff_ffff),
        ("sub.s16 %h0, 1, 2", 0xffff),
        ("mul.hi.s32 %r0, -2, 3", 0xffff_ffff),
        ("mul.hi.u32 %r0, -2, 3", 2),
        ("mul.hi.u64 %d0, -1, -1", 0xffff_ffff_ffff_fffe),
        ("mul.wide.s16 %r0, -2, 3", 0xffff_fffa),
        ("mad.wide.u32 %d0, -1, 2, 3", 0x2_0000_0001),
        ("mul24.hi.u32 %r0, 0xff800000, 0x10", 0x800),
        ("div.s32 %r0, -7, 2", 0xffff_fffd),
        ("rem.s32 %r0, -7, 2", 0xffff_ffff),
        ("div.s32 %r0, 0x80000000, -1", 0x8000_0000),
        ("min.u32 %r0, -1, 1", 1),
        ("min.s32 %r0, -1, 1", 0xffff_ffff),
        ("abs.s64 %d0, -5", 5),
        ("dp4a.s32.u32 %r0, 0x01ff0203, 0xff010101, 10", 269),
        ("add.cc.u32 %r1, -1, 1; addc.u32 %r0, 5, 6", 12),
        ("sub.cc.u32 %r1, 0, 1; subc.u32 %r0, 9, 3", 5),
        ("mad.lo.cc.u32 %r1, -1, -1, -1; madc.hi.u32 %r0, -1, -1, 0", 0xffff_ffff),
        ("setp.lt.s32 %p0, -1, 0", 1),
        ("setp.lo.u32 %p0, -1, 0", 0),
        ("mov.pred %p1, 1; setp.eq.and.b32 %p0, 3, 3, !%p1", 0),
        ("setp.eq.b32 %p1|%p2, 3, 4; or.pred %p0, %p1, %p2", 1),
        ("set.gt.f32.s32 %r0, 2, 1", 0x3f80_0000),
    ]);
}

#[test]
fn bits() {
    check(&[
        ("shl.b32 %r0, 1, 32", 0),
        ("shr.s32 %r0, 0x80000000, 99", 0xffff_ffff),
        ("shr.u16 %h0, 0x8000, 15", 1),
        ("shf.l.wrap.b32 %r0, 0x80000000, 1, 33", 3),
        ("shf.r.clamp.b32 %r0, 5, 7, 40", 7),
        ("bfe.u32 %r0, 0xabcd, 4, 8", 0xbc),
        ("bfe.s32 %r0, 0xabcd, 4, 8", 0xffff_ffbc),
        ("bfe.s32 %r0, 0x80000000, 30, 8", 0xffff_fffe),
        ("bfi.b32 %r0, 0xff, 0x1000, 4, 4", 0x10f0),
        ("bfind.s32 %r0, -9", 3),
        ("bmsk.wrap.b32 %r0, 1, 2", 6),
        ("prmt.b32 %r0, 0x33221100, 0x77665584, 0x1c47", 0x11ff_8477),
        ("prmt.b32.f4e %r0, 0x33221100, 0x77665544, 1", 0x4433_2211),
        ("lop3.b32 %r0, 0xf0, 0xcc, 0xaa, 0x6a", 0x6a),
        ("popc.b64 %r0, -1", 64),
        ("clz.b32 %r0, 1", 31),
        ("brev.b32 %r0, 3", 0xc000_0000),
        ("mov.b64 %d0, {1, 2}", 0x2_0000_0001),
        ("mov.b32 %r1, 0x11223344; mov.b32 {_, %h1}, %r1; mov.b16 %h0, %h1", 0x1122),
        ("st.shared.u8 [%s], 0x80; bar.warp.sync -1; ld.shared.s8 %h0, [%s]", 0xff80),
    ]);
}

#[test]
fn floats() {
    check(&[
        ("add.rn.f32 %r0, 0f3F800000, 0f33800000", 0x3f80_0000),
        ("add.rp.f32 %r0, 0f3F800000, 0f00000001", 0x3f80_0001),
        ("sub.rz.f32 %r0, 0f3F800000, 0f00000001", 0x3f7f_ffff),
        ("sub.rm.f32 %r0, 1.0, 1.0", 0x8000_0000),
        ("mul.rz.f32 %r0, 0f7F000000, 4.0", 0x7f7f_ffff),
        ("mul.ftz.f32 %r0, 0f00800000, -0.5", 0x8000_0000),
        ("add.sat.f32 %r0, 0.75, 0.75", 0x3f80_0000),
        ("fma.rn.f32 %r0, 0f3F800001, 0f3F7FFFFE, -1.0", 0xa880_0000),
        ("div.rz.f32 %r0, 1.0, 3.0", 0x3eaa_aaaa),
        ("div.rn.f32 %r0, 1.0, 3.0", 0x3eaa_aaab),
        ("div.rp.f64 %d0, 1.0, 3.0", 0x3fd5_5555_5555_5556),
        ("sqrt.rm.f64 %d0, 2.0", 0x3ff6_a09e_667f_3bcc),
        ("fma.rp.f64 %d0, 0d3FF0000000000001, 0d3FF0000000000001, 0.0", 0x3ff0_0000_0000_0003),
        ("add.rz.f64 %d0, 0d7FEFFFFFFFFFFFFF, 0d7FEFFFFFFFFFFFFF", 0x7fef_ffff_ffff_ffff),
        ("min.f32 %r0, 0f7FC00000, 2.0", 0x4000_0000),
        ("max.NaN.f32 %r0, 0f7FC00000, 2.0", 0x7fff_ffff),
        ("min.f32 %r0, 0f00000000, 0f80000000", 0x8000_0000),
        ("ex2.approx.f32 %r0, -130.0", 0x0008_0000),
        ("ex2.approx.ftz.f32 %r0, -130.0", 0),
        ("copysign.f32 %r0, -1.0, 2.0", 0xc000_0000),
        ("setp.ne.f32 %p0, 0f7FC00000, 1.0", 0),
        ("setp.neu.f32 %p0, 0f7FC00000, 1.0", 1),
        ("mov.b32 %r1, 0x4000c200; fma.rn.f16x2 %r0, %r1, %r1, %r1", 0x4600_4600),
        ("mov.b32 %r1, 0x4000c000; neg.bf16x2 %r0, %r1", 0xc000_4000),
        // 1.5 * (1 + 1/128) is a tie in bf16, which the tiny addend breaks downward.
        ("mov.b16 %h1, 0x3fc0; mov.b16 %h2, 0x3f81; mov.b16 %h3, 0x8001; fma.rn.bf16 %h0, %h1, %h2, %h3", 0x3fc1),
    ]);
}

#[test]
fn conversions() {
    check(&[
        ("cvt.s64.s8 %d0, 0x80", 0xffff_ffff_ffff_ff80),
        ("cvt.sat.u8.s32 %r0, -4", 0),
        ("cvt.rzi.s32.f32 %r0, -2.75", 0xffff_fffe),
        ("cvt.rni.s32.f32 %r0, 2.5", 2),
        ("cvt.rzi.u16.f32 %h0, 0f7F800000", 0xffff),
        ("cvt.rzi.s32.f32 %r0, 0f7FC00000", 0),
        ("cvt.rmi.f32.f32 %r0, -0.5", 0xbf80_0000),
        ("cvt.rn.f32.u64 %r0, 0x8000008000000001", 0x5f00_0001),
        ("cvt.rz.f32.s32 %r0, 0x7fffffff", 0x4eff_ffff),
        ("cvt.rna.tf32.f32 %r0, 0f3F801000", 0x3f80_2000),
        ("cvt.rn.f16.f32 %h0, 65520.0", 0x7c00),
        ("cvt.rn.satfinite.f16.f32 %h0, 65520.0", 0x7bff),
        ("cvt.rn.relu.bf16x2.f32 %r0, 1.0, -1.0", 0x3f80_0000),
        ("cvt.rn.satfinite.e4m3x2.f32 %h0, 1000.0, 0f7FC00000", 0x7e7f),
        ("cvt.rn.satfinite.e2m1x2.f32 %q0, -2.5, 100.0; cvt.u32.u8 %r0, %q0", 0xc7),
        ("cvt.u8.u32 %q0, 0x1d; cvt.rn.f16x2.e2m1x2 %r0, %q0", 0x3800_c200),
        ("cvt.rp.ue8m0x2.f32 %h0, 1.5, 0.25", 0x807d),
        ("cvt.pack.sat.u8.s32.b32 %r0, 300, -1, 0x1234", 0x1234_ff00),
    ]);
}

/// Runs `code`, which makes `%r0` from `%r1`, on each input.
fn map(code: &str, inputs: &[u32]) -> Vec<u32> {
    let body = format!(
        "mov.u32 %r2, %ctaid.x; mad.lo.u32 %r2, %r2, 1024, %t; mad.wide.u32 %d0, %r2, 4, %a; mad.wide.u32 %d1, %r2, 4, %c;
        ld.global.b32 %r1, [%d0]; {code}; st.global.b32 [%d1], %r0;"
    );
    let kernel = Kernel::new(32, &body).inputs(bytes(inputs.iter().copied()), Vec::new()).output(inputs.len());
    kernel.blocks(inputs.len() as u32 / 1024, 1).run(0).unwrap().0
}

#[test]
fn every_f16_converts_as_other_crates_say() {
    let inputs: Vec<u32> = (0..1 << 16).collect();
    let wide = map("cvt.u16.u32 %h0, %r1; cvt.f32.f16 %r0, %h0", &inputs);
    let narrow = map(
        "cvt.rn.satfinite.e4m3x2.f16x2 %h0, %r1; cvt.rn.satfinite.e5m2x2.f16x2 %h1, %r1; mov.b32 %r0, {%h0, %h1}",
        &inputs,
    );
    for (code, (wide, narrow)) in wide.into_iter().zip(narrow).enumerate() {
        let value = f16::from_bits(code as u16).to_f32();
        if value.is_nan() {
            assert_eq!((wide, narrow), (0x7fff_ffff, 0x7f_007f));
        } else {
            let expected = [F8E4M3::from_f32(value).to_bits(), 0, F8E5M2::from_f32(value).to_bits(), 0];
            assert_eq!((wide, narrow.to_le_bytes()), (value.to_bits(), expected), "{value}");
        }
    }
}

#[test]
fn f32_rounds_to_16_bits_as_another_crate_says() {
    // Clearing low bits makes ties common.
    let inputs: Vec<u32> = (0..1 << 14).map(|index| noise(index) & u32::MAX << (index % 17)).collect();
    let nearest = map("cvt.rn.f16.f32 %h0, %r1; cvt.rn.bf16.f32 %h1, %r1; mov.b32 %r0, {%h0, %h1}", &inputs);
    let truncated = map("cvt.rz.bf16.f32 %h0, %r1; cvt.u32.u16 %r0, %h0", &inputs);
    for ((bits, nearest), truncated) in inputs.into_iter().zip(nearest).zip(truncated) {
        let value = f32::from_bits(bits);
        let expected = u32::from(bf16::from_f32(value).to_bits()) << 16 | u32::from(f16::from_f32(value).to_bits());
        assert!(value.is_nan() || (nearest, truncated) == (expected, bits >> 16), "{value}");
    }
}

#[test]
fn lanes_exchange_values() {
    type InLane = fn(u32) -> u32;
    let cases: [(&str, InLane); 9] = [
        ("shfl.sync.bfly.b32 %r0, %t, 5, 31, -1", |lane| lane ^ 5),
        ("shfl.sync.up.b32 %r0, %t, 2, 0x1800, -1", |lane| if lane % 8 < 2 { lane } else { lane - 2 }),
        (
            "shfl.sync.down.b32 %r0|%p0, %t, 3, 31, -1; @!%p0 mov.b32 %r0, 99",
            |lane| if lane < 29 { lane + 3 } else { 99 },
        ),
        ("shfl.sync.idx.b32 %r0, %t, 1, 0x1c1f, -1", |lane| lane / 4 * 4 + 1),
        ("setp.lt.u32 %p0, %t, 4; vote.sync.ballot.b32 %r0, !%p0, -1", |_| 0xffff_fff0),
        ("redux.sync.add.u32 %r0, %t, -1", |_| 496),
        ("shr.u32 %r1, %t, 4; match.any.sync.b32 %r0, %r1, -1", |lane| 0xffff << (lane / 16 * 16)),
        ("elect.sync _|%p0, -1; selp.b32 %r1, 1, 0, %p0; redux.sync.add.u32 %r0, %r1, -1", |_| 1),
        // Element (row, column) holds 8 * row + column.
        ("mad.lo.u32 %r1, %t, 0x20002, 0x10000; movmatrix.sync.aligned.m8n8.trans.b16 %r0, %r1", |lane| {
            (lane % 4 * 16 + lane / 4) * 0x10001 + 0x80000
        }),
    ];
    for (code, expected) in cases {
        let kernel = Kernel::new(1, &format!("{code}; mad.wide.u32 %d0, %t, 4, %c; st.global.b32 [%d0], %r0;"));
        assert_eq!(kernel.output(32).result(), (0..32).map(expected).collect::<Vec<_>>(), "{code}");
    }
}

#[test]
fn atomics_count_every_thread() {
    let body = "
        red.global.add.u32 [%c], %t;
        atom.global.max.s32 %r0, [%c+4], %t;
        atom.global.inc.u32 %r0, [%c+8], 9;
        mov.f32 %r1, 0.5;
        red.global.add.v2.f32 [%c+16], {%r1, %r1};
        st.shared.b32 [%s], 0;
        bar.sync 0;
        atom.shared.add.u32 %r0, [%s], 2;
        bar.sync 0;
        ld.shared.b32 %r0, [%s];
        st.global.b32 [%c+12], %r0;";
    assert_eq!(Kernel::new(2, body).output(6).result(), [2016, 63, 4, 128, 32f32.to_bits(), 32f32.to_bits()]);
}
