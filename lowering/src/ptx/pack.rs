//! Putting narrow elements into words and taking them out again, for free where that undoes an earlier step.

use smallvec::SmallVec;

use super::{BinaryOp, Chunk, Class, Expr, Function, Reg, Regs, Round, TernaryOp, Ty};

/// How far back from a packed pair its arithmetic is paired too.
const PAIRING_DEPTH: u32 = 24;

impl Function {
    /// Two registers as one twice as wide.
    pub fn pack(&mut self, low: Reg, high: Reg) -> Reg {
        self.pack_within(low, high, PAIRING_DEPTH)
    }

    fn pack_within(&mut self, low: Reg, high: Reg, depth: u32) -> Reg {
        let half = self.class(low);
        let class = if half == Class::B16 { Class::B32 } else { Class::B64 };
        match (self.expr(low), self.expr(high)) {
            (Some(Expr::Const(_, low)), Some(Expr::Const(_, high))) => self.constant(class, high << half.bits() | low),
            (Some(Expr::Half { whole, high: false, .. }), Some(Expr::Half { whole: other, high: true, .. }))
                if whole == other =>
            {
                whole
            }
            (Some(first), Some(second)) if half == Class::B16 && depth > 0 => {
                if let Some(&word) = self.pairs.get(&(low, high)) {
                    return word;
                }
                let word =
                    self.decode_pair([low, high]).or_else(|| self.regroup_halves([low, high])).unwrap_or_else(|| {
                        let paired = self.pair(first, second, depth - 1);
                        self.intern(paired.unwrap_or(Expr::Pack { class, low, high }))
                    });
                self.pairs.insert((low, high), word);
                word
            }
            _ => self.intern(Expr::Pack { class, low, high }),
        }
    }

    /// The word of two halves that were truncated from words or permuted, if one `prmt` or none makes it.
    fn regroup_halves(&mut self, halves: [Reg; 2]) -> Option<Reg> {
        let mut bytes = Regs::new();
        for half in halves {
            let (word, first) = match self.expr(half)? {
                Expr::Half { whole, high, .. }
                    if matches!(self.expr(whole), Some(Expr::Ternary(TernaryOp::Permute, ..))) =>
                {
                    (whole, 2 * u32::from(high))
                }
                Expr::Convert { from: Ty::U32 | Ty::S32, to: Ty::U16 | Ty::S16, src, .. } => match self.expr(src) {
                    Some(Expr::Binary(BinaryOp::Shr, _, word, amount)) if self.as_const(amount) == Some(16) => {
                        (word, 2)
                    }
                    _ => (src, 0),
                },
                _ => return None,
            };
            bytes.extend([first, first + 1].map(|index| self.byte_before_permute(word, index)));
        }
        let mut words: Regs = bytes.iter().map(|&byte| self.byte_source(byte).0).collect();
        words.sort_unstable();
        words.dedup();
        (words.len() <= 2).then(|| self.join_bytes(&bytes))
    }

    /// Byte `index` of `word`, or the one that it is a copy of.
    fn byte_before_permute(&mut self, word: Reg, index: u32) -> Reg {
        if let Some(Expr::Ternary(TernaryOp::Permute, _, [first, second, selector])) = self.expr(word)
            && let Some(digit @ ..8) = self.as_const(selector).map(|selector| selector as u32 >> (4 * index) & 0xf)
        {
            return self.byte(if digit < 4 { first } else { second }, digit % 4);
        }
        self.byte(word, index)
    }

