//! Global memory: the buffers that a launch was given, each at an address of its own.

use warploom_dialect::ops::Func;
use warploom_dialect::{Diagnostic, Ir, Severity, TypeKind};
use warploom_lowering::launch::Argument;

use super::Result;
use super::datum::{Data, Datum};

/// Argument `n` starts at `(n + 1) * SPACING`. The gaps are wide enough to tell which buffer a stray access missed.
const SPACING: u64 = 1 << 44;

fn start_of(argument: usize) -> u64 {
    (argument as u64 + 1) * SPACING
}

pub struct GlobalMemory<'a> {
    /// By argument position.
    buffers: Vec<Option<&'a mut [u8]>>,
}

impl<'a> GlobalMemory<'a> {
    /// Maps the buffers among `args`, and returns the value of each parameter.
    pub fn bind(ir: &Ir, kernel: Func, args: &'a mut [Argument<'_>]) -> Result<(Self, Data)> {
        let params = kernel.body_region(ir).entry(ir).args(ir);
        if params.len() != args.len() {
            let message = format!("the kernel takes {} arguments, but {} were given", params.len(), args.len());
            return Err(kernel.error(ir, message));
        }
        Argument::check_aliases(args).map_err(|error| kernel.error(ir, error.to_string()))?;
        let (mut buffers, mut values) = (Vec::new(), Data::new());
        for (index, (param, arg)) in params.iter().zip(args).enumerate() {
            let refuse = |problem: &str| {
                Err(Diagnostic::new(Severity::Error, format!("argument {index} {problem}")).at(ir, param.location(ir)))
            };
            let (ty, size) = (param.ty(ir), param.ty(ir).element_bytes(ir) as usize);
            let (buffer, bits) = match (ty.kind(ir), arg) {
                (TypeKind::Pointer { pointee, .. }, arg) if !pointee.is_tensor(ir) => match arg {
                    Argument::Buffer(bytes) => (Some(&mut **bytes), start_of(index)),
                    Argument::Alias { of, offset } => (None, start_of(*of) + *offset as u64),
                    Argument::Scalar(_) => return refuse("is a pointer, but a scalar was given"),
                },
                (TypeKind::Int { .. } | TypeKind::Index | TypeKind::Float(_), arg) => match arg {
                    Argument::Scalar(bytes) if bytes.len() == size => (None, from_memory(bytes, ty.element_bits(ir))),
                    Argument::Scalar(bytes) => {
                        return refuse(&format!("has {size} bytes, but {} were given", bytes.len()));
                    }
                    Argument::Buffer(_) | Argument::Alias { .. } => {
                        return refuse("is a scalar, but a buffer was given");
                    }
                },
                _ => return refuse("cannot be passed in a launch; a kernel takes only numbers and pointers"),
            };
            buffers.push(buffer);
            values.push(Datum::scalar(bits));
        }
        Ok((Self { buffers }, values))
    }

    /// The `size` bytes at `address`, or what is wrong with the address.
    pub fn bytes(&mut self, address: u64, size: usize) -> Result<&mut [u8], String> {
        let nearest = address.wrapping_add(SPACING / 2) / SPACING;
        let (index, offset) = (nearest.wrapping_sub(1) as usize, address.wrapping_sub(nearest * SPACING) as i64);
        let Some(Some(buffer)) = self.buffers.get_mut(index) else {
            return Err(format!("is out of bounds: no buffer lies at address {address:#x}"));
        };
        let length = buffer.len();
        if offset < 0 || offset as usize + size > length {
            return Err(format!("is out of bounds: byte {offset} of argument {index}, which has {length} bytes"));
        }
        if offset as usize & (size.next_power_of_two() - 1) != 0 {
            return Err(format!("is misaligned: {size} bytes at byte {offset} of argument {index}"));
        }
        Ok(&mut buffer[offset as usize..][..size])
    }
}

/// The element of `bits` bits that `bytes` hold. Any byte but 0 is true.
pub fn from_memory(bytes: &[u8], bits: u32) -> u64 {
    let value = bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte));
    if bits == 1 { (value != 0).into() } else { value & u64::MAX >> (64 - bits.clamp(1, 64)) }
}
