//! Dots by `tcgen05.mma`, which one thread issues for its whole block, or for a pair of blocks.
//!
//! PTX manual, "Instruction descriptor" and "Block Scaling".

use warploom_dialect::layout::EncodingKind;
use warploom_dialect::ops::ScaledFormat;
use warploom_dialect::{Dims, Op, Type, Value};
use warploom_passes::schedule::tensor_memory::Mma;

use super::descriptor::{K_BYTES, SharedOperand};
use crate::lower::tensor_memory::Cells;
use crate::lower::{Lowerer, Result};
use crate::ptx::{BinaryOp, Class, CtaGroup, Inst, MmaKind, Reg, ScopeKind, Tcgen05, TensorMma, TensorMmaA, Ty};

/// What the types of the operands decide.
#[derive(Clone, Copy)]
struct Types {
    kind: MmaKind,
    /// The bits of the instruction descriptor that name them.
    bits: u32,
    /// The stored elements of A and of B that one instruction takes along K.
    depth: [u32; 2],
    /// The scales that it takes from each row.
    scales: u32,
}

enum Left {
    Shared(SharedOperand),
    Tensor(Cells),
}

/// The fields of an instruction descriptor for the types of A and B.
fn operand_bits(a: u32, b: u32) -> u32 {
    a << 7 | b << 10
}

