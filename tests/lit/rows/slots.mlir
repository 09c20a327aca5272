// RUN: warploom-opt %s -split-input-file -verify-diagnostics

#blocked = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
module attributes {"ttg.num-warps" = 4 : i32} {
  tt.func public @k(%x: tensor<1024xf32, #blocked>) {
    // expected-error @+1 {{asks for 3 slots, but each thread's elements fill only 2}}
    wl.spill %x {count = 3 : i32, first = 0 : i32} : tensor<1024xf32, #blocked>
    tt.return
  }
}

// -----

#blocked = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
module attributes {"ttg.num-warps" = 4 : i32} {
  tt.func public @k(%x: tensor<1024xf32, #blocked>) {
    // expected-error @+1 {{reaches past slot 512}}
    %y = wl.reload %x {count = 2 : i32, first = 511 : i32} : tensor<1024xf32, #blocked>
    tt.return
  }
}
