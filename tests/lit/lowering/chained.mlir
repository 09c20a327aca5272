// The result of one dot reaches the next by shuffles.

// RUN: warploom compile %s --target sm_90 | FileCheck %s

// CHECK: wgmma.wait_group
// CHECK-NOT: .shared
// CHECK: shfl.sync.idx
// CHECK-NOT: .shared
// CHECK: wgmma.mma_async
tt.func public @chain(%a_base: !tt.ptr<f8E5M2> {tt.divisibility = 16 : i32}, %c_base: !tt.ptr<f32> {tt.divisibility = 16 : i32}) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  %a_block = tt.make_tensor_ptr %a_base, [%c64, %c64], [%c64, %c1], [%c0, %c0] {order = array<i32: 1, 0>} : <tensor<64x64xf8E5M2>>
  %b_block = tt.make_tensor_ptr %a_base, [%c64, %c64], [%c1, %c64], [%c0, %c0] {order = array<i32: 0, 1>} : <tensor<64x64xf8E5M2>>
  %c_block = tt.make_tensor_ptr %c_base, [%c64, %c64], [%c64, %c1], [%c0, %c0] {order = array<i32: 1, 0>} : <tensor<64x64xf32>>
  %zero = arith.constant dense<0.0> : tensor<64x64xf32>
  %a = tt.load %a_block : !tt.ptr<tensor<64x64xf8E5M2>>
  %b = tt.load %b_block : !tt.ptr<tensor<64x64xf8E5M2>>
  %s = tt.dot %a, %b, %zero {maxNumImpreciseAcc = 1024 : i32}
      : tensor<64x64xf8E5M2> * tensor<64x64xf8E5M2> -> tensor<64x64xf32>
  %p = tt.fp_to_fp %s, rounding = rtne : tensor<64x64xf32> -> tensor<64x64xf8E5M2>
  %c = tt.dot %p, %b, %zero {maxNumImpreciseAcc = 1024 : i32}
      : tensor<64x64xf8E5M2> * tensor<64x64xf8E5M2> -> tensor<64x64xf32>
  tt.store %c_block, %c : !tt.ptr<tensor<64x64xf32>>
  tt.return
}
