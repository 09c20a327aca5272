// The instruction of a dot, for each type on each target.

// RUN: sed 's/OPERAND/f16/g; s/SUM/f32/g; s/PRECISION/ieee/' %s > %t
// RUN: warploom compile %t --target sm_75 | FileCheck %s --check-prefix=TURING-F16
// RUN: warploom compile %t --target sm_80 | FileCheck %s --check-prefix=MMA-F16
// RUN: warploom compile %t --target sm_86 | FileCheck %s --check-prefix=MMA-F16
// RUN: warploom compile %t --target sm_89 | FileCheck %s --check-prefix=MMA-F16
// RUN: warploom compile %t --target sm_120 | FileCheck %s --check-prefix=MMA-F16
// RUN: warploom compile %t --target sm_90 | FileCheck %s --check-prefix=WGMMA-F16

// RUN: sed 's/OPERAND/f16/g; s/SUM/f16/g; s/PRECISION/ieee/' %s > %t
// RUN: warploom compile %t --target sm_75 | FileCheck %s --check-prefix=TURING-HALF
// RUN: warploom compile %t --target sm_80 | FileCheck %s --check-prefix=MMA-HALF
// RUN: warploom compile %t --target sm_86 | FileCheck %s --check-prefix=MMA-HALF
// RUN: warploom compile %t --target sm_89 | FileCheck %s --check-prefix=MMA-HALF
// RUN: warploom compile %t --target sm_120 | FileCheck %s --check-prefix=MMA-HALF
// RUN: warploom compile %t --target sm_90 | FileCheck %s --check-prefix=WGMMA-HALF

// RUN: sed 's/OPERAND/bf16/g; s/SUM/f32/g; s/PRECISION/ieee/' %s > %t
// RUN: warploom compile %t --target sm_75 | FileCheck %s --check-prefix=FMA-F32
// RUN: warploom compile %t --target sm_80 | FileCheck %s --check-prefix=MMA-BF16
// RUN: warploom compile %t --target sm_86 | FileCheck %s --check-prefix=MMA-BF16
// RUN: warploom compile %t --target sm_89 | FileCheck %s --check-prefix=MMA-BF16
// RUN: warploom compile %t --target sm_120 | FileCheck %s --check-prefix=MMA-BF16
// RUN: warploom compile %t --target sm_90 | FileCheck %s --check-prefix=WGMMA-BF16

// RUN: sed 's/OPERAND/f32/g; s/SUM/f32/g; s/PRECISION/tf32/' %s > %t
// RUN: warploom compile %t --target sm_75 | FileCheck %s --check-prefix=FMA-F32
// RUN: warploom compile %t --target sm_80 | FileCheck %s --check-prefix=MMA-TF32
// RUN: warploom compile %t --target sm_86 | FileCheck %s --check-prefix=MMA-TF32
// RUN: warploom compile %t --target sm_89 | FileCheck %s --check-prefix=MMA-TF32
// RUN: warploom compile %t --target sm_120 | FileCheck %s --check-prefix=MMA-TF32
// RUN: warploom compile %t --target sm_90 | FileCheck %s --check-prefix=WGMMA-TF32

// RUN: sed 's/OPERAND/f32/g; s/SUM/f32/g; s/PRECISION/tf32x3/' %s > %t
// RUN: warploom compile %t --target sm_80 | FileCheck %s --check-prefix=MMA-TF32
// RUN: warploom compile %t --target sm_120 | FileCheck %s --check-prefix=MMA-TF32
// RUN: warploom compile %t --target sm_90 | FileCheck %s --check-prefix=WGMMA-TF32

// RUN: sed 's/OPERAND/f32/g; s/SUM/f32/g; s/PRECISION/bf16x3/' %s > %t
// RUN: warploom compile %t --target sm_86 | FileCheck %s --check-prefix=MMA-BF16

// RUN: sed 's/OPERAND/f32/g; s/SUM/f32/g; s/PRECISION/bf16x6/' %s > %t
// RUN: warploom compile %t --target sm_90 | FileCheck %s --check-prefix=WGMMA-BF16

