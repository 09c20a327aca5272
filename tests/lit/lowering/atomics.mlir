// RUN: warploom compile %s --target sm_80 | FileCheck %s --check-prefix=LOOP
// RUN: warploom compile %s --target sm_90 | FileCheck %s --check-prefix=VECTOR

// LOOP: ld.volatile.global.u16
// LOOP: fma.rn.bf16
// LOOP: atom.relaxed.gpu.global.cas.b16
// LOOP: bra
// VECTOR: red.relaxed.gpu.global.add.noftz.v4.bf16x2
tt.func public @count(%data: !tt.ptr<bf16> {tt.divisibility = 16 : i32}) {
  %range = tt.make_range {start = 0 : i32, end = 1024 : i32} : tensor<1024xi32>
  %data_bases = tt.splat %data : !tt.ptr<bf16> -> tensor<1024x!tt.ptr<bf16>>
  %data_ptrs = tt.addptr %data_bases, %range : tensor<1024x!tt.ptr<bf16>>, tensor<1024xi32>
  %one = arith.constant dense<1.0> : tensor<1024xbf16>
  %old = tt.atomic_rmw fadd, relaxed, gpu, %data_ptrs, %one
      : (tensor<1024x!tt.ptr<bf16>>, tensor<1024xbf16>) -> tensor<1024xbf16>
  tt.return
}
