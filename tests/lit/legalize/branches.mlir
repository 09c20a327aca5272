// RUN: warploom-opt %s -split-input-file -verify-diagnostics -warploom-structure-branches -canonicalize | FileCheck %s

// CHECK-LABEL: @early_return
// CHECK-NEXT: scf.if %arg1 {
// CHECK-NEXT: } else {
// CHECK-NEXT: tt.store
// CHECK-NEXT: }
// CHECK-NEXT: tt.return
tt.func @early_return(%p: !tt.ptr<i32>, %done: i1, %x: i32) {
  cf.cond_br %done, ^exit, ^work
^exit:
  tt.return
^work:
  tt.store %p, %x : !tt.ptr<i32>
  tt.return
^unreachable:
  cf.br ^work
}

// -----

// The block that two paths reach is guarded, not copied.
// CHECK-LABEL: @nested_return
// CHECK: %[[NEXT:.*]]:2 = scf.if %arg1 -> (i32, i32)
// CHECK: %[[WORKS:.*]] = arith.cmpi eq, %[[NEXT]]#1
// CHECK-NEXT: scf.if %[[WORKS]] {
// CHECK-NEXT: tt.store %arg0, %[[NEXT]]#0
// CHECK-NEXT: }
// CHECK-NEXT: tt.return
tt.func @nested_return(%p: !tt.ptr<i32>, %outer: i1, %inner: i1, %x: i32, %y: i32) {
  cf.cond_br %outer, ^check, ^work(%x : i32)
^check:
  cf.cond_br %inner, ^exit, ^work(%y : i32)
^exit:
  tt.return
^work(%z: i32):
  tt.store %p, %z : !tt.ptr<i32>
  tt.return
}

// -----

tt.func @cycle(%again: i1) {
  cf.br ^loop
^loop:
  // expected-error @below {{this branch closes a loop of blocks}}
  cf.cond_br %again, ^loop, ^exit
^exit:
  tt.return
}
