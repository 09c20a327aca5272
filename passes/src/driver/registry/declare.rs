//! The macro through which each pass is declared once.

use std::fmt;

use warploom_dialect::{Diagnostic, Strictness};

use super::{OptionInfo, OptionList, Pass};

/// What a pass asks of its input, beyond being verified. The manager checks it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Needs {
    Any,
    /// The module has `ttg.num-warps`, and every tensor has a layout.
    Ttgir,
}

/// How the command line knows a pass.
#[derive(Debug)]
pub struct PassInfo {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    pub help: &'static str,
    pub options: &'static [OptionInfo],
    pub needs: Needs,
    pub(super) build: fn(&OptionList<'_>) -> Result<Pass, String>,
}

impl PassInfo {
    pub fn find(name: &str) -> Option<&'static Self> {
        Pass::ALL.iter().copied().find(|info| info.name == name || info.aliases.contains(&name))
    }

    /// The pass with options given as `name=value name=value`.
    pub fn with_options(&self, text: &str) -> Result<Pass, String> {
        (self.build)(&OptionList::parse(text, self.options)?)
    }
}

impl Pass {
    /// What the pass asks of its input. Those that go by the effects of an op can do without knowing it.
    pub fn strictness(&self) -> Strictness {
        match self {
            Self::Inline | Self::Canonicalize | Self::Dce | Self::Cse | Self::Licm => Strictness::OpaqueOps,
            _ => Strictness::Compilable,
        }
    }
}

/// As in a pipeline's text: `name{option=value ...}`.
impl fmt::Display for Pass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let PassInfo { name, options, .. } = self.info();
        let setting = |(option, value): (&OptionInfo, String)| format!("{}={value}", option.name());
        let settings: Vec<String> = options.iter().zip(self.option_values()).map(setting).collect();
        if settings.is_empty() { f.write_str(name) } else { write!(f, "{name}{{{}}}", settings.join(" ")) }
    }
}

/// What a pass may return: nothing if it cannot fail.
pub(super) trait Outcome {
    fn into_result(self) -> Result<(), Diagnostic>;
}

impl Outcome for () {
    fn into_result(self) -> Result<(), Diagnostic> {
        Ok(())
    }
}

impl Outcome for Result<(), Diagnostic> {
    fn into_result(self) -> Self {
        self
    }
}

/// Declares passes. A row is a line of help, then
///
/// ```text
/// Variant { option: Type = "default" } = "flag" | "alias", Needs, |ir, diagnostics| call;
/// ```
///
/// The options and aliases may be left out. The call sees each option as a variable, and the command line spells it
/// with dashes.
macro_rules! passes {
    ($(
        #[doc = $help:literal]
        $variant:ident $({ $($option:ident: $option_type:ty = $default:literal),* $(,)? })?
            = $name:literal $(| $alias:literal)*, $needs:ident, |$ir:pat_param, $diagnostics:pat_param| $call:expr;
    )*) => {
        /// A pass, with its options.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Pass {
            $(#[doc = $help] $variant $({ $($option: $option_type),* })?,)*
        }

        #[allow(non_upper_case_globals, reason = "each is named for its variant")]
        impl PassInfo {
            $(const $variant: PassInfo = PassInfo {
                name: $name,
                aliases: &[$($alias),*],
                help: $help.trim_ascii(),
                options: &[$($(OptionInfo { field: stringify!($option), default: $default }),*)?],
                needs: Needs::$needs,
                build: |_given| Ok(Pass::$variant $({ $($option: _given.get(stringify!($option))?),* })?),
            };)*
        }

        impl Pass {
            pub const ALL: &[&PassInfo] = &[$(&PassInfo::$variant),*];

            pub fn info(&self) -> &'static PassInfo {
                match self {
                    $(Self::$variant { .. } => &PassInfo::$variant,)*
                }
            }

            pub(super) fn option_values(&self) -> Vec<String> {
                match self {
                    $(Self::$variant $({ $($option),* })? => vec![$($($option.to_string()),*)?],)*
                }
            }

            pub(crate) fn span(&self) -> tracing::Span {
                match self {
                    $(Self::$variant { .. } => tracing::info_span!($name),)*
                }
            }

            pub(crate) fn run(&self, ir: &mut Ir, diagnostics: &mut Vec<Diagnostic>) -> Result<(), Diagnostic> {
                match *self {
                    $(Self::$variant $({ $($option),* })? => {
                        let ($ir, $diagnostics) = (ir, diagnostics);
                        $call.into_result()
                    })*
                }
            }
        }
    };
}
