// RUN: warploom-opt %s -split-input-file -tritongpu-accelerate-matmul=exact-numerics -verify-diagnostics | FileCheck %s

// A scale byte of 0 is 2^-127, a subnormal.
// CHECK-LABEL: @smallest_scale(
// CHECK: [[LEAST:%.+]] = arith.constant dense<64>
// CHECK: [[BITS:%.+]] = arith.shli
// CHECK-NEXT: arith.maxui [[BITS]], [[LEAST]]
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#plain = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @smallest_scale(%a: tensor<128x64xi8, #rows>, %b: tensor<128x128xbf16, #columns>, %a_scale: tensor<128x4xi8, #plain>, %c: tensor<128x128xf32, #rows>) -> tensor<128x128xf32, #rows> {
    %d = tt.dot_scaled %a scale %a_scale, %b, %c lhs = e2m1 rhs = bf16 {fastMath = false} : tensor<128x64xi8, #rows>, tensor<128x4xi8, #plain> * tensor<128x128xbf16, #columns> -> tensor<128x128xf32, #rows>
    tt.return %d : tensor<128x128xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @scale_beyond_f16(
// CHECK: arith.mulf {{.*}} : tensor<128x128xf32
// CHECK-NEXT: arith.truncf {{.*}} to tensor<128x128xf16
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#plain = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @scale_beyond_f16(%a: tensor<128x64xi8, #rows>, %b: tensor<128x128xf16, #columns>, %a_scale: tensor<128x4xi8, #plain>, %c: tensor<128x128xf32, #rows>) -> tensor<128x128xf32, #rows> {
    %d = tt.dot_scaled %a scale %a_scale, %b, %c lhs = e2m1 rhs = fp16 {fastMath = false} : tensor<128x64xi8, #rows>, tensor<128x4xi8, #plain> * tensor<128x128xf16, #columns> -> tensor<128x128xf32, #rows>
    tt.return %d : tensor<128x128xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @packed_along_m(
// CHECK: ttg.fp4_to_fp %arg0 {axis = 0 : i32}
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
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

// CHECK-LABEL: @ieee_from_f16(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #blocked>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 4 : i32} {
  tt.func @ieee_from_f16(%x_ptrs: tensor<128x32x!tt.ptr<f16>, #rows>, %b_ptrs: tensor<32x64x!tt.ptr<f32>, #rows>, %c: tensor<128x64xf32, #rows>) -> tensor<128x64xf32, #rows> {
    %x = tt.load %x_ptrs : tensor<128x32x!tt.ptr<f16>, #rows>
    %a = arith.extf %x : tensor<128x32xf16, #rows> to tensor<128x32xf32, #rows>
    %b = tt.load %b_ptrs : tensor<32x64x!tt.ptr<f32>, #rows>
    %d_lhs = ttg.convert_layout %a : tensor<128x32xf32, #rows> -> tensor<128x32xf32, #a>
    %d_rhs = ttg.convert_layout %b : tensor<32x64xf32, #rows> -> tensor<32x64xf32, #b>
    // expected-remark @+2 {{MMA version 5}}
    // expected-note @+1 {{supports MMA v5}}
    %d = tt.dot %d_lhs, %d_rhs, %c : tensor<128x32xf32, #a> * tensor<32x64xf32, #b> -> tensor<128x64xf32, #rows>
    tt.return %d : tensor<128x64xf32, #rows>
  }
}

// -----

// Each thread block unpacks the rows that it has.
// CHECK: #linear = {{.*}}block = {{\[}}[64, 0]]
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

// CHECK-LABEL: @already_tiled(
// CHECK: arith.mulf
// CHECK: tt.dot %
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#plain = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
#given = #ttg.nvidia_mma<{versionMajor = 2, versionMinor = 0, warpsPerCTA = [1, 4], instrShape = [16, 8]}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @already_tiled(%a: tensor<128x64xi8, #rows>, %b: tensor<128x128xf8E4M3FN, #columns>, %a_scale: tensor<128x4xi8, #plain>, %b_scale: tensor<128x4xi8, #plain>, %c: tensor<128x128xf32, #given>) -> tensor<128x128xf32, #given> {
    %d = tt.dot_scaled %a scale %a_scale, %b scale %b_scale, %c lhs = e2m1 rhs = e4m3 {fastMath = false} : tensor<128x64xi8, #rows>, tensor<128x4xi8, #plain> * tensor<128x128xf8E4M3FN, #columns>, tensor<128x4xi8, #plain> -> tensor<128x128xf32, #given>
    tt.return %d : tensor<128x128xf32, #given>
  }
}

// -----

// CHECK-LABEL: @f64_into_f32(
// CHECK: arith.extf
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #blocked>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 4 : i32} {
  tt.func @f64_into_f32(%a: tensor<64x32xf64, #a>, %b: tensor<32x64xf64, #b>, %c: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    // expected-remark @+2 {{MMA version 5 acceleration not applied due to unsupported shapes or data types.}}
    // expected-note @+1 {{Target compute capability (100) supports MMA v5.}}
    %d = tt.dot %a, %b, %c, inputPrecision = tf32 : tensor<64x32xf64, #a> * tensor<32x64xf64, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @scaled_halves(
// CHECK: arith.mulf
// CHECK: ttng.tc_gen5_mma %
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#plain = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 4 : i32} {
  tt.func @scaled_halves(%a: tensor<128x128xbf16, #rows>, %b: tensor<128x128xf8E4M3FN, #columns>, %a_scale: tensor<128x4xi8, #plain>, %b_scale: tensor<128x4xi8, #plain>, %c: tensor<128x128xf32, #rows>) -> tensor<128x128xf32, #rows> {
    %d = tt.dot_scaled %a scale %a_scale, %b scale %b_scale, %c lhs = bf16 rhs = e4m3 {fastMath = false} : tensor<128x128xbf16, #rows>, tensor<128x4xi8, #plain> * tensor<128x128xf8E4M3FN, #columns>, tensor<128x4xi8, #plain> -> tensor<128x128xf32, #rows>
    tt.return %d : tensor<128x128xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @foreign_fp8(
// CHECK: tt.fp_to_fp {{.*}} -> tensor<64x32xf16
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:89", "ttg.num-warps" = 4 : i32} {
  tt.func @foreign_fp8(%a: tensor<64x32xf8E4M3FNUZ, #a>, %b: tensor<32x64xf8E4M3FNUZ, #b>, %c: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    %d = tt.dot %a, %b, %c : tensor<64x32xf8E4M3FNUZ, #a> * tensor<32x64xf8E4M3FNUZ, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}
