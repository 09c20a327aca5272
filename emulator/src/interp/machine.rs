//! The state of a running program, and the step from one op to its meaning.

use std::io::Write;

use cranelift_entity::SecondaryMap;
use smallvec::smallvec;
use warploom_dialect::ops::{self, Func};
use warploom_dialect::{AttrKind, Diagnostic, Ir, Op, OpView, Opcode, Severity, Traits, TypeKind, Value};

use super::Result;
use super::datum::{Data, Datum, Elements, element_count};
use super::global::GlobalMemory;
use super::integer::Int;
use super::local::InFlight;
use super::mbarrier::Mbarriers;

/// The steps that an op takes, apart from those for its elements.
const OP_STEPS: u64 = 64;

pub struct Machine<'a> {
    pub ir: &'a Ir,
    pub global: GlobalMemory<'a>,
    pub output: &'a mut dyn Write,
    pub program: [u32; 3],
    /// The work and the warps of the role that is running.
    pub in_flight: InFlight,
    pub warps: u32,
    pub mbarriers: Mbarriers,
    /// The functions that have been entered and not left.
    pub calls: Vec<Func>,
    /// How many calls and combiners have been entered and not left.
    pub depth: usize,
    values: SecondaryMap<Value, Datum>,
    grid: [u32; 3],
    pub steps: u64,
    step_limit: u64,
}

impl<'a> Machine<'a> {
    pub fn new(
        ir: &'a Ir,
        global: GlobalMemory<'a>,
        grid: [u32; 3],
        step_limit: u64,
        output: &'a mut dyn Write,
    ) -> Self {
        let (values, in_flight) = (SecondaryMap::new(), InFlight::default());
        Self {
            ir,
            global,
            output,
            program: [0; 3],
            in_flight,
            warps: ir.num_warps().unwrap_or(1),
            mbarriers: Mbarriers::default(),
            calls: vec![],
            depth: 0,
            values,
            grid,
            steps: 0,
            step_limit,
        }
    }

    pub fn run_program(&mut self, kernel: Func, program: [u32; 3], params: Data) -> Result<()> {
        (self.program, self.steps, self.in_flight) = (program, 0, InFlight::default());
        self.mbarriers = Mbarriers::default();
        self.run_function(kernel, params).map(drop)
    }

    pub fn datum(&self, value: Value) -> &Datum {
        &self.values[value]
    }

    pub fn data(&self, values: &[Value]) -> Data {
        values.iter().map(|&value| self.datum(value).clone()).collect()
    }

    pub fn assign(&mut self, values: &[Value], data: Data) {
        for (&value, datum) in values.iter().zip(data) {
            self.values[value] = datum;
        }
    }

    /// The elements of a scalar or a tensor.
    pub fn elements(&self, value: Value) -> Result<Elements> {
        match self.datum(value) {
            Datum::Elements(elements) => Ok(elements.clone()),
            _ => Err(self.misuse(value, "a number, a pointer or a tensor of them")),
        }
    }

    /// The elements of an optional operand, such as a mask, or `absent` for each of `count`.
    pub fn elements_or(&self, value: Option<Value>, absent: u64, count: usize) -> Result<Elements> {
        let elements = value.map_or_else(|| Ok([absent].into()), |value| self.elements(value))?;
        Ok(if elements.len() == count { elements } else { std::iter::repeat_n(elements[0], count).collect() })
    }

    pub fn signed_elements(&self, value: Value) -> Result<Vec<i64>> {
        let int = Int::of(self.ir, value);
        Ok(self.elements(value)?.iter().map(|&bits| int.signed(bits)).collect())
    }

    pub fn signed(&self, scalar: Value) -> Result<i64> {
        Ok(Int::of(self.ir, scalar).signed(self.elements(scalar)?[0]))
    }

    pub fn is_true(&self, scalar: Value) -> Result<bool> {
        Ok(self.elements(scalar)?[0] != 0)
    }

