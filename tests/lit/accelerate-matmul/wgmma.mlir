// RUN: warploom-opt %s -split-input-file -tritongpu-accelerate-matmul -verify-diagnostics | FileCheck %s

// Each buffer is filled right behind its load, in the order that the load has.
// CHECK: #shared = #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = false, elementBitWidth = 16}>
// CHECK: #shared1 = #ttg.nvmma_shared<{swizzlingByteWidth = 64, transposed = false, elementBitWidth = 16}>
// CHECK-LABEL: @both_loaded(
// CHECK-NEXT: [[A:%.+]] = tt.load
// CHECK-NEXT: [[SA:%.+]] = ttg.local_alloc [[A]] {{.*}}!ttg.memdesc<64x64xf16, #shared, #smem>
// CHECK-NEXT: [[B:%.+]] = tt.load
// CHECK-NEXT: [[SB:%.+]] = ttg.local_alloc [[B]] {{.*}}!ttg.memdesc<64x32xf16, #shared1, #smem>
// CHECK-NEXT: [[C:%.+]] = ttg.convert_layout
// CHECK-NEXT: [[D:%.+]] = ttng.warp_group_dot [[SA]], [[SB]], [[C]]
// CHECK-NEXT: ttg.convert_layout [[D]]
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:90", "ttg.num-warps" = 4 : i32} {
  tt.func @both_loaded(%a_ptrs: tensor<64x64x!tt.ptr<f16>, #rows>, %b_ptrs: tensor<64x32x!tt.ptr<f16>, #rows>, %c: tensor<64x32xf32, #rows>) -> tensor<64x32xf32, #rows> {
    %a = tt.load %a_ptrs : tensor<64x64x!tt.ptr<f16>, #rows>
    %b = tt.load %b_ptrs : tensor<64x32x!tt.ptr<f16>, #rows>
    %d_lhs = ttg.convert_layout %a : tensor<64x64xf16, #rows> -> tensor<64x64xf16, #a>
    %d_rhs = ttg.convert_layout %b : tensor<64x32xf16, #rows> -> tensor<64x32xf16, #b>
    %d = tt.dot %d_lhs, %d_rhs, %c : tensor<64x64xf16, #a> * tensor<64x32xf16, #b> -> tensor<64x32xf32, #rows>
    tt.return %d : tensor<64x32xf32, #rows>
  }
}

// -----

// 16-bit operands may lie either way.
// CHECK: #shared = #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = true, elementBitWidth = 16}>
// CHECK: #shared1 = #ttg.nvmma_shared<{swizzlingByteWidth = 32, transposed = true, elementBitWidth = 16}>
// CHECK-LABEL: @transposed_halves(
// CHECK: ttng.warp_group_dot
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:90", "ttg.num-warps" = 4 : i32} {
  tt.func @transposed_halves(%a_ptrs: tensor<64x16x!tt.ptr<bf16>, #columns>, %b_ptrs: tensor<16x16x!tt.ptr<bf16>, #columns>, %c: tensor<64x16xf32, #rows>) -> tensor<64x16xf32, #rows> {
    %a = tt.load %a_ptrs : tensor<64x16x!tt.ptr<bf16>, #columns>
    %b = tt.load %b_ptrs : tensor<16x16x!tt.ptr<bf16>, #columns>
    %d_lhs = ttg.convert_layout %a : tensor<64x16xbf16, #columns> -> tensor<64x16xbf16, #a>
    %d_rhs = ttg.convert_layout %b : tensor<16x16xbf16, #columns> -> tensor<16x16xbf16, #b>
    %d = tt.dot %d_lhs, %d_rhs, %c : tensor<64x16xbf16, #a> * tensor<16x16xbf16, #b> -> tensor<64x16xf32, #rows>
    tt.return %d : tensor<64x16xf32, #rows>
  }
}

// -----

// Other types need K to be contiguous.
// CHECK: #shared = #ttg.nvmma_shared<{swizzlingByteWidth = 64, transposed = false, elementBitWidth = 8}>
// CHECK: #shared1 = #ttg.nvmma_shared<{swizzlingByteWidth = 64, transposed = true, elementBitWidth = 8}>
// CHECK-LABEL: @k_major_bytes(
// CHECK: ttng.warp_group_dot
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:90", "ttg.num-warps" = 4 : i32} {
  tt.func @k_major_bytes(%a_ptrs: tensor<64x64x!tt.ptr<i8>, #rows>, %b_ptrs: tensor<64x64x!tt.ptr<i8>, #columns>, %c: tensor<64x64xi32, #rows>) -> tensor<64x64xi32, #rows> {
    %a = tt.load %a_ptrs : tensor<64x64x!tt.ptr<i8>, #rows>
    %b = tt.load %b_ptrs : tensor<64x64x!tt.ptr<i8>, #columns>
    %d_lhs = ttg.convert_layout %a : tensor<64x64xi8, #rows> -> tensor<64x64xi8, #a>
    %d_rhs = ttg.convert_layout %b : tensor<64x64xi8, #columns> -> tensor<64x64xi8, #b>
    %d = tt.dot %d_lhs, %d_rhs, %c : tensor<64x64xi8, #a> * tensor<64x64xi8, #b> -> tensor<64x64xi32, #rows>
    tt.return %d : tensor<64x64xi32, #rows>
  }
}

// -----

