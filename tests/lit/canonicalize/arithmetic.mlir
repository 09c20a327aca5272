// RUN: warploom-opt %s -split-input-file -canonicalize | FileCheck %s

// CHECK-LABEL: @folds
// CHECK-DAG: %[[WRAPPED:.*]] = arith.constant -56 : i8
// CHECK-DAG: %[[TOWARD_ZERO:.*]] = arith.constant -14 : i8
// CHECK-DAG: %[[DOWN:.*]] = arith.constant -15 : i8
// CHECK-DAG: %[[UNSIGNED:.*]] = arith.constant 249 : i32
// CHECK: %[[UNDEFINED:.*]] = arith.divsi
// CHECK-NEXT: tt.return %[[WRAPPED]], %[[TOWARD_ZERO]], %[[DOWN]], %[[UNSIGNED]], %[[UNDEFINED]]
tt.func @folds() -> (i8, i8, i8, i32, i8) {
  %zero = arith.constant 0 : i8
  %hundred = arith.constant 100 : i8
  %minus_seven = arith.constant -7 : i8
  %0 = arith.addi %hundred, %hundred : i8
  %1 = arith.divsi %hundred, %minus_seven : i8
  %2 = arith.floordivsi %hundred, %minus_seven : i8
  %3 = arith.extui %minus_seven : i8 to i32
  %4 = arith.divsi %hundred, %zero : i8
  tt.return %0, %1, %2, %3, %4 : i8, i8, i8, i32, i8
}

// -----

// CHECK-LABEL: @identities
// CHECK-NEXT: %[[FIVE:.*]] = arith.constant 5 : i32
// CHECK-NEXT: %[[SUM:.*]] = arith.addi %arg0, %[[FIVE]]
// CHECK-NEXT: tt.return %arg0, %[[SUM]]
tt.func @identities(%x: i32, %y: i32) -> (i32, i32) {
  %c1 = arith.constant 1 : i32
  %c4 = arith.constant 4 : i32
  %0 = arith.muli %c1, %x : i32
  %1 = arith.addi %0, %y : i32
  %2 = arith.subi %1, %y : i32
  %3 = arith.extsi %2 : i32 to i64
  %4 = arith.trunci %3 : i64 to i32
  %5 = arith.addi %c1, %4 : i32
  %6 = arith.addi %5, %c4 : i32
  tt.return %4, %6 : i32, i32
}

// -----

// Adding +0 changes -0, and multiplying by 0 keeps NaN.
// CHECK-LABEL: @signed_zeros
// CHECK: %[[SUM:.*]] = arith.addf %arg0
// CHECK-NEXT: %[[PRODUCT:.*]] = arith.mulf %arg0
// CHECK-NEXT: tt.return %arg0, %[[SUM]], %[[PRODUCT]]
tt.func @signed_zeros(%x: f32) -> (f32, f32, f32) {
  %plus = arith.constant 0.0 : f32
  %minus = arith.constant -0.0 : f32
  %0 = arith.addf %x, %minus : f32
  %1 = arith.addf %x, %plus : f32
  %2 = arith.mulf %x, %plus : f32
  tt.return %0, %1, %2 : f32, f32, f32
}

// -----

// CHECK-LABEL: @hints_stay
// CHECK: arith.addi %arg0, {{.*}} {tt.divisibility = 16 : i32}
tt.func @hints_stay(%x: i32) -> i32 {
  %c0 = arith.constant 0 : i32
  %0 = arith.addi %x, %c0 {tt.divisibility = 16 : i32} : i32
  tt.return %0 : i32
}
