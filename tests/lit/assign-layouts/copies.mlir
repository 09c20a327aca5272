// Choices that keep threads from holding, loading or computing copies of an element.
// RUN: warploom-opt %s -split-input-file -convert-triton-to-tritongpu -tritongpu-coalesce -tritongpu-accelerate-matmul -warploom-assign-layouts | FileCheck %s

// The halves lie in different warps. They are traded, so each thread has 4 of the 512 elements of a half, and not 8.
// CHECK: #[[HALF:linear[0-9]]] = #ttg.linear<{register = {{..}}1], [2]], lane
// CHECK: @halves_in_other_warps
// CHECK: tt.split
// CHECK-SAME: -> tensor<512xf32, #[[HALF]]>
tt.func @halves_in_other_warps(%from: !tt.ptr<f32> {tt.divisibility = 16 : i32}) -> f32 {
  %range = tt.make_range {start = 0 : i32, end = 1024 : i32} : tensor<1024xi32>
  %base = tt.splat %from : !tt.ptr<f32> -> tensor<1024x!tt.ptr<f32>>
  %at = tt.addptr %base, %range : tensor<1024x!tt.ptr<f32>>, tensor<1024xi32>
  %loaded = tt.load %at : tensor<1024x!tt.ptr<f32>>
  %exp = math.exp2 %loaded : tensor<1024xf32>
  %parts = tt.reshape %exp : tensor<1024xf32> -> tensor<4x2x128xf32>
  %last = tt.trans %parts {order = array<i32: 0, 2, 1>} : tensor<4x2x128xf32> -> tensor<4x128x2xf32>
  %pairs = tt.reshape %last : tensor<4x128x2xf32> -> tensor<512x2xf32>
  %low, %high = tt.split %pairs : tensor<512x2xf32> -> tensor<512xf32>
  %products = arith.mulf %low, %high : tensor<512xf32>
  %total = "tt.reduce"(%products) <{axis = 0 : i32}> ({
  ^bb0(%x: f32, %y: f32):
    %sum = arith.addf %x, %y : f32
    tt.reduce.return %sum : f32
  }) : (tensor<512xf32>) -> f32
  tt.return %total : f32
}

// -----

// Keys and values want their page numbers in two names for one layout. Each thread loads its own, once.
// Eight lanes fill a cache line, so a warp takes four rows at a time, and each thread needs two page numbers.
// CHECK: #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1]
// CHECK-LABEL: @pages
// CHECK: scf.for
// CHECK: tt.load {{.*}} : tensor<32x!tt.ptr<i32>, #ttg.slice
// CHECK-NOT: tt.load {{.*}} : tensor<32x!tt.ptr<i32>
// CHECK: scf.yield
tt.func @pages(%table: !tt.ptr<i32>, %k: !tt.ptr<f16> {tt.divisibility = 16 : i32},
               %v: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %q: tensor<16x128xf16>, %end: i32,
               %to: tensor<16x128x!tt.ptr<f32>>) {
  %zero = arith.constant 0 : i32
  %step = arith.constant 32 : i32
  %size = arith.constant dense<128> : tensor<32xi32>
  %no_scores = arith.constant dense<0.0> : tensor<16x32xf32>
  %empty = arith.constant dense<0.0> : tensor<16x128xf32>
  %tokens = tt.make_range {start = 0 : i32, end = 32 : i32} : tensor<32xi32>
  %d = tt.make_range {start = 0 : i32, end = 128 : i32} : tensor<128xi32>
  %d_column = tt.expand_dims %d {axis = 1 : i32} : tensor<128xi32> -> tensor<128x1xi32>
  %d_down = tt.broadcast %d_column : tensor<128x1xi32> -> tensor<128x32xi32>
  %ks = tt.splat %k : !tt.ptr<f16> -> tensor<128x32x!tt.ptr<f16>>
  %k_first = tt.addptr %ks, %d_down : tensor<128x32x!tt.ptr<f16>>, tensor<128x32xi32>
  %d_row = tt.expand_dims %d {axis = 0 : i32} : tensor<128xi32> -> tensor<1x128xi32>
  %d_across = tt.broadcast %d_row : tensor<1x128xi32> -> tensor<32x128xi32>
  %vs = tt.splat %v : !tt.ptr<f16> -> tensor<32x128x!tt.ptr<f16>>
  %v_first = tt.addptr %vs, %d_across : tensor<32x128x!tt.ptr<f16>>, tensor<32x128xi32>
  %out = scf.for %n = %zero to %end step %step iter_args(%acc = %empty) -> tensor<16x128xf32> : i32 {
    %entry = tt.addptr %table, %n : !tt.ptr<i32>, i32
    %entries = tt.splat %entry : !tt.ptr<i32> -> tensor<32x!tt.ptr<i32>>
    %own = tt.addptr %entries, %tokens : tensor<32x!tt.ptr<i32>>, tensor<32xi32>
    %pages = tt.load %own : tensor<32x!tt.ptr<i32>>
    %starts = arith.muli %pages, %size : tensor<32xi32>
    %row = tt.expand_dims %starts {axis = 0 : i32} : tensor<32xi32> -> tensor<1x32xi32>
    %across = tt.broadcast %row : tensor<1x32xi32> -> tensor<128x32xi32>
    %k_at = tt.addptr %k_first, %across : tensor<128x32x!tt.ptr<f16>>, tensor<128x32xi32>
    %keys = tt.load %k_at : tensor<128x32x!tt.ptr<f16>>
    %column = tt.expand_dims %starts {axis = 1 : i32} : tensor<32xi32> -> tensor<32x1xi32>
    %down = tt.broadcast %column : tensor<32x1xi32> -> tensor<32x128xi32>
    %v_at = tt.addptr %v_first, %down : tensor<32x128x!tt.ptr<f16>>, tensor<32x128xi32>
    %values = tt.load %v_at : tensor<32x128x!tt.ptr<f16>>
    %scores = tt.dot %q, %keys, %no_scores : tensor<16x128xf16> * tensor<128x32xf16> -> tensor<16x32xf32>
    %weights = arith.truncf %scores : tensor<16x32xf32> to tensor<16x32xf16>
    %next = tt.dot %weights, %values, %acc : tensor<16x32xf16> * tensor<32x128xf16> -> tensor<16x128xf32>
    scf.yield %next : tensor<16x128xf32>
  }
  tt.store %to, %out : tensor<16x128x!tt.ptr<f32>>
  tt.return
}

