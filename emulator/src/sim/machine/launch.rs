//! Binds the arguments and runs the grid, one cluster at a time.

use std::collections::VecDeque;

use warploom_lowering::launch::{Argument, Evaluation, LaunchDescription, sign_extend};

use super::cluster::{Cluster, Device, Outcome, Random};
use super::context::SHARED_BASE;
use super::global::{Global, variable_address};
use super::special::coordinates;
use super::warp::LANES;
use crate::sim::isa::encode_on_host;
use crate::sim::program::Program;
use crate::sim::{Result, SimOptions, SimReport, ensure, fault};

const MAX_SHARED_BYTES: usize = 227 << 10;
const MAX_SCRATCH_BYTES: u64 = 1 << 30;
/// Launchers do not clear scratch memory.
const SCRATCH_FILL: u8 = 0xa5;
const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];
/// Clusters that spin on global memory stay resident while later ones start, up to about what a GPU holds.
const MAX_RESIDENT: usize = 264;
/// In a raw launch, allocations come after this many places for the module's variables.
const MAX_RAW_VARIABLES: usize = 64;

pub struct Shape {
    /// In clusters.
    pub grid: [u32; 3],
    /// In blocks.
    pub cluster: [u32; 3],
    /// In threads.
    pub block: [u32; 3],
    pub dynamic_shared: u32,
}

fn volume(extents: [u32; 3]) -> u64 {
    extents.into_iter().fold(1, |volume, extent| volume.saturating_mul(extent.into()))
}

impl Shape {
    fn new(program: &Program, launch: &LaunchDescription, grid: [u32; 3]) -> Result<Self> {
        let LaunchDescription { num_warps, num_ctas, .. } = *launch;
        ensure!(matches!(num_warps, 1..=32), Launch, "a block has 1 to 32 warps, not {num_warps}");
        ensure!(matches!(num_ctas, 1..=16), Launch, "a cluster has 1 to 16 blocks, not {num_ctas}");
        let threads = num_warps * LANES as u32;
        let block = program.entry.required_threads.unwrap_or([threads, 1, 1]);
        let allowed = program.entry.max_threads.map_or(u64::MAX, volume);
        let fits = volume(block) == u64::from(threads) && allowed >= u64::from(threads);
        ensure!(fits, Launch, "the kernel's .reqntid or .maxntid does not allow a block of {threads} threads");
        let cluster = program.entry.cluster_shape.unwrap_or([num_ctas, 1, 1]);
        ensure!(
            volume(cluster) == u64::from(num_ctas),
            Launch,
            "the kernel needs clusters of {cluster:?}, not of {num_ctas}"
        );
        let fits = (0..3).all(|axis| grid[axis] <= MAX_GRID[axis] / cluster[axis]);
        ensure!(fits, Launch, "the grid {grid:?} exceeds the limit of {MAX_GRID:?} blocks");
        let shared = program.dynamic_shared - SHARED_BASE + launch.shared as usize;
        ensure!(shared <= MAX_SHARED_BYTES, Launch, "{shared} bytes of shared memory is more than any GPU has");
        Ok(Self { grid, cluster, block, dynamic_shared: launch.shared })
    }

    /// Blocks in a cluster.
    pub fn blocks(&self) -> usize {
        volume(self.cluster) as usize
    }

    /// Warps in a block.
    pub fn warps(&self) -> usize {
        volume(self.block) as usize / LANES
    }
}

/// `added` are arguments that follow the caller's.
pub fn launch(
    program: &Program,
    launch: &LaunchDescription,
    grid: [u32; 3],
    args: &mut [Argument],
    added: &[u32],
    options: &SimOptions,
) -> Result<SimReport> {
    let shape = Shape::new(program, launch, grid)?;
    let scratch_bytes = volume(grid).saturating_mul(shape.blocks() as u64 * u64::from(launch.global_scratch_size));
    ensure!(
        scratch_bytes <= MAX_SCRATCH_BYTES,
        Launch,
        "{scratch_bytes} bytes of scratch memory is too much to simulate"
    );
    let mut scratch = vec![SCRATCH_FILL; scratch_bytes as usize];
    let mut variables = initial_variables(program);
    let mut global = with_variables(program, &mut variables);
    let values = bind(program, launch, args, added, &mut scratch, &mut global)?;
    execute(program, shape, &values, global, options)
}

/// Like [`launch`], with every parameter given, and `memory` at the addresses that [`allocation_address`] names.
pub fn launch_raw(
    program: &Program,
    launch: &LaunchDescription,
    grid: [u32; 3],
    values: &[Vec<u8>],
    memory: &mut [Vec<u8>],
) -> Result<SimReport> {
    let shape = Shape::new(program, launch, grid)?;
    ensure!(program.globals.len() <= MAX_RAW_VARIABLES, Launch, "the module has too many variables");
    let mut variables = initial_variables(program);
    let mut global = with_variables(program, &mut variables);
    (program.globals.len()..MAX_RAW_VARIABLES).for_each(|_| _ = global.add(String::new(), &mut []));
    memory.iter_mut().enumerate().for_each(|(index, bytes)| _ = global.add(format!("allocation {index}"), bytes));
    execute(program, shape, values, global, &SimOptions::default())
}

pub fn allocation_address(index: usize) -> u64 {
    variable_address(MAX_RAW_VARIABLES + index)
}

