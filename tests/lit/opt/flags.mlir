// One dash or two, a file or standard input, and options before or after the file.
// RUN: warploom-opt %s --convert-triton-to-tritongpu='num-warps=8 target="cuda:80"' | FileCheck %s
// RUN: warploom-opt -convert-triton-to-tritongpu='target=cuda:80 num-warps=2 num-warps=8' %s | FileCheck %s
// RUN: warploom-opt - -convert-triton-to-tritongpu='target=cuda:80 num-warps=8' < %s | FileCheck %s
// RUN: warploom-opt -convert-triton-to-tritongpu='target=cuda:80 num-warps=8' -allow-unregistered-dialect < %s | FileCheck %s
// CHECK: "ttg.num-warps" = 8 : i32, ttg.target = "cuda:80"

// Passes run in the order given.
// RUN: not warploom-opt %s -tritongpu-coalesce -convert-triton-to-tritongpu 2>&1 | FileCheck %s --check-prefix=ORDER
// ORDER: error: `tritongpu-coalesce` needs TTGIR

// RUN: warploom-opt --help | FileCheck %s --check-prefix=HELP
// RUN: warploom-opt -help | FileCheck %s --check-prefix=HELP
// HELP: Passes:
// HELP: --convert-triton-to-tritongpu
// HELP: [target=cuda:90 num-warps=4 threads-per-warp=32 num-ctas=1 spread-rows=false]
// HELP: --tritongpu-coalesce
// HELP: --warploom-compile

// RUN: not warploom-opt %s -tritongpu-coalese 2>&1 | FileCheck %s --check-prefix=TYPO
// TYPO: error: unexpected argument '--tritongpu-coalese'
// TYPO: --tritongpu-coalesce

// RUN: not warploom-opt %s -convert-triton-to-tritongpu=warps=4 2>&1 | FileCheck %s --check-prefix=OPTION
// OPTION: error: convert-triton-to-tritongpu: unknown option 'warps'; the options are target, num-warps,

// RUN: not warploom-opt %s -convert-triton-to-tritongpu=num-warps=four 2>&1 | FileCheck %s --check-prefix=VALUE
// VALUE: error: convert-triton-to-tritongpu: bad value 'four' for 'num-warps'

// RUN: not warploom-opt %t.missing 2>&1 | FileCheck %s --check-prefix=MISSING
// MISSING: .missing: error: cannot read the file

tt.func @empty() {
  tt.return
}
