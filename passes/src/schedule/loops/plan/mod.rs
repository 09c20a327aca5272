//! Deciding whether a kernel gets a producer, and what that fetches, before the kernel is touched.

pub mod benefit;
pub mod capacity;
pub mod legality;
pub mod obstacles;
pub mod one_role;
pub mod thread_copy;
pub mod transport;

use rustc_hash::FxHashSet;
use warploom_dialect::ops::{For, Load, LocalAlloc, Store, WarpGroupDot};
use warploom_dialect::{Block, Diagnostic, Ir, Op, Opcode, Target, Traits, Value};

use super::expand::{late, overlap, persist};
use crate::analysis::axis::AxisAnalysis;
use crate::analysis::invariants::Invariants;
use crate::analysis::origin::Origin;
use crate::analysis::roots::Root;
use crate::analysis::stages::{MAX_STAGES, may_stage, stages_of};
use crate::schedule::memory_order::run_ahead::is_ordering_update;
use crate::schedule::raise::Window;
use capacity::Capacity;
use transport::{Tile, Transport, buffer_for};

#[derive(Debug)]
pub struct Plan {
    pub feeds: Vec<Feed>,
    /// One for each channel.
    pub capacities: Vec<Capacity>,
    /// The stores through pointers that go to TMA.
    pub stores: Vec<(Store, Window)>,
    /// About how many a consumer needs.
    pub registers: u32,
    /// Whether the epilogue takes over the bytes of the rings. The producer then cannot go on to another program.
    pub frees_rings: bool,
}

/// A loop whose loads the producer does.
#[derive(Debug)]
pub struct Feed {
    pub for_op: For,
    pub stages: u32,
    /// The tiles of each trip.
    pub groups: Vec<Group>,
    /// The operands that are loaded once, before the loop, if it is the first to read them.
    pub preloaded: Vec<Group>,
    pub dots: Dots,
}

/// When a loop's dots are waited for.
#[derive(Debug)]
pub enum Dots {
    /// These run on into the next trip, and any others end within their own. All tiles of a trip are one group.
    Independent { overlapped: Vec<WarpGroupDot> },
    /// One dot multiplies what is computed from another, as in attention. Each operand is a group, and is released as
    /// soon as its dots have ended. The `late` dot runs in the next trip, under the arithmetic of that one.
    Chained { late: Option<WarpGroupDot> },
}

/// Tiles that arrive and are released together.
#[derive(Debug)]
pub struct Group {
    pub tiles: Vec<Tile>,
    /// The number of the rings and mbarriers that it goes through. Groups of successive loops share them.
    pub channel: usize,
}

/// The op that stands in the way, and how.
pub type Obstacle = (Op, &'static str);

pub struct Planner<'a> {
    ir: &'a mut Ir,
    body: Block,
    num_stages: u32,
    target: Target,
    axis: AxisAnalysis,
    invariants: Invariants,
}

impl<'a> Planner<'a> {
    pub fn new(ir: &'a mut Ir, body: Block, num_stages: u32, target: Target) -> Self {
        Self { axis: AxisAnalysis::new(ir), invariants: Invariants::of(ir, body), ir, body, num_stages, target }
    }

