//! A cluster of blocks, and the scheduler that interleaves its warps and its asynchronous work.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::barriers::{ClusterBarrier, NAMED_BARRIERS, NamedBarrier};
use super::clocks::{Clocks, Stamp};
use super::context::{Context, RANK_SHIFT};
use super::global::Global;
use super::global_order::GlobalHistory;
use super::history::Access;
use super::launch::Shape;
use super::map_reads::MapRead;
use super::mbarrier::{Mbarrier, MbarrierId};
use super::registers::{Reg, Registers, Row, Version};
use super::special::Position;
use super::tensor_memory::TensorMemory;
use super::warp::{ALL_LANES, LANES, Strand, Warp, lanes};
use super::watched::Watched;
use crate::sim::program::{Action, Compute, Convergence, Flow, Instruction, Preset, Program};
use crate::sim::{Result, SimError, SimOptions, SimReport, ensure, fault};

/// The most instructions that a warp runs before another gets a turn.
const LONGEST_TURN: u64 = 2000;
/// Repeated polls of unchanged memory after which other clusters get to run.
const PATIENCE: u32 = 256;
/// Rounds of timed-out waits on unchanged mbarriers that count as a deadlock.
const MAX_TIMEOUTS: u32 = 8;
const REGISTER_FILE: u32 = 64 << 10;

/// What all clusters of a launch share.
pub struct Device<'a> {
    pub program: &'a Program<'a>,
    pub options: &'a SimOptions,
    pub shape: Shape,
    pub params: Vec<u8>,
    pub global: Global<'a>,
    pub random: Random,
    pub report: SimReport,
}

/// This seed holds back the first warp, the next seed the second, and so on.
const FIRST_STRAGGLING_SEED: u64 = 1000;

/// SplitMix64. A seed must replay the same run in every release, which generator crates do not promise.
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ mixed >> 31) % bound
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Timing {
    Early,
    Late,
}

impl Device<'_> {
    /// When the next asynchronous operation completes.
    pub fn timing(&mut self) -> Timing {
        match self.options.seed % 3 {
            0 => Timing::Late,
            2 if self.random.below(2) == 0 => Timing::Late,
            _ => Timing::Early,
        }
    }

    /// The warp of each cluster that runs only when nothing else can. Turns alone never let one fall far behind.
    fn straggler(&self) -> Option<usize> {
        self.options.seed.checked_sub(FIRST_STRAGGLING_SEED)?.try_into().ok()
    }
}

pub struct Block {
    pub id: [u32; 3],
    pub shared: Watched,
    pub barriers: [NamedBarrier; NAMED_BARRIERS],
    /// The last load or store by each warp of another block.
    pub visits: FxHashMap<usize, Access>,
    pub tensor: TensorMemory,
    /// The contents of each tensor map when the block last acquired it.
    pub acquired_maps: FxHashMap<u64, Vec<u8>>,
    /// The copies that have used each tensor map since it was last written.
    pub map_reads: FxHashMap<u64, Vec<MapRead>>,
    /// What `setmaxnreg.dec` has given back, in registers for each thread of one warp.
    pub free_registers: u32,
}

pub type Completion = Box<dyn FnOnce(&mut Context) -> Result<()>>;

/// An asynchronous operation that has yet to take effect.
pub struct Pending {
    /// The queue in which it keeps its order, if any, and its number there.
    pub order: Option<Stamp>,
    pub warp: usize,
    pub pc: usize,
    pub active: u32,
    pub complete: Completion,
}

pub struct Cluster {
    pub blocks: Vec<Block>,
    /// Those of each block in turn.
    pub warps: Vec<Warp>,
    pub warps_per_block: usize,
    pub barrier: ClusterBarrier,
    pub pending: Vec<Pending>,
    pub mbarriers: FxHashMap<MbarrierId, Mbarrier>,
    /// Whether a wait on an mbarrier gives up, as it does when nothing else can run.
    pub waits_time_out: bool,
    /// How often that has happened since an mbarrier last changed.
    pub timeouts: u32,
    /// What strong writes have released at each global address, or each generic address in shared memory.
    pub flags: FxHashMap<u64, Clocks>,
    pub global_history: GlobalHistory,
    pub steps: u64,
    /// The warp, the instruction and the address of each poll since global memory last changed.
    polled: FxHashSet<(usize, usize, u64)>,
    /// How many of those were repeats.
    polls: u32,
    /// Holds an instruction's results while its sources are borrowed.
    results: Vec<Row>,
}

