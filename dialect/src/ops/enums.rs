//! Enum attributes, with the numbers that MLIR and Triton store them as.

use super::{AttrForm, AttrValue, Keywords};
use crate::{Attr, AttrKind, Ir, Type};

/// The first case of each enum is its default.
macro_rules! enums {
    ($(
        $(#[$doc:meta])*
        $name:ident: $storage:ident { $first:ident = $first_number:literal $first_word:literal
            $(, $case:ident = $number:literal $word:literal)* $(,)? }
    )*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub enum $name {
            #[default]
            $first = $first_number,
            $($case = $number),*
        }

        impl $name {
            pub fn keyword(self) -> &'static str {
                match self {
                    Self::$first => $first_word,
                    $(Self::$case => $word),*
                }
            }
        }

        impl AttrValue for $name {
            const FORM: AttrForm = AttrForm::Enum(&Keywords {
                storage: Type::$storage,
                cases: &[($first_word, $first_number), $(($word, $number)),*],
                default: $first_number,
            });

            fn read(ir: &Ir, attr: Attr) -> Option<Self> {
                match *attr.kind(ir) {
                    AttrKind::Scalar { bits: $first_number, ty: Type::$storage } => Some(Self::$first),
                    $(AttrKind::Scalar { bits: $number, ty: Type::$storage } => Some(Self::$case),)*
                    _ => None,
                }
            }

            fn write(self, ir: &mut Ir) -> Attr {
                ir.splat_attr(Type::$storage, self as u64)
            }
        }
    )*};
}

enums! {
    IntPredicate: I64 {
        Eq = 0 "eq", Ne = 1 "ne", Slt = 2 "slt", Sle = 3 "sle", Sgt = 4 "sgt", Sge = 5 "sge",
        Ult = 6 "ult", Ule = 7 "ule", Ugt = 8 "ugt", Uge = 9 "uge",
    }
    /// Ordered predicates are false when an operand is NaN, and unordered ones true.
    FloatPredicate: I64 {
        False = 0 "false", Oeq = 1 "oeq", Ogt = 2 "ogt", Oge = 3 "oge", Olt = 4 "olt", Ole = 5 "ole", One = 6 "one",
        Ord = 7 "ord", Ueq = 8 "ueq", Ugt = 9 "ugt", Uge = 10 "uge", Ult = 11 "ult", Ule = 12 "ule", Une = 13 "une",
        Uno = 14 "uno", True = 15 "true",
    }
    CacheModifier: I32 { None = 1 "none", Ca = 2 "ca", Cg = 3 "cg", Wb = 4 "wb", Cs = 5 "cs", Wt = 6 "wt", Cv = 7 "cv" }
    EvictionPolicy: I32 { Normal = 1 "evict_normal", First = 2 "evict_first", Last = 3 "evict_last" }
    /// What a load gives outside the bounds of a block pointer or descriptor.
    Padding: I32 { Zero = 1 "zero", Nan = 2 "nan" }
    MemSemantic: I32 { Relaxed = 1 "relaxed", Acquire = 2 "acquire", Release = 3 "release", AcqRel = 4 "acq_rel" }
    MemScope: I32 { Gpu = 1 "gpu", Cta = 2 "cta", System = 3 "sys" }
    RmwKind: I32 {
        And = 1 "and", Or = 2 "or", Xor = 3 "xor", Add = 4 "add", FAdd = 5 "fadd", Max = 6 "max", Min = 7 "min",
        UMax = 8 "umax", UMin = 9 "umin", Exchange = 10 "exch",
    }
    DescriptorReduceKind: I32 {
        Add = 1 "add", Min = 2 "min", Max = 3 "max", Inc = 4 "inc", Dec = 5 "dec", And = 6 "and", Or = 7 "or",
        Xor = 8 "xor",
    }
    GridAxis: I32 { X = 0 "x", Y = 1 "y", Z = 2 "z" }
    Rounding: I32 { NearestEven = 1 "rtne", TowardZero = 0 "rtz" }
    PropagateNan: I32 { None = 0 "none", All = 0xFFFF "all" }
    /// How a dot may round f32 operands. It means nothing for other types.
    InputPrecision: I32 {
        Ieee = 2 "ieee", Tf32 = 0 "tf32", Tf32x3 = 1 "tf32x3", Bf16x3 = 3 "bf16x3", Bf16x6 = 4 "bf16x6",
    }
    /// The format of an operand of a scaled dot.
    ScaledFormat: I32 {
        E4M3 = 0 "e4m3", E5M2 = 1 "e5m2", E2M3 = 2 "e2m3", E3M2 = 3 "e3m2", E2M1 = 4 "e2m1", Bf16 = 5 "bf16",
        Fp16 = 6 "fp16",
    }
}

impl IntPredicate {
    /// For a signed ordering, which operand is the lesser one where it holds, and whether the two then differ.
    pub fn lesser_operand(self) -> Option<(usize, bool)> {
        match self {
            Self::Slt => Some((0, true)),
            Self::Sle => Some((0, false)),
            Self::Sgt => Some((1, true)),
            Self::Sge => Some((1, false)),
            _ => None,
        }
    }

    /// The predicate that holds where this one does not.
    pub fn opposite(self) -> Self {
        use IntPredicate::*;
        match self {
            Eq => Ne,
            Ne => Eq,
            Slt => Sge,
            Sle => Sgt,
            Sgt => Sle,
            Sge => Slt,
            Ult => Uge,
            Ule => Ugt,
            Ugt => Ule,
            Uge => Ult,
        }
    }
}
