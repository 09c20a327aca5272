//! The rewrites to version 5, whose accumulator and scales are in tensor memory.

use warploom_dialect::layout::{Encoding, EncodingKind, TensorMemory};
use warploom_dialect::ops::{Dot, DotScaled, Flag, TcGen5Mma, TcGen5MmaScaled, TmemAlloc, TmemLoad};
use warploom_dialect::{Builder, Diagnostic, Ir, MemDescType, MemorySpace, Opcode, Type, Value};

use super::problem::{Element, Problem};
use super::provenance::LoadedWidths;
use super::shared_operand::SharedOperand;
use super::{Options, provenance, scale_staging, tiling, two_ctas};
use crate::analysis::scaled_operands::{ScaledOperand, Side};

const TOKEN: Option<Type> = Some(Type::TOKEN);

pub fn mma(ir: &mut Ir, dot: Dot, problem: &Problem, may_pair: bool, options: Options) -> Value {
    let split_load = two_ctas::splittable_load(ir, dot.b(ir), problem).filter(|_| may_pair);
    if let Some(loaded) = split_load {
        two_ctas::split(ir, loaded);
    }
    // Transposing tf32 takes a swizzle that no encoding describes.
    let transposes = problem.a != Element::F32;
    let [a, b] = [(Side::A, dot.a(ir)), (Side::B, split_load.unwrap_or(dot.b(ir)))]
        .map(|(side, value)| SharedOperand::new(side, transposes).allocate(ir, value));

    let init = dot.acc(ir);
    let builder = &mut Builder::before(ir, *dot);
    let acc = Accumulator::new(builder, init, problem, options.fit_tcgen05 && split_load.is_some());
    let yes = builder.constant(Type::I1, 1);
    let mma = TcGen5Mma::build(builder, TOKEN, a, b, acc.buffer, acc.token, yes, yes, &[], &[]);
    mma.set_two_ctas(builder.ir, Flag(split_load.is_some()));
    acc.read(builder, mma.token(builder.ir))
}

pub fn scaled_mma(
    ir: &mut Ir,
    dot: DotScaled,
    problem: &Problem,
    options: Options,
    widths: &mut LoadedWidths,
    warnings: &mut Vec<Diagnostic>,
) -> Value {
    let (a_format, b_format) = (dot.a_format(ir), dot.b_format(ir));
    let [a, b] = ScaledOperand::both(ir, dot).map(|operand| {
        let shared = shared_operand(operand, a_format != b_format);
        // The op names the formats, so bytes can be copied to shared memory as they were loaded.
        let skipped = if options.fit_tcgen05 { &[Opcode::ConvertLayout, Opcode::Bitcast][..] } else { &[] };
        let data = provenance::source(ir, operand.data, skipped);
        warnings.extend(shared.warning(ir, *dot, data));
        shared.allocate(ir, data)
    });

    let init = dot.acc(ir);
    let builder = &mut Builder::before(ir, *dot);
    let acc = Accumulator::new(builder, init, problem, false);
    let scale = |ir: &Ir, side: Side| ScaledOperand::both(ir, dot)[side as usize].scale.expect("both are scaled");
    let scales = [Side::A, Side::B].map(|side| {
        let load = scale_staging::source_load(builder.ir, scale(builder.ir, side));
        if let Some(load) = load.filter(|_| !options.fit_tcgen05) {
            widths.invalidate(builder.ir, load);
            scale_staging::stage(builder.ir, load);
        }
        scale_in_registers(builder, scale(builder.ir, side), problem)
    });
    let memory = EncodingKind::TensorMemoryScales { split_m: problem.cta.split[0], split_n: problem.cta.split[1] };
    let [a_scale, b_scale] = scales.map(|scale| {
        let ty = buffer_type(builder.ir, scale, memory.clone(), false);
        TmemAlloc::build(builder, ty, None, Some(scale)).out(builder.ir)
    });
    let yes = builder.constant(Type::I1, 1);
    let (buffer, dep) = (acc.buffer, acc.token);
    let mma = TcGen5MmaScaled::build(
        builder,
        TOKEN,
        a,
        b,
        buffer,
        dep,
        a_scale,
        b_scale,
        yes,
        yes,
        &[],
        &[],
        a_format,
        b_format,
    );
    acc.read(builder, mma.token(builder.ir))
}

/// Only two fp4 operands packed along K run on the instruction that reads them densely. The other one, for mixed
/// formats, wants them padded (PTX manual, "Packing formats of elements in Tensor and Shared memory").
fn shared_operand(operand: ScaledOperand, is_mixed: bool) -> SharedOperand {
    let ScaledOperand { side, packed_along_k, .. } = operand;
    match (operand.is_fp4(), packed_along_k) {
        (true, true) => SharedOperand::fp4(side, side.k_dim(2), is_mixed),
        (true, false) => SharedOperand::fp4(side, side.outer_dim(2), true),
        (false, _) => SharedOperand::new(side, true).padded(!packed_along_k),
    }
}

fn scale_in_registers(builder: &mut Builder<'_>, scale: Value, problem: &Problem) -> Value {
    let ir = &mut *builder.ir;
    let (shape, cta) =
        (scale.shape(ir).to_vec(), scale.encoding(ir).expect("the scale has an encoding").cta_layout(ir));
    let encoding = Encoding::for_tensor_memory_scales(ir, &shape, problem.num_warps, cta);
    let ty = scale.ty(ir).with_encoding(ir, encoding);
    builder.simple(Opcode::ConvertLayout, ty, &[scale])
}

fn buffer_type(ir: &mut Ir, value: Value, encoding: EncodingKind, mutable: bool) -> Type {
    let buffer = MemDescType::shared(value.shape(ir).into(), value.element(ir), ir.intern_encoding(encoding));
    ir.memdesc_type(MemDescType { space: MemorySpace::Tensor, mutable, ..buffer })
}

/// An accumulator in tensor memory. Tokens order the accesses to it.
struct Accumulator {
    buffer: Value,
    token: Option<Value>,
    /// The tensor as it is stored and loaded.
    register_type: Type,
    result_type: Type,
}

impl Accumulator {
    fn new(builder: &mut Builder<'_>, init: Value, problem: &Problem, two_ctas: bool) -> Self {
        let ir = &mut *builder.ir;
        let ((block_m, block_n), split) = (tiling::v5_block(problem), &problem.cta.split);
        let memory = TensorMemory { block_m, block_n, unpacked: true, split_m: split[0], split_n: split[1], two_ctas };
        let (result_type, shape) = (init.ty(ir), init.shape(ir).to_vec());
        let registers = if two_ctas && block_m == 64 {
            Encoding::for_paired_rows(ir, &shape, problem.num_warps)
        } else {
            let blocked = memory.register_encoding(&shape, problem.num_warps, problem.cta.clone());
            ir.intern_encoding(EncodingKind::Blocked(blocked))
        };
        let register_type = result_type.with_encoding(ir, registers);
        let buffer_type = buffer_type(ir, init, EncodingKind::TensorMemory(memory), true);

        let init = builder.simple(Opcode::ConvertLayout, register_type, &[init]);
        let alloc = TmemAlloc::build(builder, buffer_type, TOKEN, Some(init));
        Self { buffer: alloc.out(builder.ir), token: alloc.token(builder.ir), register_type, result_type }
    }

    fn read(self, builder: &mut Builder<'_>, after: Option<Value>) -> Value {
        let load = TmemLoad::build(builder, self.register_type, TOKEN, self.buffer, after);
        builder.simple(Opcode::ConvertLayout, self.result_type, &[load.out(builder.ir)])
    }
}
