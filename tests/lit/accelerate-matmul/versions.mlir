// RUN: warploom-opt %s -split-input-file -tritongpu-accelerate-matmul -verify-diagnostics | FileCheck %s

// Before Volta there is nothing to remark on.
// CHECK-LABEL: @pascal(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #blocked>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:60", "ttg.num-warps" = 4 : i32} {
  tt.func @pascal(%a: tensor<64x32xf32, #a>, %b: tensor<32x64xf32, #b>, %c: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    %d = tt.dot %a, %b, %c : tensor<64x32xf32, #a> * tensor<32x64xf32, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @sm70(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #blocked>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:70", "ttg.num-warps" = 4 : i32} {
  tt.func @sm70(%a: tensor<64x32xf16, #a>, %b: tensor<32x64xf16, #b>, %c: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    // expected-remark @+1 {{Dot op using MMA for compute capability 70 has been deprecated. It falls back to the FMA path.}}
    %d = tt.dot %a, %b, %c : tensor<64x32xf16, #a> * tensor<32x64xf16, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @sm75(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #blocked>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:75", "ttg.num-warps" = 4 : i32} {
  tt.func @sm75(%a: tensor<64x32xf16, #a>, %b: tensor<32x64xf16, #b>, %c: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    // expected-remark @+1 {{Dot op using MMA for compute capability 75 has been deprecated. It falls back to the FMA path.}}
    %d = tt.dot %a, %b, %c : tensor<64x32xf16, #a> * tensor<32x64xf16, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @sm79(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #blocked>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:79", "ttg.num-warps" = 4 : i32} {
  tt.func @sm79(%a: tensor<64x32xf16, #a>, %b: tensor<32x64xf16, #b>, %c: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    // expected-remark @+1 {{Dot op using MMA for compute capability 79 has been deprecated. It falls back to the FMA path.}}
    %d = tt.dot %a, %b, %c : tensor<64x32xf16, #a> * tensor<32x64xf16, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @sm80(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @sm80(%a: tensor<64x32xf16, #a>, %b: tensor<32x64xf16, #b>, %c: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    %d = tt.dot %a, %b, %c : tensor<64x32xf16, #a> * tensor<32x64xf16, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @sm89(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:89", "ttg.num-warps" = 4 : i32} {
  tt.func @sm89(%a: tensor<64x32xf16, #a>, %b: tensor<32x64xf16, #b>, %c: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    %d = tt.dot %a, %b, %c : tensor<64x32xf16, #a> * tensor<32x64xf16, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @sm90(
// CHECK: ttng.warp_group_dot
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:90", "ttg.num-warps" = 4 : i32} {
  tt.func @sm90(%a: tensor<64x32xf16, #a>, %b: tensor<32x64xf16, #b>, %c: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    %d = tt.dot %a, %b, %c : tensor<64x32xf16, #a> * tensor<32x64xf16, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @sm99(
// CHECK: ttng.warp_group_dot
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:99", "ttg.num-warps" = 4 : i32} {
  tt.func @sm99(%a: tensor<64x32xf16, #a>, %b: tensor<32x64xf16, #b>, %c: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    %d = tt.dot %a, %b, %c : tensor<64x32xf16, #a> * tensor<32x64xf16, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @sm100(
// CHECK: ttng.tc_gen5_mma %
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 4 : i32} {
  tt.func @sm100(%a: tensor<64x32xf16, #a>, %b: tensor<32x64xf16, #b>, %c: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    %d = tt.dot %a, %b, %c : tensor<64x32xf16, #a> * tensor<32x64xf16, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @sm109(
// CHECK: ttng.tc_gen5_mma %
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:109", "ttg.num-warps" = 4 : i32} {
  tt.func @sm109(%a: tensor<64x32xf16, #a>, %b: tensor<32x64xf16, #b>, %c: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    %d = tt.dot %a, %b, %c : tensor<64x32xf16, #a> * tensor<32x64xf16, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @sm110(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:110", "ttg.num-warps" = 4 : i32} {
  tt.func @sm110(%a: tensor<64x32xf16, #a>, %b: tensor<32x64xf16, #b>, %c: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    %d = tt.dot %a, %b, %c : tensor<64x32xf16, #a> * tensor<32x64xf16, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @sm120(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:120", "ttg.num-warps" = 4 : i32} {
  tt.func @sm120(%a: tensor<64x32xf16, #a>, %b: tensor<32x64xf16, #b>, %c: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    %d = tt.dot %a, %b, %c : tensor<64x32xf16, #a> * tensor<32x64xf16, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @sm129(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:129", "ttg.num-warps" = 4 : i32} {
  tt.func @sm129(%a: tensor<64x32xf16, #a>, %b: tensor<32x64xf16, #b>, %c: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    %d = tt.dot %a, %b, %c : tensor<64x32xf16, #a> * tensor<32x64xf16, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @f64_sm80(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @f64_sm80(%a: tensor<64x32xf64, #a>, %b: tensor<32x64xf64, #b>, %c: tensor<64x64xf64, #rows>) -> tensor<64x64xf64, #rows> {
    %d = tt.dot %a, %b, %c : tensor<64x32xf64, #a> * tensor<32x64xf64, #b> -> tensor<64x64xf64, #rows>
    tt.return %d : tensor<64x64xf64, #rows>
  }
}

// -----

// CHECK-LABEL: @f64_sm86(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #blocked>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:86", "ttg.num-warps" = 4 : i32} {
  tt.func @f64_sm86(%a: tensor<64x32xf64, #a>, %b: tensor<32x64xf64, #b>, %c: tensor<64x64xf64, #rows>) -> tensor<64x64xf64, #rows> {
    %d = tt.dot %a, %b, %c : tensor<64x32xf64, #a> * tensor<32x64xf64, #b> -> tensor<64x64xf64, #rows>
    tt.return %d : tensor<64x64xf64, #rows>
  }
}

// -----

// CHECK-LABEL: @f64_sm120(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #blocked>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:120", "ttg.num-warps" = 4 : i32} {
  tt.func @f64_sm120(%a: tensor<64x32xf64, #a>, %b: tensor<32x64xf64, #b>, %c: tensor<64x64xf64, #rows>) -> tensor<64x64xf64, #rows> {
    %d = tt.dot %a, %b, %c : tensor<64x32xf64, #a> * tensor<32x64xf64, #b> -> tensor<64x64xf64, #rows>
    tt.return %d : tensor<64x64xf64, #rows>
  }
}

// -----

// CHECK-LABEL: @f64_sm90(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:90", "ttg.num-warps" = 4 : i32} {
  tt.func @f64_sm90(%a: tensor<64x32xf64, #a>, %b: tensor<32x64xf64, #b>, %c: tensor<64x64xf64, #rows>) -> tensor<64x64xf64, #rows> {
    // expected-remark @+2 {{MMA version 3 acceleration not applied due to unsupported shapes or data types.}}
    // expected-note @+1 {{Target compute capability (90) supports MMA v3.}}
    %d = tt.dot %a, %b, %c : tensor<64x32xf64, #a> * tensor<32x64xf64, #b> -> tensor<64x64xf64, #rows>
    tt.return %d : tensor<64x64xf64, #rows>
  }
}

// -----

// CHECK-LABEL: @f64_sm100(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #blocked>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 4 : i32} {
  tt.func @f64_sm100(%a: tensor<64x32xf64, #a>, %b: tensor<32x64xf64, #b>, %c: tensor<64x64xf64, #rows>) -> tensor<64x64xf64, #rows> {
    %d = tt.dot %a, %b, %c : tensor<64x32xf64, #a> * tensor<32x64xf64, #b> -> tensor<64x64xf64, #rows>
    tt.return %d : tensor<64x64xf64, #rows>
  }
}

// -----

// f32 goes to tensor cores only as tf32.
// CHECK-LABEL: @ieee_sm80(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #blocked>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @ieee_sm80(%a: tensor<64x32xf32, #a>, %b: tensor<32x64xf32, #b>, %c: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    %d = tt.dot %a, %b, %c : tensor<64x32xf32, #a> * tensor<32x64xf32, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @tf32_sm80(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @tf32_sm80(%a: tensor<64x32xf32, #a>, %b: tensor<32x64xf32, #b>, %c: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    %d = tt.dot %a, %b, %c, inputPrecision = tf32 : tensor<64x32xf32, #a> * tensor<32x64xf32, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @tf32x3_sm80(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #blocked>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @tf32x3_sm80(%a: tensor<64x32xf32, #a>, %b: tensor<32x64xf32, #b>, %c: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    %d = tt.dot %a, %b, %c, inputPrecision = tf32x3 : tensor<64x32xf32, #a> * tensor<32x64xf32, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @ieee_sm90(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #blocked>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:90", "ttg.num-warps" = 4 : i32} {
  tt.func @ieee_sm90(%a: tensor<64x32xf32, #a>, %b: tensor<32x64xf32, #b>, %c: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    // expected-remark @+2 {{MMA version 3 acceleration not applied due to unsupported shapes or data types.}}
    // expected-note @+1 {{Target compute capability (90) supports MMA v3.}}
    %d = tt.dot %a, %b, %c : tensor<64x32xf32, #a> * tensor<32x64xf32, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @ieee_sm100(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #blocked>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 4 : i32} {
  tt.func @ieee_sm100(%a: tensor<64x32xf32, #a>, %b: tensor<32x64xf32, #b>, %c: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    %d = tt.dot %a, %b, %c : tensor<64x32xf32, #a> * tensor<32x64xf32, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// What version 3 declines.
// CHECK-LABEL: @few_rows_sm90(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:90", "ttg.num-warps" = 4 : i32} {
  tt.func @few_rows_sm90(%a: tensor<32x32xf16, #a>, %b: tensor<32x64xf16, #b>, %c: tensor<32x64xf32, #rows>) -> tensor<32x64xf32, #rows> {
    // expected-remark @+2 {{MMA version 3 acceleration not applied due to unsupported shapes or data types.}}
    // expected-note @+1 {{Target compute capability (90) supports MMA v3.}}
    %d = tt.dot %a, %b, %c : tensor<32x32xf16, #a> * tensor<32x64xf16, #b> -> tensor<32x64xf32, #rows>
    tt.return %d : tensor<32x64xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @few_columns_sm90(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:90", "ttg.num-warps" = 4 : i32} {
  tt.func @few_columns_sm90(%a: tensor<64x32xf16, #a>, %b: tensor<32x8xf16, #b>, %c: tensor<64x8xf32, #rows>) -> tensor<64x8xf32, #rows> {
    // expected-remark @+2 {{MMA version 3 acceleration not applied due to unsupported shapes or data types.}}
    // expected-note @+1 {{Target compute capability (90) supports MMA v3.}}
    %d = tt.dot %a, %b, %c : tensor<64x32xf16, #a> * tensor<32x8xf16, #b> -> tensor<64x8xf32, #rows>
    tt.return %d : tensor<64x8xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @short_k_sm90(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:90", "ttg.num-warps" = 4 : i32} {
  tt.func @short_k_sm90(%a: tensor<64x16xf8E5M2, #a>, %b: tensor<16x64xf8E5M2, #b>, %c: tensor<64x64xf16, #rows>) -> tensor<64x64xf16, #rows> {
    // expected-remark @+2 {{MMA version 3 acceleration not applied due to unsupported shapes or data types.}}
    // expected-note @+1 {{Target compute capability (90) supports MMA v3.}}
    %d = tt.dot %a, %b, %c : tensor<64x16xf8E5M2, #a> * tensor<16x64xf8E5M2, #b> -> tensor<64x64xf16, #rows>
    tt.return %d : tensor<64x64xf16, #rows>
  }
}

// -----

// CHECK-LABEL: @two_warps_sm90(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [2, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:90", "ttg.num-warps" = 2 : i32} {
  tt.func @two_warps_sm90(%a: tensor<64x32xf16, #a>, %b: tensor<32x64xf16, #b>, %c: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    // expected-remark @+2 {{MMA version 3 acceleration not applied due to unsupported shapes or data types.}}
    // expected-note @+1 {{Target compute capability (90) supports MMA v3.}}
    %d = tt.dot %a, %b, %c : tensor<64x32xf16, #a> * tensor<32x64xf16, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// What version 5 declines.
// CHECK-LABEL: @few_rows_sm100(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 4 : i32} {
  tt.func @few_rows_sm100(%a: tensor<32x32xf16, #a>, %b: tensor<32x64xf16, #b>, %c: tensor<32x64xf32, #rows>) -> tensor<32x64xf32, #rows> {
    // expected-remark @+2 {{MMA version 5 acceleration not applied due to unsupported shapes or data types.}}
    // expected-note @+1 {{Target compute capability (100) supports MMA v5.}}
    %d = tt.dot %a, %b, %c : tensor<32x32xf16, #a> * tensor<32x64xf16, #b> -> tensor<32x64xf32, #rows>
    tt.return %d : tensor<32x64xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @few_columns_sm100(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 4 : i32} {
  tt.func @few_columns_sm100(%a: tensor<64x32xf16, #a>, %b: tensor<32x8xf16, #b>, %c: tensor<64x8xf32, #rows>) -> tensor<64x8xf32, #rows> {
    // expected-remark @+2 {{MMA version 5 acceleration not applied due to unsupported shapes or data types.}}
    // expected-note @+1 {{Target compute capability (100) supports MMA v5.}}
    %d = tt.dot %a, %b, %c : tensor<64x32xf16, #a> * tensor<32x8xf16, #b> -> tensor<64x8xf32, #rows>
    tt.return %d : tensor<64x8xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @short_k_sm100(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 4 : i32} {
  tt.func @short_k_sm100(%a: tensor<64x16xf8E5M2, #a>, %b: tensor<16x64xf8E5M2, #b>, %c: tensor<64x64xf16, #rows>) -> tensor<64x64xf16, #rows> {
    // expected-remark @+2 {{MMA version 5 acceleration not applied due to unsupported shapes or data types.}}
    // expected-note @+1 {{Target compute capability (100) supports MMA v5.}}
    %d = tt.dot %a, %b, %c : tensor<64x16xf8E5M2, #a> * tensor<16x64xf8E5M2, #b> -> tensor<64x64xf16, #rows>
    tt.return %d : tensor<64x64xf16, #rows>
  }
}

// -----

// CHECK-LABEL: @two_warps_sm100(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [2, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 2 : i32} {
  tt.func @two_warps_sm100(%a: tensor<64x32xf16, #a>, %b: tensor<32x64xf16, #b>, %c: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    // expected-remark @+2 {{MMA version 5 acceleration not applied due to unsupported shapes or data types.}}
    // expected-note @+1 {{Target compute capability (100) supports MMA v5.}}
    %d = tt.dot %a, %b, %c : tensor<64x32xf16, #a> * tensor<32x64xf16, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @sixteen_warps_sm100(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [16, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 16 : i32} {
  tt.func @sixteen_warps_sm100(%a: tensor<128x32xf16, #a>, %b: tensor<32x64xf16, #b>, %c: tensor<128x64xf32, #rows>) -> tensor<128x64xf32, #rows> {
    // expected-remark @+2 {{MMA version 5 acceleration not applied due to unsupported shapes or data types.}}
    // expected-note @+1 {{Target compute capability (100) supports MMA v5.}}
    %d = tt.dot %a, %b, %c : tensor<128x32xf16, #a> * tensor<32x64xf16, #b> -> tensor<128x64xf32, #rows>
    tt.return %d : tensor<128x64xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @integers_sm100(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 4 : i32} {
  tt.func @integers_sm100(%a: tensor<128x32xi8, #a>, %b: tensor<32x64xi8, #b>, %c: tensor<128x64xi32, #rows>) -> tensor<128x64xi32, #rows> {
    // expected-remark @+2 {{MMA version 5 acceleration not applied due to unsupported shapes or data types.}}
    // expected-note @+1 {{Target compute capability (100) supports MMA v5.}}
    %d = tt.dot %a, %b, %c : tensor<128x32xi8, #a> * tensor<32x64xi8, #b> -> tensor<128x64xi32, #rows>
    tt.return %d : tensor<128x64xi32, #rows>
  }
}

// -----

// `wgmma` cannot add fp8 products in f32 more often than every 32.
// CHECK-LABEL: @fp8_summed_precisely(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:90", "ttg.num-warps" = 4 : i32} {
  tt.func @fp8_summed_precisely(%a: tensor<64x32xf8E4M3FN, #a>, %b: tensor<32x64xf8E4M3FN, #b>, %c: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    // expected-remark @+2 {{MMA version 3 acceleration not applied due to unsupported shapes or data types.}}
    // expected-note @+1 {{Target compute capability (90) supports MMA v3.}}
    %d = tt.dot %a, %b, %c {maxNumImpreciseAcc = 16 : i32} : tensor<64x32xf8E4M3FN, #a> * tensor<32x64xf8E4M3FN, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @fp8_summed_coarsely(
// CHECK: ttng.warp_group_dot {{.*}}maxNumImpreciseAcc = 32
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:90", "ttg.num-warps" = 4 : i32} {
  tt.func @fp8_summed_coarsely(%a: tensor<64x32xf8E4M3FN, #a>, %b: tensor<32x64xf8E4M3FN, #b>, %c: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    // expected-warning @+1 {{Forcing a different order [0, 1] on SMEM than the register order for the operand 1.}}
    %d = tt.dot %a, %b, %c {maxNumImpreciseAcc = 32 : i32} : tensor<64x32xf8E4M3FN, #a> * tensor<32x64xf8E4M3FN, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// A dot that has an MMA encoding keeps it.
// CHECK-LABEL: @already_tiled(
// CHECK-NEXT: tt.dot %arg0, %arg1, %arg2
#given = #ttg.nvidia_mma<{versionMajor = 2, versionMinor = 0, warpsPerCTA = [1, 4], instrShape = [16, 8]}>
#given_a = #ttg.dot_op<{opIdx = 0, parent = #given, kWidth = 2}>
#given_b = #ttg.dot_op<{opIdx = 1, parent = #given, kWidth = 2}>
module attributes {ttg.target = "cuda:90", "ttg.num-warps" = 4 : i32} {
  tt.func @already_tiled(%x: tensor<64x32xf16, #given_a>, %y: tensor<32x64xf16, #given_b>, %z: tensor<64x64xf32, #given>) -> tensor<64x64xf32, #given> {
    %d = tt.dot %x, %y, %z : tensor<64x32xf16, #given_a> * tensor<32x64xf16, #given_b> -> tensor<64x64xf32, #given>
    tt.return %d : tensor<64x64xf32, #given>
  }
}
