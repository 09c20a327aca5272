// RUN: warploom-opt %s -split-input-file -convert-triton-to-tritongpu='target=cuda:90' | FileCheck %s

// With 128 threads, 16x16 results are 2 for each thread.
// CHECK: [[$TILE:#blocked[0-9]*]] = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [2, 16], warpsPerCTA = [4, 1], order = [1, 0]}>
// CHECK-LABEL: @one_by_one
// CHECK-NEXT: %[[A:.*]] = ttg.convert_layout %arg0 {{.*}} -> tensor<16x16xf16, #ttg.dot_op<{opIdx = 0, parent = [[$TILE]]}>>
// CHECK-NEXT: %[[B:.*]] = ttg.convert_layout %arg0 {{.*}} -> tensor<16x16xf16, #ttg.dot_op<{opIdx = 1, parent = [[$TILE]]}>>
// CHECK: tt.dot %[[A]], %[[B]], {{.*}} -> tensor<16x16xf32, [[$TILE]]>
tt.func @one_by_one(%a: tensor<16x16xf16>, %c: tensor<16x16xf32>) -> tensor<16x16xf32> {
  %d = tt.dot %a, %a, %c : tensor<16x16xf16> * tensor<16x16xf16> -> tensor<16x16xf32>
  tt.return %d : tensor<16x16xf32>
}

// -----

// CHECK: [[$TILE:#blocked[0-9]*]] = #ttg.blocked<{sizePerThread = [2, 2], threadsPerWarp = [2, 16], warpsPerCTA = [4, 1], order = [1, 0]}>
// CHECK-LABEL: @two_by_two
// CHECK: %[[C:.*]] = ttg.convert_layout %arg2 : tensor<16x32xf32, [[PLAIN:#blocked[0-9]*]]> -> tensor<16x32xf32, [[$TILE]]>
// CHECK-NEXT: %[[D:.*]] = tt.dot %{{.*}}, %{{.*}}, %[[C]] {{.*}} -> tensor<16x32xf32, [[$TILE]]>
// CHECK-NEXT: %[[BACK:.*]] = ttg.convert_layout %[[D]] {{.*}} -> tensor<16x32xf32, [[PLAIN]]>
// CHECK-NEXT: tt.return %[[BACK]]
tt.func @two_by_two(%a: tensor<16x16xf16>, %b: tensor<16x32xf16>, %c: tensor<16x32xf32>) -> tensor<16x32xf32> {
  %d = tt.dot %a, %b, %c : tensor<16x16xf16> * tensor<16x32xf16> -> tensor<16x32xf32>
  tt.return %d : tensor<16x32xf32>
}

// -----

// CHECK: [[$TILE:#blocked[0-9]*]] = #ttg.blocked<{sizePerThread = [1, 4, 4], threadsPerWarp = [1, 4, 8], warpsPerCTA = [2, 2, 1], order = [2, 1, 0]}>
// CHECK-LABEL: @batched_four_by_four
// CHECK: tt.dot {{.*}} -> tensor<2x32x32xf32, [[$TILE]]>
tt.func @batched_four_by_four(%a: tensor<2x32x32xf16>, %c: tensor<2x32x32xf32>) -> tensor<2x32x32xf32> {
  %d = tt.dot %a, %a, %c : tensor<2x32x32xf16> * tensor<2x32x32xf16> -> tensor<2x32x32xf32>
  tt.return %d : tensor<2x32x32xf32>
}

// -----

// CHECK: [[$TILE:#blocked[0-9]*]] = #ttg.blocked<{sizePerThread = [2, 4], threadsPerWarp = [1, 32], warpsPerCTA = [1, 4], order = [1, 0]}>
// CHECK-LABEL: @tile_no_larger_than_the_result
// CHECK: tt.dot {{.*}} -> tensor<2x1024xf32, [[$TILE]]>
tt.func @tile_no_larger_than_the_result(%a: tensor<2x16xf16>, %b: tensor<16x1024xf16>, %c: tensor<2x1024xf32>) {
  %d = tt.dot %a, %b, %c : tensor<2x16xf16> * tensor<16x1024xf16> -> tensor<2x1024xf32>
  tt.return
}

// -----

// CHECK: [[$PLAIN:#blocked[0-9]*]] = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [1, 32], warpsPerCTA = [2, 2], order = [1, 0]}>
// CHECK-LABEL: @scaled_stays_plain
// CHECK-NEXT: tt.dot_scaled {{.*}} -> tensor<64x64xf32, [[$PLAIN]]>
// CHECK-NEXT: tt.return
tt.func @scaled_stays_plain(%a: tensor<64x64xf8E4M3FN>, %scale: tensor<64x2xi8>, %c: tensor<64x64xf32>) {
  %d = tt.dot_scaled %a scale %scale, %a scale %scale, %c lhs = e4m3 rhs = e4m3 {fastMath = false} : tensor<64x64xf8E4M3FN>, tensor<64x2xi8> * tensor<64x64xf8E4M3FN>, tensor<64x2xi8> -> tensor<64x64xf32>
  tt.return
}
