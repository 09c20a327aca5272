//! Loading PTX and launching it with Triton's ABI.

use std::ffi::{CString, c_void};
use std::ptr;

use cudarc::driver::sys::{self, CUfunction_attribute, CUjit_option};
use cudarc::driver::{DriverError, result};
use warploom_lowering::launch::{Argument, LaunchDescription, sign_extend, thread_blocks};

use crate::buffer::Buffer;
use crate::error::{During, Error, describe};
use crate::gpu::Gpu;
use crate::header::{EntryParam, Header};
use crate::tensor_map;

const WARP_SIZE: u32 = 32;
/// A kernel must opt in to more dynamic shared memory than this.
const DEFAULT_SHARED_LIMIT: u32 = 48 * 1024;
/// A kernel must opt in to larger clusters than this.
const PORTABLE_CLUSTER_SIZE: u32 = 8;
const JIT_LOG_BYTES: usize = 16 * 1024;

/// A kernel that is loaded on a GPU.
#[derive(Debug)]
pub struct Kernel<'gpu> {
    gpu: &'gpu Gpu,
    module: sys::CUmodule,
    function: sys::CUfunction,
    description: LaunchDescription,
    params: Vec<EntryParam>,
}

/// A value passed to a kernel whose data is already on the device.
#[derive(Clone, Copy, Debug)]
pub enum DeviceArgument<'a> {
    Buffer(&'a Buffer<'a>),
    /// Passed by value, little-endian.
    Scalar(&'a [u8]),
}

/// A kernel with checked arguments and its scratch memory. Enqueuing it allocates nothing on the device, so it can be
/// captured in a graph.
#[derive(Debug)]
pub struct Launch<'a> {
    kernel: &'a Kernel<'a>,
    blocks: [u32; 3],
    /// The bytes of each parameter, the scratch pointers included.
    values: Vec<Vec<u8>>,
    _scratch: Option<Buffer<'a>>,
}

impl Gpu {
    /// Has the driver assemble `ptx`, and prepares the entry that `description` names.
    pub fn load(&self, ptx: &str, description: &LaunchDescription) -> Result<Kernel<'_>, Error> {
        let header = Header::read(ptx, &description.name)?;
        description.validate()?;
        if header.tensor_maps != description.tensor_maps.len() {
            let (taken, described) = (header.tensor_maps, description.tensor_maps.len());
            return Err(Error::Header(format!("takes {taken} tensor maps, and its description has {described}")));
        }
        let gpu = || self.name().to_owned();
        if !header.runs_on(self.capability()) {
            return Err(Error::WrongTarget { wanted: header.target, gpu: gpu(), capability: self.capability() });
        }
        if description.shared > self.shared_limit {
            return Err(Error::SharedMemory { needed: description.shared, limit: self.shared_limit, gpu: gpu() });
        }
        let c_string = |text: &str| CString::new(text).map_err(|_| Error::Header("contains a NUL byte".into()));
        let (ptx, name) = (c_string(ptx)?, c_string(&description.name)?);

        self.bind()?;
        // The kernel owns the module from here on, so that an early return unloads it.
        let mut kernel = Kernel {
            gpu: self,
            module: assemble(&ptx)?,
            function: ptr::null_mut(),
            description: description.clone(),
            params: header.params,
        };
        // SAFETY: the module is loaded.
        kernel.function = unsafe { result::module::get_function(kernel.module, name) }.during("find the entry")?;
        if description.shared > DEFAULT_SHARED_LIMIT {
            kernel
                .set(CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, description.shared)
                .during(format_args!("reserve {} bytes of shared memory", description.shared))?;
        }
        if description.num_ctas > PORTABLE_CLUSTER_SIZE {
            kernel
                .set(CUfunction_attribute::CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1)
                .during(format_args!("allow clusters of {} thread blocks", description.num_ctas))?;
        }
        Ok(kernel)
    }
}

