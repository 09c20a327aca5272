// Only the barrier orders what assembly stores before the load, so the load stays after it.
// RUN: warploom-opt %s -warploom-load-early | FileCheck %s
// CHECK: tt.elementwise_inline_asm
// CHECK-NOT: tt.load
// CHECK: gpu.barrier
// CHECK: tt.load

// Without assembly, program order does all that the barrier does.
// RUN: sed '/%%stored = /d' %s | warploom-opt -warploom-load-early | FileCheck %s --check-prefix=PASSES
// PASSES: tt.load
// PASSES: tt.reduce
// PASSES: gpu.barrier

tt.func public @k(%x: !tt.ptr<i32>, %address: i64) {
  %program = tt.get_program_id x : i32
  %range = tt.make_range {start = 0 : i32, end = 128 : i32} : tensor<128xi32>
  %stored = tt.elementwise_inline_asm "st.global.b32 [$1], 1; mov.b32 $0, 0;" {constraints = "=r,l", packed_element = 1 : i32, pure = false} %address : i64 -> i32
  %total = "tt.reduce"(%range) <{axis = 0 : i32}> ({
  ^bb0(%a: i32, %b: i32):
    %c = arith.addi %a, %b : i32
    tt.reduce.return %c : i32
  }) : (tensor<128xi32>) -> i32
  gpu.barrier
  %own = tt.addptr %x, %program : !tt.ptr<i32>, i32
  %old = tt.load %own : !tt.ptr<i32>
  %new = arith.addi %old, %total : i32
  tt.store %own, %new : !tt.ptr<i32>
  tt.return
}
