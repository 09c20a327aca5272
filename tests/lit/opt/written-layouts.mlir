// A layout written by hand has each thread move one element at a time, where four at once would do.
// RUN: warploom-opt %s --emit-ptx 2>&1 | FileCheck %s --check-prefix=KEPT
// KEPT-NOT: remark
// KEPT-COUNT-4: ld.global.b32

// RUN: warploom-opt %s --warploom-schedule --emit-ptx 2>&1 | FileCheck %s --check-prefixes=REMARK,REPLACED
// RUN: warploom compile %s --remarks 2>&1 | FileCheck %s --check-prefixes=REMARK,REPLACED
// REMARK: written-layouts.mlir:{{[0-9]+}}:{{[0-9]+}}: remark: the layout of this `tt.make_range` was replaced: it was #ttg.blocked<{sizePerThread = [1],
// REMARK-NOT: remark
// REPLACED: ld.global.v4.b32

// There is nothing to say of a layout that the passes choose too.
// RUN: sed 's/sizePerThread = .1./sizePerThread = [4]/' %s | warploom-opt --warploom-compile 2>&1 | FileCheck %s --check-prefix=SAME
// SAME-NOT: remark

#narrow = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {
  tt.func public @double(%data: !tt.ptr<i32> {tt.divisibility = 16 : i32}) {
    %range = tt.make_range {start = 0 : i32, end = 512 : i32} : tensor<512xi32, #narrow>
    %base = tt.splat %data : !tt.ptr<i32> -> tensor<512x!tt.ptr<i32>, #narrow>
    %pointers = tt.addptr %base, %range : tensor<512x!tt.ptr<i32>, #narrow>, tensor<512xi32, #narrow>
    %x = tt.load %pointers : tensor<512x!tt.ptr<i32>, #narrow>
    %y = arith.addi %x, %x : tensor<512xi32, #narrow>
    tt.store %pointers, %y : tensor<512x!tt.ptr<i32>, #narrow>
    tt.return
  }
}
