//! The output depends on the input alone: not on the thread, the process, or what was compiled before.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::process::Command;

use warploom::{Error, Kernel, Module, Options, Pass, Target};

use crate::corpus;

const JOBS: [(&str, Target); 4] = [
    ("causal_attention", Target::Sm90),
    ("matmul_f16_odd", Target::Sm80),
    ("scaled_mxfp8_mxfp8", Target::Sm100),
    ("route", Target::Sm75),
];
const IS_CHILD: &str = "WARPLOOM_TEST_CHILD";

/// A digest of all that each job gives, whichever is compiled first.
fn digests(modules: &[Module], first: usize) -> [u64; JOBS.len()] {
    let mut digests = [0; JOBS.len()];
    for index in (first..).take(JOBS.len()).map(|index| index % JOBS.len()) {
        let (kernel, mut hasher) =
            (modules[index].compile(&Options::new(JOBS[index].1)).unwrap(), DefaultHasher::new());
        (kernel.ptx(), kernel.launch_json(), kernel.remarks().collect::<String>()).hash(&mut hasher);
        digests[index] = hasher.finish();
    }
    digests
}

#[test]
fn threads_and_processes_agree() {
    let modules = &JOBS.map(|(name, _)| Module::parse(&corpus(name), name).unwrap());
    let expected = digests(modules, 0);
    if std::env::var_os(IS_CHILD).is_some() {
        return println!("{expected:?}");
    }
    std::thread::scope(|scope| {
        for thread in [1, 2, 3].map(|first| scope.spawn(move || digests(modules, first))) {
            assert_eq!(thread.join().unwrap(), expected);
        }
    });

    let mut child = Command::new(std::env::current_exe().unwrap());
    let output = child.args(["threads_and_processes_agree", "--nocapture"]).env(IS_CHILD, "1").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains(&format!("{expected:?}")), "{output:?}");
}

const _: () = {
    const fn crosses_threads<T: Send + Sync + 'static>() {}
    crosses_threads::<(Module, Pass, Options, Kernel, Error)>();
};
