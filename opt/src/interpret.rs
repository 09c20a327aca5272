//! `--interpret-each`: runs the kernel after every pass, to find the first one that changes what it computes.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;

use safetensors::Dtype;
use warploom_command::alias::{self, Alias};
use warploom_command::failure::Result;
use warploom_command::grid;
use warploom_command::tensors::{self, Tensor};
use warploom_dialect::{Diagnostic, FloatKind, Ir, Severity, number, verify};
use warploom_emulator::interp;
use warploom_lowering::launch::{Argument, Packed};
use warploom_passes::legalize::descriptor_params;
use warploom_passes::legalize::pack_programs::Packing;

use crate::session::error;

#[derive(clap::Args)]
#[command(next_help_heading = "Finding a miscompile")]
#[group(skip)]
pub struct Flags {
    /// Interpret the kernel after each pass, on the arguments in this safetensors file, and fail if its results change
    #[arg(long, value_name = "ARGS", requires = "grid")]
    interpret_each: Option<PathBuf>,
    /// Programs along each axis
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = grid::parse, requires = "interpret_each")]
    grid: Option<[u32; 3]>,
    /// Pass argument A as the buffer of argument B, or as a view that starts BYTES into it. May be repeated
    #[arg(long, value_name = "A=B[+BYTES]", requires = "interpret_each")]
    alias: Vec<Alias>,
    /// How far a pass may move a float, as a share of the largest in its buffer [default: by the buffer's type]
    #[arg(long, value_name = "SHARE", value_parser = parse_tolerance, requires = "interpret_each")]
    tolerance: Option<f64>,
}

fn parse_tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&share| share >= 0.0).ok_or("expected a number that is not negative, such as 1e-3")
}

pub struct Checker {
    arguments: Vec<Tensor>,
    grid: [u32; 3],
    tolerance: Option<f64>,
    /// The fingerprint of the module that ran last, and what it left in the arguments.
    last_module: u64,
    last_results: Vec<Tensor>,
}

impl Checker {
    pub fn new(flags: &Flags) -> Result<Option<Self>> {
        let Some((path, grid)) = flags.interpret_each.as_ref().zip(flags.grid) else { return Ok(None) };
        let mut arguments = tensors::read(path)?;
        alias::apply(&flags.alias, &mut arguments)?;
        let (last_module, last_results) = Default::default();
        Ok(Some(Self { arguments, grid, tolerance: flags.tolerance, last_module, last_results }))
    }

    /// Takes the results of the input for the right ones.
    pub fn start(&mut self, ir: &Ir) -> Result<(), Diagnostic> {
        self.last_results = self.run(ir).map_err(|fault| fault.note("the kernel fails before any pass has run"))?;
        self.last_module = fingerprint(ir);
        Ok(())
    }

    /// Compares with the results before `pass`, so that a pass is not blamed for the rounding of earlier ones.
    pub fn check(&mut self, pass: &str, ir: &Ir) -> Result<(), Diagnostic> {
        let module = fingerprint(ir);
        if module == self.last_module {
            return Ok(());
        }
        let results = self.run(ir).map_err(|fault| Diagnostic {
            notes: vec![Diagnostic { severity: Severity::Note, ..fault }],
            ..error(format!("`{pass}` changes what the kernel does: it fails after this pass, and did not before"))
        })?;
        for (position, (before, after)) in self.last_results.iter().zip(&results).enumerate() {
            if let Some(difference) = difference(before, after, self.tolerance) {
                return Err(error(format!(
                    "`{pass}` changes what the kernel does: in argument {position}, {difference}"
                )));
            }
        }
        (self.last_module, self.last_results) = (module, results);
        Ok(())
    }

    fn run(&self, ir: &Ir) -> Result<Vec<Tensor>, Diagnostic> {
        // A descriptor is passed as its parts, whether the pass that splits it has run or not.
        let mut ir = verify(ir)?.ir().clone();
        descriptor_params::run(&mut ir);
        let (mut tensors, extents) = (self.arguments.clone(), self.grid.map(u32::to_le_bytes));
        let (mut arguments, mut grid) = (tensors::arguments(&mut tensors), self.grid);
        if let Some(packing) = Packing::of(&ir) {
            arguments.extend(extents.iter().map(|extent| Argument::Scalar(extent)));
            grid = packed_grid(&packing, grid).ok_or_else(|| error("the grid is too large for a packed kernel"))?;
        }
        let options = interp::Options { step_limit: interp::STEP_LIMIT, output: &mut std::io::sink() };
        interp::run_with(verify(&ir)?, grid, &mut arguments, options)?;
        Ok(tensors)
    }
}

