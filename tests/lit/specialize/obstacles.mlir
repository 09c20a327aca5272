// A pointer that cannot be traced to a parameter is no obstacle outside the loop, where the roles can meet.
// RUN: warploom compile %s | FileCheck %s --check-prefix=UNTRACED
// RUN: sed 's/splat %%to/splat %%computed/' %s > %t.mlir
// RUN: warploom compile %t.mlir | FileCheck %s --check-prefix=UNTRACED
// UNTRACED: mbarrier.arrive

// RUN: sed 's/addptr %%computed/addptr %%to/' %s > %t.mlir
// RUN: warploom compile %t.mlir --remarks -o %t.ptx 2>&1 | FileCheck %s --check-prefix=WRITTEN
// WRITTEN: remark: no producer warp {{.*}}: the kernel writes the memory that it reads

// RUN: warploom compile %s --num-warps 32 --remarks -o %t.ptx 2>&1 | FileCheck %s --check-prefix=FULL
// FULL: remark: no producer warp {{.*}}: the thread block has no room for another warp; use --num-warps 16 or fewer

// RUN: warploom compile %s --num-warps 2 --remarks -o %t.ptx 2>&1 | FileCheck %s --check-prefix=FEW
// FEW-NOT: no producer warp
// FEW: wgmma is not used
// FEW-NOT: no producer warp

// The whole pipeline inlines calls and structures branches first. The pass alone may meet either.
// RUN: sed 's|// declare: ||' %s > %t.mlir
// RUN: warploom-opt %t.mlir -convert-triton-to-tritongpu='target=cuda:90 num-warps=4' -tritongpu-coalesce -tritongpu-accelerate-matmul -warploom-assign-layouts -warploom-specialize 2>&1 | FileCheck %s --check-prefix=OTHER
// OTHER: remark: no producer warp {{.*}}: the module has more than one function

// RUN: sed 's|// branch: ||' %s > %t.mlir
// RUN: warploom-opt %t.mlir -convert-triton-to-tritongpu='target=cuda:90 num-warps=4' -tritongpu-coalesce -tritongpu-accelerate-matmul -warploom-assign-layouts -warploom-schedule-loops 2>&1 | FileCheck %s --check-prefix=BLOCKS
// BLOCKS: remark: no producer warp {{.*}}: the kernel has more than one block

// declare: tt.func private @other()
tt.func public @k(%x: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %y: !tt.ptr<f16> {tt.divisibility = 16 : i32},
                  %to: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %depth: i32, %address: i64) {
  %zero = arith.constant 0 : i32
  %step = arith.constant 64 : i32
  %stride = arith.constant dense<4096> : tensor<64x1xi32>
  %none = arith.constant dense<0.0> : tensor<64x64xf32>
  %range = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
  %down = tt.expand_dims %range {axis = 1 : i32} : tensor<64xi32> -> tensor<64x1xi32>
  %across = tt.expand_dims %range {axis = 0 : i32} : tensor<64xi32> -> tensor<1x64xi32>
  %starts = arith.muli %down, %stride : tensor<64x1xi32>
  %rows = tt.broadcast %starts : tensor<64x1xi32> -> tensor<64x64xi32>
  %columns = tt.broadcast %across : tensor<1x64xi32> -> tensor<64x64xi32>
  %tile = arith.addi %rows, %columns : tensor<64x64xi32>
  %computed = tt.int_to_ptr %address {tt.divisibility = dense<16> : tensor<1xi32>} : i64 -> !tt.ptr<f16>
  %sum = scf.for %k = %zero to %depth step %step iter_args(%acc = %none) -> tensor<64x64xf32> : i32 {
    %left = tt.addptr %computed, %k : !tt.ptr<f16>, i32
    %lefts = tt.splat %left : !tt.ptr<f16> -> tensor<64x64x!tt.ptr<f16>>
    %of_a = tt.addptr %lefts, %tile : tensor<64x64x!tt.ptr<f16>>, tensor<64x64xi32>
    %a = tt.load %of_a : tensor<64x64x!tt.ptr<f16>>
    %right = tt.addptr %y, %k : !tt.ptr<f16>, i32
    %rights = tt.splat %right : !tt.ptr<f16> -> tensor<64x64x!tt.ptr<f16>>
    %of_b = tt.addptr %rights, %tile : tensor<64x64x!tt.ptr<f16>>, tensor<64x64xi32>
    %b = tt.load %of_b : tensor<64x64x!tt.ptr<f16>>
    %next = tt.dot %a, %b, %acc : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
    scf.yield %next : tensor<64x64xf32>
  }
  %narrow = arith.truncf %sum : tensor<64x64xf32> to tensor<64x64xf16>
  %at = tt.splat %to : !tt.ptr<f16> -> tensor<64x64x!tt.ptr<f16>>
  tt.store %at, %narrow : tensor<64x64x!tt.ptr<f16>>
  // branch: cf.br ^done
  // branch: ^done:
  tt.return
}
