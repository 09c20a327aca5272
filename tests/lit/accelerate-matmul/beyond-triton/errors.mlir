// RUN: warploom-opt %s -split-input-file -tritongpu-accelerate-matmul -verify-diagnostics

// expected-error @+1 {{accelerate-matmul needs a module attribute such as `ttg.target = "cuda:90"`}}
module attributes {"ttg.num-warps" = 4 : i32} {
}

// -----

// expected-error @+1 {{accelerate-matmul needs a module attribute such as `ttg.target = "cuda:90"`}}
module attributes {ttg.target = "hip:gfx942", "ttg.num-warps" = 4 : i32} {
}

// -----

#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:130", "ttg.num-warps" = 4 : i32} {
  tt.func @future(%a: tensor<64x32xf16, #a>, %b: tensor<32x64xf16, #b>, %c: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    // expected-error @+1 {{compute capability 130 is not supported; the highest is 129}}
    %d = tt.dot %a, %b, %c : tensor<64x32xf16, #a> * tensor<32x64xf16, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#plain = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @fp6(%a: tensor<128x128xi8, #rows>, %b: tensor<128x128xbf16, #columns>, %a_scale: tensor<128x4xi8, #plain>, %c: tensor<128x128xf32, #rows>) -> tensor<128x128xf32, #rows> {
    // expected-error @+1 {{e2m3 cannot be decoded}}
    %d = tt.dot_scaled %a scale %a_scale, %b, %c lhs = e2m3 rhs = bf16 {fastMath = false} : tensor<128x128xi8, #rows>, tensor<128x4xi8, #plain> * tensor<128x128xbf16, #columns> -> tensor<128x128xf32, #rows>
    tt.return %d : tensor<128x128xf32, #rows>
  }
}
