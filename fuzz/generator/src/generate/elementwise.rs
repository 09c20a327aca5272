//! Arithmetic and casts.

use super::{Element, Generator, Value};

const INT_PREDICATES: &[&str] = &["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"];
const FLOAT_PREDICATES: &[&str] =
    &["oeq", "ogt", "oge", "olt", "ole", "one", "ord", "ueq", "ugt", "uge", "ult", "ule", "une", "uno"];
pub const FLOAT_EXTREMES: &[&str] = &["minnumf", "maxnumf", "minimumf", "maximumf"];

impl Generator {
    /// An op of the `arith` dialect.
    pub(super) fn binary(&mut self, name: &str, a: &Value, b: &Value) -> Value {
        let bound = a.bound.zip(b.bound).and_then(|(a, b)| match name {
            "addi" | "addf" | "subi" | "subf" => a.checked_add(b),
            "muli" | "mulf" => a.checked_mul(b),
            "minsi" | "maxsi" => Some(a.max(b)),
            _ => FLOAT_EXTREMES.contains(&name).then_some(a.max(b)),
        });
        self.op_like(a, format_args!("arith.{name} {a}, {b} :")).within(bound)
    }

    pub(super) fn binary_with(&mut self, name: &str, a: &Value, number: impl Into<f64>) -> Value {
        let b = self.constant_like(a, number);
        self.binary(name, a, &b)
    }

    /// `add`, `sub` or `mul`, on integers or floats.
    pub(super) fn arithmetic(&mut self, stem: &str, a: &Value, b: &Value) -> Value {
        self.binary(&format!("{stem}{}", if a.element.is_float() { 'f' } else { 'i' }), a, b)
    }

    /// `a + b`, or else `a - b`: a dot may be made to accumulate into what is added to it, and then rounds differently.
    pub(super) fn add_any(&mut self, a: &Value, b: &Value) -> Value {
        let is_exact = !a.element.is_float() || a.bound.zip(b.bound).is_some_and(|(a, b)| a + b <= 1 << 11);
        self.arithmetic(if is_exact || !self.has_dots { "add" } else { "sub" }, a, b)
    }

    pub(super) fn compare(&mut self, predicate: &str, a: &Value, b: &Value) -> Value {
        let (out, kind) = (self.fresh(&a.shape, Element::I1), if a.element.is_float() { 'f' } else { 'i' });
        self.line(format_args!("{out} = arith.cmp{kind} {predicate}, {a}, {b} : {}", a.ty));
        out
    }

    pub(super) fn select(&mut self, condition: &Value, a: &Value, b: &Value) -> Value {
        let condition_type = if condition.shape.is_empty() { String::new() } else { format!(" {},", condition.ty) };
        let bound = a.bound.zip(b.bound).map(|(a, b)| a.max(b));
        self.op_like(a, format_args!("arith.select {condition}, {a}, {b} :{condition_type}")).within(bound)
    }

    pub(super) fn convert(&mut self, name: &str, x: &Value, to: Element) -> Value {
        self.op(&x.shape, to, format_args!("arith.{name} {x} : {} to", x.ty))
    }

    pub(super) fn bitcast(&mut self, x: &Value, to: Element) -> Value {
        self.op(&x.shape, to, format_args!("tt.bitcast {x} : {} ->", x.ty))
    }

    /// Any conversion that Triton writes. Whole numbers that both types hold keep their values.
    pub(super) fn cast(&mut self, x: &Value, to: Element) -> Value {
        use Element::{Float, Int};
        let (from, widens) = (x.element, x.element.bits() < to.bits());
        let is_signed = from != Element::I1 && (x.bound.is_some() || self.rng.bool());
        let bound = if from == Element::I1 { Some(1) } else { x.bound };
        let out = match (from, to) {
            _ if from == to => return x.clone(),
            (Int(_), Int(_)) if !widens => self.convert("trunci", x, to),
            (Int(_), Int(_)) => self.convert(if is_signed { "extsi" } else { "extui" }, x, to),
            (Int(_), Float(_)) if !to.is_fp8() => self.convert(if is_signed { "sitofp" } else { "uitofp" }, x, to),
            (Float(_), Int(1)) if !from.is_fp8() => {
                let zero = self.constant_like(x, 0);
                self.compare("ogt", x, &zero)
            }
            (Float(_), Int(_)) if !from.is_fp8() => return self.float_to_int(x, to),
            (Float(_), Float(_)) if from.bits() != to.bits() => self.float_to_float(x, to),
            _ => {
                let single = self.cast(x, Element::F32);
                return self.cast(&single, to);
            }
        };
        out.within(bound)
    }

