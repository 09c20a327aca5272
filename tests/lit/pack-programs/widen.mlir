// RUN: warploom-opt %s -split-input-file -verify-diagnostics -warploom-pack-programs -canonicalize | FileCheck %s

// The grid is passed, and the programs past its end are masked off.
// CHECK: warploom.always_packed = false, warploom.packed_axes = array<i32: 0>, warploom.packed_programs = 32
// CHECK-LABEL: @row_maxima__packed(%arg0: !tt.ptr<f32>, %arg1: !tt.ptr<f32>, %arg2: i32, %arg3: i32, %arg4: i32)
// CHECK: %[[COUNT:.+]] = tt.splat %arg2
// CHECK: %[[IN_GRID:.+]] = arith.cmpi slt, %{{[0-9]+}}, %[[COUNT]]
// CHECK: tt.load %{{[0-9]+}}, %{{[0-9]+}} : tensor<32x32x!tt.ptr<f32>>
// CHECK: "tt.reduce"(%{{[0-9]+}}) <{axis = 1 : i32}>
// CHECK: tt.store %{{[0-9]+}}, %{{[0-9]+}}, %[[IN_GRID]] : tensor<32x!tt.ptr<f32>>
// expected-remark @below {{in a large grid, a thread block runs 32 programs of 132 bytes}}
tt.func public @row_maxima(%x: !tt.ptr<f32>, %y: !tt.ptr<f32>) {
  %width = arith.constant 32 : i32
  %id = tt.get_program_id x : i32
  %start = arith.muli %id, %width : i32
  %row = tt.addptr %x, %start : !tt.ptr<f32>, i32
  %rows = tt.splat %row : !tt.ptr<f32> -> tensor<32x!tt.ptr<f32>>
  %range = tt.make_range {start = 0 : i32, end = 32 : i32} : tensor<32xi32>
  %at = tt.addptr %rows, %range : tensor<32x!tt.ptr<f32>>, tensor<32xi32>
  %values = tt.load %at : tensor<32x!tt.ptr<f32>>
  %most = "tt.reduce"(%values) <{axis = 0 : i32}> ({
  ^bb0(%a: f32, %b: f32):
    %c = arith.maxnumf %a, %b : f32
    tt.reduce.return %c : f32
  }) : (tensor<32xf32>) -> f32
  %out = tt.addptr %y, %id : !tt.ptr<f32>, i32
  tt.store %out, %most : !tt.ptr<f32>
  tt.return
}

// -----

// A branch that programs take differently becomes a mask, even on a load that they share.
// CHECK: warploom.packed_axes = array<i32: 1>
// CHECK-LABEL: @branch__packed
// CHECK-NOT: scf.if
// CHECK: %[[TAKEN:.+]] = arith.andi
// CHECK: tt.load %{{[0-9]+}}, %[[TAKEN]] : tensor<128x!tt.ptr<i32>>
// CHECK: tt.store %{{[0-9]+}}, %{{[0-9]+}}, %[[TAKEN]]
// expected-remark @below {{a thread block runs 128 programs}}
tt.func public @branch(%x: !tt.ptr<i32>, %y: !tt.ptr<i32>, %n: i32) {
  %id = tt.get_program_id y : i32
  %busy = arith.cmpi slt, %id, %n : i32
  scf.if %busy {
    %value = tt.load %x : !tt.ptr<i32>
    %out = tt.addptr %y, %id : !tt.ptr<i32>, i32
    tt.store %out, %value : !tt.ptr<i32>
  }
  tt.return
}

// -----

// CHECK-LABEL: @takes_a_ticket(
tt.func public @takes_a_ticket(%counter: !tt.ptr<i32>, %y: !tt.ptr<i32>) {
  %id = tt.get_program_id x : i32
  // expected-remark @below {{returns what other programs wrote}}
  %ticket = tt.atomic_rmw add, acq_rel, gpu, %counter, %id : (!tt.ptr<i32>, i32) -> i32
  tt.store %y, %ticket : !tt.ptr<i32>
  tt.return
}

// -----

// CHECK-LABEL: @waits(
tt.func public @waits(%turn: !tt.ptr<i32>) {
  %id = tt.get_program_id x : i32
  // expected-remark @below {{this `scf.while` is run for one program at a time}}
  scf.while : () -> () {
    %now = tt.load %turn : !tt.ptr<i32>
    %is_early = arith.cmpi slt, %now, %id : i32
    scf.condition(%is_early)
  } do {
    scf.yield
  }
  tt.return
}

// -----

// The programs past the end of the grid would load past the end of the buffer.
// CHECK-LABEL: @loads_in_assembly(
tt.func public @loads_in_assembly(%x: !tt.ptr<i32>, %y: !tt.ptr<i32>) {
  %id = tt.get_program_id x : i32
  %from = tt.addptr %x, %id : !tt.ptr<i32>, i32
  // expected-remark @below {{may fault or hang for a program that would not run it}}
  %value = tt.elementwise_inline_asm "ld.global.nc.b32 $0, [$1];" {constraints = "=r,l", packed_element = 1 : i32, pure = true} %from : !tt.ptr<i32> -> i32
  %to = tt.addptr %y, %id : !tt.ptr<i32>, i32
  tt.store %to, %value : !tt.ptr<i32>
  tt.return
}

// -----

// CHECK-LABEL: @computes_for_long(
// expected-remark @below {{instructions, which is enough}}
tt.func public @computes_for_long(%y: !tt.ptr<i32>) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %trips = arith.constant 100000 : i32
  %id = tt.get_program_id x : i32
  %power = scf.for %trip = %zero to %trips step %one iter_args(%so_far = %id) -> i32 : i32 {
    %next = arith.muli %so_far, %id : i32
    scf.yield %next : i32
  }
  tt.store %y, %power : !tt.ptr<i32>
  tt.return
}

// -----

// In the packed kernel, one product has an addition for each program of a thread.
// CHECK: warploom.always_packed = true
// expected-remark @below {{in any grid}}
tt.func public @adds_a_shared_product(%x: !tt.ptr<f32>, %a: f32, %b: f32) {
  %id = tt.get_program_id x : i32
  %at = tt.addptr %x, %id : !tt.ptr<f32>, i32
  %value = tt.load %at : !tt.ptr<f32>
  %product = arith.mulf %a, %b : f32
  %sum = arith.addf %value, %product : f32
  tt.store %at, %sum : !tt.ptr<f32>
  tt.return
}
