//! Random programs of index arithmetic, which print their values.

use fastrand::Rng;
use warploom_dialect::ops::{
    Condition, ExpandDims, For, If, IntPredicate, MakeRange, Print, Split, Trans, While, Yield,
};
use warploom_dialect::{Block, Builder, Dims, Ir, Opcode, Position, Type, Value, Values};

const SHAPES: &[&[u32]] = &[&[], &[4], &[8], &[32], &[4, 1], &[1, 8], &[4, 8], &[8, 4]];
const SMALL: &[i64] = &[0, 1, -1, 2, 3, 4, 7, 8, 12, 15, 16, 24, 32, -4, -8, -16, -32, 120, 124, 126];
const HUGE: &[i64] = &[1 << 30, 1 << 31, (1 << 31) - 4, (1 << 31) - 3, (1 << 32) - 8, i64::MAX - 7, i64::MIN];

const KERNEL: &str = "tt.func public @kernel(%p: !tt.ptr<i16> {tt.divisibility = 16 : i32}, \
    %n: i32 {tt.divisibility = 16 : i32}, %m: i32 {tt.divisibility = 4 : i32}, %k: i32) {
    %pid = tt.get_program_id x : i32
    tt.return
}";

pub struct Program {
    pub ir: Ir,
    /// Each prints its elements in hex, after its index here.
    pub printed: Vec<Value>,
    pub numbers: [i32; 3],
}

/// Either wide integers may overflow, or they are divided as signed: axis analysis does not vouch for both at once.
pub fn program(seed: u64, overflows: bool, print_one_in: usize) -> Program {
    let mut ir = super::parse(KERNEL);
    let entry = ir.kernel().unwrap().entry(&ir).unwrap();
    let mut pool = entry.args(&ir).to_vec();
    pool.push(entry.first(&ir).unwrap().result(&ir));
    let exit = entry.terminator(&ir);
    let (b, rng) = (Builder::before(&mut ir, exit), Rng::with_seed(seed));
    let mut generator = Generator { b, rng, pool, printed: Vec::new(), overflows, print_one_in };
    generator.statements(30, 0);
    let Generator { mut rng, printed, .. } = generator;
    Program { ir, printed, numbers: [16, 4, 1].map(|unit| unit * rng.i32(-4..5)) }
}

struct Generator<'a> {
    b: Builder<'a>,
    rng: Rng,
    /// The values in scope.
    pool: Vec<Value>,
    printed: Vec<Value>,
    overflows: bool,
    print_one_in: usize,
}

