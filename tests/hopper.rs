//! Kernels with a producer warp, from TTIR to the simulator. The interpreter gives the answer for the source.

use warploom_dialect::{Target, parse, verify};
use warploom_emulator::sim::SimOptions;
use warploom_emulator::{interp, sim};
use warploom_lowering::launch::Argument;
use warploom_lowering::{Lowered, lower};
use warploom_passes::driver::pipeline::{self, Options};

/// In each buffer. The matrices start in the middle, so that strides and starts can be negative.
const ELEMENTS: usize = 1 << 17;

/// A product of `$m` x 64 by 64 x `$n` tiles. `%top` is the first row of the first one.
const MATMUL: &str = "
tt.func public @k(%a0: !tt.ptr<f16> $16, %b0: !tt.ptr<f16> $16, %c0: !tt.ptr<f16> $16,
                  %M: i32, %N: i32 $16, %K: i32 $16, %sa: i32 $16, %sb: i32 $16, %sc: i32 $16, %top: i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %depth = arith.constant 64 : i32
  %height = arith.constant $m : i32
  %width = arith.constant $n : i32
  %middle = arith.constant 65536 : i32
  %a = tt.addptr %a0, %middle : !tt.ptr<f16>, i32
  %b = tt.addptr %b0, %middle : !tt.ptr<f16>, i32
  %c = tt.addptr %c0, %middle : !tt.ptr<f16>, i32
  %x = tt.get_program_id x : i32
  %y = tt.get_program_id y : i32
  $open
  %below = arith.muli %i, %height : i32
  %m0 = arith.addi %top, %below : i32
  %n0 = arith.muli %y, %width : i32
  %none = arith.constant dense<0.0> : tensor<$mx$nxf32>
  %sum = scf.for %k0 = %zero to %K step %depth iter_args(%acc = %none) -> tensor<$mx$nxf32> : i32 {
    $a
    %left = tt.load %a_at, %a_in : tensor<$mx64x!tt.ptr<f16>>
    $b
    %rows = tt.load %b_at, %b_in : tensor<$nx64x!tt.ptr<f16>>
    %right = tt.trans %rows {order = array<i32: 1, 0>} : tensor<$nx64xf16> -> tensor<64x$nxf16>
    %next = tt.dot %left, %right, %acc : tensor<$mx64xf16> * tensor<64x$nxf16> -> tensor<$mx$nxf32>
    scf.yield %next : tensor<$mx$nxf32>
  }
  %narrow = arith.truncf %sum : tensor<$mx$nxf32> to tensor<$mx$nxf16>
  $c
  tt.store %c_at, %narrow, %c_in : tensor<$mx$nx!tt.ptr<f16>>
  $close
  tt.return
}";

const PLAIN: [&str; 2] = ["%i = arith.addi %x, %zero : i32", ""];

/// Defines `%{name}_at` and `%{name}_in`. Each side is its length, where it starts and where its mask ends.
fn tile(name: &str, sides: [(u32, &str, &str); 2]) -> String {
    let (rows, columns) = (sides[0].0, sides[1].0);
    let (ints, pointers) = (format!("tensor<{rows}x{columns}xi32>"), format!("tensor<{rows}x{columns}x!tt.ptr<f16>>"));
    let mut text = String::new();
    for (dim, (length, start, end)) in sides.into_iter().enumerate() {
        let (at, thin) =
            (format!("%{name}{dim}_"), if dim == 0 { format!("{rows}x1") } else { format!("1x{columns}") });
        text += &format!(
            "{at}range = tt.make_range {{start = 0 : i32, end = {length} : i32}} : tensor<{length}xi32>
             {at}thin = tt.expand_dims {at}range {{axis = {} : i32}} : tensor<{length}xi32> -> tensor<{thin}xi32>
             {at}wide = tt.broadcast {at}thin : tensor<{thin}xi32> -> {ints}
             {at}start = tt.splat {start} : i32 -> {ints}
             {at}index = arith.addi {at}start, {at}wide : {ints}
             {at}end = tt.splat {end} : i32 -> {ints}
             {at}in = arith.cmpi slt, {at}index, {at}end : {ints}\n",
            1 - dim
        );
    }
    text + &format!(
        "%{name}_stride = tt.splat %s{name} : i32 -> {ints}
         %{name}_rows = arith.muli %{name}0_index, %{name}_stride : {ints}
         %{name}_offset = arith.addi %{name}_rows, %{name}1_index : {ints}
         %{name}_base = tt.splat %{name} : !tt.ptr<f16> -> {pointers}
         %{name}_at = tt.addptr %{name}_base, %{name}_offset : {pointers}, {ints}
         %{name}_in = arith.andi %{name}0_in, %{name}1_in : tensor<{rows}x{columns}xi1>"
    )
}

