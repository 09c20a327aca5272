// RUN: warploom-opt %s -warploom-unswitch-padding -canonicalize | FileCheck %s

// The form that Triton gives a descriptor from the host before sm_90.
// CHECK-LABEL: @flagged
// CHECK: %[[ZEROS:.*]] = arith.constant dense<0.000000e+00>
// CHECK: %[[ANY:.*]] = arith.ori
// CHECK: scf.if %[[ANY]]
// CHECK:   scf.for
// CHECK:     math.floor
// CHECK: scf.for
// CHECK-NEXT: %[[TILE:.*]] = tt.load %{{.*}}, %{{.*}}, %[[ZEROS]]
// CHECK-NEXT: tt.dot %[[TILE]], %[[TILE]]
tt.func public @flagged(%p: tensor<16x16x!tt.ptr<f32>>, %mask: tensor<16x16xi1>, %pads: i1, %rounds: i1, %n: i32) {
  %0 = arith.constant 0 : i32
  %1 = arith.constant 1 : i32
  %zeros = arith.constant dense<0.0> : tensor<16x16xf32>
  %nans = arith.constant dense<0x7FC00000> : tensor<16x16xf32>
  %sums = scf.for %i = %0 to %n step %1 iter_args(%acc = %zeros) -> (tensor<16x16xf32>) : i32 {
    %fill = arith.select %pads, %nans, %zeros : tensor<16x16xf32>
    %loaded = tt.load %p, %mask, %fill : tensor<16x16x!tt.ptr<f32>>
    %tile = scf.if %rounds -> (tensor<16x16xf32>) {
      %rounded = math.floor %loaded : tensor<16x16xf32>
      scf.yield %rounded : tensor<16x16xf32>
    } else {
      scf.yield %loaded : tensor<16x16xf32>
    }
    %next = tt.dot %tile, %tile, %acc : tensor<16x16xf32> * tensor<16x16xf32> -> tensor<16x16xf32>
    scf.yield %next : tensor<16x16xf32>
  }
  tt.store %p, %sums : tensor<16x16x!tt.ptr<f32>>
  tt.return
}
