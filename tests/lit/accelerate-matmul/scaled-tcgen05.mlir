// RUN: warploom-opt %s -split-input-file -tritongpu-accelerate-matmul -verify-diagnostics | FileCheck %s

// Scales go to tensor memory, four along K in a column.
// CHECK: #linear = #ttg.linear<{register = {{\[}}[0, 1], [0, 2], [32, 0], [64, 0]], lane = {{\[}}[1, 0], [2, 0], [4, 0], [8, 0], [16, 0]], warp = {{\[}}[0, 0], [0, 0]], block = []}>
// CHECK: #tmem = #ttng.tensor_memory_encoding<blockM = 128, blockN = 128, unpacked = true>
// CHECK-LABEL: @fp8(
// CHECK: [[A:%.+]] = ttg.convert_layout %arg2 {{.*}} -> tensor<128x4xi8, #linear>
// CHECK-NEXT: [[B:%.+]] = ttg.convert_layout %arg3 {{.*}} -> tensor<128x4xi8, #linear>
// CHECK-NEXT: [[TA:%.+]] = ttng.tmem_alloc [[A]] {{.*}}#tmem_scales, #ttng.tensor_memory>
// CHECK-NEXT: [[TB:%.+]] = ttng.tmem_alloc [[B]]
// CHECK-NEXT: ttng.tc_gen5_mma_scaled %{{[0-9]+}}, %{{[0-9]+}}, %{{[^ ]+}}, [[TA]], [[TB]], %true, %true lhs = e4m3 rhs = e5m2
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#plain = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 4 : i32} {
  tt.func @fp8(%a: tensor<128x128xf8E4M3FN, #rows>, %b: tensor<128x128xf8E5M2, #columns>, %a_scale: tensor<128x4xi8, #plain>, %b_scale: tensor<128x4xi8, #plain>, %c: tensor<128x128xf32, #rows>) -> tensor<128x128xf32, #rows> {
    %d = tt.dot_scaled %a scale %a_scale, %b scale %b_scale, %c lhs = e4m3 rhs = e5m2 {fastMath = false} : tensor<128x128xf8E4M3FN, #rows>, tensor<128x4xi8, #plain> * tensor<128x128xf8E5M2, #columns>, tensor<128x4xi8, #plain> -> tensor<128x128xf32, #rows>
    tt.return %d : tensor<128x128xf32, #rows>
  }
}

// -----

// Missing scales are copies, and a second group of warps takes the last step.
// CHECK: #linear = #ttg.linear<{register = {{\[}}[0, 1], [0, 0], [32, 0]], lane = {{\[}}[1, 0], [2, 0], [4, 0], [8, 0], [16, 0]], warp = {{\[}}[0, 0], [0, 0], [64, 0]], block = []}>
// CHECK-LABEL: @short_k_two_groups(
// CHECK: ttng.tc_gen5_mma_scaled
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [8, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 8], order = [0, 1]}>
#plain = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 4], warpsPerCTA = [8, 1], order = [1, 0]}>
module attributes {ttg.target = "cuda:103", "ttg.num-warps" = 8 : i32} {
  tt.func @short_k_two_groups(%a: tensor<128x64xf8E4M3FN, #rows>, %b: tensor<64x128xf8E4M3FN, #columns>, %a_scale: tensor<128x2xi8, #plain>, %b_scale: tensor<128x2xi8, #plain>, %c: tensor<128x128xf32, #rows>) -> tensor<128x128xf32, #rows> {
    %d = tt.dot_scaled %a scale %a_scale, %b scale %b_scale, %c lhs = e4m3 rhs = e4m3 {fastMath = false} : tensor<128x64xf8E4M3FN, #rows>, tensor<128x2xi8, #plain> * tensor<64x128xf8E4M3FN, #columns>, tensor<128x2xi8, #plain> -> tensor<128x128xf32, #rows>
    tt.return %d : tensor<128x128xf32, #rows>
  }
}

// -----

