// RUN: warploom explain %s --lower-only | FileCheck %s
// RUN: warploom explain %s --lower-only --json | FileCheck %s --check-prefix=JSON
// RUN: warploom explain %s --lower-only --html | FileCheck %s --check-prefix=PAGE

// Two roles that were written by hand, whose loops have no place in common. The consumers leave one dot running, and
// so release the slot of the trip before.

// CHECK:      Schedule: 1 pipelined loop; not persistent
// CHECK-NEXT:   each role goes at its own pace
// CHECK-NEXT:   `%arg0` has 2 slots of 64x64 f16, 16 KiB in all
// CHECK-NEXT:   producer, 1 warp                 | consumers, 4 warps
// CHECK-NEXT:   ---------------------------------+----------------------------------
// CHECK-NEXT:   wait for a free slot for `%arg0` | wait for `%arg0`{{$}}
// CHECK-NEXT:   copy `%arg0` by TMA              | start the dot (`%arg0` x `%arg0`){{$}}
// CHECK-NEXT:                                    | wait for the dot of trip i-1
// CHECK-NEXT:                                    | release `%arg0` of trip i-1
// CHECK-EMPTY:

// JSON:      "by_hand": true
// JSON:      "slots": 2,
// JSON-NEXT: "bytes": 16384
// JSON:      "role": "producer",
// JSON-NEXT: "warps": 1,
// JSON:      "kind": "wait_for_slot"
// JSON:      "kind": "copy"
// JSON:      "role": "consumers",
// JSON:      "kind": "wait_for_tile"
// JSON:      "kind": "release",
// JSON-NEXT: "text"
// JSON-NEXT: "trip": -1,

// PAGE:      <pre class="wide">
// PAGE-NEXT: producer, 1 warp | consumers, 4 warps

#mma = #ttg.nvidia_mma<{versionMajor = 3, versionMinor = 0, warpsPerCTA = [4, 1], instrShape = [16, 64, 16]}>
#tiles = #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = false, elementBitWidth = 16}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
!ring = !ttg.memdesc<2x64x64xf16, #tiles, #ttg.shared_memory, mutable>
!slot = !ttg.memdesc<64x64xf16, #tiles, #ttg.shared_memory, mutable>
!barriers = !ttg.memdesc<2x1xi64, #plain, #ttg.shared_memory, mutable>
!barrier = !ttg.memdesc<1xi64, #plain, #ttg.shared_memory, mutable>
!sums = tensor<64x64xf32, #mma>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "cuda:90", "ttg.threads-per-warp" = 32 : i32} {
  tt.func public @roles(%x: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %n: i32) {
    %true = arith.constant true
    %none = arith.constant -1 : i32
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %c2 = arith.constant 2 : i32
    %c64 = arith.constant 64 : i32
    %unit = arith.constant 1 : i64
    %stride = arith.constant 64 : i64
    %ring = ttg.local_alloc : () -> !ring
    %full = ttg.local_alloc : () -> !barriers
    %empty = ttg.local_alloc : () -> !barriers
    scf.for %index = %c0 to %c2 step %c1 : i32 {
      %is_full = ttg.memdesc_index %full[%index] : !barriers -> !barrier
      ttng.init_barrier %is_full, 1 : !barrier
      %is_empty = ttg.memdesc_index %empty[%index] : !barriers -> !barrier
      ttng.init_barrier %is_empty, 4 : !barrier
    }
    "wl.specialize"() <{registers = 96 : i32}> ({
      %zeros = arith.constant dense<0.0> : !sums
      %results:2 = scf.for %i = %c0 to %n step %c1 iter_args(%sums = %zeros, %before = %none) -> (!sums, i32) : i32 {
        %index = arith.andi %i, %c1 : i32
        %round = arith.divui %i, %c2 : i32
        %phase = arith.andi %round, %c1 : i32
        %is_full = ttg.memdesc_index %full[%index] : !barriers -> !barrier
        ttng.wait_barrier %is_full, %phase : !barrier
        %slot = ttg.memdesc_index %ring[%index] : !ring -> !slot
        %running = ttng.warp_group_dot %slot, %slot, %sums {isAsync = true} : !slot * !slot -> !sums
        %next_sums = ttng.warp_group_dot_wait %running {pendings = 1 : i32} : !sums
        %is_empty = ttg.memdesc_index %empty[%before] : !barriers -> !barrier
        %has_before = arith.cmpi sge, %before, %c0 : i32
        wl.release %is_empty, %has_before : !barrier
        scf.yield %next_sums, %index : !sums, i32
      }
      %done = ttng.warp_group_dot_wait %results#0 {pendings = 0 : i32} : !sums
      wl.end_role
    }, {
      %desc = tt.make_tensor_descriptor %x, [%c64, %c64], [%stride, %unit] : <f16>, <tensor<64x64xf16>>
      scf.for %i = %c0 to %n step %c1 : i32 {
        %index = arith.andi %i, %c1 : i32
        %round = arith.divui %i, %c2 : i32
        %next_round = arith.addi %round, %c1 : i32
        %phase = arith.andi %next_round, %c1 : i32
        %is_empty = ttg.memdesc_index %empty[%index] : !barriers -> !barrier
        ttng.wait_barrier %is_empty, %phase : !barrier
        %is_full = ttg.memdesc_index %full[%index] : !barriers -> !barrier
        ttng.barrier_expect %is_full, 8192, %true : !barrier
        %slot = ttg.memdesc_index %ring[%index] : !ring -> !slot
        ttng.async_tma_copy_global_to_local %desc[%c0, %c0] %slot, %is_full, %true : !tt.tensordesc<tensor<64x64xf16>>, !barrier -> !slot
      }
      wl.end_role
    }) : () -> ()
    tt.return
  }
}
