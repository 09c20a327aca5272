//! Dots by `mma.sync`.
//!
//! A sum does not care in which order K is visited. So whatever the operands' `kWidth`, the positions along K that a
//! thread holds are handed to the instruction's slots in ascending order, alike for A and B, and nothing moves.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use warploom_dialect::layout::{Bases, Layout, apply};
use warploom_dialect::ops::Dot;
use warploom_dialect::{Op, Value};
use warploom_passes::analysis::scaled_mma::Form;
use warploom_passes::analysis::scaled_operands::Side;

use super::{ACCUMULATOR, fragment_registers, operand_origin};
use crate::lower::{Lowerer, Result};
use crate::ptx::{BlockScale, Inst, Mma, MmaTypes, Reg, Regs, Ty};

const E8M0_ONE: u32 = 127;

/// How a thread's elements of an operand make up the registers of one instruction.
#[derive(Clone, Copy)]
pub(super) struct Packing {
    pub per_word: u32,
    pub words_along_k: u32,
}

/// One operand, cut into the fragments of the instruction.
struct Operand {
    regs: Rc<[Reg]>,
    layout: Rc<Layout>,
    bits: u32,
    /// Whether its elements are pairs of fp4 codes, and the instruction takes each code in a byte.
    is_spread: bool,
    k_dim: usize,
    /// The steps within a fragment, in the order of its registers. `None` where K is too short to have the step.
    inner: Vec<Option<u32>>,
    /// The steps along K between instructions.
    outer: Bases,
    /// False in the lanes that only repeat others because K is short. They must add nothing.
    counts: Reg,
    fragments: FxHashMap<u32, Regs>,
}

