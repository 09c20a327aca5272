// RUN: warploom-opt %s -warploom-fold-ranges -canonicalize | FileCheck %s

// The last trip starts at 3072, so every column is below 4096. Not all are below 4095.
// CHECK-LABEL: @whole_blocks
// CHECK: %[[COLUMN:.*]] = arith.addi
// CHECK-NEXT: %[[MASK:.*]] = arith.cmpi slt, %[[COLUMN]]
// CHECK-NEXT: tt.store %{{[a-z0-9_]+}}, %[[COLUMN]] :
// CHECK-NEXT: tt.store %{{[a-z0-9_]+}}, %[[COLUMN]], %[[MASK]] :
tt.func @whole_blocks(%p: tensor<1024x!tt.ptr<i32>>) {
  %c0 = arith.constant 0 : i32
  %step = arith.constant 1024 : i32
  %end = arith.constant 4096 : i32
  %size = arith.constant dense<4096> : tensor<1024xi32>
  %short = arith.constant dense<4095> : tensor<1024xi32>
  %range = tt.make_range {start = 0 : i32, end = 1024 : i32} : tensor<1024xi32>
  scf.for %start = %c0 to %end step %step : i32 {
    %starts = tt.splat %start : i32 -> tensor<1024xi32>
    %column = arith.addi %starts, %range : tensor<1024xi32>
    %wrapped = arith.remsi %column, %size : tensor<1024xi32>
    %clamped = arith.minsi %wrapped, %short : tensor<1024xi32>
    %all = arith.cmpi slt, %column, %size : tensor<1024xi32>
    %most = arith.cmpi slt, %column, %short : tensor<1024xi32>
    tt.store %p, %clamped, %all : tensor<1024x!tt.ptr<i32>>
    tt.store %p, %column, %most : tensor<1024x!tt.ptr<i32>>
  }
  tt.return
}

// The product can overflow, so its remainder is below 64 but may be negative.
// CHECK-LABEL: @may_wrap
// CHECK: %[[TRUE:.*]] = arith.constant true
// CHECK: %[[SIGN:.*]] = arith.cmpi sge
// CHECK-NEXT: tt.return %[[TRUE]], %[[SIGN]]
tt.func @may_wrap() -> (i1, i1) {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %c1000 = arith.constant 1000 : i32
  %pid = tt.get_program_id x : i32
  %first = arith.muli %pid, %c1000 : i32
  %rest = arith.remsi %first, %c64 : i32
  %below = arith.cmpi slt, %rest, %c64 : i32
  %above = arith.cmpi sge, %rest, %c0 : i32
  tt.return %below, %above : i1, i1
}

// Only the last trip has columns past 1000, so it alone keeps the select.
// CHECK-LABEL: @last_trip
// CHECK: %[[MOST:.*]] = scf.for %{{[a-z0-9_]+}} = %c0_i32 to %c896_i32
// CHECK-NOT: arith.select
// CHECK: scf.yield
// CHECK: %[[ALL:.*]] = arith.select %{{[a-z0-9_]+}}, %{{[a-z0-9_]+}}, %[[MOST]]
// CHECK-NEXT: tt.return %[[ALL]]
tt.func @last_trip(%first: tensor<128xi32>) -> tensor<128xi32> {
  %c0 = arith.constant 0 : i32
  %step = arith.constant 128 : i32
  %end = arith.constant 1000 : i32
  %size = arith.constant dense<1000> : tensor<128xi32>
  %range = tt.make_range {start = 0 : i32, end = 128 : i32} : tensor<128xi32>
  %sum = scf.for %start = %c0 to %end step %step iter_args(%total = %first) -> (tensor<128xi32>) : i32 {
    %starts = tt.splat %start : i32 -> tensor<128xi32>
    %column = arith.addi %starts, %range : tensor<128xi32>
    %inside = arith.cmpi slt, %column, %size : tensor<128xi32>
    %more = arith.addi %total, %column : tensor<128xi32>
    %next = arith.select %inside, %more, %total : tensor<128xi1>, tensor<128xi32>
    scf.yield %next : tensor<128xi32>
  }
  tt.return %sum : tensor<128xi32>
}

// The promise is about the result of four trips, and the loop that is left has three.
// CHECK-LABEL: @promised_result
// CHECK: scf.for %{{[a-z0-9_]+}} = %c0_i32 to %c384_i32
// CHECK-NOT: tt.divisibility
// CHECK: tt.return
tt.func @promised_result(%p: tensor<128x!tt.ptr<i32>>, %each: i32) -> i32 {
  %c0 = arith.constant 0 : i32
  %step = arith.constant 128 : i32
  %end = arith.constant 500 : i32
  %size = arith.constant dense<500> : tensor<128xi32>
  %range = tt.make_range {start = 0 : i32, end = 128 : i32} : tensor<128xi32>
  %sum = scf.for %start = %c0 to %end step %step iter_args(%total = %c0) -> (i32) : i32 {
    %starts = tt.splat %start : i32 -> tensor<128xi32>
    %column = arith.addi %starts, %range : tensor<128xi32>
    %inside = arith.cmpi slt, %column, %size : tensor<128xi32>
    %totals = tt.splat %total : i32 -> tensor<128xi32>
    %chosen = arith.select %inside, %totals, %range : tensor<128xi1>, tensor<128xi32>
    tt.store %p, %chosen : tensor<128x!tt.ptr<i32>>
    %next = arith.addi %total, %each : i32
    scf.yield %next : i32
  } {tt.divisibility = dense<4> : tensor<1xi32>}
  tt.return %sum : i32
}
