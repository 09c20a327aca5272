// RUN: warploom compile %s --target sm_80 | FileCheck %s
// RUN: sed 's/^module {/module attributes {warploom.no_line_info = true} {/' %s > %t.off.mlir
// RUN: warploom compile %t.off.mlir --target sm_80 | FileCheck %s --check-prefix NONE
// RUN: sed 's/ loc[(].*//' %s > %t.bare.mlir
// RUN: warploom compile %t.bare.mlir --target sm_80 | FileCheck %s --check-prefix NONE

// NONE-NOT: .file
// NONE: .entry triple
// NONE-NOT: .loc {{[0-9]}}

// CHECK: .file 1 "kernel.py"
// CHECK-NEXT: .file 2 "C:/caf%C3%A9 %22b%22%0A.py"
// CHECK: .loc 1 11 0
// CHECK: ld.global
// The product is computed where the store needs it, and still has its own line: that of the function that was called.
// CHECK: .loc 2 3 0
// CHECK-NEXT: mul.f32
// CHECK: .loc 1 13 0
// CHECK: st.global
// CHECK: .loc 1 14 0
// CHECK-NEXT: ret;
module {
  tt.func public @triple(%x: !tt.ptr<f32>) {
    %three = arith.constant 3.0 : f32
    %old = tt.load %x : !tt.ptr<f32> loc("old"("kernel.py":11:8))
    %new = arith.mulf %old, %three : f32 loc(callsite("C:\\caf\C3\A9 \22b\22\0A.py":3:4 at "kernel.py":12:8))
    tt.store %x, %new : !tt.ptr<f32> loc("kernel.py":13:4)
    tt.return loc("kernel.py":14:4)
  } loc("kernel.py":10:0)
}