    pub fn misuse(&self, value: Value, expected: &str) -> Diagnostic {
        let message = format!("this value is used as {expected}, but holds none");
        Diagnostic::new(Severity::Error, message).at(self.ir, value.location(self.ir))
    }

    /// Counts the steps of `op` against the limit.
    pub fn charge(&mut self, op: Op) -> Result<()> {
        let ir = self.ir;
        let handled = op.results(ir).first().or(op.operands(ir).first());
        self.steps += OP_STEPS + handled.map_or(0, |value| element_count(value.shape(ir)) as u64);
        if self.steps <= self.step_limit {
            return Ok(());
        }
        Err(op
            .error(ir, format!("the program is still running after {} steps; does this loop end?", self.step_limit))
            .note("programs run one after another here, so none can wait for a later one"))
    }

    /// The results of an op that is neither a terminator, a loop nor a conditional. Tokens, which come last, are left out.
    pub fn evaluate(&mut self, op: Op) -> Result<Data> {
        use Opcode::*;
        let ir = self.ir;
        let datum = match op.opcode(ir) {
            Call => return self.call(OpView::wrap(op)),
            Reduce => return self.reduce(OpView::wrap(op)),
            Scan => return self.scan(OpView::wrap(op)),
            MapElementwise => return self.map_elementwise(OpView::wrap(op)),
            MulSIExtended | MulUIExtended => return self.full_product(op),
            Split => return self.split(OpView::wrap(op)),
            WarpGroupDotWait => return Ok(self.wait_for_dots(OpView::wrap(op))),

            Constant => self.constant(OpView::wrap(op))?,
            Poison => self.poison(op.result(ir)),
            // The programs run one after another.
            ResidentBlocks => Datum::scalar(1),
            ProgramId => Datum::scalar(self.program[ops::ProgramId::wrap(op).axis(ir) as usize].into()),
            NumPrograms => Datum::scalar(self.grid[ops::NumPrograms::wrap(op).axis(ir) as usize].into()),
            MakeRange | Splat | Unsplat | ExpandDims | Broadcast | Reshape | Trans | Join | Cat | ConvertLayout => {
                self.rearrange(op)?
            }
            Gather => self.gather(op, warploom_dialect::ops::Gather::wrap(op).axis(ir))?,
            GatherShared => self.gather(op, warploom_dialect::ops::GatherShared::wrap(op).axis(ir))?,
            Histogram => self.histogram(OpView::wrap(op))?,
            Fp4ToFp => self.fp4_to_fp(OpView::wrap(op))?,

            Load => self.load(OpView::wrap(op))?,
            AtomicRmw => self.atomic_rmw(OpView::wrap(op))?,
            AtomicLoad => self.atomic_load(OpView::wrap(op))?,
            AtomicPoll => self.atomic_poll(OpView::wrap(op))?,
            AtomicCas => self.atomic_cas(OpView::wrap(op))?,
            MakeTensorPtr => self.make_block_pointer(OpView::wrap(op))?,
            Advance => self.advance(OpView::wrap(op))?,
            MakeDescriptor => self.make_descriptor(OpView::wrap(op))?,
            DescriptorLoad => self.descriptor_load(OpView::wrap(op))?,
            DescriptorGather => self.descriptor_gather(OpView::wrap(op))?,

            Dot => self.dot(OpView::wrap(op))?,
            DotScaled => self.dot_scaled(OpView::wrap(op))?,
            WarpGroupDot => self.warp_group_dot(OpView::wrap(op))?,

            LocalAlloc | TmemAlloc => self.allocate(op)?,
            LocalLoad | TmemLoad => Datum::Elements(self.read(op, op.operand(ir, 0))?),
            Reload => self.datum(op.operand(ir, 0)).clone(),
            MemDescIndex | MemDescTrans | MemDescReshape => self.subview(op)?,

            _ if op.has(ir, Traits::ELEMENTWISE) => self.elementwise(op)?,
            _ => return self.perform(op).map(|()| Data::new()),
        };
        Ok(smallvec![datum])
    }

