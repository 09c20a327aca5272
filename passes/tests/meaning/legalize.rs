//! Kernels with rare ops do the same once those are expanded.

use fastrand::Rng;
use warploom_dialect::Ir;
use warploom_passes::driver::registry::{Capability, Pass};

use super::{assert_same, execute, parse, text, transformed};

const TO_GPU: Pass =
    Pass::ToGpu { target: Capability(90), num_warps: 4, threads_per_warp: 32, num_ctas: 1, spread_rows: false };

/// Checks `pass` on `ir` for each of `launches`, and that no op named in `gone` is left.
fn check_on(ir: &Ir, pass: Pass, gone: &[&str], launches: &[[i32; 2]]) {
    let buffers = [1, 1000].map(|first: i32| (first..first + 256).flat_map(i32::to_le_bytes).collect());
    for passes in [&[pass][..], &[pass, Pass::Canonicalize, Pass::Cse, Pass::Licm]] {
        let expanded = transformed(ir, passes);
        let printed = text(&expanded);
        assert!(gone.iter().all(|name| text(ir).contains(name) && !printed.contains(name)), "{printed}");
        launches.iter().for_each(|numbers| assert_same(ir, &expanded, &buffers, numbers));
    }
}

/// `SHOW %x : type` prints a value.
fn kernel(element: &str, body: &str) -> Ir {
    parse(&format!(
        "tt.func public @kernel(%a: !tt.ptr<{element}>, %b: !tt.ptr<{element}>, %i: i32, %j: i32) {{
        %c0 = arith.constant 0 : i32
        %c1 = arith.constant 1 : i32
        %c3 = arith.constant 3 : i32
        %c10 = arith.constant 10 : i32
        %one = arith.constant 1 : i64
        %ten = arith.constant 10 : i64
        %stride = arith.constant 12 : i64
        {}
        tt.return
    }}",
        body.replace("SHOW", "tt.print \" \" {hex = true, isSigned = array<i32: 0>} :")
    ))
}

/// On TTIR and on TTGIR.
fn check(ir: &Ir, pass: Pass, gone: &[&str], launches: &[[i32; 2]]) {
    check_on(ir, pass, gone, launches);
    check_on(&transformed(ir, &[TO_GPU]), pass, gone, launches);
}

const CORNERS: &[[i32; 2]] = &[[0, 0], [-3, 5], [7, -2], [9, 9], [40, 0], [-40, -40], [i32::MAX, i32::MIN]];

#[test]
fn block_pointers_through_loops_and_conditionals() {
    let body = "
        %from = tt.make_tensor_ptr %a, [%ten, %ten], [%stride, %one], [%i, %j] {order = array<i32: 1, 0>} : <tensor<4x8xf32>>
        %to = tt.make_tensor_ptr %b, [%ten, %ten], [%one, %stride], [%j, %i] {order = array<i32: 0, 1>} : <tensor<4x8xf32>>
        %end:2 = scf.for %k = %c0 to %c3 step %c1 iter_args(%p = %from, %q = %to) -> (BLOCK, BLOCK) : i32 {
            %x = tt.load %p {boundaryCheck = array<i32: 0, 1>, padding = 2 : i32} : BLOCK
            tt.store %q, %x {boundaryCheck = array<i32: 0, 1>} : BLOCK
            %odd = arith.trunci %k : i32 to i1
            %next = scf.if %odd -> BLOCK {
                %moved = tt.advance %p, [%c1, %c3] : <tensor<4x8xf32>>
                scf.yield %moved : BLOCK
            } else {
                scf.yield %q : BLOCK
            }
            %other = arith.select %odd, %q, %p : BLOCK
            scf.yield %next, %other : BLOCK, BLOCK
        }
        %last:2 = scf.while (%n = %c0, %p = %end#0) : (i32, BLOCK) -> (BLOCK, i32) {
            %more = arith.cmpi slt, %n, %c3 : i32
            scf.condition(%more) %p, %n : BLOCK, i32
        } do {
        ^bb0(%p: BLOCK, %n: i32):
            %moved = tt.advance %p, [%c0, %n] : <tensor<4x8xf32>>
            %m = arith.addi %n, %c1 : i32
            scf.yield %m, %moved : i32, BLOCK
        }
        %y = tt.load %last#0 {boundaryCheck = array<i32: 0, 1>, padding = 1 : i32} : BLOCK
        SHOW %y : tensor<4x8xf32>
        %whole = tt.make_tensor_ptr %a, [%one, %one], [%stride, %one], [%c1, %c3] {order = array<i32: 1, 0>} : <tensor<4x8xf32>>
        %z = tt.load %whole : BLOCK
        SHOW %z : tensor<4x8xf32>";
    let ir = kernel("f32", &body.replace("BLOCK", "!tt.ptr<tensor<4x8xf32>>"));
    check_on(&ir, Pass::ExpandBlockPointers, &["tt.make_tensor_ptr", "tt.advance", "ptr<tensor"], CORNERS);
}

