//! How each load, store and atomic of global memory is done, and what holds it back.

use std::collections::BTreeMap;

use warploom_dialect::ops::{AsyncCopy, AtomicRmw, Load, Store, TmaLoad};
use warploom_dialect::{Ir, Op, Opcode, Traits, Value};
use warploom_passes::analysis::access;
use warploom_passes::analysis::axis::{AxisAnalysis, MAX_ACCESS_BYTES};
use warploom_passes::analysis::buffers::{Footprint, allocation_of, memdesc_operands};
use warploom_passes::analysis::stages::STAGES;
use warploom_passes::schedule::loops;
use warploom_passes::schedule::rows::load_early::is_in_overlap_version;
use warploom_passes::simplify::version_strides::is_in_aligned_version;

use super::atomics;
use super::gathers::is_gathered;
use super::layouts::Layouts;
use super::promises::{Promises, parameter_of};
use super::prose::count;
use super::report::{Access, Method, Pipelining, Remark};
use super::trace::{Site, Trace, by_site, find, is_in_producer, loop_depth};

fn is_access(opcode: Opcode) -> bool {
    use Opcode::*;
    matches!(
        opcode,
        Load | AsyncCopy | TmaLoad | LoadRuns | Store | TmaStore | StoreRuns | DescriptorLoad | DescriptorStore
    ) || opcode.is_atomic()
}

/// The loads, the stores and the atomics.
pub fn list(trace: &Trace, file: &str, layouts: &mut Layouts) -> [Vec<Access>; 3] {
    let (ir, planned) = (&trace.last, by_site(&trace.laid_out, is_access));
    let aligned = find(ir, is_access).into_iter().filter(|&op| is_in_aligned_version(ir, op));
    let reader = Reader {
        trace,
        file,
        axis: AxisAnalysis::new(ir),
        allows_ragged_vectors: access::allows_ragged_vectors(ir),
        promises: Promises::new(&trace.laid_out),
        coalesced: by_site(&trace.coalesced, |opcode| matches!(opcode, Opcode::Load | Opcode::DescriptorLoad)),
        coalesced_axis: AxisAnalysis::new(&trace.coalesced),
        in_aligned_version: aligned.map(|op| (Site::of(ir, op), op)).collect(),
    };
    let [mut loads, mut stores, mut atomics] = [(); 3].map(|()| Vec::new());
    for (site, ops) in by_site(ir, is_access) {
        let Some(planned) = planned.get(&site) else { continue };
        let list = match ops[0] {
            op if op.opcode(ir).is_atomic() => &mut atomics,
            op if op.has(ir, Traits::WRITES_GLOBAL) => &mut stores,
            _ => &mut loads,
        };
        list.push(reader.describe(site, planned, &ops, layouts));
    }
    [loads, stores, atomics]
}

struct Reader<'a> {
    trace: &'a Trace,
    file: &'a str,
    /// Of the last IR.
    axis: AxisAnalysis,
    allows_ragged_vectors: bool,
    promises: Promises<'a>,
    /// The loads of [`Trace::coalesced`].
    coalesced: BTreeMap<Site, Vec<Op>>,
    coalesced_axis: AxisAnalysis,
    /// The accesses that run where a check finds the strides aligned.
    in_aligned_version: BTreeMap<Site, Op>,
}

