// RUN: warploom-opt %s -convert-triton-to-tritongpu -verify-diagnostics
// RUN: not warploom-opt %s -convert-triton-to-tritongpu=num-warps=3 2>&1 | FileCheck %s --check-prefix=ODD
// RUN: not warploom-opt %s -convert-triton-to-tritongpu=num-warps=64 2>&1 | FileCheck %s --check-prefix=MANY
// RUN: not warploom-opt %s -convert-triton-to-tritongpu=num-ctas=0 2>&1 | FileCheck %s --check-prefix=CTAS
// RUN: not warploom-opt %s -convert-triton-to-tritongpu=threads-per-warp=64 2>&1 | FileCheck %s --check-prefix=LANES
// RUN: not warploom-opt %s -convert-triton-to-tritongpu=target=hip:gfx942 2>&1 | FileCheck %s --check-prefix=TARGET

// ODD: error: {{.*}}num-warps must be a power of two from 1 to 32, not 3
// MANY: error: {{.*}}num-warps must be a power of two from 1 to 32, not 64
// CTAS: error: {{.*}}num-ctas must be a power of two from 1 to 16, not 0
// LANES: error: {{.*}}threads-per-warp must be 32
// TARGET: error: convert-triton-to-tritongpu: bad value 'hip:gfx942' for 'target'

#blocked = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
module attributes {"ttg.num-warps" = 4 : i32} {
  // expected-error @below {{has a layout already}}
  tt.func @laid_out(%x: tensor<128xf32, #blocked>) {
    tt.return
  }
}
