//! What a launch plan gave at a kernel's last launch. The next mostly has the same sizes, and often the same addresses.

use std::sync::{Mutex, PoisonError};

use cudarc::driver::sys;
use smallvec::SmallVec;
use warploom_lowering::launch::{Evaluation, LaunchDescription, sign_extend};

use super::tensor_map::EncodedMap;
use crate::error::Error;

/// More than any of the library's kernels has, so that they stay on the stack.
pub(super) type TensorMaps = SmallVec<[sys::CUtensorMap; 8]>;

/// It serves one description, with one anchor.
#[derive(Debug, Default)]
pub struct LastLaunch(Mutex<Evaluated>);

#[derive(Debug, Default)]
struct Evaluated {
    /// The global scratch pointer, or none unless all below is of one launch.
    scratch: Option<u64>,
    words: Vec<u64>,
    guard_bits: u64,
    maps: Vec<EncodedMap>,
}

/// All that a plan reads.
pub(super) struct Inputs<'a> {
    /// Each has an argument in its low bytes.
    pub words: &'a [u64],
    /// The number of those bytes, for each.
    pub param_bytes: &'a [usize],
    pub scratch: u64,
    pub anchor: u64,
}

impl LastLaunch {
    /// Appends the tensor maps of a launch, and returns the bits of its guards.
    pub(super) fn evaluate(
        &self,
        description: &LaunchDescription,
        inputs: &Inputs<'_>,
        maps: &mut TensorMaps,
    ) -> Result<u64, Error> {
        if description.tensor_maps.is_empty() && description.guards.is_empty() {
            return Ok(0);
        }
        let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if last.scratch != Some(inputs.scratch) || last.words != inputs.words {
            last.update(description, inputs)?;
        }
        maps.extend(last.maps.iter().map(|map| map.bytes));
        Ok(last.guard_bits)
    }
}

impl Evaluated {
    fn update(&mut self, description: &LaunchDescription, inputs: &Inputs<'_>) -> Result<(), Error> {
        // A refusal leaves some maps of this launch and some of the last.
        self.scratch = None;
        let evaluation = Evaluation::new(description, |index| inputs.signed(index));
        self.maps.resize(description.tensor_maps.len(), EncodedMap::UNUSABLE);
        for (encoded, resolved) in self.maps.iter_mut().zip(evaluation.tensor_maps(inputs.scratch, inputs.anchor)) {
            let (map, extents) = resolved?;
            encoded.update(map, extents)?;
        }
        self.guard_bits = evaluation.guard_bits();
        inputs.words.clone_into(&mut self.words);
        self.scratch = Some(inputs.scratch);
        Ok(())
    }
}

impl Inputs<'_> {
    fn signed(&self, index: usize) -> i64 {
        sign_extend(&self.words[index].to_le_bytes()[..self.param_bytes[index]])
    }
}
