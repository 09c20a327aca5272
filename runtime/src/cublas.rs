//! cuBLASLt, if it is installed: the benchmark's peer, and an optional candidate or fallback for plain products.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{self, null_mut};
use std::sync::Arc;

use libloading::Library;
use warploom_kernels::{DType, Matrix};

use crate::{Error, External, Gpu, InContext, Stream};

const SONAMES: [&str; 5] =
    ["libcublasLt.so.13", "libcublasLt.so.12", "libcublasLt.so", "cublasLt64_13.dll", "cublasLt64_12.dll"];
/// What NVIDIA recommends for Hopper.
const WORKSPACE_BYTES: u64 = 32 << 20;

// From cublasLt.h.
const DESC_TRANSA: u32 = 3;
const DESC_TRANSB: u32 = 4;
const DESC_FAST_ACCUM: u32 = 25;
const LAYOUT_BATCH_COUNT: u32 = 5;
const LAYOUT_BATCH_STRIDE: u32 = 6;
const PREF_MAX_WORKSPACE_BYTES: u32 = 1;
/// For A. Those for B, C and D follow.
const PREF_MIN_ALIGNMENT: u32 = 5;
const COMPUTE_32F: u32 = 68;
const COMPUTE_64F: u32 = 70;
const COMPUTE_32I: u32 = 72;
const COMPUTE_32F_FAST_TF32: u32 = 77;

/// `y = alpha * a * b`, for one product or a batch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gemm {
    pub a: Matrix,
    pub b: Matrix,
    pub y: Matrix,
    /// Which of the operation's operands they are.
    pub operands: [usize; 3],
    pub alpha: f64,
    pub tf32: bool,
    /// 8-bit floats may be summed in less than f32.
    pub fast_accumulation: bool,
}

impl Gemm {
    /// The same product with a column-major result, which is all that cuBLAS writes: `y' = b' * a'`.
    fn column_major(self) -> Self {
        let ([b, a, y], [first, second, result]) = ([self.a, self.b, self.y].map(Matrix::transposed), self.operands);
        if self.y.is_row_major() { Self { a, b, y, operands: [second, first, result], ..self } } else { self }
    }
}

type Handle = *mut c_void;
type Status = c_int;
type Destroy = unsafe extern "C" fn(Handle) -> Status;
type SetAttribute = unsafe extern "C" fn(Handle, u32, *const c_void, usize) -> Status;

#[derive(Default)]
#[repr(C)]
struct Heuristic {
    algorithm: [u64; 8],
    workspace_bytes: usize,
    status: Status,
    waves: f32,
    reserved: [c_int; 4],
}

macro_rules! api {
    ($($field:ident = $symbol:literal: $ty:ty;)*) => {
        struct Api {
            $($field: $ty,)*
        }

        impl Api {
            /// The library must be cuBLASLt, and must stay loaded.
            unsafe fn find(library: &Library) -> Result<Self, libloading::Error> {
                // SAFETY: the types are those of cublasLt.h.
                Ok(Self { $($field: *unsafe { library.get($symbol) }?,)* })
            }
        }
    };
}

api! {
    version = "cublasLtGetVersion": unsafe extern "C" fn() -> usize;
    status_string = "cublasLtGetStatusString": unsafe extern "C" fn(Status) -> *const c_char;
    create = "cublasLtCreate": unsafe extern "C" fn(*mut Handle) -> Status;
    destroy = "cublasLtDestroy": Destroy;
    create_desc = "cublasLtMatmulDescCreate": unsafe extern "C" fn(*mut Handle, u32, u32) -> Status;
    set_desc = "cublasLtMatmulDescSetAttribute": SetAttribute;
    destroy_desc = "cublasLtMatmulDescDestroy": Destroy;
    create_layout = "cublasLtMatrixLayoutCreate": unsafe extern "C" fn(*mut Handle, u32, u64, u64, i64) -> Status;
    set_layout = "cublasLtMatrixLayoutSetAttribute": SetAttribute;
    destroy_layout = "cublasLtMatrixLayoutDestroy": Destroy;
    create_preference = "cublasLtMatmulPreferenceCreate": unsafe extern "C" fn(*mut Handle) -> Status;
    set_preference = "cublasLtMatmulPreferenceSetAttribute": SetAttribute;
    destroy_preference = "cublasLtMatmulPreferenceDestroy": Destroy;
    heuristic = "cublasLtMatmulAlgoGetHeuristic": unsafe extern "C" fn(
        Handle, Handle, Handle, Handle, Handle, Handle, Handle, c_int, *mut Heuristic, *mut c_int,
    ) -> Status;
    matmul = "cublasLtMatmul": unsafe extern "C" fn(
        Handle, Handle, *const u64, u64, Handle, u64, Handle, *const u64, u64, Handle, u64, Handle, *const [u64; 8], u64,
        usize, usize,
    ) -> Status;
}

