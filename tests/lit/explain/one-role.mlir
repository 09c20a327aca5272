// RUN: warploom explain %s --lower-only | FileCheck %s

// A pipeline that was written by hand. The prologue copies two tiles, so trip i copies that of trip i+2, and with one
// group pending it waits for its own. The scale is loaded a trip ahead.

// CHECK:      by_hand for sm_80: 4 warps, scheduled by hand
// CHECK:      Schedule: 1 pipelined loop; not persistent
// CHECK-NEXT:   trip i of the loop
// CHECK-NEXT:   `%arg0` has 3 slots of 128 f32, 1536 bytes in all
// CHECK-NEXT:   one role, 4 warps
// CHECK-NEXT:   ---
// CHECK-NEXT:   wait for the copies{{$}}
// CHECK:        read `%arg0` into registers{{$}}
// CHECK-NEXT:   arithmetic: 3 ops on 128 (exp2)
// CHECK-NEXT:   on some trips:
// CHECK-NEXT:     store to `%arg2`
// CHECK:        load 128 f32 from `%arg1` into registers for trip i+1
// CHECK:        copy `%arg0` by cp.async for trip i+2
// CHECK:      Candidate schedules: none was weighed

// With two groups pending, it has only waited for the tile of the trip before.
// RUN: sed 's/num = 1/num = 2/' %s | warploom explain - --lower-only | FileCheck %s --check-prefix=EARLY
// EARLY: wait for the copies of trip i-1

// RUN: not warploom explain %s --lower-only --num-stages 2 2>&1 | FileCheck %s --check-prefix=FLAG
// FLAG: '--lower-only' cannot be used with '--num-stages <N>'
// RUN: not warploom explain %S/../../corpus/ttir/rms_norm.ttir --lower-only 2>&1 | FileCheck %s --check-prefix=TTIR
// TTIR: rms_norm.ttir:{{.*}} error: {{.*}} needs TTGIR

#blocked = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#shared = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
!ring = !ttg.memdesc<3x128xf32, #shared, #ttg.shared_memory, mutable>
!slot = !ttg.memdesc<128xf32, #shared, #ttg.shared_memory, mutable>
!floats = tensor<128xf32, #blocked>
!pointers = tensor<128x!tt.ptr<f32>, #blocked>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "cuda:80", "ttg.threads-per-warp" = 32 : i32} {
  tt.func public @by_hand(%x: !tt.ptr<f32>, %scales: !tt.ptr<f32>, %out: !tt.ptr<f32>, %n: i32) {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %c2 = arith.constant 2 : i32
    %c3 = arith.constant 3 : i32
    %zeros = arith.constant dense<0.0> : !floats
    %xs = tt.splat %x : !tt.ptr<f32> -> !pointers
    %scales_at = tt.splat %scales : !tt.ptr<f32> -> !pointers
    %outs = tt.splat %out : !tt.ptr<f32> -> !pointers
    %ring = ttg.local_alloc : () -> !ring
    %slot0 = ttg.memdesc_index %ring[%c0] : !ring -> !slot
    %copy0 = ttg.async_copy_global_to_local %xs, %slot0 : !pointers -> !slot
    %group0 = ttg.async_commit_group tokens %copy0
    %slot1 = ttg.memdesc_index %ring[%c1] : !ring -> !slot
    %copy1 = ttg.async_copy_global_to_local %xs, %slot1 : !pointers -> !slot
    %group1 = ttg.async_commit_group tokens %copy1
    %first_scale = tt.load %scales_at : !pointers
    %results:2 = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %zeros, %scale = %first_scale) -> (!floats, !floats) : i32 {
      %arrived = ttg.async_wait {num = 1 : i32}
      %index = arith.remui %i, %c3 : i32
      %slot = ttg.memdesc_index %ring[%index] : !ring -> !slot
      %tile = ttg.local_load %slot token %arrived : !slot -> !floats
      %scaled = arith.mulf %tile, %scale : !floats
      %power = math.exp2 %scaled : !floats
      %next_sum = arith.addf %sum, %power : !floats
      %is_third = arith.cmpi eq, %index, %c2 : i32
      scf.if %is_third {
        tt.store %outs, %next_sum : !pointers
      }
      %next_scale = tt.load %scales_at : !pointers
      %ahead = arith.addi %i, %c2 : i32
      %index_ahead = arith.remui %ahead, %c3 : i32
      %slot_ahead = ttg.memdesc_index %ring[%index_ahead] : !ring -> !slot
      %copy = ttg.async_copy_global_to_local %xs, %slot_ahead : !pointers -> !slot
      %group = ttg.async_commit_group tokens %copy
      scf.yield %next_sum, %next_scale : !floats, !floats
    }
    %drained = ttg.async_wait {num = 0 : i32}
    tt.return
  }
}
