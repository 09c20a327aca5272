// RUN: warploom-opt %s -split-input-file -tritongpu-accelerate-matmul -verify-diagnostics | FileCheck %s

// Version 2 halves the longer run of 16x8 tiles each time, and M on a tie.
// CHECK: #mma = #ttg.nvidia_mma<{versionMajor = 2, versionMinor = 0, warpsPerCTA = [2, 2], instrShape = [16, 8]}>
// CHECK-LABEL: @square(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @square(%a: tensor<128x32xf16, #a>, %b: tensor<32x128xf16, #b>, %c: tensor<128x128xf32, #rows>) -> tensor<128x128xf32, #rows> {
    %d = tt.dot %a, %b, %c : tensor<128x32xf16, #a> * tensor<32x128xf16, #b> -> tensor<128x128xf32, #rows>
    tt.return %d : tensor<128x128xf32, #rows>
  }
}

// -----

// CHECK: #mma = #ttg.nvidia_mma<{versionMajor = 2, versionMinor = 0, warpsPerCTA = [2, 1], instrShape = [16, 8]}>
// CHECK-LABEL: @tie(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [2, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 2 : i32} {
  tt.func @tie(%a: tensor<32x32xf16, #a>, %b: tensor<32x16xf16, #b>, %c: tensor<32x16xf32, #rows>) -> tensor<32x16xf32, #rows> {
    %d = tt.dot %a, %b, %c : tensor<32x32xf16, #a> * tensor<32x16xf16, #b> -> tensor<32x16xf32, #rows>
    tt.return %d : tensor<32x16xf32, #rows>
  }
}

// -----

// CHECK: #mma = #ttg.nvidia_mma<{versionMajor = 2, versionMinor = 0, warpsPerCTA = [8, 1], instrShape = [16, 8]}>
// CHECK-LABEL: @tall(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [8, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 8 : i32} {
  tt.func @tall(%a: tensor<256x32xf16, #a>, %b: tensor<32x16xf16, #b>, %c: tensor<256x16xf32, #rows>) -> tensor<256x16xf32, #rows> {
    %d = tt.dot %a, %b, %c : tensor<256x32xf16, #a> * tensor<32x16xf16, #b> -> tensor<256x16xf32, #rows>
    tt.return %d : tensor<256x16xf32, #rows>
  }
}

// -----

// CHECK: #mma = #ttg.nvidia_mma<{versionMajor = 2, versionMinor = 0, warpsPerCTA = [1, 8], instrShape = [16, 8]}>
// CHECK-LABEL: @flat(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [8, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 8 : i32} {
  tt.func @flat(%a: tensor<16x32xf16, #a>, %b: tensor<32x256xf16, #b>, %c: tensor<16x256xf32, #rows>) -> tensor<16x256xf32, #rows> {
    %d = tt.dot %a, %b, %c : tensor<16x32xf16, #a> * tensor<32x256xf16, #b> -> tensor<16x256xf32, #rows>
    tt.return %d : tensor<16x256xf32, #rows>
  }
}

// -----

// CHECK: #mma = #ttg.nvidia_mma<{versionMajor = 2, versionMinor = 0, warpsPerCTA = [2, 4], instrShape = [16, 8]}>
// CHECK-LABEL: @eight(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [8, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 8 : i32} {
  tt.func @eight(%a: tensor<128x32xf16, #a>, %b: tensor<32x128xf16, #b>, %c: tensor<128x128xf32, #rows>) -> tensor<128x128xf32, #rows> {
    %d = tt.dot %a, %b, %c : tensor<128x32xf16, #a> * tensor<32x128xf16, #b> -> tensor<128x128xf32, #rows>
    tt.return %d : tensor<128x128xf32, #rows>
  }
}

// -----

// Warps that have no tile left go along M.
// CHECK: #mma = #ttg.nvidia_mma<{versionMajor = 2, versionMinor = 0, warpsPerCTA = [4, 2], instrShape = [16, 8]}>
// CHECK-LABEL: @too_many(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [8, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 8 : i32} {
  tt.func @too_many(%a: tensor<16x32xf16, #a>, %b: tensor<32x16xf16, #b>, %c: tensor<16x16xf32, #rows>) -> tensor<16x16xf32, #rows> {
    %d = tt.dot %a, %b, %c : tensor<16x32xf16, #a> * tensor<32x16xf16, #b> -> tensor<16x16xf32, #rows>
    tt.return %d : tensor<16x16xf32, #rows>
  }
}

// -----

