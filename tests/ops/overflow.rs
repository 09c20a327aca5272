//! What a kernel that needs too much shared memory is told. sm_90 and sm_100 have 227 KiB.

use warploom_dialect::{Diagnostic, DiagnosticKind, Resource, Target, parse};
use warploom_passes::driver::pipeline::{self, Options};

use super::Kernel;

/// A loop over tiles of `m x k` and `k x n` halves, with a stage count of its own or without.
fn product(name: &str, [m, k, n]: [u32; 3], own: Option<u32>) -> Kernel {
    let (a, b, c) = (format!("{m}x{k}"), format!("{k}x{n}"), format!("{m}x{n}"));
    let tile = |name: &str, shape: &str| {
        format!(
            "%{name}_moved = tt.splat %i : i32 -> tensor<{shape}xi32>
             %{name}_now = tt.addptr %{name}_ptrs, %{name}_moved : tensor<{shape}x!tt.ptr<f16>>, tensor<{shape}xi32>
             %{name} = tt.load %{name}_now : tensor<{shape}x!tt.ptr<f16>>"
        )
    };
    let own = own.map_or(String::new(), |stages| format!("{{tt.num_stages = {stages} : i32}}"));
    let (left, right) = (format!("{name}_a"), format!("{name}_b"));
    let (loads, kernel) = ([tile(&left, &a), tile(&right, &b)].join("\n"), Kernel::default());
    let kernel = kernel.buffer(&left, &a, "f16", 0..).buffer(&right, &b, "f16", 0..).then(&format!(
        "%{name}_lower = arith.constant 0 : i32
         %{name}_upper = arith.constant 6400 : i32
         %{name}_step = arith.constant 64 : i32
         %{name}_zero = arith.constant dense<0.0> : tensor<{c}xf32>
         %{name} = scf.for %i = %{name}_lower to %{name}_upper step %{name}_step iter_args(%acc = %{name}_zero)
             -> tensor<{c}xf32> : i32 {{
           {loads}
           %next = tt.dot %{left}, %{right}, %acc : tensor<{a}xf16> * tensor<{b}xf16> -> tensor<{c}xf32>
           scf.yield %next : tensor<{c}xf32>
         }} {own}"
    ));
    kernel.store(name, &c, "f32")
}

/// 48 KiB for each stage, so that four fit.
const LARGE: [u32; 3] = [128, 64, 256];

/// The refusal of `loops` in one kernel, and the first word of each line with a note about stages.
fn refusal(loops: &[Kernel], capability: u32, num_stages: u32) -> (Diagnostic, Vec<String>) {
    let params: Vec<&str> = loops.iter().flat_map(|it| &it.params).map(String::as_str).collect();
    let body: String = loops.iter().map(|it| it.body.as_str()).collect();
    let text = format!("tt.func public @k({}) {{\n{body}tt.return\n}}", params.join(", "));
    let options = Options { num_warps: 8, num_stages, ..Options::new(Target::from_capability(capability).unwrap()) };
    let error = pipeline::run(&mut parse(&text, "k.ttir").unwrap(), &options, &mut Vec::new()).unwrap_err();
    let DiagnosticKind::OutOfResources { resource, required, limit } = error.kind else { panic!("{error}") };
    assert!(resource == Resource::SharedMemory && limit == 227 * 1024 && required > limit, "{:?}", error.kind);
    let noted = error.notes.iter().filter(|note| note.message.starts_with("this loop asks for"));
    let line = |note: &Diagnostic| text[..note.offset.unwrap() as usize].lines().last().unwrap();
    let names = noted.map(|note| line(note).split_whitespace().next().unwrap().into()).collect();
    (error, names)
}

#[test]
fn the_option_is_advised_where_it_counts() {
    let (error, loops) = refusal(&[product("c", LARGE, None)], 90, 8);
    assert!(error.message.contains("it fits with 4 stages (--num-stages 4), or") && loops.is_empty(), "{error}");
}

#[test]
fn a_loops_own_count_is_advised_where_it_overrides_the_option() {
    for option in [1, 4, 6] {
        let (error, loops) = refusal(&[product("c", LARGE, Some(8))], 90, option);
        assert!(error.message.contains("it fits with 4 stages (num_stages=4 on the loop"), "{error}");
        assert_eq!(loops, ["%c"]);
    }
}

#[test]
fn only_the_counts_that_must_change_are_named() {
    let loops = [product("c", LARGE, None), product("d", [64; 3], Some(6)), product("e", LARGE, Some(8))];
    let (error, loops) = refusal(&loops, 90, 7);
    assert!(error.message.contains("(--num-stages 4, and num_stages=4 on the loop"), "{error}");
    assert_eq!(loops, ["%e"]);
}

#[test]
fn stages_are_not_advised_where_one_is_too_many() {
    let (error, _) = refusal(&[product("c", [256; 3], None)], 90, 3);
    assert!(error.message.ends_with("; use smaller tiles"), "{error}");
}

#[test]
fn mbarriers_are_called_so() {
    let (error, _) = refusal(&[product("c", LARGE, None)], 100, 8);
    let notes: Vec<&str> = error.notes.iter().map(|note| note.message.as_str()).collect();
    let rings = ["262144 bytes: 8 buffers of 32768 for this load", "131072 bytes: 8 buffers of 16384 for this load"];
    assert_eq!(notes, [rings[0], rings[1], "16 bytes: 2 mbarriers"]);
}
