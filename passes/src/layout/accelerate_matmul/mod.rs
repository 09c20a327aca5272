//! Puts each dot on the best tensor-core instruction that the GPU has for it, deciding as Triton 3.5.1 does.
//!
//! The decisions are pure functions of a [`Problem`](problem::Problem) and of what surrounds the dot. The rewrites
//! leave `ttg.convert_layout`s around each new op, for layout assignment to remove.

mod chains;
mod decompose;
mod driver;
mod fit;
mod fold;
mod obstacle;
mod problem;
mod promote;
mod provenance;
mod register_mma;
mod scale_staging;
mod shared_operand;
mod tcgen05;
mod tiling;
mod two_ctas;
mod version;

use rustc_hash::FxHashSet;
use warploom_dialect::ops::{Dot, DotScaled};
use warploom_dialect::{Diagnostic, Ir, Op, Severity, Value};

use self::chains::Chains;
use self::obstacle::Obstacles;
use self::problem::Problem;
use self::provenance::LoadedWidths;
use self::version::Version;

use crate::analysis::scaled_mma::Form;
use crate::simplify::transposed_dots::transposed_scaled_dot;

/// Where to part from Triton. The default parts nowhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    /// Computes the right numbers where Triton does not.
    pub exact_numerics: bool,
    /// Whether MMA v5 may be used. Without it, Blackwell gets MMA v2.
    pub tcgen05: bool,
    /// Gives MMA v5 exactly the dots that the instruction can run, rather than those that Triton gives it.
    pub fit_tcgen05: bool,
    /// Gives MMA v3 the dots with eight columns too, and 256 columns of int8 at once, as the instruction allows.
    pub fit_wgmma: bool,
    /// Uses the tensor cores that Triton 3.5.1 leaves idle: those of sm_75, MMA v5 on sm_110, fp8 on sm_121, f64 on Blackwell,
    /// and block scales on sm_120 and sm_121.
    pub all_tensor_cores: bool,
    /// Lets several warps share each matrix of a batch that is smaller than their number. In Triton they repeat its work.
    pub split_batches: bool,
    /// Warns of operands that must be transposed in registers. That is known only once layouts have been assigned.
    pub warn_of_order: bool,
    /// Says why a dot did not get the best instruction, in place of Triton's remarks.
    pub give_reasons: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            exact_numerics: false,
            tcgen05: true,
            fit_tcgen05: false,
            fit_wgmma: false,
            all_tensor_cores: false,
            split_batches: false,
            warn_of_order: true,
            give_reasons: false,
        }
    }
}

/// Runs the pass on a verified module. Remarks and warnings go to `diagnostics`.
pub fn run(ir: &mut Ir, options: Options, diagnostics: &mut Vec<Diagnostic>) -> Result<(), Diagnostic> {
    let capability = ir.capability().ok_or_else(|| {
        let message = "accelerate-matmul needs a module attribute such as `ttg.target = \"cuda:90\"`; \
                       run --convert-triton-to-tritongpu first";
        ir.root().error(ir, message)
    })?;
    for dot in ir.root().find_all::<DotScaled>(ir) {
        move_lone_scale_to_a(ir, dot);
    }
    let (chains, widths, remarked) = (Chains::new(ir), LoadedWidths::default(), FxHashSet::default());
    let may_pair = !options.fit_tcgen05 || fit::all_pair(ir, capability, options)?;
    let mut said = Vec::new();
    let outcome = driver::run(
        ir,
        &mut Accelerator { may_pair, capability, options, diagnostics: &mut said, chains, widths, remarked },
    );
    diagnostics.extend(said.into_iter().filter(|said| options.warn_of_order || said.severity != Severity::Warning));
    outcome?;
    for dot in ir.root().find_all::<Dot>(ir) {
        promote::operands(ir, dot, capability, options);
    }
    Ok(())
}

struct Accelerator<'a> {
    capability: u32,
    options: Options,
    may_pair: bool,
    diagnostics: &'a mut Vec<Diagnostic>,
    chains: Chains,
    widths: LoadedWidths,
    /// A dot that stays as it is comes up again in each round.
    remarked: FxHashSet<Op>,
}

impl driver::Rules for Accelerator<'_> {
    fn rewrite(&mut self, ir: &mut Ir, op: Op) -> Result<Option<Value>, Diagnostic> {
        if let Some(dot) = op.view(ir) {
            self.dot(ir, dot)
        } else if let Some(dot) = op.view(ir) {
            self.scaled_dot(ir, dot)
        } else {
            Ok(None)
        }
    }

    fn folded(&mut self, ir: &Ir, op: Op) {
        self.widths.invalidate(ir, op);
    }
}

