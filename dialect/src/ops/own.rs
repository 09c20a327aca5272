//! Ops that Triton does not have. Only passes make them.

use super::*;

ops! {
    $ own_ops;

    /// The scalar of `entries` at each index, modulo their number: 2, 4, 8 or 16.
    Lookup = "wl.lookup" {
        operands: [indices: One, entries: Many],
        results: [out: One],
        types: [indices: Ints, out: Numbers, out: ShapedLike(indices), entries: ElementOf(out)],
        syntax: "{indices} in {entries} {attrs} : {indices.ty} -> {out.ty}",
        verify: elementwise::lookup,
        traits: [ELEMENTWISE],
    }
}

impl Lookup {
    pub const MAX_ENTRIES: u32 = 16;
    /// The widths of the entries and of the indices.
    pub const BITS: std::ops::RangeInclusive<u32> = 8..=32;
}
