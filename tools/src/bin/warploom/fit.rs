//! Whether arguments fit a kernel. On a GPU a misfit would be a fault or a silently wrong result.

use safetensors::Dtype;
use warploom_harness::alias::Place;
use warploom_harness::tensors::Tensor;
use warploom_lowering::launch::Param;
use warploom_runtime::EntryParam;

/// Checks against the parameters as the IR declared them.
pub fn check(kernel: &str, params: &[Param], tensors: &[Tensor]) -> Result<(), String> {
    check_count(kernel, params.len(), tensors.len())?;
    for (position, (param, tensor)) in params.iter().zip(tensors).enumerate() {
        if let Some(problem) = misfit(param, tensor) {
            let name = param.name.as_ref().map(|name| format!(" (`{name}`)")).unwrap_or_default();
            return Err(format!("argument {position}{name} of `{kernel}` {problem}"));
        }
    }
    Ok(())
}

/// Checks what can be known from the PTX alone.
pub fn check_entry(kernel: &str, params: &[EntryParam], tensors: &[Tensor]) -> Result<(), String> {
    check_count(kernel, params.len(), tensors.len())?;
    for (position, (param, tensor)) in params.iter().zip(tensors).enumerate() {
        let passed = if tensor.is_scalar() { tensor.bytes.len() } else { size_of::<u64>() };
        if passed != param.bytes || (param.pointer && tensor.is_scalar()) {
            let wanted = if param.pointer { "a buffer".into() } else { format!("a scalar of {} bytes", param.bytes) };
            return Err(format!("argument {position} of `{kernel}` must be {wanted}, but is {}", describe(tensor)));
        }
    }
    Ok(())
}

fn check_count(kernel: &str, expected: usize, given: usize) -> Result<(), String> {
    if expected == given {
        return Ok(());
    }
    let hint = if given > expected { " (Triton compiles in constants, None and the integer 1)" } else { "" };
    Err(format!("`{kernel}` takes {expected} arguments, but the file has {given}{hint}"))
}

fn misfit(param: &Param, tensor: &Tensor) -> Option<String> {
    let dtypes = dtypes(&param.element);
    if param.pointer == tensor.is_scalar() || !dtypes.contains(&tensor.dtype) {
        let kind = if param.pointer { "a buffer (rank 1 or more)" } else { "a scalar (rank 0)" };
        return Some(match dtypes.first() {
            Some(dtype) => format!("must be {kind} of {dtype}, but is {}", describe(tensor)),
            None => format!("has type {}, which a safetensors file cannot hold", param.element),
        });
    }
    let promised = param.divisibility;
    if let Some(Place { of, offset }) = tensor.alias.filter(|place| !(place.offset as u64).is_multiple_of(promised)) {
        return Some(format!(
            "starts {offset} bytes into argument {of}, but the kernel was compiled for addresses that are multiples \
             of {promised}; change --alias, or remove the parameter's `tt.divisibility`"
        ));
    }
    let value = integer_value(tensor)?;
    (!value.unsigned_abs().is_multiple_of(promised)).then(|| {
        format!(
            "is {value}, but the kernel was compiled for multiples of {promised}; \
             pass one, or remove the parameter's `tt.divisibility`"
        )
    })
}

/// The safetensors types that can hold an IR type, the usual one first.
fn dtypes(element: &str) -> &'static [Dtype] {
    match element {
        "i1" => &[Dtype::BOOL, Dtype::I8, Dtype::U8],
        // The IR has no types for microscaling formats and passes them as bytes.
        "i8" => &[Dtype::I8, Dtype::U8, Dtype::BOOL, Dtype::F8_E8M0, Dtype::F4],
        "i16" => &[Dtype::I16, Dtype::U16],
        "i32" => &[Dtype::I32, Dtype::U32],
        "i64" => &[Dtype::I64, Dtype::U64],
        "f8E4M3FN" => &[Dtype::F8_E4M3],
        "f8E5M2" => &[Dtype::F8_E5M2],
        "f16" => &[Dtype::F16],
        "bf16" => &[Dtype::BF16],
        "f32" => &[Dtype::F32],
        "f64" => &[Dtype::F64],
        // safetensors names no other 8-bit float.
        other if other.starts_with("f8") => &[Dtype::U8, Dtype::I8],
        _ => &[],
    }
}

fn integer_value(tensor: &Tensor) -> Option<i64> {
    let signed = match tensor.dtype {
        _ if !tensor.is_scalar() => return None,
        Dtype::I8 | Dtype::I16 | Dtype::I32 | Dtype::I64 => true,
        Dtype::U8 | Dtype::U16 | Dtype::U32 | Dtype::U64 => false,
        _ => return None,
    };
    let negative = signed && tensor.bytes.last()? & 0x80 != 0;
    Some(tensor.bytes.iter().rfold(-i64::from(negative), |value, &byte| value << 8 | i64::from(byte)))
}

fn describe(tensor: &Tensor) -> String {
    if tensor.is_scalar() {
        format!("a scalar of {}", tensor.dtype)
    } else {
        format!("a buffer of {} with shape {:?}", tensor.dtype, tensor.shape)
    }
}
