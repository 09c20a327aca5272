//! What a module tells the ops in it: the launch that they are laid out for, and the functions that they can call.

use rustc_hash::FxHashMap;

use super::encodings::power_of_two;
use super::rules::{same_types, types_of};
use super::{Checked, Rule, ensure, fault};
use crate::layout::WARP_SIZE;
use crate::limits::{MAX_CTAS, MAX_WARPS};
use crate::ops::{Call, Opcode};
use crate::{Ir, Op, Symbol, Type, TypeKind};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Launch {
    pub warps: u32,
    pub ctas: u32,
    /// Whether the module states its warps. If only a partition or a function does, tensors may still lack layouts.
    pub is_of_module: bool,
}

#[derive(Default)]
pub struct Context {
    /// `None` in TTIR.
    pub launch: Option<Launch>,
    symbols: FxHashMap<Symbol, Op>,
}

impl Context {
    pub fn of(ir: &Ir, module: Op, outer: &Context) -> Checked<Self> {
        let launch = launch(ir, module, outer.launch).map_err(|message| fault(ir, module, message))?;
        let mut symbols = FxHashMap::default();
        for op in module.blocks(ir).flat_map(|block| block.ops(ir)) {
            if !matches!(op.opcode(ir), Opcode::Func | Opcode::Module) {
                return Err(fault(ir, op, "must be inside a `tt.func`".into()));
            }
            let Some(name) = op.get::<Symbol>(ir, "sym_name") else { continue };
            if let Some(first) = symbols.insert(name, op) {
                let error = op.error(ir, format!("redefinition of symbol named '{}'", name.as_str(ir)));
                return Err(Box::new(error.note_at(ir, first, "see existing symbol definition here")));
            }
        }
        Ok(Self { launch, symbols })
    }

    pub fn check_call(&self, ir: &Ir, call: Call) -> Rule {
        let name = call.callee(ir).0;
        let signature = self.symbols.get(&name).and_then(|func| func.get::<Type>(ir, "function_type"));
        let Some(TypeKind::Function { inputs, results }) = signature.map(|ty| ty.kind(ir)) else {
            return Err(format!("'{}' does not reference a valid function", name.as_str(ir)));
        };
        same_types(
            ir,
            ("arguments", types_of(ir, call.args(ir))),
            ("the callee's parameters", inputs.iter().copied()),
        )?;
        same_types(ir, ("results", types_of(ir, call.outs(ir))), ("the callee's", results.iter().copied()))
    }
}

/// A nested module is laid out for the launch of the one around it.
fn launch(ir: &Ir, module: Op, outer: Option<Launch>) -> Result<Option<Launch>, String> {
    let count = |name: &str, most: u32| {
        let Some(attr) = module.attr(ir, name) else { return Ok(None) };
        let value = module.get(ir, name).ok_or_else(|| format!("`{name}` must be an i32, not {}", attr.display(ir)))?;
        power_of_two(&format!("`{name}`"), value, most).map(|()| Some(value))
    };
    let threads = count(Ir::THREADS_PER_WARP, u32::MAX / 2 + 1)?.unwrap_or(WARP_SIZE);
    ensure!(threads == WARP_SIZE, "`{}` must be {WARP_SIZE} on NVIDIA's GPUs, not {threads}", Ir::THREADS_PER_WARP);
    let has_target = module.attr(ir, Ir::TARGET).is_some();
    ensure!(
        !has_target || module.get::<Symbol>(ir, Ir::TARGET).is_some(),
        "`ttg.target` must be a string, such as \"cuda:90\""
    );
    let ctas = count(Ir::NUM_CTAS, MAX_CTAS)?.unwrap_or(1);
    let own = count(Ir::NUM_WARPS, MAX_WARPS)?.map(|warps| Launch { warps, ctas, is_of_module: true });
    ensure!(
        own.zip(outer).is_none_or(|(own, outer)| own == outer),
        "must have the warps and CTAs of the module around it"
    );
    Ok(own.or(outer))
}
