//! Deciding on a schedule, without editing the kernel. [`choose`] weighs the candidates, and the planner here drafts those
//! with a producer.

mod benefit;
pub mod candidates;
pub mod capacity;
pub mod choose;
pub mod dots;
pub mod legality;
pub mod obstacles;
pub mod one_role;
mod schedule;
pub mod thread_copy;
pub mod transport;

use rustc_hash::FxHashSet;
use warploom_dialect::budget::Copies;
use warploom_dialect::ops::{For, Load, LocalAlloc, Store};
use warploom_dialect::{Block, Diagnostic, Ir, Op, Opcode, Target, Traits, Value};

use crate::analysis::axis::AxisAnalysis;
use crate::analysis::invariants::Invariants;
use crate::analysis::origin::has_chained_wgmma;
use crate::analysis::roots::Root;
use crate::analysis::stages::{MAX_STAGES, may_stage, stages_of};
use crate::schedule::memory_order::run_ahead::is_ordering_update;
use crate::schedule::raise::{self, Window};
use candidates::Obstacle;
pub use dots::Dots;
pub use schedule::{Group, PipelinedLoop, Roles, Schedule};
use transport::{Tile, buffer_for};

struct Planner<'a> {
    ir: &'a mut Ir,
    body: Block,
    num_stages: u32,
    target: Target,
    axis: &'a AxisAnalysis,
    invariants: Invariants,
    may_persist: bool,
}

impl<'a> Planner<'a> {
    fn new(ir: &'a mut Ir, axis: &'a AxisAnalysis, body: Block, num_stages: u32, target: Target) -> Self {
        Self {
            invariants: Invariants::of(ir, body),
            may_persist: legality::may_persist(ir, body),
            ir,
            axis,
            body,
            num_stages,
            target,
        }
    }

    fn kernel(&self) -> Op {
        self.body.parent(self.ir).expect("a body has its kernel")
    }

    /// The legal schedule in which a producer fetches all tiles, and each dot that may start early or run late does.
    fn draft(&mut self, candidates: &[For]) -> Result<Schedule, Vec<Obstacle>> {
        let (kernel, mut obstacles) = (self.kernel(), Vec::new());
        let mut loops: Vec<_> = candidates.iter().filter_map(|&op| self.pipelined(op, &mut obstacles)).collect();
        if loops.is_empty() && obstacles.is_empty() {
            obstacles.push((*candidates[0], "it has no load that a producer can do"));
        }
        if !obstacles.is_empty() {
            return Err(obstacles);
        }
        legality::check(self.ir, kernel, &loops)?;
        self.preload(kernel, &mut loops);
        let groups = loops.iter_mut().flat_map(|pipelined| pipelined.preloaded.iter_mut().chain(&mut pipelined.groups));
        raise::share_maps(
            groups.flat_map(|group| &mut group.tiles).filter_map(|tile| tile.transport.window_mut()).collect(),
        );
        let capacities = capacity::share_channels(self.ir, &mut loops);
        Ok(Schedule::new(Roles::Producer { takes_turns: false }, loops, capacities))
    }

    /// Settles the stores and the rings of a draft whose registers are counted, and returns its shared memory. Each
    /// store that TMA cannot do gets a remark.
    fn complete(&self, schedule: &mut Schedule, declined: &mut Vec<Diagnostic>) -> u64 {
        let (ir, kernel, target) = (&*self.ir, self.kernel(), self.target);
        // A tensor map for one store in each program would cost more than it saves.
        let raises_stores = self.may_persist || !schedule.has_chained_dots();
        for store in kernel
            .find_all::<Store>(ir)
            .into_iter()
            .filter(|store| raises_stores && store.value(ir).shape(ir).len() == 2)
        {
            match self.store_window(kernel, schedule, store) {
                Ok(window) => schedule.stores.push((store, window)),
                Err(why) => declined.push(store.remark(ir, format!("this store does not use TMA: {why}"))),
            }
        }
        let shared_bytes = capacity::fit(ir, kernel, schedule, self.may_persist, target);
        schedule.persists = self.may_persist && !schedule.frees_rings && !benefit::is_persistent_already(ir, schedule);
        shared_bytes
    }

