// RUN: warploom-opt %s --split-input-file --verify-diagnostics

#four = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
module attributes {"ttg.num-warps" = 4 : i32} {
  tt.func @layout_of_the_module_in_a_partition() {
    ttg.warp_specialize() default {
      %right = arith.constant dense<0> : tensor<128xi32, #four>
      ttg.warp_yield
    } partition0() num_warps(2) {
      // expected-error @below {{Layout has 4 warps per CTA, but the context requires 2}}
      %wrong = arith.constant dense<0> : tensor<128xi32, #four>
      ttg.warp_return
    } : () -> ()
    tt.return
  }
}

// -----

tt.func @not_captured(%n: i32) {
  ttg.warp_specialize() default { ttg.warp_yield } partition0() num_warps(1) {
    // expected-error @below {{%n}}
    %twice = arith.addi %n, %n : i32
    ttg.warp_return
  } : () -> ()
  tt.return
}

// -----

tt.func @other_captures(%n: i32) {
  // expected-error @below {{arguments in partition 0 must match its operands}}
  ttg.warp_specialize(%n) default { ttg.warp_yield } partition0(%m: f32) num_warps(1) { ttg.warp_return } : (i32) -> ()
  tt.return
}

// -----

tt.func @three_warps() {
  // expected-error @below {{the warps of partition 0 must be a power of two}}
  ttg.warp_specialize() default { ttg.warp_yield } partition0() num_warps(3) { ttg.warp_return } : () -> ()
  tt.return
}

// -----

tt.func @nothing_yielded() {
  // expected-error @below {{has 0 operands, but needs 1}}
  %n = ttg.warp_specialize() default { ttg.warp_yield } : () -> i32
  tt.return
}

// -----

tt.func @stray_return() {
  // expected-error @below {{expects parent op 'ttg.warp_specialize.partitions'}}
  ttg.warp_return
}

// -----

#flat = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
!whole = !ttg.memdesc<64xf32, #flat, #ttg.shared_memory>
tt.func @askew(%whole: !whole) {
  // expected-error @below {{must be multiples of the result's sizes}}
  %half = ttg.memdesc_subslice %whole[16] : !whole -> !ttg.memdesc<32xf32, #flat, #ttg.shared_memory, 64>
  tt.return
}
