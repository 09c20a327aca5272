// RUN: warploom-opt %s -convert-triton-to-tritongpu | FileCheck %s --implicit-check-not='loc('
// RUN: warploom-opt %s -convert-triton-to-tritongpu -mlir-print-debuginfo=false | FileCheck %s --implicit-check-not='loc('
// CHECK: #blocked = #ttg.blocked
// CHECK: tt.make_range {{.*}} : tensor<8xi32, #blocked>

// RUN: warploom-opt %s -convert-triton-to-tritongpu -mlir-print-local-scope | FileCheck %s --check-prefix=LOCAL
// LOCAL-NOT: #blocked =
// LOCAL: tt.make_range {{.*}} : tensor<8xi32, #ttg.blocked<

// RUN: warploom-opt %s -mlir-print-op-generic | FileCheck %s --check-prefix=GENERIC
// GENERIC: "builtin.module"() ({
// GENERIC: "tt.make_range"() <{end = 8 : i32, start = 0 : i32}> : () -> tensor<8xi32>

// RUN: warploom-opt %s -mlir-print-debuginfo | FileCheck %s --check-prefix=LOC
// LOC: tt.make_range {{.*}} loc([[RANGE:#loc[0-9]*]])
// LOC: [[RANGE]] = loc("kernel.py":3:9)

// RUN: warploom-opt %s -convert-triton-to-tritongpu -tritongpu-coalesce -o %t 2>&1 \
// RUN:   -mlir-print-ir-before=convert-triton-to-tritongpu -mlir-print-ir-after=tritongpu-coalesce \
// RUN:   | FileCheck %s --check-prefix=DUMP
// DUMP: // -----// IR Dump Before convert-triton-to-tritongpu //----- //
// DUMP-NEXT: module {
// DUMP-NOT: IR Dump
// DUMP: // -----// IR Dump After tritongpu-coalesce //----- //
// DUMP-NEXT: #blocked =

// RUN: warploom-opt %s -convert-triton-to-tritongpu -mlir-timing -o %t 2>&1 | FileCheck %s --check-prefix=TIME
// TIME: ... Execution time report ...
// TIME: {{[0-9]+\.[0-9]+}} {{.*}}%) Parser
// TIME-NEXT: Verifier
// TIME-NEXT: convert-triton-to-tritongpu
// TIME-NEXT: Output
// TIME-NEXT: Rest
// TIME-NEXT: (100.0%) Total

tt.func @range() {
  %range = tt.make_range {start = 0 : i32, end = 8 : i32} : tensor<8xi32> loc("kernel.py":3:9)
  tt.return
}
