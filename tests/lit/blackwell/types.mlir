// The instruction and its descriptor for each type, with M = 128, N = 64 and K contiguous in both operands.
// RUN: sed 's/IN/f16/g; s/OUT/f32/g' %s | warploom compile - --target sm_100 | FileCheck %s --check-prefixes=ALL,F16
// RUN: sed 's/IN/f16/g; s/OUT/f32/g' %s | warploom compile - --target sm_110 | FileCheck %s --check-prefixes=ALL,F16
// RUN: sed 's/IN/f16/g; s/OUT/f32/g' %s | warploom compile - --target sm_103 | FileCheck %s --check-prefixes=ALL,F16
// RUN: sed 's/IN/f16/g; s/OUT/f16/g' %s | warploom compile - --target sm_100 | FileCheck %s --check-prefixes=ALL,HALF
// RUN: sed 's/IN/f16/g; s/OUT/f16/g' %s | warploom compile - --target sm_103 | FileCheck %s --check-prefixes=ALL,HALF
// RUN: sed 's/IN/bf16/g; s/OUT/f32/g' %s | warploom compile - --target sm_100 | FileCheck %s --check-prefixes=ALL,BF16
// RUN: sed 's/IN/bf16/g; s/OUT/f32/g' %s | warploom compile - --target sm_103 | FileCheck %s --check-prefixes=ALL,BF16
// RUN: sed 's/IN/f32/g; s/OUT/f32/g' %s | warploom compile - --target sm_100 | FileCheck %s --check-prefixes=ALL,TF32
// RUN: sed 's/IN/f32/g; s/OUT/f32/g' %s | warploom compile - --target sm_103 | FileCheck %s --check-prefixes=ALL,TF32
// RUN: sed 's/IN/f8E4M3FN/g; s/OUT/f32/g' %s | warploom compile - --target sm_100 | FileCheck %s --check-prefixes=ALL,E4M3
// RUN: sed 's/IN/f8E4M3FN/g; s/OUT/f32/g' %s | warploom compile - --target sm_103 | FileCheck %s --check-prefixes=ALL,E4M3
// RUN: sed 's/IN/f8E5M2/g; s/OUT/f32/g' %s | warploom compile - --target sm_100 | FileCheck %s --check-prefixes=ALL,E5M2
// RUN: sed 's/IN/f8E5M2/g; s/OUT/f32/g' %s | warploom compile - --target sm_103 | FileCheck %s --check-prefixes=ALL,E5M2
// RUN: sed 's/IN/i8/g; s/OUT/i32/g' %s | warploom compile - --target sm_100 | FileCheck %s --check-prefixes=ALL,I8
// RUN: sed 's/IN/i8/g; s/OUT/i32/g' %s | warploom compile - --target sm_110 | FileCheck %s --check-prefixes=ALL,I8
// RUN: sed 's/IN/i8/g; s/OUT/i32/g' %s | warploom compile - --target sm_103 | FileCheck %s --check-prefixes=NO-I8

// ALL: tcgen05.alloc.cta_group::1{{.*}}, 64;
// ALL: tcgen05.relinquish_alloc_permit
// ALL: fence.proxy.async
// ALL-NEXT: bar.sync
// ALL: tcgen05.fence::after_thread_sync
// F16: tcgen05.mma.cta_group::1.kind::f16 {{.*}}, 0x8100010,
// HALF: tcgen05.mma.cta_group::1.kind::f16 {{.*}}, 0x8100000,
// BF16: tcgen05.mma.cta_group::1.kind::f16 {{.*}}, 0x8100490,
// TF32: tcgen05.mma.cta_group::1.kind::tf32 {{.*}}, 0x8100910,
// E4M3: tcgen05.mma.cta_group::1.kind::f8f6f4 {{.*}}, 0x8100010,
// E5M2: tcgen05.mma.cta_group::1.kind::f8f6f4 {{.*}}, 0x8100490,
// I8: tcgen05.mma.cta_group::1.kind::i8 {{.*}}, 0x81004A0,
// ALL: tcgen05.commit
// ALL: mbarrier.try_wait
// ALL: tcgen05.fence::after_thread_sync
// ALL: tcgen05.ld.sync.aligned.32x32b
// ALL: tcgen05.wait::ld
// ALL: tcgen05.dealloc.cta_group::1{{.*}}, 64;

// NO-I8-NOT: tcgen05
// NO-I8: mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32
// NO-I8-NOT: tcgen05

// RUN: sed 's/IN/f16/g; s/OUT/f32/g' %s | warploom compile - --target sm_100 --num-ctas 2 | FileCheck %s --check-prefix=PAIR
// RUN: sed 's/IN/f16/g; s/OUT/f32/g' %s | warploom compile - --target sm_110 --num-ctas 2 | FileCheck %s --check-prefix=PAIR
// PAIR: tcgen05.alloc.cta_group::2{{.*}}, 32;
// PAIR: barrier.cluster.wait
// PAIR: tcgen05.mma.cta_group::2.kind::f16 {{.*}}, 0x8100010,
// PAIR: tcgen05.commit.cta_group::2{{.*}}.multicast::cluster
// PAIR: barrier.cluster.wait
// PAIR: tcgen05.dealloc.cta_group::2

tt.func public @dot(%a_base: !tt.ptr<IN>, %b_base: !tt.ptr<IN>, %d_base: !tt.ptr<OUT>) {
  %a_flat = tt.make_range {start = 0 : i32, end = 4096 : i32} : tensor<4096xi32>
  %a_at = tt.reshape %a_flat : tensor<4096xi32> -> tensor<128x32xi32>
  %a_bases = tt.splat %a_base : !tt.ptr<IN> -> tensor<128x32x!tt.ptr<IN>>
  %a_ptrs = tt.addptr %a_bases, %a_at : tensor<128x32x!tt.ptr<IN>>, tensor<128x32xi32>
  %a = tt.load %a_ptrs : tensor<128x32x!tt.ptr<IN>>
  %b_flat = tt.make_range {start = 0 : i32, end = 2048 : i32} : tensor<2048xi32>
  %b_t = tt.reshape %b_flat : tensor<2048xi32> -> tensor<64x32xi32>
  %b_at = tt.trans %b_t {order = array<i32: 1, 0>} : tensor<64x32xi32> -> tensor<32x64xi32>
  %b_bases = tt.splat %b_base : !tt.ptr<IN> -> tensor<32x64x!tt.ptr<IN>>
  %b_ptrs = tt.addptr %b_bases, %b_at : tensor<32x64x!tt.ptr<IN>>, tensor<32x64xi32>
  %b = tt.load %b_ptrs : tensor<32x64x!tt.ptr<IN>>
  %d_flat = tt.make_range {start = 0 : i32, end = 8192 : i32} : tensor<8192xi32>
  %d_at = tt.reshape %d_flat : tensor<8192xi32> -> tensor<128x64xi32>
  %d_bases = tt.splat %d_base : !tt.ptr<OUT> -> tensor<128x64x!tt.ptr<OUT>>
  %d_ptrs = tt.addptr %d_bases, %d_at : tensor<128x64x!tt.ptr<OUT>>, tensor<128x64xi32>
  %c = tt.load %d_ptrs : tensor<128x64x!tt.ptr<OUT>>
  %d = tt.dot %a, %b, %c, inputPrecision = tf32 : tensor<128x32xIN> * tensor<32x64xIN> -> tensor<128x64xOUT>
  tt.store %d_ptrs, %d : tensor<128x64x!tt.ptr<OUT>>
  tt.return
}