    /// Once there is an obstacle, it only looks for more of them.
    fn pipelined(&mut self, for_op: For, obstacles: &mut Vec<Obstacle>) -> Option<PipelinedLoop> {
        let is_chained = has_chained_wgmma(self.ir, for_op);
        let mut tiles = Vec::new();
        for op in loads_of(self.ir, for_op).collect::<Vec<_>>() {
            match self.tile(op, is_chained) {
                Ok(tile) => tiles.push(tile),
                Err(why) if needs_a_ring(self.ir, self.axis, op) => obstacles.push((op, why)),
                Err(_) => {}
            }
        }
        // A load of indices is part of the producer's own work.
        let ir = &*self.ir;
        let sources: FxHashSet<Value> = tiles.iter().flat_map(|tile| tile.sources(ir)).collect();
        tiles.retain(|tile| !sources.contains(&tile.load.result(ir)));
        if tiles.is_empty() || !obstacles.is_empty() {
            return None;
        }

        let stages = stages_of(ir, for_op, self.num_stages).min(MAX_STAGES);
        let (dots, groups) = match Dots::of(ir, for_op, &tiles, stages) {
            Dots::Chained { .. } => {
                let (early, late) = (dots::early_dots(ir, for_op, &tiles), dots::late_dot(ir, for_op, &tiles));
                (Dots::Chained { early, late }, by_operand(tiles))
            }
            dots => (dots, vec![tiles]),
        };
        let groups = groups.into_iter().map(|tiles| Group { tiles, channel: 0 }).collect();
        Some(PipelinedLoop { for_op, stages, groups, preloaded: Vec::new(), dots })
    }

    /// TMA where the tile is affine, and else the producer's threads. Those also serve chained dots if the kernel cannot
    /// be persistent: each program would have to make its own tensor maps, which a short loop never wins back.
    fn tile(&mut self, op: Op, is_chained: bool) -> Result<Tile, &'static str> {
        let (ir, axis) = (&mut *self.ir, self.axis);
        let copyable = op.view::<Load>(ir).filter(|&load| ir.num_ctas() == 1 && may_stage(ir, axis, load));
        match copyable {
            None => Tile::by_tma(ir, axis, &self.invariants, op),
            Some(load) if is_chained && !self.may_persist => Tile::by_threads(ir, axis, load),
            Some(load) => Tile::by_tma(ir, axis, &self.invariants, op).or_else(|_| Tile::by_threads(ir, axis, load)),
        }
    }

    /// Gives the producer the operands that chained dots keep in shared memory throughout their loops.
    fn preload(&mut self, kernel: Op, loops: &mut [PipelinedLoop]) {
        let copies = schedule::copies_of(self.ir, loops);
        let has_threads = copies != Copies::Nothing;
        for buffer in kernel.find_all::<LocalAlloc>(self.ir) {
            let (ir, axis) = (&mut *self.ir, self.axis);
            let Some((load, pipelined)) = preloadable(ir, buffer, loops) else { continue };
            // A producer whose threads copy no other matrix would need more registers for this one.
            let prefers_tma = self.may_persist && copies != Copies::Matrices;
            let tile = match load.view::<Load>(ir) {
                Some(load) if has_threads && prefers_tma => {
                    Tile::by_tma(ir, axis, &self.invariants, *load).or_else(|_| Tile::by_threads(ir, axis, load))
                }
                Some(load) if has_threads => Tile::by_threads(ir, axis, load),
                Some(_) if !self.may_persist => continue,
                _ => Tile::by_tma(ir, axis, &self.invariants, load),
            };
            let is_usable = |tile: &Tile| {
                tile.direct == Some(buffer) && legality::can_preload(ir, kernel, loops, tile, has_threads)
            };
            if let Some(tile) = tile.ok().filter(is_usable) {
                loops[pipelined].preloaded.push(Group { tiles: vec![tile], channel: 0 });
            }
        }
    }

    fn store_window(&self, kernel: Op, schedule: &Schedule, store: Store) -> Result<Window, &'static str> {
        let (ir, root) = (&*self.ir, Root::of(self.ir, store.ptr(self.ir)));
        let window = Window::find(ir, self.axis, &self.invariants, *store)?;
        let touches_it =
            |&op: &Op| op != *store && Root::accessed_by(ir, op).is_some_and(|other| other.may_be_same(root));
        if kernel.descendants(ir).iter().any(touches_it) {
            return Err("the kernel accesses the same memory in another place");
        }
        if kernel.descendants(ir).iter().any(|&op| is_ordering_update(ir, op)) {
            return Err("an atomic hands the kernel's stores on, and would have to wait for it");
        }
        if benefit::would_hold_up_loads(ir, schedule, store) {
            return Err("its loop has loads that would wait for it on every trip");
        }
        if benefit::is_small_store(ir, store) {
            return Err("its tile is so small that threads store it in less time than a tensor map takes to make");
        }
        buffer_for(ir, stored(ir, store), Some(&window))?;
        Ok(window)
    }
}