// -----

// A tile is loaded along its columns, and stored along its rows before and after a scan. Neither store converts it once it is wide.
// CHECK-LABEL: @scan_between_stores
// CHECK-NOT: ttg.convert_layout {{.*}} : tensor<64x64xf32
// CHECK: tt.return
tt.func @scan_between_stores(%from: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %terms: !tt.ptr<f32> {tt.divisibility = 16 : i32},
                             %sums: !tt.ptr<f32> {tt.divisibility = 16 : i32}) {
  %range = tt.make_range {start = 0 : i32, end = 4096 : i32} : tensor<4096xi32>
  %rows = tt.reshape %range : tensor<4096xi32> -> tensor<64x64xi32>
  %columns = tt.trans %rows {order = array<i32: 1, 0>} : tensor<64x64xi32> -> tensor<64x64xi32>
  %froms = tt.splat %from : !tt.ptr<f16> -> tensor<64x64x!tt.ptr<f16>>
  %from_at = tt.addptr %froms, %columns : tensor<64x64x!tt.ptr<f16>>, tensor<64x64xi32>
  %loaded = tt.load %from_at : tensor<64x64x!tt.ptr<f16>>
  %wide = arith.extf %loaded : tensor<64x64xf16> to tensor<64x64xf32>
  %term_bases = tt.splat %terms : !tt.ptr<f32> -> tensor<64x64x!tt.ptr<f32>>
  %term_at = tt.addptr %term_bases, %rows : tensor<64x64x!tt.ptr<f32>>, tensor<64x64xi32>
  tt.store %term_at, %wide : tensor<64x64x!tt.ptr<f32>>
  %running = "tt.scan"(%wide) <{axis = 1 : i32, reverse = false}> ({
  ^bb0(%x: f32, %y: f32):
    %sum = arith.addf %x, %y : f32
    tt.scan.return %sum : f32
  }) : (tensor<64x64xf32>) -> tensor<64x64xf32>
  %sum_bases = tt.splat %sums : !tt.ptr<f32> -> tensor<64x64x!tt.ptr<f32>>
  %sum_at = tt.addptr %sum_bases, %rows : tensor<64x64x!tt.ptr<f32>>, tensor<64x64xi32>
  tt.store %sum_at, %running : tensor<64x64x!tt.ptr<f32>>
  tt.return
}

// -----

