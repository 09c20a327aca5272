//! Instructions that are pure functions of their operands.

use smallvec::{SmallVec, smallvec};
use warploom_dialect::libdevice::Operation;

use super::{Class, Reg, Ty};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    Const(Class, u64),
    Special(Special),
    /// The address of dynamic shared memory.
    SharedBase,
    /// The generic addresses of the thread's buffer in local memory, and of one of the module's strings.
    LocalBase,
    String(u32),
    Param(Class, u32),
    /// The generic address of a tensor map that the launcher passes.
    TensorMap(u32),
    Unary(UnaryOp, Ty, Reg),
    Binary(BinaryOp, Ty, Reg, Reg),
    Ternary(TernaryOp, Ty, [Reg; 3]),
    /// Float arithmetic that names its rounding. Operands past the operation's own repeat the last.
    Rounded(Operation, Round, Ty, [Reg; 3]),
    Compare(Comparison, Ty, Reg, Reg),
    Select {
        condition: Reg,
        if_true: Reg,
        if_false: Reg,
        class: Class,
    },
    /// `op` of `a` and `b`, which runs only where `is_needed`. Elsewhere `shortcut` is the same value.
    SlowPath {
        op: BinaryOp,
        ty: Ty,
        a: Reg,
        b: Reg,
        is_needed: Reg,
        shortcut: Reg,
    },
    Convert {
        to: Ty,
        from: Ty,
        round: Round,
        src: Reg,
    },
    /// Two f32 into one register of a paired type.
    ConvertPair {
        to: Ty,
        round: Round,
        low: Reg,
        high: Reg,
    },
    /// Two registers into one of `class`, twice as wide.
    Pack {
        class: Class,
        low: Reg,
        high: Reg,
    },
    /// One half, of `class`, of a register twice as wide.
    Half {
        class: Class,
        whole: Reg,
        high: bool,
    },
    /// Lane 0's value. Tells the assembler that a value is the same across the warp.
    Uniform(Reg),
    /// The same place in the shared memory of the cluster's thread block `rank`.
    InBlock {
        address: Reg,
        rank: Reg,
    },
    /// The word at an address in shared memory that never changes.
    TableWord(Reg),
    /// True in one lane of the warp, the same each time.
    Elect,
}

/// Declares an enum of modifiers with their spellings.
macro_rules! spelled {
    ($($(#[$doc:meta])* $name:ident { $($(#[$case_doc:meta])* $case:ident = $text:literal),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name {
            $($(#[$case_doc])* $case),*
        }

        impl $name {
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$case => $text),*
                }
            }
        }
    )*};
}
pub(super) use spelled;

spelled! {
    Special {
        Thread = "%tid.x", ClusterRank = "%cluster_ctarank",
        BlockX = "%ctaid.x", BlockY = "%ctaid.y", BlockZ = "%ctaid.z",
        BlocksX = "%nctaid.x", BlocksY = "%nctaid.y", BlocksZ = "%nctaid.z",
        ClusterX = "%clusterid.x", ClustersX = "%nclusterid.x", Multiprocessors = "%nsmid",
    }
    UnaryOp {
        Not = "not", Neg = "neg", Abs = "abs", ReverseBits = "brev",
        /// Of 32 bits.
        CountOnes = "popc", LeadingZeros = "clz",
        Sqrt = "sqrt.rn",
        Exp2Approx = "ex2.approx", Log2Approx = "lg2.approx", SqrtApprox = "sqrt.approx", RsqrtApprox = "rsqrt.approx",
        /// These take subnormal operands and results for zero, which spares three instructions.
        Exp2Flushing = "ex2.approx.ftz", Log2Flushing = "lg2.approx.ftz",
        SqrtFlushing = "sqrt.approx.ftz", RsqrtFlushing = "rsqrt.approx.ftz",
        ReciprocalFlushing = "rcp.approx.ftz", SinFlushing = "sin.approx.ftz", CosFlushing = "cos.approx.ftz",
    }
    /// Float `Add`, `Sub` and `Mul` name no rounding, which lets the assembler fuse them, as it does for Triton.
    BinaryOp {
        Add = "add", Sub = "sub", Mul = "mul", MulLow = "mul.lo", MulHigh = "mul.hi",
        Div = "div", DivRounded = "div.rn",
        /// Within two units in the last place.
        DivFull = "div.full",
        /// The same, but zero for a divisor above 2^126.
        DivApprox = "div.approx",
        Rem = "rem", Min = "min", Max = "max", MinNan = "min.NaN", MaxNan = "max.NaN",
        And = "and", Or = "or", Xor = "xor", Shl = "shl", Shr = "shr",
    }
    TernaryOp {
        Fma = "fma.rn", MadLow = "mad.lo",
        /// Two 32-bit factors and a 64-bit sum.
        MadWide = "mad.wide",
        /// Each hex digit of the third operand picks one of the eight bytes of the first two.
        Permute = "prmt",
        /// `(a & b) ^ c`.
        AndXor = "lop3",
        /// The third operand, plus the products of the unsigned bytes of the first two.
        DotOfBytes = "dp4a.u32",
    }
    /// Those that end in `u`, and `Nan`, are true when an operand is NaN.
    Comparison {
        Eq = "eq", Ne = "ne", Lt = "lt", Le = "le", Gt = "gt", Ge = "ge",
        Equ = "equ", Neu = "neu", Ltu = "ltu", Leu = "leu", Gtu = "gtu", Geu = "geu", Num = "num", Nan = "nan",
    }
    Round {
        Exact = "", Nearest = ".rn", Zero = ".rz", Down = ".rm", Up = ".rp", NearestSaturating = ".rn.satfinite",
        IntegerNearest = ".rni", IntegerZero = ".rzi", IntegerDown = ".rmi", IntegerUp = ".rpi",
    }
}

