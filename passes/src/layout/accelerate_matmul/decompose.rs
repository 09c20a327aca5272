//! A scaled dot without hardware for it: each operand is widened to 16 bits and multiplied by its scales, and an
//! ordinary dot does the rest.

use warploom_dialect::layout::{Encoding, EncodingKind};
use warploom_dialect::ops::{Dot, DotScaled, ExpandDims, Fp4ToFp, IntPredicate, ScaledFormat};
use warploom_dialect::{Builder, Diagnostic, Dims, Ir, Opcode, Type, Value};

use super::Options;
use super::problem::Problem;
use super::register_mma::{convert, to_operand};
use crate::analysis::scaled_operands::{ScaledOperand, Side};
use crate::simplify::transposed_dots::{transpose, transpose_matrices};

/// The E8M0 code of NaN.
const NAN_SCALE: u64 = 0xFF;

pub fn scaled_dot(
    ir: &mut Ir,
    dot: DotScaled,
    problem: &Problem,
    options: Options,
) -> Result<Option<Value>, Diagnostic> {
    let operands = ScaledOperand::both(ir, dot);
    let triton_leaves_it = problem.is_tiled || operands.iter().any(|operand| !operand.packed_along_k);
    if triton_leaves_it && !options.exact_numerics {
        return Ok(None);
    }
    if let Some(operand) = operands.iter().find(|operand| storage(operand.format).is_none()) {
        let format = operand.format.keyword();
        return Err(dot.error(ir, format!("{format} cannot be decoded; use e2m1, e4m3, e5m2, bf16 or fp16")));
    }
    let element =
        if operands.iter().any(|operand| operand.format == ScaledFormat::Fp16) { Type::F16 } else { Type::BF16 };
    let (acc, ty, location, fast_math) = (dot.acc(ir), dot.out(ir).ty(ir), dot.location(ir), dot.fast_math(ir));
    let num_warps = problem.num_warps;
    // Only a blocked encoding can be the parent of operands that are not on tensor cores yet.
    let parent = (acc.encoding(ir).filter(|encoding| encoding.as_blocked(ir).is_some()))
        .unwrap_or_else(|| Encoding::unconstrained(ir, &Dims::from(acc.shape(ir)), num_warps, ir.num_ctas()));

    let builder = Builder::before(ir, *dot);
    let mut decoder = Decoder { builder, element, num_warps, fast_math, exact: options.exact_numerics };
    let [a, b] = operands.map(|operand| {
        let decoded = decoder.decode(operand);
        to_operand(&mut decoder.builder, decoded, operand.side, parent, 0)
    });
    let builder = &mut Builder { location, ..decoder.builder };
    let acc = builder.in_encoding(acc, parent);
    let product = Dot::build(builder, acc.ty(builder.ir), a, b, acc).out(builder.ir);
    Ok(Some(builder.simple(Opcode::ConvertLayout, ty, &[product])))
}

/// The type whose bits a format has. Two fp4 codes make a byte.
fn storage(format: ScaledFormat) -> Option<Type> {
    match format {
        ScaledFormat::E2M1 => Some(Type::I8),
        ScaledFormat::E4M3 => Some(Type::F8E4M3FN),
        ScaledFormat::E5M2 => Some(Type::F8E5M2),
        ScaledFormat::Bf16 => Some(Type::BF16),
        ScaledFormat::Fp16 => Some(Type::F16),
        ScaledFormat::E2M3 | ScaledFormat::E3M2 => None,
    }
}

/// The dimension that decoding doubles.
fn packed_dim(operand: ScaledOperand, rank: usize) -> Option<usize> {
    let dim = if operand.packed_along_k { operand.side.k_dim(rank) } else { operand.side.outer_dim(rank) };
    operand.is_fp4().then_some(dim)
}

struct Decoder<'a> {
    builder: Builder<'a>,
    /// The element type of the new dot's operands.
    element: Type,
    num_warps: u32,
    fast_math: bool,
    exact: bool,
}

