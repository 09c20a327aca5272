//! How a tensor moves between registers and a buffer in shared memory, and what that costs in bank accesses.

use super::{Bases, Layout, SharedLayout, Span};

/// The most that one thread moves in one access, and one row of an `ldmatrix`.
pub(super) const VECTOR_BYTES: u32 = 16;
/// One word from each of the 32 banks.
pub(super) const WAVEFRONT_BYTES: u32 = 128;
const BANK_BYTES: u32 = 4;

/// The instruction that moves the elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransferKind {
    /// Each thread moves consecutive elements.
    Vector,
    /// `ldmatrix` or `stmatrix`: a warp moves one, two or four matrices of eight 16-byte rows.
    Matrix { transposed: bool },
}

/// One way to move a tensor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transfer {
    pub kind: TransferKind,
    /// The register bases that one instruction covers, in the order of its operands.
    pub inner: Bases,
    /// For each lane bit, the index step of the address that the lane supplies.
    pub address_lanes: Bases,
    /// The index steps among the accesses that the banks serve together.
    pub(super) phase: Bases,
    /// Instructions for each warp.
    pub instructions: u32,
    /// Passes through the banks for each instruction, if none conflict.
    passes: u32,
    /// How many times over the banks are asked. 1 means no conflict.
    pub conflicts: u32,
}

impl Transfer {
    /// The cheapest way. `matrices` says whether the target has the matrix instruction in this direction.
    pub fn plan(layout: &Layout, shared: &SharedLayout, element_bytes: u32, matrices: bool) -> Self {
        Self::plan_within(layout, shared, element_bytes, matrices, VECTOR_BYTES)
    }

    /// Like [`Transfer::plan`], with vectors of at most `vector_bytes`.
    pub(super) fn plan_within(
        layout: &Layout,
        shared: &SharedLayout,
        element_bytes: u32,
        matrices: bool,
        vector_bytes: u32,
    ) -> Self {
        let access = Access { layout, shared, element_bytes };
        let matrix = |transposed| matrices.then(|| access.matrix(transposed)).flatten();
        let vector = access.vector(vector_bytes);
        [matrix(false), matrix(true)]
            .into_iter()
            .flatten()
            .fold(vector, |best, other| if other.cost() < best.cost() { other } else { best })
    }

    /// Cycles for each warp: one to issue an instruction, and one for each pass through the banks.
    pub fn cost(&self) -> u32 {
        self.instructions * (1 + self.passes * self.conflicts)
    }
}

/// The index steps within one 16-byte row of a matrix instruction, given those that a register packs.
pub(super) fn matrix_row(layout: &Layout, packed: &[u32], transposed: bool) -> Bases {
    if transposed { layout.lane[2..].into() } else { packed.iter().chain(&layout.lane[..2]).copied().collect() }
}

struct Access<'a> {
    layout: &'a Layout,
    shared: &'a SharedLayout,
    element_bytes: u32,
}

impl Access<'_> {
    /// The register bases at offsets 1, 2, 4, ..., up to `bytes`.
    fn consecutive_registers(&self, bytes: u32) -> Bases {
        let at = |bit: u32| self.layout.register.iter().copied().find(|&basis| self.shared.offset(basis) == 1 << bit);
        (0..(bytes / self.element_bytes).max(1).ilog2()).map_while(at).collect()
    }

    fn vector(&self, bytes: u32) -> Transfer {
        let mut inner = self.consecutive_registers(bytes);
        while !self.shared.has_run(self.layout, &inner) {
            inner.pop();
        }
        // Lanes that share an address with a near neighbour are served together with twice as many others.
        let in_pairs = self.layout.lane[..2].contains(&0);
        let passes = (self.element_bytes << inner.len()).div_ceil(BANK_BYTES << u32::from(in_pairs));
        let phase = &self.layout.lane[..self.layout.lane.len() - passes.ilog2() as usize];
        self.priced(TransferKind::Vector, inner, self.layout.lane.clone(), phase.into(), passes)
    }

    /// PTX manual, "Warp-level matrix load instruction": lane `4 * r + c` holds word `c` of row `r`, or when transposed
    /// element `r` of rows `2c` and `2c + 1`. Lane `8 * m + r` supplies the address of row `r` of matrix `m`.
    fn matrix(&self, transposed: bool) -> Option<Transfer> {
        let Layout { register, lane, .. } = self.layout;
        let mut inner: Bases = match transposed {
            true if self.element_bytes == 2 => register.get(..1)?.into(),
            true => return None,
            false => self.consecutive_registers(BANK_BYTES),
        };
        let fills_a_word = self.element_bytes << inner.len() == BANK_BYTES;
        if !fills_a_word
            || lane.contains(&0)
            || !self.shared.has_run(self.layout, &matrix_row(self.layout, &inner, transposed))
        {
            return None;
        }
        let rows: Bases = if transposed { [inner[0], lane[0], lane[1]][..].into() } else { lane[2..].into() };
        let matrices: Bases = register.iter().copied().filter(|basis| !inner.contains(basis)).take(2).collect();
        inner.extend_from_slice(&matrices);
        let address_lanes = rows.iter().chain(&matrices).copied().chain([0, 0]).take(lane.len()).collect();
        Some(self.priced(TransferKind::Matrix { transposed }, inner, address_lanes, rows, 1 << matrices.len()))
    }

    fn priced(&self, kind: TransferKind, inner: Bases, address_lanes: Bases, phase: Bases, passes: u32) -> Transfer {
        let words = || phase.iter().map(|&basis| self.shared.offset(basis) * self.element_bytes / BANK_BYTES);
        let banks = words().map(|word| word % (WAVEFRONT_BYTES / BANK_BYTES));
        let conflicts = 1 << (Span::of(words()).dimension() - Span::of(banks).dimension());
        let instructions = 1 << (self.layout.register.len() - inner.len());
        Transfer { kind, inner, address_lanes, phase, instructions, passes, conflicts }
    }
}
