// RUN: warploom-opt %s -split-input-file -tritongpu-accelerate-matmul=split-batches | FileCheck %s

// Eight warps on two matrices: four share each.
// CHECK: #mma = #ttg.nvidia_mma<{versionMajor = 2, versionMinor = 0, warpsPerCTA = [2, 2, 2], instrShape = [1, 16, 8]}>
// CHECK-LABEL: @small_batch(
#cube = #ttg.blocked<{sizePerThread = [1, 1, 4], threadsPerWarp = [1, 4, 8], warpsPerCTA = [1, 8, 1], order = [2, 1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #cube}>
#b = #ttg.dot_op<{opIdx = 1, parent = #cube}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 8 : i32} {
  tt.func @small_batch(%a: tensor<2x64x32xf16, #a>, %b: tensor<2x32x64xf16, #b>, %c: tensor<2x64x64xf32, #cube>) -> tensor<2x64x64xf32, #cube> {
    %d = tt.dot %a, %b, %c : tensor<2x64x32xf16, #a> * tensor<2x32x64xf16, #b> -> tensor<2x64x64xf32, #cube>
    tt.return %d : tensor<2x64x64xf32, #cube>
  }
}

// -----

// With a matrix for each warp, none is shared.
// CHECK: #mma = #ttg.nvidia_mma<{versionMajor = 2, versionMinor = 0, warpsPerCTA = [4, 1, 1], instrShape = [1, 16, 8]}>
// CHECK-LABEL: @large_batch(
#cube = #ttg.blocked<{sizePerThread = [1, 1, 4], threadsPerWarp = [1, 4, 8], warpsPerCTA = [1, 4, 1], order = [2, 1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #cube}>
#b = #ttg.dot_op<{opIdx = 1, parent = #cube}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @large_batch(%a: tensor<8x32x32xf16, #a>, %b: tensor<8x32x32xf16, #b>, %c: tensor<8x32x32xf32, #cube>) -> tensor<8x32x32xf32, #cube> {
    %d = tt.dot %a, %b, %c : tensor<8x32x32xf16, #a> * tensor<8x32x32xf16, #b> -> tensor<8x32x32xf32, #cube>
    tt.return %d : tensor<8x32x32xf32, #cube>
  }
}
