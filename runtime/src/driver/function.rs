//! Loading PTX, and checking arguments against it.

use std::ffi::c_void;
use std::ops::Deref;
use std::ptr;
use std::sync::Arc;

use cudarc::driver::sys::{self, CUfunction_attribute, CUjit_option};
use cudarc::driver::{CudaContext, result};
use warploom_lowering::launch::{LaunchDescription, Packed, sign_extend};

use super::entry::c_string;
use super::{BesideCapture, Entry, EntryParam, Gpu, Header, InContext};
use crate::error::{During, Error, describe};

const JIT_LOG_BYTES: usize = 16 * 1024;

/// An [`Entry`] that owns its module. Dropping it waits for the context.
#[derive(Debug)]
pub struct Function {
    module: Module,
    entry: Entry,
    params: Vec<EntryParam>,
}

#[derive(Debug)]
struct Module {
    context: InContext,
    handle: sys::CUmodule,
}

// SAFETY: the driver's handles belong to the context and not to a thread, and its calls are thread-safe.
unsafe impl Send for Module {}
// SAFETY: as above.
unsafe impl Sync for Module {}

impl Function {
    /// Prepares the entry that `description` names. The driver assembles `ptx`, unless `cubin` is its machine code.
    pub fn load(gpu: &Gpu, ptx: &str, cubin: Option<&[u8]>, description: &LaunchDescription) -> Result<Self, Error> {
        let params = read_params(gpu, ptx, description)?;
        if let Some(packed) = &description.packed {
            let grid = [EntryParam { bytes: size_of::<u32>(), pointer: false }; Packed::GRID_PARAMS];
            if read_params(gpu, ptx, &packed.description(description))? != [&params[..], &grid].concat() {
                return Err(Error::Header(format!("entry `{}` does not take the arguments and the grid", packed.name)));
            }
        }
        let ptx = c_string(ptx)?;

        let _current = gpu.enter()?;
        let _beside = BesideCapture::enter()?;
        let handle = load_module(cubin.unwrap_or(ptx.as_bytes_with_nul()))?;
        let module = Module { context: InContext::new(gpu.context(), ()), handle };
        // SAFETY: the module is loaded for as long as the function lives, and the description is valid.
        let entry = unsafe { Entry::find(handle, description, params.iter().map(|param| param.bytes).collect()) }?;
        Ok(Self { module, entry, params })
    }

    pub fn context(&self) -> &Arc<CudaContext> {
        self.module.context.context()
    }

    /// Registers that each thread uses, and its bytes of local memory, which is where spills go.
    pub fn registers_and_local_bytes(&self) -> Result<(u32, u32), Error> {
        let _current = self.module.context.enter()?;
        // SAFETY: the function's module is loaded.
        let get = |attribute| unsafe { result::function::get_function_attribute(self.entry.handle, attribute) };
        let registers = get(CUfunction_attribute::CU_FUNC_ATTRIBUTE_NUM_REGS).during("count registers")?;
        let local = get(CUfunction_attribute::CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES).during("measure local memory")?;
        Ok((registers as u32, local as u32))
    }

    /// Checks arguments, each a value in the low bytes of a word and the number of those bytes, against the PTX and
    /// against what the kernel was promised.
    pub fn check(&self, arguments: impl ExactSizeIterator<Item = (u64, usize)>) -> Result<(), Error> {
        if arguments.len() != self.params.len() {
            return Err(Error::ArgumentCount { expected: self.params.len(), given: arguments.len() });
        }
        let described = self.description().params.as_deref().unwrap_or_default();
        for (index, ((word, bytes), param)) in arguments.zip(&self.params).enumerate() {
            let refuse = |problem| Err(Error::Argument { index, problem });
            if bytes != param.bytes {
                return refuse(format!("has {bytes} bytes, and the PTX takes {}", param.bytes));
            }
            if bytes > size_of::<u64>() {
                return refuse(format!("has {bytes} bytes, and at most 8 can be passed by value"));
            }
            let Some(param) = described.get(index) else { continue };
            let (value, promised) = (sign_extend(&word.to_le_bytes()[..bytes]), param.divisibility);
            if !value.unsigned_abs().is_multiple_of(promised) {
                return refuse(match param.pointer {
                    true => format!("is not aligned to {promised} bytes, as the kernel was promised"),
                    false => format!("is {value}, and the kernel was promised a multiple of {promised}"),
                });
            }
        }
        Ok(())
    }
}

impl Deref for Function {
    type Target = Entry;

    fn deref(&self) -> &Entry {
        &self.entry
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: the module is loaded, and none of its code is running.
        self.context.release_when_idle(|| unsafe { result::module::unload(self.handle) });
    }
}

/// The entry's own parameters, if the PTX, its description and the GPU agree.
fn read_params(gpu: &Gpu, ptx: &str, description: &LaunchDescription) -> Result<Vec<EntryParam>, Error> {
    description.validate()?;
    let header = Header::read(ptx, &description.name)?;
    let agree = |what, taken, described| match taken == described {
        true => Ok(()),
        false => Err(Error::Header(format!("takes {taken} {what}, and its description has {described}"))),
    };
    agree("tensor maps", header.tensor_maps, description.tensor_maps.len())?;
    description.params.iter().try_for_each(|params| agree("parameters", header.params.len(), params.len()))?;
    let name = || gpu.name().to_owned();
    if !header.runs_on(gpu.capability()) {
        return Err(Error::WrongTarget { wanted: header.target, gpu: name(), capability: gpu.capability() });
    }
    if description.shared > gpu.shared_limit() {
        return Err(Error::SharedMemory { needed: description.shared, limit: gpu.shared_limit(), gpu: name() });
    }
    Ok(header.params)
}

/// Loads a cubin, or PTX that ends in NUL, into the current context. cudarc's own loader drops the assembler's messages.
fn load_module(image: &[u8]) -> Result<sys::CUmodule, Error> {
    let mut log = vec![0u8; JIT_LOG_BYTES];
    let mut options = [CUjit_option::CU_JIT_ERROR_LOG_BUFFER, CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    // An integer option is passed in place of a pointer, not behind one.
    let mut values: [*mut c_void; 2] = [log.as_mut_ptr().cast(), ptr::without_provenance_mut(log.len())];
    let mut module = ptr::null_mut();
    // SAFETY: the image is whole, each option has its value, and the log is as long as the driver is told.
    let status = unsafe {
        let count = options.len() as u32;
        sys::cuModuleLoadDataEx(&mut module, image.as_ptr().cast(), count, options.as_mut_ptr(), values.as_mut_ptr())
    };
    status.result().map(|()| module).map_err(|error| {
        if error.0 == sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY {
            return Error::OutOfMemory { bytes: image.len() as u64, purpose: "a kernel's code" };
        }
        let written = log.split(|&byte| byte == 0).next().unwrap_or_default();
        Error::Jit { cause: describe(error), log: String::from_utf8_lossy(written).trim_end().to_owned() }
    })
}
