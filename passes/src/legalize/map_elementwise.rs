//! Turns `tt.map_elementwise`, a program for one element, into the same program on whole tensors.
//!
//! Both arms of a conditional run, and a select picks. A loop runs until its last element is done, while the others
//! keep their values. Memory accesses are masked to the elements that would have reached them.

use rustc_hash::FxHashMap;
use warploom_dialect::ops::{Condition, For, If, IntPredicate, Load, MapElementwise, Split, While, Yield};
use warploom_dialect::{Block, Builder, Diagnostic, Dims, Ir, NewOp, Op, OpView, Opcode, Traits, Type, Value, Values};

use super::branches;
use super::tensors::{largest, reshape, with_constant};

type Result<T> = std::result::Result<T, Diagnostic>;

pub fn run(ir: &mut Ir) -> Result<()> {
    ir.root().find_all::<MapElementwise>(ir).into_iter().rev().try_for_each(|op| expand(ir, op))
}

fn expand(ir: &mut Ir, op: MapElementwise) -> Result<()> {
    branches::structure(ir, op.scalar_op(ir))?;
    let (srcs, pack) = (Values::from(op.srcs(ir)), op.pack(ir));
    let Some(&first) = srcs.first() else { return Err(op.error(ir, "there is no tensor to map over; pass one")) };
    let shape = Dims::from(first.shape(ir));
    let count: u32 = shape.iter().product();
    if pack != 1 && !(pack.is_power_of_two() && count.is_multiple_of(pack) && first.encoding(ir).is_none()) {
        let message = format!("packs of {pack} need TTIR, and a power of two that divides {count}; use `pack=1`");
        return Err(op.error(ir, message));
    }
    let b = &mut Builder::before(ir, *op);
    let args: Values = srcs.iter().flat_map(|&src| unpack(b, src, pack)).collect();
    let mut widener = Widener { like: args[0].ty(b.ir), tensors: FxHashMap::default() };
    let flags = widener.tensor_type(b.ir, Type::I1);
    let everywhere = b.constant(flags, 1);
    let outs = widener.block(b, op.scalar_op(b.ir).entry(b.ir), &args, everywhere)?;
    let outs: Values = outs.chunks(pack as usize).map(|parts| repack(b, parts, &shape)).collect();
    ir.replace_op(*op, &outs);
    Ok(())
}

/// For each place in a pack of consecutive elements, the tensor of the elements at that place.
fn unpack(b: &mut Builder<'_>, src: Value, pack: u32) -> Values {
    if pack == 1 {
        return [src][..].into();
    }
    let half = src.shape(b.ir).iter().product::<u32>() / 2;
    let pairs = reshape(b, src, &[half, 2]);
    let ty = b.ir.tensor_type(Dims::from_elem(half, 1), src.element(b.ir), None);
    let split = Split::build(b, ty, ty, pairs);
    let [even, odd] = [split.lhs(b.ir), split.rhs(b.ir)].map(|half| unpack(b, half, pack / 2));
    even.into_iter().zip(odd).flat_map(<[Value; 2]>::from).collect()
}

/// Undoes [`unpack`].
fn repack(b: &mut Builder<'_>, parts: &[Value], shape: &[u32]) -> Value {
    if let &[whole] = parts {
        return whole;
    }
    let half = shape.iter().product::<u32>() / 2;
    let halves = [0, 1].map(|first| repack(b, &parts[first..].iter().step_by(2).copied().collect::<Values>(), &[half]));
    let ty = b.ir.tensor_type([half, 2][..].into(), parts[0].element(b.ir), None);
    let pairs = b.simple(Opcode::Join, ty, &halves);
    reshape(b, pairs, shape)
}

/// Copies scalar code as tensor code. `active` says which elements would run the code in hand.
struct Widener {
    like: Type,
    tensors: FxHashMap<Value, Value>,
}

impl Widener {
    fn tensor_type(&self, ir: &mut Ir, element: Type) -> Type {
        self.like.with_element(ir, element)
    }