impl Accelerator<'_> {
    fn dot(&mut self, ir: &mut Ir, dot: Dot) -> Result<Option<Value>, Diagnostic> {
        let Some(problem) = Problem::of(ir, *dot)? else { return Ok(None) };
        if version::is_deprecated(self.capability, self.options) && !self.options.give_reasons {
            self.remark(*dot, [version::deprecation_remark(ir, *dot, self.capability)]);
            return Ok(None);
        }
        if problem.is_tiled {
            return Ok(None);
        }
        let choice = version::choose(&problem, self.capability, self.options).map_err(|why| dot.error(ir, why))?;
        if self.options.give_reasons {
            let (better, obstacles) = version::reasons(&problem, self.capability, self.options, choice);
            self.give_reasons(ir, *dot, &problem, better, obstacles);
        } else if let Some(declined) = choice.declined {
            self.remark(*dot, [declined.remark(ir, *dot, self.capability)]);
        }
        let Some(version) = choice.version else { return Ok(None) };
        let mut loaded_bits = || self.widths.of(ir, dot.a(ir)).min(self.widths.of(ir, dot.b(ir)));
        Ok(match version {
            Version::V2 => {
                let k_width = tiling::k_width(loaded_bits());
                let warps = tiling::v2_warps(&problem, self.options.split_batches, || self.chains.neighbours(ir, dot));
                Some(register_mma::mma_sync(ir, dot, &problem, warps, k_width))
            }
            Version::V3 => {
                let feeds_dot = self.chains.feeds_dot(ir, dot);
                let instruction = tiling::v3_instruction(&problem, self.options.fit_wgmma);
                Some(register_mma::wgmma(ir, dot, &problem, feeds_dot, instruction, self.diagnostics))
            }
            Version::V5 => {
                let is_taken = self.options.fit_tcgen05 || version::v5_keeps_precision(&problem, loaded_bits());
                is_taken.then(|| tcgen05::mma(ir, dot, &problem, self.may_pair, self.options))
            }
        })
    }

    fn scaled_dot(&mut self, ir: &mut Ir, dot: DotScaled) -> Result<Option<Value>, Diagnostic> {
        let Some(problem) = Problem::of(ir, *dot)? else { return Ok(None) };
        match version::scale_obstacles(ir, dot, &problem, self.capability, self.options) {
            Some(obstacles) if obstacles.is_empty() => {
                let product = tcgen05::scaled_mma(ir, dot, &problem, self.options, &mut self.widths, self.diagnostics);
                return Ok(Some(product));
            }
            Some(obstacles) if self.options.give_reasons => {
                self.give_reasons(ir, *dot, &problem, "block scaling in tcgen05.mma", obstacles);
            }
            _ => {}
        }
        match version::v2_scale_form(ir, dot, self.capability, self.options) {
            Some(Ok(_)) if Form::laid_out(ir, dot).is_some() => return Ok(None),
            Some(Ok(form)) => return Ok(Some(register_mma::scaled_mma_sync(ir, dot, &problem, form))),
            Some(Err(obstacle)) if self.options.give_reasons => {
                self.give_reasons(ir, *dot, &problem, "block scaling in mma.sync", [obstacle][..].into());
            }
            _ => {}
        }
        decompose::scaled_dot(ir, dot, &problem, self.options)
    }

    fn give_reasons(&mut self, ir: &Ir, dot: Op, problem: &Problem, better: &str, obstacles: Obstacles) {
        self.remark(dot, obstacles.into_iter().map(|obstacle| obstacle.remark(ir, dot, problem, better)));
    }

    fn remark(&mut self, dot: Op, remarks: impl IntoIterator<Item = Diagnostic>) {
        if self.remarked.insert(dot) {
            self.diagnostics.extend(remarks);
        }
    }
}

/// A scaled dot with a scale on B alone becomes its transpose, since only A can stay in registers for `wgmma`.
fn move_lone_scale_to_a(ir: &mut Ir, dot: DotScaled) {
    if dot.a_scale(ir).is_none() && dot.b_scale(ir).is_some() {
        let result = transposed_scaled_dot(ir, dot);
        ir.replace_op(*dot, &[result]);
    }
}
