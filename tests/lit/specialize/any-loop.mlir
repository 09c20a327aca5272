// A producer feeds a loop whatever is around it and beside its tiles. Each run turns on the lines with one label.
// tests/corpus/schedules.py runs kernels of the same kinds, and checks their results.

// RUN: warploom-opt %s --warploom-schedule='num-warps=8' | FileCheck %s
// CHECK: "wl.specialize"
// CHECK: ttng.wait_barrier
// CHECK: ttng.warp_group_dot
// CHECK: wl.release
// CHECK: wl.end_role
// CHECK-NOT: ttng.warp_group_dot
// CHECK: {{ttng.async_tma_copy_global_to_local|ttg.async_copy_global_to_local}}

// The left operand's address comes from a conditional, which also chooses between two parameters.
// RUN: sed 's|// branch: ||; s/addptr %%x, %%k/addptr %%chosen, %%k/' %s > %t.mlir
// RUN: warploom-opt %t.mlir --warploom-schedule='num-warps=8' | FileCheck %s

// RUN: sed 's|// epilogue: ||' %s | warploom-opt --warploom-schedule='num-warps=8' | FileCheck %s
// RUN: sed 's|// flatten: ||' %s | warploom-opt --warploom-schedule='num-warps=8' | FileCheck %s
// RUN: sed 's|// return: ||' %s | warploom-opt --warploom-schedule='num-warps=8' | FileCheck %s

// Scales with a stride, which nothing can copy.
// RUN: sed 's|// vector: ||; s/yield %%next/yield %%scaled/' %s > %t.mlir
// RUN: warploom-opt %t.mlir --warploom-schedule='num-warps=8' | FileCheck %s

// Both loops go through the same two rings.
// RUN: sed 's|// second: ||' %s | warploom-opt --warploom-schedule='num-warps=8' | FileCheck %s --check-prefix=RINGS
// RINGS-COUNT-2: ttg.local_alloc {{.*}}<3x128x128xf16
// RINGS-NOT: ttg.local_alloc {{.*}}<3x128x128xf16
// RINGS: "wl.specialize"
// RINGS-COUNT-2: ttng.warp_group_dot %

// Atomics that only accumulate are no obstacle, even if they acquire and release: after the loop, in it, or before it.
// RUN: sed 's|// split: ||' %s | warploom-opt --warploom-schedule='num-warps=8' | FileCheck %s
// RUN: sed 's|// inside: ||' %s | warploom-opt --warploom-schedule='num-warps=8' | FileCheck %s
// RUN: sed 's|// before: ||' %s | warploom-opt --warploom-schedule='num-warps=8' | FileCheck %s --check-prefix=MEET
// MEET: tt.atomic_rmw
// MEET: wl.role_barrier
// MEET: wl.release

// One that may be a signal is.
// RUN: sed 's|// signal: ||' %s | warploom-opt --warploom-schedule='num-warps=8' | FileCheck %s --check-prefix=ALONE
// ALONE-NOT: wl.specialize
// ALONE: ttng.warp_group_dot

