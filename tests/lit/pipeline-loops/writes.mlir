// RUN: warploom-opt %s -split-input-file -convert-triton-to-tritongpu -tritongpu-coalesce -warploom-assign-layouts -warploom-pipeline-loops -verify-diagnostics | FileCheck %s

// A loop may write another buffer than it reads.
// CHECK-LABEL: @elsewhere
// CHECK: ttg.async_copy_global_to_local
tt.func @elsewhere(%from: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %to: tensor<512x!tt.ptr<f32>>, %n: i32) {
  %c0 = arith.constant 0 : i32
  %c512 = arith.constant 512 : i32
  %range = tt.make_range {start = 0 : i32, end = 512 : i32} : tensor<512xi32>
  scf.for %i = %c0 to %n step %c512 : i32 {
    %row = tt.addptr %from, %i : !tt.ptr<f32>, i32
    %rows = tt.splat %row : !tt.ptr<f32> -> tensor<512x!tt.ptr<f32>>
    %src = tt.addptr %rows, %range : tensor<512x!tt.ptr<f32>>, tensor<512xi32>
    %x = tt.load %src : tensor<512x!tt.ptr<f32>>
    tt.store %to, %x : tensor<512x!tt.ptr<f32>>
  } {tt.num_stages = 3 : i32}
  tt.return
}

// -----

// Each iteration reads what the one before wrote.
// CHECK-LABEL: @in_place
// CHECK-NOT: ttg.async_copy_global_to_local
// CHECK: scf.for
// CHECK: tt.load
// CHECK: tt.store
tt.func @in_place(%data: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %n: i32) {
  %c0 = arith.constant 0 : i32
  %c512 = arith.constant 512 : i32
  %next = arith.constant dense<512> : tensor<512xi32>
  %range = tt.make_range {start = 0 : i32, end = 512 : i32} : tensor<512xi32>
  scf.for %i = %c0 to %n step %c512 : i32 {
    %row = tt.addptr %data, %i : !tt.ptr<f32>, i32
    %rows = tt.splat %row : !tt.ptr<f32> -> tensor<512x!tt.ptr<f32>>
    %src = tt.addptr %rows, %range : tensor<512x!tt.ptr<f32>>, tensor<512xi32>
    %dst = tt.addptr %src, %next : tensor<512x!tt.ptr<f32>>, tensor<512xi32>
    // expected-remark @below {{this load is not pipelined: the loop writes the memory that it reads}}
    %x = tt.load %src : tensor<512x!tt.ptr<f32>>
    tt.store %dst, %x : tensor<512x!tt.ptr<f32>>
  } {tt.num_stages = 3 : i32}
  tt.return
}

// -----

// Two buffers that swap roles are each read after they were written.
// CHECK-LABEL: @back_and_forth
// CHECK-NOT: ttg.async_copy_global_to_local
tt.func @back_and_forth(%a: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %b: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %n: i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %range = tt.make_range {start = 0 : i32, end = 512 : i32} : tensor<512xi32>
  %last:2 = scf.for %i = %c0 to %n step %c1 iter_args(%from = %a, %to = %b) -> (!tt.ptr<f32>, !tt.ptr<f32>) : i32 {
    %froms = tt.splat %from : !tt.ptr<f32> -> tensor<512x!tt.ptr<f32>>
    %tos = tt.splat %to : !tt.ptr<f32> -> tensor<512x!tt.ptr<f32>>
    %src = tt.addptr %froms, %range : tensor<512x!tt.ptr<f32>>, tensor<512xi32>
    %dst = tt.addptr %tos, %range : tensor<512x!tt.ptr<f32>>, tensor<512xi32>
    // expected-remark @below {{this load is not pipelined: the loop writes the memory that it reads}}
    %x = tt.load %src : tensor<512x!tt.ptr<f32>>
    tt.store %dst, %x : tensor<512x!tt.ptr<f32>>
    scf.yield %to, %from : !tt.ptr<f32>, !tt.ptr<f32>
  } {tt.num_stages = 3 : i32}
  tt.return
}
