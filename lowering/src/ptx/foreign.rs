//! Code that is not ours: calls into the driver, and the user's inline assembly.

use std::fmt::Write;
use std::rc::Rc;

use super::print::{Piece, Printer, put};
use super::{Expr, Function, Reg, Regs};

/// Kernel names start with a letter or `_`, so these are free.
pub(super) const STRING_PREFIX: &str = "$string";
pub(super) const LOCAL_SYMBOL: &str = "$local";

/// PTX Interoperability guide, "System Calls".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SystemCall {
    /// Takes a format and the address of its values.
    Print,
    /// Takes a message, a file, a line, a function and the size of a character. Ends the launch.
    FailAssertion,
}

impl SystemCall {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Print => "vprintf",
            Self::FailAssertion => "__assertfail",
        }
    }

    fn declaration(self) -> &'static str {
        match self {
            Self::Print => ".extern .func (.param .b32 count) vprintf(.param .b64 format, .param .b64 values);\n",
            Self::FailAssertion => {
                ".extern .func __assertfail(.param .b64 message, .param .b64 file, .param .b32 line, \
                 .param .b64 function, .param .b64 size) .noreturn;\n"
            }
        }
    }
}

/// A piece of an assembly template.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fragment {
    Text(String),
    Operand(usize),
    /// An operand that is a constant, written as one.
    Literal(usize),
    /// A number that differs between copies of the template.
    Unique,
}

/// Whole statements, which take no guard.
#[derive(Clone, Debug)]
pub enum Foreign {
    Call { callee: SystemCall, args: Regs },
    Assembly { template: Rc<[Fragment]>, outputs: Regs, inputs: Regs },
}

impl Foreign {
    pub fn inputs(&self) -> &[Reg] {
        let (Self::Call { args: inputs, .. } | Self::Assembly { inputs, .. }) = self;
        inputs
    }

    pub fn outputs(&self) -> &[Reg] {
        match self {
            Self::Call { .. } => &[],
            Self::Assembly { outputs, .. } => outputs,
        }
    }
}

/// What the module declares for its calls.
#[derive(Clone, Debug, Default)]
pub struct Declarations {
    callees: Vec<SystemCall>,
    strings: Vec<String>,
    pub(super) local_bytes: u32,
}

impl Declarations {
    pub(super) fn write(&self, text: &mut String) {
        text.extend(self.callees.iter().map(|callee| callee.declaration()));
        for (index, string) in self.strings.iter().enumerate() {
            let bytes: String = string.bytes().map(|byte| format!("{byte}, ")).collect();
            _ = writeln!(text, ".global .align 1 .b8 {STRING_PREFIX}{index}[{}] = {{{bytes}0}};", string.len() + 1);
        }
    }
}

impl Function {
    /// Starts with all that `first` declares, so that this one's declarations serve a module of both.
    pub fn share_declarations(&mut self, first: &Self) {
        self.declarations = Declarations { local_bytes: 0, ..first.declarations.clone() };
    }

    /// The generic address of `text`, ended by a zero.
    pub fn string(&mut self, text: &str) -> Reg {
        let strings = &mut self.declarations.strings;
        let index = strings.iter().position(|known| known == text).unwrap_or(strings.len());
        strings.extend((index == strings.len()).then(|| text.into()));
        self.intern(Expr::String(index as u32))
    }

    /// The generic address of the thread's one buffer in local memory, which is made to hold `bytes`.
    pub fn local_buffer(&mut self, bytes: u32) -> Reg {
        self.declarations.local_bytes = self.declarations.local_bytes.max(bytes);
        self.intern(Expr::LocalBase)
    }

    pub fn call(&mut self, callee: SystemCall, args: &[Reg]) {
        if !self.declarations.callees.contains(&callee) {
            self.declarations.callees.push(callee);
        }
        self.emit(super::Inst::Foreign(Box::new(Foreign::Call { callee, args: args.into() })));
    }
}

impl Piece for &Foreign {
    fn write(&self, printer: &mut Printer<'_>) {
        match self {
            Foreign::Call { callee, args } => {
                put!(printer, "\t{\n");
                for (index, &arg) in (0u32..).zip(args) {
                    let ty = printer.class(arg).untyped();
                    put!(printer, "\t.param ", ty, " $arg", index, ";\n");
                    put!(printer, "\tst.param", ty, " [$arg", index, "], ", arg, ";\n");
                }
                let returns = *callee == SystemCall::Print;
                put!(printer, if returns { "\t.param .b32 $count;\n\tcall ($count), " } else { "\tcall " });
                put!(printer, callee.name(), ", (");
                (0..args.len() as u32)
                    .for_each(|index| put!(printer, if index == 0 { "$arg" } else { ", $arg" }, index));
                put!(printer, ");\n\t}\n");
            }
            Foreign::Assembly { template, outputs, inputs } => {
                let operand =
                    |index: usize| outputs.get(index).copied().unwrap_or_else(|| inputs[index - outputs.len()]);
                put!(printer, "\t");
                for fragment in template.iter() {
                    match *fragment {
                        Fragment::Text(ref text) => put!(printer, text.as_str()),
                        Fragment::Operand(index) => put!(printer, operand(index)),
                        Fragment::Literal(index) => {
                            let ty = printer.class(operand(index)).int(true);
                            put!(printer, (operand(index), Some(ty)));
                        }
                        Fragment::Unique => put!(printer, outputs[0].as_u32()),
                    }
                }
                put!(printer, "\n");
            }
        }
    }
}
