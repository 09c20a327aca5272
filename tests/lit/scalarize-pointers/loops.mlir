// RUN: warploom-opt %s -warploom-scalarize-pointers | FileCheck %s

// CHECK-LABEL: @pointers
// CHECK: %[[ZERO:.*]] = arith.constant 0 : i64
// CHECK-NEXT: %[[TOTAL:.*]] = scf.for %[[I:[a-z0-9]+]] = {{.*}} iter_args(%[[MOVED:[a-z0-9]+]] = %[[ZERO]]) -> (i64)
// CHECK-NEXT: %[[SPLAT:.*]] = tt.splat %[[MOVED]]
// CHECK-NEXT: %[[AT:.*]] = tt.addptr %arg0, %[[SPLAT]]
// CHECK-NEXT: tt.store %[[AT]]
// CHECK-NEXT: %[[STEP:.*]] = arith.extsi %[[I]] : i32 to i64
// CHECK-NEXT: %[[NEXT:.*]] = arith.addi %[[MOVED]], %[[STEP]]
// CHECK-NEXT: scf.yield %[[NEXT]]
// CHECK: %[[TOTALS:.*]] = tt.splat %[[TOTAL]]
// CHECK-NEXT: %[[END:.*]] = tt.addptr %arg0, %[[TOTALS]]
// CHECK-NEXT: tt.return %[[END]]
tt.func @pointers(%start: tensor<4x!tt.ptr<f32>>, %x: tensor<4xf32>, %n: i32) -> tensor<4x!tt.ptr<f32>> {
  %0 = scf.for %i = %n to %n step %n iter_args(%p = %start) -> (tensor<4x!tt.ptr<f32>>) : i32 {
    tt.store %p, %x : tensor<4x!tt.ptr<f32>>
    %step = tt.splat %i : i32 -> tensor<4xi32>
    %next = tt.addptr %p, %step : tensor<4x!tt.ptr<f32>>, tensor<4xi32>
    scf.yield %next : tensor<4x!tt.ptr<f32>>
  }
  tt.return %0 : tensor<4x!tt.ptr<f32>>
}

// Offsets keep their width, through a loop, a `while` and a conditional.
// CHECK-LABEL: @nested_offsets
// CHECK: scf.for {{.*}} -> (i16)
// CHECK: scf.while {{.*}} : (i16) -> i16
// CHECK: scf.if {{.*}} -> (i16)
// CHECK: arith.subi {{.*}} : i16
// CHECK: arith.addi %arg0, {{.*}} : tensor<4xi16>
// CHECK-NEXT: tt.return
tt.func @nested_offsets(%start: tensor<4xi16>, %flag: i1, %n: i32) -> tensor<4xi16> {
  %three = arith.constant dense<3> : tensor<4xi16>
  %0 = scf.for %i = %n to %n step %n iter_args(%outer = %start) -> (tensor<4xi16>) : i32 {
    %1 = scf.while (%inner = %outer) : (tensor<4xi16>) -> tensor<4xi16> {
      scf.condition(%flag) %inner : tensor<4xi16>
    } do {
    ^bb0(%inner: tensor<4xi16>):
      %2 = scf.if %flag -> tensor<4xi16> {
        %3 = arith.subi %inner, %three : tensor<4xi16>
        scf.yield %3 : tensor<4xi16>
      } else {
        scf.yield %inner : tensor<4xi16>
      }
      scf.yield %2 : tensor<4xi16>
    }
    scf.yield %1 : tensor<4xi16>
  }
  tt.return %0 : tensor<4xi16>
}

// CHECK-LABEL: @elements_move_apart
// CHECK-NEXT: scf.for {{.*}} -> (tensor<4x!tt.ptr<f32>>)
tt.func @elements_move_apart(%start: tensor<4x!tt.ptr<f32>>, %steps: tensor<4xi32>, %n: i32) -> tensor<4x!tt.ptr<f32>> {
  %0 = scf.for %i = %n to %n step %n iter_args(%p = %start) -> (tensor<4x!tt.ptr<f32>>) : i32 {
    %next = tt.addptr %p, %steps : tensor<4x!tt.ptr<f32>>, tensor<4xi32>
    scf.yield %next : tensor<4x!tt.ptr<f32>>
  }
  tt.return %0 : tensor<4x!tt.ptr<f32>>
}
