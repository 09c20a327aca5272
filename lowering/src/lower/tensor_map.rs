//! Tensor descriptors as TMA's tensor maps, made by the kernel.
//!
//! PTX manual, "tensormap.replace".

use warploom_dialect::ops::{MakeDescriptor, Padding};
use warploom_dialect::{Block, Op, Type, Value};
use warploom_passes::analysis::buffers::TENSOR_MAP_BYTES;
use warploom_passes::analysis::descriptors::block_of;
use warploom_passes::analysis::divergence::is_loop;
use warploom_passes::schedule::tma::boxes::BoxFormat;

use super::{Lowerer, Result};
use crate::ptx::{
    Address, BinaryOp, Bulk, Class, Expr, Inst, Reg, Regs, Space, Special, Team, TensorMapField, TernaryOp, Ty,
};

/// The value of the field `.elemtype` with which loads round `f32` to tf32.
const TF32_ELEMENTS: u32 = 11;
/// The strides of the first two dimensions of a descriptor that starts at address 0, as powers of two. With 30 bits in
/// each coordinate they span all 64, and so reach lower addresses by wrapping.
pub(super) const REBASED_BITS: [u32; 2] = [4 + COORDINATE_BITS, 4];
const COORDINATE_BITS: u32 = 30;

/// A tensor map that the kernel has made. It also serves any equal descriptor later in its block.
#[derive(PartialEq)]
pub(super) struct MadeMap {
    block: Option<Block>,
    fields: Vec<(TensorMapField, Option<u32>, Reg)>,
}

