//! Loading PTX, and launching it with Triton's ABI on any stream.

use std::ffi::{CString, c_void};
use std::sync::Arc;
use std::{mem, ptr};

use cudarc::driver::sys::{self, CUfunction_attribute, CUjit_option, CUlaunchAttributeID};
use cudarc::driver::{CudaContext, DriverError, result};
use smallvec::SmallVec;
use warploom_lowering::launch::{LaunchDescription, sign_extend};

use super::{BesideCapture, EntryParam, Gpu, Header, InContext, LastMaps, Stream, tensor_map};
use crate::error::{During, Error, describe};

const WARP_SIZE: u32 = 32;
/// A kernel must opt in to more dynamic shared memory than this.
const DEFAULT_SHARED_LIMIT: u32 = 48 * 1024;
/// A kernel must opt in to larger clusters than this.
const PORTABLE_CLUSTER_SIZE: u32 = 8;
const JIT_LOG_BYTES: usize = 16 * 1024;
/// The first CUDA that captures dependent launches in graphs.
const DEPENDENT_LAUNCH_IN_GRAPHS: i32 = 12_030;

/// An entry of a module that is loaded in a context. Dropping it waits for the context.
#[derive(Debug)]
pub struct Function {
    context: InContext,
    module: sys::CUmodule,
    handle: sys::CUfunction,
    description: LaunchDescription,
    params: Vec<EntryParam>,
    last_maps: LastMaps,
}

// SAFETY: the driver's handles belong to the context and not to a thread, and its calls are thread-safe.
unsafe impl Send for Function {}
// SAFETY: as above.
unsafe impl Sync for Function {}

impl Function {
    /// Prepares the entry that `description` names. The driver assembles `ptx`, unless `cubin` is its machine code.
    pub fn load(gpu: &Gpu, ptx: &str, cubin: Option<&[u8]>, description: &LaunchDescription) -> Result<Self, Error> {
        let params = read_params(gpu, ptx, description)?;
        let c_string = |text: &str| CString::new(text).map_err(|_| Error::Header("contains a NUL byte".into()));
        let (ptx, name) = (c_string(ptx)?, c_string(&description.name)?);
        let mut description = description.clone();
        description.dependent_launch &= gpu.driver_version() >= DEPENDENT_LAUNCH_IN_GRAPHS;

        let _current = gpu.enter()?;
        let _beside = BesideCapture::enter()?;
        let module = load_module(cubin.unwrap_or(ptx.as_bytes_with_nul()))?;
        // It owns the module from here on, so that an early return unloads it.
        let mut function = Self {
            context: InContext::new(gpu.context(), ()),
            module,
            handle: ptr::null_mut(),
            description,
            params,
            last_maps: LastMaps::default(),
        };
        // SAFETY: the module is loaded.
        function.handle = unsafe { result::module::get_function(module, name) }.during("find the entry")?;
        let LaunchDescription { shared, num_ctas, .. } = function.description;
        if shared > DEFAULT_SHARED_LIMIT {
            function
                .set(CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared)
                .during(format_args!("reserve {shared} bytes of shared memory"))?;
        }
        if num_ctas > PORTABLE_CLUSTER_SIZE {
            function
                .set(CUfunction_attribute::CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1)
                .during(format_args!("allow clusters of {num_ctas} thread blocks"))?;
        }
        Ok(function)
    }

    pub fn context(&self) -> &Arc<CudaContext> {
        self.context.context()
    }

    pub fn description(&self) -> &LaunchDescription {
        &self.description
    }