    /// One instruction on a word for the same 16-bit instruction on both of its halves.
    fn pair(&mut self, low: Expr, high: Expr, depth: u32) -> Option<Expr> {
        // Pairing a value with itself would only compute it again, with all that it comes from.
        if low == high && !matches!(low, Expr::Convert { .. }) {
            return None;
        }
        Some(match (low, high) {
            (Expr::Unary(op, ty, a), Expr::Unary(op2, ty2, a2)) if (op, ty) == (op2, ty2) => {
                Expr::Unary(op, ty.paired()?, self.pack_within(a, a2, depth))
            }
            (Expr::Binary(op, ty, a, b), Expr::Binary(op2, ty2, a2, b2)) if (op, ty) == (op2, ty2) => {
                let is_bitwise = matches!(op, BinaryOp::And | BinaryOp::Or | BinaryOp::Xor);
                Expr::Binary(
                    op,
                    if is_bitwise { Ty::B32 } else { ty.paired()? },
                    self.pack_within(a, a2, depth),
                    self.pack_within(b, b2, depth),
                )
            }
            (Expr::Ternary(op, ty, a), Expr::Ternary(op2, ty2, a2)) if (op, ty) == (op2, ty2) => {
                Expr::Ternary(op, ty.paired()?, std::array::from_fn(|i| self.pack_within(a[i], a2[i], depth)))
            }
            (Expr::Rounded(op, round, ty, a), Expr::Rounded(op2, round2, ty2, a2))
                if (op, round, ty) == (op2, round2, ty2) =>
            {
                Expr::Rounded(op, round, ty.paired()?, std::array::from_fn(|i| self.pack_within(a[i], a2[i], depth)))
            }
            (
                Expr::Select { condition, if_true, if_false, .. },
                Expr::Select { condition: high_condition, if_true: high_if_true, if_false: high_if_false, .. },
            ) if condition == high_condition => {
                let sides = [(if_true, high_if_true), (if_false, high_if_false)];
                let words = sides.map(|(low, high)| self.pack_within(low, high, depth));
                // One select for two gains nothing if a side has to be packed for it.
                if words.iter().any(|&word| matches!(self.expr(word), Some(Expr::Pack { .. }))) {
                    return None;
                }
                Expr::Select { condition, if_true: words[0], if_false: words[1], class: Class::B32 }
            }
            (Expr::Convert { to, from: Ty::F32, round, src }, Expr::Convert { src: high_src, .. })
                if self.target.has_bf16() && high == (Expr::Convert { to, from: Ty::F32, round, src: high_src }) =>
            {
                Expr::ConvertPair { to: to.paired()?, round, low: src, high: high_src }
            }
            _ => return None,
        })
    }

    /// One half of a 32- or 64-bit register.
    pub fn half(&mut self, whole: Reg, high: bool) -> Reg {
        let class = if self.class(whole) == Class::B32 { Class::B16 } else { Class::B32 };
        match self.expr(whole) {
            Some(Expr::Const(_, bits)) => self.constant(class, if high { bits >> class.bits() } else { bits }),
            Some(Expr::Pack { low: lower, high: upper, .. }) => [lower, upper][usize::from(high)],
            _ => self.intern(Expr::Half { class, whole, high }),
        }
    }

    /// Byte `index` of `word`, in the low part of a register.
    pub fn byte(&mut self, word: Reg, index: u32) -> Reg {
        self.shift(word, -8 * index as i32)
    }

    /// The word and the position that a byte comes from.
    pub(super) fn byte_source(&self, byte: Reg) -> (Reg, u32) {
        match self.expr(byte) {
            Some(Expr::Binary(BinaryOp::Shr, Ty::U32 | Ty::S32, word, amount)) => match self.as_const(amount) {
                Some(amount @ (8 | 16 | 24)) => (word, amount as u32 / 8),
                _ => (byte, 0),
            },
            Some(Expr::Binary(BinaryOp::And, Ty::B32, word, mask)) if self.as_const(mask) == Some(0xff) => {
                self.byte_source(word)
            }
            _ => (byte, 0),
        }
    }

    /// Byte `index` of `word`, where that differs among threads, in all four bytes of a register.
    pub fn pick_byte(&mut self, word: Reg, index: Reg) -> Reg {
        let digits = self.word(0x1111);
        let selector = self.intern(Expr::Binary(BinaryOp::MulLow, Ty::U32, index, digits));
        self.permute_by(word, word, selector)
    }

