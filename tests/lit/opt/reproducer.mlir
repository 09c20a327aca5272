// The pipeline is printed with every option, in a form that --pass-pipeline reads.
// RUN: warploom-opt %s --dump-pass-pipeline --cse --convert-triton-to-tritongpu=num-warps=2 -o %t 2>&1 | FileCheck %s --check-prefix=DUMP
// DUMP: Pass Manager with 2 passes:
// DUMP-NEXT: builtin.module(
// DUMP-NEXT: cse,
// DUMP-NEXT: convert-triton-to-tritongpu{target=cuda:90 num-warps=2 threads-per-warp=32 num-ctas=1
// RUN: warploom-opt %s --warploom-compile=target=sm_80 --dump-pass-pipeline -o %t.whole 2>&1 | tail -n +2 > %t.passes
// RUN: xargs -0 warploom-opt %s -o %t.spelled --pass-pipeline < %t.passes
// RUN: diff %t.whole %t.spelled

// RUN: warploom-opt %s --cse --cse --canonicalize --mlir-print-ir-after-change -o %t 2>&1 | FileCheck %s --check-prefix=CHANGE
// CHANGE: IR Dump After cse
// CHANGE-NOT: IR Dump

// A reproducer has the input and all passes.
// RUN: not warploom-opt %s --cse --tritongpu-coalesce --mlir-pass-pipeline-crash-reproducer=%t.all 2>&1 \
// RUN:   | FileCheck %s --check-prefixes=FAILURE,HINT
// RUN: FileCheck %s --check-prefix=ALL < %t.all
// RUN: not warploom-opt --run-reproducer %t.all 2>&1 | FileCheck %s --check-prefix=FAILURE
// FAILURE: error: `tritongpu-coalesce` needs TTGIR
// HINT: note: wrote a reproducer; run it with `warploom-opt --run-reproducer
// ALL-COUNT-2: arith.muli
// ALL: pipeline: "builtin.module(cse,tritongpu-coalesce)"

// A local one starts at the pass that fails.
// RUN: not warploom-opt %s --cse --tritongpu-coalesce --mlir-pass-pipeline-crash-reproducer=%t.local --mlir-pass-pipeline-local-reproducer
// RUN: FileCheck %s --check-prefix=LOCAL < %t.local
// RUN: not warploom-opt --run-reproducer %t.local 2>&1 | FileCheck %s --check-prefix=FAILURE
// LOCAL: arith.muli
// LOCAL-NOT: arith.muli
// LOCAL: pipeline: "builtin.module(tritongpu-coalesce)"

// RUN: not warploom-opt %s --emit-ptx --mlir-pass-pipeline-crash-reproducer=%t.ptx
// RUN: not warploom-opt --run-reproducer %t.ptx 2>&1 | FileCheck %s --check-prefix=LOWERING
// LOWERING: `warploom-clear-placement` needs TTGIR

// RUN: rm -f %t.none
// RUN: warploom-opt %s --cse --mlir-pass-pipeline-crash-reproducer=%t.none
// RUN: not test -e %t.none
// RUN: not warploom-opt %s --run-reproducer 2>&1 | FileCheck %s --check-prefix=PLAIN
// PLAIN: error: --run-reproducer needs
// RUN: not warploom-opt %t.all --run-reproducer --cse 2>&1 | FileCheck %s --check-prefix=BOTH
// BOTH: takes the passes from the file

tt.func public @squares(%out: !tt.ptr<i32>, %n: i32) {
  %a = arith.muli %n, %n : i32
  %b = arith.muli %n, %n : i32
  %sum = arith.addi %a, %b : i32
  tt.store %out, %sum : !tt.ptr<i32>
  tt.return
}
