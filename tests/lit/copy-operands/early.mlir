// All three tiles are under way before the first dot, and each dot waits for no more than it reads.
// RUN: warploom-opt %s -warploom-compile | FileCheck %s
// CHECK-NOT: tt.load
// CHECK-COUNT-3: ttg.async_commit_group
// CHECK: ttg.async_wait {num = 1
// CHECK: ttng.warp_group_dot
// CHECK: ttg.async_wait {num = 0
// CHECK: ttng.warp_group_dot

// Without `wgmma`, the buffers stand for the layout conversions.
// RUN: warploom-opt %s -warploom-compile=target=sm_80 | FileCheck %s --check-prefix=MMA
// MMA-NOT: tt.load
// MMA-COUNT-3: ttg.async_commit_group
// MMA: ttg.local_load
// MMA: tt.dot

// A store may write what the third tile reads, and what the copies before it are still reading.
// RUN: sed 's|// store: ||' %s | warploom-opt -warploom-compile | FileCheck %s --check-prefix=STORE
// STORE-COUNT-2: ttg.async_commit_group
// STORE: ttg.async_wait {num = 0
// STORE: gpu.barrier
// STORE: tt.store
// STORE: gpu.barrier
// STORE: ttg.async_copy_global_to_local

// A tile that threads need too stays a load.
// RUN: sed 's|tt.store %%outs, %%result|tt.store %%cs, %%c : !pointers\n&|' %s | warploom-opt -warploom-compile | FileCheck %s --check-prefix=HELD
// HELD: tt.load

!offsets = tensor<64x64xi32>
!tile = tensor<64x64xf16>
!sums = tensor<64x64xf32>
!pointers = tensor<64x64x!tt.ptr<f16>>
tt.func public @two_dots(%x: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %y: !tt.ptr<f16> {tt.divisibility = 16 : i32},
                         %z: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %out: !tt.ptr<f16> {tt.divisibility = 16 : i32}) {
  %range = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
  %row = tt.expand_dims %range {axis = 1 : i32} : tensor<64xi32> -> tensor<64x1xi32>
  %column = tt.expand_dims %range {axis = 0 : i32} : tensor<64xi32> -> tensor<1x64xi32>
  %pitch = arith.constant dense<64> : tensor<64x1xi32>
  %start = arith.muli %row, %pitch : tensor<64x1xi32>
  %starts = tt.broadcast %start : tensor<64x1xi32> -> !offsets
  %columns = tt.broadcast %column : tensor<1x64xi32> -> !offsets
  %at = arith.addi %starts, %columns : !offsets
  %zeros = arith.constant dense<0.0> : !sums
  %xs = tt.splat %x : !tt.ptr<f16> -> !pointers
  %ys = tt.splat %y : !tt.ptr<f16> -> !pointers
  %zs = tt.splat %z : !tt.ptr<f16> -> !pointers
  %corners = tt.splat %out : !tt.ptr<f16> -> !pointers
  %as = tt.addptr %xs, %at : !pointers, !offsets
  %bs = tt.addptr %ys, %at : !pointers, !offsets
  %outs = tt.addptr %corners, %at : !pointers, !offsets
  %a = tt.load %as : !pointers
  %b = tt.load %bs : !pointers
  %first = tt.dot %a, %b, %zeros : !tile * !tile -> !sums
  %narrow = arith.truncf %first : !sums to !tile
  // store: tt.store %outs, %narrow : !pointers
  %cs = tt.addptr %zs, %at : !pointers, !offsets
  %c = tt.load %cs : !pointers
  %second = tt.dot %narrow, %c, %zeros : !tile * !tile -> !sums
  %result = arith.truncf %second : !sums to !tile
  tt.store %outs, %result : !pointers
  tt.return
}
