//! When the dots of a loop are waited for.

use warploom_dialect::ops::{For, LocalAlloc, MemDescTrans, TmemAlloc, WarpGroupDot};
use warploom_dialect::{Ir, Op, Opcode, Traits, Value};

use super::transport::Tile;
use crate::analysis::buffers::{Footprint, allocation_of, owner_of};
use crate::analysis::origin::{Origin, chained_dots, has_chained_wgmma};
use crate::analysis::stages::{STAGES, stages_of};
use crate::schedule::tensor_memory::Mma;

#[derive(Debug)]
pub enum Dots {
    /// These run on into the next trip, and any others end within their own. All tiles of a trip are one group.
    Independent { overlapped: Vec<WarpGroupDot> },
    /// One dot multiplies what is computed from another, as in attention. A producer makes each operand a group, which
    /// is released as soon as its dots have ended. The `late` dot runs in the next trip, under the arithmetic of that one.
    /// The `early` dots need nothing that the trip computes, and start right after its first.
    Chained { early: Vec<WarpGroupDot>, late: Option<WarpGroupDot> },
    /// Some `tcgen05` dots can run on into the next trip, so the copies start after them. They get their waits once all
    /// other buffers are known, since they need room for a second copy of some operands.
    InTensorMemory,
}

impl Dots {
    /// For a loop whose `tiles` get rings. No dot is early or late yet.
    pub fn of(ir: &Ir, for_op: For, tiles: &[Tile], stages: u32) -> Self {
        let overlapped = overlapped(ir, for_op, tiles, stages);
        match overlapped.is_empty() {
            true if has_chained_wgmma(ir, for_op) => Self::Chained { early: Vec::new(), late: None },
            true if !overlapped_in_tensor_memory(ir, for_op).is_empty() => Self::InTensorMemory,
            _ => Self::Independent { overlapped },
        }
    }

    pub fn start_none_early(&mut self) {
        if let Self::Chained { early, .. } = self {
            early.clear();
        }
    }

    pub fn run_none_late(&mut self) {
        if let Self::Chained { late, .. } = self {
            *late = None;
        }
    }
}

/// Whether a slot of one of the `tiles` replaces the buffer that `op` makes.
fn becomes_a_slot(tiles: &[Tile], op: Op) -> bool {
    tiles.iter().any(|tile| tile.direct.is_some_and(|buffer| *buffer == op))
}

/// Whether a dot's operand is in a ring of one of the `tiles`, or was filled before the loop.
pub fn is_in_place(ir: &Ir, for_op: For, tiles: &[Tile], operand: Value) -> bool {
    allocation_of(ir, operand).is_some_and(|buffer| {
        let is_constant = buffer.out(ir).ty(ir).as_memdesc(ir).is_some_and(|ty| !ty.mutable);
        is_constant && !for_op.defines_inside(ir, buffer.out(ir)) || becomes_a_slot(tiles, *buffer)
    })
}

/// About the time of a copy from L2, in multiply-adds of one byte by an SM's tensor cores.
const COPY_LATENCY: u64 = 2048 * 4096;

/// Whether `dot` decodes its first operand, and gains from doing so while its previous iteration runs. That holds a
/// slot for one more iteration, so the others must be enough to hide the copies.
fn decodes_ahead(ir: &Ir, dot: WarpGroupDot, stages: u32) -> bool {
    let a = dot.a(ir);
    let work = || a.ty(ir).bytes(ir) * u64::from(dot.out(ir).shape(ir)[1]) / u64::from(ir.num_ctas());
    a.ty(ir).is_tensor(ir)
        && work() * u64::from(stages.saturating_sub(2)) >= COPY_LATENCY
        && Origin::of(ir, *dot, a) == Origin::Decoded
}

/// The `wgmma`s that may still be running when the next trip starts. Each is in a chain that meets three rules:
///
/// 1. It takes a carried accumulator from dot to dot, and yields it again.
/// 2. Nothing else reads the accumulator, except conditionals after the last dot, which can wait for it themselves.
/// 3. The operands stay as they are for another trip.
fn overlapped(ir: &Ir, for_op: For, tiles: &[Tile], stages: u32) -> Vec<WarpGroupDot> {
    let stays = |operand: Value| is_in_place(ir, for_op, tiles, operand);
    let can_run_on = |dot: &WarpGroupDot| (stays(dot.a(ir)) || decodes_ahead(ir, *dot, stages)) && stays(dot.b(ir));
    let chains = (0..for_op.carried(ir).len()).filter_map(|index| chain_of(ir, for_op, index));
    chains.filter(|chain| chain.iter().all(can_run_on)).flatten().collect()
}

