//! Writing a function as a PTX module: the header, register names and pure expressions.

use std::fmt::Write;

use cranelift_entity::SecondaryMap;
use warploom_dialect::libdevice::Operation;

use super::foreign::{LOCAL_SYMBOL, STRING_PREFIX};
use super::{Address, Class, Expr, Function, Inst, Label, Reg, SourceLines, TernaryOp, Ty, Version};

const SHARED_SYMBOL: &str = "global_smem";
const REGISTER_PREFIXES: [&str; 4] = ["%p", "%h", "%r", "%rd"];

/// What an entry says besides the code.
#[derive(Debug)]
pub struct Header<'a> {
    pub name: &'a str,
    /// Each parameter's type, and whether it is a global address.
    pub params: &'a [(Ty, bool)],
    /// How many follow those, by value.
    pub tensor_maps: usize,
    pub threads: u32,
    /// What each thread starts with, where warps trade registers.
    pub registers: Option<u32>,
    pub num_ctas: u32,
}

pub(super) struct Printer<'a> {
    pub(super) function: &'a Function,
    header: &'a Header<'a>,
    text: String,
    /// Registers are numbered from 1 in each class, as they first appear.
    numbers: SecondaryMap<Reg, u32>,
    counts: [u32; 4],
    has_wgmma: bool,
}

/// Something that can be written as part of an instruction.
pub(super) trait Piece {
    fn write(&self, printer: &mut Printer<'_>);
}

/// Appends pieces to the printer's text. This is most of the time spent on large kernels, so it avoids `fmt`.
macro_rules! put {
    ($printer:expr, $($piece:expr),+ $(,)?) => {{ $(Piece::write(&$piece, $printer);)+ }};
}
pub(super) use put;

impl Piece for &str {
    fn write(&self, printer: &mut Printer<'_>) {
        printer.text.push_str(self);
    }
}

impl Piece for u32 {
    fn write(&self, printer: &mut Printer<'_>) {
        printer.text.push_str(itoa::Buffer::new().format(*self));
    }
}

impl Piece for i64 {
    fn write(&self, printer: &mut Printer<'_>) {
        printer.text.push_str(itoa::Buffer::new().format(*self));
    }
}

impl Piece for Ty {
    fn write(&self, printer: &mut Printer<'_>) {
        put!(printer, ".", self.name());
    }
}

impl Piece for Operation {
    fn write(&self, printer: &mut Printer<'_>) {
        printer.text.push_str(match self {
            Self::Convert => "cvt",
            Self::Add => "add",
            Self::Sub => "sub",
            Self::Mul => "mul",
            Self::Div => "div",
            Self::Fma => "fma",
            Self::Reciprocal => "rcp",
            Self::Sqrt => "sqrt",
        });
    }
}

impl Piece for Label {
    fn write(&self, printer: &mut Printer<'_>) {
        put!(printer, "$L", self.0);
    }
}

impl Piece for Reg {
    fn write(&self, printer: &mut Printer<'_>) {
        let (home, class) = (printer.function.home(*self), printer.function.class(*self) as usize);
        if printer.numbers[home] == 0 {
            printer.counts[class] += 1;
            printer.numbers[home] = printer.counts[class];
        }
        let number = printer.numbers[home];
        put!(printer, REGISTER_PREFIXES[class], number);
    }
}

/// A vector operand.
impl Piece for &[Reg] {
    fn write(&self, printer: &mut Printer<'_>) {
        for (index, reg) in self.iter().enumerate() {
            put!(printer, if index == 0 { "{" } else { ", " }, *reg);
        }
        put!(printer, "}");
    }
}

impl Piece for Address {
    fn write(&self, printer: &mut Printer<'_>) {
        match self.offset {
            0 => put!(printer, "[", self.base, "]"),
            offset => put!(printer, "[", self.base, "+", i64::from(offset), "]"),
        }
    }
}

/// An operand that is written as a literal of the type, if there is one and it is a constant.
impl Piece for (Reg, Option<Ty>) {
    fn write(&self, printer: &mut Printer<'_>) {
        let (reg, class) = (self.0, printer.function.class(self.0));
        match self.1.zip(printer.function.as_const(reg)) {
            None => put!(printer, reg),
            Some((Ty::F32, bits)) => _ = write!(printer.text, "0f{bits:08X}"),
            Some((Ty::F64, bits)) => _ = write!(printer.text, "0d{bits:016X}"),
            Some((ty, bits)) if ty.is_signed() && bits != 1 << 63 => put!(printer, class.sign_extend(bits)),
            Some((_, bits @ ..4096)) => put!(printer, bits as u32),
            Some((_, bits)) => _ = write!(printer.text, "0x{bits:X}"),
        }
    }
}

impl Function {
    /// All that a module has before its entries, of which this is the last.
    pub fn print_declarations(&self, (major, minor): Version) -> String {
        let mut text = format!(".version {major}.{minor}\n.target {}\n.address_size 64\n\n", self.target.ptx_name);
        self.declarations.write(&mut text);
        _ = writeln!(text, ".extern .shared .align 1024 .b8 {SHARED_SYMBOL}[];");
        text
    }

