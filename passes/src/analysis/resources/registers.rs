//! The registers that tensors of data take in each thread, at the ops where they must all be there at once.
//!
//! The assembler interleaves elementwise ops, so a chain of them never holds a whole tensor of its own. The peaks are at
//! dots, and at the ops that move or reduce a whole matrix. Addresses, masks and counters are left out, since lowering
//! computes them where they are needed: each caller allows for those.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use warploom_dialect::layout::WARP_SIZE;
use warploom_dialect::ops::For;
use warploom_dialect::{Block, Ir, Op, Opcode, Type, Use, Value};

const REGISTER_BITS: u32 = 32;
/// The index of a dot's accumulator among its operands, after its two factors.
const ACCUMULATOR: u32 = 2;

pub struct Registers<'a> {
    ir: &'a Ir,
    /// Among which a tensor that has no layout yet is spread evenly.
    warps: u32,
    known: FxHashMap<Type, u32>,
}

/// What is live while one op runs. Operands that end at it are left out, since they are read in pieces.
pub struct Pressure {
    /// The tensors that outlive the op, each with its registers, from the largest.
    pub held: Vec<(Value, u32)>,
    /// Those registers, and those of the op's results.
    pub total: u32,
}

impl<'a> Registers<'a> {
    pub fn new(ir: &'a Ir, warps: u32) -> Self {
        Self { ir, warps, known: FxHashMap::default() }
    }

    /// Zero for a scalar or a buffer.
    pub fn of(&mut self, value: Value) -> u32 {
        let (ir, ty, threads) = (self.ir, value.ty(self.ir), u64::from(self.warps * WARP_SIZE));
        let Some(tensor) = ty.as_tensor(ir) else { return 0 };
        *self.known.entry(ty).or_insert_with(|| {
            let elements = ty.layout(ir).map_or(tensor.element_count() / threads, |layout| layout.registers() as u64);
            (elements * u64::from(ty.element_bits(ir))).div_ceil(REGISTER_BITS.into()) as u32
        })
    }

    pub fn at(&mut self, op: Op) -> Pressure {
        let ir = self.ir;
        let mut held: Vec<_> = live_across(ir, op).into_iter().map(|value| (value, self.of(value))).collect();
        held.sort_by_key(|&(_, registers)| Reverse(registers));
        let results: u32 = op.results(ir).iter().map(|&result| self.of(result)).sum();
        Pressure { total: results + held.iter().map(|&(_, registers)| registers).sum::<u32>(), held }
    }

    /// The most that are live while `dot` runs, or while its factors are made for it in the same trip of `for_op`.
    pub fn around_dot(&mut self, for_op: For, dot: Op) -> u32 {
        let (ir, pressure) = (self.ir, self.at(dot));
        let is_made_here = |value: &Value| for_op.defines_inside(ir, *value) && value.op(ir).is_some();
        let factors = dot.operands(ir)[..ACCUMULATOR as usize].iter().copied().filter(is_made_here);
        let own: u32 = factors.map(|factor| self.of(factor)).sum();
        // A factor was in other registers before it was converted. The tensors that outlive the dot may be, or take over, those.
        let outliving = pressure.held.iter().filter(|(value, _)| is_made_here(value));
        let reused: u32 = outliving.map(|&(_, registers)| registers).sum();
        pressure.total + own + own.saturating_sub(reused)
    }
}

pub fn is_dot(ir: &Ir, op: Op) -> bool {
    // Until it has an MMA layout, a scaled dot only stands for the ops that will decode it.
    let has_mma_layout = || op.result(ir).encoding(ir).is_some_and(|encoding| encoding.as_mma(ir).is_some());
    matches!(op.opcode(ir), Opcode::Dot | Opcode::WarpGroupDot)
        || op.opcode(ir) == Opcode::DotScaled && has_mma_layout()
}

/// Whether `op` loads, stores or reduces a whole matrix, and so ends a chain of elementwise ops.
pub fn handles_a_matrix(ir: &Ir, op: Op) -> bool {
    use Opcode::*;
    let is_matrix = |value: &Value| value.shape(ir).iter().filter(|&&size| size > 1).count() > 1;
    matches!(op.opcode(ir), Load | DescriptorLoad | Store | DescriptorStore | AtomicRmw | Reduce)
        && op.operands(ir).iter().chain(op.results(ir)).any(is_matrix)
}

/// The tensors of data that are made before `op` and used after it, or in a later trip of a loop around it.
fn live_across(ir: &Ir, op: Op) -> Vec<Value> {
    // A dot's result takes over the registers of its accumulator.
    let replaced = is_dot(ir, op).then(|| op.operand(ir, ACCUMULATOR as usize));
    let (mut live, mut inner, mut repeats) = (Vec::new(), op, false);
    while let Some((block, parent)) = inner.block(ir).zip(inner.parent(ir)) {
        // What a loop takes as an operand ends there. What its body uses is needed again in each trip.
        let comes_later = |user: Op| {
            let is_repeated = |at: Op| repeats && at == inner && user != inner;
            user.ancestor_in(ir, block).is_some_and(|at| inner.is_before(ir, at) || is_repeated(at))
        };
        let earlier = defined_before(ir, block, inner).filter(|&value| Some(value) != replaced && is_data(ir, value));
        live.extend(earlier.filter(|value| value.users(ir).any(comes_later)));
        repeats |= matches!(parent.opcode(ir), Opcode::For | Opcode::While);
        inner = parent;
    }
    live
}

fn defined_before(ir: &Ir, block: Block, op: Op) -> impl Iterator<Item = Value> {
    let earlier = block.ops(ir).take_while(move |&earlier| earlier != op);
    block.args(ir).iter().chain(earlier.flat_map(|op| op.results(ir))).copied()
}

fn is_data(ir: &Ir, value: Value) -> bool {
    let source = value.op(ir).map(|op| op.opcode(ir));
    if !value.ty(ir).is_tensor(ir) || matches!(source, Some(Opcode::Constant | Opcode::Splat | Opcode::Broadcast)) {
        return false;
    }
    let is_float = value.element(ir).as_float(ir).is_some();
    match value.encoding(ir) {
        // Integers are mostly index arithmetic, apart from the sums of dots.
        Some(encoding) => {
            let may_be_sums = matches!(source, None | Some(Opcode::For | Opcode::Dot | Opcode::WarpGroupDot));
            is_float || may_be_sums && encoding.as_mma(ir).is_some()
        }
        None => is_float && !is_only_a_factor(ir, value),
    }
}

/// Until layouts are assigned, such a tensor is taken to wait in shared memory.
fn is_only_a_factor(ir: &Ir, value: Value) -> bool {
    value.uses(ir).iter().all(|slot| match slot.op.opcode(ir) {
        Opcode::Trans => is_only_a_factor(ir, slot.op.result(ir)),
        _ => is_factor(ir, slot),
    })
}

fn is_factor(ir: &Ir, slot: &Use) -> bool {
    is_dot(ir, slot.op) && slot.index < ACCUMULATOR
}
