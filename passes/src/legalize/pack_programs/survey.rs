//! Whether a kernel's programs may run in lockstep, which of its values differ between them, and how large one is.

use cranelift_entity::EntitySet;
use warploom_dialect::limits::MAX_RANK;
use warploom_dialect::ops::{For, Func, InlineAsm, ProgramId};
use warploom_dialect::{Dims, Ir, Op, OpView, Opcode, Traits, Use, Value};

const FUNCTION_INSTRUCTIONS: u64 = 8;

/// In assembly, special registers start with `%`, and instructions among the lanes of a warp have `.sync`.
const SIGNS_OF_THREADS: &[&str] = &["%", ".sync"];
/// Assembly has no mask, so it also runs for idle programs, on any operands. Even if it is marked as pure, it may have an
/// address, which is in brackets, or may loop or end the kernel.
const SIGNS_OF_FAULTS: &[&str] = &["[", "bra", "brx", "trap", "exit"];

/// Why programs cannot share a thread block.
pub(super) struct Obstacle {
    pub op: Op,
    pub why: String,
}

pub(super) struct Survey {
    /// The values that may differ between programs.
    pub varying: EntitySet<Value>,
    /// The axes of the grid that the kernel reads, from the lowest.
    pub axes: Dims,
    /// What one program loads and stores, if no mask is false. Loads that all programs share are left out.
    pub bytes: u64,
    /// Roughly the instructions of one program, summed over its threads.
    pub instructions: u64,
    /// The most elements of a varying value.
    pub largest_tensor: u64,
    /// Whether a reduction, a scan or a fused multiply-add may give other bits in another layout.
    pub rounds_in_some_order: bool,
}

impl Survey {
    pub fn new(ir: &Ir, kernel: Func) -> Result<Self, Obstacle> {
        if ir.num_warps().is_some() || kernel.body_region(ir).blocks(ir).len() > 1 {
            return Err(Obstacle { op: *kernel, why: "only TTIR with structured control flow is packed".into() });
        }
        let ops = kernel.descendants(ir);
        for &op in &ops {
            why_not_in_lockstep(ir, op).map_or(Ok(()), |why| Err(Obstacle { op, why }))?;
        }
        let ids: Vec<ProgramId> = ops.iter().filter_map(|op| op.view(ir)).collect();
        let axes: Dims = (0..3).filter(|&axis| ids.iter().any(|id| id.axis(ir) as u32 == axis)).collect();
        if axes.is_empty() {
            return Err(Obstacle { op: *kernel, why: "the kernel never reads its program's number".into() });
        }
        let varying = find_varying(ir, ids.iter().map(|id| id.out(ir)).collect())?;

        let mut survey =
            Self { varying, axes, bytes: 0, instructions: 0, largest_tensor: 1, rounds_in_some_order: false };
        ops.into_iter().for_each(|op| survey.count(ir, op));
        Ok(survey)
    }

    fn count(&mut self, ir: &Ir, op: Op) {
        let varies = op.results(ir).iter().any(|&result| self.varying.contains(result));
        let moved = match op.opcode(ir) {
            Opcode::Load if varies => Some(op.result(ir)),
            Opcode::Store | Opcode::AtomicRmw => Some(op.operand(ir, 1)),
            _ => None,
        };
        let trips = op.ancestors(ir).skip(1).filter_map(|outer| outer.view::<For>(ir)?.trip_count(ir));
        let runs = trips.fold(1, u64::saturating_mul);
        if let Some(value) = moved {
            let once = element_count(ir, value) * u64::from(value.ty(ir).element_bytes(ir));
            self.bytes = self.bytes.saturating_add(once.saturating_mul(runs));
        }
        if varies {
            self.instructions = self.instructions.saturating_add(instructions(ir, op).saturating_mul(runs));
        }
        if varies || moved.is_some() {
            let values = op.operands(ir).iter().chain(op.results(ir));
            self.largest_tensor = values.map(|&value| element_count(ir, value)).fold(self.largest_tensor, u64::max);
        }
        // The layout of a shared reduction may change too, with the warps.
        self.rounds_in_some_order |= combiner_around(ir, op).is_some() && rounds(ir, op);
        if matches!(op.opcode(ir), Opcode::AddF | Opcode::SubF) {
            self.rounds_in_some_order |= op.operands(ir).iter().any(|&term| self.is_shared_product(ir, term, op));
        }
    }

    /// Whether `term` is a product that packing has more additions of a thread use, or moves into the block of `sum`.
    /// `ptxas` goes by those when it fuses the two.
    fn is_shared_product(&self, ir: &Ir, term: Value, sum: Op) -> bool {
        use Opcode::*;
        let spread_from = |op: &Op| {
            let spreads = matches!(op.opcode(ir), Splat | Broadcast | ExpandDims | Reshape | Trans);
            op.operands(ir).first().filter(|_| spreads)?.op(ir)
        };
        let source = std::iter::successors(term.op(ir), spread_from).last();
        source.filter(|op| op.opcode(ir) == MulF).is_some_and(|product| {
            let is_alike = self.varying.contains(term) == self.varying.contains(sum.result(ir));
            product.result(ir) != term || !is_alike || product.block(ir) != sum.block(ir)
        })
    }
}

fn element_count(ir: &Ir, value: Value) -> u64 {
    value.shape(ir).iter().map(|&size| u64::from(size)).product()
}

