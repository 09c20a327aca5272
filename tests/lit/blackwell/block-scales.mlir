// MX by MX applies its scales in hardware. The descriptors are those of Triton 3.6.0's PTX for this tile.
// RUN: sed 's/LHS/e4m3/; s/RHS/e4m3/; s/TA/f8E4M3FN/g; s/TB/f8E4M3FN/g; s/KA/128/g; s/KB/128/g' %s \
// RUN:   | warploom compile - --target sm_100 | FileCheck %s --check-prefixes=FP8
// RUN: sed 's/LHS/e4m3/; s/RHS/e4m3/; s/TA/f8E4M3FN/g; s/TB/f8E4M3FN/g; s/KA/128/g; s/KB/128/g' %s \
// RUN:   | warploom compile - --target sm_103 | FileCheck %s --check-prefixes=FP8
// RUN: sed 's/LHS/e5m2/; s/RHS/e2m1/; s/TA/f8E5M2/g; s/TB/i8/g; s/KA/128/g; s/KB/64/g' %s \
// RUN:   | warploom compile - --target sm_100 | FileCheck %s --check-prefixes=MIXED
// RUN: sed 's/LHS/e5m2/; s/RHS/e2m1/; s/TA/f8E5M2/g; s/TB/i8/g; s/KA/128/g; s/KB/64/g' %s \
// RUN:   | warploom compile - --target sm_103 | FileCheck %s --check-prefixes=MIXED
// RUN: sed 's/LHS/e2m1/; s/RHS/e2m1/; s/TA/i8/g; s/TB/i8/g; s/KA/64/g; s/KB/64/g' %s \
// RUN:   | warploom compile - --target sm_100 | FileCheck %s --check-prefixes=FP4
// RUN: sed 's/LHS/e2m1/; s/RHS/e2m1/; s/TA/i8/g; s/TB/i8/g; s/KA/64/g; s/KB/64/g' %s \
// RUN:   | warploom compile - --target sm_103 | FileCheck %s --check-prefixes=FP4

// FP8: tcgen05.mma.cta_group::1.kind::mxf8f6f4.block_scale.scale_vec::1X {{.*}}, 0x8A00000,
// FP8: tcgen05.mma.cta_group::1.kind::mxf8f6f4.block_scale.scale_vec::1X {{.*}}, 0x28A00010,
// FP8: tcgen05.mma.cta_group::1.kind::mxf8f6f4.block_scale.scale_vec::1X {{.*}}, 0x48A00020,
// FP8: tcgen05.mma.cta_group::1.kind::mxf8f6f4.block_scale.scale_vec::1X {{.*}}, 0x68A00030,
// FP8-NOT: tcgen05.mma

// MIXED: tcgen05.mma.cta_group::1.kind::mxf8f6f4.block_scale.scale_vec::1X {{.*}}, 0x8A01480,
// MIXED: tcgen05.mma.cta_group::1.kind::mxf8f6f4.block_scale.scale_vec::1X {{.*}}, 0x28A01490,
// MIXED: tcgen05.mma.cta_group::1.kind::mxf8f6f4.block_scale.scale_vec::1X {{.*}}, 0x48A014A0,
// MIXED: tcgen05.mma.cta_group::1.kind::mxf8f6f4.block_scale.scale_vec::1X {{.*}}, 0x68A014B0,
// MIXED-NOT: tcgen05.mma

// FP4: tcgen05.mma.cta_group::1.kind::mxf4.block_scale.scale_vec::2X {{.*}}, 0x8A00480,
// FP4: tcgen05.mma.cta_group::1.kind::mxf4.block_scale.scale_vec::2X {{.*}}, 0x48A004A0,
// FP4-NOT: tcgen05.mma

