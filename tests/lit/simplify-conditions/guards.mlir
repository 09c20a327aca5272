// RUN: warploom-opt %s -warploom-simplify-conditions -canonicalize | FileCheck %s

// The second guard implies the first, so it moves into it, and needs no select.
// CHECK-LABEL: @unrolled
// CHECK-NOT: arith.select
// CHECK: scf.if
// CHECK-NEXT: %[[NEW:.*]] = tt.load
// CHECK-NEXT: arith.cmpi
// CHECK-NEXT: scf.if
// CHECK-NEXT: arith.addf %[[NEW]], %arg3
tt.func @unrolled(%p: !tt.ptr<f32>, %n: i32, %a: f32, %b: f32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %first = arith.cmpi sgt, %n, %c0 : i32
  %shifted = arith.select %first, %b, %a : f32
  %last = scf.if %first -> (f32) {
    %new = tt.load %p : !tt.ptr<f32>
    scf.yield %new : f32
  } else {
    scf.yield %b : f32
  }
  %second = arith.cmpi sgt, %n, %c1 : i32
  scf.if %second {
    %sum = arith.addf %last, %shifted : f32
    tt.store %p, %sum : !tt.ptr<f32>
  }
  tt.return
}

// Under the mask the dividend is not negative. One element earlier it may be.
// CHECK-LABEL: @second_part
// CHECK: arith.remui
// CHECK-NEXT: arith.remsi
// CHECK-NOT: arith.rem
tt.func @second_part(%table: !tt.ptr<f32>, %i: i32) -> (f32, f32) {
  %c31 = arith.constant 31 : i32
  %c32 = arith.constant 32 : i32
  %back = arith.constant -32 : i32
  %distance = arith.addi %i, %back : i32
  %column = arith.remsi %distance, %c32 : i32
  %p = tt.addptr %table, %column : !tt.ptr<f32>, i32
  %is_second = arith.cmpi sge, %i, %c32 : i32
  %x = tt.load %p, %is_second : !tt.ptr<f32>
  %is_near = arith.cmpi sge, %i, %c31 : i32
  %y = tt.load %p, %is_near : !tt.ptr<f32>
  tt.return %x, %y : f32, f32
}