// CHECK: #linear = #ttg.linear<{register = {{\[}}[0, 1], [0, 2], [32, 0], [64, 0]], lane = {{\[}}[1, 0], [2, 0], [4, 0], [8, 0], [16, 0]], warp = {{\[}}[0, 0], [0, 0], [0, 4]], block = []}>
// CHECK-LABEL: @long_k(
// CHECK: ttng.tc_gen5_mma_scaled
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [8, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 8], order = [0, 1]}>
#plain = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 4], warpsPerCTA = [8, 1], order = [1, 0]}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 8 : i32} {
  tt.func @long_k(%a: tensor<128x256xf8E4M3FN, #rows>, %b: tensor<256x128xf8E4M3FN, #columns>, %a_scale: tensor<128x8xi8, #plain>, %b_scale: tensor<128x8xi8, #plain>, %c: tensor<128x128xf32, #rows>) -> tensor<128x128xf32, #rows> {
    %d = tt.dot_scaled %a scale %a_scale, %b scale %b_scale, %c lhs = e4m3 rhs = e4m3 {fastMath = false} : tensor<128x256xf8E4M3FN, #rows>, tensor<128x8xi8, #plain> * tensor<256x128xf8E4M3FN, #columns>, tensor<128x8xi8, #plain> -> tensor<128x128xf32, #rows>
    tt.return %d : tensor<128x128xf32, #rows>
  }
}

// -----

// Two fp4 operands are dense. Beside another format, fp4 is padded.
// CHECK: #shared = #ttg.nvmma_shared<{swizzlingByteWidth = 64, transposed = true, elementBitWidth = 8}>
// CHECK: #shared1 = #ttg.nvmma_shared<{swizzlingByteWidth = 64, transposed = false, elementBitWidth = 8}>
// CHECK-LABEL: @fp4_by_fp4(
// CHECK: ttng.tc_gen5_mma_scaled
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#plain = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 4 : i32} {
  tt.func @fp4_by_fp4(%a: tensor<128x64xi8, #rows>, %b: tensor<64x128xi8, #columns>, %a_scale: tensor<128x4xi8, #plain>, %b_scale: tensor<128x4xi8, #plain>, %c: tensor<128x128xf32, #rows>) -> tensor<128x128xf32, #rows> {
    %d = tt.dot_scaled %a scale %a_scale, %b scale %b_scale, %c lhs = e2m1 rhs = e2m1 {fastMath = false} : tensor<128x64xi8, #rows>, tensor<128x4xi8, #plain> * tensor<64x128xi8, #columns>, tensor<128x4xi8, #plain> -> tensor<128x128xf32, #rows>
    tt.return %d : tensor<128x128xf32, #rows>
  }
}

// -----

// CHECK: #shared = #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = true, elementBitWidth = 8}>
// CHECK: #shared1 = #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = false, elementBitWidth = 8, fp4Padded = true}>
// CHECK-LABEL: @fp4_by_fp8(
// CHECK: ttng.tc_gen5_mma_scaled
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#plain = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 4 : i32} {
  tt.func @fp4_by_fp8(%a: tensor<128x64xi8, #rows>, %b: tensor<128x128xf8E4M3FN, #columns>, %a_scale: tensor<128x4xi8, #plain>, %b_scale: tensor<128x4xi8, #plain>, %c: tensor<128x128xf32, #rows>) -> tensor<128x128xf32, #rows> {
    %d = tt.dot_scaled %a scale %a_scale, %b scale %b_scale, %c lhs = e2m1 rhs = e4m3 {fastMath = false} : tensor<128x64xi8, #rows>, tensor<128x4xi8, #plain> * tensor<128x128xf8E4M3FN, #columns>, tensor<128x4xi8, #plain> -> tensor<128x128xf32, #rows>
    tt.return %d : tensor<128x128xf32, #rows>
  }
}

// -----

// CHECK: #shared = #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = true, elementBitWidth = 8, fp4Padded = true}>
// CHECK: #shared1 = #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = false, elementBitWidth = 8}>
// CHECK-LABEL: @fp8_by_fp4(
// CHECK: ttng.tc_gen5_mma_scaled
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#plain = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 4 : i32} {
  tt.func @fp8_by_fp4(%a: tensor<128x128xf8E5M2, #rows>, %b: tensor<64x128xi8, #rows>, %a_scale: tensor<128x4xi8, #plain>, %b_scale: tensor<128x4xi8, #plain>, %c: tensor<128x128xf32, #rows>) -> tensor<128x128xf32, #rows> {
    // expected-warning @+1 {{Forcing a different order [0, 1] on SMEM than the register order for the operand 1.}}
    %d = tt.dot_scaled %a scale %a_scale, %b scale %b_scale, %c lhs = e5m2 rhs = e2m1 {fastMath = false} : tensor<128x128xf8E5M2, #rows>, tensor<128x4xi8, #plain> * tensor<64x128xi8, #rows>, tensor<128x4xi8, #plain> -> tensor<128x128xf32, #rows>
    tt.return %d : tensor<128x128xf32, #rows>
  }
}

