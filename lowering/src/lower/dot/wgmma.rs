//! Dots by `wgmma`, which four warps issue together and which runs on while they do other work.
//!
//! The assembler serialises `wgmma`s if anything else touches their accumulators between the fence and the wait. So
//! accumulators are updated in place, and all operands are computed before the fence.

use rustc_hash::FxHashMap;
use warploom_dialect::layout::{Bases, WARP_SIZE};
use warploom_dialect::ops::{WarpGroupDot, WarpGroupDotWait};
use warploom_dialect::{Ir, Value};
use warploom_passes::analysis::origin::Origin;
use warploom_passes::analysis::used_columns;

use super::descriptor::K_BYTES;
use super::{fragment_registers, operand_origin};
use crate::lower::{Lowerer, Result};
use crate::ptx::{BinaryOp, Expr, Inst, MmaTypes, Reg, Regs, Ty, Wgmma, WgmmaA};

const GROUP_THREADS: u32 = 4 * WARP_SIZE;
const M: u32 = 64;
/// The fragments of a decoded A in one group of instructions. Two groups hold registers at a time.
const PART_FRAGMENTS: usize = 4;

/// The accumulator of one instruction, and its operands at each step along K.
struct Tile {
    origin: u32,
    operands: Vec<(WgmmaA, Reg)>,
}

/// A dot cut into instructions.
struct Tiling {
    types: MmaTypes,
    b_transposed: bool,
    /// The columns of one accumulator, of which the instruction may compute only the first.
    columns: u32,
    /// The register bases within one instruction's accumulator.
    steps: Bases,
    tiles: Vec<Tile>,
}

/// Whether the first wait for the result of `dot` leaves it running: it leaves more than the dots that started since.
fn outlives_its_iteration(ir: &Ir, dot: WarpGroupDot) -> bool {
    let next = |dot: &WarpGroupDot| dot.out(ir).users(ir).find_map(|user| user.view(ir));
    let leaves_running = |dot: WarpGroupDot, wait: WarpGroupDotWait| {
        let since = std::iter::successors(dot.next(ir), |op| op.next(ir)).take_while(|&op| op != *wait);
        wait.pending(ir) as usize > since.filter(|op| op.view::<WarpGroupDot>(ir).is_some()).count()
    };
    let waits = |dot: WarpGroupDot| dot.out(ir).users(ir).filter_map(|user| user.view(ir));
    std::iter::successors(Some(dot), next).any(|dot| waits(dot).any(|wait| leaves_running(dot, wait)))
}

