// RUN: warploom-opt %s -split-input-file -tritongpu-accelerate-matmul -verify-diagnostics | FileCheck %s

// The scale byte is the exponent of a bf16. It is repeated 32 times, and 255 gives NaN.
// CHECK: #[[$PAIRS:.+]] = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8]
// CHECK-LABEL: @fp4_by_bf16(
// CHECK-NEXT: [[NAN:%.+]] = arith.constant dense<0x7FC0>
// CHECK-NEXT: [[FF:%.+]] = arith.constant dense<-1>
// CHECK-NEXT: [[SEVEN:%.+]] = arith.constant dense<7>
// CHECK-NEXT: [[A:%.+]] = ttg.fp4_to_fp %arg0 {axis = 1 : i32} {{.*}} -> tensor<128x128xbf16, #[[$PAIRS]]>
// CHECK-NEXT: [[WIDE:%.+]] = arith.extui %arg2
// CHECK-NEXT: arith.shli [[WIDE]], [[SEVEN]]
// CHECK-NEXT: tt.bitcast
// CHECK: tt.broadcast {{.*}} -> tensor<128x4x32xbf16
// CHECK-NEXT: tt.reshape {{.*}} -> tensor<128x128xbf16, #linear>
// CHECK: [[SCALED:%.+]] = arith.mulf [[A]]
// CHECK-NEXT: arith.cmpi eq, %arg2, [[FF]]
// CHECK: arith.select %{{[0-9]+}}, [[NAN]], [[SCALED]]
// CHECK-NOT: tt.fp_to_fp
// CHECK: tt.dot {{.*}}kWidth = 8
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#plain = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @fp4_by_bf16(%a: tensor<128x64xi8, #rows>, %b: tensor<128x128xbf16, #columns>, %a_scale: tensor<128x4xi8, #plain>, %c: tensor<128x128xf32, #rows>) -> tensor<128x128xf32, #rows> {
    %d = tt.dot_scaled %a scale %a_scale, %b, %c lhs = e2m1 rhs = bf16 {fastMath = false} : tensor<128x64xi8, #rows>, tensor<128x4xi8, #plain> * tensor<128x128xbf16, #columns> -> tensor<128x128xf32, #rows>
    tt.return %d : tensor<128x128xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @fast_math(
// CHECK: arith.mulf
// CHECK-NOT: arith.select
// CHECK: tt.dot
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#plain = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @fast_math(%a: tensor<128x64xi8, #rows>, %b: tensor<128x128xbf16, #columns>, %a_scale: tensor<128x4xi8, #plain>, %c: tensor<128x128xf32, #rows>) -> tensor<128x128xf32, #rows> {
    %d = tt.dot_scaled %a scale %a_scale, %b, %c lhs = e2m1 rhs = bf16 {fastMath = true} : tensor<128x64xi8, #rows>, tensor<128x4xi8, #plain> * tensor<128x128xbf16, #columns> -> tensor<128x128xf32, #rows>
    tt.return %d : tensor<128x128xf32, #rows>
  }
}

// -----

// The scales of B come with N first.
// CHECK-LABEL: @fp8_by_fp8(
// CHECK: tt.fp_to_fp %arg0 : tensor<128x128xf8E4M3FN, {{.*}} -> tensor<128x128xbf16
// CHECK: tt.fp_to_fp %arg1 : tensor<128x128xf8E5M2, {{.*}} -> tensor<128x128xbf16
// CHECK-NEXT: tt.trans %arg3 {order = array<i32: 1, 0>}
// CHECK: tt.trans %{{.+}} {order = array<i32: 0, 2, 1>} {{.*}} -> tensor<4x32x128xbf16
// CHECK: tt.dot {{.*}}xbf16
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#plain = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
module attributes {ttg.target = "cuda:89", "ttg.num-warps" = 4 : i32} {
  tt.func @fp8_by_fp8(%a: tensor<128x128xf8E4M3FN, #rows>, %b: tensor<128x128xf8E5M2, #columns>, %a_scale: tensor<128x4xi8, #plain>, %b_scale: tensor<128x4xi8, #plain>, %c: tensor<128x128xf32, #rows>) -> tensor<128x128xf32, #rows> {
    %d = tt.dot_scaled %a scale %a_scale, %b scale %b_scale, %c lhs = e4m3 rhs = e5m2 {fastMath = false} : tensor<128x128xf8E4M3FN, #rows>, tensor<128x4xi8, #plain> * tensor<128x128xf8E5M2, #columns>, tensor<128x4xi8, #plain> -> tensor<128x128xf32, #rows>
    tt.return %d : tensor<128x128xf32, #rows>
  }
}

// -----