fn failure(cause: impl ToString) -> Error {
    Error::External { name: Cublas::NAME.into(), cause: cause.to_string() }
}

impl Api {
    fn check(&self, status: Status) -> Result<(), Error> {
        // SAFETY: it gives a static string for any status.
        let text = || unsafe { CStr::from_ptr((self.status_string)(status)) }.to_string_lossy();
        if status == 0 { Ok(()) } else { Err(failure(text())) }
    }

    fn make(&self, destroy: Destroy, create: impl FnOnce(*mut Handle) -> Status) -> Result<Object, Error> {
        let mut handle = null_mut();
        self.check(create(&mut handle))?;
        Ok(Object { handle, destroy })
    }

    /// `set` must be the function for this kind of object.
    unsafe fn set<T>(&self, set: SetAttribute, object: &Object, attribute: u32, value: T) -> Result<(), Error> {
        // SAFETY: the value is as long as cuBLAS is told.
        self.check(unsafe { set(object.handle, attribute, ptr::from_ref(&value).cast(), size_of::<T>()) })
    }

    /// To cuBLAS, a row-major matrix is its own transpose.
    fn layout(&self, matrix: Matrix, batch: u32) -> Result<Object, Error> {
        let (rows, columns) = (matrix.line_length(), matrix.lines());
        let (ty, leading) = (data_type(matrix.dtype)?, matrix.leading.cast_signed());
        let stride = if matrix.batches > 1 { matrix.batch_stride } else { 0 };
        // SAFETY: the handle is valid for writing, and is then a layout.
        unsafe {
            let create = |handle| (self.create_layout)(handle, ty, rows.into(), columns.into(), leading);
            let layout = self.make(self.destroy_layout, create)?;
            if batch > 1 {
                self.set(self.set_layout, &layout, LAYOUT_BATCH_COUNT, batch)?;
                self.set(self.set_layout, &layout, LAYOUT_BATCH_STRIDE, stride)?;
            }
            Ok(layout)
        }
    }
}

fn data_type(dtype: DType) -> Result<u32, Error> {
    match dtype {
        DType::F32 => Ok(0),
        DType::F64 => Ok(1),
        DType::F16 => Ok(2),
        DType::I8 => Ok(3),
        DType::I32 => Ok(10),
        DType::BF16 => Ok(14),
        DType::E4M3 => Ok(28),
        DType::E5M2 => Ok(29),
        _ => Err(failure(format_args!("it has no products of {dtype}"))),
    }
}

struct Object {
    handle: Handle,
    destroy: Destroy,
}

// SAFETY: cuBLASLt's objects belong to no thread, and ours are not changed once they are shared.
unsafe impl Send for Object {}
// SAFETY: as above.
unsafe impl Sync for Object {}

impl Drop for Object {
    fn drop(&mut self) {
        // SAFETY: `destroy` is the function for this kind of object, and the library is never unloaded.
        unsafe { (self.destroy)(self.handle) };
    }
}

/// cuBLASLt, with a handle for one GPU.
pub struct Cublas {
    api: Api,
    handle: InContext<Object>,
}

impl Cublas {
    pub const NAME: &str = "cuBLAS";

    /// Finds the library as the system's loader does, so that one which the process has loaded already is used.
    pub fn load(gpu: &Gpu) -> Result<Arc<Self>, Error> {
        // SAFETY: this runs the initialisers of NVIDIA's library, which we trust.
        let library = SONAMES.into_iter().find_map(|name| unsafe { Library::new(name) }.ok());
        let library = library.ok_or_else(|| failure("libcublasLt is not installed, or not on the library path"))?;
        // It has threads and exit handlers of its own, so it is not safe to unload.
        let library = std::mem::ManuallyDrop::new(library);
        let _current = gpu.enter()?;
        // SAFETY: the library is cuBLASLt, and the handle is valid for writing.
        unsafe {
            let api = Api::find(&library).map_err(failure)?;
            let handle = api.make(api.destroy, |handle| (api.create)(handle))?;
            Ok(Arc::new(Self { api, handle: InContext::new(gpu.context(), handle) }))
        }
    }

    /// 130100 for 13.1.0.
    pub fn version(&self) -> usize {
        // SAFETY: it takes nothing.
        unsafe { (self.api.version)() }
    }

