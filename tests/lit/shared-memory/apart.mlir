// Each exchange has a barrier between its writes and its reads. The second keeps off the bytes of the first, and so
// needs no other. By the third, the first one's are free again, but the next trip starts with those.
// RUN: warploom-opt %s -warploom-allocate-shared -warploom-place-barriers | FileCheck %s
// CHECK: ttg.shared = 1536
// CHECK: scf.for
// CHECK-NEXT: ttg.convert_layout {{.*}}allocation.offset = 0
// CHECK-NEXT: ttg.convert_layout {{.*}}allocation.offset = 512
// CHECK-NEXT: ttg.convert_layout {{.*}}allocation.offset = 1024
// CHECK-NEXT: scf.yield

// Large ones share their bytes, which the L1 cache would miss, and wait for each other.
// RUN: sed 's|16x16|64x64|' %s | warploom-opt -warploom-allocate-shared -warploom-place-barriers | FileCheck %s --check-prefix=LARGE
// LARGE: ttg.shared = 8192
// LARGE: ttg.convert_layout {{.*}}allocation.offset = 0
// LARGE-NEXT: gpu.barrier
// LARGE-NEXT: ttg.convert_layout {{.*}}allocation.offset = 0

#rows = #ttg.blocked<{sizePerThread = [1, 2], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [2, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
!by_rows = tensor<16x16xf16, #rows>
!by_columns = tensor<16x16xf16, #columns>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {
tt.func @turns(%x: !by_rows, %y: !by_columns, %first: i32, %last: i32, %step: i32) {
  %turned = scf.for %i = %first to %last step %step iter_args(%unused = %y) -> (!by_columns) : i32 {
    %once = ttg.convert_layout %x : !by_rows -> !by_columns
    %twice = ttg.convert_layout %once : !by_columns -> !by_rows
    %thrice = ttg.convert_layout %twice : !by_rows -> !by_columns
    scf.yield %thrice : !by_columns
  }
  tt.return
}
}