/// Loads a module into the current context. cudarc's own loader drops the assembler's messages.
fn assemble(ptx: &CString) -> Result<sys::CUmodule, Error> {
    let mut log = vec![0u8; JIT_LOG_BYTES];
    let mut options = [CUjit_option::CU_JIT_ERROR_LOG_BUFFER, CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    // An integer option is passed in place of a pointer, not behind one.
    let mut values: [*mut c_void; 2] = [log.as_mut_ptr().cast(), ptr::without_provenance_mut(log.len())];
    let mut module = ptr::null_mut();
    // SAFETY: the text ends in NUL, each option has its value, and the log is as long as the driver is told.
    let status = unsafe {
        let count = options.len() as u32;
        sys::cuModuleLoadDataEx(&mut module, ptx.as_ptr().cast(), count, options.as_mut_ptr(), values.as_mut_ptr())
    };
    status.result().map(|()| module).map_err(|error| {
        let written = log.split(|&byte| byte == 0).next().unwrap_or_default();
        Error::Jit { cause: describe(error), log: String::from_utf8_lossy(written).trim_end().to_owned() }
    })
}

impl Kernel<'_> {
    /// Copies the buffers in, launches, waits, and copies them back.
    pub fn run(&self, grid: [u32; 3], arguments: &mut [Argument<'_>]) -> Result<(), Error> {
        let mut buffers = Vec::new();
        for argument in arguments.iter() {
            if let Argument::Buffer(bytes) = argument {
                buffers.push(self.gpu.upload(bytes)?);
            }
        }
        let mut uploads = buffers.iter();
        let on_device: Vec<_> = (arguments.iter())
            .filter_map(|argument| match argument {
                Argument::Buffer(_) => uploads.next().map(DeviceArgument::Buffer),
                Argument::Scalar(bytes) => Some(DeviceArgument::Scalar(bytes)),
            })
            .collect();
        let launch = self.bind(grid, &on_device)?;
        launch.enqueue()?;
        self.gpu.synchronize()?;
        drop(launch);

        let hosts = arguments.iter_mut().filter_map(|argument| match argument {
            Argument::Buffer(bytes) => Some(bytes),
            Argument::Scalar(_) => None,
        });
        buffers.iter().zip(hosts).try_for_each(|(buffer, bytes)| buffer.read(0, bytes))
    }

    /// Prepares a launch over a grid of clusters.
    pub fn bind<'a>(&'a self, grid: [u32; 3], arguments: &[DeviceArgument<'a>]) -> Result<Launch<'a>, Error> {
        let blocks = thread_blocks(grid, self.description.num_ctas)?;
        if arguments.len() != self.params.len() {
            return Err(Error::ArgumentCount { expected: self.params.len(), given: arguments.len() });
        }
        let mut values = Vec::with_capacity(arguments.len() + 2);
        for (index, &argument) in arguments.iter().enumerate() {
            values.push(self.encode(index, argument).map_err(|problem| Error::Argument { index, problem })?);
        }
        let scratch = self.allocate_scratch(blocks)?;
        let align = u64::from(self.description.global_scratch_align);
        let global_scratch = scratch.as_ref().map_or(0, |buffer| buffer.address().next_multiple_of(align));
        let profiling_scratch = 0;
        values.extend([global_scratch, profiling_scratch].map(|address| address.to_le_bytes().to_vec()));
        for map in &self.description.tensor_maps {
            let encoded = tensor_map::encode(map, |index| values.get(index).map_or(0, |bytes| sign_extend(bytes)))?;
            values.push(encoded.opaque.iter().flat_map(|word| word.to_ne_bytes()).collect());
        }
        Ok(Launch { kernel: self, blocks, values, _scratch: scratch })
    }

    /// Registers that each thread uses, and its bytes of local memory, which is where spills go.
    pub fn registers_and_local_bytes(&self) -> Result<(u32, u32), Error> {
        self.gpu.bind()?;
        // SAFETY: the function's module is loaded.
        let get = |attribute| unsafe { result::function::get_function_attribute(self.function, attribute) };
        let registers = get(CUfunction_attribute::CU_FUNC_ATTRIBUTE_NUM_REGS).during("count registers")?;
        let local = get(CUfunction_attribute::CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES).during("measure local memory")?;
        Ok((registers as u32, local as u32))
    }

    fn encode(&self, index: usize, argument: DeviceArgument<'_>) -> Result<Vec<u8>, String> {
        let bytes = match argument {
            DeviceArgument::Scalar(bytes) => bytes.to_vec(),
            DeviceArgument::Buffer(buffer) => {
                let param = self.description.params.as_ref().and_then(|params| params.get(index));
                let promised = param.map_or(1, |param| param.divisibility);
                if !buffer.address().is_multiple_of(promised) {
                    return Err(format!("is not aligned to {promised} bytes, as the kernel was promised"));
                }
                buffer.address().to_le_bytes().to_vec()
            }
        };
        match self.params[index].bytes {
            expected if expected == bytes.len() => Ok(bytes),
            expected => Err(format!("has {} bytes, and the PTX takes {expected}", bytes.len())),
        }
    }

    /// Scratch memory for every thread block, with room to align it.
    fn allocate_scratch(&self, blocks: [u32; 3]) -> Result<Option<Buffer<'_>>, Error> {
        let LaunchDescription { global_scratch_size: each, global_scratch_align: align, .. } = self.description;
        // A size that saturates is refused by the driver like any other that is too large.
        let size = blocks.iter().fold(each as usize, |size, &count| size.saturating_mul(count as usize));
        (each > 0).then(|| self.gpu.allocate(size.saturating_add(align as usize))).transpose()
    }

    fn set(&self, attribute: CUfunction_attribute, value: u32) -> Result<(), DriverError> {
        // SAFETY: the function's module is loaded.
        unsafe { result::function::set_function_attribute(self.function, attribute, value as i32) }
    }
}

impl Drop for Kernel<'_> {
    fn drop(&mut self) {
        // After a fault the context is lost with its modules, and the fault has been reported.
        if self.gpu.synchronize().is_ok() {
            // SAFETY: the module is loaded, and none of its code is running.
            let _ = unsafe { result::module::unload(self.module) };
        }
    }
}

