// A scaled dot is a dot, so its kernel keeps one version, and its loop keeps its last trip.
// RUN: warploom-opt %s -warploom-fold-ranges -warploom-version-strides | FileCheck %s
// CHECK-NOT: scf.if
// CHECK: tt.dot_scaled
// CHECK-NOT: tt.dot_scaled

tt.func public @k(%out: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %stride: i32) {
  %c0 = arith.constant 0 : i32
  %step = arith.constant 1024 : i32
  %end = arith.constant 4000 : i32
  %size = arith.constant dense<4000> : tensor<1024xi32>
  %ones = arith.constant dense<1.0> : tensor<32x32xf8E4M3FN>
  %scales = arith.constant dense<127> : tensor<32x1xi8>
  %zeros = arith.constant dense<0.0> : tensor<32x32xf32>
  %nothing = arith.constant dense<0.0> : tensor<1024xf32>
  %range = tt.make_range {start = 0 : i32, end = 1024 : i32} : tensor<1024xi32>
  %row = tt.addptr %out, %stride : !tt.ptr<f32>, i32
  %rows = tt.splat %row : !tt.ptr<f32> -> tensor<1024x!tt.ptr<f32>>
  scf.for %start = %c0 to %end step %step : i32 {
    %starts = tt.splat %start : i32 -> tensor<1024xi32>
    %column = arith.addi %starts, %range : tensor<1024xi32>
    %inside = arith.cmpi slt, %column, %size : tensor<1024xi32>
    %product = tt.dot_scaled %ones scale %scales, %ones scale %scales, %zeros lhs = e4m3 rhs = e4m3 {fastMath = false} : tensor<32x32xf8E4M3FN>, tensor<32x1xi8> * tensor<32x32xf8E4M3FN>, tensor<32x1xi8> -> tensor<32x32xf32>
    %flat = tt.reshape %product : tensor<32x32xf32> -> tensor<1024xf32>
    %chosen = arith.select %inside, %flat, %nothing : tensor<1024xi1>, tensor<1024xf32>
    %at = tt.addptr %rows, %column : tensor<1024x!tt.ptr<f32>>, tensor<1024xi32>
    tt.store %at, %chosen : tensor<1024x!tt.ptr<f32>>
  }
  tt.return
}
