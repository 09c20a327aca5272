// Reductions and scans get layouts in which fewer of their steps are between threads.
// RUN: warploom-opt %s -split-input-file -convert-triton-to-tritongpu -tritongpu-coalesce -warploom-assign-layouts | FileCheck %s

// Each thread takes eight rows in a run, and sums those alone. The rows are still loaded and stored whole.
// CHECK: #[[RUNS:blocked[0-9]*]] = #ttg.blocked<{sizePerThread = [8, 4], threadsPerWarp = [2, 16], warpsPerCTA = [4, 1]
// CHECK-NOT: ttg.convert_layout
// CHECK: tt.load {{.*}}#[[RUNS]]>
// CHECK-NOT: ttg.convert_layout
// CHECK: tt.store {{.*}}#[[RUNS]]>
tt.func @sums_down_the_columns(%data: !tt.ptr<f32> {tt.divisibility = 16 : i32}) {
  %range = tt.make_range {start = 0 : i32, end = 4096 : i32} : tensor<4096xi32>
  %rows = tt.reshape %range : tensor<4096xi32> -> tensor<64x64xi32>
  %base = tt.splat %data : !tt.ptr<f32> -> tensor<64x64x!tt.ptr<f32>>
  %at = tt.addptr %base, %rows : tensor<64x64x!tt.ptr<f32>>, tensor<64x64xi32>
  %tile = tt.load %at : tensor<64x64x!tt.ptr<f32>>
  %running = "tt.scan"(%tile) <{axis = 0 : i32, reverse = false}> ({
  ^bb0(%x: f32, %y: f32):
    %sum = arith.addf %x, %y : f32
    tt.scan.return %sum : f32
  }) : (tensor<64x64xf32>) -> tensor<64x64xf32>
  tt.store %at, %running : tensor<64x64x!tt.ptr<f32>>
  tt.return
}

// -----

// Each warp takes whole rows, so no sum crosses warps.
// CHECK: #[[ROWS:blocked[0-9]*]] = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [1, 32], warpsPerCTA = [4, 1]
// CHECK: tt.load {{.*}}#[[ROWS]]>
// CHECK-NEXT: tt.reduce
tt.func @sums_of_rows(%data: !tt.ptr<f32> {tt.divisibility = 16 : i32}) -> tensor<8xf32> {
  %range = tt.make_range {start = 0 : i32, end = 4096 : i32} : tensor<4096xi32>
  %rows = tt.reshape %range : tensor<4096xi32> -> tensor<8x512xi32>
  %base = tt.splat %data : !tt.ptr<f32> -> tensor<8x512x!tt.ptr<f32>>
  %at = tt.addptr %base, %rows : tensor<8x512x!tt.ptr<f32>>, tensor<8x512xi32>
  %tile = tt.load %at : tensor<8x512x!tt.ptr<f32>>
  %sums = "tt.reduce"(%tile) <{axis = 1 : i32}> ({
  ^bb0(%x: f32, %y: f32):
    %sum = arith.addf %x, %y : f32
    tt.reduce.return %sum : f32
  }) : (tensor<8x512xf32>) -> tensor<8xf32>
  tt.return %sums : tensor<8xf32>
}
