//! Turning each op into PTX.
//!
//! A lowered value is a list of registers: a tensor's are in the order of its [`Layout`], a scalar has one, a buffer
//! has its address, and a token has none. Ops that only rearrange a tensor rearrange the list and emit nothing.

mod atomic;
mod atomic_loop;
mod cast;
mod cluster;
mod combine;
mod control;
mod convert_layout;
mod debug;
mod dot;
mod exponential;
mod float;
mod fused_scales;
mod global;
mod host;
mod inline_asm;
mod integer;
mod libdevice;
mod lookup;
mod loop_exit;
mod mbarrier;
mod narrow_extremes;
mod ragged;
mod rare;
mod reduce;
mod roles;
mod runs;
mod scan;
mod shape;
mod shared;
mod shuffles;
mod spill;
mod tensor_map;
mod tensor_memory;
mod tma;
mod warp_reduce;

pub use dot::left_to_dots;

use std::rc::Rc;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use warploom_dialect::budget::Budget;
use warploom_dialect::layout::{Layout, WARP_SIZE};
use warploom_dialect::ops::{self, Func, GridAxis};
use warploom_dialect::{Block, Diagnostic, Ir, Op, OpView, Opcode, Target, Traits, Type, TypeKind, Value};
use warploom_passes::analysis::axis::AxisAnalysis;
use warploom_passes::analysis::buffers::TENSOR_MAP_BYTES;
use warploom_passes::analysis::descriptors::is_on_host;
use warploom_passes::schedule::tensor_memory::is_in_tensor_memory;

use crate::ptx::{Class, Expr, Function, Inst, Reg, Regs, Special};
use crate::signature::Signature;

type Result<T = ()> = std::result::Result<T, Diagnostic>;

const MAX_VALUES: usize = 2_000_000;

pub struct Lowerer<'a> {
    ir: &'a Ir,
    f: Function,
    axis: AxisAnalysis,
    num_warps: u32,
    /// Of a kernel with roles.
    budget: Option<Budget>,
    /// The thread's number in its block, or in its role.
    thread: Reg,
    values: SecondaryMap<Value, Option<Rc<[Reg]>>>,
    layouts: FxHashMap<Type, Rc<Layout>>,
    dot_instructions: Vec<String>,
    /// The tensor descriptors that the kernel makes. Each has a place in the global scratch memory.
    descriptors: Vec<ops::MakeDescriptor>,
    made_maps: Vec<(tensor_map::MadeMap, Reg)>,
    host: host::Host,
    columns: Option<tensor_memory::Columns>,
    /// The address of each lookup's table in shared memory.
    pair_tables: FxHashMap<Op, Reg>,
    /// In a combining region with effects, where threads differ in their scalars: true in one of those that agree.
    region_leader: Option<Reg>,
    /// These two take a search of the module, which is made when they are first needed.
    allows_ragged_vectors: Option<bool>,
    owner_of_slots: Option<Op>,
}

/// What lowering a kernel gives.
pub struct Output {
    pub function: Function,
    /// The instruction that each dot became.
    pub dot_instructions: Vec<String>,
    pub global_scratch_bytes: u32,
    pub host: host::Host,
}

impl<'a> Lowerer<'a> {
    pub fn new(ir: &'a Ir, target: Target, num_warps: u32, budget: Option<Budget>) -> Self {
        let mut f = Function::new(target);
        let thread = f.intern(Expr::Special(Special::Thread));
        let launched = budget.map_or(num_warps, |budget| budget.warps);
        f.assume_zeros(thread, u64::from(!(launched.next_power_of_two() * WARP_SIZE - 1)));
        let (values, layouts) = (SecondaryMap::with_capacity(ir.value_capacity()), FxHashMap::default());
        let (axis, mut descriptors) = (AxisAnalysis::new(ir), ir.root().find_all::<ops::MakeDescriptor>(ir));
        let host = host::Host::new(ir, &descriptors);
        descriptors.retain(|&op| !is_on_host(ir, *op));
        Self {
            ir,
            f,
            axis,
            num_warps,
            budget,
            thread,
            values,
            layouts,
            dot_instructions: Vec::new(),
            descriptors,
            made_maps: Vec::new(),
            host,
            columns: None,
            pair_tables: FxHashMap::default(),
            region_leader: None,
            allows_ragged_vectors: None,
            owner_of_slots: None,
        }
    }

