// Two passes over a row of two blocks. Unless the buffers overlap, each block is loaded once.
// RUN: warploom-opt %s -warploom-load-early | FileCheck %s
// CHECK: tt.load
// CHECK: tt.load
// CHECK: tt.reduce
// CHECK: tt.ptr_to_int
// CHECK: scf.if
// CHECK: scf.for
// CHECK: tt.load
// CHECK: tt.store
// CHECK: } else {
// CHECK-NOT: tt.load
// CHECK: tt.store
// CHECK-NOT: tt.load
// CHECK: tt.store
// CHECK: warploom.overlap_versions

// In place, or with a promise, no check is needed, and no barrier beyond the reduction's own.
// RUN: sed 's/tt.splat %%y/tt.splat %%x/' %s | warploom-opt -warploom-compile | FileCheck %s --check-prefix=PROVED
// RUN: sed 's/%%y: !tt.ptr<f32>/& {warploom.noalias}/' %s | warploom-opt -warploom-compile | FileCheck %s --check-prefix=PROVED
// PROVED-NOT: scf.
// PROVED: tt.reduce
// PROVED-NOT: tt.load
// PROVED-NOT: gpu.barrier
// PROVED-NOT: scf.

// Not for many trips, a row that takes too many registers, or volatile loads.
// RUN: sed 's/constant 512 :/constant 5120 :/' %s | warploom-opt -warploom-load-early | FileCheck %s --check-prefix=NONE
// RUN: sed 's/constant 512 :/constant 8192 :/; s/256/4096/g' %s | warploom-opt -warploom-load-early | FileCheck %s --check-prefix=NONE
// RUN: sed 's/tt.load %%from/& {isVolatile = true}/' %s | warploom-opt -warploom-load-early | FileCheck %s --check-prefix=NONE
// NONE: scf.for
// NONE-NOT: scf.if
// NONE: scf.for

// With offsets that start below zero, the check is known to fail. Only the loop as it was written is left.
// RUN: sed 's/start = 0 : i32, end = 256/start = -1 : i32, end = 255/' %s | warploom-opt -warploom-load-early | FileCheck %s --check-prefix=FAILS
// FAILS: tt.reduce
// FAILS-NOT: scf.if
// FAILS: scf.for
// FAILS: tt.store
// FAILS-NOT: tt.store

// The trips of a longer loop that updates its row in place need no barrier between them either.
// RUN: sed 's/constant 512 :/constant 5120 :/; s/tt.splat %%y/tt.splat %%x/' %s | warploom-opt -warploom-compile | FileCheck %s --check-prefix=LONG
// LONG: tt.reduce
// LONG: scf.for
// LONG-NOT: gpu.barrier

tt.func public @k(%x: !tt.ptr<f32>, %y: !tt.ptr<f32>) {
  %c0 = arith.constant 0 : i32
  %block = arith.constant 256 : i32
  %length = arith.constant 512 : i32
  %zeros = arith.constant dense<0.0> : tensor<256xf32>
  %range = tt.make_range {start = 0 : i32, end = 256 : i32} : tensor<256xi32>
  %xs = tt.splat %x : !tt.ptr<f32> -> tensor<256x!tt.ptr<f32>>
  %ys = tt.splat %y : !tt.ptr<f32> -> tensor<256x!tt.ptr<f32>>
  %sums = scf.for %start = %c0 to %length step %block iter_args(%sum = %zeros) -> tensor<256xf32> : i32 {
    %starts = tt.splat %start : i32 -> tensor<256xi32>
    %columns = arith.addi %starts, %range : tensor<256xi32>
    %from = tt.addptr %xs, %columns : tensor<256x!tt.ptr<f32>>, tensor<256xi32>
    %values = tt.load %from : tensor<256x!tt.ptr<f32>>
    %next = arith.addf %sum, %values : tensor<256xf32>
    scf.yield %next : tensor<256xf32>
  }
  %total = "tt.reduce"(%sums) <{axis = 0 : i32}> ({
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    tt.reduce.return %c : f32
  }) : (tensor<256xf32>) -> f32
  %totals = tt.splat %total : f32 -> tensor<256xf32>
  scf.for %start = %c0 to %length step %block : i32 {
    %starts = tt.splat %start : i32 -> tensor<256xi32>
    %columns = arith.addi %starts, %range : tensor<256xi32>
    %from = tt.addptr %xs, %columns : tensor<256x!tt.ptr<f32>>, tensor<256xi32>
    %to = tt.addptr %ys, %columns : tensor<256x!tt.ptr<f32>>, tensor<256xi32>
    %values = tt.load %from : tensor<256x!tt.ptr<f32>>
    %shares = arith.divf %values, %totals : tensor<256xf32>
    tt.store %to, %shares : tensor<256x!tt.ptr<f32>>
  }
  tt.return
}
