//! Making ops at a moving position.

use smallvec::SmallVec;

use super::{Block, Ir, Op, Position, Region, Value, Values};
use crate::layout::Encoding;
use crate::ops::{self, IntPredicate, Opcode};
use crate::{Dims, Location, NamedAttrs, Type};

/// The parts of an op that does not exist yet. Typed code calls a view's `build` instead.
#[derive(Clone, Debug)]
pub struct NewOp {
    pub opcode: Opcode,
    pub operands: Values,
    /// The size of each operand group if [`ops::OpDef::has_segments`], else empty.
    pub segments: SmallVec<[u16; 8]>,
    pub result_types: SmallVec<[Type; 4]>,
    pub attrs: NamedAttrs,
    pub regions: SmallVec<[Region; 2]>,
    pub successors: SmallVec<[Block; 2]>,
}

impl NewOp {
    pub fn new(opcode: Opcode) -> Self {
        Self {
            opcode,
            operands: SmallVec::new(),
            segments: SmallVec::new(),
            result_types: SmallVec::new(),
            attrs: SmallVec::new(),
            regions: SmallVec::new(),
            successors: SmallVec::new(),
        }
    }

    /// Appends the next declared operand group.
    pub fn push_group(&mut self, values: &[Value]) {
        self.operands.extend_from_slice(values);
        if self.opcode.def().has_segments() {
            self.segments.push(values.len() as u16);
        }
    }
}

/// Inserts ops one after another.
pub struct Builder<'a> {
    pub ir: &'a mut Ir,
    pub position: Position,
    /// Given to every new op.
    pub location: Location,
}

impl<'a> Builder<'a> {
    pub fn new(ir: &'a mut Ir, position: Position, location: Location) -> Self {
        Self { ir, position, location }
    }

    /// Builds before `op`, with its location.
    pub fn before(ir: &'a mut Ir, op: Op) -> Self {
        let location = op.location(ir);
        Self::new(ir, Position::Before(op), location)
    }

    /// Builds after `op`, with its location.
    pub fn after(ir: &'a mut Ir, op: Op) -> Self {
        let location = op.location(ir);
        Self::new(ir, Position::After(op), location)
    }

    /// Builds right after the definition of `value`, with its location.
    pub fn after_value(ir: &'a mut Ir, value: Value) -> Self {
        let (position, location) = (Position::after_definition(ir, value), value.location(ir));
        Self::new(ir, position, location)
    }

    pub fn at_end(ir: &'a mut Ir, block: Block, location: Location) -> Self {
        Self::new(ir, Position::End(block), location)
    }

    pub fn insert(&mut self, new: NewOp) -> Op {
        let op = self.ir.create_op(new, self.location);
        self.ir.move_op(op, self.position);
        if matches!(self.position, Position::After(_) | Position::Start(_)) {
            self.position = Position::After(op);
        }
        op
    }

    /// An op with one result, no attributes and no optional operands.
    pub fn simple(&mut self, opcode: Opcode, ty: Type, operands: &[Value]) -> Value {
        let mut new = NewOp::new(opcode);
        new.operands = operands.into();
        new.result_types.push(ty);
        self.insert(new).result(self.ir)
    }

    /// An op whose result has the type of both operands.
    pub fn binary(&mut self, opcode: Opcode, lhs: Value, rhs: Value) -> Value {
        self.simple(opcode, lhs.ty(self.ir), &[lhs, rhs])
    }

    /// A conversion of each element to `element`.
    pub fn cast(&mut self, opcode: Opcode, src: Value, element: Type) -> Value {
        let ty = src.ty(self.ir).with_element(self.ir, element);
        self.simple(opcode, ty, &[src])
    }

    /// A scalar, or a tensor of equal elements, given by its bits.
    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        let value = self.ir.splat_attr(ty, bits);
        ops::Constant::build(self, ty, value).result(self.ir)
    }

    pub fn int(&mut self, ty: Type, value: i64) -> Value {
        self.constant(ty, value as u64)
    }

    pub fn compare(&mut self, predicate: IntPredicate, lhs: Value, rhs: Value) -> Value {
        let ty = lhs.ty(self.ir).with_element(self.ir, Type::I1);
        ops::CmpI::build(self, ty, lhs, rhs, predicate).result(self.ir)
    }

    pub fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        self.simple(Opcode::Select, if_true.ty(self.ir), &[condition, if_true, if_false])
    }

    /// `scalar` in the shape and encoding of `like`, which may be a scalar type itself.
    pub fn splat_like(&mut self, scalar: Value, like: Type) -> Value {
        if !like.is_tensor(self.ir) {
            return scalar;
        }
        let ty = like.with_element(self.ir, scalar.ty(self.ir));
        self.simple(Opcode::Splat, ty, &[scalar])
    }

    /// `src`, repeated along a new dimension `axis`, in the shape and encoding of `like`.
    pub fn repeat(&mut self, src: Value, axis: u32, like: Type) -> Value {
        let mut shape = Dims::from(like.shape(self.ir));
        shape[axis as usize] = 1;
        let expanded_type = self.ir.tensor_type(shape, src.element(self.ir), like.encoding(self.ir));
        let expanded = ops::ExpandDims::build(self, expanded_type, src, axis).result(self.ir);
        let ty = like.with_element(self.ir, src.element(self.ir));
        self.simple(Opcode::Broadcast, ty, &[expanded])
    }

    /// `src` in `encoding`: itself if it has that already, or is a scalar.
    pub fn in_encoding(&mut self, src: Value, encoding: Encoding) -> Value {
        let ty = src.ty(self.ir).with_encoding(self.ir, encoding);
        if ty == src.ty(self.ir) { src } else { self.simple(Opcode::ConvertLayout, ty, &[src]) }
    }
}
