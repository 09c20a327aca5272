use warploom_dialect::{Diagnostic, Severity};
use warploom_passes::driver::registry::{self, PassInfo};

use crate::Error;

/// A built-in pass with its options, for [`Module::run`](crate::Module::run).
#[derive(Clone, Debug, PartialEq)]
pub struct Pass(pub(crate) registry::Pass);

impl Pass {
    /// A pass by its name and options, as `warploom-opt --help` lists them.
    ///
    /// The passes that have the names of Triton's and MLIR's stay. Those named `warploom-...` may change in any release.
    ///
    /// ```
    /// use warploom::Pass;
    ///
    /// let pass = Pass::new("convert-triton-to-tritongpu", "target=cuda:80 num-warps=8")?;
    /// assert_eq!(pass.name(), "convert-triton-to-tritongpu");
    /// assert!(Pass::new("cse", "level=3").unwrap_err().message().contains("unknown option 'level'"));
    /// # Ok::<(), warploom::Error>(())
    /// ```
    pub fn new(name: &str, options: &str) -> Result<Self, Error> {
        let unknown = || {
            let names: Vec<_> = registry::Pass::ALL.iter().map(|info| info.name).collect();
            format!("there is no such pass; the passes are {}", names.join(", "))
        };
        let pass = PassInfo::find(name).ok_or_else(unknown).and_then(|info| info.with_options(options));
        pass.map(Self).map_err(|message| Error::new(Diagnostic::new(Severity::Error, message), name, ""))
    }

    /// Its name, with no options.
    pub fn name(&self) -> &str {
        self.0.info().name
    }
}
