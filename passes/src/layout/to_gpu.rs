//! `convert-triton-to-tritongpu`: records the launch on the module, and gives every tensor a layout.
//!
//! Between ops every tensor has the plain blocked layout of its shape. An op that demands another gets conversions
//! around it. Choosing good layouts is left to later passes.

use rustc_hash::FxHashMap;
use warploom_dialect::layout::{Blocked, CtaLayout, DotOperand, Encoding, EncodingKind, Layout, WARP_SIZE};
use warploom_dialect::ops::{Constant, Dot, ExpandDims, Fp4ToFp, Func, Reduce, Reshape, Trans};
use warploom_dialect::{
    AttrKind, Builder, Diagnostic, Dims, Ir, Op, OpView, Opcode, Resource, Severity, Type, TypeKind, Value, Values,
};

use crate::analysis::values::{defined_values, find_value};
use crate::legalize::pack_programs::Packing;

/// A thread block has at most 1,024 threads.
const MAX_WARPS: u32 = 32;
const MAX_CTAS: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    /// Compute capability times ten.
    pub capability: u32,
    pub num_warps: u32,
    pub threads_per_warp: u32,
    pub num_ctas: u32,
}

impl Options {
    pub fn validate(&self) -> Result<(), Diagnostic> {
        let Self { num_warps, threads_per_warp, num_ctas, .. } = *self;
        let check_count = |name: &str, count: u32, most: u32| {
            let message = || format!("{name} must be a power of two from 1 to {most}, not {count}");
            let is_valid = count.is_power_of_two() && count <= most;
            if is_valid { Ok(()) } else { Err(Diagnostic::new(Severity::Error, message())) }
        };
        let threads = |warps: u32| u64::from(warps) * u64::from(WARP_SIZE);
        check_count("num-warps", num_warps, MAX_WARPS).map_err(|error| {
            let is_too_many = num_warps > MAX_WARPS;
            if is_too_many { error.out_of(Resource::Threads, threads(num_warps), threads(MAX_WARPS)) } else { error }
        })?;
        check_count("num-ctas", num_ctas, MAX_CTAS)?;
        if threads_per_warp != WARP_SIZE {
            let message =
                format!("threads-per-warp must be {WARP_SIZE}, as on every NVIDIA GPU, not {threads_per_warp}");
            return Err(Diagnostic::new(Severity::Error, message));
        }
        Ok(())
    }
}

pub fn run(ir: &mut Ir, options: &Options) -> Result<(), Diagnostic> {
    options.validate()?;
    if let Some(op) = find_value(ir, |ir, ty| ty.pointee(ir).unwrap_or(ty).encoding(ir).is_some()) {
        let message = "a value here has a layout already; `convert-triton-to-tritongpu` takes TTIR, which has none";
        return Err(op.error(ir, message));
    }
    set_target(ir, options.capability);
    ir.set_attr(ir.root(), Ir::NUM_WARPS, options.num_warps);
    ir.set_attr(ir.root(), Ir::NUM_CTAS, options.num_ctas);
    ir.set_attr(ir.root(), Ir::THREADS_PER_WARP, options.threads_per_warp);

    let ops = ir.root().descendants(ir);
    let mut converter = Converter { ir, options, plain_types: FxHashMap::default() };
    ops.iter().for_each(|&op| converter.give_plain_layouts(op));
    ops.iter().for_each(|&op| converter.meet_demands(op));
    Ok(())
}

pub(crate) fn set_target(ir: &mut Ir, capability: u32) {
    let name = ir.symbol(&format!("cuda:{capability}"));
    ir.set_attr(ir.root(), Ir::TARGET, name);
}

/// Gives `op` one operand in `encoding`, converted just before it.
pub(crate) fn convert_operand(ir: &mut Ir, op: Op, index: usize, encoding: Encoding) {
    let operand = op.operand(ir, index);
    let converted = Builder::before(ir, op).in_encoding(operand, encoding);
    ir.set_operand(op, index, converted);
}

/// Makes `op` give its tensors in `encoding`, and converts them back for their users.
pub(crate) fn convert_results(ir: &mut Ir, op: Op, encoding: Encoding) {
    for result in Values::from(op.results(ir)).into_iter().rev() {
        let old = result.ty(ir);
        let new = old.with_encoding(ir, encoding);
        ir.set_type(result, new);
        if new != old && !result.uses(ir).is_empty() {
            let restored = Builder::after(ir, op).simple(Opcode::ConvertLayout, old, &[result]);
            ir.replace_uses_if(result, restored, |ir, slot| Some(slot.op) != restored.op(ir));
        }
    }
}

