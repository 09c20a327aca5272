// RUN: warploom-opt %s -mlir-print-ir-after-all -o %t 2>&1 \
// RUN:   --pass-pipeline='builtin.module(convert-triton-to-tritongpu{target=cuda:89 num-warps=2}, tt.func(tritongpu-coalesce,tritongpu-coalesce))' \
// RUN:   | FileCheck %s
// CHECK: IR Dump After convert-triton-to-tritongpu
// CHECK-NEXT: "ttg.num-warps" = 2 : i32, ttg.target = "cuda:89"
// CHECK: IR Dump After tritongpu-coalesce
// CHECK: IR Dump After tritongpu-coalesce
// CHECK-NOT: IR Dump

// RUN: warploom-opt %s -pass-pipeline 'builtin.module()' | FileCheck %s --check-prefix=NONE
// NONE: module {

// RUN: not warploom-opt %s -pass-pipeline='builtin.module(nope)' 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// UNKNOWN: error: --pass-pipeline: unknown pass 'nope'
// RUN: not warploom-opt %s -pass-pipeline='builtin.module(tritongpu-coalesce' 2>&1 | FileCheck %s --check-prefix=OPEN
// OPEN: a '(' is never closed
// RUN: not warploom-opt %s -pass-pipeline='tritongpu-coalesce)' 2>&1 | FileCheck %s --check-prefix=CLOSE
// CLOSE: a ')' closes nothing
// RUN: not warploom-opt %s -pass-pipeline='tritongpu-coalesce{a=1' 2>&1 | FileCheck %s --check-prefix=BRACE
// BRACE: the options of 'tritongpu-coalesce' have no closing
// RUN: not warploom-opt %s -pass-pipeline='any() any()' 2>&1 | FileCheck %s --check-prefix=COMMA
// COMMA: expected ',' before 'any()'
// RUN: not warploom-opt %s -pass-pipeline='llvm.func()' 2>&1 | FileCheck %s --check-prefix=ANCHOR
// ANCHOR: passes cannot nest under 'llvm.func'
// RUN: not warploom-opt %s -pass-pipeline='any()' -tritongpu-coalesce 2>&1 | FileCheck %s --check-prefix=BOTH
// BOTH: --tritongpu-coalesce cannot be used with --pass-pipeline

tt.func @empty() {
  tt.return
}
