// RUN: warploom-opt %s -warploom-share-exponentials -canonicalize | FileCheck %s

// CHECK-LABEL: @step
// CHECK: %[[FAR:.*]] = math.exp
// CHECK-NEXT: %[[NEAR:.*]] = math.fma
// CHECK-NEXT: %[[KEEPS:.*]] = arith.cmpf oeq
// CHECK-NEXT: arith.select %[[KEEPS]], %[[NEAR]], %[[FAR]]
// CHECK-NEXT: arith.select %[[KEEPS]], %[[FAR]], %[[NEAR]]
// CHECK-NEXT: tt.return
tt.func @step(%top: f32, %value: f32) -> (f32, f32) {
  %new_top = arith.maxnumf %top, %value : f32
  %fall = arith.subf %top, %new_top : f32
  %decay = math.exp %fall : f32
  %below = arith.subf %value, %new_top : f32
  %term = math.exp %below : f32
  tt.return %decay, %term : f32, f32
}
