// RUN: warploom-opt %s -warploom-compile='target=sm_80 num-warps=2' -mlir-print-ir-before-all 2>&1 | FileCheck %s
// CHECK: IR Dump Before convert-triton-to-tritongpu
// CHECK: IR Dump Before tritongpu-coalesce
// CHECK: "ttg.num-warps" = 2 : i32, {{.*}}ttg.target = "cuda:80"

// TTGIR skips the first stages, and keeps its warps.
// RUN: warploom-opt %s -convert-triton-to-tritongpu=num-warps=8 -o %t
// RUN: warploom-opt %t -warploom-compile -mlir-print-ir-before-all 2>&1 | FileCheck %s --check-prefix=TTGIR
// TTGIR-NOT: convert-triton-to-tritongpu
// TTGIR: IR Dump Before tritongpu-coalesce
// TTGIR: "ttg.num-warps" = 8 : i32

// RUN: not warploom-opt %t -warploom-compile=target=sm_80 2>&1 | FileCheck %s --check-prefix=OTHER
// OTHER: error: this TTGIR is laid out for sm_90, not sm_80

// RUN: not warploom-opt %s -warploom-compile='target=sm_80 num-ctas=2' 2>&1 | FileCheck %s --check-prefix=CLUSTER
// CLUSTER: error: {{.*}}num-ctas=2 needs clusters, which sm_80 lacks
// RUN: not warploom-opt %s -warploom-compile=num-stages=1000 2>&1 | FileCheck %s --check-prefix=STAGES
// STAGES: error: {{.*}}num-stages must be at most 64, not 1000
// RUN: not warploom-opt %s -warploom-compile=target=sm_35 2>&1 | FileCheck %s --check-prefix=TARGET
// TARGET: error: {{.*}}unknown target 'sm_35'

tt.func public @fill(%base: !tt.ptr<i32>) {
  %range = tt.make_range {start = 0 : i32, end = 256 : i32} : tensor<256xi32>
  %bases = tt.splat %base : !tt.ptr<i32> -> tensor<256x!tt.ptr<i32>>
  %ptrs = tt.addptr %bases, %range : tensor<256x!tt.ptr<i32>>, tensor<256xi32>
  tt.store %ptrs, %range : tensor<256x!tt.ptr<i32>>
  tt.return
}
