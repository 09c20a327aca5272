//! What the module says about itself: its functions, and the launch that TTGIR is laid out for.

use super::{Block, Ir};
use crate::ops::{Func, Visibility};
use crate::{Diagnostic, Symbol, Target};

impl Ir {
    pub const NUM_WARPS: &str = "ttg.num-warps";
    pub const NUM_CTAS: &str = "ttg.num-ctas";
    pub const THREADS_PER_WARP: &str = "ttg.threads-per-warp";
    pub const TARGET: &str = "ttg.target";

    /// The block that holds the functions.
    pub fn body(&self) -> Block {
        self.root().regions(self)[0].entry(self)
    }

    pub fn functions(&self) -> impl Iterator<Item = Func> {
        self.body().ops(self).filter_map(|op| op.view(self))
    }

    /// The one public function with a body: what a launch runs.
    pub fn kernel(&self) -> Result<Func, Diagnostic> {
        let is_kernel = |func: &Func| func.visibility(self) == Visibility::Public && func.entry(self).is_some();
        let mut kernels = self.functions().filter(is_kernel);
        let first = kernels.next().ok_or_else(|| self.root().error(self, "the module has no public `tt.func`"))?;
        match kernels.next() {
            None => Ok(first),
            Some(second) => Err(second
                .error(
                    self,
                    "the module has more than one public function; keep one kernel, and mark the rest `private`",
                )
                .note_at(self, *first, "the first is here")),
        }
    }

    /// `None` in TTIR.
    pub fn num_warps(&self) -> Option<u32> {
        self.root().get(self, Self::NUM_WARPS)
    }

    pub fn num_ctas(&self) -> u32 {
        self.root().get(self, Self::NUM_CTAS).unwrap_or(1)
    }

    /// The number in `ttg.target = "cuda:90"`.
    pub fn capability(&self) -> Option<u32> {
        self.root().get::<Symbol>(self, Self::TARGET)?.as_str(self).strip_prefix("cuda:")?.parse().ok()
    }

    /// The GPU that the module names.
    pub fn target(&self) -> Result<Target, Diagnostic> {
        let missing = "the module has no `ttg.target`; run --convert-triton-to-tritongpu first";
        let name = self.root().get::<Symbol>(self, Self::TARGET).ok_or_else(|| self.root().error(self, missing))?;
        name.as_str(self).parse().map_err(|message: String| self.root().error(self, message))
    }
}