    /// Undoes [`Self::pick_byte`].
    pub(super) fn as_picked_byte(&self, byte: Reg) -> Option<(Reg, Reg)> {
        let Expr::Ternary(TernaryOp::Permute, _, [word, same, selector]) = self.expr(byte)? else { return None };
        let Expr::Binary(BinaryOp::MulLow, Ty::U32, index, digits) = self.expr(selector)? else { return None };
        let is_byte_index = self.nodes[index].zeros as u32 | 3 == u32::MAX;
        (word == same && self.as_const(digits) == Some(0x1111) && is_byte_index).then_some((word, index))
    }

    pub fn permute(&mut self, first: Reg, second: Reg, selector: u32) -> Reg {
        let selector = self.word(selector);
        self.permute_by(first, second, selector)
    }

    pub fn permute_by(&mut self, first: Reg, second: Reg, selector: Reg) -> Reg {
        self.ternary(TernaryOp::Permute, Ty::B32, [first, second, selector])
    }

    /// A byte as a whole word.
    pub fn extend_byte(&mut self, byte: Reg, signed: bool) -> Reg {
        let ((word, index), zero) = (self.byte_source(byte), self.word(0));
        match self.as_const(byte) {
            Some(bits) if signed => self.word(bits as i8 as u32),
            _ if self.nodes[byte].zeros as u32 | (0xff >> u32::from(signed)) == u32::MAX => byte,
            _ if signed => self.permute(word, zero, 0x8880 + 0x1111 * index),
            _ if index == 0 => self.logic_const(BinaryOp::And, byte, 0xff),
            _ => self.permute(word, zero, 0x4440 + index),
        }
    }

    /// Up to four bytes as a word, whose remaining bytes mean nothing.
    pub fn pack_bytes(&mut self, bytes: &[Reg]) -> Reg {
        let decoded = (bytes.len() == 4).then(|| self.decode_bytes(bytes)).flatten();
        decoded.unwrap_or_else(|| self.join_bytes(bytes))
    }

    /// Like [`Self::pack_bytes`], whatever the bytes were computed from.
    pub(super) fn join_bytes(&mut self, bytes: &[Reg]) -> Reg {
        if let Some(values) = bytes.iter().map(|&byte| self.as_const(byte)).collect::<Option<SmallVec<[u64; 4]>>>() {
            return self.word(values.iter().rev().fold(0, |word, &value| word << 8 | value as u32 & 0xff));
        }
        // Bytes that were picked alike are picked again by the `prmt` that joins them.
        let picked = self.as_picked_byte(bytes[0]).map(|(_, index)| index).filter(|&index| {
            bytes.iter().all(|&byte| self.as_picked_byte(byte).is_some_and(|(_, other)| other == index))
        });
        let source = |&byte: &Reg| match picked.and(self.as_picked_byte(byte)) {
            Some((word, _)) => (word, 0),
            None => self.byte_source(byte),
        };
        let sources: SmallVec<[(Reg, u32); 4]> = bytes.iter().map(source).collect();
        let first = sources[0].0;
        if picked.is_none() && sources.iter().zip(0..).all(|(&source, index)| source == (first, index)) {
            return first;
        }
        let second = sources.iter().map(|&(word, _)| word).find(|&word| word != first).unwrap_or(first);
        if sources.iter().any(|&(word, _)| word != first && word != second) {
            let (low, high) = (self.join_bytes(&bytes[..2]), self.join_bytes(&bytes[2..]));
            return self.permute(low, high, 0x5410);
        }
        let digit = |&(word, index): &(Reg, u32)| if word == first { index } else { 4 + index };
        let digits = sources.iter().rev().fold(0, |selector, source| selector << 4 | digit(source));
        let offsets = picked.map(|index| self.mul_const(index, 0x1111)).unwrap_or_else(|| self.word(0));
        let selector = self.add_const(offsets, digits.into());
        self.permute_by(first, second, selector)
    }

