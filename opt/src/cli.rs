//! The command line, with mlir-opt's habits: one dash or two, and a flag for each pass.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::BoolishValueParser;
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, ValueEnum};

use crate::interpret;
use crate::session::Job;
use crate::steps::{self, CustomPass, Step};

/// Runs passes on Triton's IR, and prints the result
#[derive(Args)]
#[command(version, args_override_self = true, term_width = 0)]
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
    emit_ptx: bool,
    /// Keep the ops and types of unknown dialects. Passes assume that such an op may do anything
    #[arg(long)]
    pub allow_unregistered_dialect: bool,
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
    #[arg(long, value_name = "PASS,...", value_delimiter = ',')]
    pub mlir_print_ir_before: Vec<String>,
    /// Print the module after these passes
    #[arg(long, value_name = "PASS,...", value_delimiter = ',')]
    pub mlir_print_ir_after: Vec<String>,
    /// Print the module only after the passes that change it
    #[arg(long)]
    pub mlir_print_ir_after_change: bool,
    /// Print the passes to standard error, as a text for --pass-pipeline
    #[arg(long)]
    pub dump_pass_pipeline: bool,
    /// If a pass fails, write the input and the passes to this file
    #[arg(long, value_name = "FILE")]
    pub mlir_pass_pipeline_crash_reproducer: Option<PathBuf>,
    /// Have that file hold only the pass that fails, and the module right before it
    #[arg(long)]
    pub mlir_pass_pipeline_local_reproducer: bool,
    /// Run the passes that the input names, which is such a file
    #[arg(long)]
    pub run_reproducer: bool,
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
    /// Common in tests written for triton-opt. There are no threads.
    #[arg(long = "mlir-disable-threading", hide = true)]
    _ignored: bool,
    #[command(flatten)]
    pub interpret: interpret::Flags,
}

/// Which diagnostics need a comment that expects them.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Expect {
    All,
    OnlyExpected,
}

pub struct Cli<'a> {
    /// The command's own.
    pub name: &'static str,
    pub custom: &'a [CustomPass],
    pub flags: Flags,
    pub job: Job<'a>,
}

impl<'a> Cli<'a> {
    pub fn try_parse(name: &'static str, custom: &'a [CustomPass]) -> Result<Self, clap::Error> {
        let invalid = |cause: String| clap::Error::raw(ErrorKind::InvalidValue, cause);
        let matches =
            command(name, custom).map_err(invalid)?.try_get_matches_from(with_two_dashes(std::env::args_os()))?;
        let mut flags = Flags::from_arg_matches(&matches)?;
        for pass in flags.mlir_print_ir_before.iter_mut().chain(&mut flags.mlir_print_ir_after) {
            *pass = steps::main_name(pass, custom).map_err(invalid)?.into();
        }
        let job = Job { steps: steps(&flags, &matches, custom).map_err(invalid)?, emit_ptx: flags.emit_ptx };
        if flags.run_reproducer && (job.emit_ptx || !job.steps.is_empty()) {
            return Err(invalid("--run-reproducer takes the passes from the file; give no others".into()));
        }
        if flags.mlir_pass_pipeline_local_reproducer && flags.mlir_pass_pipeline_crash_reproducer.is_none() {
            return Err(invalid(
                "a local reproducer needs a file; add --mlir-pass-pipeline-crash-reproducer=FILE".into(),
            ));
        }
        Ok(Self { name, custom, flags, job })
    }
}

fn command(name: &'static str, custom: &[CustomPass]) -> Result<Command, String> {
    let passes = steps::listings(custom).map(|listing| {
        let defaults: Vec<_> = listing.options.iter().map(ToString::to_string).collect();
        let defaults = if defaults.is_empty() { String::new() } else { format!(" [{}]", defaults.join(" ")) };
        with_optional_value(Arg::new(listing.name).long(listing.name), "")
            .visible_aliases(listing.aliases)
            .action(ArgAction::Append)
            .value_name("OPTIONS")
            .help(format!("{}{defaults}", listing.help))
            .help_heading("Passes")
    });
    let command = Flags::augment_args(Command::new(name)).mut_args(accept_truth_value).args(passes);
    custom.iter().try_for_each(|pass| check_name(pass.name, &command))?;
    Ok(command)
}

/// A custom pass needs a name that can be a flag and stand in a pipeline's text, and that nothing else has.
fn check_name(name: &str, command: &Command) -> Result<(), String> {
    let is_word = |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric());
    if name.len() < 2 || !name.split('-').all(is_word) {
        return Err(format!("a pass cannot be called '{name}'; use letters and digits, with dashes between words"));
    }
    let has_name = |arg: &&Arg| {
        arg.get_id() == name
            || arg.get_long() == Some(name)
            || arg.get_all_aliases().unwrap_or_default().contains(&name)
    };
    let is_taken = command.get_arguments().filter(has_name).count() > 1 || matches!(name, "help" | "version");
    if is_taken { Err(format!("a pass cannot be called '{name}', which is taken")) } else { Ok(()) }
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

fn steps<'a>(flags: &Flags, matches: &ArgMatches, custom: &'a [CustomPass]) -> Result<Vec<Step<'a>>, String> {
    let mut given = Vec::new();
    for name in steps::listings(custom).map(|listing| listing.name) {
        let uses =
            matches.indices_of(name).into_iter().flatten().zip(matches.get_many::<String>(name).into_iter().flatten());
        given.extend(uses.map(|(index, options)| (index, name, options)));
    }
    given.sort();
    match (&flags.pass_pipeline, given.first()) {
        (None, _) => given.into_iter().map(|(_, name, options)| Step::new(name, options, custom)).collect(),
        (Some(pipeline), None) => {
            steps::parse_pipeline(pipeline, custom).map_err(|cause| format!("--pass-pipeline: {cause}"))
        }
        (Some(_), Some((_, name, _))) => {
            Err(format!("--{name} cannot be used with --pass-pipeline; put it in the pipeline"))
        }
    }
}
