// RUN: warploom-opt %s -warploom-compile='num-warps=8' | FileCheck %s
// A kernel that was tuned to one stage gets the same schedule.
// RUN: warploom-opt %s -warploom-compile='num-warps=8 num-stages=1' | FileCheck %s
// CHECK: "wl.specialize"()
// CHECK-NEXT: wl.pass_turn {only_second}
// The first trip's scores are computed before the loop.
// CHECK: scf.if
// CHECK: ttng.warp_group_dot
// CHECK: scf.for
// A trip starts its scores and the product of the trip before, and then leaves the tensor cores to the other warpgroup.
// CHECK: wl.take_turn
// CHECK-COUNT-2: ttng.warp_group_dot %
// CHECK-NEXT: wl.pass_turn
// CHECK: ttng.warp_group_dot_wait {{.*}}pendings = 1
// CHECK: wl.release
// CHECK: math.exp2
// CHECK: ttng.warp_group_dot_wait {{.*}}pendings = 0
// CHECK: wl.release
// CHECK: scf.yield
// The last product follows the loop.
// CHECK: ttng.warp_group_dot %
// CHECK: wl.take_turn {only_first}
// The producer copies the queries once, and keys and values through a channel each.
// CHECK: }, {
// CHECK: ttng.async_tma_copy_global_to_local
// CHECK: scf.for
// CHECK-COUNT-2: ttng.async_tma_copy_global_to_local
// CHECK-NOT: warp_group_dot

// The copies of a dot for the first and the last trip are not parts of one product.
// RUN: warploom explain %s --num-warps 8 | FileCheck %s --check-prefix=EXPLAIN
// EXPLAIN: 128x128x128, f16 by f16 into f32
// EXPLAIN-NOT: split into

// A vector that is loaded at the top of the trip is read after the first dot.
// RUN: sed 's|// vector: ||; s|exp2 %%scores|exp2 %%shifted|' %s | warploom-opt -convert-triton-to-tritongpu=num-warps=8 -tritongpu-accelerate-matmul -warploom-assign-layouts -warploom-sink-vectors | FileCheck %s --check-prefix=VECTOR
// VECTOR: scf.for
// VECTOR-NOT: tensor<128xf32
// VECTOR: ttng.warp_group_dot
// VECTOR: tt.load %{{[0-9]+}} : tensor<128x!tt.ptr<f32>

// Both roles run the kernel's own wait for the launch before it. A trigger after an access rules out persistence.
// RUN: sed 's|// wait: ||' %s | warploom-opt -warploom-compile='num-warps=8' | FileCheck %s --check-prefixes=PERSISTS,WAITS
// RUN: sed 's|// wait: ||; s|// trigger: ||' %s | warploom-opt -warploom-compile='num-warps=8' | FileCheck %s --check-prefixes=ONCE,WAITS
// PERSISTS: wl.resident_blocks
// ONCE-NOT: wl.resident_blocks
// WAITS: "wl.specialize"()
// WAITS: tt.grid_dependency_wait
// WAITS: ttng.warp_group_dot
// WAITS: }, {
// WAITS-NOT: async_
// WAITS: tt.grid_dependency_wait
// WAITS: async_

// With small tiles a second thread block gains more, and the assembler has to leave it room.
// RUN: warploom compile %S/../../corpus/ttir/causal_attention.ttir --num-warps 8 | FileCheck %s --check-prefix=SMALL
// SMALL: .reqntid 256
// SMALL-NEXT: .maxnreg 128

!pointers = tensor<128x128x!tt.ptr<f16>>
!offsets = tensor<128x128xi32>
!halves = tensor<128x128xf16>
!sums = tensor<128x128xf32>
tt.func public @chained(%q: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %k: !tt.ptr<f16> {tt.divisibility = 16 : i32},
                        %v: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %out: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %n: i32,
                        %shifts: !tt.ptr<f32>) {
  %c0 = arith.constant 0 : i32
  %step = arith.constant 16384 : i32
  %zero = arith.constant dense<0.0> : !sums
  %stride = arith.constant dense<128> : tensor<128x1xi32>
  %range = tt.make_range {start = 0 : i32, end = 128 : i32} : tensor<128xi32>
  %i = tt.expand_dims %range {axis = 1 : i32} : tensor<128xi32> -> tensor<128x1xi32>
  %j = tt.expand_dims %range {axis = 0 : i32} : tensor<128xi32> -> tensor<1x128xi32>
  %starts = arith.muli %i, %stride : tensor<128x1xi32>
  %rows = tt.broadcast %starts : tensor<128x1xi32> -> !offsets
  %columns = tt.broadcast %j : tensor<1x128xi32> -> !offsets
  %tile = arith.addi %rows, %columns : !offsets
  %qs = tt.splat %q : !tt.ptr<f16> -> !pointers
  %q_at = tt.addptr %qs, %tile : !pointers, !offsets
  // wait: tt.grid_dependency_wait
  %queries = tt.load %q_at : !pointers
  %sum = scf.for %first = %c0 to %n step %step iter_args(%acc = %zero) -> !sums : i32 {
    %k_first = tt.addptr %k, %first : !tt.ptr<f16>, i32
    %ks = tt.splat %k_first : !tt.ptr<f16> -> !pointers
    %k_at = tt.addptr %ks, %tile : !pointers, !offsets
    // vector: %shift_base = tt.splat %shifts : !tt.ptr<f32> -> tensor<128x!tt.ptr<f32>>
    // vector: %shift_at = tt.addptr %shift_base, %range : tensor<128x!tt.ptr<f32>>, tensor<128xi32>
    // vector: %shift = tt.load %shift_at : tensor<128x!tt.ptr<f32>>
    // vector: %shift_row = tt.expand_dims %shift {axis = 0 : i32} : tensor<128xf32> -> tensor<1x128xf32>
    %keys = tt.load %k_at : !pointers
    %scores = tt.dot %queries, %keys, %zero : !halves * !halves -> !sums
    // vector: %all_shifts = tt.broadcast %shift_row : tensor<1x128xf32> -> !sums
    // vector: %shifted = arith.subf %scores, %all_shifts : !sums
    %weights = math.exp2 %scores : !sums
    %narrow = arith.truncf %weights : !sums to !halves
    %v_first = tt.addptr %v, %first : !tt.ptr<f16>, i32
    %vs = tt.splat %v_first : !tt.ptr<f16> -> !pointers
    %v_at = tt.addptr %vs, %tile : !pointers, !offsets
    %values = tt.load %v_at : !pointers
    %next = tt.dot %narrow, %values, %acc : !halves * !halves -> !sums
    scf.yield %next : !sums
  }
  // trigger: tt.grid_dependency_launch_dependents
  %result = arith.truncf %sum : !sums to !halves
  %outs = tt.splat %out : !tt.ptr<f16> -> !pointers
  %to = tt.addptr %outs, %tile : !pointers, !offsets
  tt.store %to, %result : !pointers
  tt.return
}

// Programs of different lengths are dealt out by divisions. Each role takes copies of its own of the results, by adding
// a zero that `ptxas` cannot see through.
// RUN: sed 's|%%sum = scf.for %%first = %%c0 to %%n|%%id = tt.get_program_id x : i32\n%%sum = scf.for %%first = %%c0 to %%id|' %s | warploom compile - --num-warps 8 | FileCheck %s --check-prefix=OWN
// OWN: setmaxnreg.dec
// OWN: shr.u32 %r{{[0-9]+}}, %r{{[0-9]+}}, 30;
// OWN: setmaxnreg.inc
// OWN: shr.u32 %r{{[0-9]+}}, %r{{[0-9]+}}, 31;
