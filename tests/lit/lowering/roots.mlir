// RUN: warploom-opt %s -split-input-file -warploom-compile --emit-ptx | FileCheck %s

// CHECK-LABEL: .entry as_in_triton
// CHECK: sqrt.approx.ftz.f32
// CHECK: rsqrt.approx.ftz.f32
// CHECK: sqrt.rn.f32
// CHECK: sqrt.rn.f64
tt.func public @as_in_triton(%x: f32, %out: !tt.ptr<f64>) {
  %root = math.sqrt %x : f32
  %inverse = math.rsqrt %root : f32
  %exact = tt.precise_sqrt %inverse : f32
  %wide = arith.extf %exact : f32 to f64
  %last = math.sqrt %wide : f64
  tt.store %out, %last : !tt.ptr<f64>
  tt.return
}

// -----

// CHECK-LABEL: .entry with_subnormals
// CHECK: sqrt.approx.f32
// CHECK: rsqrt.approx.f32
module attributes {warploom.keep_subnormals = true} {
  tt.func public @with_subnormals(%x: f32, %out: !tt.ptr<f32>) {
    %root = math.sqrt %x : f32
    %inverse = math.rsqrt %root : f32
    tt.store %out, %inverse : !tt.ptr<f32>
    tt.return
  }
}
