// Each group has its own descriptors. A map is rewritten only after the copies before it have read it.
// RUN: warploom compile %s --num-warps 8 | FileCheck %s
// RUN: warploom compile %s --num-warps 8 --no-specialize | FileCheck %s
// RUN: warploom compile %s --num-warps 8 --target sm_100 | FileCheck %s
// CHECK: tensormap.replace
// CHECK: cp.async.bulk.commit_group
// CHECK-NEXT: cp.async.bulk.wait_group.read 0
// CHECK: tensormap.cp_fenceproxy
// CHECK: cp.async.bulk.tensor.2d.shared

// RUN: warploom compile %s --num-warps 8 --remarks -o %t.ptx 2>&1 | FileCheck %s --check-prefix=POINTERS
// POINTERS-NOT: no producer warp
// POINTERS: remark: its descriptor becomes pointers: it is made in each trip of an innermost loop
// POINTERS-NEXT: %b = tt.descriptor_load
// POINTERS: remark: its descriptor becomes pointers: it is made in a loop for a single store
// POINTERS-NOT: no producer warp

tt.func public @k(%x: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %y: !tt.ptr<f16> {tt.divisibility = 16 : i32},
                  %to: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %size: i32 {tt.divisibility = 16 : i32}) {
  %zero = arith.constant 0 : i32
  %step = arith.constant 64 : i32
  %rows = arith.constant 128 : i32
  %one = arith.constant 1 : i64
  %stride = arith.extsi %size : i32 to i64
  %none = arith.constant dense<0.0> : tensor<128x64xf32>
  scf.for %group = %zero to %size step %step : i32 {
    %own_x = tt.addptr %x, %group : !tt.ptr<f16>, i32
    %left = tt.make_tensor_descriptor %own_x, [%rows, %size], [%stride, %one] : <f16>, <tensor<128x64xf16>>
    %sum = scf.for %k = %zero to %size step %step iter_args(%acc = %none) -> tensor<128x64xf32> : i32 {
      %a = tt.descriptor_load %left[%zero, %k] : !tt.tensordesc<tensor<128x64xf16>> -> tensor<128x64xf16>
      %own_y = tt.addptr %y, %k : !tt.ptr<f16>, i32
      %right = tt.make_tensor_descriptor %own_y, [%step, %step], [%stride, %one] : <f16>, <tensor<64x64xf16>>
      %b = tt.descriptor_load %right[%zero, %zero] : !tt.tensordesc<tensor<64x64xf16>> -> tensor<64x64xf16>
      %next = tt.dot %a, %b, %acc : tensor<128x64xf16> * tensor<64x64xf16> -> tensor<128x64xf32>
      scf.yield %next : tensor<128x64xf32>
    }
    %own_to = tt.addptr %to, %group : !tt.ptr<f32>, i32
    %out = tt.make_tensor_descriptor %own_to, [%rows, %step], [%stride, %one] : <f32>, <tensor<128x64xf32>>
    tt.descriptor_store %out[%zero, %zero], %sum : !tt.tensordesc<tensor<128x64xf32>>, tensor<128x64xf32>
  }
  tt.return
}
