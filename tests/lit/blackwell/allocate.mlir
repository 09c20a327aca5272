// RUN: warploom-opt %s -split-input-file -warploom-allocate-tensor-memory -verify-diagnostics | FileCheck %s

// 256 columns and then 64 are live together. The third buffer takes the place of the first.
// CHECK: ttg.tensor_memory_size = 512
// CHECK: ttng.tmem_alloc {tensor_memory_col_offset = 0 : i32}
// CHECK: ttng.tmem_alloc {tensor_memory_col_offset = 256 : i32}
// CHECK: ttng.tmem_alloc {tensor_memory_col_offset = 0 : i32}
#rows = #ttg.blocked<{sizePerThread = [1, 64], threadsPerWarp = [32, 1], warpsPerCTA = [4, 1], order = [0, 1]}>
#tmem = #ttng.tensor_memory_encoding<blockM = 128, blockN = 64, unpacked = true>
!wide = !ttg.memdesc<256x128xf32, #tmem, #ttng.tensor_memory, mutable>
!narrow = !ttg.memdesc<128x64xf32, #tmem, #ttng.tensor_memory, mutable>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 4 : i32} {
  tt.func @reuse() {
    %first = ttng.tmem_alloc : () -> !wide
    %second = ttng.tmem_alloc : () -> !narrow
    %a = ttng.tmem_load %first : !wide -> tensor<256x128xf32, #rows>
    %third = ttng.tmem_alloc : () -> !wide
    %b = ttng.tmem_load %second : !narrow -> tensor<128x64xf32, #rows>
    tt.return
  }
}

// -----

#rows = #ttg.blocked<{sizePerThread = [1, 64], threadsPerWarp = [32, 1], warpsPerCTA = [4, 1], order = [0, 1]}>
#tmem = #ttng.tensor_memory_encoding<blockM = 128, blockN = 64, unpacked = true>
!whole = !ttg.memdesc<256x256xf32, #tmem, #ttng.tensor_memory, mutable>
module attributes {ttg.target = "cuda:100", "ttg.num-warps" = 4 : i32} {
  tt.func @overflow() {
    // expected-note @below {{512 columns: a buffer for this value}}
    %first = ttng.tmem_alloc : () -> !whole
    // expected-error @below {{the kernel needs 576 columns of tensor memory, but a thread block has 512}}
    // expected-note @below {{64 columns: a buffer for this value}}
    %second = ttng.tmem_alloc : () -> !ttg.memdesc<128x64xf32, #tmem, #ttng.tensor_memory, mutable>
    %a = ttng.tmem_load %first : !whole -> tensor<256x256xf32, #rows>
    tt.return
  }
}

// -----

#tmem = #ttng.tensor_memory_encoding<blockM = 128, blockN = 64, unpacked = true>
module attributes {ttg.target = "cuda:90", "ttg.num-warps" = 4 : i32} {
  tt.func @hopper() {
    // expected-error @below {{tensor memory needs sm_100, sm_103 or sm_110}}
    %buffer = ttng.tmem_alloc : () -> !ttg.memdesc<128x64xf32, #tmem, #ttng.tensor_memory, mutable>
    tt.return
  }
}
