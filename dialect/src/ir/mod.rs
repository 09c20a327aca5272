//! The arena: ops, values, blocks and regions, and the queries on them.
//!
//! Entities are 32-bit indices into one [`Ir`], and their methods take that `Ir`. Erased entities keep their slots,
//! so an index is never reused and side tables stay valid.

mod builder;
mod clone;
mod edit;
mod module;
mod order;
mod walk;

use std::sync::OnceLock;

use cranelift_entity::PrimaryMap;
use cranelift_entity::packed_option::PackedOption;
use smallvec::SmallVec;

pub use builder::{Builder, NewOp};
pub use clone::ValueMap;
pub use order::Position;

use crate::intern::{Interner, entity};
use crate::layout::{Encoding, EncodingKind, Layout};
use crate::ops::{self, OpView, Opcode, Traits};
use crate::{Attr, AttrKind, Loc, LocKind, Location, NamedAttrs, Symbol, Type, TypeKind};

entity!(
    /// An operation.
    Op,
    "op"
);
entity!(
    /// An op's result or a block's argument.
    Value,
    "v"
);
entity!(
    /// A list of ops, with arguments.
    Block,
    "block"
);
entity!(
    /// The blocks nested in an op.
    Region,
    "region"
);

/// A short list of values, owned so that the IR can be edited while it is read.
pub type Values = SmallVec<[Value; 4]>;

/// Few kernels make more ops on their way. Room that is never written costs nothing, but growing copies the whole table.
const USUAL_OPS: usize = 2048;

/// One module, with everything that is interned for it.
#[derive(Clone, Debug)]
pub struct Ir {
    ops: PrimaryMap<Op, OpData>,
    values: PrimaryMap<Value, ValueData>,
    blocks: PrimaryMap<Block, BlockData>,
    regions: PrimaryMap<Region, RegionData>,
    /// By opcode, whether such an op has ever been made. Most searches are for ops that a kernel does not have.
    has_made: [bool; Opcode::ALL.len()],
    pub(crate) types: Interner<Type, TypeKind>,
    /// By type, its layout, from the first time that it is asked for. The predefined types have none, and may be missing.
    pub(crate) layouts: Vec<OnceLock<Box<Layout>>>,
    pub(crate) attrs: Interner<Attr, AttrKind>,
    pub(crate) encodings: Interner<Encoding, EncodingKind>,
    pub(crate) locs: Interner<Loc, LocKind>,
    pub(crate) symbols: Interner<Symbol, Box<str>>,
    /// The name of the text that the module was parsed from. Ops that have no `loc(...)` there are located in it.
    pub(crate) text_file: Option<Symbol>,
}

#[derive(Clone, Debug)]
struct OpData {
    opcode: Opcode,
    operands: Values,
    /// Where each operand stands in its value's use list, so that unlinking takes constant time.
    use_slots: SmallVec<[u32; 4]>,
    results: Values,
    attrs: NamedAttrs,
    rare: Option<Box<RareParts>>,
    location: Location,
    block: PackedOption<Block>,
    prev: PackedOption<Op>,
    next: PackedOption<Op>,
    /// Grows along the block, with gaps.
    sequence: u64,
    erased: bool,
}

/// What most ops lack. Keeping it apart makes the table of ops a third smaller.
#[derive(Clone, Debug)]
struct RareParts {
    /// The size of each declared operand group. Empty when at most one group can vary.
    segments: SmallVec<[u16; 8]>,
    regions: SmallVec<[Region; 2]>,
    successors: SmallVec<[Block; 2]>,
}

#[derive(Clone, Debug)]
struct ValueData {
    ty: Type,
    def: ValueDef,
    uses: SmallVec<[Use; 2]>,
}

#[derive(Clone, Debug)]
struct BlockData {
    region: Region,
    args: Values,
    arg_locations: Vec<Location>,
    first: PackedOption<Op>,
    last: PackedOption<Op>,
}

#[derive(Clone, Debug, Default)]
struct RegionData {
    parent: PackedOption<Op>,
    blocks: SmallVec<[Block; 2]>,
}

/// Where a value comes from, with its index there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueDef {
    Result(Op, u32),
    Argument(Block, u32),
}

/// One operand slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Use {
    pub op: Op,
    pub index: u32,
}

impl Default for Ir {
    fn default() -> Self {
        Self::new()
    }
}

