// RUN: warploom-opt %s -warploom-compile='target=sm_90' | FileCheck %s

// The wait for the dot is placed before the load before the loop becomes a copy, whose buffer is mutable.

// CHECK: ttng.async_tma_copy_global_to_local
// CHECK: scf.for
// CHECK: ttng.warp_group_dot_wait {{.*}}!ttg.memdesc<64x16xbf16, {{.*}}, mutable>
tt.func public @invariant_operand(%a: !tt.ptr<bf16>, %b: !tt.ptr<bf16>, %out: !tt.ptr<f32>, %n: i32) {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %unit = arith.constant 1 : i64
  %row = arith.constant 64 : i64
  %zeros = arith.constant dense<0.0> : tensor<64x16xf32>
  %lhs = tt.make_tensor_descriptor %a, [%n, %c64], [%row, %unit] : <bf16>, <tensor<64x64xbf16>>
  %rhs = tt.make_tensor_descriptor %b, [%c64, %c64], [%row, %unit] : <bf16>, <tensor<16x64xbf16>>
  %dst = tt.make_tensor_descriptor %out, [%c64, %c64], [%row, %unit] : <f32>, <tensor<64x16xf32>>
  %stored = tt.descriptor_load %rhs[%c0, %c0] : !tt.tensordesc<tensor<16x64xbf16>> -> tensor<16x64xbf16>
  %y = tt.trans %stored {order = array<i32: 1, 0>} : tensor<16x64xbf16> -> tensor<64x16xbf16>
  %peak = scf.for %i = %c0 to %n step %c64 iter_args(%old = %zeros) -> (tensor<64x16xf32>) : i32 {
    %x = tt.descriptor_load %lhs[%i, %c0] : !tt.tensordesc<tensor<64x64xbf16>> -> tensor<64x64xbf16>
    %product = tt.dot %x, %y, %zeros : tensor<64x64xbf16> * tensor<64x16xbf16> -> tensor<64x16xf32>
    %new = arith.maxnumf %old, %product : tensor<64x16xf32>
    scf.yield %new : tensor<64x16xf32>
  }
  tt.descriptor_store %dst[%c0, %c0], %peak : !tt.tensordesc<tensor<64x16xf32>>, tensor<64x16xf32>
  tt.return
}
