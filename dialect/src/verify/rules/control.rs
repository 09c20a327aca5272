//! Functions, loops and branches: what flows along each edge has the types of where it arrives.

use std::iter::once;

use super::{Rule, ensure, only_block, same_types, types_of};
use crate::ops::{Branch, CondBranch, Condition, For, Func, If, Module, Opcode, Return, Visibility, While, Yield};
use crate::{AttrKind, Block, Ir, Op, TypeKind, Value};

pub fn module(ir: &Ir, op: Module) -> Rule {
    ensure!(only_block(ir, op.body_region(ir), "body")?.args(ir).is_empty(), "body may have no arguments");
    check_top_level(ir, *op)
}

fn check_top_level(ir: &Ir, op: Op) -> Rule {
    ensure!(
        op.parent(ir).is_none_or(|parent| parent.opcode(ir) == Opcode::Module),
        "expects parent op 'builtin.module'"
    );
    Ok(())
}

pub fn func(ir: &Ir, op: Func) -> Rule {
    check_top_level(ir, *op)?;
    let TypeKind::Function { inputs, results } = op.signature(ir).kind(ir) else {
        return Err("attribute 'function_type' must be a function type".into());
    };
    let visibility = op.visibility_name(ir).map_or("public", |name| name.as_str(ir));
    ensure!(
        matches!(visibility, "public" | "private" | "nested"),
        "must be public, private or nested, not '{visibility}'"
    );
    for (name, list, count) in
        [("arg_attrs", op.arg_attrs(ir), inputs.len()), ("res_attrs", op.result_attrs(ir), results.len())]
    {
        let fits = list.is_none_or(|list| match list.kind(ir) {
            AttrKind::Array(all) => {
                all.len() == count && all.iter().all(|each| matches!(each.kind(ir), AttrKind::Dictionary(_)))
            }
            _ => false,
        });
        ensure!(fits, "attribute '{name}' must be a list of {count} dictionaries");
    }
    let Some(entry) = op.entry(ir) else {
        let is_private = op.visibility(ir) == Visibility::Private;
        ensure!(is_private, "symbol declaration cannot have public visibility; give it a body, or mark it `private`");
        return Ok(());
    };
    same_types(ir, ("block arguments", types_of(ir, entry.args(ir))), ("its signature", inputs.iter().copied()))
}

pub fn ret(ir: &Ir, op: Return) -> Rule {
    let func = op.parent(ir).and_then(|parent| parent.view::<Func>(ir)).ok_or("expects parent op 'tt.func'")?;
    let TypeKind::Function { results, .. } = func.signature(ir).kind(ir) else { return Ok(()) };
    same_types(ir, ("operands", types_of(ir, op.values(ir))), ("the function's results", results.iter().copied()))
}

pub fn for_loop(ir: &Ir, op: For) -> Rule {
    ensure!(op.attr(ir, "unsignedCmp").is_none(), "compares its bounds as signed; widen them instead of `unsignedCmp`");
    let args = only_block(ir, op.body_region(ir), "body")?.args(ir);
    let expected = once(op.lower(ir).ty(ir)).chain(types_of(ir, op.inits(ir)));
    same_types(ir, ("block arguments", types_of(ir, args)), ("the bounds and the initial values", expected))
}

pub fn if_else(ir: &Ir, op: If) -> Rule {
    only_block(ir, op.then_region(ir), "`then` region")?;
    if op.else_region(ir).blocks(ir).is_empty() {
        ensure!(op.outs(ir).is_empty(), "must have an else block if defining values");
    } else {
        only_block(ir, op.else_region(ir), "`else` region")?;
    }
    ensure!(op.blocks(ir).all(|block| block.args(ir).is_empty()), "regions may have no arguments");
    Ok(())
}

pub fn while_loop(ir: &Ir, op: While) -> Rule {
    let (before, after) =
        (only_block(ir, op.before(ir), "first region")?, only_block(ir, op.after(ir), "second region")?);
    let expect = |name, block: Block, other, values| {
        same_types(ir, (name, types_of(ir, block.args(ir))), (other, types_of(ir, values)))
    };
    expect("arguments in its first region", before, "the initial values", op.inits(ir))?;
    expect("arguments in its second region", after, "its results", op.outs(ir))
}

/// The loop whose first or second region `op` ends.
fn enclosing_while(ir: &Ir, op: Op, region: usize) -> Option<While> {
    let parent = op.parent(ir)?.view::<While>(ir)?;
    (op.block(ir)?.region(ir) == parent.regions(ir)[region]).then_some(parent)
}

pub fn yielded(ir: &Ir, op: Yield) -> Rule {
    let expected = match op.parent(ir) {
        Some(parent) if matches!(parent.opcode(ir), Opcode::For | Opcode::If) => parent.results(ir),
        _ => {
            let misplaced = "expects parent op 'scf.for' or 'scf.if', or the second region of 'scf.while'";
            enclosing_while(ir, *op, 1).ok_or(misplaced)?.inits(ir)
        }
    };
    same_types(ir, ("operands", types_of(ir, op.values(ir))), ("the op around it", types_of(ir, expected)))
}

pub fn condition(ir: &Ir, op: Condition) -> Rule {
    let parent = enclosing_while(ir, *op, 0).ok_or("must end the first region of an 'scf.while'")?;
    same_types(ir, ("values", types_of(ir, op.values(ir))), ("the loop's results", types_of(ir, parent.outs(ir))))
}

fn check_edge(ir: &Ir, args: &[Value], dest: Block) -> Rule {
    same_types(ir, ("arguments", types_of(ir, args)), ("the block that it branches to", types_of(ir, dest.args(ir))))
}

pub fn branch(ir: &Ir, op: Branch) -> Rule {
    check_edge(ir, op.args(ir), op.dest(ir))
}

pub fn cond_branch(ir: &Ir, op: CondBranch) -> Rule {
    check_edge(ir, op.true_args(ir), op.true_dest(ir))?;
    check_edge(ir, op.false_args(ir), op.false_dest(ir))
}

pub fn barrier(ir: &Ir, op: crate::ops::Barrier) -> Rule {
    let all = (1 << crate::ops::Barrier::SPACES.len()) - 1;
    ensure!(op.spaces(ir).is_none_or(|spaces| spaces <= all), "attribute 'addrSpace' must be from 0 to {all}");
    Ok(())
}
