// Types that Triton's verifier lets through are printed. No pass takes them, apart from the one that assigns layouts.
// RUN: warploom-opt %s --split-input-file | FileCheck %s
// RUN: warploom-opt %s --split-input-file --cse --verify-diagnostics=only-expected
// RUN: not warploom-opt %s --split-input-file --convert-triton-to-tritongpu=num-warps=2 | FileCheck %s --check-prefix=LAID-OUT

// CHECK: tt.func private @no_layout(tensor<64xf32>)
// LAID-OUT: warpsPerCTA = [2]
module attributes {"ttg.num-warps" = 8 : i32} {
  // expected-error @below {{every tensor needs an encoding}}
  tt.func private @no_layout(tensor<64xf32>)
}

// -----

// CHECK: #shared = #ttg.padded_shared<[16:+2, 64:+8] {order = [1, 0]}>
#padded = #ttg.padded_shared<[16:+2, 64:+8] {order = [1, 0]}>
module attributes {"ttg.num-warps" = 4 : i32} {
  // expected-error @below {{#ttg.padded_shared can be read and printed, but not compiled}}
  tt.func private @padded(!ttg.memdesc<3x24xf32, #padded, #ttg.shared_memory>)
}

// -----

// CHECK: ttg.memdesc_trans
#rows = #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = false, elementBitWidth = 8}>
!tile = !ttg.memdesc<4x4xf32, #rows, #ttg.shared_memory>
module attributes {"ttg.num-warps" = 4 : i32} {
  // expected-error @below {{elementBitWidth is 8, but the elements have 32 bits}}
  tt.func @other_width(%tile: !tile) {
    %turned = ttg.memdesc_trans %tile {order = array<i32: 1, 0>} : !tile -> !tile
    tt.return
  }
}