impl Reader<'_> {
    /// `planned` are the site's ops before scheduling, and `ops` those after.
    fn describe(&self, site: Site, planned: &[Op], ops: &[Op], layouts: &mut Layouts) -> Access {
        let (trace, ir, before) = (self.trace, &self.trace.last, &self.trace.laid_out);
        let depth = |&op: &Op| loop_depth(ir, op);
        let is_fallback = |op: &Op| matches!(op.opcode(ir), Opcode::LoadRuns | Opcode::StoreRuns);
        // The one that runs most often, rather than a prologue's copy of it.
        let op = ops.iter().copied().max_by_key(|op| (!is_fallback(op), depth(op))).unwrap_or(ops[0]);
        let method = match op.opcode(ir) {
            Opcode::AsyncCopy => Method::CpAsync,
            Opcode::TmaLoad | Opcode::TmaStore => Method::CopyEngine,
            _ => Method::Threads,
        };
        let buffer = memdesc_operands(ir, op).last().and_then(|buffer| allocation_of(ir, buffer));
        let ring = buffer.filter(|buffer| buffer.attr(ir, STAGES).is_some());
        let pipelining = match ring {
            Some(_) if is_in_producer(ir, op) => Pipelining::Producer,
            Some(_) => Pipelining::Ring,
            None if op.opcode(ir) == Opcode::Load && ops.iter().any(|other| depth(other) < depth(&op)) => {
                Pipelining::Registers
            }
            None => Pipelining::None,
        };

        let (planned, width_bytes) = (planned[0], self.width_bytes(op));
        let mut remarks = trace.remarks_on(site);
        if is_in_overlap_version(ir, op) {
            let text = "it only runs where buffers may overlap; elsewhere an earlier load or store gives its value";
            remarks.push(Remark { text: text.into(), change: None });
        } else if let (Pipelining::None, Some(loads)) = (pipelining, self.coalesced.get(&site))
            && !trace.is_scheduled_by_hand
        {
            let (stages, target) = (trace.options.num_stages, trace.options.target);
            let why = loops::why_not(&trace.coalesced, &self.coalesced_axis, loads[0], stages, target);
            remarks.extend(why.map(Remark::from));
        }
        remarks.extend(width_bytes.and_then(|bytes| self.narrowness(planned, bytes)));
        let written = trace.op(site).opcode(&trace.written);
        if matches!(written, Opcode::DescriptorLoad | Opcode::DescriptorStore) && !trace.options.uses_tma() {
            let why =
                if trace.options.target.has_tma() { "a cluster on this GPU does not use" } else { "this GPU has no" };
            remarks.push(Remark { text: format!("its descriptor becomes pointers: {why} TMA"), change: None });
        }

        let tile = tile_of(before, planned);
        Access {
            place: trace.place(site, self.file),
            operation: atomics::operation(ir, op),
            parameter: parameter_of(before, planned),
            shape: tile.shape(before).into(),
            element: tile.element(before).display(before),
            method,
            width_bytes,
            aligned_width_bytes: self.in_aligned_version.get(&site).and_then(|&op| self.width_bytes(op)),
            loop_depth: loop_depth(before, planned),
            pipelining,
            slots: ring.and_then(|ring| Footprint::of(ir, *ring)).map(|footprint| footprint.slots),
            guarded: ops.iter().any(is_fallback),
            multicast: op.view::<TmaLoad>(ir).is_some_and(|copy| copy.multicast(ir).0),
            layout: layouts.number(ir, op.operand(ir, 0)),
            remarks,
        }
    }

    fn width_bytes(&self, op: Op) -> Option<u32> {
        let ir = &self.trace.last;
        let (pointers, mask) = addresses(ir, op)?;
        let run = match (pointers.ty(ir).layout(ir), op.view::<AsyncCopy>(ir)) {
            (None, _) => 0,
            (Some(layout), None) => {
                let ragged = access::ragged_vector(ir, &self.axis, op, &layout).filter(|_| self.allows_ragged_vectors);
                ragged.unwrap_or_else(|| access::vector(ir, &self.axis, pointers, mask, &layout)).len()
            }
            (Some(layout), Some(copy)) => {
                let shared = copy.dst(ir).ty(ir).as_memdesc(ir)?.shared_layout(ir)?;
                access::copy_run(ir, &self.axis, copy, &layout, &shared).len()
            }
        };
        let bytes = pointers.element(ir).pointee(ir)?.element_bytes(ir) << run;
        Some(atomics::widest(ir, op, self.trace.options.target).map_or(bytes, |widest| bytes.min(widest)))
    }

    /// Why an access of a tensor moves only `bytes` at a time.
    fn narrowness(&self, planned: Op, bytes: u32) -> Option<Remark> {
        let (ir, axis) = (&self.trace.laid_out, self.promises.axis());
        let (pointers, mask) = addresses(ir, planned).filter(|_| bytes < MAX_ACCESS_BYTES)?;
        let (layout, facts) = (pointers.ty(ir).layout(ir)?, axis.of(pointers));
        let dim = (0..layout.space.rank()).max_by_key(|&dim| facts.contiguity(dim))?;
        let width = bytes / pointers.element(ir).pointee(ir)?.element_bytes(ir);
        let elements = count(width, "element");

        let mut change = None;
        let cause = if atomics::widest(ir, planned, self.trace.options.target) == Some(bytes) {
            "this GPU has no wider form of this atomic".into()
        } else if axis.access_width(ir, pointers, mask, dim) > width || layout.space.shape()[dim] == width {
            format!("each thread holds only {elements} in a row")
        } else if layout.registers() == 1 {
            "each thread holds only 1 element".into()
        } else {
            change = self.promises.that_widen(pointers, mask, dim);
            if facts.contiguity(dim) <= width && is_gathered(ir, axis, pointers, dim) {
                format!("the addresses come from loaded data, and may jump after {elements}")
            } else if facts.contiguity(dim) <= width {
                change.get_or_insert_with(|| "make these elements neighbours, with a stride of the constant 1".into());
                format!("the addresses are not known to be consecutive for more than {elements}")
            } else if facts.aligned_contiguity(dim) <= width {
                change.get_or_insert_with(|| "say what the offsets are multiples of, with tl.multiple_of".into());
                format!("each run of addresses is only known to be aligned to {}", count(bytes, "byte"))
            } else {
                change.get_or_insert_with(|| "say that the mask's bound is a multiple of 16, if it is".into());
                format!("the mask may change after {elements}")
            }
        };
        Some(Remark { text: format!("it is narrower than {MAX_ACCESS_BYTES} bytes: {cause}"), change })
    }
}

/// The pointers and the mask of an access that threads do.
fn addresses(ir: &Ir, op: Op) -> Option<(Value, Option<Value>)> {
    let of_load = op.view::<Load>(ir).map(|load| (load.ptr(ir), load.mask(ir)));
    let of_copy = op.view::<AsyncCopy>(ir).map(|copy| (copy.src(ir), copy.mask(ir)));
    let mask = op.view::<AtomicRmw>(ir).and_then(|atomic| atomic.mask(ir));
    let of_atomic = op.opcode(ir).is_atomic().then(|| (op.operand(ir, 0), mask));
    of_load.or(of_copy).or(of_atomic).or(op.view::<Store>(ir).map(|store| (store.ptr(ir), store.mask(ir))))
}

/// The tensor or the buffer that holds the data.
fn tile_of(ir: &Ir, op: Op) -> Value {
    match op.opcode(ir) {
        Opcode::Load | Opcode::DescriptorLoad | Opcode::AtomicLoad => op.result(ir),
        _ => memdesc_operands(ir, op).last().unwrap_or_else(|| op.operand(ir, 1)),
    }
}
