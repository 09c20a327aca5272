//! Layouts against the formulas of the PTX manual, and exchanges against a count of bank accesses.

use std::collections::{BTreeMap, BTreeSet};

use super::*;
use crate::{Dims, Ir};

fn dims(values: &[u32]) -> Dims {
    values.into()
}

fn mma(ir: &mut Ir, version_major: u32, warps: [u32; 2], instr_shape: &[u32]) -> Encoding {
    let (warps_per_cta, instr_shape) = (dims(&warps), dims(instr_shape));
    let mma = NvidiaMma { version_major, version_minor: 0, warps_per_cta, cta: CtaLayout::single(2), instr_shape };
    ir.intern_encoding(EncodingKind::NvidiaMma(mma))
}

fn operand(ir: &mut Ir, index: u32, parent: Encoding, k_width: u32) -> Encoding {
    ir.intern_encoding(EncodingKind::DotOperand(DotOperand { index, parent, k_width }))
}

fn blocked(ir: &mut Ir, shape: &[u32], per_thread: [u32; 2], order: [u32; 2], warps: u32) -> Encoding {
    let blocked = Blocked::covering(shape, dims(&per_thread), dims(&order), warps, CtaLayout::single(2));
    ir.intern_encoding(EncodingKind::Blocked(blocked))
}

/// Checks every register of every thread against `expected(thread, register)`.
fn assert_holds(layout: &Layout, expected: impl Fn(u32, u32) -> [u32; 2]) {
    for thread in 0..1 << layout.thread().len() {
        for register in 0..layout.registers() {
            let index = apply(&layout.thread(), thread) ^ layout.element(register);
            assert_eq!(layout.space.coordinates(index)[..], expected(thread, register as u32), "{thread}, {register}");
        }
    }
}

#[test]
fn m16n8k16_fragments_are_the_manuals() {
    let mut ir = Ir::new();
    let parent = mma(&mut ir, 2, [1, 1], &[16, 8]);
    let [a, b] = [0, 1].map(|index| operand(&mut ir, index, parent, 2));
    assert_holds(&parent.layout(&ir, &[16, 8]), |t, i| [t / 4 + 8 * (i / 2), t % 4 * 2 + i % 2]);
    assert_holds(&a.layout(&ir, &[16, 16]), |t, i| [t / 4 + 8 * (i / 2 % 2), t % 4 * 2 + i % 2 + 8 * (i / 4)]);
    assert_holds(&b.layout(&ir, &[16, 8]), |t, i| [t % 4 * 2 + i % 2 + 8 * (i / 2), t / 4]);
}

#[test]
fn a_wgmma_accumulator_is_the_manuals() {
    let mut ir = Ir::new();
    let layout = mma(&mut ir, 3, [4, 1], &[16, 32, 16]).layout(&ir, &[64, 32]);
    assert_holds(&layout, |t, i| [t / 32 * 16 + t % 32 / 4 + 8 * (i / 2 % 2), t % 4 * 2 + i % 2 + 8 * (i / 4)]);
}

#[test]
fn threads_past_a_small_tensor_hold_copies() {
    let mut ir = Ir::new();
    let layout = blocked(&mut ir, &[64, 64], [1, 4], [1, 0], 4).layout(&ir, &[4, 8]);
    assert_holds(&layout, |t, i| [t / 16 % 4, (t * 4 + i) % 8]);
    assert_eq!(layout.copy_bits(), 0b100_1110);
}

#[test]
fn swizzles_xor_address_bits_as_the_hardware_does() {
    for swizzle_bytes in [32, 64, 128] {
        let cta = CtaLayout::single(2);
        let nvmma = NvmmaShared { swizzle_bytes, transposed: false, element_bits: 16, fp4_padded: false, cta };
        let layout = nvmma.layout(&[16, 128]);
        for (row, column) in (0..16).flat_map(|row| (0..128).map(move |column| (row, column))) {
            let plain =
                2 * column / swizzle_bytes * 16 * swizzle_bytes + row * swizzle_bytes + 2 * column % swizzle_bytes;
            let swizzled = plain ^ (((plain >> 7) % (swizzle_bytes / 16)) << 4);
            assert_eq!(2 * layout.offset(row * 128 + column), swizzled, "{swizzle_bytes}: {row}, {column}");
        }
    }
}

