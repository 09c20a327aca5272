// RUN: warploom-opt %s -split-input-file -warploom-overlap-launches | FileCheck %s

// CHECK-LABEL: @plain
// CHECK-NEXT: tt.grid_dependency_wait
// CHECK-NEXT: tt.grid_dependency_launch_dependents
// CHECK-NEXT: tt.load
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {
  tt.func public @plain(%p: !tt.ptr<i32>) {
    %x = tt.load %p : !tt.ptr<i32>
    tt.return
  }
}

// -----

// CHECK-LABEL: @own_wait
// CHECK-NEXT: tt.load
// CHECK-NEXT: griddepcontrol.wait
// CHECK-NEXT: tt.store
// CHECK-NEXT: tt.return
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {
  tt.func public @own_wait(%p: !tt.ptr<i32>) {
    %x = tt.load %p : !tt.ptr<i32>
    %none = tt.elementwise_inline_asm "griddepcontrol.wait; // $0" {constraints = "=r", packed_element = 1 : i32, pure = false} -> i32
    tt.store %p, %x : !tt.ptr<i32>
    tt.return
  }
}

// -----

// CHECK-LABEL: @own_trigger
// CHECK-NEXT: tt.grid_dependency_wait
// CHECK-NEXT: tt.grid_dependency_launch_dependents
// CHECK-NEXT: tt.load
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {
  tt.func public @own_trigger(%p: !tt.ptr<i32>) {
    tt.grid_dependency_launch_dependents
    %x = tt.load %p : !tt.ptr<i32>
    tt.return
  }
}

// -----

// A tensor map goes to scratch memory, which the launch before may still use.
// CHECK-LABEL: @early_tensor_map
// CHECK-NEXT: tt.grid_dependency_wait
// CHECK-NEXT: tt.make_tensor_descriptor
// CHECK-NEXT: tt.grid_dependency_wait
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {
  tt.func public @early_tensor_map(%p: !tt.ptr<f16>, %size: i32, %stride: i64) {
    %descriptor = tt.make_tensor_descriptor %p, [%size], [%stride] : <f16>, <tensor<64xf16>>
    tt.grid_dependency_wait
    tt.return
  }
}
