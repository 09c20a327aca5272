//! Matrix products. Float products are summed in `f64`, in the order of K, and rounded once.

use warploom_dialect::number::{self, Format};
use warploom_dialect::ops::{Dot, DotScaled, InputPrecision, ScaledFormat, TcGen5Mma, TcGen5MmaScaled, WarpGroupDot};
use warploom_dialect::{FloatKind, Op, Value};

use super::Result;
use super::datum::{Datum, Elements, element_count};
use super::float::Float;
use super::integer::Int;
use super::machine::Machine;
use super::shape::unpack_e2m1;

/// The bits of an `f32` that a tensor core reads as tf32.
const TF32_BITS: u64 = 0xffff_e000;

/// The operands of any kind of dot.
struct Product {
    op: Op,
    a: Factor,
    b: Factor,
    acc: Value,
    /// When false, the accumulator is not read.
    use_acc: bool,
    precision: InputPrecision,
}

#[derive(Clone, Copy)]
struct Factor {
    value: Value,
    /// How to read the elements, if not by their type.
    format: Option<ScaledFormat>,
    scale: Option<Value>,
}

impl Factor {
    fn plain(value: Value) -> Self {
        Self { value, format: None, scale: None }
    }

    fn scaled(value: Value, format: ScaledFormat, scale: Option<Value>) -> Self {
        Self { value, format: Some(format), scale }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    A,
    B,
}

#[derive(Clone, Copy)]
struct Sizes {
    batch: usize,
    m: usize,
    n: usize,
}

impl Machine<'_> {
    pub fn dot(&self, op: Dot) -> Result<Datum> {
        let ir = self.ir;
        let (a, b, precision) = (Factor::plain(op.a(ir)), Factor::plain(op.b(ir)), op.precision(ir));
        self.multiply(Product { op: *op, a, b, acc: op.acc(ir), use_acc: true, precision }).map(Datum::Elements)
    }

    pub fn dot_scaled(&self, op: DotScaled) -> Result<Datum> {
        let ir = self.ir;
        let a = Factor::scaled(op.a(ir), op.a_format(ir), op.a_scale(ir));
        let b = Factor::scaled(op.b(ir), op.b_format(ir), op.b_scale(ir));
        let product = Product { op: *op, a, b, acc: op.acc(ir), use_acc: true, precision: InputPrecision::Ieee };
        self.multiply(product).map(Datum::Elements)
    }

    pub fn warp_group_dot(&mut self, op: WarpGroupDot) -> Result<Datum> {
        let ir = self.ir;
        let (a, b, precision) = (Factor::plain(op.a(ir)), Factor::plain(op.b(ir)), op.precision(ir));
        let use_acc = op.use_acc(ir).map_or(Ok(true), |flag| self.is_true(flag))?;
        let out = self.multiply(Product { op: *op, a, b, acc: op.acc(ir), use_acc, precision })?;
        if op.is_async(ir) {
            let in_memory = [a, b].iter().filter_map(|factor| self.view(factor.value).ok()).cloned().collect();
            self.in_flight.start_dot(in_memory);
        } else {
            // Dots complete in order.
            self.in_flight.wait_for_dots(0);
        }
        Ok(Datum::Elements(out))
    }

    pub fn tc_gen5_mma(&mut self, op: TcGen5Mma) -> Result<()> {
        let ir = self.ir;
        let factors = [op.a(ir), op.b(ir)].map(Factor::plain);
        if self.is_true(op.predicate(ir))? {
            self.multiply_in_place(*op, factors, op.acc(ir), op.use_acc(ir))?;
            self.report_dot(*op, op.is_async(ir).0, op.barriers(ir), op.barrier_predicates(ir))?;
        }
        Ok(())
    }

    pub fn tc_gen5_mma_scaled(&mut self, op: TcGen5MmaScaled) -> Result<()> {
        let ir = self.ir;
        let a = Factor::scaled(op.a(ir), op.a_format(ir), Some(op.a_scale(ir)));
        let b = Factor::scaled(op.b(ir), op.b_format(ir), Some(op.b_scale(ir)));
        if self.is_true(op.predicate(ir))? {
            self.multiply_in_place(*op, [a, b], op.acc(ir), op.use_acc(ir))?;
            self.report_dot(*op, op.is_async(ir).0, op.barriers(ir), op.barrier_predicates(ir))?;
        }
        Ok(())
    }

    fn multiply_in_place(&mut self, op: Op, [a, b]: [Factor; 2], acc: Value, use_acc: Value) -> Result<()> {
        let product = Product { op, a, b, acc, use_acc: self.is_true(use_acc)?, precision: InputPrecision::Tf32 };
        self.write(op, acc, &self.multiply(product)?)?;
        let operands: Vec<Value> = [a.value, b.value].into_iter().chain(a.scale).chain(b.scale).collect();
        self.start_tensor_dot(&operands, acc)
    }

    /// Has a `tcgen05` dot arrive at those of `barriers` whose predicates hold. One that is not asynchronous ends here.
    fn report_dot(&mut self, op: Op, is_async: bool, barriers: &[Value], predicates: &[Value]) -> Result<()> {
        for (&barrier, &predicate) in barriers.iter().zip(predicates) {
            if self.is_true(predicate)? {
                self.commit_tensor_dots(op, barrier)?;
            }
        }
        if !is_async {
            self.retire_tensor_dots(u64::MAX);
        }
        Ok(())
    }

