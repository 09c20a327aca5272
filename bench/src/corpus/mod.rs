//! The `corpus` suite: the corpus kernels at sizes that fill the GPU. A kernel is timed only after the last programs
//! of its grid have been compared with the interpreter's.

pub mod launches;

use std::error::Error;
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use serde::Serialize;
use warploom::{Options, Target};
use warploom_dialect::{Type, Verified};
use warploom_emulator::interp;
use warploom_harness::device::Program;
use warploom_harness::failure::{Failure, Result};
use warploom_harness::files;
use warploom_lowering::launch::Argument;
use warploom_runtime::{self as runtime, Buffer, DeviceArgument, Gpu, Timer};

use super::{Table, rotations};
use launches::{Arg, Case, POISON};

#[derive(clap::Args)]
#[group(id = "corpus-flags")]
pub struct Flags {
    /// For corpus: the folder with launches.json and ttir/
    #[arg(long, value_name = "FOLDER", default_value = "tests/corpus")]
    corpus: PathBuf,
    /// For corpus: a case to time in place of all; may be repeated
    #[arg(long, value_name = "NAME")]
    case: Vec<String>,
    /// For corpus: take NAME.ptx and NAME.json from this folder rather than compile them
    #[arg(long, value_name = "FOLDER")]
    prebuilt: Option<PathBuf>,
}

#[derive(Serialize)]
pub struct Figures {
    microseconds: f64,
    error: f64,
    registers: u32,
    local_bytes: u32,
}

impl Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { microseconds, error, registers, local_bytes } = self;
        write!(f, "{microseconds:9.1} us   error {error:.1e}, {registers} registers, {local_bytes} local bytes")
    }
}

pub(super) fn run(gpu: &Gpu, target: Target, flags: &Flags) -> Result<Table<Figures>> {
    let path = flags.corpus.join("launches.json");
    let mut cases: Vec<Case> =
        serde_json::from_str(&files::read_text(&path)?).map_err(|error| Failure::at(path.display(), error))?;
    if let Some(unknown) = flags.case.iter().find(|name| cases.iter().all(|case| case.name != **name)) {
        return Err(Failure::at(path.display(), format_args!("there is no case `{unknown}`")));
    }
    cases.retain(|case| flags.case.is_empty() || flags.case.contains(&case.name));

    files::print(format_args!("corpus: on the {} ({target})\n", gpu.name()))?;
    let (timer, mut table) = (Timer::new(gpu).map_err(Failure::new)?, Table::new(Some(gpu), target));
    for case in &cases {
        let path = flags.corpus.join("ttir").join(format!("{}.ttir", case.name));
        let figures = files::read_text(&path).and_then(|source| {
            let kernel = program(case, &source, &path, target, flags)?.load(gpu)?;
            measure(gpu, &timer, &kernel, case, &source).map_err(|error| Failure::at(path.display(), error))
        });
        table.add(None, case.name.clone(), figures)?;
    }
    Ok(table)
}

fn program(case: &Case, source: &str, path: &Path, target: Target, flags: &Flags) -> Result<Program> {
    if let Some(folder) = &flags.prebuilt {
        return Program::read(&folder.join(format!("{}.ptx", case.name)));
    }
    let options = Options::new(target).num_warps(case.warps).num_stages(case.stages).file_name(path.to_string_lossy());
    Program::compiled(&warploom::compile(source, &options).map_err(Failure::rendered)?, path.display())
}

/// One argument on the host.
struct Contents<'a> {
    arg: &'a Arg,
    element: Type,
    bytes: Vec<u8>,
}

