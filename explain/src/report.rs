//! The explanation as data. This is the JSON, which docs/explain.md describes field by field.

use serde::Serialize;
use warploom_dialect::Opcode;

use super::layouts::Layouts;
use super::trace::{Trace, find, is_the_grid};
use super::{accesses, advice, conversions, dots, schedule, shared};

/// Raise it when a field goes away or changes its meaning.
const FORMAT_VERSION: u32 = 1;
/// Of 32 bits, in a thread.
pub const MAX_REGISTERS: u32 = 255;

#[derive(Serialize)]
pub struct Report {
    pub version: u32,
    pub kernel: String,
    pub file: String,
    pub target: String,
    /// Those that hold the tensors.
    pub num_warps: u32,
    pub producer_warps: u32,
    pub num_stages: u32,
    pub num_ctas: u32,
    pub persistent: bool,
    pub advice: Vec<Advice>,
    pub schedule: Schedule,
    pub dots: Vec<Dot>,
    pub loads: Vec<Access>,
    pub stores: Vec<Access>,
    pub atomics: Vec<Access>,
    pub conversions: Vec<Conversion>,
    pub shared_memory: SharedMemory,
    /// Those that are about no dot and no access.
    pub remarks: Vec<PlacedRemark>,
    pub layouts: Vec<Layout>,
}

#[derive(Clone, PartialEq, Serialize)]
pub struct Place {
    pub line: Option<usize>,
    pub op: &'static str,
    pub name: Option<String>,
    pub source: Option<String>,
}

#[derive(Clone, PartialEq, Serialize)]
pub struct Remark {
    pub text: String,
    pub change: Option<String>,
}

#[derive(Serialize)]
pub struct PlacedRemark {
    pub place: Place,
    #[serde(flatten)]
    pub remark: Remark,
}

#[derive(Serialize)]
pub struct Advice {
    pub change: String,
    pub because: Vec<String>,
    pub lines: Vec<usize>,
}

#[derive(Serialize)]
pub struct Schedule {
    /// Whether the IR came scheduled, and was only lowered.
    pub by_hand: bool,
    pub loops: Vec<PipelinedLoop>,
    /// From the most ambitious to the plainest.
    pub candidates: Vec<Candidate>,
}

#[derive(Serialize)]
pub struct PipelinedLoop {
    pub place: Place,
    pub rings: Vec<Ring>,
    pub roles: Vec<Role>,
}

#[derive(Serialize)]
pub struct Ring {
    /// What the steps call it: the parameter that its tiles come from, where that is known.
    pub name: String,
    /// Of one slot.
    pub shape: Vec<u32>,
    pub element: String,
    pub slots: u32,
    /// Of all slots.
    pub bytes: u64,
}