struct Kernel {
    text: String,
    lowered: Lowered,
}

#[derive(Clone, Copy, Debug)]
struct Call {
    grid: [u32; 3],
    sizes: [i32; 3],
    strides: [i32; 3],
    top: i32,
}

const ORDINARY: Call = Call { grid: [3, 2, 1], sizes: [150, 80, 208], strides: [224, 208, 96], top: 0 };

fn hopper() -> Options {
    Options::new(Target::from_capability(90).unwrap())
}

impl Kernel {
    /// `around` opens and closes the control flow that the product is in, and defines its row of tiles, `%i`.
    fn new(tile: [u32; 2], around: [&str; 2], options: Options) -> Self {
        Self::edited(tile, around, options, |text| text)
    }

    fn edited([m, n]: [u32; 2], around: [&str; 2], options: Options, edit: impl Fn(String) -> String) -> Self {
        let (rows, columns, depth) = ((m, "%m0", "%M"), (n, "%n0", "%N"), (64, "%k0", "%K"));
        let pieces = [
            ("$16", "{tt.divisibility = 16 : i32}".into()),
            ("$open", around[0].into()),
            ("$close", around[1].into()),
            ("$a", tile("a", [rows, depth])),
            ("$b", tile("b", [columns, depth])),
            ("$c", tile("c", [rows, columns])),
            ("$m", m.to_string()),
            ("$n", n.to_string()),
        ];
        let text = edit(pieces.iter().fold(MATMUL.to_owned(), |text, (name, piece)| text.replace(name, piece)));
        let mut ir = parse(&text, "k.ttir").unwrap();
        pipeline::run(&mut ir, &options, &mut Vec::new()).unwrap();
        let lowered = lower(verify(&ir).unwrap()).unwrap();
        assert!(lowered.launch.num_warps > options.num_warps);
        Self { text, lowered }
    }

    /// Checks a call, and returns whether threads had to stand in for TMA in loads, and in stores.
    #[track_caller]
    fn check(&self, call: Call) -> [bool; 2] {
        let ir = parse(&self.text, "k.ttir").unwrap();
        let expected = call.result(|args| interp::run(verify(&ir).unwrap(), call.grid, args).is_ok());
        let simulate = |ptx: &str, seed| {
            let options = SimOptions { seed, ..SimOptions::default() };
            let mut outcome = Ok(());
            let result = call.result(|args| {
                let report = sim::run(ptx, &self.lowered.launch, call.grid, args, &options);
                outcome = report.map(|report| assert_eq!(report.warnings, [])).map_err(|error| error.to_string());
                true
            });
            outcome.map(|()| result)
        };
        for seed in 0..3 {
            assert!(simulate(&self.lowered.ptx, seed).unwrap() == expected, "wrong for {call:?} and seed {seed}");
        }
        ["cp.async.cg", "ld.shared.v4"].map(|stand_in| {
            assert!(self.lowered.ptx.contains(stand_in));
            let trapping =
                |line: &str| line.split_once(stand_in).map_or(line.into(), |(guard, _)| format!("{guard}trap;"));
            simulate(&self.lowered.ptx.lines().map(trapping).collect::<Vec<String>>().join("\n"), 0).is_err()
        })
    }
}

impl Call {
    fn result(&self, run: impl FnOnce(&mut [Argument]) -> bool) -> Vec<u8> {
        const SMALL: [u16; 4] = [0xbc00, 0, 0x3c00, 0x4000];
        let mut rng = fastrand::Rng::with_seed(1);
        let mut buffers =
            [(); 3].map(|()| (0..ELEMENTS).flat_map(|_| SMALL[rng.usize(..4)].to_le_bytes()).collect::<Vec<u8>>());
        let scalars: Vec<_> =
            self.sizes.iter().chain(&self.strides).chain([&self.top]).map(|n| n.to_le_bytes()).collect();
        let scalars = scalars.iter().map(|bytes| Argument::Scalar(bytes));
        assert!(run(&mut buffers.iter_mut().map(|buffer| Argument::Buffer(buffer)).chain(scalars).collect::<Vec<_>>()));
        buffers[2].clone()
    }
}

const ALL_BY_THE_ENGINE: [bool; 2] = [false, false];

#[test]
fn ordinary_matrices_never_leave_tma() {
    let kernel = Kernel::new([64, 64], PLAIN, Options { dependent_launch: true, ..hopper() });
    assert!(kernel.lowered.ptx.contains("%nsmid"));
    for (depth, top) in [(208, 0), (16, 5), (0, 0)] {
        assert_eq!(kernel.check(Call { grid: [5, 2, 1], sizes: [150, 80, depth], top, ..ORDINARY }), ALL_BY_THE_ENGINE);
    }
    assert_eq!(kernel.check(Call { strides: [0, 16, 96], ..ORDINARY }), ALL_BY_THE_ENGINE);
}

