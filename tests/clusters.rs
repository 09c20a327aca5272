//! Programs that span a cluster, from TTIR to the simulator. The interpreter gives the answer for the source.

use warploom_dialect::{Ir, Target, parse, verify};
use warploom_emulator::sim::SimOptions;
use warploom_emulator::{interp, sim};
use warploom_lowering::launch::Argument;
use warploom_lowering::lower;
use warploom_passes::driver::manager::PassManager;
use warploom_passes::driver::pipeline;
use warploom_passes::driver::registry::{Capability, Pass};
use warploom_passes::layout::{accelerate_matmul, to_gpu};

const GRID: [u32; 3] = [2, 1, 1];
const SUM: &str = "({ ^bb0(%p: i32, %q: i32): %r = arith.addi %p, %q : i32 \n tt.reduce.return %r : i32 })";

/// A kernel in which each program loads its own square `%x`, and overwrites it with `%y`.
struct Kernel {
    side: u32,
    text: String,
}

impl Kernel {
    /// In `body`, `$n` is the side, `$tile` and `$ptrs` are the types of `%x` and `%ptrs`, and `$sum` is a region.
    fn new(side: u32, body: &str) -> Self {
        let text = format!(
            "tt.func public @k(%data: !tt.ptr<i32> {{tt.divisibility = 16 : i32}}, %counters: !tt.ptr<i32>) {{
               %pid = tt.get_program_id x : i32
               %counter = tt.addptr %counters, %pid : !tt.ptr<i32>, i32
               %size = arith.constant $all : i32
               %start = arith.muli %pid, %size : i32
               %own = tt.addptr %data, %start : !tt.ptr<i32>, i32
               %flat = tt.make_range {{start = 0 : i32, end = $all : i32}} : tensor<$allxi32>
               %offsets = tt.reshape %flat : tensor<$allxi32> -> $tile
               %bases = tt.splat %own : !tt.ptr<i32> -> $ptrs
               %ptrs = tt.addptr %bases, %offsets : $ptrs, $tile
               %x = tt.load %ptrs : $ptrs
               {body}
               tt.store %ptrs, %y : $ptrs
               tt.return
             }}"
        );
        let text = text.replace("$tile", "tensor<$nx$nxi32>").replace("$ptrs", "tensor<$nx$nx!tt.ptr<i32>>");
        let text = text.replace("$all", &(side * side).to_string()).replace("$n", &side.to_string());
        Self { side, text: text.replace("$sum", SUM) }
    }

    fn results(&self, run: impl FnOnce(&mut [Argument])) -> [Vec<u8>; 2] {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut buffers = [self.side * self.side, 1]
            .map(|each| (0..each * GRID[0]).flat_map(|_| rng.i32(-3..=3).to_le_bytes()).collect::<Vec<u8>>());
        run(&mut buffers.each_mut().map(|buffer| Argument::Buffer(buffer)));
        buffers
    }

    /// Checks what `compile` makes of the kernel, and returns its PTX.
    #[track_caller]
    fn check(&self, compile: impl FnOnce(&mut Ir)) -> String {
        let mut ir = parse(&self.text, "k.ttir").unwrap();
        let expected = self.results(|args| interp::run(verify(&ir).unwrap(), GRID, args).unwrap());
        compile(&mut ir);
        let lowered = lower(verify(&ir).unwrap()).unwrap();
        for seed in 0..3 {
            let options = SimOptions { seed, ..SimOptions::default() };
            let actual = self.results(|args| {
                assert_eq!(sim::run(&lowered.ptx, &lowered.launch, GRID, args, &options).unwrap().warnings, []);
            });
            assert!(actual == expected, "wrong with {} blocks and seed {seed}:\n{}", ir.num_ctas(), self.text);
        }
        lowered.ptx
    }

    #[track_caller]
    fn planned(&self, num_ctas: u32) -> String {
        let options = pipeline::Options { num_ctas, ..pipeline::Options::new(hopper()) };
        self.check(|ir| pipeline::run(ir, &options, &mut Vec::new()).unwrap())
    }

    /// With every tensor cut along its first dimension, whatever its ops need.
    #[track_caller]
    fn unplanned(&self, num_ctas: u32) -> String {
        use Pass::*;
        let to_gpu = ToGpu { target: Capability(90), num_warps: 4, threads_per_warp: 32, num_ctas, spread_rows: false };
        let passes = [to_gpu, Coalesce, AssignLayouts { num_stages: 3 }, AllocateShared, OrderCtas, PlaceBarriers];
        let diagnostics = &mut Vec::new();
        self.check(|ir| PassManager { ir, diagnostics, observer: &mut (), verify_each: true }.run(&passes).unwrap())
    }

    /// From TTGIR for two thread blocks, whose dots were accelerated with no plan, as Triton does it.
    #[track_caller]
    fn as_triton(&self, capability: u32) -> String {
        self.check(|ir| {
            to_gpu::run(ir, &to_gpu::Options { capability, num_warps: 4, threads_per_warp: 32, num_ctas: 2 }).unwrap();
            accelerate_matmul::run(ir, Default::default(), &mut Vec::new()).unwrap();
            let options = pipeline::Options::new(Target::from_capability(capability).unwrap());
            pipeline::run(ir, &options, &mut Vec::new()).unwrap();
        })
    }

    /// The planner keeps the kernel from reading other thread blocks, and without it those reads are right.
    #[track_caller]
    fn crosses_only_unplanned(&self) {
        for num_ctas in [2, 4] {
            assert!(!self.planned(num_ctas).contains("mapa"));
            assert!(self.unplanned(num_ctas).contains("mapa"));
        }
    }
}

