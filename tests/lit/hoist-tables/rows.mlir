// The tile goes to shared memory once. Each trip reads a row of it in the layout of the sums, with no barrier, and a sum
// over that one row is no reduction.
// RUN: warploom-opt %s -warploom-compile | FileCheck %s
// CHECK: %[[TABLE:.*]] = ttg.local_alloc
// CHECK: gpu.barrier
// CHECK-NEXT: scf.for
// CHECK-NOT: {{gpu.barrier|tt.reduce|allocation.offset}}
// CHECK: wl.gather_shared %[[TABLE]]
// CHECK-NOT: {{gpu.barrier|tt.reduce|allocation.offset}}
// CHECK: scf.yield

// A source that changes is written on each trip, and so is one that would take too much shared memory.
// RUN: sed 's|tt.gather %%tile|tt.gather %%sum|' %s | warploom-opt -warploom-compile | FileCheck %s --check-prefix=EACH
// RUN: sed 's|16x64|256x64|g' %s | warploom-opt -warploom-compile | FileCheck %s --check-prefix=EACH
// EACH: scf.for
// EACH: tt.gather

!tile = tensor<16x64xf32>
!row = tensor<1x64xf32>
!pointers = tensor<16x64x!tt.ptr<f32>>
tt.func public @rows(%x: !tt.ptr<f32>, %trips: i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %range = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
  %column = tt.expand_dims %range {axis = 0 : i32} : tensor<64xi32> -> tensor<1x64xi32>
  %columns = tt.broadcast %column : tensor<1x64xi32> -> tensor<16x64xi32>
  %corners = tt.splat %x : !tt.ptr<f32> -> !pointers
  %xs = tt.addptr %corners, %columns : !pointers, tensor<16x64xi32>
  %tile = tt.load %xs : !pointers
  %last = scf.for %i = %zero to %trips step %one iter_args(%sum = %tile) -> (!tile) : i32 {
    %is = tt.splat %i : i32 -> tensor<1x64xi32>
    %picked = tt.gather %tile[%is] {axis = 0 : i32} : (!tile, tensor<1x64xi32>) -> !row
    %vector = "tt.reduce"(%picked) <{axis = 0 : i32}> ({
    ^bb0(%a: f32, %b: f32):
      %both = arith.addf %a, %b : f32
      tt.reduce.return %both : f32
    }) : (!row) -> tensor<64xf32>
    %row = tt.expand_dims %vector {axis = 0 : i32} : tensor<64xf32> -> !row
    %rows = tt.broadcast %row : !row -> !tile
    %next = arith.addf %sum, %rows : !tile
    scf.yield %next : !tile
  }
  tt.store %xs, %last : !pointers
  tt.return
}
