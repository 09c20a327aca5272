// Both loads go before the reduction, so that their latencies overlap each other and its barrier.
// RUN: warploom-opt %s -warploom-hoist-loads | FileCheck %s
// CHECK-COUNT-2: tt.load
// CHECK: tt.reduce

// Outside a loop, other thread blocks hide a larger load, as long as the kernel takes few registers.
// RUN: sed 's|<512x|<2048x|' %s | warploom-opt -warploom-hoist-loads | FileCheck %s --check-prefix=STAYS
// No load passes a barrier that the user wrote, a volatile load or an atomic, any of which may wait for a writer.
// RUN: sed 's|// barrier: ||' %s | warploom-opt -warploom-hoist-loads | FileCheck %s --check-prefix=STAYS
// RUN: sed 's|// volatile: ||' %s | warploom-opt -warploom-hoist-loads | FileCheck %s --check-prefix=STAYS
// RUN: sed 's|// atomic: ||' %s | warploom-opt -warploom-hoist-loads | FileCheck %s --check-prefix=STAYS
// STAYS-NOT: tt.load
// STAYS: tt.reduce

#row = #ttg.blocked<{sizePerThread = [4], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
!values = tensor<512xf32, #row>
!pointers = tensor<512x!tt.ptr<f32>, #row>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {
tt.func @normalise(%x: !values, %weights: !pointers, %biases: !pointers, %flag: !tt.ptr<f32>) -> (f32, !values) {
  %sum = "tt.reduce"(%x) <{axis = 0 : i32}> ({
  ^bb0(%a: f32, %b: f32):
    %both = arith.addf %a, %b : f32
    tt.reduce.return %both : f32
  }) : (!values) -> f32
  // barrier: gpu.barrier
  // volatile: %seen = tt.load %flag {isVolatile = true} : !tt.ptr<f32>
  // atomic: %old = tt.atomic_rmw fadd, acq_rel, gpu, %flag, %sum : (!tt.ptr<f32>, f32) -> f32
  %weight = tt.load %weights : !pointers
  %bias = tt.load %biases : !pointers
  %affine = arith.addf %weight, %bias : !values
  tt.return %sum, %affine : f32, !values
}
}
