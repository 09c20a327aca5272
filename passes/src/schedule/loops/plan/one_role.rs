//! Deciding how one loop is pipelined, before it is touched.

use rustc_hash::FxHashSet;
use warploom_dialect::layout::Encoding;
use warploom_dialect::ops::{DescriptorLoad, For, Load, LocalAlloc, WarpGroupDot};
use warploom_dialect::{Diagnostic, Ir, Op, OpView, Opcode, Target, Type};

use super::{obstacles, thread_copy};
use crate::analysis::axis::AxisAnalysis;
use crate::analysis::buffers::{Footprint, allocation_of, memdesc_operands};
use crate::analysis::stages::MAX_STAGES;
use crate::schedule::loops::address_slice::Producer;
use crate::schedule::loops::expand::overlap;
use crate::schedule::memory_order::run_ahead::Writes;
use crate::schedule::tma;

#[derive(Debug)]
pub struct Plan {
    pub for_op: For,
    /// Less those whose slots the loop is too short to fill.
    pub stages: u32,
    /// Slots in each ring.
    pub slots: u32,
    /// How many iterations ahead the copies run.
    pub distance: u32,
    pub loads: Vec<Staged>,
    pub producer: Producer,
    /// The dots that are still running when the next iteration starts.
    pub overlapped: Vec<WarpGroupDot>,
}

/// A load that becomes a copy into a ring of buffers.
#[derive(Debug)]
pub struct Staged {
    pub load: Op,
    pub source: Source,
    pub encoding: Encoding,
    /// The buffer that a slot of the ring replaces.
    pub direct: Option<LocalAlloc>,
    producer: Producer,
}

#[derive(Clone, Copy, Debug)]
pub enum Source {
    /// Each thread copies runs of `width` elements.
    Pointers { load: Load, width: u32 },
    /// The copy engine fetches the block.
    Descriptor(DescriptorLoad),
}

impl Plan {
    pub fn new(
        ir: &mut Ir,
        axis: &AxisAnalysis,
        for_op: For,
        stages: u32,
        target: Target,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Option<Self> {
        let stages = stages.clamp(2, MAX_STAGES);
        let mut decline = |ir: &Ir, load: Op, why: &str| diagnostics.push(obstacles::remark(ir, load, why));

        let (mut loads, writes) = (Vec::new(), Writes::of(ir, *for_op));
        let is_load =
            |op: &Op| op.opcode(ir) == Opcode::Load || op.opcode(ir) == Opcode::DescriptorLoad && target.has_tma();
        let in_body: Vec<Op> = for_op.body(ir).ops(ir).filter(is_load).collect();
        for load in in_body {
            match Staged::new(ir, axis, for_op, &writes, load) {
                Ok(staged) => loads.push(staged),
                Err(why) if load.result(ir).ty(ir).is_tensor(ir) => decline(ir, load, why),
                Err(_) => {}
            }
        }
        // A load of indices runs early as part of the producer.
        let mut all = Producer::default();
        loads.iter().for_each(|staged| all.extend(&staged.producer));
        loads.retain(|staged| !all.contains(staged.load));

        // A slot that `wgmma` reads is busy for the whole iteration, and one that is read into registers is not.
        let wanted = if loads.iter().any(|staged| staged.direct.is_some()) { stages } else { stages - 1 };
        let trips = for_op.trip_count(ir).map_or(stages, |trips| trips.clamp(1, stages.into()) as u32);
        let (slots, distance) = (wanted.min(trips), trips.min(stages - 1));
        while bytes_needed(ir, for_op, &loads, slots) > target.shared_memory.into() {
            let Some(optional) = loads.iter().rposition(|staged| !staged.is_operand(ir)) else { break };
            decline(ir, loads.remove(optional).load, "its buffers would not fit in shared memory");
        }
        if loads.is_empty() {
            return None;
        }

        let mut producer = Producer::default();
        loads.iter().for_each(|staged| producer.extend(&staged.producer));
        let overlapped =
            overlap::find(ir, for_op, &loads.iter().filter_map(|staged| staged.direct).collect::<Vec<_>>(), stages);
        Some(Self { for_op, stages: stages - (wanted - slots), slots, distance, loads, producer, overlapped })
    }

    pub fn has_thread_copies(&self) -> bool {
        self.loads.iter().any(|staged| matches!(staged.source, Source::Pointers { .. }))
    }

    /// What the copy engine fetches for one iteration.
    pub fn bulk_bytes(&self, ir: &Ir) -> u32 {
        let fetched = self.loads.iter().filter(|staged| matches!(staged.source, Source::Descriptor(_)));
        fetched.map(|staged| tma::bytes_in_one_block(ir, staged.load.result(ir).ty(ir)) as u32).sum()
    }

    /// Whether the loop has more iterations than those whose copies start in front of it.
    pub fn refills(&self, ir: &Ir) -> bool {
        self.for_op.trip_count(ir).is_none_or(|trips| trips > self.distance.into())
    }
}

impl Staged {
    fn new(ir: &mut Ir, axis: &AxisAnalysis, for_op: For, writes: &Writes, op: Op) -> Result<Self, &'static str> {
        let loaded = op.result(ir);
        let producer = obstacles::early_producer(ir, for_op, writes, op)?;
        let (source, direct, encoding) = if let Some(load) = op.view::<Load>(ir) {
            let thread_copy::ThreadCopy { width, direct, encoding } = thread_copy::ThreadCopy::of(ir, axis, load)?;
            (Source::Pointers { load, width }, direct, Some(encoding))
        } else {
            let encoding = tma::encoding_for(ir, loaded);
            let (direct, encoding) = encoding.map(|encoding| tma::direct_buffer(ir, loaded, encoding)).unzip();
            (Source::Descriptor(DescriptorLoad::wrap(op)), direct.flatten(), encoding)
        };
        let encoding = encoding.ok_or(thread_copy::NO_LAYOUT)?;
        Ok(Self { load: op, source, encoding, direct, producer })
    }

    /// Whether it goes to a dot as it is. Giving up on such a load would silently undo what the stage count asks for.
    fn is_operand(&self, ir: &Ir) -> bool {
        let feeds_a_dot = |user: Op| user.result(ir).users(ir).any(|next| next.opcode(ir) == Opcode::Dot);
        let mut conversions = self.load.result(ir).users(ir).filter(|user| user.opcode(ir) == Opcode::ConvertLayout);
        self.direct.is_some() || conversions.any(feeds_a_dot)
    }
}

/// The rings, and at most what the rest of the body has in shared memory at once, its own or made in front of the loop.
fn bytes_needed(ir: &Ir, for_op: For, loads: &[Staged], slots: u32) -> u64 {
    let mut owners = FxHashSet::default();
    for_op.walk(ir, &mut |op| {
        let used = memdesc_operands(ir, op).filter_map(|operand| allocation_of(ir, operand));
        owners.extend(used.map(|buffer| *buffer).chain([op]));
    });
    for staged in loads {
        let conversions = staged.load.result(ir).users(ir).filter(|user| user.opcode(ir) == Opcode::ConvertLayout);
        conversions.chain(staged.direct.map(|buffer| *buffer)).for_each(|replaced| _ = owners.remove(&replaced));
    }
    let slot_bytes = |ty: Type| tma::bytes_in_one_block(ir, ty);
    let rings: u64 = loads.iter().map(|staged| slot_bytes(staged.load.result(ir).ty(ir)) * u64::from(slots)).sum();
    let others = owners.into_iter().filter_map(|op| Footprint::of(ir, op));
    rings + others.map(|footprint| footprint.bytes()).sum::<u64>()
}
