// A loop that stores its state on every trip, multiplies it, and scales the product by a scalar.

// The store reads the state from the dot's buffer. The scalar feeds a factor, so it is loaded a trip early.
// RUN: warploom-opt %s -warploom-compile=specialize=false | FileCheck %s
// CHECK: scf.for
// CHECK: %[[STATE:.*]] = ttg.local_alloc %
// CHECK: %[[STORED:.*]] = ttg.local_load %[[STATE]]
// CHECK: tt.store %{{[0-9]+}}, %[[STORED]]
// CHECK: ttng.warp_group_dot %{{[0-9]+}}, %[[STATE]]
// CHECK: tt.load {{.*}}warploom.runs_ahead{{.*}} : !tt.ptr<f32>

// A scalar that only scales the sums has no such leave, and waits for the store.
// RUN: sed 's|%%scaled = arith.mulf %%product, %%gates|%%scaled = arith.addf %%product, %%product|; s|%%kept = arith.mulf %%state, %%state|%%kept = arith.mulf %%state, %%gates|' %s | warploom-opt -warploom-compile=specialize=false | FileCheck %s --check-prefix=ORDERED
// ORDERED: scf.for
// ORDERED: tt.store
// ORDERED: gpu.barrier
// ORDERED: tt.load %{{[0-9]+}} : !tt.ptr<f32>

// With so many stages that one thread block has the multiprocessor, it gets a producer. The scalar would wait for TMA,
// so threads do the store.
// RUN: warploom-opt %s -warploom-compile=num-stages=14 2>&1 | FileCheck %s --check-prefix=ALONE
// ALONE: this store does not use TMA: its loop has loads that would wait for it on every trip
// ALONE: wl.specialize
// ALONE: tt.store

// With constant bounds, `ptxas` is told to leave a loop of copies rolled.
// RUN: sed 's|to %%trips|to %%four|' %s | warploom compile - --no-specialize | FileCheck %s --check-prefix=ROLLED
// ROLLED: .pragma "nounroll"

!offsets = tensor<64x64xi32>
!tile = tensor<64x64xf16>
!sums = tensor<64x64xf32>
!pointers = tensor<64x64x!tt.ptr<f16>>
tt.func public @states(%w: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %h: !tt.ptr<f16> {tt.divisibility = 16 : i32},
                       %g: !tt.ptr<f32>, %trips: i32) {
  %range = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
  %row = tt.expand_dims %range {axis = 1 : i32} : tensor<64xi32> -> tensor<64x1xi32>
  %column = tt.expand_dims %range {axis = 0 : i32} : tensor<64xi32> -> tensor<1x64xi32>
  %pitch = arith.constant dense<64> : tensor<64x1xi32>
  %start = arith.muli %row, %pitch : tensor<64x1xi32>
  %starts = tt.broadcast %start : tensor<64x1xi32> -> !offsets
  %columns = tt.broadcast %column : tensor<1x64xi32> -> !offsets
  %at = arith.addi %starts, %columns : !offsets
  %zeros = arith.constant dense<0.0> : !sums
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %four = arith.constant 4 : i32
  %size = arith.constant 4096 : i32
  %last = scf.for %i = %zero to %trips step %one iter_args(%state = %zeros) -> (!sums) : i32 {
    %skipped = arith.muli %i, %size : i32
    %h_i = tt.addptr %h, %skipped : !tt.ptr<f16>, i32
    %h_corners = tt.splat %h_i : !tt.ptr<f16> -> !pointers
    %hs = tt.addptr %h_corners, %at : !pointers, !offsets
    %narrow = arith.truncf %state : !sums to !tile
    tt.store %hs, %narrow : !pointers
    %w_i = tt.addptr %w, %skipped : !tt.ptr<f16>, i32
    %w_corners = tt.splat %w_i : !tt.ptr<f16> -> !pointers
    %ws = tt.addptr %w_corners, %at : !pointers, !offsets
    %weights = tt.load %ws : !pointers
    %product = tt.dot %weights, %narrow, %zeros : !tile * !tile -> !sums
    %g_i = tt.addptr %g, %i : !tt.ptr<f32>, i32
    %gate = tt.load %g_i : !tt.ptr<f32>
    %gates = tt.splat %gate : f32 -> !sums
    %scaled = arith.mulf %product, %gates : !sums
    %update = arith.truncf %scaled : !sums to !tile
    %kept = arith.mulf %state, %state : !sums
    %next = tt.dot %weights, %update, %kept : !tile * !tile -> !sums
    scf.yield %next : !sums
  }
  tt.return
}
