//! Each test is the body of a kernel. Expected values are worked out from the ops' definitions in MLIR, Triton and
//! IEEE 754, or come from NumPy where a test says so.

mod control;
mod dot;
mod elementwise;
mod local;
mod memory;
mod roles;
mod shape;

use warploom_dialect::{Diagnostic, parse, verify};
use warploom_lowering::launch::Argument;

use super::{Options, run_with};

/// What a kernel can use: `%ints` and `%floats` point to the numbers 0 to 31.
const PROLOGUE: &str = "tt.func public @kernel(%ints: !tt.ptr<i32>, %floats: !tt.ptr<f32>) {
    %true = arith.constant true
    %false = arith.constant false
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %c2 = arith.constant 2 : i32
    %c4 = arith.constant 4 : i32";

struct Outcome {
    printed: String,
    ints: Vec<i32>,
}

/// Expands the shorthand of one line. `let %x = VALUE : TYPE` is a constant. `expect %x = VALUE : TYPE` prints the bits
/// of both, and `expect OP => VALUE : TYPE` those of the op's result and the value.
fn expand(number: usize, line: &str) -> String {
    let constant = |name: &str, rest: &str| match rest.split_once(" : ").unwrap() {
        (value, ty) if ty.starts_with("tensor") => format!("{name} = arith.constant dense<{value}> : {ty}"),
        _ => format!("{name} = arith.constant {rest}"),
    };
    let print = |label, name: &str, rest: &str| {
        let ty = rest.split_once(" : ").unwrap().1;
        format!("tt.print \" {label} {number}: \" {{hex = true, isSigned = array<i32: 0>}} : {name} : {ty}")
    };
    if let Some((name, rest)) = line.strip_prefix("let ").and_then(|rest| rest.split_once(" = ")) {
        return constant(name, rest);
    }
    let Some(expectation) = line.strip_prefix("expect ") else { return line.into() };
    let (definition, got, rest) = match expectation.split_once(" => ") {
        Some((op, rest)) => (format!("%got{number} = {op}"), format!("%got{number}"), rest),
        None => expectation.split_once(" = ").map(|(name, rest)| (String::new(), name.into(), rest)).unwrap(),
    };
    let want = format!("%want{number}");
    [definition, constant(&want, rest), print("got", &got, rest), print("want", &want, rest)].join("\n")
}

/// A module of `header`, then the kernel, then `functions`.
fn module(header: &str, body: &str, functions: &str) -> String {
    let body: Vec<_> = body.lines().enumerate().map(|(number, line)| expand(number, line.trim())).collect();
    format!("{header} {{\n{PROLOGUE}\n{}\ntt.return\n}}\n{functions}\n}}", body.join("\n"))
}

/// The line of `text` that an error points to, and its message.
fn explain(text: &str, error: &Diagnostic) -> String {
    let offset = error.offset.expect("an error has a place") as usize;
    let start = text[..offset].rfind('\n').map_or(0, |newline| newline + 1);
    format!("{}\n{}", text[start..].lines().next().unwrap(), error.message)
}

fn launch(text: &str, grid: [u32; 3]) -> Result<Outcome, String> {
    let ir = parse(text, "test.mlir").unwrap_or_else(|error| panic!("{}", explain(text, &error)));
    let verified = verify(&ir).unwrap_or_else(|error| panic!("{}", explain(text, &error)));
    let mut ints: Vec<u8> = (0..32i32).flat_map(i32::to_le_bytes).collect();
    let mut floats: Vec<u8> = (0..32u8).flat_map(|number| f32::from(number).to_le_bytes()).collect();
    let mut output = Vec::new();
    let args = &mut [Argument::Buffer(&mut ints), Argument::Buffer(&mut floats)];
    run_with(verified, grid, args, Options { step_limit: 1 << 20, output: &mut output })
        .map_err(|error| explain(text, &error))?;
    let ints = ints.as_chunks().0.iter().map(|&bytes| i32::from_le_bytes(bytes)).collect();
    Ok(Outcome { printed: String::from_utf8(output).unwrap(), ints })
}

/// Runs one program, checks every `expect`, and returns what `%ints` points to afterwards.
#[track_caller]
fn check_module(text: &str) -> Vec<i32> {
    let Outcome { printed, ints } = launch(text, [1; 3]).unwrap_or_else(|error| panic!("{error}"));
    let lines = |label| printed.lines().filter_map(move |line| line.split_once(label));
    assert_eq!(lines(" got ").count() > 0, text.contains("%want"));
    for (got, want) in lines(" got ").zip(lines(" want ")) {
        assert_eq!(got, want, "index, and line of the body: bits");
    }
    ints
}

#[track_caller]
fn check(body: &str) -> Vec<i32> {
    check_module(&module("module", body, ""))
}

/// Requires an error that says `message`, on a line that has `place`.
#[track_caller]
fn assert_module_fails(text: &str, place: &str, message: &str) {
    let error = launch(text, [1; 3]).err().expect("the kernel fails");
    let (line, said) = error.split_once('\n').unwrap();
    assert!(line.contains(place) && said.contains(message), "{error}");
}

#[track_caller]
fn assert_fails(body: &str, place: &str, message: &str) {
    assert_module_fails(&module("module", body, ""), place, message);
}
