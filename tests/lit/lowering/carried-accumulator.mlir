// An accumulator stays in the registers that its loop carries, though it is rescaled or read before the dot.
// RUN: warploom compile %s --target sm_90 | FileCheck %s
// RUN: sed 's/%%y, %%x, %%decayed/%%y, %%x, %%acc/' %s > %t.mlir
// RUN: warploom compile %t.mlir --target sm_90 | FileCheck %s
// CHECK: mov.f32 [[SUM:%r[0-9]+]], 0f3F800000;
// CHECK: wgmma.mma_async{{[^ ]*}} {[[SUM]],
// CHECK-NOT: mov.f32 [[SUM]],
// CHECK: bra

// Its old value must outlast the dot here, so the dot gets a copy.
// RUN: sed 's/yield %%next, %%total/yield %%next, %%decayed/' %s > %t.mlir
// RUN: warploom compile %t.mlir --target sm_90 | FileCheck %s --check-prefix=KEPT
// RUN: sed 's/yield %%next, %%total/yield %%next, %%more/' %s > %t.mlir
// RUN: warploom compile %t.mlir --target sm_90 | FileCheck %s --check-prefix=KEPT
// KEPT: mov.b32 [[SUM:%r[0-9]+]], 0x3F800000;
// KEPT: wgmma.mma_async
// KEPT: mov.b32 [[SUM]], %r

tt.func public @decaying(%a: !tt.ptr<f16>, %out: !tt.ptr<f32>, %decay: f32, %n: i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %ones = arith.constant dense<1.0> : tensor<64x64xf32>
  %zeros = arith.constant dense<0.0> : tensor<64x64xf32>
  %decays = tt.splat %decay : f32 -> tensor<64x64xf32>
  %as = tt.splat %a : !tt.ptr<f16> -> tensor<64x64x!tt.ptr<f16>>
  %x = tt.load %as : tensor<64x64x!tt.ptr<f16>>
  %sums:2 = scf.for %i = %c0 to %n step %c1 iter_args(%acc = %ones, %other = %zeros) -> (tensor<64x64xf32>, tensor<64x64xf32>) : i32 {
    %state = arith.truncf %acc : tensor<64x64xf32> to tensor<64x64xf16>
    %total = tt.dot %state, %x, %other : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
    %more = arith.addf %acc, %total : tensor<64x64xf32>
    %y = arith.truncf %total : tensor<64x64xf32> to tensor<64x64xf16>
    %decayed = arith.mulf %acc, %decays : tensor<64x64xf32>
    %next = tt.dot %y, %x, %decayed : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
    scf.yield %next, %total : tensor<64x64xf32>, tensor<64x64xf32>
  }
  %both = arith.addf %sums#0, %sums#1 : tensor<64x64xf32>
  %to = tt.splat %out : !tt.ptr<f32> -> tensor<64x64x!tt.ptr<f32>>
  tt.store %to, %both : tensor<64x64x!tt.ptr<f32>>
  tt.return
}
