//! Format strings: one describes an op's syntax to both the parser and the printer.
//!
//! | Piece | Stands for |
//! |---|---|
//! | `{src}` | A group of operands, or an attribute by the name of its accessor |
//! | `{src.ty}` | The types of a group of operands or results |
//! | `{src.ptr}`, `.tensordesc`, `.memdesc` | The same, without the type's name: `<f32>` |
//! | `{offsets.list}` | The numbers of an `array<i32: ...>`, with commas between them |
//! | `{attrs}` | The dictionary of the attributes that the format does not name |
//! | `{signature}` | `(operand types) -> result types` |
//! | `{dep.token}` | `[%dep]` or `[]` if the op gives a token as its last result |
//! | `{barriers.guarded}` | `, %barrier[%predicate]` for each operand of a group and of the next one |
//! | `{? ...}` | Present if its first variable is. Neighbours are read in any order |
//! | a space | A space, if anything follows. One comes after the op's name, unless the format starts with `~` |
//!
//! Anything else is a keyword or punctuation.

use std::sync::OnceLock;

use smallvec::SmallVec;

use super::parse::{Draft, Operand, Operands, Parsed, Parser, error};
use super::print::Printer;
use super::{Syntax, continues_identifier};
use crate::ops::{Arity, AttrDef, AttrForm, OpDef, Opcode, Slot};
use crate::{Attr, AttrKind, Dims, Op, Type};