// RUN: sed 's/OPERAND/f32/g; s/SUM/f32/g; s/PRECISION/ieee/' %s > %t
// RUN: warploom compile %t --target sm_75 | FileCheck %s --check-prefix=FMA-F32
// RUN: warploom compile %t --target sm_80 | FileCheck %s --check-prefix=FMA-F32
// RUN: warploom compile %t --target sm_86 | FileCheck %s --check-prefix=FMA-F32
// RUN: warploom compile %t --target sm_89 | FileCheck %s --check-prefix=FMA-F32
// RUN: warploom compile %t --target sm_90 | FileCheck %s --check-prefix=FMA-F32
// RUN: warploom compile %t --target sm_120 | FileCheck %s --check-prefix=FMA-F32

// RUN: sed 's/OPERAND/f64/g; s/SUM/f64/g; s/PRECISION/ieee/' %s > %t
// RUN: warploom compile %t --target sm_75 | FileCheck %s --check-prefix=FMA-F64
// RUN: warploom compile %t --target sm_86 | FileCheck %s --check-prefix=FMA-F64
// RUN: warploom compile %t --target sm_89 | FileCheck %s --check-prefix=FMA-F64
// RUN: warploom compile %t --target sm_120 | FileCheck %s --check-prefix=FMA-F64
// RUN: warploom compile %t --target sm_80 | FileCheck %s --check-prefix=MMA-F64
// RUN: warploom compile %t --target sm_90 | FileCheck %s --check-prefix=MMA-WIDE-F64
// RUN: warploom compile %t --target sm_100 | FileCheck %s --check-prefix=MMA-WIDE-F64
// RUN: warploom compile %t --target sm_103 | FileCheck %s --check-prefix=MMA-WIDE-F64
// RUN: warploom compile %t --target sm_110 | FileCheck %s --check-prefix=MMA-WIDE-F64

// RUN: sed 's/OPERAND/f8E4M3FN/g; s/SUM/f32/g; s/PRECISION/ieee/' %s > %t
// RUN: warploom compile %t --target sm_75 | FileCheck %s --check-prefix=TURING-F16
// RUN: warploom compile %t --target sm_80 | FileCheck %s --check-prefix=MMA-F16
// RUN: warploom compile %t --target sm_86 | FileCheck %s --check-prefix=MMA-F16
// RUN: warploom compile %t --target sm_89 | FileCheck %s --check-prefix=MMA-E4M3
// RUN: warploom compile %t --target sm_120 | FileCheck %s --check-prefix=SCALED-E4M3
// RUN: warploom compile %t --target sm_121 | FileCheck %s --check-prefix=SCALED-E4M3
// RUN: warploom compile %t --target sm_90 | FileCheck %s --check-prefix=WGMMA-E4M3

// RUN: sed 's/OPERAND/f8E5M2/g; s/SUM/f32/g; s/PRECISION/ieee/' %s > %t
// RUN: warploom compile %t --target sm_75 | FileCheck %s --check-prefix=TURING-F16
// RUN: warploom compile %t --target sm_80 | FileCheck %s --check-prefix=MMA-F16
// RUN: warploom compile %t --target sm_86 | FileCheck %s --check-prefix=MMA-F16
// RUN: warploom compile %t --target sm_89 | FileCheck %s --check-prefix=MMA-E5M2
// RUN: warploom compile %t --target sm_120 | FileCheck %s --check-prefix=SCALED-E5M2
// RUN: warploom compile %t --target sm_121 | FileCheck %s --check-prefix=SCALED-E5M2
// RUN: warploom compile %t --target sm_90 | FileCheck %s --check-prefix=WGMMA-E5M2

