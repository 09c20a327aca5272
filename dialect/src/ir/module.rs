//! What the module says about itself: its functions, and the launch that TTGIR is laid out for.

use super::{Block, Ir, Value};
use crate::ops::{Func, MakeDescriptor, Visibility};
use crate::{Diagnostic, Symbol, Target};

impl Ir {
    pub const NUM_WARPS: &str = "ttg.num-warps";
    pub const NUM_CTAS: &str = "ttg.num-ctas";
    pub const THREADS_PER_WARP: &str = "ttg.threads-per-warp";
    pub const TARGET: &str = "ttg.target";
    /// If true, f32 `exp2` gives subnormal results, as under Triton's `enable_reflect_ftz=False`.
    pub const KEEP_SUBNORMALS: &str = "warploom.keep_subnormals";
    /// If true, no pass fuses a product with a sum, as under Triton's `enable_fp_fusion=False`.
    pub const NO_FP_FUSION: &str = "warploom.no_fp_fusion";
    /// If true, the PTX has no source lines, as under Triton's `TRITON_DISABLE_LINE_INFO`.
    pub const NO_LINE_INFO: &str = "warploom.no_line_info";
    /// The most registers that a thread of a kernel without roles may have, so that more thread blocks share a multiprocessor.
    pub const MAX_REGISTERS: &str = "warploom.max_registers";
    /// If true, the parts of each descriptor parameter end in a flag for rounding to tf32, as Triton 3.9 passes them.
    pub const TF32_DESCRIPTOR_FLAG: &str = "warploom.tf32_descriptor_flag";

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

impl MakeDescriptor {
    /// The parameter that says whether to pad with NaN, if that is left to the launch.
    pub fn nan_flag(self, ir: &Ir) -> Option<Value> {
        self.function_param(ir, self.nan_param(ir)?)
    }

    /// The parameter that says whether loads round to tf32, if they may.
    pub fn tf32_flag(self, ir: &Ir) -> Option<Value> {
        self.function_param(ir, self.tf32_param(ir)?)
    }

    fn function_param(self, ir: &Ir, position: u32) -> Option<Value> {
        let function = self.ancestors(ir).find_map(|op| op.view::<Func>(ir))?;
        function.entry(ir)?.args(ir).get(position as usize).copied()
    }
}