// CHECK: #shared = #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = false, elementBitWidth = 32}>
// CHECK: #shared1 = #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = true, elementBitWidth = 32}>
// CHECK-LABEL: @forced_order(
// CHECK: ttng.warp_group_dot
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:90", "ttg.num-warps" = 4 : i32} {
  tt.func @forced_order(%a_ptrs: tensor<64x32x!tt.ptr<f32>, #columns>, %b_ptrs: tensor<32x64x!tt.ptr<f32>, #rows>, %c: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    %a = tt.load %a_ptrs : tensor<64x32x!tt.ptr<f32>, #columns>
    %b = tt.load %b_ptrs : tensor<32x64x!tt.ptr<f32>, #rows>
    %d_lhs = ttg.convert_layout %a : tensor<64x32xf32, #columns> -> tensor<64x32xf32, #a>
    %d_rhs = ttg.convert_layout %b : tensor<32x64xf32, #rows> -> tensor<32x64xf32, #b>
    // expected-warning @+2 {{Forcing a different order [1, 0] on SMEM than the register order for the operand 0.}}
    // expected-warning @+1 {{Forcing a different order [0, 1] on SMEM than the register order for the operand 1.}}
    %d = tt.dot %d_lhs, %d_rhs, %c, inputPrecision = tf32 : tensor<64x32xf32, #a> * tensor<32x64xf32, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// With one element along the lanes in each thread, the lanes give the order.
// CHECK: #shared = #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = true, elementBitWidth = 16}>
// CHECK-LABEL: @order_of_the_lanes(
// CHECK: ttng.warp_group_dot
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#lanes_down = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [32, 1], warpsPerCTA = [4, 1], order = [0, 1]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:90", "ttg.num-warps" = 4 : i32} {
  tt.func @order_of_the_lanes(%a_ptrs: tensor<128x64x!tt.ptr<f16>, #lanes_down>, %b_ptrs: tensor<64x64x!tt.ptr<f16>, #columns>, %c: tensor<128x64xf32, #rows>) -> tensor<128x64xf32, #rows> {
    %a = tt.load %a_ptrs : tensor<128x64x!tt.ptr<f16>, #lanes_down>
    %b = tt.load %b_ptrs : tensor<64x64x!tt.ptr<f16>, #columns>
    %d_lhs = ttg.convert_layout %a : tensor<128x64xf16, #lanes_down> -> tensor<128x64xf16, #a>
    %d_rhs = ttg.convert_layout %b : tensor<64x64xf16, #columns> -> tensor<64x64xf16, #b>
    %d = tt.dot %d_lhs, %d_rhs, %c : tensor<128x64xf16, #a> * tensor<64x64xf16, #b> -> tensor<128x64xf32, #rows>
    tt.return %d : tensor<128x64xf32, #rows>
  }
}

// -----

// A that was computed stays in registers, with the kWidth of its own type.
// CHECK-LABEL: @computed_a(
// CHECK: ttng.warp_group_dot {{.*}} : tensor<64x64xf16, #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 2}>> * !ttg.memdesc
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:90", "ttg.num-warps" = 4 : i32} {
  tt.func @computed_a(%bytes_ptrs: tensor<64x64x!tt.ptr<i8>, #rows>, %b_ptrs: tensor<64x64x!tt.ptr<f16>, #rows>, %c: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    %bytes = tt.load %bytes_ptrs : tensor<64x64x!tt.ptr<i8>, #rows>
    %a = arith.sitofp %bytes : tensor<64x64xi8, #rows> to tensor<64x64xf16, #rows>
    %b = tt.load %b_ptrs : tensor<64x64x!tt.ptr<f16>, #rows>
    %d_lhs = ttg.convert_layout %a : tensor<64x64xf16, #rows> -> tensor<64x64xf16, #a>
    %d_rhs = ttg.convert_layout %b : tensor<64x64xf16, #rows> -> tensor<64x64xf16, #b>
    %d = tt.dot %d_lhs, %d_rhs, %c : tensor<64x64xf16, #a> * tensor<64x64xf16, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @transposed_a_computed_b(
// CHECK: tt.trans
// CHECK-NEXT: ttg.local_alloc
// CHECK: arith.sitofp
// CHECK-NEXT: ttg.local_alloc
// CHECK: ttng.warp_group_dot {{.*}} : !ttg.memdesc<{{.*}}> * !ttg.memdesc
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:90", "ttg.num-warps" = 4 : i32} {
  tt.func @transposed_a_computed_b(%x_ptrs: tensor<64x64x!tt.ptr<f16>, #rows>, %bytes_ptrs: tensor<64x64x!tt.ptr<i8>, #rows>, %c: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    %x = tt.load %x_ptrs : tensor<64x64x!tt.ptr<f16>, #rows>
    %a = tt.trans %x {order = array<i32: 1, 0>} : tensor<64x64xf16, #rows> -> tensor<64x64xf16, #columns>
    %bytes = tt.load %bytes_ptrs : tensor<64x64x!tt.ptr<i8>, #rows>
    %b = arith.sitofp %bytes : tensor<64x64xi8, #rows> to tensor<64x64xf16, #rows>
    %d_lhs = ttg.convert_layout %a : tensor<64x64xf16, #columns> -> tensor<64x64xf16, #a>
    %d_rhs = ttg.convert_layout %b : tensor<64x64xf16, #rows> -> tensor<64x64xf16, #b>
    %d = tt.dot %d_lhs, %d_rhs, %c : tensor<64x64xf16, #a> * tensor<64x64xf16, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// Block arguments are taken to come from loads.
// CHECK-LABEL: @arguments(
// CHECK-NEXT: ttg.local_alloc %arg1
// CHECK-NEXT: ttg.local_alloc %arg0
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:90", "ttg.num-warps" = 4 : i32} {
  tt.func @arguments(%a: tensor<64x32xf16, #a>, %b: tensor<32x64xf16, #b>, %c: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    %d = tt.dot %a, %b, %c : tensor<64x32xf16, #a> * tensor<32x64xf16, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}