// RUN: sed 's/OPERAND/i8/g; s/SUM/i32/g; s/PRECISION/ieee/' %s > %t
// RUN: warploom compile %t --target sm_75 | FileCheck %s --check-prefix=TURING-I8
// RUN: warploom compile %t --target sm_80 | FileCheck %s --check-prefix=MMA-I8
// RUN: warploom compile %t --target sm_86 | FileCheck %s --check-prefix=MMA-I8
// RUN: warploom compile %t --target sm_89 | FileCheck %s --check-prefix=MMA-I8
// RUN: warploom compile %t --target sm_120 | FileCheck %s --check-prefix=MMA-I8
// RUN: warploom compile %t --target sm_90 | FileCheck %s --check-prefix=WGMMA-I8

// FMA-F32: fma.rn.f32
// FMA-F32-NOT: mma
// FMA-F64: fma.rn.f64
// FMA-F64-NOT: mma
// MMA-BF16: mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32
// MMA-E4M3: mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32
// MMA-E5M2: mma.sync.aligned.m16n8k32.row.col.f32.e5m2.e5m2.f32
// MMA-F16: mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32
// MMA-F64: mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64
// MMA-HALF: mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16
// MMA-I8: mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32
// MMA-TF32: mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32
// MMA-WIDE-F64: mma.sync.aligned.m16n8k16.row.col.f64.f64.f64.f64
// SCALED-E4M3: mma.sync.aligned.m16n8k32.row.col.kind::mxf8f6f4.block_scale.scale_vec::1X.f32.e4m3.e4m3.f32.ue8m0
// SCALED-E5M2: mma.sync.aligned.m16n8k32.row.col.kind::mxf8f6f4.block_scale.scale_vec::1X.f32.e5m2.e5m2.f32.ue8m0
// TURING-F16: ldmatrix
// TURING-F16: mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32
// TURING-HALF: mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16
// TURING-I8: mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32
// WGMMA-BF16: wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16
// WGMMA-E4M3: wgmma.mma_async.sync.aligned.m64n64k32.f32.e4m3.e4m3
// WGMMA-E5M2: wgmma.mma_async.sync.aligned.m64n64k32.f32.e5m2.e5m2
// WGMMA-F16: wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16
// WGMMA-HALF: wgmma.mma_async.sync.aligned.m64n64k16.f16.f16.f16
// WGMMA-I8: wgmma.mma_async.sync.aligned.m64n64k32.s32.s8.s8
// WGMMA-TF32: wgmma.mma_async.sync.aligned.m64n64k8.f32.tf32.tf32

tt.func public @dot(
    %a_base: !tt.ptr<OPERAND> {tt.divisibility = 16 : i32},
    %b_base: !tt.ptr<OPERAND> {tt.divisibility = 16 : i32},
    %c_base: !tt.ptr<SUM> {tt.divisibility = 16 : i32}) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i64
  %c64 = arith.constant 64 : i64
  %c32 = arith.constant 32 : i64
  %a_block = tt.make_tensor_ptr %a_base, [%c64, %c32], [%c32, %c1], [%c0, %c0] {order = array<i32: 1, 0>} : <tensor<64x32xOPERAND>>
  %b_block = tt.make_tensor_ptr %b_base, [%c32, %c64], [%c1, %c32], [%c0, %c0] {order = array<i32: 0, 1>} : <tensor<32x64xOPERAND>>
  %c_block = tt.make_tensor_ptr %c_base, [%c64, %c64], [%c64, %c1], [%c0, %c0] {order = array<i32: 1, 0>} : <tensor<64x64xSUM>>
  %a = tt.load %a_block : !tt.ptr<tensor<64x32xOPERAND>>
  %b = tt.load %b_block : !tt.ptr<tensor<32x64xOPERAND>>
  %c = tt.load %c_block : !tt.ptr<tensor<64x64xSUM>>
  %d = tt.dot %a, %b, %c, inputPrecision = PRECISION {maxNumImpreciseAcc = 1024 : i32}
      : tensor<64x32xOPERAND> * tensor<32x64xOPERAND> -> tensor<64x64xSUM>
  tt.store %c_block, %d : !tt.ptr<tensor<64x64xSUM>>
  tt.return
}
