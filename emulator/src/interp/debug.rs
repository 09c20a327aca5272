//! `tt.print` and `tt.assert`.

use std::fmt::Write;

use warploom_dialect::ops::{Assert, Print};
use warploom_dialect::{Value, number};

use super::Result;
use super::datum::{at_element, coordinates};
use super::integer::Int;
use super::machine::Machine;

impl Machine<'_> {
    /// Writes a line for each element, in the form that Triton's kernels print.
    pub fn print(&mut self, op: Print) -> Result<()> {
        let ir = self.ir;
        let (args, prefix, signed) = (op.args(ir), op.prefix(ir).as_str(ir), op.signed(ir));
        let [x, y, z] = self.program;
        let mut text = if args.is_empty() { format!("pid ({x}, {y}, {z}){prefix}\n") } else { String::new() };
        for (position, &arg) in args.iter().enumerate() {
            let (shape, is_signed) = (arg.shape(ir), signed.get(position).is_some_and(|&flag| flag != 0));
            let label = if args.len() > 1 { format!("(operand {position}) ") } else { String::new() };
            for (offset, &bits) in self.elements(arg)?.iter().enumerate() {
                let pad = |(index, size): (usize, &u32)| format!("{index:0$}", size.ilog10() as usize + 1);
                let index = coordinates(shape, offset).into_iter().zip(shape).map(pad).collect::<Vec<_>>().join(", ");
                let value = self.spell(arg, bits, op.hex(ir), is_signed);
                writeln!(text, "pid ({x}, {y}, {z}) idx ({index}){prefix}{label}{value}").expect("a string grows");
            }
        }
        self.output.write_all(text.as_bytes()).map_err(|error| op.error(ir, format!("cannot print: {error}")))
    }

    fn spell(&self, value: Value, bits: u64, hex: bool, signed: bool) -> String {
        let (element, int) = (value.element(self.ir), Int::of(self.ir, value));
        match element.as_float(self.ir) {
            _ if element.pointee(self.ir).is_some() => format!("{bits:#x}"),
            _ if hex => format!("0x{bits:00$x}", int.bits as usize / 4),
            Some(kind) => format!("{:.6}", number::decode(kind, bits)).to_lowercase(),
            None if signed => int.signed(bits).to_string(),
            None => bits.to_string(),
        }
    }

    pub fn assert(&self, op: Assert) -> Result<()> {
        let ir = self.ir;
        let Some(offset) = self.elements(op.condition(ir))?.iter().position(|&holds| holds == 0) else { return Ok(()) };
        let place = at_element(op.condition(ir).shape(ir), offset);
        Err(op.error(ir, format!("assertion failed{place}: {}", op.message(ir).as_str(ir))))
    }
}
