// A mask's branch also takes the scales that are not positive and finite.
// RUN: warploom-opt %s -convert-triton-to-tritongpu -tritongpu-accelerate-matmul -warploom-assign-layouts -warploom-skip-masks -warploom-defer-scales | FileCheck %s
// CHECK: %[[DOT:.*]] = ttng.warp_group_dot
// CHECK: %[[POSITIVE:.*]] = arith.cmpf ogt, %arg2
// CHECK: %[[FINITE:.*]] = arith.cmpf olt, %arg2
// CHECK: %[[VALID:.*]] = arith.andi %[[POSITIVE]], %[[FINITE]]
// CHECK-NOT: arith.mulf
// CHECK: %[[DEFERS:.*]] = arith.andi %[[VALID]]
// CHECK: %[[X:.*]] = scf.if %[[DEFERS]]
// CHECK-NEXT: scf.yield %[[DOT]]
// CHECK: %[[SCALED:.*]] = arith.mulf %[[DOT]]
// CHECK: arith.select %{{[0-9]+}}, %[[SCALED]]
// CHECK: arith.select %[[DEFERS]], %arg2
// CHECK: %[[MAX:.*]] = "tt.reduce"(%[[X]])
// CHECK: %[[PEAKS:.*]] = math.fma %[[MAX]]
// CHECK: math.absf %[[PEAKS]]
// CHECK: wl.mul_sub %[[X]]

// Both branches multiply the accumulator in place, so the path past them has no moves.
// RUN: warploom-opt %s -warploom-compile --emit-ptx | FileCheck %s --check-prefix=PTX
// PTX: wgmma.wait_group
// PTX-NOT: {{mov|mul}}.{{[bf]}}32
// PTX: bra [[MASKED:\$L[0-9]+]];
// PTX: [[MASKED]]:
// PTX: vote.sync.any.pred [[HUGE:%p[0-9]+]]
// PTX-NEXT: mov.b32
// PTX-NEXT: @![[HUGE]] bra

// With no mask, a scale that is not known gets a branch of its own, and a constant gets none.
// RUN: sed 's/%%masked = .*//; s/%%masked/%%scores/' %s > %t.mlir
// RUN: warploom-opt %t.mlir -convert-triton-to-tritongpu -tritongpu-accelerate-matmul -warploom-assign-layouts -warploom-skip-masks -warploom-defer-scales | FileCheck %s --check-prefix=PLAIN
// PLAIN: %[[VALID:.*]] = arith.andi
// PLAIN-NEXT: scf.if %[[VALID]]
// PLAIN: wl.mul_sub
// RUN: sed 's/tt.splat %%c : f32 ->/arith.constant dense<0.5> :/' %t.mlir | warploom-opt -convert-triton-to-tritongpu -tritongpu-accelerate-matmul -warploom-assign-layouts -warploom-skip-masks -warploom-defer-scales | FileCheck %s --check-prefix=KNOWN
// KNOWN-NOT: scf.if
// KNOWN: wl.mul_sub

// A negative constant, a minimum, another user of the product and a ban on fusing each leave the product as it is.
// RUN: sed 's/tt.splat %%c : f32 ->/arith.constant dense<-0.5> :/' %s | warploom-opt -convert-triton-to-tritongpu -tritongpu-accelerate-matmul -warploom-assign-layouts -warploom-skip-masks -warploom-defer-scales | FileCheck %s --check-prefix=NONE
// RUN: sed 's/maxnumf/minnumf/' %s | warploom-opt -convert-triton-to-tritongpu -tritongpu-accelerate-matmul -warploom-assign-layouts -warploom-skip-masks -warploom-defer-scales | FileCheck %s --check-prefix=NONE
// RUN: sed 's/addf %%weights, %%acc/addf %%weights, %%scores/' %s | warploom-opt -convert-triton-to-tritongpu -tritongpu-accelerate-matmul -warploom-assign-layouts -warploom-skip-masks -warploom-defer-scales | FileCheck %s --check-prefix=NONE
// RUN: sed 's/no_fp_fusion = false/no_fp_fusion = true/' %s | warploom-opt -convert-triton-to-tritongpu -tritongpu-accelerate-matmul -warploom-assign-layouts -warploom-skip-masks -warploom-defer-scales | FileCheck %s --check-prefix=NONE
// NONE: arith.subf
// NONE-NOT: wl.mul_sub

module attributes {warploom.no_fp_fusion = false} {
tt.func public @weights(%a: !tt.ptr<f16>, %out: !tt.ptr<f32>, %c: f32, %end: i32) {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %zero = arith.constant dense<0.0> : tensor<64x64xf32>
  %fill = arith.constant dense<-1.0e6> : tensor<64x64xf32>
  %scales = tt.splat %c : f32 -> tensor<64x64xf32>
  %range = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
  %row = tt.expand_dims %range {axis = 0 : i32} : tensor<64xi32> -> tensor<1x64xi32>
  %columns = tt.broadcast %row : tensor<1x64xi32> -> tensor<64x64xi32>
  %as = tt.splat %a : !tt.ptr<f16> -> tensor<64x64x!tt.ptr<f16>>
  %sum = scf.for %n0 = %c0 to %end step %c64 iter_args(%acc = %zero) -> tensor<64x64xf32> : i32 {
    %x = tt.load %as : tensor<64x64x!tt.ptr<f16>>
    %dot = tt.dot %x, %x, %zero : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
    %scores = arith.mulf %dot, %scales : tensor<64x64xf32>
    %left = arith.subi %end, %n0 : i32
    %lefts = tt.splat %left : i32 -> tensor<64x64xi32>
    %keep = arith.cmpi slt, %columns, %lefts : tensor<64x64xi32>
    %masked = arith.select %keep, %scores, %fill : tensor<64x64xi1>, tensor<64x64xf32>
    %peaks = "tt.reduce"(%masked) <{axis = 1 : i32}> ({
    ^bb0(%u: f32, %v: f32):
      %w = arith.maxnumf %u, %v : f32
      tt.reduce.return %w : f32
    }) : (tensor<64x64xf32>) -> tensor<64xf32>
    %column = tt.expand_dims %peaks {axis = 1 : i32} : tensor<64xf32> -> tensor<64x1xf32>
    %offsets = tt.broadcast %column : tensor<64x1xf32> -> tensor<64x64xf32>
    %less = arith.subf %masked, %offsets : tensor<64x64xf32>
    %weights = math.exp2 %less : tensor<64x64xf32>
    %next = arith.addf %weights, %acc : tensor<64x64xf32>
    scf.yield %next : tensor<64x64xf32>
  }
  %to = tt.splat %out : !tt.ptr<f32> -> tensor<64x64x!tt.ptr<f32>>
  tt.store %to, %sum : tensor<64x64x!tt.ptr<f32>>
  tt.return
}
}