impl Lowerer<'_> {
    pub(super) fn mma_dot(&mut self, op: Dot) -> Result {
        let ir = self.ir;
        let [acc_type, a_type, b_type] = self.tensor_core_types(*op)?;
        let bits = self.bits(op.a(ir));
        let is_turing = !self.f.target.has_ampere_mma();
        let (m, k) = match a_type {
            Ty::F16 if is_turing => (16, 8),
            Ty::S8 if is_turing => (8, 16),
            _ if is_turing => {
                let types = format!("{} into {}", a_type.name(), acc_type.name());
                return Err(self.unsupported(*op, &format!(" by `mma.sync` on {types}")));
            }
            Ty::F64 if self.f.target.has_wide_f64_mma() => (16, 16),
            Ty::F64 => (8, 4),
            _ => (16, 256 / bits),
        };
        let types = MmaTypes { m, n: 8, k, acc: acc_type, a: a_type, b: b_type };
        let [a_layout, b_layout] = [op.a(ir), op.b(ir)].map(|operand| self.layout(operand));
        let lanes_along_k = |layout: &Layout, side: Side| {
            [0, 1].map(|bit| layout.space.coordinate(layout.lane[bit], side.k_dim(layout.space.rank())))
        };
        if lanes_along_k(&a_layout, Side::A) != lanes_along_k(&b_layout, Side::B) {
            return Err(self.unsupported(*op, " with operands of different `kWidth`"));
        }
        let per_word = (32 / bits).max(1);
        let packing = Packing { per_word, words_along_k: k / (4 * per_word) };
        // Scales of 1 leave the bits as they are, and consumer Blackwell is reported to run that form at twice the rate.
        let is_fp8_into_f32 = matches!((a_type, acc_type), (Ty::E4M3 | Ty::E5M2, Ty::F32));
        let form = (is_fp8_into_f32 && self.f.target.has_block_scaled_mma()).then_some(Form::Bytes);
        self.mma_products(*op, types, [packing; 2], form, |lowerer, _, _| {
            [BlockScale { word: lowerer.f.word(E8M0_ONE), byte: 0, holder: 0 }; 2]
        })
    }

    /// The instructions of a dot whose first operands are A, B and the accumulator. With a block-scaled `form`, `scales_of` is
    /// given the index at which a fragment of the result starts, and the number of a step along K.
    pub(super) fn mma_products(
        &mut self,
        op: Op,
        types: MmaTypes,
        packings: [Packing; 2],
        form: Option<Form>,
        scales_of: impl Fn(&mut Self, u32, u32) -> [BlockScale; 2],
    ) -> Result {
        let ir = self.ir;
        let (acc, out) = (op.operand(ir, ACCUMULATOR as usize), op.result(ir));
        self.dot_instructions.push(types.mma_name(form));

        let layout = self.layout(out);
        let (m_dim, n_dim) = (layout.space.rank() - 2, layout.space.rank() - 1);
        let mut a = self.mma_operand(op.operand(ir, 0), n_dim, packings[0], types.m == 16);
        let mut b = self.mma_operand(op.operand(ir, 1), m_dim, packings[1], false);

        let mut steps = Bases::from_slice(&[layout.space.along(n_dim, 1)]);
        steps.extend((types.m == 16).then(|| layout.space.along(m_dim, 8)));
        let held: Bases = steps.iter().copied().filter(|&step| step != 0).collect();
        let origins: Vec<u32> = layout.groups(&held).map(|group| layout.element(group[0])).collect();
        let (mut regs, acc_bits) = (self.regs(acc).to_vec(), self.bits(acc));
        let mut sums: Vec<Regs> =
            origins.iter().map(|&at| self.fragment(&regs, &layout, acc_bits, at, &steps)).collect();

        self.afford(op, (origins.len() * sums[0].len()) << a.outer.len())?;
        let in_place = held == steps && self.owns_accumulator(op, acc);
        for k_step in 0..1 << a.outer.len() {
            for (&origin, sum) in origins.iter().zip(&mut sums) {
                let [a, b] = [&mut a, &mut b].map(|operand| self.mma_fragment(operand, &layout, origin, k_step));
                let scales = form.map(|form| (form, scales_of(self, origin, k_step)));
                let written = |&reg: &Reg| match in_place || k_step > 0 {
                    true => self.f.current(reg),
                    false => self.f.variable(self.f.class(reg)),
                };
                let d: Regs = sum.iter().map(written).collect();
                let c = std::mem::replace(sum, d.clone());
                self.f.emit(Inst::Mma(Box::new(Mma { types, scales, d, a, b, c })));
            }
        }

        for (&origin, sum) in origins.iter().zip(&sums) {
            let elements = self.f.unpack_elements(sum, acc_bits, 1 << steps.len());
            fragment_registers(&layout, origin, &steps).zip(elements).for_each(|(at, element)| regs[at] = element);
        }
        self.define(out, regs);
        Ok(())
    }

    /// PTX manual, "Matrix Fragments for mma.m16n8k16": a word of consecutive K, then for A the row eight below, then
    /// the rest of K, of which four lanes hold a word each.
    fn mma_operand(&mut self, value: Value, k_dim: usize, packing: Packing, has_16_rows: bool) -> Operand {
        let (layout, bits) = (self.layout(value), self.bits(value));
        let mut along_k = layout.space.steps(k_dim).filter(|step| layout.register.contains(step));
        let Packing { per_word, words_along_k } = packing;
        let mut inner: Vec<Option<u32>> = (0..per_word.ilog2()).map(|_| along_k.next()).collect();
        inner.extend(has_16_rows.then(|| Some(layout.space.along(k_dim - 1, 8))));
        inner.extend((0..words_along_k.ilog2()).map(|_| along_k.next()));
        let outer = along_k.collect();
        let counts = self.f.none_set(self.thread, (layout.copy_bits() & 0b11).into());
        let is_spread = per_word * bits < 32;
        Operand {
            regs: self.regs(value),
            layout,
            bits,
            is_spread,
            k_dim,
            inner,
            outer,
            counts,
            fragments: FxHashMap::default(),
        }
    }

    fn mma_fragment(&mut self, operand: &mut Operand, result: &Layout, result_origin: u32, k_step: u32) -> Regs {
        let Operand { regs, layout, bits, is_spread, k_dim, inner, outer, counts, fragments } = operand;
        let origin = operand_origin(result, layout, *k_dim, result_origin) | apply(outer, k_step);
        let make = || {
            let zero = self.f.constant(self.f.class(regs[0]), 0);
            let element = |slot: usize| {
                let mut taken = inner.iter().enumerate().filter(|(bit, _)| slot >> bit & 1 == 1);
                let index = taken.try_fold(origin, |index, (_, step)| Some(index | (*step)?));
                index.map_or(zero, |index| regs[layout.register_of(index)])
            };
            let elements: Regs = (0..1 << inner.len()).map(element).collect();
            let words: Regs = match is_spread {
                true => elements.chunks(2).map(|pair| self.spread_fp4(pair[0], pair[1])).collect(),
                false => self.f.pack_elements(&elements, *bits),
            };
            let nothing = self.f.constant(self.f.class(words[0]), 0);
            words.into_iter().map(|word| self.f.select(*counts, word, nothing)).collect()
        };
        fragments.entry(origin).or_insert_with(make).clone()
    }
}
