// RUN: rm -rf %t && mkdir %t && cd %t && echo 'def kernel():' > kernel.py && echo '    offsets = tl.arange(0, 8)' >> kernel.py \
// RUN:   && not warploom-opt -tritongpu-coalesce < %s 2>&1 | FileCheck %s --strict-whitespace
// CHECK: <stdin>:12:{{[0-9]+}}: error: {{.*}} every tensor needs an encoding
// CHECK-NEXT: {{^}}    %range = tt.make_range
// CHECK-NEXT: {{^ +\^$}}
// CHECK-NEXT: kernel.py:2:14: note: generated from here
// CHECK-NEXT: {{^}}    offsets = tl.arange(0, 8)

module attributes {"ttg.num-warps" = 4 : i32} {
  tt.func @no_layout() {
    // The error is about the next line.
    %range = tt.make_range {start = 0 : i32, end = 8 : i32} : tensor<8xi32> loc("offsets"("kernel.py":2:14))
    tt.return
  }
}
