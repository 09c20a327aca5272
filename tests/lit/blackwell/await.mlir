// RUN: warploom-opt %s -warploom-hoist-accumulators -warploom-await-mmas | FileCheck %s
// RUN: warploom-opt %s -warploom-hoist-accumulators -warploom-await-mmas=num-stages=1 | FileCheck %s --check-prefix=ONE
// The scheduler decides, whatever stages the later pass is given.
// RUN: warploom-opt %s -warploom-hoist-accumulators -warploom-schedule-loops=num-stages=1 -warploom-await-mmas | FileCheck %s --check-prefix=ONE
// RUN: warploom-opt %s -warploom-hoist-accumulators -warploom-schedule-loops -warploom-await-mmas=num-stages=1 | FileCheck %s
// ONE-NOT: memdesc<2x

#rows = #ttg.blocked<{sizePerThread = [1, 128], threadsPerWarp = [32, 1], warpsPerCTA = [4, 1], order = [0, 1]}>
#shared = #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = false, elementBitWidth = 16}>
#tmem = #ttng.tensor_memory_encoding<blockM = 128, blockN = 128, unpacked = true>
!sums = tensor<128x128xf32, #rows>
!tile = tensor<128x128xf16, #rows>
!operand = !ttg.memdesc<128x128xf16, #shared, #ttg.shared_memory>
!acc = !ttg.memdesc<128x128xf32, #tmem, #ttng.tensor_memory, mutable>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 4 : i32} {
  // CHECK-LABEL: @overlapped(
  // CHECK: ttg.local_alloc : () -> !ttg.memdesc<2x1xi64
  // CHECK: ttg.local_alloc : () -> !ttg.memdesc<2x128x128xf16
  // CHECK: scf.for {{.*}} iter_args(%[[COUNT:[a-z_0-9]+]] =
  // CHECK: ttg.local_store
  // CHECK: ttng.tc_gen5_mma {{.*}} {is_async}
  // CHECK-NEXT: arith.subi %[[COUNT]],
  // CHECK: ttng.wait_barrier
  // CHECK: scf.yield
  // CHECK: ttng.wait_barrier {{.*}} deps
  // CHECK: ttng.inval_barrier
  // CHECK: ttng.tmem_load
  tt.func @overlapped(%tile: !tile, %init: !sums, %trips: i32) -> !sums {
    %true = arith.constant true
    %zero = arith.constant 0 : i32
    %one = arith.constant 1 : i32
    %a = ttg.local_alloc %tile : (!tile) -> !operand
    %out = scf.for %i = %zero to %trips step %one iter_args(%sum = %init) -> (!sums) : i32 {
      %computed = ttg.local_alloc %tile : (!tile) -> !operand
      %buffer = ttng.tmem_alloc %sum : (!sums) -> !acc
      ttng.tc_gen5_mma %computed, %a, %buffer, %true, %true : !operand, !operand, !acc
      %next = ttng.tmem_load %buffer : !acc -> !sums
      scf.yield %next : !sums
    }
    tt.return %out : !sums
  }

  // CHECK-LABEL: @read_in_the_loop(
  // CHECK: ttng.init_barrier {{.*}}, 1
  // CHECK: scf.for
  // CHECK: ttng.tc_gen5_mma {{.*}} {is_async}
  // CHECK-NEXT: ttng.wait_barrier
  // CHECK-NEXT: arith.xori
  // CHECK-NEXT: ttng.tmem_load
  // CHECK: scf.yield
  // CHECK: ttng.inval_barrier
  tt.func @read_in_the_loop(%tile: !tile, %init: !sums, %trips: i32) -> !sums {
    %true = arith.constant true
    %zero = arith.constant 0 : i32
    %one = arith.constant 1 : i32
    %a = ttg.local_alloc %tile : (!tile) -> !operand
    %out = scf.for %i = %zero to %trips step %one iter_args(%sum = %init) -> (!sums) : i32 {
      %buffer = ttng.tmem_alloc %sum : (!sums) -> !acc
      ttng.tc_gen5_mma %a, %a, %buffer, %true, %true : !operand, !operand, !acc
      %first = ttng.tmem_load %buffer : !acc -> !sums
      %next = arith.negf %first : !sums
      scf.yield %next : !sums
    }
    tt.return %out : !sums
  }

  // CHECK-LABEL: @outside_loops(
  // CHECK: ttng.init_barrier
  // CHECK: ttng.tc_gen5_mma {{.*}} {is_async}
  // CHECK-NEXT: ttng.wait_barrier
  // CHECK: ttng.inval_barrier
  // CHECK: ttng.tmem_load
  tt.func @outside_loops(%tile: !tile, %init: !sums, %trips: i32) -> !sums {
    %true = arith.constant true
    %zero = arith.constant 0 : i32
    %one = arith.constant 1 : i32
    %a = ttg.local_alloc %tile : (!tile) -> !operand
    %buffer = ttng.tmem_alloc %init : (!sums) -> !acc
    ttng.tc_gen5_mma %a, %a, %buffer, %true, %true : !operand, !operand, !acc
    %out = ttng.tmem_load %buffer : !acc -> !sums
    tt.return %out : !sums
  }
}
