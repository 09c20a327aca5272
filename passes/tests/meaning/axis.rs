//! What axis and range analysis say, against the values that programs compute, and against what common idioms need.

use warploom_dialect::ops::Load;
use warploom_dialect::{Ir, Value};
use warploom_passes::analysis::axis::{AxisAnalysis, AxisInfo};
use warploom_passes::analysis::ranges::{Range, Ranges};
use warploom_passes::driver::registry::Pass;

use super::{execute, parse, random, seeds, text, transformed};

/// The first claim of `info` that `elements` contradict.
fn contradiction(ir: &Ir, value: Value, info: &AxisInfo, elements: &[u64], only_aligned: bool) -> Option<String> {
    let all_bits = u64::MAX >> (64 - value.ty(ir).element_bits(ir));
    let step = value.element(ir).pointee(ir).map_or(1, |pointee| pointee.element_bytes(ir).into());
    let shape = if value.shape(ir).is_empty() { &[1] } else { value.shape(ir) };
    for (place, &element) in elements.iter().enumerate() {
        if info.constant().is_some_and(|constant| constant as u64 & all_bits != element) {
            return Some("the constant".into());
        }
        if info.is_non_negative() && element > all_bits / 2 {
            return Some("the sign".into());
        }
        for dim in 0..shape.len() {
            let stride = shape[dim + 1..].iter().product::<u32>() as usize;
            let index = place / stride % shape[dim] as usize;
            let run = if only_aligned { info.aligned_contiguity(dim) } else { info.contiguity(dim) };
            let (in_run, in_group) = (index % run as usize, index % info.constancy(dim) as usize);
            let start = elements[place - in_run * stride];
            if start.wrapping_add(in_run as u64 * step) & all_bits != element {
                return Some(format!("the contiguity of dimension {dim}"));
            }
            if !start.is_multiple_of(info.group_divisibility(dim, run).into()) {
                return Some(format!("the divisibility of dimension {dim}"));
            }
            if elements[place - in_group * stride] != element {
                return Some(format!("the constancy of dimension {dim}"));
            }
        }
    }
    None
}

#[test]
fn every_claim_holds_in_random_programs() {
    let mut runs_seen = 0;
    for seed in seeds(300) {
        let overflows = seed % 2 == 0;
        let random::Program { ir, printed, numbers } = random::program(seed, overflows, 1);
        let (analysis, outcome) = (AxisAnalysis::new(&ir), execute(&ir, &[vec![0; 2]], &numbers));
        let (ranges, mut elements) = (Ranges::new(&ir), Vec::new());
        for line in outcome.printed.lines() {
            let (index, element) = line.split_once(" #").unwrap().1.split_once(" 0x").unwrap();
            let value = printed[index.parse::<usize>().unwrap()];
            elements.push(u64::from_str_radix(element, 16).unwrap());
            if elements.len() == value.shape(&ir).iter().product::<u32>() as usize {
                let info = analysis.of(value);
                if let Some(claim) = contradiction(&ir, value, info, &elements, overflows) {
                    panic!("seed {seed}: {claim} of #{index} is wrong: {info:?}\n{elements:x?}\n{}", text(&ir));
                }
                if let Some(range) = ranges.of(&ir, value) {
                    let unused = 64 - value.ty(&ir).element_bits(&ir);
                    let is_inside =
                        |&bits: &u64| range.contains(Range::point(((bits << unused) as i64 >> unused).into()));
                    assert!(elements.iter().all(is_inside), "seed {seed}: #{index} leaves {range:?}\n{}", text(&ir));
                }
                runs_seen += usize::from(info.aligned_contiguity(0) > 1);
                elements.clear();
            }
        }
    }
    assert!(runs_seen > 300, "the programs have too few runs to test anything: {runs_seen}");
}

/// The width of the last load in `body`, along its last dimension, after `passes`.
fn width_after(passes: &[Pass], body: &str) -> u32 {
    let source = format!(
        "tt.func public @kernel(%p: !tt.ptr<f16> {{tt.divisibility = 16 : i32}}, %n: i32 {{tt.divisibility = 16 : i32}},
            %any: i32, %loose: !tt.ptr<f16>) {{
        %c0 = arith.constant 0 : i32
        %c16 = arith.constant 16 : i32
        %c64 = arith.constant 64 : i32
        %pid = tt.get_program_id x : i32
        %range = tt.make_range {{start = 0 : i32, end = 64 : i32}} : INTS
        %ns = tt.splat %n : i32 -> INTS
        %anys = tt.splat %any : i32 -> INTS
        %ps = tt.splat %p : !tt.ptr<f16> -> PTRS
        {body}
        tt.return
    }}"
    );
    let source = source.replace("INTS", "tensor<64xi32>").replace("PTRS", "tensor<64x!tt.ptr<f16>>");
    let ir = transformed(&parse(&source), passes);
    let load = *ir.root().find_all::<Load>(&ir).last().unwrap();
    let last = load.ptr(&ir).shape(&ir).len() - 1;
    AxisAnalysis::new(&ir).access_width(&ir, load.ptr(&ir), load.mask(&ir), last)
}

const LOAD_AT_OFFSETS: &str = "%at = tt.addptr %ps, %offsets : PTRS, INTS\n%x = tt.load %at : PTRS";

fn width_at(offsets: &str) -> u32 {
    width_after(&[Pass::ApplyAssumptions], &format!("{offsets}\n{LOAD_AT_OFFSETS}"))
}

