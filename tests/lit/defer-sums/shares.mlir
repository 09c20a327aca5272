// Four lanes share each row of an accumulator. The first starts with the whole of the initial total.
// RUN: warploom-opt %s -convert-triton-to-tritongpu -tritongpu-accelerate-matmul -warploom-assign-layouts -warploom-defer-sums | FileCheck %s
// CHECK: %[[FIRST:.*]] = arith.select {{.*}} tensor<64x4xf32
// CHECK: %[[LOOP:.*]]:2 = scf.for {{.*}} %[[SHARES:arg[0-9]+]] = %[[FIRST]])
// CHECK: tt.reshape {{.*}} -> tensor<64x8x4x2xf32
// CHECK: arith.mulf %[[SHARES]]
// CHECK: scf.yield
// CHECK: "tt.reduce"(%[[LOOP]]#1)

// Only the maxima of a thread's two rows are shuffled in the loop.
// RUN: warploom-opt %s -warploom-compile --emit-ptx | FileCheck %s --check-prefix=PTX
// PTX: wgmma.wait_group
// PTX-COUNT-4: shfl.sync.bfly
// PTX-NOT: shfl
// PTX: bra
// PTX-COUNT-4: shfl.sync.bfly

// Terms that may cancel, a factor that may be infinite, and a total that the loop looks at each keep the order.
// RUN: sed 's/math.exp2 %%scores/math.floor %%scores/' %s | warploom-opt -convert-triton-to-tritongpu -tritongpu-accelerate-matmul -warploom-assign-layouts -warploom-defer-sums | FileCheck %s --check-prefix=NONE
// RUN: sed 's/maxnumf %%top/minnumf %%top/' %s | warploom-opt -convert-triton-to-tritongpu -tritongpu-accelerate-matmul -warploom-assign-layouts -warploom-defer-sums | FileCheck %s --check-prefix=NONE
// RUN: sed 's/maxnumf %%top, %%peaks/maxnumf %%top, %%total/' %s | warploom-opt -convert-triton-to-tritongpu -tritongpu-accelerate-matmul -warploom-assign-layouts -warploom-defer-sums | FileCheck %s --check-prefix=NONE
// NONE: scf.for
// NONE-NOT: tt.reshape

tt.func public @totals(%a: !tt.ptr<f16>, %out: !tt.ptr<f32>, %end: i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %zero = arith.constant dense<0.0> : tensor<64x64xf32>
  %ones = arith.constant dense<1.0> : tensor<64xf32>
  %as = tt.splat %a : !tt.ptr<f16> -> tensor<64x64x!tt.ptr<f16>>
  %ends:2 = scf.for %i = %c0 to %end step %c1 iter_args(%top = %ones, %total = %ones) -> (tensor<64xf32>, tensor<64xf32>) : i32 {
    %x = tt.load %as : tensor<64x64x!tt.ptr<f16>>
    %scores = tt.dot %x, %x, %zero : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
    %peaks = "tt.reduce"(%scores) <{axis = 1 : i32}> ({
    ^bb0(%u: f32, %v: f32):
      %w = arith.maxnumf %u, %v : f32
      tt.reduce.return %w : f32
    }) : (tensor<64x64xf32>) -> tensor<64xf32>
    %new_top = arith.maxnumf %top, %peaks : tensor<64xf32>
    %drop = arith.subf %top, %new_top : tensor<64xf32>
    %decay = math.exp2 %drop : tensor<64xf32>
    %weights = math.exp2 %scores : tensor<64x64xf32>
    %sums = "tt.reduce"(%weights) <{axis = 1 : i32}> ({
    ^bb0(%u: f32, %v: f32):
      %w = arith.addf %u, %v : f32
      tt.reduce.return %w : f32
    }) : (tensor<64x64xf32>) -> tensor<64xf32>
    %kept = arith.mulf %total, %decay : tensor<64xf32>
    %next = arith.addf %kept, %sums : tensor<64xf32>
    scf.yield %new_top, %next : tensor<64xf32>, tensor<64xf32>
  }
  %to = tt.splat %out : !tt.ptr<f32> -> tensor<64x!tt.ptr<f32>>
  tt.store %to, %ends#1 : tensor<64x!tt.ptr<f32>>
  tt.return
}
