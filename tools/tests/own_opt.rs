//! An `opt` command with passes that are wrong on purpose. This program runs itself as that command.

use std::fs;
use std::path::Path;
use std::process::{Command, ExitCode};

use libtest_mimic::{Arguments, Trial};
use safetensors::Dtype;
use warploom::Error;
use warploom::ir::{Binary, Builder, Op};
use warploom::opt::Opt;
use warploom_harness::tensors::{self, Tensor};

/// If this is set, the program is the command, and has one more pass of this name.
const LAST_PASS: &str = "WARPLOOM_TEST_LAST_PASS";

const KERNEL: &str = "tt.func public @k(%out: !tt.ptr<i32>) {
    %program = tt.get_program_id x : i32
    %seven = arith.constant 7 : i32
    %rest = arith.subi %seven, %program : i32
    %place = tt.addptr %out, %program : !tt.ptr<i32>, i32
    tt.store %place, %rest : !tt.ptr<i32>
    tt.return
}";

fn subtraction<'m>(b: &Builder<'m>) -> Op<'m> {
    b.ops().into_iter().find(|&op| b.name(op) == "arith.subi").expect("the kernel subtracts")
}

fn swap_operands(b: &mut Builder<'_>) -> Result<(), Error> {
    let op = subtraction(b);
    let operands = b.operands(op);
    b.set_operand(op, 0, operands[1])?;
    b.set_operand(op, 1, operands[0])
}

/// The builder starts at the end of the kernel, so the new op comes after its use.
fn use_too_early(b: &mut Builder<'_>) -> Result<(), Error> {
    let op = subtraction(b);
    let operands = b.operands(op);
    let late = b.binary(Binary::Add, operands[0], operands[1])?;
    b.set_operand(op, 0, late)
}

fn refuse(b: &mut Builder<'_>) -> Result<(), Error> {
    b.move_before(subtraction(b))?;
    Err(b.error("no subtractions, please"))
}

fn main() -> ExitCode {
    if let Ok(name) = std::env::var(LAST_PASS) {
        let opt =
            Opt::new("faulty-opt").pass("swap-operands", "", swap_operands).pass("use-too-early", "", use_too_early);
        return opt.pass("crash", "", |_| panic!("on purpose")).pass(name.leak(), "", refuse).main();
    }
    let trial = |name: &str, test: fn(&Path)| {
        Trial::test(name, move || {
            let folder = tempfile::tempdir()?;
            fs::write(folder.path().join("k.ttir"), KERNEL)?;
            test(folder.path());
            Ok(())
        })
    };
    let trials = vec![
        trial("each_fault_is_reported_and_reproduced", each_fault),
        trial("a_pass_needs_a_name_of_its_own", bad_names),
    ];
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

#[track_caller]
fn assert_fails(folder: &Path, last_pass: &str, line: &str, status: i32, phrase: &str) {
    let mut command = Command::new(std::env::current_exe().unwrap());
    let output = command.env(LAST_PASS, last_pass).args(line.split_whitespace()).current_dir(folder).output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(status) && message.contains(phrase), "`{line}`: {}\n{message}", output.status);
}

fn each_fault(folder: &Path) {
    let out = Tensor { dtype: Dtype::I32, shape: vec![8], bytes: vec![0; 32], alias: None };
    tensors::write_arguments(&folder.join("in"), &[out]).unwrap();
    let (interpret, record) = (
        "--interpret-each=in --grid=8",
        "--mlir-pass-pipeline-crash-reproducer=bug.mlir --mlir-pass-pipeline-local-reproducer",
    );
    // The last program computes 7 - 7, which is the same either way round.
    let miscompile = "`swap-operands` changes what the kernel does: in argument 0, 7 of 8 elements differ";
    for (pass, status, phrase) in [
        ("swap-operands", 1, miscompile),
        ("use-too-early", 1, "`use-too-early` left the module invalid"),
        ("refuse", 1, "error: no subtractions, please"),
        ("crash", 101, "on purpose"),
    ] {
        let line = format!("k.ttir --cse --{pass} --warploom-compile {interpret} {record}");
        assert_fails(folder, "refuse", &line, status, phrase);
        assert!(fs::read_to_string(folder.join("bug.mlir")).unwrap().contains(&format!("builtin.module({pass})")));
        assert_fails(folder, "refuse", &format!("bug.mlir --run-reproducer {interpret}"), status, phrase);
    }
    assert_fails(folder, "refuse", "k.ttir --refuse", 1, "k.ttir:4:13: error: no subtractions");
}

fn bad_names(folder: &Path) {
    for taken in ["cse", "warploom-specialize", "emit-ptx", "help", "crash"] {
        assert_fails(folder, taken, "k.ttir", 1, &format!("cannot be called '{taken}', which is taken"));
    }
    assert_fails(folder, "two words", "k.ttir", 1, "use letters and digits");
}
