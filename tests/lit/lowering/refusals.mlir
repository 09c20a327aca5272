// RUN: sed -n '/^tt.func public @parameter/,/^}/p' %s > %t
// RUN: not warploom compile %t --target sm_80 2>&1 | FileCheck %s --check-prefix=PARAMETER
// RUN: not warploom compile %t --target sm_90 2>&1 | FileCheck %s --check-prefix=PARAMETER
// PARAMETER: :1:{{[0-9]+}}: error: {{.*}}cannot be a parameter; pass the base pointer, and make it in the kernel
tt.func public @parameter(%block: !tt.ptr<tensor<64xf16>>) {
  %tile = arith.constant dense<1.0> : tensor<64xf16>
  tt.store %block, %tile : !tt.ptr<tensor<64xf16>>
  tt.return
}

// RUN: sed -n '/^tt.func public @flag/,/^}/p' %s | not warploom compile - 2>&1 | FileCheck %s --check-prefix=FLAG
// FLAG: :2:{{[0-9]+}}: error: unsupported op: 'tt.atomic_rmw' on i1 cannot be lowered to PTX for sm_90
tt.func public @flag(%flag: !tt.ptr<i1>, %value: i1) {
  %old = tt.atomic_rmw or, relaxed, gpu, %flag, %value : (!tt.ptr<i1>, i1) -> i1
  tt.return
}