    fn multiply(&self, product: Product) -> Result<Elements> {
        let (ir, Product { op, acc, .. }) = (self.ir, &product);
        let mismatch = || op.error(ir, "the shapes of the operands do not make a matrix product");
        let &[ref batch @ .., m, n] = acc.shape(ir) else { return Err(mismatch()) };
        let sizes = Sizes { batch: element_count(batch), m: m as usize, n: n as usize };
        let start = match product.use_acc {
            true => self.read(*op, *acc)?,
            false => self.elements_or(None, 0, element_count(acc.shape(ir)))?,
        };
        if let Some(float) = acc.element(ir).as_float(ir).map(Float) {
            let (a, b) = (self.real_factor(&product, Side::A, sizes)?, self.real_factor(&product, Side::B, sizes)?);
            let mut sums: Vec<_> = start.iter().map(|&bits| float.decode(bits)).collect();
            accumulate(sizes, &a, &b, &mut sums, |sum, a, b| sum + a * b).ok_or_else(mismatch)?;
            return Ok(sums.into_iter().map(|sum| float.encode(sum)).collect());
        }
        let integers = |factor: Factor| {
            let int = factor.value.element(ir).as_int(ir).map(|_| Int::of(ir, factor.value));
            let int = int.ok_or_else(|| op.error(ir, "an integer accumulator needs integer operands"))?;
            Ok(self.read(*op, factor.value)?.iter().map(|&bits| int.signed(bits) as u64).collect())
        };
        let [a, b]: [Result<Vec<u64>>; 2] = [product.a, product.b].map(integers);
        let mut sums = start.to_vec();
        accumulate(sizes, &a?, &b?, &mut sums, |sum, a, b| sum.wrapping_add(a.wrapping_mul(b))).ok_or_else(mismatch)?;
        let int = Int::of(ir, *acc);
        Ok(sums.into_iter().map(|sum| int.wrap(sum)).collect())
    }

    /// The numbers that one operand stands for: unpacked, decoded and scaled.
    fn real_factor(&self, product: &Product, side: Side, sizes: Sizes) -> Result<Vec<f64>> {
        let (ir, op) = (self.ir, product.op);
        let (factor, lines) = if side == Side::A { (product.a, sizes.m) } else { (product.b, sizes.n) };
        let (codes, shape) = (self.read(op, factor.value)?, factor.value.shape(ir));
        let decode = |kind, kept: u64| codes.iter().map(|&code| number::decode(kind, code & kept)).collect();
        let mut values: Vec<f64> = match (factor.format, factor.value.element(ir).as_float(ir)) {
            (Some(ScaledFormat::E2M1), _) => {
                // The bytes are packed along M or N if that dimension is short of the result's, else along K.
                let last = shape.len() - 1;
                let (outer, k) = if side == Side::A { (last - 1, last) } else { (last, last - 1) };
                unpack_e2m1(&codes, shape, if (shape[outer] as usize) < lines { outer } else { k })
            }
            (Some(ScaledFormat::E2M3), _) => codes.iter().map(|&code| Format::E2M3.decode(code)).collect(),
            (Some(ScaledFormat::E3M2), _) => codes.iter().map(|&code| Format::E3M2.decode(code)).collect(),
            (Some(ScaledFormat::E4M3), _) => decode(FloatKind::F8E4M3FN, u64::MAX),
            (Some(ScaledFormat::E5M2), _) => decode(FloatKind::F8E5M2, u64::MAX),
            (Some(ScaledFormat::Bf16), _) => decode(FloatKind::BF16, u64::MAX),
            (Some(ScaledFormat::Fp16), _) => decode(FloatKind::F16, u64::MAX),
            (None, Some(FloatKind::F32)) if product.precision == InputPrecision::Tf32 => {
                decode(FloatKind::F32, TF32_BITS)
            }
            (None, Some(kind)) => decode(kind, u64::MAX),
            (None, None) => {
                let int = Int::of(ir, factor.value);
                codes.iter().map(|&code| int.signed(code) as f64).collect()
            }
        };
        let Some(scale) = factor.scale else { return Ok(values) };

        // Either side has a row of scales for each of its lines along K.
        let kind = scale.element(ir).as_float(ir);
        let decode = |&code: &u64| kind.map_or(number::decode_e8m0(code as u8), |kind| number::decode(kind, code));
        let scales: Vec<f64> = self.read(op, scale)?.iter().map(decode).collect();
        if !(scales.len().is_multiple_of(sizes.batch * lines) && values.len().is_multiple_of(scales.len())) {
            return Err(op.error(ir, "the shape of a scale does not fit its operand"));
        }
        let (k, block) = (values.len() / (sizes.batch * lines), values.len() / scales.len());
        for (offset, value) in values.iter_mut().enumerate() {
            let k_major = match side {
                Side::A => offset,
                Side::B => (offset / (k * lines) * lines + offset % lines) * k + offset / lines % k,
            };
            *value *= scales[k_major / block];
        }
        Ok(values)
    }
}

/// Adds `a * b` to `sums`, or returns `None` if the lengths disagree.
fn accumulate<T: Copy>(sizes: Sizes, a: &[T], b: &[T], sums: &mut [T], step: impl Fn(T, T, T) -> T) -> Option<()> {
    let Sizes { batch, m, n } = sizes;
    let k = a.len() / (batch * m);
    if k == 0 || a.len() != batch * m * k || b.len() != batch * k * n {
        return None;
    }
    for (row, (a_row, sums)) in a.chunks(k).zip(sums.chunks_mut(n)).enumerate() {
        for (&a, b_row) in a_row.iter().zip(b[row / m * k * n..].chunks(n)) {
            for (sum, &b) in sums.iter_mut().zip(b_row) {
                *sum = step(*sum, a, b);
            }
        }
    }
    Some(())
}
