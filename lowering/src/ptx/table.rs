//! Tables of up to 16 entries.
//!
//! `prmt` reads four nibbles as indices into eight bytes. So a table is cut into planes, one for each byte of its
//! entries, and each plane is looked up for four codes at once. The fourth bit of a code says whether the difference
//! between the table's halves is applied, which is a constant where that bit is a sign.
//!
//! A table in shared memory has a word for each pair of codes instead, which each lane reads from a bank of its own.

use rustc_hash::FxHashMap;

use super::field::Field;
use super::{BinaryOp, Class, Expr, Function, Reg, Regs, Special, TernaryOp, Ty};

/// The entries that one `prmt` chooses from.
const REACH: usize = 8;
/// The bytes from one pair's row to the next in shared memory.
pub const PAIR_PITCH: u32 = 128;

/// One byte of each entry.
struct Plane {
    first_half: [Reg; 2],
    /// The XOR of both halves.
    differences: [Reg; 2],
}

impl Function {
    /// The entry of `bits` for each of `indices`, which wrap. The number of entries is a power of two.
    pub fn look_up(&mut self, entries: &[Reg], bits: u32, indices: &[Reg]) -> Vec<Reg> {
        let fields: Vec<Field> = indices.iter().map(|&index| self.index_field(index, entries.len().ilog2())).collect();
        let width = fields[0].width;
        let fields = match fields.iter().all(|field| field.width == width) {
            true => fields,
            false => indices.iter().map(|&word| Field { word, offset: 0, width: entries.len().ilog2() }).collect(),
        };
        let entries = &entries[..1 << fields[0].width];
        let planes: Vec<Plane> = (0..bits / 8).map(|byte| self.plane(entries, byte)).collect();

        let nibbles: Vec<(Reg, u32)> = fields.iter().map(|&field| self.nibble(field)).collect();
        let mut found = FxHashMap::default();
        for bytes in self.by_word(nibbles.iter().map(|&(byte, _)| byte)).chunks(4) {
            let word = self.join_bytes(bytes);
            for (pair, high) in bytes.chunks(2).zip([false, true]) {
                let quads: Regs =
                    planes.iter().map(|plane| self.look_up_four(plane, entries.len(), word, high)).collect();
                found.extend(pair.iter().zip([0, 2]).map(|(&byte, first)| (byte, (quads.clone(), first))));
            }
        }
        let element = |(byte, nibble): &(Reg, u32)| {
            let (quads, first) = &found[byte];
            let bytes: Regs = quads.iter().map(|&quad| self.byte(quad, first + nibble)).collect();
            let word = if let [byte] = bytes[..] { byte } else { self.join_bytes(&bytes) };
            if bits == 16 { self.half(word, false) } else { word }
        };
        nibbles.iter().map(element).collect()
    }

    /// Like [`look_up`](Self::look_up) for 16 entries of 16 bits that are in shared memory too. `column` is the address
    /// of the lane's word in the first of 256 rows.
    ///
    /// Every second word of codes is still looked up in registers. Alone, either way is bound by its own pipe.
    pub fn look_up_pairs(&mut self, entries: &[Reg], column: Reg, indices: &[Reg]) -> Vec<Reg> {
        let (mut words, mut by_registers) = (FxHashMap::default(), Vec::new());
        let element = |&index: &Reg| {
            let field = Some(self.index_field(index, 4)).filter(|field| field.width == 4);
            let (byte, nibble) = self.nibble(field.unwrap_or(Field { word: index, offset: 0, width: 4 }));
            let ((word, position), count) = (self.byte_source(byte), words.len());
            if *words.entry(word).or_insert(count) % 2 == 1 {
                by_registers.push(index);
                return None;
            }
            let pitch = self.word(PAIR_PITCH << (8 * position));
            let address = self.ternary(TernaryOp::DotOfBytes, Ty::U32, [word, pitch, column]);
            let pair = self.intern(Expr::TableWord(address));
            Some(self.half(pair, nibble == 1))
        };
        let loaded: Vec<Option<Reg>> = indices.iter().map(element).collect();
        let mut rest =
            if by_registers.is_empty() { Vec::new() } else { self.look_up(entries, 16, &by_registers) }.into_iter();
        loaded.into_iter().filter_map(|entry| entry.or_else(|| rest.next())).collect()
    }