impl BinaryOp {
    pub fn is_commutative(self) -> bool {
        use BinaryOp::*;
        matches!(self, Add | Mul | MulLow | MulHigh | Min | Max | MinNan | MaxNan | And | Or | Xor)
    }
}

impl Expr {
    pub fn class(&self) -> Class {
        match *self {
            Self::Special(_) | Self::SharedBase | Self::Uniform(_) | Self::InBlock { .. } => Class::B32,
            Self::TableWord(_) => Class::B32,
            Self::Compare(..) | Self::Elect => Class::Pred,
            Self::Ternary(TernaryOp::MadWide, ..) | Self::LocalBase | Self::String(_) | Self::TensorMap(_) => {
                Class::B64
            }
            Self::Unary(_, ty, _) | Self::Binary(_, ty, ..) | Self::Ternary(_, ty, _) => ty.class(),
            Self::Rounded(_, _, ty, _) | Self::SlowPath { ty, .. } => ty.class(),
            Self::Convert { to, .. } | Self::ConvertPair { to, .. } => to.class(),
            Self::Const(class, _) | Self::Param(class, _) => class,
            Self::Select { class, .. } | Self::Pack { class, .. } | Self::Half { class, .. } => class,
        }
    }

    /// The operands in the order of the text, each with the type that a constant there is written as, if it can be.
    pub fn operands(&self) -> SmallVec<[(Reg, Option<Ty>); 3]> {
        let typed = |reg: Reg, ty: Ty| (reg, ty.has_literals().then_some(ty));
        match *self {
            Self::Const(..) | Self::Special(_) | Self::SharedBase | Self::Param(..) | Self::Elect => smallvec![],
            Self::Unary(_, _, src) | Self::Convert { src, .. } | Self::Uniform(src) => smallvec![(src, None)],
            Self::InBlock { address, rank } => smallvec![(address, None), typed(rank, Ty::U32)],
            Self::LocalBase | Self::String(_) | Self::TensorMap(_) => smallvec![],
            Self::Half { whole: src, .. } | Self::TableWord(src) => smallvec![(src, None)],
            Self::Binary(_, ty, a, b) | Self::Compare(_, ty, a, b) => smallvec![typed(a, ty), typed(b, ty)],
            Self::Ternary(_, ty, operands) => operands.iter().map(|&reg| typed(reg, ty)).collect(),
            Self::Rounded(op, _, _, operands) => operands[..op.arity()].iter().map(|&reg| (reg, None)).collect(),
            Self::Select { condition, if_true, if_false, class } => {
                smallvec![typed(if_true, class.untyped()), typed(if_false, class.untyped()), (condition, None)]
            }
            Self::SlowPath { ty, a, b, is_needed, shortcut, .. } => {
                smallvec![typed(a, ty), typed(b, ty), (is_needed, None), typed(shortcut, ty)]
            }
            Self::ConvertPair { low, high, .. } => smallvec![(high, None), (low, None)],
            Self::Pack { low, high, .. } => smallvec![(low, None), (high, None)],
        }
    }
}