#[test]
fn descriptors_load_store_and_reduce() {
    for (element, block, kind) in [("f32", "f32", "add"), ("i32", "si32", "min"), ("i32", "ui32", "max")] {
        let body = "
            %from = tt.make_tensor_descriptor %a, [%c10, %c10], [%stride, %one] {padding = 2 : i32} : <E>, <tensor<4x8xB>>
            %to = tt.make_tensor_descriptor %b, [%c10, %c10], [%stride, %one] : <E>, <tensor<4x8xB>>
            %ones = arith.constant dense<-1> : tensor<4x8xi32>
            %high = tt.bitcast %ones : tensor<4x8xi32> -> tensor<4x8xE>
            %end:2 = scf.for %k = %c0 to %c3 step %c1 iter_args(%p = %from, %q = %to) -> (DESC, DESC) : i32 {
                %x = tt.descriptor_load %p[%i, %j] : DESC -> tensor<4x8xE>
                SHOW %x : tensor<4x8xE>
                tt.descriptor_store %q[%j, %k], %x : DESC, tensor<4x8xE>
                tt.descriptor_reduce KIND, %q[%k, %i], %x : DESC, tensor<4x8xE>
                scf.yield %q, %p : DESC, DESC
            }
            tt.descriptor_reduce KIND, %end#0[%i, %j], %high : DESC, tensor<4x8xE>";
        let body = body.replace("DESC", "!tt.tensordesc<tensor<4x8xB>>").replace("KIND", kind);
        let body = body.replace("E>", &format!("{element}>")).replace("B>", &format!("{block}>"));
        check(
            &kernel(element, &body),
            Pass::ExpandDescriptors { unless_tma: false, num_ctas: 1 },
            &["tensordesc", "tt.descriptor_"],
            CORNERS,
        );
    }
}

#[test]
fn descriptors_gather_scatter_and_drop_dimensions() {
    let body = "
        %from = tt.make_tensor_descriptor %a, [%c10, %c10], [%stride, %one] : <i32>, <tensor<1x8xsi32>>
        %to = tt.make_tensor_descriptor %b, [%c10, %c10], [%stride, %one] : <i32>, <tensor<1x8xsi32>>
        %rows = arith.constant dense<[3, -1, 9, 10, 0, 2147483647, 5, 4]> : tensor<8xi32>
        %x = tt.descriptor_gather %from[%rows, %j] : (DESC, tensor<8xi32>, i32) -> tensor<8x8xi32>
        SHOW %x : tensor<8x8xi32>
        tt.descriptor_scatter %to[%rows, %i], %x : DESC, tensor<8xi32>, i32, tensor<8x8xi32>
        %row = tt.descriptor_load %from[%i, %j] : DESC -> tensor<8xi32>
        SHOW %row : tensor<8xi32>";
    let ir = kernel("i32", &body.replace("DESC", "!tt.tensordesc<tensor<1x8xsi32>>"));
    check(&ir, Pass::ExpandDescriptors { unless_tma: false, num_ctas: 1 }, &["tensordesc", "tt.descriptor_"], CORNERS);
}

