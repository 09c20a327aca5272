//! The parts of a launch plan: integers that the launcher computes, and an entry that runs several programs in a block.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use warploom_dialect::Opcode;
use warploom_dialect::ops::IntPredicate;
use warploom_passes::analysis::integer::Int;
use warploom_passes::schedule::tma::host::is_host_arithmetic;

use super::{Extents, LaunchDescription, LaunchError, MAX_GRID, Param, Size, TensorMap};

/// Each is a bit of one parameter.
pub const MAX_GUARDS: usize = u64::BITS as usize;

/// One integer that the launcher computes, as the IR's op of this name does in integers of `bits`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    pub op: Arithmetic,
    pub bits: u32,
    pub lhs: Size,
    pub rhs: Size,
}

/// A binary op on integers, which is stored as its name, such as `arith.addi` or `arith.cmpi slt`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Arithmetic {
    Binary(Opcode),
    /// Its result is a true or false of one bit: -1 or 0.
    Compare(IntPredicate),
}

impl TryFrom<String> for Arithmetic {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        use IntPredicate::*;
        let binary = Opcode::named(&name).filter(|&opcode| is_host_arithmetic(opcode)).map(Self::Binary);
        let comparisons = [Eq, Ne, Slt, Sle, Sgt, Sge, Ult, Ule, Ugt, Uge].map(Self::Compare);
        let op = binary.or_else(|| comparisons.into_iter().find(|&op| String::from(op) == name));
        op.ok_or_else(|| format!("a launcher cannot compute `{name}`"))
    }
}

impl From<Arithmetic> for String {
    fn from(op: Arithmetic) -> Self {
        match op {
            Arithmetic::Binary(opcode) => opcode.name().into(),
            Arithmetic::Compare(predicate) => format!("{} {}", Opcode::CmpI.name(), predicate.keyword()),
        }
    }
}

impl Step {
    /// Whether it reads only parameters and the `earlier` steps.
    pub(super) fn is_valid(&self, params: &[Param], earlier: usize) -> bool {
        (1..=64).contains(&self.bits) && [self.lhs, self.rhs].iter().all(|size| size.exists(params, earlier))
    }
}

/// One launch of a kernel: its arguments, and what the description makes of them.
pub struct Evaluation<'a, F> {
    description: &'a LaunchDescription,
    argument: F,
    steps: SmallVec<[i64; 96]>,
}

impl<'a, F: Fn(usize) -> i64> Evaluation<'a, F> {
    /// `argument` gives the kernel's arguments, sign-extended. The description must have passed validation.
    pub fn new(description: &'a LaunchDescription, argument: F) -> Self {
        let mut evaluation = Self { description, argument, steps: SmallVec::new() };
        for step in &description.steps {
            let lhs = Int::new(evaluation.get(step.lhs) as u64, step.bits);
            let rhs = Int::new(evaluation.get(step.rhs) as u64, step.bits);
            evaluation.steps.push(match step.op {
                // The kernel too may get any number from a division by zero.
                Arithmetic::Binary(opcode) => lhs.binary(opcode, rhs).map_or(0, Int::signed),
                Arithmetic::Compare(predicate) if lhs.compare(predicate, rhs) => -1,
                Arithmetic::Compare(_) => 0,
            });
        }
        evaluation
    }

    fn get(&self, size: Size) -> i64 {
        match size {
            Size::Param(index) => (self.argument)(index),
            Size::Constant(number) => number,
            Size::Step(index) => self.steps[index],
        }
    }

    /// What is passed in place of the profiling scratch pointer: a bit for each guard that holds.
    pub fn guard_bits(&self) -> u64 {
        let holding = self.description.guards.iter().enumerate().filter(|&(_, &guard)| self.get(guard) != 0);
        holding.map(|(bit, _)| 1 << bit).sum()
    }

    /// Each tensor map, with the numbers filled in. A map with no extents is passed as zeros.
    ///
    /// `scratch` is the global scratch pointer that is passed, and `anchor` the address of [`LaunchDescription::anchor`].
    pub fn tensor_maps(
        &self,
        scratch: u64,
        anchor: u64,
    ) -> impl Iterator<Item = Result<(&'a TensorMap, Option<Extents>), LaunchError>> {
        let maps = self.description.tensor_maps.iter();
        maps.map(move |map| Ok((map, map.resolve(|size| self.get(size), scratch, anchor)?)))
    }
}

