//! What a launcher must know about a kernel, and the arguments that it passes.
//!
//! The ABI is Triton's: the kernel's own parameters in order, then a global scratch pointer and a profiling scratch
//! pointer. Shared memory is dynamic, and the grid counts clusters. A launch plan adds work for the host: `steps`, `guards`, tensor
//! maps with a `plan`, and a `packed` entry.

mod plan;
mod tensor_map;

use serde::{Deserialize, Serialize};
use warploom_dialect::Ir;
use warploom_dialect::ops::Func;
use warploom_passes::analysis::axis::DIVISIBILITY;

pub use plan::{Arithmetic, Evaluation, MAX_GUARDS, Packed, Step};
pub(crate) use tensor_map::anchor_declaration;
pub use tensor_map::{Extents, Float, MAX_RANK, MapPlan, Size, TensorMap, sign_extend};

/// The contents of `K.json`. The field names are those of Triton's kernel metadata.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LaunchDescription {
    /// The name of the PTX entry.
    pub name: String,
    pub num_warps: u32,
    /// Thread blocks in one cluster.
    pub num_ctas: u32,
    /// Bytes of dynamic shared memory.
    pub shared: u32,
    /// Bytes of global scratch memory for each thread block.
    pub global_scratch_size: u32,
    pub global_scratch_align: u32,
    /// The kernel's own parameters. Triton's metadata has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub params: Option<Vec<Param>>,
    /// Whether the launch may begin before the one before it in the stream has ended.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dependent_launch: bool,
    /// What the launcher encodes and passes by value, after the scratch pointers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tensor_maps: Vec<TensorMap>,
    /// The integers that the launcher computes for the tensor maps and the guards, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Step>,
    /// Conditions that are the same for all programs. Their bits are passed in place of the profiling scratch pointer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub guards: Vec<Size>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub packed: Option<Packed>,
}

/// One parameter of a kernel.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Param {
    /// The name in the source, if the IR kept it.
    pub name: Option<String>,
    /// The type of the scalar or of the pointee, as the IR spells it: `i32`, `bf16`, `f8E4M3FN`.
    pub element: String,
    pub pointer: bool,
    /// The kernel was compiled on the promise that the value, or the address, is a multiple of this.
    pub divisibility: u64,
}

impl Param {
    /// The parameters of a function that has a body.
    pub fn list(ir: &Ir, kernel: Func) -> Vec<Self> {
        let args = kernel.body_region(ir).entry(ir).args(ir).iter().enumerate();
        args.map(|(index, arg)| {
            let pointee = arg.ty(ir).pointee(ir);
            let promised = kernel.arg_attr(ir, index, DIVISIBILITY).and_then(|attr| attr.as_int(ir));
            Self {
                name: arg.location(ir).loc.name(ir).map(Into::into),
                element: pointee.unwrap_or(arg.ty(ir)).display(ir),
                pointer: pointee.is_some(),
                divisibility: promised.map_or(1, |divisor| divisor.max(1) as u64),
            }
        })
        .collect()
    }

    /// How many bytes are passed for it. A type's first number is its bits.
    pub fn bytes(&self) -> usize {
        let bits = self.element.split(|c: char| !c.is_ascii_digit()).find_map(|digits| digits.parse::<usize>().ok());
        bits.filter(|_| !self.pointer).map_or(size_of::<u64>(), |bits| bits.div_ceil(8).clamp(1, size_of::<u64>()))
    }
}

/// A value passed to a kernel from host memory.
#[derive(Debug)]
pub enum Argument<'a> {
    /// Passed by address. Holds the kernel's writes after the launch.
    Buffer(&'a mut [u8]),
    /// Passed by value, little-endian.
    Scalar(&'a [u8]),
    /// Passed by address: `offset` bytes into the [`Self::Buffer`] at position `of`, which holds the writes of both.
    Alias { of: usize, offset: usize },
}

impl Argument<'_> {
    /// Checks that each alias among `arguments` points into a buffer.
    pub fn check_aliases(arguments: &[Self]) -> Result<(), LaunchError> {
        for (index, argument) in arguments.iter().enumerate() {
            let &Self::Alias { of, offset } = argument else { continue };
            if !matches!(arguments.get(of), Some(Self::Buffer(bytes)) if offset <= bytes.len()) {
                return Err(LaunchError::Alias { index, of, offset });
            }
        }
        Ok(())
    }
}

