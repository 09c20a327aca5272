//! A kernel under construction: its values, and where each is computed.

use std::collections::hash_map::Entry;

use cranelift_entity::{PrimaryMap, entity_impl};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use warploom_dialect::{Loc, Target};

use super::foreign::Declarations;
use super::{Class, Expr, Inst, ShuffleMode, Team, Ty};

/// A value in a virtual register.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reg(u32);
entity_impl!(Reg, "reg");

pub type Regs = SmallVec<[Reg; 4]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label(pub(super) u32);

/// An expression of this height is the end of a chain that is too long to compute again in each arm that needs it.
const LONG_CHAIN: u8 = 16;

#[derive(Clone, Copy, Debug)]
pub(super) enum Def {
    Pure(Expr),
    /// Written by instructions with effects. Successive values of one variable share its `home`.
    Variable {
        home: Reg,
    },
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Node {
    pub def: Def,
    pub class: Class,
    /// Bits that are zero in every thread.
    pub zeros: u64,
    /// How many scopes were open where the last variable that it depends on was written.
    pub varies: u32,
    /// How many scopes were open where it is computed. 0 while it floats.
    depth: u32,
    /// The length of the longest chain of expressions that ends in it, up to the limit of the type.
    height: u8,
    /// Whether an arm of a conditional has computed it and has ended.
    was_in_an_arm: bool,
    /// The location of the op that first made it.
    origin: Loc,
}

impl Node {
    fn new(def: Def, class: Class, depth: u32) -> Self {
        Self { def, class, zeros: 0, varies: depth, depth, height: 0, was_in_an_arm: false, origin: Loc::UNKNOWN }
    }
}

/// An instruction that runs in the threads where its guard has the given value.
#[derive(Clone, Debug)]
pub(super) struct Guarded {
    pub guard: Option<(Reg, bool)>,
    pub inst: Inst,
    pub origin: Loc,
}

impl Guarded {
    /// An instruction that goes into finished code, and stands for no op.
    pub fn inserted(guard: Option<(Reg, bool)>, inst: Inst) -> Self {
        Self { guard, inst, origin: Loc::UNKNOWN }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScopeKind {
    /// A loop with no loop inside. Expressions that do not change in it are computed before it.
    ///
    /// Outer loops are left alone: what they hoisted would hold registers throughout the inner one.
    InnermostLoop,
    Other,
}

#[derive(Debug)]
struct Scope {
    kind: ScopeKind,
    code: Vec<Guarded>,
    /// The expressions computed here, which float again when the scope ends.
    placed: Vec<Reg>,
}

#[derive(Debug)]
pub struct Function {
    pub target: Target,
    /// The threads that run the code being emitted.
    pub team: Team,
    /// The location of the op being lowered.
    pub origin: Loc,
    pub(super) nodes: PrimaryMap<Reg, Node>,
    shared: FxHashMap<Expr, Reg>,
    /// The word made of each pair of 16-bit values so far.
    pub(super) pairs: FxHashMap<(Reg, Reg), Reg>,
    pub(super) declarations: Declarations,
    /// The variables that a move or inline assembly has written.
    assigned: FxHashSet<Reg>,
    /// The variables in which a `wgmma` adds up f32.
    f32_accumulators: FxHashSet<Reg>,
    scopes: Vec<Scope>,
    labels: u32,
}

impl Function {
    pub fn new(target: Target) -> Self {
        let mut function = Self {
            target,
            team: Team::Block,
            origin: Loc::UNKNOWN,
            nodes: PrimaryMap::with_capacity(2048),
            shared: FxHashMap::with_capacity_and_hasher(1024, Default::default()),
            pairs: FxHashMap::default(),
            declarations: Declarations::default(),
            assigned: FxHashSet::default(),
            f32_accumulators: FxHashSet::default(),
            scopes: Vec::new(),
            labels: 0,
        };
        function.open_scope(ScopeKind::Other);
        function
    }

    /// How many values have been made, used or not.
    pub fn size(&self) -> usize {
        self.nodes.len()
    }

    pub fn class(&self, reg: Reg) -> Class {
        self.nodes[reg].class
    }

    /// The expression that `reg` is, unless it is a variable.
    pub fn expr(&self, reg: Reg) -> Option<Expr> {
        match self.nodes[reg].def {
            Def::Pure(expr) => Some(expr),
            Def::Variable { .. } => None,
        }
    }

    /// Whether `reg` is an expression that has no place yet.
    pub fn is_floating(&self, reg: Reg) -> bool {
        self.nodes[reg].depth == 0
    }

    pub fn as_const(&self, reg: Reg) -> Option<u64> {
        match self.nodes[reg].def {
            Def::Pure(Expr::Const(_, bits)) => Some(bits),
            _ => None,
        }
    }

    /// Whether `ptxas` might find `reg` to be a constant. It cannot if only loads or shuffles write it. A masked load's
    /// result does not count as such: its fill is moved in first, and `ptxas` may prove the mask false.
    pub(super) fn may_be_constant(&self, reg: Reg) -> bool {
        self.expr(reg).is_some() || self.assigned.contains(&self.home(reg))
    }

    /// Whether some `wgmma` so far adds up f32 in the variable `reg`.
    pub(super) fn is_f32_accumulator(&self, reg: Reg) -> bool {
        self.f32_accumulators.contains(&self.home(reg))
    }

    /// The one value that stands for `expr`, as it is. The methods named after operations fold it first.
    pub fn intern(&mut self, expr: Expr) -> Reg {
        let reg = self.nodes.next_key();
        match self.shared.entry(expr) {
            Entry::Occupied(known) => return *known.get(),
            Entry::Vacant(slot) => slot.insert(reg),
        };
        let zeros = self.known_zeros(expr);
        let (mut varies, mut height) = (0, 0);
        for (operand, _) in expr.operands() {
            varies = self.nodes[operand].varies.max(varies);
            height = self.nodes[operand].height.saturating_add(1).max(height);
        }
        // Ops all over a kernel share a constant, so it belongs to none of them.
        let origin = if matches!(expr, Expr::Const(..)) { Loc::UNKNOWN } else { self.origin };
        self.nodes.push(Node { zeros, varies, height, origin, ..Node::new(Def::Pure(expr), expr.class(), 0) })
    }

    /// Records that `bits` of `reg` are always zero. Values already made from it do not learn of it.
    pub fn assume_zeros(&mut self, reg: Reg, bits: u64) {
        self.nodes[reg].zeros |= bits;
    }

    /// A new register for an instruction to write.
    pub fn variable(&mut self, class: Class) -> Reg {
        self.variable_at(self.nodes.next_key(), class)
    }

    /// A new variable that holds `src` for now.
    pub fn copy(&mut self, src: Reg) -> Reg {
        let dst = self.variable(self.class(src));
        self.emit(Inst::Move { dst, src });
        dst
    }

    /// What `reg` holds from here on, as a value distinct from what it held before.
    pub fn current(&mut self, reg: Reg) -> Reg {
        match self.nodes[reg].def {
            Def::Variable { home } => self.variable_at(home, self.class(reg)),
            Def::Pure(_) => reg,
        }
    }

    /// The register that `reg` is printed as.
    pub(super) fn home(&self, reg: Reg) -> Reg {
        match self.nodes[reg].def {
            Def::Variable { home } => home,
            Def::Pure(_) => reg,
        }
    }

    fn variable_at(&mut self, home: Reg, class: Class) -> Reg {
        let depth = self.scopes.len() as u32;
        self.nodes.push(Node::new(Def::Variable { home }, class, depth))
    }

    pub fn label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels)
    }

