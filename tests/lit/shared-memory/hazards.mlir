// RUN: warploom-opt %s -warploom-allocate-shared -warploom-place-barriers | FileCheck %s

#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
!tile = tensor<32x32xf32, #rows>
!buffer = !ttg.memdesc<32x32xf32, #plain, #ttg.shared_memory, mutable>
!pointers = tensor<32x32x!tt.ptr<f32>, #rows>

// CHECK: ttg.shared = 8192
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {
  // The second buffer keeps off the bytes of the first, since the module has others. So it need not wait for their readers.
  // CHECK-LABEL: @one_after_another
  // CHECK-NEXT: ttg.local_alloc {{.*}}allocation.offset = 0
  // CHECK-NEXT: gpu.barrier
  // CHECK-NEXT: ttg.local_load
  // CHECK-NEXT: ttg.local_alloc {{.*}}allocation.offset = 4096
  tt.func @one_after_another(%x: !tile) {
    %first = ttg.local_alloc %x : (!tile) -> !buffer
    %y = ttg.local_load %first : !buffer -> !tile
    %second = ttg.local_alloc %y : (!tile) -> !buffer
    tt.return
  }

  // Buffers that are live together lie apart, and share one barrier.
  // CHECK-LABEL: @together
  // CHECK-NEXT: ttg.local_alloc {{.*}}allocation.offset = 0
  // CHECK-NEXT: ttg.local_alloc {{.*}}allocation.offset = 4096
  // CHECK-NEXT: gpu.barrier
  // CHECK-NEXT: ttg.local_load
  // CHECK-NEXT: ttg.local_load
  tt.func @together(%x: !tile) {
    %first = ttg.local_alloc %x : (!tile) -> !buffer
    %second = ttg.local_alloc %x : (!tile) -> !buffer
    %y = ttg.local_load %first : !buffer -> !tile
    %z = ttg.local_load %second : !buffer -> !tile
    tt.return
  }

  // A buffer from outside a loop lives to its end. A write waits for the previous iteration's read.
  // CHECK-LABEL: @around_a_loop
  // CHECK: scf.for
  // CHECK-NEXT: gpu.barrier
  // CHECK-NEXT: ttg.local_load
  // CHECK-NEXT: ttg.local_alloc {{.*}}allocation.offset = 4096
  // CHECK-NEXT: gpu.barrier
  // CHECK-NEXT: ttg.local_load
  tt.func @around_a_loop(%x: !tile, %n: i32) {
    %outer = ttg.local_alloc %x : (!tile) -> !buffer
    scf.for %i = %n to %n step %n : i32 {
      %y = ttg.local_load %outer : !buffer -> !tile
      %inner = ttg.local_alloc %y : (!tile) -> !buffer
      %z = ttg.local_load %inner : !buffer -> !tile
    }
    tt.return
  }

  // A barrier on one path does not protect the other.
  // CHECK-LABEL: @one_arm
  // CHECK: scf.if
  // CHECK-NEXT: gpu.barrier
  // CHECK-NEXT: }
  // CHECK-NEXT: gpu.barrier
  // CHECK-NEXT: ttg.local_load
  tt.func @one_arm(%x: !tile, %flag: i1) {
    %buffer = ttg.local_alloc %x : (!tile) -> !buffer
    scf.if %flag {
      gpu.barrier
    }
    %y = ttg.local_load %buffer : !buffer -> !tile
    tt.return
  }

  // A copy is written when it is waited for: a barrier before the wait does not count.
  // CHECK-LABEL: @copied
  // CHECK: ttg.async_wait
  // CHECK-NEXT: gpu.barrier
  // CHECK-NEXT: ttg.local_load
  tt.func @copied(%from: !pointers) {
    %buffer = ttg.local_alloc : () -> !buffer
    %copy = ttg.async_copy_global_to_local %from, %buffer : !pointers -> <32x32xf32, #plain, #ttg.shared_memory, mutable>
    %group = ttg.async_commit_group tokens %copy
    gpu.barrier
    %done = ttg.async_wait %group {num = 0 : i32}
    %y = ttg.local_load %buffer : !buffer -> !tile
    tt.return
  }
}