    /// A scalar from outside the region is the same for all elements.
    fn tensor(&self, b: &mut Builder<'_>, scalar: Value) -> Value {
        self.tensors.get(&scalar).copied().unwrap_or_else(|| b.splat_like(scalar, self.like))
    }

    fn operands(&self, b: &mut Builder<'_>, op: Op) -> Values {
        Values::from(op.operands(b.ir)).into_iter().map(|operand| self.tensor(b, operand)).collect()
    }

    /// Returns what the terminator takes.
    fn block(&mut self, b: &mut Builder<'_>, block: Block, args: &[Value], active: Value) -> Result<Values> {
        self.tensors.extend(block.args(b.ir).iter().copied().zip(args.iter().copied()));
        let terminator = block.terminator(b.ir);
        for op in block.ops(b.ir).filter(|&op| op != terminator).collect::<Vec<_>>() {
            b.location = op.location(b.ir);
            let results = self.op(b, op, active)?;
            self.tensors.extend(op.results(b.ir).iter().copied().zip(results));
        }
        Ok(self.operands(b, terminator))
    }

    fn op(&mut self, b: &mut Builder<'_>, op: Op, active: Value) -> Result<Values> {
        let is_scalar = |value: &Value| !value.ty(b.ir).is_tensor(b.ir);
        let is_scalar = op.operands(b.ir).iter().chain(op.results(b.ir)).all(is_scalar);
        let is_harmless = op.own_effects(b.ir).is_empty() || active.constant_bits(b.ir) == Some(1);
        let refusal = |ir: &Ir| {
            let message =
                format!("`{}` cannot run for each element here; move it out of the mapped function", op.name(ir));
            Err(op.error(ir, message))
        };
        if !is_scalar {
            return refusal(b.ir);
        }
        let mut new = NewOp { operands: self.operands(b, op), ..NewOp::like(b.ir, op) };
        match op.opcode(b.ir) {
            Opcode::If => return self.conditional(b, If::wrap(op), new.operands[0], active),
            Opcode::For => return self.counted_loop(b, For::wrap(op), &new.operands, active),
            Opcode::While => {
                let [before, after] = [0, 1].map(|index| op.regions(b.ir)[index].entry(b.ir));
                let test =
                    |this: &mut Self, b: &mut Builder<'_>, args: &[Value], active| this.block(b, before, args, active);
                let body =
                    |this: &mut Self, b: &mut Builder<'_>, args: &[Value], active| this.block(b, after, args, active);
                return self.masked_loop(b, &new.operands, &new.result_types, active, test, body);
            }
            Opcode::Constant | Opcode::Poison | Opcode::ProgramId | Opcode::NumPrograms => {
                let scalar = b.insert(new).result(b.ir);
                return Ok([b.splat_like(scalar, self.like)][..].into());
            }
            Opcode::Load => {
                let load = Load::wrap(op);
                let mask = load.mask(b.ir).map_or(active, |_| b.binary(Opcode::AndI, new.operands[1], active));
                let operands = std::mem::take(&mut new.operands);
                new.segments.clear();
                [&operands[..1], &[mask], operands.get(2..).unwrap_or(&[])]
                    .iter()
                    .for_each(|group| new.push_group(group));
            }
            Opcode::Assert => {
                let idle = not(b, active);
                new.operands[0] = b.binary(Opcode::OrI, new.operands[0], idle);
            }
            _ if op.has(b.ir, Traits::ELEMENTWISE) && is_harmless => {}
            _ => return refusal(b.ir),
        }
        new.result_types.iter_mut().for_each(|ty| *ty = self.tensor_type(b.ir, *ty));
        // A hint about a scalar would say something else of a tensor.
        new.attrs.retain(|(name, _)| !crate::analysis::axis::HINTS.contains(&name.as_str(b.ir)));
        Ok(b.insert(new).results(b.ir).into())
    }

