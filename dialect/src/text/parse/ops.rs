//! Ops: their results, their generic form, and the choice of a custom one.

use smallvec::SmallVec;

use super::locations::Located;
use super::{Operands, Parsed, Parser, Place, error, sort_attrs};
use crate::limits::MAX_OPERANDS;
use crate::ops::{Arity, AttrValue, Opcode, Traits, Unregistered};
use crate::text::{SEGMENT_SIZES, Syntax, format, releases};
use crate::verify::check_parts;
use crate::{AttrKind, Block, Ir, Location, NewOp, Position};

/// The op that is being read.
pub struct Draft {
    pub new: NewOp,
    /// Where its name stands.
    pub place: Place,
}

impl Draft {
    pub fn set_attr(&mut self, ir: &mut Ir, name: &str, value: impl AttrValue) {
        self.new.attrs.push((ir.symbol(name), value.write(ir)));
    }
}

/// `%name` or `%name:count`, with its offset.
type ResultName<'a> = (&'a str, u32, u32);

impl<'a> Parser<'a> {
    pub(super) fn operation(&mut self, block: Block) -> Parsed<()> {
        let mut names = SmallVec::<[ResultName; 2]>::new();
        if self.peek() == b'%' {
            names = self.separated(Self::result_name)?;
            self.expect("=")?;
        }
        let place = self.place();
        let is_generic = self.peek() == b'"';
        let mut draft = Draft { new: self.named_op()?, place };
        match draft.new.opcode.def().syntax {
            _ if is_generic => self.generic_form(&mut draft)?,
            Syntax::Format(_) => format::parse(self, &mut draft)?,
            Syntax::Custom(custom) => (custom.parse)(self, &mut draft)?,
            Syntax::Generic => {
                let name = draft.new.opcode.name();
                return error(place.offset, format!("'{name}' has only the generic form; write \"{name}\"(...)"));
            }
        }
        self.finish_op(draft, &names, block)
    }

    fn result_name(&mut self) -> Parsed<ResultName<'a>> {
        let offset = self.offset();
        let name = self.name(b'%', "the name of a result")?;
        match if self.eat(":") { self.number("the number of results")? } else { 1 } {
            0 => error(offset, "a name must stand for at least one result"),
            count => Ok((name, count, offset)),
        }
    }

    /// Reads an op's name, and gives an op of that kind with no parts yet.
    fn named_op(&mut self) -> Parsed<NewOp> {
        let (offset, is_generic) = (self.offset(), self.peek() == b'"');
        let name = match self.peek_identifier().len() {
            _ if is_generic => self.string()?,
            0 => return error(offset, format!("expected an operation, but found {}", self.next_token())),
            length => self.advance(length).into(),
        };
        match releases::opcode_named(&name) {
            Some(opcode) => Ok(NewOp::new(opcode)),
            None if name == "module" => Ok(NewOp::new(Opcode::Module)),
            None if !is_generic || name.is_empty() || is_of_known_dialect(&name) => error(offset, unknown_op(&name)),
            None if !self.allows_unregistered => {
                error(offset, unknown_op(&name) + ", and `warploom-opt --allow-unregistered-dialect` keeps others")
            }
            None => {
                let mut new = NewOp::new(Opcode::Unregistered);
                new.attrs.push((self.ir.symbol(Unregistered::NAME), self.ir.symbol(&name).write(&mut self.ir)));
                Ok(new)
            }
        }
    }

    fn finish_op(&mut self, draft: Draft, names: &[ResultName<'a>], block: Block) -> Parsed<()> {
        let Draft { mut new, place } = draft;
        let (def, results) = (new.opcode.def(), new.result_types.len());
        if new.operands.len().max(results) > MAX_OPERANDS {
            return error(
                place.offset,
                format!("the op has more than the limit of {MAX_OPERANDS} operands or results"),
            );
        }
        let named: u64 = names.iter().map(|&(_, count, _)| u64::from(count)).sum();
        if let Some(&(_, _, offset)) = names.first().filter(|_| named != results as u64) {
            return error(offset, format!("operation defines {results} results but was provided {named} to bind"));
        }
        if !new.attrs.is_empty() {
            releases::split_cache_policy(&mut self.ir, &mut new, place.offset)?;
            let ir = &self.ir;
            sort_attrs(ir, &mut new.attrs, place.offset)?;
            new.attrs.retain(|(name, attr)| !def.attr(name.as_str(ir)).is_some_and(|def| def.is_default(ir, *attr)));
        }
        let op = self.ir.create_op(new, Location::UNKNOWN);
        self.ir.move_op(op, Position::End(block));
        let trailing = self.trailing_loc()?;
        self.locate(Located::Op(op), place, trailing);
        let mut next = 0;
        for &(name, count, offset) in names {
            self.define(name, offset, op.results(&self.ir)[next], count)?;
            next += count as usize;
        }
        Ok(())
    }

    /// `(operands)[successors] <{properties}> (regions) {attributes} : signature`.
    fn generic_form(&mut self, draft: &mut Draft) -> Parsed<()> {
        let new = &mut draft.new;
        let operands: Operands = self.delimited("(", ")", Self::operand)?;
        if self.at("[") {
            new.successors = self.delimited("[", "]", Self::successor)?;
        }
        if self.eat("<") {
            let properties = self.dictionary()?;
            if new.opcode == Opcode::Unregistered {
                let properties = self.ir.intern_attr(AttrKind::Dictionary(properties));
                new.attrs.push((self.ir.symbol(Unregistered::PROPERTIES), properties));
            } else {
                new.attrs = properties;
            }
            self.expect(">")?;
        }
        if self.at("(") {
            let opcode = new.opcode;
            new.regions = self.delimited("(", ")", |p| p.region(opcode, &[]))?;
        }
        new.attrs.extend(self.optional_dictionary()?);
        self.expect(":")?;
        let offset = self.offset();
        let crate::TypeKind::Function { inputs, results } = self.ty()?.kind(&self.ir).clone() else {
            return error(offset, "expected a function type: `(operand types) -> result types`");
        };
        new.operands = self.all_typed(&operands, &inputs, offset)?;
        new.result_types = results.into();
        let name = new.opcode.name();
        take_segments(&self.ir, new).or_else(|message| error(draft.place.offset, format!("'{name}' op {message}")))
    }
}