fn measure(
    gpu: &Gpu,
    timer: &Timer<'_>,
    kernel: &runtime::Kernel<'_>,
    case: &Case,
    source: &str,
) -> Result<Figures, Box<dyn Error>> {
    let ir = warploom_dialect::parse(source, &case.name)?;
    let module = warploom_dialect::verify(&ir)?;
    let mut rng = fastrand::Rng::with_seed(0);
    let params = ir.kernel()?.body_region(&ir).entry(&ir).args(&ir).iter().map(|param| param.ty(&ir));
    let elements = params.map(|ty| ty.pointee(&ir).unwrap_or(ty));
    let fill = |(arg, element): (_, Type)| Contents { arg, element, bytes: Arg::contents(arg, &ir, element, &mut rng) };
    let mut host: Vec<Contents<'_>> = case.args.iter().zip(elements).map(fill).collect();

    let upload = |contents: &Contents<'_>| (!contents.is_scalar()).then(|| gpu.upload(&contents.bytes)).transpose();
    let input_bytes = host.iter().filter(|contents| !contents.arg.is_written()).map(|input| input.bytes.len()).sum();
    let sets = (0..rotations(input_bytes)).map(|_| host.iter().map(upload).collect());
    let sets: Vec<Vec<Option<Buffer<'_>>>> = sets.collect::<Result<_, _>>()?;
    let scalars: Vec<Vec<u8>> = host.iter().map(|contents| contents.bytes.iter().copied().take(8).collect()).collect();
    let bind = |set| {
        let pass = |(buffer, scalar): (_, _)| {
            Option::as_ref(buffer).map_or(DeviceArgument::Scalar(Vec::as_slice(scalar)), DeviceArgument::Buffer)
        };
        kernel.bind(case.grid, &Vec::as_slice(set).iter().zip(&scalars).map(pass).collect::<Vec<_>>())
    };
    let launches = sets.iter().map(bind).collect::<Result<Vec<_>, _>>()?;

    launches[0].enqueue()?;
    gpu.synchronize()?;
    let error = compare(module, case, &mut host, &sets[0])?;
    let (registers, local_bytes) = kernel.registers_and_local_bytes()?;
    Ok(Figures { microseconds: timer.median(&launches)?.as_secs_f64() * 1e6, error, registers, local_bytes })
}

impl Contents<'_> {
    fn is_scalar(&self) -> bool {
        matches!(self.arg, Arg::Scalar(_))
    }

    fn as_argument(&mut self) -> Argument<'_> {
        if self.is_scalar() { Argument::Scalar(&self.bytes) } else { Argument::Buffer(&mut self.bytes) }
    }
}

/// The relative distance between what the GPU wrote and what the interpreter writes in the last column of the grid.
fn compare(
    module: Verified<'_>,
    case: &Case,
    host: &mut [Contents<'_>],
    device: &[Option<Buffer<'_>>],
) -> Result<f64, Box<dyn Error>> {
    let [x, y, z] = case.grid;
    let mut arguments: Vec<_> = host.iter_mut().map(Contents::as_argument).collect();
    interp::run_programs(module, case.grid, (0..z).map(|z| [x - 1, y - 1, z]), &mut arguments)?;

    let mut worst: f64 = 0.0;
    for (contents, buffer) in host.iter().zip(device).filter(|(contents, _)| contents.arg.is_written()) {
        let mut found = vec![0; contents.bytes.len()];
        buffer.iter().try_for_each(|buffer| buffer.read(0, &mut found))?;
        let size = contents.element.element_bytes(&module) as usize;
        let blank = vec![if let Arg::Sum(_) = contents.arg { 0 } else { POISON }; size];
        // An integer can be -1 by right.
        let may_be_blank = blank[0] == 0 || contents.element.as_float(&module).is_none();
        if !may_be_blank && found.chunks(size).any(|element| element == blank) {
            return Err("the kernel left part of an output unwritten".into());
        }
        let pairs = contents.bytes.chunks(size).zip(found.chunks(size)).filter(|&(wanted, _)| wanted != blank);
        let (distance, norm) = pairs.fold((0.0, 0.0), |(distance, norm), (wanted, found)| {
            let [wanted, found] = [wanted, found].map(|bytes| launches::decode(&module, contents.element, bytes));
            (distance + (found - wanted).powi(2), norm + wanted.powi(2))
        });
        let error = f64::sqrt(distance / norm);
        if error.is_nan() || error > case.tolerance {
            return Err(format!("the result is off by {error:.1e}, and {:.0e} is allowed", case.tolerance).into());
        }
        worst = worst.max(error);
    }
    Ok(worst)
}
