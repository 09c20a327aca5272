// Placement marks the barriers that it adds. The next placement removes those, and leaves the kernel's own.

// RUN: warploom-opt %s --warploom-compile -o %t
// RUN: FileCheck %s --check-prefix=PLACED < %t
// RUN: warploom-opt %t --warploom-clear-placement | FileCheck %s --check-prefix=CLEARED

// PLACED: gpu.barrier{{$}}
// PLACED: tt.store
// PLACED-NEXT: gpu.barrier {warploom.placed
// PLACED-NEXT: tt.load

// CLEARED: gpu.barrier
// CLEARED-NOT: gpu.barrier
// CLEARED: tt.return
tt.func public @store_then_load(%a: !tt.ptr<i32>, %b: !tt.ptr<i32>) {
  %range = tt.make_range {start = 0 : i32, end = 128 : i32} : tensor<128xi32>
  %as = tt.splat %a : !tt.ptr<i32> -> tensor<128x!tt.ptr<i32>>
  %bs = tt.splat %b : !tt.ptr<i32> -> tensor<128x!tt.ptr<i32>>
  %first = tt.addptr %as, %range : tensor<128x!tt.ptr<i32>>, tensor<128xi32>
  %second = tt.addptr %bs, %range : tensor<128x!tt.ptr<i32>>, tensor<128xi32>
  gpu.barrier
  tt.store %first, %range : tensor<128x!tt.ptr<i32>>
  %values = tt.load %second : tensor<128x!tt.ptr<i32>>
  %sums = arith.addi %values, %range : tensor<128xi32>
  tt.store %second, %sums : tensor<128x!tt.ptr<i32>>
  tt.return
}
