//! Every code of every packed format, against values worked out here.

use half::{bf16, f16};

use super::{Kernel, random, to_bytes};

const ROWS: usize = 64;
const DEPTH: usize = 64;
const E2M1: [f64; 8] = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0];

fn bits_of(element: &str, value: f64) -> u64 {
    match element {
        "f16" => f16::from_f64(value).to_bits().into(),
        "bf16" => bf16::from_f64(value).to_bits().into(),
        "f32" => (value as f32).to_bits().into(),
        _ => value as i64 as u64,
    }
}

fn tile(element: &str) -> String {
    format!("tensor<{ROWS}x{DEPTH}x{element}>")
}

/// Codes of `width` bits in words of `word` bits. Each code comes at each place in a word.
#[derive(Clone, Copy, Debug)]
struct Packing {
    width: usize,
    word: usize,
    signed: bool,
    /// Whether neighbours lie half a word apart.
    interleaved: bool,
}

impl Packing {
    fn all() -> impl Iterator<Item = Self> {
        let words = [(8, false), (16, false), (32, false), (32, true)];
        let of_width = move |width| words.map(|(word, interleaved)| Self { width, word, signed: false, interleaved });
        [1, 2, 4, 8].into_iter().flat_map(of_width).flat_map(|it| [it, Self { signed: true, ..it }])
    }

    fn per_word(self) -> usize {
        self.word / self.width
    }

    fn offset(self, place: usize) -> usize {
        if self.interleaved { place % 2 * 16 + place / 2 * self.width } else { place * self.width }
    }

    fn code(self, index: usize) -> u64 {
        (index / self.per_word() + index % self.per_word() * 7) as u64 % (1 << self.width)
    }

    fn value(self, index: usize) -> f64 {
        let is_negative = self.signed && self.code(index) >> (self.width - 1) == 1;
        self.code(index) as f64 - if is_negative { f64::from(1 << self.width) } else { 0.0 }
    }

    /// A kernel that has the integers in `%codes`.
    fn unpack(self) -> Kernel {
        let (Self { width, word, signed, .. }, count) = (self, self.per_word());
        let packed = |first: usize| (0..count).map(|place| self.code(first + place) << self.offset(place)).sum();
        let mut shape = format!("{ROWS}x{}", DEPTH / count);
        let mut kernel = Kernel::default().load("w", &shape, &format!("i{word}"), (0..).step_by(count).map(packed));
        let ty = format!("tensor<{shape}xi{word}>");
        for place in 0..count {
            let (first, second) = match signed {
                true => (("shli", word - width - self.offset(place)), ("shrsi", word - width)),
                false => (("shrui", self.offset(place)), ("andi", (1 << width) - 1)),
            };
            kernel = kernel.then(&format!(
                "%a{place} = arith.constant dense<{}> : {ty}\n%b{place} = arith.constant dense<{}> : {ty}
                 %t{place} = arith.{} %w, %a{place} : {ty}\n%f{count}_{place} = arith.{} %t{place}, %b{place} : {ty}",
                first.1, second.1, first.0, second.0
            ));
        }
        for half in (0..count.ilog2()).rev().map(|bit| 1 << bit) {
            let (whole, before) = (2 * half, shape.clone());
            shape += "x2";
            for place in 0..half {
                kernel = kernel.then(&format!(
                    "%f{half}_{place} = tt.join %f{whole}_{place}, %f{whole}_{} \
                     : tensor<{before}xi{word}> -> tensor<{shape}xi{word}>",
                    place + half
                ));
            }
        }
        kernel.then(&format!("%codes = tt.reshape %f1_0 : tensor<{shape}xi{word}> -> {}", self.ty()))
    }

    fn ty(self) -> String {
        tile(&format!("i{}", self.word))
    }

    /// Makes `%to` of `element` from the integers in `%from`.
    fn cast(self, to: &str, from: &str, element: &str, signed: bool) -> String {
        let op = match (element, signed) {
            ("i8", _) if self.word == 8 => "bitcast",
            ("i8", _) => "trunci",
            (_, true) => "sitofp",
            (_, false) => "uitofp",
        };
        format!("%{to} = arith.{op} %{from} : {} to {}", self.ty(), tile(element))
    }
}