// Batches are spread over the warps.
// CHECK: #mma = #ttg.nvidia_mma<{versionMajor = 2, versionMinor = 0, warpsPerCTA = [4, 1, 1], instrShape = [1, 16, 8]}>
// CHECK-LABEL: @batched_sm80(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
#cube = #ttg.blocked<{sizePerThread = [1, 1, 4], threadsPerWarp = [1, 4, 8], warpsPerCTA = [1, 4, 1], order = [2, 1, 0]}>
#a3 = #ttg.dot_op<{opIdx = 0, parent = #cube}>
#b3 = #ttg.dot_op<{opIdx = 1, parent = #cube}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @batched_sm80(%a: tensor<2x64x32xf16, #a3>, %b: tensor<2x32x64xf16, #b3>, %c: tensor<2x64x64xf32, #cube>) -> tensor<2x64x64xf32, #cube> {
    %d = tt.dot %a, %b, %c : tensor<2x64x32xf16, #a3> * tensor<2x32x64xf16, #b3> -> tensor<2x64x64xf32, #cube>
    tt.return %d : tensor<2x64x64xf32, #cube>
  }
}

// -----

// CHECK: #mma = #ttg.nvidia_mma<{versionMajor = 2, versionMinor = 0, warpsPerCTA = [4, 1, 1], instrShape = [1, 16, 8]}>
// CHECK-LABEL: @batched_sm90(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
#cube = #ttg.blocked<{sizePerThread = [1, 1, 4], threadsPerWarp = [1, 4, 8], warpsPerCTA = [1, 4, 1], order = [2, 1, 0]}>
#a3 = #ttg.dot_op<{opIdx = 0, parent = #cube}>
#b3 = #ttg.dot_op<{opIdx = 1, parent = #cube}>
module attributes {ttg.target = "cuda:90", "ttg.num-warps" = 4 : i32} {
  tt.func @batched_sm90(%a: tensor<2x64x32xf16, #a3>, %b: tensor<2x32x64xf16, #b3>, %c: tensor<2x64x64xf32, #cube>) -> tensor<2x64x64xf32, #cube> {
    // expected-remark @+2 {{MMA version 3 acceleration not applied due to unsupported shapes or data types.}}
    // expected-note @+1 {{Target compute capability (90) supports MMA v3.}}
    %d = tt.dot %a, %b, %c : tensor<2x64x32xf16, #a3> * tensor<2x32x64xf16, #b3> -> tensor<2x64x64xf32, #cube>
    tt.return %d : tensor<2x64x64xf32, #cube>
  }
}

// -----

// CHECK: #mma = #ttg.nvidia_mma<{versionMajor = 2, versionMinor = 0, warpsPerCTA = [4, 1, 1], instrShape = [1, 16, 8]}>
// CHECK-LABEL: @batched_sm100(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
#cube = #ttg.blocked<{sizePerThread = [1, 1, 4], threadsPerWarp = [1, 4, 8], warpsPerCTA = [1, 4, 1], order = [2, 1, 0]}>
#a3 = #ttg.dot_op<{opIdx = 0, parent = #cube}>
#b3 = #ttg.dot_op<{opIdx = 1, parent = #cube}>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 4 : i32} {
  tt.func @batched_sm100(%a: tensor<2x64x32xf16, #a3>, %b: tensor<2x32x64xf16, #b3>, %c: tensor<2x64x64xf32, #cube>) -> tensor<2x64x64xf32, #cube> {
    // expected-remark @+2 {{MMA version 5 acceleration not applied due to unsupported shapes or data types.}}
    // expected-note @+1 {{Target compute capability (100) supports MMA v5.}}
    %d = tt.dot %a, %b, %c : tensor<2x64x32xf16, #a3> * tensor<2x32x64xf16, #b3> -> tensor<2x64x64xf32, #cube>
    tt.return %d : tensor<2x64x64xf32, #cube>
  }
}

// -----

// The last dot of a chain picks one side for all.
// CHECK: #mma = #ttg.nvidia_mma<{versionMajor = 2, versionMinor = 0, warpsPerCTA = [4, 1], instrShape = [16, 8]}>
// CHECK-LABEL: @chain_ends_tall(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @chain_ends_tall(%q: tensor<64x32xf16, #a>, %k: tensor<32x128xf16, #b>, %c0: tensor<64x128xf16, #rows>, %v: tensor<128x64xf16, #b>, %c1: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    %s = tt.dot %q, %k, %c0 : tensor<64x32xf16, #a> * tensor<32x128xf16, #b> -> tensor<64x128xf16, #rows>
    %d_lhs = ttg.convert_layout %s : tensor<64x128xf16, #rows> -> tensor<64x128xf16, #a>
    %d = tt.dot %d_lhs, %v, %c1 : tensor<64x128xf16, #a> * tensor<128x64xf16, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// CHECK: #mma = #ttg.nvidia_mma<{versionMajor = 2, versionMinor = 0, warpsPerCTA = [1, 4], instrShape = [16, 8]}>