    /// Has the kernel join the module of `first`, whose declarations it shares.
    pub fn after(mut self, first: Option<&Function>) -> Self {
        first.into_iter().for_each(|first| self.f.share_declarations(first));
        self
    }

    pub fn kernel(mut self, kernel: Func, signature: &Signature) -> Result<Output> {
        let ir = self.ir;
        let &[body] = kernel.body_region(ir).blocks(ir) else {
            return Err(kernel.error(ir, "a kernel with branches between blocks cannot be lowered; use `scf` ops"));
        };
        self.f.origin = kernel.location(ir).loc;
        for (index, &arg) in body.args(ir).iter().enumerate() {
            self.check_type(*kernel, arg)?;
            let param = self.f.intern(Expr::Param(signature.abi[index].0.class(), index as u32));
            self.f.assume_zeros(param, (1 << signature.params[index].divisibility.trailing_zeros()) - 1);
            let value = if self.bits(arg) == 1 { self.f.any_set(param, 0xff) } else { param };
            self.define(arg, [value]);
        }
        self.acquire_tensor_memory()?;
        if self.budget.is_none() {
            self.fill_pair_tables(*kernel)?;
        }
        self.block(body)?;
        self.f.origin = body.terminator(ir).location(ir).loc;
        self.release_tensor_memory();
        self.f.emit(Inst::Return);
        self.f.await_disturbed_wgmmas();
        self.f.keep_wgmma_operands_alive();
        let global_scratch_bytes = self.descriptors.len() as u32 * TENSOR_MAP_BYTES;
        let Self { f: function, dot_instructions, host, .. } = self;
        Ok(Output { function, dot_instructions, global_scratch_bytes, host })
    }

