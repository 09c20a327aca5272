//! The `warploom-opt` command: reads IR, runs passes on it and prints it, with the habits of mlir-opt.

fn main() -> std::process::ExitCode {
    warploom::opt::Opt::new("warploom-opt").main()
}