tt.func public @k(%x: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %y: !tt.ptr<f16> {tt.divisibility = 16 : i32},
                  %to: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %other: !tt.ptr<f32> {tt.divisibility = 16 : i32},
                  %flag: !tt.ptr<i32>, %depth: i32, %wanted: i1) {
  %zero = arith.constant 0 : i32
  %step = arith.constant 128 : i32
  %stride = arith.constant dense<4096> : tensor<128x1xi32>
  %none = arith.constant dense<0.0> : tensor<128x128xf32>
  %range = tt.make_range {start = 0 : i32, end = 128 : i32} : tensor<128xi32>
  %down = tt.expand_dims %range {axis = 1 : i32} : tensor<128xi32> -> tensor<128x1xi32>
  %across = tt.expand_dims %range {axis = 0 : i32} : tensor<128xi32> -> tensor<1x128xi32>
  %starts = arith.muli %down, %stride : tensor<128x1xi32>
  %rows = tt.broadcast %starts : tensor<128x1xi32> -> tensor<128x128xi32>
  %columns = tt.broadcast %across : tensor<1x128xi32> -> tensor<128x128xi32>
  %tile = arith.addi %rows, %columns : tensor<128x128xi32>
  %tos = tt.splat %to : !tt.ptr<f32> -> tensor<128x128x!tt.ptr<f32>>
  %at = tt.addptr %tos, %tile : tensor<128x128x!tt.ptr<f32>>, tensor<128x128xi32>
  %others = tt.splat %other : !tt.ptr<f32> -> tensor<128x128x!tt.ptr<f32>>
  %beside = tt.addptr %others, %tile : tensor<128x128x!tt.ptr<f32>>, tensor<128x128xi32>
  // return: cf.cond_br %wanted, ^work, ^leave
  // return: ^leave:
  // return: tt.return
  // return: ^work:
  // before: %found = tt.atomic_rmw fadd, acq_rel, gpu, %beside, %none : (tensor<128x128x!tt.ptr<f32>>, tensor<128x128xf32>) -> tensor<128x128xf32>
  // flatten: scf.for %again = %zero to %depth step %step : i32 {
  %sum = scf.for %k = %zero to %depth step %step iter_args(%acc = %none) -> tensor<128x128xf32> : i32 {
    // branch: %is_first = arith.cmpi eq, %k, %zero : i32
    // branch: %chosen = scf.if %is_first -> !tt.ptr<f16> {
    // branch:   %block = tt.load %flag : !tt.ptr<i32>
    // branch:   %offset = arith.muli %block, %step : i32
    // branch:   %moved = tt.addptr %y, %offset : !tt.ptr<f16>, i32
    // branch:   scf.yield %moved : !tt.ptr<f16>
    // branch: } else {
    // branch:   scf.yield %x : !tt.ptr<f16>
    // branch: }
    %left = tt.addptr %x, %k : !tt.ptr<f16>, i32
    %lefts = tt.splat %left : !tt.ptr<f16> -> tensor<128x128x!tt.ptr<f16>>
    %of_a = tt.addptr %lefts, %tile : tensor<128x128x!tt.ptr<f16>>, tensor<128x128xi32>
    %a = tt.load %of_a : tensor<128x128x!tt.ptr<f16>>
    %right = tt.addptr %y, %k : !tt.ptr<f16>, i32
    %rights = tt.splat %right : !tt.ptr<f16> -> tensor<128x128x!tt.ptr<f16>>
    %of_b = tt.addptr %rights, %tile : tensor<128x128x!tt.ptr<f16>>, tensor<128x128xi32>
    %b = tt.load %of_b : tensor<128x128x!tt.ptr<f16>>
    %next = tt.dot %a, %b, %acc : tensor<128x128xf16> * tensor<128x128xf16> -> tensor<128x128xf32>
    // inside: %found = tt.atomic_rmw fadd, acq_rel, gpu, %beside, %next : (tensor<128x128x!tt.ptr<f32>>, tensor<128x128xf32>) -> tensor<128x128xf32>
    // signal: %found = tt.atomic_rmw add, acq_rel, gpu, %flag, %step : (!tt.ptr<i32>, i32) -> i32
    // vector: %first = tt.addptr %other, %k : !tt.ptr<f32>, i32
    // vector: %firsts = tt.splat %first : !tt.ptr<f32> -> tensor<128x1x!tt.ptr<f32>>
    // vector: %of_scales = tt.addptr %firsts, %starts : tensor<128x1x!tt.ptr<f32>>, tensor<128x1xi32>
    // vector: %scales = tt.load %of_scales : tensor<128x1x!tt.ptr<f32>>
    // vector: %wide = tt.broadcast %scales : tensor<128x1xf32> -> tensor<128x128xf32>
    // vector: %scaled = arith.mulf %next, %wide : tensor<128x128xf32>
    scf.yield %next : tensor<128x128xf32>
  }
  // second: %more = scf.for %k = %zero to %depth step %step iter_args(%acc = %sum) -> tensor<128x128xf32> : i32 {
  // second:   %from = tt.addptr %y, %k : !tt.ptr<f16>, i32
  // second:   %froms = tt.splat %from : !tt.ptr<f16> -> tensor<128x128x!tt.ptr<f16>>
  // second:   %of_a = tt.addptr %froms, %tile : tensor<128x128x!tt.ptr<f16>>, tensor<128x128xi32>
  // second:   %a = tt.load %of_a : tensor<128x128x!tt.ptr<f16>>
  // second:   %then = tt.addptr %x, %k : !tt.ptr<f16>, i32
  // second:   %thens = tt.splat %then : !tt.ptr<f16> -> tensor<128x128x!tt.ptr<f16>>
  // second:   %of_b = tt.addptr %thens, %tile : tensor<128x128x!tt.ptr<f16>>, tensor<128x128xi32>
  // second:   %b = tt.load %of_b : tensor<128x128x!tt.ptr<f16>>
  // second:   %next = tt.dot %a, %b, %acc : tensor<128x128xf16> * tensor<128x128xf16> -> tensor<128x128xf32>
  // second:   scf.yield %next : tensor<128x128xf32>
  // second: }
  // second: tt.store %beside, %more : tensor<128x128x!tt.ptr<f32>>
  // split: %found = tt.atomic_rmw fadd, acq_rel, gpu, %beside, %sum : (tensor<128x128x!tt.ptr<f32>>, tensor<128x128xf32>) -> tensor<128x128xf32>
  // epilogue: scf.if %wanted {
  tt.store %at, %sum : tensor<128x128x!tt.ptr<f32>>
  // epilogue: }
  // flatten: } {tt.flatten}
  tt.return
}
