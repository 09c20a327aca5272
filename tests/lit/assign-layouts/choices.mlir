// RUN: warploom-opt %s -split-input-file -convert-triton-to-tritongpu -tritongpu-coalesce -tritongpu-accelerate-matmul -warploom-assign-layouts | FileCheck %s

// Index arithmetic is computed in each layout that needs it. Only the data is converted, once, while it is narrow.
// CHECK-LABEL: @transpose
// CHECK-NOT: ttg.convert_layout
// CHECK: %[[LOADED:.*]] = tt.load
// CHECK-NEXT: ttg.convert_layout %[[LOADED]] : tensor<64x64xf16,
// CHECK-NOT: ttg.convert_layout
// CHECK: tt.store
tt.func @transpose(%from: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %to: !tt.ptr<f32> {tt.divisibility = 16 : i32}) {
  %range = tt.make_range {start = 0 : i32, end = 4096 : i32} : tensor<4096xi32>
  %rows = tt.reshape %range : tensor<4096xi32> -> tensor<64x64xi32>
  %columns = tt.trans %rows {order = array<i32: 1, 0>} : tensor<64x64xi32> -> tensor<64x64xi32>
  %froms = tt.splat %from : !tt.ptr<f16> -> tensor<64x64x!tt.ptr<f16>>
  %tos = tt.splat %to : !tt.ptr<f32> -> tensor<64x64x!tt.ptr<f32>>
  %src = tt.addptr %froms, %rows : tensor<64x64x!tt.ptr<f16>>, tensor<64x64xi32>
  %dst = tt.addptr %tos, %columns : tensor<64x64x!tt.ptr<f32>>, tensor<64x64xi32>
  %x = tt.load %src : tensor<64x64x!tt.ptr<f16>>
  %wide = arith.extf %x : tensor<64x64xf16> to tensor<64x64xf32>
  tt.store %dst, %wide : tensor<64x64x!tt.ptr<f32>>
  tt.return
}

// -----

// The accumulator stays in the tensor cores' layout around the loop, and a bias is loaded straight into that layout.
// CHECK-LABEL: @biased
// CHECK: scf.for {{.*}} -> (tensor<64x64xf32, #mma>)
// CHECK-NOT: ttg.convert_layout
// CHECK: tt.load {{.*}} : tensor<64x!tt.ptr<f32>, #ttg.slice<{dim = 0, parent = #mma}>>
// CHECK-NOT: ttg.convert_layout
// CHECK: arith.addf {{.*}} : tensor<64x64xf32, #mma>
tt.func @biased(%a: tensor<64x64xf16>, %bias: !tt.ptr<f32>, %n: i32) -> tensor<64x64xf32> {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %zero = arith.constant dense<0.0> : tensor<64x64xf32>
  %sum = scf.for %i = %c0 to %n step %c1 iter_args(%acc = %zero) -> tensor<64x64xf32> : i32 {
    %next = tt.dot %a, %a, %acc : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
    scf.yield %next : tensor<64x64xf32>
  }
  %range = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
  %base = tt.splat %bias : !tt.ptr<f32> -> tensor<64x!tt.ptr<f32>>
  %pointers = tt.addptr %base, %range : tensor<64x!tt.ptr<f32>>, tensor<64xi32>
  %values = tt.load %pointers : tensor<64x!tt.ptr<f32>>
  %row = tt.expand_dims %values {axis = 0 : i32} : tensor<64xf32> -> tensor<1x64xf32>
  %all = tt.broadcast %row : tensor<1x64xf32> -> tensor<64x64xf32>
  %out = arith.addf %all, %sum : tensor<64x64xf32>
  tt.return %out : tensor<64x64xf32>
}

// -----

// A transposed operand becomes a view of shared memory.
// RUN: warploom-opt %s -split-input-file -convert-triton-to-tritongpu -tritongpu-accelerate-matmul -warploom-assign-layouts -warploom-orient-operands | FileCheck %s --check-prefix=VIEW
// VIEW-LABEL: @times_transposed
// VIEW-NOT: tt.trans
// VIEW: %[[B:[0-9]+]] = ttg.memdesc_trans
// VIEW: ttng.warp_group_dot %{{[0-9]+}}, %[[B]],
tt.func @times_transposed(%a: tensor<64x32xf16>, %b: tensor<128x32xf16>, %c: tensor<64x128xf32>) -> tensor<64x128xf32> {
  %bt = tt.trans %b {order = array<i32: 1, 0>} : tensor<128x32xf16> -> tensor<32x128xf16>
  %d = tt.dot %a, %bt, %c : tensor<64x32xf16> * tensor<32x128xf16> -> tensor<64x128xf32>
  tt.return %d : tensor<64x128xf32>
}

// -----

