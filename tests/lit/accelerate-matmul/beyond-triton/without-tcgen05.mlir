// RUN: warploom-opt %s -split-input-file -tritongpu-accelerate-matmul='tcgen05=false' -verify-diagnostics | FileCheck %s

// CHECK-LABEL: @dot(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 4 : i32} {
  tt.func @dot(%a: tensor<128x32xf16, #a>, %b: tensor<32x128xf16, #b>, %c: tensor<128x128xf32, #rows>) -> tensor<128x128xf32, #rows> {
    %d = tt.dot %a, %b, %c : tensor<128x32xf16, #a> * tensor<32x128xf16, #b> -> tensor<128x128xf32, #rows>
    tt.return %d : tensor<128x128xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @scaled(
// CHECK: arith.mulf
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#plain = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
module attributes {ttg.target = "cuda:103", "ttg.num-warps" = 4 : i32} {
  tt.func @scaled(%a: tensor<128x128xf8E4M3FN, #rows>, %b: tensor<128x128xf8E4M3FN, #columns>, %a_scale: tensor<128x4xi8, #plain>, %b_scale: tensor<128x4xi8, #plain>, %c: tensor<128x128xf32, #rows>) -> tensor<128x128xf32, #rows> {
    %d = tt.dot_scaled %a scale %a_scale, %b scale %b_scale, %c lhs = e4m3 rhs = e4m3 {fastMath = false} : tensor<128x128xf8E4M3FN, #rows>, tensor<128x4xi8, #plain> * tensor<128x128xf8E4M3FN, #columns>, tensor<128x4xi8, #plain> -> tensor<128x128xf32, #rows>
    tt.return %d : tensor<128x128xf32, #rows>
  }
}
