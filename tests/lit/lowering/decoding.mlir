// RUN: warploom compile %S/../../corpus/ttir/int4_decode.ttir --target sm_90 --num-warps 4 --num-stages 3 | sed '/[.]loc /d' | FileCheck %s

// The packed bytes are read in vectors, and each half of K is decoded while the other is multiplied.
// CHECK-COUNT-8: ld.shared.v4.b32
// CHECK-NOT: ld.shared
// CHECK: wgmma.wait_group.sync.aligned 1;
// CHECK-NEXT: prmt.b32
// CHECK-NEXT: lop3.b32 {{.*}}, 0xF0000F, 0x54006400, 106;
// CHECK-NOT: cvt.rn
// CHECK-COUNT-4: wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16
// CHECK-NEXT: wgmma.commit_group
// CHECK-NEXT: wgmma.wait_group.sync.aligned 1;
// CHECK-NEXT: prmt.b32
// CHECK-COUNT-4: wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16
// CHECK-NEXT: wgmma.commit_group
// CHECK-NOT: wgmma.mma_async
// CHECK: wgmma.wait_group.sync.aligned 0;

// With stages to spare, the last half runs on into the next iteration.
// RUN: warploom compile %S/../../corpus/ttir/int4_prefill.ttir --target sm_90 --num-stages 6 | FileCheck %s --check-prefix=DEEP
// DEEP-COUNT-8: wgmma.mma_async.sync.aligned.m64n128k16
// DEEP-NOT: wgmma.wait_group.sync.aligned 0;
// DEEP: wgmma.wait_group.sync.aligned 1;
// DEEP: bra
// DEEP: wgmma.wait_group.sync.aligned 0;
