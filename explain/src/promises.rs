//! Which promises about parameters would widen an access, found by making them and asking the analysis again.

use std::cell::OnceCell;

use warploom_dialect::{Ir, Op, Value, ValueDef};
use warploom_passes::analysis::axis::{AxisAnalysis, MAX_ACCESS_BYTES};
use warploom_passes::analysis::roots::Root;

/// Each costs an analysis of the whole kernel.
const MAX_TRIED: usize = 64;

pub struct Promises<'a> {
    ir: &'a Ir,
    axis: AxisAnalysis,
    trials: OnceCell<Option<Trials>>,
}

struct Trials {
    /// With each parameter promised to be a multiple of the widest access.
    with_all: AxisAnalysis,
    with_all_but: Vec<(Value, AxisAnalysis)>,
}

impl<'a> Promises<'a> {
    pub fn new(ir: &'a Ir) -> Self {
        Self { ir, axis: AxisAnalysis::new(ir), trials: OnceCell::new() }
    }

    /// With only the promises that the kernel makes.
    pub fn axis(&self) -> &AxisAnalysis {
        &self.axis
    }

    /// The change to the parameters that makes an access widest, if any makes it wider.
    pub fn that_widen(&self, pointers: Value, mask: Option<Value>, dim: usize) -> Option<String> {
        let width = |axis: &AxisAnalysis| axis.access_width(self.ir, pointers, mask, dim);
        let trials = self.trials.get_or_init(|| self.try_all()).as_ref()?;
        let needed = trials.with_all_but.iter().filter(|(_, without)| width(without) < width(&trials.with_all));
        let names: Vec<String> =
            needed.map(|&(parameter, _)| format!("`{}`", parameter_name(self.ir, parameter))).collect();
        let subject = match names.split_last()? {
            (only, []) => format!("{only} is a multiple"),
            (last, others) => format!("{} and {last} are multiples", others.join(", ")),
        };
        Some(format!("promise that {subject} of {MAX_ACCESS_BYTES} (tt.divisibility), padding the data if need be"))
    }

    fn try_all(&self) -> Option<Trials> {
        let ir = self.ir;
        let can_gain = |parameter: &Value| {
            let is_number = parameter.ty(ir).as_int(ir).is_some_and(|bits| bits > 1);
            (is_number || parameter.ty(ir).pointee(ir).is_some())
                && self.axis.of(*parameter).divisibility(0) < MAX_ACCESS_BYTES
        };
        let parameters = ir.kernel().ok()?.entry(ir)?.args(ir);
        let open: Vec<Value> = parameters.iter().copied().filter(can_gain).take(MAX_TRIED).collect();
        let all_but = |&left_out: &Value| {
            let others: Vec<Value> = open.iter().copied().filter(|&other| other != left_out).collect();
            (left_out, AxisAnalysis::supposing_aligned(ir, &others))
        };
        let with_all_but = open.iter().map(all_but).collect();
        Some(Trials { with_all: AxisAnalysis::supposing_aligned(ir, &open), with_all_but })
    }
}

/// The parameter whose memory `op` reads or writes.
pub fn parameter_of(ir: &Ir, op: Op) -> Option<String> {
    match Root::accessed_by(ir, op)? {
        Root::Parameter(parameter) => Some(parameter_name(ir, parameter)),
        Root::Unknown => None,
    }
}

/// Its name in the source, or else the one that MLIR prints.
fn parameter_name(ir: &Ir, parameter: Value) -> String {
    let (ValueDef::Argument(_, index) | ValueDef::Result(_, index)) = parameter.def(ir);
    parameter.location(ir).loc.name(ir).map_or_else(|| format!("%arg{index}"), Into::into)
}
