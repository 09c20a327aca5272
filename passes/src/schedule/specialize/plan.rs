//! Deciding whether a kernel gets a producer, and what that fetches, before the kernel is touched.

use warploom_dialect::layout::{Encoding, EncodingKind, NvmmaShared};
use warploom_dialect::ops::{DescriptorLoad, DescriptorStore, For, Load, LocalAlloc, Store, WarpGroupDot};
use warploom_dialect::{Block, Diagnostic, Ir, Op, Opcode, Target, Value};

use super::{benefit, legality};
use crate::analysis::axis::AxisAnalysis;
use crate::analysis::invariants::Invariants;
use crate::analysis::live_ranges::bytes_at_peak;
use crate::analysis::roots::Root;
use crate::analysis::stages::may_stage;
use crate::driver::dce;
use crate::schedule::memory_order::run_ahead::is_ordering_update;
use crate::schedule::pipeline_loops::{self, overlap};
use crate::schedule::raise::Window;
use crate::schedule::tma;

/// The mbarriers, the scratch space of tensor maps, and padding.
const OVERHEAD_BYTES: u64 = 1024;

#[derive(Debug)]
pub struct Plan {
    pub feeds: Vec<Feed>,
    /// The stores through pointers that go to the copy engine.
    pub stores: Vec<(Store, Window)>,
    /// About how many a consumer needs.
    pub registers: u32,
}

/// A loop whose loads the producer does.
#[derive(Debug)]
pub struct Feed {
    pub for_op: For,
    pub slots: u32,
    pub tiles: Vec<Tile>,
    pub overlapped: Vec<WarpGroupDot>,
}

#[derive(Debug)]
pub struct Tile {
    pub load: Op,
    /// `None` for a load through a descriptor.
    pub window: Option<Window>,
    /// Of a slot as the consumers see it.
    pub encoding: Encoding,
    /// The buffer that a slot replaces.
    pub direct: Option<LocalAlloc>,
}

impl Tile {
    /// The values that the producer needs in order to reach the load and do it.
    pub fn sources(&self, ir: &Ir) -> Vec<Value> {
        let inputs = self.window.as_ref().map_or_else(|| self.load.operands(ir).to_vec(), Window::scalars);
        dce::sources(ir, self.load.parent(ir).into_iter(), inputs.into_iter())
    }
}

/// The op that stands in the way, and how.
pub type Obstacle = (Op, &'static str);

pub struct Planner<'a> {
    ir: &'a mut Ir,
    body: Block,
    axis: AxisAnalysis,
    invariants: Invariants,
}

impl<'a> Planner<'a> {
    pub fn new(ir: &'a mut Ir, body: Block) -> Self {
        Self { axis: AxisAnalysis::new(ir), invariants: Invariants::of(ir, body), ir, body }
    }

    pub fn plan(
        &mut self,
        loops: &[For],
        num_stages: u32,
        target: Target,
        remarks: &mut Vec<Diagnostic>,
    ) -> Result<Plan, Vec<Obstacle>> {
        let mut obstacles = Vec::new();
        let feeds: Vec<Feed> = loops.iter().filter_map(|&op| self.feed(op, num_stages, &mut obstacles)).collect();
        if !obstacles.is_empty() {
            return Err(obstacles);
        }
        let ir = &*self.ir;
        let (kernel, first) = (self.body.parent(ir).expect("a body has its kernel"), feeds[0].tiles[0].load);
        legality::check(ir, kernel, &feeds)?;

        let registers = benefit::registers(ir, kernel, &feeds);
        let mut plan = Plan { feeds, stores: Vec::new(), registers };
        let mut declined = Vec::new();
        for store in kernel.find_all::<Store>(ir).into_iter().filter(|store| store.value(ir).shape(ir).len() == 2) {
            match self.store_window(kernel, store) {
                Ok(window) => plan.stores.push((store, window)),
                Err(why) => declined.push(store.remark(ir, format!("this store does not use the copy engine: {why}"))),
            }
        }
        benefit::check(ir, &plan, plan.bytes_needed(ir, kernel), target).map_err(|why| vec![(first, why)])?;
        remarks.extend(declined);
        Ok(plan)
    }

