//! The command line, with mlir-opt's habits: one dash or two, and a flag for each pass.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::BoolishValueParser;
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, ValueEnum};
use warploom_passes::driver::registry::PassInfo;

use crate::steps::{self, Step};

/// Runs passes on Triton's IR, and prints the result
#[derive(Args)]
#[command(name = "warploom-opt", version, args_override_self = true, term_width = 0)]
#[command(after_help = "Long options take one dash or two. Passes run in the order given: --pass='name=value ...'")]
pub struct Flags {
    /// TTIR or TTGIR; - is standard input
    #[arg(value_name = "FILE", default_value = "-")]
    pub input: PathBuf,
    /// Where to write; a file is replaced only on success
    #[arg(short, long, alias = "o", value_name = "OUT", default_value = "-")]
    pub output: PathBuf,
    /// The passes as one text: builtin.module(cse,pass{name=value})
    #[arg(short = 'p', long, value_name = "PIPELINE")]
    pass_pipeline: Option<String>,
    /// After the passes, place buffers and barriers, and write PTX in place of IR
    #[arg(long)]
    pub emit_ptx: bool,
    /// Treat the parts between `// -----` lines as separate inputs
    #[arg(long)]
    pub split_input_file: bool,
    /// Check diagnostics against `expected-error {{...}}` comments and their like
    #[arg(long, value_name = "WHICH", num_args = 0..=1, require_equals = true, default_missing_value = "all")]
    pub verify_diagnostics: Option<Expect>,
    /// Verify the output of each pass
    #[arg(long, default_value = "true")]
    pub verify_each: bool,
    /// Print the module to standard error before each pass
    #[arg(long)]
    pub mlir_print_ir_before_all: bool,
    /// Print the module to standard error after each pass
    #[arg(long)]
    pub mlir_print_ir_after_all: bool,
    /// Print the module before these passes
    #[arg(long, value_name = "PASS,...", value_delimiter = ',', value_parser = pass_name)]
    pub mlir_print_ir_before: Vec<&'static str>,
    /// Print the module after these passes
    #[arg(long, value_name = "PASS,...", value_delimiter = ',', value_parser = pass_name)]
    pub mlir_print_ir_after: Vec<&'static str>,
    /// Print ops in MLIR's generic syntax
    #[arg(long)]
    pub mlir_print_op_generic: bool,
    /// Print locations
    #[arg(long)]
    pub mlir_print_debuginfo: bool,
    /// Print layouts and locations in place, without aliases
    #[arg(long)]
    pub mlir_print_local_scope: bool,
    /// Name values after the source variables that their locations name
    #[arg(long)]
    pub mlir_use_nameloc_as_prefix: bool,
    /// Print the time of each pass to standard error
    #[arg(long)]
    pub mlir_timing: bool,
    /// Common in tests written for triton-opt. There are no threads, and an unknown op is always an error.
    #[arg(long = "allow-unregistered-dialect", alias = "mlir-disable-threading", hide = true)]
    _ignored: bool,
}

/// Which diagnostics need a comment that expects them.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Expect {
    All,
    OnlyExpected,
}

pub struct Cli {
    pub flags: Flags,
    pub steps: Vec<Step>,
}

impl Cli {
    pub fn try_parse() -> Result<Self, clap::Error> {
        let matches = command().try_get_matches_from(with_two_dashes(std::env::args_os()))?;
        let flags = Flags::from_arg_matches(&matches)?;
        let steps = steps(&flags, &matches).map_err(|cause| clap::Error::raw(ErrorKind::InvalidValue, cause))?;
        Ok(Self { flags, steps })
    }
}

fn command() -> Command {
    let passes = steps::listings().map(|listing| {
        let defaults: Vec<_> = listing.options.iter().map(ToString::to_string).collect();
        let defaults = if defaults.is_empty() { String::new() } else { format!(" [{}]", defaults.join(" ")) };
        with_optional_value(Arg::new(listing.name).long(listing.name), "")
            .visible_aliases(listing.aliases)
            .action(ArgAction::Append)
            .value_name("OPTIONS")
            .help(format!("{}{defaults}", listing.help))
            .help_heading("Passes")
    });
    Flags::augment_args(Command::default()).mut_args(accept_truth_value).args(passes)
}

/// Lets a switch be written `--switch=false`.
fn accept_truth_value(arg: Arg) -> Arg {
    if !matches!(arg.get_action(), ArgAction::SetTrue) {
        return arg;
    }
    let default = arg.get_default_values().first().cloned().unwrap_or("false".into());
    with_optional_value(arg, "true")
        .action(ArgAction::Set)
        .value_parser(BoolishValueParser::new())
        .value_name("BOOL")
        .hide_possible_values(true)
        .hide_default_value(default == "false")
        .default_value(default)
}

fn with_optional_value(arg: Arg, if_missing: &'static str) -> Arg {
    arg.num_args(0..=1).require_equals(true).default_missing_value(if_missing)
}

fn pass_name(name: &str) -> Result<&'static str, &'static str> {
    PassInfo::find(name).map(|info| info.name).ok_or("no pass has this name; --help lists them")
}

/// Spells `-flag` as `--flag`. One-letter options stay, as does everything after `--`.
fn with_two_dashes(args: impl Iterator<Item = OsString>) -> impl Iterator<Item = OsString> {
    args.scan(false, |only_files, arg| {
        *only_files |= arg == "--";
        let is_long = matches!(arg.as_encoded_bytes(), [b'-', first, second, ..] if *first != b'-' && *second != b'=');
        let mut spelled = OsString::from(if is_long && !*only_files { "-" } else { "" });
        spelled.push(arg);
        Some(spelled)
    })
}

fn steps(flags: &Flags, matches: &ArgMatches) -> Result<Vec<Step>, String> {
    let mut given = Vec::new();
    for name in steps::listings().map(|listing| listing.name) {
        let uses =
            matches.indices_of(name).into_iter().flatten().zip(matches.get_many::<String>(name).into_iter().flatten());
        given.extend(uses.map(|(index, options)| (index, name, options)));
    }
    given.sort();
    match (&flags.pass_pipeline, given.first()) {
        (None, _) => given.into_iter().map(|(_, name, options)| Step::new(name, options)).collect(),
        (Some(pipeline), None) => steps::parse_pipeline(pipeline).map_err(|cause| format!("--pass-pipeline: {cause}")),
        (Some(_), Some((_, name, _))) => {
            Err(format!("--{name} cannot be used with --pass-pipeline; put it in the pipeline"))
        }
    }
}
