//! Attributes and locations.

use super::Printer;
use super::aliases::Aliased;
use crate::text::{continues_identifier, float, starts_identifier};
use crate::{Attr, AttrKind, Loc, LocKind, MemorySpace, Signedness, Symbol, Type, TypeKind};

/// A dense literal with more elements is written as one hexadecimal string.
const LONGEST_LIST: usize = 100;

impl Printer<'_> {
    pub(in crate::text) fn attr(&mut self, attr: Attr) {
        let ir = self.ir;
        match *attr.kind(ir) {
            AttrKind::Unit => self.text("unit"),
            AttrKind::Scalar { bits, ty } => self.scalar(bits, ty),
            AttrKind::Dense { ref elements, ty } => {
                self.text("dense<");
                match elements.len() {
                    _ if self.aliases.collecting => {}
                    1 => self.number(elements[0], ty.element(ir)),
                    ..=LONGEST_LIST => self.dense_list(elements, ty.shape(ir), ty.element(ir)),
                    _ => self.dense_hex(elements, ty.element(ir)),
                }
                self.text("> : ");
                self.ty(ty);
            }
            AttrKind::DenseArray { ref elements, element } => {
                self.text("array<");
                self.ty(element);
                let open = if elements.is_empty() { "" } else { ": " };
                self.list(open, elements, |p, &number| p.number(number as u64, element), ">");
            }
            AttrKind::String(text) => self.string(text),
            AttrKind::SymbolRef(name) => self.list("@", [name], Self::bare_or_quoted, ""),
            AttrKind::Type(ty) => self.ty(ty),
            AttrKind::Array(ref items) => self.list("[", items.iter().copied(), Self::array_item, "]"),
            AttrKind::Dictionary(ref attrs) => self.dictionary(attrs.iter().copied()),
            AttrKind::Encoding(encoding) => self.encoding(encoding),
            AttrKind::MemorySpace(space) => self.memory_space(space),
            AttrKind::Opaque { .. } if self.alias(Aliased::Opaque(attr)) => {}
            AttrKind::Opaque { .. } => self.opaque_in_full("#", attr),
        }
    }

    pub(super) fn opaque_in_full(&mut self, sigil: &str, attr: Attr) {
        let AttrKind::Opaque { name, body, inner } = attr.kind(self.ir) else { return };
        write!(self, "{sigil}{}", name.as_str(self.ir));
        let body = body.as_str(self.ir);
        if !body.is_empty() {
            self.text("<");
            for (index, text) in body.split('\n').enumerate() {
                self.text(text);
                inner.get(index).into_iter().for_each(|&attr| self.attr(attr));
            }
            self.text(">");
        }
    }

    /// In an array, a number leaves out the type that it would be read as.
    fn array_item(&mut self, attr: Attr) {
        match *attr.kind(self.ir) {
            AttrKind::Scalar { bits, ty: Type::I64 } => self.number(bits, Type::I64),
            AttrKind::Scalar { bits, ty: Type::F64 } if float::spell(crate::FloatKind::F64, bits).contains('.') => {
                self.number(bits, Type::F64);
            }
            _ => self.attr(attr),
        }
    }

    pub(super) fn scalar(&mut self, bits: u64, ty: Type) {
        self.number(bits, ty);
        if ty != Type::I1 {
            self.text(" : ");
            self.ty(ty);
        }
    }

    fn number(&mut self, bits: u64, ty: Type) {
        let unused = 64 - ty.element_bits(self.ir).clamp(1, 64);
        match *ty.kind(self.ir) {
            _ if self.aliases.collecting => {}
            _ if ty == Type::I1 => write!(self, "{}", bits != 0),
            TypeKind::Float(kind) => self.text(&float::spell(kind, bits)),
            TypeKind::Int { signedness: Signedness::Unsigned, .. } => write!(self, "{}", bits << unused >> unused),
            _ => write!(self, "{}", (bits << unused) as i64 >> unused),
        }
    }

    fn dense_list(&mut self, elements: &[u64], shape: &[u32], element: Type) {
        let Some((&rows, inner)) = shape.split_first() else { return self.number(elements[0], element) };
        let rows = elements.chunks(elements.len().div_ceil(rows.max(1) as usize));
        self.list("[", rows, |p, row| p.dense_list(row, inner, element), "]");
    }

    fn dense_hex(&mut self, elements: &[u64], element: Type) {
        self.text("\"0x");
        if element == Type::I1 {
            for bits in elements.chunks(8) {
                write!(self, "{:02X}", bits.iter().rev().fold(0, |byte, bit| byte << 1 | bit));
            }
        } else {
            let size = element.element_bytes(self.ir) as usize;
            for byte in elements.iter().flat_map(|bits| bits.to_le_bytes().into_iter().take(size)) {
                write!(self, "{byte:02X}");
            }
        }
        self.text("\"");
    }

    pub(super) fn dictionary(&mut self, attrs: impl Iterator<Item = (Symbol, Attr)>) {
        let entry = |p: &mut Self, (name, attr)| {
            p.bare_or_quoted(name);
            p.assigned(attr);
        };
        self.list("{", attrs, entry, "}");
    }

    /// ` = value`, or nothing for a flag.
    pub(super) fn assigned(&mut self, attr: Attr) {
        if *attr.kind(self.ir) != AttrKind::Unit {
            self.text(" = ");
            self.attr(attr);
        }
    }

    pub(super) fn memory_space(&mut self, space: MemorySpace) {
        match space {
            MemorySpace::Shared if self.alias(Aliased::SharedMemory) => {}
            MemorySpace::Shared => self.text("#ttg.shared_memory"),
            MemorySpace::Tensor => self.text("#ttng.tensor_memory"),
        }
    }

    pub(in crate::text) fn bare_or_quoted(&mut self, name: Symbol) {
        let text = name.as_str(self.ir);
        let is_bare = text.bytes().next().is_some_and(starts_identifier) && text.bytes().all(continues_identifier);
        if is_bare { self.text(text) } else { self.string(name) }
    }

    pub(super) fn string(&mut self, text: Symbol) {
        self.text("\"");
        for byte in text.as_str(self.ir).bytes() {
            match byte {
                b'\\' => self.text(r"\\"),
                b' '..=b'~' if byte != b'"' => self.out.push(byte.into()),
                _ => write!(self, "\\{byte:02X}"),
            }
        }
        self.text("\"");
    }

    pub(super) fn loc(&mut self, loc: Loc) {
        if !self.alias(Aliased::Loc(loc)) {
            self.loc_in_full(loc);
        }
    }

    pub(super) fn loc_in_full(&mut self, loc: Loc) {
        match *loc.kind(self.ir) {
            LocKind::Unknown => self.text("unknown"),
            LocKind::File { file, line, column } => {
                self.string(file);
                write!(self, ":{line}:{column}");
            }
            LocKind::Name { name, child } => {
                self.string(name);
                if child != Loc::UNKNOWN {
                    self.list("(", [child], Self::loc, ")");
                }
            }
            LocKind::CallSite { callee, caller } => {
                self.list("callsite(", [callee], Self::loc, " at ");
                self.list("", [caller], Self::loc, ")");
            }
            LocKind::Fused { ref parts, metadata } => {
                self.text("fused");
                metadata.into_iter().for_each(|attr| self.list("<", [attr], Self::attr, ">"));
                self.list("[", parts.iter().copied(), Self::loc, "]");
            }
        }
    }
}
