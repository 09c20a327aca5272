//! Wraps a kernel's body in an entry, and runs it.

use warploom_emulator::sim::{self, SimError, SimErrorKind, SimOptions, SimReport};
use warploom_lowering::launch::{Argument, LaunchDescription};

/// Late, early and mixed completion, each with blocks in both orders.
pub const SEEDS: std::ops::Range<u64> = 0..6;

/// A body gets the buffers `%a`, `%b`, `%c` and `%scratch`, its thread's index `%t`, and shared memory `%s`.
const PROLOGUE: &str = "
.visible .entry test(.param .u64 .ptr a, .param .u64 .ptr b, .param .u64 .ptr c, .param .u64 scratch, .param .u64 profile)
{
.reg .pred %p<8>; .reg .b8 %q<2>; .reg .b16 %h<8>; .reg .b32 %r<64>, %t, %s; .reg .b64 %d<32>, %a, %b, %c, %scratch;
ld.param.u64 %a, [a]; ld.param.u64 %b, [b]; ld.param.u64 %c, [c]; ld.param.u64 %scratch, [scratch];
mov.u32 %t, %tid.x; mov.u32 %s, shared;
";

#[derive(Clone)]
pub struct Kernel {
    pub ptx: String,
    pub launch: LaunchDescription,
    pub grid: u32,
    pub buffers: [Vec<u8>; 3],
    pub max_steps: u64,
}

impl Kernel {
    pub fn new(num_warps: u32, body: &str) -> Self {
        Self::with_declarations(num_warps, "", body)
    }

    pub fn with_declarations(num_warps: u32, declarations: &str, body: &str) -> Self {
        let header = ".version 8.8\n.target sm_90a\n.address_size 64\n.extern .shared .align 1024 .b8 shared[];";
        let launch = LaunchDescription {
            name: "test".into(),
            num_warps,
            num_ctas: 1,
            shared: 32 << 10,
            global_scratch_size: 128,
            global_scratch_align: 128,
            ..LaunchDescription::default()
        };
        let ptx = format!("{header}\n{declarations}{PROLOGUE}{body}\nret;\n}}\n");
        Self { ptx, launch, grid: 1, buffers: Default::default(), max_steps: 1_000_000 }.output(1024)
    }

    pub fn inputs(mut self, a: Vec<u8>, b: Vec<u8>) -> Self {
        (self.buffers[0], self.buffers[1]) = (a, b);
        self
    }

    /// Sets the number of 32-bit words in `%c`.
    pub fn output(mut self, words: usize) -> Self {
        self.buffers[2] = vec![0; 4 * words];
        self
    }

    pub fn blocks(mut self, clusters: u32, per_cluster: u32) -> Self {
        (self.grid, self.launch.num_ctas) = (clusters, per_cluster);
        self
    }

    pub fn edited(&self, from: &str, to: &str) -> Self {
        assert!(self.ptx.contains(from), "the kernel has no `{from}`");
        Self { ptx: self.ptx.replace(from, to), ..self.clone() }
    }

    /// Gives the words of `%c`.
    pub fn run(&self, seed: u64) -> Result<(Vec<u32>, SimReport), SimError> {
        let mut buffers = self.buffers.clone();
        let mut args = buffers.each_mut().map(|buffer| Argument::Buffer(buffer));
        let options = SimOptions { seed, max_steps: self.max_steps };
        let report = sim::run(&self.ptx, &self.launch, [self.grid, 1, 1], &mut args, &options)?;
        Ok((buffers[2].as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect(), report))
    }

    /// The output of a kernel that must be flawless, and give the same under every seed.
    #[track_caller]
    pub fn result(&self) -> Vec<u32> {
        let mut outputs = SEEDS.map(|seed| {
            let (output, report) = self.run(seed).unwrap_or_else(|error| panic!("{error}\n{}", self.line(error.line)));
            assert_eq!(report.warnings, []);
            output
        });
        let first = outputs.next().unwrap();
        assert!(outputs.all(|output| output == first), "the output depends on the seed");
        first
    }

    fn line(&self, number: u32) -> &str {
        self.ptx.lines().nth((number as usize).wrapping_sub(1)).unwrap_or_default()
    }

    /// Under every seed the kernel must fail in this way, and blame a line that holds `culprit`.
    #[track_caller]
    pub fn assert_fails(&self, kind: SimErrorKind, culprit: &str) {
        self.assert_verdict(&format!("{kind:?}"), culprit);
    }

    /// `verdict` is a kind of error, or `Warning`. Of two conflicting lines, either may come second and name the other.
    #[track_caller]
    pub fn assert_verdict(&self, verdict: &str, culprit: &str) {
        for seed in SEEDS {
            let (found, error) = match self.run(seed) {
                Err(error) => (format!("{:?}", error.kind), error),
                Ok((_, report)) => match report.warnings.into_iter().next() {
                    Some(warning) => ("Warning".into(), warning),
                    None => panic!("seed {seed} finds no {verdict} at `{culprit}`"),
                },
            };
            assert!(verdict.split('|').any(|kind| kind == found), "seed {seed} finds no {verdict} but: {error}");
            let cited =
                error.message.split("line ").skip(1).filter_map(|rest| rest.split([' ', ';']).next()?.parse().ok());
            let blamed = cited.chain([error.line]).any(|line| self.line(line).contains(culprit));
            assert!(blamed, "seed {seed} does not blame `{culprit}`: {error}");
        }
    }

    /// Removes in turn each of the `count` lines that end in `// without: VERDICT CULPRIT`, and expects that verdict.
    #[track_caller]
    pub fn assert_each_safeguard_is_needed(&self, count: usize) {
        let lines: Vec<_> = self.ptx.lines().collect();
        let marked =
            lines.iter().enumerate().filter_map(|(index, line)| Some((index, line.split_once("// without: ")?.1)));
        let marked: Vec<_> = marked.collect();
        assert_eq!(marked.len(), count);
        for (index, expectation) in marked {
            println!("removing {}", lines[index]);
            let mut edited = lines.clone();
            edited[index] = "";
            let code = edited.iter().map(|line| line.split("//").next().unwrap()).collect::<Vec<_>>().join("\n");
            let (verdict, culprit) = expectation.split_once(' ').unwrap();
            Self { ptx: code, ..self.clone() }.assert_verdict(verdict, culprit);
        }
    }
}

pub fn bytes(words: impl IntoIterator<Item = u32>) -> Vec<u8> {
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}

/// Well-mixed bits for each `index`.
pub fn noise(index: usize) -> u32 {
    let mixed = (index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32) as u32
}

/// Elements of A and B that every type holds exactly.
pub fn a_value(row: usize, k: usize) -> f32 {
    (noise(row * 512 + k) % 7) as f32 - 3.0
}

pub fn b_value(column: usize, k: usize) -> f32 {
    a_value(column + 1000, k)
}

pub fn product(row: usize, column: usize, depth: usize) -> f32 {
    (0..depth).map(|k| a_value(row, k) * b_value(column, k)).sum()
}

/// The bytes of a small integer in one of PTX's types.
pub fn encode(ty: &str, value: f32) -> Vec<u8> {
    match ty {
        "f16" => half::f16::from_f32(value).to_le_bytes().into(),
        "bf16" => half::bf16::from_f32(value).to_le_bytes().into(),
        "e4m3" => vec![float8::F8E4M3::from_f32(value).to_bits()],
        "e5m2" => vec![float8::F8E5M2::from_f32(value).to_bits()],
        "s8" => vec![value as i8 as u8],
        "s32" => (value as i32).to_le_bytes().into(),
        "f64" => f64::from(value).to_le_bytes().into(),
        _ => value.to_le_bytes().into(),
    }
}

/// `{%r0, %r1, ...}`
pub fn registers(prefix: &str, indices: std::ops::Range<usize>) -> String {
    format!("{{{}}}", indices.map(|index| format!("{prefix}{index}")).collect::<Vec<_>>().join(", "))
}
