// RUN: warploom-opt %s -split-input-file -verify-diagnostics -inline | FileCheck %s

// CHECK-NOT: private
// CHECK-LABEL: @kernel
// CHECK-NEXT: scf.for %[[I:[a-z0-9]+]] =
// CHECK-NEXT: %[[CHOSEN:.*]] = scf.if %arg1 -> (i32) {
// CHECK-NEXT: scf.yield %[[I]]
// CHECK-NEXT: } else {
// CHECK-NEXT: %[[SQUARE:.*]] = arith.muli %[[I]], %[[I]] {tt.divisibility = 4 : i32}
// CHECK-NEXT: scf.yield %[[SQUARE]]
// CHECK-NEXT: }
// CHECK-NEXT: tt.store %arg0, %[[CHOSEN]]
// CHECK-NOT: private
tt.func private @square(%x: i32) -> i32 attributes {noinline = true} {
  %0 = arith.muli %x, %x : i32
  tt.return %0 : i32
}
tt.func public @kernel(%p: !tt.ptr<i32>, %flag: i1, %n: i32) {
  scf.for %i = %n to %n step %n : i32 {
    %0 = tt.call @early(%i, %flag) : (i32, i1) -> i32
    tt.store %p, %0 : !tt.ptr<i32>
  }
  tt.return
}
tt.func private @early(%x: i32, %flag: i1) -> i32 {
  cf.cond_br %flag, ^bb1, ^bb2
^bb1:
  tt.return %x : i32
^bb2:
  %0 = tt.call @square(%x) {tt.divisibility = 4 : i32} : (i32) -> i32
  tt.return %0 : i32
}
tt.func private @unused() {
  tt.call @unused() : () -> ()
  tt.return
}

// -----

tt.func public @ping() {
  tt.call @pong() : () -> ()
  tt.return
}
tt.func private @pong() {
  // expected-error @below {{this call of `@ping` is recursive}}
  tt.call @ping() : () -> ()
  tt.return
}

// -----

tt.func private @elsewhere()
tt.func public @caller() {
  // expected-error @below {{`@elsewhere` has no body to inline}}
  tt.call @elsewhere() : () -> ()
  tt.return
}
