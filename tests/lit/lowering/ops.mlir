// RUN: warploom compile %s --target sm_75 | FileCheck %s

// CHECK: .version 8.0
// CHECK: .extern .func __assertfail
// CHECK: vprintf
// CHECK: .entry ops
tt.func public @ops(%data: !tt.ptr<i32> {tt.divisibility = 16 : i32}) {
  %range = tt.make_range {start = 0 : i32, end = 128 : i32} : tensor<128xi32>
  %data_bases = tt.splat %data : !tt.ptr<i32> -> tensor<128x!tt.ptr<i32>>
  %data_ptrs = tt.addptr %data_bases, %range : tensor<128x!tt.ptr<i32>>, tensor<128xi32>
  %x = tt.load %data_ptrs : tensor<128x!tt.ptr<i32>>

  // CHECK: call __assertfail
  // CHECK: bar.sync
  %small = arith.cmpi ule, %x, %range : tensor<128xi32>
  tt.assert %small, "too large" : tensor<128xi1>

  // CHECK: st.shared
  // CHECK-NEXT: bar.sync
  // CHECK: red.relaxed.cta.shared.add.u32
  // CHECK-NEXT: bar.sync
  // CHECK: ld.shared
  %counts = tt.histogram %x : tensor<128xi32> -> tensor<128xi32>

  // CHECK: st.shared
  // CHECK-NEXT: bar.sync
  // CHECK: ld.shared
  %shares = tt.gather %counts[%x] {axis = 0 : i32} : (tensor<128xi32>, tensor<128xi32>) -> tensor<128xi32>

  // CHECK: brev.b32 %r{{[0-9]+}}, %r{{[0-9]+}};
  %reversed = tt.elementwise_inline_asm "brev.b32 $0, $1;" {constraints = "=r,r", packed_element = 1 : i32, pure = true}
      %shares : tensor<128xi32> -> tensor<128xi32>

  // CHECK: call ($count), vprintf
  tt.print " reversed: " {hex = true, isSigned = array<i32: 0>} : %reversed : tensor<128xi32>
  tt.return
}
