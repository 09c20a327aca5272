// With one warp, the accumulator and the invariant operand alone take 192 registers. The operand waits in a buffer,
// the second read of the tile comes behind the dots, and the copy into the only slot behind that.
// RUN: warploom-opt %s -warploom-compile='target=sm_90 num-warps=1 num-stages=2' | FileCheck %s --check-prefix=CROWDED
// CROWDED: ttg.local_alloc {{.*}}memdesc<1x
// CROWDED-NEXT: arith.constant 0
// CROWDED-NEXT: %[[PARKED:.*]] = ttg.memdesc_index
// CROWDED: scf.for
// CROWDED: ttg.local_load %[[PARKED]]
// CROWDED-NEXT: tt.dot
// CROWDED-NEXT: ttg.local_load %[[PARKED]]
// CROWDED-NEXT: tt.dot
// CROWDED-NEXT: ttg.local_load {{.*}} -> tensor<64x64xf16, #mma>
// CROWDED-NEXT: gpu.barrier
// CROWDED-NEXT: ttg.async_copy_global_to_local

// With two, all is read first, and the copy runs beside the dots.
// RUN: warploom-opt %s -warploom-compile='target=sm_90 num-warps=2 num-stages=2' | FileCheck %s --check-prefix=ROOMY
// ROOMY: scf.for
// ROOMY-COUNT-2: ttg.local_load
// ROOMY: ttg.async_copy_global_to_local
// ROOMY-NOT: ttg.local_load
// ROOMY-COUNT-2: tt.dot
tt.func public @k(%a: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %b: !tt.ptr<f16> {tt.divisibility = 16 : i32},
                  %c: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %n: i32) {
  %c0 = arith.constant 0 : i32
  %step = arith.constant 4096 : i32
  %zero = arith.constant dense<0.0> : tensor<64x64xf32>
  %range = tt.make_range {start = 0 : i32, end = 4096 : i32} : tensor<4096xi32>
  %rows = tt.reshape %range : tensor<4096xi32> -> tensor<64x64xi32>
  %as = tt.splat %a : !tt.ptr<f16> -> tensor<64x64x!tt.ptr<f16>>
  %a_at = tt.addptr %as, %rows : tensor<64x64x!tt.ptr<f16>>, tensor<64x64xi32>
  %left = tt.load %a_at : tensor<64x64x!tt.ptr<f16>>
  %sum = scf.for %i = %c0 to %n step %step iter_args(%acc = %zero) -> tensor<64x64xf32> : i32 {
    %moved = tt.addptr %b, %i : !tt.ptr<f16>, i32
    %bs = tt.splat %moved : !tt.ptr<f16> -> tensor<64x64x!tt.ptr<f16>>
    %b_at = tt.addptr %bs, %rows : tensor<64x64x!tt.ptr<f16>>, tensor<64x64xi32>
    %tile = tt.load %b_at : tensor<64x64x!tt.ptr<f16>>
    %first = tt.dot %left, %tile, %acc : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
    %second = tt.dot %left, %tile, %zero : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
    %wide = arith.extf %tile : tensor<64x64xf16> to tensor<64x64xf32>
    %scaled = arith.mulf %second, %wide : tensor<64x64xf32>
    %next = arith.addf %first, %scaled : tensor<64x64xf32>
    scf.yield %next : tensor<64x64xf32>
  }
  %cs = tt.splat %c : !tt.ptr<f32> -> tensor<64x64x!tt.ptr<f32>>
  %c_at = tt.addptr %cs, %rows : tensor<64x64x!tt.ptr<f32>>, tensor<64x64xi32>
  tt.store %c_at, %sum : tensor<64x64x!tt.ptr<f32>>
  tt.return
}
