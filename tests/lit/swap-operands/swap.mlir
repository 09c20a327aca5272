// RUN: warploom-opt %s -warploom-swap-operands | FileCheck %s
// RUN: warploom-opt %s -warploom-swap-operands=num-warps=2 | FileCheck %s --check-prefix=FEW
// FEW-LABEL: @small_m
// FEW: tt.dot {{.*}} -> tensor<16x64xf32>

// Nothing but the activations' view is transposed in the loops.
// CHECK-LABEL: @small_m
// CHECK: %[[ZERO:.*]] = arith.constant {{.*}} : tensor<64x16xf32>
// CHECK: %[[OUTER:.*]] = scf.for {{.*}} iter_args(%[[SO_FAR:.*]] = %[[ZERO]])
// CHECK-NEXT: %[[INNER:.*]] = scf.for {{.*}} iter_args(%[[ACC:.*]] = %[[SO_FAR]])
// CHECK-NEXT: %[[X:.*]] = tt.load %arg0
// CHECK-NEXT: %[[W:.*]] = tt.load %arg1
// CHECK-NEXT: %[[XT:.*]] = tt.trans %[[X]]
// CHECK-NEXT: %[[SUM:.*]] = tt.dot %[[W]], %[[XT]], %[[ACC]]
// CHECK-NEXT: scf.yield %[[SUM]]
// The ring stays as small as that of mma.sync.
// CHECK-NEXT: } {warploom.num_stages = 2 : i32}
// CHECK: scf.yield %[[INNER]]
// CHECK: tt.trans %[[OUTER]]
tt.func @small_m(%x: tensor<16x32x!tt.ptr<f16>>, %w: tensor<64x32x!tt.ptr<f16>>, %n: i32) -> tensor<16x64xf32> {
  %zero = arith.constant dense<0.0> : tensor<16x64xf32>
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %0 = scf.for %i = %c0 to %n step %c1 iter_args(%so_far = %zero) -> (tensor<16x64xf32>) : i32 {
    %1 = scf.for %j = %c0 to %n step %c1 iter_args(%acc = %so_far) -> (tensor<16x64xf32>) : i32 {
      %a = tt.load %x : tensor<16x32x!tt.ptr<f16>>
      %b = tt.load %w : tensor<64x32x!tt.ptr<f16>>
      %bt = tt.trans %b {order = array<i32: 1, 0>} : tensor<64x32xf16> -> tensor<32x64xf16>
      %sum = tt.dot %a, %bt, %acc : tensor<16x32xf16> * tensor<32x64xf16> -> tensor<16x64xf32>
      scf.yield %sum : tensor<16x64xf32>
    }
    scf.yield %1 : tensor<16x64xf32>
  }
  tt.return %0 : tensor<16x64xf32>
}

// The decoded operand stays in registers. The other is from before the loop, and is transposed there.
// CHECK-LABEL: @decoded
// CHECK: %[[AT:.*]] = tt.trans %arg0
// CHECK: scf.for
// CHECK: tt.dot %{{[0-9]+}}, %[[AT]], {{.*}} : tensor<64x32xf16> * tensor<32x128xf16>
// A loop that stores its sums on every trip would have to transpose them each time.
// RUN: sed 's|// state: ||' %s | warploom-opt -warploom-swap-operands | FileCheck %s --check-prefix=STATE
// STATE-LABEL: @decoded
// STATE: tt.dot {{.*}} : tensor<128x32xf16> * tensor<32x64xf16>
tt.func @decoded(%a: tensor<128x32xf16>, %ws: tensor<32x64x!tt.ptr<i8>>, %c: tensor<128x64xf32>,
                 %states: tensor<128x64x!tt.ptr<f32>>, %first: i32, %last: i32, %step: i32) -> tensor<128x64xf32> {
  %sum = scf.for %i = %first to %last step %step iter_args(%acc = %c) -> (tensor<128x64xf32>) : i32 {
    // state: tt.store %states, %acc : tensor<128x64x!tt.ptr<f32>>
    %w = tt.load %ws : tensor<32x64x!tt.ptr<i8>>
    %b = arith.sitofp %w : tensor<32x64xi8> to tensor<32x64xf16>
    %next = tt.dot %a, %b, %acc : tensor<128x32xf16> * tensor<32x64xf16> -> tensor<128x64xf32>
    scf.yield %next : tensor<128x64xf32>
  }
  tt.return %sum : tensor<128x64xf32>
}

