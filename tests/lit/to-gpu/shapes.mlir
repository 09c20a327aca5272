// RUN: warploom-opt %s -split-input-file -convert-triton-to-tritongpu='target=cuda:90' | FileCheck %s
// Other launches give other layouts, which must verify too.
// RUN: warploom-opt %s -split-input-file -convert-triton-to-tritongpu='num-warps=1' -o %t
// RUN: warploom-opt %s -split-input-file -convert-triton-to-tritongpu='num-warps=32 num-ctas=4' -o %t

// CHECK-DAG: [[$COLUMN:#blocked[0-9]*]] = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [32, 1], warpsPerCTA = [4, 1], order = [1, 0]}>
// CHECK-DAG: [[$FULL:#blocked[0-9]*]] = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [2, 16], warpsPerCTA = [4, 1], order = [1, 0]}>
// CHECK-LABEL: @expand_and_broadcast
// CHECK-NEXT: ttg.convert_layout {{.*}} -> tensor<64xi32, #ttg.slice<{dim = 1, parent = [[$COLUMN]]}>>
// CHECK-NEXT: tt.expand_dims {{.*}} -> tensor<64x1xi32, [[$COLUMN]]>
// CHECK-NEXT: ttg.convert_layout
// CHECK-NEXT: tt.broadcast %{{.*}} : tensor<64x1xi32, [[$FULL]]> -> tensor<64x16xi32, [[$FULL]]>
tt.func @expand_and_broadcast(%x: tensor<64xi32>) -> tensor<64x16xi32> {
  %column = tt.expand_dims %x {axis = 1 : i32} : tensor<64xi32> -> tensor<64x1xi32>
  %full = tt.broadcast %column : tensor<64x1xi32> -> tensor<64x16xi32>
  tt.return %full : tensor<64x16xi32>
}

// -----

// CHECK-LABEL: @reduce
// CHECK-NEXT: %[[ROWS:[0-9]+]]:2 = "tt.reduce"(%arg0, %arg1)
// CHECK: (tensor<8x32xf32, [[SRC:#blocked[0-9]*]]>, tensor<8x32xi32, [[SRC]]>) -> (tensor<8xf32, #ttg.slice<{dim = 1, parent = [[SRC]]}>>, tensor<8xi32, #ttg.slice<{dim = 1, parent = [[SRC]]}>>)
// CHECK-NEXT: %[[VALUES:.*]] = ttg.convert_layout %[[ROWS]]#0
// CHECK-NEXT: %[[INDICES:.*]] = ttg.convert_layout %[[ROWS]]#1
// CHECK-NEXT: %[[ALL:.*]] = "tt.reduce"(%[[VALUES]])
// CHECK: tt.return %[[ALL]], %[[INDICES]]
tt.func @reduce(%x: tensor<8x32xf32>, %i: tensor<8x32xi32>) -> (f32, tensor<8xi32>) {
  %rows:2 = "tt.reduce"(%x, %i) <{axis = 1 : i32}> ({
  ^bb0(%a: f32, %ai: i32, %b: f32, %bi: i32):
    tt.reduce.return %a, %bi : f32, i32
  }) : (tensor<8x32xf32>, tensor<8x32xi32>) -> (tensor<8xf32>, tensor<8xi32>)
  %all = "tt.reduce"(%rows#0) <{axis = 0 : i32}> ({
  ^bb0(%a: f32, %b: f32):
    %sum = arith.addf %a, %b : f32
    tt.reduce.return %sum : f32
  }) : (tensor<8xf32>) -> f32
  tt.return %all, %rows#1 : f32, tensor<8xi32>
}

// -----

// CHECK: [[$TURNED:#blocked[0-9]*]] = #ttg.blocked<{sizePerThread = [1, 1, 1], threadsPerWarp = [16, 1, 2], warpsPerCTA = [1, 2, 2], order = [0, 2, 1]}>
// CHECK-LABEL: @trans
// CHECK-NEXT: tt.trans %arg0 {{.*}} -> tensor<16x8x4xf32, [[$TURNED]]>
// CHECK-NEXT: ttg.convert_layout
tt.func @trans(%x: tensor<8x4x16xf32>) -> tensor<16x8x4xf32> {
  %t = tt.trans %x {order = array<i32: 2, 0, 1>} : tensor<8x4x16xf32> -> tensor<16x8x4xf32>
  tt.return %t : tensor<16x8x4xf32>
}

// -----

// CHECK: [[$PAIRS:#blocked[0-9]*]] = #ttg.blocked<{sizePerThread = [1, 2], threadsPerWarp = [32, 1], warpsPerCTA = [4, 1], order = [1, 0]}>
// CHECK-LABEL: @join_and_split
// CHECK-NEXT: tt.join %arg0, %arg0 {{.*}} -> tensor<256x2xf32, [[$PAIRS]]>
// CHECK: tt.split %{{.*}} : tensor<256x2xf32, [[$PAIRS]]>
// CHECK-NEXT: tt.return
tt.func @join_and_split(%x: tensor<256xf32>) -> tensor<256xf32> {
  %pairs = tt.join %x, %x : tensor<256xf32> -> tensor<256x2xf32>
  %even, %odd = tt.split %pairs : tensor<256x2xf32> -> tensor<256xf32>
  tt.return %odd : tensor<256xf32>
}

// -----

// A thread holds one element of each operand, although the result has fewer elements than there are threads.
// CHECK: [[$BOTH:#blocked[0-9]*]] = #ttg.blocked<{sizePerThread = [2], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
// CHECK-LABEL: @cat
// CHECK-NEXT: tt.cat {{.*}} -> tensor<32xf32, [[$BOTH]]>
tt.func @cat(%x: tensor<16xf32>) -> tensor<32xf32> {
  %both = tt.cat %x, %x : tensor<16xf32> -> tensor<32xf32>
  tt.return %both : tensor<32xf32>
}

// -----

// CHECK-LABEL: @content_with_plain_layouts
// CHECK-NOT: ttg.convert_layout
// CHECK: tt.return
tt.func @content_with_plain_layouts(%x: tensor<16x32xi32>, %small: tensor<2x1xi32>, %indices: tensor<4x32xi32>) {
  %flat = tt.reshape %x : tensor<16x32xi32> -> tensor<512xi32>
  %row = tt.reshape %small : tensor<2x1xi32> -> tensor<1x2xi32>
  %any = tt.reshape %x allow_reorder : tensor<16x32xi32> -> tensor<64x8xi32>
  %picked = tt.gather %x[%indices] {axis = 0 : i32} : (tensor<16x32xi32>, tensor<4x32xi32>) -> tensor<4x32xi32>
  %counts = tt.histogram %flat : tensor<512xi32> -> tensor<32xi32>
  %sums = "tt.scan"(%x) <{axis = 1 : i32, reverse = false}> ({
  ^bb0(%a: i32, %b: i32):
    %sum = arith.addi %a, %b : i32
    tt.scan.return %sum : i32
  }) : (tensor<16x32xi32>) -> tensor<16x32xi32>
  tt.return
}
