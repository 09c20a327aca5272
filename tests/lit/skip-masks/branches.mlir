// RUN: warploom-opt %s -convert-triton-to-tritongpu -tritongpu-accelerate-matmul -warploom-assign-layouts -warploom-skip-masks | FileCheck %s
// The rows are checked for wrapping once, and the columns on each trip.
// CHECK: %[[LAST_ROW:.*]] = arith.addi %arg2, %c63
// CHECK: %[[ROWS:.*]] = arith.cmpi sle, %arg2, %[[LAST_ROW]] : i32
// CHECK: scf.for %[[N:arg[0-9]+]] =
// CHECK: %[[SCORES:.*]] = ttng.warp_group_dot
// CHECK: %[[LAST:.*]] = arith.addi %[[N]], %c63
// CHECK: %[[COLUMNS:.*]] = arith.cmpi sle, %[[N]], %[[LAST]] : i32
// CHECK: %[[BELOW:.*]] = arith.cmpi sge, %arg2, %[[LAST]] : i32
// CHECK: %[[ORDERED:.*]] = arith.andi %[[ROWS]], %[[COLUMNS]]
// CHECK: %[[WHOLE:.*]] = arith.andi %[[ORDERED]], %[[BELOW]]
// CHECK: scf.if %[[WHOLE]]
// CHECK-NEXT: scf.yield %[[SCORES]]
// CHECK-NEXT: else
// CHECK-NEXT: arith.select %{{[0-9]+}}, %[[SCORES]]

// The path without a mask is one branch. All comparisons of elements are on the other.
// RUN: warploom-opt %s -warploom-compile --emit-ptx | FileCheck %s --check-prefix=PTX
// PTX: wgmma.wait_group
// PTX-NOT: selp
// PTX: @%p{{[0-9]+}} bra [[END:\$L[0-9]+]];
// PTX-COUNT-32: selp.b32 {{.*}} 0xFF800000
// PTX: [[END]]:

// A mask that is true where it hides must be all false.
// RUN: sed 's/%%keep, %%scores, %%fill/%%keep, %%fill, %%scores/' %s | warploom-opt -convert-triton-to-tritongpu -tritongpu-accelerate-matmul -warploom-assign-layouts -warploom-skip-masks | FileCheck %s --check-prefix=HIDES
// HIDES: %[[LAST_ROW:.*]] = arith.addi %arg2, %c63
// HIDES: scf.for %[[N:arg[0-9]+]] =
// HIDES: arith.cmpi slt, %[[LAST_ROW]], %[[N]] : i32
// HIDES: scf.if

// An added mask still adds its zero, which changes -0.
// RUN: sed 's/%%keep, %%scores, %%fill/%%keep, %%zero, %%fill/; s/addf %%masked, %%acc/addf %%masked, %%scores/' %s \
// RUN:   | warploom-opt -convert-triton-to-tritongpu -tritongpu-accelerate-matmul -warploom-assign-layouts -warploom-skip-masks | FileCheck %s --check-prefix=ADDED
// ADDED: scf.if
// ADDED-NEXT: %[[ZERO:.*]] = arith.constant dense<0.0
// ADDED-NEXT: arith.addf %{{[0-9]+}}, %[[ZERO]]
// ADDED: else
// ADDED-NEXT: arith.select
// ADDED-NEXT: arith.addf

// Nothing is left of a test that fails halfway, or that could never hold. Small tiles are not worth one.
// RUN: sed 's/addi %%ns, %%range/muli %%ns, %%range/' %s | warploom-opt -convert-triton-to-tritongpu -tritongpu-accelerate-matmul -warploom-assign-layouts -warploom-skip-masks | FileCheck %s --check-prefix=NONE
// RUN: sed 's/expand_dims %%[mn] /expand_dims %%range /' %s | warploom-opt -convert-triton-to-tritongpu -tritongpu-accelerate-matmul -warploom-assign-layouts -warploom-skip-masks | FileCheck %s --check-prefix=NONE
// RUN: sed 's/64/32/g' %s | warploom-opt -convert-triton-to-tritongpu -tritongpu-accelerate-matmul -warploom-assign-layouts -warploom-skip-masks | FileCheck %s --check-prefix=NONE
// NONE-NOT: arith.cmpi {{.*}} : i32
// NONE-NOT: scf.if

tt.func public @causal(%a: !tt.ptr<f16>, %out: !tt.ptr<f32>, %m0: i32, %end: i32) {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %zero = arith.constant dense<0.0> : tensor<64x64xf32>
  %fill = arith.constant dense<0xFF800000> : tensor<64x64xf32>
  %range = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
  %ms = tt.splat %m0 : i32 -> tensor<64xi32>
  %m = arith.addi %ms, %range : tensor<64xi32>
  %column = tt.expand_dims %m {axis = 1 : i32} : tensor<64xi32> -> tensor<64x1xi32>
  %rows = tt.broadcast %column : tensor<64x1xi32> -> tensor<64x64xi32>
  %as = tt.splat %a : !tt.ptr<f16> -> tensor<64x64x!tt.ptr<f16>>
  %sum = scf.for %n0 = %c0 to %end step %c64 iter_args(%acc = %zero) -> tensor<64x64xf32> : i32 {
    %x = tt.load %as : tensor<64x64x!tt.ptr<f16>>
    %scores = tt.dot %x, %x, %zero : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
    %ns = tt.splat %n0 : i32 -> tensor<64xi32>
    %n = arith.addi %ns, %range : tensor<64xi32>
    %row = tt.expand_dims %n {axis = 0 : i32} : tensor<64xi32> -> tensor<1x64xi32>
    %columns = tt.broadcast %row : tensor<1x64xi32> -> tensor<64x64xi32>
    %keep = arith.cmpi sge, %rows, %columns : tensor<64x64xi32>
    %masked = arith.select %keep, %scores, %fill : tensor<64x64xi1>, tensor<64x64xf32>
    %next = arith.addf %masked, %acc : tensor<64x64xf32>
    scf.yield %next : tensor<64x64xf32>
  }
  %to = tt.splat %out : !tt.ptr<f32> -> tensor<64x64x!tt.ptr<f32>>
  tt.store %to, %sum : tensor<64x64x!tt.ptr<f32>>
  tt.return
}
