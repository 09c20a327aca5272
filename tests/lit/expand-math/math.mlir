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

// An addition could be fused with the product, and would then see a value just under a tie that the product rounds to.
// CHECK-LABEL: @round_takes_a_product_as_it_was_rounded
// CHECK-NOT: arith.addf
// CHECK: %[[SUM:.*]] = math.fma
// CHECK-NEXT: math.trunc %[[SUM]]
tt.func @round_takes_a_product_as_it_was_rounded(%x: f32, %scale: f32) -> f32 {
  %scaled = arith.mulf %x, %scale : f32
  %y = tt.extern_elementwise %scaled {libname = "", libpath = "", pure = true, symbol = "__nv_roundf"} : (f32) -> f32
  tt.return %y : f32
}

// -----

tt.func @unknown(%x: f32) -> f32 {
  // expected-error @below {{the external function `__nv_frexpf` is not supported}}
  // expected-note @below {{no library is linked}}
  %y = tt.extern_elementwise %x {libname = "", libpath = "", pure = true, symbol = "__nv_frexpf"} : (f32) -> f32
  tt.return %y : f32
}
