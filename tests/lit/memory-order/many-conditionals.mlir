// A barrier in a conditional settles nothing for the path around it. Of 160 such stores, the 130th has one before its conditional.
// RUN: awk '/^  scf.if/ { for (i = 1; i < 160; i++) print } 1' %s | warploom-opt -warploom-place-barriers | FileCheck %s
// CHECK-COUNT-129: scf.if
// CHECK: tt.store
// CHECK-NEXT: }
// CHECK-NEXT: gpu.barrier
// CHECK-NEXT: scf.if
// CHECK-NEXT: tt.store

#blocked = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "cuda:90", "ttg.threads-per-warp" = 32 : i32} {
tt.func public @k(%at: tensor<256x!tt.ptr<i32>, #blocked>, %values: tensor<256xi32, #blocked>, %is_wanted: i1) {
  scf.if %is_wanted { tt.store %at, %values : tensor<256x!tt.ptr<i32>, #blocked> }
  tt.return
}
}
