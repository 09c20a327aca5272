// RUN: warploom-opt %s -warploom-merge-loads -warploom-simplify-conditions -canonicalize | FileCheck %s

// CHECK-LABEL: @rotation
// CHECK: %[[OFFSETS:.*]] = arith.select %[[IS_LOW:[a-z0-9_]+]],
// CHECK-NEXT: %[[AT:.*]] = tt.addptr %{{[a-z0-9_]+}}, %[[OFFSETS]]
// CHECK-NEXT: %[[BOTH:.*]] = tt.load %[[AT]] :
// CHECK-NEXT: %[[NEGATED:.*]] = arith.negf %[[BOTH]]
// CHECK-NEXT: arith.select %[[IS_LOW]], %[[NEGATED]], %[[BOTH]]
tt.func @rotation(%x: !tt.ptr<f32> {tt.divisibility = 16 : i32}) -> tensor<64xf32> {
  %half = arith.constant dense<32> : tensor<64xi32>
  %zero = arith.constant dense<0.0> : tensor<64xf32>
  %i = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
  %xs = tt.splat %x : !tt.ptr<f32> -> tensor<64x!tt.ptr<f32>>
  %is_low = arith.cmpi slt, %i, %half : tensor<64xi32>
  %up = arith.addi %i, %half : tensor<64xi32>
  %p = tt.addptr %xs, %up : tensor<64x!tt.ptr<f32>>, tensor<64xi32>
  %low = tt.load %p, %is_low, %zero : tensor<64x!tt.ptr<f32>>
  %negated = arith.negf %low : tensor<64xf32>
  %is_high = arith.cmpi sge, %i, %half : tensor<64xi32>
  %down = arith.subi %i, %half : tensor<64xi32>
  %q = tt.addptr %xs, %down : tensor<64x!tt.ptr<f32>>, tensor<64xi32>
  %high = tt.load %q, %is_high, %zero : tensor<64x!tt.ptr<f32>>
  %y = arith.select %is_low, %negated, %high : tensor<64xi1>, tensor<64xf32>
  tt.return %y : tensor<64xf32>
}

// The second load reads nothing new. The third follows a store, and the fourth is volatile.
// CHECK-LABEL: @repeated
// CHECK: %[[ALL:.*]] = tt.load
// CHECK-NEXT: arith.select %{{[a-z0-9_]+}}, %[[ALL]],
// CHECK-NEXT: tt.store
// CHECK-NEXT: tt.load
// CHECK-NEXT: tt.load
tt.func @repeated(%p: !tt.ptr<f32>, %q: !tt.ptr<f32>, %mask: i1) -> (f32, f32, f32) {
  %all = tt.load %p : !tt.ptr<f32>
  %some = tt.load %p, %mask : !tt.ptr<f32>
  tt.store %q, %some : !tt.ptr<f32>
  %again = tt.load %p : !tt.ptr<f32>
  %fresh = tt.load %p {isVolatile = true} : !tt.ptr<f32>
  tt.return %all, %again, %fresh : f32, f32, f32
}
