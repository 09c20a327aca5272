use warploom_emulator::sim::SimErrorKind;

use super::{Kernel, random};

#[test]
fn print_writes_each_element_once() {
    let halves = (0..).map(|step| 0xbc00 + 77 * step);
    let kernel = Kernel::default()
        .load("h", "4x16", "f16", halves)
        .load("b", "512", "i8", random(1))
        .load("w", "2", "i64", random(2))
        .load("m", "2", "i1", [0, 1])
        .then(
            r#"%n = tt.get_num_programs x : i32
               tt.print " 100%d" {hex = false, isSigned = array<i32>}
               tt.print " n: " {hex = false, isSigned = array<i32: 1>} : %n : i32
               tt.print " both: " {hex = false, isSigned = array<i32: 0, 1>} : %h, %b : tensor<4x16xf16>, tensor<512xi8>
               tt.print " hex: " {hex = true, isSigned = array<i32: 0, 1>} : %h, %b : tensor<4x16xf16>, tensor<512xi8>
               tt.print " wide: " {hex = false, isSigned = array<i32: 0, 1>} : %w, %w : tensor<2xi64>, tensor<2xi64>
               tt.print " flag: " {hex = false, isSigned = array<i32: 0>} : %m : tensor<2xi1>"#,
        );
    let lines = kernel.simulate(&kernel.check(80, 4)).unwrap().lines;
    assert_eq!(lines.len(), 2 + 2 * (64 + 512) + 4 + 2);
    assert!(lines.contains(&"pid (0, 0, 0) idx (0,  0) both: (operand 0) -1.000000".into()));
    assert!(lines.contains(&"pid (0, 0, 0) 100%d".into()));
}

#[test]
fn assert_fails_on_any_false_element() {
    for failing in [None, Some(0), Some(777)] {
        let kernel = Kernel::default()
            .load("ok", "1024", "i1", (0..).map(|index| u64::from(Some(index) != failing)))
            .then(r#"tt.assert %ok, "out of range" : tensor<1024xi1> loc("model.py":12:3)"#);
        match kernel.simulate(&kernel.compile(90, 4).unwrap()) {
            Ok(_) => assert_eq!(failing, None),
            Err(error) => {
                assert!(failing.is_some() && error.kind == SimErrorKind::Trap, "{error}");
                assert!(error.message.contains("model.py:12") && error.message.contains("out of range"), "{error}");
            }
        }
    }
}

/// The condition is false and never changes, and the division is by zero, so both are tempting to compute early.
#[test]
fn assert_is_silent_in_code_that_does_not_run() {
    let body = r#"%quotient = arith.divsi %one, %zero : i32
        %holds = arith.cmpi eq, %quotient, %one : i32
        tt.assert %holds, "never reached" : i1"#;
    let places = [
        format!("scf.for %i = %one to %zero step %one : i32 {{\n{body}\n}}"),
        format!("scf.for %i = %zero to %one step %one : i32 {{\nscf.if %never {{\n{body}\n}}\n}}"),
        format!("scf.while : () -> () {{\nscf.condition(%never)\n}} do {{\n{body}\nscf.yield\n}}"),
        format!(
            r#"%y = "tt.map_elementwise"(%x) <{{pack = 1 : i32}}> ({{
               ^bb0(%element: i32):
                 %is_one = arith.cmpi eq, %element, %one : i32
                 scf.if %is_one {{
                   {body}
                 }}
                 tt.map_elementwise.return %element : i32
               }}) : (tensor<64xi32>) -> tensor<64xi32>"#
        ),
    ];
    let values = "%zero = tt.get_program_id x : i32
        %one = tt.get_num_programs x : i32
        %never = arith.cmpi eq, %zero, %one : i32";
    for place in places {
        Kernel::default().load("x", "64", "i32", 2..).then(values).then(&place).check(90, 4);
    }
}

#[test]
fn a_fault_names_its_source_line() {
    let kernel = Kernel::default().then(
        r#"%address = arith.constant 64 : i64
           %stray = tt.int_to_ptr %address : i64 -> !tt.ptr<i64> loc("model.py":6:3)
           tt.store %stray, %address : !tt.ptr<i64> loc("model.py":7:3)"#,
    );
    let error = kernel.simulate(&kernel.compile(90, 4).unwrap()).err().unwrap();
    assert!(error.kind == SimErrorKind::OutOfBounds && error.message.ends_with("(from model.py:7)"), "{error}");
}
