// Markers, expectations and comments end at LF, CRLF or a lone CR, and a byte order mark changes nothing.
// RUN: awk '{ printf "%%s\r\n", $0 }' %s | warploom-opt -split-input-file -verify-diagnostics | FileCheck %s
// RUN: tr '\n' '\r' < %s | warploom-opt -split-input-file -verify-diagnostics | FileCheck %s
// RUN: printf '\357\273\277' > %t && cat %t %s | warploom-opt -split-input-file -verify-diagnostics | FileCheck %s

// CHECK: @first
tt.func @first() {
	tt.return // 矩阵乘法
}

// -----

tt.func @second() {
  // expected-error @below {{%missing}}
  tt.return %missing : i32
}
