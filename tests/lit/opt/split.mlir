// A part that fails does not stop the others, and its error counts lines from the top of the file.
// RUN: not warploom-opt %s -split-input-file 2> %t.errors | FileCheck %s
// RUN: FileCheck %s --check-prefix=ERROR < %t.errors

// An output file is replaced only if every part succeeds.
// RUN: echo untouched > %t
// RUN: not warploom-opt %s -split-input-file -o %t
// RUN: FileCheck %s --check-prefix=KEPT --implicit-check-not=module < %t
// KEPT: untouched

// CHECK: @same_name(%arg0: i32)
// CHECK: // {{-+$}}
// CHECK-NEXT: // {{-+$}}
// CHECK: @same_name(%arg0: f32)
tt.func @same_name(%x: i32) {
  tt.return
}

// -----

tt.func @broken() {
  // ERROR: split.mlir:23:13: error:
  tt.return %missing : i32
}

// -----

tt.func @same_name(%x: f32) {
  tt.return
}
