// RUN: warploom-opt %s -canonicalize | FileCheck %s

// CHECK-LABEL: @constant_masks
// CHECK-NEXT: %[[X:.*]] = tt.load %arg0 :
// CHECK-NEXT: tt.store %arg0, %[[X]] :
// CHECK-NEXT: tt.return %arg1
tt.func @constant_masks(%p: tensor<4x!tt.ptr<f32>>, %other: tensor<4xf32>) -> tensor<4xf32> {
  %true = arith.constant true
  %all = tt.splat %true : i1 -> tensor<4xi1>
  %none = arith.constant dense<false> : tensor<4xi1>
  %0 = tt.load %p, %all, %other : tensor<4x!tt.ptr<f32>>
  %1 = tt.load %p, %none, %other : tensor<4x!tt.ptr<f32>>
  tt.store %p, %0, %all : tensor<4x!tt.ptr<f32>>
  tt.store %p, %1, %none : tensor<4x!tt.ptr<f32>>
  tt.return %1 : tensor<4xf32>
}

// The loop runs once, with 2, which decides the conditional.
// CHECK-LABEL: @known_course
// CHECK-NEXT: %[[SQUARE:.*]] = arith.muli %arg0, %arg0
// CHECK-NEXT: tt.return %[[SQUARE]]
tt.func @known_course(%x: i32) -> i32 {
  %c2 = arith.constant 2 : i32
  %c4 = arith.constant 4 : i32
  %0 = scf.for %i = %c2 to %c4 step %c2 iter_args(%y = %x) -> (i32) : i32 {
    %late = arith.cmpi sgt, %i, %c2 : i32
    %z = scf.if %late -> i32 {
      scf.yield %i : i32
    } else {
      %square = arith.muli %y, %y : i32
      scf.yield %square : i32
    }
    scf.yield %z : i32
  }
  %1 = scf.for %i = %c4 to %c2 step %c2 iter_args(%y = %0) -> (i32) : i32 {
    scf.yield %i : i32
  }
  tt.return %1 : i32
}

// CHECK-LABEL: @one_constant_at_the_entry
// CHECK-NEXT: %[[SEVEN:.*]] = arith.constant 7 : i32
// CHECK-NEXT: scf.for %{{[a-z0-9]+}} = %arg1 to %arg2 step %arg1 : i32 {
// CHECK-NEXT: tt.store %arg0, %[[SEVEN]]
// CHECK-NEXT: }
// CHECK-NEXT: tt.store %arg0, %[[SEVEN]]
tt.func @one_constant_at_the_entry(%p: !tt.ptr<i32>, %lower: i32, %upper: i32) {
  %0 = scf.for %i = %lower to %upper step %lower iter_args(%q = %p) -> (!tt.ptr<i32>) : i32 {
    %inner = arith.constant 7 : i32
    tt.store %q, %inner : !tt.ptr<i32>
    scf.yield %q : !tt.ptr<i32>
  }
  %outer = arith.constant 7 : i32
  tt.store %0, %outer : !tt.ptr<i32>
  tt.return
}
