// RUN: warploom-opt %s -split-input-file -convert-triton-to-tritongpu=num-warps=8 -warploom-tile-fma | FileCheck %s

// Both operands are contiguous along K, so neighbouring lanes take neighbouring rows and columns.
// CHECK: #[[TILE:.*]] = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [2, 16], warpsPerCTA = [8, 1], order = [0, 1]}>
// CHECK: tt.dot {{.*}} -> tensor<128x128xf32, #[[TILE]]>
tt.func @along_k(%a: tensor<128x32xf32>, %w: tensor<128x32xf32>, %c: tensor<128x128xf32>) -> tensor<128x128xf32> {
  %b = tt.trans %w {order = array<i32: 1, 0>} : tensor<128x32xf32> -> tensor<32x128xf32>
  %0 = tt.dot %a, %b, %c : tensor<128x32xf32> * tensor<32x128xf32> -> tensor<128x128xf32>
  tt.return %0 : tensor<128x128xf32>
}

// -----

// CHECK: #[[TILE:.*]] = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [2, 16], warpsPerCTA = [4, 2], order = [0, 1]}>
// CHECK: tt.dot {{.*}} -> tensor<128x256xf32, #[[TILE]]>
tt.func @along_n(%a: tensor<128x32xf32>, %b: tensor<32x256xf32>, %c: tensor<128x256xf32>) -> tensor<128x256xf32> {
  %0 = tt.dot %a, %b, %c : tensor<128x32xf32> * tensor<32x256xf32> -> tensor<128x256xf32>
  tt.return %0 : tensor<128x256xf32>
}