    fn conditional(&mut self, b: &mut Builder<'_>, op: If, condition: Value, active: Value) -> Result<Values> {
        let mut arms = Vec::new();
        for (block, taken) in op.blocks(b.ir).collect::<Vec<_>>().into_iter().zip([condition, not(b, condition)]) {
            let active = b.binary(Opcode::AndI, active, taken);
            arms.push(self.block(b, block, &[], active)?);
        }
        Ok((0..op.results(b.ir).len()).map(|index| b.select(condition, arms[0][index], arms[1][index])).collect())
    }

    /// Runs as a `while` loop that carries the induction variable first.
    fn counted_loop(&mut self, b: &mut Builder<'_>, op: For, operands: &[Value], active: Value) -> Result<Values> {
        let (upper, step, block) = (operands[1], operands[2], op.body(b.ir));
        let inits: Values = operands[..1].iter().chain(&operands[For::FIRST_INIT..]).copied().collect();
        let types: Vec<Type> = block.args(b.ir).iter().map(|arg| arg.ty(b.ir)).collect();
        let test = |_: &mut Self, b: &mut Builder<'_>, args: &[Value], _| {
            Ok([b.compare(IntPredicate::Slt, args[0], upper)].iter().chain(args).copied().collect())
        };
        let body = |this: &mut Self, b: &mut Builder<'_>, args: &[Value], active| {
            let mut next = this.block(b, block, args, active)?;
            // The step stops at the bound, so that it cannot overflow.
            let left = b.binary(Opcode::SubI, upper, args[0]);
            let step = b.binary(Opcode::MinUI, step, left);
            next.insert(0, b.binary(Opcode::AddI, args[0], step));
            Ok(next)
        };
        Ok(self.masked_loop(b, &inits, &types, active, test, body)?[1..].into())
    }

    /// `test` gives a condition and then values of the element types `results`, which `body` turns into new `inits`.
    fn masked_loop(
        &mut self,
        b: &mut Builder<'_>,
        inits: &[Value],
        results: &[Type],
        active: Value,
        test: impl FnOnce(&mut Self, &mut Builder<'_>, &[Value], Value) -> Result<Values>,
        body: impl FnOnce(&mut Self, &mut Builder<'_>, &[Value], Value) -> Result<Values>,
    ) -> Result<Values> {
        // Both halves pass on the results so far, then the elements that are still running.
        let passed: Vec<Type> = results.iter().chain(&[Type::I1]).map(|&ty| self.tensor_type(b.ir, ty)).collect();
        let mut operands = Values::from(inits);
        operands.extend(passed[..results.len()].iter().map(|&ty| b.simple(Opcode::Poison, ty, &[])));
        operands.push(active);
        let op = While::build(b, &passed, &operands);
        let carried: Vec<Type> = operands.iter().map(|operand| operand.ty(b.ir)).collect();
        let [(before, args), (after, outs)] = [(0, &carried), (1, &passed)].map(|(index, types)| {
            let block = b.ir.append_block(op.regions(b.ir)[index]);
            (block, types.iter().map(|&ty| b.ir.append_arg(block, ty, b.location)).collect::<Values>())
        });

        let inside = &mut Builder::at_end(b.ir, before, b.location);
        let (state, kept, running) = (&args[..inits.len()], &args[inits.len()..], args[args.len() - 1]);
        let tested = test(self, inside, state, running)?;
        let mut values: Values =
            tested[1..].iter().zip(kept).map(|(&new, &old)| inside.select(running, new, old)).collect();
        let running = inside.binary(Opcode::AndI, running, tested[0]);
        values.push(running);
        let flags = inside.cast(Opcode::ExtUI, running, Type::I32);
        let any = largest(inside, flags);
        let any = inside.cast(Opcode::TruncI, any, Type::I1);
        Condition::build(inside, any, &values);

        let inside = &mut Builder::at_end(b.ir, after, b.location);
        let mut next = body(self, inside, &outs[..results.len()], outs[results.len()])?;
        next.extend(outs);
        Yield::build(inside, &next);
        Ok(op.results(b.ir)[..results.len()].into())
    }
}

fn not(b: &mut Builder<'_>, flags: Value) -> Value {
    with_constant(b, Opcode::XorI, flags, 1)
}
