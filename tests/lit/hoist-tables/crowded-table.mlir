// The source that changes takes all of sm_75's shared memory, so the one that does not gets no buffer of its own there.
// RUN: warploom-opt %s -warploom-compile='target=sm_75 num-warps=16' | FileCheck %s --check-prefix=FULL
// RUN: warploom-opt %s -warploom-compile='target=sm_90 num-warps=16' | FileCheck %s --check-prefix=ROOMY
// FULL-NOT: wl.gather_shared
// ROOMY: wl.gather_shared

!small = tensor<64xi32>
!large = tensor<16384xi32>
!pointers = tensor<16384x!tt.ptr<i32>>
tt.func public @k(%x: !tt.ptr<i32>, %trips: i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %few = tt.make_range {start = 0 : i32, end = 64 : i32} : !small
  %many = tt.make_range {start = 0 : i32, end = 16384 : i32} : !large
  %starts = tt.splat %x : !tt.ptr<i32> -> !pointers
  %xs = tt.addptr %starts, %many : !pointers, !large
  %first = tt.load %xs : !pointers
  %last = scf.for %i = %zero to %trips step %one iter_args(%state = %first) -> (!large) : i32 {
    %indices = tt.gather %few[%state] {axis = 0 : i32} : (!small, !large) -> !large
    %next = tt.gather %state[%indices] {axis = 0 : i32} : (!large, !large) -> !large
    scf.yield %next : !large
  }
  tt.store %xs, %last : !pointers
  tt.return
}