impl Ir {
    /// An empty module.
    pub fn new() -> Self {
        let mut ir = Self {
            ops: PrimaryMap::with_capacity(USUAL_OPS),
            values: PrimaryMap::with_capacity(USUAL_OPS),
            blocks: PrimaryMap::new(),
            regions: PrimaryMap::new(),
            has_made: [false; Opcode::ALL.len()],
            types: Type::table(),
            layouts: Vec::new(),
            attrs: Interner::starting_with([]),
            encodings: Interner::starting_with([]),
            locs: Interner::starting_with([LocKind::Unknown]),
            symbols: Interner::starting_with([]),
            text_file: None,
        };
        let body = ir.new_region();
        ir.append_block(body);
        let mut module = NewOp::new(Opcode::Module);
        module.regions.push(body);
        ir.create_op(module, Location::UNKNOWN);
        ir
    }

    /// The `builtin.module` op that holds everything.
    pub fn root(&self) -> Op {
        Op(0)
    }

    /// False if the module certainly has no op of this kind. It takes no search.
    pub fn may_have(&self, opcode: Opcode) -> bool {
        self.has_made[opcode as usize]
    }

    /// An upper bound on value indices, for sizing side tables.
    pub fn value_capacity(&self) -> usize {
        self.values.len()
    }

    /// An upper bound on op indices, for sizing side tables.
    pub fn op_capacity(&self) -> usize {
        self.ops.len()
    }
}

impl Op {
    pub fn opcode(self, ir: &Ir) -> Opcode {
        ir.ops[self].opcode
    }

    /// The name in the text, such as `tt.load`.
    pub fn name(self, ir: &Ir) -> &'static str {
        self.opcode(ir).name()
    }

    /// Like [`Op::name`], but an unregistered op gives its own.
    pub fn spelled_name(self, ir: &Ir) -> &str {
        let own = self.view::<ops::Unregistered>(ir).and_then(|op| op.get::<Symbol>(ir, ops::Unregistered::NAME));
        own.map_or(self.name(ir), |name| name.as_str(ir))
    }

    /// Whether the op has any of `traits`.
    pub fn has(self, ir: &Ir, traits: Traits) -> bool {
        self.opcode(ir).def().traits.intersects(traits)
    }

    /// The typed view of this op, if it is a `T`.
    pub fn view<T: OpView>(self, ir: &Ir) -> Option<T> {
        (self.opcode(ir) == T::OPCODE).then(|| T::wrap(self))
    }

    pub fn operands(self, ir: &Ir) -> &[Value] {
        &ir.ops[self].operands
    }

    pub fn operand(self, ir: &Ir, index: usize) -> Value {
        self.operands(ir)[index]
    }

    /// The stored sizes of the operand groups: empty unless several groups can vary.
    pub fn segments(self, ir: &Ir) -> &[u16] {
        ir.ops[self].rare.as_ref().map_or(&[], |rare| &rare.segments)
    }

    pub fn results(self, ir: &Ir) -> &[Value] {
        &ir.ops[self].results
    }

    /// The first result.
    pub fn result(self, ir: &Ir) -> Value {
        self.results(ir)[0]
    }

    pub fn attrs(self, ir: &Ir) -> &[(Symbol, Attr)] {
        &ir.ops[self].attrs
    }

    pub fn attr(self, ir: &Ir, name: &str) -> Option<Attr> {
        ir.find_attr(self.attrs(ir), name)
    }

    /// An attribute as a Rust value, if it is there and has that form.
    pub fn get<T: ops::AttrValue>(self, ir: &Ir, name: &str) -> Option<T> {
        T::read(ir, self.attr(ir, name)?)
    }

    pub fn regions(self, ir: &Ir) -> &[Region] {
        ir.ops[self].rare.as_ref().map_or(&[], |rare| &rare.regions)
    }

    pub fn successors(self, ir: &Ir) -> &[Block] {
        ir.ops[self].rare.as_ref().map_or(&[], |rare| &rare.successors)
    }

    pub fn location(self, ir: &Ir) -> Location {
        ir.ops[self].location
    }

    /// The block that holds the op. The root and detached ops have none.
    pub fn block(self, ir: &Ir) -> Option<Block> {
        ir.ops[self].block.expand()
    }

    pub fn parent(self, ir: &Ir) -> Option<Op> {
        self.block(ir)?.parent(ir)
    }

    pub fn prev(self, ir: &Ir) -> Option<Op> {
        ir.ops[self].prev.expand()
    }

    pub fn next(self, ir: &Ir) -> Option<Op> {
        ir.ops[self].next.expand()
    }

    pub fn is_erased(self, ir: &Ir) -> bool {
        ir.ops[self].erased
    }

    pub fn is_unused(self, ir: &Ir) -> bool {
        self.results(ir).iter().all(|result| result.uses(ir).is_empty())
    }
}

