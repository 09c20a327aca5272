//! Matrix products.

use super::barriers::check_barrier;
use super::buffers::{check_mutable, check_tokens, tile};
use super::{Rule, check_shape, ensure};
use crate::layout::EncodingKind;
use crate::ops::{Dot, DotScaled, ScaledFormat, TcGen5Mma, TcGen5MmaScaled, WarpGroupDot};
use crate::{Dims, Ir, Type, Value};

/// `a` and `b` are the shapes once their elements are unpacked.
fn check_shapes(a: &[u32], b: &[u32], acc: &[u32]) -> Rule {
    let rank = acc.len();
    ensure!(matches!(rank, 2 | 3), "expected operands to be 2d or 3d");
    ensure!(a.len() == rank && b.len() == rank, "expected all operands to have the same rank");
    let (batch, m, n, k) = (&acc[..rank - 2], acc[rank - 2], acc[rank - 1], a[rank - 1]);
    let agree = a.starts_with(batch) && b.starts_with(batch) && a[rank - 2] == m && b[rank - 2..] == [k, n];
    ensure!(agree, "cannot multiply {a:?} by {b:?} into {acc:?}: the shapes must be [M, K], [K, N] and [M, N]");
    Ok(())
}

fn check_product(ir: &Ir, a: Value, b: Value, acc: Value) -> Rule {
    check_shapes(a.shape(ir), b.shape(ir), acc.shape(ir))?;
    let types = [a, b, acc].map(|value| value.element(ir));
    let all = |is: fn(Type, &Ir) -> bool| types.iter().all(|&ty| is(ty, ir));
    let is_one_kind =
        all(|ty, ir| ty.as_float(ir).is_some()) || all(|ty, ir| ty.as_int(ir).is_some_and(|bits| bits > 1));
    ensure!(
        is_one_kind,
        "needs floats throughout or integers throughout, not {}",
        types.map(|ty| ty.display(ir)).join(", ")
    );
    let same_width = types[0].element_bits(ir) == types[1].element_bits(ir);
    ensure!(same_width, "element types of operands A and B must have same bit width");
    Ok(())
}

pub fn dot(ir: &Ir, op: Dot) -> Rule {
    let (a, b, out) = (op.a(ir), op.b(ir), op.out(ir));
    check_product(ir, a, b, out)?;
    let Some(parent) = out.encoding(ir) else { return Ok(()) };
    let k_width = |value: Value, index: u32| {
        let operand = value.encoding(ir).and_then(|encoding| encoding.as_dot_operand(ir));
        match operand {
            Some(operand) if (operand.index, operand.parent) == (index, parent) => Ok(operand.k_width),
            _ => Err(format!(
                "operand #{index} must be in #ttg.dot_op with opIdx = {index} and the result's encoding as its parent"
            )),
        }
    };
    ensure!(k_width(a, 0)? == k_width(b, 1)?, "mismatching kWidth between A and B operands");
    Ok(())
}

/// One operand of a scaled dot.
#[derive(Clone, Copy)]
struct Scaled {
    name: &'static str,
    data: Value,
    scale: Option<Value>,
    format: ScaledFormat,
}

impl Scaled {
    fn check_types(self, ir: &Ir) -> Rule {
        let (name, element) = (self.name, self.data.element(ir));
        let fits = match self.format {
            ScaledFormat::E4M3 => matches!(element, Type::F8E4M3FN | Type::I8),
            ScaledFormat::E5M2 => matches!(element, Type::F8E5M2 | Type::I8),
            ScaledFormat::E2M3 | ScaledFormat::E3M2 | ScaledFormat::E2M1 => element == Type::I8,
            ScaledFormat::Bf16 => element == Type::BF16,
            ScaledFormat::Fp16 => element == Type::F16,
        };
        ensure!(fits, "{name} has the format {}, which '{}' cannot hold", self.format.keyword(), element.display(ir));
        let is_scale = self.scale.is_none_or(|scale| matches!(scale.element(ir), Type::I8 | Type::F8E4M3FN));
        ensure!(is_scale, "the scale of {name} must be i8 (E8M0) or f8E4M3FN");
        Ok(())
    }

    /// The shape with two 4-bit numbers from each byte, along the last dimension or the one before.
    fn unpacked(self, ir: &Ir, along_last: bool) -> Dims {
        let mut shape = Dims::from(self.data.shape(ir));
        if let Some(size) =
            shape.iter_mut().nth_back(usize::from(!along_last)).filter(|_| self.format == ScaledFormat::E2M1)
        {
            *size *= 2;
        }
        shape
    }

    /// `rows` is the batch and M, or the batch and N.
    fn check_scale(self, ir: &Ir, rows: Dims, k: u32) -> Rule {
        let Some(scale) = self.scale else { return Ok(()) };
        let group = if scale.shape(ir).last() == Some(&(k / 16)) { 16 } else { 32 };
        let shape: Dims = rows.into_iter().chain([k.div_ceil(group)]).collect();
        check_shape(ir, &format!("the scale of {}", self.name), scale, &shape)
    }
}

/// `along_k` says of each operand whether it is packed along K.
fn check_scaled(ir: &Ir, [a, b]: [Scaled; 2], along_k: [bool; 2], acc: Value) -> Rule {
    a.check_types(ir)?;
    b.check_types(ir)?;
    ensure!(acc.element(ir).as_float(ir).is_some(), "must accumulate in floats");
    let (a_shape, acc) = (a.unpacked(ir, along_k[0]), acc.shape(ir));
    check_shapes(&a_shape, &b.unpacked(ir, !along_k[1]), acc)?;
    let (batch, k) = (&acc[..acc.len() - 2], a_shape[acc.len() - 1]);
    let rows = |dim: usize| batch.iter().copied().chain([acc[batch.len() + dim]]).collect();
    a.check_scale(ir, rows(0), k)?;
    b.check_scale(ir, rows(1), k)
}