/// Holds `%y` to `value`, both stored as it is and as the operand of a dot with the identity. Returns the dot's PTX.
#[track_caller]
fn check(kernel: Kernel, element: &str, capability: u32, value: impl Fn(usize) -> f64) -> String {
    let shape = format!("{ROWS}x{DEPTH}");
    let run = |kernel: Kernel, element: &str, zero: f64| {
        let lowered = kernel.compile(capability, 4).unwrap();
        let expected = to_bytes(element, (0..ROWS * DEPTH).map(|index| bits_of(element, value(index) + zero)));
        let outcome = kernel.simulate(&lowered).unwrap();
        assert!(outcome.buffers.last() == Some(&expected), "differs on sm_{capability}:\n{}", kernel.body);
        lowered.ptx
    };
    let ptx = run(kernel.clone().store("y", &shape, element), element, -0.0);
    if element == "f32" {
        return ptx;
    }
    let (sum, zero) = if element == "i8" { ("i32", "0") } else { ("f32", "0.0") };
    let identity = (0..).map(|index| bits_of(element, f64::from(u8::from(index % (DEPTH + 1) == 0))));
    let product = kernel.load("one", &format!("{DEPTH}x{DEPTH}"), element, identity).then(&format!(
        "%zero = arith.constant dense<{zero}> : {0}
         %product = tt.dot %y, %one, %zero : {1} * tensor<{DEPTH}x{DEPTH}x{element}> -> {0}",
        tile(sum),
        tile(element)
    ));
    run(product.store("product", &shape, sum), sum, 0.0)
}

#[test]
fn integers_decode_without_conversion_instructions() {
    for (number, packing) in Packing::all().enumerate() {
        for element in ["f16", "bf16", "f32", "i8"] {
            let kernel = packing.unpack().then(&packing.cast("y", "codes", element, packing.signed));
            let wrapped = |value: f64| if element == "i8" { f64::from(value as i64 as i8) } else { value };
            let ptx = check(kernel, element, [90, 90, 80][number % 3], |index| wrapped(packing.value(index)));
            // With more to a word, or to be stored as f32, the codes first go to other threads.
            let stays = element != "f32" && packing.per_word() <= 2;
            assert!(!stays || !ptx.contains("cvt.rn"), "{packing:?} to {element}");
        }
    }
}

#[test]
fn zero_points_are_subtracted_exactly() {
    let zero_of = |index: usize| (index / DEPTH % 16) as f64;
    for packing in Packing::all().filter(|it| it.width > 1 && it.word == 32 && it.interleaved) {
        let zeros = packing.unpack().load("z", &format!("{ROWS}x1"), "i32", 0..).then(&format!(
            "%mask = arith.constant dense<15> : tensor<{ROWS}x1xi32>
             %column = arith.andi %z, %mask : tensor<{ROWS}x1xi32>
             %zeros = tt.broadcast %column : tensor<{ROWS}x1xi32> -> {0}
             %less = arith.subi %codes, %zeros : {0}",
            packing.ty()
        ));
        for element in ["f16", "bf16", "i8"].into_iter().filter(|&it| it != "i8" || packing.width < 8) {
            let in_integers = zeros.clone().then(&packing.cast("y", "less", element, true));
            check(in_integers, element, 90, |index| packing.value(index) - zero_of(index));
            if element == "i8" {
                continue;
            }
            let floats = zeros.clone().then(&packing.cast("x", "codes", element, true));
            let less = |define: String| {
                floats.clone().then(&define).then(&format!("%y = arith.subf %x, %by : {}", tile(element)))
            };
            check(less(packing.cast("by", "zeros", element, true)), element, 80, |at| packing.value(at) - zero_of(at));
            let fraction = if packing.width < 8 { 0.5 } else { 0.0 };
            let constant = format!("%by = arith.constant dense<{:?}> : {}", 3.0 + fraction, tile(element));
            check(less(constant), element, 90, |index| packing.value(index) - 3.0 - fraction);
        }
    }
}

#[test]
fn e2m1_decodes_exactly() {
    let packing = Packing { width: 4, word: 8, signed: false, interleaved: false };
    let bytes = (0..).map(|index| index % 257);
    let code = |index: usize| ((index / 2 % 257) >> packing.offset(index % 2)) % 16;
    for (element, capability) in [("f16", 90), ("bf16", 90), ("bf16", 80)] {
        let kernel = Kernel::default().load("w", &format!("{ROWS}x{}", DEPTH / 2), "i8", bytes.clone()).then(&format!(
            "%y = ttg.fp4_to_fp %w {{axis = 1 : i32}} : tensor<{ROWS}x{}xi8> -> {}",
            DEPTH / 2,
            tile(element)
        ));
        check(kernel, element, capability, |index| E2M1[code(index) % 8] * if code(index) < 8 { 1.0 } else { -1.0 });
    }
}

