// Keys and values come from the same rows. A warp copies one cache line of four rows at a time, and the rows' numbers
// are loaded once for both, a trip ahead.
// RUN: warploom-opt %s -warploom-compile='num-warps=8' | FileCheck %s
// CHECK-DAG: #[[KEYS:blocked[0-9]*]] = #ttg.blocked<{sizePerThread = [8, 1], threadsPerWarp = [8, 4]
// CHECK-DAG: #[[VALUES:blocked[0-9]*]] = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8]
// CHECK: }, {
// CHECK: tt.load
// CHECK-NOT: tt.load
// CHECK: scf.for
// CHECK: tt.load
// CHECK-NOT: tt.load
// CHECK: ttg.async_copy_global_to_local
// CHECK-SAME: #[[KEYS]]>
// CHECK-NOT: tt.load
// CHECK: ttg.async_copy_global_to_local
// CHECK-SAME: #[[VALUES]]>

// Addresses beside `wgmma` keep the form that the assembler makes shifts and additions of.
// RUN: warploom compile %s --num-warps 8 | FileCheck %s --check-prefix=PTX
// PTX: mad.wide.s32

!pointer = !tt.ptr<f16>
!pointers = tensor<128x128x!pointer>
!offsets = tensor<128x128xi32>
!halves = tensor<128x128xf16>
!sums = tensor<128x128xf32>
tt.func public @paged(%k: !pointer {tt.divisibility = 16 : i32}, %v: !pointer {tt.divisibility = 16 : i32},
                      %table: !tt.ptr<i32>, %out: !tt.ptr<f32>, %element: f16, %n: i32) {
  %c0 = arith.constant 0 : i32
  %step = arith.constant 128 : i32
  %zero = arith.constant dense<0.0> : !sums
  %stride = arith.constant dense<128> : tensor<128xi32>
  %range = tt.make_range {start = 0 : i32, end = 128 : i32} : tensor<128xi32>
  %i = tt.expand_dims %range {axis = 1 : i32} : tensor<128xi32> -> tensor<128x1xi32>
  %j = tt.expand_dims %range {axis = 0 : i32} : tensor<128xi32> -> tensor<1x128xi32>
  %down = tt.broadcast %i : tensor<128x1xi32> -> !offsets
  %across = tt.broadcast %j : tensor<1x128xi32> -> !offsets
  %queries = tt.splat %element : f16 -> !halves
  %ks = tt.splat %k : !pointer -> !pointers
  %vs = tt.splat %v : !pointer -> !pointers
  %sum = scf.for %first = %c0 to %n step %step iter_args(%acc = %zero) -> !sums : i32 {
    %entry = tt.addptr %table, %first : !tt.ptr<i32>, i32
    %entries = tt.splat %entry : !tt.ptr<i32> -> tensor<128x!tt.ptr<i32>>
    %at = tt.addptr %entries, %range : tensor<128x!tt.ptr<i32>>, tensor<128xi32>
    %rows = tt.load %at : tensor<128x!tt.ptr<i32>>
    %starts = arith.muli %rows, %stride : tensor<128xi32>
    %as_row = tt.expand_dims %starts {axis = 0 : i32} : tensor<128xi32> -> tensor<1x128xi32>
    %as_column = tt.expand_dims %starts {axis = 1 : i32} : tensor<128xi32> -> tensor<128x1xi32>
    %of_keys = tt.broadcast %as_row : tensor<1x128xi32> -> !offsets
    %of_values = tt.broadcast %as_column : tensor<128x1xi32> -> !offsets
    %k_offsets = arith.addi %of_keys, %down : !offsets
    %v_offsets = arith.addi %of_values, %across : !offsets
    %k_at = tt.addptr %ks, %k_offsets : !pointers, !offsets
    %keys = tt.load %k_at : !pointers
    %scores = tt.dot %queries, %keys, %zero : !halves * !halves -> !sums
    %weights = arith.truncf %scores : !sums to !halves
    %v_at = tt.addptr %vs, %v_offsets : !pointers, !offsets
    %values = tt.load %v_at : !pointers
    %next = tt.dot %weights, %values, %acc : !halves * !halves -> !sums
    scf.yield %next : !sums
  }
  %to = tt.splat %out : !tt.ptr<f32> -> tensor<128x128x!tt.ptr<f32>>
  tt.store %to, %sum : tensor<128x128x!tt.ptr<f32>>
  tt.return
}