    pub fn emit(&mut self, inst: Inst) {
        self.push(None, inst);
    }

    pub fn barrier(&mut self) {
        self.emit(Inst::Barrier(self.team));
    }

    /// Emits `inst` for the threads in which `guard` is true.
    pub fn emit_if(&mut self, guard: Reg, inst: Inst) {
        self.emit_where(guard, true, inst);
    }

    pub fn emit_unless(&mut self, guard: Reg, inst: Inst) {
        self.emit_where(guard, false, inst);
    }

    fn emit_where(&mut self, guard: Reg, wanted: bool, inst: Inst) {
        match self.as_const(guard) {
            Some(value) if (value != 0) == wanted => self.push(None, inst),
            Some(_) => {}
            None => self.push(Some((guard, wanted)), inst),
        }
    }

    fn push(&mut self, guard: Option<(Reg, bool)>, inst: Inst) {
        if matches!(inst, Inst::Move { .. } | Inst::Foreign(_)) {
            for &reg in inst.outputs() {
                self.assigned.insert(self.home(reg));
            }
        }
        if let Inst::Wgmma(wgmma) = &inst
            && wgmma.types.acc == Ty::F32
        {
            for &reg in &wgmma.acc {
                self.f32_accumulators.insert(self.home(reg));
            }
        }
        self.place_inputs(&inst);
        if let Some((guard, _)) = guard {
            self.place(guard);
        }
        let origin = self.origin;
        self.innermost().code.push(Guarded { guard, inst, origin });
    }

    /// Computes the operands of `inst` now, ahead of emitting it.
    pub fn place_inputs(&mut self, inst: &Inst) {
        inst.for_each_input(|reg, literal| {
            if !(literal && self.as_const(reg).is_some()) {
                self.place(reg);
            }
        });
    }

    /// The value that another lane has, of any class. Every lane of the warp must get here.
    pub fn shuffle(&mut self, mode: ShuffleMode, src: Reg, lane: Reg) -> Reg {
        match self.class(src) {
            _ if self.as_const(src).is_some() => src,
            Class::B32 => {
                let dst = self.variable(Class::B32);
                self.emit(Inst::Shuffle { mode, dst, src, lane });
                dst
            }
            Class::B64 => {
                let halves = [false, true].map(|high| self.half(src, high));
                let [low, high] = halves.map(|half| self.shuffle(mode, half, lane));
                self.pack(low, high)
            }
            Class::B16 => {
                let word = self.pack(src, src);
                let received = self.shuffle(mode, word, lane);
                self.half(received, false)
            }
            Class::Pred => {
                let word = self.pack_chunk(&[src], 1).regs[0];
                let received = self.shuffle(mode, word, lane);
                self.any_set(received, 1)
            }
        }
    }