impl Lowerer<'_> {
    /// The first warp fills in a map in shared memory, and copies it to the block's part of the global scratch memory.
    pub(super) fn make_descriptor(&mut self, op: MakeDescriptor) -> Result {
        let made = MadeMap { block: op.block(self.ir), fields: self.tensor_map_fields(op)? };
        let has_flags = op.nan_param(self.ir).is_some() || op.tf32_param(self.ir).is_some();
        if let Some(&(_, published)) = self.made_maps.iter().find(|(earlier, _)| !has_flags && *earlier == made) {
            // Barriers were placed on the rule that every op with scratch space has one of its own.
            self.f.barrier();
            self.define(op.out(self.ir), [published]);
            return Ok(());
        }
        let (scratch, is_first_warp) = (self.allocation(*op)?, self.is_first_warp());
        let is_remade = op.ancestors(self.ir).any(|outer| is_loop(self.ir, outer));
        if is_remade {
            // No lane may clear the shared map while another still copies out the previous one.
            self.f.emit(Inst::Barrier(Team::Warp));
        }
        let (word_offset, zero) = (self.f.shift(self.thread, 2), self.f.word(0));
        let word = self.f.add(scratch, word_offset);
        let (chunk, address) = (self.f.pack_chunk(&[zero], 32), self.f.address(word));
        self.f.emit_if(is_first_warp, Inst::Store { space: Space::Shared, chunk, address });
        self.f.emit(Inst::Barrier(Team::Warp));

        let map = self.f.address(scratch);
        for &(field, dim, value) in &made.fields {
            self.lead(None, Bulk::Replace { map, field, dim, value });
        }
        self.apply_launch_flags(op, map);
        if is_remade {
            // Copies read their map some time after they are issued, so those of the previous trip must have done so.
            self.drain_copies();
        }
        self.f.barrier();

        let published = self.tensor_map_address(op);
        self.f.emit_if(is_first_warp, Inst::Bulk(Bulk::Publish { dst: published, src: map }));
        self.f.emit_if(is_first_warp, Inst::Bulk(Bulk::Acquire { map: published }));
        // The assembler does not order a later copy after the fence unless a bulk group ends between them.
        self.drain_copies();
        self.define(op.out(self.ir), [published]);
        self.made_maps.extend((!has_flags).then_some((made, published)));
        Ok(())
    }

    /// The first warp, which issues all copies of its role, waits until TMA has taken up those so far, loads too.
    fn drain_copies(&mut self) {
        let is_first_warp = self.is_first_warp();
        self.f.emit_if(is_first_warp, Inst::Bulk(Bulk::Commit));
        self.f.emit_if(is_first_warp, Inst::Bulk(Bulk::WaitForReads { pending: 0 }));
    }

    /// These two fields take only constants, so each is written a second time where the launch's flag is set.
    fn apply_launch_flags(&mut self, op: MakeDescriptor, map: Address) {
        let ir = self.ir;
        if !self.trap_on_nan_bytes(op)
            && let Some(flag) = op.nan_flag(ir)
        {
            let value = self.f.word(1);
            self.lead(Some(flag), Bulk::Replace { map, field: TensorMapField::Fill, dim: None, value });
        }
        if let Some(flag) = op.tf32_flag(ir) {
            let value = self.f.word(TF32_ELEMENTS);
            self.lead(Some(flag), Bulk::Replace { map, field: TensorMapField::ElementType, dim: None, value });
        }
    }

    /// To TMA, 8-bit floats are integers and have no NaN. Triton's launcher fails to encode such a map. Returns whether the
    /// elements are bytes.
    pub(super) fn trap_on_nan_bytes(&mut self, op: MakeDescriptor) -> bool {
        let ir = self.ir;
        let has_bytes = block_of(ir, op.out(ir)).is_some_and(|block| block.element_bytes(ir) == 1);
        if let Some(flag) = op.nan_flag(ir).filter(|_| has_bytes) {
            self.f.emit_if(self.scalar(flag), Inst::Trap);
        }
        has_bytes
    }

    /// The type of a descriptor's blocks, and the boxes in which they are moved.
    pub(super) fn block_format(&self, op: Op, descriptor: Value) -> Result<(Type, BoxFormat)> {
        let known = block_of(self.ir, descriptor).zip(BoxFormat::of(self.ir, descriptor));
        let known = known.filter(|(block, format)| block.shape(self.ir).len() == format.shape.len());
        known.ok_or_else(|| self.unsupported(op, " with a block that TMA cannot move"))
    }

    fn tensor_map_fields(&mut self, op: MakeDescriptor) -> Result<Vec<(TensorMapField, Option<u32>, Reg)>> {
        use TensorMapField::*;
        let ir = self.ir;
        let (block, format) = self.block_format(*op, op.out(ir))?;
        let (rank, bytes) = (block.shape(ir).len(), block.element_bytes(ir));
        let element_type = match (block.element(ir), bytes) {
            (Type::F16, _) => 6,
            (Type::F32, _) => 7,
            (Type::F64, _) => 9,
            (Type::BF16, _) => 10,
            (_, 8) => 4,
            _ => bytes.ilog2(),
        };
        let swizzle = (format.swizzle_bytes / 16).max(1).ilog2();
        let fills_with_nan = op.padding(ir) == Padding::Nan;
        let constants = [
            (Rank, rank as u32 - 1),
            (ElementType, element_type),
            (Interleave, 0),
            (Swizzle, swizzle),
            (Fill, fills_with_nan.into()),
        ];

        let base = if op.from_zero(ir).0 { self.global_scratch(op) } else { self.scalar(op.base(ir)) };
        let mut fields = vec![(Address, None, base)];
        fields.extend(constants.map(|(field, value)| (field, None, self.f.word(value))));
        for (position, dim) in (0u32..).zip((0..rank).rev()) {
            fields.push((BoxDim, Some(position), self.f.word(format.shape[dim])));
            fields.push((GlobalDim, Some(position), self.scalar(op.shape(ir)[dim])));
            fields.push((ElementStride, Some(position), self.f.word(1)));
            if let Some(outer) = position.checked_sub(1) {
                let stride = match op.from_zero(ir).0 && dim < REBASED_BITS.len() {
                    true => self.f.constant(Class::B64, 1 << REBASED_BITS[dim]),
                    false => self.f.mul_const(self.scalar(op.strides(ir)[dim]), bytes.into()),
                };
                fields.push((GlobalStride, Some(outer), stride));
            }
        }
        Ok(fields)
    }

    /// Thread blocks take their parts of the scratch memory with x counting fastest.
    fn tensor_map_address(&mut self, op: MakeDescriptor) -> Reg {
        use Special::*;
        let [x, y, z, width, height] =
            [BlockX, BlockY, BlockZ, BlocksX, BlocksY].map(|id| self.f.intern(Expr::Special(id)));
        let row = self.f.ternary(TernaryOp::MadLow, Ty::U32, [z, height, y]);
        let x = self.f.resize(x, Class::B64, false);
        let block = self.f.ternary(TernaryOp::MadWide, Ty::U32, [row, width, x]);

        let scratch = self.global_scratch(op);
        let own = self.f.offset_pointer(scratch, block, self.descriptors.len() as u32 * TENSOR_MAP_BYTES);
        let position = self.descriptors.iter().take_while(|&&other| other != op).count();
        self.f.add_const(own, position as u64 * u64::from(TENSOR_MAP_BYTES))
    }

    fn global_scratch(&mut self, op: MakeDescriptor) -> Reg {
        let params = op.ancestors(self.ir).find_map(|op| op.view::<warploom_dialect::ops::Func>(self.ir));
        let first_extra = params.and_then(|kernel| kernel.entry(self.ir)).map_or(0, |body| body.args(self.ir).len());
        self.f.intern(Expr::Param(Class::B64, first_extra as u32))
    }

    /// The coordinates of a copy in the tensor map of `descriptor`.
    ///
    /// TMA touches a map's base when it loads a box that is wholly out of bounds, so no map can really start at address 0.
    /// Such a one starts in the scratch memory instead, and its first two coordinates give the distance from there.
    pub(super) fn coordinates(&mut self, descriptor: Value, indices: &[Value]) -> Regs {
        let ir = self.ir;
        let mut coordinates: Regs = indices.iter().map(|&index| self.scalar(index)).collect();
        let Some(op) = descriptor.defining_op::<MakeDescriptor>(ir).filter(|op| op.from_zero(ir).0) else {
            return coordinates;
        };
        let bytes = block_of(ir, descriptor).map_or(1, |block| block.element_bytes(ir));
        let mut address = self.f.constant(Class::B64, 0);
        for (&index, &stride) in coordinates.iter().zip(op.strides(ir)).take(REBASED_BITS.len()) {
            let index = self.f.resize(index, Class::B64, false);
            let elements = self.f.binary(BinaryOp::MulLow, Ty::S64, index, self.scalar(stride));
            address = self.f.offset_pointer(address, elements, bytes);
        }
        let scratch = self.global_scratch(op);
        let distance = self.f.binary(BinaryOp::Sub, Ty::S64, address, scratch);
        for (coordinate, bits) in coordinates.iter_mut().zip(REBASED_BITS) {
            let steps = self.f.shift(distance, -(bits as i32));
            let steps = self.f.resize(steps, Class::B32, false);
            *coordinate = self.f.logic_const(BinaryOp::And, steps, (1 << COORDINATE_BITS) - 1);
        }
        coordinates
    }
}
