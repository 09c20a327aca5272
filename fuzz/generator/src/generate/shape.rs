//! Ops that move elements.

use super::value::list;
use super::{Element, Generator, Value};

const MAX_RANK: usize = 4;

impl Generator {
    fn view(&mut self, name: &str, x: &Value, attrs: &str, shape: &[u32]) -> Value {
        self.op_like(&x.reshaped(shape), format_args!("tt.{name} {x}{attrs} : {} ->", x.ty)).within(x.bound)
    }

    pub(super) fn reshape(&mut self, x: &Value, shape: &[u32]) -> Value {
        if x.shape == shape { x.clone() } else { self.view("reshape", x, "", shape) }
    }

    /// Repeats a scalar, or a tensor of the same rank.
    pub(super) fn spread(&mut self, x: &Value, shape: &[u32]) -> Value {
        match x.rank() {
            _ if x.shape == shape => x.clone(),
            0 => self.view("splat", x, "", shape),
            _ => self.view("broadcast", x, "", shape),
        }
    }

    pub(super) fn expand(&mut self, x: &Value, axis: usize) -> Value {
        let mut shape = x.shape.clone();
        shape.insert(axis, 1);
        match x.rank() {
            0 => self.spread(x, &shape),
            _ => self.view("expand_dims", x, &format!(" {{axis = {axis} : i32}}"), &shape),
        }
    }

    /// A vector as a tensor of rank `rank` that runs along `axis`.
    pub(super) fn along(&mut self, vector: &Value, axis: usize, rank: usize) -> Value {
        (0..rank).filter(|&other| other != axis).fold(vector.clone(), |x, other| self.expand(&x, other))
    }

    pub(super) fn range(&mut self, size: u32) -> Value {
        let text = format_args!("tt.make_range {{end = {size} : i32, start = 0 : i32}} :");
        self.op(&[size], Element::I32, text).within(Some(size.into()))
    }

    /// Each element's position along `axis`.
    pub(super) fn positions(&mut self, shape: &[u32], axis: usize) -> Value {
        let range = self.range(shape[axis]);
        self.repeated_along(&range, axis, shape)
    }

    /// A vector that runs along `axis`, repeated along the others.
    pub(super) fn repeated_along(&mut self, vector: &Value, axis: usize, shape: &[u32]) -> Value {
        let line = self.along(vector, axis, shape.len());
        self.spread(&line, shape)
    }

    pub(super) fn permute(&mut self, x: &Value, order: &[usize]) -> Value {
        let shape: Vec<u32> = order.iter().map(|&axis| x.shape[axis]).collect();
        self.view("trans", x, &format!(" {{order = array<i32: {}>}}", list(order)), &shape)
    }

    /// Swaps the last two dimensions.
    pub(super) fn transpose(&mut self, x: &Value) -> Value {
        let mut order: Vec<usize> = (0..x.rank()).collect();
        order.swap(x.rank() - 2, x.rank() - 1);
        self.permute(x, &order)
    }

    pub(super) fn join(&mut self, a: &Value, b: &Value) -> Value {
        let bound = a.bound.zip(b.bound).map(|(a, b)| a.max(b));
        self.view("join", a, &format!(", {b}"), &[&a.shape[..], &[2]].concat()).within(bound)
    }

    /// A random shape of `count` elements.
    pub(super) fn factors(&mut self, count: u32) -> Vec<u32> {
        let mut shape = vec![1; self.pick(&[1, 2, 2, 2, 2, 3, 3, MAX_RANK])];
        let mut left = count.ilog2();
        for size in &mut shape[1..] {
            let bits = self.rng.u32(..=left);
            (*size, left) = (1 << bits, left - bits);
        }
        shape[0] = 1 << left;
        self.rng.shuffle(&mut shape);
        shape
    }

    pub(super) fn rearrange(&mut self, x: &Value) -> Vec<Value> {
        let room = self.max_elements() / x.count();
        let out = match self.rng.u32(..9) {
            _ if x.rank() == 0 => {
                let shape = self.shape();
                self.spread(x, &shape)
            }
            0..=2 if x.rank() > 1 => {
                let mut order: Vec<usize> = (0..x.rank()).collect();
                self.rng.shuffle(&mut order);
                self.permute(x, &order)
            }
            0 | 3 if x.rank() < MAX_RANK && room > 1 => {
                let axis = self.rng.usize(..=x.rank());
                let thin = self.expand(x, axis);
                let mut shape = thin.shape.clone();
                shape[axis] = 1 << self.rng.u32(..=room.ilog2().min(5));
                self.spread(&thin, &shape)
            }
            4 if x.rank() < MAX_RANK && room > 1 => {
                let other = self.partner(x);
                self.join(x, &other)
            }
            5 if x.count() > 1 => return self.split(x),
            6 if room > 1 => self.reordered_sum(x),
            _ => {
                let shape = self.factors(x.count());
                self.reshape(x, &shape)
            }
        };
        vec![out]
    }

    fn split(&mut self, x: &Value) -> Vec<Value> {
        let half = match &x.shape[..] {
            [rest @ .., 2] if !rest.is_empty() => rest.to_vec(),
            &[rows, columns] if columns > 2 => vec![rows, columns / 2],
            _ => self.factors(x.count() / 2),
        };
        let pairs = self.reshape(x, &[&half[..], &[2]].concat());
        let [low, high] = [(); 2].map(|()| self.renamed(&x.reshaped(&half)));
        self.line(format_args!("{low}, {high} = tt.split {pairs} : {} -> {}", pairs.ty, low.ty));
        vec![low, high]
    }

    pub(super) fn gather(&mut self, x: &Value) -> Value {
        let (axis, mut shape) = (self.rng.usize(..x.rank()), x.shape.clone());
        if self.rng.bool() {
            shape[axis] = 1 << self.rng.u32(..=shape[axis].ilog2() + 1);
        }
        let source = self.shaped(&shape);
        let indices = self.indices(&source, x.shape[axis]);
        let text = format_args!("tt.gather {x}[{indices}] {{axis = {axis} : i32}} : ({}, {}) ->", x.ty, indices.ty);
        self.op(&shape, x.element, text).within(x.bound)
    }

    /// The ops that may reorder elements can only be judged by something that no order changes.
    fn reordered_sum(&mut self, x: &Value) -> Value {
        let mut flat = self.view("reshape", x, " allow_reorder", &[x.count()]);
        if self.rng.bool() {
            let other = self.partner(x);
            let other = self.reshape(&other, &[x.count()]);
            flat = self.view("cat", &flat, &format!(", {other}"), &[2 * x.count()]).within(None);
        }
        self.sum(&flat, 0)
    }
}
