// RUN: warploom-opt %s -split-input-file -tritongpu-accelerate-matmul -verify-diagnostics | FileCheck %s

// Each thread block loads half the columns of B. Other users get the old encoding back.
// CHECK: #blocked1 = {{.*}}CTAsPerCGA = [1, 2], CTASplitNum = [1, 2], CTAOrder = [1, 0]
// CHECK: #shared1 = #ttg.nvmma_shared<{swizzlingByteWidth = 64, transposed = false, elementBitWidth = 16, CTAsPerCGA = [1, 2], CTASplitNum = [1, 2], CTAOrder = [1, 0]}>
// CHECK: #tmem = #ttng.tensor_memory_encoding<blockM = 128, blockN = 64, unpacked = true, CTASplitM = 2>
// CHECK-LABEL: @split_b(
// CHECK: [[PTRS:%.+]] = ttg.convert_layout %arg1 {{.*}} -> tensor<64x64x!tt.ptr<f16>, #blocked1>
// CHECK-NEXT: [[B:%.+]] = tt.load [[PTRS]]
// CHECK-NEXT: [[SB:%.+]] = ttg.local_alloc [[B]]
// CHECK-NEXT: [[OLD:%.+]] = ttg.convert_layout [[B]] {{.*}} -> tensor<64x64xf16, #blocked>
// CHECK: ttng.tc_gen5_mma %{{[0-9]+}}, [[SB]], {{.*}} {two_ctas}
// CHECK: tt.return %{{[0-9]+}}, [[OLD]]
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0], CTAsPerCGA = [2, 1], CTASplitNum = [2, 1], CTAOrder = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 4 : i32, "ttg.num-ctas" = 2 : i32} {
  tt.func @split_b(%a_ptrs: tensor<256x64x!tt.ptr<f16>, #rows>, %b_ptrs: tensor<64x64x!tt.ptr<f16>, #rows>, %c: tensor<256x64xf32, #rows>) -> (tensor<256x64xf32, #rows>, tensor<64x64xf16, #rows>) {
    %a = tt.load %a_ptrs : tensor<256x64x!tt.ptr<f16>, #rows>
    %b = tt.load %b_ptrs : tensor<64x64x!tt.ptr<f16>, #rows>
    %d_lhs = ttg.convert_layout %a : tensor<256x64xf16, #rows> -> tensor<256x64xf16, #a>
    %d_rhs = ttg.convert_layout %b : tensor<64x64xf16, #rows> -> tensor<64x64xf16, #b>
    %d = tt.dot %d_lhs, %d_rhs, %c : tensor<256x64xf16, #a> * tensor<64x64xf16, #b> -> tensor<256x64xf32, #rows>
    tt.return %d, %b : tensor<256x64xf32, #rows>, tensor<64x64xf16, #rows>
  }
}

// -----

// CHECK-LABEL: @descriptor(
// CHECK: tt.descriptor_load {{.*}} -> tensor<64x64xf16, #blocked1>
// CHECK: {two_ctas}
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0], CTAsPerCGA = [2, 1], CTASplitNum = [2, 1], CTAOrder = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 4 : i32, "ttg.num-ctas" = 2 : i32} {
  tt.func @descriptor(%a_ptrs: tensor<128x64x!tt.ptr<f16>, #rows>, %desc: !tt.tensordesc<tensor<64x64xf16>>, %i: i32, %c: tensor<128x64xf32, #rows>) -> tensor<128x64xf32, #rows> {
    %a = tt.load %a_ptrs : tensor<128x64x!tt.ptr<f16>, #rows>
    %b = tt.descriptor_load %desc[%i, %i] : !tt.tensordesc<tensor<64x64xf16>> -> tensor<64x64xf16, #rows>
    %d_lhs = ttg.convert_layout %a : tensor<128x64xf16, #rows> -> tensor<128x64xf16, #a>
    %d_rhs = ttg.convert_layout %b : tensor<64x64xf16, #rows> -> tensor<64x64xf16, #b>
    %d = tt.dot %d_lhs, %d_rhs, %c : tensor<128x64xf16, #a> * tensor<64x64xf16, #b> -> tensor<128x64xf32, #rows>
    tt.return %d : tensor<128x64xf32, #rows>
  }
}

// -----