    /// Lowers every op but the terminator, and returns that one's operands.
    fn block(&mut self, block: Block) -> Result<&'a [Value]> {
        let (ir, enclosing) = (self.ir, self.f.origin);
        for op in block.ops(ir).filter(|op| !op.has(ir, Traits::TERMINATOR)) {
            self.f.origin = op.location(ir).loc;
            op.results(ir).iter().try_for_each(|&result| self.check_type(op, result))?;
            self.check_cuts(op)?;
            self.op(op)?;
            self.afford(op, 0)?;
        }
        self.f.origin = enclosing;
        Ok(block.terminator(ir).operands(ir))
    }

    fn op(&mut self, op: Op) -> Result {
        use Opcode::*;
        let ir = self.ir;
        match op.opcode(ir) {
            For => self.for_loop(OpView::wrap(op))?,
            While => self.while_loop(OpView::wrap(op))?,
            If => self.conditional(OpView::wrap(op))?,
            Specialize => self.specialize(OpView::wrap(op))?,

            Constant => self.constant(OpView::wrap(op))?,
            Poison => self.fill(op.result(ir), 0),
            ProgramId => self.grid(op, ops::ProgramId::wrap(op).axis(ir), false),
            NumPrograms => self.grid(op, ops::NumPrograms::wrap(op).axis(ir), true),
            ResidentBlocks => self.resident_blocks(OpView::wrap(op)),
            MakeRange => self.make_range(OpView::wrap(op)),
            Splat | Unsplat => self.splat(op),
            ExpandDims | Reshape => self.reshape(op)?,
            Broadcast => self.broadcast(OpView::wrap(op)),
            Trans => self.transpose(OpView::wrap(op)),
            Join => self.join(OpView::wrap(op)),
            Split => self.split(OpView::wrap(op)),
            ConvertLayout => self.convert_layout(OpView::wrap(op))?,

            Select => self.map(op, |f, x| f.select(x[0], x[1], x[2])),
            AndI if self.receive_guard(op).is_some() => {}
            RareSelect => self.rare_select(OpView::wrap(op)),
            AddI | SubI | MulI | DivSI | DivUI | RemSI | RemUI | AndI | OrI | XorI | ShlI | ShrSI | ShrUI | MinSI
            | MinUI | MaxSI | MaxUI | MulHiUI => self.integer_binary(op)?,
            AbsI => self.integer_abs(op),
            CmpI => self.integer_compare(OpView::wrap(op)),
            AddPtr => self.add_pointer(OpView::wrap(op)),
            AddF | SubF | MulF | DivF | PreciseDivF | ApproxDivF | MinNumF | MaxNumF | MinimumF | MaximumF | NegF
            | AbsF | Fma | ClampF | Floor | Ceil | Sqrt | PreciseSqrt | Rsqrt | Exp | Exp2 | Log2 | Trunc
            | RoundEven | ApproxReciprocal | ApproxRsqrt | ApproxLog2 | ApproxSin | ApproxCos => {
                self.float_arithmetic(op)?
            }
            ScaleTwice => self.scale_twice(OpView::wrap(op))?,
            MulSub => self.multiply_and_subtract(OpView::wrap(op))?,
            CmpF => self.float_compare(OpView::wrap(op))?,
            Bitcast | ArithBitcast | IntToPtr | PtrToInt => self.map(op, |_, x| x[0]),
            ExtSI | ExtUI | TruncI | IndexCast => self.integer_cast(op),
            SIToFP | UIToFP => self.integer_to_float(op)?,
            FPToSI | FPToUI => self.float_to_integer(op)?,
            ExtF | TruncF | FpToFp => self.float_cast(op)?,
            ExternElementwise => self.call_libdevice(OpView::wrap(op))?,
            Fp4ToFp => self.decode_fp4(OpView::wrap(op))?,

            Load => self.load(OpView::wrap(op))?,
            Store => self.store(OpView::wrap(op))?,
            Prefetch => self.prefetch(OpView::wrap(op))?,
            AsyncCopy => self.async_copy(OpView::wrap(op))?,
            AsyncCommit => self.effect(op, Inst::CpAsyncCommit),
            AsyncWait => self.effect(op, Inst::CpAsyncWait { pending: ops::AsyncWait::wrap(op).pending(ir) }),
            Barrier => self.f.barrier(),
            // Without dependent launches, a kernel starts when the one before it has ended.
            LaunchDependents | GridDependencyWait if !self.f.target.has_dependent_launch() => {}
            LaunchDependents => self.effect(op, Inst::LaunchDependents),
            GridDependencyWait => self.effect(op, Inst::WaitForPrerequisites),
            ClusterBarrier => self.cluster_barrier(),
            RoleBarrier => self.role_barrier(op),
            TakeTurn => self.take_turn(OpView::wrap(op)),
            PassTurn => self.pass_turn(OpView::wrap(op)),
            CopiesArrive => self.copies_arrive(OpView::wrap(op))?,
            FenceAsyncGlobal if !self.f.target.has_tma() => return Err(self.unsupported(op, "")),
            FenceAsyncGlobal => self.effect(op, Inst::FenceProxyAsyncGlobal),
            FenceAsyncShared => self.effect(op, Inst::FenceProxyAsync),
            LocalAlloc => self.local_alloc(OpView::wrap(op))?,
            LocalDealloc => {}
            LocalLoad => self.local_load(OpView::wrap(op))?,
            LocalStore => self.local_store(op, op.operand(ir, 0), op.operand(ir, 1))?,
            Spill => self.spill(OpView::wrap(op))?,
            Reload => self.reload(OpView::wrap(op))?,
            MemDescIndex if is_in_tensor_memory(ir, op.result(ir)) => self.tmem_slot(OpView::wrap(op))?,
            MemDescIndex => self.slot(OpView::wrap(op))?,
            MemDescTrans => self.map(op, |_, x| x[0]),

            InitBarrier => self.init_barrier(OpView::wrap(op))?,
            InvalBarrier => self.inval_barrier(OpView::wrap(op))?,
            BarrierExpect => self.barrier_expect(OpView::wrap(op))?,
            Release => self.release(OpView::wrap(op))?,
            WaitBarrier => self.wait_barrier(OpView::wrap(op))?,
            MakeDescriptor if is_on_host(ir, op) => self.receive_descriptor(OpView::wrap(op))?,
            MakeDescriptor => self.make_descriptor(OpView::wrap(op))?,
            TmaLoad => self.tma_load(OpView::wrap(op))?,
            TmaStore => self.tma_store(OpView::wrap(op))?,
            LoadRuns => self.load_runs(OpView::wrap(op))?,
            StoreRuns => self.store_runs(OpView::wrap(op))?,
            TmaStoreWait => self.tma_store_wait(OpView::wrap(op))?,

            AtomicRmw => self.atomic_rmw(OpView::wrap(op))?,
            AtomicLoad => self.atomic_load(OpView::wrap(op))?,
            AtomicStore => self.atomic_store(OpView::wrap(op))?,
            AtomicPoll => self.atomic_poll(OpView::wrap(op))?,
            AtomicCas => self.atomic_cas(OpView::wrap(op))?,
            Reduce => self.reduce(OpView::wrap(op))?,
            Scan => self.scan(OpView::wrap(op))?,
            Gather => self.gather(OpView::wrap(op))?,
            GatherShared => self.gather_shared(OpView::wrap(op))?,
            Lookup => self.lookup(OpView::wrap(op)),
            Histogram => self.histogram(OpView::wrap(op))?,

            Print => self.print(OpView::wrap(op))?,
            Assert => self.assert(OpView::wrap(op)),
            InlineAsm => self.inline_asm(OpView::wrap(op))?,
            Assume => {}

            Dot => self.dot(OpView::wrap(op))?,
            DotScaled => self.scaled_dot(OpView::wrap(op))?,
            WarpGroupDot => self.warp_group_dot(OpView::wrap(op))?,
            WarpGroupDotWait => self.warp_group_dot_wait(OpView::wrap(op)),
            TmemAlloc => self.tmem_alloc(OpView::wrap(op))?,
            TmemLoad => self.tmem_load(OpView::wrap(op))?,
            TmemStore => self.tmem_store(OpView::wrap(op))?,
            TcGen5Mma | TcGen5MmaScaled => self.tcgen05_dot(op)?,
            _ => return Err(self.unsupported(op, "")),
        }
        Ok(())
    }

    /// Refuses a kernel that, with `more` instructions, is far past what an assembler gets through.
    fn afford(&self, op: Op, more: usize) -> Result {
        if self.f.size() + more <= MAX_VALUES {
            return Ok(());
        }
        let message = format!("the kernel grows past {MAX_VALUES} values in each thread here");
        Err(op.error(self.ir, message + "; use smaller tiles or more warps"))
    }

    /// The refusal of `op`, with `detail` following its name.
    fn unsupported(&self, op: Op, detail: &str) -> Diagnostic {
        let (name, target) = (op.name(self.ir), self.f.target);
        op.error(self.ir, format!("unsupported op: '{name}'{detail} cannot be lowered to PTX for {target}"))
            .note("docs/lowering.md lists what is lowered; `warploom run --device interp` runs any kernel on the CPU")
    }

    /// The refusal of `op` because of the element type of `value`.
    fn unsupported_type(&self, op: Op, value: Value) -> Diagnostic {
        self.unsupported(op, &format!(" on {}", value.element(self.ir).display(self.ir)))
    }

    fn check_type(&self, op: Op, value: Value) -> Result {
        match *value.element(self.ir).kind(self.ir) {
            TypeKind::Int { bits: 1 | 8 | 16 | 32 | 64, .. } | TypeKind::Index => Ok(()),
            TypeKind::Float(_) | TypeKind::AsyncToken => Ok(()),
            TypeKind::TensorDesc(_) if self.f.target.has_tma() => Ok(()),
            TypeKind::Pointer { pointee, address_space: 1 } if !pointee.is_tensor(self.ir) => Ok(()),
            _ => Err(self.unsupported_type(op, value)),
        }
    }

    fn regs(&self, value: Value) -> Rc<[Reg]> {
        self.values[value].clone().expect("a value is lowered before its uses")
    }

    fn scalar(&self, value: Value) -> Reg {
        self.regs(value)[0]
    }

    fn define(&mut self, value: Value, regs: impl Into<Rc<[Reg]>>) {
        self.values[value] = Some(regs.into());
    }

    fn bits(&self, value: Value) -> u32 {
        value.ty(self.ir).element_bits(self.ir)
    }

    /// A scalar is one element of which every thread has a copy.
    fn layout(&mut self, value: Value) -> Rc<Layout> {
        let (ir, num_warps) = (self.ir, self.num_warps);
        let of_tensor = || value.ty(ir).layout(ir).map(|layout| layout.on_fewer_warps(num_warps));
        let make = || Rc::new(of_tensor().unwrap_or_else(|| Layout::scalar(num_warps, ir.num_ctas())));
        self.layouts.entry(value.ty(ir)).or_insert_with(make).clone()
    }

    /// Defines the result of an elementwise op by its value at each position. A scalar operand is at all of them.
    fn map(&mut self, op: Op, mut element: impl FnMut(&mut Function, &[Reg]) -> Reg) {
        let operands: SmallVec<[Rc<[Reg]>; 3]> =
            op.operands(self.ir).iter().map(|&operand| self.regs(operand)).collect();
        let count = operands.iter().map(|regs| regs.len()).max().unwrap_or(1);
        let mut previous: Option<(Regs, Reg)> = None;
        let results = (0..count).map(|index| {
            let inputs: Regs = operands.iter().map(|regs| regs[index.min(regs.len() - 1)]).collect();
            match &previous {
                Some((same, result)) if *same == inputs => *result,
                _ => {
                    let result = element(&mut self.f, &inputs);
                    previous.insert((inputs, result)).1
                }
            }
        });
        let results: Rc<[Reg]> = results.collect();
        self.define(op.result(self.ir), results);
    }

    /// An op that is one instruction, and whose results are tokens.
    fn effect(&mut self, op: Op, inst: Inst) {
        self.f.emit(inst);
        op.results(self.ir).iter().for_each(|&token| self.define(token, []));
    }

    fn grid(&mut self, op: Op, axis: GridAxis, size: bool) {
        let reg = self.grid_register(axis as usize, size);
        self.define(op.result(self.ir), [reg]);
    }

    fn grid_register(&mut self, axis: usize, size: bool) -> Reg {
        use Special::*;
        // A program is a cluster, whose thread blocks lie along x.
        let (x, size_x) = if self.ir.num_ctas() > 1 { (ClusterX, ClustersX) } else { (BlockX, BlocksX) };
        let specials = if size { [size_x, BlocksY, BlocksZ] } else { [x, BlockY, BlockZ] };
        self.f.intern(Expr::Special(specials[axis]))
    }

    /// True in one thread of each set in a thread block that holds the same elements.
    fn is_first_copy(&mut self, layout: &Layout) -> Reg {
        self.f.none_set(self.thread, layout.copy_bits().into())
    }

    /// The registers of `value` with narrow elements packed into words, as loops and tensor cores hold them.
    fn packed(&mut self, value: Value) -> Regs {
        self.f.pack_elements(&self.regs(value), self.bits(value))
    }

    /// Undoes [`Self::packed`].
    fn define_packed(&mut self, value: Value, packed: &[Reg]) {
        let count = if packed.is_empty() { 0 } else { self.layout(value).registers() };
        let elements = self.f.unpack_elements(packed, self.bits(value), count);
        self.define(value, &elements[..]);
    }

    fn class(&self, value: Value) -> Class {
        Class::holding(self.bits(value))
    }
}