impl Lowerer<'_> {
    pub(in crate::lower) fn warp_group_dot(&mut self, op: WarpGroupDot) -> Result {
        let ir = self.ir;
        let tiling = self.tiling(op)?;
        self.dot_instructions.push(tiling.types.wgmma_name());
        let (acc, out) = (op.acc(ir), op.out(ir));
        let (layout, bits, mut regs) = (self.layout(out), self.bits(out), self.regs(acc).to_vec());
        let initial = self.accumulator_fragments(&tiling, acc);
        let use_acc = match op.use_acc(ir) {
            Some(flag) => self.scalar(flag),
            None => self.f.boolean(acc.constant_bits(ir) != Some(0)),
        };

        // Tensor cores keep only some 14 bits of an fp8 sum. The op bounds how many products are added that way.
        let depth = tiling.tiles[0].operands.len();
        let is_lossy = matches!(tiling.types.a, Ty::E4M3 | Ty::E5M2) && tiling.types.acc == Ty::F32;
        let imprecise_steps = (op.max_imprecise_acc(ir) / tiling.types.k).max(1) as usize;
        let sums = if is_lossy && imprecise_steps <= depth {
            self.in_partial_sums(&tiling, initial, use_acc, imprecise_steps)
        } else {
            let sums = self.writable_sums(op, &tiling, initial, use_acc);
            let is_in_registers = op.a(ir).ty(ir).is_tensor(ir);
            let in_parts = is_in_registers && self.is_decoded_here(op, &tiling);
            match in_parts {
                true => self.issue_while_decoding(&tiling, &sums, use_acc, outlives_its_iteration(ir, op)),
                false => self.issue(&tiling, &sums, use_acc, 0..depth),
            }
            // The next iteration would write A's registers under the running dot.
            if !op.is_async(ir) || is_in_registers && !in_parts && outlives_its_iteration(ir, op) {
                self.f.emit(Inst::WgmmaWait { pending: 0 });
            }
            sums
        };

        for (tile, sum) in tiling.tiles.iter().zip(sums) {
            let current: Regs = sum.iter().map(|&reg| self.f.current(reg)).collect();
            let elements = self.f.unpack_elements(&current, bits, 1 << tiling.steps.len());
            fragment_registers(&layout, tile.origin, &tiling.steps).zip(elements).for_each(|(at, reg)| regs[at] = reg);
        }
        self.define(out, regs);
        Ok(())
    }

    /// The registers of `value`, which is laid out like the accumulator, for each tile.
    fn accumulator_fragments(&mut self, tiling: &Tiling, value: Value) -> Vec<Regs> {
        let (regs, layout, bits) = (self.regs(value), self.layout(value), self.bits(value));
        tiling.tiles.iter().map(|tile| self.fragment(&regs, &layout, bits, tile.origin, &tiling.steps)).collect()
    }

    /// Variables that the dot may write, and that hold the `initial` sums unless it ignores those.
    fn writable_sums(&mut self, op: WarpGroupDot, tiling: &Tiling, initial: Vec<Regs>, use_acc: Reg) -> Vec<Regs> {
        if let Some(owned) = self.updated_accumulator(*op, op.acc(self.ir)) {
            let sums = self.accumulator_fragments(tiling, owned);
            let [targets, sources] = [&sums, &initial].map(|tiles| tiles.iter().flatten().copied().collect::<Regs>());
            self.f.assign(&targets, &sources);
            return sums;
        }
        let is_ignored = self.f.as_const(use_acc) == Some(0);
        let mut fresh = |&reg: &Reg| if is_ignored { self.f.variable(self.f.class(reg)) } else { self.f.copy(reg) };
        initial.iter().map(|regs| regs.iter().map(&mut fresh).collect()).collect()
    }

    /// Results are new values, so that nothing computed from them can be placed before the wait. An input that is no
    /// dot's result is computed before it.
    pub(in crate::lower) fn warp_group_dot_wait(&mut self, op: WarpGroupDotWait) {
        let ir = self.ir;
        for &input in op.inputs(ir).iter().filter(|input| input.ty(ir).is_tensor(ir)) {
            self.packed(input).into_iter().for_each(|reg| self.f.place(reg));
        }
        self.f.emit(Inst::WgmmaWait { pending: op.pending(ir) });
        for (&input, &out) in op.inputs(ir).iter().zip(op.outs(ir)) {
            if input.ty(ir).is_tensor(ir) {
                let current: Regs = self.packed(input).into_iter().map(|reg| self.f.current(reg)).collect();
                self.define_packed(out, &current);
            } else {
                self.define(out, self.regs(input));
            }
        }
    }

    /// Issues the instructions of `k_steps` for every tile, as one group.
    fn issue(&mut self, tiling: &Tiling, sums: &[Regs], use_acc: Reg, k_steps: std::ops::Range<usize>) {
        let (&Tiling { types, b_transposed, .. }, always) = (tiling, self.f.boolean(true));
        let mut group = Vec::new();
        for (tile, sum) in tiling.tiles.iter().zip(sums) {
            let sum = &sum[..sum.len() * types.n as usize / tiling.columns as usize];
            for (step, (a, b)) in tile.operands[k_steps.clone()].iter().cloned().enumerate() {
                let use_acc = if step == 0 { use_acc } else { always };
                group.push(Inst::Wgmma(Box::new(Wgmma { types, acc: sum.to_vec(), a, b, b_transposed, use_acc })));
            }
        }
        group.iter().for_each(|inst| self.f.place_inputs(inst));
        self.f.emit(Inst::WgmmaFence);
        group.into_iter().for_each(|inst| self.f.emit(inst));
        self.f.emit(Inst::WgmmaCommit);
    }

    /// Issues K in parts, so that each part of A is decoded while the one before it is multiplied. The first
    /// overlaps with the last of the previous iteration, if that `runs_on`.
    ///
    /// A part's registers are then written only once all groups but the latest are done, its own last one among them.
    fn issue_while_decoding(&mut self, tiling: &Tiling, sums: &[Regs], mut use_acc: Reg, runs_on: bool) {
        let depth = tiling.tiles[0].operands.len();
        // Where nothing hides the first part's decoding, parts are half as long and twice as many run.
        let halves = u32::from(!runs_on && tiling.types.n >= M);
        let steps = 1 << ((PART_FRAGMENTS >> halves) / tiling.tiles.len()).min(depth / 2).max(1).ilog2();
        for first in (0..depth).step_by(steps) {
            self.f.emit(Inst::WgmmaWait { pending: u32::from(depth > 1) << halves });
            self.issue(tiling, sums, use_acc, first..first + steps);
            use_acc = self.f.boolean(true);
        }
    }

    /// Whether A is decoded, and each of its registers has yet to be computed, for one step along K alone.
    ///
    /// Only then is it written after the wait that frees it. A copy of an earlier value does not do: the assembler
    /// drops the copy, and with it the protection of the running dot's registers.
    fn is_decoded_here(&self, op: WarpGroupDot, tiling: &Tiling) -> bool {
        let mut steps = FxHashMap::default();
        let mut is_new = |(step, (a, _)): (usize, &(WgmmaA, Reg))| {
            matches!(a, WgmmaA::Registers(regs)
                if regs.iter().all(|&reg| self.f.is_floating(reg) && *steps.entry(reg).or_insert(step) == step))
        };
        tiling.tiles.iter().all(|tile| tile.operands.iter().enumerate().all(&mut is_new))
            && Origin::of(self.ir, *op, op.a(self.ir)) == Origin::Decoded
    }

    /// Adds up K in runs of `steps` instructions, each from zero, and sums the runs in f32.
    fn in_partial_sums(&mut self, tiling: &Tiling, initial: Vec<Regs>, use_acc: Reg, steps: usize) -> Vec<Regs> {
        let (never, zero, depth) = (self.f.boolean(false), self.f.word(0), tiling.tiles[0].operands.len());
        let mut sums: Vec<Regs> = Vec::new();
        for first in (0..depth).step_by(steps) {
            let mut variables = |regs: &Regs| regs.iter().map(|_| self.f.variable(Ty::F32.class())).collect::<Regs>();
            let partial: Vec<Regs> = initial.iter().map(&mut variables).collect();
            self.issue(tiling, &partial, never, first..depth.min(first + steps));
            self.f.emit(Inst::WgmmaWait { pending: 0 });
            let mut add = |(&before, &part): (&Reg, &Reg)| {
                let before = if first == 0 { self.f.select(use_acc, before, zero) } else { before };
                let sum = self.f.binary(BinaryOp::Add, Ty::F32, before, part);
                self.f.copy(sum)
            };
            let so_far = if first == 0 { &initial } else { &sums };
            sums =
                so_far.iter().zip(&partial).map(|(sum, part)| sum.iter().zip(part).map(&mut add).collect()).collect();
        }
        sums
    }

    fn tiling(&mut self, op: WarpGroupDot) -> Result<Tiling> {
        let ir = self.ir;
        let (a, out) = (op.a(ir), op.out(ir));
        let [acc, a_type, b_type] = self.tensor_core_types(*op)?;
        let (layout, bits) = (self.layout(out), self.bits(a));
        let mma = out.encoding(ir).and_then(|encoding| encoding.as_mma(ir)).filter(|mma| mma.version_major == 3);
        let (n, k) = (mma.map_or(0, |mma| mma.instr_shape[1]), K_BYTES * 8 / bits);
        let space = &layout.space;
        let fits = space.rank() == 2
            && (8..=space.shape()[1].min(256)).contains(&n)
            && a.shape(ir)[1] >= k
            && space.shape()[0] >= M
            && layout.warp.starts_with(&[space.along(0, 16), space.along(0, 32)]);
        if !fits || acc == Ty::F64 || !self.f.target.has_wgmma() {
            return Err(self.unsupported(*op, " in this shape and layout"));
        }

        let group = self.f.shift(self.thread, -(GROUP_THREADS.ilog2() as i32));
        let group = if layout.warp.len() > 2 { self.f.intern(Expr::Uniform(group)) } else { group };
        let group_steps = |dim| layout.warp[2..].iter().map(|&basis| space.coordinate(basis, dim)).collect::<Bases>();
        let shared_b = self.shared_operand(*op, op.b(ir), (0, n), (group, &group_steps(1)))?;
        let shared_a = match a.encoding(ir).and_then(|encoding| encoding.as_dot_operand(ir)) {
            None => Some(self.shared_operand(*op, a, (1, M), (group, &group_steps(0)))?),
            Some(operand) if operand.k_width * bits == 32 && Some(operand.parent) == out.encoding(ir) => None,
            Some(_) => return Err(self.unsupported(*op, " with A in registers that are not the instruction's")),
        };

        let steps: Bases = layout.register[..(n / 2).ilog2() as usize].into();
        let mut tiles = Vec::new();
        for origin in layout.groups(&steps).map(|group| layout.element(group[0])) {
            let at_k = |first: u32| {
                let a = match &shared_a {
                    Some(shared) => WgmmaA::Shared {
                        descriptor: shared.descriptor(&mut self.f, space.coordinate(origin, 0), first),
                        transposed: shared.transposed,
                    },
                    None => {
                        let held = self.layout(a);
                        let at = operand_origin(&layout, &held, 1, origin) | held.space.along(1, first);
                        let in_fragment = &held.register[..(128 / bits).ilog2() as usize];
                        WgmmaA::Registers(self.fragment(&self.regs(a), &held, bits, at, in_fragment))
                    }
                };
                (a, shared_b.descriptor(&mut self.f, space.coordinate(origin, 1), first))
            };
            tiles.push(Tile { origin, operands: (0..a.shape(ir)[1]).step_by(k as usize).map(at_k).collect() });
        }
        let types = MmaTypes { m: M, n: used_columns::of(ir, op).unwrap_or(n), k, acc, a: a_type, b: b_type };
        Ok(Tiling { types, columns: n, b_transposed: shared_b.transposed, steps, tiles })
    }
}
