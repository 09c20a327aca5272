//! Random dataflow: each statement takes values from a pool and adds its results to it.

use super::fill::Fill;
use super::{Element, Family, Generator, Value};

const MAX_DEPTH: usize = 2;

pub struct Entry {
    value: Value,
    is_used: bool,
}

impl Generator {
    pub(super) fn kernel(&mut self) {
        match self.family {
            Family::Merged => return self.merged_loop(),
            Family::Tiled => return self.tiled_matmul(),
            Family::Attention => return self.attention(),
            Family::Rounding => return self.rounded_sum(),
            Family::Small => return self.small_program(),
            Family::Rows => return if self.one_in(3) { self.two_passes() } else { self.row_program() },
            Family::Waiting => {
                let x = self.operand();
                self.spin_wait(&x);
            }
            Family::Plain | Family::Aliased => {}
        }
        match self.rng.u32(..20) {
            0..=7 if !self.seeks_producer => {
                let count = self.rng.u32(2..=12);
                self.statements(count);
            }
            8 | 9 => self.persistent_products(),
            10 => (0..2).for_each(|_| self.products_and_epilogue()),
            // What an epilogue writes back is read only by a later trip or a later loop.
            11..=14 if self.family == Family::Aliased => self.persistent_products(),
            15 if self.family == Family::Aliased => (0..2).for_each(|_| self.products_and_epilogue()),
            _ => self.products_and_epilogue(),
        }
        self.store_unused(0);
    }

    /// The last programs of the grid may have nothing to do.
    fn small_program(&mut self) {
        self.number_through_axes();
        let body = |g: &mut Self| {
            let (start, count) = (g.pool.len(), g.rng.u32(1..=5));
            g.statements(count);
            g.store_unused(start);
        };
        if self.one_in(3) {
            let (id, busy) = (self.program.index.clone(), self.rng.u32(1..=self.program.count));
            let limit = self.size(busy);
            self.only_if_before(&id, &limit, body);
        } else {
            body(self);
        }
    }

    fn persistent_products(&mut self) {
        let (trips, total) = (self.rng.u32(1..=3), self.int(0));
        let total = self.repeat(trips, &[total], |g, iteration, total| {
            g.products_and_epilogue();
            vec![g.binary("addi", &total[0], iteration)]
        });
        self.offer(total);
    }

    fn products_and_epilogue(&mut self) {
        let products = if self.one_in(5) { self.scaled_matmul() } else { self.matmul() };
        self.write_back(&products);
        // An epilogue may lose an error, so the products are often stored as they are too.
        for product in &products {
            if self.one_in(3) {
                self.store(product);
            }
        }
        self.offer(products);
        let count = self.pick(&[0, 0, 1, 1, 2, 3]);
        self.statements(count);
    }

    pub(super) fn statements(&mut self, count: u32) {
        for _ in 0..count {
            let x = self.operand();
            let results = match self.rng.u32(..33) {
                _ if self.aliases_one_in(3) => self.aliased_statement(&x),
                _ if self.depth < MAX_DEPTH && self.aliases_one_in(8) => self.control_flow(x),
                _ if self.family == Family::Waiting && self.one_in(8) => {
                    self.spin_wait(&x);
                    vec![x]
                }
                0..=5 => self.rearrange(&x),
                6..=10 if x.rank() > 0 => self.reduction_or_scan(&x),
                11..=13 if self.depth < MAX_DEPTH => self.control_flow(x),
                14 | 15 => self.atomic(&x),
                16 => vec![self.look_up(&x)],
                // A barrier would cost a kernel its producer, or its second version.
                17 if !self.seeks_producer && self.family != Family::Rows => vec![self.round_trip(&x)],
                18 if x.count() <= 4 * self.threads => {
                    self.store_approximation(&x);
                    vec![x]
                }
                19..=21
                    if !self.forbids_dots && x.rank() == 2 && x.shape.iter().all(|size| (16..=128).contains(size)) =>
                {
                    vec![self.dot_with(&x)]
                }
                22 | 23 if x.rank() > 0 => vec![self.gather(&x)],
                24 if x.rank() > 0 => vec![self.histogram(&x)],
                25 if x.rank() > 0 => {
                    self.update_in_place(&x);
                    Vec::new()
                }
                _ => vec![self.elementwise(&x)],
            };
            self.offer(results);
        }
    }

    pub(super) fn offer(&mut self, values: Vec<Value>) {
        self.pool.extend(values.into_iter().map(|value| Entry { value, is_used: false }));
    }