    fn float_to_float(&mut self, x: &Value, to: Element) -> Value {
        let (widens, has_fp8) = (x.element.bits() < to.bits(), x.element.is_fp8() || to.is_fp8());
        let rounding = match (widens, has_fp8) {
            (true, true) => "",
            (true, false) => return self.convert("extf", x, to),
            (false, _) if self.one_in(5) => ", rounding = rtz",
            (false, true) => ", rounding = rtne",
            (false, false) => return self.convert("truncf", x, to),
        };
        self.op(&x.shape, to, format_args!("tt.fp_to_fp {x}{rounding} : {} ->", x.ty))
    }

    /// A float out of range has no defined conversion, so it is clamped first.
    fn float_to_int(&mut self, x: &Value, to: Element) -> Value {
        if x.bound.is_some_and(|bound| bound <= to.whole_limit()) {
            return self.convert("fptosi", x, to).within(x.bound);
        }
        let limit = (1u64 << (to.bits() - 2)).min(if x.element == Element::F16 { 1 << 15 } else { 1 << 28 });
        let (name, lowest) = self.pick(&[("fptosi", -(limit as f64)), ("fptoui", 0.0)]);
        let (low, high) = (self.constant_like(x, lowest), self.constant_like(x, limit as f64));
        let clamped = self.op_like(x, format_args!("tt.clampf {x}, {low}, {high}, propagateNan = none :"));
        self.convert(name, &clamped, to).within(Some(limit))
    }

    /// The bits of a float, but 0 for the NaNs and zeros, whose bits are left open.
    pub(super) fn bits_of(&mut self, x: &Value) -> Value {
        let comparable = self.computable(x);
        let zero = self.constant_like(&comparable, 0);
        let is_settled = self.compare("one", &comparable, &zero);
        let bits = self.bitcast(x, Element::Int(x.element.bits()));
        let zero = self.constant_like(&bits, 0);
        self.select(&is_settled, &bits, &zero)
    }

    /// Widens the types that Triton does no arithmetic in.
    pub(super) fn computable(&mut self, x: &Value) -> Value {
        let to = match x.element {
            Element::I1 => Element::I32,
            fp8 if fp8.is_fp8() => self.pick(&[Element::F16, Element::BF16, Element::F32]),
            other => other,
        };
        self.cast(x, to)
    }

    /// Whole numbers of type `to` and of at most `limit`. If `x` is not such already, they are a hash of it.
    pub(super) fn whole(&mut self, x: &Value, to: Element, limit: u64) -> Value {
        let limit = limit.min(to.whole_limit()).clamp(1, 1 << 20);
        if x.bound.is_some_and(|bound| bound <= limit) {
            return self.cast(x, to);
        }
        let bits = if x.element.is_float() { self.bits_of(x) } else { x.clone() };
        let mut word = self.cast(&bits, Element::I32);
        if x.element == Element::F64 {
            let high = self.binary_with("shrui", &bits, 32);
            let high = self.cast(&high, Element::I32);
            word = self.binary("xori", &word, &high);
        }
        let residue = self.binary_with("remui", &word, 2 * limit as u32 + 1);
        let centred = self.binary_with("subi", &residue, limit as u32).within(Some(limit));
        self.cast(&centred, to)
    }

    pub(super) fn condition(&mut self, x: &Value) -> Value {
        if x.element == Element::I1 {
            return x.clone();
        }
        let x = self.computable(x);
        let other = self.partner(&x);
        let predicate = self.pick(if x.element.is_float() { FLOAT_PREDICATES } else { INT_PREDICATES });
        self.compare(predicate, &x, &other)
    }

