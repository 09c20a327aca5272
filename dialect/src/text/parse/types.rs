//! Types.

use smallvec::SmallVec;

use super::aliases::Aliased;
use super::ops::is_of_known_dialect;
use super::{Parsed, Parser, error};
use crate::limits::MAX_RANK;
use crate::text::releases;
use crate::verify::check_type;
use crate::{AttrKind, Dims, FloatKind, MemDescType, Signedness, TensorType, Type, TypeKind};

pub type Types = SmallVec<[Type; 4]>;

impl Parser<'_> {
    pub(in crate::text) fn ty(&mut self) -> Parsed<Type> {
        self.nested(|p| match p.peek() {
            b'!' => p.dialect_type(),
            b'(' => {
                let (inputs, results) = p.signature()?;
                Ok(p.ir.intern_type(TypeKind::Function { inputs: inputs.into_vec(), results: results.into_vec() }))
            }
            _ => p.builtin_type(),
        })
    }

    /// A type whose name may be left out, where only one would do: `<f32>` for `!tt.ptr<f32>`.
    pub(in crate::text) fn abbreviated_type(&mut self, name: &str) -> Parsed<Type> {
        if self.at("<") { self.nested(|p| p.dialect_type_body(name, p.offset())) } else { self.ty() }
    }

    /// `(inputs) -> results`.
    pub(in crate::text) fn signature(&mut self) -> Parsed<(Types, Types)> {
        let inputs = self.delimited("(", ")", Self::ty)?;
        self.expect("->")?;
        Ok((inputs, self.result_types()?))
    }

    /// One type, or any number in parentheses.
    pub(in crate::text) fn result_types(&mut self) -> Parsed<Types> {
        if self.at("(") { self.delimited("(", ")", Self::ty) } else { Ok(Types::from_elem(self.ty()?, 1)) }
    }

    fn builtin_type(&mut self) -> Parsed<Type> {
        let offset = self.offset();
        let kind = match self.identifier("a type")? {
            "tensor" => {
                self.expect("<")?;
                let tensor = self.tensor_body()?;
                self.expect(">")?;
                TypeKind::Tensor(tensor)
            }
            "i1" => return Ok(Type::I1),
            "i32" => return Ok(Type::I32),
            "f32" => return Ok(Type::F32),
            name => match scalar_kind(name) {
                Some(kind) => kind,
                None => return error(offset, format!("unknown type '{name}'")),
            },
        };
        self.checked_type(kind, offset)
    }

    /// Checks a type where the text first spells it.
    fn checked_type(&mut self, kind: TypeKind, offset: u32) -> Parsed<Type> {
        if let Some(known) = self.ir.types.find(&kind) {
            return Ok(known);
        }
        check_type(&self.ir, &kind).or_else(|message| error(offset, message))?;
        Ok(self.ir.intern_type(kind))
    }

    fn tensor_body(&mut self) -> Parsed<TensorType> {
        let (shape, element) = (self.shape()?, self.ty()?);
        let encoding = if self.eat(",") { Some(self.encoding()?) } else { None };
        Ok(TensorType { shape, element, encoding })
    }

    /// The `4x8x` before an element type.
    fn shape(&mut self) -> Parsed<Dims> {
        let mut shape = Dims::new();
        while self.peek().is_ascii_digit() {
            if shape.len() > MAX_RANK {
                return error(self.offset(), format!("the shape has more than the limit of {MAX_RANK} dimensions"));
            }
            shape.push(self.number("a size")?);
            if !self.eat_times() {
                return self.expected("'x' after a size");
            }
        }
        if matches!(self.peek(), b'?' | b'*') {
            return error(self.offset(), "dynamic shapes are not supported; give every dimension a size");
        }
        Ok(shape)
    }

    fn eat_times(&mut self) -> bool {
        self.peek() == b'x' && !self.advance(1).is_empty()
    }

    fn dialect_type(&mut self) -> Parsed<Type> {
        let offset = self.offset();
        match self.name(b'!', "a type")? {
            name if name.contains('.') => self.dialect_type_body(name, offset),
            name => match self.alias(name, offset)? {
                Aliased::Type(ty) => Ok(ty),
                _ => unreachable!("only types have names that start with '!'"),
            },
        }
    }

    fn dialect_type_body(&mut self, name: &str, offset: u32) -> Parsed<Type> {
        let body = match name {
            "!tt.ptr" => Self::pointer_body,
            "!tt.tensordesc" => Self::descriptor_body,
            "!ttg.memdesc" => Self::memdesc_body,
            "!ttg.async.token" => return Ok(Type::TOKEN),
            _ if self.allows_unregistered && !is_of_known_dialect(&name[1..]) => {
                let spelling = self.opaque_attr(&name[1..])?;
                let spelling = self.ir.intern_attr(spelling);
                return Ok(self.ir.intern_type(TypeKind::Opaque(spelling)));
            }
            _ => return error(offset, format!("unknown type '{name}'")),
        };
        self.expect("<")?;
        let kind = body(self)?;
        self.expect(">")?;
        self.checked_type(kind, offset)
    }

    fn pointer_body(&mut self) -> Parsed<TypeKind> {
        let pointee = self.ty()?;
        let address_space = if self.eat(",") { self.address_space()? } else { 1 };
        Ok(TypeKind::Pointer { pointee, address_space })
    }

    fn address_space(&mut self) -> Parsed<u32> {
        if self.peek() != b'"' {
            return self.number("an address space");
        }
        let (offset, word) = (self.offset(), self.string()?);
        releases::address_space(&word).map_or_else(|| error(offset, format!("unknown address space '{word}'")), Ok)
    }

    /// Later releases of Triton leave out the `tensor<...>` around the block.
    fn descriptor_body(&mut self) -> Parsed<TypeKind> {
        let offset = self.offset();
        if !self.peek().is_ascii_digit() {
            return Ok(TypeKind::TensorDesc(self.ty()?));
        }
        let block = TypeKind::Tensor(self.tensor_body()?);
        Ok(TypeKind::TensorDesc(self.checked_type(block, offset)?))
    }

    fn memdesc_body(&mut self) -> Parsed<TypeKind> {
        let (shape, element) = (self.shape()?, self.ty()?);
        self.expect(",")?;
        let encoding = self.encoding()?;
        let encoding = releases::buffer_encoding(&mut self.ir, encoding, element);
        self.expect(",")?;
        let offset = self.offset();
        let &AttrKind::MemorySpace(space) = self.attr()?.kind(&self.ir) else {
            return error(offset, "expected a memory space: #ttg.shared_memory or #ttng.tensor_memory");
        };
        let mut memdesc = MemDescType { space, ..MemDescType::shared(shape, element, encoding) };
        let mut more = self.eat(",");
        if more && self.eat("mutable") {
            (memdesc.mutable, more) = (true, self.eat(","));
        }
        if more {
            memdesc.alloc_shape = Dims::from_elem(self.number("'mutable' or the allocation's shape")?, 1);
            while self.eat_times() {
                memdesc.alloc_shape.push(self.number("a size")?);
            }
        }
        Ok(TypeKind::MemDesc(memdesc))
    }
}

fn scalar_kind(name: &str) -> Option<TypeKind> {
    let int = |prefix, signedness| Some(TypeKind::Int { bits: name.strip_prefix(prefix)?.parse().ok()?, signedness });
    FloatKind::named(name)
        .map(TypeKind::Float)
        .or_else(|| int("i", Signedness::Signless))
        .or_else(|| int("si", Signedness::Signed))
        .or_else(|| int("ui", Signedness::Unsigned))
        .or_else(|| (name == "index").then_some(TypeKind::Index))
}