#[test]
fn mapped_functions_with_control_flow() {
    let body = r#"
        %range = tt.make_range {start = 0 : i32, end = 16 : i32} : tensor<16xi32>
        %xs = tt.reshape %range : tensor<16xi32> -> tensor<4x4xi32>
        %ys:2 = "tt.map_elementwise"(%xs) <{pack = 1 : i32}> ({
        ^bb0(%x: i32):
            %small = arith.cmpi slt, %x, %i : i32
            cf.cond_br %small, ^bb1, ^bb2
        ^bb1:
            %sum = scf.for %k = %j to %x step %c3 iter_args(%s = %c1) -> (i32) : i32 {
                %t = arith.addi %s, %k : i32
                scf.yield %t : i32
            }
            tt.map_elementwise.return %sum, %x : i32, i32
        ^bb2:
            %back = arith.subi %x, %i : i32
            %valid = arith.cmpi sge, %back, %c0 : i32
            tt.assert %valid, "only this arm sees it" : i1
            %at = tt.addptr %a, %back : !tt.ptr<i32>, i32
            %first = tt.load %at : !tt.ptr<i32>
            %grown = scf.while (%n = %first) : (i32) -> i32 {
                %more = arith.cmpi slt, %n, %c10 : i32
                %m = arith.addi %n, %c1 : i32
                scf.condition(%more) %m : i32
            } do {
            ^bb0(%n: i32):
                %m = arith.muli %n, %c3 : i32
                scf.yield %m : i32
            }
            tt.map_elementwise.return %grown, %j : i32, i32
        }) : (tensor<4x4xi32>) -> (tensor<4x4xi32>, tensor<4x4xi32>)
        SHOW %ys#0 : tensor<4x4xi32>
        SHOW %ys#1 : tensor<4x4xi32>"#;
    check(&kernel("i32", body), Pass::ExpandMaps, &["map_elementwise"], &CORNERS[..6]);
}

#[test]
fn mapped_functions_of_packs() {
    let body = r#"
        %range = tt.make_range {start = 0 : i32, end = 16 : i32} : tensor<16xi32>
        %xs = tt.reshape %range : tensor<16xi32> -> tensor<8x2xi32>
        %ys = "tt.map_elementwise"(%xs) <{pack = 4 : i32}> ({
        ^bb0(%w: i32, %x: i32, %y: i32, %z: i32):
            %product = arith.muli %x, %z : i32
            tt.map_elementwise.return %y, %product, %i, %w : i32, i32, i32, i32
        }) : (tensor<8x2xi32>) -> tensor<8x2xi32>
        SHOW %ys : tensor<8x2xi32>"#;
    check_on(&kernel("i32", body), Pass::ExpandMaps, &["map_elementwise"], &[[7, 0]]);
}

#[test]
fn constants_and_concatenations() {
    let body = "
        %linear = arith.constant dense<[[250, 253, 0, 3], [240, 243, 246, 249]]> : tensor<2x4xi8>
        %wide = arith.constant dense<[0, 5000000000]> : tensor<2xi64>
        %table = arith.constant dense<[[0.5, 0.5], [-1.0, 7.0], [2.0, 2.0], [2.0, 2.0]]> : tensor<4x2xf16>
        %flags = arith.constant dense<[true, false, false, true]> : tensor<4xi1>
        %primes = arith.constant dense<[2, 3, 5, 7]> : tensor<4xi32>
        %range = tt.make_range {start = 0 : i32, end = 4 : i32} : tensor<4xi32>
        %both = tt.cat %primes, %range : tensor<4xi32> -> tensor<8xi32>
        SHOW %linear : tensor<2x4xi8>
        SHOW %wide : tensor<2xi64>
        SHOW %table : tensor<4x2xf16>
        SHOW %flags : tensor<4xi1>
        SHOW %both : tensor<8xi32>";
    check(&kernel("i32", body), Pass::ExpandShapes, &["tt.cat", "dense<["], &[[0, 0]]);
}