// A reduction needs each row as it is loaded. The running sums take it so too, though their store would like another layout.
// CHECK-LABEL: @row_that_is_also_reduced
// CHECK: tt.load
// CHECK-NOT: tt.load
tt.func @row_that_is_also_reduced(%from: !tt.ptr<f16> {tt.divisibility = 16 : i32},
                                  %to: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %end: i32) {
  %zero = arith.constant 0 : i32
  %step = arith.constant 2048 : i32
  %empty = arith.constant dense<0.0> : tensor<2048xf32>
  %range = tt.make_range {start = 0 : i32, end = 2048 : i32} : tensor<2048xi32>
  %sums = scf.for %start = %zero to %end step %step iter_args(%acc = %empty) -> tensor<2048xf32> : i32 {
    %first = tt.addptr %from, %start : !tt.ptr<f16>, i32
    %firsts = tt.splat %first : !tt.ptr<f16> -> tensor<2048x!tt.ptr<f16>>
    %at = tt.addptr %firsts, %range : tensor<2048x!tt.ptr<f16>>, tensor<2048xi32>
    %row = tt.load %at : tensor<2048x!tt.ptr<f16>>
    %wide = arith.extf %row : tensor<2048xf16> to tensor<2048xf32>
    %sizes = math.absf %wide : tensor<2048xf32>
    %total = "tt.reduce"(%sizes) <{axis = 0 : i32}> ({
    ^bb0(%x: f32, %y: f32):
      %sum = arith.addf %x, %y : f32
      tt.reduce.return %sum : f32
    }) : (tensor<2048xf32>) -> f32
    %narrow = arith.truncf %total : f32 to f16
    %scale = tt.splat %narrow : f16 -> tensor<2048xf16>
    %scaled = arith.mulf %row, %scale : tensor<2048xf16>
    %term = arith.extf %scaled : tensor<2048xf16> to tensor<2048xf32>
    %next = arith.addf %acc, %term : tensor<2048xf32>
    scf.yield %next : tensor<2048xf32>
  }
  %tos = tt.splat %to : !tt.ptr<f32> -> tensor<2048x!tt.ptr<f32>>
  %to_at = tt.addptr %tos, %range : tensor<2048x!tt.ptr<f32>>, tensor<2048xi32>
  tt.store %to_at, %sums : tensor<2048x!tt.ptr<f32>>
  tt.return
}

// -----

// An FMA dot's operand would take 16 or 32 registers if it were loaded as the dot wants it, for 2 elements of the thread's own.
// CHECK-LABEL: @fma_operands
// CHECK-NOT: tt.load {{.*}}#ttg.dot_op
// CHECK: tt.dot
tt.func @fma_operands(%from: !tt.ptr<f32> {tt.divisibility = 16 : i32}) -> tensor<16x16xf32> {
  %zero = arith.constant dense<0.0> : tensor<16x16xf32>
  %range = tt.make_range {start = 0 : i32, end = 256 : i32} : tensor<256xi32>
  %rows = tt.reshape %range : tensor<256xi32> -> tensor<16x16xi32>
  %froms = tt.splat %from : !tt.ptr<f32> -> tensor<16x16x!tt.ptr<f32>>
  %at = tt.addptr %froms, %rows : tensor<16x16x!tt.ptr<f32>>, tensor<16x16xi32>
  %tile = tt.load %at : tensor<16x16x!tt.ptr<f32>>
  %square = tt.dot %tile, %tile, %zero : tensor<16x16xf32> * tensor<16x16xf32> -> tensor<16x16xf32>
  tt.return %square : tensor<16x16xf32>
}

// -----

// A mask out of a conditional takes the layout of the scores that it meets, and not that of the dot after them.
// CHECK-LABEL: @mask_from_a_branch
// CHECK: scf.if {{.*}} -> (tensor<32x32xi1, #mma>)
tt.func @mask_from_a_branch(%q: tensor<32x32xf16>, %k: tensor<32x32xf16>, %is_causal: i1, %end: i32) -> tensor<32x32xf32> {
  %zero = arith.constant dense<0.0> : tensor<32x32xf32>
  %all = arith.constant dense<true> : tensor<32x32xi1>
  %scores = tt.dot %q, %k, %zero : tensor<32x32xf16> * tensor<32x32xf16> -> tensor<32x32xf32>
  %mask = scf.if %is_causal -> tensor<32x32xi1> {
    %range = tt.make_range {start = 0 : i32, end = 1024 : i32} : tensor<1024xi32>
    %places = tt.reshape %range : tensor<1024xi32> -> tensor<32x32xi32>
    %ends = tt.splat %end : i32 -> tensor<32x32xi32>
    %before = arith.cmpi slt, %places, %ends : tensor<32x32xi32>
    scf.yield %before : tensor<32x32xi1>
  } else {
    scf.yield %all : tensor<32x32xi1>
  }
  %masked = arith.select %mask, %scores, %zero : tensor<32x32xi1>, tensor<32x32xf32>
  %weights = arith.truncf %masked : tensor<32x32xf32> to tensor<32x32xf16>
  %out = tt.dot %weights, %k, %zero : tensor<32x32xf16> * tensor<32x32xf16> -> tensor<32x32xf32>
  tt.return %out : tensor<32x32xf32>
}
