//! The syntax that a format cannot describe: for each such op a parser and, below it, a printer.

use smallvec::SmallVec;

use super::parse::{Argument, Draft, Operand, Operands, Parsed, Parser, error};
use super::print::{Entry, Printer};
use super::releases::BARRIER_WITH_SPACES;
use crate::ops::{self, OpView, Opcode, Traits};
use crate::{Attr, AttrKind, Block, Builder, Dims, NewOp, Op, Region, Type, TypeKind, Value, Values};

/// Both start after the op's name. The printer gets only ops that have their declared parts.
#[derive(Debug)]
pub(crate) struct Custom {
    pub(super) parse: fn(&mut Parser, &mut Draft) -> Parsed<()>,
    pub(super) print: fn(&mut Printer, Op),
}

/// `module @name attributes {...} { ... }`
pub(crate) const MODULE: Custom = Custom { parse: parse_module, print: print_module };

fn parse_module(p: &mut Parser, op: &mut Draft) -> Parsed<()> {
    if p.at("@") {
        let name = p.symbol_name()?;
        op.set_attr(&mut p.ir, "sym_name", name);
    }
    op.new.attrs.extend(p.keyword_dictionary()?);
    let body = p.region(Opcode::Module, &[])?;
    if body.blocks(&p.ir).is_empty() {
        p.ir.append_block(body);
    }
    op.new.regions.push(body);
    Ok(())
}

fn print_module(p: &mut Printer, op: Op) {
    let module = ops::Module::wrap(op);
    if let Some(name) = module.symbol(p.ir) {
        p.text(" @");
        p.bare_or_quoted(name);
    }
    p.other_attrs(op, "attributes ", &["sym_name"]);
    p.region(module.body_region(p.ir), Entry::Labelled);
}

/// `tt.func public @name(%a: type {...}) -> (type {...}) attributes {...} { ... }`
pub(crate) const FUNC: Custom = Custom { parse: parse_func, print: print_func };

fn parse_func(p: &mut Parser, op: &mut Draft) -> Parsed<()> {
    if let Some(visibility) = ["public", "private", "nested"].into_iter().find(|word| p.eat(word)) {
        let visibility = p.ir.symbol(visibility);
        op.set_attr(&mut p.ir, "sym_visibility", visibility);
    }
    let name = p.symbol_name()?;
    op.set_attr(&mut p.ir, "sym_name", name);

    let unnamed = |p: &mut Parser| Ok((p.ty()?, p.optional_dictionary()?));
    let (offset, mut arguments) = (p.offset(), Vec::new());
    let (inputs, input_attrs): (Vec<_>, Vec<_>) = p.delimited("(", ")", |p| {
        if !p.at("%") {
            return unnamed(p);
        }
        let (argument, attrs) = p.argument(true)?;
        let ty = argument.ty;
        arguments.push(argument);
        Ok((ty, attrs))
    })?;
    let (results, result_attrs) = match p.eat("->") {
        true if p.at("(") => p.delimited("(", ")", unnamed)?,
        true => (vec![p.ty()?], Vec::new()),
        false => Default::default(),
    };
    for (name, dictionaries) in [("arg_attrs", input_attrs), ("res_attrs", result_attrs)] {
        if dictionaries.iter().any(|attrs| !attrs.is_empty()) {
            let list = dictionaries.into_iter().map(|attrs| p.ir.intern_attr(AttrKind::Dictionary(attrs))).collect();
            let list = p.ir.intern_attr(AttrKind::Array(list));
            op.set_attr(&mut p.ir, name, list);
        }
    }
    let all_named = arguments.len() == inputs.len();
    let signature = p.ir.intern_type(TypeKind::Function { inputs, results });
    op.set_attr(&mut p.ir, "function_type", signature);
    op.new.attrs.extend(p.keyword_dictionary()?);

    if !p.at("{") {
        op.new.regions.push(p.ir.new_region());
        return Ok(());
    }
    if !all_named && !arguments.is_empty() {
        return error(offset, "name every parameter of the function, or none");
    }
    let offset = p.offset();
    let body = p.region(Opcode::Func, &arguments)?;
    op.new.regions.push(body);
    if body.blocks(&p.ir).is_empty() { error(offset, "expected non-empty function body") } else { Ok(()) }
}

