//! Takes one instruction apart. Modifiers and operands are consumed as they are understood, and whatever is left over
//! is an error, so nothing is skipped in silence.

use super::float::Rounding;
use super::machine::{Context, Reg, Row};
use super::program::{Action, Builder, Compute, Convergence, Flow, Instruction, Label, Predicate, Preset, Symbol};
use super::syntax::{self, Operand};
use super::types::{B32, Space, Type};
use super::{Result, ensure, fault};

pub struct Decoder<'b, 'a> {
    pub builder: &'b mut Builder<'a>,
    source: &'a syntax::Instruction<'a>,
    pub mnemonic: &'a str,
    modifiers: Vec<&'a str>,
    operands: &'a [Operand<'a>],
    reads: Vec<Reg>,
    writes: Vec<Reg>,
    convergence: Convergence,
    pub is_strong: bool,
}

/// `[base + offset]`
#[derive(Clone, Copy)]
pub struct Address {
    pub space: Space,
    pub base: Reg,
    pub offset: u64,
}

pub fn effect(effect: impl Fn(&mut Context) -> Result<Flow> + 'static) -> Result<Action> {
    Ok(Action::Effect(Box::new(effect)))
}

/// An effect after which the lanes go on to the next instruction.
pub fn simple_effect(run: impl Fn(&mut Context) -> Result<()> + 'static) -> Result<Action> {
    effect(move |cx| run(cx).map(|()| Flow::Next))
}

pub fn no_effect() -> Result<Action> {
    simple_effect(|_| Ok(()))
}

/// `compute` gets the sources and the destinations in the order in which they were decoded, and the active lanes.
pub fn pure(compute: impl Fn(&[&Row], &mut [Row], u32) + 'static) -> Result<Action> {
    Ok(Action::Pure(Box::new(compute)))
}

/// One result from `N` sources, lane by lane.
pub fn lanewise<const N: usize>(compute: impl Fn([u64; N]) -> u64 + 'static) -> Result<Action> {
    Ok(Action::Pure(in_each_lane(compute)))
}

pub fn in_each_lane<const N: usize>(compute: impl Fn([u64; N]) -> u64 + 'static) -> Box<Compute> {
    Box::new(move |inputs, outputs, _| {
        let inputs: [&Row; N] = std::array::from_fn(|index| inputs[index]);
        for (lane, output) in outputs[0].iter_mut().enumerate() {
            *output = compute(inputs.map(|row| row[lane]));
        }
    })
}

impl<'b, 'a> Decoder<'b, 'a> {
    pub fn new(builder: &'b mut Builder<'a>, source: &'a syntax::Instruction<'a>) -> Self {
        let mut parts = source.opcode.split('.');
        Self {
            builder,
            source,
            mnemonic: parts.next().unwrap_or_default(),
            modifiers: parts.collect(),
            operands: &source.operands,
            reads: Vec::new(),
            writes: Vec::new(),
            convergence: Convergence::None,
            is_strong: false,
        }
    }

