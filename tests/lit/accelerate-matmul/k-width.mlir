// RUN: warploom-opt %s -split-input-file -tritongpu-accelerate-matmul -verify-diagnostics | FileCheck %s

// kWidth fills 32 bits at the width at which either operand was loaded.
// CHECK-LABEL: @f16(
// CHECK: tt.dot {{.*}}kWidth = 2}>> * {{.*}}kWidth = 2}>> ->
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @f16(%a_ptrs: tensor<32x64x!tt.ptr<f16>, #rows>, %b: tensor<64x32xf16, #b>, %c: tensor<32x32xf32, #rows>) -> tensor<32x32xf32, #rows> {
    %a = tt.load %a_ptrs : tensor<32x64x!tt.ptr<f16>, #rows>
    %d_lhs = ttg.convert_layout %a : tensor<32x64xf16, #rows> -> tensor<32x64xf16, #a>
    %d = tt.dot %d_lhs, %b, %c : tensor<32x64xf16, #a> * tensor<64x32xf16, #b> -> tensor<32x32xf32, #rows>
    tt.return %d : tensor<32x32xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @tf32(
// CHECK: tt.dot {{.*}}kWidth = 1}>> * {{.*}}kWidth = 1}>> ->
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @tf32(%a_ptrs: tensor<32x64x!tt.ptr<f32>, #rows>, %b: tensor<64x32xf32, #b>, %c: tensor<32x32xf32, #rows>) -> tensor<32x32xf32, #rows> {
    %a = tt.load %a_ptrs : tensor<32x64x!tt.ptr<f32>, #rows>
    %d_lhs = ttg.convert_layout %a : tensor<32x64xf32, #rows> -> tensor<32x64xf32, #a>
    %d = tt.dot %d_lhs, %b, %c, inputPrecision = tf32 : tensor<32x64xf32, #a> * tensor<64x32xf32, #b> -> tensor<32x32xf32, #rows>
    tt.return %d : tensor<32x32xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @from_i8(
// CHECK: tt.dot {{.*}}kWidth = 4}>> * {{.*}}kWidth = 4}>> ->
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @from_i8(%bytes_ptrs: tensor<32x64x!tt.ptr<i8>, #rows>, %b: tensor<64x32xf16, #b>, %c: tensor<32x32xf32, #rows>) -> tensor<32x32xf32, #rows> {
    %bytes = tt.load %bytes_ptrs : tensor<32x64x!tt.ptr<i8>, #rows>
    %a = arith.sitofp %bytes : tensor<32x64xi8, #rows> to tensor<32x64xf16, #rows>
    %d_lhs = ttg.convert_layout %a : tensor<32x64xf16, #rows> -> tensor<32x64xf16, #a>
    %d = tt.dot %d_lhs, %b, %c : tensor<32x64xf16, #a> * tensor<64x32xf16, #b> -> tensor<32x32xf32, #rows>
    tt.return %d : tensor<32x32xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @from_fp8_to_tf32(
// CHECK: tt.dot {{.*}}kWidth = 4}>> * {{.*}}kWidth = 4}>> ->
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @from_fp8_to_tf32(%x_ptrs: tensor<32x64x!tt.ptr<f8E5M2>, #rows>, %b: tensor<64x32xf32, #b>, %c: tensor<32x32xf32, #rows>) -> tensor<32x32xf32, #rows> {
    %x = tt.load %x_ptrs : tensor<32x64x!tt.ptr<f8E5M2>, #rows>
    %a = tt.fp_to_fp %x : tensor<32x64xf8E5M2, #rows> -> tensor<32x64xf32, #rows>
    %d_lhs = ttg.convert_layout %a : tensor<32x64xf32, #rows> -> tensor<32x64xf32, #a>
    %d = tt.dot %d_lhs, %b, %c, inputPrecision = tf32 : tensor<32x64xf32, #a> * tensor<64x32xf32, #b> -> tensor<32x32xf32, #rows>
    tt.return %d : tensor<32x32xf32, #rows>
  }
}

// -----

// A wider load changes nothing.
// CHECK-LABEL: @from_f32(
// CHECK: tt.dot {{.*}}kWidth = 2}>> * {{.*}}kWidth = 2}>> ->
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @from_f32(%x_ptrs: tensor<32x64x!tt.ptr<f32>, #rows>, %b: tensor<64x32xf16, #b>, %c: tensor<32x32xf32, #rows>) -> tensor<32x32xf32, #rows> {
    %x = tt.load %x_ptrs : tensor<32x64x!tt.ptr<f32>, #rows>
    %a = arith.truncf %x : tensor<32x64xf32, #rows> to tensor<32x64xf16, #rows>
    %d_lhs = ttg.convert_layout %a : tensor<32x64xf16, #rows> -> tensor<32x64xf16, #a>
    %d = tt.dot %d_lhs, %b, %c : tensor<32x64xf16, #a> * tensor<64x32xf16, #b> -> tensor<32x32xf32, #rows>
    tt.return %d : tensor<32x32xf32, #rows>
  }
}

// -----

// Only loads count.
// CHECK-LABEL: @from_argument(
// CHECK: tt.dot {{.*}}kWidth = 2}>> * {{.*}}kWidth = 2}>> ->
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @from_argument(%bytes: tensor<32x64xi8, #rows>, %b: tensor<64x32xf16, #b>, %c: tensor<32x32xf32, #rows>) -> tensor<32x32xf32, #rows> {
    %a = arith.sitofp %bytes : tensor<32x64xi8, #rows> to tensor<32x64xf16, #rows>
    %d_lhs = ttg.convert_layout %a : tensor<32x64xf16, #rows> -> tensor<32x64xf16, #a>
    %d = tt.dot %d_lhs, %b, %c : tensor<32x64xf16, #a> * tensor<64x32xf16, #b> -> tensor<32x32xf32, #rows>
    tt.return %d : tensor<32x32xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @from_descriptor(
// CHECK: tt.dot {{.*}}kWidth = 4}>> * {{.*}}kWidth = 4}>> ->
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @from_descriptor(%desc: !tt.tensordesc<tensor<32x64xi8>>, %i: i32, %b: tensor<64x32xf16, #b>, %c: tensor<32x32xf32, #rows>) -> tensor<32x32xf32, #rows> {
    %bytes = tt.descriptor_load %desc[%i, %i] : !tt.tensordesc<tensor<32x64xi8>> -> tensor<32x64xi8, #rows>
    %a = arith.sitofp %bytes : tensor<32x64xi8, #rows> to tensor<32x64xf16, #rows>
    %d_lhs = ttg.convert_layout %a : tensor<32x64xf16, #rows> -> tensor<32x64xf16, #a>
    %d = tt.dot %d_lhs, %b, %c : tensor<32x64xf16, #a> * tensor<64x32xf16, #b> -> tensor<32x32xf32, #rows>
    tt.return %d : tensor<32x32xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @through_trans(
// CHECK: tt.dot {{.*}}kWidth = 4}>> * {{.*}}kWidth = 4}>> ->
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @through_trans(%bytes_ptrs: tensor<64x32x!tt.ptr<i8>, #columns>, %b: tensor<64x32xf16, #b>, %c: tensor<32x32xf32, #rows>) -> tensor<32x32xf32, #rows> {
    %bytes = tt.load %bytes_ptrs : tensor<64x32x!tt.ptr<i8>, #columns>
    %t = tt.trans %bytes {order = array<i32: 1, 0>} : tensor<64x32xi8, #columns> -> tensor<32x64xi8, #rows>
    %a = arith.sitofp %t : tensor<32x64xi8, #rows> to tensor<32x64xf16, #rows>
    %d_lhs = ttg.convert_layout %a : tensor<32x64xf16, #rows> -> tensor<32x64xf16, #a>
    %d = tt.dot %d_lhs, %b, %c : tensor<32x64xf16, #a> * tensor<64x32xf16, #b> -> tensor<32x32xf32, #rows>
    tt.return %d : tensor<32x32xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @through_reshape(
// CHECK: tt.dot {{.*}}kWidth = 4}>> * {{.*}}kWidth = 4}>> ->
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#flat = #ttg.blocked<{sizePerThread = [4], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @through_reshape(%bytes_ptrs: tensor<2048x!tt.ptr<i8>, #flat>, %b: tensor<64x32xf16, #b>, %c: tensor<32x32xf32, #rows>) -> tensor<32x32xf32, #rows> {
    %bytes = tt.load %bytes_ptrs : tensor<2048x!tt.ptr<i8>, #flat>
    %t = tt.reshape %bytes allow_reorder : tensor<2048xi8, #flat> -> tensor<32x64xi8, #rows>
    %a = arith.sitofp %t : tensor<32x64xi8, #rows> to tensor<32x64xf16, #rows>
    %d_lhs = ttg.convert_layout %a : tensor<32x64xf16, #rows> -> tensor<32x64xf16, #a>
    %d = tt.dot %d_lhs, %b, %c : tensor<32x64xf16, #a> * tensor<64x32xf16, #b> -> tensor<32x32xf32, #rows>
    tt.return %d : tensor<32x32xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @through_broadcast(
// CHECK: tt.dot {{.*}}kWidth = 4}>> * {{.*}}kWidth = 4}>> ->
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @through_broadcast(%bytes_ptrs: tensor<1x64x!tt.ptr<i8>, #rows>, %b: tensor<64x32xf16, #b>, %c: tensor<32x32xf32, #rows>) -> tensor<32x32xf32, #rows> {
    %bytes = tt.load %bytes_ptrs : tensor<1x64x!tt.ptr<i8>, #rows>
    %t = tt.broadcast %bytes : tensor<1x64xi8, #rows> -> tensor<32x64xi8, #rows>
    %a = arith.sitofp %t : tensor<32x64xi8, #rows> to tensor<32x64xf16, #rows>
    %d_lhs = ttg.convert_layout %a : tensor<32x64xf16, #rows> -> tensor<32x64xf16, #a>
    %d = tt.dot %d_lhs, %b, %c : tensor<32x64xf16, #a> * tensor<64x32xf16, #b> -> tensor<32x32xf32, #rows>
    tt.return %d : tensor<32x32xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @through_pure_asm(
// CHECK: tt.dot {{.*}}kWidth = 4}>> * {{.*}}kWidth = 4}>> ->
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @through_pure_asm(%bytes_ptrs: tensor<32x64x!tt.ptr<i8>, #rows>, %b: tensor<64x32xf16, #b>, %c: tensor<32x32xf32, #rows>) -> tensor<32x32xf32, #rows> {
    %bytes = tt.load %bytes_ptrs : tensor<32x64x!tt.ptr<i8>, #rows>
    %a = tt.elementwise_inline_asm "cvt.rn.f16.s8 $0, $1;" {constraints = "=h,h", packed_element = 1 : i32, pure = true} %bytes : tensor<32x64xi8, #rows> -> tensor<32x64xf16, #rows>
    %d_lhs = ttg.convert_layout %a : tensor<32x64xf16, #rows> -> tensor<32x64xf16, #a>
    %d = tt.dot %d_lhs, %b, %c : tensor<32x64xf16, #a> * tensor<64x32xf16, #b> -> tensor<32x32xf32, #rows>
    tt.return %d : tensor<32x32xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @not_through_impure_asm(
// CHECK: tt.dot {{.*}}kWidth = 2}>> * {{.*}}kWidth = 2}>> ->
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @not_through_impure_asm(%bytes_ptrs: tensor<32x64x!tt.ptr<i8>, #rows>, %b: tensor<64x32xf16, #b>, %c: tensor<32x32xf32, #rows>) -> tensor<32x32xf32, #rows> {
    %bytes = tt.load %bytes_ptrs : tensor<32x64x!tt.ptr<i8>, #rows>
    %a = tt.elementwise_inline_asm "cvt.rn.f16.s8 $0, $1;" {constraints = "=h,h", packed_element = 1 : i32, pure = false} %bytes : tensor<32x64xi8, #rows> -> tensor<32x64xf16, #rows>
    %d_lhs = ttg.convert_layout %a : tensor<32x64xf16, #rows> -> tensor<32x64xf16, #a>
    %d = tt.dot %d_lhs, %b, %c : tensor<32x64xf16, #a> * tensor<64x32xf16, #b> -> tensor<32x32xf32, #rows>
    tt.return %d : tensor<32x32xf32, #rows>
  }
}

// -----

// A join doubles it.
// CHECK-LABEL: @join(
// CHECK: tt.dot {{.*}}kWidth = 4}>> * {{.*}}kWidth = 4}>> ->
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#pairs = #ttg.blocked<{sizePerThread = [1, 4, 2], threadsPerWarp = [4, 8, 1], warpsPerCTA = [4, 1, 1], order = [2, 1, 0]}>
#wide = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @join(%x_ptrs: tensor<32x32x!tt.ptr<f16>, #rows>, %y_ptrs: tensor<32x32x!tt.ptr<f16>, #rows>, %b: tensor<64x32xf16, #b>, %c: tensor<32x32xf32, #rows>) -> tensor<32x32xf32, #rows> {
    %x = tt.load %x_ptrs : tensor<32x32x!tt.ptr<f16>, #rows>
    %y = tt.load %y_ptrs : tensor<32x32x!tt.ptr<f16>, #rows>
    %j = tt.join %x, %y : tensor<32x32xf16, #rows> -> tensor<32x32x2xf16, #pairs>
    %r = tt.reshape %j : tensor<32x32x2xf16, #pairs> -> tensor<32x64xf16, #wide>
    %d_lhs = ttg.convert_layout %r : tensor<32x64xf16, #wide> -> tensor<32x64xf16, #a>
    %d = tt.dot %d_lhs, %b, %c : tensor<32x64xf16, #a> * tensor<64x32xf16, #b> -> tensor<32x32xf32, #rows>
    tt.return %d : tensor<32x32xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @join_of_i8(
// CHECK: tt.dot {{.*}}kWidth = 8}>> * {{.*}}kWidth = 8}>> ->
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#pairs = #ttg.blocked<{sizePerThread = [1, 4, 2], threadsPerWarp = [4, 8, 1], warpsPerCTA = [4, 1, 1], order = [2, 1, 0]}>
#wide = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @join_of_i8(%x_ptrs: tensor<32x32x!tt.ptr<i8>, #rows>, %y_ptrs: tensor<32x32x!tt.ptr<i8>, #rows>, %b: tensor<64x32xf16, #b>, %c: tensor<32x32xf32, #rows>) -> tensor<32x32xf32, #rows> {
    %x = tt.load %x_ptrs : tensor<32x32x!tt.ptr<i8>, #rows>
    %y = tt.load %y_ptrs : tensor<32x32x!tt.ptr<i8>, #rows>
    %j = tt.join %x, %y : tensor<32x32xi8, #rows> -> tensor<32x32x2xi8, #pairs>
    %r = tt.reshape %j : tensor<32x32x2xi8, #pairs> -> tensor<32x64xi8, #wide>
    %a = arith.sitofp %r : tensor<32x64xi8, #wide> to tensor<32x64xf16, #wide>
    %d_lhs = ttg.convert_layout %a : tensor<32x64xf16, #wide> -> tensor<32x64xf16, #a>
    %d = tt.dot %d_lhs, %b, %c : tensor<32x64xf16, #a> * tensor<64x32xf16, #b> -> tensor<32x32xf32, #rows>
    tt.return %d : tensor<32x32xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @through_split(
// CHECK: tt.dot {{.*}}kWidth = 4}>> * {{.*}}kWidth = 4}>> ->
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#pairs = #ttg.blocked<{sizePerThread = [1, 4, 2], threadsPerWarp = [4, 8, 1], warpsPerCTA = [4, 1, 1], order = [2, 1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @through_split(%bytes_ptrs: tensor<32x64x2x!tt.ptr<i8>, #pairs>, %b: tensor<64x32xf16, #b>, %c: tensor<32x32xf32, #rows>) -> tensor<32x32xf32, #rows> {
    %bytes = tt.load %bytes_ptrs : tensor<32x64x2x!tt.ptr<i8>, #pairs>
    %even, %odd = tt.split %bytes : tensor<32x64x2xi8, #pairs> -> tensor<32x64xi8, #rows>
    %a = arith.sitofp %even : tensor<32x64xi8, #rows> to tensor<32x64xf16, #rows>
    %d_lhs = ttg.convert_layout %a : tensor<32x64xf16, #rows> -> tensor<32x64xf16, #a>
    %d = tt.dot %d_lhs, %b, %c : tensor<32x64xf16, #a> * tensor<64x32xf16, #b> -> tensor<32x32xf32, #rows>
    tt.return %d : tensor<32x32xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @fp4(
// CHECK: tt.dot {{.*}}kWidth = 8}>> * {{.*}}kWidth = 8}>> ->
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#wide = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @fp4(%bytes: tensor<32x32xi8, #rows>, %b: tensor<64x32xf16, #b>, %c: tensor<32x32xf32, #rows>) -> tensor<32x32xf32, #rows> {
    %a = ttg.fp4_to_fp %bytes {axis = 1 : i32} : tensor<32x32xi8, #rows> -> tensor<32x64xf16, #wide>
    %d_lhs = ttg.convert_layout %a : tensor<32x64xf16, #wide> -> tensor<32x64xf16, #a>
    %d = tt.dot %d_lhs, %b, %c : tensor<32x64xf16, #a> * tensor<64x32xf16, #b> -> tensor<32x32xf32, #rows>
    tt.return %d : tensor<32x32xf32, #rows>
  }
}

// -----

// Loaded offsets count too.
// CHECK-LABEL: @through_addresses(
// CHECK: tt.dot {{.*}}kWidth = 4}>> * {{.*}}kWidth = 4}>> ->
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @through_addresses(%offsets_ptrs: tensor<32x64x!tt.ptr<i8>, #rows>, %base: tensor<32x64x!tt.ptr<f16>, #rows>, %b: tensor<64x32xf16, #b>, %c: tensor<32x32xf32, #rows>) -> tensor<32x32xf32, #rows> {
    %offsets = tt.load %offsets_ptrs : tensor<32x64x!tt.ptr<i8>, #rows>
    %ptrs = tt.addptr %base, %offsets : tensor<32x64x!tt.ptr<f16>, #rows>, tensor<32x64xi8, #rows>
    %a = tt.load %ptrs : tensor<32x64x!tt.ptr<f16>, #rows>
    %d_lhs = ttg.convert_layout %a : tensor<32x64xf16, #rows> -> tensor<32x64xf16, #a>
    %d = tt.dot %d_lhs, %b, %c : tensor<32x64xf16, #a> * tensor<64x32xf16, #b> -> tensor<32x32xf32, #rows>
    tt.return %d : tensor<32x32xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @narrow_b(
// CHECK: tt.dot {{.*}}kWidth = 4}>> * {{.*}}kWidth = 4}>> ->
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @narrow_b(%a_ptrs: tensor<32x64x!tt.ptr<f16>, #rows>, %bytes_ptrs: tensor<64x32x!tt.ptr<i8>, #rows>, %c: tensor<32x32xf32, #rows>) -> tensor<32x32xf32, #rows> {
    %a = tt.load %a_ptrs : tensor<32x64x!tt.ptr<f16>, #rows>
    %bytes = tt.load %bytes_ptrs : tensor<64x32x!tt.ptr<i8>, #rows>
    %b = arith.sitofp %bytes : tensor<64x32xi8, #rows> to tensor<64x32xf16, #rows>
    %d_lhs = ttg.convert_layout %a : tensor<32x64xf16, #rows> -> tensor<32x64xf16, #a>
    %d_rhs = ttg.convert_layout %b : tensor<64x32xf16, #rows> -> tensor<64x32xf16, #b>
    %d = tt.dot %d_lhs, %d_rhs, %c : tensor<32x64xf16, #a> * tensor<64x32xf16, #b> -> tensor<32x32xf32, #rows>
    tt.return %d : tensor<32x32xf32, #rows>
  }
}