fn print_func(p: &mut Printer, op: Op) {
    let (ir, func) = (p.ir, ops::Func::wrap(op));
    let TypeKind::Function { inputs, results } = func.signature(ir).kind(ir) else { return };
    let dictionary = |list: Option<Attr>, index: usize| {
        let AttrKind::Array(list) = list?.kind(ir) else { return None };
        list.get(index).copied().filter(|attr| !matches!(attr.kind(ir), AttrKind::Dictionary(all) if all.is_empty()))
    };
    let unnamed = |p: &mut Printer, ty: Type, attrs: Option<Attr>| {
        p.ty(ty);
        attrs.into_iter().for_each(|attrs| p.list(" ", [attrs], Printer::attr, ""));
    };
    if let Some(visibility) = func.visibility_name(ir) {
        p.list(" ", [visibility.as_str(ir)], Printer::text, "");
    }
    p.text(" @");
    p.bare_or_quoted(func.symbol(ir));
    let attrs = |index| dictionary(func.arg_attrs(ir), index);
    match func.entry(ir) {
        Some(entry) => p.list("(", entry.args(ir).iter().enumerate(), |p, (i, &arg)| p.argument(arg, attrs(i)), ")"),
        None => p.list("(", inputs.iter().enumerate(), |p, (i, &ty)| unnamed(p, ty, attrs(i)), ")"),
    }
    let attrs = |index| dictionary(func.result_attrs(ir), index);
    if results.len() > 1 || attrs(0).is_some() {
        p.list(" -> (", results.iter().enumerate(), |p, (i, &ty)| unnamed(p, ty, attrs(i)), ")");
    } else if !results.is_empty() {
        p.text(" -> ");
        p.result_types(results);
    }
    p.other_attrs(op, "attributes ", &["sym_name", "sym_visibility", "function_type", "arg_attrs", "res_attrs"]);
    if func.entry(ir).is_some() {
        p.region(func.body_region(ir), Entry::Named);
    }
}

/// `arith.constant {...} 1 : i32`
pub(crate) const CONSTANT: Custom = Custom { parse: parse_constant, print: print_constant };

fn parse_constant(p: &mut Parser, op: &mut Draft) -> Parsed<()> {
    op.new.attrs = p.optional_dictionary()?;
    let offset = p.offset();
    let value = p.attr()?;
    let (&AttrKind::Scalar { ty, .. } | &AttrKind::Dense { ty, .. }) = value.kind(&p.ir) else {
        return error(offset, "the value of a constant must be a number or a dense literal");
    };
    op.new.result_types.push(ty);
    op.set_attr(&mut p.ir, "value", value);
    Ok(())
}

fn print_constant(p: &mut Printer, op: Op) {
    p.other_attrs(op, "", &["value"]);
    p.text(" ");
    p.attr(ops::Constant::wrap(op).value(p.ir));
}

/// `arith.select %c, %a, %b : tensor<4xi1>, tensor<4xf32>`. The type of a scalar condition is left out.
pub(crate) const SELECT: Custom = Custom { parse: parse_select, print: print_select };

fn parse_select(p: &mut Parser, op: &mut Draft) -> Parsed<()> {
    let operands = p.operands()?;
    op.new.attrs = p.optional_dictionary()?;
    p.expect(":")?;
    let offset = p.offset();
    let first = p.ty()?;
    let (condition, ty) = if p.eat(",") { (first, p.ty()?) } else { (Type::I1, first) };
    op.new.operands = p.all_typed(&operands, &[condition, ty, ty], offset)?;
    op.new.result_types.push(ty);
    Ok(())
}

fn print_select(p: &mut Printer, op: Op) {
    let ir = p.ir;
    p.list(" ", op.operands(ir).iter().copied(), Printer::value, "");
    p.other_attrs(op, "", &[]);
    let condition = Some(op.operand(ir, 0).ty(ir)).filter(|&ty| ty != Type::I1);
    p.list(" : ", condition.into_iter().chain([op.result(ir).ty(ir)]), Printer::ty, "");
}

/// `scf.for %i = %a to %b step %c iter_args(%x = %y) -> (type)  : i32 { ... } {...}`
pub(crate) const FOR: Custom = Custom { parse: parse_for, print: print_for };

