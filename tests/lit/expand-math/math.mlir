// RUN: warploom-opt %s -split-input-file -warploom-expand-math -verify-diagnostics | FileCheck %s

// CHECK-LABEL: @narrow_floats_use_the_f32_instruction
// CHECK-NEXT: %[[WIDE:.*]] = arith.extf %arg0 : f16 to f32
// CHECK-NEXT: %[[POWER:.*]] = math.exp2 %[[WIDE]] : f32
// CHECK-NEXT: arith.truncf %[[POWER]] : f32 to f16
tt.func @narrow_floats_use_the_f32_instruction(%x: f16) -> f16 {
  %y = math.exp2 %x : f16
  tt.return %y : f16
}

// -----

tt.func @unknown(%x: f32) -> f32 {
  // expected-error @below {{the external function `__nv_frexpf` is not supported}}
  // expected-note @below {{no library is linked}}
  %y = tt.extern_elementwise %x {libname = "", libpath = "", pure = true, symbol = "__nv_frexpf"} : (f32) -> f32
  tt.return %y : f32
}