// On consumer Blackwell, `mma.sync` does. The last numbers of each operand are the byte and the lanes that have its scale.
// RUN: sed 's/LHS/e5m2/; s/RHS/e2m1/; s/TA/f8E5M2/g; s/TB/i8/g; s/KA/128/g; s/KB/64/g' %s \
// RUN:   | warploom compile - --target sm_120 | FileCheck %s --check-prefixes=SYNC-MIXED
// RUN: sed 's/LHS/e2m1/; s/RHS/e2m1/; s/TA/i8/g; s/TB/i8/g; s/KA/64/g; s/KB/64/g' %s \
// RUN:   | warploom compile - --target sm_121 | FileCheck %s --check-prefixes=SYNC-FP4
// SYNC-MIXED: mma.sync.aligned.m16n8k32.row.col.kind::mxf8f6f4.block_scale.scale_vec::1X.f32.e5m2.e2m1.f32.ue8m0 {{.*}} {3, 1}, {{.*}} {3, 3};
// SYNC-FP4: mma.sync.aligned.m16n8k64.row.col.kind::mxf4.block_scale.scale_vec::2X.f32.e2m1.e2m1.f32.ue8m0 {{.*}} {2, 1}, {{.*}} {2, 3};

tt.func public @scaled(%a_base: !tt.ptr<TA>, %b_base: !tt.ptr<TB>, %s_base: !tt.ptr<i8>, %d_base: !tt.ptr<f32>) {
  %a_k = tt.make_range {start = 0 : i32, end = KA : i32} : tensor<KAxi32>
  %a_line = tt.expand_dims %a_k {axis = 0 : i32} : tensor<KAxi32> -> tensor<1xKAxi32>
  %a_at = tt.broadcast %a_line : tensor<1xKAxi32> -> tensor<128xKAxi32>
  %a_bases = tt.splat %a_base : !tt.ptr<TA> -> tensor<128xKAx!tt.ptr<TA>>
  %a_ptrs = tt.addptr %a_bases, %a_at : tensor<128xKAx!tt.ptr<TA>>, tensor<128xKAxi32>
  %a = tt.load %a_ptrs : tensor<128xKAx!tt.ptr<TA>>
  %b_k = tt.make_range {start = 0 : i32, end = KB : i32} : tensor<KBxi32>
  %b_line = tt.expand_dims %b_k {axis = 1 : i32} : tensor<KBxi32> -> tensor<KBx1xi32>
  %b_at = tt.broadcast %b_line : tensor<KBx1xi32> -> tensor<KBx128xi32>
  %b_bases = tt.splat %b_base : !tt.ptr<TB> -> tensor<KBx128x!tt.ptr<TB>>
  %b_ptrs = tt.addptr %b_bases, %b_at : tensor<KBx128x!tt.ptr<TB>>, tensor<KBx128xi32>
  %b = tt.load %b_ptrs : tensor<KBx128x!tt.ptr<TB>>
  %s_flat = tt.make_range {start = 0 : i32, end = 512 : i32} : tensor<512xi32>
  %s_at = tt.reshape %s_flat : tensor<512xi32> -> tensor<128x4xi32>
  %s_bases = tt.splat %s_base : !tt.ptr<i8> -> tensor<128x4x!tt.ptr<i8>>
  %s_ptrs = tt.addptr %s_bases, %s_at : tensor<128x4x!tt.ptr<i8>>, tensor<128x4xi32>
  %s = tt.load %s_ptrs : tensor<128x4x!tt.ptr<i8>>
  %d_flat = tt.make_range {start = 0 : i32, end = 16384 : i32} : tensor<16384xi32>
  %d_at = tt.reshape %d_flat : tensor<16384xi32> -> tensor<128x128xi32>
  %d_bases = tt.splat %d_base : !tt.ptr<f32> -> tensor<128x128x!tt.ptr<f32>>
  %d_ptrs = tt.addptr %d_bases, %d_at : tensor<128x128x!tt.ptr<f32>>, tensor<128x128xi32>
  %c = arith.constant dense<0.0> : tensor<128x128xf32>
  %d = tt.dot_scaled %a scale %s, %b scale %s, %c lhs = LHS rhs = RHS {fastMath = false}
      : tensor<128xKAxTA>, tensor<128x4xi8> * tensor<KBx128xTB>, tensor<128x4xi8> -> tensor<128x128xf32>
  tt.store %d_ptrs, %d : tensor<128x128x!tt.ptr<f32>>
  tt.return
}