    /// A kernel that goes without a producer for the sake of another thread block gets the register limit that this takes.
    pub fn plan(&mut self, loops: &[For], remarks: &mut Vec<Diagnostic>) -> Result<Plan, Vec<Obstacle>> {
        let (target, mut obstacles) = (self.target, Vec::new());
        let mut feeds: Vec<Feed> = loops.iter().filter_map(|&op| self.feed(op, &mut obstacles)).collect();
        if feeds.is_empty() && obstacles.is_empty() {
            obstacles.push((*loops[0], "it has no load that a producer can do"));
        }
        if !obstacles.is_empty() {
            return Err(obstacles);
        }
        let (kernel, first) =
            (self.body.parent(self.ir).expect("a body has its kernel"), feeds[0].groups[0].tiles[0].load);
        legality::check(self.ir, kernel, &feeds)?;
        self.preload(kernel, &mut feeds);

        let ir = &*self.ir;
        let capacities = capacity::share_channels(ir, &mut feeds);
        let mut plan = Plan { feeds, capacities, stores: Vec::new(), registers: 0, frees_rings: false };
        benefit::fit_registers(ir, kernel, &mut plan, target);
        let may_persist = persist::suits(ir, self.body, plan.feeds.iter().map(|feed| feed.for_op));
        // A tensor map for one store in each program would cost more than it saves.
        let raises_stores = may_persist || !plan.has_chained_dots();
        let mut declined = Vec::new();
        for store in kernel
            .find_all::<Store>(ir)
            .into_iter()
            .filter(|store| raises_stores && store.value(ir).shape(ir).len() == 2)
        {
            match self.store_window(kernel, store) {
                Ok(window) => plan.stores.push((store, window)),
                Err(why) => declined.push(store.remark(ir, format!("this store does not use TMA: {why}"))),
            }
        }
        let shared_bytes = capacity::fit(ir, kernel, &mut plan, may_persist, target);
        if let Some(registers) = benefit::registers_for_another_block(ir, &plan, shared_bytes, target) {
            if benefit::needs_limit(ir, &plan, registers) {
                self.ir.set_attr(self.ir.root(), Ir::MAX_REGISTERS, registers);
            }
            return Err(vec![(first, "fewer thread blocks would have the registers to share a multiprocessor")]);
        }
        benefit::check(ir, &plan, shared_bytes, target).map_err(|why| vec![(first, why)])?;
        remarks.extend(declined);
        Ok(plan)
    }

    /// Once there is an obstacle, it only looks for more of them.
    fn feed(&mut self, for_op: For, obstacles: &mut Vec<Obstacle>) -> Option<Feed> {
        let is_chained = has_chained_dots(self.ir, for_op);
        let mut tiles = Vec::new();
        for op in loads_of(self.ir, for_op).collect::<Vec<_>>() {
            match self.tile(op, is_chained) {
                Ok(tile) => tiles.push(tile),
                Err(why) if needs_a_ring(self.ir, &self.axis, op) => obstacles.push((op, why)),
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
        let direct: Vec<LocalAlloc> = tiles.iter().filter_map(|tile| tile.direct).collect();
        let overlapped = overlap::find(ir, for_op, &direct, stages);
        let (groups, dots) = match is_chained && overlapped.is_empty() {
            true => (by_operand(tiles), Dots::Chained { late: late::candidate(ir, for_op, &direct) }),
            false => (vec![tiles], Dots::Independent { overlapped }),
        };
        let groups = groups.into_iter().map(|tiles| Group { tiles, channel: 0 }).collect();
        Some(Feed { for_op, stages, groups, preloaded: Vec::new(), dots })
    }

    /// TMA where the tile is affine, and else the producer's threads. Those also serve chained dots, whose programs are
    /// seldom persistent: each would have to make its own tensor maps, which a short loop never wins back.
    fn tile(&mut self, op: Op, is_chained: bool) -> Result<Tile, &'static str> {
        let (ir, axis) = (&mut *self.ir, &self.axis);
        let copyable = op.view::<Load>(ir).filter(|&load| ir.num_ctas() == 1 && may_stage(ir, axis, load));
        match copyable {
            None => Tile::by_tma(ir, axis, &self.invariants, op),
            Some(load) if is_chained => Tile::by_threads(ir, axis, load),
            Some(load) => Tile::by_tma(ir, axis, &self.invariants, op).or_else(|_| Tile::by_threads(ir, axis, load)),
        }
    }

    /// Gives the producer the operands that chained dots keep in shared memory throughout their loops.
    fn preload(&mut self, kernel: Op, feeds: &mut [Feed]) {
        let by_threads = feeds.iter().flat_map(Feed::tiles).any(Tile::is_by_threads);
        for buffer in kernel.find_all::<LocalAlloc>(self.ir) {
            let ir = &mut *self.ir;
            let Some((load, feed)) = preloadable(ir, buffer, feeds) else { continue };
            let tile = match load.view::<Load>(ir) {
                Some(load) if by_threads => Tile::by_threads(ir, &self.axis, load),
                Some(_) => continue,
                None => Tile::by_tma(ir, &self.axis, &self.invariants, load),
            };
            let is_usable =
                |tile: &Tile| tile.direct == Some(buffer) && legality::can_preload(ir, kernel, feeds, tile, by_threads);
            if let Some(tile) = tile.ok().filter(is_usable) {
                feeds[feed].preloaded.push(Group { tiles: vec![tile], channel: 0 });
            }
        }
    }

    fn store_window(&self, kernel: Op, store: Store) -> Result<Window, &'static str> {
        let (ir, root) = (&*self.ir, Root::of(self.ir, store.ptr(self.ir)));
        let window = Window::find(ir, &self.axis, &self.invariants, *store)?;
        let touches_it =
            |&op: &Op| op != *store && Root::accessed_by(ir, op).is_some_and(|other| other.may_be_same(root));
        if kernel.descendants(ir).iter().any(touches_it) {
            return Err("the kernel accesses the same memory in another place");
        }
        if kernel.descendants(ir).iter().any(|&op| is_ordering_update(ir, op)) {
            return Err("an atomic hands the kernel's stores on, and would have to wait for it");
        }
        buffer_for(ir, stored(ir, store), Some(&window))?;
        Ok(window)
    }
}