// CHECK-LABEL: @chain_ends_wide(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @chain_ends_wide(%q: tensor<64x32xf16, #a>, %k: tensor<32x16xf16, #b>, %c0: tensor<64x16xf16, #rows>, %v: tensor<16x128xf16, #b>, %c1: tensor<64x128xf32, #rows>) -> tensor<64x128xf32, #rows> {
    %s = tt.dot %q, %k, %c0 : tensor<64x32xf16, #a> * tensor<32x16xf16, #b> -> tensor<64x16xf16, #rows>
    %d_lhs = ttg.convert_layout %s : tensor<64x16xf16, #rows> -> tensor<64x16xf16, #a>
    %d = tt.dot %d_lhs, %v, %c1 : tensor<64x16xf16, #a> * tensor<16x128xf16, #b> -> tensor<64x128xf32, #rows>
    tt.return %d : tensor<64x128xf32, #rows>
  }
}

// -----

// A transposition cuts the chain.
// CHECK: #mma = #ttg.nvidia_mma<{versionMajor = 2, versionMinor = 0, warpsPerCTA = [2, 2], instrShape = [16, 8]}>
// CHECK-LABEL: @chain_cut_by_trans(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @chain_cut_by_trans(%q: tensor<64x32xf16, #a>, %k: tensor<32x64xf16, #b>, %c0: tensor<64x64xf16, #rows>, %v: tensor<64x64xf16, #b>, %c1: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    %s = tt.dot %q, %k, %c0 : tensor<64x32xf16, #a> * tensor<32x64xf16, #b> -> tensor<64x64xf16, #rows>
    %t = tt.trans %s {order = array<i32: 1, 0>} : tensor<64x64xf16, #rows> -> tensor<64x64xf16, #columns>
    %d_lhs = ttg.convert_layout %t : tensor<64x64xf16, #columns> -> tensor<64x64xf16, #a>
    %d = tt.dot %d_lhs, %v, %c1 : tensor<64x64xf16, #a> * tensor<64x64xf16, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// Equal constants are merged, which connects their users.
// CHECK: #mma = #ttg.nvidia_mma<{versionMajor = 2, versionMinor = 0, warpsPerCTA = [4, 1], instrShape = [16, 8]}>
// CHECK-LABEL: @shared_constant(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @shared_constant(%a: tensor<64x32xf16, #a>, %b: tensor<32x64xf16, #b>, %out: tensor<64x64x!tt.ptr<f32>, #rows>) -> tensor<64x64xf32, #rows> {
    %z0 = arith.constant dense<0.0> : tensor<64x64xf32, #rows>
    %z1 = arith.constant dense<0.0> : tensor<64x64xf32, #rows>
    %e = tt.dot %a, %b, %z0 : tensor<64x32xf16, #a> * tensor<32x64xf16, #b> -> tensor<64x64xf32, #rows>
    tt.store %out, %e : tensor<64x64x!tt.ptr<f32>, #rows>
    %d = tt.dot %a, %b, %z1 : tensor<64x32xf16, #a> * tensor<32x64xf16, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// CHECK: #mma = #ttg.nvidia_mma<{versionMajor = 2, versionMinor = 0, warpsPerCTA = [1, 4], instrShape = [16, 8]}>
// CHECK-LABEL: @follows_a_tiled_dot(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#given = #ttg.nvidia_mma<{versionMajor = 2, versionMinor = 0, warpsPerCTA = [1, 4], instrShape = [16, 8]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
#given_a = #ttg.dot_op<{opIdx = 0, parent = #given, kWidth = 2}>
#given_b = #ttg.dot_op<{opIdx = 1, parent = #given, kWidth = 2}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @follows_a_tiled_dot(%x: tensor<64x32xf16, #given_a>, %y: tensor<32x64xf16, #given_b>, %z: tensor<64x64xf32, #given>, %a: tensor<64x32xf16, #a>, %b: tensor<32x64xf16, #b>) -> tensor<64x64xf32, #rows> {
    %e = tt.dot %x, %y, %z : tensor<64x32xf16, #given_a> * tensor<32x64xf16, #given_b> -> tensor<64x64xf32, #given>
    %c = ttg.convert_layout %e : tensor<64x64xf32, #given> -> tensor<64x64xf32, #rows>
    %d = tt.dot %a, %b, %c : tensor<64x32xf16, #a> * tensor<32x64xf16, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// CHECK: #mma = #ttg.nvidia_mma<{versionMajor = 2, versionMinor = 0, warpsPerCTA = [1, 4], instrShape = [16, 8]}>
