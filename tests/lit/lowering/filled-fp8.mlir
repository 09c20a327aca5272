// RUN: warploom compile %s --target sm_90 --num-warps 1 | FileCheck %s

// The assembler may prove a mask false, and then miscompiles a conversion of the fill's upper half. A shift avoids that.
// CHECK: ld.global.b32 [[WORD:%r[0-9]+]],
// CHECK: shr.u32 [[UPPER:%r[0-9]+]], [[WORD]], 16;
// CHECK-NEXT: cvt.u16.u32 [[PAIR:%h[0-9]+]], [[UPPER]];
// CHECK-NEXT: cvt.rn.f16x2.e4m3x2 %r{{[0-9]+}}, [[PAIR]];
tt.func public @widen(%from: !tt.ptr<f8E4M3FN> {tt.divisibility = 16 : i32}, %to: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %count: i32 {tt.divisibility = 16 : i32}) {
  %range = tt.make_range {start = 0 : i32, end = 128 : i32} : tensor<128xi32>
  %end = tt.splat %count : i32 -> tensor<128xi32>
  %mask = arith.cmpi slt, %range, %end : tensor<128xi32>
  %one = arith.constant dense<1.0> : tensor<128xf8E4M3FN>
  %source = tt.splat %from : !tt.ptr<f8E4M3FN> -> tensor<128x!tt.ptr<f8E4M3FN>>
  %at = tt.addptr %source, %range : tensor<128x!tt.ptr<f8E4M3FN>>, tensor<128xi32>
  %narrow = tt.load %at, %mask, %one : tensor<128x!tt.ptr<f8E4M3FN>>
  %wide = tt.fp_to_fp %narrow : tensor<128xf8E4M3FN> -> tensor<128xf16>
  %target = tt.splat %to : !tt.ptr<f16> -> tensor<128x!tt.ptr<f16>>
  %out = tt.addptr %target, %range : tensor<128x!tt.ptr<f16>>, tensor<128xi32>
  tt.store %out, %wide : tensor<128x!tt.ptr<f16>>
  tt.return
}