/// The latest version of `K.json`. Raise it when a launcher that ignored a change would launch wrongly. A file gets the
/// lowest version that has all that it uses.
const FORMAT_VERSION: u64 = 3;

/// The most thread blocks that CUDA launches along x, y and z.
const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];

/// Why a launch description cannot be read or used.
#[derive(Debug, thiserror::Error)]
pub enum LaunchError {
    #[error("not a launch description: {0}")]
    Syntax(#[from] serde_json::Error),
    #[error(
        "this launch description has version {0}, and this Warploom reads up to version {FORMAT_VERSION}; \
         upgrade Warploom or compile the kernel again"
    )]
    TooNew(u64),
    #[error("`{field}` is {value}, but must be {expected}")]
    OutOfRange { field: &'static str, value: u64, expected: &'static str },
    #[error("the grid has {blocks} thread blocks along {axis}, but must have from 1 to {limit}")]
    Grid { axis: char, blocks: u64, limit: u32 },
    #[error("argument {index} starts at byte {offset} of argument {of}, which is not a buffer with so many bytes")]
    Alias { index: usize, of: usize, offset: usize },
    #[error("step {0} must have from 1 to 64 bits, and read only parameters and earlier steps")]
    Step(usize),
    #[error("there may be {MAX_GUARDS} guards, each of which reads a parameter or a step")]
    Guards,
    #[error("tensor map {index} {flaw}")]
    TensorMap { index: usize, flaw: &'static str },
    #[error("the tensor at argument {base} has {what} of {value}, and TMA needs one that is {expected}")]
    Tensor { base: usize, what: &'static str, value: i64, expected: &'static str },
}

impl LaunchDescription {
    /// Reads a `K.json` of ours, or one with Triton's metadata, which has no version.
    pub fn from_json(text: &str) -> Result<Self, LaunchError> {
        #[derive(Deserialize)]
        struct Stamp {
            version: Option<u64>,
        }
        // The version comes first: a later format need not have today's fields.
        if let Some(version) = serde_json::from_str::<Stamp>(text)?.version.filter(|&v| v > FORMAT_VERSION) {
            return Err(LaunchError::TooNew(version));
        }
        let launch: Self = serde_json::from_str(text)?;
        launch.validate()?;
        Ok(launch)
    }

    /// The text of `K.json`.
    pub fn to_json(&self) -> String {
        #[derive(Serialize)]
        struct Stamped<'a> {
            version: u64,
            #[serde(flatten)]
            launch: &'a LaunchDescription,
        }
        let stamped = Stamped { version: self.version(), launch: self };
        serde_json::to_string_pretty(&stamped).expect("strings and integers always serialise") + "\n"
    }

    /// Checks what a launcher relies on. [`Self::from_json`] has done so already.
    pub fn validate(&self) -> Result<(), LaunchError> {
        let require = |field, value: u64, holds: bool, expected| {
            if holds { Ok(()) } else { Err(LaunchError::OutOfRange { field, value, expected }) }
        };
        require("num_warps", self.num_warps.into(), (1..=32).contains(&self.num_warps), "from 1 to 32")?;
        require("num_ctas", self.num_ctas.into(), (1..=16).contains(&self.num_ctas), "from 1 to 16")?;
        let aligned = self.global_scratch_size == 0 || self.global_scratch_align.is_power_of_two();
        require("global_scratch_align", self.global_scratch_align.into(), aligned, "a power of two")?;
        let params = self.params.as_deref().unwrap_or_default();
        if let Some(packed) = &self.packed {
            require("programs", packed.programs.into(), packed.programs > 0, "at least 1")?;
            require("num_ctas", self.num_ctas.into(), self.num_ctas == 1, "1 where programs are packed")?;
            packed.axes.iter().try_for_each(|&axis| require("axes", axis as u64, axis < 3, "0, 1 or 2"))?;
            packed.description(self).validate()?;
        }
        if let Some(index) = (0..self.steps.len()).find(|&index| !self.steps[index].is_valid(params, index)) {
            return Err(LaunchError::Step(index));
        }
        if self.guards.len() > MAX_GUARDS || !self.guards.iter().all(|guard| guard.exists(params, self.steps.len())) {
            return Err(LaunchError::Guards);
        }
        for (index, map) in self.tensor_maps.iter().enumerate() {
            map.flaw(params, self.steps.len()).map_or(Ok(()), |flaw| Err(LaunchError::TensorMap { index, flaw }))?;
        }
        params
            .iter()
            .try_for_each(|param| require("divisibility", param.divisibility, param.divisibility > 0, "at least 1"))
    }

    /// The lowest version of `K.json` that has all that it uses.
    pub fn version(&self) -> u64 {
        let computes = !self.steps.is_empty() || !self.guards.is_empty();
        match self.tensor_maps.len() {
            _ if computes || self.packed.is_some() || self.anchor().is_some() => 3,
            0 => 1,
            _ => 2,
        }
    }

    /// The name of the module's variable that planned tensor maps fall back on, if there are any.
    pub fn anchor(&self) -> Option<String> {
        self.tensor_maps.iter().any(|map| map.plan.is_some()).then(|| format!("{}__anchor", self.name))
    }
}

