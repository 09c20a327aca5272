// An access is as wide as the alignment of its pointers and the runs of its mask allow.

// RUN: warploom compile %s | FileCheck %s --check-prefix=SIXTEEN
// RUN: sed '/%%data:/s/= 16/= 8/' %s | warploom compile - | FileCheck %s --check-prefix=EIGHT
// RUN: sed '/%%count:/s/= 16/= 2/' %s | warploom compile - | FileCheck %s --check-prefix=FOUR
// RUN: sed '/%%count:/s/= 16/= 1/' %s | warploom compile - | FileCheck %s --check-prefix=TWO

// SIXTEEN: ld.global.v4.b32
// SIXTEEN: st.global.v4.b32
// EIGHT: ld.global.v2.b32
// EIGHT: st.global.v2.b32
// FOUR: ld.global.b32
// FOUR: st.global.b32
// TWO: ld.global.u16
// TWO: st.global.u16
tt.func public @double(
    %data: !tt.ptr<f16> {tt.divisibility = 16 : i32},
    %count: i32 {tt.divisibility = 16 : i32}) {
  %range = tt.make_range {start = 0 : i32, end = 1024 : i32} : tensor<1024xi32>
  %data_bases = tt.splat %data : !tt.ptr<f16> -> tensor<1024x!tt.ptr<f16>>
  %data_ptrs = tt.addptr %data_bases, %range : tensor<1024x!tt.ptr<f16>>, tensor<1024xi32>
  %counts = tt.splat %count : i32 -> tensor<1024xi32>
  %mask = arith.cmpi slt, %range, %counts : tensor<1024xi32>
  %x = tt.load %data_ptrs, %mask : tensor<1024x!tt.ptr<f16>>
  %y = arith.addf %x, %x : tensor<1024xf16>
  tt.store %data_ptrs, %y, %mask : tensor<1024x!tt.ptr<f16>>
  tt.return
}