// Beside f16, the scale is the exponent of an f32.
// CHECK-LABEL: @f16(
// CHECK: arith.constant dense<0x7E00>
// CHECK: arith.constant dense<23>
// CHECK: ttg.fp4_to_fp {{.*}} -> tensor<128x128xf16
// CHECK: tt.bitcast {{.*}} -> tensor<128x4xf32
// CHECK-NEXT: arith.truncf
// CHECK: tt.dot {{.*}}xf16
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#plain = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @f16(%a: tensor<128x64xi8, #rows>, %b: tensor<128x128xf16, #columns>, %a_scale: tensor<128x4xi8, #plain>, %c: tensor<128x128xf32, #rows>) -> tensor<128x128xf32, #rows> {
    %d = tt.dot_scaled %a scale %a_scale, %b, %c lhs = e2m1 rhs = fp16 {fastMath = false} : tensor<128x64xi8, #rows>, tensor<128x4xi8, #plain> * tensor<128x128xf16, #columns> -> tensor<128x128xf32, #rows>
    tt.return %d : tensor<128x128xf32, #rows>
  }
}

// -----

// Unpacking the slower dimension takes a linear encoding.
// CHECK-LABEL: @fp4_across_the_order(
// CHECK: ttg.fp4_to_fp %arg1 {axis = 0 : i32} {{.*}} -> tensor<128x128xbf16, #linear
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @fp4_across_the_order(%a: tensor<128x128xbf16, #rows>, %b: tensor<64x128xi8, #rows>, %c: tensor<128x128xf32, #rows>) -> tensor<128x128xf32, #rows> {
    %d = tt.dot_scaled %a, %b, %c lhs = bf16 rhs = e2m1 {fastMath = false} : tensor<128x128xbf16, #rows> * tensor<64x128xi8, #rows> -> tensor<128x128xf32, #rows>
    tt.return %d : tensor<128x128xf32, #rows>
  }
}

// -----

// That encoding spans twice the result, so in a cluster the thread blocks fall outside it.
// CHECK: #linear = {{.*}}block = {{\[}}[128, 0]]
// CHECK-LABEL: @fp4_in_a_cluster(
// CHECK: ttg.fp4_to_fp %arg1
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0], CTAsPerCGA = [2, 1], CTASplitNum = [2, 1], CTAOrder = [1, 0]}>
module attributes {ttg.target = "cuda:90", "ttg.num-warps" = 4 : i32, "ttg.num-ctas" = 2 : i32} {
  tt.func @fp4_in_a_cluster(%a: tensor<128x128xbf16, #rows>, %b: tensor<64x128xi8, #rows>, %c: tensor<128x128xf32, #rows>) -> tensor<128x128xf32, #rows> {
    %d = tt.dot_scaled %a, %b, %c lhs = bf16 rhs = e2m1 {fastMath = false} : tensor<128x128xbf16, #rows> * tensor<64x128xi8, #rows> -> tensor<128x128xf32, #rows>
    tt.return %d : tensor<128x128xf32, #rows>
  }
}

// -----