/// Thread blocks cut the slowest dimensions, and any that are left over hold copies.
pub(crate) fn spread_ctas(shape: &[u32], mut num_ctas: u32) -> CtaLayout {
    let mut cta = CtaLayout::single(shape.len());
    for (split, &size) in cta.split.iter_mut().zip(shape) {
        *split = size.clamp(1, num_ctas);
        num_ctas /= *split;
    }
    cta.ctas_per_cga.clone_from(&cta.split);
    if let Some(last) = cta.ctas_per_cga.last_mut() {
        *last *= num_ctas;
    }
    cta
}

/// In a packed kernel, warps take whole programs as far as they can. What a program exchanges then stays within a warp.
pub(crate) fn give_programs_to_warps(ir: &Ir, shape: &[u32], mut blocked: Blocked) -> Blocked {
    if shape.len() < 2 || Packing::of(ir).is_none() {
        return blocked;
    }
    let most_warps = shape[0] / (blocked.size_per_thread[0] * blocked.threads_per_warp[0]);
    let (across_programs, within_program) = blocked.warps_per_cta.split_at_mut(1);
    for warps in within_program {
        let moved = (most_warps / across_programs[0]).clamp(1, *warps);
        *warps /= moved;
        across_programs[0] *= moved;
    }
    blocked
}

struct Converter<'a> {
    ir: &'a mut Ir,
    options: &'a Options,
    plain_types: FxHashMap<Type, Type>,
}

