// Operands of `mma.sync` come by `ldmatrix`, transposed where K is not their contiguous dimension.

// RUN: warploom compile %S/../../corpus/ttir/matmul_f16_nn.ttir --target sm_80 \
// RUN:   | FileCheck %s --check-prefix=AMPERE --implicit-check-not=stmatrix

// AMPERE-DAG: ldmatrix.sync.aligned.m8n8.x4.shared.b16
// AMPERE-DAG: ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16
// AMPERE: mma.sync

// A 16-bit accumulator leaves by `stmatrix`.
// RUN: warploom compile %s --target sm_90 | FileCheck %s --check-prefix=HOPPER
// HOPPER: wgmma.wait_group
// HOPPER: stmatrix.sync.aligned.m8n8.x4
// HOPPER: st.global.v4.b32
tt.func public @product(%a_base: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %c_base: !tt.ptr<f16> {tt.divisibility = 16 : i32}) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  %c256 = arith.constant 256 : i64
  %a_block = tt.make_tensor_ptr %a_base, [%c64, %c64], [%c64, %c1], [%c0, %c0] {order = array<i32: 1, 0>} : <tensor<64x64xf16>>
  %b_block = tt.make_tensor_ptr %a_base, [%c64, %c256], [%c256, %c1], [%c0, %c0] {order = array<i32: 1, 0>} : <tensor<64x256xf16>>
  %c_block = tt.make_tensor_ptr %c_base, [%c64, %c256], [%c256, %c1], [%c0, %c0] {order = array<i32: 1, 0>} : <tensor<64x256xf16>>
  %zero = arith.constant dense<0.0> : tensor<64x256xf16>
  %a = tt.load %a_block : !tt.ptr<tensor<64x64xf16>>
  %b = tt.load %b_block : !tt.ptr<tensor<64x256xf16>>
  %c = tt.dot %a, %b, %zero : tensor<64x64xf16> * tensor<64x256xf16> -> tensor<64x256xf16>
  tt.store %c_block, %c : !tt.ptr<tensor<64x256xf16>>
  tt.return
}
