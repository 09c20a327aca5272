//! Launching an entry of a loaded module as its description says, on any stream.

use std::ffi::{CString, c_void};
use std::{mem, ptr};

use cudarc::driver::sys::{self, CUdevice_attribute, CUfunction_attribute, CUlaunchAttributeID};
use cudarc::driver::{DriverError, result};
use smallvec::SmallVec;
use warploom_lowering::launch::{LaunchDescription, Param};

use super::last_launch::{Inputs, TensorMaps};
use super::{BesideCapture, LastLaunch, Stream, gpu};
use crate::error::{During, Error};

const WARP_SIZE: u32 = 32;
/// A kernel must opt in to more dynamic shared memory than this.
const DEFAULT_SHARED_LIMIT: u32 = 48 * 1024;
/// A kernel must opt in to larger clusters than this.
const PORTABLE_CLUSTER_SIZE: u32 = 8;
/// The first CUDA that captures dependent launches in graphs.
const DEPENDENT_LAUNCH_IN_GRAPHS: i32 = 12_030;

/// A kernel in a module that someone else keeps loaded, with all that its launch plan needs.
#[derive(Debug)]
pub struct Entry {
    pub(super) handle: sys::CUfunction,
    description: LaunchDescription,
    /// Of the kernel's own parameters.
    param_bytes: Vec<usize>,
    packed: Option<Box<Entry>>,
    multiprocessors: u32,
    /// The address of the module's anchor, or 0 if the plan has no use for one.
    anchor: u64,
    is_cooperative: bool,
    last_launch: LastLaunch,
}

// SAFETY: the driver's handles belong to the context and not to a thread, and its calls are thread-safe.
unsafe impl Send for Entry {}
// SAFETY: as above.
unsafe impl Sync for Entry {}

impl Entry {
    /// Takes over the launches of a function that other code has loaded.
    ///
    /// # Safety
    ///
    /// `function` must be the entry that `description` describes, in the current context, and outlive the result.
    pub unsafe fn adopt(
        function: sys::CUfunction,
        description: &LaunchDescription,
        is_cooperative: bool,
    ) -> Result<Self, Error> {
        let params = description.params.as_ref();
        let params = params.ok_or_else(|| Error::Header("has a description that lists no parameters".into()))?;
        let mut module = ptr::null_mut();
        // SAFETY: the function is loaded, and so its module is.
        let entry = unsafe {
            sys::cuFuncGetModule(&mut module, function).result().during("find the kernel's module")?;
            Self::find(module, description, params.iter().map(Param::bytes).collect())?
        };
        Ok(Self { is_cooperative, ..entry })
    }

    /// # Safety
    ///
    /// `module` must be loaded in the current context, and outlive the result. `description` must have passed validation.
    pub(super) unsafe fn find(
        module: sys::CUmodule,
        description: &LaunchDescription,
        param_bytes: Vec<usize>,
    ) -> Result<Self, Error> {
        let _beside = BesideCapture::enter()?;
        let mut description = description.clone();
        description.dependent_launch &= gpu::driver_version()? >= DEPENDENT_LAUNCH_IN_GRAPHS;
        // SAFETY: passed on to the caller.
        let handle = unsafe { result::module::get_function(module, c_string(&description.name)?) };
        let mut entry = Self {
            handle: handle.during("find the entry")?,
            description,
            param_bytes,
            packed: None,
            multiprocessors: 0,
            anchor: 0,
            is_cooperative: false,
            last_launch: LastLaunch::default(),
        };
        entry.opt_in()?;
        if let Some(packed) = &entry.description.packed {
            // Finding a function also loads it, and so no later launch has to, which might be in a capture.
            // SAFETY: as above. It has no tensor maps, so it never reads an argument.
            let packed = unsafe { Self::find(module, &packed.description(&entry.description), Vec::new()) }?;
            entry.packed = Some(Box::new(packed));
            entry.multiprocessors = multiprocessors().during("count the multiprocessors")?;
        }
        if let Some(name) = entry.description.anchor() {
            let name = c_string(&name)?;
            // SAFETY: the module is loaded, and the driver may be asked for the address alone.
            let status =
                unsafe { sys::cuModuleGetGlobal_v2(&mut entry.anchor, ptr::null_mut(), module, name.as_ptr()) };
            status.result().during("find the anchor of the tensor maps")?;
        }
        Ok(entry)
    }

