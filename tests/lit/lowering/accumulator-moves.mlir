// ptxas 12.8 takes the bits that a `mov.b32` puts into an f32 accumulator to outlast the `wgmma`. Here it would store zeros.
// RUN: warploom compile %s --target sm_90 | FileCheck %s

// CHECK: mov.f32 [[FIRST:%r[0-9]+]], 0f3F800000;
// CHECK: mov.f32 [[SECOND:%r[0-9]+]], 0f3F800000;
// CHECK: wgmma.mma_async{{.*}} {[[FIRST]], [[SECOND]],
tt.func public @low_bits(%a: !tt.ptr<f16>, %b: !tt.ptr<f16>, %out: !tt.ptr<i32>) {
  %a_range = tt.make_range {start = 0 : i32, end = 1024 : i32} : tensor<1024xi32>
  %offsets = tt.reshape %a_range : tensor<1024xi32> -> tensor<64x16xi32>
  %a_bases = tt.splat %a : !tt.ptr<f16> -> tensor<64x16x!tt.ptr<f16>>
  %a_ptrs = tt.addptr %a_bases, %offsets : tensor<64x16x!tt.ptr<f16>>, tensor<64x16xi32>
  %x = tt.load %a_ptrs : tensor<64x16x!tt.ptr<f16>>
  %b_range = tt.make_range {start = 0 : i32, end = 256 : i32} : tensor<256xi32>
  %b_offsets = tt.reshape %b_range : tensor<256xi32> -> tensor<16x16xi32>
  %b_bases = tt.splat %b : !tt.ptr<f16> -> tensor<16x16x!tt.ptr<f16>>
  %b_ptrs = tt.addptr %b_bases, %b_offsets : tensor<16x16x!tt.ptr<f16>>, tensor<16x16xi32>
  %w = tt.load %b_ptrs : tensor<16x16x!tt.ptr<f16>>
  %ones = arith.constant dense<1.0> : tensor<64x16xf32>
  %sums = tt.dot %x, %w, %ones : tensor<64x16xf16> * tensor<16x16xf16> -> tensor<64x16xf32>
  %bits = tt.bitcast %sums : tensor<64x16xf32> -> tensor<64x16xi32>
  %mask = arith.constant dense<65535> : tensor<64x16xi32>
  %low = arith.andi %bits, %mask : tensor<64x16xi32>
  %out_bases = tt.splat %out : !tt.ptr<i32> -> tensor<64x16x!tt.ptr<i32>>
  %out_ptrs = tt.addptr %out_bases, %offsets : tensor<64x16x!tt.ptr<i32>>, tensor<64x16xi32>
  tt.store %out_ptrs, %low : tensor<64x16x!tt.ptr<i32>>
  tt.return
}