/// The most distinct words that one bank is asked for by the accesses that the hardware serves together.
fn worst_bank(transfer: &Transfer, shared: &SharedLayout, element_bytes: u32) -> usize {
    let bytes = match transfer.kind {
        TransferKind::Vector => element_bytes << transfer.inner.len(),
        TransferKind::Matrix { .. } => 16,
    };
    let mut banks = BTreeMap::<u32, BTreeSet<u32>>::new();
    for lane in 0..(128 / bytes).min(WARP_SIZE) {
        let start = shared.offset(apply(&transfer.address_lanes, lane)) * element_bytes;
        assert_eq!(start % bytes, 0, "an access is aligned to its size");
        for word in start / 4..(start + bytes).div_ceil(4) {
            banks.entry(word % 32).or_default().insert(word);
        }
    }
    banks.values().map(BTreeSet::len).max().unwrap()
}

fn conflicts(src: &Layout, dst: &Layout, bytes: u32, has_stmatrix: bool) -> [usize; 2] {
    let Exchange { rounds, shared, store, load } = Exchange::plan(src, dst, bytes, has_stmatrix);
    assert_eq!(shared.size() * bytes, Exchange::scratch_bytes(src, dst, bytes));
    let left_out = apply(&rounds, u32::MAX);
    let offsets: BTreeSet<u32> =
        (0..1 << src.space.bits()).filter(|i| i & left_out == 0).map(|i| shared.offset(i)).collect();
    assert!(offsets.into_iter().eq(0..shared.size()), "each element of a round has a place of its own");
    [&store, &load].map(|transfer| worst_bank(transfer, &shared, bytes))
}

/// Every index bit goes to a random address bit.
fn shuffled(rng: &mut fastrand::Rng, bits: u32) -> Layout {
    let mut bases: Vec<u32> = (0..bits).map(|bit| 1 << bit).collect();
    rng.shuffle(&mut bases);
    let (lane, warp, register) = (bases[..5].into(), bases[5..7].into(), bases[7..].into());
    Layout { register, lane, warp, ..Layout::empty(&[1 << bits]) }
}

#[test]
fn exchanges_between_any_layouts_have_no_bank_conflicts() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..400 {
        let (bits, bytes) = (rng.u32(7..14), 1 << rng.u32(0..4));
        let (src, dst) = (shuffled(&mut rng, bits), shuffled(&mut rng, bits));
        assert_eq!(conflicts(&src, &dst, bytes, rng.bool()), [1, 1], "{bytes} bytes from {src:?} to {dst:?}");
    }
}

#[test]
fn tensor_core_layouts_get_matrix_instructions() {
    let (mut ir, shape) = (Ir::new(), [64, 64]);
    let parent = mma(&mut ir, 2, [2, 2], &[16, 8]);
    let rows = blocked(&mut ir, &shape, [1, 8], [1, 0], 4).layout(&ir, &shape);
    let [a, b] = [0, 1].map(|index| operand(&mut ir, index, parent, 2).layout(&ir, &shape));
    let plan = |src, dst| Exchange::plan(src, dst, 2, true);
    assert_eq!(plan(&rows, &a).load.kind, TransferKind::Matrix { transposed: false });
    assert_eq!(plan(&rows, &b).load.kind, TransferKind::Matrix { transposed: true });
    let accumulator = parent.layout(&ir, &shape);
    assert_eq!(plan(&accumulator, &rows).store.kind, TransferKind::Matrix { transposed: false });
    for (src, dst) in [(&rows, &a), (&rows, &b), (&accumulator, &rows)] {
        assert_eq!(conflicts(src, dst, 2, true), [1, 1]);
    }
}