/// The dots through which the carried value at `index` goes, if it meets the first two rules.
fn chain_of(ir: &Ir, for_op: For, index: usize) -> Option<Vec<WarpGroupDot>> {
    let (body, mut value, mut chain) = (for_op.body(ir), for_op.carried(ir)[index], Vec::new());
    while value != for_op.yielded(ir)[index] {
        let dot = value.only_use(ir)?.op.view::<WarpGroupDot>(ir)?;
        if dot.block(ir) != Some(body) || dot.acc(ir) != value {
            return None;
        }
        chain.push(dot);
        value = dot.out(ir);
    }
    let is_conditional = |user: &Op| {
        user.block(ir) != Some(body) && user.ancestor_in(ir, body).is_some_and(|outer| outer.opcode(ir) == Opcode::If)
    };
    let unconditional = value.users(ir).filter(|user| !is_conditional(user));
    (unconditional.count() == 1).then_some(chain)
}

/// The dots after the loop's first that can start with it:
///
/// 1. Both operands are in buffers that only tensor cores read, and the sum always starts from a constant.
/// 2. The loop writes no memory, and so nothing in between can change those buffers.
/// 3. It has no waits of its own, which count the dots in the order as written.
pub fn early_dots(ir: &Ir, for_op: For, tiles: &[Tile]) -> Vec<WarpGroupDot> {
    let has_waits = for_op.body(ir).ops(ir).any(|op| op.opcode(ir) == Opcode::WarpGroupDotWait);
    if for_op.effects(ir).intersects(Traits::KEEPS_ALIVE) || has_waits {
        return Vec::new();
    }
    let is_read_by_threads = |operand: Value| {
        tiles.iter().any(|tile| tile.direct == allocation_of(ir, operand) && tile.is_read_by_threads(ir))
    };
    let is_ready = |operand: Value| {
        let viewed = operand.defining_op::<MemDescTrans>(ir).map_or(operand, |view| view.operand(ir, 0));
        let is_a_buffer = viewed.defining_op::<LocalAlloc>(ir).is_some();
        is_a_buffer && is_in_place(ir, for_op, tiles, operand) && !is_read_by_threads(operand)
    };
    let starts_afresh = |dot: &WarpGroupDot| {
        dot.acc(ir).constant_bits(ir).is_some() && !for_op.defines_inside(ir, dot.acc(ir)) && dot.use_acc(ir).is_none()
    };
    let later = for_op.body(ir).ops(ir).filter_map(|op| op.view::<WarpGroupDot>(ir)).skip(1);
    later.filter(|dot| is_ready(dot.a(ir)) && is_ready(dot.b(ir)) && starts_afresh(dot)).collect()
}