impl Lowerer<'_> {
    pub(in crate::lower) fn tcgen05_dot(&mut self, op: Op) -> Result {
        let (ir, op) = (self.ir, Mma::of(self.ir, op).expect("the caller has checked the opcode"));
        if !op.is_async(ir) {
            return Err(op.error(ir, "nothing waits for this dot; run --warploom-await-mmas first"));
        }
        let group = self.columns(*op)?.group;
        let (mut issues, mut pair) = (self.is_first_warp(), None);
        if group == CtaGroup::Pair {
            // The first block of the pair reads the operands of both, and tells both when it is done.
            self.cluster_barrier();
            let (rank, both) = (self.rank(), self.f.word(0b11));
            let (is_first, mask) = (self.f.none_set(rank, 1), self.f.binary(BinaryOp::Shl, Ty::B32, both, rank));
            (issues, pair) = (self.f.and(issues, is_first), Some(self.f.half(mask, false)));
        }
        let (issues, end) = (self.f.and(issues, self.scalar(op.predicate(ir))), self.f.label());
        self.f.emit_unless(issues, Inst::Branch(end));
        self.f.open_scope(ScopeKind::Other);
        let elected = self.f.variable(Class::Pred);
        self.tcgen05(Tcgen05::Elect(elected));
        self.tcgen05(Tcgen05::FenceAfterSync);
        self.issue_mmas(op, group, elected)?;
        for (barrier, enabled) in op.barriers(ir) {
            let (barrier, guard) = (self.mbarrier(*op, barrier)?, self.f.and(elected, self.scalar(enabled)));
            self.tcgen05_if(guard, Tcgen05::Commit { group, barrier, blocks: pair });
        }
        self.f.close_scope();
        self.f.emit(Inst::Label(end));
        self.define_token(op.results(ir).first().copied());
        Ok(())
    }

    fn issue_mmas(&mut self, op: Mma, group: CtaGroup, elected: Reg) -> Result {
        let ir = self.ir;
        let (types, acc) = (self.mma_types(op)?, self.cells(*op, op.acc(ir))?);
        let blocks = if group == CtaGroup::Pair { 2 } else { 1 };
        let [a_shape, b_shape, shape] = [op.a(ir), op.b(ir), op.acc(ir)].map(|buffer| self.shape_per_cta(buffer));
        let refusal = self.unsupported(*op, " in this shape and layout").note("start from the kernel's TTIR");
        let Some(&EncodingKind::TensorMemory(memory)) = op.acc(ir).encoding(ir).map(|kind| kind.kind(ir)) else {
            return Err(refusal);
        };
        let (m, n, steps) = (memory.block_m, memory.block_n, a_shape[1] / types.depth[0]);
        let fits = (8 * blocks..=256).contains(&n)
            && memory.unpacked
            && steps > 0
            && a_shape[..] == [shape[0], op.a(ir).shape(ir)[1]]
            && b_shape[..] == [steps * types.depth[1], shape[1] / blocks]
            && (blocks == 1 || n == shape[1])
            && (m == 128 || memory.two_ctas == (blocks == 2) && types.scales == 0);
        if !fits {
            return Err(refusal);
        }

        let no_groups = (self.f.word(0), &[][..]);
        let b = self.shared_operand(*op, op.b(ir), (0, n / blocks), no_groups)?;
        let a = match op.a(ir).encoding(ir).map(|encoding| encoding.kind(ir)) {
            Some(EncodingKind::TensorMemory(left)) => {
                let lies_like_acc = (left.block_m, m, blocks) == (128, 128, 1);
                let is_dense = (!left.unpacked || self.bits(op.a(ir)) == 32) && left.block_n == a_shape[1];
                if !lies_like_acc || !is_dense || types.scales > 0 {
                    return Err(refusal);
                }
                Left::Tensor(self.cells(*op, op.a(ir))?)
            }
            _ => Left::Shared(self.shared_operand(*op, op.a(ir), (1, m), no_groups)?),
        };
        let scales = match op.scales(ir) {
            Some([a, b]) if blocks == 1 => Some([self.cells(*op, a)?, self.cells(*op, b)?]),
            Some(_) => return Err(refusal),
            None => None,
        };
        let a_transposed = matches!(&a, Left::Shared(a) if a.transposed);
        let majors = u32::from(a_transposed) << 15 | u32::from(b.transposed) << 16;
        let descriptor = types.bits | majors | (n / 8) << 17 | (m * blocks / 16) << 24;
        self.dot_instructions.push(types.kind.instruction(group));

        let (use_acc, always) = (self.scalar(op.use_acc(ir)), self.f.boolean(true));
        let starts = |size: u32, block: u32| (0..size).step_by(block as usize);
        for (row, column) in starts(shape[0], m).flat_map(|row| starts(shape[1], n).map(move |column| (row, column))) {
            for step in 0..steps {
                // A column holds four scales, and the descriptor says at which of them this step starts.
                let first_scale = step * types.scales;
                let scale_bytes = (first_scale % 4) << 29 | (first_scale % 4) << 4;
                let mma = TensorMma {
                    group,
                    kind: types.kind,
                    acc: acc.address(row, column),
                    a: match &a {
                        Left::Shared(a) => {
                            TensorMmaA::Shared { descriptor: a.descriptor(&mut self.f, row, step * types.depth[0]) }
                        }
                        Left::Tensor(a) => TensorMmaA::Tensor(a.address(row, step * types.depth[0])),
                    },
                    b: b.descriptor(&mut self.f, column, step * types.depth[1]),
                    shape_and_types: self.f.word(descriptor | scale_bytes),
                    scales: scales.as_ref().map(|[a, b]| [a.address(row, first_scale), b.address(column, first_scale)]),
                    use_acc: if step == 0 { use_acc } else { always },
                };
                self.tcgen05_if(elected, Tcgen05::Mma(mma));
            }
        }
        Ok(())
    }

    fn mma_types(&self, op: Mma) -> Result<Types> {
        let ir = self.ir;
        if let Some(formats) = op.formats(ir) {
            return self
                .scaled_types(op, formats)
                .ok_or_else(|| self.unsupported(*op, " with these formats and scales"));
        }
        let [acc, a, b] = self.tensor_core_types(*op)?;
        let kind = match a {
            Ty::F16 | Ty::BF16 => MmaKind::F16,
            Ty::TF32 => MmaKind::Tf32,
            Ty::E4M3 | Ty::E5M2 => MmaKind::F8F6F4,
            Ty::S8 if self.f.target.has_tcgen05_int8() => MmaKind::I8,
            _ => return Err(self.unsupported_type(*op, op.a(ir))),
        };
        let code = |ty: Ty| match ty {
            Ty::F16 | Ty::E4M3 => 0,
            Ty::F32 | Ty::BF16 | Ty::E5M2 | Ty::S8 => 1,
            _ => 2,
        };
        let depth = [K_BYTES * 8 / self.bits(op.a(ir)); 2];
        Ok(Types { kind, bits: code(acc) << 4 | operand_bits(code(a), code(b)), depth, scales: 0 })
    }

    fn scaled_types(&self, op: Mma, formats: [ScaledFormat; 2]) -> Option<Types> {
        let ir = self.ir;
        let ([a_scale, b_scale], operands) = (op.scales(ir)?, [op.a(ir), op.b(ir)]);
        let [m, n] = *op.acc(ir).shape(ir) else { return None };
        let per_byte = formats.map(|format| if format == ScaledFormat::E2M1 { 2 } else { 1 });
        let (k, scales_along_k) = (operands[0].shape(ir).last()? * per_byte[0], *a_scale.shape(ir).last()?);
        let is_padded = operands.map(|operand| {
            matches!(operand.encoding(ir).map(|e| e.kind(ir)), Some(EncodingKind::NvmmaShared(it)) if it.fp4_padded)
        });
        let is_power_of_two = a_scale.element(ir) == Type::I8;
        let is_dense_fp4 = per_byte == [2, 2] && is_padded == [false; 2];
        let (kind, instruction_k, block) = match k / scales_along_k {
            32 if is_power_of_two && is_dense_fp4 => (MmaKind::MxF4, 64, 32),
            32 if is_power_of_two && is_padded == per_byte.map(|count| count == 2) => (MmaKind::MxF8F6F4, 32, 32),
            16 if is_dense_fp4 && (is_power_of_two || a_scale.element(ir) == Type::F8E4M3FN) => (MmaKind::NvF4, 64, 16),
            _ => return None,
        };
        let [a, b] = formats.map(|format| match format {
            ScaledFormat::E4M3 => Some(0),
            ScaledFormat::E5M2 => Some(1),
            ScaledFormat::E2M1 => Some(if is_dense_fp4 { 1 } else { 5 }),
            _ => None,
        });
        let is_scale = |scale: Value, rows: u32| {
            let is_laid_out = matches!(scale.encoding(ir)?.kind(ir), EncodingKind::TensorMemoryScales { .. });
            (is_laid_out && scale.shape(ir) == [rows, scales_along_k] && scale.element(ir) == a_scale.element(ir))
                .then_some(())
        };
        is_scale(a_scale, m).and(is_scale(b_scale, n))?;
        let is_k_major = |side: usize| {
            let encoding = operands[side].encoding(ir).map(|encoding| encoding.kind(ir));
            matches!(encoding, Some(EncodingKind::NvmmaShared(it)) if it.transposed == (side == 1))
        };
        let is_readable = |side: usize| self.bits(operands[side]) == 8 && (per_byte[side] == 1 || is_k_major(side));
        (op.acc(ir).element(ir) == Type::F32 && is_readable(0) && is_readable(1)).then_some(Types {
            kind,
            bits: operand_bits(a?, b?) | u32::from(is_power_of_two) << 23,
            depth: per_byte.map(|count| instruction_k / count),
            scales: instruction_k / block,
        })
    }

    /// The rows and columns of a matrix that one thread block holds.
    fn shape_per_cta(&self, buffer: Value) -> Dims {
        let ir = self.ir;
        let (shape, cta) = (buffer.shape(ir), buffer.encoding(ir).map(|encoding| encoding.cta_layout(ir)));
        cta.filter(|cta| cta.rank() == 2 && shape.len() == 2)
            .map_or(Dims::from_elem(0, 2), |cta| cta.shape_per_cta(shape))
    }
}
