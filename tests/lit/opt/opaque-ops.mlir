// The ops and types that are read and printed, but not compiled.
// RUN: warploom-opt %s | FileCheck %s
// RUN: warploom-opt %s --mlir-print-op-generic | warploom-opt | FileCheck %s
// RUN: warploom-opt %s --canonicalize --cse | FileCheck %s --check-prefix=SIMPLER
// RUN: not warploom-opt %s --tritongpu-coalesce 2>&1 | FileCheck %s --check-prefix=REFUSED
// RUN: not warploom compile %s 2>&1 | FileCheck %s --check-prefix=REFUSED
// REFUSED: opaque-ops.mlir:{{[0-9]+}}:{{[0-9]+}}: error: 'ttg.warp_specialize' op can be read and printed, but not compiled or run

#four = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#one = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [1], order = [0]}>
#flat = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#nvmma = #ttg.nvmma_shared<{swizzlingByteWidth = 64, transposed = false, elementBitWidth = 32}>
#tmem = #ttng.tensor_memory_encoding<blockM = 128, blockN = 32, unpacked = true>
#smem = #ttg.shared_memory
!barrier = !ttg.memdesc<1xi64, #flat, #smem, mutable>
!vector = !ttg.memdesc<32xi32, #flat, #smem, mutable>
!tile = !ttg.memdesc<128x64xf32, #nvmma, #smem, mutable>
!columns = !ttg.memdesc<128x64xf32, #tmem, #ttng.tensor_memory, mutable>
!block = !tt.tensordesc<tensor<128x64xf32>>
!row = !tt.tensordesc<tensor<1x64xf32>>
!rows = tensor<128xi32, #four>

module attributes {"ttg.num-warps" = 4 : i32} {
  // CHECK-LABEL: @partitions
  // CHECK: %0 = ttg.warp_specialize(%arg0, %arg1) attributes {requestedRegisters = array<i32: 24, 40>}
  // CHECK-NEXT: default {
  // CHECK-NEXT: ttg.warp_yield %arg1 : i32
  // CHECK-NEXT: }
  // CHECK-NEXT: partition0(%arg2: !ttg.memdesc<32xi32, #shared, #smem, mutable>, %arg3: i32) num_warps(1) {
  // CHECK: ttg.warp_return
  // CHECK-NEXT: }
  // CHECK-NEXT: partition1(%arg2: !ttg.memdesc<32xi32, #shared, #smem, mutable>, %arg3: i32) num_warps(8) {
  // CHECK: } : (!ttg.memdesc<32xi32, #shared, #smem, mutable>, i32) -> i32

  // A partition is simplified on its own: its constants stay in it.
  // SIMPLER-LABEL: @partitions
  // SIMPLER: partition0
  // SIMPLER-NEXT: arith.constant dense<14>
  // SIMPLER-NEXT: ttg.local_store
  // SIMPLER-NEXT: ttg.warp_return
  // SIMPLER: partition1
  // SIMPLER-NEXT: ttg.warp_return
  tt.func @partitions(%buffer: !vector, %n: i32) -> i32 {
    %same = ttg.warp_specialize(%buffer, %n) attributes {requestedRegisters = array<i32: 24, 40>}
    default {
      ttg.warp_yield %n : i32
    }
    partition0(%b: !vector, %m: i32) num_warps(1) {
      %seven = arith.constant dense<7> : tensor<32xi32, #one>
      %twice = arith.addi %seven, %seven : tensor<32xi32, #one>
      ttg.local_store %twice, %b : tensor<32xi32, #one> -> !vector
      ttg.warp_return
    }
    partition1(%b: !vector, %m: i32) num_warps(8) {
      %unused = arith.addi %m, %m : i32
      ttg.warp_return
    } : (!vector, i32) -> i32
    tt.return %same : i32
  }

  // CHECK-LABEL: @views
  // CHECK-NEXT: ttg.memdesc_subslice %arg0[64, 32] : {{.*}} -> !ttg.memdesc<64x32xf32, #shared1, #smem, mutable, 128x64>
  // CHECK-NEXT: ttg.memdesc_reinterpret %arg0 :
  // CHECK-NEXT: ttng.tmem_subslice %arg1 {N = 32 : i32} :
  // SIMPLER-LABEL: @views
  // SIMPLER-NEXT: tt.return
  tt.func @views(%tile: !tile, %columns: !columns) {
    %corner = ttg.memdesc_subslice %tile[64, 32] : !tile -> !ttg.memdesc<64x32xf32, #nvmma, #smem, mutable, 128x64>
    %words = ttg.memdesc_reinterpret %tile : !tile -> !vector
    %half = ttng.tmem_subslice %columns {N = 32 : i32} : !columns -> !ttg.memdesc<128x32xf32, #tmem, #ttng.tensor_memory, mutable, 128x64>
    tt.return
  }