#[test]
fn width_follows_alignment() {
    assert_eq!(width_at("%offsets = arith.addi %range, %ns : INTS"), 8);
    assert_eq!(width_at("%offsets = arith.addi %range, %anys : INTS"), 1);
    assert_eq!(width_at("%c = arith.constant dense<12> : INTS\n%offsets = arith.addi %range, %c : INTS"), 4);
    assert_eq!(width_at("%offsets = arith.subi %ns, %range : INTS"), 1);
    assert_eq!(width_at("%offsets = arith.addi %range, %range : INTS"), 1);
    assert_eq!(width_at("%offsets = arith.addi %range, %anys {tt.divisibility = dense<4> : tensor<1xi32>} : INTS"), 4);
}

#[test]
fn width_follows_the_mask() {
    let masked = |comparison| {
        let body = "%at = tt.addptr %ps, %range : PTRS, INTS\n%x = tt.load %at, %mask : PTRS";
        width_after(
            &[],
            &format!("%c = arith.constant dense<43> : INTS\n%mask = arith.cmpi {comparison} : INTS\n{body}"),
        )
    };
    let comparisons =
        ["slt, %range, %ns", "sgt, %ns, %range", "sle, %range, %ns", "slt, %range, %anys", "sle, %range, %c"];
    assert_eq!(comparisons.map(masked), [8, 8, 1, 1, 4]);
}

#[test]
fn a_remainder_keeps_runs_only_of_non_negative_offsets() {
    let wrapped = |start: &str, hint: &str| {
        width_at(&format!(
            "{start}\n%starts = tt.splat %start : i32 -> INTS\n%all = arith.addi %starts, %range : INTS
            %offsets = arith.remsi %all, %ns {hint} : INTS"
        ))
    };
    let grouped_tile = "%height = arith.subi %any, %pid : i32\n%rest = arith.remsi %pid, %any : i32
        %tile = arith.divsi %rest, %height : i32\n%start = arith.muli %tile, %c64 : i32";
    let parameter = "%start = arith.muli %any, %c64 : i32";
    let assumed = format!("%ok = arith.cmpi sge, %any, %c0 : i32\nllvm.intr.assume %ok : i1\n{parameter}");
    assert_eq!(wrapped(grouped_tile, ""), 8);
    assert_eq!(wrapped(parameter, ""), 1);
    assert_eq!(wrapped(&assumed, ""), 8);
    assert_eq!(wrapped(parameter, "{tt.contiguity = 64 : i32, tt.divisibility = 64 : i32}"), 8);
}

#[test]
fn a_hint_about_runs_does_not_align_every_row() {
    let width = width_after(
        &[],
        "%all = arith.addi %ns, %range : INTS
        %rows = arith.remsi %all, %ns {tt.divisibility = dense<16> : tensor<1xi32>} : INTS
        %starts = tt.addptr %ps, %rows : PTRS, INTS
        %column = tt.expand_dims %starts {axis = 1 : i32} : PTRS -> tensor<64x1x!tt.ptr<f16>>
        %row = tt.expand_dims %range {axis = 0 : i32} : INTS -> tensor<1x64xi32>
        %a = tt.broadcast %column : tensor<64x1x!tt.ptr<f16>> -> tensor<64x64x!tt.ptr<f16>>
        %b = tt.broadcast %row : tensor<1x64xi32> -> tensor<64x64xi32>
        %at = tt.addptr %a, %b : tensor<64x64x!tt.ptr<f16>>, tensor<64x64xi32>
        %x = tt.load %at : tensor<64x64x!tt.ptr<f16>>",
    );
    assert_eq!(width, 1);
}

#[test]
fn scalar_offsets_keep_the_alignment_of_carried_pointers() {
    for (step, hint, expected) in [("%ns", "", 8), ("%anys", "", 1), ("%anys", "{tt.divisibility = 8 : i32}", 4)] {
        let body = format!(
            "%start = tt.addptr %ps, %range : PTRS, INTS
            %end = scf.for %i = %c0 to %n step %c16 iter_args(%at = %start) -> (PTRS) : i32 {{
                %x = tt.load %at {{isVolatile = true}} : PTRS
                %next = tt.addptr %at, {step} {hint} : PTRS, INTS
                scf.yield %next : PTRS
            }}"
        );
        assert_eq!(width_after(&[], &body), expected);
        assert_eq!(width_after(&[Pass::ScalarizePointers, Pass::Canonicalize], &body), expected);
    }
}

#[test]
fn a_descriptor_is_aligned_by_contract() {
    let body = "%stride = arith.extsi %any : i32 to i64
        %one = arith.constant 1 : i64
        %desc = tt.make_tensor_descriptor %loose, [%any, %n], [%stride, %one] : <f16>, <tensor<8x64xf16>>
        scf.for %k = %c0 to %n step %c64 : i32 {
            %x = tt.descriptor_load %desc[%any, %k] : !tt.tensordesc<tensor<8x64xf16>> -> tensor<8x64xf16>
            tt.print \"x\" {hex = false, isSigned = array<i32: 0>} : %x : tensor<8x64xf16>
        }";
    assert_eq!(
        width_after(
            &[Pass::ExpandDescriptors { unless_tma: false, num_ctas: 1 }, Pass::Canonicalize, Pass::Cse, Pass::Licm],
            body
        ),
        8
    );
}