fn parse_for(p: &mut Parser, op: &mut Draft) -> Parsed<()> {
    let mut counter = p.untyped_argument()?;
    let mut bounds = Operands::new();
    for keyword in ["=", "to", "step"] {
        p.expect(keyword)?;
        bounds.push(p.operand()?);
    }
    let (mut arguments, mut inits) = (Vec::new(), Values::new());
    if p.eat("iter_args") {
        let assignments = assignments(p)?;
        p.expect("->")?;
        let offset = p.offset();
        op.new.result_types = p.result_types()?;
        (arguments, inits) = bind(p, assignments, &op.new.result_types, offset)?;
    }
    counter.ty = if p.eat(":") { p.ty()? } else { p.ir.intern_type(TypeKind::Index) };
    op.new.operands = p.all_typed(&bounds, &[counter.ty; 3], op.place.offset)?;
    op.new.operands.extend(inits);
    arguments.insert(0, counter);
    let body = yielding_region(p, op, &arguments)?;
    op.new.regions.push(body);
    op.new.attrs = p.optional_dictionary()?;
    Ok(())
}

fn print_for(p: &mut Printer, op: Op) {
    let (ir, for_op) = (p.ir, ops::For::wrap(op));
    let counter = for_op.induction_variable(ir);
    for (before, &value) in
        [" ", " = ", " to ", " step "].into_iter().zip([&counter].into_iter().chain(op.operands(ir)))
    {
        p.text(before);
        p.value(value);
    }
    if !for_op.inits(ir).is_empty() {
        print_assignments(p, " iter_args(", for_op.carried(ir), for_op.inits(ir));
        p.list(" -> (", op.results(ir).iter().map(|result| result.ty(ir)), Printer::ty, ")");
    }
    if *counter.ty(ir).kind(ir) != TypeKind::Index {
        p.list("  : ", [counter.ty(ir)], Printer::ty, "");
    }
    p.region(for_op.body_region(ir), Entry::NamedAndYielding);
    p.other_attrs(op, "", &[]);
}

/// `scf.if %c -> (type) { ... } else { ... } {...}`
pub(crate) const IF: Custom = Custom { parse: parse_if, print: print_if };

fn parse_if(p: &mut Parser, op: &mut Draft) -> Parsed<()> {
    let condition = p.operand()?;
    op.new.operands.push(p.typed(condition, Type::I1)?);
    if p.eat("->") {
        op.new.result_types = p.result_types()?;
    }
    let then_region = yielding_region(p, op, &[])?;
    let else_region = if p.eat("else") { yielding_region(p, op, &[])? } else { p.ir.new_region() };
    op.new.regions.extend([then_region, else_region]);
    op.new.attrs = p.optional_dictionary()?;
    Ok(())
}

fn print_if(p: &mut Printer, op: Op) {
    let (ir, if_op) = (p.ir, ops::If::wrap(op));
    p.list(" ", [if_op.condition(ir)], Printer::value, "");
    if !op.results(ir).is_empty() {
        p.list(" -> (", op.results(ir).iter().map(|result| result.ty(ir)), Printer::ty, ")");
    }
    p.region(if_op.then_region(ir), Entry::NamedAndYielding);
    if !if_op.else_region(ir).blocks(ir).is_empty() {
        p.text(" else");
        p.region(if_op.else_region(ir), Entry::NamedAndYielding);
    }
    p.other_attrs(op, "", &[]);
}

/// `scf.while (%x = %y) : (type) -> type { ... } do { ... } attributes {...}`
pub(crate) const WHILE: Custom = Custom { parse: parse_while, print: print_while };

fn parse_while(p: &mut Parser, op: &mut Draft) -> Parsed<()> {
    let assignments = if p.at("(") { assignments(p)? } else { Vec::new() };
    p.expect(":")?;
    let offset = p.offset();
    let (inputs, results) = p.signature()?;
    let (arguments, inits) = bind(p, assignments, &inputs, offset)?;
    (op.new.operands, op.new.result_types) = (inits, results);
    op.new.regions.push(p.region(Opcode::While, &arguments)?);
    p.expect("do")?;
    op.new.regions.push(p.region(Opcode::While, &[])?);
    op.new.attrs = p.keyword_dictionary()?;
    Ok(())
}

fn print_while(p: &mut Printer, op: Op) {
    let (ir, while_op) = (p.ir, ops::While::wrap(op));
    if !op.operands(ir).is_empty() {
        print_assignments(p, " (", while_op.before(ir).entry(ir).args(ir), op.operands(ir));
    }
    p.text(" : ");
    p.signature_of(op);
    p.region(while_op.before(ir), Entry::Named);
    p.text(" do");
    p.region(while_op.after(ir), Entry::Labelled);
    p.other_attrs(op, "attributes ", &[]);
}

