//! The syntax tree of a PTX module. It borrows from the text, and gives no meaning to instructions.

mod lexer;
mod parser;
mod source_map;

pub use parser::parse;
use source_map::SourceMap;

use super::types::{Space, Type, low_bits};
use super::{Result, fault};

#[derive(Default)]
pub struct Module<'a> {
    pub variables: Vec<Variable<'a>>,
    /// Entries and device functions that have a body.
    pub functions: Vec<Function<'a>>,
    pub sources: SourceMap<'a>,
}

impl<'a> Module<'a> {
    pub fn entry(&self, name: &str) -> Result<&Function<'a>> {
        let entries = || self.functions.iter().filter(|function| function.is_entry);
        entries().find(|entry| entry.name == name).ok_or_else(|| {
            let names: Vec<_> = entries().map(|entry| entry.name).collect();
            fault!(Launch, "the PTX has no entry `{name}`; its entries are [{}]", names.join(", "))
        })
    }
}

#[derive(Default)]
pub struct Function<'a> {
    pub name: &'a str,
    pub is_entry: bool,
    pub results: Vec<Variable<'a>>,
    pub params: Vec<Variable<'a>>,
    /// From `.reqntid`.
    pub required_threads: Option<[u32; 3]>,
    /// From `.maxntid`.
    pub max_threads: Option<[u32; 3]>,
    /// From `.reqnctapercluster`.
    pub cluster_shape: Option<[u32; 3]>,
    /// From `.maxnreg`.
    pub max_registers: Option<u32>,
    pub body: Vec<Statement<'a>>,
}

pub struct Variable<'a> {
    pub line: u32,
    pub name: &'a str,
    pub space: Space,
    /// In bytes. Zero for dynamic shared memory.
    pub size: usize,
    pub align: usize,
    pub pointer: bool,
    pub initial: Vec<u8>,
}

pub enum Statement<'a> {
    /// `count` is that of `name<count>`.
    Registers {
        name: &'a str,
        count: Option<u32>,
        bits: u32,
    },
    Variable(Variable<'a>),
    Label {
        line: u32,
        name: &'a str,
    },
    /// `name: .branchtargets ...`
    BranchTargets {
        name: &'a str,
        labels: Vec<&'a str>,
    },
    Block(Vec<Statement<'a>>),
    Instruction(Instruction<'a>),
}

pub struct Instruction<'a> {
    pub line: u32,
    pub guard: Option<Operand<'a>>,
    /// With its modifiers.
    pub opcode: &'a str,
    pub operands: Vec<Operand<'a>>,
}

pub enum Operand<'a> {
    Name(&'a str),
    /// `!p`
    Not(&'a str),
    /// `name+8`
    Offset(&'a str, u64),
    Integer(u64),
    /// `0f3F800000`
    Single(u32),
    Double(f64),
    /// `{a, b}`
    Vector(Vec<Operand<'a>>),
    /// `(a, b)`
    List(Vec<Operand<'a>>),
    /// `[a]`, or `[map, {x, y}]`
    Address(Vec<Operand<'a>>),
    /// `d|p`
    Both(&'a str, &'a str),
}

impl Operand<'_> {
    /// The bits of a number that stands where a value of type `ty` is expected.
    pub fn literal(&self, ty: Type) -> Option<u64> {
        let bits = match (self, ty) {
            (&Self::Integer(value), Type::Pred) => u64::from(value != 0),
            (&Self::Integer(value), _) => value,
            (&Self::Single(bits), Type::Float(format)) if format.width() != 32 => {
                format.nearest(f32::from_bits(bits).into())
            }
            (&Self::Single(bits), _) => bits.into(),
            (&Self::Double(value), Type::Float(format)) if format.width() != 64 => format.nearest(value),
            (&Self::Double(value), _) => value.to_bits(),
            _ => return None,
        };
        Some(bits & low_bits(ty.bits()))
    }
}
