// RUN: warploom-opt %s -split-input-file -tritongpu-coalesce -verify-diagnostics

// expected-error @below {{`tritongpu-coalesce` needs TTGIR, but the module has no `ttg.num-warps`}}
module {
}

// -----

module attributes {"ttg.num-warps" = 4 : i32} {
  tt.func @no_layout() {
    // expected-error @below {{every tensor needs an encoding}}
    %range = tt.make_range {start = 0 : i32, end = 8 : i32} : tensor<8xi32>
    tt.return
  }
}
