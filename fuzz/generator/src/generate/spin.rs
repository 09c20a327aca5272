//! Spin waits. A program waits only for itself and for those before it, as the interpreter runs them in that order, and
//! a grid is small enough to be resident all at once.

use super::fill::Fill;
use super::{Element, Generator, Value};

impl Generator {
    pub(super) fn spin_wait(&mut self, x: &Value) {
        let (program, one) = (self.program.index.clone(), self.int(1));
        if self.depth > 0 {
            // Other programs may not come here, so this one waits for its own arrival.
            let counter = self.own_pointers(&[], Element::I32, Fill::whole(0));
            self.add_atomically(&counter, &one, "relaxed");
            return self.spin_until(&counter, &one, false);
        }
        let counter = self.buffer(Element::I32, 1, Fill::whole(0), true);
        if self.rng.bool() {
            let semantic = self.pick(&["relaxed", "acq_rel"]);
            self.add_atomically(&counter, &one, semantic);
            let arrivals = self.binary("addi", &program, &one);
            return self.spin_until(&counter, &arrivals, false);
        }
        // The programs take turns at one tile, as in a serial split-K. Doubling makes their order matter.
        let step = self.whole(x, Element::I32, 1000);
        let base = self.buffer(Element::I32, x.count(), Fill::whole(7), true);
        let tile = self.dense_pointers(&base, &x.shape, 0);
        self.spin_until(&counter, &program, true);
        let old = self.load_through(&tile, &[]);
        let doubled = self.binary("addi", &old, &old);
        let new = self.binary("addi", &doubled, &step);
        self.store_through(&tile, &new);
        self.add_atomically(&counter, &one, "release");
    }

    fn add_atomically(&mut self, counter: &Value, amount: &Value, semantic: &str) -> Value {
        let text = format_args!("tt.atomic_rmw add, {semantic}, gpu, {counter}, {amount} : ({}, i32) ->", counter.ty);
        self.op(&[], Element::I32, text)
    }

    /// Polls until the counter has reached `least`.
    fn spin_until(&mut self, counter: &Value, least: &Value, acquires: bool) {
        let zero = self.int(0);
        self.line("scf.while : () -> () {");
        self.depth += 1;
        let seen = match self.rng.u32(..4) {
            0 => self.add_atomically(counter, &zero, "acquire"),
            1 => {
                let types = format!("({}, i32, i32)", counter.ty);
                self.op_like(
                    &zero,
                    format_args!("tt.atomic_cas acq_rel, gpu, {counter}, {least}, {least} : {types} ->"),
                )
            }
            _ => {
                let seen = self.fresh(&[], Element::I32);
                self.line(format_args!("{seen} = tt.load {counter} {{isVolatile = true}} : {}", counter.ty));
                seen
            }
        };
        let waits = self.compare("slt", &seen, least);
        self.line(format_args!("scf.condition({waits})"));
        self.depth -= 1;
        self.line("} do {");
        self.line("  scf.yield");
        self.line("}");
        // A volatile load acquires nothing.
        if acquires {
            self.add_atomically(counter, &zero, "acquire");
        }
    }
}
