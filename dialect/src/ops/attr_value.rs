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
    /// A set of words, such as `#arith.overflow<nsw, nuw>`: the attribute's name, and the words that it may hold.
    /// The first is the default.
    Flags(&'static str, &'static [&'static str]),
}

impl AttrForm {
    pub(crate) fn admits(self, ir: &Ir, attr: Attr) -> bool {
        match (self, attr.kind(ir)) {
            (Self::Enum(keywords), &AttrKind::Scalar { bits, ty }) => {
                ty == keywords.storage && keywords.spelling(bits).is_some()
            }
            (Self::Flags(expected, words), AttrKind::Opaque { name, body, .. }) => {
                name.as_str(ir) == expected && body.as_str(ir).split(',').all(|word| words.contains(&word.trim()))
            }
            (Self::Any, _)
            | (Self::Unit, AttrKind::Unit)
            | (Self::Bool, AttrKind::Scalar { ty: Type::I1, .. })
            | (Self::I32, AttrKind::Scalar { ty: Type::I32, .. })
            | (Self::String, AttrKind::String(_))
            | (Self::SymbolRef, AttrKind::SymbolRef(_))
            | (Self::I32Array, AttrKind::DenseArray { element: Type::I32, .. })
            | (Self::Type, AttrKind::Type(_)) => true,
            _ => false,
        }
    }

    /// What the form is, for messages.
    pub(crate) fn describe(self) -> String {
        match self {
            Self::Any => "an attribute".into(),
            Self::Unit => "a name with no value".into(),
            Self::Bool => "`true` or `false`".into(),
            Self::I32 => "a 32-bit integer, such as `1 : i32`".into(),
            Self::Enum(keywords) => {
                let cases: Vec<_> = keywords.cases.iter().map(|(word, number)| format!("{word} ({number})")).collect();
                format!("one of {}", cases.join(", "))
            }
            Self::String => "a string".into(),
            Self::SymbolRef => "a symbol, such as `@name`".into(),
            Self::I32Array => "a list such as `array<i32: 1, 0>`".into(),
            Self::Type => "a type".into(),
            Self::Flags(name, words) => format!("`#{name}<...>` with some of {}", words.join(", ")),
        }
    }
}

/// The spellings of an enum attribute.
#[derive(Debug)]
pub struct Keywords {
    pub storage: Type,
    pub cases: &'static [(&'static str, u64)],
    /// What an absent option means.
    pub default: u64,
}

impl Keywords {
    pub(crate) fn number(&self, word: &str) -> Option<u64> {
        self.cases.iter().find(|case| case.0 == word).map(|case| case.1)
    }

    pub(crate) fn spelling(&self, number: u64) -> Option<&'static str> {
        self.cases.iter().find(|case| case.1 == number).map(|case| case.0)
    }
}

/// A Rust type that an attribute can be read as and written from.
pub trait AttrValue: Sized {
    const FORM: AttrForm;
    /// The bits of the value that an absent option of this type stands for.
    const DEFAULT: Option<u64> = match Self::FORM {
        AttrForm::Bool | AttrForm::I32 | AttrForm::I32Array | AttrForm::Flags(..) => Some(0),
        AttrForm::Enum(keywords) => Some(keywords.default),
        _ => None,
    };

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
        |dims, _| AttrKind::DenseArray {
            elements: dims.iter().map(|&n| (n as i32).into()).collect(),
            element: Type::I32,
        },
    }
}

macro_rules! flag_sets {
    ($($(#[$doc:meta])* $ty:ident = $name:literal $words:expr;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct $ty(pub Option<Symbol>);

        impl AttrValue for $ty {
            const FORM: AttrForm = AttrForm::Flags($name, &$words);

            fn read(ir: &Ir, attr: Attr) -> Option<Self> {
                match *attr.kind(ir) {
                    AttrKind::Opaque { body, .. } if Self::FORM.admits(ir, attr) => Some(Self(Some(body))),
                    _ => None,
                }
            }

            fn write(self, ir: &mut Ir) -> Attr {
                let (name, body) = (ir.symbol($name), self.0.unwrap_or_else(|| ir.symbol($words[0])));
                ir.intern_attr(AttrKind::Opaque { name, body, inner: Vec::new() })
            }
        }
    )*};
}

flag_sets! {
    /// The kinds of wrapping that an integer op promises not to do, as the text lists them.
    Overflow = "arith.overflow" ["none", "nsw", "nuw"];
    /// The liberties that a float op allows, as the text lists them.
    FastMath = "arith.fastmath" ["none", "reassoc", "nnan", "ninf", "nsz", "arcp", "contract", "afn", "fast"];
    /// MLIR has only one.
    PoisonKind = "ub.poison" [""];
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
    const DEFAULT: Option<u64> = None;

    fn read(ir: &Ir, attr: Attr) -> Option<Self> {
        T::read(ir, attr).map(Some)
    }

    fn write(self, ir: &mut Ir) -> Attr {
        self.expect("a setter removes the attribute instead").write(ir)
    }
}