pub enum Outcome {
    Finished,
    /// It seems to wait for another cluster.
    Spinning,
}

impl Cluster {
    pub fn new(device: &Device, at: [u32; 3]) -> Self {
        let (program, shape) = (device.program, &device.shape);
        let position =
            |rank: usize, thread: usize| Position { shape, cluster: at, rank: rank as u32, thread: thread as u32 };
        let block = |rank| Block {
            id: [0, 1, 2].map(|axis| position(rank, 0).block(axis)),
            shared: Watched::shared(program.dynamic_shared + shape.dynamic_shared as usize),
            barriers: Default::default(),
            visits: FxHashMap::default(),
            tensor: TensorMemory::default(),
            acquired_maps: FxHashMap::default(),
            map_reads: FxHashMap::default(),
            free_registers: 0,
        };
        let most_registers = (REGISTER_FILE / (shape.warps() * LANES) as u32).min(256) / 8 * 8;
        let register_budget =
            program.entry.max_registers.map_or(most_registers, |most| most.min(most_registers).next_multiple_of(8));
        let warp = |id| {
            let (rank, first_thread) = (id / shape.warps(), id % shape.warps() * LANES);
            let shared = |offset| [(rank << RANK_SHIFT | offset) as u64; LANES];
            let mut registers = Registers::new(&program.registers);
            for &(reg, preset) in &program.presets {
                let row = match preset {
                    Preset::Constant(value) => [value; LANES],
                    Preset::Shared(offset) => shared(offset),
                    Preset::DynamicShared => shared(program.dynamic_shared),
                    Preset::Special(special) => {
                        std::array::from_fn(|lane| special.value(&position(rank, first_thread + lane)).into())
                    }
                };
                registers.write(reg, ALL_LANES, &row);
            }
            Warp::new(id, registers, program.local_bytes, register_budget)
        };
        Self {
            blocks: (0..shape.blocks()).map(block).collect(),
            warps: (0..shape.blocks() * shape.warps()).map(warp).collect(),
            warps_per_block: shape.warps(),
            barrier: ClusterBarrier::default(),
            pending: Vec::new(),
            mbarriers: FxHashMap::default(),
            waits_time_out: false,
            timeouts: 0,
            flags: FxHashMap::default(),
            global_history: GlobalHistory::default(),
            steps: 0,
            polled: FxHashSet::default(),
            polls: 0,
            results: Vec::new(),
        }
    }

    pub fn warps_of(&self, block: usize) -> &[Warp] {
        &self.warps[block * self.warps_per_block..][..self.warps_per_block]
    }

    pub fn is_alive(&self, block: usize) -> bool {
        self.warps_of(block).iter().any(|warp| warp.live != 0)
    }

    pub fn run(&mut self, device: &mut Device) -> Result<Outcome> {
        self.polls = 0;
        while self.warps.iter().any(|warp| warp.live != 0) {
            let (changes, polls, count) = (device.global.changes, self.polls, self.warps.len());
            let first = device.random.below(count as u64) as usize;
            let mut progress = false;
            let straggler = device.straggler().filter(|&warp| warp < count);
            for warp in (first..count).chain(0..first).filter(|&warp| Some(warp) != straggler) {
                progress |= self.turn(device, warp)?;
            }
            self.waits_time_out = false;
            if !progress || self.polls > polls {
                let completed = self.complete_one(device)?;
                if let Some(warp) = straggler.filter(|_| !completed) {
                    progress |= self.turn(device, warp)?;
                }
                if !progress && !completed {
                    if self.timeouts == MAX_TIMEOUTS {
                        return Err(self.deadlock(device, "no thread can go on"));
                    }
                    self.timeouts += 1;
                    self.waits_time_out = true;
                }
            }
            if device.global.changes != changes {
                self.polled.clear();
                self.polls = 0;
            } else if self.polls > PATIENCE {
                return Ok(Outcome::Spinning);
            }
        }
        while self.complete_one(device)? {}
        Ok(Outcome::Finished)
    }