/// The thread blocks along each axis for a grid of clusters, which lie along x.
pub fn thread_blocks(grid: [u32; 3], num_ctas: u32) -> Result<[u32; 3], LaunchError> {
    let blocks = [u64::from(grid[0]) * u64::from(num_ctas), grid[1].into(), grid[2].into()];
    for ((axis, blocks), limit) in ['x', 'y', 'z'].into_iter().zip(blocks).zip(MAX_GRID) {
        if !(1..=limit.into()).contains(&blocks) {
            return Err(LaunchError::Grid { axis, blocks, limit });
        }
    }
    Ok(blocks.map(|count| count as u32))
}

#[cfg(test)]
mod tests {
    use warploom_dialect::Opcode;
    use warploom_dialect::ops::IntPredicate;

    use super::*;

    /// Files of these versions must stay readable: never edit one, add another.
    const VERSION_1: &str = include_str!("../fixtures/launch-v1.json");
    const VERSION_2: &str = include_str!("../fixtures/launch-v2.json");
    const VERSION_3: &str = include_str!("../fixtures/launch-v3.json");

    fn scale() -> LaunchDescription {
        LaunchDescription {
            name: "scale".into(),
            num_warps: 8,
            num_ctas: 2,
            shared: 49152,
            global_scratch_size: 384,
            global_scratch_align: 128,
            params: Some(vec![
                Param { name: Some("x".into()), element: "bf16".into(), pointer: true, divisibility: 16 },
                Param { name: None, element: "i32".into(), pointer: false, divisibility: 1 },
            ]),
            ..LaunchDescription::default()
        }
    }

    fn refusal(text: &str) -> String {
        LaunchDescription::from_json(text).unwrap_err().to_string()
    }

    #[test]
    fn version_1_is_read_and_written() {
        assert_eq!(LaunchDescription::from_json(VERSION_1).unwrap(), scale());
        assert_eq!(scale().to_json(), VERSION_1);
    }

    #[test]
    fn version_2_adds_tensor_maps() {
        let map = TensorMap {
            base: 0,
            element_bytes: 2,
            shape: vec![Size::Param(1), Size::Constant(4096)],
            strides: vec![Size::Constant(4096)],
            box_shape: vec![128, 64],
            swizzle_bytes: 128,
            plan: None,
        };
        let launch = LaunchDescription { dependent_launch: true, tensor_maps: vec![map], ..scale() };
        assert_eq!(LaunchDescription::from_json(VERSION_2).unwrap(), launch);
        assert_eq!(launch.to_json(), VERSION_2);
    }

    /// Its map is of the rows of `x` from the second on.
    fn planned() -> LaunchDescription {
        let step = |opcode, bits, lhs, rhs| Step { op: Arithmetic::Binary(opcode), bits, lhs, rhs };
        let plan = MapPlan {
            address: Some(Size::Step(1)),
            stored: false,
            float: Some(Float::Bf16),
            nan_padding: Some(Size::Constant(1)),
            tf32_rounding: None,
        };
        let map = TensorMap {
            base: 0,
            element_bytes: 2,
            shape: vec![Size::Step(0), Size::Constant(64)],
            strides: vec![Size::Constant(64)],
            box_shape: vec![128, 64],
            swizzle_bytes: 128,
            plan: Some(plan),
        };
        let name = "scale__packed".into();
        LaunchDescription {
            num_ctas: 1,
            tensor_maps: vec![map],
            steps: vec![
                step(Opcode::SubI, 32, Size::Param(1), Size::Constant(1)),
                step(Opcode::AddI, 64, Size::Param(0), Size::Constant(128)),
                Step {
                    op: Arithmetic::Compare(IntPredicate::Sgt),
                    bits: 32,
                    lhs: Size::Step(0),
                    rhs: Size::Constant(0),
                },
            ],
            guards: vec![Size::Param(1), Size::Step(2)],
            packed: Some(Packed { name, num_warps: 4, shared: 0, programs: 16, axes: vec![0, 1], min_programs: 20 }),
            ..scale()
        }
    }

