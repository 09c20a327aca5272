// RUN: not warploom-opt %s -split-input-file -tritongpu-coalesce -verify-diagnostics 2>&1 \
// RUN:   | FileCheck %s --check-prefixes=CHECK,ALL
// RUN: not warploom-opt %s -split-input-file -tritongpu-coalesce -verify-diagnostics=only-expected 2>&1 \
// RUN:   | FileCheck %s --implicit-check-not=unexpected

// ALL: faults.mlir:9:1: error: unexpected error: `tritongpu-coalesce` needs TTGIR
// CHECK: faults.mlir:8:4: error: expected error "other words" was not produced
// expected-error @below {{other words}}
module {}

// -----

// CHECK: faults.mlir:14:4: error: expected remark "needs TTGIR" was not produced
// expected-remark @below {{needs TTGIR}}
module {}

// -----

// CHECK: faults.mlir:20:4: error: expected error "needs TTGIR" was not produced
// expected-error @+2 {{needs TTGIR}}
module {}

// -----

// CHECK: error: '@beside' names no line
// expected-error @beside {{needs TTGIR}}
// CHECK: error: bad regular expression
// expected-error-re {{a {{(}} b}}
module {}
