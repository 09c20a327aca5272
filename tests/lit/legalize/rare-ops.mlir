// RUN: warploom-opt %s -split-input-file -verify-diagnostics -warploom-expand-map-elementwise -warploom-apply-assumptions \
// RUN:   -warploom-expand-divisions -warploom-expand-shapes -canonicalize | FileCheck %s

// CHECK-LABEL: @round_up
// CHECK: %[[QUOTIENT:.*]] = arith.divui %arg0, %arg1
// CHECK-NEXT: %[[PRODUCT:.*]] = arith.muli %[[QUOTIENT]], %arg1
// CHECK-NEXT: %[[INEXACT:.*]] = arith.cmpi ne, %[[PRODUCT]], %arg0
// CHECK-NEXT: %[[MORE:.*]] = arith.addi %[[QUOTIENT]], %c1_i32
// CHECK-NEXT: arith.select %[[INEXACT]], %[[MORE]], %[[QUOTIENT]]
tt.func @round_up(%x: i32, %y: i32) -> i32 {
  %0 = arith.ceildivui %x, %y : i32
  tt.return %0 : i32
}

// -----

// CHECK-LABEL: @shapes
// CHECK-DAG: %[[FIRST:.*]] = arith.constant dense<10> : tensor<4xi32>
// CHECK-DAG: %[[SLOPE:.*]] = arith.constant dense<-2> : tensor<4xi32>
// CHECK: %[[RANGE:.*]] = tt.make_range
// CHECK-NEXT: %[[STEPS:.*]] = arith.muli %[[RANGE]], %[[SLOPE]]
// CHECK-NEXT: %[[LINEAR:.*]] = arith.addi %[[STEPS]], %[[FIRST]]
// CHECK-NEXT: tt.join %arg0, %[[LINEAR]]
// CHECK-NEXT: tt.trans
// CHECK-NEXT: tt.reshape {{.*}} : tensor<2x4xi32> -> tensor<8xi32>
tt.func @shapes(%x: tensor<4xi32>) -> tensor<8xi32> {
  %0 = arith.constant dense<[10, 8, 6, 4]> : tensor<4xi32>
  %1 = tt.cat %x, %0 : tensor<4xi32> -> tensor<8xi32>
  tt.return %1 : tensor<8xi32>
}

// -----

// CHECK-LABEL: @assumption
// CHECK: tt.store %arg0, %arg1
// CHECK-NEXT: %[[KNOWN:.*]] = arith.maxsi %arg1, %c0_i32
// CHECK-NEXT: tt.store %arg0, %[[KNOWN]]
tt.func @assumption(%p: !tt.ptr<i32>, %x: i32) {
  %c0 = arith.constant 0 : i32
  tt.store %p, %x : !tt.ptr<i32>
  %0 = arith.cmpi sgt, %x, %c0 : i32
  llvm.intr.assume %0 : i1
  tt.store %p, %x : !tt.ptr<i32>
  tt.return
}

// -----

// CHECK-LABEL: @conditional_load
// CHECK-NEXT: %[[LOADED:.*]] = tt.load %arg0, %arg1 : tensor<4x!tt.ptr<f32>>
// CHECK-NEXT: %[[DEFAULT:.*]] = tt.splat %arg2
// CHECK-NEXT: arith.select %arg1, %[[LOADED]], %[[DEFAULT]]
tt.func @conditional_load(%ps: tensor<4x!tt.ptr<f32>>, %flags: tensor<4xi1>, %default: f32) -> tensor<4xf32> {
  %0 = "tt.map_elementwise"(%ps, %flags) <{pack = 1 : i32}> ({
  ^bb0(%p: !tt.ptr<f32>, %flag: i1):
    %1 = scf.if %flag -> f32 {
      %2 = tt.load %p : !tt.ptr<f32>
      scf.yield %2 : f32
    } else {
      scf.yield %default : f32
    }
    tt.map_elementwise.return %1 : f32
  }) : (tensor<4x!tt.ptr<f32>>, tensor<4xi1>) -> tensor<4xf32>
  tt.return %0 : tensor<4xf32>
}

// -----

tt.func @tensor_for_each_element(%xs: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "tt.map_elementwise"(%xs) <{pack = 1 : i32}> ({
  ^bb0(%x: f32):
    // expected-error @below {{`tt.splat` cannot run for each element here}}
    %1 = tt.splat %x : f32 -> tensor<8xf32>
    tt.map_elementwise.return %x : f32
  }) : (tensor<4xf32>) -> tensor<4xf32>
  tt.return %0 : tensor<4xf32>
}