enum Piece {
    Space,
    Literal(&'static str),
    Operands(Slot),
    /// With the name of the type, if that is left out.
    Types(Slot, Option<&'static str>),
    Attr(&'static AttrDef),
    List(&'static AttrDef),
    Dictionary,
    Signature,
    Token(Slot),
    Guarded(Slot),
    /// Neighbouring optional parts.
    Optional(Vec<Vec<Piece>>),
}

struct Format {
    pieces: Vec<Piece>,
    /// The attributes that have a place of their own.
    named: Vec<&'static str>,
}

impl Format {
    /// Compiled on first use, so that a process pays only for the ops that it meets.
    fn of(opcode: Opcode) -> &'static Self {
        static FORMATS: [OnceLock<Format>; Opcode::ALL.len()] = [const { OnceLock::new() }; Opcode::ALL.len()];
        FORMATS[opcode as usize].get_or_init(|| {
            let Syntax::Format(text) = opcode.def().syntax else { unreachable!("the op has a format") };
            let mut named = Vec::new();
            let mut pieces = compile(opcode.def(), &mut text.trim_start_matches('~'), &mut named);
            if !text.starts_with('~') {
                pieces.insert(0, Piece::Space);
            }
            Self { pieces, named }
        })
    }
}

/// Reads up to the end of the text, or the brace that closes an optional part.
fn compile(def: &'static OpDef, text: &mut &'static str, named: &mut Vec<&'static str>) -> Vec<Piece> {
    let mut pieces = Vec::new();
    while !text.is_empty() {
        let length = match text.as_bytes() {
            [b'{', b'?', ..] | [b'-', b'>', ..] => 2,
            [b'{', ..] => text.find('}').expect("a format closes its braces") + 1,
            bytes => bytes.iter().take_while(|&&byte| continues_identifier(byte)).count().max(1),
        };
        let token;
        (token, *text) = text.split_at(length);
        match token {
            "}" => break,
            " " => pieces.push(Piece::Space),
            "{?" => match (compile(def, text, named), pieces.last_mut()) {
                (part, Some(Piece::Optional(parts))) => parts.push(part),
                (part, _) => pieces.push(Piece::Optional(vec![part])),
            },
            _ if token.starts_with('{') => pieces.push(variable(def, &token[1..length - 1], named)),
            _ => pieces.push(Piece::Literal(token)),
        }
    }
    pieces
}

fn variable(def: &'static OpDef, text: &str, named: &mut Vec<&'static str>) -> Piece {
    let (name, aspect) = text.split_once('.').unwrap_or((text, ""));
    let slot = def.operands.iter().chain(def.results).position(|group| group.name == name);
    match (slot, aspect) {
        (Some(slot), "") => Piece::Operands(slot),
        (Some(slot), "ty") => Piece::Types(slot, None),
        (Some(slot), "ptr") => Piece::Types(slot, Some("!tt.ptr")),
        (Some(slot), "tensordesc") => Piece::Types(slot, Some("!tt.tensordesc")),
        (Some(slot), "memdesc") => Piece::Types(slot, Some("!ttg.memdesc")),
        (Some(slot), "token") => Piece::Token(slot),
        (Some(slot), "guarded") => Piece::Guarded(slot),
        _ if text == "attrs" => Piece::Dictionary,
        _ if text == "signature" => Piece::Signature,
        _ => {
            let attr = def.attrs.iter().find(|attr| attr.accessor == name);
            let attr = attr.unwrap_or_else(|| panic!("the format of {} names no part of it: {text}", def.name));
            named.push(attr.name);
            if aspect == "list" { Piece::List(attr) } else { Piece::Attr(attr) }
        }
    }
}

/// What the text has said of an op so far, each item with its group.
struct Reader<'p, 'a> {
    parser: &'p mut Parser<'a>,
    draft: &'p mut Draft,
    def: &'static OpDef,
    operands: SmallVec<[(Slot, Operand<'a>); 4]>,
    types: SmallVec<[(Slot, Type); 4]>,
    has_signature: bool,
}

pub(super) fn parse(parser: &mut Parser, draft: &mut Draft) -> Parsed<()> {
    let opcode = draft.new.opcode;
    let (operands, types) = Default::default();
    let mut reader = Reader { parser, draft, def: opcode.def(), operands, types, has_signature: false };
    reader.pieces(&Format::of(opcode).pieces)?;
    reader.finish()
}

impl<'a> Reader<'_, 'a> {
    fn pieces(&mut self, pieces: &[Piece]) -> Parsed<()> {
        for piece in pieces {
            match *piece {
                Piece::Space => {}
                Piece::Literal(token) => self.parser.expect(token)?,
                Piece::Operands(slot) => self.operand_group(slot)?,
                Piece::Types(slot, name) => self.group_types(slot, name)?,
                Piece::Attr(def) => {
                    let attr = parse_attr(self.parser, def)?;
                    self.draft.set_attr(&mut self.parser.ir, def.name, attr);
                }
                Piece::List(def) => {
                    let numbers: Dims = self.parser.separated(|p| p.number("a number"))?;
                    self.draft.set_attr(&mut self.parser.ir, def.name, numbers);
                }
                Piece::Dictionary if self.parser.peek() != b'{' => {}
                Piece::Dictionary => self.draft.new.attrs.extend(self.parser.dictionary()?),
                Piece::Signature => self.signature()?,
                Piece::Token(slot) => self.token(slot)?,
                Piece::Guarded(slot) => self.guarded(slot)?,
                Piece::Optional(ref parts) => self.optional(parts)?,
            }
        }
        Ok(())
    }

    fn optional(&mut self, parts: &[Vec<Piece>]) -> Parsed<()> {
        let mut seen = 0u32;
        while let Some(index) = (0..parts.len()).find(|&index| seen >> index & 1 == 0 && self.starts(&parts[index])) {
            seen |= 1 << index;
            self.pieces(&parts[index])?;
        }
        Ok(())
    }

    fn starts(&self, part: &[Piece]) -> bool {
        match part.iter().find(|piece| !matches!(piece, Piece::Space)) {
            Some(Piece::Literal(token)) => self.parser.at(token),
            _ => self.parser.at_operand(),
        }
    }

    fn operand(&mut self, slot: Slot) -> Parsed<()> {
        self.operands.push((slot, self.parser.operand()?));
        Ok(())
    }

    fn operand_group(&mut self, slot: Slot) -> Parsed<()> {
        let arity = self.def.operands[slot].arity;
        if arity == Arity::One || self.parser.at_operand() {
            self.operand(slot)?;
            while arity == Arity::Many && self.parser.eat(",") {
                self.operand(slot)?;
            }
        }
        Ok(())
    }

    fn group_types(&mut self, slot: Slot, name: Option<&str>) -> Parsed<()> {
        let (offset, before) = (self.parser.offset(), self.types.len());
        let operands = self.operands.iter().filter(|operand| operand.0 == slot).count();
        loop {
            let ty = match name {
                Some(name) => self.parser.abbreviated_type(name)?,
                None => self.parser.ty()?,
            };
            self.types.push((slot, ty));
            if self.def.slot(slot).arity != Arity::Many || !self.parser.eat(",") {
                break;
            }
        }
        match self.types.len() - before {
            types if slot < self.def.operands.len() && types != operands => {
                error(offset, format!("{operands} operands present, but {types} types"))
            }
            _ => Ok(()),
        }
    }

    fn signature(&mut self) -> Parsed<()> {
        let offset = self.parser.offset();
        let (inputs, results) = self.parser.signature()?;
        self.operands.sort_by_key(|operand| operand.0);
        let operands: Operands = self.operands.iter().map(|operand| operand.1).collect();
        self.parser.all_typed(&operands, &inputs, offset)?;
        self.draft.new.result_types = results;
        self.has_signature = true;
        Ok(())
    }

    fn token(&mut self, slot: Slot) -> Parsed<()> {
        if self.parser.eat("[") {
            self.types.push((self.def.operands.len() + self.def.results.len() - 1, Type::TOKEN));
            self.operand_group(slot)?;
            self.parser.expect("]")?;
        }
        Ok(())
    }

    fn guarded(&mut self, slot: Slot) -> Parsed<()> {
        while self.parser.eat(",") {
            self.operand(slot)?;
            self.parser.expect("[")?;
            self.operand(slot + 1)?;
            self.parser.expect("]")?;
        }
        Ok(())
    }

    fn spelled(&self, slot: Slot) -> impl Iterator<Item = Type> {
        self.types.iter().filter(move |entry| entry.0 == slot).map(|entry| entry.1)
    }

    /// The type that the op's rules give each value of a group whose types the text leaves out.
    fn implied(&mut self, slot: Slot) -> Option<Type> {
        self.def.types.iter().filter(|entry| entry.0 == slot).find_map(|&(_, rule)| match rule.other() {
            Some(other) => {
                let other = self.spelled(other).next()?;
                rule.derive(&mut self.parser.ir, other)
            }
            None => rule.exact(),
        })
    }

    fn finish(&mut self) -> Parsed<()> {
        let has_segments = self.def.has_segments();
        for slot in 0..self.def.operands.len() {
            let mut types: SmallVec<[Type; 4]> = self.spelled(slot).collect();
            let start = self.draft.new.operands.len();
            for index in 0..self.operands.len() {
                let (group, operand) = self.operands[index];
                if group != slot {
                    continue;
                }
                if types.is_empty() {
                    types.extend(self.implied(slot));
                }
                if let Some(&ty) = types.get(self.draft.new.operands.len() - start).or(types.last()) {
                    self.parser.typed(operand, ty)?;
                }
                self.draft.new.operands.push(operand.value);
            }
            if has_segments {
                self.draft.new.segments.push((self.draft.new.operands.len() - start) as u16);
            }
        }
        if !self.has_signature {
            (0..self.def.results.len()).try_for_each(|group| self.result_types(self.def.operands.len() + group))?;
        }
        Ok(())
    }

    fn result_types(&mut self, slot: Slot) -> Parsed<()> {
        let mut types: SmallVec<[Type; 4]> = self.spelled(slot).collect();
        let rule = self.def.types.iter().find_map(|&(group, rule)| rule.other().filter(|_| group == slot));
        match (self.def.slot(slot).arity, rule) {
            _ if !types.is_empty() => {}
            (Arity::Many, Some(other)) => types.extend(self.spelled(other)),
            (Arity::One, _) => match self.implied(slot) {
                Some(ty) => types.push(ty),
                None => {
                    let message = format!("'{}' op must be given a pointer or a tensor of pointers", self.def.name);
                    return error(self.draft.place.offset, message);
                }
            },
            _ => {}
        }
        self.draft.new.result_types.extend_from_slice(&types);
        Ok(())
    }
}

fn parse_attr(parser: &mut Parser, def: &AttrDef) -> Parsed<Attr> {
    let offset = parser.offset();
    let kind = match def.form {
        AttrForm::Unit => AttrKind::Unit,
        AttrForm::String => AttrKind::String(parser.string_symbol()?),
        AttrForm::SymbolRef => AttrKind::SymbolRef(parser.symbol_name()?),
        AttrForm::Flags(name, _) => parser.opaque_attr(name)?,
        AttrForm::Enum(keywords) => {
            let word = if parser.peek() == b'"' { parser.string()? } else { parser.identifier("a keyword")?.into() };
            let Some(bits) = keywords.number(&word) else {
                let words: Vec<_> = keywords.cases.iter().map(|case| case.0).collect();
                return error(offset, format!("'{}' must be one of {}, but is '{word}'", def.name, words.join(", ")));
            };
            AttrKind::Scalar { bits, ty: keywords.storage }
        }
        AttrForm::I32 => AttrKind::Scalar { bits: parser.number("a number")?.into(), ty: Type::I32 },
        _ => return parser.attr(),
    };
    Ok(parser.ir.intern_attr(kind))
}

pub(super) fn print(printer: &mut Printer, op: Op) {
    let format = Format::of(op.opcode(printer.ir));
    print_pieces(printer, op, format, &format.pieces);
    printer.drop_space();
}

fn print_pieces(p: &mut Printer, op: Op, format: &Format, pieces: &[Piece]) {
    let ir = p.ir;
    for piece in pieces {
        match *piece {
            Piece::Space => p.space(),
            Piece::Literal(token) => p.text(token),
            Piece::Operands(slot) => p.values(op.slot(ir, slot)),
            Piece::Types(slot, None) => p.types_of(op.slot(ir, slot)),
            Piece::Types(slot, Some(name)) => p.abbreviated_type(op.slot(ir, slot)[0].ty(ir), name),
            Piece::Attr(def) => op.attr(ir, def.name).into_iter().for_each(|attr| print_attr(p, def, attr)),
            Piece::List(def) => {
                let numbers: Dims = op.get(ir, def.name).unwrap_or_default();
                p.list("", numbers, |p, number| p.text(&number.to_string()), "");
            }
            Piece::Dictionary => p.other_attrs(op, "", &format.named),
            Piece::Signature => p.signature_of(op),
            Piece::Token(slot) => {
                if op.results(ir).last().is_some_and(|result| result.ty(ir) == Type::TOKEN) {
                    p.list("[", op.slot(ir, slot).iter().copied(), Printer::value, "]");
                }
            }
            Piece::Guarded(slot) => {
                for (&value, &guard) in op.slot(ir, slot).iter().zip(op.slot(ir, slot + 1)) {
                    p.list(", ", [value], Printer::value, "");
                    p.list("[", [guard], Printer::value, "]");
                }
            }
            Piece::Optional(ref parts) => {
                for part in parts {
                    let is_present = part.iter().find_map(|piece| match *piece {
                        Piece::Operands(slot) | Piece::Types(slot, _) => Some(!op.slot(ir, slot).is_empty()),
                        Piece::Attr(def) => Some(op.attr(ir, def.name).is_some_and(|attr| !def.is_default(ir, attr))),
                        _ => None,
                    });
                    if is_present == Some(true) {
                        print_pieces(p, op, format, part);
                    }
                }
            }
        }
    }
}

fn print_attr(p: &mut Printer, def: &AttrDef, attr: Attr) {
    match (def.form, attr.kind(p.ir)) {
        (AttrForm::Unit, _) => {}
        (AttrForm::Enum(keywords), &AttrKind::Scalar { bits, .. }) => p.text(keywords.spelling(bits).unwrap_or("?")),
        (AttrForm::Flags(..), AttrKind::Opaque { body, .. }) => p.list("<", [body.as_str(p.ir)], Printer::text, ">"),
        (AttrForm::I32, AttrKind::Scalar { bits, .. }) => p.text(&bits.to_string()),
        _ => p.attr(attr),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_format_spells_each_operand_once_and_has_a_dictionary() {
        fn flatten(pieces: &[Piece]) -> Vec<&Piece> {
            (pieces.iter())
                .flat_map(|piece| match piece {
                    Piece::Optional(parts) => parts.iter().flat_map(|part| flatten(part)).collect(),
                    piece => vec![piece],
                })
                .collect()
        }
        for &opcode in Opcode::ALL.iter().filter(|opcode| matches!(opcode.def().syntax, Syntax::Format(_))) {
            let pieces = flatten(&Format::of(opcode).pieces);
            let mut slots: Vec<Slot> = (pieces.iter())
                .flat_map(|piece| match **piece {
                    Piece::Operands(slot) | Piece::Token(slot) => slot..slot + 1,
                    Piece::Guarded(slot) => slot..slot + 2,
                    _ => 0..0,
                })
                .collect();
            slots.sort_unstable();
            assert_eq!(slots, Vec::from_iter(0..opcode.def().operands.len()), "{opcode:?}");
            assert!(pieces.iter().any(|piece| matches!(piece, Piece::Dictionary)), "{opcode:?}");
        }
    }
}
