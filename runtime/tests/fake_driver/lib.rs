//! A stand-in for libcuda and cuBLASLt that runs PTX in the simulator, so that the GPU tests run without a GPU. `run`,
//! beside this file, puts it in the real one's place.
//!
//! It has one small Hopper, or the compute capability that `FAKE_CAPABILITY` names. Work runs as it is enqueued. It
//! keeps the driver's rules on the stack of contexts, on what may happen during a capture, and on faults. Its times mean
//! nothing.
#![allow(unsafe_code, non_snake_case, clippy::missing_safety_doc)]

mod context;
mod cublas;
mod launch;
mod machine;

use std::ffi::{CStr, c_char};
use std::slice;
use std::time::Instant;

use cudarc::driver::sys::CUresult::{self, *};
use cudarc::driver::sys::{CUdevice_attribute, CUdevice_attribute::*, CUstreamCaptureMode};
use machine::{CAPTURE_MODE, Work, with_machine};

const SHARED_LIMIT: u32 = 227 << 10;

fn capability() -> u32 {
    std::env::var("FAKE_CAPABILITY").map_or(90, |text| text.parse().expect("a number, like 90"))
}

/// Functions that cannot fail, and perhaps write one value.
macro_rules! answers {
    ($($name:ident($($param:ident: $ty:ty),*) $($out:ident <- $value:expr)?;)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name($($param: $ty),*) -> CUresult {
            $(unsafe { $out.write($value) };)?
            CUDA_SUCCESS
        }
    )*};
}

/// Functions that need a context that is current and not lost.
macro_rules! calls {
    ($($name:ident($machine:ident $(, $param:ident: $ty:ty)*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe)]
        pub unsafe extern "C" fn $name($($param: $ty),*) -> cudarc::driver::sys::CUresult {
            $crate::with_machine(|$machine| unsafe { $body })
        }
    )*};
}
use calls;

answers! {
    cuInit(_flags: u32);
    cuDriverGetVersion(out: *mut i32) out <- 13_020;
    cuDeviceGetCount(out: *mut i32) out <- std::env::var_os("CUDA_VISIBLE_DEVICES").is_none_or(|list| !list.is_empty()).into();
    cuDeviceGet(out: *mut i32, ordinal: i32) out <- ordinal;
    cuDeviceGetName(out: *mut [u8; 9]) out <- *b"Fake GPU\0";
    cuDeviceGetAttribute(out: *mut u32, attribute: CUdevice_attribute) out <- match attribute {
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR => capability() / 10,
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR => capability() % 10,
        CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN => SHARED_LIMIT,
        CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT => 4,
        CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE => 1024,
        _ => 0,
    };
    cuDevicePrimaryCtxRetain(out: *mut usize) out <- context::PRIMARY;
    cuDevicePrimaryCtxRelease_v2();
    cuCtxGetDevice(out: *mut i32) out <- 0;
    cuCtxGetCurrent(out: *mut usize) out <- context::current();
    cuThreadExchangeStreamCaptureMode(mode: *mut CUstreamCaptureMode) mode <- CAPTURE_MODE.replace(*mode);
    cuGetErrorName(error: CUresult, out: *mut *const c_char) out <- leak(format!("{error:?}"));
    cuGetErrorString(_error: CUresult, out: *mut *const c_char) out <- leak(machine::last_complaint());
    cuStreamDestroy_v2();
    cuStreamWaitEvent();
    cuEventCreate(out: *mut *mut Instant) out <- Box::into_raw(Box::new(Instant::now()));
    cuEventRecord(event: *mut Instant) event <- Instant::now();
    cuEventElapsedTime(out: *mut f32, start: &Instant, end: &Instant) out <- (*end - *start).as_secs_f32() * 1e3;
    cuGetProcAddress_v2(name: *const c_char, out: *mut *const ()) out <- match CStr::from_ptr(name).to_bytes() {
        b"cuEventElapsedTime" => cuEventElapsedTime as *const (),
        _ => std::ptr::null(),
    };
    cuEventSynchronize();
    cuEventDestroy_v2();
    cuGraphInstantiateWithFlags(out: *mut usize, graph: usize) out <- graph;
    cuGraphExecDestroy();
    cuGraphDestroy();
}

fn leak(text: String) -> *const c_char {
    CStr::from_bytes_until_nul((text + "\0").leak().as_bytes()).expect("it ends in NUL").as_ptr()
}

calls! {
    cuCtxSynchronize(machine) { machine.refuse_in_capture(|_| true) }
    cuStreamSynchronize(machine, stream: usize) { machine.refuse_in_capture(|captured| captured == stream) }
    cuStreamCreate(machine, out: &mut usize) { machine.new_stream().map(|stream| *out = stream) }
    cuStreamIsCapturing(machine, stream: usize, out: &mut u32) { Ok(machine.is_capturing(stream)).map(|is| *out = is.into()) }
    cuStreamBeginCapture_v2(machine, stream: usize) { machine.begin_capture(stream) }
    cuStreamEndCapture(machine, stream: usize, out: *mut *const Vec<Work>) {
        machine.end_capture(stream).map(|graph| *out = Box::into_raw(Box::new(graph)))
    }
    cuGraphLaunch(machine, graph: &Vec<Work>, stream: usize) {
        graph.iter().try_for_each(|work| machine.enqueue(stream, work.clone()))
    }
    cuMemAlloc_v2(machine, out: &mut u64, size: usize) { machine.allocate(size).map(|address| *out = address) }
    cuPointerGetAttribute(machine, out: &mut u64, _attribute: u32, address: u64) {
        // Only the address on the device is ever asked for.
        machine.memory.at(address, 0).map(|_| *out = address)
    }
    cuMemAllocAsync(machine, out: &mut u64, size: usize) { machine.allocate(size).map(|address| *out = address) }
    cuMemFreeAsync(machine, address: u64) { machine.free(address) }
    cuMemFree_v2(machine, address: u64) { machine.free(address) }
    cuMemsetD8Async(machine, address: u64, byte: u8, size: usize, stream: usize) {
        machine.enqueue(stream, Work::new(move |memory| memory.at(address, size).map(|bytes| bytes.fill(byte))))
    }
    cuMemcpyHtoDAsync_v2(machine, address: u64, host: *const u8, size: usize) {
        machine.memory.at(address, size).map(|bytes| bytes.copy_from_slice(slice::from_raw_parts(host, size)))
    }
    cuMemcpyDtoHAsync_v2(machine, host: *mut u8, address: u64, size: usize) {
        machine.memory.at(address, size).map(|bytes| slice::from_raw_parts_mut(host, size).copy_from_slice(bytes))
    }
    cuMemcpyDtoDAsync_v2(machine, to: u64, from: u64, size: usize, stream: usize) {
        machine.enqueue(stream, Work::new(move |memory| {
            let bytes = memory.at(from, size)?.to_vec();
            memory.at(to, size).map(|to| to.copy_from_slice(&bytes))
        }))
    }
}
