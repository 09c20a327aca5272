// RUN: warploom-opt %s -split-input-file -tritongpu-accelerate-matmul -verify-diagnostics | FileCheck %s

// Like any pass on MLIR's greedy driver, this one drops dead ops, folds, and hoists constants.
// CHECK-LABEL: @dead_ops(
// CHECK-NEXT: tt.dot
// CHECK-NEXT: tt.return
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @dead_ops(%a: tensor<64x32xf32, #a>, %b: tensor<32x64xf32, #b>, %c: tensor<64x64xf32, #rows>, %unread_ptrs: tensor<64x64x!tt.ptr<f32>, #rows>) -> tensor<64x64xf32, #rows> {
    %d = tt.dot %a, %b, %c : tensor<64x32xf32, #a> * tensor<32x64xf32, #b> -> tensor<64x64xf32, #rows>
    %unused = tt.dot %a, %b, %d : tensor<64x32xf32, #a> * tensor<32x64xf32, #b> -> tensor<64x64xf32, #rows>
    %unread = tt.load %unread_ptrs : tensor<64x64x!tt.ptr<f32>, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @arithmetic(
// CHECK-NEXT: [[SIX:%.+]] = arith.constant dense<6>
// CHECK-NEXT: arith.muli %arg0, [[SIX]]
// CHECK-NEXT: tt.return
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @arithmetic(%x: tensor<64x64xi32, #rows>) -> tensor<64x64xi32, #rows> {
    %two = arith.constant 2 : i32
    %three = arith.constant 3 : i32
    %six = arith.muli %two, %three : i32
    %sixes = tt.splat %six : i32 -> tensor<64x64xi32, #rows>
    %zeros = arith.constant dense<0> : tensor<64x64xi32, #rows>
    %y = arith.addi %x, %zeros : tensor<64x64xi32, #rows>
    %d = arith.muli %sixes, %y : tensor<64x64xi32, #rows>
    tt.return %d : tensor<64x64xi32, #rows>
  }
}

// -----

// CHECK-LABEL: @constant_scale(
// CHECK: arith.constant dense<16384>
// CHECK-NOT: arith.shli
// CHECK-NOT: arith.cmpi
// CHECK: tt.dot
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#plain = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @constant_scale(%a: tensor<128x128xf8E4M3FN, #rows>, %b: tensor<128x128xbf16, #columns>, %c: tensor<128x128xf32, #rows>) -> tensor<128x128xf32, #rows> {
    %a_scale = arith.constant dense<128> : tensor<128x4xi8, #plain>
    %d = tt.dot_scaled %a scale %a_scale, %b, %c lhs = e4m3 rhs = bf16 {fastMath = false} : tensor<128x128xf8E4M3FN, #rows>, tensor<128x4xi8, #plain> * tensor<128x128xbf16, #columns> -> tensor<128x128xf32, #rows>
    tt.return %d : tensor<128x128xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @transposed_twice(
// CHECK: arith.constant dense<0.000000e+00> : tensor<128x32xf32
// CHECK: ttg.fp4_to_fp %arg0
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#plain = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @transposed_twice(%x: tensor<128x64xi8, #rows>, %a: tensor<32x128xbf16, #rows>, %s: tensor<128x4xi8, #plain>) -> tensor<32x128xf32, #rows> {
    %b = tt.trans %x {order = array<i32: 1, 0>} : tensor<128x64xi8, #rows> -> tensor<64x128xi8, #columns>
    %c = arith.constant dense<0.0> : tensor<32x128xf32, #rows>
    %d = tt.dot_scaled %a, %b scale %s, %c lhs = bf16 rhs = e2m1 {fastMath = false} : tensor<32x128xbf16, #rows> * tensor<64x128xi8, #columns>, tensor<128x4xi8, #plain> -> tensor<32x128xf32, #rows>
    tt.return %d : tensor<32x128xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @comparisons(
// CHECK: [[D:%.+]] = arith.cmpi sgt, %arg0, %c2_i32
// CHECK-NEXT: tt.return [[D]], %arg1
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @comparisons(%x: i32, %y: f32) -> (i1, f32) {
    %two = arith.constant 2 : i32
    %d = arith.cmpi slt, %two, %x : i32
    %e = arith.maxnumf %y, %y : f32
    tt.return %d, %e : i1, f32
  }
}

// -----

// CHECK-LABEL: @already_shared(
// CHECK-NOT: ttg.local_alloc
// CHECK: ttng.warp_group_dot %{{.+}}, %arg0,
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:90", "ttg.num-warps" = 4 : i32} {
  tt.func @already_shared(%buffer: !ttg.memdesc<64x64xf16, #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = false, elementBitWidth = 16}>, #ttg.shared_memory>, %c: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    %x = ttg.local_load %buffer : !ttg.memdesc<64x64xf16, #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = false, elementBitWidth = 16}>, #ttg.shared_memory> -> tensor<64x64xf16, #rows>
    %d_lhs = ttg.convert_layout %x : tensor<64x64xf16, #rows> -> tensor<64x64xf16, #a>
    %d_rhs = ttg.convert_layout %x : tensor<64x64xf16, #rows> -> tensor<64x64xf16, #b>
    %d = tt.dot %d_lhs, %d_rhs, %c : tensor<64x64xf16, #a> * tensor<64x64xf16, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}
