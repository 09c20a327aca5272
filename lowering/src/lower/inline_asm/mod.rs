//! `tt.elementwise_inline_asm`: one copy of the text for each `packed_element` registers of a thread.

mod syntax;

use std::rc::Rc;

use rustc_hash::FxHashMap;
use warploom_dialect::Value;
use warploom_dialect::ops::InlineAsm;

use self::syntax::{Constraint, Constraints};
use super::integer::resize;
use super::{Lowerer, Result};
use crate::ptx::{Class, Foreign, Fragment, Function, Inst, Reg, Regs};

/// One operand of the assembly: some consecutive elements of a pack of one value.
struct Slot {
    /// The position of the value among the op's arguments, or its results.
    value: usize,
    first: usize,
    count: usize,
    element_bits: u32,
}

impl Slot {
    fn bits(&self) -> u32 {
        if self.count == 1 { self.element_bits } else { (self.count as u32 * self.element_bits).next_power_of_two() }
    }

    /// A thread that has too few elements for a pack repeats its last.
    fn read(&self, f: &mut Function, regs: &[Reg], pack_start: usize) -> Reg {
        let element = |at: usize| regs[(pack_start + self.first + at).min(regs.len() - 1)];
        f.pack_elements(&(0..self.count).map(element).collect::<Regs>(), self.element_bits)[0]
    }

    /// A narrower operand is extended with zeros.
    fn in_class(&self, f: &mut Function, packed: Reg, class: Class) -> Reg {
        let reg = if self.count == 2 && self.element_bits == 8 { f.half(packed, false) } else { packed };
        if self.bits() == class.bits() { reg } else { resize(f, reg, self.bits(), class.bits(), false) }
    }

    fn elements(&self, f: &mut Function, output: Reg) -> Regs {
        let (from, to) = (f.class(output).bits(), if self.count == 1 { self.element_bits } else { 32 });
        let packed = if from == to { output } else { resize(f, output, from, to, false) };
        f.unpack_elements(&[packed], self.element_bits, self.count)
    }
}

/// An op whose constraints fit its values.
struct Assembly {
    template: Rc<[Fragment]>,
    outputs: Vec<(Slot, Class)>,
    inputs: Vec<(Slot, Constraint)>,
}

impl Lowerer<'_> {
    pub(super) fn inline_asm(&mut self, op: InlineAsm) -> Result {
        let ir = self.ir;
        let assembly = self.assembly(op).map_err(|message| op.error(ir, message))?;
        let (count, pack) = (self.layout(op.outs(ir)[0]).registers(), op.packed_elements(ir) as usize);
        let args: Vec<Rc<[Reg]>> = op.args(ir).iter().map(|&arg| self.regs(arg)).collect();
        let mut results = vec![Vec::new(); op.outs(ir).len()];
        let mut known = FxHashMap::<Regs, Regs>::default();
        for start in (0..count).step_by(pack) {
            let read = |(slot, _): &(Slot, _)| slot.read(&mut self.f, &args[slot.value], start);
            let inputs: Regs = assembly.inputs.iter().map(read).collect();
            let outputs = match known.get(&inputs) {
                Some(outputs) if op.is_pure(ir) => outputs.clone(),
                _ => assembly.emit(&mut self.f, &inputs).map_err(|message| op.error(ir, message))?,
            };
            for ((slot, _), &output) in assembly.outputs.iter().zip(&outputs) {
                results[slot.value].extend(slot.elements(&mut self.f, output));
            }
            known.insert(inputs, outputs);
        }
        op.outs(ir).iter().zip(results).for_each(|(&out, regs)| self.define(out, &regs[..count]));
        Ok(())
    }

    fn assembly(&self, op: InlineAsm) -> std::result::Result<Assembly, String> {
        let (ir, pack) = (self.ir, op.packed_elements(self.ir) as usize);
        let constraints = Constraints::parse(op.constraints(ir).as_str(ir))?;
        let (outputs, inputs) = (self.slots(op.outs(ir), pack), self.slots(op.args(ir), pack));
        let (given, needed) = ((constraints.outputs.len(), constraints.inputs.len()), (outputs.len(), inputs.len()));
        if given != needed {
            return Err(format!(
                "the constraints name {} outputs and {} inputs, but packs of {pack} need {} and {}; \
                 elements of 8 or 16 bits share a 32-bit register",
                given.0, given.1, needed.0, needed.1
            ));
        }
        let input_classes = constraints.inputs.iter().map(|&input| match input {
            Constraint::Register(class) => class,
            Constraint::Tied(output) => constraints.outputs[output],
            Constraint::Immediate => Class::B64,
        });
        let classes = constraints.outputs.iter().copied().chain(input_classes);
        for (index, (slot, class)) in outputs.iter().chain(&inputs).zip(classes).enumerate() {
            if slot.bits() > class.bits() {
                return Err(format!(
                    "operand ${index} has {} bits, but its constraint holds {}; use h for 16, r for 32 and l for 64",
                    slot.bits(),
                    class.bits()
                ));
            }
        }
        Ok(Assembly {
            template: constraints.template(op.text(ir).as_str(ir))?.into(),
            outputs: outputs.into_iter().zip(constraints.outputs).collect(),
            inputs: inputs.into_iter().zip(constraints.inputs).collect(),
        })
    }

    fn slots(&self, values: &[Value], pack: usize) -> Vec<Slot> {
        let slots_of = |(value, element_bits): (usize, u32)| {
            let per_register = if matches!(element_bits, 8 | 16) { 32 / element_bits as usize } else { 1 };
            let slot = move |first| Slot { value, first, count: per_register.min(pack - first), element_bits };
            (0..pack).step_by(per_register).map(slot)
        };
        values.iter().map(|&value| self.bits(value)).enumerate().flat_map(slots_of).collect()
    }
}

impl Assembly {
    /// Emits one copy, and returns its outputs.
    fn emit(&self, f: &mut Function, packed: &[Reg]) -> std::result::Result<Regs, String> {
        let outputs: Regs = self.outputs.iter().map(|&(_, class)| f.variable(class)).collect();
        let mut inputs = Regs::new();
        for (index, ((slot, constraint), &reg)) in (outputs.len()..).zip(self.inputs.iter().zip(packed)) {
            inputs.push(match *constraint {
                Constraint::Register(class) => slot.in_class(f, reg, class),
                Constraint::Immediate if f.as_const(reg).is_some() => reg,
                Constraint::Immediate => return Err(format!("operand ${index} is no constant; give it a register")),
                Constraint::Tied(output) => {
                    let src = slot.in_class(f, reg, self.outputs[output].1);
                    f.emit(Inst::Move { dst: outputs[output], src });
                    src
                }
            });
        }
        let assembly = Foreign::Assembly { template: self.template.clone(), outputs: outputs.clone(), inputs };
        f.emit(Inst::Foreign(Box::new(assembly)));
        Ok(outputs)
    }
}
