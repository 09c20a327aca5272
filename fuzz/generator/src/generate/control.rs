//! Branches and loops.

use super::value::{declarations, list, types};
use super::{Element, Family, Generator, Slot, Value};

impl Generator {
    /// Writes a block that yields what `body` returns, and stores what else it left unused.
    fn block(&mut self, body: impl FnOnce(&mut Self) -> Vec<Value>) -> Vec<Value> {
        let (outer, slot, loops) = (self.pool.len(), self.slot.clone(), self.loops.len());
        self.depth += 1;
        let results = body(self);
        self.store_unused(outer);
        if !results.is_empty() {
            self.line(format_args!("scf.yield {} : {}", list(&results), types(&results)));
        }
        self.depth -= 1;
        self.slot = slot;
        self.loops.truncate(loops);
        results
    }

    fn unbounded_like(&mut self, values: &[Value]) -> Vec<Value> {
        values.iter().map(|value| self.renamed(value).within(None)).collect()
    }

    /// `arm` is told whether it writes the first one, and returns values of the types of `like`.
    pub(super) fn branch(
        &mut self,
        condition: &Value,
        like: &[Value],
        mut arm: impl FnMut(&mut Self, bool) -> Vec<Value>,
    ) -> Vec<Value> {
        let outs = self.unbounded_like(like);
        self.line(format_args!("{} = scf.if {condition} -> ({}) {{", list(&outs), types(&outs)));
        self.block(|g| arm(g, true));
        self.line("} else {");
        self.block(|g| arm(g, false));
        self.line("}");
        outs
    }

    /// A conditional with one arm and no results.
    pub(super) fn when(&mut self, condition: &Value, arm: impl FnOnce(&mut Self)) {
        self.line(format_args!("scf.if {condition} {{"));
        self.block(|g| {
            arm(g);
            Vec::new()
        });
        self.line("}");
    }

