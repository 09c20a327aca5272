// RUN: warploom compile %s --target sm_90 --num-warps 1 | FileCheck %s --implicit-check-not=abs.s --implicit-check-not=sub.

// The least integer is its own negation. The assembler takes `abs` never to be negative, and negates an s16 in 32 bits.
// CHECK: ld.global.{{.}}16 [[SHORT:%h[0-9]+]],
// CHECK: not.b16 [[COMPLEMENT:%h[0-9]+]], [[SHORT]];
// CHECK: add.s16 [[NEGATED:%h[0-9]+]], [[COMPLEMENT]], 1;
// CHECK: max.s16 %h{{[0-9]+}}, [[SHORT]], [[NEGATED]];
// CHECK: not.b16
// CHECK: max.s32
// CHECK: max.s64
tt.func public @negate(%shorts: !tt.ptr<i16>, %more: !tt.ptr<i16>, %words: !tt.ptr<i32>, %longs: !tt.ptr<i64>) {
  %short = tt.load %shorts : !tt.ptr<i16>
  %short_size = math.absi %short : i16
  tt.store %shorts, %short_size : !tt.ptr<i16>
  %zero = arith.constant 0 : i16
  %other = tt.load %more : !tt.ptr<i16>
  %negated = arith.subi %zero, %other : i16
  tt.store %more, %negated : !tt.ptr<i16>
  %word = tt.load %words : !tt.ptr<i32>
  %word_size = math.absi %word : i32
  tt.store %words, %word_size : !tt.ptr<i32>
  %long = tt.load %longs : !tt.ptr<i64>
  %long_size = math.absi %long : i64
  tt.store %longs, %long_size : !tt.ptr<i64>
  tt.return
}
