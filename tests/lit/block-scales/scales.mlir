// The test compares the blocks of the first and the last column, and rules out a wrap. The loop as written comes first.
// RUN: warploom-opt %s -warploom-unswitch-scales | FileCheck %s
// CHECK-DAG: arith.cmpi slt, %{{[0-9]+}}, %arg3
// CHECK-DAG: arith.cmpi eq
// CHECK: scf.if
// CHECK: scf.for
// CHECK-COUNT-2: tt.load %{{[0-9]+}} : tensor<64x!tt.ptr<f32>>
// CHECK: } else {
// CHECK: scf.for
// CHECK: tt.load %{{[0-9]+}} : tensor<64x!tt.ptr<f32>>
// CHECK: %[[SCALE:[0-9]+]] = tt.load %{{[0-9]+}} : !tt.ptr<f32>
// CHECK-NEXT: tt.splat %[[SCALE]]
// CHECK: warploom.versions

// Blocks that are narrower than the tile, and a block size that changes with the trip, get no second version.
// RUN: sed 's/tt.splat %%size : i32 ->/arith.constant dense<32> :/' %s | warploom-opt -warploom-unswitch-scales | FileCheck %s --check-prefix=ONE
// RUN: sed 's/divsi %%wrapped, %%sizes/divsi %%wrapped, %%trips/' %s | warploom-opt -warploom-unswitch-scales | FileCheck %s --check-prefix=ONE
// ONE-NOT: scf.if
// ONE: scf.for
// ONE-NOT: scf.for

// Only the version with one scale has few enough products of scales.
// RUN: warploom-opt %s -warploom-compile | FileCheck %s --check-prefix=FUSED
// FUSED-NOT: wl.scale_twice
// FUSED-COUNT-2: arith.mulf
// FUSED: } else {
// FUSED-NOT: arith.mulf
// FUSED: wl.scale_twice
// FUSED-NOT: arith.mulf

// RUN: sed 's/no_fp_fusion = false/no_fp_fusion = true/' %s | warploom-opt -warploom-compile | FileCheck %s --check-prefix=UNFUSED
// UNFUSED-NOT: wl.scale_twice
// UNFUSED: tt.store

// The two versions count as one dot.
// RUN: warploom explain %s | FileCheck %s --check-prefix=EXPLAIN
// EXPLAIN: 64x64x32, f16 by f16 into f32
// EXPLAIN-NOT: split into

!vector = tensor<64xi32>
!sums = tensor<64x64xf32>
module attributes {warploom.no_fp_fusion = false} {
tt.func public @scaled(%of_rows: !tt.ptr<f32>, %of_columns: !tt.ptr<f32>, %out: !tt.ptr<f32>, %columns: i32, %size: i32,
                       %end: i32, %element: f16) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c64 = arith.constant 64 : i32
  %zero = arith.constant dense<0.0> : !sums
  %a = tt.splat %element : f16 -> tensor<64x32xf16>
  %b = tt.splat %element : f16 -> tensor<32x64xf16>
  %range = tt.make_range {start = 0 : i32, end = 64 : i32} : !vector
  %program = tt.get_program_id x : i32
  %first = arith.muli %program, %c64 : i32
  %firsts = tt.splat %first : i32 -> !vector
  %n = arith.addi %firsts, %range : !vector
  %limits = tt.splat %columns : i32 -> !vector
  %wrapped = arith.remsi %n, %limits : !vector
  %sizes = tt.splat %size : i32 -> !vector
  %row_bases = tt.splat %of_rows : !tt.ptr<f32> -> tensor<64x!tt.ptr<f32>>
  %column_bases = tt.splat %of_columns : !tt.ptr<f32> -> tensor<64x!tt.ptr<f32>>
  %sum = scf.for %trip = %c0 to %end step %c1 iter_args(%acc = %zero) -> !sums : i32 {
    %part = tt.dot %a, %b, %zero : tensor<64x32xf16> * tensor<32x64xf16> -> !sums
    %trips = tt.splat %trip : i32 -> !vector
    %rows = arith.addi %range, %trips : !vector
    %row_at = tt.addptr %row_bases, %rows : tensor<64x!tt.ptr<f32>>, !vector
    %row_scales = tt.load %row_at : tensor<64x!tt.ptr<f32>>
    %down = tt.expand_dims %row_scales {axis = 1 : i32} : tensor<64xf32> -> tensor<64x1xf32>
    %by_row = tt.broadcast %down : tensor<64x1xf32> -> !sums
    %blocks = arith.divsi %wrapped, %sizes : !vector
    %offsets = arith.addi %blocks, %trips : !vector
    %column_at = tt.addptr %column_bases, %offsets : tensor<64x!tt.ptr<f32>>, !vector
    %column_scales = tt.load %column_at : tensor<64x!tt.ptr<f32>>
    %across = tt.expand_dims %column_scales {axis = 0 : i32} : tensor<64xf32> -> tensor<1x64xf32>
    %by_column = tt.broadcast %across : tensor<1x64xf32> -> !sums
    %once = arith.mulf %part, %by_row : !sums
    %twice = arith.mulf %once, %by_column : !sums
    %next = arith.addf %acc, %twice : !sums
    scf.yield %next : !sums
  }
  %to = tt.splat %out : !tt.ptr<f32> -> tensor<64x64x!tt.ptr<f32>>
  tt.store %to, %sum : tensor<64x64x!tt.ptr<f32>>
  tt.return
}
}
