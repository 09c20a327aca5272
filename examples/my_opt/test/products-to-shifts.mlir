// RUN: my-opt %s --allow-unregistered-dialect --products-to-shifts --canonicalize | FileCheck %s

// CHECK-LABEL: @power_of_two
// CHECK: %[[SHIFT:.*]] = arith.constant 3 : i32
// CHECK: %[[PRODUCT:.*]] = arith.shli %arg0, %[[SHIFT]]
// CHECK: "test.use"(%[[PRODUCT]])
tt.func @power_of_two(%x: i32) {
  %eight = arith.constant 8 : i32
  %product = arith.muli %x, %eight : i32
  "test.use"(%product) : (i32) -> ()
  tt.return
}

// CHECK-LABEL: @other_factor
// CHECK: arith.muli
tt.func @other_factor(%x: i32) -> i32 {
  %six = arith.constant 6 : i32
  %product = arith.muli %x, %six : i32
  tt.return %product : i32
}

// The pass has options, a line in the help, and a place in pipelines and dumps.
// RUN: my-opt %s --allow-unregistered-dialect --products-to-shifts=max-shift=2 | FileCheck %s --check-prefix=LIMITED
// LIMITED-NOT: arith.shli
// RUN: my-opt --help | FileCheck %s --check-prefix=HELP
// HELP: Turns products with powers of two into shifts [max-shift=31]
// RUN: my-opt %s --allow-unregistered-dialect --mlir-print-ir-after-change -o %t \
// RUN:   --pass-pipeline='builtin.module(cse,products-to-shifts{max-shift=3})' 2>&1 | FileCheck %s --check-prefix=DUMP
// DUMP-NOT: IR Dump After cse
// DUMP: IR Dump After products-to-shifts

// When it fails, its reproducer fails in the same way.
// RUN: not my-opt %s --allow-unregistered-dialect --products-to-shifts=max-shift=many \
// RUN:   --mlir-pass-pipeline-crash-reproducer=%t 2>&1 | FileCheck %s --check-prefix=FAILURE
// RUN: not my-opt %t --allow-unregistered-dialect --run-reproducer 2>&1 | FileCheck %s --check-prefix=FAILURE
// FAILURE: error: products-to-shifts: bad value 'many' for 'max-shift'