// CHECK-LABEL: @follows_the_first(
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma1>
// CHECK: tt.dot {{.*}} -> tensor<{{.*}}, #mma>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#given = #ttg.nvidia_mma<{versionMajor = 2, versionMinor = 0, warpsPerCTA = [1, 4], instrShape = [16, 8]}>
#rival = #ttg.nvidia_mma<{versionMajor = 2, versionMinor = 0, warpsPerCTA = [4, 1], instrShape = [16, 8]}>
#rival_a = #ttg.dot_op<{opIdx = 0, parent = #rival, kWidth = 2}>
#rival_b = #ttg.dot_op<{opIdx = 1, parent = #rival, kWidth = 2}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
#given_a = #ttg.dot_op<{opIdx = 0, parent = #given, kWidth = 2}>
#given_b = #ttg.dot_op<{opIdx = 1, parent = #given, kWidth = 2}>
module attributes {ttg.target = "cuda:80", "ttg.num-warps" = 4 : i32} {
  tt.func @follows_the_first(%x: tensor<64x32xf16, #given_a>, %y: tensor<32x64xf16, #given_b>, %z: tensor<64x64xf32, #given>, %p: tensor<64x32xf16, #rival_a>, %q: tensor<32x64xf16, #rival_b>, %a: tensor<64x32xf16, #a>, %b: tensor<32x64xf16, #b>) -> tensor<64x64xf32, #rows> {
    %e = tt.dot %x, %y, %z : tensor<64x32xf16, #given_a> * tensor<32x64xf16, #given_b> -> tensor<64x64xf32, #given>
    %t = ttg.convert_layout %e : tensor<64x64xf32, #given> -> tensor<64x64xf32, #rival>
    %r = tt.dot %p, %q, %t : tensor<64x32xf16, #rival_a> * tensor<32x64xf16, #rival_b> -> tensor<64x64xf32, #rival>
    %c = ttg.convert_layout %r : tensor<64x64xf32, #rival> -> tensor<64x64xf32, #rows>
    %d = tt.dot %a, %b, %c : tensor<64x32xf16, #a> * tensor<32x64xf16, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// Version 3 covers M with groups of four warps, and then N.
// CHECK: #mma = #ttg.nvidia_mma<{versionMajor = 3, versionMinor = 0, warpsPerCTA = [4, 1], instrShape = [16, 128, 16]}>
// CHECK-LABEL: @one_group(
// CHECK: ttng.warp_group_dot
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:90", "ttg.num-warps" = 4 : i32} {
  tt.func @one_group(%a: tensor<128x32xf16, #a>, %b: tensor<32x128xf16, #b>, %c: tensor<128x128xf32, #rows>) -> tensor<128x128xf32, #rows> {
    %d = tt.dot %a, %b, %c : tensor<128x32xf16, #a> * tensor<32x128xf16, #b> -> tensor<128x128xf32, #rows>
    tt.return %d : tensor<128x128xf32, #rows>
  }
}

// -----

// CHECK: #mma = #ttg.nvidia_mma<{versionMajor = 3, versionMinor = 0, warpsPerCTA = [8, 1], instrShape = [16, 256, 16]}>
// CHECK-LABEL: @groups_along_m(
// CHECK: ttng.warp_group_dot
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [8, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:90", "ttg.num-warps" = 8 : i32} {
  tt.func @groups_along_m(%a: tensor<128x32xbf16, #a>, %b: tensor<32x512xbf16, #b>, %c: tensor<128x512xf32, #rows>) -> tensor<128x512xf32, #rows> {
    %d = tt.dot %a, %b, %c : tensor<128x32xbf16, #a> * tensor<32x512xbf16, #b> -> tensor<128x512xf32, #rows>
    tt.return %d : tensor<128x512xf32, #rows>
  }
}

// -----

// CHECK: #mma = #ttg.nvidia_mma<{versionMajor = 3, versionMinor = 0, warpsPerCTA = [4, 2], instrShape = [16, 64, 16]}>
// CHECK-LABEL: @groups_along_n(
// CHECK: ttng.warp_group_dot
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [8, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:90", "ttg.num-warps" = 8 : i32} {
  tt.func @groups_along_n(%a: tensor<64x32xf16, #a>, %b: tensor<32x128xf16, #b>, %c: tensor<64x128xf32, #rows>) -> tensor<64x128xf32, #rows> {
    %d = tt.dot %a, %b, %c : tensor<64x32xf16, #a> * tensor<32x128xf16, #b> -> tensor<64x128xf32, #rows>
    tt.return %d : tensor<64x128xf32, #rows>
  }
}

// -----

// CHECK: #mma = #ttg.nvidia_mma<{versionMajor = 3, versionMinor = 0, warpsPerCTA = [4, 4], instrShape = [16, 8, 16]}>
// CHECK-LABEL: @narrowest(
// CHECK: ttng.warp_group_dot
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [16, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:90", "ttg.num-warps" = 16 : i32} {
  tt.func @narrowest(%a: tensor<64x32xf16, #a>, %b: tensor<32x16xf16, #b>, %c: tensor<64x16xf32, #rows>) -> tensor<64x16xf32, #rows> {
    %d = tt.dot %a, %b, %c : tensor<64x32xf16, #a> * tensor<32x16xf16, #b> -> tensor<64x16xf32, #rows>
    tt.return %d : tensor<64x16xf32, #rows>
  }
}

// -----

// CHECK: #mma = #ttg.nvidia_mma<{versionMajor = 3, versionMinor = 0, warpsPerCTA = [4, 1], instrShape = [16, 128, 32]}>
// CHECK-LABEL: @integers(
// CHECK: ttng.warp_group_dot
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:90", "ttg.num-warps" = 4 : i32} {
  tt.func @integers(%a: tensor<64x32xi8, #a>, %b: tensor<32x256xi8, #b>, %c: tensor<64x256xi32, #rows>) -> tensor<64x256xi32, #rows> {
    // expected-warning @+1 {{Forcing a different order [0, 1] on SMEM than the register order for the operand 1.}}
    %d = tt.dot %a, %b, %c : tensor<64x32xi8, #a> * tensor<32x256xi8, #b> -> tensor<64x256xi32, #rows>
    tt.return %d : tensor<64x256xi32, #rows>
  }
}