    /// Whether the predicate `src` is true in any lane. Every lane of the warp must get here.
    pub fn any_in_warp(&mut self, src: Reg) -> Reg {
        if self.as_const(src).is_some() {
            return src;
        }
        let dst = self.variable(Class::Pred);
        self.emit(Inst::VoteAny { dst, src });
        dst
    }

    /// Writes all `sources` to the variables `targets` as if at once.
    pub fn assign(&mut self, targets: &[Reg], sources: &[Reg]) {
        let mut moves: Vec<(Reg, Reg)> = targets.iter().copied().zip(sources.iter().copied()).collect();
        moves.retain(|&(dst, src)| self.home(dst) != self.home(src));
        let overwritten: FxHashSet<Reg> = moves.iter().map(|&(dst, _)| self.home(dst)).collect();
        for (dst, src) in &mut moves {
            self.place_inputs(&Inst::Move { dst: *dst, src: *src });
            if overwritten.contains(&self.home(*src)) {
                *src = self.copy(*src);
            }
        }
        moves.into_iter().for_each(|(dst, src)| self.emit(Inst::Move { dst, src }));
    }

    /// Computes `root` here, unless it is available already.
    pub fn place(&mut self, root: Reg) {
        if self.nodes[root].depth != 0 {
            return;
        }
        let hoisted_depth = self.scopes.iter().position(|scope| scope.kind == ScopeKind::InnermostLoop);
        let mut pending: SmallVec<[Reg; 16]> = SmallVec::from_slice(&[root]);
        while let Some(&reg) = pending.last() {
            let Some(expr) = self.expr(reg).filter(|_| self.nodes[reg].depth == 0) else {
                pending.pop();
                continue;
            };
            let mut operands = expr.operands();
            operands.retain(|&mut (operand, literal)| literal.is_none() || self.as_const(operand).is_none());
            if let Some(&(floating, _)) = operands.iter().find(|&&(operand, _)| self.nodes[operand].depth == 0) {
                pending.push(floating);
                continue;
            }
            let needed = operands.iter().map(|&(operand, _)| self.nodes[operand].depth as usize).max().unwrap_or(0);
            let depth = hoisted_depth.filter(|&outside| needed <= outside).unwrap_or(self.scopes.len());
            self.nodes[reg].depth = depth as u32;
            self.scopes[depth - 1].placed.push(reg);
            let origin = self.nodes[reg].origin;
            self.scopes[depth - 1].code.push(Guarded { guard: None, inst: Inst::Compute(reg), origin });
        }
    }

    /// Starts code that may run any number of times.
    pub fn open_scope(&mut self, kind: ScopeKind) {
        self.scopes.push(Scope { kind, code: Vec::new(), placed: Vec::new() });
    }

    /// Whether the innermost scope has an instruction that all threads of a warp or a block must reach.
    pub fn scope_meets_other_threads(&self) -> bool {
        use Inst::*;
        let code = self.scopes.last().map_or(&[][..], |scope| &scope.code);
        code.iter().any(|it| {
            matches!(
                it.inst,
                Barrier(_) | ClusterArrive | Shuffle { .. } | VoteAny { .. } | WarpReduce { .. } | Mma(_) | Wgmma(_)
            )
        })
    }

    pub fn close_scope(&mut self) {
        let mut scope = self.scopes.pop().expect("a scope is open");
        scope.placed.iter().for_each(|&reg| self.nodes[reg].depth = 0);
        self.innermost().code.append(&mut scope.code);
    }

    /// Closes the scope of an arm of a conditional, and returns the long chains that are to be placed after that.
    ///
    /// An arm computes what it needs of the expressions that float. Where each of many arms needs one more link of a chain,
    /// the code would grow with the square of its length. So a link that two arms have computed stays available after them.
    pub fn close_arm(&mut self) -> Vec<Reg> {
        let outside = self.scopes.len() - 1;
        let mut repeated = Vec::new();
        for &reg in &self.scopes[outside].placed {
            let node = &mut self.nodes[reg];
            if node.was_in_an_arm && node.height >= LONG_CHAIN && node.varies as usize <= outside {
                repeated.push(reg);
            }
            node.was_in_an_arm = true;
        }
        self.close_scope();
        repeated
    }

    pub(super) fn code(&self) -> &[Guarded] {
        &self.scopes[0].code
    }

    /// Puts instructions into the finished code. Their operands must be computed by then.
    pub(super) fn insert_all(&mut self, position: usize, code: impl IntoIterator<Item = Guarded>) {
        self.scopes[0].code.splice(position..position, code);
    }

    fn innermost(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("the function's own scope stays open")
    }
}
