// RUN: warploom-opt %s -warploom-order-ctas | FileCheck %s

module attributes {"ttg.num-ctas" = 2 : i32, "ttg.num-warps" = 4 : i32} {
  // CHECK-LABEL: @straight
  // CHECK-NEXT: tt.load
  // CHECK-NEXT: tt.load
  // CHECK-NEXT: ttng.cluster_barrier
  // CHECK-NEXT: tt.store
  // CHECK-NEXT: ttng.cluster_barrier
  // CHECK-NEXT: tt.load
  // CHECK-NEXT: tt.return
  tt.func @straight(%p: !tt.ptr<i32>, %q: !tt.ptr<i32>) {
    %x = tt.load %p : !tt.ptr<i32>
    %y = tt.load %q : !tt.ptr<i32>
    tt.store %q, %x : !tt.ptr<i32>
    %z = tt.load %p : !tt.ptr<i32>
    tt.return
  }

  // The inner loop only reads, so its barrier goes before it.
  // CHECK-LABEL: @loops
  // CHECK-NEXT: scf.for
  // CHECK-NEXT: ttng.cluster_barrier
  // CHECK-NEXT: scf.for
  // CHECK-NEXT: tt.load
  // CHECK-NEXT: }
  // CHECK-NEXT: ttng.cluster_barrier
  // CHECK-NEXT: tt.store
  tt.func @loops(%p: !tt.ptr<i32>, %from: i32, %to: i32, %step: i32) {
    scf.for %i = %from to %to step %step : i32 {
      scf.for %j = %from to %to step %step : i32 {
        %x = tt.load %p : !tt.ptr<i32>
      }
      tt.store %p, %i : !tt.ptr<i32>
    }
    tt.return
  }
}
