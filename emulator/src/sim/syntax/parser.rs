//! Recursive descent over PTX tokens.

use super::lexer::{Token, tokens};
use super::source_map::{Mark, SourceMap};
use super::{Function, Instruction, Module, Operand, Statement, Variable};
use crate::sim::types::{Space, Type};
use crate::sim::{Result, SimError, ensure, fault};

const MAX_NESTING: u32 = 64;
const MAX_VARIABLE_BYTES: usize = 1 << 30;

pub fn parse(text: &str) -> Result<Module<'_>> {
    let mut parser = Parser { tokens: tokens(text)?, position: 0, depth: 0, sources: SourceMap::default() };
    parser.module().map_err(|error| error.at(parser.line()))
}

struct Parser<'a> {
    tokens: Vec<Token<'a>>,
    position: usize,
    depth: u32,
    sources: SourceMap<'a>,
}

impl<'a> Parser<'a> {
    fn peek(&self) -> &'a str {
        self.tokens[self.position].text
    }

    fn line(&self) -> u32 {
        self.tokens[self.position].line
    }

    fn next(&mut self) -> &'a str {
        let text = self.peek();
        self.position += usize::from(!text.is_empty());
        text
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = self.peek() == text;
        self.position += usize::from(found);
        found
    }

    fn expected(&self, what: &str) -> SimError {
        match self.peek() {
            "" => fault!(Syntax, "expected {what}, but the text ends"),
            found => fault!(Syntax, "expected {what}, but found `{found}`"),
        }
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    fn at_name(&self) -> bool {
        self.peek().starts_with(|first: char| first.is_ascii_alphabetic() || "%$_".contains(first))
    }

    fn name(&mut self) -> Result<&'a str> {
        if self.at_name() { Ok(self.next()) } else { Err(self.expected("a name")) }
    }

    fn count(&mut self) -> Result<u32> {
        let count = integer(self.peek()).and_then(|count| count.try_into().ok());
        let count = count.ok_or_else(|| self.expected("a count"))?;
        self.next();
        Ok(count)
    }

    fn skip_rest_of(&mut self, line: u32) {
        while self.line() == line && !self.next().is_empty() {}
    }

    /// `.file`, with a number and a name.
    fn file(&mut self) -> Result<()> {
        let line = self.line();
        self.next();
        let number = self.count()?;
        let name = self.peek().strip_prefix('"').and_then(|name| name.strip_suffix('"'));
        self.sources.files.push((number, name.ok_or_else(|| self.expected("a file name"))?));
        self.skip_rest_of(line);
        Ok(())
    }

    /// `.loc`, with a file's number and a line.
    fn loc(&mut self) -> Result<()> {
        let ptx_line = self.line();
        self.next();
        let source = Some((self.count()?, self.count()?));
        self.sources.marks.push(Mark { ptx_line, source });
        self.skip_rest_of(ptx_line);
        Ok(())
    }

    fn skip_past(&mut self, end: &str) -> Result<()> {
        while !self.peek().is_empty() && self.peek() != end {
            self.next();
        }
        self.expect(end)
    }

    /// Items between commas, up to and including `end`.
    fn list<T>(&mut self, end: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(end) {
            if !items.is_empty() && !self.eat(",") {
                return Err(self.expected(&format!("`,` or `{end}`")));
            }
            items.push(self.nested(&mut item)?);
        }
        Ok(items)
    }

    fn nested<T>(&mut self, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        ensure!(self.depth < MAX_NESTING, Syntax, "brackets are nested more than {MAX_NESTING} deep");
        self.depth += 1;
        let result = inner(self);
        self.depth -= 1;
        result
    }

    fn module(&mut self) -> Result<Module<'a>> {
        let mut module = Module::default();
        loop {
            match self.peek() {
                "" => return Ok(Module { sources: std::mem::take(&mut self.sources), ..module }),
                ".file" => self.file()?,
                ".version" | ".target" => {
                    self.next();
                    while !self.next().is_empty() && self.eat(",") {}
                }
                ".address_size" => {
                    self.next();
                    self.expect("64")?;
                }
                ".section" => self.skip_past("}")?,
                ".pragma" => self.skip_past(";")?,
                ".visible" | ".extern" | ".weak" | ".common" => self.position += 1,
                ".entry" | ".func" => module.functions.extend(self.function()?),
                ".global" | ".const" | ".shared" => module.variables.extend(self.variables()?),
                _ => return Err(self.expected("a directive")),
            }
        }
    }

    /// Gives nothing for a mere declaration.
    fn function(&mut self) -> Result<Option<Function<'a>>> {
        self.sources.marks.push(Mark { ptx_line: self.line(), source: None });
        let mut function = Function { is_entry: self.next() == ".entry", ..Function::default() };
        function.results = self.params()?;
        function.name = self.name()?;
        function.params = self.params()?;
        loop {
            match self.next() {
                ";" => return Ok(None),
                "{" => break,
                ".reqntid" => function.required_threads = Some(self.shape()?),
                ".maxntid" => function.max_threads = Some(self.shape()?),
                ".reqnctapercluster" => function.cluster_shape = Some(self.shape()?),
                ".maxnreg" => function.max_registers = Some(self.count()?),
                ".minnctapersm" | ".maxnctapersm" | ".maxclusterrank" => _ = self.count()?,
                ".explicitcluster" | ".noreturn" => {}
                ".pragma" => self.skip_past(";")?,
                other => return Err(fault!(Syntax, "expected the body of `{}`, but found `{other}`", function.name)),
            }
        }
        function.body = self.block()?;
        Ok(Some(function))
    }

    fn shape(&mut self) -> Result<[u32; 3]> {
        let mut shape = [self.count()?, 1, 1];
        for extent in &mut shape[1..] {
            if self.eat(",") {
                *extent = self.count()?;
            }
        }
        Ok(shape)
    }

    fn params(&mut self) -> Result<Vec<Variable<'a>>> {
        let param = |parser: &mut Self| {
            let qualifiers = parser.qualifiers()?;
            parser.variable(qualifiers)
        };
        if self.eat("(") { self.list(")", param) } else { Ok(Vec::new()) }
    }

    fn variables(&mut self) -> Result<Vec<Variable<'a>>> {
        let qualifiers = self.qualifiers()?;
        self.list(";", |parser| parser.variable(qualifiers))
    }

    fn qualifiers(&mut self) -> Result<Qualifiers> {
        let space = match self.peek() {
            ".global" | ".const" => Space::Global,
            ".shared" => Space::Shared,
            ".local" => Space::Local,
            ".param" => Space::Param,
            _ => return Err(self.expected("a state space")),
        };
        self.next();
        let (mut ty, mut align, mut pointer) = (None, 1, false);
        while let Some(qualifier) = self.peek().strip_prefix('.') {
            self.next();
            match qualifier {
                "ptr" => pointer = true,
                "global" | "shared" | "const" | "local" if pointer => {}
                "align" if pointer => _ = self.count()?,
                "align" => align = self.count()? as usize,
                _ => ty = Some(Type::named(qualifier).ok_or_else(|| fault!(Syntax, "unknown type `.{qualifier}`"))?),
            }
        }
        let ty = ty.ok_or_else(|| self.expected("a type"))?;
        ensure!(align.is_power_of_two() && align <= 1 << 16, Syntax, "{align} is not an alignment");
        Ok(Qualifiers { space, ty, align: align.max(ty.bytes()), pointer })
    }

    fn variable(&mut self, Qualifiers { space, ty, align, pointer }: Qualifiers) -> Result<Variable<'a>> {
        let (line, name) = (self.line(), self.name()?);
        let mut size = ty.bytes();
        while self.eat("[") {
            size = size.saturating_mul(if self.peek() == "]" { 0 } else { self.count()? as usize });
            self.expect("]")?;
        }
        ensure!(size <= MAX_VARIABLE_BYTES, Syntax, "`{name}` is too large to simulate");
        let mut initial = Vec::new();
        if self.eat("=") {
            append_initialiser(&self.operand()?, ty, &mut initial)?;
            ensure!(size == 0 || initial.len() <= size, Syntax, "`{name}` has too many initial values");
        }
        Ok(Variable { line, name, space, size: size.max(initial.len()), align, pointer, initial })
    }

    /// The statements after a `{`.
    fn block(&mut self) -> Result<Vec<Statement<'a>>> {
        let mut body = Vec::new();
        while !self.eat("}") {
            match self.peek() {
                ";" => self.position += 1,
                "{" => {
                    self.next();
                    body.push(Statement::Block(self.nested(Self::block)?));
                }
                ".loc" => self.loc()?,
                ".pragma" => self.skip_past(";")?,
                ".reg" => body.extend(self.registers()?),
                ".shared" | ".local" | ".param" => body.extend(self.variables()?.into_iter().map(Statement::Variable)),
                _ => body.push(self.label_or_instruction()?),
            }
        }
        Ok(body)
    }

    fn registers(&mut self) -> Result<Vec<Statement<'a>>> {
        self.next();
        let ty = self.peek().strip_prefix('.').and_then(Type::named).ok_or_else(|| self.expected("a scalar type"))?;
        self.next();
        self.list(";", |parser| {
            let (name, mut count) = (parser.name()?, None);
            if parser.eat("<") {
                count = Some(parser.count()?);
                parser.expect(">")?;
            }
            Ok(Statement::Registers { name, count, bits: ty.bits() })
        })
    }

    fn label_or_instruction(&mut self) -> Result<Statement<'a>> {
        let line = self.line();
        let guard = if self.eat("@") { Some(self.operand()?) } else { None };
        let name = self.name().map_err(|_| self.expected("an instruction or `}`"))?;
        if guard.is_some() || !self.eat(":") {
            let operands = self.list(";", Self::operand)?;
            Ok(Statement::Instruction(Instruction { line, guard, opcode: name, operands }))
        } else if self.eat(".branchtargets") {
            Ok(Statement::BranchTargets { name, labels: self.list(";", Self::name)? })
        } else {
            Ok(Statement::Label { line, name })
        }
    }

    fn operand(&mut self) -> Result<Operand<'a>> {
        if self.eat("{") {
            self.list("}", Self::operand).map(Operand::Vector)
        } else if self.eat("(") {
            self.list(")", Self::operand).map(Operand::List)
        } else if self.eat("[") {
            self.list("]", Self::operand).map(Operand::Address)
        } else if self.eat("!") {
            self.name().map(Operand::Not)
        } else if self.at_name() {
            let name = self.next();
            match self.peek() {
                "|" => {
                    self.next();
                    Ok(Operand::Both(name, self.name()?))
                }
                "+" | "-" => Ok(Operand::Offset(name, self.offset()?)),
                _ => Ok(Operand::Name(name)),
            }
        } else {
            match self.number()? {
                Operand::Integer(value) => Ok(Operand::Integer(value.wrapping_add(self.offset()?))),
                float => Ok(float),
            }
        }
    }

    /// The sum of the `+ n` and `- n` that follow.
    fn offset(&mut self) -> Result<u64> {
        let mut sum = 0u64;
        while self.eat("+") || self.peek() == "-" {
            let Operand::Integer(term) = self.number()? else {
                return Err(fault!(Syntax, "an offset must be an integer"));
            };
            sum = sum.wrapping_add(term);
        }
        Ok(sum)
    }

    fn number(&mut self) -> Result<Operand<'a>> {
        let negative = self.eat("-");
        let text = self.peek();
        let double = |value: f64| Operand::Double(if negative { -value } else { value });
        let number = match text.split_at_checked(2) {
            Some(("0f" | "0F", bits)) => {
                u32::from_str_radix(bits, 16).ok().map(|bits| Operand::Single(bits ^ u32::from(negative) << 31))
            }
            Some(("0d" | "0D", bits)) => u64::from_str_radix(bits, 16).ok().map(f64::from_bits).map(double),
            _ if text.contains('.') => text.parse().ok().map(double),
            _ => integer(text).map(|value| Operand::Integer(if negative { value.wrapping_neg() } else { value })),
        };
        let number = number.ok_or_else(|| self.expected("an operand"))?;
        self.next();
        Ok(number)
    }
}

#[derive(Clone, Copy)]
struct Qualifiers {
    space: Space,
    ty: Type,
    align: usize,
    pointer: bool,
}

fn integer(text: &str) -> Option<u64> {
    let text = text.strip_suffix('U').unwrap_or(text);
    let (digits, radix) = match text.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (digits, 16),
        Some(("0b" | "0B", digits)) => (digits, 2),
        _ => (text, if text.starts_with('0') { 8 } else { 10 }),
    };
    u64::from_str_radix(digits, radix).ok()
}

fn append_initialiser(value: &Operand, ty: Type, bytes: &mut Vec<u8>) -> Result<()> {
    if let Operand::Vector(items) = value {
        return items.iter().try_for_each(|item| append_initialiser(item, ty, bytes));
    }
    let bits = value.literal(ty).ok_or_else(|| fault!(Syntax, "only numbers are supported as initial values"))?;
    bytes.extend(&bits.to_le_bytes()[..ty.bytes()]);
    Ok(())
}
