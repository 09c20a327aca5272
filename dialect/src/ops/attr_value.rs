//! Rust values that attributes stand for.

use crate::{Attr, AttrKind, Dims, Ir, Symbol, Type};

/// What a declared attribute looks like.
#[derive(Clone, Copy, Debug)]
pub enum AttrForm {
    Any,
    /// Present or absent.
    Unit,
    Bool,
    I32,
    /// An integer that the custom syntax spells as a word.
    Enum(&'static Keywords),
    String,
    SymbolRef,
    I32Array,
    Type,
}

/// The spellings of an enum attribute.
#[derive(Debug)]
pub struct Keywords {
    pub storage: Type,
    pub cases: &'static [(&'static str, u64)],
    /// What an absent option means.
    pub default: u64,
}

/// A Rust type that an attribute can be read as and written from.
pub trait AttrValue: Sized {
    const FORM: AttrForm;

    fn read(ir: &Ir, attr: Attr) -> Option<Self>;

    fn write(self, ir: &mut Ir) -> Attr;
}

/// A unit attribute: set when present.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flag(pub bool);

/// The function that `@name` refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Callee(pub Symbol);

macro_rules! attr_values {
    ($($ty:ty as $form:ident {
        $pattern:pat $(if $guard:expr)? => $read:expr,
        |$value:pat_param, $ir:pat_param| $write:expr,
    })*) => {$(
        impl AttrValue for $ty {
            const FORM: AttrForm = AttrForm::$form;

            fn read(ir: &Ir, attr: Attr) -> Option<Self> {
                match *attr.kind(ir) {
                    $pattern $(if $guard)? => Some($read),
                    _ => None,
                }
            }

            fn write(self, ir: &mut Ir) -> Attr {
                let ($value, $ir) = (self, &mut *ir);
                let kind = $write;
                ir.intern_attr(kind)
            }
        }
    )*};
}

attr_values! {
    Flag as Unit {
        AttrKind::Unit => Flag(true),
        |_, _| AttrKind::Unit,
    }
    bool as Bool {
        AttrKind::Scalar { bits, ty: Type::I1 } => bits != 0,
        |value, _| AttrKind::Scalar { bits: value.into(), ty: Type::I1 },
    }
    u32 as I32 {
        AttrKind::Scalar { bits, ty: Type::I32 } => bits as u32,
        |value, _| AttrKind::Scalar { bits: value.into(), ty: Type::I32 },
    }
    i32 as I32 {
        AttrKind::Scalar { bits, ty: Type::I32 } => bits as i32,
        |value, _| AttrKind::Scalar { bits: (value as u32).into(), ty: Type::I32 },
    }
    Symbol as String {
        AttrKind::String(text) => text,
        |text, _| AttrKind::String(text),
    }
    Callee as SymbolRef {
        AttrKind::SymbolRef(name) => Callee(name),
        |Callee(name), _| AttrKind::SymbolRef(name),
    }
    Type as Type {
        AttrKind::Type(ty) => ty,
        |ty, _| AttrKind::Type(ty),
    }
    Dims as I32Array {
        AttrKind::DenseArray { ref elements, element: Type::I32 } => elements.iter().map(|&n| n as u32).collect(),
        |dims, _| AttrKind::DenseArray { elements: dims.iter().map(|&n| (n as i32).into()).collect(), element: Type::I32 },
    }
}

impl AttrValue for Attr {
    const FORM: AttrForm = AttrForm::Any;

    fn read(_: &Ir, attr: Attr) -> Option<Self> {
        Some(attr)
    }

    fn write(self, _: &mut Ir) -> Attr {
        self
    }
}

/// An option with no default.
impl<T: AttrValue> AttrValue for Option<T> {
    const FORM: AttrForm = match T::FORM {
        AttrForm::Unit => panic!("a flag is optional already"),
        form => form,
    };

    fn read(ir: &Ir, attr: Attr) -> Option<Self> {
        T::read(ir, attr).map(Some)
    }

    fn write(self, ir: &mut Ir) -> Attr {
        self.expect("a setter removes the attribute instead").write(ir)
    }
}
