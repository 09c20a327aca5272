// Each of 1,024 threads has 64 elements and 64 registers. It stores 40 of them as loaded, in 5 slots of 8, and later 36 of
// the differences in 9 slots of 4. The second spill takes over the slots of the first.
// RUN: warploom-opt %s -warploom-compile='num-warps=32' | FileCheck %s
// CHECK: %[[ROW:.*]] = tt.load
// CHECK-NEXT: wl.spill %[[ROW]] {{.*}}count = 5 : i32, first = 0 : i32} : tensor<65536xbf16
// CHECK-NOT: gpu.barrier
// CHECK: tt.reduce
// CHECK: %[[AGAIN:.*]] = wl.reload %[[ROW]]
// CHECK-NEXT: arith.extf %[[AGAIN]]
// CHECK-NEXT: %[[SHIFTED:.*]] = arith.subf
// CHECK-NEXT: wl.spill %[[SHIFTED]] {count = 9 : i32, first = 0 : i32}
// CHECK-NEXT: tt.reduce
// CHECK-NOT: gpu.barrier
// CHECK: wl.reload %[[SHIFTED]]

// A GPU with less shared memory gets the slots that it has room for.
// RUN: warploom-opt %s -warploom-compile='target=sm_86 num-warps=32' | FileCheck %s --check-prefix=SMALL
// SMALL: wl.spill {{.*}}count = 5
// SMALL: wl.spill {{.*}}count = 6

// Half the row fits.
// RUN: sed 's/65536/32768/g' %s | warploom-opt -warploom-compile='num-warps=32' | FileCheck %s --check-prefix=NONE
// NONE-NOT: wl.spill

// Each element's mask is one comparison with a constant.
// RUN: warploom-opt %s -warploom-compile='num-warps=32' --emit-ptx | FileCheck %s --check-prefix=PTX
// PTX: setp.gt.u32 %p{{[0-9]+}}, %[[ROOM:r[0-9]+]], 1024;
// PTX: setp.gt.u32 %p{{[0-9]+}}, %[[ROOM]], 2048;

tt.func public @k(%x: !tt.ptr<bf16>, %n: i32) {
  %columns = tt.make_range {start = 0 : i32, end = 65536 : i32} : tensor<65536xi32>
  %ends = tt.splat %n : i32 -> tensor<65536xi32>
  %inside = arith.cmpi slt, %columns, %ends : tensor<65536xi32>
  %starts = tt.splat %x : !tt.ptr<bf16> -> tensor<65536x!tt.ptr<bf16>>
  %at = tt.addptr %starts, %columns : tensor<65536x!tt.ptr<bf16>>, tensor<65536xi32>
  %narrow = tt.load %at, %inside : tensor<65536x!tt.ptr<bf16>>
  %row = arith.extf %narrow : tensor<65536xbf16> to tensor<65536xf32>
  %top = "tt.reduce"(%row) <{axis = 0 : i32}> ({
  ^bb0(%a: f32, %b: f32):
    %c = arith.maxnumf %a, %b : f32
    tt.reduce.return %c : f32
  }) : (tensor<65536xf32>) -> f32
  %tops = tt.splat %top : f32 -> tensor<65536xf32>
  %shifted = arith.subf %row, %tops : tensor<65536xf32>
  %sum = "tt.reduce"(%shifted) <{axis = 0 : i32}> ({
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    tt.reduce.return %c : f32
  }) : (tensor<65536xf32>) -> f32
  %sums = tt.splat %sum : f32 -> tensor<65536xf32>
  %scaled = arith.mulf %shifted, %sums : tensor<65536xf32>
  %result = arith.truncf %scaled : tensor<65536xf32> to tensor<65536xbf16>
  tt.store %at, %result, %inside : tensor<65536x!tt.ptr<bf16>>
  tt.return
}
