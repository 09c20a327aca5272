//! A kernel's name and parameters, as PTX and launchers see them.

use warploom_dialect::ops::Func;
use warploom_dialect::{Diagnostic, Ir, Severity, TypeKind};
use warploom_passes::analysis::buffers::TENSOR_MAP_BYTES;

use crate::launch::Param;
use crate::ptx::{Class, SystemCall, Ty, Version};

/// Triton's launcher passes a global and a profiling scratch pointer after the kernel's own arguments.
const SCRATCH_POINTERS: usize = 2;
/// The room for parameters. PTX manual, "Kernel and Function Directives: .entry".
const MAX_BYTES: u32 = 32_764;
const MAX_BYTES_BEFORE_8_1: u32 = 4096;

pub struct Signature {
    pub name: String,
    pub params: Vec<Param>,
    /// Each PTX parameter's type, and whether it is a global address.
    pub abi: Vec<(Ty, bool)>,
}

impl Signature {
    pub fn of(ir: &Ir, kernel: Func) -> Result<Self, Diagnostic> {
        let name = kernel.symbol(ir).as_str(ir);
        if !is_identifier(name) {
            let rule = "use ASCII letters, digits and `_`, start with a letter or `_`, and avoid PTX's own names";
            return Err(kernel.error(ir, format!("'{name}' cannot be the name of a PTX kernel; {rule}")));
        }
        let mut signature = Self { name: name.into(), params: Param::list(ir, kernel), abi: Vec::new() };
        for (index, &arg) in kernel.body_region(ir).entry(ir).args(ir).iter().enumerate() {
            let pointee = arg.ty(ir).pointee(ir);
            let element = pointee.unwrap_or(arg.ty(ir));
            if !matches!(element.kind(ir), TypeKind::Int { .. } | TypeKind::Float(_) | TypeKind::Pointer { .. }) {
                let message = format!(
                    "parameter {index} has the type {}, which a launch cannot pass; use a scalar or a pointer",
                    arg.ty(ir).display(ir)
                );
                return Err(Diagnostic::new(Severity::Error, message).at(ir, arg.location(ir)));
            }
            let ty = match arg.ty(ir).element_bits(ir) {
                ..=8 => Ty::U8,
                bits => Class::holding(bits).int(false),
            };
            signature.abi.push((ty, pointee.is_some()));
        }
        signature.abi.extend([(Ty::U64, true); SCRATCH_POINTERS]);
        Ok(signature)
    }

    /// The PTX version that it takes to pass the parameters and the tensor maps that follow them, if not any will do.
    pub fn version(&self, tensor_maps: usize) -> Result<Option<Version>, String> {
        let sizes = self.abi.iter().map(|&(ty, _)| if ty == Ty::U8 { 1 } else { ty.class().bits() / 8 });
        let sizes = sizes.chain(std::iter::repeat_n(TENSOR_MAP_BYTES, tensor_maps));
        let bytes = sizes.fold(0u32, |end, size| end.next_multiple_of(size) + size);
        if bytes > MAX_BYTES {
            return Err(format!(
                "the parameters take {bytes} bytes, and {MAX_BYTES} can be passed; put some in a buffer"
            ));
        }
        Ok((bytes > MAX_BYTES_BEFORE_8_1).then_some((8, 1)))
    }
}

/// PTX manual, "Identifiers". The names that the module itself uses are out too.
fn is_identifier(name: &str) -> bool {
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic()) || name.starts_with('_') && name.len() > 1;
    starts_well
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '$')
        && !["WARP_SZ", "function_name", "inlined_at"].contains(&name)
        && !["global_smem", SystemCall::Print.name(), SystemCall::FailAssertion.name()].contains(&name)
}