impl Value {
    pub fn ty(self, ir: &Ir) -> Type {
        ir.values[self].ty
    }

    pub fn def(self, ir: &Ir) -> ValueDef {
        ir.values[self].def
    }

    /// The op whose result this is.
    pub fn op(self, ir: &Ir) -> Option<Op> {
        match self.def(ir) {
            ValueDef::Result(op, _) => Some(op),
            ValueDef::Argument(..) => None,
        }
    }

    /// The op whose result this is, if it is a `T`.
    pub fn defining_op<T: OpView>(self, ir: &Ir) -> Option<T> {
        self.op(ir)?.view(ir)
    }

    /// The block in which the value is defined.
    pub fn block(self, ir: &Ir) -> Option<Block> {
        match self.def(ir) {
            ValueDef::Result(op, _) => op.block(ir),
            ValueDef::Argument(block, _) => Some(block),
        }
    }

    /// The operand slots that hold this value, in no particular order.
    pub fn uses(self, ir: &Ir) -> &[Use] {
        &ir.values[self].uses
    }

    /// The op of each use. An op that uses the value twice comes twice.
    pub fn users(self, ir: &Ir) -> impl Iterator<Item = Op> {
        self.uses(ir).iter().map(|slot| slot.op)
    }

    pub fn only_use(self, ir: &Ir) -> Option<Use> {
        match *self.uses(ir) {
            [only] => Some(only),
            _ => None,
        }
    }

    pub fn location(self, ir: &Ir) -> Location {
        match self.def(ir) {
            ValueDef::Result(op, _) => op.location(ir),
            ValueDef::Argument(block, index) => ir.blocks[block].arg_locations[index as usize],
        }
    }

    pub fn shape(self, ir: &Ir) -> &[u32] {
        self.ty(ir).shape(ir)
    }

    pub fn element(self, ir: &Ir) -> Type {
        self.ty(ir).element(ir)
    }

    pub fn encoding(self, ir: &Ir) -> Option<Encoding> {
        self.ty(ir).encoding(ir)
    }

    /// The value of the `arith.constant` that this is, or is a splat of.
    fn constant(self, ir: &Ir) -> Option<Attr> {
        let scalar = self.defining_op::<ops::Splat>(ir).map_or(self, |splat| splat.src(ir));
        Some(scalar.defining_op::<ops::Constant>(ir)?.value(ir))
    }

    /// The bits of a constant scalar, or of a constant tensor whose elements are all equal.
    pub fn constant_bits(self, ir: &Ir) -> Option<u64> {
        Some(self.constant(ir)?.splat_bits(ir)?.0)
    }

    /// Like [`Value::constant_bits`], for integers, sign-extended.
    pub fn constant_int(self, ir: &Ir) -> Option<i64> {
        self.constant(ir)?.as_int(ir)
    }
}

impl Block {
    pub fn args(self, ir: &Ir) -> &[Value] {
        &ir.blocks[self].args
    }

    pub fn region(self, ir: &Ir) -> Region {
        ir.blocks[self].region
    }

    pub fn parent(self, ir: &Ir) -> Option<Op> {
        self.region(ir).parent(ir)
    }

    pub fn first(self, ir: &Ir) -> Option<Op> {
        ir.blocks[self].first.expand()
    }

    pub fn last(self, ir: &Ir) -> Option<Op> {
        ir.blocks[self].last.expand()
    }

    /// The last op, which a verified block outside the module's own has.
    pub fn terminator(self, ir: &Ir) -> Op {
        self.last(ir).expect("a verified block ends in a terminator")
    }

    pub fn ops(self, ir: &Ir) -> impl Iterator<Item = Op> {
        std::iter::successors(self.first(ir), |op| op.next(ir))
    }
}

impl Region {
    pub fn parent(self, ir: &Ir) -> Option<Op> {
        ir.regions[self].parent.expand()
    }

    pub fn blocks(self, ir: &Ir) -> &[Block] {
        &ir.regions[self].blocks
    }

    /// The first block. Only an absent `else` and a declared function have none.
    pub fn entry(self, ir: &Ir) -> Block {
        self.blocks(ir)[0]
    }
}