/// `cf.br ^next(%a : type)`
pub(crate) const BRANCH: Custom = Custom { parse: parse_branch, print: print_branch };

fn parse_branch(p: &mut Parser, op: &mut Draft) -> Parsed<()> {
    parse_edge(p, op)?;
    op.new.attrs = p.optional_dictionary()?;
    Ok(())
}

fn print_branch(p: &mut Printer, op: Op) {
    print_edge(p, " ", op.successors(p.ir)[0], op.operands(p.ir));
    p.other_attrs(op, "", &[]);
}

/// `cf.cond_br %c, ^yes(%a : type), ^no`
pub(crate) const COND_BRANCH: Custom = Custom { parse: parse_cond_branch, print: print_cond_branch };

fn parse_cond_branch(p: &mut Parser, op: &mut Draft) -> Parsed<()> {
    let condition = p.operand()?;
    op.new.push_group(&[p.typed(condition, Type::I1)?]);
    for _ in 0..2 {
        p.expect(",")?;
        parse_edge(p, op)?;
    }
    op.new.attrs = p.optional_dictionary()?;
    Ok(())
}

fn print_cond_branch(p: &mut Printer, op: Op) {
    let (ir, branch) = (p.ir, ops::CondBranch::wrap(op));
    p.list(" ", [branch.condition(ir)], Printer::value, "");
    print_edge(p, ", ", branch.true_dest(ir), branch.true_args(ir));
    print_edge(p, ", ", branch.false_dest(ir), branch.false_args(ir));
    p.other_attrs(op, "", &[]);
}

fn parse_edge(p: &mut Parser, op: &mut Draft) -> Parsed<()> {
    op.new.successors.push(p.successor()?);
    let mut values = Values::new();
    if p.eat("(") {
        let operands = p.operands()?;
        p.expect(":")?;
        let offset = p.offset();
        let types: SmallVec<[Type; 4]> = p.separated(Parser::ty)?;
        values = p.all_typed(&operands, &types, offset)?;
        p.expect(")")?;
    }
    op.new.push_group(&values);
    Ok(())
}

fn print_edge(p: &mut Printer, before: &str, block: Block, args: &[Value]) {
    p.text(before);
    p.label(block);
    if !args.is_empty() {
        p.list("(", args.iter().copied(), Printer::value, " : ");
        p.types_of(args);
        p.text(")");
    }
}

/// `gpu.barrier`, or `ttg.barrier local|global_read`
pub(crate) const BARRIER: Custom = Custom { parse: parse_barrier, print: print_barrier };

const ALL_SPACES: u32 = (1 << ops::Barrier::SPACES.len()) - 1;

fn parse_barrier(p: &mut Parser, op: &mut Draft) -> Parsed<()> {
    if p.since(op.place.offset) == BARRIER_WITH_SPACES {
        let mut spaces = parse_space(p)?;
        while p.eat("|") {
            spaces |= parse_space(p)?;
        }
        op.set_attr(&mut p.ir, "addrSpace", spaces);
    }
    op.new.attrs.extend(p.optional_dictionary()?);
    Ok(())
}

fn parse_space(p: &mut Parser) -> Parsed<u32> {
    match ops::Barrier::SPACES.into_iter().position(|word| p.eat(word)) {
        Some(bit) => Ok(1 << bit),
        None if p.eat("all") => Ok(ALL_SPACES),
        None if p.eat("none") => Ok(0),
        None => p.expected(&format!("all, none or some of {}", ops::Barrier::SPACES.join("|"))),
    }
}

fn print_barrier(p: &mut Printer, op: Op) {
    match ops::Barrier::wrap(op).spaces(p.ir) {
        None => {}
        Some(0) => p.text(" none"),
        Some(ALL_SPACES) => p.text(" all"),
        Some(spaces) => {
            let named = ops::Barrier::SPACES.into_iter().enumerate().filter(|(bit, _)| spaces >> bit & 1 == 1);
            p.space();
            p.text(&named.map(|(_, word)| word).collect::<Vec<_>>().join("|"));
        }
    }
    p.other_attrs(op, "", &["addrSpace"]);
}