/// The address of one of the module's variables.
pub fn find_variable(program: &Program, name: &str) -> Result<u64> {
    let index = program.globals.iter().position(|variable| variable.name == name);
    index.map(variable_address).ok_or_else(|| fault!(Launch, "the module has no variable `{name}`"))
}

fn initial_variables(program: &Program) -> Vec<Vec<u8>> {
    program.globals.iter().map(|variable| vec![0; variable.size]).collect()
}

fn with_variables<'a>(program: &Program, variables: &'a mut [Vec<u8>]) -> Global<'a> {
    let mut global = Global::default();
    for (variable, bytes) in program.globals.iter().zip(variables) {
        bytes[..variable.initial.len()].copy_from_slice(&variable.initial);
        global.add(format!("`{}`", variable.name), bytes);
    }
    global
}

fn execute<'a>(
    program: &'a Program,
    shape: Shape,
    values: &[Vec<u8>],
    global: Global<'a>,
    options: &'a SimOptions,
) -> Result<SimReport> {
    let mut params = vec![0; program.param_bytes];
    let declared = program.entry.params.iter().zip(&program.param_offsets);
    for (index, (value, (param, &offset))) in values.iter().zip(declared).enumerate() {
        let (has, needs) = (value.len(), param.size);
        ensure!(has == needs, Launch, "argument {index} has {has} bytes, but `{}` takes {needs}", param.name);
        params[offset..][..has].copy_from_slice(value);
    }
    let (random, report) = (Random(options.seed), SimReport::default());
    let mut device = Device { program, options, shape, params, global, random, report };
    run_grid(&mut device)?;
    Ok(device.report)
}

/// The bytes of each parameter.
fn bind<'a>(
    program: &Program,
    launch: &LaunchDescription,
    args: &'a mut [Argument],
    added: &[u32],
    scratch: &'a mut [u8],
    global: &mut Global<'a>,
) -> Result<Vec<Vec<u8>>> {
    let (declared, given) = (&program.entry.params, args.len());
    let appended = added.len() + 2 + launch.tensor_maps.len();
    let fits = declared.len() == given + appended || declared.len() == given && launch.tensor_maps.is_empty();
    let own = declared.len().saturating_sub(appended);
    ensure!(fits, Launch, "the kernel takes {own} arguments, but {given} were given");
    Argument::check_aliases(args).map_err(|error| fault!(Launch, "{error}"))?;
    let (mut values, mut aliases) = (Vec::new(), Vec::new());
    for (index, (arg, param)) in args.iter_mut().zip(declared).enumerate() {
        values.push(match arg {
            Argument::Buffer(bytes) => global.add(format!("argument {index}"), bytes).to_le_bytes().to_vec(),
            Argument::Scalar(_) if param.pointer => return Err(fault!(Launch, "argument {index} must be a buffer")),
            Argument::Scalar(bytes) => bytes.to_vec(),
            Argument::Alias { of, offset } => {
                aliases.push((index, *of, *offset));
                Vec::new()
            }
        });
    }
    // An alias may come before its buffer, so it gets its address last.
    for (index, of, offset) in aliases {
        values[index] = (sign_extend(&values[of]) + offset as i64).to_le_bytes().to_vec();
    }
    values.extend(added.iter().map(|number| number.to_le_bytes().to_vec()));

    let anchor = launch.anchor().map(|name| find_variable(program, &name)).transpose()?;
    let scratch = global.add("the global scratch memory".into(), scratch);
    let scratch = anchor.filter(|_| launch.global_scratch_size == 0).unwrap_or(scratch);
    let argument = |index: usize| values.get(index).map_or(0, |bytes| sign_extend(bytes));
    let evaluation = Evaluation::new(launch, argument);
    let maps = evaluation.tensor_maps(scratch, anchor.unwrap_or(0)).map(|resolved| {
        let (map, extents) = resolved.map_err(|error| fault!(Launch, "{error}"))?;
        Ok(extents.map_or([0; _], |extents| encode_on_host(map, &extents)).to_vec())
    });
    let maps: Vec<_> = maps.collect::<Result<_>>()?;
    let guard_bits = evaluation.guard_bits();
    drop(evaluation);
    values.extend([scratch, guard_bits].map(|word| word.to_le_bytes().to_vec()));
    values.extend(maps);
    Ok(values)
}

fn run_grid(device: &mut Device) -> Result<()> {
    let (grid, count) = (device.shape.grid, volume(device.shape.grid));
    // Backwards only if every cluster could be resident, since a kernel may wait for the clusters before it.
    let backwards = device.options.seed % 2 == 1 && count <= MAX_RESIDENT as u64;
    let mut waiting = (0..count).map(|index| coordinates(if backwards { count - 1 - index } else { index }, grid));
    let mut spinning = VecDeque::new();
    let mut fruitless_steps = 0;
    loop {
        let fresh = if spinning.len() < MAX_RESIDENT { waiting.next() } else { None };
        let Some(mut cluster) = fresh.map(|at| Cluster::new(device, at)).or_else(|| spinning.pop_front()) else {
            return Ok(());
        };
        let (changes, steps) = (device.global.changes, cluster.steps);
        match cluster.run(device)? {
            Outcome::Finished => fruitless_steps = 0,
            Outcome::Spinning => {
                fruitless_steps =
                    if device.global.changes == changes { fruitless_steps + cluster.steps - steps } else { 0 };
                if fruitless_steps > device.options.max_steps / 16 {
                    return Err(cluster.deadlock(device, "every resident block polls memory that nothing changes"));
                }
                spinning.push_back(cluster);
            }
        }
    }
}