impl Launch<'_> {
    /// Puts the launch on the stream and returns at once.
    pub fn enqueue(&self) -> Result<(), Error> {
        let Kernel { gpu, function, description, .. } = self.kernel;
        let mut cluster = sys::CUlaunchAttribute {
            id: sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
            pad: [0; 4],
            value: sys::CUlaunchAttributeValue { pad: [0; 64] },
        };
        cluster.value.clusterDim =
            sys::CUlaunchAttributeValue_union__bindgen_ty_1 { x: description.num_ctas, y: 1, z: 1 };
        // GPUs before Hopper refuse the attribute even for clusters of one.
        let clustered = description.num_ctas > 1;
        let mut attributes = Vec::from_iter(clustered.then_some(cluster));
        if description.dependent_launch {
            attributes.push(sys::CUlaunchAttribute {
                id: sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                pad: [0; 4],
                value: sys::CUlaunchAttributeValue { programmaticStreamSerializationAllowed: 1 },
            });
        }
        let config = sys::CUlaunchConfig {
            gridDimX: self.blocks[0],
            gridDimY: self.blocks[1],
            gridDimZ: self.blocks[2],
            blockDimX: description.num_warps * WARP_SIZE,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: description.shared,
            hStream: gpu.stream.cu_stream(),
            attrs: attributes.as_mut_ptr(),
            numAttrs: attributes.len() as u32,
        };
        let mut params: Vec<*mut c_void> = self.values.iter().map(|value| value.as_ptr().cast_mut().cast()).collect();
        gpu.bind()?;
        // SAFETY: there is a value of the declared size for each parameter of the entry, and the driver only reads
        // them, before it returns. The buffers that they point to wait for the stream before they are freed.
        let status = unsafe { sys::cuLaunchKernelEx(&config, *function, params.as_mut_ptr(), ptr::null_mut()) };
        status.result().during(format_args!("launch `{}` with {} warps", description.name, description.num_warps))
    }
}
