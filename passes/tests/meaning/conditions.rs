//! Random kernels of masked loads, selects and guards print and store the same after their conditions are simplified.

use std::fmt::Write;

use fastrand::Rng;
use warploom_passes::driver::registry::Pass;

use super::{assert_same, parse, seeds, text, transformed};

const PREDICATES: [[&str; 2]; 5] = [["slt", "sge"], ["sge", "slt"], ["sgt", "sle"], ["eq", "ne"], ["ult", "uge"]];

/// `%i` runs from `%k`, which may be negative. Every address stays within 128 elements of the middle of the buffer.
const START: &str = "tt.func public @kernel(%p: !tt.ptr<i32> {tt.divisibility = 16 : i32}, %n: i32,
    %k: i32 {tt.divisibility = 8 : i32}) {
    %middle = arith.constant 128 : i32
    %base = tt.addptr %p, %middle : !tt.ptr<i32>, i32
    %bases = tt.splat %base : !tt.ptr<i32> -> PTRS
    %range = tt.make_range {start = 0 : i32, end = 32 : i32} : INTS
    %ks = tt.splat %k : i32 -> INTS
    %i = arith.addi %ks, %range : INTS
    %at = tt.addptr %bases, %i : PTRS, INTS
    %true = arith.constant dense<true> : BOOLS\n";

struct Generator {
    rng: Rng,
    text: String,
    count: usize,
    /// The tensors in scope.
    data: Vec<String>,
    masks: Vec<String>,
}

impl Generator {
    fn define(&mut self, op: &str) -> String {
        self.count += 1;
        writeln!(self.text, "%v{} = {op}", self.count).unwrap();
        format!("%v{}", self.count)
    }

    fn constant(&mut self, choices: &[i32]) -> String {
        let number = self.rng.choice(choices).unwrap();
        self.define(&format!("arith.constant dense<{number}> : INTS"))
    }

    fn datum(&mut self) -> String {
        self.rng.choice(self.data.iter().rev().take(3)).unwrap().clone()
    }

    fn guard(&mut self) -> String {
        let bound = self.rng.i32(0..3);
        let predicate = self.rng.choice(["sgt", "sgt", "sgt", "sge", "slt", "eq"]).unwrap();
        let bound = self.define(&format!("arith.constant {bound} : i32"));
        self.define(&format!("arith.cmpi {predicate}, %n, {bound} : i32"))
    }

    fn mask(&mut self) -> String {
        let [a, b] = [(); 2].map(|()| self.rng.choice(self.masks.iter().rev().take(4)).unwrap().clone());
        let op = match self.rng.usize(..8) {
            0 => format!("arith.andi {a}, {b} : BOOLS"),
            1 => format!("arith.ori {a}, {b} : BOOLS"),
            2 => format!("arith.xori {a}, %true : BOOLS"),
            3 => format!("tt.splat {} : i1 -> BOOLS", self.guard()),
            4 => return self.opposite_masks()[0].clone(),
            _ => return a,
        };
        let mask = self.define(&op);
        self.masks.push(mask.clone());
        mask
    }

    fn opposite_masks(&mut self) -> [String; 2] {
        let (bound, predicates) = (self.constant(&[8, 16, 16, 15]), self.rng.choice(PREDICATES).unwrap());
        let masks = predicates.map(|predicate| self.define(&format!("arith.cmpi {predicate}, %i, {bound} : INTS")));
        self.masks.extend(masks.clone());
        masks
    }

    fn load(&mut self, mask: &str, fill: &str) -> String {
        let shift = self.constant(&[0, 8, -8, -16]);
        let mut offsets = self.define(&format!("arith.addi %i, {shift} : INTS"));
        if self.rng.usize(..3) == 0 {
            let (op, divisor) = (self.rng.choice(["remsi", "divsi"]).unwrap(), self.constant(&[8, 12]));
            offsets = self.define(&format!("arith.{op} {offsets}, {divisor} : INTS"));
        }
        let pointers = self.define(&format!("tt.addptr %bases, {offsets} : PTRS, INTS"));
        self.define(&format!("tt.load {pointers}, {mask}{fill} : PTRS"))
    }

    /// Nothing, or the last operand of a load.
    fn fill(&mut self) -> String {
        if self.rng.bool() { String::new() } else { format!(", {}", self.datum()) }
    }

    fn store(&mut self) {
        let value = self.datum();
        writeln!(self.text, "tt.store %at, {value} : PTRS").unwrap();
    }

    /// Loads under opposite masks, and a select between them.
    fn concatenation(&mut self) -> String {
        let (common, masks, fill) = (self.mask(), self.opposite_masks(), self.fill());
        let has_common = self.rng.bool();
        let [low, high] = masks.clone().map(|mut mask| {
            if has_common {
                mask = self.define(&format!("arith.andi {common}, {mask} : BOOLS"));
            }
            if self.rng.usize(..8) == 0 {
                self.store();
            }
            let loaded = self.load(&mask, &fill);
            self.define(&format!("arith.subi %i, {loaded} : INTS"))
        });
        let choice = if self.rng.usize(..4) == 0 { self.mask() } else { masks[0].clone() };
        self.define(&format!("arith.select {choice}, {low}, {high} : BOOLS, INTS"))
    }

    /// A few conditionals in a row.
    fn conditionals(&mut self, depth: u32) {
        for _ in 0..3 {
            let (guard, [a, b]) = (self.guard(), [self.datum(), self.datum()]);
            let chosen = self.define(&format!("arith.select {guard}, {a}, {b} : INTS"));
            self.data.push(chosen);
            let result = self.define(&format!("scf.if {guard} -> (INTS) {{"));
            for (count, end) in [(2, "} else {"), (usize::from(self.rng.usize(..4) == 0), "}")] {
                let scope = (self.data.len(), self.masks.len());
                self.statements(count, depth + 1);
                let value = self.datum();
                writeln!(self.text, "scf.yield {value} : INTS\n{end}").unwrap();
                self.data.truncate(scope.0);
                self.masks.truncate(scope.1);
            }
            self.data.push(result);
        }
    }

    fn statements(&mut self, count: usize, depth: u32) {
        for _ in 0..count {
            let [a, b] = [self.datum(), self.datum()];
            let value = match self.rng.usize(..8) {
                0 => self.concatenation(),
                1 | 2 => {
                    let (mask, fill) = (self.mask(), self.fill());
                    self.define(&format!("tt.load %at, {mask}{fill} : PTRS"))
                }
                3 => self.define(&format!("arith.addi {a}, {b} : INTS")),
                4 if depth == 0 => {
                    self.conditionals(depth);
                    continue;
                }
                _ => {
                    let mask = self.mask();
                    self.define(&format!("arith.select {mask}, {a}, {b} : BOOLS, INTS"))
                }
            };
            self.data.push(value.clone());
            match self.rng.usize(..6) {
                0 => self.store(),
                1 | 2 => {
                    self.text += &format!("tt.print \"v\" {{hex = false, isSigned = array<i32: 1>}} : {value} : INTS\n")
                }
                _ => {}
            }
        }
    }
}

fn kernel(seed: u64) -> String {
    let (data, masks) = (vec!["%i".into(), "%range".into()], vec!["%true".into()]);
    let mut generator = Generator { rng: Rng::with_seed(seed), text: START.into(), count: 0, data, masks };
    generator.statements(10, 0);
    generator.store();
    generator.conditionals(0);
    finished(generator.text)
}

/// Ends a kernel, and writes out its types.
fn finished(start: String) -> String {
    let text = start + "tt.return\n}";
    let types = [("INTS", "tensor<32xi32>"), ("BOOLS", "tensor<32xi1>"), ("PTRS", "tensor<32x!tt.ptr<i32>>")];
    types.into_iter().fold(text, |text, (name, ty)| text.replace(name, ty))
}

#[test]
fn kernels_survive_the_simplification_of_their_conditions() {
    let buffer: Vec<u8> = (0..256u32).flat_map(|index| (index * 7 + 1000).to_le_bytes()).collect();
    let (mut merged, mut unsigned) = (0, 0);
    for seed in seeds(60) {
        let ir = parse(&kernel(seed));
        let shared = transformed(&ir, &[Pass::Cse]);
        let simplified = transformed(&shared, &[Pass::MergeLoads, Pass::SimplifyConditions]);
        for numbers in [[0, 0], [1, -8], [2, 8], [3, -16]] {
            assert_same(&ir, &simplified, std::slice::from_ref(&buffer), &numbers);
        }
        let [before, after] = [&shared, &simplified].map(text);
        merged += before.matches("tt.load").count() - after.matches("tt.load").count();
        unsigned += after.matches("arith.remui").count() + after.matches("arith.divui").count();
    }
    assert!(merged > 20 && unsigned > 2, "too little changed to test anything: {merged}, {unsigned}");
}

#[test]
fn a_loop_keeps_its_results_when_its_last_trip_is_peeled() {
    for (lower, upper, is_peeled) in [(0, 150, true), (-64, 97, true), (0, 160, false), (0, 70, false), (5, 150, true)]
    {
        let body = format!(
            "%lower = arith.constant {lower} : i32
            %upper = arith.constant {upper} : i32
            %step = arith.constant 32 : i32
            %limit = arith.constant dense<{upper}> : INTS
            %sum, %last, %same = scf.for %start = %lower to %upper step %step
                iter_args(%total = %i, %previous = %range, %kept = %i) -> (INTS, INTS, INTS) : i32 {{
                %starts = tt.splat %start : i32 -> INTS
                %column = arith.addi %starts, %range : INTS
                %inside = arith.cmpi slt, %column, %limit : INTS
                %x = tt.load %at, %inside : PTRS
                %more = arith.addi %total, %x : INTS
                %next = arith.select %inside, %more, %previous : BOOLS, INTS
                tt.store %at, %column, %inside : PTRS
                scf.yield %next, %total, %kept : INTS, INTS, INTS
            }}
            tt.print \"\" {{hex = false, isSigned = array<i32: 1, 1, 1>}} : %sum, %last, %same : INTS, INTS, INTS"
        );
        let ir = parse(&finished(format!("{START}{body}\n")));
        let peeled = transformed(&ir, &[Pass::FoldRanges, Pass::Canonicalize]);
        assert_eq!(text(&peeled).matches("tt.load").count(), 1 + usize::from(is_peeled), "{lower}..{upper}");
        assert_same(&ir, &peeled, &[vec![3; 1024]], &[0, 8]);
    }
}
