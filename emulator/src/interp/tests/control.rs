use warploom_dialect::{parse, verify};
use warploom_lowering::launch::Argument::{Buffer, Scalar};

use super::{assert_fails, assert_module_fails, check, check_module, launch, module};
use crate::interp::run;

fn count_trips(lower: i32, upper: i32, step: i32, trips: i32) -> String {
    format!(
        "let %lower = {lower} : i32
        let %upper = {upper} : i32
        let %step = {step} : i32
        %trips = scf.for %i = %lower to %upper step %step iter_args(%n = %c0) -> (i32) : i32 {{
          %more = arith.addi %n, %c1 : i32
          scf.yield %more : i32
        }}
        expect %trips = {trips} : i32"
    )
}

#[test]
fn a_for_loop_is_signed_and_does_not_wrap() {
    check(&count_trips(-3, 4, 2, 4));
    check(&count_trips(5, 5, 1, 0));
    check(&count_trips(i32::MAX - 3, i32::MAX, 2, 2));
    assert_fails(&count_trips(4, 0, -1, 0), "scf.for", "the loop's step is -1");
}

/// 27 reaches 1 after 111 steps of Collatz's rule.
#[test]
fn while_and_if() {
    check(
        "let %start = 27 : i32
        let %c3 = 3 : i32
        %r:2 = scf.while (%n = %start, %steps = %c0) : (i32, i32) -> (i32, i32) {
          %more = arith.cmpi ne, %n, %c1 : i32
          scf.condition(%more) %n, %steps : i32, i32
        } do {
        ^bb0(%m: i32, %count: i32):
          %odd = arith.trunci %m : i32 to i1
          %next = scf.if %odd -> (i32) {
            %tripled = arith.muli %m, %c3 : i32
            %up = arith.addi %tripled, %c1 : i32
            scf.yield %up : i32
          } else {
            %down = arith.divsi %m, %c2 : i32
            scf.yield %down : i32
          }
          %counted = arith.addi %count, %c1 : i32
          scf.yield %next, %counted : i32, i32
        }
        expect %r#1 = 111 : i32",
    );
}

#[test]
fn calls_and_branches() {
    let gcd = "tt.func private @gcd(%x: i32, %y: i32) -> i32 {
          %zero = arith.constant 0 : i32
          cf.br ^test(%x, %y : i32, i32)
        ^test(%a: i32, %b: i32):
          %done = arith.cmpi eq, %b, %zero : i32
          cf.cond_br %done, ^exit, ^step
        ^step:
          %rest = arith.remsi %a, %b : i32
          cf.br ^test(%b, %rest : i32, i32)
        ^exit:
          tt.return %a : i32
        }";
    let body = "let %a = 1071 : i32\nlet %b = 462 : i32\nexpect tt.call @gcd(%a, %b) : (i32, i32) -> i32 => 21 : i32";
    check_module(&module("module", body, gcd));
}

#[test]
fn running_forever_is_an_error() {
    assert_fails("cf.br ^again\n^again:\ncf.cond_br %true, ^again, ^done\n^done:", "cf.cond_br", "does this loop end?");
    let recursive = "tt.func private @f() {\ntt.call @f() : () -> ()\ntt.return\n}";
    assert_module_fails(&module("module", "tt.call @f() : () -> ()", recursive), "tt.call", "`@f` is recursive");
    let link = |n| format!("tt.func private @f{n}() {{\ntt.call @f{}() : () -> ()\ntt.return\n}}\n", n + 1);
    let chain = (0..600).map(link).collect::<String>() + "tt.func private @f600() {\ntt.return\n}";
    assert_module_fails(&module("module", "tt.call @f0() : () -> ()", &chain), "@f511", "more than 512 deep");
}

#[test]
fn programs_print_in_order() {
    let body = r#"%y = tt.get_program_id y : i32
        %count = tt.get_num_programs y : i32
        %left = arith.subi %y, %count : i32
        let %halves = [[0.5, -1.5]] : tensor<1x2xf16>
        tt.print " n: " {hex = false, isSigned = array<i32: 1>} : %left : i32
        tt.print " h: " {hex = false, isSigned = array<i32: 0>} : %halves : tensor<1x2xf16>"#;
    let expected = "pid (0, 0, 0) idx () n: -2\n\
        pid (0, 0, 0) idx (0, 0) h: 0.500000\n\
        pid (0, 0, 0) idx (0, 1) h: -1.500000\n\
        pid (0, 1, 0) idx () n: -1\n\
        pid (0, 1, 0) idx (0, 0) h: 0.500000\n\
        pid (0, 1, 0) idx (0, 1) h: -1.500000\n";
    assert_eq!(launch(&module("module", body, ""), [1, 2, 1]).unwrap().printed, expected);
}

#[test]
fn a_failed_assertion_names_its_element() {
    let body = "let %holds = [true, false] : tensor<2xi1>\ntt.assert %holds, \"too big\" : tensor<2xi1>";
    assert_fails(body, "tt.assert", "assertion failed at [1]: too big");
}

#[test]
fn arguments_must_fit_the_kernel() {
    let ir = parse(
        "tt.func public @k(%p: !tt.ptr<i16>, %n: i16) {\ntt.store %p, %n : !tt.ptr<i16>\ntt.return\n}",
        "test.mlir",
    )
    .unwrap();
    let run = |args: &mut [_]| run(verify(&ir).unwrap(), [1; 3], args).map_err(|error| error.message);
    let mut buffers = [[0; 2]; 4];
    let [stored, first, second, third] = &mut buffers;
    run(&mut [Buffer(stored), Scalar(&[7, 9])]).unwrap();
    assert_eq!(run(&mut []).unwrap_err(), "the kernel takes 2 arguments, but 0 were given");
    assert_eq!(
        run(&mut [Scalar(&[0; 8]), Scalar(&[0; 2])]).unwrap_err(),
        "argument 0 is a pointer, but a scalar was given"
    );
    assert_eq!(run(&mut [Buffer(first), Scalar(&[0; 4])]).unwrap_err(), "argument 1 has 2 bytes, but 4 were given");
    assert_eq!(
        run(&mut [Buffer(second), Buffer(third)]).unwrap_err(),
        "argument 1 is a scalar, but a buffer was given"
    );
    assert_eq!(buffers[0], [7, 9]);
}
