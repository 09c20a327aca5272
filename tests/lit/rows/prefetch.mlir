// The rows may start anywhere, so the load takes one element at a time. The prefetch takes a sector in each thread, for
// the next trip if there is one.
// RUN: warploom-opt %s -warploom-compile | FileCheck %s
// CHECK: #[[SECTORS:blocked[0-9]*]] = #ttg.blocked<{sizePerThread = [8]
// CHECK: scf.for %[[ROW:arg[0-9]+]] =
// CHECK: tt.load
// CHECK: %[[NEXT:.*]] = arith.addi %[[ROW]], %c1
// CHECK: arith.cmpi ugt
// CHECK: arith.muli %[[NEXT]]
// CHECK: wl.prefetch {{.*}} tensor<1024x!tt.ptr<f32>, #[[SECTORS]]>
// CHECK: tt.reduce

// RUN: warploom-opt %s -warploom-compile --emit-ptx | FileCheck %s --check-prefix=PTX
// PTX: prefetch.global.L2
// PTX-NOT: prefetch

// Whether it pays depends on the grid, unless rows are so short that a full multiprocessor has few bytes in flight.
// RUN: warploom-opt %s -warploom-compile | FileCheck %s --check-prefix=GRID
// GRID: wl.resident_blocks
// RUN: sed 's/1024/256/g' %s | warploom-opt -warploom-compile | FileCheck %s --check-prefix=ALWAYS
// ALWAYS-NOT: wl.resident_blocks
// ALWAYS: wl.prefetch

// Not for a volatile load, one whose address stays, a row that fills the memory system, or stages that the author chose.
// RUN: sed 's/tt.load %%at/tt.load %%at {isVolatile = true}/' %s | warploom-opt -warploom-compile | FileCheck %s --check-prefix=NONE
// RUN: sed 's/muli %%row,/muli %%rows,/' %s | warploom-opt -warploom-compile | FileCheck %s --check-prefix=NONE
// RUN: sed 's/1024/16384/g' %s | warploom-opt -warploom-compile | FileCheck %s --check-prefix=NONE
// RUN: sed 's/^  }$/  } {tt.num_stages = 1 : i32}/' %s | warploom-opt -warploom-compile | FileCheck %s --check-prefix=NONE
// NONE: scf.for
// NONE-NOT: wl.prefetch

tt.func public @k(%x: !tt.ptr<f32>, %y: !tt.ptr<f32>, %rows: i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %stride = arith.constant 1027 : i32
  %columns = tt.make_range {start = 0 : i32, end = 1024 : i32} : tensor<1024xi32>
  scf.for %row = %c0 to %rows step %c1 : i32 {
    %offset = arith.muli %row, %stride : i32
    %start = tt.addptr %x, %offset : !tt.ptr<f32>, i32
    %starts = tt.splat %start : !tt.ptr<f32> -> tensor<1024x!tt.ptr<f32>>
    %at = tt.addptr %starts, %columns : tensor<1024x!tt.ptr<f32>>, tensor<1024xi32>
    %values = tt.load %at : tensor<1024x!tt.ptr<f32>>
    %sum = "tt.reduce"(%values) <{axis = 0 : i32}> ({
    ^bb0(%a: f32, %b: f32):
      %c = arith.addf %a, %b : f32
      tt.reduce.return %c : f32
    }) : (tensor<1024xf32>) -> f32
    %to = tt.addptr %y, %row : !tt.ptr<f32>, i32
    tt.store %to, %sum : !tt.ptr<f32>
  }
  tt.return
}
