//! A tensor-core compiler: Triton IR in, PTX out, with no LLVM.
//!
//! [`compile`] is a pure function. It does no I/O, keeps no global state and needs no GPU or CUDA library, so it can be
//! called from any thread and from a `build.rs`. Each pass runs in a [`tracing`] span.
//!
//! ```
//! use warploom::{Options, Target};
//!
//! let source = r#"
//!   tt.func public @iota(%out: !tt.ptr<i32> {tt.divisibility = 16 : i32}) {
//!     %range = tt.make_range {start = 0 : i32, end = 256 : i32} : tensor<256xi32>
//!     %base = tt.splat %out : !tt.ptr<i32> -> tensor<256x!tt.ptr<i32>>
//!     %pointers = tt.addptr %base, %range : tensor<256x!tt.ptr<i32>>, tensor<256xi32>
//!     tt.store %pointers, %range : tensor<256x!tt.ptr<i32>>
//!     tt.return
//!   }"#;
//! let kernel = warploom::compile(source, &Options::new(Target::Sm90).num_warps(2))?;
//!
//! assert_eq!(kernel.name(), "iota");
//! assert_eq!(kernel.num_warps(), 2);
//! assert!(kernel.ptx().contains(".target sm_90a"));
//! # Ok::<(), warploom::Error>(())
//! ```
//!
//! A [`Module`] is the longer way. It can be built with no text, printed, and changed by passes of your choice and of your
//! own. With the feature `cuda`, the module `cuda` launches kernels and runs the matmul library. With the feature `opt`, the
//! module `opt` builds a command like `warploom-opt` that has your passes too. With the feature `emulator`, the module
//! `emulator` runs kernels on the CPU.
#![deny(missing_docs)]

#[cfg(feature = "cuda")]
pub mod cuda;
#[cfg(feature = "emulator")]
pub mod emulator;
#[cfg(feature = "explain")]
mod explain;
pub mod ir;
mod kernel;
#[cfg(feature = "mlir")]
mod mlir;
mod module;
#[cfg(feature = "opt")]
pub mod opt;
mod options;
mod pass;
mod target;

#[cfg(feature = "explain")]
pub use explain::{Explanation, explain};
pub use kernel::Kernel;
#[cfg(feature = "mlir")]
pub use melior;
pub use module::{Module, PrintOptions};
pub use options::Options;
pub use pass::Pass;
pub use target::{ParseTargetError, Target};
#[doc(inline)]
pub use warploom_builder::{Error, ErrorKind, Resource};

use tracing::info_span;
use warploom_dialect::{Diagnostic, Ir, parse, verify};
use warploom_lowering::{Lowered, lower, lower_with_packed};
use warploom_passes::driver::pipeline;

/// Compiles the one public function of a module, given as the text that Triton writes.
///
/// # Errors
///
/// Bad syntax, a type error, an op that is not supported, options that the target cannot honour, or a kernel that needs
/// more shared memory than the target has.
///
/// ```
/// use warploom::{Options, Target};
///
/// let source = "tt.func public @broken() {\n  tt.return %missing : i32\n}";
/// let error = warploom::compile(source, &Options::new(Target::Sm80).file_name("broken.ttir")).unwrap_err();
///
/// assert_eq!(error.line(), Some(2));
/// assert!(error.to_string().starts_with("broken.ttir:2:"));
/// ```
pub fn compile(source: &str, options: &Options) -> Result<Kernel, Error> {
    let mut remarks = Vec::new();
    match run_stages(source, options, &mut remarks) {
        Ok((lowered, ir)) => Ok(Kernel::new(lowered, &ir, options, &remarks, source)),
        Err(diagnostic) => Err(Error::new(diagnostic, &options.file_name, source)),
    }
}

fn run_stages(source: &str, options: &Options, remarks: &mut Vec<Diagnostic>) -> Result<(Lowered, Ir), Diagnostic> {
    let _whole = info_span!("compile").entered();
    let mut ir = info_span!("parse").in_scope(|| parse(source, &options.file_name))?;
    info_span!("verify").in_scope(|| verify(&ir))?;
    Ok((compile_ir(&mut ir, options, remarks)?, ir))
}

/// Takes a verified module to PTX, and leaves it as the last pass did.
fn compile_ir(ir: &mut Ir, options: &Options, remarks: &mut Vec<Diagnostic>) -> Result<Lowered, Diagnostic> {
    let options = options.for_pipeline();
    let packed = options.launch_plan.then(|| pipeline::packed::run(ir, &options, remarks)).flatten();
    pipeline::run(ir, &options, remarks)?;
    let verified = info_span!("verify").in_scope(|| verify(ir))?;
    match packed.map(|packed| lower_with_packed(verified, verify(&packed)?)) {
        Some(Ok(lowered)) => return Ok(lowered),
        Some(Err(fault)) => remarks.extend(pipeline::packed::failure(ir, &fault)),
        None => {}
    }
    lower(verified)
}

#[cfg(all(doctest, feature = "cuda"))]
#[doc = include_str!("../docs/guide-rust.md")]
struct Guide;

#[cfg(all(doctest, feature = "emulator"))]
#[doc = include_str!("../docs/rust.md")]
struct CompilerGuide;