/// A hash of all that the interpreter reads. Most passes leave a module alone, and this tells so faster than its text.
fn fingerprint(ir: &Ir) -> u64 {
    let mut hasher = DefaultHasher::new();
    for op in ir.root().descendants(ir).into_iter().chain([ir.root()]) {
        (op.opcode(ir), op.block(ir), op.operands(ir), op.segments(ir), op.attrs(ir), op.successors(ir))
            .hash(&mut hasher);
        op.regions(ir).iter().for_each(|region| region.blocks(ir).hash(&mut hasher));
        let defined = op.results(ir).iter().chain(op.blocks(ir).flat_map(|block| block.args(ir)));
        defined.for_each(|value| (value, value.ty(ir)).hash(&mut hasher));
    }
    hasher.finish()
}

/// The thread blocks of a packed kernel, as a launcher would choose them.
fn packed_grid(packing: &Packing, grid: [u32; 3]) -> Option<[u32; 3]> {
    let (programs, axes) = (packing.programs.max(1), packing.axes.iter().map(|&axis| axis as usize).collect());
    Packed { name: String::new(), num_warps: 0, shared: 0, programs, axes, min_programs: 0 }.blocks(grid, 1)
}

/// The format of a float buffer, and the default tolerance for it. For the narrow formats, that is two units in the last
/// place of the largest number. f32 and f64 get more, since passes reorder long sums and approximate math functions.
fn float_format(dtype: Dtype) -> Option<(FloatKind, f64)> {
    Some(match dtype {
        Dtype::F8_E5M2 => (FloatKind::F8E5M2, 0.5),
        Dtype::F8_E4M3 => (FloatKind::F8E4M3FN, 0.25),
        Dtype::BF16 => (FloatKind::BF16, 1.0 / 64.0),
        Dtype::F16 => (FloatKind::F16, 1.0 / 512.0),
        Dtype::F32 => (FloatKind::F32, 1e-3),
        Dtype::F64 => (FloatKind::F64, 1e-9),
        _ => return None,
    })
}

/// Says how many elements of a buffer differ, and which is the first.
fn difference(before: &Tensor, after: &Tensor, tolerance: Option<f64>) -> Option<String> {
    if before.bytes == after.bytes {
        return None;
    }
    let size = before.dtype.bitsize().div_ceil(8);
    let [before_bits, after_bits] = [before, after].map(|tensor| {
        let bits = |element: &[u8]| element.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        tensor.bytes.chunks(size).map(bits).collect::<Vec<_>>()
    });
    let Some((kind, usual_tolerance)) = float_format(before.dtype) else {
        return describe(&before_bits, &after_bits, |old, new| old == new, |bits| format!("{bits:#x}"));
    };
    let [old, new] = [before_bits, after_bits]
        .map(|all| all.into_iter().map(|bits| number::decode(kind, bits)).collect::<Vec<f64>>());
    let largest = old.iter().filter(|number| number.is_finite()).fold(0.0, |largest, number| number.abs().max(largest));
    let allowed = tolerance.unwrap_or(usual_tolerance) * largest;
    let agree = |old: f64, new: f64| old == new || old.is_nan() && new.is_nan() || (old - new).abs() <= allowed;
    describe(&old, &new, agree, |number| format!("{number:?}"))
}

fn describe<T: Copy>(old: &[T], new: &[T], agree: impl Fn(T, T) -> bool, show: impl Fn(T) -> String) -> Option<String> {
    let mut differing = (0..old.len()).filter(|&index| !agree(old[index], new[index]));
    let first = differing.next()?;
    let (count, total, was, is) = (1 + differing.count(), old.len(), show(old[first]), show(new[first]));
    Some(format!("{count} of {total} elements differ, and the first, number {first}, was {was} and is now {is}"))
}