pub fn dot_scaled(ir: &Ir, op: DotScaled) -> Rule {
    let a = Scaled { name: "A", data: op.a(ir), scale: op.a_scale(ir), format: op.a_format(ir) };
    let b = Scaled { name: "B", data: op.b(ir), scale: op.b_scale(ir), format: op.b_format(ir) };
    check_scaled(ir, [a, b], [op.a_k_pack(ir), op.b_k_pack(ir)].map(|pack| pack.unwrap_or(true)), op.out(ir))
}

fn encoding_of(ir: &Ir, value: Value) -> Option<&EncodingKind> {
    value.encoding(ir).map(|encoding| encoding.kind(ir))
}

/// Checks that a tensor core or TMA can address the buffer by itself.
pub(super) fn check_shared_operand(ir: &Ir, name: &str, value: Value) -> Rule {
    let is_nvmma = matches!(encoding_of(ir, value), Some(EncodingKind::NvmmaShared(_)));
    ensure!(is_nvmma, "{name} must be in shared memory, in a #ttg.nvmma_shared encoding");
    tile(ir, value).map(drop)
}

pub fn warp_group_dot(ir: &Ir, op: WarpGroupDot) -> Rule {
    let (a, b, out) = (op.a(ir), op.b(ir), op.out(ir));
    let mma = out.encoding(ir).and_then(|encoding| encoding.as_mma(ir)).filter(|mma| mma.version_major == 3);
    let mma = mma.ok_or("WGMMA result layout must be Hopper NVMMA: #ttg.nvidia_mma with versionMajor = 3")?;
    ensure!(
        mma.warps_per_cta[0] >= 4,
        "needs a group of four warps along M, but warpsPerCTA is {:?}",
        mma.warps_per_cta
    );
    match encoding_of(ir, a) {
        Some(EncodingKind::DotOperand(operand)) => {
            let parent = operand.parent.as_mma(ir).filter(|parent| parent.version_major == 3);
            let agrees =
                parent.is_some_and(|parent| (&parent.warps_per_cta, &parent.cta) == (&mma.warps_per_cta, &mma.cta));
            ensure!(agrees, "A in registers must have the result's encoding as its parent");
        }
        _ => check_shared_operand(ir, "A, unless it is in #ttg.dot_op,", a)?,
    }
    check_shared_operand(ir, "B", b)?;
    check_product(ir, a, b, out)
}

pub fn warp_group_dot_limits(ir: &Ir, op: WarpGroupDot) -> Rule {
    let (a, mma) = (op.a(ir), op.out(ir).encoding(ir).and_then(|encoding| encoding.as_mma(ir)));
    let k = 256 / a.ty(ir).element_bits(ir);
    ensure!(
        mma.is_some_and(|mma| mma.instr_shape[2] == k),
        "needs instrShape = [16, N, {k}] for '{}'",
        a.element(ir).display(ir)
    );
    Ok(())
}

fn check_completion(ir: &Ir, barriers: &[Value], predicates: usize) -> Rule {
    ensure!(barriers.len() == predicates, "has {} barriers, but {predicates} predicates for them", barriers.len());
    barriers.iter().try_for_each(|&barrier| check_barrier(ir, barrier))
}

/// What both `tcgen05` dots ask of their buffers.
fn check_tensor_memory_dot(ir: &Ir, [a, b, acc]: [Value; 3]) -> Rule {
    let is_in_tensor_memory = |value| matches!(encoding_of(ir, value), Some(EncodingKind::TensorMemory(_)));
    match is_in_tensor_memory(a) {
        true => drop(tile(ir, a)?),
        false => check_shared_operand(ir, "A, unless it is in tensor memory,", a)?,
    }
    check_shared_operand(ir, "B", b)?;
    ensure!(is_in_tensor_memory(acc), "the accumulator must be in a #ttng.tensor_memory_encoding");
    tile(ir, acc)?;
    check_mutable(ir, acc)
}

pub fn tc_gen5_mma(ir: &Ir, op: TcGen5Mma) -> Rule {
    check_tokens(op.dep(ir), op.token(ir))?;
    check_completion(ir, op.barriers(ir), op.barrier_predicates(ir).len())?;
    check_product(ir, op.a(ir), op.b(ir), op.acc(ir))
}

pub fn tc_gen5_mma_limits(ir: &Ir, op: TcGen5Mma) -> Rule {
    check_tensor_memory_dot(ir, [op.a(ir), op.b(ir), op.acc(ir)])
}

pub fn tc_gen5_mma_scaled(ir: &Ir, op: TcGen5MmaScaled) -> Rule {
    check_tokens(op.dep(ir), op.token(ir))?;
    check_completion(ir, op.barriers(ir), op.barrier_predicates(ir).len())
}

pub fn tc_gen5_mma_scaled_limits(ir: &Ir, op: TcGen5MmaScaled) -> Rule {
    let buffers @ [a, b, acc] = [op.a(ir), op.b(ir), op.acc(ir)];
    check_tensor_memory_dot(ir, buffers)?;
    tile(ir, op.a_scale(ir)).and(tile(ir, op.b_scale(ir)))?;
    // The op does not say how its operands are packed: one that is as long as the accumulator is packed along K.
    let along_k = [a.shape(ir).first() == acc.shape(ir).first(), b.shape(ir).last() == acc.shape(ir).last()];
    let a = Scaled { name: "A", data: a, scale: Some(op.a_scale(ir)), format: op.a_format(ir) };
    let b = Scaled { name: "B", data: b, scale: Some(op.b_scale(ir)), format: op.b_format(ir) };
    check_scaled(ir, [a, b], along_k, acc)
}