// -----

// CHECK: #mma = #ttg.nvidia_mma<{versionMajor = 3, versionMinor = 0, warpsPerCTA = [4, 1], instrShape = [16, 64, 8]}>
// CHECK-LABEL: @tf32(
// CHECK: ttng.warp_group_dot
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:90", "ttg.num-warps" = 4 : i32} {
  tt.func @tf32(%a: tensor<64x32xf32, #a>, %b: tensor<32x64xf32, #b>, %c: tensor<64x64xf32, #rows>) -> tensor<64x64xf32, #rows> {
    // expected-warning @+1 {{Forcing a different order [0, 1] on SMEM than the register order for the operand 1.}}
    %d = tt.dot %a, %b, %c, inputPrecision = tf32 : tensor<64x32xf32, #a> * tensor<32x64xf32, #b> -> tensor<64x64xf32, #rows>
    tt.return %d : tensor<64x64xf32, #rows>
  }
}

// -----

// A result that feeds another dot keeps its warps along M.
// CHECK: #mma = #ttg.nvidia_mma<{versionMajor = 3, versionMinor = 0, warpsPerCTA = [8, 1], instrShape = [16, 32, 16]}>
// CHECK: #mma1 = #ttg.nvidia_mma<{versionMajor = 3, versionMinor = 0, warpsPerCTA = [4, 2], instrShape = [16, 64, 16]}>
// CHECK-LABEL: @feeds_a_dot(
// CHECK: ttng.warp_group_dot {{.*}} -> tensor<64x64xf16, #mma>
// CHECK: ttng.warp_group_dot {{.*}} -> tensor<64x128xf32, #mma1>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [8, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #rows}>
#b = #ttg.dot_op<{opIdx = 1, parent = #rows}>
module attributes {ttg.target = "cuda:90", "ttg.num-warps" = 8 : i32} {
  tt.func @feeds_a_dot(%q: tensor<64x32xf16, #a>, %k: tensor<32x64xf16, #b>, %c0: tensor<64x64xf16, #rows>, %v: tensor<64x128xf16, #b>, %c1: tensor<64x128xf32, #rows>) -> tensor<64x128xf32, #rows> {
    %s = tt.dot %q, %k, %c0 : tensor<64x32xf16, #a> * tensor<32x64xf16, #b> -> tensor<64x64xf16, #rows>
    %d_lhs = ttg.convert_layout %s : tensor<64x64xf16, #rows> -> tensor<64x64xf16, #a>
    %d = tt.dot %d_lhs, %v, %c1 : tensor<64x64xf16, #a> * tensor<64x128xf16, #b> -> tensor<64x128xf32, #rows>
    tt.return %d : tensor<64x128xf32, #rows>
  }
}