fn hopper() -> Target {
    Target::from_capability(90).unwrap()
}

#[test]
fn a_program_is_a_cluster() {
    let body = "%count = tt.get_num_programs x : i32
                %mixed = arith.shli %count, %pid : i32
                %both = tt.splat %mixed : i32 -> $tile
                %moved = arith.addi %both, %offsets : $tile
                %y = arith.addi %x, %moved : $tile";
    for (side, num_ctas) in [(32, 2), (32, 16), (2, 8)] {
        Kernel::new(side, body).planned(num_ctas);
    }
}

#[test]
fn a_reduction_down_the_columns() {
    let body = r#"%sums = "tt.reduce"(%x) <{axis = 0 : i32}> $sum : ($tile) -> tensor<$nxi32>
                  %row = tt.expand_dims %sums {axis = 0 : i32} : tensor<$nxi32> -> tensor<1x$nxi32>
                  %rows = tt.broadcast %row : tensor<1x$nxi32> -> $tile
                  %y = arith.subi %x, %rows : $tile"#;
    Kernel::new(32, body).crosses_only_unplanned();
}

/// Each thread block loads everything, so the one that stores must wait for the others.
#[test]
fn a_reduction_of_everything_in_place() {
    let body = r#"%line = tt.reshape %x : $tile -> tensor<$allxi32>
                  %total = "tt.reduce"(%line) <{axis = 0 : i32}> $sum : (tensor<$allxi32>) -> i32
                  %totals = tt.splat %total : i32 -> $tile
                  %y = arith.subi %x, %totals : $tile
                  %ignored = tt.atomic_rmw add, relaxed, gpu, %counter, %total : (!tt.ptr<i32>, i32) -> i32"#;
    Kernel::new(32, body).crosses_only_unplanned();
}

