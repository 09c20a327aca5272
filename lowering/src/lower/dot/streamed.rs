//! FMA dots that read their operands from shared memory as they go.
//!
//! Written out, a large tile is tens of kilobytes of code, more than the instruction cache holds. So the dot does its
//! operands' loads itself, in a loop over K.

use warploom_dialect::layout::{Bases, Layout, Transfer};
use warploom_dialect::ops::{Dot, LocalLoad, Trans};
use warploom_dialect::{Ir, Op, Opcode, Traits, Value};
use warploom_passes::analysis::buffers::Footprint;

use super::fma::Instruction;
use crate::lower::shared::{Buffer, Movement};
use crate::lower::{Lowerer, Result};
use crate::ptx::{Comparison, Inst, Reg, ScopeKind, Ty};

/// The multiplications in one trip of the loop. An instruction has 16 bytes.
const BODY: usize = 1024;
/// A trip takes at least one vector along K.
const VECTOR_BYTES: u32 = 16;

/// An operand in shared memory, numbered as the dot sees it.
struct Stream {
    buffer: Buffer,
    /// What one trip reads.
    layout: Layout,
    /// The index steps from trip to trip.
    trips: Bases,
}

/// The ops between a buffer and a dot that streams from it. They have no instructions of their own.
pub fn left_to_dots(ir: &Ir) -> impl Iterator<Item = Op> {
    let sources = ir.root().find_all(ir).into_iter().filter_map(|dot| sources(ir, dot));
    sources.flatten().flat_map(|(load, path)| path.into_iter().chain([*load]))
}

/// The source of each operand, if `dot` is streamed.
fn sources(ir: &Ir, dot: Dot) -> Option<[(LocalLoad, Vec<Op>); 2]> {
    let out = dot.out(ir);
    out.encoding(ir)?.as_blocked(ir).filter(|_| out.ty(ir).element_bits(ir) >= 32)?;
    Some([source(ir, dot, dot.a(ir))?, source(ir, dot, dot.b(ir))?])
}

/// The load that an operand comes from, and the ops that renumber it on its way, from the last.
fn source(ir: &Ir, dot: Dot, mut value: Value) -> Option<(LocalLoad, Vec<Op>)> {
    let mut path = Vec::new();
    let load = loop {
        let op = value.only_use(ir).and(value.op(ir)).filter(|op| op.block(ir) == dot.block(ir))?;
        match op.opcode(ir) {
            Opcode::Trans => path.push(op),
            Opcode::Reshape | Opcode::ConvertLayout if keeps_threads(ir, op) => path.push(op),
            _ => break op.view::<LocalLoad>(ir)?,
        }
        value = op.operand(ir, 0);
    };
    let mut between = std::iter::successors(Some(*load), |op| op.next(ir)).take_while(|&op| op != *dot);
    // An op with scratch space has a barrier, after which the load is taken to be done.
    let is_plain = |op: Op| op.regions(ir).is_empty() && Footprint::of(ir, op).is_none();
    between
        .all(|op| is_plain(op) && (op.own_effects(ir) - Traits::READS_LOCAL - Traits::READS_GLOBAL).is_empty())
        .then_some((load, path))
}

fn keeps_threads(ir: &Ir, op: Op) -> bool {
    let [from, to] = [op.operand(ir, 0), op.result(ir)].map(|value| value.ty(ir).layout(ir));
    from.zip(to).is_some_and(|(from, to)| from.same_threads(&to))
}

