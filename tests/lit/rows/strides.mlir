// Only the stride is checked. The count of rows and the length decide no address.
// RUN: warploom-opt %s -warploom-version-strides | FileCheck %s
// CHECK: %[[MULTIPLES:.*]] = arith.constant -8 : i32
// CHECK-NEXT: %[[ROUNDED:.*]] = arith.andi %arg1, %[[MULTIPLES]]
// CHECK-NEXT: arith.cmpi eq, %[[ROUNDED]], %arg1
// CHECK-NEXT: arith.andi
// CHECK-NEXT: scf.if
// CHECK: arith.muli %{{[0-9]+}}, %[[ROUNDED]]
// CHECK: } else {
// CHECK: arith.muli %{{[0-9]+}}, %arg1

// RUN: warploom-opt %s -warploom-compile --emit-ptx | FileCheck %s --check-prefix=PTX
// PTX: ld.global.v4.b32
// PTX: st.global.v4.b32

// There is nothing to gain from a stride that is promised, a base that may be misaligned, or one element for each thread.
// RUN: sed 's/%%stride: i32/%%stride: i32 {tt.divisibility = 16 : i32}/' %s | warploom-opt -warploom-version-strides | FileCheck %s --check-prefix=NONE
// RUN: sed 's/divisibility = 16/divisibility = 2/' %s | warploom-opt -warploom-version-strides | FileCheck %s --check-prefix=NONE
// RUN: warploom-opt %s -warploom-version-strides='num-warps=32' | FileCheck %s --check-prefix=NONE
// NONE-NOT: scf.if

tt.func public @k(%x: !tt.ptr<bf16> {tt.divisibility = 16 : i32}, %stride: i32, %rows: i32, %n: i32) {
  %program = tt.get_program_id x : i32
  %row = arith.remsi %program, %rows : i32
  %offset = arith.muli %row, %stride : i32
  %start = tt.addptr %x, %offset : !tt.ptr<bf16>, i32
  %columns = tt.make_range {start = 0 : i32, end = 1024 : i32} : tensor<1024xi32>
  %ends = tt.splat %n : i32 -> tensor<1024xi32>
  %inside = arith.cmpi slt, %columns, %ends : tensor<1024xi32>
  %starts = tt.splat %start : !tt.ptr<bf16> -> tensor<1024x!tt.ptr<bf16>>
  %at = tt.addptr %starts, %columns : tensor<1024x!tt.ptr<bf16>>, tensor<1024xi32>
  %values = tt.load %at, %inside : tensor<1024x!tt.ptr<bf16>>
  %doubled = arith.addf %values, %values : tensor<1024xbf16>
  tt.store %at, %doubled, %inside : tensor<1024x!tt.ptr<bf16>>
  tt.return
}
