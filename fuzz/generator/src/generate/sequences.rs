//! Sequences of rows that follow one another in a matrix: of one length, or packed, with their bounds in a table.

use super::matrix::{Axis, Edge};
use super::{Generator, Value};

pub struct Sequences {
    pub count: u32,
    pub longest: u32,
    /// A program must not make views of one that is empty.
    pub has_empty: bool,
    total: u32,
    bounds: Bounds,
}

enum Bounds {
    /// The length of each.
    Equal(Value),
    /// A table of where each starts, and of where the last one ends.
    Packed(Value),
}

pub struct Sequence {
    /// None if it is the only one.
    pub start: Option<Value>,
    pub length: Value,
}

impl Sequences {
    /// The axis of their rows. No tile ends more than `overshoot` past the length of the longest.
    pub fn axis(&self, tile: u32, overshoot: u32, edge: Edge) -> Axis {
        let last_start = if self.count == 1 { 0 } else { self.total };
        Axis { tile, extent: self.total, reach: last_start + self.longest + overshoot, edge }
    }

    /// Whether the one sequence there is has a length that the kernel gets as a number.
    pub fn is_single(&self) -> bool {
        self.count == 1 && matches!(self.bounds, Bounds::Equal(_))
    }
}

impl Generator {
    /// A length that takes this many tiles. With a `granule` of 1 it may be any.
    pub(super) fn length(&mut self, tile: u32, tiles: u32, granule: u32) -> u32 {
        let missing = if self.one_in(3) { 0 } else { self.rng.u32(..tile) / granule * granule };
        tile * tiles - missing
    }

    pub(super) fn sequences(&mut self, count: u32, longest: u32) -> Sequences {
        if self.one_in(if count == 1 { 1 } else { 3 }) {
            let bounds = Bounds::Equal(self.size(longest));
            return Sequences { count, longest, has_empty: false, total: count * longest, bounds };
        }
        let mut lengths = vec![longest];
        for _ in 1..count {
            let any = self.rng.u32(1..=longest);
            lengths.push(self.pick(&[0, 1, any, any, any, longest]));
        }
        self.rng.shuffle(&mut lengths);
        let bounds: Vec<u32> = (0..=lengths.len()).map(|end| lengths[..end].iter().sum()).collect();
        let (has_empty, total) = (lengths.contains(&0), lengths.iter().sum());
        Sequences { count, longest, has_empty, total, bounds: Bounds::Packed(self.table(&bounds)) }
    }

    pub(super) fn sequence(&mut self, sequences: &Sequences, index: &Value) -> Sequence {
        match &sequences.bounds {
            Bounds::Equal(length) => {
                let start = (sequences.count > 1).then(|| self.binary("muli", index, length));
                Sequence { start, length: length.clone() }
            }
            Bounds::Packed(table) => {
                let next = self.binary_with("addi", index, 1);
                let [start, end] = [index, &next].map(|index| self.entry(table, index));
                Sequence { length: self.binary("subi", &end, &start), start: Some(start) }
            }
        }
    }

    /// What to do past the last of some rows that are loaded.
    pub(super) fn edge_of_rows(&mut self) -> Edge {
        match self.rng.u32(..16) {
            0 | 1 => Edge::Unchecked,
            2 | 3 => Edge::Wrapped,
            4 | 5 => Edge::Redirected { is_promised: false },
            6 => Edge::Clamped,
            7 => Edge::Gathered,
            8 => Edge::Paged { size: self.pick(&[16, 16, 48, 128]) },
            9 => Edge::Sparse,
            _ => Edge::Masked,
        }
    }
}