    fn opt_in(&self) -> Result<(), Error> {
        // SAFETY: the function's module is loaded.
        let set = |attribute, value| unsafe { result::function::set_function_attribute(self.handle, attribute, value) };
        let LaunchDescription { shared, num_ctas, .. } = self.description;
        if shared > DEFAULT_SHARED_LIMIT {
            set(CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared as i32)
                .during(format_args!("reserve {shared} bytes of shared memory"))?;
        }
        if num_ctas > PORTABLE_CLUSTER_SIZE {
            set(CUfunction_attribute::CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1)
                .during(format_args!("allow clusters of {num_ctas} thread blocks"))?;
        }
        Ok(())
    }

    pub fn description(&self) -> &LaunchDescription {
        &self.description
    }

    /// The bytes of global scratch memory for these thread blocks, with room to align it. It saturates.
    pub fn scratch_bytes(&self, blocks: [u32; 3]) -> u64 {
        let LaunchDescription { global_scratch_size: each, global_scratch_align: align, .. } = self.description;
        let size = blocks.iter().fold(u64::from(each), |size, &count| size.saturating_mul(count.into()));
        if each == 0 { 0 } else { size.saturating_add(align.into()) }
    }

    /// Puts a launch on the stream and returns at once. Only the first allocates, unless the kernel's parameters are
    /// very many. `blocks` are those of the plain entry, and each word has an argument in its low bytes.
    ///
    /// # Safety
    ///
    /// The function's context must be current, and the stream alive and of that context. There must be a word for each
    /// of the kernel's own parameters, which keeps what the kernel was promised. All that the kernel touches, and
    /// [`scratch_bytes`](Self::scratch_bytes) at `scratch`, must be its to touch until it has run.
    pub unsafe fn enqueue(&self, stream: Stream, blocks: [u32; 3], words: &[u64], scratch: u64) -> Result<(), Error> {
        // SAFETY: passed on to the caller.
        unsafe { self.enqueue_after(&self.last_launch, stream, blocks, words, scratch) }
    }

    /// Like [`enqueue`](Self::enqueue), for one of several users of the function that each keep to their own sizes.
    ///
    /// # Safety
    ///
    /// As for `enqueue`. `last` must be used with no other function.
    pub(crate) unsafe fn enqueue_after(
        &self,
        last: &LastLaunch,
        stream: Stream,
        blocks: [u32; 3],
        words: &[u64],
        scratch: u64,
    ) -> Result<(), Error> {
        let description = &self.description;
        if let Some((entry, packed)) = self.packed.as_ref().zip(description.packed.as_ref())
            && let Some(packed_blocks) = packed.blocks(blocks, self.multiprocessors)
        {
            let [x, y, z] = blocks.map(u64::from);
            // SAFETY: the packed entry takes the grid, and two scratch pointers that it does not use.
            return unsafe { entry.launch(stream, packed_blocks, words, &[x, y, z, 0, 0], &[]) };
        }
        let scratch = match description.global_scratch_size {
            0 => self.anchor,
            _ => scratch.next_multiple_of(description.global_scratch_align.into()),
        };
        let inputs = Inputs { words, param_bytes: &self.param_bytes, scratch, anchor: self.anchor };
        let mut maps = TensorMaps::new();
        let guard_bits = last.evaluate(description, &inputs, &mut maps)?;
        // SAFETY: these are the parameters of the plain entry.
        unsafe { self.launch(stream, blocks, words, &[scratch, guard_bits], &maps) }
    }

    /// # Safety
    ///
    /// As for [`enqueue`](Self::enqueue). `own`, `added` and `maps` must together be the entry's parameters.
    unsafe fn launch(
        &self,
        stream: Stream,
        blocks: [u32; 3],
        own: &[u64],
        added: &[u64],
        maps: &[sys::CUtensorMap],
    ) -> Result<(), Error> {
        let description = &self.description;
        let mut params = SmallVec::<[*const c_void; 64]>::new();
        params.extend(own.iter().chain(added).map(|word| ptr::from_ref(word).cast()));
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

    fn attributes(&self) -> SmallVec<[sys::CUlaunchAttribute; 3]> {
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
        if self.is_cooperative {
            let mut together = blank(CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_COOPERATIVE);
            together.value.cooperative = 1;
            attributes.push(together);
        }
        attributes
    }
}

pub(super) fn c_string(text: &str) -> Result<CString, Error> {
    CString::new(text).map_err(|_| Error::Header("contains a NUL byte".into()))
}

/// Those of the current context's GPU.
fn multiprocessors() -> Result<u32, DriverError> {
    let mut device = 0;
    // SAFETY: `device` is valid for writing, and then names a device.
    let count = unsafe {
        sys::cuCtxGetDevice(&mut device).result()?;
        result::device::get_attribute(device, CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?
    };
    Ok(count.cast_unsigned())
}
