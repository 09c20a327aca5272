//! `FileCheck`, which the harness becomes when its first argument is [`FLAG`].

use std::error::Error;
use std::process::ExitCode;

use clap::Parser;
use litcheck_filecheck::litcheck::diagnostics::{FileName, SourceLanguage};
use litcheck_filecheck::litcheck::reporting::PrintDiagnostic;
use litcheck_filecheck::{Config, Options, Test};

pub const FLAG: &str = "--as-filecheck";

#[derive(Parser)]
#[command(name = "FileCheck", no_binary_name = true, args_override_self = true)]
struct Cli {
    check_file: String,
    #[arg(long)]
    input_file: Option<String>,
    #[command(flatten)]
    options: Options,
}

pub fn main(args: &[String]) -> ExitCode {
    let is_long = |arg: &str| matches!(arg.as_bytes(), [b'-', b'a'..=b'z', _, ..]);
    let args = args.iter().map(|arg| if is_long(arg) { format!("-{arg}") } else { arg.clone() });
    // Without this a failure prints the whole input. A RUN line can still ask for it.
    let cli = Cli::parse_from(std::iter::once("--dump-input=never".into()).chain(args));
    check(cli).inspect_err(|fault| eprintln!("{fault}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn check(Cli { check_file, input_file, options }: Cli) -> Result<(), Box<dyn Error>> {
    let checks = std::fs::read_to_string(&check_file)?;
    let input = input_file.map_or_else(|| std::io::read_to_string(std::io::stdin()), std::fs::read_to_string)?;
    let config = Config { options, ..Config::default() };
    let load = |name: &str, text: String| {
        let text = if config.options.strict_whitespace { text } else { fold_blanks(&text) };
        config.source_manager().load(SourceLanguage::Unknown, FileName::from(name.to_owned()), text)
    };
    let outcome = Test::new(load(&check_file, checks), &config).verify(load("<input>", input));
    outcome.map(drop).map_err(|report| PrintDiagnostic::narrated(report).to_string().into())
}

/// LLVM's FileCheck reads each run of blanks as one space. This implementation does not.
fn fold_blanks(text: &str) -> String {
    let mut characters: Vec<char> = text.replace('\t', " ").chars().collect();
    characters.dedup_by(|next, previous| (*previous, *next) == (' ', ' '));
    characters.into_iter().collect()
}
