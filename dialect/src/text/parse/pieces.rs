//! Ops and attributes made from pieces of text, in a module that exists already.

use super::ops::{take_segments, unknown_op};
use super::{Parser, sort_attrs};
use crate::limits::{MAX_OPERANDS, MAX_TEXT_BYTES};
use crate::text::releases;
use crate::{Attr, AttrKind, Ir, NewOp, Op, Value};

impl Ir {
    fn parse_attr(&mut self, text: &str) -> Result<Attr, String> {
        if text.len() > MAX_TEXT_BYTES {
            return Err(format!("an attribute is larger than the limit of {} MiB", MAX_TEXT_BYTES >> 20));
        }
        let mut parser = Parser::within(std::mem::take(self), text, "");
        let attr = parser.attr().and_then(|attr| if parser.at_end() { Ok(attr) } else { parser.expected("the end") });
        *self = parser.ir;
        attr.map_err(|error| format!("cannot read `{text}`: {}", error.message))
    }

    /// Sets an attribute to the value that `text` spells, if that has the form that the op declares for it.
    pub fn set_attr_from_text(&mut self, op: Op, name: &str, text: &str) -> Result<(), String> {
        let attr = self.parse_attr(text)?;
        match op.opcode(self).def().attr(name) {
            Some(def) if !def.form.admits(self, attr) => {
                return Err(format!("attribute '{name}' must be {}, but is {text}", def.form.describe()));
            }
            Some(def) if def.is_default(self, attr) => self.remove_attr(op, name),
            _ if name.is_empty() => return Err("an attribute needs a name".into()),
            _ => self.set_attr(op, name, attr),
        }
        Ok(())
    }
}

impl NewOp {
    /// An op with no regions, from the parts of its generic form. It is still to be verified.
    pub fn from_text(
        ir: &mut Ir,
        name: &str,
        operands: &[Value],
        attrs: &[(&str, &str)],
        result_types: &[&str],
    ) -> Result<Self, String> {
        let mut new = Self::new(releases::opcode_named(name).ok_or_else(|| unknown_op(name))?);
        if operands.len().max(result_types.len()) > MAX_OPERANDS {
            return Err(format!("the op has more than the limit of {MAX_OPERANDS} operands or results"));
        }
        new.operands = operands.into();
        for text in result_types {
            let &AttrKind::Type(ty) = ir.parse_attr(text)?.kind(ir) else {
                return Err(format!("`{text}` is not a type"));
            };
            new.result_types.push(ty);
        }
        for (name, text) in attrs {
            new.attrs.push((ir.symbol(name), ir.parse_attr(text)?));
        }
        take_segments(ir, &mut new).map_err(|message| format!("'{name}' op {message}"))?;
        sort_attrs(ir, &mut new.attrs, 0).map_err(|error| error.message)?;
        let def = new.opcode.def();
        new.attrs.retain(|(name, attr)| !def.attr(name.as_str(ir)).is_some_and(|def| def.is_default(ir, *attr)));
        Ok(new)
    }
}
