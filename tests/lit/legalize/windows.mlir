// RUN: warploom-opt %s -split-input-file -verify-diagnostics -warploom-expand-block-pointers \
// RUN:   -warploom-expand-descriptors -canonicalize -loop-invariant-code-motion | FileCheck %s

// Only the offset is carried, and the pointers move by one scalar.
// CHECK-LABEL: @block_pointer
// CHECK-DAG: %[[NAN:.*]] = arith.constant dense<0x7FFFFFFF> : tensor<8xf32>
// CHECK: %[[START:.*]] = tt.addptr
// CHECK: scf.for {{.*}} iter_args(%[[OFFSET:[a-z0-9]+]] = %{{[a-z0-9]+}}) -> (i64)
// CHECK: %[[MASK:.*]] = arith.andi
// CHECK-NEXT: %[[MOVED:.*]] = tt.splat %[[OFFSET]]
// CHECK-NEXT: %[[AT:.*]] = tt.addptr %[[START]], %[[MOVED]]
// CHECK-NEXT: %[[X:.*]] = tt.load %[[AT]], %[[MASK]], %[[NAN]] evictionPolicy = evict_first
// CHECK: tt.store %{{[0-9]+}}, %[[X]] :
tt.func @block_pointer(%base: !tt.ptr<f32>, %size: i64, %n: i32) {
  %one = arith.constant 1 : i64
  %c8 = arith.constant 8 : i32
  %start = tt.make_tensor_ptr %base, [%size], [%one], [%n] {order = array<i32: 0>} : <tensor<8xf32>>
  %0 = scf.for %i = %c8 to %n step %c8 iter_args(%p = %start) -> (!tt.ptr<tensor<8xf32>>) : i32 {
    %x = tt.load %p evictionPolicy = evict_first {boundaryCheck = array<i32: 0>, padding = 2 : i32} : !tt.ptr<tensor<8xf32>>
    tt.store %p, %x : !tt.ptr<tensor<8xf32>>
    %next = tt.advance %p, [%c8] : <tensor<8xf32>>
    scf.yield %next : !tt.ptr<tensor<8xf32>>
  }
  tt.return
}

// -----

// 16 bytes are 4 elements.
// CHECK-LABEL: @descriptor
// CHECK: tt.addptr %arg0, {{.*}} {tt.divisibility = 16 : i32}
// CHECK-NEXT: arith.addi %arg2, {{.*}} {tt.divisibility = 4 : i32}
// CHECK: tt.atomic_rmw umax, relaxed, gpu
tt.func @descriptor(%base: !tt.ptr<i32>, %n: i32, %stride: i64, %x: tensor<8x8xi32>) {
  %one = arith.constant 1 : i64
  %0 = tt.make_tensor_descriptor %base, [%n, %n], [%stride, %one] : <i32>, <tensor<8x8xui32>>
  tt.descriptor_reduce max, %0[%n, %n], %x : !tt.tensordesc<tensor<8x8xui32>>, tensor<8x8xi32>
  tt.return
}

// -----

tt.func @wrapping_count(%base: !tt.ptr<i32>, %n: i32, %one: i64, %x: tensor<8xi32>) {
  %0 = tt.make_tensor_descriptor %base, [%n], [%one] : <i32>, <tensor<8xi32>>
  // expected-error @below {{no atomic instruction does a descriptor's `inc` on this type}}
  tt.descriptor_reduce inc, %0[%n], %x : !tt.tensordesc<tensor<8xi32>>, tensor<8xi32>
  tt.return
}

// -----

// expected-error @below {{cannot be a parameter}}
tt.func @from_the_host(%desc: !tt.tensordesc<tensor<8xf16>>) {
  tt.return
}
