// RUN: warploom-opt %s -tritongpu-F32DotTC | FileCheck %s
// RUN: warploom-opt %s -convert-triton-to-tritongpu -tritongpu-F32DotTC | FileCheck %s --check-prefix=TTGIR
// TTGIR-COUNT-3: tt.dot {{.*}}inputPrecision = tf32 : tensor<16x16xf32, #ttg.dot_op
// TTGIR-COUNT-9: tt.dot {{.*}} : tensor<16x16xbf16, #ttg.dot_op

// CHECK-LABEL: @tf32x3
// CHECK: %[[A_LOW:.*]] = arith.subf %arg0, %[[A_HIGH:[0-9]+]]
// CHECK: %[[B_LOW:.*]] = arith.subf %arg1, %[[B_HIGH:[0-9]+]]
// CHECK-NEXT: %[[ZERO:.*]] = arith.constant dense<0.000000e+00>
// CHECK-NEXT: %[[FIRST:.*]] = tt.dot %[[A_LOW]], %[[B_HIGH]], %[[ZERO]], inputPrecision = tf32 :
// CHECK-NEXT: %[[SMALL:.*]] = tt.dot %[[A_HIGH]], %[[B_LOW]], %[[FIRST]], inputPrecision = tf32 :
// CHECK: %[[FINITE:.*]] = arith.select %{{[0-9]+}}, %[[SMALL]], %[[ZERO]]
// CHECK-NEXT: %[[PRODUCT:.*]] = tt.dot %[[A_HIGH]], %[[B_HIGH]], %[[FINITE]], inputPrecision = tf32 :
// CHECK-NEXT: %[[SUM:.*]] = arith.addf %[[PRODUCT]], %arg2
// CHECK-NEXT: tt.return %[[SUM]]
tt.func @tf32x3(%a: tensor<16x16xf32>, %b: tensor<16x16xf32>, %c: tensor<16x16xf32>) -> tensor<16x16xf32> {
  %0 = tt.dot %a, %b, %c, inputPrecision = tf32x3 : tensor<16x16xf32> * tensor<16x16xf32> -> tensor<16x16xf32>
  tt.return %0 : tensor<16x16xf32>
}

// CHECK-LABEL: @bf16x3
// CHECK-COUNT-3: tt.dot {{.*}} : tensor<16x16xbf16> * tensor<16x16xbf16>
// CHECK-NEXT: arith.addf
tt.func @bf16x3(%a: tensor<16x16xf32>, %c: tensor<16x16xf32>) -> tensor<16x16xf32> {
  %0 = tt.dot %a, %a, %c, inputPrecision = bf16x3 : tensor<16x16xf32> * tensor<16x16xf32> -> tensor<16x16xf32>
  tt.return %0 : tensor<16x16xf32>
}

// CHECK-LABEL: @bf16x6_from_zero
// CHECK-COUNT-6: tt.dot {{.*}} : tensor<16x16xbf16> * tensor<16x16xbf16>
// CHECK-NEXT: tt.return
tt.func @bf16x6_from_zero(%a: tensor<16x16xf32>) -> tensor<16x16xf32> {
  %zero = arith.constant dense<0.0> : tensor<16x16xf32>
  %0 = tt.dot %a, %a, %zero, inputPrecision = bf16x6 : tensor<16x16xf32> * tensor<16x16xf32> -> tensor<16x16xf32>
  tt.return %0 : tensor<16x16xf32>
}

// CHECK-LABEL: @precision_means_nothing_for_f16
// CHECK-NEXT: tt.dot %arg0, %arg0, %arg1
// CHECK-NEXT: tt.return
tt.func @precision_means_nothing_for_f16(%a: tensor<16x16xf16>, %c: tensor<16x16xf32>) -> tensor<16x16xf32> {
  %0 = tt.dot %a, %a, %c, inputPrecision = tf32x3 : tensor<16x16xf16> * tensor<16x16xf16> -> tensor<16x16xf32>
  tt.return %0 : tensor<16x16xf32>
}
