use safetensors::Dtype;

use crate::mm::{Tensor, floats, holding, result};

const GROUPED: &str = "grouped --args in --out out";

fn indices(values: &[i64]) -> Tensor {
    (Dtype::I64, vec![values.len()], values.iter().flat_map(|value| value.to_le_bytes()).collect())
}

/// One row in each of two groups, and one past the last end.
fn with(changes: &[(&'static str, Tensor)]) -> Vec<(&'static str, Tensor)> {
    let (x, w) = (floats(&[3, 2], &[1, 2, 3, 4, 5, 6]), floats(&[2, 2, 2], &[10, 1, 20, 2, 30, 3, 40, 4]));
    let plain = [("x", x), ("w", w), ("ends", indices(&[1, 2]))];
    plain.into_iter().filter(|(name, _)| changes.iter().all(|(own, _)| own != name)).chain(changes.to_vec()).collect()
}

fn y(changes: &[(&'static str, Tensor)], flags: &str) -> Tensor {
    let folder = holding(&with(changes));
    folder.succeeds(&format!("{GROUPED} {flags}"));
    result(&folder)
}

#[test]
fn each_tensor_and_flag_has_its_effect() {
    assert_eq!(y(&[], ""), floats(&[3, 2], &[50, 5, 250, 25, 0, 0]));
    let y = |changes: &[_], flags: &str| y(changes, &format!("--device interp {flags}"));
    assert_eq!(y(&[], "--transpose-w"), floats(&[3, 2], &[12, 24, 102, 136, 0, 0]));
    // The sigmoid of these gates is 1.
    assert_eq!(y(&[], "--swiglu halves"), floats(&[3, 1], &[250, 6250, 0]));
    assert_eq!(y(&[], "--swiglu interleaved --swiglu-limit 20"), floats(&[3, 1], &[120, 420, 0]));
    let scales = [("w_scale", floats(&[2], &[2, 3])), ("x_scale", floats(&[3], &[1, -1, 1]))];
    let scaled = [&scales[..], &[("bias", floats(&[2, 2], &[1, 2, 3, 4]))]].concat();
    assert_eq!(y(&scaled, ""), floats(&[3, 2], &[101, 12, -747, -71, 0, 0]));
    let powers = [("w_scale", (Dtype::F8_E8M0, vec![2], vec![128, 129]))];
    assert_eq!(y(&powers, ""), floats(&[3, 2], &[100, 10, 1000, 100, 0, 0]));
    let pairs = (Dtype::U8, vec![2, 1, 1], vec![0xf2, 0x78]);
    assert_eq!(y(&[("w", pairs)], "--nibbles int4"), floats(&[3, 1], &[0, 4, 0]));

    let routed =
        |scatter| [("gather", indices(&[2, 0])), ("scatter", indices(scatter)), ("row_weights", floats(&[2], &[1, 2]))];
    assert_eq!(y(&routed(&[2, 0]), ""), floats(&[3, 2], &[220, 22, 0, 0, 170, 17]));
    assert_eq!(y(&routed(&[0, 0]), "--sum --out-rows 2"), floats(&[2, 2], &[390, 39, 0, 0]));
}

#[test]
fn scales_cover_the_blocks_that_are_meant() {
    let ones = |shape: &[usize]| floats(shape, &vec![1; shape.iter().product()]);
    // Each gate is 32, whose sigmoid is 1, and each up value is 3.
    let halves = [
        ("x", ones(&[1, 1])),
        ("w", ones(&[1, 1, 12])),
        ("w_scale", floats(&[1, 2], &[32, 3])),
        ("ends", indices(&[1])),
    ];
    assert_eq!(y(&halves, "--device interp --swiglu halves"), floats(&[1, 6], &[96; 6]));

    let product = [("x", ones(&[1, 192])), ("w", ones(&[1, 192, 1])), ("ends", indices(&[1]))];
    for (scale, flags) in [
        (("w_scale", floats(&[1, 2, 1], &[1, 2])), ["--w-block 96x1", "--w-block 128x1"]),
        (("x_scale", floats(&[1, 2], &[1, 2])), ["--x-block 96", "--x-block 128"]),
    ] {
        let tensors = [&product[..], &[scale]].concat();
        holding(&tensors).fails(GROUPED, &["ambiguous", &flags[0][..9]]);
        let sums = flags.map(|flag| y(&tensors, &format!("--device interp {flag}")));
        assert_eq!(sums, [96 + 2 * 96, 128 + 2 * 64].map(|sum| floats(&[1, 1], &[sum])));
    }
}

#[test]
fn a_checkpoint_gives_the_weights() {
    // Codes 2 and 4 are 1 and 2, and the scales are 1 and 4.
    let blocks = (Dtype::U8, vec![2, 1, 1, 16], [[0x22; 16], [0x44; 16]].concat());
    let layer = holding(&[("mlp.blocks", blocks), ("mlp.scales", (Dtype::U8, vec![2, 1, 1], vec![127, 129]))]);
    let folder = holding(&[("x", floats(&[2, 32], &[1; 64])), ("ends", indices(&[1, 2]))]);
    folder.write("model", std::fs::read(layer.path("in")).unwrap());
    folder.succeeds(&format!("{GROUPED} --device interp --weights model --layer mlp"));
    assert_eq!(result(&folder), floats(&[2, 1], &[32, 256]));
    folder.fails(&format!("{GROUPED} --weights model"), &["--layer"]);
    folder.fails("grouped --args in --weights model --layer mlp --out model", &["it is the input model"]);
}

#[test]
fn bad_ends_and_indices_are_errors() {
    for (change, phrase) in [
        (("ends", indices(&[2, 1])), "`ends[1]` is 1"),
        (("ends", indices(&[1, 1 << 32])), "`ends[1]` is 4294967296"),
        (("ends", indices(&[1])), "needs 2"),
        (("ends", floats(&[2], &[1, 2])), "i32 or i64"),
        (("gather", indices(&[0, 3])), "`gather[1]` is 3"),
        (("scatter", indices(&[1, 0, 1])), "`scatter[2]` is 1"),
        (("w", floats(&[2, 2], &[0; 4])), "a stack"),
        (("w_scale", floats(&[3], &[1; 3])), "`w_scale` is [3], but its first dimension"),
    ] {
        holding(&with(&[change])).fails(GROUPED, &[phrase]);
    }
    let tall = holding(&with(&[("w", floats(&[2, 2, 3], &[0; 12]))]));
    tall.fails(&format!("{GROUPED} --transpose-w"), &["`w` is [2, 2, 3]", "[G, N, 2]"]);
    holding(&with(&[])).fails(&format!("{GROUPED} --swiglu separate"), &["two matrices for each group"]);
}