// An outer product takes the layout of the tile that it meets. A loop with no dot has no ring, so its vectors are
// loaded straight into that layout.
// CHECK: #[[WIDE:blocked[0-9]*]] = #ttg.blocked<{sizePerThread = [1, 4]
// CHECK-LABEL: @outer_products
// CHECK-NOT: ttg.convert_layout
// CHECK: scf.for {{.*}} -> (tensor<32x32xf32, #[[WIDE]]>)
// CHECK-NOT: ttg.convert_layout
// CHECK: tt.store {{.*}} #[[WIDE]]>
tt.func @outer_products(%tile: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %v: !tt.ptr<f32>, %n: i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %zero = arith.constant dense<0.0> : tensor<32x32xf32>
  %all = tt.make_range {start = 0 : i32, end = 1024 : i32} : tensor<1024xi32>
  %rows = tt.reshape %all : tensor<1024xi32> -> tensor<32x32xi32>
  %tiles = tt.splat %tile : !tt.ptr<f32> -> tensor<32x32x!tt.ptr<f32>>
  %at = tt.addptr %tiles, %rows : tensor<32x32x!tt.ptr<f32>>, tensor<32x32xi32>
  %weights = tt.load %at : tensor<32x32x!tt.ptr<f32>>
  %range = tt.make_range {start = 0 : i32, end = 32 : i32} : tensor<32xi32>
  %sum = scf.for %i = %c0 to %n step %c1 iter_args(%acc = %zero) -> tensor<32x32xf32> : i32 {
    %moved = tt.addptr %v, %i : !tt.ptr<f32>, i32
    %base = tt.splat %moved : !tt.ptr<f32> -> tensor<32x!tt.ptr<f32>>
    %pointers = tt.addptr %base, %range : tensor<32x!tt.ptr<f32>>, tensor<32xi32>
    %vector = tt.load %pointers : tensor<32x!tt.ptr<f32>>
    %column = tt.expand_dims %vector {axis = 1 : i32} : tensor<32xf32> -> tensor<32x1xf32>
    %row = tt.expand_dims %vector {axis = 0 : i32} : tensor<32xf32> -> tensor<1x32xf32>
    %columns = tt.broadcast %column : tensor<32x1xf32> -> tensor<32x32xf32>
    %repeated = tt.broadcast %row : tensor<1x32xf32> -> tensor<32x32xf32>
    %outer = arith.mulf %columns, %repeated : tensor<32x32xf32>
    %weighted = arith.mulf %outer, %weights : tensor<32x32xf32>
    %next = arith.addf %acc, %weighted : tensor<32x32xf32>
    scf.yield %next : tensor<32x32xf32>
  }
  tt.store %at, %sum : tensor<32x32x!tt.ptr<f32>>
  tt.return
}

// -----

// In the tensor cores' layout, a store of 16-bit elements would write half of each sector at a time.
// CHECK-LABEL: @whole_sectors
// CHECK: ttg.convert_layout {{.*}} : tensor<64x32xf16, #mma>
// CHECK: tt.store {{.*}} #blocked
tt.func @whole_sectors(%a: tensor<64x64xf16>, %b: tensor<64x32xf16>, %to: !tt.ptr<f16> {tt.divisibility = 16 : i32}) {
  %zero = arith.constant dense<0.0> : tensor<64x32xf32>
  %product = tt.dot %a, %b, %zero : tensor<64x64xf16> * tensor<64x32xf16> -> tensor<64x32xf32>
  %narrow = arith.truncf %product : tensor<64x32xf32> to tensor<64x32xf16>
  %all = tt.make_range {start = 0 : i32, end = 2048 : i32} : tensor<2048xi32>
  %rows = tt.reshape %all : tensor<2048xi32> -> tensor<64x32xi32>
  %tos = tt.splat %to : !tt.ptr<f16> -> tensor<64x32x!tt.ptr<f16>>
  %at = tt.addptr %tos, %rows : tensor<64x32x!tt.ptr<f16>>, tensor<64x32xi32>
  tt.store %at, %narrow : tensor<64x32x!tt.ptr<f16>>
  tt.return
}

// -----

// A product that is also reduced stays where it is, so what is stored of it is converted once it is narrow.
// CHECK-LABEL: @also_reduced
// CHECK: ttng.warp_group_dot
// CHECK-NOT: ttg.convert_layout {{.*}} : tensor<64x64xf32
// CHECK: ttg.convert_layout {{.*}} : tensor<64x64xf16, #mma>
// CHECK: tt.store
tt.func @also_reduced(%a: tensor<64x16xf16>, %b: tensor<16x64xf16>, %to: !tt.ptr<f16> {tt.divisibility = 16 : i32})
    -> tensor<64xf32> {
  %zero = arith.constant dense<0.0> : tensor<64x64xf32>
  %product = tt.dot %a, %b, %zero : tensor<64x16xf16> * tensor<16x64xf16> -> tensor<64x64xf32>
  %sizes = math.absf %product : tensor<64x64xf32>
  %sums = "tt.reduce"(%sizes) <{axis = 1 : i32}> ({
  ^bb0(%x: f32, %y: f32):
    %sum = arith.addf %x, %y : f32
    tt.reduce.return %sum : f32
  }) : (tensor<64x64xf32>) -> tensor<64xf32>
  %narrow = arith.truncf %product : tensor<64x64xf32> to tensor<64x64xf16>
  %all = tt.make_range {start = 0 : i32, end = 4096 : i32} : tensor<4096xi32>
  %rows = tt.reshape %all : tensor<4096xi32> -> tensor<64x64xi32>
  %tos = tt.splat %to : !tt.ptr<f16> -> tensor<64x64x!tt.ptr<f16>>
  %at = tt.addptr %tos, %rows : tensor<64x64x!tt.ptr<f16>>, tensor<64x64xi32>
  tt.store %at, %narrow : tensor<64x64x!tt.ptr<f16>>
  tt.return %sums : tensor<64xf32>
}
