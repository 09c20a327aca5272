//! Attributes and dictionaries of them.

use super::aliases::Aliased;
use super::{Parsed, Parser, error};
use crate::layout::Encoding;
use crate::{Attr, AttrKind, Ir, MemorySpace, NamedAttrs, Symbol, Type};

impl Parser<'_> {
    pub(in crate::text) fn attr(&mut self) -> Parsed<Attr> {
        self.nested(|p| {
            let kind = match p.peek() {
                b'#' => return p.dialect_attr(),
                b'"' => AttrKind::String(p.string_symbol()?),
                b'@' => AttrKind::SymbolRef(p.symbol_name()?),
                b'[' => AttrKind::Array(p.delimited("[", "]", Self::attr)?),
                b'{' => AttrKind::Dictionary(p.dictionary()?),
                b'-' | b'0'..=b'9' => p.scalar_attr()?,
                _ => p.keyword_attr()?,
            };
            Ok(p.ir.intern_attr(kind))
        })
    }

    fn keyword_attr(&mut self) -> Parsed<AttrKind> {
        Ok(match self.peek_identifier() {
            "dense" => self.dense_attr()?,
            "array" => self.dense_array_attr()?,
            _ if self.eat("true") => AttrKind::Scalar { bits: 1, ty: Type::I1 },
            _ if self.eat("false") => AttrKind::Scalar { bits: 0, ty: Type::I1 },
            _ if self.eat("unit") => AttrKind::Unit,
            "" if !matches!(self.peek(), b'!' | b'(') => return self.expected("an attribute"),
            _ => AttrKind::Type(self.ty()?),
        })
    }

    pub(in crate::text) fn string_symbol(&mut self) -> Parsed<Symbol> {
        let text = self.string()?;
        Ok(self.ir.symbol(&text))
    }

    /// `@name` or `@"name"`.
    pub(in crate::text) fn symbol_name(&mut self) -> Parsed<Symbol> {
        if !self.eat("@") {
            return self.expected("a symbol, such as '@name'");
        }
        self.bare_or_quoted("a name after '@'")
    }

    fn bare_or_quoted(&mut self, what: &str) -> Parsed<Symbol> {
        if self.peek() == b'"' {
            return self.string_symbol();
        }
        let name = self.identifier(what)?;
        Ok(self.ir.symbol(name))
    }

    /// `{name = value, flag}`, sorted.
    pub(in crate::text) fn dictionary(&mut self) -> Parsed<NamedAttrs> {
        let offset = self.offset();
        let mut attrs = self.delimited("{", "}", |p| {
            let name = p.bare_or_quoted("the name of an attribute")?;
            Ok((name, if p.eat("=") { p.attr()? } else { p.ir.intern_attr(AttrKind::Unit) }))
        })?;
        sort_attrs(&self.ir, &mut attrs, offset)?;
        Ok(attrs)
    }

    pub(in crate::text) fn optional_dictionary(&mut self) -> Parsed<NamedAttrs> {
        if self.peek() == b'{' { self.dictionary() } else { Ok(NamedAttrs::new()) }
    }

    /// `attributes {...}`, where a bare brace would open a region.
    pub(in crate::text) fn keyword_dictionary(&mut self) -> Parsed<NamedAttrs> {
        if self.eat("attributes") { self.dictionary() } else { Ok(NamedAttrs::new()) }
    }

    pub(super) fn encoding(&mut self) -> Parsed<Encoding> {
        let offset = self.offset();
        match *self.attr()?.kind(&self.ir) {
            AttrKind::Encoding(encoding) => Ok(encoding),
            _ => error(offset, "expected an encoding, such as #ttg.blocked<...>"),
        }
    }

    fn dialect_attr(&mut self) -> Parsed<Attr> {
        let offset = self.offset();
        let name = self.name(b'#', "an attribute")?;
        let kind = match name.split_once('.') {
            None => match self.alias(name, offset)? {
                Aliased::Attr(attr) => return Ok(attr),
                _ => return error(offset, format!("expected an attribute, but '{name}' is a location")),
            },
            Some(("#ttg", "shared_memory")) => AttrKind::MemorySpace(MemorySpace::Shared),
            Some(("#ttng", "tensor_memory")) => AttrKind::MemorySpace(MemorySpace::Tensor),
            Some(("#ttg" | "#ttng", _)) => AttrKind::Encoding(self.encoding_body(name, offset)?),
            Some(_) => self.opaque_attr(&name[1..])?,
        };
        Ok(self.ir.intern_attr(kind))
    }

    /// Keeps what stands between the angle brackets, if there are any, on one line and without comments.
    pub(in crate::text) fn opaque_attr(&mut self, name: &str) -> Parsed<AttrKind> {
        let (mut body, mut inner) = (String::new(), Vec::new());
        let mut open = u32::from(self.eat("<"));
        while open > 0 {
            let (offset, mut token) = (self.offset(), None);
            match self.peek() {
                b'"' => drop(self.string()?),
                b'-' if self.eat("->") => {}
                b'#' | b'!' => {
                    inner.push(self.attr()?);
                    token = Some("\n");
                    if !b",>)]}".contains(&self.peek()) {
                        return self.expected("',' or a closing bracket");
                    }
                }
                byte if byte.is_ascii_graphic() => {
                    open = open + u32::from(byte == b'<') - u32::from(byte == b'>');
                    self.advance(1);
                }
                _ => return self.expected("'>'"),
            }
            if open > 0 {
                let text = self.since(offset);
                body.push_str(token.unwrap_or(text));
                if self.offset() as usize > offset as usize + text.len() {
                    body.push(' ');
                }
            }
        }
        Ok(AttrKind::Opaque { name: self.ir.symbol(name), body: self.ir.symbol(&body), inner })
    }
}

/// Sorts by name, and refuses a name that comes twice.
pub fn sort_attrs(ir: &Ir, attrs: &mut NamedAttrs, offset: u32) -> Parsed<()> {
    attrs.sort_unstable_by_key(|(name, _)| name.as_str(ir));
    match attrs.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        Some(pair) => error(offset, format!("duplicate key '{}' among the attributes", pair[0].0.as_str(ir))),
        None => Ok(()),
    }
}