#[test]
fn assumptions_change_nothing_that_they_allow() {
    let body = "
        %rest = arith.remsi %j, %c10 : i32
        %divides = arith.cmpi eq, %rest, %c0 : i32
        %positive = arith.cmpi sgt, %i, %c0 : i32
        scf.if %positive {
            %both = arith.andi %divides, %positive : i1
            llvm.intr.assume %both : i1
            SHOW %i : i32
            SHOW %j : i32
        }
        SHOW %i : i32
        SHOW %j : i32";
    check(&kernel("i32", body), Pass::ApplyAssumptions, &["assume"], &[[5, 30], [1, -10], [-4, 7]]);
}

/// Every pair of special values, then random bits, some with exponents close to each other.
#[test]
fn float_remainders_are_exact() {
    const COUNT: usize = 1024;
    let mut rng = Rng::with_seed(1);
    for (ty, bytes, fraction_bits) in [("f16", 2, 10), ("bf16", 2, 7), ("f32", 4, 23), ("f64", 8, 52)] {
        let sign = 1u64 << (8 * bytes - 1);
        let infinity = sign - (1 << fraction_bits);
        let specials =
            [0, sign, 1, 3, 1 << fraction_bits, infinity - 1, infinity, infinity + 1, sign | infinity, sign / 2];
        let mut pairs: Vec<[u64; 2]> = specials.iter().flat_map(|&x| specials.map(|y| [x, y])).collect();
        while pairs.len() < COUNT {
            let x = rng.u64(..);
            pairs.extend([[x, rng.u64(..)], [x, x ^ rng.u64(..8 << fraction_bits)]]);
        }
        let buffers =
            [0, 1].map(|side| pairs.iter().flat_map(|pair| pair[side].to_le_bytes()[..bytes].to_vec()).collect());
        let body = "
            %range = tt.make_range {start = 0 : i32, end = 1024 : i32} : tensor<1024xi32>
            %as = tt.splat %a : !tt.ptr<E> -> PTRS
            %bs = tt.splat %b : !tt.ptr<E> -> PTRS
            %ap = tt.addptr %as, %range : PTRS, tensor<1024xi32>
            %bp = tt.addptr %bs, %range : PTRS, tensor<1024xi32>
            %x = tt.load %ap : PTRS
            %y = tt.load %bp : PTRS
            %rest = arith.remf %x, %y : tensor<1024xE>
            %is_nan = arith.cmpf uno, %rest, %rest : tensor<1024xE>
            %zero = arith.constant dense<0.0> : tensor<1024xE>
            %number = arith.select %is_nan, %zero, %rest : tensor<1024xi1>, tensor<1024xE>
            SHOW %is_nan : tensor<1024xi1>
            SHOW %number : tensor<1024xE>
            %last = tt.addptr %a, %i : !tt.ptr<E>, i32
            %scalar = tt.load %last : !tt.ptr<E>
            %divisor = arith.constant 0.3 : TYPE
            %one_rest = arith.remf %scalar, %divisor : TYPE
            SHOW %one_rest : TYPE";
        let body = body.replace("PTRS", "tensor<1024x!tt.ptr<E>>").replace("E>", &format!("{ty}>")).replace("TYPE", ty);
        let ir = kernel(ty, &body);
        let expanded = transformed(&ir, &[Pass::ExpandMath, Pass::Canonicalize]);
        assert!(!text(&expanded).contains("remf"));
        assert!(execute(&ir, &buffers, &[0, 0]).printed.lines().count() > COUNT);
        assert_same(&ir, &expanded, &buffers, &[1023, 0]);
    }
}
