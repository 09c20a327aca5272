//! Launches on the CPU: their arguments, their reports and their errors.

use warploom::emulator::{Argument, Report, SimulatorOptions};
use warploom::ir::Axis;
use warploom::ir::Element::{F32, I32};
use warploom::{Error, Module, Options, Target};

/// The line of this file that has the kernel's load.
const LOAD_LINE: u32 = line!() + 8;

/// Each program copies eight numbers, and asserts that `count` is positive.
fn copy() -> Module {
    let built = Module::build("copy", |b| {
        let (from, to) = (b.pointer_param("from", F32, 4)?, b.pointer_param("to", F32, 4)?);
        let count = b.scalar_param("count", I32, 4)?;
        let indices = b.program_index(Axis::X) * 8 + b.arange(8);
        (to + indices).store((from + indices).load());
        b.print("count", &[count]);
        b.assert(count.gt(0), "nothing to copy");
        Ok(())
    });
    built.unwrap()
}

type Launcher<'a> = &'a dyn Fn(u32, &mut [Argument<'_>]) -> Result<Report, Error>;

fn each_way(check: impl Fn(Launcher<'_>)) {
    let module = copy();
    let kernel = module.compile(&Options::new(Target::Sm80).num_warps(1)).unwrap();
    check(&|programs, arguments| module.interpret([programs, 1, 1], arguments));
    check(&|programs, arguments| kernel.simulate([programs, 1, 1], arguments));
}

#[test]
fn outputs_are_filled_and_prints_are_reported() {
    each_way(|run| {
        let mut bits = [0u32; 8];
        let report = run(1, &mut [Argument::input(&[1.5f32; 8]), Argument::output(&mut bits), 8.into()]).unwrap();
        assert_eq!(bits, [1.5f32.to_bits(); 8]);
        assert!(report.printed().contains("count: 8"), "{report:?}");
        assert_eq!(report.warnings().count(), 0);
    });
}

#[test]
fn each_failure_is_named_and_leaves_the_outputs() {
    each_way(|run| {
        let input = || Argument::input(&[1.5f32; 8]);
        let refusal = |programs, from, count: Option<Argument<'static>>| {
            let mut to = [0.0f32; 16];
            let mut arguments: Vec<_> = [from, Argument::output(&mut to)].into_iter().chain(count).collect();
            let error = run(programs, &mut arguments).unwrap_err().to_string();
            drop(arguments);
            assert_eq!(to, [0.0; 16]);
            error
        };
        for (cause, error) in [
            ("takes 3 arguments, but was given 2", refusal(1, input(), None)),
            ("`count`, takes i32, but was given f32", refusal(1, input(), Some(8f32.into()))),
            ("`from`, takes a buffer of f32, but was given i32", refusal(1, 1.into(), Some(8.into()))),
            ("but was given a buffer of f64", refusal(1, Argument::input(&[1.5f64; 8]), Some(8.into()))),
            ("a multiple of 4", refusal(1, input(), Some(7.into()))),
            ("nothing to copy", refusal(1, input(), Some((-4).into()))),
            (&format!("{}:{LOAD_LINE}", file!()), refusal(2, input(), Some(8.into()))),
            ("was written to", run(1, &mut [input(), Argument::input(&[0f32; 8]), 8.into()]).unwrap_err().to_string()),
        ] {
            assert!(error.contains(cause), "{cause:?} is not in: {error}");
        }
    });
}

#[test]
fn the_simulator_ends_endless_loops() {
    let module = Module::build("spin", |b| {
        let flag = b.pointer_param("flag", I32, 4)?;
        b.repeat_while((), |()| flag.access().volatile().load().lt(0), |()| ());
        (flag + 1).store(7);
        Ok(())
    });
    let kernel = module.unwrap().compile(&Options::new(Target::Sm90).num_warps(1)).unwrap();
    let options = SimulatorOptions::default().seed(1).max_steps(1000);
    let run = |mut words: [i32; 2]| {
        let outcome = kernel.simulate_with([1, 1, 1], &mut [Argument::output(&mut words)], &options);
        outcome.map(|_| words)
    };
    assert_eq!(run([0, 0]).unwrap(), [0, 7]);
    let error = run([-1, 0]).unwrap_err();
    assert!(error.message().contains("1000"), "{error}");
}