/// The loop's last dot, if it may run late:
///
/// 1. It multiplies something that is computed from an earlier `wgmma` by one of the `tiles`.
/// 2. Its result only goes round the loop, and comes back to it through elementwise ops alone.
/// 3. The loop has no stores, no control flow and no barriers, any of which would have to wait for it.
pub fn late_dot(ir: &Ir, for_op: For, tiles: &[Tile]) -> Option<WarpGroupDot> {
    let body = for_op.body(ir);
    let dot = body.ops(ir).filter_map(|op| op.view::<WarpGroupDot>(ir)).last()?;
    let follows_a_wgmma = body.ops(ir).any(|op| op.opcode(ir) == Opcode::WarpGroupDot && op != *dot);
    let is_chained =
        follows_a_wgmma && dot.a(ir).ty(ir).is_tensor(ir) && chained_dots(ir, for_op).any(|chained| chained == *dot);
    let reads_a_slot = allocation_of(ir, dot.b(ir)).is_some_and(|buffer| becomes_a_slot(tiles, *buffer));

    let yielded = dot.out(ir).only_use(ir).filter(|slot| slot.op == body.terminator(ir))?;
    accumulator_chain(ir, for_op.carried(ir)[yielded.index as usize], dot)?;

    let is_plain = |op: Op| {
        let is_a_tile = becomes_a_slot(tiles, op);
        let converts_a_load = op.opcode(ir) == Opcode::ConvertLayout
            && op
                .operand(ir, 0)
                .op(ir)
                .is_some_and(|it| matches!(it.opcode(ir), Opcode::Load | Opcode::DescriptorLoad));
        let has_barrier = Footprint::of(ir, op).is_some() && !is_a_tile && !converts_a_load;
        let reads_after_it = dot.is_before(ir, op) && !op.effects(ir).is_empty();
        let has_effects = op.effects(ir).intersects(Traits::KEEPS_ALIVE);
        !has_barrier && !reads_after_it && !has_effects && op.opcode(ir) != Opcode::If
    };
    let has_two_trips = for_op.trip_count(ir).is_none_or(|trips| trips > 1);
    (is_chained && reads_a_slot && has_two_trips && body.ops(ir).all(is_plain)).then_some(dot)
}

/// The ops that take `carried` to the accumulator of `dot`, if they are elementwise and nothing else uses their results.
pub fn accumulator_chain(ir: &Ir, carried: Value, dot: WarpGroupDot) -> Option<Vec<Op>> {
    let (mut value, mut chain) = (carried, Vec::new());
    loop {
        let user = value.only_use(ir)?.op;
        if user == *dot {
            return (dot.acc(ir) == value).then_some(chain);
        }
        let is_elementwise =
            user.has(ir, Traits::ELEMENTWISE) && user.results(ir).len() == 1 && user.block(ir) == dot.block(ir);
        is_elementwise.then(|| chain.push(user))?;
        value = user.result(ir);
    }
}

/// Whether the `tcgen05` dots of a loop are to run on into the next trip. That needs no ring, so any loop may qualify.
pub fn overlaps_in_tensor_memory(ir: &Ir, for_op: For, num_stages: u32) -> bool {
    stages_of(ir, for_op, num_stages) >= 2 && !overlapped_in_tensor_memory(ir, for_op).is_empty()
}

/// The `tcgen05` dots that may still be running when the next trip starts: nothing else in the loop uses their
/// accumulators, and their operands are known buffers.
pub fn overlapped_in_tensor_memory(ir: &Ir, for_op: For) -> Vec<Mma> {
    let is_known = |input: Value| {
        owner_of(ir, input).is_some_and(|owner| {
            let ty = owner.results(ir)[0].ty(ir).as_memdesc(ir);
            let is_constant = ty.is_some_and(|ty| !ty.mutable) && owner.results(ir).len() == 1;
            let has_spare_slot = owner.get(ir, STAGES).zip(ty).is_some_and(|(n, ty): (u32, _)| ty.slots(ir).0 >= n);
            is_constant && !owner.operands(ir).is_empty() || has_spare_slot
        })
    };
    let qualifies = |dot: &Mma| {
        dot.parent(ir) == Some(*for_op) && !dot.is_async(ir) && dot.always_runs(ir) && dot.inputs(ir).all(is_known)
    };
    // The hardware keeps dots into one accumulator in order only if they are of one kind.
    let kind = |dot: Mma| {
        let scales = dot.scales(ir).map(|[scales, _]| (scales.ty(ir), dot.a(ir).shape(ir)));
        (dot.a(ir).element(ir), dot.formats(ir), scales)
    };
    let stays = |own: Mma| {
        let acc = own.acc(ir);
        let mut users = acc.users(ir).filter(|user| user.ancestor_in(ir, for_op.body(ir)).is_some());
        acc.defining_op::<TmemAlloc>(ir).is_some()
            && !for_op.defines_inside(ir, acc)
            && acc.users(ir).all(|user| !user.has(ir, Traits::VIEW))
            && users.all(|user| Mma::of(ir, user).is_some_and(|dot| qualifies(&dot) && kind(dot) == kind(own)))
    };
    for_op.body(ir).ops(ir).filter_map(|op| Mma::of(ir, op)).filter(|dot| qualifies(dot) && stays(*dot)).collect()
}