    /// Two bytes in a 16-bit register, for an fp8 conversion to read.
    pub fn pack_byte_pair(&mut self, low: Reg, high: Reg) -> Reg {
        let pair = match (self.byte_source(low), self.byte_source(high)) {
            ((word, 2), (other, 3)) if word == other => self.half(word, true),
            _ => {
                let word = self.pack_bytes(&[low, high]);
                self.half(word, false)
            }
        };
        match self.expr(pair) {
            // If the conversion reads the upper half of a constant, even of zero, ptxas gives it an unrelated
            // immediate. It folds a shift correctly.
            Some(Expr::Half { whole, high: true, .. }) if self.may_be_constant(whole) => {
                let upper = self.shift(whole, -16);
                self.convert(Ty::U16, Ty::U32, Round::Exact, upper)
            }
            _ => pair,
        }
    }

    /// Elements of `bits` in as few registers as hold them: words, unless they are wider or there is only one.
    /// Predicates stay as they are.
    pub fn pack_elements(&mut self, elements: &[Reg], bits: u32) -> Regs {
        match bits {
            8 => elements.chunks(4).map(|bytes| self.pack_bytes(bytes)).collect(),
            16 if elements.len() > 1 => elements.chunks(2).map(|pair| self.pack(pair[0], pair[1])).collect(),
            _ => elements.into(),
        }
    }

    /// Undoes [`Self::pack_elements`].
    pub fn unpack_elements(&mut self, packed: &[Reg], bits: u32, count: usize) -> Regs {
        match bits {
            8 => (0..count).map(|index| self.byte(packed[index / 4], index as u32 % 4)).collect(),
            16 if count > 1 => (0..count).map(|index| self.half(packed[index / 2], index % 2 == 1)).collect(),
            _ => packed.into(),
        }
    }

    /// Elements as one memory access moves them. A boolean takes a byte.
    pub fn pack_chunk(&mut self, elements: &[Reg], bits: u32) -> Chunk {
        if bits == 1 {
            let (one, zero) = (self.word(1), self.word(0));
            let bytes: Regs = elements.iter().map(|&flag| self.select(flag, one, zero)).collect();
            return self.pack_chunk(&bytes, 8);
        }
        Chunk { ty: chunk_type(bits, elements.len()), regs: self.pack_elements(elements, bits) }
    }

    /// New variables for a load of `count` elements to write.
    pub fn empty_chunk(&mut self, bits: u32, count: usize) -> Chunk {
        let bits = bits.max(8);
        let class = if bits == 16 && count > 1 { Class::B32 } else { Class::holding(bits) };
        let regs = (0..(count * bits as usize).div_ceil(class.bits() as usize)).map(|_| self.variable(class)).collect();
        Chunk { ty: chunk_type(bits, count), regs }
    }

    /// Undoes [`Self::pack_chunk`].
    pub fn unpack_chunk(&mut self, chunk: &Chunk, bits: u32, count: usize) -> Regs {
        let elements = self.unpack_elements(&chunk.regs, bits.max(8), count);
        if bits == 1 { elements.into_iter().map(|byte| self.any_set(byte, 0xff)).collect() } else { elements }
    }

    /// Both bytes of a 16-bit register.
    pub fn unpack_byte_pair(&mut self, pair: Reg) -> [Reg; 2] {
        let word = self.convert(Ty::U32, Ty::U16, Round::Exact, pair);
        [word, self.byte(word, 1)]
    }
}

fn chunk_type(bits: u32, count: usize) -> Ty {
    match (bits, bits as usize * count) {
        (64, _) => Ty::B64,
        (_, 8) => Ty::U8,
        (_, 16) => Ty::U16,
        _ => Ty::B32,
    }
}
