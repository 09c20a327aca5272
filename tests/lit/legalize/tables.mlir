// RUN: warploom-opt %s -warploom-expand-tables | warploom-opt - -canonicalize | FileCheck %s

// CHECK-LABEL: @constant
// CHECK-DAG: %[[FIRST:.*]] = arith.constant -1.000000e+00 : f16
// CHECK-DAG: %[[SECOND:.*]] = arith.constant 5.000000e-01 : f16
// CHECK: wl.lookup %arg0 in %[[FIRST]], %[[SECOND]] : tensor<8x64xi8> -> tensor<8x64xf16>
tt.func @constant(%codes: tensor<8x64xi8>) -> tensor<8x64xf16> {
  %line = arith.constant dense<[[-1.0, 0.5]]> : tensor<1x2xf16>
  %table = tt.broadcast %line : tensor<1x2xf16> -> tensor<8x2xf16>
  %0 = tt.gather %table[%codes] {axis = 1 : i32} : (tensor<8x2xf16>, tensor<8x64xi8>) -> tensor<8x64xf16>
  tt.return %0 : tensor<8x64xf16>
}

// CHECK-LABEL: @given
// CHECK-COUNT-16: tt.unsplat
// CHECK-NEXT: wl.lookup
tt.func @given(%table: tensor<16xf32>, %codes: tensor<64xi32>) -> tensor<64xf32> {
  %0 = tt.gather %table[%codes] {axis = 0 : i32} : (tensor<16xf32>, tensor<64xi32>) -> tensor<64xf32>
  tt.return %0 : tensor<64xf32>
}

// CHECK-LABEL: @a_table_for_each_row
// CHECK-NEXT: tt.gather
tt.func @a_table_for_each_row(%table: tensor<8x4xf16>, %codes: tensor<8x64xi8>) -> tensor<8x64xf16> {
  %0 = tt.gather %table[%codes] {axis = 1 : i32} : (tensor<8x4xf16>, tensor<8x64xi8>) -> tensor<8x64xf16>
  tt.return %0 : tensor<8x64xf16>
}
