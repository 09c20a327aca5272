// RUN: warploom-opt %s -warploom-broadcast-polls -warploom-allocate-shared -warploom-place-barriers | FileCheck %s

#plain = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
!ints = tensor<128xi32, #plain>
!pointers = tensor<128x!tt.ptr<i32>, #plain>

module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {
  // Two parameters may be one buffer. Two scalar stores are by the same thread.
  // CHECK-LABEL: @scalars
  // CHECK-NEXT: tt.load
  // CHECK-NEXT: gpu.barrier
  // CHECK-NEXT: tt.store
  // CHECK-NEXT: tt.store
  // CHECK-NEXT: gpu.barrier
  // CHECK-NEXT: tt.load
  tt.func @scalars(%p: !tt.ptr<i32>, %q: !tt.ptr<i32>) {
    %x = tt.load %p : !tt.ptr<i32>
    tt.store %q, %x : !tt.ptr<i32>
    tt.store %p, %x : !tt.ptr<i32>
    %y = tt.load %q : !tt.ptr<i32>
    tt.return
  }

  // A release orders what came before it, whatever the caller has promised.
  // CHECK-LABEL: @promised
  // CHECK-NEXT: tt.load
  // CHECK-NEXT: tt.store
  // CHECK-NEXT: gpu.barrier
  // CHECK-NEXT: tt.atomic_rmw
  tt.func @promised(%p: !tt.ptr<i32> {warploom.noalias}, %q: !tt.ptr<i32>, %flag: !tt.ptr<i32> {warploom.noalias}) {
    %x = tt.load %p : !tt.ptr<i32>
    tt.store %q, %x : !tt.ptr<i32>
    %old = tt.atomic_rmw add, release, gpu, %flag, %x : (!tt.ptr<i32>, i32) -> i32
    tt.return
  }

  // Each thread has its own elements of a range. Pointers that come from elsewhere may repeat.
  // CHECK-LABEL: @in_place
  // CHECK: tt.load
  // CHECK-NEXT: tt.store
  // CHECK-NEXT: gpu.barrier
  // CHECK-NEXT: tt.load
  // CHECK-NEXT: gpu.barrier
  // CHECK-NEXT: tt.store
  tt.func @in_place(%p: !tt.ptr<i32>, %gathered: !pointers) {
    %range = tt.make_range {start = 0 : i32, end = 128 : i32} : !ints
    %base = tt.splat %p : !tt.ptr<i32> -> !pointers
    %own = tt.addptr %base, %range : !pointers, !ints
    %x = tt.load %own : !pointers
    tt.store %own, %x : !pointers
    %y = tt.load %gathered : !pointers
    tt.store %gathered, %y : !pointers
    tt.return
  }

  // A store may overlap its own earlier trips. Sums that nothing reads are the same in any order.
  // CHECK-LABEL: @trips
  // CHECK-NEXT: scf.for
  // CHECK-NEXT: tt.atomic_rmw
  // CHECK-NEXT: }
  // CHECK-NEXT: scf.for
  // CHECK: gpu.barrier
  // CHECK-NEXT: tt.store
  tt.func @trips(%p: !pointers, %x: !ints, %n: i32) {
    scf.for %i = %n to %n step %n : i32 {
      %old = tt.atomic_rmw add, relaxed, gpu, %p, %x : (!pointers, !ints) -> !ints
    }
    scf.for %i = %n to %n step %n : i32 {
      %offset = tt.splat %i : i32 -> !ints
      %moved = tt.addptr %p, %offset : !pointers, !ints
      tt.store %moved, %x : !pointers
    }
    tt.return
  }

  // Warps leave a loop that only spins on different trips, so its barrier goes before it.
  // CHECK-LABEL: @spin
  // CHECK-NEXT: tt.store
  // CHECK-NEXT: gpu.barrier
  // CHECK-NEXT: scf.while
  // CHECK-NOT: {{gpu.barrier|warploom.broadcast}}
  // CHECK: scf.yield
  tt.func @spin(%flag: !tt.ptr<i32>, %n: i32) {
    tt.store %flag, %n : !tt.ptr<i32>
    scf.while : () -> () {
      %seen = tt.load %flag {isVolatile = true} : !tt.ptr<i32>
      %again = arith.cmpi eq, %seen, %n : i32
      scf.condition(%again)
    } do {
      scf.yield
    }
    tt.return
  }

  // This branch needs a barrier, so one thread loads its condition for all.
  // CHECK-LABEL: @decide
  // CHECK-NEXT: tt.load {{.*}}warploom.broadcast
  // CHECK: scf.if
  // CHECK-NEXT: tt.load
  // CHECK-NEXT: gpu.barrier
  // CHECK-NEXT: tt.store
  tt.func @decide(%flag: !tt.ptr<i32>, %n: i32, %p: !pointers, %q: !pointers) {
    %seen = tt.load %flag {isVolatile = true} : !tt.ptr<i32>
    %is_set = arith.cmpi eq, %seen, %n : i32
    scf.if %is_set {
      %x = tt.load %p : !pointers
      tt.store %q, %x : !pointers
    }
    tt.return
  }

  // Another program may set the flag between the loads of two warps.
  // CHECK-LABEL: @test_then_set
  // CHECK-NEXT: tt.load {{.*}}warploom.broadcast
  // CHECK: scf.if
  // CHECK-NEXT: tt.store
  tt.func @test_then_set(%flag: !tt.ptr<i32>, %n: i32) {
    %seen = tt.load %flag : !tt.ptr<i32>
    %is_clear = arith.cmpi ne, %seen, %n : i32
    scf.if %is_clear {
      tt.store %flag, %n : !tt.ptr<i32>
    }
    tt.return
  }

  // The first load is of an input. The second is repeated because someone else will write its address.
  // CHECK-LABEL: @repeated
  // CHECK-NOT: warploom.broadcast
  // CHECK: scf.while
  // CHECK: tt.load {{.*}}warploom.broadcast
  tt.func @repeated(%goal: !tt.ptr<i32>, %flag: !tt.ptr<i32>, %log: !tt.ptr<i32>) {
    %wanted = tt.load %goal : !tt.ptr<i32>
    scf.while : () -> () {
      %seen = tt.load %flag cacheModifier = cg : !tt.ptr<i32>
      %again = arith.cmpi ne, %seen, %wanted : i32
      scf.condition(%again)
    } do {
      tt.store %log, %wanted : !tt.ptr<i32>
      scf.yield
    }
    tt.return
  }
}