// -----

// The dimension along which fp4 is packed must be the contiguous one.
// CHECK: #shared = #ttg.nvmma_shared<{swizzlingByteWidth = 64, transposed = true, elementBitWidth = 8}>
// CHECK: #shared1 = #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = true, elementBitWidth = 8, fp4Padded = true}>
// CHECK-LABEL: @packed_along_m(
// CHECK: ttng.tc_gen5_mma_scaled
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#plain = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 4 : i32} {
  tt.func @packed_along_m(%a: tensor<64x128xi8, #rows>, %b: tensor<64x128xi8, #columns>, %a_scale: tensor<128x4xi8, #plain>, %b_scale: tensor<128x4xi8, #plain>, %c: tensor<128x128xf32, #rows>) -> tensor<128x128xf32, #rows> {
    // expected-warning @+1 {{Forcing a different order [0, 1] on SMEM than the register order for the operand 0.}}
    %d = tt.dot_scaled %a scale %a_scale, %b scale %b_scale, %c lhs = e2m1 rhs = e2m1 {fastMath = false, lhs_k_pack = false} : tensor<64x128xi8, #rows>, tensor<128x4xi8, #plain> * tensor<64x128xi8, #columns>, tensor<128x4xi8, #plain> -> tensor<128x128xf32, #rows>
    tt.return %d : tensor<128x128xf32, #rows>
  }
}

// -----

// CHECK: #shared = #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = false, elementBitWidth = 8, fp4Padded = true}>
// CHECK: #shared1 = #ttg.nvmma_shared<{swizzlingByteWidth = 64, transposed = false, elementBitWidth = 8}>
// CHECK-LABEL: @packed_along_n(
// CHECK: ttng.tc_gen5_mma_scaled
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#plain = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 4 : i32} {
  tt.func @packed_along_n(%a: tensor<128x64xi8, #rows>, %b: tensor<128x64xi8, #rows>, %a_scale: tensor<128x4xi8, #plain>, %b_scale: tensor<128x4xi8, #plain>, %c: tensor<128x128xf32, #rows>) -> tensor<128x128xf32, #rows> {
    %d = tt.dot_scaled %a scale %a_scale, %b scale %b_scale, %c lhs = e2m1 rhs = e2m1 {fastMath = false, rhs_k_pack = false} : tensor<128x64xi8, #rows>, tensor<128x4xi8, #plain> * tensor<128x64xi8, #rows>, tensor<128x4xi8, #plain> -> tensor<128x128xf32, #rows>
    tt.return %d : tensor<128x128xf32, #rows>
  }
}

// -----

