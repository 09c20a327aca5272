// The schedule of each kind of loop, on corpus kernels.

// wgmma holds a slot for each stage, and one iteration's dot runs into the next.
// RUN: warploom-opt %S/../../corpus/ttir/matmul_bf16_wide.ttir -warploom-compile='target=sm_90 num-warps=8 num-stages=4 specialize=false' | FileCheck %s --check-prefix=WGMMA
// WGMMA: ttg.shared = 196608
// WGMMA: ttg.local_alloc {{.*}}<4x128x64xbf16
// WGMMA: ttg.local_alloc {{.*}}<4x64x256xbf16
// WGMMA-COUNT-3: ttg.async_commit_group
// WGMMA: scf.for
// WGMMA-NEXT: ttg.async_wait {num = 2 : i32}
// WGMMA: ttng.fence_async_shared
// WGMMA-NEXT: gpu.barrier
// WGMMA-NEXT: ttng.warp_group_dot {{.*}}isAsync = true
// WGMMA-NEXT: ttng.warp_group_dot_wait {{.*}}{pendings = 1 : i32}
// WGMMA: gpu.barrier
// WGMMA-NEXT: ttg.async_copy_global_to_local
// WGMMA-NOT: gpu.barrier
// WGMMA: scf.yield
// WGMMA: ttng.warp_group_dot_wait {{.*}}{pendings = 0 : i32}
// WGMMA-NEXT: ttg.async_wait {num = 0 : i32}

// mma.sync holds one slot fewer, and reads it straight into the operands' layouts.
// RUN: warploom-opt %S/../../corpus/ttir/matmul_f16_nn.ttir -warploom-compile='target=sm_80 num-stages=3' | FileCheck %s --check-prefix=MMA
// MMA: ttg.shared = 65536
// MMA: scf.for
// MMA: ttg.local_load {{.*}}#ttg.dot_op<{opIdx = 0
// MMA: ttg.local_load {{.*}}#ttg.dot_op<{opIdx = 1
// MMA-NEXT: tt.dot
// MMA: gpu.barrier
// MMA-NEXT: ttg.async_copy_global_to_local

// One stage is no pipeline.
// RUN: warploom-opt %S/../../corpus/ttir/matmul_f16_nn.ttir -warploom-compile='target=sm_90 num-stages=1' | FileCheck %s --check-prefix=PLAIN
// PLAIN-NOT: ttg.async_
// PLAIN: scf.for
// PLAIN: ttg.async_wait {{.*}}num = 0
// PLAIN-NOT: ttg.async_
// PLAIN: ttng.warp_group_dot
// PLAIN-NOT: ttg.async_

// A result that is needed within the iteration is waited for there, after the next copies have started.
// The scalar scale is loaded an iteration ahead.
// RUN: warploom-opt %S/../../corpus/ttir/block_fp8.ttir -warploom-compile='target=sm_90 specialize=false' | FileCheck %s --check-prefix=SCALED
// SCALED: tt.load {{.*}} : !tt.ptr<f32>
// SCALED: scf.for
// SCALED: ttng.warp_group_dot {{.*}}isAsync = true
// SCALED: tt.load {{.*}} : !tt.ptr<f32>
// SCALED: ttg.async_commit_group
// SCALED: ttng.warp_group_dot_wait {{.*}}{pendings = 0 : i32}
// SCALED-NEXT: arith.mulf

// Descriptors go through TMA, and the store's buffer outlives the tile.
// RUN: warploom-opt %S/../../corpus/ttir/persistent_bf16.ttir -warploom-compile='target=sm_90 num-warps=8 specialize=false' | FileCheck %s --check-prefix=TMA
// TMA: ttg.local_alloc {{.*}}<1x128x256xbf16
// TMA: scf.for
// TMA-COUNT-3: ttng.init_barrier
// TMA: scf.for
// TMA: ttng.wait_barrier
// TMA: ttng.warp_group_dot
// TMA: ttng.barrier_expect %{{.*}}, 49152,
// TMA-COUNT-2: ttng.async_tma_copy_global_to_local
// TMA: scf.yield
// TMA: ttng.async_tma_store_wait
// TMA: ttg.local_store
// TMA: ttng.async_tma_copy_local_to_global

// RUN: warploom compile %S/../../corpus/ttir/matmul_f16_odd.ttir --remarks -o %t.ptx 2>&1 | FileCheck %s --check-prefix=ODD
// ODD: remark: this load is not pipelined: fewer than 4 bytes at a time are known to be consecutive

// RUN: not warploom compile %S/../../corpus/ttir/matmul_bf16_wide.ttir --target sm_89 --num-warps 8 --num-stages 5 2>&1 | FileCheck %s --check-prefix=FULL
// FULL: error: the kernel needs 196608 bytes of shared memory, but sm_89 has 101376; it fits with 3 stages
// FULL: note: 131072 bytes: 4 buffers of 32768 for this load
// FULL: note: 65536 bytes: 4 buffers of 16384 for this load

// RUN: warploom compile %S/../../corpus/ttir/matmul_e5m2_nn.ttir --no-specialize --remarks -o %t.ptx 2>&1 | FileCheck %s --check-prefix=ACROSS
// ACROSS-NOT: warning
// ACROSS: remark: tensor cores cannot transpose this type
// ACROSS-NOT: remark

// Without asynchronous copies, both operands of an FMA dot still come from shared memory behind one barrier.
// RUN: warploom-opt %S/../../corpus/ttir/matmul_f64.ttir -warploom-compile=target=sm_75 | FileCheck %s --check-prefix=FMA
// FMA: scf.for
// FMA-COUNT-2: ttg.local_alloc
// FMA: gpu.barrier
// FMA-NEXT: ttg.local_load
// FMA-NEXT: ttg.local_load
// FMA-NEXT: tt.dot