    /// Registers that each thread uses, and its bytes of local memory, which is where spills go.
    pub fn registers_and_local_bytes(&self) -> Result<(u32, u32), Error> {
        let _current = self.context.enter()?;
        // SAFETY: the function's module is loaded.
        let get = |attribute| unsafe { result::function::get_function_attribute(self.handle, attribute) };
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
        let described = self.description.params.as_deref().unwrap_or_default();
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

    /// The bytes of global scratch memory for these thread blocks, with room to align it. It saturates.
    pub fn scratch_bytes(&self, blocks: [u32; 3]) -> u64 {
        let LaunchDescription { global_scratch_size: each, global_scratch_align: align, .. } = self.description;
        let size = blocks.iter().fold(u64::from(each), |size, &count| size.saturating_mul(count.into()));
        if each == 0 { 0 } else { size.saturating_add(align.into()) }
    }

    /// Puts a launch on the stream and returns at once. Only the first allocates, unless the kernel's parameters are
    /// very many.
    ///
    /// # Safety
    ///
    /// The function's context must be current, and the stream alive and of that context. `words` must have passed
    /// [`check`](Self::check). All that the kernel touches, and [`scratch_bytes`](Self::scratch_bytes) at `scratch`, must
    /// be its to touch until it has run.
    pub unsafe fn enqueue(&self, stream: Stream, blocks: [u32; 3], words: &[u64], scratch: u64) -> Result<(), Error> {
        // SAFETY: passed on to the caller.
        unsafe { self.enqueue_after(&self.last_maps, stream, blocks, words, scratch) }
    }

    /// Like [`enqueue`](Self::enqueue), for one of several users of the function that each keep to their own sizes.
    ///
    /// # Safety
    ///
    /// As for `enqueue`. `last` must be used with no other function.
    pub(crate) unsafe fn enqueue_after(
        &self,
        last: &LastMaps,
        stream: Stream,
        blocks: [u32; 3],
        words: &[u64],
        scratch: u64,
    ) -> Result<(), Error> {
        let description = &self.description;
        let scratch = match description.global_scratch_size {
            0 => [0, 0],
            _ => [scratch.next_multiple_of(description.global_scratch_align.into()), 0],
        };
        let argument = |index: usize| sign_extend(&words[index].to_le_bytes()[..self.params[index].bytes]);
        let mut maps = tensor_map::Encoded::new();
        last.update(&description.tensor_maps, argument, &mut maps)?;
        let mut params = SmallVec::<[*const c_void; 64]>::new();
        params.extend(words.iter().chain(&scratch).map(|word| ptr::from_ref(word).cast()));
        params.extend(maps.iter().map(|map| ptr::from_ref(map).cast()));

        let mut attributes = self.attributes();
        let config = sys::CUlaunchConfig {
            gridDimX: blocks[0],
            gridDimY: blocks[1],
            gridDimZ: blocks[2],
            blockDimX: description.num_warps * WARP_SIZE,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: description.shared,
            hStream: stream.raw(),
            attrs: if attributes.is_empty() { ptr::null_mut() } else { attributes.as_mut_ptr() },
            numAttrs: attributes.len() as u32,
        };
        // SAFETY: there is a value of at least the declared size for each parameter of the entry, and the driver only
        // reads them, before it returns. Every host of CUDA is little-endian, so a word starts with its low bytes.
        let status =
            unsafe { sys::cuLaunchKernelEx(&config, self.handle, params.as_mut_ptr().cast(), ptr::null_mut()) };
        status.result().during(format_args!("launch `{}` with {} warps", description.name, description.num_warps))
    }

    fn attributes(&self) -> SmallVec<[sys::CUlaunchAttribute; 2]> {
        // SAFETY: the union's fields are integers and pointers.
        let blank = |id| sys::CUlaunchAttribute { id, pad: [0; 4], value: unsafe { mem::zeroed() } };
        let mut attributes = SmallVec::new();
        // GPUs before Hopper refuse the attribute even for clusters of one.
        if self.description.num_ctas > 1 {
            let mut cluster = blank(CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
            cluster.value.clusterDim.x = self.description.num_ctas;
            cluster.value.clusterDim.y = 1;
            cluster.value.clusterDim.z = 1;
            attributes.push(cluster);
        }
        if self.description.dependent_launch {
            let mut early = blank(CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
            early.value.programmaticStreamSerializationAllowed = 1;
            attributes.push(early);
        }
        attributes
    }

    fn set(&self, attribute: CUfunction_attribute, value: u32) -> Result<(), DriverError> {
        // SAFETY: the function's module is loaded.
        unsafe { result::function::set_function_attribute(self.handle, attribute, value as i32) }
    }
}

impl Drop for Function {
    fn drop(&mut self) {
        // SAFETY: the module is loaded, and none of its code is running.
        self.context.release_when_idle(|| unsafe { result::module::unload(self.module) });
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