    /// Prepares a product with the first algorithm that cuBLAS suggests.
    pub fn prepare(self: &Arc<Self>, gemm: Gemm) -> Result<Arc<dyn External>, Error> {
        let _current = self.handle.enter()?;
        let (api, Gemm { a, b, y, operands, alpha, tf32, fast_accumulation }) = (&self.api, gemm.column_major());
        let (compute, scale) = match a.dtype {
            DType::F64 => (COMPUTE_64F, DType::F64),
            DType::I8 if y.dtype == DType::I32 && alpha.fract() == 0.0 => (COMPUTE_32I, DType::I32),
            DType::I8 => return Err(failure("it gives products of i8 only as i32")),
            DType::F32 if tf32 => (COMPUTE_32F_FAST_TF32, DType::F32),
            _ => (COMPUTE_32F, DType::F32),
        };
        let layouts = [api.layout(a, y.batches)?, api.layout(b, y.batches)?, api.layout(y, y.batches)?];
        let (scale_type, mut best, mut found) = (data_type(scale)?, Heuristic::default(), 0);
        // SAFETY: each object goes to the functions for its kind, and there is room for the one result that is asked for.
        let desc = unsafe {
            let desc = api.make(api.destroy_desc, |handle| (api.create_desc)(handle, compute, scale_type))?;
            api.set(api.set_desc, &desc, DESC_TRANSA, u32::from(a.is_row_major()))?;
            api.set(api.set_desc, &desc, DESC_TRANSB, u32::from(b.is_row_major()))?;
            if a.dtype.is_fp8() {
                api.set(api.set_desc, &desc, DESC_FAST_ACCUM, u8::from(fast_accumulation))?;
            }
            let wish = api.make(api.destroy_preference, |handle| (api.create_preference)(handle))?;
            api.set(api.set_preference, &wish, PREF_MAX_WORKSPACE_BYTES, WORKSPACE_BYTES)?;
            for (attribute, matrix) in (PREF_MIN_ALIGNMENT..).zip([a, b, y, y]) {
                api.set(api.set_preference, &wish, attribute, matrix.alignment)?;
            }
            let [cublas, product, a, b, c] =
                [&*self.handle, &desc, &layouts[0], &layouts[1], &layouts[2]].map(|o| o.handle);
            api.check((api.heuristic)(cublas, product, a, b, c, c, wish.handle, 1, &mut best, &mut found))?;
            desc
        };
        if found == 0 {
            return Err(failure("it has no algorithm for this product"));
        }
        Ok(Arc::new(Product {
            desc,
            layouts,
            operands,
            alpha: scale.encode(alpha),
            algorithm: best.algorithm,
            cublas: self.clone(),
        }))
    }
}

struct Product {
    desc: Object,
    layouts: [Object; 3],
    operands: [usize; 3],
    /// In the low bytes, in the type that the product is scaled in.
    alpha: u64,
    algorithm: [u64; 8],
    cublas: Arc<Cublas>,
}

impl External for Product {
    fn workspace_bytes(&self) -> u64 {
        WORKSPACE_BYTES
    }

    unsafe fn enqueue(&self, stream: Stream, operands: &[u64], workspace: u64) -> Result<(), Error> {
        let Cublas { api, handle } = &*self.cublas;
        let [a, b, out] = self.operands.map(|index| operands[index]);
        let [a_layout, b_layout, out_layout] = self.layouts.each_ref().map(|layout| layout.handle);
        // SAFETY: the objects are alive, and the caller answers for the memory. With a beta of 0, `out` is not read.
        #[rustfmt::skip]
        let status = unsafe {
            (api.matmul)(
                handle.handle, self.desc.handle, &self.alpha, a, a_layout, b, b_layout, &0, out, out_layout, out,
                out_layout, &self.algorithm, workspace, WORKSPACE_BYTES as usize, stream.0,
            )
        };
        api.check(status)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A linear layer, `x * w'` with all three row-major in memory, is what cuBLAS calls TN with the weights first.
    #[test]
    fn a_row_major_result_swaps_the_factors() {
        let matrix = |rows, columns| Matrix::new(DType::BF16, rows, columns);
        let (x, w, y) = (matrix(8, 64), matrix(32, 64), matrix(8, 32));
        let (operands, tf32, fast_accumulation) = ([0, 1, 2], false, false);
        let gemm = Gemm { a: x, b: w.transposed(), y, operands, alpha: 1.0, tf32, fast_accumulation };
        let expected = Gemm { a: w, b: x.transposed(), y: y.transposed(), operands: [1, 0, 2], ..gemm };
        assert_eq!(gemm.column_major(), expected);
        assert_eq!(expected.column_major(), expected);
    }
}
