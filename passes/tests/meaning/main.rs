//! Passes keep what a kernel means, and analyses say only what is true. The interpreter is the judge.

mod axis;
mod conditions;
mod exponentials;
mod f32_dot;
mod general;
mod legalize;
mod masks;
mod random;
mod swap;

use warploom_dialect::{Ir, PrintOptions};
use warploom_emulator::interp;
use warploom_lowering::launch::Argument;
use warploom_passes::driver::manager::PassManager;
use warploom_passes::driver::registry::Pass;

fn text(ir: &Ir) -> String {
    warploom_dialect::print(ir, &PrintOptions::default())
}

fn parse(source: &str) -> Ir {
    warploom_dialect::parse(source, "test.mlir").unwrap_or_else(|error| {
        let rest = &source[error.offset.unwrap_or(0) as usize..];
        panic!("{error} at `{}`", rest.lines().next().unwrap_or(""))
    })
}

/// A copy of `ir` after `passes`.
fn transformed(ir: &Ir, passes: &[Pass]) -> Ir {
    let mut ir = ir.clone();
    for &pass in passes {
        let mut manager =
            PassManager { ir: &mut ir, diagnostics: &mut Vec::new(), observer: &mut (), verify_each: false };
        let outcome = manager.run(&[pass]).and_then(|()| warploom_dialect::verify(&ir).map(drop));
        outcome.unwrap_or_else(|error| panic!("{pass:?}: {error}\n{}", text(&ir)));
    }
    ir
}

#[derive(Debug, PartialEq)]
struct Outcome {
    printed: String,
    buffers: Vec<Vec<u8>>,
}

/// Runs three programs of a kernel that takes `buffers`, then `numbers`.
fn execute(ir: &Ir, buffers: &[Vec<u8>], numbers: &[i32]) -> Outcome {
    let (mut buffers, mut printed) = (buffers.to_vec(), Vec::new());
    let numbers: Vec<_> = numbers.iter().map(|number| number.to_le_bytes()).collect();
    let mut args: Vec<_> = buffers.iter_mut().map(|buffer| Argument::Buffer(buffer)).collect();
    args.extend(numbers.iter().map(|number| Argument::Scalar(number)));
    let options = interp::Options { step_limit: interp::STEP_LIMIT, output: &mut printed };
    warploom_dialect::verify(ir)
        .and_then(|verified| interp::run_with(verified, [3, 1, 1], &mut args, options))
        .unwrap_or_else(|error| panic!("{error}\n{}", text(ir)));
    Outcome { printed: String::from_utf8(printed).unwrap(), buffers }
}

fn assert_same(before: &Ir, after: &Ir, buffers: &[Vec<u8>], numbers: &[i32]) {
    let (expected, got) = (execute(before, buffers, numbers), execute(after, buffers, numbers));
    let first_difference = expected.printed.lines().zip(got.printed.lines()).find(|(expected, got)| expected != got);
    assert!(expected == got, "with {numbers:?}: {first_difference:?}\n{}\nbecame\n{}", text(before), text(after));
}

/// The seeds of a property test. `WARPLOOM_SEEDS` asks for more.
fn seeds(default: u64) -> std::ops::Range<u64> {
    0..std::env::var("WARPLOOM_SEEDS").map_or(default, |count| count.parse().unwrap())
}