// What stays on one thread block.
// CHECK-LABEL: @narrow(
// CHECK: ttng.tc_gen5_mma {{.*}}%true, %true :
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0], CTAsPerCGA = [2, 1], CTASplitNum = [2, 1], CTAOrder = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1], CTAsPerCGA = [2, 1], CTASplitNum = [2, 1], CTAOrder = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 4 : i32, "ttg.num-ctas" = 2 : i32} {
  tt.func @narrow(%a_ptrs: tensor<256x64x!tt.ptr<f16>, #rows>, %b_ptrs: tensor<64x16x!tt.ptr<f16>, #columns>, %c: tensor<256x16xf32, #rows>) -> tensor<256x16xf32, #rows> {
    %a = tt.load %a_ptrs : tensor<256x64x!tt.ptr<f16>, #rows>
    %b = tt.load %b_ptrs : tensor<64x16x!tt.ptr<f16>, #columns>
    %d_lhs = ttg.convert_layout %a : tensor<256x64xf16, #rows> -> tensor<256x64xf16, #a>
    %d_rhs = ttg.convert_layout %b : tensor<64x16xf16, #columns> -> tensor<64x16xf16, #b>
    %d = tt.dot %d_lhs, %d_rhs, %c : tensor<256x64xf16, #a> * tensor<64x16xf16, #b> -> tensor<256x16xf32, #rows>
    tt.return %d : tensor<256x16xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @cut_along_n(
// CHECK: ttng.tc_gen5_mma {{.*}}%true, %true :
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0], CTAsPerCGA = [1, 2], CTASplitNum = [1, 2], CTAOrder = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1], CTAsPerCGA = [1, 2], CTASplitNum = [1, 2], CTAOrder = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 4 : i32, "ttg.num-ctas" = 2 : i32} {
  tt.func @cut_along_n(%a_ptrs: tensor<256x64x!tt.ptr<f16>, #rows>, %b_ptrs: tensor<64x128x!tt.ptr<f16>, #columns>, %c: tensor<256x128xf32, #rows>) -> tensor<256x128xf32, #rows> {
    %a = tt.load %a_ptrs : tensor<256x64x!tt.ptr<f16>, #rows>
    %b = tt.load %b_ptrs : tensor<64x128x!tt.ptr<f16>, #columns>
    %d_lhs = ttg.convert_layout %a : tensor<256x64xf16, #rows> -> tensor<256x64xf16, #a>
    %d_rhs = ttg.convert_layout %b : tensor<64x128xf16, #columns> -> tensor<64x128xf16, #b>
    %d = tt.dot %d_lhs, %d_rhs, %c : tensor<256x64xf16, #a> * tensor<64x128xf16, #b> -> tensor<256x128xf32, #rows>
    tt.return %d : tensor<256x128xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @four(
// CHECK: ttng.tc_gen5_mma {{.*}}%true, %true :
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0], CTAsPerCGA = [4, 1], CTASplitNum = [4, 1], CTAOrder = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1], CTAsPerCGA = [4, 1], CTASplitNum = [4, 1], CTAOrder = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 4 : i32, "ttg.num-ctas" = 4 : i32} {
  tt.func @four(%a_ptrs: tensor<256x64x!tt.ptr<f16>, #rows>, %b_ptrs: tensor<64x128x!tt.ptr<f16>, #columns>, %c: tensor<256x128xf32, #rows>) -> tensor<256x128xf32, #rows> {
    %a = tt.load %a_ptrs : tensor<256x64x!tt.ptr<f16>, #rows>
    %b = tt.load %b_ptrs : tensor<64x128x!tt.ptr<f16>, #columns>
    %d_lhs = ttg.convert_layout %a : tensor<256x64xf16, #rows> -> tensor<256x64xf16, #a>
    %d_rhs = ttg.convert_layout %b : tensor<64x128xf16, #columns> -> tensor<64x128xf16, #b>
    %d = tt.dot %d_lhs, %d_rhs, %c : tensor<256x64xf16, #a> * tensor<64x128xf16, #b> -> tensor<256x128xf32, #rows>
    tt.return %d : tensor<256x128xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @b_not_loaded(
// CHECK: ttng.tc_gen5_mma {{.*}}%true, %true :
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0], CTAsPerCGA = [2, 1], CTASplitNum = [2, 1], CTAOrder = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 4 : i32, "ttg.num-ctas" = 2 : i32} {
  tt.func @b_not_loaded(%a: tensor<256x64xf16, #a>, %b: tensor<64x128xf16, #b>, %c: tensor<256x128xf32, #rows>) -> tensor<256x128xf32, #rows> {
    %d = tt.dot %a, %b, %c : tensor<256x64xf16, #a> * tensor<64x128xf16, #b> -> tensor<256x128xf32, #rows>
    tt.return %d : tensor<256x128xf32, #rows>
  }
}