#[derive(Serialize)]
pub struct Role {
    pub role: RoleKind,
    pub warps: u32,
    /// Those of one trip, in order.
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RoleKind {
    All,
    Producer,
    Consumers,
}

#[derive(Serialize)]
pub struct Step {
    pub kind: StepKind,
    pub text: String,
    /// The trip that it works for, counted from the one that runs it.
    pub trip: Option<i64>,
    /// How many of the loop's conditionals and inner loops are around it.
    pub depth: usize,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum StepKind {
    WaitForSlot,
    Copy,
    WaitForTile,
    Dot,
    WaitForDot,
    Release,
    TakeTurn,
    PassTurn,
    Arithmetic,
    /// From global memory, with no asynchronous copy.
    Load,
    Store,
    WaitForStore,
    /// From shared or tensor memory into registers.
    Read,
    Write,
    Barrier,
    Branch,
    Loop,
}

#[derive(Serialize)]
pub struct Candidate {
    pub kind: &'static str,
    pub text: String,
    /// The winner has none.
    pub loss: Option<Loss>,
    /// The scheduler's estimates, where it got as far as to make them.
    pub registers: Option<u32>,
    pub shared_bytes: Option<u64>,
}

#[derive(PartialEq, Serialize)]
pub struct Loss {
    /// The one that it failed.
    pub check: &'static str,
    pub text: String,
    /// Of the op that stands in its way.
    pub place: Option<Place>,
}

#[derive(Serialize)]
pub struct Dot {
    pub place: Place,
    /// As it was written.
    pub batch: u32,
    pub m: u32,
    pub n: u32,
    pub k: u32,
    pub types: [String; 3],
    pub instruction: String,
    /// More than one where f32 is split into parts.
    pub products: usize,
    pub transposed: bool,
    /// As the instruction has them.
    pub a: Operand,
    pub b: Operand,
    pub accumulator: Operand,
    pub asynchronous: bool,
    pub remarks: Vec<Remark>,
}

#[derive(Serialize)]
pub struct Operand {
    pub element: String,
    pub storage: Storage,
    /// Of 32 bits, in each thread.
    pub registers: u32,
    pub layout: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Storage {
    Registers,
    SharedMemory,
    TensorMemory,
}

#[derive(Serialize)]
pub struct Access {
    pub place: Place,
    /// What an atomic does.
    pub operation: Option<&'static str>,
    /// The one that its addresses come from.
    pub parameter: Option<String>,
    pub shape: Vec<u32>,
    pub element: String,
    pub method: Method,
    /// What a thread moves in one instruction. TMA moves whole tiles.
    pub width_bytes: Option<u32>,
    /// The same where the kernel checks its strides at run time, and finds them aligned.
    pub aligned_width_bytes: Option<u32>,
    pub loop_depth: usize,
    pub pipelining: Pipelining,
    /// The buffers of its ring.
    pub slots: Option<u32>,
    /// Whether threads do it wherever a check at run time finds that TMA cannot.
    pub guarded: bool,
    pub multicast: bool,
    pub layout: Option<usize>,
    pub remarks: Vec<Remark>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    Threads,
    CpAsync,
    CopyEngine,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Pipelining {
    None,
    Registers,
    Ring,
    Producer,
}

#[derive(Serialize)]
pub struct Conversion {
    pub place: Place,
    pub shape: Vec<u32>,
    pub element: String,
    pub from: usize,
    pub to: usize,
    /// The ops that want the new layout.
    pub users: Vec<&'static str>,
    pub method: Route,
    /// For each warp, by the compiler's own model.
    pub cycles: u32,
    pub scratch_bytes: u64,
    pub loop_depth: usize,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    Renaming,
    Shuffles,
    SharedMemory,
    Cluster,
}

#[derive(Serialize)]
pub struct SharedMemory {
    pub bytes: u64,
    pub limit: u32,
    pub fits: bool,
    /// As far as shared memory goes.
    pub blocks_per_multiprocessor: u32,
    pub buffers: Vec<Buffer>,
    /// The scale of `live`.
    pub ops: u32,
    pub loops: Vec<Loop>,
}

#[derive(Serialize)]
pub struct Buffer {
    pub place: Place,
    pub purpose: Purpose,
    /// Of one slot, unless it is scratch space.
    pub shape: Option<Vec<u32>>,
    pub element: Option<String>,
    pub offset: u64,
    pub bytes: u64,
    pub slots: u32,
    /// The first and the last op that need it.
    pub live: [u32; 2],
    pub transfers: Vec<Transfer>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    Ring,
    Tile,
    Barriers,
    Conversion,
    TensorMap,
    Scratch,
}

/// Threads reading or writing a buffer.
#[derive(PartialEq, Serialize)]
pub struct Transfer {
    pub instruction: &'static str,
    /// 1 means none.
    pub bank_conflicts: u32,
    pub layout: usize,
}

#[derive(Serialize)]
pub struct Loop {
    /// The loop over programs has none.
    pub line: Option<usize>,
    pub ops: [u32; 2],
}

/// The element that a thread holds is the XOR of one step for each set bit of its register, lane, warp and block.
#[derive(Serialize)]
pub struct Layout {
    pub shape: Vec<u32>,
    pub kind: &'static str,
    pub encoding: String,
    pub register: Vec<Vec<u32>>,
    pub lane: Vec<Vec<u32>>,
    pub warp: Vec<Vec<u32>>,
    pub block: Vec<Vec<u32>>,
    #[serde(skip)]
    pub map: warploom_dialect::layout::Layout,
}

impl Report {
    pub(crate) fn new(trace: &Trace, file: &str) -> Self {
        let (ir, launch, mut layouts) = (&trace.last, &trace.lowered.launch, Layouts::default());
        let dots = dots::list(trace, file, &mut layouts);
        let [loads, stores, atomics] = accesses::list(trace, file, &mut layouts);
        let is_listed = |place: &Place| {
            let accesses = loads.iter().chain(&stores).chain(&atomics).map(|access| &access.place);
            accesses.chain(dots.iter().map(|dot| &dot.place)).any(|listed| listed == place)
        };
        let remarks = trace.remarks.iter().flat_map(|(&site, remarks)| {
            remarks.iter().map(move |remark| PlacedRemark { place: trace.place(site, file), remark: remark.clone() })
        });
        let num_warps = ir.num_warps().unwrap_or(launch.num_warps);
        let mut report = Self {
            version: FORMAT_VERSION,
            kernel: launch.name.clone(),
            file: file.into(),
            target: trace.options.target.to_string(),
            num_warps,
            producer_warps: launch.num_warps - num_warps,
            num_stages: trace.options.num_stages,
            num_ctas: launch.num_ctas,
            persistent: find(ir, |opcode| opcode == Opcode::For).into_iter().any(|op| is_the_grid(ir, op)),
            advice: Vec::new(),
            schedule: schedule::describe(trace, file),
            remarks: remarks.filter(|remark| !is_listed(&remark.place)).collect(),
            conversions: conversions::list(trace, file, &mut layouts),
            shared_memory: shared::describe(trace, file, &mut layouts),
            layouts: layouts.into_list(),
            dots,
            loads,
            stores,
            atomics,
        };
        report.advice = advice::gather(&report, trace.overflow.as_ref());
        report
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("strings and integers always serialise") + "\n"
    }
}