// Loaded scales pass through shared memory, unswizzled.
// CHECK: = #ttg.nvmma_shared<{swizzlingByteWidth = 0, transposed = false, elementBitWidth = 8}>
// CHECK-LABEL: @loaded_scales(
// CHECK: [[LOADED:%.+]] = tt.load
// CHECK-NEXT: [[BUFFER:%.+]] = ttg.local_alloc [[LOADED]]
// CHECK-NEXT: [[STAGED:%.+]] = ttg.local_load [[BUFFER]]
// CHECK: ttg.convert_layout [[STAGED]]
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#plain = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 4 : i32} {
  tt.func @loaded_scales(%a: tensor<128x128xf8E4M3FN, #rows>, %b: tensor<128x128xf8E4M3FN, #columns>, %a_scale_ptrs: tensor<128x4x!tt.ptr<i8>, #plain>, %b_scale_ptrs: tensor<128x4x!tt.ptr<i8>, #plain>, %c: tensor<128x128xf32, #rows>) -> tensor<128x128xf32, #rows> {
    %a_scale = tt.load %a_scale_ptrs : tensor<128x4x!tt.ptr<i8>, #plain>
    %b_scale = tt.load %b_scale_ptrs : tensor<128x4x!tt.ptr<i8>, #plain>
    %d = tt.dot_scaled %a scale %a_scale, %b scale %b_scale, %c lhs = e4m3 rhs = e4m3 {fastMath = false} : tensor<128x128xf8E4M3FN, #rows>, tensor<128x4xi8, #plain> * tensor<128x128xf8E4M3FN, #columns>, tensor<128x4xi8, #plain> -> tensor<128x128xf32, #rows>
    tt.return %d : tensor<128x128xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @scales_behind_views(
// CHECK: [[LOADED:%.+]] = tt.load
// CHECK-NEXT: [[BUFFER:%.+]] = ttg.local_alloc [[LOADED]]
// CHECK-NEXT: [[STAGED:%.+]] = ttg.local_load [[BUFFER]]
// CHECK-NEXT: tt.reshape [[STAGED]]
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#flat = #ttg.blocked<{sizePerThread = [4], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#plain = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
#plain_columns = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [4, 8], warpsPerCTA = [1, 4], order = [0, 1]}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 4 : i32} {
  tt.func @scales_behind_views(%a: tensor<128x128xf8E4M3FN, #rows>, %b: tensor<128x128xf8E4M3FN, #columns>, %a_scale_flat_ptrs: tensor<512x!tt.ptr<i8>, #flat>, %b_scale_flat_ptrs: tensor<512x!tt.ptr<i8>, #flat>, %c: tensor<128x128xf32, #rows>) -> tensor<128x128xf32, #rows> {
    %a_scale_flat = tt.load %a_scale_flat_ptrs : tensor<512x!tt.ptr<i8>, #flat>
    %a_scale_t = tt.reshape %a_scale_flat allow_reorder : tensor<512xi8, #flat> -> tensor<4x128xi8, #plain_columns>
    %a_scale_p = tt.trans %a_scale_t {order = array<i32: 1, 0>} : tensor<4x128xi8, #plain_columns> -> tensor<128x4xi8, #plain>
    %a_scale = ttg.convert_layout %a_scale_p : tensor<128x4xi8, #plain> -> tensor<128x4xi8, #rows>
    %b_scale_flat = tt.load %b_scale_flat_ptrs : tensor<512x!tt.ptr<i8>, #flat>
    %b_scale_t = tt.reshape %b_scale_flat allow_reorder : tensor<512xi8, #flat> -> tensor<4x128xi8, #plain_columns>
    %b_scale_p = tt.trans %b_scale_t {order = array<i32: 1, 0>} : tensor<4x128xi8, #plain_columns> -> tensor<128x4xi8, #plain>
    %b_scale = ttg.convert_layout %b_scale_p : tensor<128x4xi8, #plain> -> tensor<128x4xi8, #rows>
    %d = tt.dot_scaled %a scale %a_scale, %b scale %b_scale, %c lhs = e4m3 rhs = e4m3 {fastMath = false} : tensor<128x128xf8E4M3FN, #rows>, tensor<128x4xi8, #rows> * tensor<128x128xf8E4M3FN, #columns>, tensor<128x4xi8, #rows> -> tensor<128x128xf32, #rows>
    tt.return %d : tensor<128x128xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @computed_scales(
// CHECK-NOT: ttg.local_load
// CHECK: ttng.tc_gen5_mma_scaled
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#plain = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 4 : i32} {
  tt.func @computed_scales(%a: tensor<128x128xf8E4M3FN, #rows>, %b: tensor<128x128xf8E4M3FN, #columns>, %a_scale_x_ptrs: tensor<128x4x!tt.ptr<i8>, #plain>, %b_scale_x_ptrs: tensor<128x4x!tt.ptr<i8>, #plain>, %c: tensor<128x128xf32, #rows>) -> tensor<128x128xf32, #rows> {
    %a_scale_x = tt.load %a_scale_x_ptrs : tensor<128x4x!tt.ptr<i8>, #plain>
    %a_scale = arith.addi %a_scale_x, %a_scale_x : tensor<128x4xi8, #plain>
    %b_scale_x = tt.load %b_scale_x_ptrs : tensor<128x4x!tt.ptr<i8>, #plain>
    %b_scale = arith.addi %b_scale_x, %b_scale_x : tensor<128x4xi8, #plain>
    %d = tt.dot_scaled %a scale %a_scale, %b scale %b_scale, %c lhs = e4m3 rhs = e4m3 {fastMath = false} : tensor<128x128xf8E4M3FN, #rows>, tensor<128x4xi8, #plain> * tensor<128x128xf8E4M3FN, #columns>, tensor<128x4xi8, #plain> -> tensor<128x128xf32, #rows>
    tt.return %d : tensor<128x128xf32, #rows>
  }
}

// -----

// The rest is decomposed, and may still get version 5.
// CHECK-LABEL: @few_rows(
// CHECK: arith.mulf
// CHECK: ttng.tc_gen5_mma %
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#plain = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 4 : i32} {
  tt.func @few_rows(%a: tensor<64x128xf8E4M3FN, #rows>, %b: tensor<128x128xf8E4M3FN, #columns>, %a_scale: tensor<64x4xi8, #plain>, %b_scale: tensor<128x4xi8, #plain>, %c: tensor<64x128xf32, #rows>) -> tensor<64x128xf32, #rows> {
    %d = tt.dot_scaled %a scale %a_scale, %b scale %b_scale, %c lhs = e4m3 rhs = e4m3 {fastMath = false} : tensor<64x128xf8E4M3FN, #rows>, tensor<64x4xi8, #plain> * tensor<128x128xf8E4M3FN, #columns>, tensor<128x4xi8, #plain> -> tensor<64x128xf32, #rows>
    tt.return %d : tensor<64x128xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @one_scale(
// CHECK: arith.mulf
// CHECK: ttng.tc_gen5_mma %
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#plain = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 4 : i32} {
  tt.func @one_scale(%a: tensor<128x64xi8, #rows>, %b: tensor<128x128xbf16, #columns>, %a_scale: tensor<128x4xi8, #plain>, %c: tensor<128x128xf32, #rows>) -> tensor<128x128xf32, #rows> {
    %d = tt.dot_scaled %a scale %a_scale, %b, %c lhs = e2m1 rhs = bf16 {fastMath = false} : tensor<128x64xi8, #rows>, tensor<128x4xi8, #plain> * tensor<128x128xbf16, #columns> -> tensor<128x128xf32, #rows>
    tt.return %d : tensor<128x128xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @sixteen_warps(
// CHECK: arith.mulf
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [16, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 16], order = [0, 1]}>
#plain = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 4], warpsPerCTA = [16, 1], order = [1, 0]}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 16 : i32} {
  tt.func @sixteen_warps(%a: tensor<128x128xf8E4M3FN, #rows>, %b: tensor<128x128xf8E4M3FN, #columns>, %a_scale: tensor<128x4xi8, #plain>, %b_scale: tensor<128x4xi8, #plain>, %c: tensor<128x128xf32, #rows>) -> tensor<128x128xf32, #rows> {
    // expected-remark @+2 {{MMA version 5 acceleration not applied due to unsupported shapes or data types.}}
    // expected-note @+1 {{Target compute capability (100) supports MMA v5.}}
    %d = tt.dot_scaled %a scale %a_scale, %b scale %b_scale, %c lhs = e4m3 rhs = e4m3 {fastMath = false} : tensor<128x128xf8E4M3FN, #rows>, tensor<128x4xi8, #plain> * tensor<128x128xf8E4M3FN, #columns>, tensor<128x4xi8, #plain> -> tensor<128x128xf32, #rows>
    tt.return %d : tensor<128x128xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @sm120(
// CHECK: arith.mulf
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#plain = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
module attributes {ttg.target = "cuda:120", "ttg.num-warps" = 4 : i32} {
  tt.func @sm120(%a: tensor<128x128xf8E4M3FN, #rows>, %b: tensor<128x128xf8E4M3FN, #columns>, %a_scale: tensor<128x4xi8, #plain>, %b_scale: tensor<128x4xi8, #plain>, %c: tensor<128x128xf32, #rows>) -> tensor<128x128xf32, #rows> {
    %d = tt.dot_scaled %a scale %a_scale, %b scale %b_scale, %c lhs = e4m3 rhs = e4m3 {fastMath = false} : tensor<128x128xf8E4M3FN, #rows>, tensor<128x4xi8, #plain> * tensor<128x128xf8E4M3FN, #columns>, tensor<128x4xi8, #plain> -> tensor<128x128xf32, #rows>
    tt.return %d : tensor<128x128xf32, #rows>
  }
}
