//! The arguments of a Triton kernel, as the words that a launch passes. Each is converted as Triton's launcher does.

use std::ptr;

use cudarc::driver::sys::{self, CUpointer_attribute, CUresult};
use pyo3::exceptions::{PyRuntimeError, PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyInt, PyTuple};
use smallvec::SmallVec;

/// Those of most kernels stay on the stack.
pub type Words = SmallVec<[u64; 64]>;

/// An entry of a kernel's signature.
pub enum Parameter {
    /// It is compiled in, and not passed.
    Constant,
    Pointer,
    /// It holds the function that gives the bits, as a float does.
    Integer(fn(&Bound<'_, PyAny>) -> PyResult<u64>),
    Float(fn(f64) -> u64),
    /// It is passed in parts. With `tf32_flag`, one of them says whether loads round.
    Descriptor {
        tf32_flag: bool,
    },
    Tuple(Vec<Parameter>),
}

impl Parameter {
    /// `ty` is a string such as "*fp16", or a tuple of types.
    pub fn parse(ty: &Bound<'_, PyAny>, tf32_flag: bool) -> PyResult<Self> {
        if let Ok(types) = ty.cast::<PyTuple>() {
            return types.iter().map(|ty| Self::parse(&ty, tf32_flag)).collect::<PyResult<_>>().map(Self::Tuple);
        }
        Ok(match ty.extract::<&str>()? {
            "constexpr" => Self::Constant,
            // Triton 3.6 refuses a number that these cannot hold, and wraps it for the unsigned types.
            "i16" => Self::Integer(|number| Ok(number.extract::<i16>()?.cast_unsigned().into())),
            "i32" => Self::Integer(|number| Ok(number.extract::<i32>()?.cast_unsigned().into())),
            "i64" => Self::Integer(|number| number.extract().map(i64::cast_unsigned)),
            "i1" | "i8" | "u1" | "u8" | "u16" | "u32" | "u64" => Self::Integer(integer),
            "fp16" => Self::Float(|number| half::f16::from_f64(number).to_bits().into()),
            // Triton truncates.
            "bf16" => Self::Float(|number| ((number as f32).to_bits() >> 16).into()),
            "fp32" | "f32" => Self::Float(|number| (number as f32).to_bits().into()),
            "fp64" => Self::Float(f64::to_bits),
            name if name.starts_with('*') => Self::Pointer,
            name if name.starts_with("tensordesc") => Self::Descriptor { tf32_flag },
            name => return Err(PyTypeError::new_err(format!("a launch cannot pass a parameter of type {name}"))),
        })
    }

    /// Appends the words of `argument`. A context must be current.
    pub fn pass(&self, argument: &Bound<'_, PyAny>, words: &mut Words) -> PyResult<()> {
        match self {
            Self::Constant => {}
            Self::Pointer => words.push(address(argument, words.len())?),
            Self::Integer(bits) => words.push(bits(argument)?),
            Self::Float(bits) => words.push(bits(argument.extract()?)),
            Self::Descriptor { tf32_flag } => pass_descriptor(argument, *tf32_flag, words)?,
            Self::Tuple(parameters) => {
                let items = as_tuple(argument)?;
                let (expected, given) = (parameters.len(), items.len());
                if expected != given {
                    return Err(PyTypeError::new_err(format!("expected {expected} arguments, and {given} were given")));
                }
                for (parameter, item) in parameters.iter().zip(items.iter_borrowed()) {
                    parameter.pass(&item, words)?;
                }
            }
        }
        Ok(())
    }
}

/// Nearly all are tuples already, which are read without an iterator.
fn as_tuple<'py>(sequence: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyTuple>> {
    match sequence.cast::<PyTuple>() {
        Ok(tuple) => Ok(tuple.clone()),
        Err(_) => PyTuple::new(sequence.py(), sequence.try_iter()?.collect::<PyResult<Vec<_>>>()?),
    }
}

fn integer(number: &Bound<'_, PyAny>) -> PyResult<u64> {
    number.extract().map(i64::cast_unsigned).or_else(|_: PyErr| number.extract())
}

/// The parts of the descriptor, and then its sizes and strides once more, as parameters of the kernel's own.
fn pass_descriptor(descriptor: &Bound<'_, PyAny>, tf32_flag: bool, words: &mut Words) -> PyResult<()> {
    let py = descriptor.py();
    words.push(address(&descriptor.getattr(intern!(py, "base"))?, words.len())?);
    let first_size = words.len();
    for numbers in [intern!(py, "shape"), intern!(py, "strides")] {
        for number in as_tuple(&descriptor.getattr(numbers)?)?.iter_borrowed() {
            words.push(integer(&number)?);
        }
    }
    let sizes_and_strides = first_size..words.len();
    words.push(descriptor.getattr(intern!(py, "padding"))?.eq(intern!(py, "nan"))?.into());
    if tf32_flag {
        words.push(descriptor.getattr(intern!(py, "round_f32_to_tf32"))?.is_truthy()?.into());
    }
    sizes_and_strides.for_each(|index| words.push(words[index]));
    Ok(())
}

/// An integer is taken as it is. A tensor's memory must be within the GPU's reach, where it may have another address.
#[expect(unsafe_code, reason = "cudarc has no safe way to ask about a pointer")]
fn address(pointer: &Bound<'_, PyAny>, position: usize) -> PyResult<u64> {
    if pointer.is_none() {
        return Ok(0);
    }
    if pointer.is_instance_of::<PyInt>() {
        return pointer.extract();
    }
    let data_ptr = pointer.call_method0(intern!(pointer.py(), "data_ptr")).map_err(|cause| {
        PyTypeError::new_err(format!("argument {position} must be an address, or have a data_ptr method: {cause}"))
    })?;
    let (given, mut on_device): (u64, u64) = (data_ptr.extract()?, 0);
    if given == 0 {
        return Ok(0);
    }
    let attribute = CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_POINTER;
    // SAFETY: this attribute is one address, and the driver does not follow the pointer.
    match unsafe { sys::cuPointerGetAttribute(ptr::from_mut(&mut on_device).cast(), attribute, given) } {
        CUresult::CUDA_SUCCESS => Ok(on_device),
        // Programs look for the end of Triton's message.
        CUresult::CUDA_ERROR_INVALID_VALUE => Err(PyValueError::new_err(format!(
            "Pointer argument (at {position}) cannot be accessed from Triton (cpu tensor?)"
        ))),
        error => Err(PyRuntimeError::new_err(format!("cannot look up the memory of argument {position}: {error:?}"))),
    }
}