impl Lowerer<'_> {
    /// Whether `load` is left to the dot that it feeds.
    pub(in crate::lower) fn is_streamed(&self, load: LocalLoad) -> bool {
        let ir = self.ir;
        let next = |op: &Op| Some(op.results(ir).first()?.only_use(ir)?.op);
        let is_on_path = |op: &Op| matches!(op.opcode(ir), Opcode::Trans | Opcode::Reshape | Opcode::ConvertLayout);
        let dot = std::iter::successors(next(&load), next).find(|op| !is_on_path(op)).and_then(|op| op.view::<Dot>(ir));
        dot.and_then(|dot| sources(ir, dot)).is_some_and(|sources| sources.iter().any(|(own, _)| *own == load))
    }

    /// How much of K one trip takes, if `dot` is streamed.
    pub(super) fn streamed_depth(&mut self, dot: Dot) -> Option<u32> {
        let (ir, out) = (self.ir, dot.out(self.ir));
        sources(ir, dot)?;
        let depth = ((BODY / self.layout(out).registers()) as u32).max(VECTOR_BYTES * 8 / self.bits(out));
        Some(depth.min(*dot.a(ir).shape(ir).last()?))
    }

    /// Adds the product to `sums`, taking `depth` of K in each trip.
    pub(super) fn stream_dot(&mut self, dot: Dot, depth: u32, sums: &mut [Reg], instruction: &Instruction) -> Result {
        let (ir, rank) = (self.ir, dot.out(self.ir).shape(self.ir).len());
        let streams = [self.stream(dot, dot.a(ir), rank - 1, depth)?, self.stream(dot, dot.b(ir), rank - 2, depth)?];
        let (zero, trips) = (self.f.word(0), self.f.word(1 << streams[0].trips.len()));
        if streams[0].trips.is_empty() {
            self.stream_trip(dot, &streams, zero, sums, instruction);
            return Ok(());
        }
        let variables: Vec<Reg> = match self.owns_accumulator(*dot, dot.acc(ir)) {
            true => sums.to_vec(),
            false => sums.iter().map(|&sum| self.f.copy(sum)).collect(),
        };
        let (counter, head) = (self.f.copy(zero), self.f.label());
        self.f.open_scope(ScopeKind::Other);
        self.f.emit(Inst::RolledLoop(head));
        let trip = self.f.current(counter);
        sums.iter_mut().zip(&variables).for_each(|(sum, &variable)| *sum = self.f.current(variable));
        self.stream_trip(dot, &streams, trip, sums, instruction);
        let next = self.f.add_const(trip, 1);
        let again = self.f.compare(Comparison::Lt, Ty::U32, next, trips);
        self.f.place(again);
        self.f.assign(&variables, sums);
        self.f.assign(&[counter], &[next]);
        self.f.emit_if(again, Inst::Branch(head));
        self.f.close_scope();
        sums.iter_mut().zip(&variables).for_each(|(sum, &variable)| *sum = self.f.current(variable));
        Ok(())
    }

    fn stream(&mut self, dot: Dot, operand: Value, k_dim: usize, depth: u32) -> Result<Stream> {
        let ir = self.ir;
        let (load, path) = source(ir, dot, operand).expect("the dot is streamed");
        let (mut buffer, mut layout) = (self.buffer(*load, load.src(ir))?, (*self.layout(operand)).clone());
        for trans in path.iter().rev().filter_map(|op| op.view::<Trans>(ir)) {
            buffer.layout = buffer.layout.transposed(trans.src(ir).shape(ir), &trans.order(ir));
        }
        let trips: Bases = layout.space.steps(k_dim).skip(depth.ilog2() as usize).collect();
        layout.register.retain(|basis| !trips.contains(basis));
        Ok(Stream { buffer, layout, trips })
    }

    fn stream_trip(&mut self, dot: Dot, streams: &[Stream; 2], trip: Reg, sums: &mut [Reg], instruction: &Instruction) {
        let loaded = streams.each_ref().map(|Stream { buffer, layout, trips }| {
            let transfer = Transfer::plan(layout, &buffer.layout, buffer.element_bytes, false);
            let movement = Movement { layout, transfer: &transfer, bits: 8 * buffer.element_bytes, round: (0, 0) };
            let addresses = self.addresses(buffer, &layout.thread()).moved(&mut self.f, trip, trips);
            let mut regs = vec![self.thread; layout.registers()];
            self.load_at(&addresses, &movement, &mut regs);
            regs
        });
        self.multiply(dot, [0, 1].map(|side| (&loaded[side][..], &streams[side].layout)), sums, instruction);
    }
}
