//! Which encodings exist.

use super::{Rule, ensure};
use crate::Ir;
use crate::layout::{
    Blocked, CtaLayout, DotOperand, Encoding, EncodingKind, Layout, NvidiaMma, NvmmaShared, PaddedShared,
    SwizzledShared, WARP_SIZE,
};
use crate::limits::{MAX_CTAS, MAX_ELEMENTS, MAX_RANK, MAX_WARPS};

const MAX_K_WIDTH: u32 = 64;
/// The columns of tensor memory.
const MAX_BLOCK_N: u32 = 512;

/// The number of dimensions that a checked encoding lays out.
pub fn rank_of(ir: &Ir, encoding: Encoding) -> usize {
    match encoding.kind(ir) {
        EncodingKind::Blocked(Blocked { cta, .. })
        | EncodingKind::NvidiaMma(NvidiaMma { cta, .. })
        | EncodingKind::SwizzledShared(SwizzledShared { cta, .. })
        | EncodingKind::NvmmaShared(NvmmaShared { cta, .. })
        | EncodingKind::PaddedShared(PaddedShared { cta, .. }) => cta.rank(),
        EncodingKind::Slice { parent, .. } => rank_of(ir, *parent) - 1,
        EncodingKind::DotOperand(operand) => rank_of(ir, operand.parent),
        EncodingKind::Linear(layout) => layout.space.rank(),
        EncodingKind::TensorMemory(_) | EncodingKind::TensorMemoryScales { .. } => 2,
    }
}

/// Checks that one encoding can be read, given that its parent is checked.
pub fn check_encoding(ir: &Ir, kind: &EncodingKind) -> Rule {
    match *kind {
        EncodingKind::Blocked(ref blocked) => check_blocked(blocked),
        EncodingKind::Slice { dim, parent } => {
            ensure!(parent.is_distributed(ir), "the parent must be an encoding of registers");
            let rank = rank_of(ir, parent);
            ensure!(rank > 1, "the parent must have at least two dimensions");
            ensure!((dim as usize) < rank, "dim = {dim} must be less than the parent's rank, {rank}");
            Ok(())
        }
        EncodingKind::DotOperand(operand) => check_dot_operand(ir, operand),
        EncodingKind::NvidiaMma(ref mma) => check_mma(mma),
        EncodingKind::Linear(ref layout) => check_linear(layout),
        EncodingKind::SwizzledShared(ref shared) => {
            for (name, value) in [("vec", shared.vec), ("perPhase", shared.per_phase), ("maxPhase", shared.max_phase)] {
                power_of_two(name, value, MAX_ELEMENTS as u32)?;
            }
            check_permutation("order", &shared.order, shared.order.len())?;
            check_cta(&shared.cta, shared.order.len())
        }
        EncodingKind::NvmmaShared(ref shared) => {
            let NvmmaShared { swizzle_bytes: bytes, element_bits: bits, .. } = *shared;
            ensure!(matches!(bytes, 0 | 32 | 64 | 128), "swizzlingByteWidth must be 0, 32, 64 or 128, not {bytes}");
            ensure!(bits == 8 || !shared.fp4_padded, "fp4Padded needs elementBitWidth = 8");
            check_cta(&shared.cta, shared.cta.rank())
        }
        EncodingKind::PaddedShared(ref shared) => {
            ensure!(!shared.pads.is_empty(), "there must be at least one `interval:+padding`");
            for &(interval, padding) in &shared.pads {
                power_of_two("an interval", interval, MAX_ELEMENTS as u32)?;
                power_of_two("a padding", padding, MAX_ELEMENTS as u32)?;
            }
            check_permutation("order", &shared.order, shared.order.len())?;
            check_cta(&shared.cta, shared.order.len())
        }
        EncodingKind::TensorMemory(memory) => {
            ensure!(matches!(memory.block_m, 64 | 128), "blockM must be 64 or 128, not {}", memory.block_m);
            power_of_two("blockN", memory.block_n, MAX_BLOCK_N)?;
            counts("[CTASplitM, CTASplitN]", &[memory.split_m, memory.split_n], 2, MAX_CTAS).map(drop)
        }
        EncodingKind::TensorMemoryScales { split_m, split_n } => {
            counts("[CTASplitM, CTASplitN]", &[split_m, split_n], 2, MAX_CTAS).map(drop)
        }
    }
}

/// What layout queries ask of an encoding that can be read.
pub fn check_supported_encoding(_: &Ir, kind: &EncodingKind) -> Rule {
    match *kind {
        EncodingKind::NvidiaMma(ref mma) => check_instruction(mma),
        EncodingKind::NvmmaShared(NvmmaShared { element_bits: bits, .. }) => {
            ensure!(matches!(bits, 8 | 16 | 32 | 64), "elementBitWidth must be 8, 16, 32 or 64, not {bits}");
            Ok(())
        }
        EncodingKind::PaddedShared(_) => Err("#ttg.padded_shared can be read and printed, but not compiled".into()),
        _ => Ok(()),
    }
}

pub fn power_of_two(name: &str, value: u32, most: u32) -> Rule {
    ensure!(value.is_power_of_two() && value <= most, "{name} must be a power of two from 1 to {most}, not {value}");
    Ok(())
}

pub fn check_permutation(name: &str, order: &[u32], rank: usize) -> Rule {
    let is_permutation = order.len() == rank && rank <= MAX_RANK && (0..rank as u32).all(|dim| order.contains(&dim));
    ensure!(is_permutation, "{name} must be a permutation of 0..(rank-1) for rank {rank}, but was {order:?}");
    Ok(())
}