#[test]
fn small_tables_stay_in_registers() {
    let packings = Packing::all().filter(|it| !it.signed && it.width < 8 && it.word != 16);
    for (number, packing) in packings.enumerate() {
        for (kind, element) in ["f16", "bf16", "f32", "i8"].into_iter().enumerate() {
            let size = 1 << packing.width;
            let entry = |code: u64| f64::from((code * 91 + 130) as i8) / if element == "i8" { 1.0 } else { 64.0 };
            let ty = format!("tensor<1x{size}x{element}>");
            let kernel = if (number + kind) % 2 == 0 {
                packing.unpack().load("t", &format!("1x{size}"), element, (0..).map(|it| bits_of(element, entry(it))))
            } else {
                let text = |code| if element == "i8" { entry(code).to_string() } else { format!("{:?}", entry(code)) };
                let entries: Vec<String> = (0..size).map(text).collect();
                packing.unpack().then(&format!("%t = arith.constant dense<[[{}]]> : {ty}", entries.join(", ")))
            };
            let kernel = kernel.then(&format!(
                "%table = tt.broadcast %t : {ty} -> tensor<{ROWS}x{size}x{element}>
                 %y = tt.gather %table[%codes] {{axis = 1 : i32}} : (tensor<{ROWS}x{size}x{element}>, {}) -> {}",
                packing.ty(),
                tile(element)
            ));
            let ptx = check(kernel, element, 90, |index| entry(packing.code(index)));
            assert!(element != "f32" || !ptx.contains("ld.shared.b32"), "{packing:?}");
        }
    }
}

#[test]
fn a_constant_table_goes_to_shared_memory_on_request() {
    let entry = |code: u64| f64::from((code * 91 + 130) as i8) / 64.0;
    let entries: Vec<String> = (0..16).map(|code| format!("{:?}", entry(code))).collect();
    for (packing, target) in
        Packing::all().filter(|it| !it.signed && it.width < 8).zip([90, 80, 75].into_iter().cycle())
    {
        let kernel = packing.unpack().then(&format!(
            "%t = arith.constant dense<[[{}]]> : tensor<1x16xbf16>
             %table = tt.broadcast %t : tensor<1x16xbf16> -> tensor<{ROWS}x16xbf16>
             %y = tt.gather %table[%codes] {{axis = 1 : i32, wl.shared}} : (tensor<{ROWS}x16xbf16>, {}) -> {}",
            entries.join(", "),
            packing.ty(),
            tile("bf16")
        ));
        assert!(check(kernel, "bf16", target, |index| entry(packing.code(index))).contains("dp4a"), "{packing:?}");
    }
}

/// What the decoder sees through, and near misses of that.
#[test]
fn chains_of_bit_operations_agree_with_the_interpreter() {
    for seed in 0..150 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let mut bits: u32 = [8, 16, 32][rng.usize(..3)];
        let mut kernel = Kernel::default().load("v0", "512", &format!("i{bits}"), random(seed));
        let steps = rng.usize(1..6);
        for step in 0..steps {
            let (next, ty, other) = (step + 1, format!("tensor<512xi{bits}>"), [8, 16, 32][rng.usize(..3)]);
            let (op, constant) = match rng.u32(..12) {
                0 | 1 if other != bits => {
                    let op = if other < bits { "trunci" } else { ["extsi", "extui"][rng.usize(..2)] };
                    kernel = kernel.then(&format!("%v{next} = arith.{op} %v{step} : {ty} to tensor<512xi{other}>"));
                    bits = other;
                    continue;
                }
                0..=3 => ("andi", ((1 << rng.u32(1..=8)) - 1) << [0, 0, rng.u32(..bits)][rng.usize(..3)]),
                4..=7 => (["shrui", "shrsi", "shrsi", "shli"][rng.usize(..4)], u64::from(rng.u32(..bits))),
                8 => (["muli", "divsi", "remsi", "divui", "remui"][rng.usize(..5)], 1 << rng.u32(..7)),
                _ => (["addi", "subi", "xori", "ori"][rng.usize(..4)], [1, 8, 128, rng.u64(..300)][rng.usize(..4)]),
            };
            kernel = kernel.then(&format!(
                "%c{step} = arith.constant dense<{}> : {ty}\n%v{next} = arith.{op} %v{step}, %c{step} : {ty}",
                constant & ((1 << bits) - 1)
            ));
        }
        for (op, element) in ["sitofp", "uitofp"].iter().flat_map(|op| ["f16", "bf16", "f32"].map(|it| (*op, it))) {
            let cast = format!("%{op}{element} = arith.{op} %v{steps} : tensor<512xi{bits}> to tensor<512x{element}>");
            kernel = kernel.then(&cast).store(&format!("{op}{element}"), "512", element);
        }
        for narrow in [8, 16].into_iter().filter(|&narrow| narrow <= bits) {
            let (op, element) = (if bits == narrow { "bitcast" } else { "trunci" }, format!("i{narrow}"));
            let cast = format!("%{element} = arith.{op} %v{steps} : tensor<512xi{bits}> to tensor<512x{element}>");
            kernel = kernel.then(&cast).store(&element, "512", &element);
        }
        kernel.check([90, 80, 75][seed as usize % 3], 1);
    }
}