pub fn loads_of(ir: &Ir, for_op: For) -> impl Iterator<Item = Op> {
    for_op.body(ir).ops(ir).filter(|op| matches!(op.opcode(ir), Opcode::Load | Opcode::DescriptorLoad))
}

/// A group for each tile that tensor cores read. The others, such as vectors, go with the first.
fn by_operand(tiles: Vec<Tile>) -> Vec<Vec<Tile>> {
    let (operands, others): (Vec<Tile>, Vec<Tile>) = tiles.into_iter().partition(|tile| tile.direct.is_some());
    let mut groups: Vec<Vec<Tile>> = operands.into_iter().map(|tile| vec![tile]).collect();
    match groups.first_mut() {
        Some(first) => first.extend(others),
        None => groups.push(others),
    }
    groups
}

/// The load that fills `buffer`, and the first loop to read it, if only tensor cores do, in loops of chained dots that
/// follow in its own block. No store may come before that loop, since the load is only waited for there.
fn preloadable(ir: &Ir, buffer: LocalAlloc, loops: &[PipelinedLoop]) -> Option<(Op, usize)> {
    let loaded = buffer.src(ir).filter(|loaded| loaded.only_use(ir).is_some())?;
    let load = loaded.op(ir).filter(|op| matches!(op.opcode(ir), Opcode::Load | Opcode::DescriptorLoad))?;
    let loop_of = |user: Op| {
        let reads_it = |pipelined: &PipelinedLoop| {
            user.parent(ir) == Some(*pipelined.for_op) && pipelined.for_op.block(ir) == load.block(ir)
        };
        let is_chained = |&index: &usize| matches!(loops[index].dots, Dots::Chained { .. });
        loops.iter().position(reads_it).filter(is_chained).filter(|_| user.opcode(ir) == Opcode::WarpGroupDot)
    };
    let first = buffer.out(ir).users(ir).map(loop_of).collect::<Option<Vec<usize>>>()?.into_iter().min()?;
    let mut between = std::iter::successors(Some(load), |op| op.next(ir)).take_while(|&op| op != *loops[first].for_op);
    between.all(|op| !op.effects(ir).contains(Traits::WRITES_GLOBAL)).then_some((load, first))
}

/// The value of a store as it was computed: a buffer takes any layout.
pub fn stored(ir: &Ir, store: Store) -> Value {
    let conversion = store.value(ir).op(ir).filter(|op| op.opcode(ir) == Opcode::ConvertLayout);
    conversion.map_or(store.value(ir), |op| op.operand(ir, 0))
}

/// The consumers can fetch a few scales or indices for themselves.
fn needs_a_ring(ir: &Ir, axis: &AxisAnalysis, load: Op) -> bool {
    load.view::<Load>(ir).is_none_or(|load| may_stage(ir, axis, load))
        || load.result(ir).users(ir).any(|user| user.opcode(ir) == Opcode::LocalAlloc)
}