  // CHECK-LABEL: @barriers
  // CHECK-NEXT: ttng.arrive_barrier %arg0, 2 :
  // CHECK-NEXT: ttng.arrive_barrier %arg0, 1, %arg1 :
  // CHECK-NEXT: ttng.async_copy_mbarrier_arrive %arg0 {noIncrement} :
  // CHECK-NEXT: ttng.tc_gen5_commit %arg0, %arg1 {two_ctas} :
  // CHECK-NEXT: ttng.cluster_arrive {relaxed = false}
  // CHECK-NEXT: ttng.cluster_wait
  // SIMPLER-LABEL: @barriers
  // SIMPLER-COUNT-6: ttng.
  tt.func @barriers(%barrier: !barrier, %go: i1) {
    ttng.arrive_barrier %barrier, 2 : !barrier
    ttng.arrive_barrier %barrier, 1, %go : !barrier
    ttng.async_copy_mbarrier_arrive %barrier {noIncrement} : !barrier
    ttng.tc_gen5_commit %barrier, %go {two_ctas} : !barrier
    ttng.cluster_arrive {relaxed = false}
    ttng.cluster_wait
    tt.return
  }

  // CHECK-LABEL: @copies
  // CHECK-NEXT: %0 = ttg.global_scratch_alloc {alignment = 128 : i32, nbytes = 128 : i32} : !tt.ptr<i8>
  // CHECK-NEXT: ttng.tensormap_create %0, %arg0, [%arg1, %arg1], [%arg1, %arg1], [%arg2], [%arg1, %arg1] {elem_type = 7
  // CHECK-NEXT: ttng.tensormap_fenceproxy_acquire %0 : !tt.ptr<i8>
  // CHECK-NEXT: %1 = ttng.reinterpret_tensor_descriptor %0 : !tt.ptr<i8> to !tt.tensordesc<tensor<128x64xf32>>
  // CHECK-NEXT: ttng.async_tma_reduce max, %1[%arg1, %arg1] %arg3 :
  // CHECK-NEXT: ttng.async_tma_gather %arg4[%arg5, %arg1] %arg3, %arg6, %arg7 :
  // CHECK-NEXT: ttng.async_tma_scatter %arg4[%arg5, %arg1] %arg3 :
  // CHECK-NEXT: ttng.tmem_copy %arg3, %arg8, %arg6 :
  // SIMPLER-LABEL: @copies
  // SIMPLER-COUNT-7: ttng.{{[a-z_]+}} {{max|%}}
  tt.func @copies(%base: !tt.ptr<f32>, %i: i32, %stride: i64, %tile: !tile, %row: !row, %rows: !rows, %barrier: !barrier, %go: i1, %columns: !columns) {
    %map = ttg.global_scratch_alloc {alignment = 128 : i32, nbytes = 128 : i32} : !tt.ptr<i8>
    ttng.tensormap_create %map, %base, [%i, %i], [%i, %i], [%stride], [%i, %i]
        {elem_type = 7 : i32, fill_mode = 0 : i32, interleave_layout = 0 : i32, swizzle_mode = 2 : i32}
        : (!tt.ptr<i8>, !tt.ptr<f32>, i32, i32, i32, i32, i64, i32, i32) -> ()
    ttng.tensormap_fenceproxy_acquire %map : !tt.ptr<i8>
    %block = ttng.reinterpret_tensor_descriptor %map : !tt.ptr<i8> to !block
    ttng.async_tma_reduce max, %block[%i, %i] %tile : !block, !tile
    ttng.async_tma_gather %row[%rows, %i] %tile, %barrier, %go : !row, !rows, i32, !barrier, !tile, i1
    ttng.async_tma_scatter %row[%rows, %i] %tile : !row, !rows, i32, !tile
    ttng.tmem_copy %tile, %columns, %barrier : !tile, !columns, !barrier
    tt.return
  }

  // CHECK-LABEL: @stages
  // CHECK-NEXT: %0 = ttg.predicate_stage %arg0, %arg0, %arg0 maxStage 3 stage 1 : i32 -> i1
  // CHECK-NEXT: %1 = "ttg.mask"(%0) ({
  // CHECK-NEXT: ttg.mask.return %arg0 : i32
  tt.func @stages(%i: i32) -> i32 {
    %runs = ttg.predicate_stage %i, %i, %i maxStage 3 stage 1 : i32 -> i1
    %masked = "ttg.mask"(%runs) ({
      ttg.mask.return %i : i32
    }) : (i1) -> i32
    tt.return %masked : i32
  }
}
