use warploom_dialect::number::encode;
use warploom_dialect::ops::Rounding;
use warploom_dialect::{FloatKind, parse, verify};
use warploom_lowering::lower;
use warploom_passes::place::{allocate_shared, place_barriers};

use super::{Kernel, random, to_bytes};

/// A layout of `1 << bits` elements in which the second of two warps has the upper half.
fn random_layout(rng: &mut fastrand::Rng, bits: u32) -> String {
    let copies = rng.usize(..3).max(6usize.saturating_sub(bits as usize));
    let mut steps: Vec<u32> = (0..bits - 1).map(|bit| 1 << bit).collect();
    rng.shuffle(&mut steps);
    let mut lanes = [steps.split_off(steps.len() + copies - 5), vec![0; copies]].concat();
    if rng.bool() {
        rng.shuffle(&mut lanes)
    } else {
        lanes.sort()
    }
    let [register, lane] = [steps, lanes].map(|bases| bases.into_iter().map(|basis| [basis]).collect::<Vec<_>>());
    format!("#ttg.linear<{{register = {register:?}, lane = {lane:?}, warp = [[{}]], block = []}}>", 1 << (bits - 1))
}

#[test]
fn any_conversion_within_warps_keeps_the_elements() {
    let (mut rng, mut shuffled) = (fastrand::Rng::with_seed(1), 0);
    for element in ["i1", "i8", "i16", "i32", "i64"].into_iter().cycle().take(300) {
        let bits = rng.u32(3..11);
        let (count, from, to) = (1 << bits, random_layout(&mut rng, bits), random_layout(&mut rng, bits));
        let pointers = |name: &str| {
            let ty = format!("tensor<{count}x!tt.ptr<{element}>, #{name}>");
            format!(
                "%{name}_at = tt.make_range {{start = 0 : i32, end = {count} : i32}} : tensor<{count}xi32, #{name}>
                 %{name}_bases = tt.splat %{name} : !tt.ptr<{element}> -> {ty}
                 %{name}_ptrs = tt.addptr %{name}_bases, %{name}_at : {ty}, tensor<{count}xi32, #{name}>\n"
            )
        };
        let text = format!(
            r#"#from = {from}
               #to = {to}
               module attributes {{"ttg.num-warps" = 2 : i32, ttg.target = "cuda:90"}} {{
               tt.func public @k(%from: !tt.ptr<{element}> {{warploom.noalias}}, %to: !tt.ptr<{element}>) {{
                 {}
                 %x = tt.load %from_ptrs : tensor<{count}x!tt.ptr<{element}>, #from>
                 %y = ttg.convert_layout %x : tensor<{count}x{element}, #from> -> tensor<{count}x{element}, #to>
                 tt.store %to_ptrs, %y : tensor<{count}x!tt.ptr<{element}>, #to>
                 tt.return
               }}}}"#,
            pointers("from") + &pointers("to")
        );
        let mut ir = parse(&text, "k.ttgir").unwrap();
        allocate_shared::run(&mut ir).and_then(|()| place_barriers::run(&mut ir)).unwrap();
        let lowered = lower(verify(&ir).unwrap()).unwrap();
        assert_eq!(lowered.launch.shared > 0, lowered.ptx.contains("bar.sync"), "{text}");
        shuffled += usize::from(lowered.ptx.contains("shfl"));

        let values = random(bits.into()).map(|value| if element == "i1" { value & 1 } else { value });
        let input = to_bytes(element, values.take(count));
        let kernel = Kernel { buffers: vec![input.clone(), vec![0; input.len()]], ..Kernel::default() };
        assert!(kernel.simulate(&lowered).unwrap().buffers[1] == input, "{text}");
    }
    assert!(shuffled > 250, "only {shuffled} went by shuffles");
}

#[test]
fn chained_dots_stay_in_registers() {
    let cases = [
        ("f8E4M3FN", FloatKind::F8E4M3FN, "tt.fp_to_fp %s, rounding = rtne", &[89, 90, 120][..]),
        ("f32", FloatKind::F32, "tt.bitcast %s", &[80, 90]),
    ];
    for (element, kind, cast, capabilities) in cases {
        let small = |seed| random(seed).map(|bits| encode(kind, (bits % 3) as f64 - 1.0, Rounding::NearestEven));
        let (operand, sum) = (format!("tensor<64x64x{element}>"), "tensor<64x64xf32>");
        let rest = format!("%zero, inputPrecision = tf32 {{maxNumImpreciseAcc = 1024 : i32}} : {operand} * {operand}");
        let kernel = ["q", "k", "v"].into_iter().zip(1..);
        let kernel =
            kernel.fold(Kernel::default(), |kernel, (name, seed)| kernel.load(name, "64x64", element, small(seed)));
        let kernel = kernel.then(&format!(
            "%zero = arith.constant dense<0.0> : {sum}
             %s = tt.dot %q, %k, {rest} -> {sum}
             %p = {cast} : {sum} -> {operand}
             %o = tt.dot %p, %v, {rest} -> {sum}"
        ));
        for &capability in capabilities {
            let ptx = kernel.clone().store("o", "64x64", "f32").check(capability, 4).ptx;
            assert!(ptx.contains("shfl.sync.idx"), "{element} on sm_{capability}");
        }
    }
}