    pub(super) fn elementwise(&mut self, x: &Value) -> Value {
        match self.rng.u32(..12) {
            0..=2 => {
                let to = self.element();
                self.cast(x, to)
            }
            3 => self.condition(x),
            4 => {
                let shape = if self.one_in(4) { &[] } else { &x.shape[..] };
                let (source, other) = (self.shaped(shape), self.partner(x));
                let condition = self.condition(&source);
                self.select(&condition, x, &other)
            }
            5 if x.element.is_float() => self.bits_of(x),
            _ if x.element == Element::I1 => {
                let (name, other) = (self.pick(&["andi", "ori", "xori"]), self.partner(x));
                self.binary(name, x, &other)
            }
            _ if x.element.is_float() => {
                let x = self.computable(x);
                self.float_op(&x)
            }
            _ => self.int_op(x),
        }
    }

    fn int_op(&mut self, x: &Value) -> Value {
        let (y, bits) = (self.partner(x), x.element.bits());
        let (names, y): (&[&str], _) = match self.rng.u32(..10) {
            0 => (&["shli", "shrsi", "shrui"], self.binary_with("andi", &y, bits - 1)),
            1 => {
                let low = self.binary_with("andi", &y, 63);
                (&["divsi", "divui", "remsi", "remui"], self.binary_with("addi", &low, 1))
            }
            2 => {
                let divisor = self.pick(&[1, 2, 3, 4, 7, 8, 16, 24, -2, -5]);
                (&["divsi", "divui", "remsi", "remui"], self.constant_like(x, divisor))
            }
            3 if bits >= 32 => return self.op_like(x, format_args!("tt.mulhiui {x}, {y} :")),
            3 => return self.op_like(x, format_args!("math.absi {x} :")),
            4 => {
                let floats = [Element::E4M3, Element::E5M2, Element::F16, Element::BF16, Element::F32, Element::F64];
                let to = self.pick(&floats.into_iter().filter(|float| float.bits() == bits).collect::<Vec<_>>());
                return self.bitcast(x, to);
            }
            5 => (&["minsi", "maxsi", "minui", "maxui"], y),
            _ => (&["addi", "addi", "subi", "muli", "andi", "ori", "xori"], y),
        };
        let name = self.pick(names);
        self.binary(name, x, &y)
    }

    fn float_op(&mut self, x: &Value) -> Value {
        let (y, extreme) = (self.partner(x), self.pick(FLOAT_EXTREMES));
        match self.rng.u32(..10) {
            0 => {
                let name = self.pick(&["arith.negf", "math.absf", "math.floor", "math.ceil"]);
                self.op_like(x, format_args!("{name} {x} :")).within(x.bound)
            }
            1 => self.binary(extreme, x, &y),
            2 => {
                let limit = x.element.whole_limit().isqrt();
                let (x, y) = (self.whole(x, x.element, limit), self.whole(&y, x.element, limit));
                self.binary("mulf", &x, &y)
            }
            // A product that rounds must not reach a sum, with which it may be fused.
            3 => {
                let product = self.binary("mulf", x, &y);
                self.binary(extreme, &product, &y)
            }
            // Turing rounds a bf16 `fma` twice.
            4 if x.element != Element::BF16 => {
                let z = self.partner(x);
                self.op_like(x, format_args!("math.fma {x}, {y}, {z} :"))
            }
            5 if x.element.bits() >= 32 => self.op_like(x, format_args!("tt.precise_sqrt {x} :")),
            // Dividing by zero would show its sign.
            6 if x.element.bits() >= 32 => {
                let (zero, three) = (self.constant_like(x, 0), self.constant_like(x, 3));
                let is_zero = self.compare("oeq", &y, &zero);
                let divisor = self.select(&is_zero, &three, &y);
                self.op_like(x, format_args!("tt.precise_divf {x}, {divisor} :"))
            }
            _ if self.pick(&[true, false]) => self.add_any(x, &y),
            _ => self.binary("subf", x, &y),
        }
    }

    /// Stores a function that is not rounded exactly. For arguments up to 4, each is within 16 units of the last place.
    pub(super) fn store_approximation(&mut self, x: &Value) {
        let (element, epsilon) = self.pick(&[(Element::F32, f64::from(f32::EPSILON)), (Element::F64, f64::EPSILON)]);
        let whole = self.whole(x, element, 64);
        let x = self.binary_with("mulf", &whole, 0.0625);
        let name = self.pick(&["exp", "exp2", "log", "log2", "sin", "cos", "sqrt", "erf", "tanh"]);
        let result = self.op_like(&x, format_args!("math.{name} {x} :"));
        let position = self.store(&result);
        self.inputs[position].tolerance = 16.0 * epsilon;
    }
}
