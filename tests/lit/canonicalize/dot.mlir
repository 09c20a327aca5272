// RUN: warploom-opt %s -canonicalize | FileCheck %s

// Tensor cores would round the sum worse than the addition does.
// CHECK-LABEL: @float_sum
// CHECK: %[[DOT:.*]] = tt.dot
// CHECK: arith.addf %{{.*}}, %[[DOT]]
tt.func @float_sum(%a: tensor<16x16xf16>, %c: tensor<16x16xf32>) -> tensor<16x16xf32> {
  %zero = arith.constant dense<0.0> : tensor<16x16xf32>
  %0 = tt.dot %a, %a, %zero : tensor<16x16xf16> * tensor<16x16xf16> -> tensor<16x16xf32>
  %1 = arith.negf %c : tensor<16x16xf32>
  %2 = arith.addf %1, %0 : tensor<16x16xf32>
  tt.return %2 : tensor<16x16xf32>
}

// The addend is made after the dot, so the dot moves.
// CHECK-LABEL: @integer_sum
// CHECK-NEXT: %[[ADDEND:.*]] = math.absi
// CHECK-NEXT: tt.dot %arg0, %arg0, %[[ADDEND]]
// CHECK-NEXT: tt.return
tt.func @integer_sum(%a: tensor<32x32xi8>, %c: tensor<32x32xi32>) -> tensor<32x32xi32> {
  %zero = arith.constant dense<0> : tensor<32x32xi32>
  %0 = tt.dot %a, %a, %zero : tensor<32x32xi8> * tensor<32x32xi8> -> tensor<32x32xi32>
  %addend = math.absi %c : tensor<32x32xi32>
  %1 = arith.addi %0, %addend : tensor<32x32xi32>
  tt.return %1 : tensor<32x32xi32>
}

// CHECK-LABEL: @product_needed_alone
// CHECK: arith.addi
tt.func @product_needed_alone(%a: tensor<32x32xi8>, %c: tensor<32x32xi32>) -> (tensor<32x32xi32>, tensor<32x32xi32>) {
  %zero = arith.constant dense<0> : tensor<32x32xi32>
  %0 = tt.dot %a, %a, %zero : tensor<32x32xi8> * tensor<32x32xi8> -> tensor<32x32xi32>
  %1 = arith.addi %0, %c : tensor<32x32xi32>
  tt.return %0, %1 : tensor<32x32xi32>, tensor<32x32xi32>
}