// With one scale along K, the reshape keeps a blocked encoding.
// CHECK-LABEL: @one_group(
// CHECK: tt.reshape {{.*}} -> tensor<128x32xbf16, #blocked
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#plain = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @one_group(%a: tensor<128x32xf8E4M3FN, #rows>, %b: tensor<32x128xbf16, #columns>, %a_scale: tensor<128x1xi8, #plain>, %c: tensor<128x128xf32, #rows>) -> tensor<128x128xf32, #rows> {
    %d = tt.dot_scaled %a scale %a_scale, %b, %c lhs = e4m3 rhs = bf16 {fastMath = false} : tensor<128x32xf8E4M3FN, #rows>, tensor<128x1xi8, #plain> * tensor<32x128xbf16, #columns> -> tensor<128x128xf32, #rows>
    tt.return %d : tensor<128x128xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @wgmma(
// CHECK: ttng.warp_group_dot {{.*}}kWidth = 2}>> * !ttg.memdesc<128x128xbf16
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#plain = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
module attributes {ttg.target = "cuda:90", "ttg.num-warps" = 4 : i32} {
  tt.func @wgmma(%a: tensor<128x64xi8, #rows>, %b: tensor<128x128xbf16, #columns>, %a_scale: tensor<128x4xi8, #plain>, %c: tensor<128x128xf32, #rows>) -> tensor<128x128xf32, #rows> {
    %d = tt.dot_scaled %a scale %a_scale, %b, %c lhs = e2m1 rhs = bf16 {fastMath = false} : tensor<128x64xi8, #rows>, tensor<128x4xi8, #plain> * tensor<128x128xbf16, #columns> -> tensor<128x128xf32, #rows>
    tt.return %d : tensor<128x128xf32, #rows>
  }
}

// -----

// A scale on B alone moves to A, which stays in registers.
// CHECK-LABEL: @scale_on_b(
// CHECK-NEXT: arith.constant
// CHECK: [[A:%.+]] = tt.trans %arg0
// CHECK-NEXT: [[B:%.+]] = tt.trans %arg1
// CHECK-NEXT: tt.trans %arg3
// CHECK-NEXT: ttg.fp4_to_fp [[B]] {axis = 1 : i32}
// CHECK: ttg.local_alloc [[A]]
// CHECK: ttng.warp_group_dot {{.*}} -> tensor<128x32xf32, #mma>
// CHECK: [[D:%.+]] = tt.trans {{.*}} -> tensor<32x128xf32
// CHECK-NEXT: tt.return [[D]]
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#plain = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
module attributes {ttg.target = "cuda:90", "ttg.num-warps" = 4 : i32} {
  tt.func @scale_on_b(%a: tensor<32x128xbf16, #rows>, %b: tensor<64x128xi8, #columns>, %b_scale: tensor<128x4xi8, #plain>, %c: tensor<32x128xf32, #rows>) -> tensor<32x128xf32, #rows> {
    %d = tt.dot_scaled %a, %b scale %b_scale, %c lhs = bf16 rhs = e2m1 {fastMath = false} : tensor<32x128xbf16, #rows> * tensor<64x128xi8, #columns>, tensor<128x4xi8, #plain> -> tensor<32x128xf32, #rows>
    tt.return %d : tensor<32x128xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @batched(
// CHECK: tt.broadcast {{.*}} -> tensor<2x32x2x32xbf16
// CHECK: ttg.fp4_to_fp %arg2 {axis = 1 : i32}
// CHECK: tt.trans %{{.+}} {order = array<i32: 0, 1, 3, 2>}
// CHECK: tt.dot {{.*}} -> tensor<2x32x16xf32, #mma>
#cube = #ttg.blocked<{sizePerThread = [1, 1, 4], threadsPerWarp = [1, 4, 8], warpsPerCTA = [1, 4, 1], order = [2, 1, 0]}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @batched(%a: tensor<2x32x64xf8E4M3FN, #cube>, %a_scale: tensor<2x32x2xi8, #cube>, %b: tensor<2x32x16xi8, #cube>, %b_scale: tensor<2x16x2xi8, #cube>, %c: tensor<2x32x16xf32, #cube>) -> tensor<2x32x16xf32, #cube> {
    %d = tt.dot_scaled %a scale %a_scale, %b scale %b_scale, %c lhs = e4m3 rhs = e2m1 {fastMath = false} : tensor<2x32x64xf8E4M3FN, #cube>, tensor<2x32x2xi8, #cube> * tensor<2x32x16xi8, #cube>, tensor<2x16x2xi8, #cube> -> tensor<2x32x16xf32, #cube>
    tt.return %d : tensor<2x32x16xf32, #cube>
  }
}

// -----

// fp4 that is not packed along K is left as it is.
// CHECK-LABEL: @packed_along_m(
// CHECK-NEXT: tt.dot_scaled
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#plain = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @packed_along_m(%a: tensor<64x128xi8, #rows>, %b: tensor<128x128xbf16, #columns>, %a_scale: tensor<128x4xi8, #plain>, %c: tensor<128x128xf32, #rows>) -> tensor<128x128xf32, #rows> {
    %d = tt.dot_scaled %a scale %a_scale, %b, %c lhs = e2m1 rhs = bf16 {fastMath = false, lhs_k_pack = false} : tensor<64x128xi8, #rows>, tensor<128x4xi8, #plain> * tensor<128x128xbf16, #columns> -> tensor<128x128xf32, #rows>
    tt.return %d : tensor<128x128xf32, #rows>
  }
}

// -----

// So is a dot that has an MMA encoding.
// CHECK-LABEL: @already_tiled(
// CHECK-NEXT: tt.dot_scaled
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#plain = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
#given = #ttg.nvidia_mma<{versionMajor = 2, versionMinor = 0, warpsPerCTA = [1, 4], instrShape = [16, 8]}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 4 : i32} {
  tt.func @already_tiled(%a: tensor<128x64xi8, #rows>, %b: tensor<128x128xf8E4M3FN, #columns>, %a_scale: tensor<128x4xi8, #plain>, %b_scale: tensor<128x4xi8, #plain>, %c: tensor<128x128xf32, #given>) -> tensor<128x128xf32, #given> {
    %d = tt.dot_scaled %a scale %a_scale, %b scale %b_scale, %c lhs = e2m1 rhs = e4m3 {fastMath = false} : tensor<128x64xi8, #rows>, tensor<128x4xi8, #plain> * tensor<128x128xf8E4M3FN, #columns>, tensor<128x4xi8, #plain> -> tensor<128x128xf32, #given>
    tt.return %d : tensor<128x128xf32, #given>
  }
}
