// RUN: warploom-opt %s --allow-unregistered-dialect | FileCheck %s --check-prefix=KEPT
// RUN: warploom-opt %s --allow-unregistered-dialect --canonicalize --cse --loop-invariant-code-motion --inline \
// RUN:   | FileCheck %s

// RUN: not warploom-opt %s 2>&1 | FileCheck %s --check-prefix=NO-FLAG
// NO-FLAG: error: custom op 'test.source' is unknown; {{.*}} --allow-unregistered-dialect

// A pass that must know each op says so, at the first one that it does not.
// RUN: not warploom-opt %s --allow-unregistered-dialect --warploom-compile 2>&1 | FileCheck %s --check-prefix=REFUSED
// RUN: not warploom-opt %s --allow-unregistered-dialect --emit-ptx 2>&1 | FileCheck %s --check-prefix=REFUSED
// REFUSED: unregistered.mlir:{{[0-9]+}}:10: error: 'test.source' op can be read and printed, but not compiled or run

// A mistake in one of Triton's dialects is still one.
// RUN: echo '"tt.lod"() : () -> ()' | not warploom-opt --allow-unregistered-dialect 2>&1 | FileCheck %s --check-prefix=TYPO
// TYPO: custom op 'tt.lod' is unknown

// KEPT-LABEL: @parts
// KEPT: %0:2 = "test.source"() <{size = 4 : i64}> {flag} : () -> (i32, !test.handle<4, "x">)
// KEPT-NEXT: "test.regions"(%0#1) ({
// KEPT-NEXT: ^bb0(%arg0: f32):
// KEPT-NEXT: "test.branch"(%arg0)[^bb1] : (f32) -> ()
// KEPT-NEXT: ^bb1:
// KEPT-NEXT: "test.end"(%0#0) : (i32) -> ()
// KEPT-NEXT: }, {
// KEPT-NEXT: }) : (!test.handle<4, "x">) -> ()
tt.func @parts() {
  %a:2 = "test.source"() <{size = 4}> {flag} : () -> (i32, !test.handle<4, "x">)
  "test.regions"(%a#1) ({
  ^start(%x: f32):
    "test.branch"(%x)[^end] : (f32) -> ()
  ^end:
    "test.end"(%a#0) : (i32) -> ()
  }, {}) : (!test.handle<4, "x">) -> ()
  tt.return
}

// Such an op is never dropped, merged or hoisted, while the known ops around it are.
// CHECK-LABEL: @unknown_effects
// CHECK-NEXT: %[[SQUARE:[0-9]+]] = arith.muli
// CHECK-NEXT: scf.for
// CHECK-NEXT: "test.next"(%[[SQUARE]])
// CHECK-NEXT: "test.next"(%[[SQUARE]])
// CHECK-NEXT: }
tt.func @unknown_effects(%first: i32, %n: i32) {
  scf.for %i = %first to %n step %n : i32 {
    %dead = arith.addi %i, %n : i32
    %a = arith.muli %n, %n : i32
    %b = arith.muli %n, %n : i32
    %c = "test.next"(%a) : (i32) -> i32
    %d = "test.next"(%b) : (i32) -> i32
  }
  tt.return
}

// Its regions may be isolated, so no value is shared into them.
// CHECK-LABEL: @maybe_isolated
// CHECK-NEXT: arith.constant 3
// CHECK-NEXT: "test.scope"
// CHECK-NEXT: arith.constant 3
// CHECK-NEXT: "test.use"
tt.func @maybe_isolated() {
  %three = arith.constant 3 : i32
  "test.scope"(%three) ({
    %one = arith.constant 1 : i32
    %two = arith.constant 2 : i32
    %sum = arith.addi %one, %two : i32
    "test.use"(%sum) : (i32) -> ()
  }) : (i32) -> ()
  tt.return
}
