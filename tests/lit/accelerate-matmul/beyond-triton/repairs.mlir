// RUN: warploom-opt %s -split-input-file -tritongpu-accelerate-matmul -verify-diagnostics | FileCheck %s

// Triton aborts on each of these, or writes IR that does not verify.
// CHECK-LABEL: @integer_fma(
// CHECK-NEXT: arith.extsi %arg0 {{.*}} to tensor<64x32xi32
// CHECK-NEXT: arith.extsi %arg1
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:60", "ttg.num-warps" = 4 : i32} {
  tt.func @integer_fma(%a: tensor<64x32xi8, #a>, %b: tensor<32x64xi8, #b>, %c: tensor<64x64xi32, #rows>) -> tensor<64x64xi32, #rows> {
    %d = tt.dot %a, %b, %c : tensor<64x32xi8, #a> * tensor<32x64xi8, #b> -> tensor<64x64xi32, #rows>
    tt.return %d : tensor<64x64xi32, #rows>
  }
}

// -----

// CHECK-LABEL: @narrow_accumulator(
// CHECK-NEXT: [[C:%.+]] = arith.extf %arg2
// CHECK-NEXT: [[D:%.+]] = tt.dot %arg0, %arg1, [[C]]
// CHECK-NEXT: arith.truncf [[D]]
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:60", "ttg.num-warps" = 4 : i32} {
  tt.func @narrow_accumulator(%a: tensor<64x32xf32, #a>, %b: tensor<32x64xf32, #b>, %c: tensor<64x64xf16, #rows>) -> tensor<64x64xf16, #rows> {
    %d = tt.dot %a, %b, %c : tensor<64x32xf32, #a> * tensor<32x64xf32, #b> -> tensor<64x64xf16, #rows>
    tt.return %d : tensor<64x64xf16, #rows>
  }
}

// -----

// CHECK-LABEL: @narrow_integer_accumulator(
// CHECK-NEXT: arith.extsi %arg2
// CHECK-NEXT: tt.dot
// CHECK-NEXT: arith.trunci
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:60", "ttg.num-warps" = 4 : i32} {
  tt.func @narrow_integer_accumulator(%a: tensor<64x32xi16, #a>, %b: tensor<32x64xi16, #b>, %c: tensor<64x64xi8, #rows>) -> tensor<64x64xi8, #rows> {
    %d = tt.dot %a, %b, %c : tensor<64x32xi16, #a> * tensor<32x64xi16, #b> -> tensor<64x64xi8, #rows>
    tt.return %d : tensor<64x64xi8, #rows>
  }
}

// -----

// CHECK-LABEL: @fp8_accumulator(
// CHECK: tt.dot {{.*}} -> tensor<64x64xf32
// CHECK-NEXT: tt.fp_to_fp %{{.+}}, rounding = rtne
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:60", "ttg.num-warps" = 4 : i32} {
  tt.func @fp8_accumulator(%a: tensor<64x32xf16, #a>, %b: tensor<32x64xf16, #b>, %c: tensor<64x64xf8E5M2, #rows>) -> tensor<64x64xf8E5M2, #rows> {
    %d = tt.dot %a, %b, %c : tensor<64x32xf16, #a> * tensor<32x64xf16, #b> -> tensor<64x64xf8E5M2, #rows>
    tt.return %d : tensor<64x64xf8E5M2, #rows>
  }
}

// -----

