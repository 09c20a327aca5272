//! Layout conversions that stay within each warp.

use std::rc::Rc;

use warploom_dialect::layout::{Layout, Shuffles};

use super::Lowerer;
use crate::ptx::{BinaryOp, Chunk, Reg, Regs, ShuffleMode, Ty};

/// A tensor's packed registers: one for each register of `layout`.
struct Words {
    layout: Layout,
    regs: Vec<Reg>,
}

impl Lowerer<'_> {
    /// `regs` in layout `to`.
    pub(super) fn shuffled(
        &mut self,
        plan: &Shuffles,
        regs: &[Reg],
        bits: u32,
        from: &Layout,
        to: &Layout,
    ) -> Rc<[Reg]> {
        let in_words = |layout: &Layout| {
            let mut words = layout.clone();
            words.register.retain(|basis| !plan.packed.contains(basis));
            words
        };
        let pack = |group: &[usize]| group.iter().map(|&index| regs[index]).collect::<Regs>();
        let words = from.groups(&plan.packed).map(|group| self.f.pack_chunk(&pack(&group), bits).regs[0]);
        let mut sent = Words { regs: words.collect(), layout: in_words(from) };
        plan.trades.iter().for_each(|trade| self.swap_registers(&mut sent, trade.to_lanes, trade.sender));

        let (layout, first_sender) = (in_words(to), self.f.linear_map(self.thread, &plan.senders));
        let receive = |round: u32| {
            let traded = plan.trades.iter().filter(|trade| round & trade.to_registers != 0);
            let word = sent.regs[sent.layout.register_of(traded.fold(round, |index, trade| index | trade.to_lanes))];
            let (mode, lane) = match from.lane_of(round) {
                0 if plan.is_butterfly() => return word,
                step if plan.is_butterfly() => (ShuffleMode::Butterfly, self.f.word(step)),
                step => (ShuffleMode::Index, self.f.logic_const(BinaryOp::Xor, first_sender, step.into())),
            };
            self.f.shuffle(mode, word, lane)
        };
        let words = (0..layout.registers()).map(|register| layout.element(register)).map(receive);
        let mut received = Words { regs: words.collect(), layout };
        plan.trades.iter().for_each(|trade| self.swap_registers(&mut received, trade.to_registers, trade.receiver));

        let mut converted = vec![self.thread; to.registers()];
        for (group, word) in to.groups(&plan.packed).zip(received.regs) {
            let chunk = Chunk { ty: Ty::B32, regs: Regs::from_slice(&[word]) };
            let elements = self.f.unpack_chunk(&chunk, bits, group.len());
            group.iter().zip(elements).for_each(|(&index, element)| converted[index] = element);
        }
        converted.into()
    }

    /// Swaps the words that differ in the index bit `step`, in the lanes whose number has `lane_bit`.
    fn swap_registers(&mut self, words: &mut Words, step: u32, lane_bit: u32) {
        let (swaps, distance) = (self.f.any_set(self.thread, lane_bit.into()), words.layout.register_of(step));
        let pick = |at: usize| self.f.select(swaps, words.regs[at ^ distance], words.regs[at]);
        words.regs = (0..words.regs.len()).map(pick).collect();
    }
}
