// A conditional within one version gets no versions of its own, so no op is copied twice.
// RUN: warploom-opt %s -warploom-load-early | FileCheck %s
// CHECK: warploom.overlap_versions
// CHECK-NOT: warploom.overlap_versions

tt.func public @k(%x: !tt.ptr<f32>, %y: !tt.ptr<f32>, %again: i1) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %two = arith.constant 2 : i32
  scf.for %i = %zero to %two step %one : i32 {
    %from = tt.addptr %x, %i : !tt.ptr<f32>, i32
    %to = tt.addptr %y, %i : !tt.ptr<f32>, i32
    %value = tt.load %from : !tt.ptr<f32>
    tt.store %to, %value : !tt.ptr<f32>
  }
  scf.if %again {
    scf.for %i = %zero to %two step %one : i32 {
      %from = tt.addptr %y, %i : !tt.ptr<f32>, i32
      %to = tt.addptr %x, %i : !tt.ptr<f32>, i32
      %value = tt.load %from : !tt.ptr<f32>
      tt.store %to, %value : !tt.ptr<f32>
    }
  }
  tt.return
}