    /// Runs a warp for a while, and says whether it did anything.
    fn turn(&mut self, device: &mut Device, warp: usize) -> Result<bool> {
        self.warps[warp].strands.iter_mut().for_each(|strand| strand.stalled = false);
        let mut progress = false;
        for _ in 0..=device.random.below(LONGEST_TURN) {
            if self.warps[warp].parked_at.is_some() {
                break;
            }
            let Some(strand) = self.warps[warp].next_strand() else { break };
            let mut cx = Context { device, cluster: self, warp, pc: strand.pc, active: strand.mask };
            progress |= cx.step(strand).map_err(|error| cx.locate(error))?;
        }
        Ok(progress)
    }

    /// Completes one pending operation, if there is any.
    fn complete_one(&mut self, device: &mut Device) -> Result<bool> {
        if self.pending.is_empty() {
            return Ok(false);
        }
        let chosen = device.random.below(self.pending.len() as u64) as usize;
        let queue = |pending: &Pending| pending.order.map(|(queue, _)| queue);
        let same_queue = |other: &Pending| queue(other).is_some() && queue(other) == queue(&self.pending[chosen]);
        let oldest = self.pending.iter().position(same_queue).unwrap_or(chosen);
        self.complete(device, oldest).map(|()| true)
    }

    pub(super) fn complete(&mut self, device: &mut Device, index: usize) -> Result<()> {
        let Pending { warp, pc, active, complete, .. } = self.pending.remove(index);
        let mut cx = Context { device, cluster: self, warp, pc, active };
        complete(&mut cx).map_err(|error| cx.locate(error))
    }

    pub fn deadlock(&self, device: &Device, cause: &str) -> SimError {
        let mut places: Vec<(&Instruction, Vec<usize>)> = Vec::new();
        for warp in &self.warps {
            let strands = warp.strands.iter().map(|strand| warp.parked_at.unwrap_or(strand.pc));
            for instruction in strands.filter_map(|pc| device.program.instructions.get(pc)) {
                match places.iter_mut().find(|(known, _)| std::ptr::eq(*known, instruction)) {
                    Some((_, warps)) => warps.push(warp.id),
                    None => places.push((instruction, vec![warp.id])),
                }
            }
        }
        let describe =
            |(at, warps): &(&Instruction, _)| format!("warps {warps:?} are at `{}` on line {}", at.opcode, at.line);
        let described = places.iter().map(describe).collect::<Vec<_>>().join("; ");
        let line = places.first().map_or(0, |(instruction, _)| instruction.line);
        fault!(Deadlock, "deadlock in block {:?}: {cause}: {described}", self.blocks[0].id).at(line)
    }
}

impl Context<'_, '_> {
    /// Executes the instruction that `strand` is at and moves its lanes on. Says whether anything happened.
    fn step(&mut self, Strand { pc, mask, .. }: Strand) -> Result<bool> {
        let program = self.device.program;
        let Some(instruction) = program.instructions.get(pc) else { return self.exit().map(|()| true) };
        self.cluster.steps += 1;
        let limit = self.device.options.max_steps;
        ensure!(self.cluster.steps <= limit, StepLimit, "the kernel has not ended after {limit} warp instructions");
        if let Some(guard) = instruction.guard {
            self.check_loans(&[guard.reg], &[])?;
            self.active = self.predicate(guard, "a guard or a branch")?;
        }
        let flow = if self.active == 0 {
            Flow::Next
        } else if !self.has_converged(instruction, mask)? {
            Flow::Retry
        } else {
            self.check_loans(&instruction.reads, &instruction.writes)?;
            match &instruction.action {
                Action::Pure(compute) => self.compute(instruction, compute),
                Action::Negation { compute, overflowing } => {
                    self.check_negation(&instruction.reads, overflowing);
                    self.compute(instruction, compute)
                }
                Action::Effect(effect) => effect(self)?,
            }
        };
        let (active, warp) = (self.active, &mut self.cluster.warps[self.warp]);
        match flow {
            Flow::Next => warp.place(pc + 1, mask, false),
            Flow::Yield => warp.place(pc + 1, mask, true),
            Flow::Retry => warp.place(pc, mask, true),
            Flow::Jump(label) => {
                warp.place(pc + 1, mask & !active, false);
                warp.place(program.labels[label.0], active, false);
                warp.count_jump(pc, program.labels[label.0], active);
            }
            Flow::Placed => warp.place(pc + 1, mask & !active, false),
            Flow::Exit => {
                warp.place(pc + 1, mask & !active, false);
                self.exit()?;
            }
        }
        Ok(!matches!(flow, Flow::Retry))
    }