// A single product would pay for its transposed result what it saves on its operand.
// CHECK-LABEL: @once
// CHECK-NOT: tt.trans
tt.func @once(%a: tensor<128x32xf16>, %w: tensor<32x64xi8>, %c: tensor<128x64xf32>) -> tensor<128x64xf32> {
  %b = arith.sitofp %w : tensor<32x64xi8> to tensor<32x64xf16>
  %0 = tt.dot %a, %b, %c : tensor<128x32xf16> * tensor<32x64xf16> -> tensor<128x64xf32>
  tt.return %0 : tensor<128x64xf32>
}

// CHECK-LABEL: @both_decoded
// CHECK-NOT: tt.trans
tt.func @both_decoded(%w: tensor<64x64xi8>, %c: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %b = arith.sitofp %w : tensor<64x64xi8> to tensor<64x64xf16>
  %0 = tt.dot %b, %b, %c : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
  tt.return %0 : tensor<64x64xf32>
}

// CHECK-LABEL: @chained
// CHECK-NOT: tt.trans
tt.func @chained(%q: tensor<16x64xf16>, %k: tensor<64x64xf16>, %c: tensor<16x64xf16>) -> tensor<16x64xf16> {
  %0 = tt.dot %q, %k, %c : tensor<16x64xf16> * tensor<64x64xf16> -> tensor<16x64xf16>
  %1 = tt.dot %0, %k, %c : tensor<16x64xf16> * tensor<64x64xf16> -> tensor<16x64xf16>
  tt.return %1 : tensor<16x64xf16>
}

// CHECK-LABEL: @exact_f32
// CHECK-NOT: tt.trans
tt.func @exact_f32(%a: tensor<16x64xf32>, %b: tensor<64x64xf32>) -> tensor<16x64xf32> {
  %0 = tt.dot %a, %b, %a : tensor<16x64xf32> * tensor<64x64xf32> -> tensor<16x64xf32>
  tt.return %0 : tensor<16x64xf32>
}

// Bytes that are contiguous along N would have to be transposed through registers.
// CHECK-LABEL: @bytes_across_k
// CHECK-NOT: tt.trans
tt.func @bytes_across_k(%a: tensor<16x32xi8>, %w: !tt.tensordesc<tensor<32x64xsi8>>, %i: i32, %c: tensor<16x64xi32>)
    -> tensor<16x64xi32> {
  %b = tt.descriptor_load %w[%i, %i] : !tt.tensordesc<tensor<32x64xsi8>> -> tensor<32x64xi8>
  %0 = tt.dot %a, %b, %c : tensor<16x32xi8> * tensor<32x64xi8> -> tensor<16x64xi32>
  tt.return %0 : tensor<16x64xi32>
}

// CHECK-LABEL: @scaled
// CHECK: tt.dot_scaled %{{[0-9]+}} scale %arg2, %{{[0-9]+}}, %{{[0-9]+}} lhs = e2m1 rhs = bf16
tt.func @scaled(%a: tensor<16x64xbf16>, %b: tensor<32x64xi8>, %s: tensor<64x2xi8>, %c: tensor<16x64xf32>)
    -> tensor<16x64xf32> {
  %0 = tt.dot_scaled %a, %b scale %s, %c lhs = bf16 rhs = e2m1 {fastMath = false}
      : tensor<16x64xbf16> * tensor<32x64xi8>, tensor<64x2xi8> -> tensor<16x64xf32>
  tt.return %0 : tensor<16x64xf32>
}

// A conditional that only chooses between a load and zeros decodes nothing, so both operands can stay in shared memory.
// CHECK-LABEL: @loaded_or_zero
// CHECK-NOT: tt.trans
// CHECK: tt.return
tt.func @loaded_or_zero(%x: tensor<64x32x!tt.ptr<f16>>, %w: tensor<32x64x!tt.ptr<f16>>, %is_first: i1) -> tensor<64x64xf32> {
  %zero = arith.constant dense<0.0> : tensor<64x64xf32>
  %no_state = arith.constant dense<0.0> : tensor<32x64xf16>
  %a = tt.load %x : tensor<64x32x!tt.ptr<f16>>
  %b = scf.if %is_first -> tensor<32x64xf16> {
    scf.yield %no_state : tensor<32x64xf16>
  } else {
    %state = tt.load %w : tensor<32x64x!tt.ptr<f16>>
    scf.yield %state : tensor<32x64xf16>
  }
  %sum = tt.dot %a, %b, %zero : tensor<64x32xf16> * tensor<32x64xf16> -> tensor<64x64xf32>
  tt.return %sum : tensor<64x64xf32>
}
