//! Shares the result of a dot without tensor cores among threads, so that reading its operands costs least.
//!
//! Each thread gets a tile that is as square as can be. Shared memory serves a 16-byte load in two passes rather than
//! four if pairs of neighbouring lanes read the same address, so a warp is two lanes by sixteen. Those take consecutive
//! rows of an operand that is contiguous along K, which a swizzle spreads over the banks, and consecutive vectors of any
//! other.

use warploom_dialect::layout::{Blocked, CtaLayout, DotOperand, EncodingKind, WARP_SIZE};
use warploom_dialect::ops::{Dot, Trans};
use warploom_dialect::{Dims, Ir, OpView, Opcode, Traits, Value};

use crate::layout::to_gpu::{convert_operand, convert_results};

const VECTOR_BYTES: u32 = 16;
/// With fewer results for each thread, there is no choice worth making.
const MIN_RESULTS: u32 = 16;

pub fn run(ir: &mut Ir) {
    let Some(num_warps) = ir.num_warps() else { return };
    for dot in ir.root().find_all::<Dot>(ir) {
        let Some(old) = dot.out(ir).encoding(ir).and_then(|encoding| encoding.as_blocked(ir)) else { continue };
        let &[rows, columns] = &old.cta.shape_per_cta(dot.out(ir).shape(ir))[..] else { continue };
        let vectors = [(dot.a(ir), 0), (dot.b(ir), 1)].map(|(operand, outer)| match contiguous_dim(ir, operand) {
            dim if dim == outer => VECTOR_BYTES / operand.ty(ir).element_bytes(ir),
            _ => 1,
        });
        let Some(blocked) = tiling([rows, columns], vectors, num_warps, old.cta.clone()) else { continue };
        let parent = ir.intern_encoding(EncodingKind::Blocked(blocked));
        for index in 0..2 {
            let operand = ir.intern_encoding(EncodingKind::DotOperand(DotOperand { index, parent, k_width: 0 }));
            convert_operand(ir, *dot, index as usize, operand);
        }
        convert_operand(ir, *dot, 2, parent);
        convert_results(ir, *dot, parent);
    }
}

/// `vectors` says how many consecutive rows, and columns, one load can bring.
fn tiling(shape: [u32; 2], vectors: [u32; 2], num_warps: u32, cta: CtaLayout) -> Option<Blocked> {
    let threads = num_warps * WARP_SIZE;
    let results = Some(shape[0] * shape[1] / threads).filter(|&results| results >= MIN_RESULTS)?;
    let own_columns = (1 << (results.ilog2() / 2)).max(results / shape[0]).min(shape[1]);
    let own = [results / own_columns, own_columns];
    let across = [0, 1].map(|dim| shape[dim] / own[dim]);

    let long = usize::from(across[1] >= across[0].min(WARP_SIZE / 2));
    let mut lanes = Dims::from_elem(0, 2);
    lanes[long] = across[long].min((WARP_SIZE / 2).max(WARP_SIZE / across[1 - long]));
    lanes[1 - long] = WARP_SIZE / lanes[long];
    Some(Blocked {
        size_per_thread: [0, 1].into_iter().map(|dim| own[dim].min(vectors[dim])).collect(),
        warps_per_cta: [0, 1].into_iter().map(|dim| across[dim] / lanes[dim]).collect(),
        threads_per_warp: lanes,
        order: Dims::from_slice(&[1 - long as u32, long as u32]),
        cta,
    })
}

/// The dimension along which a matrix lies in the memory that it comes from, and so will in shared memory.
fn contiguous_dim(ir: &Ir, mut matrix: Value) -> usize {
    let mut flips = 0;
    while let Some(op) = matrix.op(ir) {
        match op.opcode(ir) {
            Opcode::Load => {
                return flips ^ matrix.ty(ir).layout(ir).map_or(1, |layout| layout.memory_order()[0] as usize);
            }
            Opcode::Trans => flips ^= Trans::wrap(op).order(ir)[0] as usize,
            Opcode::ConvertLayout => {}
            _ if op.has(ir, Traits::ELEMENTWISE)
                && op.operands(ir).first().is_some_and(|it| it.shape(ir).len() == 2) => {}
            _ => break,
        }
        matrix = op.operand(ir, 0);
    }
    flips ^ 1
}
