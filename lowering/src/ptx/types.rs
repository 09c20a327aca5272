//! Register classes and instruction types.

/// The size of a register. Instructions give the bits their meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    Pred,
    B16,
    B32,
    B64,
}

impl Class {
    pub const ALL: [Class; 4] = [Class::Pred, Class::B16, Class::B32, Class::B64];

    /// The class that holds an element of this width. A byte is the low part of a word whose rest means nothing.
    pub fn holding(bits: u32) -> Self {
        match bits {
            1 => Self::Pred,
            16 => Self::B16,
            64 => Self::B64,
            _ => Self::B32,
        }
    }

    pub fn bits(self) -> u32 {
        [1, 16, 32, 64][self as usize]
    }

    /// Every bit set.
    pub fn ones(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    pub fn sign_extend(self, bits: u64) -> i64 {
        (bits << (64 - self.bits())) as i64 >> (64 - self.bits())
    }

    pub fn untyped(self) -> Ty {
        [Ty::Pred, Ty::B16, Ty::B32, Ty::B64][self as usize]
    }

    pub fn int(self, signed: bool) -> Ty {
        let types = [[Ty::Pred, Ty::U16, Ty::U32, Ty::U64], [Ty::Pred, Ty::S16, Ty::S32, Ty::S64]];
        types[usize::from(signed)][self as usize]
    }
}

macro_rules! types {
    ($($name:ident = $text:literal in $class:ident,)*) => {
        /// An instruction's type suffix.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Ty {
            $($name),*
        }

        impl Ty {
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$name => $text),*
                }
            }

            /// The register that holds it.
            pub fn class(self) -> Class {
                match self {
                    $(Self::$name => Class::$class),*
                }
            }
        }
    };
}

types! {
    Pred = "pred" in Pred,
    B16 = "b16" in B16,
    B32 = "b32" in B32,
    B64 = "b64" in B64,
    U8 = "u8" in B32,
    U16 = "u16" in B16,
    U32 = "u32" in B32,
    U64 = "u64" in B64,
    S8 = "s8" in B32,
    S16 = "s16" in B16,
    S32 = "s32" in B32,
    S64 = "s64" in B64,
    E4M3 = "e4m3" in B32,
    E5M2 = "e5m2" in B32,
    E2M1 = "e2m1" in B32,
    E4M3x2 = "e4m3x2" in B16,
    E5M2x2 = "e5m2x2" in B16,
    F16 = "f16" in B16,
    F16x2 = "f16x2" in B32,
    BF16 = "bf16" in B16,
    BF16x2 = "bf16x2" in B32,
    TF32 = "tf32" in B32,
    F32 = "f32" in B32,
    F64 = "f64" in B64,
}

impl Ty {
    pub fn is_signed(self) -> bool {
        matches!(self, Self::S8 | Self::S16 | Self::S32 | Self::S64)
    }

    /// Integers, raw bits and predicates.
    pub fn is_integral(self) -> bool {
        use Ty::*;
        self.is_signed() || matches!(self, Pred | B16 | B32 | B64 | U8 | U16 | U32 | U64)
    }

    /// Whether an operand of this type can be a literal.
    pub fn has_literals(self) -> bool {
        self != Self::Pred && (self.is_integral() || matches!(self, Self::F32 | Self::F64))
    }

    /// Two of these in one register.
    pub fn paired(self) -> Option<Ty> {
        match self {
            Self::E4M3 => Some(Self::E4M3x2),
            Self::E5M2 => Some(Self::E5M2x2),
            Self::F16 => Some(Self::F16x2),
            Self::BF16 => Some(Self::BF16x2),
            _ => None,
        }
    }
}
