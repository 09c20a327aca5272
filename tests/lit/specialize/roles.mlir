// RUN: warploom-opt %S/../../corpus/ttir/persistent_bf16.ttir -warploom-compile='num-warps=8 dependent-launch=true' | FileCheck %s --check-prefix=GIVEN
// GIVEN: ttg.local_alloc {{.*}}<3x128x64xbf16
// GIVEN: ttg.local_alloc {{.*}}<3x256x64xbf16
// GIVEN-COUNT-3: ttng.init_barrier %{{.*}}, 1
// GIVEN-COUNT-3: ttng.init_barrier %{{.*}}, 8
// GIVEN: gpu.barrier
// GIVEN-NEXT: "wl.specialize"
// The consumers pass no barrier between two dots.
// GIVEN: tt.grid_dependency_wait
// GIVEN-NEXT: tt.grid_dependency_launch_dependents
// GIVEN: scf.for
// GIVEN: scf.for
// GIVEN-NOT: gpu.barrier
// GIVEN: ttng.wait_barrier
// GIVEN-NOT: gpu.barrier
// GIVEN: ttng.warp_group_dot_wait {{.*}}pendings = 1
// GIVEN-NOT: gpu.barrier
// GIVEN: wl.release
// GIVEN: ttng.warp_group_dot_wait {{.*}}pendings = 0
// GIVEN: wl.release
// GIVEN: ttng.async_tma_copy_local_to_global
// The producer has the same two loops, and no dot.
// GIVEN: }, {
// GIVEN: tt.grid_dependency_wait
// GIVEN-NEXT: tt.grid_dependency_launch_dependents
// GIVEN: scf.for
// GIVEN: scf.for
// GIVEN: ttng.wait_barrier
// GIVEN: ttng.barrier_expect %{{.*}}, 49152
// GIVEN-COUNT-2: ttng.async_tma_copy_global_to_local
// GIVEN-NOT: warp_group_dot

// RUN: warploom compile %S/../../corpus/ttir/matmul_bf16_wide.ttir --num-warps 8 | FileCheck %s --check-prefix=RAISED
// RAISED: .reqntid 384
// RAISED-NEXT: .maxnreg 168
// RAISED: %nsmid
// RAISED: setmaxnreg.dec.sync.aligned.u32 40
// RAISED-COUNT-2: cp.async.bulk.tensor.2d.shared::cluster.global
// RAISED: setmaxnreg.inc.sync.aligned.u32 232
// RAISED: cp.async.bulk.wait_group.read 0
// RAISED: stmatrix
// RAISED: cp.async.bulk.tensor.2d.global.shared::cta

// RUN: warploom compile %S/../../corpus/ttir/matmul_bf16_wide.ttir --num-warps 8 --no-specialize | FileCheck %s --check-prefix=PLAIN
// PLAIN: .reqntid 256
// PLAIN-NOT: cp.async.bulk

// RUN: warploom compile %S/../../corpus/ttir/persistent_bf16.ttir --num-warps 4 --num-ctas 2 | FileCheck %s --check-prefix=PAIR
// PAIR: barrier.cluster.wait
// PAIR: multicast::cluster
// PAIR: mbarrier.arrive.shared::cluster
// The thread blocks meet once for each tile, since one's store may overlap the other's last one.
// PAIR-NOT: barrier.cluster
// PAIR: wgmma.wait_group.sync.aligned 0
// PAIR: barrier.cluster.arrive
// PAIR: cp.async.bulk.tensor.2d.global
// PAIR-NOT: barrier.cluster

// RUN: warploom compile %S/../../corpus/ttir/matmul_f16_odd.ttir --remarks -o %t.ptx 2>&1 | FileCheck %s --check-prefix=ODD
// ODD: remark: no producer warp loads this: 16 bytes at a time are not known to be consecutive

// RUN: sed 's/ scf.yield/ gpu.barrier\n scf.yield/' %S/../../corpus/ttir/persistent_bf16.ttir > %t.ttir
// RUN: warploom compile %t.ttir --num-warps 8 --remarks -o %t.ptx 2>&1 | FileCheck %s --check-prefix=ORDERED
// ORDERED: remark: no producer warp loads this: the kernel synchronises

// RUN: sed 's/tt.get_program_id x : i32/tt.elementwise_inline_asm "mov.u32 $0, %%ctaid.x;" {constraints = "=r", packed_element = 1 : i32, pure = true} -> i32/' %S/../../corpus/ttir/matmul_bf16_wide.ttir > %t.ttir
// RUN: warploom compile %t.ttir --num-warps 8 --remarks -o %t.ptx 2>&1 | FileCheck %s --check-prefix=ASSEMBLY
// ASSEMBLY: remark: no producer warp loads this: the assembly asks for the size or the number
