// RUN: warploom-opt %s -warploom-split-descriptor-params | FileCheck %s
// RUN: warploom compile %s --target sm_90 | FileCheck %s --check-prefix=HOPPER
// RUN: warploom compile %s --target sm_80 | FileCheck %s --check-prefix=AMPERE

// The parts stand where the descriptor stood, and other parameters keep their hints.
// CHECK: @copy(%arg0: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %arg1: i64, %arg2: i64, %arg3: i64, %arg4: i64, %arg5: i1, %arg6: i32 {tt.divisibility = 8 : i32}, %arg7: !tt.ptr<f16>
// CHECK: tt.make_tensor_descriptor %arg0, {{.*}} {warploom.nan_param = 5 : i32}

// Nothing is known of the length of the rows that are stored, so threads stand by to do the store.
// HOPPER: cp.async.bulk.tensor.2d.shared::cluster.global
// HOPPER: cp.async.bulk.tensor.2d.global.shared::cta
// HOPPER: st.global.u16
// AMPERE: ld.global
// AMPERE: st.global
tt.func public @copy(%from: !tt.tensordesc<tensor<16x64xf16>>, %at: i32 {tt.divisibility = 8 : i32}, %to: !tt.tensordesc<tensor<16x64xf16>>) {
  %tile = tt.descriptor_load %from[%at, %at] : !tt.tensordesc<tensor<16x64xf16>> -> tensor<16x64xf16>
  tt.descriptor_store %to[%at, %at], %tile : !tt.tensordesc<tensor<16x64xf16>>, tensor<16x64xf16>
  tt.return
}
