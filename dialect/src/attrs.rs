//! Interned attributes and strings.

use smallvec::SmallVec;

use crate::intern::entity;
use crate::layout::Encoding;
use crate::{Ir, MemorySpace, Type};

entity!(
    /// An interned [`AttrKind`].
    Attr,
    "attr"
);
entity!(
    /// An interned string.
    Symbol,
    "symbol"
);

/// The attributes of an op or a dictionary, sorted by name.
pub type NamedAttrs = SmallVec<[(Symbol, Attr); 2]>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum AttrKind {
    Unit,
    /// A number of integer or float type, as its zero-extended bits. `true` is 1 of type `i1`.
    Scalar {
        bits: u64,
        ty: Type,
    },
    /// The zero-extended bits of a tensor's elements in row-major order, or of one element if all are equal.
    Dense {
        elements: SmallVec<[u64; 1]>,
        ty: Type,
    },
    /// `array<i32: 1, 0>`.
    DenseArray {
        elements: Vec<i64>,
        element: Type,
    },
    String(Symbol),
    SymbolRef(Symbol),
    Type(Type),
    Array(Vec<Attr>),
    Dictionary(NamedAttrs),
    Encoding(Encoding),
    MemorySpace(MemorySpace),
    /// A dialect's attribute that is kept by its spelling, such as `#arith.overflow<nsw>`.
    Opaque {
        name: Symbol,
        /// The text between the angle brackets, with a line break in place of each of `inner`.
        body: Symbol,
        inner: Vec<Attr>,
    },
}

impl Attr {
    pub fn kind(self, ir: &Ir) -> &AttrKind {
        &ir.attrs[self]
    }

    /// The bits of a scalar, or of every element of a tensor whose elements are all equal.
    pub fn splat_bits(self, ir: &Ir) -> Option<(u64, Type)> {
        match self.kind(ir) {
            &AttrKind::Scalar { bits, ty } => Some((bits, ty)),
            AttrKind::Dense { elements, ty } if elements.len() == 1 => Some((elements[0], ty.element(ir))),
            _ => None,
        }
    }

    /// The signed value of an integer, or of every element of a tensor of equal integers. `true` is -1.
    pub fn as_int(self, ir: &Ir) -> Option<i64> {
        let (bits, ty) = self.splat_bits(ir)?;
        let unused = 64 - ty.as_int(ir)?.clamp(1, 64);
        Some((bits << unused) as i64 >> unused)
    }
}

impl Symbol {
    pub fn as_str(self, ir: &Ir) -> &str {
        &ir.symbols[self]
    }
}

impl Ir {
    pub fn symbol(&mut self, text: &str) -> Symbol {
        self.symbols.find(text).unwrap_or_else(|| self.symbols.intern(text.into()))
    }

    pub fn intern_attr(&mut self, kind: AttrKind) -> Attr {
        self.attrs.intern(kind)
    }

    /// A scalar, or a tensor of equal elements, from bits that are cut to the element's width.
    pub fn splat_attr(&mut self, ty: Type, bits: u64) -> Attr {
        let bits = bits & u64::MAX >> (64 - ty.element_bits(self).clamp(1, 64));
        self.intern_attr(match ty.is_tensor(self) {
            true => AttrKind::Dense { elements: SmallVec::from_buf([bits]), ty },
            false => AttrKind::Scalar { bits, ty },
        })
    }

    pub fn find_attr(&self, attrs: &[(Symbol, Attr)], name: &str) -> Option<Attr> {
        // Nearly every list is short, and there a test for equality is the cheaper one.
        if attrs.len() > 16 {
            return attrs.binary_search_by(|(key, _)| key.as_str(self).cmp(name)).ok().map(|index| attrs[index].1);
        }
        attrs.iter().find(|(key, _)| key.as_str(self) == name).map(|&(_, attr)| attr)
    }

    /// Adds or replaces an entry, keeping the list sorted.
    pub fn insert_attr(&mut self, attrs: &mut NamedAttrs, name: &str, attr: Attr) {
        match attrs.binary_search_by(|(key, _)| key.as_str(self).cmp(name)) {
            Ok(index) => attrs[index].1 = attr,
            Err(index) => attrs.insert(index, (self.symbol(name), attr)),
        }
    }
}