    /// The bits that choose the entry: the low `width` of `index`, or fewer if the others are zero.
    fn index_field(&mut self, index: Reg, width: u32) -> Field {
        let masked = self.logic_const(BinaryOp::And, index, (1 << width) - 1);
        let plain = self.small(masked).filter(|it| (it.flips, it.shift, it.addend, it.minus) == (0, 0, 0, None));
        plain.map_or(Field { word: index, offset: 0, width }, |small| small.field)
    }

    /// A byte with `field` at the bottom of a nibble, and which nibble that is.
    fn nibble(&mut self, field: Field) -> (Reg, u32) {
        let nibble = field.offset % 8 / 4;
        (self.byte_with(field, 4 * nibble), nibble)
    }

    /// Each byte once, with those of one word together, and otherwise in the order in which they are needed.
    fn by_word(&self, bytes: impl Iterator<Item = Reg>) -> Vec<Reg> {
        let (mut words, mut places) = (Vec::<Regs>::new(), FxHashMap::default());
        for byte in bytes {
            let place = *places.entry(self.byte_source(byte).0).or_insert(words.len());
            words.resize(words.len().max(place + 1), Regs::new());
            if !words[place].contains(&byte) {
                words[place].push(byte);
            }
        }
        words.into_iter().flatten().collect()
    }

    fn plane(&mut self, entries: &[Reg], byte: u32) -> Plane {
        let words: [Reg; 4] = std::array::from_fn(|word| {
            let mut byte_of = |index: usize| {
                let whole = self.resize(entries[(4 * word + index) % entries.len()], Class::B32, false);
                self.byte(whole, byte)
            };
            let bytes = [0, 1, 2, 3].map(&mut byte_of);
            self.join_bytes(&bytes)
        });
        let differences = [0, 1].map(|word| self.logic(BinaryOp::Xor, words[word], words[word + 2]));
        Plane { first_half: [words[0], words[1]], differences }
    }

    /// A byte for each code in one half of `word`.
    fn look_up_four(&mut self, plane: &Plane, size: usize, word: Reg, high: bool) -> Reg {
        // A table of fewer entries repeats, so only the fourth bit must be cleared.
        let masked = self.logic_const(BinaryOp::And, word, 0x7777_7777);
        let codes = self.shift(masked, if high { -16 } else { 0 });
        let first = self.choose_bytes(plane.first_half, codes);
        if size <= REACH {
            return first;
        }
        // A digit from 8 up fills its byte with the top bit of the one that it picks.
        let moved_up = self.shift(word, 4);
        let in_second_half = self.permute(moved_up, word, if high { 0xfbea } else { 0xd9c8 });
        let differences = self.choose_bytes(plane.differences, codes);
        self.and_xor_by(in_second_half, differences, first)
    }

    fn choose_bytes(&mut self, [low, high]: [Reg; 2], codes: Reg) -> Reg {
        match self.expr(low) {
            Some(Expr::Const(_, bits)) if low == high && bits == (bits & 0xff) * 0x0101_0101 => low,
            Some(Expr::Const(_, 1..)) => {
                let held = self.held_in_register(low);
                self.permute_by(held, high, codes)
            }
            _ => self.permute_by(low, high, codes),
        }
    }

    /// `constant`, in a form that the assembler takes to differ among threads. It has room for one literal in a `prmt`,
    /// and would otherwise copy the other to a register before each.
    fn held_in_register(&mut self, constant: Reg) -> Reg {
        let thread = self.intern(Expr::Special(Special::Thread));
        let either_operand = self.and_xor(thread, 4, 0x3210);
        self.permute_by(constant, constant, either_operand)
    }
}
