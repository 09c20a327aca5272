// RUN: warploom-opt %s -split-input-file -tritongpu-accelerate-matmul -verify-diagnostics | FileCheck %s

// Tokens order the store, the product and the load.
// CHECK: = #ttg.blocked<{sizePerThread = [1, 128], threadsPerWarp = [32, 1], warpsPerCTA = [4, 1], order = [0, 1]}>
// CHECK: #tmem = #ttng.tensor_memory_encoding<blockM = 128, blockN = 128, unpacked = true>
// CHECK-LABEL: @tokens(
// CHECK-NEXT: [[TRUE:%.+]] = arith.constant true
// CHECK: [[A:%.+]] = ttg.local_alloc
// CHECK: [[B:%.+]] = ttg.local_alloc
// CHECK-NEXT: [[C:%.+]] = ttg.convert_layout
// CHECK-NEXT: [[ACC:%.+]], [[STORED:%.+]] = ttng.tmem_alloc [[C]] {{.*}}#tmem, #ttng.tensor_memory, mutable>
// CHECK-NEXT: [[DONE:%.+]] = ttng.tc_gen5_mma [[A]], [[B]], [[ACC]]{{\[}}[[STORED]]], [[TRUE]], [[TRUE]] :
// CHECK-NEXT: [[D:%.+]], %{{.+}} = ttng.tmem_load [[ACC]]{{\[}}[[DONE]]]
// CHECK-NEXT: ttg.convert_layout [[D]]
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 4 : i32} {
  tt.func @tokens(%a_ptrs: tensor<128x64x!tt.ptr<f16>, #rows>, %b_ptrs: tensor<64x128x!tt.ptr<f16>, #columns>, %c: tensor<128x128xf32, #rows>) -> tensor<128x128xf32, #rows> {
    %a = tt.load %a_ptrs : tensor<128x64x!tt.ptr<f16>, #rows>
    %b = tt.load %b_ptrs : tensor<64x128x!tt.ptr<f16>, #columns>
    %d_lhs = ttg.convert_layout %a : tensor<128x64xf16, #rows> -> tensor<128x64xf16, #a>
    %d_rhs = ttg.convert_layout %b : tensor<64x128xf16, #columns> -> tensor<64x128xf16, #b>
    %d = tt.dot %d_lhs, %d_rhs, %c : tensor<128x64xf16, #a> * tensor<64x128xf16, #b> -> tensor<128x128xf32, #rows>
    tt.return %d : tensor<128x128xf32, #rows>
  }
}

// -----

// Two groups of warps take a block each if there are two along M.
// CHECK: = #ttg.blocked<{sizePerThread = [1, 64], threadsPerWarp = [32, 1], warpsPerCTA = [4, 2], order = [0, 1]}>
// CHECK: #tmem = #ttng.tensor_memory_encoding<blockM = 128, blockN = 128, unpacked = true>
// CHECK-LABEL: @groups_share_a_block(
// CHECK: ttng.tc_gen5_mma %
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [8, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 8 : i32} {
  tt.func @groups_share_a_block(%a: tensor<128x32xf16, #a>, %b: tensor<32x128xf16, #b>, %c: tensor<128x128xf32, #rows>) -> tensor<128x128xf32, #rows> {
    %d = tt.dot %a, %b, %c : tensor<128x32xf16, #a> * tensor<32x128xf16, #b> -> tensor<128x128xf32, #rows>
    tt.return %d : tensor<128x128xf32, #rows>
  }
}

// -----

// CHECK: = #ttg.blocked<{sizePerThread = [1, 256], threadsPerWarp = [32, 1], warpsPerCTA = [8, 1], order = [0, 1]}>
// CHECK: #tmem = #ttng.tensor_memory_encoding<blockM = 128, blockN = 256, unpacked = true>
// CHECK-LABEL: @groups_along_m(
// CHECK: ttng.tc_gen5_mma %
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [8, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 8 : i32} {
  tt.func @groups_along_m(%a: tensor<256x32xf16, #a>, %b: tensor<32x512xf16, #b>, %c: tensor<256x512xf32, #rows>) -> tensor<256x512xf32, #rows> {
    %d = tt.dot %a, %b, %c : tensor<256x32xf16, #a> * tensor<32x512xf16, #b> -> tensor<256x512xf32, #rows>
    tt.return %d : tensor<256x512xf32, #rows>
  }
}

// -----

