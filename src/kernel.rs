use warploom_dialect::{Diagnostic, Ir, PrintOptions, Severity};
use warploom_lowering::Lowered;
use warploom_lowering::launch::LaunchDescription;

use crate::{Options, Target};

/// A compiled kernel: its PTX, and what a launcher must know.
///
/// The ABI is Triton's. Pass the kernel's own arguments in order, then a pointer to global scratch memory, then a null
/// pointer. Launch `32 * num_warps` threads in each block, and multiply the grid's x by `num_ctas`. A kernel that was
/// compiled with [`Options::launch_plan`] may need more, which only [`launch_json`](Self::launch_json) tells.
#[derive(Clone, Debug)]
pub struct Kernel {
    ptx: String,
    ttgir: Option<String>,
    target: Target,
    pub(crate) launch: LaunchDescription,
    dot_instructions: Vec<String>,
    warnings: Vec<String>,
    remarks: Vec<String>,
}

impl Kernel {
    pub(crate) fn new(lowered: Lowered, ir: &Ir, options: &Options, diagnostics: &[Diagnostic], source: &str) -> Self {
        let (mut warnings, mut remarks) = (Vec::new(), Vec::new());
        for diagnostic in diagnostics {
            let list = if diagnostic.severity >= Severity::Warning { &mut warnings } else { &mut remarks };
            list.push(diagnostic.render(&options.file_name, source));
        }
        let Lowered { ptx, launch, dot_instructions } = lowered;
        let with_locations = PrintOptions { debug_info: true, ..PrintOptions::default() };
        let ttgir = options.keep_ttgir.then(|| warploom_dialect::print(ir, &with_locations));
        Self { ptx, ttgir, target: options.target, launch, dot_instructions, warnings, remarks }
    }

    /// The text of a PTX module. It has one entry, and a second only if a launch plan packs programs.
    pub fn ptx(&self) -> &str {
        &self.ptx
    }

    /// The IR that the first entry was written from, with its locations, if [`Options::keep_ttgir`] asked for it.
    pub fn ttgir(&self) -> Option<&str> {
        self.ttgir.as_deref()
    }

    /// The name of the entry.
    pub fn name(&self) -> &str {
        &self.launch.name
    }

    /// The architecture that the PTX is for.
    pub fn target(&self) -> Target {
        self.target
    }

    /// The warps to launch in each thread block. This can be more than the options asked for.
    pub fn num_warps(&self) -> u32 {
        self.launch.num_warps
    }

    /// The thread blocks in each cluster, along x.
    pub fn num_ctas(&self) -> u32 {
        self.launch.num_ctas
    }

    /// Bytes of dynamic shared memory. Above 48 KiB, the launcher must opt in.
    pub fn shared_memory(&self) -> u32 {
        self.launch.shared
    }

    /// Bytes of global scratch memory for each thread block. If this is 0, the scratch pointer may be null.
    pub fn global_scratch_size(&self) -> u32 {
        self.launch.global_scratch_size
    }

    /// The alignment of the scratch pointer, in bytes.
    pub fn global_scratch_align(&self) -> u32 {
        self.launch.global_scratch_align
    }

    /// Whether the launcher may set `CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION`. The kernel is right
    /// without it too.
    pub fn dependent_launch(&self) -> bool {
        self.launch.dependent_launch
    }

    /// The launch sizes and the parameters as versioned JSON: the `K.json` that `warploom run K.ptx` reads.
    pub fn launch_json(&self) -> String {
        self.launch.to_json()
    }

    /// The PTX instructions that carry out the kernel's dots, such as `wgmma.mma_async.sync.aligned.m64n128k16...`.
    pub fn dot_instructions(&self) -> impl Iterator<Item = &str> {
        self.dot_instructions.iter().map(String::as_str)
    }

    /// What the kernel's author should know, each with its place.
    pub fn warnings(&self) -> impl Iterator<Item = &str> {
        self.warnings.iter().map(String::as_str)
    }

    /// The optimisations that the compiler declined and why, each with its place.
    pub fn remarks(&self) -> impl Iterator<Item = &str> {
        self.remarks.iter().map(String::as_str)
    }
}
