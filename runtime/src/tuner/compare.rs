//! Compares two results where they are, since reading them back would take longer than all the timing.

use std::sync::Arc;

use warploom_kernels::dsl::{Axis, Kernel, Params, Value};
use warploom_kernels::{Access, Argument, DType, Operand, Parameters, Program};

use crate::{Buffer, Error, Executor, Function, Gpu};

const BLOCK: u32 = 1024;
const MAX_PROGRAMS: u64 = 2048;
/// Each program leaves two `f64`s.
pub const REPORT_BYTES: u64 = MAX_PROGRAMS * 16;

/// How far right results may be apart, as a part of the largest element. They differ in the order of their sums.
pub fn tolerance(output: DType, operands: &[Operand]) -> f64 {
    // Tensor cores may sum 8-bit floats with about 13 bits.
    let has_fp8_input = operands.iter().any(|operand| operand.access != Access::Write && operand.dtype.is_fp8());
    let bits = match output {
        DType::I32 | DType::I64 => return 0.0,
        DType::E4M3 | DType::E5M2 => 2,
        _ if has_fp8_input => 5,
        DType::F64 => 30,
        DType::F16 | DType::F32 => 7,
        _ => 6,
    };
    0.5f64.powi(bits)
}

/// Finds the largest difference and the largest finite magnitude. Equal bits have no difference, even if they are NaN.
fn program(dtype: DType) -> Program {
    let bits = [DType::I8, DType::I16, DType::I32, DType::I64][dtype.bytes().ilog2() as usize];
    let mut parameters = Parameters::default();
    parameters.pointer("known", bits, 16, Argument::operand(0));
    parameters.pointer("found", bits, 16, Argument::operand(1));
    parameters.pointer("report", DType::F64, 16, Argument::operand(2));
    parameters.stride("count", 1, 1);

    let kernel = Kernel::new("compare", &parameters);
    let k = kernel.builder();
    let (count, zeros) = (k.param("count"), k.zeros(&[BLOCK], DType::F64));
    let [start, step] =
        [k.program_index(Axis::X), k.program_count(Axis::X)].map(|programs| (programs * BLOCK).to(DType::I64));
    let extremes = k.for_range(start, count, step, [zeros; 2], |first, [difference, magnitude]| {
        let offsets = first + k.arange(BLOCK);
        let raw = ["known", "found"].map(|name| (k.param(name) + offsets).load_if(offsets.lt(count)));
        let [known, found] = raw.map(|raw| match dtype {
            DType::U8 => raw.unsigned_to(DType::F64),
            DType::F64 => raw.bitcast(dtype),
            _ if dtype.is_float() => raw.bitcast(dtype).to(DType::F32).to(DType::F64),
            _ => raw.to(DType::F64),
        });
        let (apart, size) = ((known - found).maximum(found - known), known.maximum(-known));
        let apart = raw[0].differs(raw[1]).select(apart.lt(f64::INFINITY).select(apart, f64::INFINITY), 0.0);
        [difference.maximum(apart), magnitude.maximum(size.lt(f64::INFINITY).select(size, 0.0))]
    });
    for (slot, extreme) in (0u32..).zip(extremes) {
        (k.param("report") + (k.program_index(Axis::X) * 2 + slot)).store(extreme.reduce(0, Value::maximum));
    }
    Program { ir: kernel.finish(), num_warps: 8, num_stages: 1, num_ctas: 1 }
}

pub struct Comparer {
    function: Arc<Function>,
    dtype: DType,
}

impl Comparer {
    pub fn new(executor: &Executor, dtype: DType) -> Result<Self, Error> {
        Ok(Self { function: executor.function(program(dtype))?, dtype })
    }

    /// The largest difference between two buffers of one size, and the largest magnitude in the first.
    pub fn extremes(&self, gpu: &Gpu, [known, found, report]: [&Buffer<'_>; 3]) -> Result<[f64; 2], Error> {
        let count = known.size().min(found.size()) as u64 / u64::from(self.dtype.bytes());
        let programs = count.div_ceil(BLOCK.into()).clamp(1, MAX_PROGRAMS.min(report.size() as u64 / 16));
        let words = [known.address(), found.address(), report.address(), count];
        let _current = gpu.enter()?;
        // SAFETY: these are the kernel's parameters, and it keeps within `count` and the programs' part of the report.
        unsafe { self.function.enqueue(gpu.stream(), [programs as u32, 1, 1], &words, 0) }?;
        let mut bytes = vec![0; programs as usize * 16];
        report.read(0, &mut bytes)?;
        Ok([0, 8].map(|at| bytes.chunks(16).map(|pair| DType::F64.read(&pair[at..])).fold(0.0, f64::max)))
    }
}

#[cfg(test)]
mod tests {
    use warploom_dialect::Target;
    use warploom_emulator::sim;
    use warploom_lowering::launch::Argument::{Buffer, Scalar};

    use super::*;

    fn extremes(dtype: DType, target: Target, known: &[f64], found: &[f64]) -> [f64; 2] {
        let lowered = crate::compile(program(dtype), target).unwrap();
        let encode = |&value: &f64| dtype.encode(value).to_le_bytes().into_iter().take(dtype.bytes() as usize);
        let [mut x, mut y] = [known, found].map(|values| Vec::from_iter(values.iter().flat_map(encode)));
        let (mut report, count) = ([0; 16], known.len().to_le_bytes());
        let arguments = &mut [Buffer(&mut x), Buffer(&mut y), Buffer(&mut report), Scalar(&count)];
        sim::run(&lowered.ptx, &lowered.launch, [1; 3], arguments, &sim::SimOptions::default()).unwrap();
        [0, 8].map(|at| DType::F64.read(&report[at..]))
    }

    #[test]
    fn one_element_is_found_in_every_type() {
        let (mut known, mut found) = (vec![1.0; 1100], vec![1.0; 1100]);
        (known[3], found[3], found[1099]) = (8.0, 8.0, 4.0);
        for (dtype, &target) in DType::ALL.into_iter().zip(Target::ALL.iter().cycle()) {
            assert_eq!(extremes(dtype, target, &known, &found), [3.0, 8.0], "{dtype} on {target}");
        }
    }

    #[test]
    fn nan_agrees_only_with_itself() {
        let compare = |known: &[f64], found: &[f64]| extremes(DType::BF16, Target::ALL[4], known, found);
        assert_eq!(compare(&[f64::NAN, -2.0], &[f64::NAN, -2.0]), [0.0, 2.0]);
        assert_eq!(compare(&[1.0, -2.0], &[f64::NAN, -2.0]), [f64::INFINITY, 2.0]);
    }
}
