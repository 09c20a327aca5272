//! Which parameter a pointer was derived from, and so which accesses to global memory may touch the same bytes.

use smallvec::{SmallVec, smallvec};
use warploom_dialect::ops::{For, Func};
use warploom_dialect::{Block, Ir, Op, OpView, Opcode, Traits, Value, ValueDef, Values};

/// How many values are followed before a pointer's root counts as unknown.
const MAX_FOLLOWED: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Root {
    /// On every path, an offset from this parameter of the function.
    Parameter(Value),
    /// A loaded or computed address, or one of several parameters.
    Unknown,
}

/// The parameters of which a pointer comes from one, whichever path is taken. Or else only [`Root::Unknown`].
pub type Roots = SmallVec<[Root; 2]>;

impl Root {
    pub fn of(ir: &Ir, pointer: Value) -> Self {
        Self::only(&Self::all_of(ir, pointer))
    }

    fn all_of(ir: &Ir, pointer: Value) -> Roots {
        let (mut seen, mut found): (SmallVec<[Value; 16]>, _) = (smallvec![pointer], Roots::new());
        for next in 0..MAX_FOLLOWED {
            let Some(&value) = seen.get(next) else {
                return if found.is_empty() { smallvec![Self::Unknown] } else { found };
            };
            match sources(ir, value) {
                Some(sources) => seen.extend(sources.into_iter().filter(|s| !seen.contains(s)).collect::<Values>()),
                None if is_parameter(ir, value) => found.push(Self::Parameter(value)),
                None => break,
            }
        }
        smallvec![Self::Unknown]
    }

    fn only(roots: &[Self]) -> Self {
        if let [root] = *roots { root } else { Self::Unknown }
    }

    /// The root of the global memory that `op` reads or writes, if it does.
    pub fn accessed_by(ir: &Ir, op: Op) -> Option<Self> {
        Self::all_accessed_by(ir, op).map(|roots| Self::only(&roots))
    }

    /// Likewise, with each parameter where a conditional or a `select` chooses among several.
    pub fn all_accessed_by(ir: &Ir, op: Op) -> Option<Roots> {
        let roots = || match op.opcode(ir) {
            Opcode::Call => smallvec![Self::Unknown],
            Opcode::LoadRuns | Opcode::StoreRuns => {
                Self::all_of(ir, op.regions(ir)[0].entry(ir).terminator(ir).operand(ir, 0))
            }
            _ => Self::all_of(ir, op.operand(ir, 0)),
        };
        op.has(ir, Traits::READS_GLOBAL | Traits::WRITES_GLOBAL).then(roots)
    }

    /// Whether the two may be one parameter, or a pointer that was derived from the other.
    pub fn may_be_same(self, other: Self) -> bool {
        self == other || self == Self::Unknown || other == Self::Unknown
    }

    /// Callers pass one buffer twice, and views that overlap, so only their promise keeps two parameters apart.
    pub fn may_overlap(self, ir: &Ir, other: Self) -> bool {
        self.may_be_same(other) || !(self.promises(ir, Func::NO_ALIAS) || other.promises(ir, Func::NO_ALIAS))
    }

    /// Whether this is a parameter that has the attribute.
    pub fn promises(self, ir: &Ir, attribute: &str) -> bool {
        let Self::Parameter(parameter) = self else { return false };
        let Some((function, index, _)) = definition(ir, parameter) else { return false };
        Func::wrap(function).arg_attr(ir, index, attribute).is_some()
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
