//! Atomics whose outcome no order changes: updates that collide commute, and their results are not used.

use super::fill::Fill;
use super::value::{list, types};
use super::{Element, Generator, Value};

impl Generator {
    /// The result is not used.
    pub(super) fn accumulate(&mut self, pointers: &Value, addend: &Value, mask: Option<Value>) {
        let operands: Vec<Value> = [pointers.clone(), addend.clone()].into_iter().chain(mask).collect();
        let kind = if addend.element.is_float() { "fadd" } else { "add" };
        let semantic = self.pick(&["relaxed", "relaxed", "acq_rel"]);
        let text =
            format_args!("tt.atomic_rmw {kind}, {semantic}, gpu, {} : ({}) ->", list(&operands), types(&operands));
        self.op_like(addend, text);
    }

    /// Sometimes counts how often the kernel gets here.
    pub(super) fn maybe_count(&mut self) {
        if self.one_in(12) {
            let (counter, one) = (self.buffer(Element::I32, 1, Fill::whole(7), true), self.int(1));
            self.accumulate(&counter, &one, None);
        }
    }

    pub(super) fn atomic(&mut self, x: &Value) -> Vec<Value> {
        let collides = self.rng.bool();
        let element =
            match self.pick(&[Element::I32, Element::I64, Element::F32, Element::F64, Element::F16, Element::BF16]) {
                // Many sums would round in 16 bits, and only Hopper and later add bf16.
                half if half.bits() == 16 && collides => Element::F32,
                Element::BF16 if self.target.capability() < 90 => Element::F16,
                element => element,
            };
        let value = if element.is_float() { self.whole(x, element, 7) } else { self.cast(x, element) };
        let pointers = if collides {
            let count = self.pick(&[1, 8, 100]);
            let (base, indices) = (self.buffer(element, count, Fill::whole(7), true), self.indices(x, count));
            self.offset(&base, &indices)
        } else if !element.is_float() && self.aliases_one_in(2) {
            self.aliased_pointers(&x.shape, element)
        } else {
            self.own_pointers(&x.shape, element, Fill::whole(7))
        };
        let kind = match self.rng.u32(..6) {
            0 if !collides => "cas",
            1 if !collides && element.bits() >= 32 => "exch",
            _ if element.is_float() => "fadd",
            _ => self.pick(&["add", "and", "or", "xor", "max", "min", "umax", "umin"]),
        };
        let mut operands = vec![pointers, value.clone()];
        let mask = (kind != "cas" && self.rng.bool()).then(|| self.condition(x));
        operands.extend(mask.clone());
        if kind == "cas" {
            // A comparison of bits would show the sign of a zero.
            operands.insert(1, self.constant_like(&value, 2));
        }
        let name = if kind == "cas" { "tt.atomic_cas".into() } else { format!("tt.atomic_rmw {kind},") };
        let semantic = self.pick(&["relaxed", "relaxed", "acquire", "release", "acq_rel"]);
        let old = self
            .op_like(&value, format_args!("{name} {semantic}, gpu, {} : ({}) ->", list(&operands), types(&operands)));
        match mask {
            _ if collides || self.one_in(3) => Vec::new(),
            Some(mask) => vec![self.select(&mask, &old, &value)],
            None => vec![old],
        }
    }
}
