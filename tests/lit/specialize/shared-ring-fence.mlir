// Two loops share their rings. Threads read the first loop's tiles, so TMA may overwrite a slot only after a proxy fence.
// The first slots that the producer fills for the second loop were last read in the first, so it fences there too.
// RUN: warploom-opt %s --warploom-compile='num-warps=8' | FileCheck %s
// CHECK: wl.end_role
// CHECK: scf.for
// CHECK: ttg.memdesc_index [[EMPTY:%[0-9]+]][
// CHECK: ttng.wait_barrier
// CHECK-NEXT: ttng.fence_async_shared
// CHECK-COUNT-2: ttng.async_tma_copy_global_to_local
// CHECK: scf.for
// CHECK: ttg.memdesc_index [[EMPTY]][
// CHECK: ttng.wait_barrier
// CHECK-NEXT: ttng.fence_async_shared
// CHECK-COUNT-2: ttng.async_tma_copy_global_to_local

// If only tensor cores read the tiles, neither loop has the fence.
// RUN: sed 's/%%next, %%more/%%next, %%total/' %s > %t.mlir
// RUN: warploom-opt %t.mlir --warploom-compile='num-warps=8' | FileCheck %s --check-prefix=UNREAD
// UNREAD: wl.end_role
// UNREAD-NOT: ttng.fence_async_shared
// UNREAD: wl.end_role

tt.func public @k(%x: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %y: !tt.ptr<f16> {tt.divisibility = 16 : i32},
                  %to: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %depth: i32 {tt.divisibility = 16 : i32}) {
  %zero = arith.constant 0 : i32
  %step = arith.constant 64 : i32
  %rows = arith.constant 128 : i32
  %one = arith.constant 1 : i64
  %stride = arith.extsi %depth : i32 to i64
  %none = arith.constant dense<0.0> : tensor<128x64xf32>
  %left = tt.make_tensor_descriptor %x, [%rows, %depth], [%stride, %one] : <f16>, <tensor<128x64xf16>>
  %right = tt.make_tensor_descriptor %y, [%depth, %step], [%stride, %one] : <f16>, <tensor<64x64xf16>>
  %first:2 = scf.for %k = %zero to %depth step %step iter_args(%acc = %none, %total = %none)
      -> (tensor<128x64xf32>, tensor<128x64xf32>) : i32 {
    %a = tt.descriptor_load %left[%zero, %k] : !tt.tensordesc<tensor<128x64xf16>> -> tensor<128x64xf16>
    %b = tt.descriptor_load %right[%k, %zero] : !tt.tensordesc<tensor<64x64xf16>> -> tensor<64x64xf16>
    %next = tt.dot %a, %b, %acc : tensor<128x64xf16> * tensor<64x64xf16> -> tensor<128x64xf32>
    %wide = arith.extf %a : tensor<128x64xf16> to tensor<128x64xf32>
    %more = arith.subf %total, %wide : tensor<128x64xf32>
    scf.yield %next, %more : tensor<128x64xf32>, tensor<128x64xf32>
  }
  %second = scf.for %k = %zero to %depth step %step iter_args(%acc = %first#0) -> tensor<128x64xf32> : i32 {
    %a = tt.descriptor_load %left[%zero, %k] : !tt.tensordesc<tensor<128x64xf16>> -> tensor<128x64xf16>
    %b = tt.descriptor_load %right[%k, %zero] : !tt.tensordesc<tensor<64x64xf16>> -> tensor<64x64xf16>
    %next = tt.dot %a, %b, %acc : tensor<128x64xf16> * tensor<64x64xf16> -> tensor<128x64xf32>
    scf.yield %next : tensor<128x64xf32>
  }
  %both = arith.subf %second, %first#1 : tensor<128x64xf32>
  %wide_rows = arith.constant 64 : i64
  %out = tt.make_tensor_descriptor %to, [%rows, %step], [%wide_rows, %one] : <f32>, <tensor<128x64xf32>>
  tt.descriptor_store %out[%zero, %zero], %both : !tt.tensordesc<tensor<128x64xf32>>, tensor<128x64xf32>
  tt.return
}