    /// A loop of up to `trips` iterations. `body` gets the iteration's number, from 0, and the carried values.
    pub(super) fn repeat(
        &mut self,
        trips: u32,
        inits: &[Value],
        body: impl FnOnce(&mut Self, &Value, &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        if self.spoils_one_in(8) {
            let (outs, carried, bindings) = self.loop_values(inits);
            let (zero, end) = (self.int(0), self.number(Element::I32, trips.into()));
            let [counter, tested, last] = [(); 3].map(|()| self.fresh(&[], Element::I32));
            let all = types(inits);
            let results = list(&outs);
            self.line(format_args!(
                "{last}, {results} = scf.while ({tested} = {zero}, {bindings}) : (i32, {all}) -> (i32, {all}) {{"
            ));
            self.depth += 1;
            let goes_on = self.compare("slt", &tested, &end);
            self.line(format_args!("scf.condition({goes_on}) {tested}, {} : i32, {all}", list(&carried)));
            self.depth -= 1;
            let carried = self.unbounded_like(inits);
            self.line("} do {");
            self.line(format_args!("^bb0({counter}: i32, {}):", declarations(&carried)));
            self.block(|g| {
                g.enter_iteration(&counter, trips);
                let results = body(g, &counter, &carried);
                [vec![g.binary_with("addi", &counter, 1)], results].concat()
            });
            self.line("}");
            return outs;
        }

        let element = if self.one_in(8) { Element::I64 } else { Element::I32 };
        // A producer must see that addresses move on evenly. An unknown step, or a division by it, would hide that.
        let strides: &[i64] = if self.seeks_producer { &[1] } else { &[1, 1, 1, 3, 32] };
        let (first, stride) = (self.pick(&[0, 0, 0, 0, 5, -3]), self.pick(strides));
        // The last step may pass the end.
        let last = first + stride * i64::from(trips) - self.rng.i64(0..stride);
        let [start, end] = [first, last].map(|number| self.number(element, number));
        let step = if self.seeks_producer { self.constant(&[], element, 1.0) } else { self.number(element, stride) };
        // The reference for a rounded sum counts on every trip.
        let end = if self.family != Family::Rounding && self.one_in(6) {
            self.fewer_in_later_programs(&end, &step)
        } else {
            end
        };
        let earlier_touches = self.touches.len();
        let outs = self.open_for([&start, &end, &step], inits, |g, counter, carried| {
            let passed = if first == 0 { counter.clone() } else { g.binary("subi", counter, &start) };
            let iteration = if stride == 1 { passed } else { g.binary("divsi", &passed, &step) };
            let iteration = g.cast(&iteration, Element::I32);
            g.enter_iteration(&iteration, trips);
            body(g, &iteration, carried)
        });
        let has = |writes| self.touches[earlier_touches..].iter().any(|touch| touch.writes == writes);
        let may_have_stages = !(has(true) && has(false));
        match (may_have_stages && self.one_in(5)).then(|| self.rng.u32(1..=4)) {
            Some(stages) => self.line(format_args!("}} {{tt.num_stages = {stages} : i32}}")),
            None => self.line("}"),
        }
        outs
    }

    /// A loop's results, its carried values, and the text that binds those to `inits`.
    fn loop_values(&mut self, inits: &[Value]) -> (Vec<Value>, Vec<Value>, String) {
        let (outs, carried) = (self.unbounded_like(inits), self.unbounded_like(inits));
        let bindings = list(carried.iter().zip(inits).map(|(carried, init)| format!("{carried} = {init}")));
        (outs, carried, bindings)
    }

    /// A `for` loop up to its closing brace. `body` gets the counter and the carried values.
    fn open_for(
        &mut self,
        [start, end, step]: [&Value; 3],
        inits: &[Value],
        body: impl FnOnce(&mut Self, &Value, &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        let ((outs, carried, bindings), counter) = (self.loop_values(inits), self.fresh(&[], start.element));
        let (head, element) = (format!("scf.for {counter} = {start} to {end} step {step}"), start.element);
        match inits {
            [] => self.line(format_args!("{head} : {element} {{")),
            _ => self.line(format_args!(
                "{} = {head} iter_args({bindings}) -> ({}) : {element} {{",
                list(&outs),
                types(&outs)
            )),
        }
        self.block(|g| body(g, &counter, &carried));
        outs
    }

    /// A loop with these bounds and this step. Its trips do not have a [`Slot`] each.
    pub(super) fn for_range(
        &mut self,
        range: [&Value; 3],
        inits: &[Value],
        attributes: &str,
        body: impl FnOnce(&mut Self, &Value, &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        let outs = self.open_for(range, inits, body);
        self.line(format_args!("}}{attributes}"));
        outs
    }

    /// A loop over the positions from `lower` to `upper` that are `step` apart. It counts either those, or its trips.
    /// `body` gets the position, and updates the carried values.
    pub(super) fn for_tiles(
        &mut self,
        lower: &Value,
        upper: &Value,
        step: u32,
        inits: &[Value],
        body: impl FnOnce(&mut Self, &Value, &mut [Value]),
    ) -> Vec<Value> {
        let counts_trips = self.one_in(3);
        let range = if counts_trips {
            let length = self.binary("subi", upper, lower);
            [self.int(0), self.tile_count(&length, step), self.int(1)]
        } else {
            [lower.clone(), upper.clone(), self.int(step)]
        };
        let stages = self.one_in(10).then(|| format!(" {{tt.num_stages = {} : i32}}", self.rng.u32(1..=4)));
        self.for_range(range.each_ref(), inits, &stages.unwrap_or_default(), |g, counter, carried| {
            let (mut position, mut carried) = (counter.clone(), carried.to_vec());
            if counts_trips {
                let passed = g.binary_with("muli", counter, step);
                position = g.binary("addi", lower, &passed);
            }
            body(g, &position, &mut carried);
            carried
        })
    }

    fn fewer_in_later_programs(&mut self, end: &Value, step: &Value) -> Value {
        let program = self.cast(&self.program.index.clone(), end.element);
        let dropped = self.binary("muli", &program, step);
        self.binary("subi", end, &dropped)
    }

    fn enter_iteration(&mut self, iteration: &Value, trips: u32) {
        self.loops.push(trips);
        let Slot { index, count } = self.slot.clone();
        let first = self.binary_with("muli", &index, trips);
        self.slot = Slot { index: self.binary("addi", &first, iteration), count: count * trips.max(1) };
    }

    pub(super) fn control_flow(&mut self, x: Value) -> Vec<Value> {
        let mut values = vec![x];
        for _ in 0..self.rng.u32(..3) {
            values.push(self.operand());
        }
        if self.one_in(3) {
            let scalar = self.shaped(&[]);
            let condition = self.condition(&scalar);
            return self.branch(&condition, &values, |g, _| g.successors(&values));
        }
        let trips = self.rng.u32(..=3);
        let outer = self.forbids_dots;
        self.forbids_dots |= self.loops.is_empty() && self.family == Family::Aliased && !self.one_in(4);
        let results = self.repeat(trips, &values, |g, _, carried| {
            g.offer(carried.to_vec());
            g.successors(carried)
        });
        self.forbids_dots = outer;
        results
    }

    /// Some statements, and then values of the same types: often the old ones, updated or in another order.
    fn successors(&mut self, values: &[Value]) -> Vec<Value> {
        let count = self.rng.u32(..=3);
        self.statements(count);
        let successor = |old: &Value| {
            let new = self.partner(old);
            let can_add = old.element != Element::I1 && !old.element.is_fp8();
            if can_add && self.rng.bool() { self.add_any(old, &new) } else { new }
        };
        values.iter().map(successor).collect()
    }
}
