// All four warps would hold the 16 rows of the first operand. Read on each trip, they leave registers for more blocks.
// RUN: warploom-opt %s -warploom-compile='num-stages=2' | FileCheck %s
// CHECK: ttg.local_alloc {{.*}}memdesc<1x16x
// CHECK: %[[PARKED:.*]] = ttg.memdesc_index
// CHECK: scf.for
// CHECK: ttg.local_load %[[PARKED]]
// CHECK-NEXT: tt.dot

// With deep rings, shared memory is the limit, and the operand stays in registers.
// RUN: warploom-opt %s -warploom-compile='num-stages=5' | FileCheck %s --check-prefix=HELD
// HELD: memdesc<4x256x32xf16
// HELD: scf.for
// HELD-NOT: ttg.local_load {{.*}}tensor<16x
// HELD: tt.dot

// Tiles that are found through a table get half of such stages.
// RUN: sed 's|// page: ||; s|%%b, %%i :|%%b, %%page :|' %s | warploom-opt -warploom-compile='num-stages=5' | FileCheck %s --check-prefix=PAGED
// PAGED: ttg.local_alloc {{.*}}memdesc<2x256x32xf16

!pointer = !tt.ptr<f16>
tt.func public @k(%a: !pointer {tt.divisibility = 16 : i32}, %b: !pointer {tt.divisibility = 16 : i32}, %c: !tt.ptr<f32>,
                  %n: i32, %table: !tt.ptr<i32>) {
  %c0 = arith.constant 0 : i32
  %step = arith.constant 8192 : i32
  %zero = arith.constant dense<0.0> : tensor<16x32xf32>
  %few = tt.make_range {start = 0 : i32, end = 4096 : i32} : tensor<4096xi32>
  %many = tt.make_range {start = 0 : i32, end = 8192 : i32} : tensor<8192xi32>
  %rows = tt.reshape %few : tensor<4096xi32> -> tensor<16x256xi32>
  %tile = tt.reshape %many : tensor<8192xi32> -> tensor<256x32xi32>
  %as = tt.splat %a : !pointer -> tensor<16x256x!pointer>
  %a_at = tt.addptr %as, %rows : tensor<16x256x!pointer>, tensor<16x256xi32>
  %left = tt.load %a_at : tensor<16x256x!pointer>
  %sum = scf.for %i = %c0 to %n step %step iter_args(%acc = %zero) -> tensor<16x32xf32> : i32 {
    // page: %entry = tt.addptr %table, %i : !tt.ptr<i32>, i32
    // page: %page = tt.load %entry {tt.divisibility = dense<16> : tensor<1xi32>} : !tt.ptr<i32>
    %moved = tt.addptr %b, %i : !pointer, i32
    %bs = tt.splat %moved : !pointer -> tensor<256x32x!pointer>
    %b_at = tt.addptr %bs, %tile : tensor<256x32x!pointer>, tensor<256x32xi32>
    %right = tt.load %b_at : tensor<256x32x!pointer>
    %next = tt.dot %left, %right, %acc : tensor<16x256xf16> * tensor<256x32xf16> -> tensor<16x32xf32>
    scf.yield %next : tensor<16x32xf32>
  }
  %cs = tt.splat %c : !tt.ptr<f32> -> tensor<16x32x!tt.ptr<f32>>
  tt.store %cs, %sum : tensor<16x32x!tt.ptr<f32>>
  tt.return
}