impl Converter<'_> {
    fn give_plain_layouts(&mut self, op: Op) {
        for value in defined_values(self.ir, op).collect::<Values>() {
            let ty = self.plain_type(value.ty(self.ir));
            self.ir.set_type(value, ty);
        }
        if let Some(func) = op.view::<Func>(self.ir) {
            let signature = self.plain_type(func.signature(self.ir));
            self.ir.set_attr(op, "function_type", signature);
        } else if let Some(constant) = op.view::<Constant>(self.ir)
            && let AttrKind::Dense { elements, .. } = constant.value(self.ir).kind(self.ir)
        {
            let dense = AttrKind::Dense { elements: elements.clone(), ty: op.result(self.ir).ty(self.ir) };
            let value = self.ir.intern_attr(dense);
            self.ir.set_attr(op, "value", value);
        }
    }

    /// The block of a tensor descriptor is left alone: its layout would be one in shared memory.
    fn plain_type(&mut self, ty: Type) -> Type {
        if let Some(&known) = self.plain_types.get(&ty) {
            return known;
        }
        let plain = match ty.kind(self.ir).clone() {
            TypeKind::Tensor(tensor) => {
                let encoding = self.intern(self.plain(&tensor.shape));
                ty.with_encoding(self.ir, encoding)
            }
            TypeKind::Pointer { pointee, address_space } => {
                let pointee = self.plain_type(pointee);
                self.ir.intern_type(TypeKind::Pointer { pointee, address_space })
            }
            TypeKind::Function { mut inputs, mut results } => {
                inputs.iter_mut().chain(&mut results).for_each(|ty| *ty = self.plain_type(*ty));
                self.ir.intern_type(TypeKind::Function { inputs, results })
            }
            _ => ty,
        };
        self.plain_types.insert(ty, plain);
        plain
    }

    fn meet_demands(&mut self, op: Op) {
        let ir = &*self.ir;
        let (Some(&src), Some(&out)) = (op.operands(ir).first(), op.results(ir).first()) else { return };
        let (Some(src_encoding), Some(out_encoding)) = (src.encoding(ir), out.encoding(ir)) else { return };
        let demanded_of_results = match op.opcode(ir) {
            Opcode::Dot => return self.lay_out_dot(Dot::wrap(op)),
            Opcode::Broadcast => return convert_operand(self.ir, op, 0, out_encoding),
            Opcode::ExpandDims => {
                let slice = EncodingKind::Slice { dim: ExpandDims::wrap(op).axis(ir), parent: out_encoding };
                let slice = self.ir.intern_encoding(slice);
                return convert_operand(self.ir, op, 0, slice);
            }
            Opcode::Split => {
                let pairs = self.intern(self.plain(out.shape(ir)).joined());
                return convert_operand(self.ir, op, 0, pairs);
            }
            Opcode::Reduce => EncodingKind::Slice { dim: Reduce::wrap(op).axis(ir), parent: src_encoding },
            Opcode::Join => EncodingKind::Blocked(self.plain(src.shape(ir)).joined()),
            Opcode::Trans => EncodingKind::Blocked(transposed(&self.plain(src.shape(ir)), &Trans::wrap(op).order(ir))),
            Opcode::Cat => EncodingKind::Blocked(self.concatenated(op)),
            Opcode::Reshape if !Reshape::wrap(op).allow_reorder(ir).0 => {
                match layout(ir, src).reshaped(out.shape(ir)) {
                    kept if kept == layout(ir, out) => return,
                    kept => EncodingKind::Linear(kept),
                }
            }
            Opcode::Fp4ToFp => EncodingKind::Linear(layout(ir, src).interleaved(Fp4ToFp::wrap(op).axis(ir) as usize)),
            _ => return,
        };
        let encoding = self.ir.intern_encoding(demanded_of_results);
        convert_results(self.ir, op, encoding);
    }

    /// Square tiles let a thread that multiplies by FMA use each operand element several times.
    fn lay_out_dot(&mut self, dot: Dot) {
        let shape = dot.out(self.ir).shape(self.ir);
        let side = match shape.iter().product::<u32>() / (self.options.num_warps * WARP_SIZE) {
            16.. => 4,
            4.. => 2,
            _ => 1,
        };
        let batch_dims = shape.len() - 2;
        let tile = shape.iter().enumerate().map(|(dim, &size)| if dim < batch_dims { 1 } else { side.min(size) });
        let parent = self.intern(self.tiled(shape, tile.collect()));
        for index in 0..2 {
            let operand = self.ir.intern_encoding(EncodingKind::DotOperand(DotOperand { index, parent, k_width: 0 }));
            convert_operand(self.ir, *dot, index as usize, operand);
        }
        convert_operand(self.ir, *dot, 2, parent);
        convert_results(self.ir, *dot, parent);
    }

    /// Each thread keeps the elements that it has of both operands, so it needs the registers of both.
    fn concatenated(&self, cat: Op) -> Blocked {
        let registers = |value: Value| layout(self.ir, value).registers();
        let needed = cat.operands(self.ir).iter().map(|&operand| registers(operand)).sum::<usize>().next_power_of_two();
        let mut blocked = self.plain(cat.result(self.ir).shape(self.ir));
        if let Some(last) = blocked.size_per_thread.last_mut() {
            *last = (needed / registers(cat.result(self.ir))).max(1) as u32;
        }
        blocked
    }

    fn plain(&self, shape: &[u32]) -> Blocked {
        self.tiled(shape, Dims::from_elem(1, shape.len()))
    }

    /// A row-major layout.
    fn tiled(&self, shape: &[u32], size_per_thread: Dims) -> Blocked {
        let tiles: Dims = shape.iter().zip(&size_per_thread).map(|(size, per_thread)| size / per_thread).collect();
        let cta = spread_ctas(&tiles, self.options.num_ctas);
        let blocked = Blocked::covering(shape, size_per_thread, cta.order.clone(), self.options.num_warps, cta);
        give_programs_to_warps(self.ir, shape, blocked)
    }

    fn intern(&mut self, blocked: Blocked) -> Encoding {
        self.ir.intern_encoding(EncodingKind::Blocked(blocked))
    }
}

fn layout(ir: &Ir, tensor: Value) -> Layout {
    tensor.ty(ir).layout(ir).expect("every tensor has been given a layout")
}

/// The layout in which a transposition moves nothing.
fn transposed(blocked: &Blocked, permutation: &[u32]) -> Blocked {
    let permute = |counts: &Dims| permutation.iter().map(|&dim| counts[dim as usize]).collect();
    let new_place = |old: &u32| permutation.iter().take_while(|&dim| dim != old).count() as u32;
    let rename = |order: &Dims| order.iter().map(new_place).collect();
    let mut cta = blocked.cta.clone();
    // One thread block has no order, and keeps the default so that the text leaves it out.
    if cta != CtaLayout::single(cta.rank()) {
        cta = CtaLayout {
            ctas_per_cga: permute(&cta.ctas_per_cga),
            split: permute(&cta.split),
            order: rename(&cta.order),
        };
    }
    Blocked {
        size_per_thread: permute(&blocked.size_per_thread),
        threads_per_warp: permute(&blocked.threads_per_warp),
        warps_per_cta: permute(&blocked.warps_per_cta),
        order: rename(&blocked.order),
        cta,
    }
}
