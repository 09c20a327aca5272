//! cuBLASLt's product by its definition: `D = alpha * op(A) * op(B)`, all column-major.

use std::collections::HashMap;
use std::ffi::c_char;
use std::slice;

use warploom_kernels::DType;

use crate::calls;
use crate::machine::{Memory, Outcome, Work};

/// A description, a layout or a preference.
#[derive(Clone, Default)]
pub struct Object {
    /// Of the elements, or of alpha.
    dtype: u32,
    extents: [u64; 2],
    leading: u64,
    attributes: HashMap<u32, u64>,
}

impl Object {
    fn get(&self, attribute: u32) -> u64 {
        self.attributes.get(&attribute).copied().unwrap_or(0)
    }

    fn dtype(&self) -> DType {
        use DType::*;
        HashMap::from([(0, F32), (1, F64), (2, F16), (3, I8), (10, I32), (14, BF16), (28, E4M3), (29, E5M2)])
            [&self.dtype]
    }

    fn read(&self, memory: &mut Memory, base: u64, batch: u64, transposed: bool) -> Outcome<Vec<Vec<f64>>> {
        let turn = |[a, b]: [u64; 2]| if transposed { [b, a] } else { [a, b] };
        let ([rows, columns], dtype) = (turn(self.extents), self.dtype());
        let mut element =
            |at| Ok(dtype.read(memory.at(self.address(base, batch, turn(at), dtype), dtype.bytes() as usize)?));
        (0..rows).map(|row| (0..columns).map(|column| element([row, column])).collect()).collect()
    }

    fn address(&self, base: u64, batch: u64, [row, column]: [u64; 2], dtype: DType) -> u64 {
        base + (batch * self.get(6) + column * self.leading + row) * u64::from(dtype.bytes())
    }
}

fn make(out: &mut *mut Object, object: Object) -> Outcome {
    *out = Box::into_raw(Box::new(object));
    Ok(())
}

unsafe fn set(object: &mut Object, attribute: u32, value: *const u8, size: usize) -> Outcome {
    let bytes = unsafe { slice::from_raw_parts(value, size) };
    object.attributes.insert(attribute, bytes.iter().rfold(0, |high, &byte| high << 8 | u64::from(byte)));
    Ok(())
}

#[unsafe(no_mangle)]
pub extern "C" fn cublasLtGetVersion() -> usize {
    130_000
}

#[unsafe(no_mangle)]
pub extern "C" fn cublasLtGetStatusString() -> *const c_char {
    c"the fake cuBLAS failed".as_ptr()
}

calls! {
    cublasLtCreate(_machine, out: &mut *mut Object) { make(out, Object::default()) }
    cublasLtMatmulPreferenceCreate(_machine, out: &mut *mut Object) { make(out, Object::default()) }
    cublasLtMatmulDescCreate(_machine, out: &mut *mut Object, _compute: u32, dtype: u32) {
        make(out, Object { dtype, ..Object::default() })
    }
    cublasLtMatrixLayoutCreate(_machine, out: &mut *mut Object, dtype: u32, rows: u64, columns: u64, leading: u64) {
        make(out, Object { dtype, extents: [rows, columns], leading, ..Object::default() })
    }
    cublasLtMatmulDescSetAttribute(_m, to: &mut Object, key: u32, at: *const u8, size: usize) { set(to, key, at, size) }
    cublasLtMatrixLayoutSetAttribute(_m, to: &mut Object, key: u32, at: *const u8, size: usize) { set(to, key, at, size) }
    cublasLtMatmulPreferenceSetAttribute(_machine) { Ok(()) }
    cublasLtDestroy(_machine) { Ok(()) }
    cublasLtMatmulDescDestroy(_machine) { Ok(()) }
    cublasLtMatrixLayoutDestroy(_machine) { Ok(()) }
    cublasLtMatmulPreferenceDestroy(_machine) { Ok(()) }
    cublasLtMatmulAlgoGetHeuristic(
        _machine, _handle: usize, _desc: usize, _a: usize, _b: usize, _c: usize, _d: usize, _preference: usize,
        wanted: i32, _results: usize, found: &mut i32
    ) {
        *found = wanted;
        Ok(())
    }
    cublasLtMatmul(
        machine, _handle: usize, desc: &Object, alpha: &[u8; 8], a: u64, a_layout: &Object, b: u64, b_layout: &Object,
        _beta: usize, _c: u64, _c_layout: usize, d: u64, d_layout: &Object, _algorithm: usize, _workspace: u64,
        _workspace_bytes: usize, stream: usize
    ) {
        let (alpha, dtype) = (desc.dtype().read(alpha), d_layout.dtype());
        let [desc, a_layout, b_layout, d_layout] = [desc, a_layout, b_layout, d_layout].map(Object::clone);
        machine.enqueue(stream, Work::new(move |memory| {
            for batch in 0..d_layout.get(5).max(1) {
                let rows = a_layout.read(memory, a, batch, desc.get(3) == 1)?;
                let columns = b_layout.read(memory, b, batch, desc.get(4) == 0)?;
                for ((i, row), (j, column)) in (0..).zip(&rows).flat_map(|row| (0..).zip(&columns).map(move |c| (row, c))) {
                    let sum: f64 = row.iter().zip(column).map(|(x, y)| x * y).sum();
                    dtype.write(memory.at(d_layout.address(d, batch, [i, j], dtype), dtype.bytes() as usize)?, alpha * sum);
                }
            }
            Ok(())
        }))
    }
}
