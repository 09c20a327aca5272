// RUN: warploom-opt %s -split-input-file -convert-triton-to-tritongpu='target=cuda:90' -tritongpu-coalesce \
// RUN:   -mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: @converts_around_the_access
// CHECK: %[[PTRS:.*]] = ttg.convert_layout %{{.*}} : tensor<1024x!tt.ptr<f16>, {{.*}} -> {{.*}}sizePerThread = [8]
// CHECK-NEXT: %[[MASK:.*]] = ttg.convert_layout %arg1 {{.*}} -> {{.*}}sizePerThread = [8]
// CHECK-NEXT: %[[OTHER:.*]] = ttg.convert_layout %arg2 {{.*}} -> {{.*}}sizePerThread = [8]
// CHECK-NEXT: %[[LOADED:.*]] = tt.load %[[PTRS]], %[[MASK]], %[[OTHER]] evictionPolicy = evict_last
// CHECK-NEXT: %[[BACK:.*]] = ttg.convert_layout %[[LOADED]] {{.*}} -> {{.*}}sizePerThread = [1]
// CHECK-NEXT: tt.return %[[BACK]]
tt.func @converts_around_the_access(%base: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %mask: tensor<1024xi1>, %other: tensor<1024xf16>) -> tensor<1024xf16> {
  %range = tt.make_range {start = 0 : i32, end = 1024 : i32} : tensor<1024xi32>
  %bases = tt.splat %base : !tt.ptr<f16> -> tensor<1024x!tt.ptr<f16>>
  %ptrs = tt.addptr %bases, %range : tensor<1024x!tt.ptr<f16>>, tensor<1024xi32>
  %x = tt.load %ptrs, %mask, %other evictionPolicy = evict_last : tensor<1024x!tt.ptr<f16>>
  tt.return %x : tensor<1024xf16>
}

// -----

// CHECK-LABEL: @at_most_128_bits
// CHECK: tt.load {{.*}}sizePerThread = [2]
tt.func @at_most_128_bits(%ptrs: tensor<4096x!tt.ptr<f64>> {tt.contiguity = 4096 : i32, tt.divisibility = 1024 : i32}) {
  %x = tt.load %ptrs : tensor<4096x!tt.ptr<f64>>
  tt.return
}

// CHECK-LABEL: @bounded_by_alignment
// CHECK: tt.load {{.*}}sizePerThread = [4]
tt.func @bounded_by_alignment(%ptrs: tensor<4096x!tt.ptr<i8>> {tt.contiguity = 4096 : i32, tt.divisibility = 4 : i32}) {
  %x = tt.load %ptrs : tensor<4096x!tt.ptr<i8>>
  tt.return
}

// CHECK-LABEL: @bounded_by_contiguity
// CHECK: tt.load {{.*}}sizePerThread = [8]
tt.func @bounded_by_contiguity(%ptrs: tensor<4096x!tt.ptr<i8>> {tt.contiguity = 8 : i32, tt.divisibility = 16 : i32}) {
  %x = tt.load %ptrs : tensor<4096x!tt.ptr<i8>>
  tt.return
}

// CHECK-LABEL: @bounded_by_elements_per_thread
// CHECK: tt.load {{.*}}sizePerThread = [2]
tt.func @bounded_by_elements_per_thread(%ptrs: tensor<256x!tt.ptr<i8>> {tt.contiguity = 256 : i32, tt.divisibility = 16 : i32}) {
  %x = tt.load %ptrs : tensor<256x!tt.ptr<i8>>
  tt.return
}

// CHECK-LABEL: @atomics
// CHECK: tt.atomic_rmw {{.*}}sizePerThread = [4]
// CHECK: tt.atomic_cas {{.*}}sizePerThread = [4]
tt.func @atomics(%ptrs: tensor<1024x!tt.ptr<i32>> {tt.contiguity = 1024 : i32, tt.divisibility = 16 : i32}, %x: tensor<1024xi32>) {
  %old = tt.atomic_rmw add, relaxed, gpu, %ptrs, %x : (tensor<1024x!tt.ptr<i32>>, tensor<1024xi32>) -> tensor<1024xi32>
  %seen = tt.atomic_cas relaxed, gpu, %ptrs, %old, %x : (tensor<1024x!tt.ptr<i32>>, tensor<1024xi32>, tensor<1024xi32>) -> tensor<1024xi32>
  tt.return
}

// CHECK-LABEL: @scalars_stay
// CHECK-NEXT: tt.load
// CHECK-NEXT: tt.store
tt.func @scalars_stay(%ptr: !tt.ptr<f32>) {
  %x = tt.load %ptr : !tt.ptr<f32>
  tt.store %ptr, %x : !tt.ptr<f32>
  tt.return
}

// -----

// A load takes the width of the widest access that it is connected with. A store keeps its own.
// CHECK-LABEL: @connected_accesses
// CHECK: tt.load {{.*}}f32{{.*}}sizePerThread = [8]
// CHECK: tt.store {{.*}}f16{{.*}}sizePerThread = [8]
// CHECK: tt.store {{.*}}f32{{.*}}sizePerThread = [4]
// CHECK: tt.load {{.*}}f32{{.*}}sizePerThread = [4]
tt.func @connected_accesses(
    %floats: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %halves: !tt.ptr<f16> {tt.divisibility = 16 : i32},
    %apart: tensor<1024x!tt.ptr<f32>> {tt.contiguity = 1024 : i32, tt.divisibility = 16 : i32}) {
  %range = tt.make_range {start = 0 : i32, end = 1024 : i32} : tensor<1024xi32>
  %float_bases = tt.splat %floats : !tt.ptr<f32> -> tensor<1024x!tt.ptr<f32>>
  %float_ptrs = tt.addptr %float_bases, %range : tensor<1024x!tt.ptr<f32>>, tensor<1024xi32>
  %half_bases = tt.splat %halves : !tt.ptr<f16> -> tensor<1024x!tt.ptr<f16>>
  %half_ptrs = tt.addptr %half_bases, %range : tensor<1024x!tt.ptr<f16>>, tensor<1024xi32>
  %x = tt.load %float_ptrs : tensor<1024x!tt.ptr<f32>>
  %narrow = arith.truncf %x : tensor<1024xf32> to tensor<1024xf16>
  tt.store %half_ptrs, %narrow : tensor<1024x!tt.ptr<f16>>
  tt.store %float_ptrs, %x : tensor<1024x!tt.ptr<f32>>
  %y = tt.load %apart : tensor<1024x!tt.ptr<f32>>
  tt.return
}