/// Ops that only rearrange elements are free, and a math function is a short polynomial.
fn instructions(ir: &Ir, op: Op) -> u64 {
    let is_function = op.name(ir).starts_with("math.") || op.opcode(ir) == Opcode::ExternElementwise;
    match op.opcode(ir) {
        Opcode::Reduce | Opcode::Scan => element_count(ir, op.operand(ir, 0)),
        _ if is_function && rounds(ir, op) => FUNCTION_INSTRUCTIONS * element_count(ir, op.results(ir)[0]),
        _ if op.has(ir, Traits::ELEMENTWISE) => element_count(ir, op.results(ir)[0]),
        _ => 0,
    }
}

/// Whether `op` makes a float in another way than by picking one.
fn rounds(ir: &Ir, op: Op) -> bool {
    use Opcode::*;
    let picks = matches!(op.opcode(ir), Constant | Select | MaxNumF | MinNumF | MaximumF | MinimumF | AbsF);
    !picks && op.results(ir).iter().any(|result| result.element(ir).as_float(ir).is_some())
}

fn combiner_around(ir: &Ir, op: Op) -> Option<Op> {
    op.ancestors(ir).skip(1).find(|outer| matches!(outer.opcode(ir), Opcode::Reduce | Opcode::Scan))
}

/// What rules `op` out, whichever of its operands vary.
fn why_not_in_lockstep(ir: &Ir, op: Op) -> Option<String> {
    use Opcode::*;
    let has_odd_rank = |value: &Value| value.ty(ir).is_tensor(ir) && !(1..MAX_RANK).contains(&value.shape(ir).len());
    let has_layout = |value: &Value| value.encoding(ir).is_some();
    let why = match op.opcode(ir) {
        _ if op.results(ir).iter().any(has_layout) => "has a layout already",
        _ if op.results(ir).iter().any(has_odd_rank) => "has a result that cannot take one more dimension",
        _ if !op.own_effects(ir).is_empty() && combiner_around(ir, op).is_some() => "has an effect in a combiner",
        For if self::For::wrap(op).trip_count(ir).is_none() => "has a number of trips that is not known",
        // What a program does with the result may be to wait for another.
        AtomicRmw if !op.is_unused(ir) => "returns what other programs wrote",
        Load if op.own_effects(ir).contains(Traits::OBSERVABLE) => "is volatile",
        Load | Store if op.operand(ir, 0).ty(ir).pointee(ir).is_some_and(|tile| tile.is_tensor(ir)) => {
            "goes through a block pointer"
        }
        InlineAsm if mentions(ir, op, SIGNS_OF_THREADS) => "may depend on the thread that runs it",
        InlineAsm if mentions(ir, op, SIGNS_OF_FAULTS) => "may fault or hang for a program that would not run it",
        GridDependencyWait | LaunchDependents if op.parent(ir)?.opcode(ir) == Func => return None,
        // The driver's message has the coordinates of the thread block, which must be those of the program.
        Assert => "would not name the program in which it fails",
        For | If | Yield | Return | Load | Store | AtomicRmw => return None,
        Constant | Poison | ProgramId | NumPrograms | MakeRange => return None,
        Splat | Unsplat | ExpandDims | Broadcast | Reshape | Trans | Join | Split => return None,
        Reduce | ReduceReturn | Scan | ScanReturn | Gather | Histogram | Cat => return None,
        _ if op.has(ir, Traits::ELEMENTWISE) && op.own_effects(ir).is_empty() && op.regions(ir).is_empty() => {
            return None;
        }
        _ => "is run for one program at a time",
    };
    Some(format!("this `{}` {why}", op.name(ir)))
}

fn mentions(ir: &Ir, assembly: Op, signs: &[&str]) -> bool {
    let text = InlineAsm::wrap(assembly).text(ir).as_str(ir);
    signs.iter().any(|sign| text.contains(sign))
}

/// All that is computed from `pending`.
fn find_varying(ir: &Ir, mut pending: Vec<Value>) -> Result<EntitySet<Value>, Obstacle> {
    let mut varying = EntitySet::with_capacity(ir.value_capacity());
    while let Some(value) = pending.pop() {
        if varying.contains(value) {
            continue;
        }
        varying.insert(value);
        for &slot in value.uses(ir) {
            follow(ir, slot, &mut pending)?;
        }
    }
    Ok(varying)
}

/// Adds the values that vary because the operand in `slot` does.
fn follow(ir: &Ir, slot: Use, pending: &mut Vec<Value>) -> Result<(), Obstacle> {
    let (op, index) = (slot.op, slot.index as usize);
    let refuse = |op: Op| Err(Obstacle { op, why: format!("this `{}` differs between programs", op.name(ir)) });
    if combiner_around(ir, op).is_some() {
        return refuse(op);
    }
    let mut carry = |for_op: For, index: usize| pending.extend([for_op.carried(ir)[index], for_op.outs(ir)[index]]);
    match (op.opcode(ir), op.parent(ir)) {
        (Opcode::For, _) if index >= For::FIRST_INIT => carry(For::wrap(op), index - For::FIRST_INIT),
        (Opcode::Yield, Some(parent)) => match parent.view::<For>(ir) {
            Some(for_op) => carry(for_op, index),
            None => pending.push(parent.results(ir)[index]),
        },
        (Opcode::For | Opcode::Gather | Opcode::Histogram | Opcode::Cat | Opcode::Return, _) => return refuse(op),
        (Opcode::If, _) => {
            // Both arms will run. A load that no program reaches must not happen, so each gets a mask.
            let loads = op.descendants(ir).into_iter().filter(|inner| inner.opcode(ir) == Opcode::Load);
            pending.extend(loads.map(|load| load.result(ir)));
            pending.extend(op.results(ir));
        }
        _ => pending.extend(op.results(ir)),
    }
    Ok(())
}
