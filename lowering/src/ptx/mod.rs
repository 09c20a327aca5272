//! Typed PTX.
//!
//! Pure computations are [`Expr`]s. They are folded and shared as they are made, and float until an instruction with
//! an effect needs them; only then do they get a place, outside the innermost loop if they can. So lowering can ask for
//! every element's address and pay only for those that are used.

mod atomic;
mod bulk;
mod compare;
mod decode;
mod division;
mod expr;
mod field;
mod fold;
mod foreign;
mod function;
mod in_flight;
mod inst;
mod known_bits;
mod live_operands;
mod negation;
mod pack;
mod print;
mod print_inst;
mod source_lines;
mod table;
mod tcgen05;
mod types;
mod version;

pub use atomic::{Atomic, AtomicOp};
pub use bulk::{Bulk, TensorMapField};
pub use expr::{BinaryOp, Comparison, Expr, Round, Special, TernaryOp, UnaryOp};
pub use foreign::{Foreign, Fragment, SystemCall};
pub use function::{Function, Label, Reg, Regs, ScopeKind};
pub use inst::{
    Address, BlockScale, Chunk, CopyWidth, GlobalHints, Inst, Matrix, Mma, MmaTypes, ShuffleMode, Space, Team, Wgmma,
    WgmmaA,
};
pub use known_bits::zeros_above;
pub use print::Header;
pub use source_lines::{SourceFiles, SourceLines};
pub use table::PAIR_PITCH;
pub use tcgen05::{CtaGroup, MmaKind, Tcgen05, TensorMma, TensorMmaA, TensorMove};
pub use types::{Class, Ty};
pub use version::Version;
