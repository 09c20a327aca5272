//! `tt.print` and `tt.assert`, by calls into the driver.

use warploom_dialect::layout::{Bases, Layout};
use warploom_dialect::ops::{Assert, Print};
use warploom_dialect::{Op, Value};

use super::cast::convert_float;
use super::integer::resize;
use super::{Lowerer, Result};
use crate::ptx::{Address, Chunk, Class, Inst, Reg, Regs, Round, ScopeKind, Space, SystemCall, Ty};

/// The driver's `vprintf` takes no more. Three of them are the program's coordinates, and one is the element.
const MAX_PRINTED_VALUES: usize = 32;

impl Lowerer<'_> {
    /// Writes a line for each element, in the form that Triton's kernels print.
    pub(super) fn print(&mut self, op: Print) -> Result {
        let ir = self.ir;
        let (args, prefix) = (op.args(ir), op.prefix(ir).as_str(ir).replace('%', "%%").replace('\0', " "));
        let program = [0, 1, 2].map(|axis| self.grid_register(axis, false));
        if args.is_empty() {
            let is_first = self.is_first_in_cluster(&Layout::scalar(self.num_warps, ir.num_ctas()));
            self.only_where(is_first, |this| this.print_line(&format!("pid (%u, %u, %u){prefix}\n"), &program));
        }
        for (position, (&arg, signed)) in args.iter().zip(op.signed(ir)).enumerate() {
            let layout = self.layout(arg);
            let space = &layout.space;
            if space.rank() + 4 > MAX_PRINTED_VALUES {
                return Err(self.unsupported(*op, " of a tensor with this many dimensions"));
            }
            let (conversion, elements) = self.printable(*op, arg, op.hex(ir), signed != 0)?;
            let index: Vec<String> = space.shape().iter().map(|size| format!("%{}u", size.ilog10() + 1)).collect();
            let label = if args.len() > 1 { format!("(operand {position}) ") } else { String::new() };
            let format = format!("pid (%u, %u, %u) idx ({}){prefix}{label}{conversion}\n", index.join(", "));

            let (thread, bases) = (self.cluster_thread(), layout.cluster_thread());
            let along = |dim| bases.iter().map(|&basis| space.coordinate(basis, dim)).collect::<Bases>();
            let first: Regs = (0..space.rank()).map(|dim| self.f.linear_map(thread, &along(dim))).collect();
            let is_first_copy = self.is_first_in_cluster(&layout);
            self.only_where(is_first_copy, |this| {
                for (register, &element) in elements.iter().enumerate() {
                    let steps = first.iter().zip(space.coordinates(layout.element(register)));
                    let coordinates = steps.map(|(&first, step)| this.f.add_const(first, step.into()));
                    let values: Vec<Reg> = program.into_iter().chain(coordinates).chain([element]).collect();
                    this.print_line(&format, &values);
                }
            });
        }
        Ok(())
    }

    pub(super) fn assert(&mut self, op: Assert) {
        let ir = self.ir;
        let (condition, always) = (op.condition(ir), self.f.boolean(true));
        let holds = self.regs(condition).iter().fold(always, |all, &one| self.f.and(all, one));
        let (fails, position) = (self.f.not(holds), op.location(ir).loc.file_position(ir));
        let (file, line) = position.as_ref().map_or(("unknown", 0), |position| (&position.file, position.line));
        self.only_where(fails, |Self { f, .. }| {
            let [message, file, function] = [op.message(ir).as_str(ir), file, "unknown"].map(|text| f.string(text));
            let args = [message, file, f.word(line), function, f.constant(Class::B64, 1)];
            f.call(SystemCall::FailAssertion, &args);
        });
        // The access that this guards may be another thread's, and its fault would hide the message. All threads hold a
        // single element.
        if condition.shape(ir).iter().any(|&size| size > 1) && self.region_leader.is_none() {
            self.f.barrier();
        }
    }

    /// Emits code that the other threads branch around. It must have no barrier and no shuffle.
    pub(super) fn only_where<T>(&mut self, condition: Reg, body: impl FnOnce(&mut Self) -> T) -> T {
        let end = self.f.label();
        self.f.emit_unless(condition, Inst::Branch(end));
        self.f.open_scope(ScopeKind::Other);
        let outcome = body(self);
        self.f.close_scope();
        self.f.emit(Inst::Label(end));
        outcome
    }

    /// The conversion that prints the elements of `value`, and those as C passes them to it.
    fn printable(&mut self, op: Op, value: Value, hex: bool, signed: bool) -> Result<(String, Vec<Reg>)> {
        let (element, bits, regs) = (value.element(self.ir), self.bits(value), self.regs(value));
        if element.as_float(self.ir).is_some() && !hex {
            let ty = self.float_type(op, value)?;
            let double = |&reg| convert_float(&mut self.f, Ty::F64, ty, Round::Exact, reg);
            return Ok(("%f".into(), regs.iter().map(double).collect()));
        }
        let length = if bits == 64 { "ll" } else { "" };
        let conversion = match element.pointee(self.ir) {
            Some(_) => "%p".into(),
            None if hex => format!("0x%0{}{length}x", bits.div_ceil(4)),
            None => format!("%{length}{}", if signed { 'i' } else { 'u' }),
        };
        let promoted = |&reg| resize(&mut self.f, reg, bits, bits.max(32), signed && !hex);
        Ok((conversion, regs.iter().map(promoted).collect()))
    }

    /// `vprintf` reads its values from memory, each at its natural alignment.
    fn print_line(&mut self, format: &str, values: &[Reg]) {
        let (base, mut end) = (self.f.local_buffer(8 * values.len() as u32), 0u32);
        for &value in values {
            let class = self.f.class(value);
            let offset = end.next_multiple_of(class.bits() / 8);
            let chunk = Chunk { ty: class.untyped(), regs: Regs::from_slice(&[value]) };
            self.f.emit(Inst::Store { space: Space::Generic, chunk, address: Address { base, offset: offset as i32 } });
            end = offset + class.bits() / 8;
        }
        let format = self.f.string(format);
        self.f.call(SystemCall::Print, &[format, base]);
    }
}
