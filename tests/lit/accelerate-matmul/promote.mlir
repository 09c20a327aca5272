// RUN: warploom-opt %s -split-input-file -tritongpu-accelerate-matmul -verify-diagnostics | FileCheck %s

// `mma.sync` takes fp8 on 89 and 120 only.
// CHECK-LABEL: @fp8_sm80(
// CHECK: [[A:%.+]] = tt.fp_to_fp {{.*}} -> tensor<64x32xf16, {{.*}}kWidth = 4
// CHECK-NEXT: [[B:%.+]] = tt.fp_to_fp
// CHECK-NEXT: tt.dot [[A]], [[B]]
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @fp8_sm80(%a: tensor<64x32xf8E4M3FN, #a>, %b: tensor<32x64xf8E5M2, #b>, %c: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    %d = tt.dot %a, %b, %c : tensor<64x32xf8E4M3FN, #a> * tensor<32x64xf8E5M2, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @fp8_sm89(
// CHECK-NOT: tt.fp_to_fp
// CHECK: tt.dot {{.*}}xf8E4M3FN
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:89", "ttg.num-warps" = 4 : i32} {
  tt.func @fp8_sm89(%a: tensor<64x32xf8E4M3FN, #a>, %b: tensor<32x64xf8E5M2, #b>, %c: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    %d = tt.dot %a, %b, %c : tensor<64x32xf8E4M3FN, #a> * tensor<32x64xf8E5M2, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @fp8_sm90(
// CHECK: [[A:%.+]] = tt.fp_to_fp {{.*}} -> tensor<64x32xf16, {{.*}}kWidth = 4
// CHECK-NEXT: [[B:%.+]] = tt.fp_to_fp
// CHECK-NEXT: tt.dot [[A]], [[B]]
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:90", "ttg.num-warps" = 4 : i32} {
  tt.func @fp8_sm90(%a: tensor<64x32xf8E4M3FN, #a>, %b: tensor<32x64xf8E5M2, #b>, %c: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    // expected-remark @+2 {{MMA version 3 acceleration not applied due to unsupported shapes or data types.}}
    // expected-note @+1 {{Target compute capability (90) supports MMA v3.}}
    %d = tt.dot %a, %b, %c : tensor<64x32xf8E4M3FN, #a> * tensor<32x64xf8E5M2, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @fp8_sm110(
// CHECK: [[A:%.+]] = tt.fp_to_fp {{.*}} -> tensor<64x32xf16, {{.*}}kWidth = 4
// CHECK-NEXT: [[B:%.+]] = tt.fp_to_fp
// CHECK-NEXT: tt.dot [[A]], [[B]]
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:110", "ttg.num-warps" = 4 : i32} {
  tt.func @fp8_sm110(%a: tensor<64x32xf8E4M3FN, #a>, %b: tensor<32x64xf8E5M2, #b>, %c: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    %d = tt.dot %a, %b, %c : tensor<64x32xf8E4M3FN, #a> * tensor<32x64xf8E5M2, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @fp8_sm120(
// CHECK-NOT: tt.fp_to_fp
// CHECK: tt.dot {{.*}}xf8E4M3FN
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:120", "ttg.num-warps" = 4 : i32} {
  tt.func @fp8_sm120(%a: tensor<64x32xf8E4M3FN, #a>, %b: tensor<32x64xf8E5M2, #b>, %c: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    %d = tt.dot %a, %b, %c : tensor<64x32xf8E4M3FN, #a> * tensor<32x64xf8E5M2, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @fp8_sm121(
// CHECK: [[A:%.+]] = tt.fp_to_fp {{.*}} -> tensor<64x32xf16, {{.*}}kWidth = 4
// CHECK-NEXT: [[B:%.+]] = tt.fp_to_fp
// CHECK-NEXT: tt.dot [[A]], [[B]]
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:121", "ttg.num-warps" = 4 : i32} {
  tt.func @fp8_sm121(%a: tensor<64x32xf8E4M3FN, #a>, %b: tensor<32x64xf8E5M2, #b>, %c: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    %d = tt.dot %a, %b, %c : tensor<64x32xf8E4M3FN, #a> * tensor<32x64xf8E5M2, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// FMA works in the type of the accumulator.
// CHECK-LABEL: @f16_for_fma(
// CHECK-NEXT: [[A:%.+]] = arith.extf %arg0 {{.*}} to tensor<64x32xf32
// CHECK-NEXT: [[B:%.+]] = arith.extf %arg1
// CHECK-NEXT: tt.dot [[A]], [[B]], %arg2
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:60", "ttg.num-warps" = 4 : i32} {
  tt.func @f16_for_fma(%a: tensor<64x32xf16, #a>, %b: tensor<32x64xf16, #b>, %c: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    %d = tt.dot %a, %b, %c : tensor<64x32xf16, #a> * tensor<32x64xf16, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @fp8_for_fma(
// CHECK-NEXT: tt.fp_to_fp %arg0 {{.*}} -> tensor<64x32xf32
// CHECK-NEXT: tt.fp_to_fp %arg1
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:60", "ttg.num-warps" = 4 : i32} {
  tt.func @fp8_for_fma(%a: tensor<64x32xf8E5M2, #a>, %b: tensor<32x64xf8E5M2, #b>, %c: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    %d = tt.dot %a, %b, %c : tensor<64x32xf8E5M2, #a> * tensor<32x64xf8E5M2, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @same_type(
// CHECK-NEXT: tt.dot %arg0, %arg1, %arg2
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:60", "ttg.num-warps" = 4 : i32} {
  tt.func @same_type(%a: tensor<64x32xf16, #a>, %b: tensor<32x64xf16, #b>, %c: tensor<64x64xf16, #rows>) -> tensor<64x64xf16, #rows> {
    %d = tt.dot %a, %b, %c : tensor<64x32xf16, #a> * tensor<32x64xf16, #b> -> tensor<64x64xf16, #rows>
    tt.return %d : tensor<64x64xf16, #rows>
  }
}
