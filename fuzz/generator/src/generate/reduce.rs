//! Reductions and scans. Every combiner is associative, and those of reductions commute.

use super::elementwise::FLOAT_EXTREMES;
use super::value::{declarations, list, types};
use super::{Element, Generator, Value};

#[derive(Clone, Copy, PartialEq)]
pub enum Fold {
    Reduce,
    Scan { reverse: bool },
}

impl Generator {
    pub(super) fn fold(
        &mut self,
        fold: Fold,
        sources: &[Value],
        axis: usize,
        combine: impl FnOnce(&mut Self, &[Value], &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        let mut shape = sources[0].shape.clone();
        let (name, attrs) = match fold {
            Fold::Scan { reverse } => ("tt.scan", format!(", reverse = {reverse}")),
            Fold::Reduce => {
                shape.remove(axis);
                ("tt.reduce", String::new())
            }
        };
        let mut each = |shape: &[u32]| sources.iter().map(|x| self.fresh(shape, x.element)).collect::<Vec<_>>();
        let (outs, left, right) = (each(&shape), each(&[]), each(&[]));
        self.line(format_args!("{} = \"{name}\"({}) <{{axis = {axis} : i32{attrs}}}> ({{", list(&outs), list(sources)));
        self.line(format_args!("^bb0({}, {}):", declarations(&left), declarations(&right)));
        self.depth += 1;
        let combined = combine(self, &left, &right);
        self.line(format_args!("{name}.return {} : {}", list(&combined), types(&combined)));
        self.depth -= 1;
        self.line(format_args!("}}) : ({}) -> ({})", types(sources), types(&outs)));
        outs
    }

    /// With an op of the `arith` dialect.
    pub(super) fn reduce_with(&mut self, name: &str, x: &Value, axis: usize) -> Value {
        self.fold(Fold::Reduce, std::slice::from_ref(x), axis, |g, a, b| vec![g.binary(name, &a[0], &b[0])]).remove(0)
    }

    pub(super) fn sum(&mut self, x: &Value, axis: usize) -> Value {
        let (name, x) = self.summand(x, axis);
        self.reduce_with(name, &x, axis)
    }

    /// The op that adds, and values whose every partial sum is exact.
    fn summand(&mut self, x: &Value, axis: usize) -> (&'static str, Value) {
        let (x, length) = (self.computable(x), u64::from(x.shape[axis]));
        if !x.element.is_float() {
            return ("addi", x);
        }
        let element = if x.element.whole_limit() < 2 * length { Element::F32 } else { x.element };
        ("addf", self.whole(&x, element, element.whole_limit() / length))
    }

    fn monoid(&mut self, x: &Value, axis: usize) -> (&'static str, Value) {
        match x.element {
            Element::I1 => (self.pick(&["andi", "ori", "xori"]), x.clone()),
            _ if self.rng.bool() => self.summand(x, axis),
            Element::Float(_) => (self.pick(FLOAT_EXTREMES), self.computable(x)),
            Element::Int(_) => (self.pick(&["minsi", "maxsi", "minui", "maxui", "andi", "ori", "xori"]), x.clone()),
        }
    }

    pub(super) fn reduction_or_scan(&mut self, x: &Value) -> Vec<Value> {
        let fold = if self.one_in(3) { Fold::Scan { reverse: self.rng.bool() } } else { Fold::Reduce };
        let axis = self.rng.usize(..x.rank());
        let outs = match self.rng.u32(..6) {
            0 => self.arg_max(fold, x, axis),
            1 | 2 if fold != Fold::Reduce => self.linear_recurrence(fold, x, axis),
            choice => {
                let mut monoids = vec![self.monoid(x, axis)];
                if choice == 3 {
                    let other = self.shaped(&x.shape);
                    monoids.push(self.monoid(&other, axis));
                }
                let (names, sources): (Vec<_>, Vec<_>) = monoids.into_iter().unzip();
                self.fold(fold, &sources, axis, |g, a, b| {
                    names.iter().enumerate().map(|(index, name)| g.binary(name, &a[index], &b[index])).collect()
                })
            }
        };
        if fold != Fold::Reduce || self.rng.bool() {
            return outs;
        }
        // As in a softmax, the result goes back over what it came from.
        let back = |out| {
            let thin = self.expand(out, axis);
            self.spread(&thin, &x.shape)
        };
        outs.iter().map(back).collect()
    }

    pub(super) fn histogram(&mut self, x: &Value) -> Value {
        let (flat, bins) = (self.reshape(x, &[x.count()]), self.pick(&[2, 16, 32, 128]));
        let mut operands = vec![self.indices(&flat, bins)];
        if self.rng.bool() {
            operands.push(self.condition(&flat));
        }
        self.op(&[bins], Element::I32, format_args!("tt.histogram {} : {} ->", list(&operands), operands[0].ty))
    }

    /// The largest value, and the first position that has it.
    fn arg_max(&mut self, fold: Fold, x: &Value, axis: usize) -> Vec<Value> {
        let x = self.computable(x);
        let (greater, equal) = if x.element.is_float() { ("ogt", "oeq") } else { ("sgt", "eq") };
        let sources = [self.whole(&x, x.element, 20), self.positions(&x.shape, axis)];
        self.fold(fold, &sources, axis, |g, a, b| {
            let (is_greater, is_equal) = (g.compare(greater, &a[0], &b[0]), g.compare(equal, &a[0], &b[0]));
            let is_earlier = g.compare("slt", &a[1], &b[1]);
            let wins_tie = g.binary("andi", &is_equal, &is_earlier);
            let wins = g.binary("ori", &is_greater, &wins_tie);
            vec![g.select(&wins, &a[0], &b[0]), g.select(&wins, &a[1], &b[1])]
        })
    }

    /// Composes maps `y -> factor * y + term`, which do not commute. Odd factors never wrap to zero.
    fn linear_recurrence(&mut self, fold: Fold, x: &Value, axis: usize) -> Vec<Value> {
        let element = self.pick(&[Element::I8, Element::I16, Element::I32, Element::I64]);
        let terms = self.whole(x, element, 1000);
        let factors = self.partner(&terms);
        let sources = [self.binary_with("ori", &factors, 1), terms];
        self.fold(fold, &sources, axis, |g, a, b| {
            let scaled = g.binary("muli", &a[1], &b[0]);
            vec![g.binary("muli", &a[0], &b[0]), g.binary("addi", &scaled, &b[1])]
        })
    }
}
