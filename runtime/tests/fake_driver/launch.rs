//! Modules, tensor maps and launches. A module is PTX: there is no machine code here.

use std::ffi::{CStr, c_char};
use std::slice;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use cudarc::driver::sys::CUresult::*;
use cudarc::driver::sys::{self, CUfunction_attribute, CUlaunchAttributeID, CUtensorMapDataType};
use warploom_emulator::sim;
use warploom_lowering::launch::{Extents, Float, LaunchDescription, Size, TensorMap};

use crate::machine::{Work, require};
use crate::{SHARED_LIMIT, calls, context};

/// The timer's kernel only lets time pass, and the simulator has no clock.
const IDLE: &str = "idle";

pub struct Function {
    context: usize,
    ptx: &'static str,
    name: String,
    param_bytes: Vec<usize>,
    shared_limit: AtomicU32,
}

static MODULES_LOADED: AtomicU32 = AtomicU32::new(0);

/// The real driver has no such call. Tests learn from it whether a kernel had to be compiled.
#[unsafe(no_mangle)]
pub extern "C" fn fake_modules_loaded() -> u32 {
    MODULES_LOADED.load(Relaxed)
}

calls! {
    cuModuleLoadDataEx(machine, out: &mut *const c_char, image: *const c_char) {
        machine.refuse_unless_relaxed()?;
        let text = CStr::from_ptr(image);
        require(text.to_string_lossy().contains(".target"), CUDA_ERROR_INVALID_IMAGE, "this is no PTX")?;
        MODULES_LOADED.fetch_add(1, Relaxed);
        *out = text.to_owned().into_raw();
        Ok(())
    }
    cuModuleUnload(_machine) { Ok(()) }
    cuModuleGetFunction(machine, out: &mut *const Function, module: *const c_char, name: *const c_char) {
        // With lazy loading, this is the call that loads the function.
        machine.refuse_unless_relaxed()?;
        let [ptx, name] = [module, name].map(|text| CStr::from_ptr(text).to_str().unwrap());
        let invalid = |error: sim::SimError| (CUDA_ERROR_INVALID_PTX, error.to_string());
        let param_bytes = Vec::from_iter(sim::signature(ptx, name).map_err(invalid)?.iter().map(|param| param.size));
        // Running an empty grid decodes every instruction.
        let empty = LaunchDescription { name: name.into(), ..LaunchDescription::default() };
        match sim::run_raw(ptx, &empty, [0; 3], &[], &mut []) {
            Err(error) if error.kind == sim::SimErrorKind::Syntax && name != IDLE => return Err(invalid(error)),
            _ => {}
        }
        let (context, shared_limit) = (context::current(), (48 << 10).into());
        *out = Box::into_raw(Box::new(Function { context, ptx, name: name.into(), param_bytes, shared_limit }));
        Ok(())
    }
    cuFuncGetModule(_machine, out: &mut *const u8, function: &Function) {
        // A module is its text, which still ends in NUL.
        *out = function.ptx.as_ptr();
        Ok(())
    }
    cuModuleGetGlobal_v2(_machine, out: &mut u64, _size: usize, module: *const c_char, name: *const c_char) {
        let [ptx, name] = [module, name].map(|text| CStr::from_ptr(text).to_str().unwrap());
        let entry = ptx.split(".entry ").nth(1).and_then(|rest| rest.split('(').next()).unwrap_or_default();
        *out = sim::variable(ptx, entry, name).map_err(|error| (CUDA_ERROR_NOT_FOUND, error.to_string()))?;
        Ok(())
    }
    cuFuncGetAttribute(_machine, out: &mut i32) { Ok(0).map(|value| *out = value) }
    cuFuncSetAttribute(_machine, function: &Function, attribute: CUfunction_attribute, value: u32) {
        if attribute == CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES {
            function.shared_limit.store(value, Relaxed);
        }
        require(value <= SHARED_LIMIT, CUDA_ERROR_INVALID_VALUE, "too much shared memory")
    }
    cuLaunchKernelEx(machine, config: &sys::CUlaunchConfig, function: &'static Function, params: *const *const u8) {
        context::require_current(function.context)?;
        let attributes = (0..config.numAttrs as usize).map(|index| &*config.attrs.add(index));
        let mut clusters = attributes.filter(|a| a.id == CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
        let num_ctas = clusters.next().map_or(1, |attribute| attribute.value.clusterDim.x);
        let grid = [config.gridDimX / num_ctas, config.gridDimY, config.gridDimZ];
        require(!grid.contains(&0) && config.gridDimX.is_multiple_of(num_ctas), CUDA_ERROR_INVALID_VALUE, "a bad grid")?;
        let shared = config.sharedMemBytes;
        require(shared <= function.shared_limit.load(Relaxed), CUDA_ERROR_INVALID_VALUE, "too much shared memory")?;
        let (name, num_warps) = (function.name.clone(), config.blockDimX / 32);
        let launch = LaunchDescription { name, num_warps, num_ctas, shared, ..LaunchDescription::default() };
        let read = |(index, &size): (usize, &usize)| slice::from_raw_parts(*params.add(index), size).to_vec();
        let values = Vec::from_iter(function.param_bytes.iter().enumerate().map(read));
        machine.enqueue(config.hStream as usize, Work::new(move |memory| match launch.name.as_str() {
            IDLE => Ok(()),
            _ => sim::run_raw(function.ptx, &launch, grid, &values, &mut memory.0)
                .map(drop)
                .map_err(|error| (CUDA_ERROR_LAUNCH_FAILED, error.to_string())),
        }))
    }
    cuTensorMapReplaceAddress(_machine, map: &mut u64, address: u64) {
        // The simulator's encoding starts with the address.
        *map = address;
        require(address.is_multiple_of(16), CUDA_ERROR_INVALID_VALUE, "a misaligned tensor")
    }
    cuTensorMapEncodeTiled(
        _machine, out: *mut [u8; 128], element: CUtensorMapDataType, rank: u32, address: u64, sizes: *const u64,
        strides: *const u64, sides: *const u32, _steps: *const u32, _interleave: u32, swizzle: u32,
        _promotion: u32, fill: u32
    ) {
        use CUtensorMapDataType::*;
        let (element_bytes, float) = match element {
            CU_TENSOR_MAP_DATA_TYPE_UINT8 => (1, None),
            CU_TENSOR_MAP_DATA_TYPE_UINT16 => (2, None),
            CU_TENSOR_MAP_DATA_TYPE_UINT32 => (4, None),
            CU_TENSOR_MAP_DATA_TYPE_FLOAT16 => (2, Some(Float::F16)),
            CU_TENSOR_MAP_DATA_TYPE_BFLOAT16 => (2, Some(Float::Bf16)),
            CU_TENSOR_MAP_DATA_TYPE_FLOAT32 => (4, Some(Float::F32)),
            CU_TENSOR_MAP_DATA_TYPE_TFLOAT32 => (4, Some(Float::Tf32)),
            CU_TENSOR_MAP_DATA_TYPE_FLOAT64 => (8, Some(Float::F64)),
            _ => (8, None),
        };
        let pads_with_nan = fill != 0;
        require(float.is_some() || !pads_with_nan, CUDA_ERROR_INVALID_VALUE, "only floats have NaN")?;
        let (rank, mut extents) = (rank as usize, Extents { address, float, pads_with_nan, ..Extents::default() });
        extents.sizes[..rank].copy_from_slice(slice::from_raw_parts(sizes, rank));
        extents.strides[..rank - 1].copy_from_slice(slice::from_raw_parts(strides, rank - 1));
        extents.box_sizes[..rank].copy_from_slice(slice::from_raw_parts(sides, rank));
        let is_aligned = extents.strides.iter().chain([&address]).all(|bytes| bytes.is_multiple_of(16));
        let is_valid = is_aligned && (out as usize).is_multiple_of(64) && !extents.sizes[..rank].contains(&0);
        let (shape, swizzle_bytes) = (vec![Size::Constant(0); rank], [0, 32, 64, 128][swizzle as usize]);
        let (strides, box_shape) = (Vec::new(), Vec::new());
        let map = TensorMap { base: 0, element_bytes, shape, strides, box_shape, swizzle_bytes, plan: None };
        *out = sim::encode_on_host(&map, &extents);
        require(is_valid, CUDA_ERROR_INVALID_VALUE, "a bad tensor map")
    }
}
