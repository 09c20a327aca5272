use warploom_passes::driver::pipeline;

use crate::Target;

/// How to compile a kernel. The counts mean what they mean in Triton, and have its defaults.
///
/// [`compile`](crate::compile) refuses a count that the target cannot honour.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Options {
    pub(crate) target: Target,
    num_warps: u32,
    num_stages: u32,
    num_ctas: u32,
    specialize: bool,
    dependent_launch: bool,
    launch_plan: bool,
    pub(crate) keep_ttgir: bool,
    pub(crate) file_name: String,
}

impl Options {
    /// Four warps, three stages and no clusters.
    pub fn new(target: Target) -> Self {
        let pipeline::Options { num_warps, num_stages, num_ctas, specialize, dependent_launch, launch_plan, .. } =
            pipeline::Options::new(target.description());
        Self {
            target,
            num_warps,
            num_stages,
            num_ctas,
            specialize,
            dependent_launch,
            launch_plan,
            keep_ttgir: false,
            file_name: "<source>".into(),
        }
    }

    /// The warps in one thread block: a power of two, up to 32.
    pub fn num_warps(self, num_warps: u32) -> Self {
        Self { num_warps, ..self }
    }

    /// How many iterations of a loop are in flight at once. Each costs a shared-memory buffer for every pipelined load.
    pub fn num_stages(self, num_stages: u32) -> Self {
        Self { num_stages, ..self }
    }

    /// The thread blocks in one cluster, which together run one program.
    pub fn num_ctas(self, num_ctas: u32) -> Self {
        Self { num_ctas, ..self }
    }

    /// Whether Hopper kernels may get more warps, one of which feeds the others through TMA. On by default.
    pub fn specialize(self, specialize: bool) -> Self {
        Self { specialize, ..self }
    }

    /// Whether the kernel may start while the one before it in the stream ends, from sm_90 on. Off by default.
    /// See [`Kernel::dependent_launch`](crate::Kernel::dependent_launch).
    pub fn dependent_launch(self, dependent_launch: bool) -> Self {
        Self { dependent_launch, ..self }
    }

    /// Whether the kernel may leave work to its launcher: the host then encodes its tensor maps, and a thread block runs
    /// several small programs. Off by default, since only a launcher that follows the plan in
    /// [`Kernel::launch_json`](crate::Kernel::launch_json) can launch it, such as `cuda::LoadedKernel`.
    pub fn launch_plan(self, launch_plan: bool) -> Self {
        Self { launch_plan, ..self }
    }

    /// Whether [`Kernel::ttgir`](crate::Kernel::ttgir) has the IR after the last pass. Off by default, since printing it
    /// takes time.
    pub fn keep_ttgir(self, keep_ttgir: bool) -> Self {
        Self { keep_ttgir, ..self }
    }

    /// What messages call the source text. No file is read.
    pub fn file_name(self, file_name: impl Into<String>) -> Self {
        Self { file_name: file_name.into(), ..self }
    }

    pub(crate) fn for_pipeline(&self) -> pipeline::Options {
        let Self { num_warps, num_stages, num_ctas, specialize, dependent_launch, launch_plan, .. } = *self;
        let defaults = pipeline::Options::new(self.target.description());
        pipeline::Options { num_warps, num_stages, num_ctas, specialize, dependent_launch, launch_plan, ..defaults }
    }
}