impl Decoder<'_> {
    fn decode(&mut self, operand: ScaledOperand) -> Value {
        self.builder.location = operand.data.location(self.builder.ir);
        let values = self.widen(operand);
        let Some(scale) = operand.scale else { return values };
        let scale = if operand.side == Side::B { transpose_matrices(&mut self.builder, scale) } else { scale };
        let k_dim = operand.side.k_dim(values.shape(self.builder.ir).len());
        let is_e8m0 = scale.element(self.builder.ir) == Type::I8;
        // A scale that is a float brings its NaN along.
        let masks_nans = is_e8m0 && !self.fast_math;
        let mut factors =
            if is_e8m0 { self.powers_of_two(scale) } else { self.builder.cast(Opcode::FpToFp, scale, self.element) };
        if masks_nans && self.exact {
            // A factor that is NaN makes its whole group NaN, for one select in place of one for each element.
            factors = self.mask_nans(factors, scale, None);
        }
        let factors = self.repeat(factors, k_dim, values);
        let scaled = self.multiply(values, factors);
        if masks_nans && !self.exact { self.mask_nans(scaled, scale, Some(k_dim)) } else { scaled }
    }

    fn widen(&mut self, operand: ScaledOperand) -> Value {
        let builder = &mut self.builder;
        let (mut data, mut shape) = (operand.data, Dims::from(operand.data.shape(builder.ir)));
        let is_raw = data.element(builder.ir).as_int(builder.ir).is_some();
        if let Some(storage) = storage(operand.format).filter(|_| is_raw != operand.is_fp4()) {
            data = builder.cast(Opcode::Bitcast, data, storage);
        }
        let Some(axis) = packed_dim(operand, shape.len()) else {
            return builder.cast(Opcode::FpToFp, data, self.element);
        };
        let packed_shape = shape.clone();
        shape[axis] *= 2;
        // Triton lays the bytes out over the result's shape, which gives thread blocks elements that they never loaded.
        let laid_over = if self.exact { &packed_shape } else { &shape };
        let encoding = data.encoding(builder.ir).map(|encoding| encoding.unpacked(builder.ir, laid_over, axis));
        let ty = builder.ir.tensor_type(shape, self.element, encoding);
        Fp4ToFp::build(builder, ty, data, axis as u32).out(builder.ir)
    }

    /// An E8M0 byte is the exponent field of a bf16 or an f32, except that 0 stands for the subnormal 2^-127.
    fn powers_of_two(&mut self, scale: Value) -> Value {
        let builder = &mut self.builder;
        let (int, float, mantissa_bits) = match self.element {
            Type::F16 => (Type::I32, Type::F32, 23),
            _ => (Type::I16, Type::BF16, 7),
        };
        let exponents = builder.cast(Opcode::ExtUI, scale, int);
        let ty = exponents.ty(builder.ir);
        let shift = builder.constant(ty, mantissa_bits);
        let mut bits = builder.binary(Opcode::ShlI, exponents, shift);
        if self.exact {
            let smallest = builder.constant(ty, 1 << (mantissa_bits - 1));
            bits = builder.binary(Opcode::MaxUI, bits, smallest);
        }
        let factors = builder.cast(Opcode::Bitcast, bits, float);
        if float == self.element || self.exact { factors } else { builder.cast(Opcode::TruncF, factors, self.element) }
    }

    /// Multiplies in the type of the factors: a product can fit an f16 where its factor does not.
    fn multiply(&mut self, values: Value, factors: Value) -> Value {
        let builder = &mut self.builder;
        let wide = factors.element(builder.ir);
        if wide == self.element {
            return builder.binary(Opcode::MulF, values, factors);
        }
        let values = builder.cast(Opcode::ExtF, values, wide);
        let products = builder.binary(Opcode::MulF, values, factors);
        builder.cast(Opcode::TruncF, products, self.element)
    }

    /// With `k_dim`, `values` has a whole group along that for each scale.
    fn mask_nans(&mut self, values: Value, scale: Value, k_dim: Option<usize>) -> Value {
        let nan_scale = self.builder.constant(scale.ty(self.builder.ir), NAN_SCALE);
        let is_nan = self.builder.compare(IntPredicate::Eq, scale, nan_scale);
        let is_nan = k_dim.map_or(is_nan, |k_dim| self.repeat(is_nan, k_dim, values));
        let nan = match values.element(self.builder.ir) {
            Type::F16 => 0x7E00,
            Type::BF16 => 0x7FC0,
            _ => f32::NAN.to_bits().into(),
        };
        let nan = self.builder.constant(values.ty(self.builder.ir), nan);
        self.builder.select(is_nan, nan, values)
    }

    /// Repeats each element for its group along `k_dim`, which gives the shape and encoding of `like`.
    fn repeat(&mut self, per_group: Value, k_dim: usize, like: Value) -> Value {
        let builder = &mut self.builder;
        let (mut shape, element) = (Dims::from(per_group.shape(builder.ir)), per_group.element(builder.ir));
        let rank = shape.len();
        shape.push(1);
        let parent = Encoding::unconstrained(builder.ir, &shape, self.num_warps, builder.ir.num_ctas());
        let slice = builder.ir.intern_encoding(EncodingKind::Slice { dim: rank as u32, parent });
        let sliced = convert(builder, per_group, slice);
        let ty = builder.ir.tensor_type(shape.clone(), element, Some(parent));
        let expanded = ExpandDims::build(builder, ty, sliced, rank as u32).out(builder.ir);

        shape[rank] = like.shape(builder.ir)[k_dim] / shape[k_dim];
        let ty = builder.ir.tensor_type(shape, element, Some(parent));
        let repeated = builder.simple(Opcode::Broadcast, ty, &[expanded]);
        let mut order: Dims = (0..rank as u32).collect();
        order.insert(k_dim + 1, rank as u32);
        let grouped = transpose(builder, repeated, order);

        let (from, to) = (Dims::from(grouped.shape(builder.ir)), Dims::from(like.shape(builder.ir)));
        let encoding = grouped.encoding(builder.ir).map(|encoding| encoding.reshaped(builder.ir, &from, &to));
        let ty = builder.ir.tensor_type(to, element, encoding);
        let flat = builder.simple(Opcode::Reshape, ty, &[grouped]);
        let ty = like.ty(builder.ir).with_element(builder.ir, element);
        builder.simple(Opcode::ConvertLayout, ty, &[flat])
    }
}
