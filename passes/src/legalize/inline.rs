//! Inlines every call, `noinline` or not, and drops the private functions. Branches become `scf.if` on the way.

use rustc_hash::FxHashMap;
use warploom_dialect::limits::MAX_REGION_DEPTH;
use warploom_dialect::ops::{Call, Func, Visibility};
use warploom_dialect::{Builder, Diagnostic, Ir, LocKind, Location, Op, Symbol, ValueMap, Values};

use crate::analysis::axis::copy_hints;
use crate::legalize::branches;

/// Calls that each make several more can grow a small module exponentially.
const MAX_COPIED_OPS: usize = 1 << 19;

pub fn run(ir: &mut Ir) -> Result<(), Diagnostic> {
    let (public, private): (Vec<Func>, Vec<Func>) =
        ir.functions().partition(|func| func.visibility(ir) == Visibility::Public);
    let by_name: FxHashMap<Symbol, Func> = ir.functions().map(|func| (func.symbol(ir), func)).collect();
    let op_limit = ir.op_capacity() + MAX_COPIED_OPS;
    // How deep calls and regions nest below each function. Passes recurse over regions, and printing over call sites.
    let mut depths = FxHashMap::<Func, usize>::default();
    for func in callees_first(ir, &public, &by_name)? {
        // A call may stand in a loop, whose body is one block.
        branches::structure(ir, func.body_region(ir))?;
        let mut deepest = 0;
        func.walk(ir, &mut |op| deepest = deepest.max(op.ancestors(ir).count() - 2));
        for call in func.find_all::<Call>(ir) {
            let callee = by_name[&call.callee(ir).0];
            deepest = deepest.max(call.ancestors(ir).count() - 2 + depths[&callee]);
            if deepest >= MAX_REGION_DEPTH as usize {
                let message = format!("calls and regions nest more than {MAX_REGION_DEPTH} deep; flatten the calls");
                return Err(call.error(ir, message));
            }
            if ir.op_capacity() > op_limit {
                let message = format!("inlining makes more than {MAX_COPIED_OPS} ops; use a loop for repeated calls");
                return Err(call.error(ir, message));
            }
            inline(ir, call, callee);
        }
        depths.insert(func, deepest);
    }
    private.into_iter().for_each(|func| ir.erase_op(*func));
    Ok(())
}

/// The functions that `roots` reach, each after those that it calls.
fn callees_first(ir: &Ir, roots: &[Func], by_name: &FxHashMap<Symbol, Func>) -> Result<Vec<Func>, Diagnostic> {
    let mut order = Vec::new();
    // False while the function is on the path.
    let mut is_finished = FxHashMap::default();
    for &root in roots {
        if is_finished.contains_key(&root) {
            continue;
        }
        is_finished.insert(root, false);
        let mut path = vec![(root, root.find_all::<Call>(ir).into_iter())];
        while let Some((func, calls)) = path.last_mut() {
            let Some(call) = calls.next() else {
                is_finished.insert(*func, true);
                order.push(*func);
                path.pop();
                continue;
            };
            let symbol = call.callee(ir).0;
            let name = symbol.as_str(ir);
            let Some(&callee) = by_name.get(&symbol).filter(|callee| callee.entry(ir).is_some()) else {
                return Err(call.error(ir, format!("`@{name}` has no body to inline; define it in this module")));
            };
            match is_finished.get(&callee) {
                Some(true) => {}
                Some(false) => {
                    let message = format!("this call of `@{name}` is recursive, so it cannot be inlined; use a loop");
                    return Err(call.error(ir, message));
                }
                None => {
                    is_finished.insert(callee, false);
                    path.push((callee, callee.find_all::<Call>(ir).into_iter()));
                }
            }
        }
    }
    Ok(order)
}

fn inline(ir: &mut Ir, call: Call, callee: Func) {
    let body = callee.body_region(ir).entry(ir);
    let mut map = ValueMap::default();
    body.args(ir).iter().zip(call.args(ir)).for_each(|(&parameter, &arg)| map.insert(parameter, arg));
    let (ops, exit): (Vec<Op>, Op) = (body.ops(ir).collect(), body.terminator(ir));
    for &op in &ops[..ops.len() - 1] {
        let copy = Builder::before(ir, *call).clone_op(op, &mut map);
        copy.descendants(ir).into_iter().chain([copy]).for_each(|op| note_caller(ir, op, call));
    }
    let results: Values = exit.operands(ir).iter().map(|&value| map.get(value)).collect();
    // A parameter that is handed back has other users, to whom the hints were not promised.
    if let [result] = results[..]
        && !call.args(ir).contains(&result)
    {
        copy_hints(ir, *call, result);
    }
    ir.replace_op(*call, &results);
}

fn note_caller(ir: &mut Ir, op: Op, call: Call) {
    let (own, caller) = (op.location(ir), call.location(ir).loc);
    if caller != Location::UNKNOWN.loc {
        let loc = ir.intern_loc(LocKind::CallSite { callee: own.loc, caller });
        ir.set_location(op, Location { loc, ..own });
    }
}