impl Generator<'_> {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn ty(&mut self, shape: &[u32], element: Type) -> Type {
        if shape.is_empty() { element } else { self.b.ir.tensor_type(shape.into(), element, None) }
    }

    fn statements(&mut self, count: usize, depth: usize) {
        for _ in 0..count {
            let shape = self.pick(SHAPES);
            let pointer = self.b.ir.pointer_type(Type::I16);
            let element = self.pick(&[Type::I1, Type::I8, Type::I32, Type::I32, Type::I32, Type::I64, pointer]);
            let ty = self.ty(shape, element);
            let value = match self.rng.usize(..12) {
                0 if depth < 2 => self.control_flow(ty, depth + 1),
                1..=3 => self.rearranged(ty),
                _ => self.computed(ty),
            };
            self.define(value);
        }
    }

    fn define(&mut self, value: Value) {
        self.pool.push(value);
        if self.rng.usize(..self.print_one_in) == 0 {
            let prefix = self.b.ir.symbol(&format!(" #{} ", self.printed.len()));
            Print::build(&mut self.b, &[value], prefix, true, Dims::from_elem(0, 1));
            self.printed.push(value);
        }
    }

    /// A recent value of type `ty`, or a new one.
    fn operand(&mut self, ty: Type) -> Value {
        let ir = &*self.b.ir;
        let known: Vec<Value> = self.pool.iter().rev().filter(|value| value.ty(ir) == ty).take(5).copied().collect();
        if !known.is_empty() && (self.rng.usize(..3) > 0 || (ty.pointee(ir).is_some())) {
            return self.pick(&known);
        }
        let (shape, element) = (Dims::from(ty.shape(ir)), ty.element(ir));
        let is_pointer = element.pointee(ir).is_some();
        match self.rng.usize(..4) {
            0 if !is_pointer => self.constant(ty),
            1 | 2 if !is_pointer && element != Type::I1 && !shape.is_empty() => {
                let (range, start) = (self.range(&shape, element), self.uniform(ty));
                self.b.binary(Opcode::AddI, range, start)
            }
            _ => self.uniform(ty),
        }
    }

    fn constant(&mut self, ty: Type) -> Value {
        let choices = if self.overflows && self.rng.usize(..4) == 0 { HUGE } else { SMALL };
        let number = self.pick(choices);
        self.b.int(ty, number)
    }

    fn uniform(&mut self, ty: Type) -> Value {
        let element = ty.element(self.b.ir);
        if element == ty || (element.as_int(self.b.ir).is_some() && self.rng.bool()) {
            return self.constant(ty);
        }
        let scalar = self.operand(element);
        self.b.splat_like(scalar, ty)
    }

    fn range(&mut self, shape: &[u32], element: Type) -> Value {
        let dim = self.rng.usize(..shape.len());
        let (ty, start) = (self.ty(&shape[dim..=dim], Type::I32), self.pick(&[0, 0, 0, 2, 8]));
        let mut range = MakeRange::build(&mut self.b, ty, start, start + shape[dim] as i32).out(self.b.ir);
        if shape.len() == 2 {
            let thin = self.ty(&if dim == 0 { [shape[0], 1] } else { [1, shape[1]] }, Type::I32);
            range = ExpandDims::build(&mut self.b, thin, range, 1 - dim as u32).out(self.b.ir);
            let full = self.ty(shape, Type::I32);
            range = self.b.simple(Opcode::Broadcast, full, &[range]);
        }
        self.converted(range, element)
    }

    fn converted(&mut self, value: Value, element: Type) -> Value {
        let from = value.ty(self.b.ir).element_bits(self.b.ir);
        let opcode = match from.cmp(&element.element_bits(self.b.ir)) {
            std::cmp::Ordering::Equal => return value,
            std::cmp::Ordering::Greater => Opcode::TruncI,
            _ if from < 32 || self.overflows => self.pick(&[Opcode::ExtSI, Opcode::ExtUI]),
            _ => Opcode::ExtSI,
        };
        self.b.cast(opcode, value, element)
    }

    fn operand_like(&mut self, ty: Type, element: Type) -> Value {
        let ty = ty.with_element(self.b.ir, element);
        self.operand(ty)
    }

    fn computed(&mut self, ty: Type) -> Value {
        use IntPredicate::*;
        use Opcode::*;
        let element = ty.element(self.b.ir);
        let other_element = self.pick(&[Type::I8, Type::I32, Type::I32, Type::I64]);
        let (lhs, rhs) = (self.operand(ty), self.operand(ty));
        let choice = self.rng.usize(..8);
        if choice == 0 {
            let shape = self.pick(&[ty, element]);
            let condition = self.operand_like(shape, Type::I1);
            return self.b.select(condition, lhs, rhs);
        }
        let other = self.operand_like(ty, other_element);
        if element.pointee(self.b.ir).is_some() {
            return self.b.binary(AddPtr, lhs, other);
        }
        if element == Type::I1 && choice > 3 {
            let (predicate, bound) =
                (self.pick(&[Eq, Ne, Slt, Sle, Sgt, Sge, Ult, Ule, Ugt, Uge]), self.operand_like(ty, other_element));
            return self.b.compare(predicate, other, bound);
        }
        if choice == 1 {
            return self.converted(other, element);
        }
        let is_narrow = element.element_bits(self.b.ir) < 32;
        let mut opcodes = vec![AddI, AddI, SubI, MulI, AndI, OrI, XorI, MinSI, MaxSI, MinUI, MaxUI];
        if element != Type::I1 {
            opcodes.extend([ShlI, ShrSI]);
            opcodes.extend(
                [DivSI, RemSI, DivSI, RemSI, CeilDivSI, FloorDivSI].iter().filter(|_| is_narrow || !self.overflows),
            );
            opcodes.extend([DivUI, RemUI, ShrUI, CeilDivUI].iter().filter(|_| is_narrow || self.overflows));
        }
        let opcode = self.pick(&opcodes);
        let rhs = match opcode {
            ShlI | ShrSI | ShrUI if self.rng.bool() => self.b.int(ty, self.rng.i64(0..5)),
            ShlI | ShrSI | ShrUI => {
                let three = self.b.int(ty, 3);
                self.b.binary(AndI, rhs, three)
            }
            MulI if !self.overflows => self.uniform(ty),
            DivSI | RemSI | DivUI | RemUI | CeilDivSI | CeilDivUI | FloorDivSI => self.divisor(rhs),
            _ => rhs,
        };
        self.b.binary(opcode, lhs, rhs)
    }

    /// Never zero, and positive where it is a scalar that is not constant.
    fn divisor(&mut self, value: Value) -> Value {
        let ty = value.ty(self.b.ir);
        if self.rng.bool() {
            let number = self.pick(&SMALL[1..]);
            return self.b.int(ty, number);
        }
        let (zero, instead) = (self.b.int(ty, 0), self.b.int(ty, 16));
        let predicate = if ty.is_tensor(self.b.ir) { IntPredicate::Ne } else { IntPredicate::Sgt };
        let is_allowed = self.b.compare(predicate, value, zero);
        self.b.select(is_allowed, value, instead)
    }

    fn rearranged(&mut self, ty: Type) -> Value {
        let (shape, element) = (Dims::from(ty.shape(self.b.ir)), ty.element(self.b.ir));
        let source = |this: &mut Self, shape: &[u32]| {
            let ty = this.ty(shape, element);
            this.operand(ty)
        };
        match (&shape[..], self.rng.usize(..3)) {
            (&[4, 1], _) | (&[1, 8], _) => {
                let src = source(self, &[shape[0] * shape[1]]);
                ExpandDims::build(&mut self.b, ty, src, (shape[1] == 1).into()).out(self.b.ir)
            }
            (&[4, 8], 0) => {
                let thin = self.pick(&[[4, 1], [1, 8]]);
                let src = source(self, &thin);
                self.b.simple(Opcode::Broadcast, ty, &[src])
            }
            (&[rows, columns], 1) => {
                let src = source(self, &[columns, rows]);
                Trans::build(&mut self.b, ty, src, [1, 0][..].into()).out(self.b.ir)
            }
            (&[32] | &[_, _], _) => {
                let from = self.pick::<&[u32]>(&[&[32], &[4, 8], &[8, 4]]);
                let src = source(self, from);
                self.b.simple(Opcode::Reshape, ty, &[src])
            }
            (&[8], 0) => {
                let (halves, pairs) = ([source(self, &[4]), source(self, &[4])], self.ty(&[4, 2], element));
                let joined = self.b.simple(Opcode::Join, pairs, &halves);
                self.b.simple(Opcode::Reshape, ty, &[joined])
            }
            (&[8], _) => {
                let halves = [source(self, &[4]), source(self, &[4])];
                self.b.simple(Opcode::Cat, ty, &halves)
            }
            (&[4], half) => {
                let (src, pairs) = (source(self, &[8]), self.ty(&[4, 2], element));
                let pairs = self.b.simple(Opcode::Reshape, pairs, &[src]);
                Split::build(&mut self.b, ty, ty, pairs).results(self.b.ir)[half % 2]
            }
            _ => self.operand(ty),
        }
    }

    /// Fills a new block of `region`, and leaves the builder at its end. Returns it with the next value of `carried`,
    /// or of its last argument.
    fn block(
        &mut self,
        region: warploom_dialect::Region,
        args: &[Type],
        carried: Value,
        depth: usize,
    ) -> (Block, Value) {
        let (block, scope) = (self.b.ir.append_block(region), self.pool.len());
        self.b.position = Position::End(block);
        let args: Values = args.iter().map(|&ty| self.b.ir.append_arg(block, ty, self.b.location)).collect();
        args.iter().for_each(|&arg| self.define(arg));
        let mut next = args.last().copied().unwrap_or(carried);
        let ty = next.ty(self.b.ir);
        self.statements(3, depth);
        for _ in 0..self.rng.usize(..3) {
            next = match self.rng.usize(..6) {
                0 => self.computed(ty),
                1 if depth < 2 => self.carrying(next, depth + 1),
                _ if ty.element(self.b.ir).pointee(self.b.ir).is_some() => {
                    let offsets = ty.with_element(self.b.ir, Type::I32);
                    let step = self.uniform(offsets);
                    self.b.binary(Opcode::AddPtr, next, step)
                }
                _ => {
                    let (opcode, step) = (self.pick(&[Opcode::AddI, Opcode::SubI]), self.uniform(ty));
                    self.b.binary(opcode, next, step)
                }
            };
            self.define(next);
        }
        self.pool.truncate(scope);
        (block, next)
    }

    fn control_flow(&mut self, ty: Type, depth: usize) -> Value {
        let init = self.operand(ty);
        self.carrying(init, depth)
    }

    /// A conditional or a short loop that changes `init`.
    fn carrying(&mut self, init: Value, depth: usize) -> Value {
        let (ty, outside) = (init.ty(self.b.ir), self.b.position);
        let [lower, upper, step] = [[0, -4, 4, 2], [0, 4, 8, 7], [4, 4, 8, 6]].map(|choices| {
            let number = self.pick(&choices);
            self.b.int(Type::I32, number)
        });
        let op = match self.rng.usize(..4) {
            0 => {
                let condition = self.operand(Type::I1);
                let op = If::build(&mut self.b, &[ty], condition);
                for region in op.regions(self.b.ir).to_vec() {
                    let (_, next) = self.block(region, &[], init, depth);
                    Yield::build(&mut self.b, &[next]);
                }
                *op
            }
            1 => {
                let op = While::build(&mut self.b, &[Type::I32, ty], &[lower, init]);
                let (block, next) = self.block(op.before(self.b.ir), &[Type::I32, ty], init, depth);
                let index = block.args(self.b.ir)[0];
                let goes_on = self.b.compare(IntPredicate::Slt, index, upper);
                Condition::build(&mut self.b, goes_on, &[index, next]);
                let (block, next) = self.block(op.after(self.b.ir), &[Type::I32, ty], init, depth);
                let index = self.b.binary(Opcode::AddI, block.args(self.b.ir)[0], step);
                Yield::build(&mut self.b, &[index, next]);
                *op
            }
            _ => {
                let op = For::build(&mut self.b, &[ty], lower, upper, step, &[init]);
                let (_, next) = self.block(op.body_region(self.b.ir), &[Type::I32, ty], init, depth);
                Yield::build(&mut self.b, &[next]);
                *op
            }
        };
        self.b.position = outside;
        *op.results(self.b.ir).last().unwrap()
    }
}
