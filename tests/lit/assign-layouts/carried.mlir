// Sums of 32 bits that a loop stores: neighbouring lanes trade elements, so that each stores 16 bytes at a time with no
// trip through shared memory.
// RUN: sed '/^tt.func public @outer/,$d' %s | warploom compile - --num-warps 2 --target sm_80 | FileCheck %s --check-prefix=SUMS
// SUMS-NOT: st.shared
// SUMS: shfl.sync
// SUMS-NOT: st.shared
// SUMS: st.global.v4

// A tile that only takes in loaded vectors keeps the layout that it was loaded in. The vectors' own would split its store.
// RUN: sed '/^tt.func public @sums/,/^}/d' %s | warploom compile - --num-warps 2 | FileCheck %s --check-prefix=OUTER
// OUTER-NOT: st.shared
// OUTER: st.global.v4

!offsets = tensor<64x64xi32>
!tile = tensor<64x64xf16>
!sums = tensor<64x64xf32>
!pointers = tensor<64x64x!tt.ptr<f16>>
!wide_pointers = tensor<64x64x!tt.ptr<f32>>
tt.func public @sums(%h: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %element: f16, %trips: i32) {
  %range = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
  %row = tt.expand_dims %range {axis = 1 : i32} : tensor<64xi32> -> tensor<64x1xi32>
  %column = tt.expand_dims %range {axis = 0 : i32} : tensor<64xi32> -> tensor<1x64xi32>
  %pitch = arith.constant dense<64> : tensor<64x1xi32>
  %start = arith.muli %row, %pitch : tensor<64x1xi32>
  %starts = tt.broadcast %start : tensor<64x1xi32> -> !offsets
  %columns = tt.broadcast %column : tensor<1x64xi32> -> !offsets
  %at = arith.addi %starts, %columns : !offsets
  %zeros = arith.constant dense<0.0> : !sums
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %corners = tt.splat %h : !tt.ptr<f32> -> !wide_pointers
  %hs = tt.addptr %corners, %at : !wide_pointers, !offsets
  %factor = tt.splat %element : f16 -> !tile
  %last = scf.for %i = %zero to %trips step %one iter_args(%state = %zeros) -> (!sums) : i32 {
    tt.store %hs, %state : !wide_pointers
    %next = tt.dot %factor, %factor, %state : !tile * !tile -> !sums
    scf.yield %next : !sums
  }
  tt.return
}

tt.func public @outer(%h: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %v: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %trips: i32) {
  %range = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
  %row = tt.expand_dims %range {axis = 1 : i32} : tensor<64xi32> -> tensor<64x1xi32>
  %column = tt.expand_dims %range {axis = 0 : i32} : tensor<64xi32> -> tensor<1x64xi32>
  %pitch = arith.constant dense<64> : tensor<64x1xi32>
  %start = arith.muli %row, %pitch : tensor<64x1xi32>
  %starts = tt.broadcast %start : tensor<64x1xi32> -> !offsets
  %columns = tt.broadcast %column : tensor<1x64xi32> -> !offsets
  %at = arith.addi %starts, %columns : !offsets
  %zero = arith.constant 0 : i32
  %step = arith.constant 64 : i32
  %corners = tt.splat %h : !tt.ptr<f32> -> !wide_pointers
  %hs = tt.addptr %corners, %at : !wide_pointers, !offsets
  %first = tt.load %hs : !wide_pointers
  %last = scf.for %i = %zero to %trips step %step iter_args(%state = %first) -> (!sums) : i32 {
    %v_i = tt.addptr %v, %i : !tt.ptr<f32>, i32
    %v_starts = tt.splat %v_i : !tt.ptr<f32> -> tensor<64x!tt.ptr<f32>>
    %vs = tt.addptr %v_starts, %range : tensor<64x!tt.ptr<f32>>, tensor<64xi32>
    %vector = tt.load %vs : tensor<64x!tt.ptr<f32>>
    %as_row = tt.expand_dims %vector {axis = 0 : i32} : tensor<64xf32> -> tensor<1x64xf32>
    %rows = tt.broadcast %as_row : tensor<1x64xf32> -> !sums
    %next = arith.addf %state, %rows : !sums
    scf.yield %next : !sums
  }
  tt.store %hs, %last : !wide_pointers
  tt.return
}