    pub fn print_entry(&self, header: &Header<'_>, mut lines: Option<SourceLines<'_>>) -> String {
        let text = String::with_capacity(64 * self.code().len() + 4096);
        let numbers = SecondaryMap::with_capacity(self.nodes.len());
        let has_wgmma = self.code().iter().any(|guarded| matches!(guarded.inst, Inst::WgmmaCommit));
        let mut printer = Printer { function: self, header, text, numbers, counts: [0; 4], has_wgmma };
        for guarded in self.code() {
            // Tools go by the line. Columns would take several times as many directives, which `ptxas` has to read.
            if let Some((file, line)) = lines.as_mut().and_then(|lines| lines.change_to(guarded.origin)) {
                put!(&mut printer, "\t.loc ", file, " ", line, " 0\n");
            }
            printer.guarded(guarded);
        }
        put!(&mut printer, "}\n");
        let preamble = printer.preamble();
        printer.text.insert_str(0, &preamble);
        printer.text
    }
}

impl Printer<'_> {
    pub(super) fn class(&self, reg: Reg) -> Class {
        self.function.class(reg)
    }

    /// The type of a `mov` into `dst`.
    ///
    /// `ptxas` 12.8 and 12.9 track the known bits of integers, and overlook that a `wgmma` with f32 sums writes its
    /// accumulator. After `mov.b32 %r1, 0` they take the result in `%r1` to be 0 too, wherever a `selp.b32` or another
    /// integer instruction reads it. They track nothing through `mov.f32`, which is the same machine instruction.
    pub(super) fn move_type(&self, dst: Reg) -> Ty {
        if self.function.is_f32_accumulator(dst) { Ty::F32 } else { self.class(dst).untyped() }
    }

    /// Everything before the code. It is written last, when the register counts are known.
    fn preamble(&self) -> String {
        let Header { name, params, tensor_maps, threads, registers, num_ctas } = self.header;
        let mut text = format!("\n.visible .entry {name}(\n");
        let scalars = params.iter().enumerate().map(|(index, (ty, is_pointer))| {
            let space = if *is_pointer { " .ptr .global .align 1" } else { "" };
            format!("\t.param .{}{space} {name}_param_{index}", ty.name())
        });
        let maps = (0..*tensor_maps).map(|index| format!("\t.param .align 64 .b8 {name}_map_{index}[128]"));
        _ = writeln!(text, "{}", scalars.chain(maps).collect::<Vec<_>>().join(",\n"));
        let cluster = if *num_ctas > 1 { format!(".reqnctapercluster {num_ctas}, 1, 1\n") } else { String::new() };
        let registers = registers.map_or(String::new(), |count| format!(".maxnreg {count}\n"));
        _ = writeln!(text, ")\n.reqntid {threads}\n{registers}{cluster}{{");
        for class in Class::ALL.into_iter().filter(|&class| self.counts[class as usize] > 0) {
            let (prefix, count) = (REGISTER_PREFIXES[class as usize], self.counts[class as usize] + 1);
            _ = writeln!(text, "\t.reg .{} {prefix}<{count}>;", class.untyped().name());
        }
        if let bytes @ 1.. = self.function.declarations.local_bytes {
            _ = writeln!(text, "\t.local .align 8 .b8 {LOCAL_SYMBOL}[{bytes}];");
        }
        text + "\n"
    }

