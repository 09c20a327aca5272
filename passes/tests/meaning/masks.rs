//! A mask is skipped only where it hides nothing, whatever its indices are made of and wherever they wrap.

use fastrand::Rng;
use warploom_dialect::ops::If;
use warploom_passes::driver::registry::{Capability, Pass};

use super::{assert_same, execute, parse, seeds, transformed};

const NUMBERS: &[i32] = &[0, 0, 1, 5, 16, 40, 100, 1000, -3, -20, -100, 1 << 30, i32::MAX, i32::MAX - 20, i32::MIN];
const DIVISORS: &[i32] = &[1, 2, 3, 8, 50, 64, 1000, -4, i32::MAX];
/// So many runs must skip a mask for the test to mean something.
const ENOUGH: u32 = 20;

/// Writes the ops of a random mask. Each method returns the name of its result.
struct Writer {
    rng: Rng,
    lines: Vec<String>,
}

impl Writer {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn op(&mut self, text: String) -> String {
        let name = format!("%v{}", self.lines.len());
        self.lines.push(format!("{name} = arith.{text}"));
        name
    }

    fn constant(&mut self, choices: &[i32]) -> String {
        let number = self.pick(choices);
        self.op(format!("constant dense<{number}> : INTS"))
    }

    fn index(&mut self, depth: u32) -> String {
        if depth == 0 {
            return self.pick(&["%rows", "%columns", "%rows", "%columns", "%limits"]).into();
        }
        let lhs = self.index(depth - 1);
        let (opcode, rhs) = match self.rng.u32(..9) {
            0 | 1 => (self.pick(&["addi", "subi", "minsi", "maxsi"]), self.index(depth - 1)),
            2 => (self.pick(&["addi", "muli"]), self.constant(NUMBERS)),
            3 => (self.pick(&["divsi", "remsi"]), self.constant(DIVISORS)),
            4 => (self.pick(&["divsi", "remsi"]), "%divisors".into()),
            5 => (self.pick(&["shli", "shrsi"]), self.constant(&[1, 4, 27])),
            6 => {
                let (condition, other) = (self.mask(0), self.index(0));
                return self.op(format!("select {condition}, {lhs}, {other} : FLAGS, INTS"));
            }
            7 => {
                let name = format!("%abs{}", self.lines.len());
                self.lines.push(format!("{name} = math.absi {lhs} : INTS"));
                return name;
            }
            _ => return lhs,
        };
        self.op(format!("{opcode} {lhs}, {rhs} : INTS"))
    }

    fn comparison(&mut self, depth: u32) -> String {
        let predicate = self.pick(&["slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge", "eq", "ne"]);
        let [lhs, rhs] = [depth, depth / 2].map(|depth| self.index(depth));
        if self.rng.u32(..4) > 0 {
            return self.op(format!("cmpi {predicate}, {lhs}, {rhs} : INTS"));
        }
        let [lhs, rhs] = [lhs, rhs].map(|narrow| {
            let extension = self.pick(&["extsi", "extui"]);
            self.op(format!("{extension} {narrow} : INTS to LONGS"))
        });
        self.op(format!("cmpi {predicate}, {lhs}, {rhs} : LONGS"))
    }

    fn mask(&mut self, depth: u32) -> String {
        let first = self.comparison(depth);
        let text = match self.rng.u32(..6) {
            _ if depth == 0 => return first,
            0 => format!("andi {first}, {} : FLAGS", self.mask(depth - 1)),
            1 => format!("ori {first}, {} : FLAGS", self.mask(depth - 1)),
            2 => format!("xori {first}, %true : FLAGS"),
            3 => format!("select {first}, {}, {} : FLAGS, FLAGS", self.mask(0), self.mask(0)),
            _ => return first,
        };
        self.op(text)
    }
}

