// RUN: warploom-opt %s -convert-triton-to-tritongpu='target=cuda:90 num-ctas=2' -tritongpu-coalesce -canonicalize \
// RUN:   -warploom-plan-ctas -mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: @rows_of_a_dot
// CHECK: tt.load {{.*}}CTASplitNum = [2, 1]
// CHECK: tt.load {{.*}}CTASplitNum = [1, 1]
// CHECK: tt.dot {{.*}} -> tensor<128x64xf32, {{.*}}CTASplitNum = [2, 1]
// CHECK: tt.store {{.*}}CTASplitNum = [2, 1]
tt.func @rows_of_a_dot(%pa: tensor<128x32x!tt.ptr<f16>>, %pb: tensor<32x64x!tt.ptr<f16>>, %pc: tensor<128x64x!tt.ptr<f32>>) {
  %zero = arith.constant dense<0.0> : tensor<128x64xf32>
  %a = tt.load %pa : tensor<128x32x!tt.ptr<f16>>
  %b = tt.load %pb : tensor<32x64x!tt.ptr<f16>>
  %c = tt.dot %a, %b, %zero : tensor<128x32xf16> * tensor<32x64xf16> -> tensor<128x64xf32>
  tt.store %pc, %c : tensor<128x64x!tt.ptr<f32>>
  tt.return
}

// Half of 64 rows would not fill a wgmma. B's cut goes back through the transposition.
// CHECK-LABEL: @columns_of_a_dot
// CHECK: tt.load {{.*}}CTASplitNum = [1, 1]
// CHECK: tt.load {{.*}}CTASplitNum = [2, 1]
// CHECK: tt.dot {{.*}} -> tensor<64x64xf32, {{.*}}CTASplitNum = [1, 2]
// CHECK: tt.store {{.*}}CTASplitNum = [1, 2]
tt.func @columns_of_a_dot(%pa: tensor<64x32x!tt.ptr<f16>>, %pb: tensor<64x32x!tt.ptr<f16>>, %pc: tensor<64x64x!tt.ptr<f32>>) {
  %zero = arith.constant dense<0.0> : tensor<64x64xf32>
  %a = tt.load %pa : tensor<64x32x!tt.ptr<f16>>
  %bt = tt.load %pb : tensor<64x32x!tt.ptr<f16>>
  %b = tt.trans %bt {order = array<i32: 1, 0>} : tensor<64x32xf16> -> tensor<32x64xf16>
  %c = tt.dot %a, %b, %zero : tensor<64x32xf16> * tensor<32x64xf16> -> tensor<64x64xf32>
  tt.store %pc, %c : tensor<64x64x!tt.ptr<f32>>
  tt.return
}

// CHECK-LABEL: @not_along_a_reduction
// CHECK: tt.load {{.*}}CTASplitNum = [1, 2]
// CHECK: tt.store {{.*}}CTASplitNum = [2]
tt.func @not_along_a_reduction(%in: tensor<32x64x!tt.ptr<i32>>, %out: tensor<64x!tt.ptr<i32>>) {
  %x = tt.load %in : tensor<32x64x!tt.ptr<i32>>
  %sums = "tt.reduce"(%x) <{axis = 0 : i32}> ({
  ^bb0(%p: i32, %q: i32):
    %sum = arith.addi %p, %q : i32
    tt.reduce.return %sum : i32
  }) : (tensor<32x64xi32>) -> tensor<64xi32>
  tt.store %out, %sums : tensor<64x!tt.ptr<i32>>
  tt.return
}

// Rows and columns would have to be cut alike, and a tensor is cut only once.
// CHECK-LABEL: @no_cut
// CHECK: tt.load {{.*}}CTASplitNum = [1, 1]
// CHECK: tt.store {{.*}}CTASplitNum = [1, 1]
tt.func @no_cut(%ptrs: tensor<32x32x!tt.ptr<i32>>) {
  %x = tt.load %ptrs : tensor<32x32x!tt.ptr<i32>>
  %turned = tt.trans %x {order = array<i32: 1, 0>} : tensor<32x32xi32> -> tensor<32x32xi32>
  %sum = arith.addi %x, %turned : tensor<32x32xi32>
  tt.store %ptrs, %sum : tensor<32x32x!tt.ptr<i32>>
  tt.return
}
