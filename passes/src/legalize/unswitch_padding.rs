//! Gives a loop with dots a second copy, for the launches whose descriptors pad with zero and do not round.
//!
//! Only the launch says how a descriptor from the host pads and rounds, so as pointers its loads select their fill and
//! their result by a flag. `cp.async` can do neither. The usual launch has no flag set, and takes a loop without them.

use warploom_dialect::ops::{For, If, Load, Select, Splat, Yield};
use warploom_dialect::{Builder, Ir, Op, Opcode, Type, Value, ValueMap, Values};

use crate::analysis::access::MIN_COPY_BYTES;
use crate::analysis::stages::LOOP_STAGES;

/// The position of the condition among the operands of `arith.select` and `scf.if`.
const CONDITION: usize = 0;
/// The position of the fill among the operands of a `tt.load` with a mask.
const FILL: usize = 2;

/// A load that is a plain one, filled with zeros, where all of its flags are false.
struct FlaggedLoad {
    load: Load,
    pads_otherwise: Value,
    /// The selects and conditionals that give the loaded tensor unchanged where their condition is false.
    roundings: Vec<Op>,
}

pub fn run(ir: &mut Ir) {
    let mut outermost = ir.root().find_all::<For>(ir);
    outermost.retain(|for_op| for_op.ancestors(ir).skip(1).all(|outer| outer.opcode(ir) != Opcode::For));
    for for_op in outermost {
        let is_dot = |op: &Op| matches!(op.opcode(ir), Opcode::Dot | Opcode::DotScaled);
        if !for_op.descendants(ir).iter().any(is_dot) {
            continue;
        }
        let loads = for_op.find_all::<Load>(ir).into_iter();
        let flagged: Vec<_> = loads.filter_map(|load| FlaggedLoad::of(ir, for_op, load)).collect();
        if !flagged.is_empty() {
            unswitch(ir, for_op, &flagged);
        }
    }
}

impl FlaggedLoad {
    fn of(ir: &Ir, for_op: For, load: Load) -> Option<Self> {
        let is_flag = |condition: Value| condition.ty(ir) == Type::I1 && !for_op.defines_inside(ir, condition);
        // Nothing is known of the sizes of a descriptor from the host, so each element is a copy of its own.
        let fill = load.other(ir).filter(|fill| fill.ty(ir).element_bytes(ir) >= MIN_COPY_BYTES)?;
        let choice: Select =
            fill.defining_op::<Splat>(ir).map_or(fill, |splat| splat.operand(ir, 0)).defining_op(ir)?;
        let &[pads_otherwise, _, usual_fill] = choice.operands(ir) else { return None };
        if !is_flag(pads_otherwise) || usual_fill.constant_bits(ir) != Some(0) {
            return None;
        }

        // Our own expansion rounds in a select, and Triton's in a conditional.
        let loaded = load.out(ir);
        let keeps_unchanged = |user: Op| match user.opcode(ir) {
            Opcode::Select => (user.operand(ir, 2) == loaded).then_some(user),
            Opcode::Yield => user.parent(ir).filter(|outer| outer.opcode(ir) == Opcode::If),
            _ => None,
        };
        let mut roundings: Vec<Op> = loaded.users(ir).filter_map(keeps_unchanged).collect();
        roundings.retain(|op| is_flag(op.operand(ir, CONDITION)));
        Some(Self { load, pads_otherwise, roundings })
    }
}

/// `if any flag { a copy of the loop } else { the loop, with every flag false }`.
fn unswitch(ir: &mut Ir, for_op: For, flagged: &[FlaggedLoad]) {
    let rounding_flags = flagged.iter().flat_map(|load| &load.roundings).map(|op| op.operand(ir, CONDITION));
    let flags: Values = flagged.iter().map(|load| load.pads_otherwise).chain(rounding_flags).collect();
    let types: Vec<Type> = for_op.results(ir).iter().map(|result| result.ty(ir)).collect();

    let b = &mut Builder::before(ir, *for_op);
    let never = b.int(Type::I1, 0);
    let any_flag = flags.iter().fold(never, |so_far, &flag| b.binary(Opcode::OrI, so_far, flag));
    let branch = If::build(b, &types, any_flag);
    copy_into_arm(ir, for_op, branch, 0);
    // Loads that run ahead into registers would raise the register count of the whole kernel.
    branch.find_all::<For>(ir).into_iter().for_each(|each| ir.set_attr(*each, LOOP_STAGES, 1u32));

    for FlaggedLoad { load, roundings, .. } in flagged {
        let ty = load.out(ir).ty(ir);
        let zeros = Builder::before(ir, *branch).constant(ty, 0);
        ir.set_operand(**load, FILL, zeros);
        roundings.iter().for_each(|&op| ir.set_operand(op, CONDITION, never));
    }
    copy_into_arm(ir, for_op, branch, 1);
    ir.replace_op(*for_op, &Values::from(branch.results(ir)));
}

fn copy_into_arm(ir: &mut Ir, for_op: For, branch: If, arm: usize) {
    let block = ir.append_block(branch.regions(ir)[arm]);
    let b = &mut Builder::at_end(ir, block, for_op.location(ir));
    let copy = b.clone_op(*for_op, &mut ValueMap::default());
    Yield::build(b, &Values::from(copy.results(b.ir)));
}