// In 64 rows, two threads share a row.
// CHECK: = #ttg.blocked<{sizePerThread = [1, 32], threadsPerWarp = [16, 2], warpsPerCTA = [4, 1], order = [0, 1]}>
// CHECK: #tmem = #ttng.tensor_memory_encoding<blockM = 64, blockN = 64, unpacked = true>
// CHECK-LABEL: @short(
// CHECK: ttng.tc_gen5_mma %
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 4 : i32} {
  tt.func @short(%a: tensor<64x32xf16, #a>, %b: tensor<32x64xf16, #b>, %c: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    %d = tt.dot %a, %b, %c : tensor<64x32xf16, #a> * tensor<32x64xf16, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// CHECK: = #ttg.blocked<{sizePerThread = [1, 16], threadsPerWarp = [16, 2], warpsPerCTA = [4, 2], order = [0, 1]}>
// CHECK: #tmem = #ttng.tensor_memory_encoding<blockM = 64, blockN = 64, unpacked = true>
// CHECK-LABEL: @short_groups(
// CHECK: ttng.tc_gen5_mma %
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [8, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 8 : i32} {
  tt.func @short_groups(%a: tensor<64x32xf16, #a>, %b: tensor<32x64xf16, #b>, %c: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    %d = tt.dot %a, %b, %c : tensor<64x32xf16, #a> * tensor<32x64xf16, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// CHECK: = #ttg.blocked<{sizePerThread = [1, 128], threadsPerWarp = [16, 2], warpsPerCTA = [4, 2], order = [0, 1]}>
// CHECK: #tmem = #ttng.tensor_memory_encoding<blockM = 64, blockN = 256, unpacked = true>
// CHECK-LABEL: @short_blocks(
// CHECK: ttng.tc_gen5_mma %
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [8, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 8 : i32} {
  tt.func @short_blocks(%a: tensor<64x32xf16, #a>, %b: tensor<32x512xf16, #b>, %c: tensor<64x512xf32, #rows>) -> tensor<64x512xf32, #rows> {
    %d = tt.dot %a, %b, %c : tensor<64x32xf16, #a> * tensor<32x512xf16, #b> -> tensor<64x512xf32, #rows>
    tt.return %d : tensor<64x512xf32, #rows>
  }
}

// -----

// Only tf32 needs K to be contiguous, and is transposed without a warning.
// CHECK: #shared = #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = true, elementBitWidth = 8}>
// CHECK: #shared1 = #ttg.nvmma_shared<{swizzlingByteWidth = 64, transposed = false, elementBitWidth = 8}>
// CHECK-LABEL: @fp8_either_way(
// CHECK: ttng.tc_gen5_mma %
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 4 : i32} {
  tt.func @fp8_either_way(%a_ptrs: tensor<128x64x!tt.ptr<f8E4M3FN>, #columns>, %b_ptrs: tensor<64x64x!tt.ptr<f8E4M3FN>, #rows>, %c: tensor<128x64xf32, #rows>) -> tensor<128x64xf32, #rows> {
    %a = tt.load %a_ptrs : tensor<128x64x!tt.ptr<f8E4M3FN>, #columns>
    %b = tt.load %b_ptrs : tensor<64x64x!tt.ptr<f8E4M3FN>, #rows>
    %d_lhs = ttg.convert_layout %a : tensor<128x64xf8E4M3FN, #columns> -> tensor<128x64xf8E4M3FN, #a>
    %d_rhs = ttg.convert_layout %b : tensor<64x64xf8E4M3FN, #rows> -> tensor<64x64xf8E4M3FN, #b>
    %d = tt.dot %d_lhs, %d_rhs, %c : tensor<128x64xf8E4M3FN, #a> * tensor<64x64xf8E4M3FN, #b> -> tensor<128x64xf32, #rows>
    tt.return %d : tensor<128x64xf32, #rows>
  }
}

// -----

// CHECK: #shared = #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = false, elementBitWidth = 32}>
// CHECK: #shared1 = #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = true, elementBitWidth = 32}>
// CHECK-LABEL: @tf32(
// CHECK: ttng.tc_gen5_mma %
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 4 : i32} {
  tt.func @tf32(%a_ptrs: tensor<128x32x!tt.ptr<f32>, #columns>, %b_ptrs: tensor<32x64x!tt.ptr<f32>, #rows>, %c: tensor<128x64xf32, #rows>) -> tensor<128x64xf32, #rows> {
    %a = tt.load %a_ptrs : tensor<128x32x!tt.ptr<f32>, #columns>
    %b = tt.load %b_ptrs : tensor<32x64x!tt.ptr<f32>, #rows>
    %d_lhs = ttg.convert_layout %a : tensor<128x32xf32, #columns> -> tensor<128x32xf32, #a>
    %d_rhs = ttg.convert_layout %b : tensor<32x64xf32, #rows> -> tensor<32x64xf32, #b>
    %d = tt.dot %d_lhs, %d_rhs, %c, inputPrecision = tf32 : tensor<128x32xf32, #a> * tensor<32x64xf32, #b> -> tensor<128x64xf32, #rows>
    tt.return %d : tensor<128x64xf32, #rows>
  }
}

// -----

// One operand that was loaded narrower lets an IEEE dot in.
// CHECK-LABEL: @ieee_from_f16(
// CHECK: ttng.tc_gen5_mma %
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 4 : i32} {
  tt.func @ieee_from_f16(%x_ptrs: tensor<128x32x!tt.ptr<f16>, #rows>, %b_ptrs: tensor<32x64x!tt.ptr<f32>, #rows>, %c: tensor<128x64xf32, #rows>) -> tensor<128x64xf32, #rows> {
    %x = tt.load %x_ptrs : tensor<128x32x!tt.ptr<f16>, #rows>
    %a = arith.extf %x : tensor<128x32xf16, #rows> to tensor<128x32xf32, #rows>
    %b = tt.load %b_ptrs : tensor<32x64x!tt.ptr<f32>, #rows>
    %d_lhs = ttg.convert_layout %a : tensor<128x32xf32, #rows> -> tensor<128x32xf32, #a>
    %d_rhs = ttg.convert_layout %b : tensor<32x64xf32, #rows> -> tensor<32x64xf32, #b>
    %d = tt.dot %d_lhs, %d_rhs, %c : tensor<128x32xf32, #a> * tensor<32x64xf32, #b> -> tensor<128x64xf32, #rows>
    tt.return %d : tensor<128x64xf32, #rows>
  }
}
