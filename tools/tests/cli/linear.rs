use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use crate::{Folder, assert_contains};

const LIBRARIES: &[u8] = include_bytes!("../../../kernels/tests/weights/fixtures/libraries.safetensors");

fn write_floats(folder: &Folder, file: &str, name: &str, shape: &[usize], values: &[f32]) {
    let bytes: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
    let view = TensorView::new(Dtype::F32, shape.into(), &bytes).unwrap();
    folder.write(file, safetensors::serialize([(name, view)], None).unwrap());
}

fn read(folder: &Folder, file: &str, name: &str) -> Vec<u8> {
    SafeTensors::deserialize(&std::fs::read(folder.path(file)).unwrap()).unwrap().tensor(name).unwrap().data().into()
}

fn read_floats(folder: &Folder, file: &str, name: &str) -> Vec<f32> {
    read(folder, file, name).as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect()
}

/// With the libraries' layers as `model`, and as `x` a row that picks column 5.
fn folder() -> Folder {
    let folder = Folder::new();
    folder.write("model", LIBRARIES);
    write_floats(&folder, "x", "x", &[1, 64], &std::array::from_fn::<_, 64, _>(|column| f32::from(column == 5)));
    folder
}

#[test]
fn a_layer_gives_what_its_library_does() {
    let folder = folder();
    for (layer, flags, first) in [("compressed_4_zeros", "", 0), ("mxfp4", "--expert 1 --weight-layout none", 6)] {
        folder.succeeds(&format!("linear --weights model --layer {layer} --args x --out y --device interp {flags}"));
        let expected = read_floats(&folder, "model", &format!("{layer}.expected"));
        assert!(read_floats(&folder, "y", "y").iter().eq(expected[first * 64 + 5..].iter().step_by(64)), "{layer}");
    }
}

#[test]
fn repacking_keeps_the_codes_and_the_results() {
    let folder = folder();
    folder.succeeds("pack --weights model --layer gptq_act_order --layout inter-warp --out packed");
    let [original, packed] = ["model", "packed"].map(|file| {
        folder.succeeds(&format!("pack --weights {file} --layer gptq_act_order --unpack --out plain"));
        folder.succeeds(&format!("linear --weights {file} --layer gptq_act_order --args x --out y --device interp"));
        (read(&folder, "plain", "gptq_act_order.codes"), read(&folder, "y", "y"))
    });
    assert_eq!(original, packed);
    assert_eq!(
        read_floats(&folder, "plain", "gptq_act_order.weight"),
        read_floats(&folder, "model", "gptq_act_order.expected")
    );
}

#[test]
fn floats_are_quantized_and_then_run() {
    let folder = folder();
    let weights: Vec<f32> = (0..3 * 64).map(|index| (index / 2 % 3 - 1) as f32 * 0.25).collect();
    write_floats(&folder, "floats", "fc.weight", &[3, 64], &weights);
    folder.fails("linear --weights floats --layer fc --args x --out y", &["not quantized", "warploom pack"]);
    let said = folder.succeeds("pack --weights floats --layer fc --quantize ternary --rows 1..3 --out packed").1;
    assert_contains(&said, &["[2, 64] of ternary with f16 scales by 128"]);
    folder.succeeds("linear --weights packed --layer fc --args x --out y --split-f32");
    assert_eq!(read_floats(&folder, "y", "y"), [weights[64 + 5], weights[128 + 5]]);
    folder.succeeds("pack --weights floats --layer fc --table -0.25,0,0.25,1 --group none --unpack --out plain");
    assert_eq!(read_floats(&folder, "plain", "fc.weight"), weights);
}

#[test]
fn bad_layers_and_flags_are_refused() {
    let (folder, linear) = (folder(), "linear --args x --out y --weights");
    folder.write("short", &LIBRARIES[..LIBRARIES.len() - 1]);
    folder.fails(&format!("{linear} short --layer awq"), &["short: error: tensor \"", "truncated"]);
    folder.fails(&format!("{linear} absent --layer awq"), &["absent: error: cannot read"]);
    folder.fails(&format!("{linear} model --layer awq --format gptq"), &["tensor \"awq.scales\""]);
    folder.fails(&format!("{linear} model --layer awq --format gguf"), &["gguf", "compressed-tensors"]);
    folder.fails(&format!("{linear} model --layer nf4"), &["`x` is [1, 64]", "128 columns"]);
    folder.fails(&format!("{linear} model --layer mxfp4"), &["stack of 2", "--expert"]);
    folder.fails("pack --weights model --layer awq --out p --quantize int4", &["quantized already, as awq"]);
    folder.fails("pack --weights model --layer awq --out p --quantize int3", &["int3", "nvfp4"]);
    folder.fails("pack --weights model --layer awq --out p --group 32", &["--quantize"]);
    folder.fails("pack --weights model --layer awq --out p --columns 0..65", &["--columns", "64 columns"]);
}
