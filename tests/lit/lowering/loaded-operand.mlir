// RUN: warploom compile %s --target sm_90 --num-warps 8 --num-stages 6 | FileCheck %s

// A's registers are written by a load before the dot, so the dot must end within its iteration.
// CHECK: ldmatrix
// CHECK-COUNT-2: wgmma.mma_async
// CHECK-NEXT: wgmma.commit_group
// CHECK-NEXT: wgmma.wait_group.sync.aligned 0;
tt.func public @k(%w: !tt.ptr<i16>, %x: !tt.ptr<f16>, %y: !tt.ptr<f32>, %n: i32) {
  %c0 = arith.constant 0 : i32
  %c32 = arith.constant 32 : i32
  %c1 = arith.constant 1 : i64
  %pitch = arith.constant 1024 : i64
  %size = arith.constant 1024 : i32
  %zero = arith.constant dense<0.0> : tensor<128x256xf32>
  %ws = tt.make_tensor_descriptor %w, [%size, %size], [%pitch, %c1] : <i16>, <tensor<128x32xsi16>>
  %xs = tt.make_tensor_descriptor %x, [%size, %size], [%pitch, %c1] : <f16>, <tensor<32x256xf16>>
  %ys = tt.make_tensor_descriptor %y, [%size, %size], [%pitch, %c1] : <f32>, <tensor<128x256xf32>>
  %out = scf.for %k = %c0 to %n step %c32 iter_args(%acc = %zero) -> (tensor<128x256xf32>) : i32 {
    %bits = tt.descriptor_load %ws[%c0, %k] : !tt.tensordesc<tensor<128x32xsi16>> -> tensor<128x32xi16>
    %a = tt.bitcast %bits : tensor<128x32xi16> -> tensor<128x32xf16>
    %b = tt.descriptor_load %xs[%k, %c0] : !tt.tensordesc<tensor<32x256xf16>> -> tensor<32x256xf16>
    %sum = tt.dot %a, %b, %acc : tensor<128x32xf16> * tensor<32x256xf16> -> tensor<128x256xf32>
    scf.yield %sum : tensor<128x256xf32>
  }
  tt.descriptor_store %ys[%c0, %c0], %out : !tt.tensordesc<tensor<128x256xf32>>, tensor<128x256xf32>
  tt.return
}
