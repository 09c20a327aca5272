//! Global memory. Each allocation lies in the middle of its own terabyte, so a stray access hits nothing.

use crate::sim::types::from_bytes;
use crate::sim::{Result, fault};

const SLOT_SHIFT: u32 = 40;
/// Aligned to 256 bytes and no more, as the driver promises.
const START_IN_SLOT: u64 = (1 << (SLOT_SHIFT - 1)) + 256;

/// The address of the `index`th allocation. The module's variables come first.
pub fn variable_address(index: usize) -> u64 {
    ((index as u64 + 1) << SLOT_SHIFT) + START_IN_SLOT
}

#[derive(Default)]
pub struct Global<'a> {
    allocations: Vec<(String, &'a mut [u8])>,
    /// Counts the writes that changed something, so that a fruitless spin can be told from a wait.
    pub changes: u64,
}

impl<'a> Global<'a> {
    pub fn add(&mut self, name: String, bytes: &'a mut [u8]) -> u64 {
        self.allocations.push((name, bytes));
        variable_address(self.allocations.len() - 1)
    }

    fn find(&self, address: u64, size: usize) -> Result<(usize, usize)> {
        let index = ((address >> SLOT_SHIFT) as usize).wrapping_sub(1);
        let Some((name, bytes)) = self.allocations.get(index) else {
            return Err(fault!(OutOfBounds, "out-of-bounds access: {address:#x} is in no buffer"));
        };
        let (offset, length) = (address.wrapping_sub(variable_address(index)) as i64, bytes.len());
        match usize::try_from(offset) {
            Ok(offset) if offset + size <= length => Ok((index, offset)),
            _ => Err(fault!(
                OutOfBounds,
                "out-of-bounds access: {size} bytes at offset {offset} of {name}, which has {length}"
            )),
        }
    }

    /// For an address in a buffer.
    pub fn describe(&self, address: u64) -> String {
        let place =
            self.find(address, 0).map(|(index, offset)| format!("byte {offset} of {}", self.allocations[index].0));
        format!("global memory at {}", place.unwrap_or_else(|_| format!("{address:#x}")))
    }

    pub fn read(&self, address: u64, size: usize) -> Result<&[u8]> {
        let (index, offset) = self.find(address, size)?;
        Ok(&self.allocations[index].1[offset..][..size])
    }

    /// Changes a value of up to 8 bytes, and gives the old one.
    pub fn update(&mut self, address: u64, size: usize, change: impl Fn(u64) -> u64) -> Result<u64> {
        let old = from_bytes(self.read(address, size)?);
        self.write(address, &change(old).to_le_bytes()[..size]).map(|()| old)
    }

    pub fn write(&mut self, address: u64, data: &[u8]) -> Result<()> {
        let (index, offset) = self.find(address, data.len())?;
        let bytes = &mut self.allocations[index].1[offset..][..data.len()];
        self.changes += u64::from(bytes != data);
        bytes.copy_from_slice(data);
        Ok(())
    }
}
