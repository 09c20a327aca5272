//! The compiler's flags.

use warploom::Target;

#[derive(clap::Args, Default, PartialEq)]
pub struct Flags {
    /// The architecture to compile for [default: TTGIR's own, or that of the GPU that runs it, or sm_90]
    #[arg(long, value_name = "sm_NN")]
    target: Option<Target>,
    /// Warps in a thread block [default: 4]
    #[arg(long, value_name = "N")]
    num_warps: Option<u32>,
    /// Depth of the load pipeline in loops [default: 3]
    #[arg(long, value_name = "N")]
    num_stages: Option<u32>,
    /// Thread blocks in a cluster [default: 1]
    #[arg(long, value_name = "N")]
    num_ctas: Option<u32>,
    /// Print the optimisations that the compiler declined, and why
    #[arg(short = 'v', long)]
    remarks: bool,
}