#[test]
fn what_a_tensor_map_cannot_say_is_copied_by_threads() {
    let kernel = Kernel::new([64, 64], PLAIN, hopper());
    assert_eq!(kernel.check(Call { strides: [-224, 208, 96], ..ORDINARY }), [true, false]);
    assert_eq!(kernel.check(Call { strides: [224, 208, -96], ..ORDINARY }), [false, true]);
    assert_eq!(kernel.check(Call { top: -70, ..ORDINARY }), [true, true]);
    assert_eq!(kernel.check(Call { sizes: [-10, 80, 64], top: -40, ..ORDINARY }), [true, true]);
    // Row 2^26 times a stride of 64 or 128 wraps to the start of the matrix.
    let wrapping = Call { sizes: [(1 << 26) + 100, 80, 64], strides: [64, 64, 128], top: 1 << 26, ..ORDINARY };
    assert_eq!(kernel.check(wrapping), [true, true]);
}

#[test]
fn rings_keep_their_place_through_any_control_flow() {
    let in_a_loop = ["%end = arith.addi %x, %one : i32 \n scf.for %i = %zero to %end step %one : i32 {", "}"];
    let in_a_branch = [
        "%three = arith.constant 3 : i32 \n scf.for %i = %zero to %three step %one : i32 {
         %wanted = arith.cmpi ne, %i, %one : i32 \n scf.if %wanted {",
        "}}",
    ];
    let in_a_while = [
        "%last = scf.while (%row = %zero) : (i32) -> i32 {
           %start = arith.muli %row, %height : i32
           %more = arith.cmpi slt, %start, %M : i32
           scf.condition(%more) %row : i32
         } do { ^bb0(%i: i32):",
        "%following = arith.addi %i, %one : i32 \n scf.yield %following : i32 }",
    ];
    for around in [in_a_loop, in_a_branch, in_a_while] {
        assert_eq!(
            Kernel::new([64, 64], around, hopper()).check(Call { grid: [2, 2, 1], ..ORDINARY }),
            ALL_BY_THE_ENGINE
        );
    }
}

#[test]
fn a_tile_that_does_not_fit_beside_the_rings_is_stored_in_pieces() {
    let kernel = Kernel::new([128, 256], PLAIN, Options { num_warps: 8, num_stages: 4, ..hopper() });
    assert_eq!(kernel.lowered.ptx.matches("cp.async.bulk.commit_group").count(), 3 + 2, "three maps and two pieces");
    let call = Call { grid: [3, 1, 1], sizes: [260, 208, 64], strides: [64, 64, 208], top: 0 };
    assert_eq!(kernel.check(call), ALL_BY_THE_ENGINE);
    assert_eq!(kernel.check(Call { strides: [64, 64, -208], ..call }), [false, true]);
}

#[test]
fn a_cluster_shares_the_operand_that_is_not_cut() {
    for (tile, num_ctas) in [([128, 64], 2), ([64, 128], 2), ([256, 64], 4)] {
        let kernel = Kernel::new(tile, PLAIN, Options { num_ctas, ..hopper() });
        assert_eq!(kernel.lowered.ptx.matches("multicast::cluster").count(), 1);
        let call = Call { grid: [1, 1, 1], sizes: [150, 80, 336], strides: [336, 336, 96], top: 0 };
        assert_eq!(kernel.check(call), ALL_BY_THE_ENGINE);
        assert_eq!(kernel.check(Call { strides: [336, -336, -96], ..call }), [true, true]);
    }
}

#[test]
fn a_program_id_may_stand_in_a_tile_as_it_is() {
    let kernel = Kernel::edited([64, 64], PLAIN, hopper(), |text| text.replace("tt.splat %m0", "tt.splat %x"));
    assert!(kernel.lowered.ptx.contains("%nsmid"));
    assert_eq!(kernel.check(Call { grid: [5, 2, 1], ..ORDINARY }), ALL_BY_THE_ENGINE);
}

#[test]
fn two_dots_read_one_slot() {
    let twice = |text: String| {
        let first = "%half = tt.dot %left, %right, %acc : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>";
        text.replace("%next = tt.dot %left, %right, %acc", &format!("{first}\n%next = tt.dot %left, %right, %half"))
    };
    assert_eq!(Kernel::edited([64, 64], PLAIN, hopper(), twice).check(ORDINARY), ALL_BY_THE_ENGINE);
}

#[test]
fn an_atomic_behind_all_loads_keeps_the_producer_and_takes_stores_from_tma() {
    let count = "%old = tt.atomic_rmw add, acq_rel, gpu, %flags, %one : (!tt.ptr<i32>, i32) -> i32";
    let counting = |text: String| text.replace("%top: i32", "%top: i32, %flags: !tt.ptr<i32>");
    let behind = Kernel::edited([64, 64], [PLAIN[0], count], hopper(), counting);
    assert!(!behind.lowered.ptx.contains("cp.async.bulk.tensor.2d.global"));
    assert!(Kernel::new([64, 64], PLAIN, hopper()).lowered.ptx.contains("cp.async.bulk.tensor.2d.global"));

    let in_front = behind.text.replace(count, "").replace(PLAIN[0], &format!("{}\n{count}", PLAIN[0]));
    let (mut ir, mut remarks) = (parse(&in_front, "k.ttir").unwrap(), Vec::new());
    pipeline::run(&mut ir, &hopper(), &mut remarks).unwrap();
    assert!(remarks.iter().any(|remark| remark.message.contains("no load may overtake that")));
}

/// Or `ptxas` serialises narrow dots (its C7514).
#[test]
fn the_last_dot_is_waited_for_before_the_loops_paths_meet() {
    let ptx = Kernel::new([64, 64], PLAIN, hopper()).lowered.ptx;
    let behind = ptx.lines().skip_while(|line| !line.contains("wgmma.wait_group.sync.aligned 1"));
    let mut exit = behind.skip_while(|line| !line.contains(" bra "));
    assert_eq!(exit.nth(1).map(str::trim), Some("wgmma.wait_group.sync.aligned 0;"));
}

/// Moves `a` and `c` down by `%top` rows for each column of programs, so that no one matrix has all the tiles.
fn in_batches(text: String) -> String {
    let moved = |name: &str| {
        format!(
            "%{name}_skipped = arith.muli %batch, %s{name} : i32
             %{name}_batch = tt.addptr %{name}, %{name}_skipped : !tt.ptr<f16>, i32\n"
        )
    };
    let batch = format!("%batch = arith.muli %y, %top : i32\n{}{}%below =", moved("a"), moved("c"));
    text.replace("%below =", &batch)
        .replace("arith.addi %top, %below", "arith.addi %zero, %below")
        .replace("tt.splat %a :", "tt.splat %a_batch :")
        .replace("tt.splat %c :", "tt.splat %c_batch :")
}

#[test]
fn one_tensor_map_serves_tiles_at_any_address() {
    let kernel = Kernel::edited([64, 64], PLAIN, hopper(), in_batches);
    let ptx = &kernel.lowered.ptx;
    assert!(["%nsmid", "tensor.4d.shared", "tensor.4d.global"].iter().all(|mark| ptx.contains(mark)));
    for (rows, top) in [(150, 7), (1, -90), (128, 0), (-5, 3)] {
        assert_eq!(kernel.check(Call { sizes: [rows, 80, 208], top, ..ORDINARY }), ALL_BY_THE_ENGINE);
    }
    assert_eq!(kernel.check(Call { strides: [-224, 208, -96], top: 7, ..ORDINARY }), [true, true]);
}

#[test]
fn a_launch_plan_makes_every_map_and_leaves_the_same_tiles_to_threads() {
    for edit in [|text| text, in_batches] {
        let [plain, planned] =
            [false, true].map(|launch_plan| Kernel::edited([64, 64], PLAIN, Options { launch_plan, ..hopper() }, edit));
        let Lowered { ptx, launch, .. } = &planned.lowered;
        assert!(launch.global_scratch_size == 0 && !ptx.contains("tensormap.") && !launch.guards.is_empty());
        let call = Call { grid: [2, 2, 1], top: 7, ..ORDINARY };
        assert_eq!(planned.check(call), ALL_BY_THE_ENGINE);
        assert_eq!(planned.check(Call { strides: [-224, 208, -96], ..call }), [true, true]);
        for sizes in [[150, 80, 0], [0, 80, 64]] {
            assert_eq!(planned.check(Call { sizes, ..call }), plain.check(Call { sizes, ..call }));
        }
    }
}

/// The simulator has two multiprocessors, so these grids end in every kind of round.
#[test]
fn programs_of_unequal_length_each_run_once() {
    let growing = |text: String| {
        text.replace("%none =", "%sixteen = arith.constant 16 : i32\n %end = arith.muli %x, %sixteen : i32\n %none =")
            .replace("%zero to %K step", "%zero to %end step")
    };
    let kernel = Kernel::edited([64, 64], PLAIN, hopper(), growing);
    assert!(kernel.lowered.ptx.contains("%nsmid"));
    for grid in [[1, 1, 1], [3, 1, 1], [7, 1, 1], [5, 2, 1], [9, 3, 1]] {
        let call = Call { grid, sizes: [400, 160, 64], strides: [64, 64, 160], top: 0 };
        assert_eq!(kernel.check(call), ALL_BY_THE_ENGINE);
    }
}
