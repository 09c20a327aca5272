// RUN: warploom-opt %s -warploom-dce | FileCheck %s

// CHECK-LABEL: @effects
// CHECK-NEXT: tt.load %arg0 {isVolatile = true}
// CHECK-NEXT: tt.atomic_rmw
// CHECK-NEXT: tt.return
tt.func @effects(%p: !tt.ptr<i32>, %x: i32) {
  %0 = tt.load %p : !tt.ptr<i32>
  %1 = tt.load %p {isVolatile = true} : !tt.ptr<i32>
  %2 = tt.atomic_rmw add, relaxed, gpu, %p, %x : (!tt.ptr<i32>, i32) -> i32
  scf.for %i = %0 to %1 step %x : i32 {
    %3 = tt.load %p : !tt.ptr<i32>
  }
  tt.return
}

// The first two only feed each other. The third is needed through the fourth.
// CHECK-LABEL: @cycles
// CHECK-NEXT: %[[OUT:.*]]:2 = scf.for {{.*}} iter_args(%[[C:[a-z0-9]+]] = %arg1, %{{[a-z0-9]+}} = %arg1)
// CHECK-NEXT: %[[NEXT:.*]] = arith.muli %[[C]]
// CHECK-NEXT: scf.yield %[[NEXT]], %[[C]] :
// CHECK: tt.return %[[OUT]]#1
tt.func @cycles(%x: i32, %y: i32) -> i32 {
  %0:4 = scf.for %i = %x to %y step %x iter_args(%a = %x, %b = %x, %c = %y, %d = %y) -> (i32, i32, i32, i32) : i32 {
    %1 = arith.addi %a, %i : i32
    %2 = arith.muli %c, %i : i32
    scf.yield %b, %1, %2, %c : i32, i32, i32, i32
  }
  tt.return %0#3 : i32
}

// CHECK-LABEL: @while_and_if
// CHECK-NEXT: scf.while (%{{[a-z0-9]+}} = %arg1) : (i1) -> () {
// CHECK: scf.if %arg1 {
// CHECK-NEXT: tt.store
// CHECK-NEXT: }
// CHECK-NOT: else
tt.func @while_and_if(%p: !tt.ptr<i32>, %start: i1, %x: i32) {
  %0 = scf.while (%count = %x, %again = %start) : (i32, i1) -> i32 {
    scf.condition(%again) %count : i32
  } do {
  ^bb0(%count: i32):
    %1 = scf.if %start -> i32 {
      tt.store %p, %x : !tt.ptr<i32>
      scf.yield %count : i32
    } else {
      scf.yield %x : i32
    }
    %false = arith.constant false
    scf.yield %1, %false : i32, i1
  }
  tt.return
}
