// RUN: warploom-opt %s -split-input-file -canonicalize | FileCheck %s

// CHECK-LABEL: @splats
// CHECK-NEXT: %[[SCALAR:.*]] = arith.muli %arg0, %arg1 : i32
// CHECK-NEXT: %[[SPLAT:.*]] = tt.splat %[[SCALAR]] : i32 -> tensor<8x4xi32>
// CHECK-NEXT: tt.return %[[SPLAT]]
tt.func @splats(%x: i32, %y: i32) -> tensor<8x4xi32> {
  %0 = tt.splat %x : i32 -> tensor<4xi32>
  %1 = tt.expand_dims %0 {axis = 1 : i32} : tensor<4xi32> -> tensor<4x1xi32>
  %2 = tt.broadcast %1 : tensor<4x1xi32> -> tensor<4x8xi32>
  %3 = tt.splat %y : i32 -> tensor<4x8xi32>
  %4 = arith.muli %2, %3 : tensor<4x8xi32>
  %5 = tt.trans %4 {order = array<i32: 1, 0>} : tensor<4x8xi32> -> tensor<8x4xi32>
  tt.return %5 : tensor<8x4xi32>
}

// -----

// A square's transposition has its type, but is not itself.
// CHECK-LABEL: @transpositions
// CHECK-NEXT: %[[BOTH:.*]] = tt.trans %arg0 {order = array<i32: 1, 2, 0>}
// CHECK-NEXT: %[[ONCE:.*]] = tt.trans %arg1
// CHECK-NEXT: tt.return %[[BOTH]], %[[ONCE]], %arg1
tt.func @transpositions(%x: tensor<2x4x8xf32>, %y: tensor<4x4xf32>) -> (tensor<4x8x2xf32>, tensor<4x4xf32>, tensor<4x4xf32>) {
  %0 = tt.trans %x {order = array<i32: 1, 0, 2>} : tensor<2x4x8xf32> -> tensor<4x2x8xf32>
  %1 = tt.trans %0 {order = array<i32: 0, 2, 1>} : tensor<4x2x8xf32> -> tensor<4x8x2xf32>
  %2 = tt.trans %y {order = array<i32: 1, 0>} : tensor<4x4xf32> -> tensor<4x4xf32>
  %3 = tt.trans %2 {order = array<i32: 1, 0>} : tensor<4x4xf32> -> tensor<4x4xf32>
  tt.return %1, %2, %3 : tensor<4x8x2xf32>, tensor<4x4xf32>, tensor<4x4xf32>
}

// -----

// CHECK-LABEL: @round_trips
// CHECK-NEXT: tt.return %arg1, %arg0
tt.func @round_trips(%x: tensor<4xf32>, %y: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %0 = tt.join %x, %y : tensor<4xf32> -> tensor<4x2xf32>
  %1 = tt.reshape %0 : tensor<4x2xf32> -> tensor<8xf32>
  %2 = tt.reshape %1 : tensor<8xf32> -> tensor<4x2xf32>
  %3, %4 = tt.split %2 : tensor<4x2xf32> -> tensor<4xf32>
  tt.return %4, %3 : tensor<4xf32>, tensor<4xf32>
}

// -----

#one = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#two = #ttg.blocked<{sizePerThread = [2], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#four = #ttg.blocked<{sizePerThread = [4], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
module attributes {"ttg.num-warps" = 4 : i32} {
  // CHECK-LABEL: @conversions
  // CHECK-NEXT: %[[DIRECT:.*]] = ttg.convert_layout %arg0
  // CHECK-NEXT: tt.return %[[DIRECT]], %arg0
  tt.func @conversions(%x: tensor<512xf32, #one>) -> (tensor<512xf32, #four>, tensor<512xf32, #one>) {
    %0 = ttg.convert_layout %x : tensor<512xf32, #one> -> tensor<512xf32, #two>
    %1 = ttg.convert_layout %0 : tensor<512xf32, #two> -> tensor<512xf32, #four>
    %2 = ttg.convert_layout %1 : tensor<512xf32, #four> -> tensor<512xf32, #one>
    tt.return %1, %2 : tensor<512xf32, #four>, tensor<512xf32, #one>
  }
}
