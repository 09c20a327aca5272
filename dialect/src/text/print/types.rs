//! Types.

use smallvec::SmallVec;

use super::Printer;
use crate::{Op, Signedness, Type, TypeKind, Value};

impl Printer<'_> {
    pub(in crate::text) fn ty(&mut self, ty: Type) {
        self.abbreviated_type(ty, "");
    }

    /// Leaves out the type's name if it is `implied`.
    pub(in crate::text) fn abbreviated_type(&mut self, ty: Type, implied: &str) {
        let open = |p: &mut Self, name: &str| {
            p.text(if name == implied { "" } else { name });
            p.text("<");
        };
        match *ty.kind(self.ir) {
            TypeKind::Int { bits, signedness: Signedness::Signless } => return write!(self, "i{bits}"),
            TypeKind::Int { bits, signedness: Signedness::Signed } => return write!(self, "si{bits}"),
            TypeKind::Int { bits, signedness: Signedness::Unsigned } => return write!(self, "ui{bits}"),
            TypeKind::Index => return self.text("index"),
            TypeKind::Float(kind) => return self.text(kind.spelling()),
            TypeKind::AsyncToken => return self.text("!ttg.async.token"),
            TypeKind::Opaque(spelling) => return self.opaque_in_full("!", spelling),
            TypeKind::Function { ref inputs, ref results } => {
                self.list("(", inputs.iter().copied(), Self::ty, ") -> ");
                return self.result_types(results);
            }
            TypeKind::Pointer { pointee, address_space } => {
                open(self, "!tt.ptr");
                self.ty(pointee);
                if address_space != 1 {
                    write!(self, ", {address_space}");
                }
            }
            TypeKind::TensorDesc(block) => {
                open(self, "!tt.tensordesc");
                self.ty(block);
            }
            TypeKind::Tensor(ref tensor) => {
                open(self, "tensor");
                self.shaped(&tensor.shape, tensor.element);
                if let Some(encoding) = tensor.encoding {
                    self.text(", ");
                    self.encoding(encoding);
                }
            }
            TypeKind::MemDesc(ref buffer) => {
                open(self, "!ttg.memdesc");
                self.shaped(&buffer.shape, buffer.element);
                self.list(", ", [buffer.encoding], Self::encoding, ", ");
                self.memory_space(buffer.space);
                if buffer.mutable {
                    self.text(", mutable");
                }
                if buffer.alloc_shape != buffer.shape {
                    for (index, size) in buffer.alloc_shape.iter().enumerate() {
                        write!(self, "{}{size}", if index == 0 { ", " } else { "x" });
                    }
                }
            }
        }
        self.text(">");
    }

    fn shaped(&mut self, shape: &[u32], element: Type) {
        if !self.aliases.collecting {
            shape.iter().for_each(|size| write!(self, "{size}x"));
        }
        self.ty(element);
    }

    /// One type bare, and any other number in parentheses.
    pub(in crate::text) fn result_types(&mut self, types: &[Type]) {
        match *types {
            [only] if !matches!(only.kind(self.ir), TypeKind::Function { .. }) => self.ty(only),
            _ => self.list("(", types.iter().copied(), Self::ty, ")"),
        }
    }

    pub(in crate::text) fn types_of(&mut self, values: &[Value]) {
        self.list("", values, |p, value| p.ty(value.ty(p.ir)), "");
    }

    /// `(operand types) -> result types`.
    pub(in crate::text) fn signature_of(&mut self, op: Op) {
        let ir = self.ir;
        self.list("(", op.operands(ir).iter().map(|operand| operand.ty(ir)), Self::ty, ") -> ");
        self.result_types(&op.results(ir).iter().map(|result| result.ty(ir)).collect::<SmallVec<[Type; 4]>>());
    }
}