    pub fn finish(self, guard: Option<Predicate>, action: Action) -> Result<Instruction<'a>> {
        ensure!(self.modifiers.is_empty(), Syntax, "the simulator does not know the modifier `.{}`", self.modifiers[0]);
        ensure!(self.operands.is_empty(), Syntax, "too many operands");
        Ok(Instruction {
            line: self.source.line,
            opcode: self.source.opcode,
            guard,
            convergence: self.convergence,
            is_strong: self.is_strong,
            reads: self.reads.into(),
            writes: self.writes.into(),
            action,
        })
    }

    /// Consumes the first modifier that `parse` accepts.
    pub fn modifier<T>(&mut self, parse: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let (index, value) = self.modifiers.iter().enumerate().find_map(|(index, name)| Some((index, parse(name)?)))?;
        self.modifiers.remove(index);
        Some(value)
    }

    pub fn flag(&mut self, name: &str) -> bool {
        self.any_of(&[name]).is_some()
    }

    pub fn any_of(&mut self, names: &[&str]) -> Option<&'a str> {
        self.modifier(|modifier| names.contains(&modifier).then_some(modifier))
    }

    pub fn one_of(&mut self, names: &[&str]) -> Result<&'a str> {
        self.any_of(names).ok_or_else(|| fault!(Syntax, "expected the modifier .{}", names.join(" or .")))
    }

    pub fn require(&mut self, names: &[&str]) -> Result<()> {
        names.iter().try_for_each(|name| self.one_of(&[name]).map(drop))
    }

    /// Consumes modifiers that change nothing in the simulator.
    pub fn ignore(&mut self, names: &[&str]) {
        self.modifiers.retain(|modifier| !names.contains(modifier));
    }

    /// The `n` of a modifier such as `.v4` or `.x2`.
    pub fn numbered(&mut self, prefix: &str) -> Option<usize> {
        self.modifier(|name| name.strip_prefix(prefix)?.parse::<u8>().ok()).map(usize::from)
    }

    pub fn optional_type(&mut self) -> Option<Type> {
        self.modifier(Type::named)
    }

    pub fn ty(&mut self) -> Result<Type> {
        self.optional_type().ok_or_else(|| fault!(Syntax, "a type is missing, or is unknown to the simulator"))
    }

    pub fn rounding(&mut self, suffix: &str) -> Option<Rounding> {
        self.modifier(|name| match name.strip_suffix(suffix)? {
            "rn" => Some(Rounding::NearestEven),
            "rna" => Some(Rounding::NearestAway),
            "rz" => Some(Rounding::Zero),
            "rm" => Some(Rounding::Down),
            "rp" => Some(Rounding::Up),
            _ => None,
        })
    }

    pub fn space(&mut self) -> Space {
        let space = self.modifier(|name| match name {
            "global" | "const" => Some(Space::Global),
            "shared" | "shared::cta" => Some(Space::Shared),
            "shared::cluster" => Some(Space::SharedCluster),
            "local" => Some(Space::Local),
            "param" | "param::entry" | "param::func" => Some(Space::Param),
            _ => None,
        });
        space.unwrap_or(Space::Generic)
    }

    pub fn ignore_scope(&mut self) {
        self.ignore(&["cta", "cluster", "gpu", "sys"]);
    }

    /// Consumes cache hints, and says whether a cache policy follows the other operands.
    pub fn cache_hints(&mut self) -> bool {
        let has_policy = self.flag("L2::cache_hint");
        self.modifiers.retain(|name| !name.starts_with("L1::") && !name.starts_with("L2::"));
        has_policy
    }

    /// Makes the whole warp execute the instruction together.
    pub fn converge(&mut self) {
        self.convergence = Convergence::Warp;
    }

    /// Consumes `.sync.aligned`.
    pub fn sync_aligned(&mut self) -> Result<()> {
        self.converge();
        self.require(&["sync", "aligned"])
    }

    /// Consumes a `membermask` operand.
    pub fn members(&mut self) -> Result<Reg> {
        let members = self.source(B32)?;
        self.convergence = Convergence::Members(members);
        Ok(members)
    }

    pub fn remaining(&self) -> &'a [Operand<'a>] {
        self.operands
    }

    pub fn operand(&mut self) -> Result<&'a Operand<'a>> {
        self.operands.split_off_first().ok_or_else(|| fault!(Syntax, "too few operands"))
    }

    /// The items of a vector operand, or a scalar operand alone.
    pub fn items(&mut self) -> Result<&'a [Operand<'a>]> {
        Ok(match self.operand()? {
            Operand::Vector(items) => items,
            scalar => std::slice::from_ref(scalar),
        })
    }

    fn exactly(&mut self, count: usize) -> Result<&'a [Operand<'a>]> {
        let items = self.items()?;
        ensure!(items.len() == count, Syntax, "expected {count} registers in an operand, but found {}", items.len());
        Ok(items)
    }

    pub fn immediate(&mut self) -> Result<u64> {
        match self.operand()? {
            &Operand::Integer(value) => Ok(value),
            _ => Err(fault!(Syntax, "expected an integer constant")),
        }
    }

    pub fn label_named(&mut self, name: &'a str) -> Result<Label> {
        match self.builder.resolve(name)? {
            Symbol::Label(label) => Ok(label),
            _ => Err(fault!(Syntax, "`{name}` is not a label")),
        }
    }

    pub fn name(&mut self) -> Result<&'a str> {
        match self.operand()? {
            Operand::Name(name) => Ok(name),
            _ => Err(fault!(Syntax, "expected a name")),
        }
    }

    fn check_width(&self, name: &str, reg: Reg, ty: Type, fit: Fit) -> Result<()> {
        let (has, needs) = (self.builder.bits(reg), ty.bits());
        let fits = has == needs || fit == Fit::OrWider && has > needs;
        ensure!(fits, Syntax, "`{name}` has {has} bits where {needs} are expected");
        Ok(())
    }

    pub fn read(&mut self, operand: &Operand<'a>, ty: Type, fit: Fit) -> Result<Reg> {
        let reg = match (operand, operand.literal(ty)) {
            (_, Some(bits)) => self.builder.preset(Preset::Constant(bits)),
            (&Operand::Name(name), _) => match self.builder.resolve(name)? {
                Symbol::Register(reg) => self.check_width(name, reg, ty, fit).map(|()| reg)?,
                Symbol::ReadOnly(reg, _) => reg,
                _ => return Err(fault!(Syntax, "`{name}` is not a value")),
            },
            _ => return Err(fault!(Syntax, "expected a register or a constant")),
        };
        self.reads.push(reg);
        Ok(reg)
    }

    pub fn write(&mut self, operand: &Operand<'a>, ty: Type, fit: Fit) -> Result<Reg> {
        let reg = match *operand {
            Operand::Name("_") => self.builder.new_register("_", ty.bits()),
            Operand::Name(name) => match self.builder.resolve(name)? {
                Symbol::Register(reg) => self.check_width(name, reg, ty, fit).map(|()| reg)?,
                _ => return Err(fault!(Syntax, "`{name}` cannot be written")),
            },
            _ => return Err(fault!(Syntax, "expected a register as the destination")),
        };
        self.writes.push(reg);
        Ok(reg)
    }

    pub fn source(&mut self, ty: Type) -> Result<Reg> {
        let operand = self.operand()?;
        self.read(operand, ty, Fit::Exact)
    }

    pub fn optional_source(&mut self, present: bool, ty: Type) -> Result<Option<Reg>> {
        present.then(|| self.source(ty)).transpose()
    }

    pub fn sources(&mut self, count: usize, ty: Type, fit: Fit) -> Result<Vec<Reg>> {
        self.exactly(count)?.iter().map(|item| self.read(item, ty, fit)).collect()
    }

    pub fn destination(&mut self, ty: Type) -> Result<Reg> {
        let operand = self.operand()?;
        self.write(operand, ty, Fit::Exact)
    }

    pub fn destinations(&mut self, count: usize, ty: Type, fit: Fit) -> Result<Vec<Reg>> {
        self.exactly(count)?.iter().map(|item| self.write(item, ty, fit)).collect()
    }

    /// `d|p`, or `d` alone. Either way there are two destinations.
    pub fn destination_and_predicate(&mut self, ty: Type) -> Result<()> {
        let (first, second) = match *self.operand()? {
            Operand::Both(first, second) => (first, second),
            Operand::Name(first) => (first, "_"),
            _ => return Err(fault!(Syntax, "expected a register as the destination")),
        };
        self.write(&Operand::Name(first), ty, Fit::Exact)?;
        self.write(&Operand::Name(second), Type::Pred, Fit::Exact).map(drop)
    }

    pub fn predicate(&mut self) -> Result<Predicate> {
        let operand = self.operand()?;
        let predicate = self.builder.predicate(operand)?;
        self.reads.push(predicate.reg);
        Ok(predicate)
    }

    /// Makes the carry flag the last source, the last destination, or both.
    pub fn use_carry(&mut self, reads: bool, writes: bool) {
        let carry = self.builder.carry();
        self.reads.extend(reads.then_some(carry));
        self.writes.extend(writes.then_some(carry));
    }

    pub fn next_is_predicate(&mut self) -> bool {
        let [name @ (Operand::Name(_) | Operand::Not(_)), ..] = self.operands else { return false };
        self.builder.predicate(name).is_ok()
    }

    /// Forgets the registers decoded so far: the instruction checks its own use of them.
    pub fn untrack_registers(&mut self) {
        self.reads.clear();
        self.writes.clear();
    }

    pub fn address(&mut self, space: Space) -> Result<Address> {
        match self.operand()? {
            Operand::Address(parts) if parts.len() == 1 => self.address_of(&parts[0], space),
            _ => Err(fault!(Syntax, "expected an address in brackets")),
        }
    }

    /// A register, a variable or a number, with an optional offset.
    pub fn address_of(&mut self, operand: &Operand<'a>, space: Space) -> Result<Address> {
        let (name, offset) = match *operand {
            Operand::Name(name) => (name, 0),
            Operand::Offset(name, offset) => (name, offset),
            _ => return Ok(Address { space, base: self.read(operand, Type::Bits(64), Fit::Exact)?, offset: 0 }),
        };
        let (base, space) = match self.builder.resolve(name)? {
            Symbol::ReadOnly(reg, Some(declared)) => (reg, declared),
            Symbol::Register(reg) | Symbol::ReadOnly(reg, None) => (reg, space),
            _ => return Err(fault!(Syntax, "`{name}` is not an address")),
        };
        self.reads.push(base);
        Ok(Address { space, base, offset })
    }

    /// Consumes a destination and `N` sources of the given types.
    pub fn signature<const N: usize>(&mut self, result: Type, sources: [Type; N]) -> Result<()> {
        self.destination(result)?;
        sources.into_iter().try_for_each(|ty| self.source(ty).map(drop))
    }

    /// An instruction with one destination and `N` sources, which arrive zero-extended.
    pub fn map<const N: usize>(
        &mut self,
        result: Type,
        sources: [Type; N],
        compute: impl Fn([u64; N]) -> u64 + 'static,
    ) -> Result<Action> {
        self.signature(result, sources)?;
        lanewise(compute)
    }
}

/// How wide a register may be. `ld`, `st` and `cvt` take registers wider than their type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    Exact,
    OrWider,
}
