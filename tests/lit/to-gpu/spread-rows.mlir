// Each of four warps' threads would hold 128 scores and 128 sums.
// RUN: warploom-opt %s -convert-triton-to-tritongpu=spread-rows=true | FileCheck %s --check-prefix=EIGHT
// RUN: warploom-opt %s -convert-triton-to-tritongpu='num-warps=2 spread-rows=true' | FileCheck %s --check-prefix=EIGHT
// EIGHT: "ttg.num-warps" = 8

// RUN: warploom-opt %s -convert-triton-to-tritongpu | FileCheck %s --check-prefix=FOUR
// Smaller tiles fit.
// RUN: sed 's/128x128/64x64/g' %s | warploom-opt -convert-triton-to-tritongpu=spread-rows=true | FileCheck %s --check-prefix=FOUR
// They do not fit in one warp, and have rows for one warpgroup.
// RUN: sed 's/128x128/64x64/g' %s | warploom-opt -convert-triton-to-tritongpu='num-warps=1 spread-rows=true' | FileCheck %s --check-prefix=FOUR
// FOUR: "ttg.num-warps" = 4

tt.func public @chained(%out: !tt.ptr<f32>, %n: i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %zero = arith.constant dense<0.0> : tensor<128x128xf32>
  %q = arith.constant dense<2.0> : tensor<128x128xf16>
  %k = arith.constant dense<1.0> : tensor<128x128xf16>
  %sum = scf.for %i = %c0 to %n step %c1 iter_args(%acc = %zero) -> tensor<128x128xf32> : i32 {
    %s = tt.dot %q, %k, %zero : tensor<128x128xf16> * tensor<128x128xf16> -> tensor<128x128xf32>
    %p = arith.truncf %s : tensor<128x128xf32> to tensor<128x128xf16>
    %next = tt.dot %p, %k, %acc : tensor<128x128xf16> * tensor<128x128xf16> -> tensor<128x128xf32>
    scf.yield %next : tensor<128x128xf32>
  }
  %to = tt.splat %out : !tt.ptr<f32> -> tensor<128x128x!tt.ptr<f32>>
  tt.store %to, %sum : tensor<128x128x!tt.ptr<f32>>
  tt.return
}