/// A second entry of the module, in which a thread block runs several programs.
///
/// It has Triton's ABI, and takes the grid as three `i32` after the kernel's own parameters. It needs no scratch memory.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Packed {
    pub name: String,
    pub num_warps: u32,
    pub shared: u32,
    /// In one thread block.
    pub programs: u32,
    /// The axes of the grid whose programs are numbered through, and shared out among the thread blocks along x.
    pub axes: Vec<usize>,
    /// With fewer programs than this for each multiprocessor, the plain entry is faster.
    pub min_programs: u32,
}

impl Packed {
    /// The parameters that it has after the kernel's own.
    pub const GRID_PARAMS: usize = 3;

    /// The thread blocks that run `grid`, unless the plain entry should.
    pub fn blocks(&self, grid: [u32; 3], multiprocessors: u32) -> Option<[u32; 3]> {
        let programs_along = |is_packed: bool| {
            let counts = (0..3).filter(|axis| self.axes.contains(axis) == is_packed).map(|axis| u64::from(grid[axis]));
            counts.fold(1, u64::saturating_mul)
        };
        // The kernel cannot tell programs apart along the other axes, so those only repeat it.
        let (packed, repeats) = (programs_along(true), programs_along(false));
        let blocks = packed.div_ceil(self.programs.into());
        // The last block numbers its idle programs too, in 32 bits.
        let fits = blocks.saturating_mul(self.programs.into()) <= i32::MAX as u64 && repeats <= MAX_GRID[1].into();
        let is_enough = packed >= u64::from(self.min_programs) * u64::from(multiprocessors);
        (fits && is_enough).then_some([blocks as u32, repeats as u32, 1])
    }

    /// The entry as a kernel of its own. `plain` is the description that has it.
    pub fn description(&self, plain: &LaunchDescription) -> LaunchDescription {
        let count = Param { name: None, element: "i32".into(), pointer: false, divisibility: 1 };
        let grid = std::iter::repeat_n(count, Self::GRID_PARAMS);
        LaunchDescription {
            name: self.name.clone(),
            num_warps: self.num_warps,
            num_ctas: 1,
            shared: self.shared,
            global_scratch_align: 1,
            params: plain.params.clone().map(|own| own.into_iter().chain(grid).collect()),
            dependent_launch: plain.dependent_launch,
            ..LaunchDescription::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn packed(axes: &[usize]) -> Packed {
        Packed { name: "k".into(), num_warps: 4, shared: 0, programs: 16, axes: axes.into(), min_programs: 20 }
    }

    #[test]
    fn only_a_grid_that_fills_the_gpu_is_packed() {
        assert_eq!(packed(&[0]).blocks([199, 1, 1], 10), None);
        assert_eq!(packed(&[0]).blocks([200, 1, 1], 10), Some([13, 1, 1]));
        assert_eq!(Packed { min_programs: 0, ..packed(&[0]) }.blocks([1, 1, 1], 10), Some([1, 1, 1]));
    }

    #[test]
    fn axes_that_the_kernel_reads_are_merged_and_the_others_repeat_it() {
        assert_eq!(packed(&[0, 2]).blocks([3, 7, 100], 1), Some([19, 7, 1]));
        assert_eq!(packed(&[1]).blocks([3, 100, 5], 1), Some([7, 15, 1]));
    }

    #[test]
    fn a_grid_that_32_bits_cannot_number_keeps_the_plain_entry() {
        assert_eq!(packed(&[0]).blocks([(1 << 31) - 16, 1, 1], 1), Some([(1 << 27) - 1, 1, 1]));
        assert_eq!(packed(&[0]).blocks([(1 << 31) - 15, 1, 1], 1), None);
        assert_eq!(packed(&[0, 1]).blocks([1 << 16, 1 << 15, 1], 1), None);
        assert_eq!(packed(&[0]).blocks([64, 256, 256], 1), None);
    }

    #[test]
    fn steps_wrap_as_the_kernels_integers_do() {
        let step = |opcode, bits, lhs, rhs| Step { op: Arithmetic::Binary(opcode), bits, lhs, rhs };
        let steps = vec![
            step(Opcode::MulI, 32, Size::Param(0), Size::Constant(3)),
            step(Opcode::MulI, 64, Size::Step(0), Size::Constant(2)),
            step(Opcode::DivSI, 32, Size::Step(0), Size::Constant(0)),
        ];
        let launch = LaunchDescription { steps, ..LaunchDescription::default() };
        let numbers = Evaluation::new(&launch, |_| 1 << 30);
        assert_eq!([0, 1, 2].map(|index| numbers.get(Size::Step(index))), [-(1 << 30), -(1 << 31), 0]);
    }
}