/// Checks a power of two for each dimension, and returns their product.
fn counts(name: &str, counts: &[u32], rank: usize, most: u32) -> Result<u32, String> {
    ensure!(counts.len() == rank, "{name} has {} entries, but the encoding has rank {rank}", counts.len());
    let are_powers = counts.iter().all(|count| count.is_power_of_two());
    ensure!(are_powers, "Every element in {name} must be a power of two, but it is {counts:?}");
    let product = counts.iter().fold(1u32, |product, &count| product.saturating_mul(count));
    ensure!(product <= most, "{name} = {counts:?} makes more than the limit of {most}");
    Ok(product)
}

pub fn check_cta(cta: &CtaLayout, rank: usize) -> Rule {
    ensure!((1..=MAX_RANK).contains(&rank), "the rank must be from 1 to {MAX_RANK}, not {rank}");
    counts("CTAsPerCGA", &cta.ctas_per_cga, rank, MAX_CTAS)?;
    counts("CTASplitNum", &cta.split, rank, MAX_CTAS)?;
    let divides = cta.split.iter().zip(&cta.ctas_per_cga).all(|(split, ctas)| split <= ctas);
    ensure!(divides, "CTASplitNum = {:?} must divide CTAsPerCGA = {:?}", cta.split, cta.ctas_per_cga);
    check_permutation("CTAOrder", &cta.order, rank)
}

fn check_blocked(blocked: &Blocked) -> Rule {
    let rank = blocked.size_per_thread.len();
    check_cta(&blocked.cta, rank)?;
    counts("sizePerThread", &blocked.size_per_thread, rank, MAX_ELEMENTS as u32)?;
    let threads = counts("threadsPerWarp", &blocked.threads_per_warp, rank, u32::MAX)?;
    ensure!(threads == WARP_SIZE, "Layout has {threads} threads per warp, but a warp has {WARP_SIZE}");
    counts("warpsPerCTA", &blocked.warps_per_cta, rank, MAX_WARPS)?;
    check_permutation("order", &blocked.order, rank)
}

fn check_dot_operand(ir: &Ir, operand: DotOperand) -> Rule {
    let DotOperand { index, parent, k_width } = operand;
    ensure!(index <= 1, "ttg.dot_op opIdx parameter can be 0 or 1, got: {index}");
    match parent.kind(ir) {
        EncodingKind::Blocked(blocked) => {
            ensure!(k_width == 0, "ttg.dot_op kWidth parameter is not supported when the parent is a blocked layout");
            ensure!(blocked.order.len() >= 2, "the parent must have at least two dimensions");
            Ok(())
        }
        EncodingKind::NvidiaMma(mma) => {
            ensure!(k_width != 0, "ttg.dot_op kWidth parameter is mandatory for Ampere or Hopper MMA parent");
            let is_in_registers = index == 0 || mma.version_major == 2;
            ensure!(
                is_in_registers,
                "ttg.dot_op opIdx parameter must be 0 for Hopper MMA parent: B is in shared memory"
            );
            power_of_two("kWidth", k_width, MAX_K_WIDTH)
        }
        _ => Err(format!("the parent must be a blocked or nvidia_mma encoding, not {}", parent.display(ir))),
    }
}

fn check_mma(mma: &NvidiaMma) -> Rule {
    let (rank, version) = (mma.warps_per_cta.len(), mma.version_major);
    check_cta(&mma.cta, rank)?;
    counts("warpsPerCTA", &mma.warps_per_cta, rank, MAX_WARPS)?;
    ensure!(matches!(version, 2 | 3), "versionMajor must be 2 or 3, not {version}");
    if matches!(rank, 2 | 3) { Ok(()) } else { check_instruction(mma) }
}

fn check_instruction(mma: &NvidiaMma) -> Rule {
    let (rank, shape) = (mma.warps_per_cta.len(), &mma.instr_shape[..]);
    match (mma.version_major, rank, shape) {
        (2, 2, [16, 8]) | (2, 3, [1, 16, 8]) | (3, 2, [16, 8 | 16 | 32 | 64 | 128 | 256, 8 | 16 | 32]) => Ok(()),
        (2, ..) => {
            Err(format!("instrShape must be [16, 8] at rank 2 or [1, 16, 8] at rank 3, not {shape:?} at rank {rank}"))
        }
        _ => Err(format!(
            "instrShape must be [16, N, K] at rank 2, with N a power of two from 8 to 256 and K 8, 16 or 32, \
             not {shape:?} at rank {rank}"
        )),
    }
}

fn check_linear(layout: &Layout) -> Rule {
    let rank = layout.space.rank();
    ensure!((1..=MAX_RANK).contains(&rank), "the rank must be from 1 to {MAX_RANK}, not {rank}");
    let lanes = WARP_SIZE.ilog2() as usize;
    ensure!(layout.lane.len() == lanes, "`lane` must have {lanes} bases, but has {}", layout.lane.len());
    let levels = [
        ("register", &layout.register, MAX_ELEMENTS as u32),
        ("warp", &layout.warp, MAX_WARPS),
        ("block", &layout.block, MAX_CTAS),
    ];
    for (name, bases, most) in levels {
        ensure!(bases.len() <= most.ilog2() as usize, "`{name}` has more than the limit of {} bases", most.ilog2());
    }
    Ok(())
}