// CHECK-LABEL: @fp4_laid_out_as_b(
// CHECK: ttg.fp4_to_fp %arg0 {{.*}} -> tensor<128x128xbf16, #linear
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#plain = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @fp4_laid_out_as_b(%a: tensor<128x64xi8, #b>, %b: tensor<128x128xbf16, #columns>, %a_scale: tensor<128x4xi8, #plain>, %c: tensor<128x128xf32, #rows>) -> tensor<128x128xf32, #rows> {
    %d = tt.dot_scaled %a scale %a_scale, %b, %c lhs = e2m1 rhs = bf16 {fastMath = false} : tensor<128x64xi8, #b>, tensor<128x4xi8, #plain> * tensor<128x128xbf16, #columns> -> tensor<128x128xf32, #rows>
    tt.return %d : tensor<128x128xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @block_pointer_in_a_pair(
// CHECK: ttng.tc_gen5_mma {{.*}}%true, %true :
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0], CTAsPerCGA = [2, 1], CTASplitNum = [2, 1], CTAOrder = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 4 : i32, "ttg.num-ctas" = 2 : i32} {
  tt.func @block_pointer_in_a_pair(%block: !tt.ptr<tensor<64x64xf16, #rows>>, %a_ptrs: tensor<256x64x!tt.ptr<f16>, #rows>, %c: tensor<256x64xf32, #rows>) -> tensor<256x64xf32, #rows> {
    %b = tt.load %block : !tt.ptr<tensor<64x64xf16, #rows>>
    %a = tt.load %a_ptrs : tensor<256x64x!tt.ptr<f16>, #rows>
    %d_lhs = ttg.convert_layout %a : tensor<256x64xf16, #rows> -> tensor<256x64xf16, #a>
    %d_rhs = ttg.convert_layout %b : tensor<64x64xf16, #rows> -> tensor<64x64xf16, #b>
    %d = tt.dot %d_lhs, %d_rhs, %c : tensor<256x64xf16, #a> * tensor<64x64xf16, #b> -> tensor<256x64xf32, #rows>
    tt.return %d : tensor<256x64xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @f64_as_tf32(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #blocked>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 4 : i32} {
  tt.func @f64_as_tf32(%a: tensor<64x32xf64, #a>, %b: tensor<32x64xf64, #b>, %c: tensor<64x64xf64, #rows>) -> tensor<64x64xf64, #rows> {
    %d = tt.dot %a, %b, %c, inputPrecision = tf32 : tensor<64x32xf64, #a> * tensor<32x64xf64, #b> -> tensor<64x64xf64, #rows>
    tt.return %d : tensor<64x64xf64, #rows>
  }
}

// -----

// CHECK-LABEL: @fp8_as_bytes(
// CHECK: tt.bitcast %arg0 {{.*}} -> tensor<128x128xf8E4M3FN
// CHECK-NEXT: tt.fp_to_fp
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#plain = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @fp8_as_bytes(%a: tensor<128x128xi8, #rows>, %b: tensor<128x128xbf16, #columns>, %a_scale: tensor<128x4xi8, #plain>, %c: tensor<128x128xf32, #rows>) -> tensor<128x128xf32, #rows> {
    %d = tt.dot_scaled %a scale %a_scale, %b, %c lhs = e4m3 rhs = bf16 {fastMath = false} : tensor<128x128xi8, #rows>, tensor<128x4xi8, #plain> * tensor<128x128xbf16, #columns> -> tensor<128x128xf32, #rows>
    tt.return %d : tensor<128x128xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @scale_argument_behind_a_view(
// CHECK-NOT: ttg.local_load
// CHECK: ttng.tc_gen5_mma_scaled
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#plain = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 4 : i32} {
  tt.func @scale_argument_behind_a_view(%a: tensor<128x128xf8E4M3FN, #rows>, %b: tensor<128x128xf8E4M3FN, #columns>, %a_scale_x: tensor<128x4xi8, #rows>, %b_scale_x: tensor<128x4xi8, #rows>, %c: tensor<128x128xf32, #rows>) -> tensor<128x128xf32, #rows> {
    %a_scale = ttg.convert_layout %a_scale_x : tensor<128x4xi8, #rows> -> tensor<128x4xi8, #plain>
    %b_scale = ttg.convert_layout %b_scale_x : tensor<128x4xi8, #rows> -> tensor<128x4xi8, #plain>
    %d = tt.dot_scaled %a scale %a_scale, %b scale %b_scale, %c lhs = e4m3 rhs = e4m3 {fastMath = false} : tensor<128x128xf8E4M3FN, #rows>, tensor<128x4xi8, #plain> * tensor<128x128xf8E4M3FN, #columns>, tensor<128x4xi8, #plain> -> tensor<128x128xf32, #rows>
    tt.return %d : tensor<128x128xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @transposed_packing(
// CHECK: tt.dot_scaled {{.*}}lhs_k_pack = false
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#plain = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @transposed_packing(%a: tensor<128x128xbf16, #rows>, %b: tensor<128x64xi8, #columns>, %b_scale: tensor<128x4xi8, #plain>, %c: tensor<128x128xf32, #rows>) -> tensor<128x128xf32, #rows> {
    %d = tt.dot_scaled %a, %b scale %b_scale, %c lhs = bf16 rhs = e2m1 {fastMath = false, rhs_k_pack = false} : tensor<128x128xbf16, #rows> * tensor<128x64xi8, #columns>, tensor<128x4xi8, #plain> -> tensor<128x128xf32, #rows>
    tt.return %d : tensor<128x128xf32, #rows>
  }
}

// -----

// CHECK-LABEL: @transposed_batch(
// CHECK: tt.trans %arg0 {order = array<i32: 0, 2, 1>}
// CHECK: tt.dot {{.*}} -> tensor<2x16x32xf32, #mma>
#cube = #ttg.blocked<{sizePerThread = [1, 1, 4], threadsPerWarp = [1, 4, 8], warpsPerCTA = [1, 4, 1], order = [2, 1, 0]}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @transposed_batch(%a: tensor<2x32x64xbf16, #cube>, %b: tensor<2x32x16xi8, #cube>, %b_scale: tensor<2x16x2xi8, #cube>, %c: tensor<2x32x16xf32, #cube>) -> tensor<2x32x16xf32, #cube> {
    %d = tt.dot_scaled %a, %b scale %b_scale, %c lhs = bf16 rhs = e2m1 {fastMath = false} : tensor<2x32x64xbf16, #cube> * tensor<2x32x16xi8, #cube>, tensor<2x16x2xi8, #cube> -> tensor<2x32x16xf32, #cube>
    tt.return %d : tensor<2x32x16xf32, #cube>
  }
}