/// Finds the size of each group of operands, and checks that the op has the parts that it is declared with.
pub(super) fn take_segments(ir: &Ir, new: &mut NewOp) -> Result<(), String> {
    let def = new.opcode.def();
    if def.traits.contains(Traits::EQUAL_GROUPS) {
        let fixed = def.operands.iter().filter(|group| group.arity == Arity::One).count();
        let size = new.operands.len().saturating_sub(fixed) / (def.operands.len() - fixed);
        new.segments =
            def.operands.iter().map(|group| if group.arity == Arity::One { 1 } else { size as u16 }).collect();
    } else if def.has_segments() {
        let missing = || format!("requires the attribute '{SEGMENT_SIZES}', an `array<i32: ...>` of counts");
        let index = new.attrs.iter().position(|(name, _)| name.as_str(ir) == SEGMENT_SIZES).ok_or_else(missing)?;
        let AttrKind::DenseArray { elements, .. } = new.attrs.remove(index).1.kind(ir) else { return Err(missing()) };
        new.segments =
            elements.iter().map(|&size| u16::try_from(size).map_err(|_| missing())).collect::<Result<_, _>>()?;
    }
    check_parts(
        def,
        &new.segments,
        [new.operands.len(), new.result_types.len(), new.successors.len(), new.regions.len()],
    )
}

/// Whether Warploom reads the whole of the dialect that an op or a type is in, so that an unknown name is a mistake.
pub(super) fn is_of_known_dialect(name: &str) -> bool {
    name.split_once('.').is_some_and(|(dialect, _)| matches!(dialect, "tt" | "ttg" | "ttng" | "wl"))
}

pub(super) fn unknown_op(name: &str) -> String {
    let shared_prefix = |known: &&str| known.bytes().zip(name.bytes()).take_while(|(a, b)| a == b).count();
    let known = Opcode::ALL.iter().filter(|&&opcode| opcode != Opcode::Unregistered);
    let nearest = known.map(|opcode| opcode.name()).rev().max_by_key(shared_prefix);
    match nearest.filter(|known| shared_prefix(known) + 2 >= known.len().max(name.len())) {
        Some(known) => format!("custom op '{name}' is unknown; did you mean '{known}'?"),
        None if name.starts_with("ttg.") || name.starts_with("ttng.") => {
            format!("custom op '{name}' is unknown; {}", releases::WAY_OUT)
        }
        None => format!("custom op '{name}' is unknown; docs/ir.md lists the ops that Warploom reads"),
    }
}
