// RUN: warploom-opt %s -convert-triton-to-tritongpu='target=cuda:90' -tritongpu-coalesce -mlir-print-local-scope \
// RUN:   | FileCheck %s

// CHECK-LABEL: @transposing_copy
// CHECK: tt.load {{.*}}{sizePerThread = [1, 4], threadsPerWarp = [2, 16], warpsPerCTA = [4, 1], order = [1, 0]}
// CHECK: tt.store {{.*}}{sizePerThread = [4, 1], threadsPerWarp = [16, 2], warpsPerCTA = [1, 4], order = [0, 1]}
tt.func @transposing_copy(
    %rows: tensor<64x64x!tt.ptr<f32>> {tt.contiguity = dense<[1, 64]> : tensor<2xi32>, tt.divisibility = dense<[4, 16]> : tensor<2xi32>},
    %columns: tensor<64x64x!tt.ptr<f32>> {tt.contiguity = dense<[64, 1]> : tensor<2xi32>, tt.divisibility = dense<[16, 4]> : tensor<2xi32>}) {
  %x = tt.load %rows : tensor<64x64x!tt.ptr<f32>>
  tt.store %columns, %x : tensor<64x64x!tt.ptr<f32>>
  tt.return
}

// CHECK-LABEL: @middle_dimension
// CHECK: tt.load {{.*}}{sizePerThread = [1, 8, 1], threadsPerWarp = [1, 4, 8], warpsPerCTA = [4, 1, 1], order = [1, 2, 0]}
tt.func @middle_dimension(
    %ptrs: tensor<8x32x8x!tt.ptr<f16>> {tt.contiguity = dense<[1, 32, 1]> : tensor<3xi32>, tt.divisibility = dense<[2, 16, 2]> : tensor<3xi32>}) {
  %x = tt.load %ptrs : tensor<8x32x8x!tt.ptr<f16>>
  tt.return
}

// CHECK-LABEL: @scattered_stays_row_major
// CHECK: tt.load {{.*}}{sizePerThread = [1, 1], threadsPerWarp = [1, 32], warpsPerCTA = [2, 2], order = [1, 0]}
tt.func @scattered_stays_row_major(%ptrs: tensor<64x64x!tt.ptr<f32>>) {
  %x = tt.load %ptrs : tensor<64x64x!tt.ptr<f32>>
  tt.return
}
