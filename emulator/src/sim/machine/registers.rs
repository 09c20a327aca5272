//! The register file of a warp.
//!
//! Compilers move and combine registers that were never written, so that alone is no fault. Such a register holds zero
//! and has a *twin* that holds garbage. Instructions that read it run on both, and a result is in doubt only in the
//! lanes where the two runs differ. A value in doubt must not reach an address, a branch or global memory.

use rustc_hash::FxHashMap;

use super::warp::{ALL_LANES, LANES, lanes, mask_of};
use crate::sim::program::Register;
use crate::sim::types::low_bits;

/// A NaN in every float format, and far from zero as an integer.
pub const GARBAGE: u64 = 0x7fff_7fff_7fff_7fff;

/// What a value in doubt depends on, in messages.
pub const UNWRITTEN: &str = "a register or tensor memory that was never written";

/// A register's value in each lane, zero-extended.
pub type Row = [u64; LANES];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Reg(pub u32);

impl Reg {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Which of the two runs a value belongs to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Version {
    Actual,
    Twin,
}

/// A `wgmma`'s hold on a register.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Loan {
    #[default]
    None,
    Accumulator,
    /// May still be read.
    Operand,
}

#[derive(Clone, Copy)]
pub struct Status {
    bits: u8,
    pub loan: Loan,
    /// The line of the borrower, and its number in its queue.
    pub loan_line: u32,
    pub ticket: u32,
    /// How many `wgmma.fence`s came before the last write.
    pub fences_before_write: u32,
    /// The lanes whose twin differs.
    doubtful: u32,
}

pub struct Registers {
    /// Flat, so that the allocator hands out zeroed pages that are never touched.
    values: Vec<u64>,
    status: Vec<Status>,
    twins: FxHashMap<Reg, Row>,
    pub wgmma_fences: u32,
}

impl Registers {
    pub fn new(declared: &[Register]) -> Self {
        let status = |register: &Register| Status {
            bits: register.bits as u8,
            loan: Loan::None,
            loan_line: 0,
            ticket: 0,
            fences_before_write: 0,
            doubtful: ALL_LANES,
        };
        Self {
            values: vec![0; declared.len() * LANES],
            status: declared.iter().map(status).collect(),
            twins: FxHashMap::default(),
            wgmma_fences: 0,
        }
    }

    #[inline]
    pub fn row(&self, reg: Reg) -> &Row {
        &self.values.as_chunks().0[reg.index()]
    }

    #[inline]
    pub fn status(&self, reg: Reg) -> &Status {
        &self.status[reg.index()]
    }

    #[inline]
    pub fn doubtful(&self, reg: Reg) -> u32 {
        self.status(reg).doubtful
    }

    pub fn bits(&self, reg: Reg) -> u32 {
        self.status(reg).bits.into()
    }

    pub fn version(&self, reg: Reg, version: Version) -> Row {
        let mut row = *self.row(reg);
        if version == Version::Twin && self.doubtful(reg) != 0 {
            let twin = self.twins.get(&reg);
            for lane in lanes(self.doubtful(reg)) {
                row[lane] = twin.map_or(GARBAGE & low_bits(self.bits(reg)), |twin| twin[lane]);
            }
        }
        row
    }

    /// Writes a value that is not in doubt.
    #[inline]
    pub fn write(&mut self, reg: Reg, active: u32, value: &Row) {
        let status = &mut self.status[reg.index()];
        status.doubtful &= !active;
        status.fences_before_write = self.wgmma_fences;
        let (row, width) = (&mut self.values.as_chunks_mut::<LANES>().0[reg.index()], low_bits(status.bits.into()));
        if active == ALL_LANES {
            row.iter_mut().zip(value).for_each(|(old, new)| *old = new & width);
        } else {
            lanes(active).for_each(|lane| row[lane] = value[lane] & width);
        }
    }

    /// Gives the value just written its twin.
    pub fn write_twin(&mut self, reg: Reg, active: u32, value: &Row) {
        let (row, width) = (self.row(reg), low_bits(self.bits(reg)));
        let differing = active & mask_of(|lane| value[lane] & width != row[lane]);
        if differing != 0 {
            let mut twin = self.version(reg, Version::Twin);
            lanes(differing).for_each(|lane| twin[lane] = value[lane] & width);
            self.twins.insert(reg, twin);
            self.status[reg.index()].doubtful |= differing;
        }
    }

    /// Writes the result of a `wgmma`, which needs no fence before the next one.
    pub fn accumulate(&mut self, reg: Reg, value: &Row) {
        let fences_before_write = self.status(reg).fences_before_write;
        self.write(reg, ALL_LANES, value);
        self.status[reg.index()].fences_before_write = fences_before_write;
    }

    pub fn lend(&mut self, reg: Reg, loan: Loan, loan_line: u32, ticket: u32) {
        let status = &mut self.status[reg.index()];
        *status = Status { loan, loan_line, ticket, ..*status };
    }
}
