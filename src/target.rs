use std::fmt;
use std::str::FromStr;

use warploom_dialect as dialect;

/// A GPU architecture to write PTX for. It parses from and displays as `sm_90`.
///
/// PTX for a target up to `Sm89` also runs on every later GPU. From `Sm90` on, it uses instructions that only its own
/// architecture has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Target {
    /// Turing: T4, RTX 20.
    Sm75,
    /// Ampere: A100, A30.
    Sm80,
    /// Ampere: A10, A40, RTX 30.
    Sm86,
    /// Ada: L4, L40, RTX 40.
    Sm89,
    /// Hopper: H100, H200.
    Sm90,
    /// Blackwell: B200.
    Sm100,
    /// Blackwell: B300.
    Sm103,
    /// Blackwell: Jetson Thor.
    Sm110,
    /// Blackwell: RTX 50.
    Sm120,
    /// Blackwell: GB10, as in DGX Spark.
    Sm121,
}

impl Target {
    /// Every target, oldest first.
    pub const ALL: &[Target] = &[
        Self::Sm75,
        Self::Sm80,
        Self::Sm86,
        Self::Sm89,
        Self::Sm90,
        Self::Sm100,
        Self::Sm103,
        Self::Sm110,
        Self::Sm120,
        Self::Sm121,
    ];

    /// The best target for a GPU, given ten times its compute capability. There is none before Turing. With the feature
    /// `cuda`, `Target::for_context` asks the GPU.
    ///
    /// ```
    /// use warploom::Target;
    ///
    /// assert_eq!(Target::for_capability(90), Some(Target::Sm90));
    /// assert_eq!(Target::for_capability(87), Some(Target::Sm86));
    /// assert_eq!(Target::for_capability(130), Some(Target::Sm89));
    /// assert_eq!(Target::for_capability(70), None);
    /// ```
    pub fn for_capability(capability: u32) -> Option<Self> {
        Self::ALL.iter().copied().rfind(|target| {
            let runs_on_later_gpus = !target.description().ptx_name.ends_with('a');
            target.capability() == capability || (target.capability() < capability && runs_on_later_gpus)
        })
    }

    /// Ten times the compute capability: 90 for Hopper.
    pub fn capability(self) -> u32 {
        match self {
            Self::Sm75 => 75,
            Self::Sm80 => 80,
            Self::Sm86 => 86,
            Self::Sm89 => 89,
            Self::Sm90 => 90,
            Self::Sm100 => 100,
            Self::Sm103 => 103,
            Self::Sm110 => 110,
            Self::Sm120 => 120,
            Self::Sm121 => 121,
        }
    }

    pub(crate) fn description(self) -> dialect::Target {
        dialect::Target::from_capability(self.capability()).expect("the compiler describes every public target")
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.description().fmt(f)
    }
}

impl FromStr for Target {
    type Err = ParseTargetError;

    /// Reads `sm_90`, `sm_90a` or `90`.
    fn from_str(text: &str) -> Result<Self, ParseTargetError> {
        let description: dialect::Target = text.parse().map_err(ParseTargetError)?;
        Ok(Self::for_capability(description.capability).expect("every target of the compiler is public"))
    }
}

/// Text that names no [`Target`]. Its message lists those that there are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseTargetError(String);

impl fmt::Display for ParseTargetError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for ParseTargetError {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_public_targets_are_the_compilers() {
        assert_eq!(Target::ALL.iter().map(|target| target.description()).collect::<Vec<_>>(), dialect::Target::ALL);
        for &target in Target::ALL {
            assert_eq!(target.to_string().parse(), Ok(target));
        }
    }
}