/// Prints, for each of three trips, how many elements a mask shows.
fn kernel(writer: &mut Writer) -> String {
    let mask = writer.mask(2);
    let arms = writer.pick(&["%ones, %zeros", "%zeros, %ones"]);
    let source = format!(
        "tt.func public @kernel(%m0: i32, %n0: i32, %limit: i32, %divisor: i32) {{
        %c0 = arith.constant 0 : i32
        %c32 = arith.constant 32 : i32
        %c96 = arith.constant 96 : i32
        %true = arith.constant dense<true> : FLAGS
        %zeros = arith.constant dense<0.0> : FLOATS
        %a = arith.constant dense<1.0> : tensor<16x1xf32>
        %b = arith.constant dense<1.0> : tensor<1x32xf32>
        %limits = tt.splat %limit : i32 -> INTS
        %divisors = tt.splat %divisor : i32 -> INTS
        %down = tt.make_range {{start = 0 : i32, end = 16 : i32}} : tensor<16xi32>
        %column = tt.expand_dims %down {{axis = 1 : i32}} : tensor<16xi32> -> tensor<16x1xi32>
        %i = tt.broadcast %column : tensor<16x1xi32> -> INTS
        %across = tt.make_range {{start = 3 : i32, end = 35 : i32}} : tensor<32xi32>
        %row = tt.expand_dims %across {{axis = 0 : i32}} : tensor<32xi32> -> tensor<1x32xi32>
        %j = tt.broadcast %row : tensor<1x32xi32> -> INTS
        %tops = tt.splat %m0 : i32 -> INTS
        %rows = arith.addi %tops, %i : INTS
        scf.for %step = %c0 to %c96 step %c32 : i32 {{
            %left = arith.addi %n0, %step : i32
            %lefts = tt.splat %left : i32 -> INTS
            %columns = arith.addi %lefts, %j : INTS
            %ones = tt.dot %a, %b, %zeros : tensor<16x1xf32> * tensor<1x32xf32> -> FLOATS
            {}
            %shown = arith.select {mask}, {arms} : FLAGS, FLOATS
            %in_rows = \"tt.reduce\"(%shown) <{{axis = 1 : i32}}> SUM : (FLOATS) -> tensor<16xf32>
            %count = \"tt.reduce\"(%in_rows) <{{axis = 0 : i32}}> SUM : (tensor<16xf32>) -> f32
            tt.print \"shown\" {{hex = false, isSigned = array<i32: 0>}} : %count : f32
        }}
        tt.return
    }}",
        writer.lines.join("\n")
    );
    let sum = "({\n^bb0(%x: f32, %y: f32):\n%z = arith.addf %x, %y : f32\ntt.reduce.return %z : f32\n})";
    let types = [("FLAGS", "i1"), ("INTS", "i32"), ("LONGS", "i64"), ("FLOATS", "f32")];
    let expand = |text: String, (name, element)| text.replace(name, &format!("tensor<16x32x{element}>"));
    types.into_iter().fold(source.replace("SUM", sum), expand)
}

#[test]
fn random_masks_hide_the_same_elements() {
    let to_gpu =
        Pass::ToGpu { target: Capability(90), num_warps: 1, threads_per_warp: 32, num_ctas: 1, spread_rows: false };
    let mut runs_that_skip = 0;
    for seed in seeds(40) {
        let mut writer = Writer { rng: Rng::with_seed(seed), lines: Vec::new() };
        let before = parse(&kernel(&mut writer));
        let after = transformed(&before, &[to_gpu, Pass::AssignLayouts { num_stages: 3 }, Pass::SkipMasks]);
        let Some(&branch) = after.root().find_all::<If>(&after).first() else { continue };

        // This copy shows nothing on the trips that skip the mask, which tells that there are some.
        let mut blanked = after.clone();
        let select = branch.else_region(&after).entry(&after).first(&after).unwrap();
        let zeros = *select.operands(&after).iter().rfind(|value| value.constant_bits(&after) == Some(0)).unwrap();
        blanked.set_operand(branch.then_region(&after).entry(&after).terminator(&after), 0, zeros);
        for _ in 0..6 {
            let numbers = [NUMBERS, NUMBERS, NUMBERS, DIVISORS].map(|choices| writer.pick(choices));
            assert_same(&before, &after, &[], &numbers);
            if runs_that_skip < ENOUGH && execute(&blanked, &[], &numbers) != execute(&after, &[], &numbers) {
                runs_that_skip += 1;
            }
        }
    }
    assert!(runs_that_skip == ENOUGH, "only {runs_that_skip} runs skipped a mask");
}
