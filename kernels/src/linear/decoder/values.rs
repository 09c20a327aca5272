//! From codes to the numbers that they stand for, in the forms that the compiler makes cheap: see docs/decoding.md.

use warploom_builder::internal::set_hint;
use warploom_dialect::ops::{Flag, Lookup};

use crate::DType;
use crate::dsl::Value;
use crate::weights::{Code, Format, Zeros};

/// Whether each code, less any zero, is a number of `dtype` or of one that tensor cores multiply with it.
pub fn is_exact_in(format: &Format, dtype: DType) -> bool {
    let holds = |value: f32| dtype.read(&dtype.encode(value.into()).to_le_bytes()) == f64::from(value);
    match (&format.code, format.zeros()) {
        (_, Zeros::Original | Zeros::Rescale) => false,
        (Code::E4M3 | Code::E5M2, _) => dtype.is_float(),
        (Code::Unsigned(_) | Code::Signed(_) | Code::Ternary, _) if dtype.bytes() > 1 => true,
        (Code::Signed(_), _) if dtype == DType::I8 => true,
        (code, _) if code.bits() == 8 && dtype.bytes() == 1 => false,
        (_, Zeros::Quantized) => dtype == DType::I8,
        (code, Zeros::None) => (0..1u32 << code.bits()).all(|field| holds(code.value(field as u8))),
    }
}

/// Changes whole words of codes, where that is cheaper than what [`of_fields`] would do for each.
pub fn of_words<'k>(code: &Code, words: Value<'k>) -> Value<'k> {
    // Each 3 becomes a 1, which is zero too.
    if *code == Code::Ternary { words & !(words << 1 & 0xaaaa_aaaa_u32.cast_signed()) } else { words }
}

/// Whether the codes are nibbles that index a table, and are packed in pairs for that.
pub fn has_pair_table(code: &Code, operand: DType) -> bool {
    matches!(code, Code::Nf4 | Code::BitBlasFp4 | Code::Table(_)) && code.bits() == 4 && operand.bytes() == 2
}

/// Like [`of_fields`] for a code that [`has_pair_table`], with that table in shared memory.
pub fn of_pairs<'k>(code: &Code, fields: Value<'k>, operand: DType) -> Value<'k> {
    let found = gather(&entries(code, operand), fields, operand);
    set_hint(found, Lookup::SHARED_HINT, Flag(true));
    found.bitcast(operand)
}

/// The values of a matrix of `i32` codes, less any quantized zeros, to be multiplied with `operand`.
pub fn of_fields<'k>(code: &Code, fields: Value<'k>, zeros: Option<Value<'k>>, operand: DType) -> Value<'k> {
    // A conversion from 32 bits would have to round.
    let number = |integers: Value<'k>| integers.to(DType::I16).to(operand);
    // The mask tells the compiler how small they are.
    let zeros = zeros.map(|bytes| bytes.unsigned_to(DType::I32) & ((1 << code.bits()) - 1));
    match (code, zeros) {
        (_, Some(zeros)) if operand == DType::I8 => (fields - zeros).to(operand),
        (_, Some(zeros)) => number(fields) - number(zeros),
        (Code::E4M3 | Code::E5M2, _) => {
            let floats = fields.to(DType::I8).bitcast(if *code == Code::E4M3 { DType::E4M3 } else { DType::E5M2 });
            if operand.is_fp8() { floats } else { floats.to(operand) }
        }
        _ if operand.is_fp8() => look_up(code, fields, operand),
        (Code::Unsigned(_), _) => number(fields),
        (Code::Signed(1), _) => number(fields * 2 - 1),
        (Code::Signed(8), _) => fields.to(DType::I8).to(operand),
        (Code::Signed(bits), _) => number(fields - (1 << (bits - 1))),
        (Code::Ternary, _) => number(fields - 1),
        _ => look_up(code, fields, operand),
    }
}

/// The bits of each code's value, rounded to `operand`.
fn entries(code: &Code, operand: DType) -> Vec<u64> {
    code.values().into_iter().map(|value| operand.encode(value.into())).collect()
}

/// Gives integers that are as wide as `operand`.
fn gather<'k>(entries: &[u64], indices: Value<'k>, operand: DType) -> Value<'k> {
    let (k, stored) = (indices.builder(), [DType::I8, DType::I16, DType::I32][operand.bytes().ilog2() as usize]);
    let table = k.table(stored, entries.iter().map(|bits| bits.cast_signed()));
    table.broadcast(&[indices.shape()[0], entries.len() as u32]).gather(indices, 1)
}

fn look_up<'k>(code: &Code, fields: Value<'k>, operand: DType) -> Value<'k> {
    let entries = entries(code, operand);
    if entries.len() <= 16 {
        return gather(&entries, fields, operand).bitcast(operand);
    }
    // Registers hold 16 entries at a time: the low nibble picks one of each 16, and the high nibble one of those.
    let mut found: Vec<Value<'k>> = entries.chunks(16).map(|part| gather(part, fields & 15, operand)).collect();
    for bit in [16, 32, 64, 128] {
        found = found.chunks(2).map(|pair| (fields & bit).equals(0).select(pair[0], pair[1])).collect();
    }
    found[0].bitcast(operand)
}

/// `[words, 4, 2]` floats from a column of words of E2M1 codes, and the power of two by which they are too small.
///
/// The exponent and the mantissa go to the lowest exponent bits and the highest mantissa bit of a 16-bit float, in both
/// halves of the word at once. A subnormal code makes a subnormal float, so it is right too.
pub fn shifted_e2m1(words: Value<'_>, operand: DType) -> (Value<'_>, i32) {
    let nibble = words.builder().arange(4).row();
    let (byte, place) = ((nibble >> 1) * 8, (nibble & 1) * 4);
    let constant = |value: u32| words.builder().constant(value);
    let codes = words.unsigned_shr(byte) & (constant(0x000f_000f) << place);
    let moved = |factor: u32| codes * (constant(factor) >> place);
    let (bits, missing) = match operand {
        // The copies for the sign and for the rest do not overlap, so one multiplication makes both.
        DType::BF16 => (moved(1 << 12 | 1 << 6) & 0x81c0_81c0_u32.cast_signed(), 126),
        _ => ((moved(1 << 12) | moved(1 << 9)) & 0x8e00_8e00_u32.cast_signed(), 14),
    };
    let halves = bits.expand_dims(2).unsigned_shr(words.builder().arange(2) * 16);
    (halves.to(DType::I16).bitcast(operand), missing)
}
