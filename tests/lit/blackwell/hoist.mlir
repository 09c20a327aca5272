// RUN: warploom-opt %s -warploom-hoist-accumulators | FileCheck %s

#rows = #ttg.blocked<{sizePerThread = [1, 128], threadsPerWarp = [32, 1], warpsPerCTA = [4, 1], order = [0, 1]}>
#shared = #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = false, elementBitWidth = 16}>
#tmem = #ttng.tensor_memory_encoding<blockM = 128, blockN = 128, unpacked = true>
!sums = tensor<128x128xf32, #rows>
!tile = tensor<128x128xf16, #rows>
!operand = !ttg.memdesc<128x128xf16, #shared, #ttg.shared_memory>
!acc = !ttg.memdesc<128x128xf32, #tmem, #ttng.tensor_memory, mutable>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 4 : i32} {
  // CHECK-LABEL: @two_dots_in_a_loop(
  // CHECK: %[[A:[0-9]+]] = ttg.local_alloc
  // CHECK: %[[BUFFER:[a-z_0-9]+]] = ttng.tmem_alloc %arg1
  // CHECK-NEXT: scf.for
  // CHECK-NEXT: ttng.tc_gen5_mma %[[A]], %[[A]], %[[BUFFER]],
  // CHECK-NEXT: ttng.tc_gen5_mma %[[A]], %[[A]], %[[BUFFER]],
  // CHECK-NEXT: }
  // CHECK-NEXT: ttng.tmem_load %[[BUFFER]]
  tt.func @two_dots_in_a_loop(%tile: !tile, %init: !sums, %trips: i32) -> !sums {
    %true = arith.constant true
    %zero = arith.constant 0 : i32
    %one = arith.constant 1 : i32
    %a = ttg.local_alloc %tile : (!tile) -> !operand
    %out = scf.for %i = %zero to %trips step %one iter_args(%sum = %init) -> (!sums) : i32 {
      %buffer1 = ttng.tmem_alloc %sum : (!sums) -> !acc
      ttng.tc_gen5_mma %a, %a, %buffer1, %true, %true : !operand, !operand, !acc
      %first = ttng.tmem_load %buffer1 : !acc -> !sums
      %buffer2 = ttng.tmem_alloc %first : (!sums) -> !acc
      ttng.tc_gen5_mma %a, %a, %buffer2, %true, %true : !operand, !operand, !acc
      %next = ttng.tmem_load %buffer2 : !acc -> !sums
      scf.yield %next : !sums
    }
    tt.return %out : !sums
  }

  // CHECK-LABEL: @changed_by_another_op(
  // CHECK: scf.for
  // CHECK-NEXT: ttng.tmem_alloc
  tt.func @changed_by_another_op(%tile: !tile, %init: !sums, %trips: i32) -> !sums {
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

  // CHECK-LABEL: @from_zero(
  // CHECK: ttng.tmem_alloc : ()
  // CHECK: ttng.tc_gen5_mma {{.*}}, %false, %true
  tt.func @from_zero(%tile: !tile, %init: !sums, %trips: i32) -> !sums {
    %true = arith.constant true
    %zero = arith.constant 0 : i32
    %one = arith.constant 1 : i32
    %a = ttg.local_alloc %tile : (!tile) -> !operand
    %none = arith.constant dense<0.0> : !sums
    %buffer = ttng.tmem_alloc %none : (!sums) -> !acc
    ttng.tc_gen5_mma %a, %a, %buffer, %true, %true : !operand, !operand, !acc
    %out = ttng.tmem_load %buffer : !acc -> !sums
    tt.return %out : !sums
  }
}
