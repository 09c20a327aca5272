// Outside loops, only a load of a few registers is held across a reduction.
// RUN: warploom-opt %s -warploom-load-early | FileCheck %s --check-prefix=SMALL
// SMALL-COUNT-2: tt.load
// SMALL: tt.reduce
// RUN: sed 's/512/2048/g' %s | warploom-opt -warploom-load-early | FileCheck %s --check-prefix=LARGE
// LARGE: tt.load
// LARGE-NEXT: tt.reduce
// LARGE: tt.load

tt.func public @k(%x: !tt.ptr<f32>, %y: !tt.ptr<f32>) {
  %row = tt.get_program_id x : i32
  %length = arith.constant 512 : i32
  %start = arith.muli %row, %length : i32
  %starts = tt.splat %start : i32 -> tensor<512xi32>
  %columns = tt.make_range {start = 0 : i32, end = 512 : i32} : tensor<512xi32>
  %offsets = arith.addi %starts, %columns : tensor<512xi32>
  %xs = tt.splat %x : !tt.ptr<f32> -> tensor<512x!tt.ptr<f32>>
  %ys = tt.splat %y : !tt.ptr<f32> -> tensor<512x!tt.ptr<f32>>
  %in_x = tt.addptr %xs, %offsets : tensor<512x!tt.ptr<f32>>, tensor<512xi32>
  %in_y = tt.addptr %ys, %offsets : tensor<512x!tt.ptr<f32>>, tensor<512xi32>
  %first = tt.load %in_x : tensor<512x!tt.ptr<f32>>
  %sum = "tt.reduce"(%first) <{axis = 0 : i32}> ({
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    tt.reduce.return %c : f32
  }) : (tensor<512xf32>) -> f32
  %second = tt.load %in_y : tensor<512x!tt.ptr<f32>>
  %sums = tt.splat %sum : f32 -> tensor<512xf32>
  %scaled = arith.mulf %second, %sums : tensor<512xf32>
  tt.store %in_y, %scaled : tensor<512x!tt.ptr<f32>>
  tt.return
}
