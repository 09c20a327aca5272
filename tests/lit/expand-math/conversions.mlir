// RUN: warploom-opt %s -warploom-expand-conversions=target=sm_80 | FileCheck %s --check-prefix=AMPERE
// RUN: warploom-opt %s -warploom-expand-conversions=target=sm_89 | FileCheck %s --check-prefix=ADA

// AMPERE: %[[CODE:.*]] = tt.bitcast %arg0 : f8E5M2 -> i8
// AMPERE-NEXT: %[[WIDE:.*]] = arith.extui %[[CODE]] : i8 to i16
// AMPERE-NEXT: %[[EIGHT:.*]] = arith.constant 8 : i16
// AMPERE-NEXT: %[[BITS:.*]] = arith.shli %[[WIDE]], %[[EIGHT]] : i16
// AMPERE-NEXT: tt.bitcast %[[BITS]] : i16 -> f16
// ADA: tt.fp_to_fp %arg0 : f8E5M2 -> f16
tt.func @e5m2_is_the_top_of_an_f16(%x: f8E5M2) -> f16 {
  %y = tt.fp_to_fp %x : f8E5M2 -> f16
  tt.return %y : f16
}