    /// Once there is an obstacle, it only looks for more of them.
    fn feed(&mut self, for_op: For, num_stages: u32, obstacles: &mut Vec<Obstacle>) -> Option<Feed> {
        let mut tiles = Vec::new();
        for op in loads_of(self.ir, for_op).collect::<Vec<_>>() {
            match self.fit(op) {
                Ok((window, nvmma)) if obstacles.is_empty() => tiles.push(self.tile(op, window, nvmma)),
                Err(why) if needs_a_ring(self.ir, &self.axis, op) => obstacles.push((op, why)),
                _ => {}
            }
        }
        if obstacles.is_empty() && tiles.is_empty() {
            obstacles.push((*for_op, "it has no load that the copy engine can do"));
        }
        if !obstacles.is_empty() {
            return None;
        }
        let direct: Vec<LocalAlloc> = tiles.iter().filter_map(|tile| tile.direct).collect();
        let slots = pipeline_loops::stages_of(self.ir, for_op, num_stages).min(pipeline_loops::MAX_STAGES);
        Some(Feed { for_op, slots, tiles, overlapped: overlap::find(self.ir, for_op, &direct, slots) })
    }

    /// How the copy engine would do `load`.
    fn fit(&self, load: Op) -> Result<(Option<Window>, NvmmaShared), &'static str> {
        let (ir, loaded) = (&*self.ir, load.result(self.ir));
        let window = load.view::<Load>(ir).map(|_| Window::find(ir, &self.axis, &self.invariants, load)).transpose()?;
        let nvmma = buffer_for(ir, loaded, window.as_ref())?;
        Ok((window, nvmma))
    }

    fn tile(&mut self, load: Op, window: Option<Window>, nvmma: NvmmaShared) -> Tile {
        let loaded = load.result(self.ir);
        let encoding = self.ir.intern_encoding(EncodingKind::NvmmaShared(nvmma));
        let (direct, encoding) = tma::direct_buffer(self.ir, loaded, encoding);
        Tile { load, window, encoding, direct }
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
            return Err("an atomic hands the kernel's stores on, and would not wait for it");
        }
        buffer_for(ir, stored(ir, store), Some(&window))?;
        Ok(window)
    }
}

pub fn loads_of(ir: &Ir, for_op: For) -> impl Iterator<Item = Op> {
    for_op.body(ir).ops(ir).filter(|op| matches!(op.opcode(ir), Opcode::Load | Opcode::DescriptorLoad))
}

/// The layout of the buffer through which the copy engine moves `tile`. A descriptor's tile has no window.
fn buffer_for(ir: &Ir, tile: Value, window: Option<&Window>) -> Result<NvmmaShared, &'static str> {
    let nvmma = match window.is_some_and(|window| window.is_transposed) {
        true => tma::transposed_buffer_encoding(ir, tile.ty(ir)),
        false => tma::buffer_encoding(ir, tile.ty(ir)),
    };
    nvmma.ok_or("its tile is too small")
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

impl Plan {
    pub fn tiles(&self) -> impl Iterator<Item = &Tile> {
        self.feeds.iter().flat_map(|feed| &feed.tiles)
    }

    /// At most, with the smallest buffers for stores.
    fn bytes_needed(&self, ir: &Ir, kernel: Op) -> u64 {
        let is_replaced = |op: Op| {
            let converts = |value: Value| op.opcode(ir) == Opcode::ConvertLayout && op.operand(ir, 0) == value;
            let is_only_stored = |store: Store| {
                converts(stored(ir, store)) && op.result(ir).only_use(ir).is_some_and(|slot| slot.op == *store)
            };
            self.tiles().any(|tile| tile.direct.map(|buffer| *buffer) == Some(op) || converts(tile.load.result(ir)))
                || self.stores.iter().any(|&(store, _)| is_only_stored(store))
        };
        let bytes = |load: Op| tma::bytes_in_one_block(ir, load.result(ir).ty(ir));
        let rings =
            self.feeds.iter().flat_map(|feed| feed.tiles.iter().map(|tile| bytes(tile.load) * u64::from(feed.slots)));
        let loads = kernel.find_all::<DescriptorLoad>(ir).into_iter().map(|load| *load);
        let loads = loads.filter(|&load| self.tiles().all(|tile| tile.load != load)).map(bytes);
        let stores = kernel.find_all::<DescriptorStore>(ir).into_iter().map(|op| tma::store::least_bytes_of(ir, op));
        let raised = self
            .stores
            .iter()
            .map(|(store, window)| tma::store::least_bytes(ir, stored(ir, *store), window.is_transposed));
        let barriers: u64 = self.feeds.iter().map(|feed| 16 * u64::from(feed.slots)).sum();
        rings.chain(loads).chain(stores).chain(raised).sum::<u64>()
            + bytes_at_peak(ir, is_replaced)
            + barriers
            + OVERHEAD_BYTES
    }
}
