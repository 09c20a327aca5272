// RUN: warploom-opt %s -split-input-file -warploom-expand-descriptors=unless-tma | FileCheck %s

// Rows of a multiple of 16 bytes are stored by TMA.
// CHECK-LABEL: @whole_units
// CHECK: tt.descriptor_store
tt.func @whole_units(%base: !tt.ptr<f32>, %columns: i32 {tt.divisibility = 4 : i32}, %stride: i64, %tile: tensor<16x16xf32>) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i64
  %desc = tt.make_tensor_descriptor %base, [%columns, %columns], [%stride, %c1] : <f32>, <tensor<16x16xf32>>
  tt.descriptor_store %desc[%c0, %c0], %tile : !tt.tensordesc<tensor<16x16xf32>>, tensor<16x16xf32>
  tt.return
}

// -----

// It would write up to 15 bytes past the end of any other row, and only for a matrix can threads stand in.
// CHECK-LABEL: @part_of_a_unit
// CHECK-NOT: tt.descriptor_store
// CHECK: tt.store
tt.func @part_of_a_unit(%base: !tt.ptr<f32>, %columns: i32 {tt.divisibility = 2 : i32}, %tile: tensor<256xf32>) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i64
  %desc = tt.make_tensor_descriptor %base, [%columns], [%c1] : <f32>, <tensor<256xf32>>
  tt.descriptor_store %desc[%c0], %tile : !tt.tensordesc<tensor<256xf32>>, tensor<256xf32>
  tt.return
}

// -----

// Nor can it start a block at any column.
// CHECK-LABEL: @any_column
// CHECK-NOT: tt.descriptor_load
// CHECK: tt.load
tt.func @any_column(%base: !tt.ptr<f32>, %size: i32, %stride: i64, %column: i32) -> tensor<16x16xf32> {
  %c1 = arith.constant 1 : i64
  %desc = tt.make_tensor_descriptor %base, [%size, %size], [%stride, %c1] : <f32>, <tensor<16x16xf32>>
  %tile = tt.descriptor_load %desc[%column, %column] : !tt.tensordesc<tensor<16x16xf32>> -> tensor<16x16xf32>
  tt.return %tile : tensor<16x16xf32>
}