    #[test]
    fn version_3_adds_a_plan() {
        assert_eq!(LaunchDescription::from_json(VERSION_3).unwrap(), planned());
        assert_eq!(planned().to_json(), VERSION_3);
    }

    #[test]
    fn a_damaged_plan_is_refused() {
        for (old, new, flaw) in [
            ("arith.subi", "arith.subf", "cannot compute `arith.subf`"),
            ("\"bits\": 32", "\"bits\": 0", "step 0 must"),
            ("\"param\": 0", "\"step\": 1", "step 1 must"),
            ("\"step\": 2", "\"step\": 3", "64 guards"),
            ("\"step\": 1", "\"step\": 3", "reads only parameters and steps"),
            ("\"programs\": 16", "\"programs\": 0", "`programs` is 0"),
            ("\"num_ctas\": 1", "\"num_ctas\": 2", "where programs are packed"),
            ("      1\n", "      3\n", "`axes` is 3"),
        ] {
            assert!(refusal(&VERSION_3.replace(old, new)).contains(flaw), "{flaw}");
        }
    }

    #[test]
    fn each_guard_that_holds_sets_its_bit() {
        assert_eq!([0, 1, 2].map(|count| Evaluation::new(&planned(), |_| count).guard_bits()), [0b00, 0b01, 0b11]);
    }

    #[test]
    fn a_planned_map_is_never_refused() {
        const ANCHOR: u64 = 1 << 20;
        let launch = planned();
        let address_and_sizes = |arguments: [i64; 2]| {
            let evaluation = Evaluation::new(&launch, |index| arguments[index]);
            let (_, extents) = evaluation.tensor_maps(0, ANCHOR).next().unwrap().unwrap();
            extents.map(|extents| (extents.address, [extents.sizes[0], extents.sizes[1]]))
        };
        assert_eq!(address_and_sizes([4096, 10]), Some((4096 + 128, [64, 9])));
        assert_eq!(address_and_sizes([4096, 1]), Some((ANCHOR, [8, 1])));
        assert_eq!(address_and_sizes([4098, 10]), None);
    }

    #[test]
    fn a_tensor_map_must_fit_the_parameters_and_tma() {
        for (old, new, flaw) in [
            ("\"base\": 0", "\"base\": 1", "a pointer parameter"),
            ("\"param\": 1", "\"param\": 2", "integer parameters"),
            ("\"element_bytes\": 2", "\"element_bytes\": 3", "1, 2, 4 or 8"),
            ("\"swizzle_bytes\": 128", "\"swizzle_bytes\": 64", "wider than its swizzle"),
            ("        128,\n", "", "a side of its box for each"),
        ] {
            assert!(refusal(&VERSION_2.replace(old, new)).contains(flaw), "{flaw}");
        }
    }

    #[test]
    fn tritons_metadata_is_read() {
        let text = r#"{"name": "scale", "num_warps": 8, "num_ctas": 2, "shared": 49152, "num_stages": 3,
                       "global_scratch_size": 384, "global_scratch_align": 128}"#;
        assert_eq!(LaunchDescription::from_json(text).unwrap(), LaunchDescription { params: None, ..scale() });
    }

    #[test]
    fn a_newer_version_is_refused_whatever_its_fields() {
        assert!(refusal(r#"{"version": 4, "kernels": []}"#).contains("has version 4"));
    }

    #[test]
    fn damage_is_named() {
        assert!(refusal(&VERSION_1[..30]).contains("line 3"));
        assert!(refusal(&VERSION_1.replace("\"shared\"", "\"smem\"")).contains("missing field `shared`"));
        assert!(refusal(&VERSION_1.replace("\"num_warps\": 8", "\"num_warps\": 0")).contains("`num_warps` is 0"));
        assert!(refusal(&VERSION_1.replace("128", "96")).contains("a power of two"));
    }

    #[test]
    fn clusters_lie_along_x_and_count_towards_the_limit() {
        assert_eq!(thread_blocks([3, 4, 5], 2).unwrap(), [6, 4, 5]);
        for grid in [[1 << 30, 1, 1], [1, 65_536, 1], [1, 1, 0]] {
            assert!(matches!(thread_blocks(grid, 2), Err(LaunchError::Grid { .. })), "{grid:?}");
        }
    }
}
