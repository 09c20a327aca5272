//! Known values of the libdevice calls that are instructions, or nearly. `tests/corpus/rounding.py` has every function.

use std::iter::repeat;

use super::{Kernel, to_bytes};

fn call(symbol: &str, [from, to]: [&str; 2], operands: &[u64], is_pure: bool) -> Kernel {
    let names = &["a", "b", "c"][..operands.len()];
    let load = |kernel: Kernel, (name, &bits): (&&str, &u64)| kernel.load(name, "64", from, repeat(bits));
    let (args, types) = (names.join(", %"), vec![format!("tensor<64x{from}>"); names.len()].join(", "));
    let kernel = names.iter().zip(operands).fold(Kernel::default(), load).then(&format!(
        r#"%y = tt.extern_elementwise %{args} {{libname = "", libpath = "", pure = {is_pure}, symbol = "__nv_{symbol}"}}
             : ({types}) -> tensor<64x{to}>"#
    ));
    kernel.store("y", "64", to)
}

#[test]
fn each_kind_of_call_gives_known_values() {
    let (single, double) = (|value: f32| u64::from(value.to_bits()), f64::to_bits);
    let cases: &[(&str, [&str; 2], &[u64], u64)] = &[
        ("float2int_rd", ["f32", "i32"], &[single(-0.5)], 0xffff_ffff),
        ("float2uint_rn", ["f32", "i32"], &[single(2.5)], 2),
        ("float2ull_ru", ["f32", "i64"], &[single(1e30)], u64::MAX),
        ("double2ll_rz", ["f64", "i64"], &[double(f64::NAN)], 1 << 63),
        ("int2float_rd", ["i32", "f32"], &[0x7fff_ffff], 0x4eff_ffff),
        ("ull2double_rz", ["i64", "f64"], &[u64::MAX], 0x43ef_ffff_ffff_ffff),
        ("double2float_ru", ["f64", "f32"], &[1], 1),
        ("double2float_rz", ["f64", "f32"], &[double(1e300)], single(f32::MAX)),
        ("fsub_rd", ["f32"; 2], &[single(1.0); 2], single(-0.0)),
        ("frcp_rd", ["f32"; 2], &[single(3.0)], 0x3eaa_aaaa),
        ("dsqrt_rz", ["f64"; 2], &[double(2.0)], 0x3ff6_a09e_667f_3bcc),
        // The errors of these lie below the least subnormal.
        ("dmul_ru", ["f64"; 2], &[1, 1], 1),
        ("ddiv_ru", ["f64"; 2], &[1, double(0.75)], 2),
        ("fma_rz", ["f64"; 2], &[1, 1 << 63 | 1, double(1.0)], 0x3fef_ffff_ffff_ffff),
        ("brev", ["i32"; 2], &[0x8000_0006], 0x6000_0001),
        ("brevll", ["i64"; 2], &[3], 3 << 62),
        ("popc", ["i32"; 2], &[0x8000_0106], 4),
        ("popcll", ["i64", "i32"], &[u64::MAX << 3], 61),
        ("clz", ["i32"; 2], &[0], 32),
        ("clzll", ["i64", "i32"], &[5], 61),
        ("clzll", ["i64", "i32"], &[1 << 32 | 5], 31),
        ("clzll", ["i64", "i32"], &[0], 64),
        ("ffs", ["i32"; 2], &[0], 0),
        ("ffs", ["i32"; 2], &[0x8000_0000], 32),
        ("ffsll", ["i64", "i32"], &[3 << 40], 41),
        ("mulhi", ["i32"; 2], &[0x8000_0000, 6], 0xffff_fffd),
        ("mul64hi", ["i64"; 2], &[u64::MAX, u64::MAX], 0),
        ("byte_perm", ["i32"; 2], &[0xb3b2_b1b0, 0xb7b6_b5b4, 0xffff_9c70], 0xb1b4_b7b0),
        ("mul24", ["i32"; 2], &[0x12ff_ffff, 5], 0xffff_fffb),
        ("hadd", ["i32"; 2], &[0x8000_0000, 0xffff_ffff], 0xbfff_ffff),
        ("rhadd", ["i32"; 2], &[0xffff_fffd, 0], 0xffff_ffff),
        ("uhadd", ["i32"; 2], &[0xffff_ffff, 0xffff_fffe], 0xffff_fffe),
        ("urhadd", ["i32"; 2], &[0xffff_ffff, 2], 0x8000_0001),
        ("sad", ["i32"; 2], &[0xffff_fffd, 4, 10], 17),
        ("usad", ["i32"; 2], &[4, 0xffff_fffd, 10], 3),
        ("double2hiint", ["f64", "i32"], &[0x8123_4567_89ab_cdef], 0x8123_4567),
        ("double2loint", ["f64", "i32"], &[0x8123_4567_89ab_cdef], 0x89ab_cdef),
        ("hiloint2double", ["i32", "f64"], &[0x8123_4567, 0x89ab_cdef], 0x8123_4567_89ab_cdef),
        ("rcp64h", ["f64"; 2], &[double(3.0)], 0x3fd5_5555_0000_0000),
        ("frsqrt_rn", ["f32"; 2], &[2], single(2f32.powi(74))),
        ("frsqrt_rn", ["f32"; 2], &[single(2.0)], 0x3f35_04f3),
        ("logbf", ["f32"; 2], &[0x8000_0003], single(-148.0)),
        ("logb", ["f64"; 2], &[double(f64::NEG_INFINITY)], double(f64::INFINITY)),
        ("umul24", ["i32"; 2], &[0x12ff_ffff, 5], 0x04ff_fffb),
    ];
    for (&(symbol, types, operands, wanted), is_pure) in cases.iter().flat_map(|case| [(case, true), (case, false)]) {
        let kernel = call(symbol, types, operands, is_pure);
        let results = kernel.interpret().buffers.pop().unwrap();
        assert_eq!(results, to_bytes(types[1], [wanted; 64]), "{symbol}");
        kernel.check(75, 4);
    }
}

#[test]
fn a_name_or_a_type_that_libdevice_lacks_is_refused() {
    for (symbol, types, cause) in [
        ("int2double_rz", ["i32", "f64"], "is not supported"),
        ("float2double_rn", ["f32", "f64"], "is not supported"),
        ("int2ll_rn", ["i32", "i64"], "is not supported"),
        ("float2int_rm", ["f32", "i32"], "is not supported"),
        ("float2ll_rz", ["f32", "i32"], "takes (f32) and gives i64"),
        ("dadd_ru", ["f64"; 2], "takes (f64, f64) and gives f64"),
    ] {
        let error = call(symbol, types, &[0], true).compile(90, 4).unwrap_err();
        assert!(error.message.contains(cause), "{error}");
    }
}
