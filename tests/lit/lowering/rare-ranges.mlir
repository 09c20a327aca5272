// RUN: warploom compile %s --target sm_90 --num-warps 1 | FileCheck %s

// The four elements of a thread share one branch around the reduction of large angles, and each has one more inside.
// The sine and the cosine share all of them.
// CHECK-NOT: mul.hi
// CHECK: bra [[USUAL:\$L[0-9]+]];
// CHECK: bra
// CHECK: bra
// CHECK: bra
// CHECK: bra
// CHECK: mul.hi
// CHECK: [[USUAL]]:
// CHECK-NOT: mul.hi
// CHECK-NOT: bra
tt.func public @rotate(%angles: !tt.ptr<f32> {tt.divisibility = 16 : i32}) {
  %range = tt.make_range {start = 0 : i32, end = 128 : i32} : tensor<128xi32>
  %bases = tt.splat %angles : !tt.ptr<f32> -> tensor<128x!tt.ptr<f32>>
  %at = tt.addptr %bases, %range : tensor<128x!tt.ptr<f32>>, tensor<128xi32>
  %angle = tt.load %at : tensor<128x!tt.ptr<f32>>
  %sine = math.sin %angle : tensor<128xf32>
  %cosine = math.cos %angle : tensor<128xf32>
  %sum = arith.addf %sine, %cosine : tensor<128xf32>
  tt.store %at, %sum : tensor<128x!tt.ptr<f32>>
  tt.return
}
