// Each way to name a line.
// RUN: warploom-opt %s -split-input-file -tritongpu-coalesce -verify-diagnostics

module {} // expected-error {{needs TTGIR}}

// -----

// expected-error@+2 {{needs TTGIR}}

module {}

// -----

module {}
// expected-error @-1 {{needs TTGIR}}

// -----

// expected-error @below {{needs TTGIR}}
module {}

// -----

module {}
// expected-error @above {{needs TTGIR}}

// -----

// expected-error-re @below {{`{{[a-z-]+}}` needs {{TTIR|TTGIR}}, but}}
module {}
