// The second load, with its addresses, goes before the conversion of the first.
// RUN: warploom-opt %s -warploom-hoist-loads | FileCheck %s
// CHECK: tt.load
// CHECK-NEXT: tt.splat %arg1
// CHECK-NEXT: tt.load
// CHECK-NEXT: ttg.convert_layout

// It passes no store, and no conversion that its address needs. Nor does a large load move.
// RUN: sed 's|// store: ||' %s | warploom-opt -warploom-hoist-loads | FileCheck %s --check-prefix=STAYS
// RUN: sed 's|tt.load %%ys|tt.load %%gathered|' %s | warploom-opt -warploom-hoist-loads | FileCheck %s --check-prefix=STAYS
// RUN: sed 's|32x32|64x64|' %s | warploom-opt -warploom-hoist-loads | FileCheck %s --check-prefix=STAYS
// STAYS: ttg.convert_layout
// STAYS: tt.load

#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
!by_rows = tensor<32x32xi32, #rows>
!by_columns = tensor<32x32xi32, #columns>
!row_pointers = tensor<32x32x!tt.ptr<i32>, #rows>
!column_pointers = tensor<32x32x!tt.ptr<i32>, #columns>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {
tt.func public @sum(%x: !tt.ptr<i32>, %y: !tt.ptr<i32>) {
  %xs = tt.splat %x : !tt.ptr<i32> -> !row_pointers
  %first = tt.load %xs : !row_pointers
  %turned = ttg.convert_layout %first : !by_rows -> !by_columns
  // store: tt.store %xs, %first : !row_pointers
  %ys = tt.splat %y : !tt.ptr<i32> -> !column_pointers
  %gathered = tt.addptr %ys, %turned : !column_pointers, !by_columns
  %second = tt.load %ys : !column_pointers
  %sum = arith.addi %turned, %second : !by_columns
  tt.store %gathered, %sum : !column_pointers
  tt.return
}
}
