// RUN: warploom compile %s --target sm_90 | FileCheck %s

// That the launch chooses a descriptor's padding is no reason to do without a producer.
// CHECK: .reqntid 160
// CHECK: tensormap.replace.tile.fill_mode{{.*}}, 1;
tt.func public @square(%from: !tt.tensordesc<tensor<64x64xf16>>, %depth: i32, %to: !tt.ptr<f32>) {
  %zero = arith.constant 0 : i32
  %step = arith.constant 64 : i32
  %none = arith.constant dense<0.0> : tensor<64x64xf32>
  %sum = scf.for %k = %zero to %depth step %step iter_args(%acc = %none) -> tensor<64x64xf32> : i32 {
    %a = tt.descriptor_load %from[%zero, %k] : !tt.tensordesc<tensor<64x64xf16>> -> tensor<64x64xf16>
    %b = tt.descriptor_load %from[%k, %zero] : !tt.tensordesc<tensor<64x64xf16>> -> tensor<64x64xf16>
    %next = tt.dot %a, %b, %acc : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
    scf.yield %next : tensor<64x64xf32>
  }
  %flat = tt.make_range {start = 0 : i32, end = 4096 : i32} : tensor<4096xi32>
  %offsets = tt.reshape %flat : tensor<4096xi32> -> tensor<64x64xi32>
  %base = tt.splat %to : !tt.ptr<f32> -> tensor<64x64x!tt.ptr<f32>>
  %at = tt.addptr %base, %offsets : tensor<64x64x!tt.ptr<f32>>, tensor<64x64xi32>
  tt.store %at, %sum : tensor<64x64x!tt.ptr<f32>>
  tt.return
}
