//! A swapped dot gives the bits of the original, wherever its accumulator goes.

use warploom_passes::driver::registry::Pass;

use super::{assert_same, parse, text, transformed};

/// `body` makes `%next` from `%acc`, and has the operands `%x` and `%w`.
fn check(body: &str) {
    let source = format!(
        "tt.func public @kernel(%a: !tt.ptr<i8>, %n: i32) {{
        %c0 = arith.constant 0 : i32
        %c1 = arith.constant 1 : i32
        %range = tt.make_range {{start = 0 : i32, end = 1024 : i32}} : tensor<1024xi32>
        %base = tt.splat %a : !tt.ptr<i8> -> tensor<1024x!tt.ptr<i8>>
        %ptrs = tt.addptr %base, %range : tensor<1024x!tt.ptr<i8>>, tensor<1024xi32>
        %bytes = tt.load %ptrs : tensor<1024x!tt.ptr<i8>>
        %flat = arith.sitofp %bytes : tensor<1024xi8> to tensor<1024xf16>
        %w = tt.reshape %flat : tensor<1024xf16> -> tensor<16x64xf16>
        %init = arith.extf %w : tensor<16x64xf16> to SUMS
        %steps = tt.make_range {{start = 0 : i32, end = 256 : i32}} : tensor<256xi32>
        %ramp = arith.sitofp %steps : tensor<256xi32> to tensor<256xf16>
        %x = tt.reshape %ramp : tensor<256xf16> -> tensor<16x16xf16>
        %out = scf.for %i = %c0 to %n step %c1 iter_args(%acc = %init) -> (SUMS) : i32 {{
            {body}
            scf.yield %next : SUMS
        }}
        tt.print \"y\" {{hex = true, isSigned = array<i32: 0>}} : %out : SUMS
        tt.return
    }}"
    );
    let source = source.replace("TYPES", "tensor<16x16xf16> * tensor<16x64xf16> -> SUMS");
    let before = parse(&source.replace("SUMS", "tensor<16x64xf32>"));
    let after = transformed(&before, &[Pass::SwapOperands { num_warps: 4, num_stages: 3 }]);
    assert!(text(&after).contains("tensor<64x16xf16> * tensor<16x16xf16>"));
    let mut rng = fastrand::Rng::with_seed(1);
    for trips in [0, 4] {
        assert_same(&before, &after, &[(0..1024).map(|_| rng.u8(..)).collect()], &[trips]);
    }
}

#[test]
fn accumulators_pass_through_loops() {
    check("%next = tt.dot %x, %w, %acc : TYPES");
    check("%half = tt.dot %x, %w, %acc : TYPES\n%next = tt.dot %x, %w, %half : TYPES");
    check(
        "%next = scf.for %j = %c0 to %n step %c1 iter_args(%inner = %acc) -> (SUMS) : i32 {
            %sum = tt.dot %x, %w, %inner : TYPES
            scf.yield %sum : SUMS
        }",
    );
}

#[test]
fn accumulators_with_other_uses_keep_their_values() {
    check("%sum = tt.dot %x, %w, %acc : TYPES\n%next = arith.maxnumf %sum, %acc : SUMS");
    check("%less = arith.subf %acc, %init : SUMS\n%next = tt.dot %x, %w, %less : TYPES");
}

#[test]
fn loops_that_turn_their_tiles_end_and_keep_their_values() {
    let turn = |to: &str, from: &str| format!("%{to} = tt.trans %{from} {{order = array<i32: 1, 0>}} : TILE -> TILE\n");
    let bodies = [
        turn("p", "u") + "scf.yield %p, %v",
        turn("p", "u") + &turn("q", "v") + "scf.yield %q, %p",
        turn("p", "u") + &turn("q", "v") + "scf.yield %p, %p",
        turn("p", "u") + "%sum = arith.addf %p, %v : TILE\n" + &turn("q", "sum") + "scf.yield %q, %p",
    ];
    for body in bodies {
        let text = format!(
            "%other = arith.negf %x : TILE
            %turned:2 = scf.for %j = %c0 to %i step %c1 iter_args(%u = %x, %v = %other) -> (TILE, TILE) : i32 {{
                {body} : TILE, TILE
            }}
            %half = tt.dot %turned#0, %w, %acc : TYPES
            %next = tt.dot %turned#1, %w, %half : TYPES"
        );
        check(&text.replace("TILE", "tensor<16x16xf16>"));
    }
}
