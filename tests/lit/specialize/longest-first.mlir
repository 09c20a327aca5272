// RUN: warploom-opt %s -warploom-longest-first | FileCheck %s --check-prefix=BACKWARDS
// BACKWARDS: %[[ID:.*]] = tt.get_program_id y
// BACKWARDS: %[[COUNT:.*]] = tt.get_num_programs y
// BACKWARDS: %[[LAST:.*]] = arith.subi %[[COUNT]], %{{.*}}
// BACKWARDS: %[[NUMBER:.*]] = arith.subi %[[LAST]], %[[ID]]
// BACKWARDS: scf.for %{{.*}} to %[[NUMBER]] step

// A loop that starts at the program's number is longest in the first programs already.
// RUN: sed 's/%%c0 to %%id/%%id to %%n/' %s | warploom-opt -warploom-longest-first | FileCheck %s --check-prefix=FORWARDS
// A program that has atomics or spins may be waiting for an earlier one.
// RUN: sed 's|// atomic: ||' %s | warploom-opt -warploom-longest-first | FileCheck %s --check-prefix=FORWARDS
// RUN: sed 's|// spin: ||' %s | warploom-opt -warploom-longest-first | FileCheck %s --check-prefix=FORWARDS
// Assembly would still see the number that the GPU gave.
// RUN: sed 's|// assembly: ||' %s | warploom-opt -warploom-longest-first | FileCheck %s --check-prefix=FORWARDS
// FORWARDS: tt.get_program_id y
// FORWARDS-NOT: tt.get_num_programs

tt.func public @triangle(%a: !tt.ptr<f16>, %out: !tt.ptr<f32>, %count: !tt.ptr<i32>, %n: i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %zero = arith.constant dense<0.0> : tensor<16x16xf32>
  %id = tt.get_program_id y : i32
  %as = tt.splat %a : !tt.ptr<f16> -> tensor<16x16x!tt.ptr<f16>>
  %sum = scf.for %i = %c0 to %id step %c1 iter_args(%acc = %zero) -> tensor<16x16xf32> : i32 {
    %x = tt.load %as : tensor<16x16x!tt.ptr<f16>>
    %next = tt.dot %x, %x, %acc : tensor<16x16xf16> * tensor<16x16xf16> -> tensor<16x16xf32>
    scf.yield %next : tensor<16x16xf32>
  }
  %to = tt.splat %out : !tt.ptr<f32> -> tensor<16x16x!tt.ptr<f32>>
  tt.store %to, %sum : tensor<16x16x!tt.ptr<f32>>
  // atomic: %old = tt.atomic_rmw add, acq_rel, gpu, %count, %c1 : (!tt.ptr<i32>, i32) -> i32
  // spin: scf.while : () -> () {
  // spin:   %flag = tt.load %count : !tt.ptr<i32>
  // spin:   %waits = arith.cmpi eq, %flag, %c0 : i32
  // spin:   scf.condition(%waits)
  // spin: } do { scf.yield }
  // assembly: %own = tt.elementwise_inline_asm "mov.u32 $0, %ctaid.y;" {constraints = "=r", packed_element = 1 : i32, pure = true} -> i32
  tt.return
}
