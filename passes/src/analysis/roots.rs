//! Which parameter a pointer was derived from, and so which accesses to global memory may touch the same bytes.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use warploom_dialect::ops::For;
use warploom_dialect::{Block, Ir, Op, Opcode, Traits, Value, ValueDef, Values};

/// How many values are followed before a pointer's root counts as unknown.
const MAX_FOLLOWED: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Root {
    /// On every path, an offset from this parameter of the function.
    Parameter(Value),
    /// A loaded or computed address, or one of several parameters.
    Unknown,
}

impl Root {
    pub fn of(ir: &Ir, pointer: Value) -> Self {
        let (mut seen, mut found): (SmallVec<[Value; 16]>, _) = (smallvec![pointer], None);
        for next in 0..MAX_FOLLOWED {
            let Some(&value) = seen.get(next) else { return found.map_or(Self::Unknown, Self::Parameter) };
            match sources(ir, value) {
                Some(sources) => seen.extend(sources.into_iter().filter(|s| !seen.contains(s)).collect::<Values>()),
                None if is_parameter(ir, value) && found.is_none() => found = Some(value),
                None => break,
            }
        }
        Self::Unknown
    }

    /// The root of the global memory that `op` reads or writes, if it does.
    pub fn accessed_by(ir: &Ir, op: Op) -> Option<Self> {
        let root = || match op.opcode(ir) {
            Opcode::Call => Self::Unknown,
            Opcode::LoadRuns | Opcode::StoreRuns => {
                Self::of(ir, op.regions(ir)[0].entry(ir).terminator(ir).operand(ir, 0))
            }
            _ => Self::of(ir, op.operand(ir, 0)),
        };
        op.has(ir, Traits::READS_GLOBAL | Traits::WRITES_GLOBAL).then(root)
    }

    /// Different parameters are taken not to overlap. Triton, which orders no accesses at all, promises no more.
    pub fn may_overlap(self, other: Self) -> bool {
        self == other || self == Self::Unknown || other == Self::Unknown
    }
}

fn is_parameter(ir: &Ir, value: Value) -> bool {
    let function = value.block(ir).and_then(|block| block.parent(ir)).filter(|op| op.opcode(ir) == Opcode::Func);
    value.op(ir).is_none() && function.is_some_and(|function| function.blocks(ir).next() == value.block(ir))
}

/// The pointers that `pointer` is one of, or an offset from one of.
fn sources(ir: &Ir, pointer: Value) -> Option<Values> {
    use Opcode::*;
    let (op, index, block) = definition(ir, pointer)?;
    let first = op.blocks(ir).next();
    Some(match op.opcode(ir) {
        AddPtr | Splat | Broadcast | Bitcast | ConvertLayout | MakeDescriptor => smallvec![op.operand(ir, 0)],
        Select => op.operands(ir)[1..].into(),
        If | For => passed_as(ir, pointer)?,
        While if block == first => smallvec![op.operand(ir, index), passed(ir, op.blocks(ir).last()?, index)],
        While => smallvec![passed(ir, first?, index + 1)],
        _ if op.has(ir, Traits::VIEW) => op.operands(ir).into(),
        _ => return None,
    })
}

/// The values that a conditional or a counted loop passes on as `value`.
pub fn passed_as(ir: &Ir, value: Value) -> Option<Values> {
    let (op, index, block) = definition(ir, value)?;
    match op.opcode(ir) {
        Opcode::If => Some(op.blocks(ir).map(|arm| passed(ir, arm, index)).collect()),
        Opcode::For => {
            let index = index.checked_sub(usize::from(block.is_some()))?;
            Some(smallvec![op.operand(ir, For::FIRST_INIT + index), passed(ir, op.blocks(ir).next()?, index)])
        }
        _ => None,
    }
}

/// The op that defines `value`, its number there, and its block if it is an argument.
fn definition(ir: &Ir, value: Value) -> Option<(Op, usize, Option<Block>)> {
    Some(match value.def(ir) {
        ValueDef::Result(op, index) => (op, index as usize, None),
        ValueDef::Argument(block, index) => (block.parent(ir)?, index as usize, Some(block)),
    })
}

fn passed(ir: &Ir, block: Block, index: usize) -> Value {
    block.terminator(ir).operand(ir, index)
}

/// The groups of accesses in `function` that different threads may do to the same bytes, one of them writing.
pub fn contended(ir: &Ir, function: Op) -> Vec<Vec<Op>> {
    let mut by_root = FxHashMap::<Root, Vec<Op>>::default();
    function.walk(ir, &mut |op| {
        Root::accessed_by(ir, op).into_iter().for_each(|root| by_root.entry(root).or_default().push(op))
    });
    let is_all_one = by_root.contains_key(&Root::Unknown);
    let mut groups: Vec<Vec<Op>> = by_root.into_values().collect();
    if is_all_one {
        groups = vec![groups.concat()];
    }
    groups.retain(|ops| {
        let is_plain = |op: &Op| matches!(op.opcode(ir), Opcode::Load | Opcode::Store | Opcode::AsyncCopy);
        let writes = ops.iter().any(|op| op.has(ir, Traits::WRITES_GLOBAL));
        ops.len() > 1 && writes && ops.iter().any(is_plain) && !is_private(ir, ops)
    });
    groups
}

/// Whether each thread keeps to elements of its own: all go through one fixed tensor of pointers, with no copies.
fn is_private(ir: &Ir, accesses: &[Op]) -> bool {
    let pointers = accesses[0].operand(ir, 0);
    let mut around = pointers.block(ir).and_then(|block| block.parent(ir)).into_iter().flat_map(|op| op.ancestors(ir));
    pointers.ty(ir).layout(ir).is_some_and(|layout| layout.copy_bits() == 0 && !layout.block.contains(&0))
        && accesses.iter().all(|op| op.operand(ir, 0) == pointers)
        && !around.any(|op| matches!(op.opcode(ir), Opcode::For | Opcode::While))
}