    /// Ends an access that may be part of a spin loop.
    pub fn poll(&mut self, addresses: &Row) -> Flow {
        let is_new = self.cluster.polled.insert((self.warp, self.pc, addresses[self.active.trailing_zeros() as usize]));
        self.cluster.polls += u32::from(!is_new);
        Flow::Yield
    }

    fn has_converged(&self, instruction: &Instruction, present: u32) -> Result<bool> {
        let live = self.warp().live;
        let needed = match instruction.convergence {
            Convergence::None => return Ok(true),
            Convergence::Warp => live,
            Convergence::Members(reg) => {
                let members = self.certain(reg, "a member mask")?;
                let outsider = lanes(self.active).find(|&lane| members[lane] >> lane & 1 == 0);
                ensure!(outsider.is_none(), Undefined, "a lane that is not in the member mask executes this");
                lanes(self.active).fold(0, |needed, lane| needed | members[lane] as u32) & live
            }
        };
        let converged = needed & !present == 0;
        let agreed = !converged || needed & !self.active == 0;
        ensure!(agreed, Undefined, "the guard differs between lanes that must execute this together");
        Ok(converged)
    }

    fn compute(&mut self, instruction: &Instruction, compute: &Compute) -> Flow {
        let (registers, results) = (&mut self.cluster.warps[self.warp].registers, &mut self.cluster.results);
        let count = instruction.writes.len();
        results.resize(results.len().max(2 * count), [0; LANES]);
        let (actual, twins) = results[..2 * count].split_at_mut(count);
        let inputs: SmallVec<[&Row; 16]> = instruction.reads.iter().map(|&reg| registers.row(reg)).collect();
        compute(&inputs, actual, self.active);
        drop(inputs);
        let in_doubt = instruction.reads.iter().any(|&reg| registers.doubtful(reg) & self.active != 0);
        if in_doubt {
            let inputs: Vec<_> = instruction.reads.iter().map(|&reg| registers.version(reg, Version::Twin)).collect();
            compute(&inputs.iter().collect::<Vec<_>>(), twins, self.active);
        }
        for (index, &reg) in instruction.writes.iter().enumerate() {
            registers.write(reg, self.active, &actual[index]);
            if in_doubt {
                registers.write_twin(reg, self.active, &twins[index]);
            }
        }
        Flow::Next
    }

    fn check_negation(&mut self, sources: &[Reg], overflowing: &[u64]) {
        let registers = &self.warp().registers;
        let overflows = |lane| sources.iter().zip(overflowing).all(|(&reg, &bits)| registers.row(reg)[lane] == bits);
        if lanes(self.active).any(overflows) {
            self.warn(|| {
                fault!(Undefined, "this negates the least integer, and ptxas may take the result to be positive")
            });
        }
    }

    fn exit(&mut self) -> Result<()> {
        self.warp_mut().live &= !self.active;
        if self.warp().live == 0 {
            let block = self.rank();
            (0..NAMED_BARRIERS).for_each(|id| self.cluster.open_barrier(block, id));
            self.cluster.open_cluster_barrier();
            if !self.cluster.is_alive(block) {
                self.check_block_exit()?;
            }
        }
        Ok(())
    }

    fn check_block_exit(&self) -> Result<()> {
        let is_storing = |warp: &&Warp| warp.has_running_bulk_store();
        let warps = self.cluster.warps_of(self.rank());
        if let Some(warp) = warps.iter().find(is_storing) {
            let message = "the block exits while this copy may still read it; wait with cp.async.bulk.wait_group";
            return Err(fault!(MissingWait, "{message}").at(warp.bulk_store_line));
        }
        let is_known = |visit: &Access| warps.iter().any(|warp| visit.time <= warp.known.get(visit.agent));
        if let Some(visit) = self.block().visits.values().find(|visit| !is_known(visit)) {
            let message = "may exit before this access to its shared memory; keep it alive with a cluster barrier";
            return Err(fault!(Race, "block {} of the cluster {message}", self.rank()).at(visit.line));
        }
        self.block().tensor.check_freed()
    }
}