/// `ttg.warp_specialize(%a) default { ... } partition0(%x: type) num_warps(4) { ... } : (type) -> types`
pub(crate) const WARP_SPECIALIZE: Custom = Custom { parse: parse_warp_specialize, print: print_warp_specialize };

fn parse_warp_specialize(p: &mut Parser, op: &mut Draft) -> Parsed<()> {
    let captures: Operands = p.delimited("(", ")", Parser::operand)?;
    op.new.attrs = p.keyword_dictionary()?;
    p.expect("default")?;
    let default = p.region(Opcode::WarpSpecialize, &[])?;

    let (mut partitions, mut warps) = (NewOp::new(Opcode::WarpPartitions), Dims::new());
    while p.eat(&format!("partition{}", warps.len())) {
        let arguments: Vec<_> = p.delimited("(", ")", |p| Ok(p.argument(false)?.0))?;
        p.expect("num_warps")?;
        p.expect("(")?;
        warps.push(p.number("a number of warps")?);
        p.expect(")")?;
        partitions.regions.push(p.region(Opcode::WarpPartitions, &arguments)?);
    }
    op.set_attr(&mut p.ir, "partitionNumWarps", warps);
    let (holder, location) = (p.ir.new_region(), p.location_at(op.place));
    let block = p.ir.append_block(holder);
    Builder::at_end(&mut p.ir, block, location).insert(partitions);
    op.new.regions.extend([default, holder]);

    p.expect(":")?;
    let offset = p.offset();
    let (inputs, results) = p.signature()?;
    (op.new.operands, op.new.result_types) = (p.all_typed(&captures, &inputs, offset)?, results);
    Ok(())
}

fn print_warp_specialize(p: &mut Printer, op: Op) {
    let (ir, specialize) = (p.ir, ops::WarpSpecialize::wrap(op));
    p.list("(", op.operands(ir).iter().copied(), Printer::value, ")");
    p.other_attrs(op, "attributes ", &["partitionNumWarps"]);
    p.line_break();
    p.text("default");
    p.region(specialize.default(ir), Entry::Named);
    let partitions = specialize.partitions(ir).map_or(&[][..], |holder| holder.regions(ir));
    for (index, (&partition, warps)) in partitions.iter().zip(specialize.warps(ir)).enumerate() {
        p.line_break();
        let (open, close) = (format!("partition{index}("), format!(") num_warps({warps})"));
        p.list(&open, partition.entry(ir).args(ir), |p, &arg| p.argument(arg, None), &close);
        p.region(partition, Entry::Named);
    }
    p.text(" : ");
    p.signature_of(op);
}

/// `(%argument = %operand, ...)`
fn assignments<'a>(p: &mut Parser<'a>) -> Parsed<Vec<(Argument<'a>, Operand<'a>)>> {
    p.delimited("(", ")", |p| {
        let argument = p.untyped_argument()?;
        p.expect("=")?;
        Ok((argument, p.operand()?))
    })
}

/// Gives both sides of each assignment its type.
fn bind<'a>(
    p: &mut Parser<'a>,
    assignments: Vec<(Argument<'a>, Operand<'a>)>,
    types: &[Type],
    offset: u32,
) -> Parsed<(Vec<Argument<'a>>, Values)> {
    let (mut arguments, operands): (Vec<_>, Operands) = assignments.into_iter().unzip();
    arguments.iter_mut().zip(types).for_each(|(argument, &ty)| argument.ty = ty);
    Ok((arguments, p.all_typed(&operands, types, offset)?))
}

fn print_assignments(p: &mut Printer, open: &str, arguments: &[Value], operands: &[Value]) {
    let assignment = |p: &mut Printer, (&argument, &operand)| {
        p.value(argument);
        p.text(" = ");
        p.value(operand);
    };
    p.list(open, arguments.iter().zip(operands), assignment, ")");
}

/// A region whose `scf.yield` may be left out when it yields nothing.
fn yielding_region<'a>(p: &mut Parser<'a>, op: &Draft, arguments: &[Argument<'a>]) -> Parsed<Region> {
    let region = p.region(op.new.opcode, arguments)?;
    let block = region.blocks(&p.ir).last().copied().unwrap_or_else(|| p.ir.append_block(region));
    if !block.last(&p.ir).is_some_and(|last| last.has(&p.ir, Traits::TERMINATOR)) {
        let location = p.location_at(op.place);
        ops::Yield::build(&mut Builder::at_end(&mut p.ir, block, location), &[]);
    }
    Ok(region)
}