    pub(super) fn compute(&mut self, dst: Reg) {
        let expr = self.function.expr(dst).expect("only expressions are placed");
        let untyped = expr.class().untyped();
        match expr {
            Expr::Const(..) => return put!(self, "mov", untyped, " ", dst, ", ", (dst, Some(untyped))),
            Expr::Special(special) => return put!(self, "mov.u32 ", dst, ", ", special.name()),
            Expr::SharedBase => return put!(self, "mov.u32 ", dst, ", ", SHARED_SYMBOL),
            Expr::LocalBase => return put!(self, "cvta.local.u64 ", dst, ", ", LOCAL_SYMBOL),
            Expr::String(index) => return put!(self, "cvta.global.u64 ", dst, ", ", STRING_PREFIX, index),
            Expr::TensorMap(index) => {
                return put!(self, "cvta.param.u64 ", dst, ", ", self.header.name, "_map_", index);
            }
            Expr::Param(_, index) => {
                let (name, ty) = (self.header.name, self.header.params[index as usize].0);
                return put!(self, "ld.param", ty, " ", dst, ", [", name, "_param_", index, "]");
            }
            Expr::Pack { low, high, .. } => return put!(self, "mov", untyped, " ", dst, ", ", &[low, high][..]),
            Expr::Half { whole, high, .. } => {
                let (before, after) = if high { (" {_, ", "}, ") } else { (" {", ", _}, ") };
                return put!(self, "mov", self.class(whole).untyped(), before, dst, after, whole);
            }
            Expr::Uniform(src) => return put!(self, "shfl.sync.idx.b32 ", dst, ", ", src, ", 0, 31, -1"),
            Expr::TableWord(address) => return put!(self, "ld.shared.b32 ", dst, ", [", address, "]"),
            Expr::Elect => return put!(self, "elect.sync _|", dst, ", -1"),
            // Of `mad.wide` on a shifted index, `ptxas` makes a shift, a high product and two additions. Of this it
            // makes one `IMAD.WIDE`, which is faster except beside `wgmma`: there it cost a copying producer 7%.
            Expr::Ternary(TernaryOp::MadWide, ty, [a, b, addend]) if !self.has_wgmma => {
                let [a, b, addend] = [a, b, addend].map(|operand| (operand, Some(ty)));
                return put!(
                    self,
                    "mul.wide",
                    ty,
                    " ",
                    dst,
                    ", ",
                    a,
                    ", ",
                    b,
                    ";\n\tadd.s64 ",
                    dst,
                    ", ",
                    dst,
                    ", ",
                    addend
                );
            }
            Expr::SlowPath { op, ty, a, b, is_needed, shortcut } => {
                let [a, b, shortcut] = [a, b, shortcut].map(|operand| (operand, Some(ty)));
                put!(self, "mov", untyped, " ", dst, ", ", shortcut, ";\n\t");
                return put!(self, "@", is_needed, " ", op.name(), ty, " ", dst, ", ", a, ", ", b);
            }
            Expr::InBlock { .. } => put!(self, "mapa.shared::cluster.u32"),
            Expr::Unary(op, ty, _) => put!(self, op.name(), ty),
            Expr::Binary(op, ty, ..) => put!(self, op.name(), ty),
            Expr::Ternary(op, ty, _) => put!(self, op.name(), ty),
            Expr::Rounded(op, round, ty, _) => put!(self, op, round.name(), ty),
            Expr::Compare(comparison, ty, ..) => put!(self, "setp.", comparison.name(), ty),
            Expr::Select { .. } => put!(self, "selp", untyped),
            Expr::Convert { to, from, round, .. } => put!(self, "cvt", round.name(), to, from),
            Expr::ConvertPair { to, round, .. } => put!(self, "cvt", round.name(), to, Ty::F32),
        }
        put!(self, " ", dst);
        for operand in expr.operands() {
            put!(self, ", ", operand);
        }
        if let Expr::Ternary(TernaryOp::AndXor, ..) = expr {
            put!(self, ", ", (0xf0 & 0xcc) ^ 0xaa_u32);
        }
    }
}