#[test]
fn a_scan_down_the_columns() {
    for reverse in [false, true] {
        let sum = SUM.replace("reduce", "scan");
        let body = format!(r#"%y = "tt.scan"(%x) <{{axis = 0 : i32, reverse = {reverse}}}> {sum} : ($tile) -> $tile"#);
        Kernel::new(32, &body).crosses_only_unplanned();
    }
}

/// The larger one is exchanged in rounds.
#[test]
fn a_tile_plus_its_transpose() {
    let body = "%doubled = arith.addi %x, %x : $tile
                %steps = \"tt.scan\"(%doubled) <{axis = 1 : i32, reverse = false}> SUM : ($tile) -> $tile
                %turned = tt.trans %steps {order = array<i32: 1, 0>} : $tile -> $tile
                %y = arith.addi %steps, %turned : $tile";
    for side in [16, 128] {
        Kernel::new(side, &body.replace("SUM", &SUM.replace("reduce", "scan"))).crosses_only_unplanned();
    }
}

#[test]
fn an_atomic_runs_once_and_every_block_learns_its_result() {
    let scalar = "%old = tt.atomic_rmw add, acq_rel, gpu, %counter, %size : (!tt.ptr<i32>, i32) -> i32
                  %olds = tt.splat %old : i32 -> $tile
                  %y = arith.addi %x, %olds : $tile";
    let tensor = "%olds = tt.atomic_rmw add, relaxed, gpu, %ptrs, %offsets : ($ptrs, $tile) -> $tile
                  %news = tt.load %ptrs : $ptrs
                  %y = arith.muli %olds, %news : $tile";
    for num_ctas in [2, 4] {
        assert!(Kernel::new(32, scalar).planned(num_ctas).contains("mapa"));
        assert!(!Kernel::new(32, tensor).planned(num_ctas).contains("mapa"));
    }
    assert!(Kernel::new(2, tensor).planned(4).contains("mapa"));
}

/// B is the memory that the result overwrites.
#[test]
fn a_dot_is_cut_along_m_or_n_and_keeps_its_instruction() {
    let body = "%again = tt.load %ptrs {isVolatile = true} : $ptrs
                %a = arith.sitofp %x : $tile to tensor<$nx$nxf16>
                %b = arith.sitofp %again : $tile to tensor<$nx$nxf16>
                %zero = arith.constant dense<0.0> : tensor<$nx$nxf32>
                %d = tt.dot %a, %b, %zero : tensor<$nx$nxf16> * tensor<$nx$nxf16> -> tensor<$nx$nxf32>
                %y = arith.fptosi %d : tensor<$nx$nxf32> to $tile";
    for (side, num_ctas, instruction) in [(128, 2, "m64n128k16"), (64, 4, "m64n16k16"), (32, 2, "m16n8k16")] {
        let ptx = Kernel::new(side, body).planned(num_ctas);
        assert!(ptx.contains(instruction) && !ptx.contains("mapa"), "{side} in {num_ctas}");
    }
}

/// Without the planner, B and its buffer are cut along K, as in Triton's own TTGIR.
#[test]
fn a_buffer_that_is_filled_once_takes_the_cut_of_its_dot() {
    let body = "%a = arith.sitofp %x : $tile to tensor<$nx$nxf16>
                %zero = arith.constant dense<0.0> : tensor<$nx$nxf32>
                %d = tt.dot %a, %a, %zero : tensor<$nx$nxf16> * tensor<$nx$nxf16> -> tensor<$nx$nxf32>
                %y = arith.fptosi %d : tensor<$nx$nxf32> to $tile";
    for (capability, instruction) in [(90, "wgmma"), (100, "tcgen05.mma")] {
        assert!(Kernel::new(128, body).as_triton(capability).contains(instruction));
    }
}

/// B's scales are cut along N, and yet each thread block multiplies all its columns.
#[test]
fn scales_take_the_cut_of_their_dot() {
    let body = "%floats = arith.sitofp %x : $tile to tensor<$nx$nxf16>
                %a = tt.fp_to_fp %floats, rounding = rtne : tensor<$nx$nxf16> -> $fp8
                %line = tt.make_range {start = 0 : i32, end = 2048 : i32} : tensor<2048xi32>
                %three = arith.constant dense<3> : tensor<2048xi32>
                %small = arith.remui %line, %three : tensor<2048xi32>
                %one = arith.constant dense<127> : tensor<2048xi32>
                %exponents = arith.addi %small, %one : tensor<2048xi32>
                %bytes = arith.trunci %exponents : tensor<2048xi32> to tensor<2048xi8>
                %s = tt.reshape %bytes : tensor<2048xi8> -> tensor<$nx8xi8>
                %zero = arith.constant dense<0.0> : tensor<$nx$nxf32>
                %d = tt.dot_scaled %a scale %s, %a scale %s, %zero lhs = e4m3 rhs = e4m3 {fastMath = false}
                    : $fp8, tensor<$nx8xi8> * $fp8, tensor<$nx8xi8> -> tensor<$nx$nxf32>
                %y = arith.fptosi %d : tensor<$nx$nxf32> to $tile";
    assert!(Kernel::new(256, &body.replace("$fp8", "tensor<$nx$nxf8E4M3FN>")).as_triton(100).contains("block_scale"));
}

#[test]
fn a_buffer_that_is_cut_unlike_its_dot_is_refused() {
    let text = "#cut = #ttg.nvmma_shared<{swizzlingByteWidth = 64, transposed = false, elementBitWidth = 16, CTAS}>
        #mma = #ttg.nvidia_mma<{versionMajor = 3, versionMinor = 0, warpsPerCTA = [4, 1], CTAS, instrShape = [16, 32, 16]}>
        module attributes {\"ttg.num-ctas\" = 2 : i32, \"ttg.num-warps\" = 4 : i32} {
          tt.func public @k(%out: !tt.ptr<f32>) {
            %a = ttg.local_alloc : () -> $a
            %b = ttg.local_alloc : () -> $b
            %zero = arith.constant dense<0.0> : tensor<128x32xf32, #mma>
            %d = ttng.warp_group_dot %a, %b, %zero : $a * $b -> tensor<128x32xf32, #mma>
            %ptrs = tt.splat %out : !tt.ptr<f32> -> tensor<128x32x!tt.ptr<f32>, #mma>
            tt.store %ptrs, %d : tensor<128x32x!tt.ptr<f32>, #mma>
            tt.return
          }
        }";
    let buffer = |rows: u32| format!("!ttg.memdesc<{rows}x32xf16, #cut, #ttg.shared_memory, mutable>");
    let text = text.replace("CTAS", "CTAsPerCGA = [2, 1], CTASplitNum = [2, 1], CTAOrder = [1, 0]");
    let text = text.replace("$a", &buffer(128)).replace("$b", &buffer(32));
    let error = warploom::compile(&text, &warploom::Options::new(warploom::Target::Sm90)).unwrap_err();
    assert_eq!(error.line(), Some(8));
    assert!(error.message().contains("use --num-ctas 1"), "{error}");
}
