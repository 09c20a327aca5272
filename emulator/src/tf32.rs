//! The rounding that a tensor descriptor may ask of its loads.

/// The bits of an `f32`, rounded to the nearest with 10 bits of fraction, and to the even one in a tie.
pub fn round_to_tf32(bits: u32) -> u32 {
    const LAST_PLACE: u32 = 1 << 13;
    if !f32::from_bits(bits).is_finite() {
        return bits;
    }
    let (dropped, kept) = (bits % LAST_PLACE, bits - bits % LAST_PLACE);
    let is_odd = kept & LAST_PLACE != 0;
    let rounds_up = dropped > LAST_PLACE / 2 || dropped == LAST_PLACE / 2 && is_odd;
    if rounds_up { kept + LAST_PLACE } else { kept }
}
