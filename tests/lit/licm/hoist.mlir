// RUN: warploom-opt %s -loop-invariant-code-motion | FileCheck %s

// Each op leaves as many loops as its operands allow.
// CHECK-LABEL: @nested
// CHECK-NEXT: arith.muli
// CHECK-NEXT: arith.constant 3
// CHECK-NEXT: arith.remsi
// CHECK-NEXT: scf.for
// CHECK-NEXT: arith.addi
// CHECK-NEXT: scf.for
// CHECK-NEXT: arith.xori
tt.func @nested(%x: i32, %n: i32, %p: !tt.ptr<i32>) {
  scf.for %i = %x to %n step %x : i32 {
    scf.for %j = %x to %n step %x : i32 {
      %0 = arith.muli %x, %x : i32
      %c3 = arith.constant 3 : i32
      %1 = arith.remsi %0, %c3 : i32
      %2 = arith.addi %1, %i : i32
      %3 = arith.xori %2, %j : i32
      tt.store %p, %3 : !tt.ptr<i32>
    }
  }
  tt.return
}

// CHECK-LABEL: @what_stays
// CHECK-NEXT: scf.for
// CHECK-NEXT: arith.divsi
// CHECK-NEXT: tt.load
// CHECK-NEXT: tt.dot
// CHECK-NEXT: "tt.reduce"
tt.func @what_stays(%x: i32, %n: i32, %p: !tt.ptr<i32>, %a: tensor<16x16xf32>, %v: tensor<8xi32>) {
  scf.for %i = %x to %n step %x : i32 {
    %0 = arith.divsi %x, %n : i32
    %1 = tt.load %p : !tt.ptr<i32>
    %2 = tt.dot %a, %a, %a : tensor<16x16xf32> * tensor<16x16xf32> -> tensor<16x16xf32>
    %3 = "tt.reduce"(%v) <{axis = 0 : i32}> ({
    ^bb0(%l: i32, %r: i32):
      %c = arith.maxsi %l, %i : i32
      tt.reduce.return %c : i32
    }) : (tensor<8xi32>) -> i32
  }
  tt.return
}