impl Feed {
    pub fn all_groups(&self) -> impl Iterator<Item = &Group> {
        self.preloaded.iter().chain(&self.groups)
    }

    pub fn tiles(&self) -> impl Iterator<Item = &Tile> {
        self.all_groups().flat_map(|group| &group.tiles)
    }

    pub fn overlapped(&self) -> &[WarpGroupDot] {
        if let Dots::Independent { overlapped } = &self.dots { overlapped } else { &[] }
    }

    pub fn late(&self) -> Option<WarpGroupDot> {
        if let Dots::Chained { late } = self.dots { late } else { None }
    }
}

impl Plan {
    pub fn tiles(&self) -> impl Iterator<Item = &Tile> {
        self.feeds.iter().flat_map(Feed::tiles)
    }

    /// Whether the producer is a whole warpgroup, whose threads copy some tiles.
    pub fn copies_by_threads(&self) -> bool {
        self.tiles().any(Tile::is_by_threads)
    }

    pub fn has_descriptors(&self) -> bool {
        self.tiles().any(|tile| matches!(tile.transport, Transport::Descriptor(_)))
    }

    pub fn is_all_late(&self) -> bool {
        self.feeds.iter().all(|feed| feed.late().is_some())
    }

    pub fn has_chained_dots(&self) -> bool {
        self.feeds.iter().any(|feed| matches!(feed.dots, Dots::Chained { .. }))
    }
}

pub fn loads_of(ir: &Ir, for_op: For) -> impl Iterator<Item = Op> {
    for_op.body(ir).ops(ir).filter(|op| matches!(op.opcode(ir), Opcode::Load | Opcode::DescriptorLoad))
}

/// Whether a `wgmma` of the loop multiplies something that is computed from another dot's result.
fn has_chained_dots(ir: &Ir, for_op: For) -> bool {
    let mut dots = for_op.body(ir).ops(ir).filter_map(|op| op.view::<WarpGroupDot>(ir));
    dots.any(|dot| Origin::of(ir, *dot, dot.a(ir)) == Origin::Product)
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
fn preloadable(ir: &Ir, buffer: LocalAlloc, feeds: &[Feed]) -> Option<(Op, usize)> {
    let loaded = buffer.src(ir).filter(|loaded| loaded.only_use(ir).is_some())?;
    let load = loaded.op(ir).filter(|op| matches!(op.opcode(ir), Opcode::Load | Opcode::DescriptorLoad))?;
    let feed_of = |user: Op| {
        let reads_it = |feed: &Feed| user.parent(ir) == Some(*feed.for_op) && feed.for_op.block(ir) == load.block(ir);
        let is_chained = |&index: &usize| matches!(feeds[index].dots, Dots::Chained { .. });
        feeds.iter().position(reads_it).filter(is_chained).filter(|_| user.opcode(ir) == Opcode::WarpGroupDot)
    };
    let first = buffer.out(ir).users(ir).map(feed_of).collect::<Option<Vec<usize>>>()?.into_iter().min()?;
    let mut between = std::iter::successors(Some(load), |op| op.next(ir)).take_while(|&op| op != *feeds[first].for_op);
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
