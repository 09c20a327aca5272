//! Runs each file under tests/lit as LLVM's `lit` would, and checks what must hold of every pass.

mod alone;
mod filecheck;
mod fixed_point;
mod script;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use libtest_mimic::{Arguments, Failed, Trial};

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    if let Some((_, args)) = args.split_first().filter(|(first, _)| *first == filecheck::FLAG) {
        return filecheck::main(args);
    }
    let tests = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("tests");
    let name = |path: &Path| path.strip_prefix(&tests).expect("found there").display().to_string();
    let mut trials = Vec::new();
    let no_shell = !script::has_shell();
    if no_shell {
        eprintln!("skipped the lit tests: they need bash");
    }
    let alone = |path: PathBuf| Trial::test(format!("alone/{}", name(&path)), move || alone::check(&path));
    for path in files(&tests.join("lit"), "mlir") {
        trials.push(alone(path.clone()));
        trials.push(Trial::test(name(&path), move || lit_test(&path)).with_ignored_flag(no_shell));
    }
    for path in files(&tests.join("corpus/ttir"), "ttir") {
        trials.push(alone(path.clone()));
        for target in ["sm_80", "sm_89", "sm_90"] {
            let (name, path) = (format!("stages/{target}/{}", name(&path)), path.clone());
            trials.push(Trial::test(name, move || fixed_point::check_stages(&path, target.parse()?)));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn lit_test(path: &Path) -> Result<(), Failed> {
    let text = std::fs::read_to_string(path)?;
    let outputs = script::run(path, &text)?;
    fixed_point::modules(&text).try_for_each(|ir| fixed_point::check_all_forms(&ir))?;
    outputs.iter().try_for_each(|output| fixed_point::check_output(output))
}

fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in folder.read_dir().expect("the folder of tests is readable") {
        let path = entry.expect("the folder of tests is readable").path();
        if path.is_dir() {
            found.extend(files(&path, extension));
        } else if path.extension().is_some_and(|own| own == extension) {
            found.push(path);
        }
    }
    found.sort();
    found
}
