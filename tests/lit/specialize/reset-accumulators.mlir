// RUN: warploom-opt %s -convert-triton-to-tritongpu -tritongpu-accelerate-matmul -warploom-assign-layouts -warploom-reset-accumulators > %t
// RUN: FileCheck %s < %t
// The loop carries the sums as they are, and whether to keep them. Only its result is cleared.
// CHECK: %[[LOOP:.*]]:2 = scf.for {{.*}} iter_args(%[[SUMS:arg[0-9]+]] = %{{[a-z_0-9]+}}, %[[KEEPS:arg[0-9]+]] = %true
// CHECK: ttng.warp_group_dot %{{[0-9]+}}, %{{[0-9]+}}, %[[SUMS]], %[[KEEPS]]
// CHECK-NOT: arith.select
// CHECK: scf.yield
// CHECK: arith.select %[[LOOP]]#1, %[[LOOP]]#0

// RUN: sed 's/select %%ends, %%zero/select %%ends, %%one/' %s > %t.mlir
// RUN: warploom-opt %t.mlir -convert-triton-to-tritongpu -tritongpu-accelerate-matmul -warploom-assign-layouts -warploom-reset-accumulators | FileCheck %s --check-prefix=ONES
// ONES: ttng.warp_group_dot
// ONES: arith.select
// ONES: scf.yield

tt.func public @restarting(%a: !tt.ptr<f16>, %out: !tt.ptr<f32>, %n: i32, %end: i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %zero = arith.constant dense<0.0> : tensor<64x64xf32>
  %one = arith.constant dense<1.0> : tensor<64x64xf32>
  %as = tt.splat %a : !tt.ptr<f16> -> tensor<64x64x!tt.ptr<f16>>
  %sum = scf.for %i = %c0 to %n step %c1 iter_args(%acc = %zero) -> tensor<64x64xf32> : i32 {
    %x = tt.load %as : tensor<64x64x!tt.ptr<f16>>
    %more = tt.dot %x, %x, %acc : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
    %ends = arith.cmpi eq, %i, %end : i32
    %next = arith.select %ends, %zero, %more : tensor<64x64xf32>
    scf.yield %next : tensor<64x64xf32>
  }
  %to = tt.splat %out : !tt.ptr<f32> -> tensor<64x64x!tt.ptr<f32>>
  tt.store %to, %sum : tensor<64x64x!tt.ptr<f32>>
  tt.return
}