    /// Runs an op that has only effects.
    fn perform(&mut self, op: Op) -> Result<()> {
        use Opcode::*;
        match op.opcode(self.ir) {
            Store => self.store(OpView::wrap(op)),
            AtomicStore => self.atomic_store(OpView::wrap(op)),
            DescriptorStore => self.descriptor_store(OpView::wrap(op)),
            DescriptorReduce => self.descriptor_reduce(OpView::wrap(op)),
            DescriptorScatter => self.descriptor_scatter(OpView::wrap(op)),
            LocalStore => self.local_store(OpView::wrap(op)),
            TmemStore => self.tmem_store(OpView::wrap(op)),
            LocalDealloc => self.deallocate(OpView::wrap(op)),
            AsyncCopy => self.async_copy(OpView::wrap(op)),
            AsyncCommit => {
                self.in_flight.commit_copies();
                Ok(())
            }
            AsyncWait => {
                self.in_flight.wait_for_copies(ops::AsyncWait::wrap(op).pending(self.ir));
                Ok(())
            }
            TcGen5Mma => self.tc_gen5_mma(OpView::wrap(op)),
            TcGen5MmaScaled => self.tc_gen5_mma_scaled(OpView::wrap(op)),
            Print => self.print(OpView::wrap(op)),
            Assert => self.assert(OpView::wrap(op)),
            TmaLoad => self.tma_load(OpView::wrap(op)),
            TmaStore => self.tma_store(OpView::wrap(op)),
            TmaStoreWait => {
                self.in_flight.wait_for_stores(ops::TmaStoreWait::wrap(op).pending(self.ir));
                Ok(())
            }
            InitBarrier => self.init_barrier(OpView::wrap(op)),
            InvalBarrier => self.inval_barrier(OpView::wrap(op)),
            BarrierExpect => self.barrier_expect(OpView::wrap(op)),
            WaitBarrier => self.wait_barrier(OpView::wrap(op)),
            CopiesArrive => self.copies_arrive(OpView::wrap(op)),
            Release => self.release(OpView::wrap(op)),
            Specialize => self.specialize(OpView::wrap(op)),
            LoadRuns => self.load_runs(OpView::wrap(op)),
            StoreRuns => self.store_runs(OpView::wrap(op)),
            // One thread does all the work of a role here, and no other launch runs meanwhile.
            Assume | Barrier | ClusterBarrier | FenceAsyncShared | FenceAsyncGlobal | TakeTurn | PassTurn => Ok(()),
            GridDependencyWait | LaunchDependents => Ok(()),
            Spill | Prefetch => Ok(()),
            _ => Err(self.unsupported(op)),
        }
    }

    pub fn unsupported(&self, op: Op) -> Diagnostic {
        op.error(self.ir, format!("the interpreter cannot run this `{}`; try `--device sim`", op.name(self.ir)))
    }

    fn constant(&self, op: ops::Constant) -> Result<Datum> {
        let count = element_count(op.out(self.ir).shape(self.ir));
        match op.value(self.ir).kind(self.ir) {
            &AttrKind::Scalar { bits, .. } => Ok(Datum::scalar(bits)),
            AttrKind::Dense { elements, .. } if elements.len() == 1 => Ok((0..count).map(|_| elements[0]).collect()),
            AttrKind::Dense { elements, .. } => Ok(elements.iter().copied().collect()),
            _ => Err(self.unsupported(*op)),
        }
    }

    fn poison(&self, value: Value) -> Datum {
        match value.ty(self.ir).kind(self.ir) {
            TypeKind::MemDesc(_) | TypeKind::TensorDesc(_) | TypeKind::AsyncToken => Datum::Nothing,
            _ => std::iter::repeat_n(0, element_count(value.shape(self.ir))).collect(),
        }
    }
}