    /// Removes the entries from `start` on. Those that nothing used are stored, so that every op is checked.
    pub(super) fn store_unused(&mut self, start: usize) {
        for entry in self.pool.split_off(start).into_iter().filter(|entry| !entry.is_used) {
            self.store(&entry.value);
        }
    }

    /// An entry that passes `test`, most often a late one.
    fn take(&mut self, test: impl Fn(&Value) -> bool) -> Option<Value> {
        let fitting: Vec<usize> = (0..self.pool.len()).filter(|&index| test(&self.pool[index].value)).collect();
        let last = *fitting.last()?;
        let index = if self.rng.bool() { last } else { self.pick(&fitting) };
        self.pool[index].is_used = true;
        Some(self.pool[index].value.clone())
    }

    pub(super) fn operand(&mut self) -> Value {
        let old = if self.one_in(8) { None } else { self.take(|_| true) };
        old.unwrap_or_else(|| {
            let (shape, element) = (self.shape(), self.element());
            self.source(&shape, element)
        })
    }

    /// A value of this shape and any element type.
    pub(super) fn shaped(&mut self, shape: &[u32]) -> Value {
        self.reused(shape, "").unwrap_or_else(|| {
            let element = self.element();
            self.source(shape, element)
        })
    }

    /// Another value of the same type.
    pub(super) fn partner(&mut self, x: &Value) -> Value {
        match self.reused(&x.shape, &x.name) {
            Some(other) => self.cast(&other, x.element),
            None => self.source(&x.shape, x.element),
        }
    }

    fn reused(&mut self, shape: &[u32], except: &str) -> Option<Value> {
        let count: u32 = shape.iter().product();
        let line_of = |x: &Value| shape.iter().rposition(|&size| x.shape == [size]);
        let reshapes = |x: &Value| x.count() == count && !shape.is_empty();
        if self.one_in(4) {
            return None;
        }
        let x = self.take(|x| x.name != except && (x.rank() == 0 || reshapes(x) || line_of(x).is_some()))?;
        let x = match line_of(&x) {
            Some(axis) => self.along(&x, axis, shape.len()),
            None if x.rank() == 0 => x,
            None => self.reshape(&x, shape),
        };
        Some(self.spread(&x, shape))
    }

    fn source(&mut self, shape: &[u32], element: Element) -> Value {
        let x = match self.rng.u32(..8) {
            0 if !element.is_fp8() => {
                let number = self.pick(&[0, 1, 2, -1, 5, 16]);
                self.constant(shape, element, number.into())
            }
            1 if !shape.is_empty() => {
                let (axis, shift) = (self.rng.usize(..shape.len()), self.pick(&[0, 1, 16, -16, -5]));
                let (positions, shift) = (self.positions(shape, axis), self.number(Element::I32, shift));
                let shift = self.spread(&shift, shape);
                self.binary("addi", &positions, &shift)
            }
            2 if shape.len() > 1 => {
                let axis = self.rng.usize(..shape.len());
                let vector = self.source(&shape[axis..=axis], element);
                self.repeated_along(&vector, axis, shape)
            }
            choice => {
                let stored = if element == Element::I1 { Element::I8 } else { element };
                if self.may_use_aliased_loads() && self.aliases_one_in(2) {
                    self.aliased_input(shape, stored)
                } else {
                    self.input(shape, stored, if choice < 5 { Fill::whole(7) } else { Fill::Any })
                }
            }
        };
        self.cast(&x, element)
    }

    pub(super) fn element(&mut self) -> Element {
        use Element as E;
        self.pick(&[
            E::I1,
            E::I8,
            E::I16,
            E::I32,
            E::I32,
            E::I64,
            E::E4M3,
            E::E5M2,
            E::F16,
            E::BF16,
            E::F32,
            E::F32,
            E::F64,
        ])
    }

    pub(super) fn max_elements(&self) -> u32 {
        match self.family {
            Family::Small => 128,
            Family::Rows => 16 * self.threads,
            _ => (16 * self.threads).min(4096),
        }
    }

    pub(super) fn shape(&mut self) -> Vec<u32> {
        match self.rng.u32(..8) {
            0 => Vec::new(),
            1 | 2 if self.family != Family::Small => vec![self.pick(&[16, 16, 32]), self.pick(&[16, 32])],
            _ => {
                let most = self.max_elements().ilog2();
                let bits = self.rng.u32(..most).max(self.rng.u32(..=most));
                self.factors(1 << bits)
            }
        }
    }
}
