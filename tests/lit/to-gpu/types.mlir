// RUN: warploom-opt %s --convert-triton-to-tritongpu='target=cuda:80 num-warps=2' | FileCheck %s

// Threads fill the last dimension first, and what is left over goes to the first.
// CHECK-DAG: [[$WIDE:#blocked[0-9]*]] = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [1, 32], warpsPerCTA = [1, 2], order = [1, 0]}>
// CHECK-DAG: [[$NARROW:#blocked[0-9]*]] = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 4], warpsPerCTA = [2, 1], order = [1, 0]}>
// CHECK-DAG: [[$VECTOR:#blocked[0-9]*]] = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [2], order = [0]}>
// CHECK: module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 2 : i32, ttg.target = "cuda:80", "ttg.threads-per-warp" = 32 : i32}
// CHECK-NOT: ttg.convert_layout
module {
  // CHECK: @callee(%{{.*}}: tensor<4x128xf32, [[$WIDE]]>, %{{.*}}: tensor<2x4xi8, [[$NARROW]]>) -> tensor<4x128xf32, [[$WIDE]]>
  tt.func private @callee(%wide: tensor<4x128xf32>, %narrow: tensor<2x4xi8>) -> tensor<4x128xf32> {
    tt.return %wide : tensor<4x128xf32>
  }

  tt.func @constants_and_calls(%wide: tensor<4x128xf32>) {
    // CHECK: arith.constant dense<{{.*}}5, 6, 7, 8{{.*}}> : tensor<2x4xi8, [[$NARROW]]>
    %table = arith.constant dense<[[1, 2, 3, 4], [5, 6, 7, 8]]> : tensor<2x4xi8>
    // CHECK-NEXT: tt.call @callee({{.*}} -> tensor<4x128xf32, [[$WIDE]]>
    %out = tt.call @callee(%wide, %table) : (tensor<4x128xf32>, tensor<2x4xi8>) -> tensor<4x128xf32>
    tt.return
  }

  // CHECK-LABEL: @control_flow
  tt.func @control_flow(%n: i32, %flag: i1) {
    // CHECK-NEXT: arith.constant dense<1.000000e+00> : tensor<8xf32, [[$VECTOR]]>
    %one = arith.constant dense<1.0> : tensor<8xf32>
    // CHECK-NEXT: scf.for {{.*}} -> (tensor<8xf32, [[$VECTOR]]>)
    %sum = scf.for %i = %n to %n step %n iter_args(%acc = %one) -> (tensor<8xf32>) : i32 {
      // CHECK-NEXT: scf.if {{.*}} -> (tensor<8xf32, [[$VECTOR]]>)
      %next = scf.if %flag -> (tensor<8xf32>) {
        scf.yield %one : tensor<8xf32>
      } else {
        scf.yield %acc : tensor<8xf32>
      }
      scf.yield %next : tensor<8xf32>
    }
    // CHECK: scf.while {{.*}} : (tensor<8xf32, [[$VECTOR]]>) -> tensor<8xf32, [[$VECTOR]]>
    %last = scf.while (%before = %sum) : (tensor<8xf32>) -> tensor<8xf32> {
      scf.condition(%flag) %before : tensor<8xf32>
    } do {
    ^bb0(%after: tensor<8xf32>):
      scf.yield %after : tensor<8xf32>
    }
    // CHECK: cf.br ^bb1(%{{.*}} : tensor<8xf32, [[$VECTOR]]>)
    cf.br ^exit(%last : tensor<8xf32>)
  ^exit(%result: tensor<8xf32>):
    tt.return
  }
}
// CHECK-NOT: ttg.convert_layout
