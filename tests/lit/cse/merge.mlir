// RUN: warploom-opt %s -cse | FileCheck %s

// CHECK-LABEL: @equal_ops
// CHECK-NEXT: %[[SUM:.*]] = arith.addi
// CHECK-NEXT: %[[HINTED:.*]] = arith.addi {{.*}}tt.divisibility
// CHECK-NEXT: %[[FORWARD:.*]] = arith.subi
// CHECK-NEXT: %[[BACKWARD:.*]] = arith.subi
// CHECK-NEXT: %[[FIRST:.*]] = tt.load
// CHECK-NEXT: %[[SECOND:.*]] = tt.load
// CHECK-NEXT: tt.return %[[SUM]], %[[HINTED]], %[[FORWARD]], %[[BACKWARD]], %[[FIRST]], %[[SECOND]]
tt.func @equal_ops(%x: i32, %y: i32, %p: !tt.ptr<i32>) -> (i32, i32, i32, i32, i32, i32) {
  %0 = arith.addi %x, %y : i32
  %1 = arith.addi %y, %x : i32
  %2 = arith.addi %x, %y {tt.divisibility = 8 : i32} : i32
  %3 = arith.subi %x, %y : i32
  %4 = arith.subi %y, %x : i32
  %5 = tt.load %p : !tt.ptr<i32>
  %6 = tt.load %p : !tt.ptr<i32>
  tt.return %1, %2, %3, %4, %5, %6 : i32, i32, i32, i32, i32, i32
}

// CHECK-LABEL: @scopes
// CHECK-NEXT: %[[SUM:.*]] = arith.addi
// CHECK-NEXT: scf.if
// CHECK-NEXT: arith.muli %[[SUM]], %[[SUM]]
// CHECK: else
// CHECK-NEXT: arith.muli %[[SUM]], %[[SUM]]
// CHECK: }
// CHECK-NEXT: arith.muli %[[SUM]], %[[SUM]]
tt.func @scopes(%x: i32, %flag: i1) -> (i32, i32) {
  %0 = arith.addi %x, %x : i32
  %1 = scf.if %flag -> i32 {
    %2 = arith.addi %x, %x : i32
    %3 = arith.muli %2, %2 : i32
    scf.yield %3 : i32
  } else {
    %2 = arith.muli %0, %0 : i32
    scf.yield %2 : i32
  }
  %4 = arith.muli %0, %0 : i32
  tt.return %1, %4 : i32, i32
}

// CHECK-LABEL: @reductions
// CHECK-NEXT: %[[FIRST:.*]] = "tt.reduce"
// CHECK: %[[THIRD:.*]] = "tt.reduce"
// CHECK: tt.return %[[FIRST]], %[[FIRST]], %[[THIRD]]
tt.func @reductions(%x: tensor<8xi32>) -> (i32, i32, i32) {
  %0 = "tt.reduce"(%x) <{axis = 0 : i32}> ({
  ^bb0(%a: i32, %b: i32):
    %c = arith.addi %a, %b : i32
    tt.reduce.return %c : i32
  }) : (tensor<8xi32>) -> i32
  %1 = "tt.reduce"(%x) <{axis = 0 : i32}> ({
  ^bb0(%a: i32, %b: i32):
    %c = arith.addi %a, %b : i32
    tt.reduce.return %c : i32
  }) : (tensor<8xi32>) -> i32
  %2 = "tt.reduce"(%x) <{axis = 0 : i32}> ({
  ^bb0(%a: i32, %b: i32):
    %c = arith.addi %a, %a : i32
    tt.reduce.return %c : i32
  }) : (tensor<8xi32>) -> i32
  tt.return %0, %1, %2 : i32, i32, i32
}
