// RUN: warploom-opt %s -canonicalize | FileCheck %s

// The addend is made after the dot, so the dot moves.
// CHECK-LABEL: @float_sum
// CHECK-NEXT: %[[ADDEND:.*]] = arith.negf
// CHECK-NEXT: %[[DOT:.*]] = tt.dot %arg0, %arg0, %[[ADDEND]]
// CHECK-NEXT: tt.return %[[DOT]]
tt.func @float_sum(%a: tensor<16x16xf16>, %c: tensor<16x16xf32>) -> tensor<16x16xf32> {
  %zero = arith.constant dense<0.0> : tensor<16x16xf32>
  %0 = tt.dot %a, %a, %zero : tensor<16x16xf16> * tensor<16x16xf16> -> tensor<16x16xf32>
  %1 = arith.negf %c : tensor<16x16xf32>
  %2 = arith.addf %1, %0 : tensor<16x16xf32>
  tt.return %2 : tensor<16x16xf32>
}

// CHECK-LABEL: @integer_sum
// CHECK-NEXT: tt.dot %arg0, %arg0, %arg1
// CHECK-NEXT: tt.return
tt.func @integer_sum(%a: tensor<32x32xi8>, %c: tensor<32x32xi32>) -> tensor<32x32xi32> {
  %zero = arith.constant dense<0> : tensor<32x32xi32>
  %0 = tt.dot %a, %a, %zero : tensor<32x32xi8> * tensor<32x32xi8> -> tensor<32x32xi32>
  %1 = arith.addi %0, %c : tensor<32x32xi32>
  tt.return %1 : tensor<32x32xi32>
}

// CHECK-LABEL: @imprecise_accumulator
// CHECK: arith.addf
tt.func @imprecise_accumulator(%a: tensor<32x32xf8E5M2>, %c: tensor<32x32xf32>) -> tensor<32x32xf32> {
  %zero = arith.constant dense<0.0> : tensor<32x32xf32>
  %0 = tt.dot %a, %a, %zero {maxNumImpreciseAcc = 1073741824 : i32} : tensor<32x32xf8E5M2> * tensor<32x32xf8E5M2> -> tensor<32x32xf32>
  %1 = arith.addf %0, %c : tensor<32x32xf32>
  tt.return %1 : tensor<32x32xf32>
}

// CHECK-LABEL: @product_needed_alone
// CHECK: arith.addf
tt.func @product_needed_alone(%a: tensor<16x16xf16>, %c: tensor<16x16xf32>) -> (tensor<16x16xf32>, tensor<16x16xf32>) {
  %zero = arith.constant dense<0.0> : tensor<16x16xf32>
  %0 = tt.dot %a, %a, %zero : tensor<16x16xf16> * tensor<16x16xf16> -> tensor<16x16xf32>
  %1 = arith.addf %0, %c : tensor<16x16xf32>
  tt.return %0, %1 : tensor<16x16xf32>, tensor<16x16xf32>
}
