use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use crate::{Folder, assert_contains};

const LIBRARIES: &[u8] = include_bytes!("../../../kernels/tests/weights/fixtures/libraries.safetensors");

fn write_floats(folder: &Folder, file: &str, name: &str, shape: &[usize], values: &[f32]) {
    write_all(folder, file, &[(name, shape, values)]);
}

fn write_all(folder: &Folder, file: &str, tensors: &[(&str, &[usize], &[f32])]) {
    let bytes = |values: &[f32]| values.iter().flat_map(|value| value.to_le_bytes()).collect();
    let contents: Vec<Vec<u8>> = tensors.iter().map(|tensor| bytes(tensor.2)).collect();
    let views = tensors.iter().zip(&contents);
    let views =
        views.map(|(&(name, shape, _), bytes)| (name, TensorView::new(Dtype::F32, shape.into(), bytes).unwrap()));
    folder.write(file, safetensors::serialize(views, None).unwrap());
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

/// Column 5 of the weights that the layer's library gives.
fn picked_column(folder: &Folder, layer: &str) -> Vec<f32> {
    read_floats(folder, "model", &format!("expected.{layer}")).into_iter().skip(5).step_by(64).collect()
}

#[test]
fn a_layer_gives_what_its_library_does() {
    let folder = folder();
    for (layer, flags, first) in [("compressed_4_zeros", "", 0), ("mxfp4", "--expert 1 --weight-layout none", 6)] {
        folder.succeeds(&format!("linear --weights model --layer {layer} --args x --out y --device interp {flags}"));
        assert_eq!(read_floats(&folder, "y", "y"), picked_column(&folder, layer)[first..], "{layer}");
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
        read_floats(&folder, "model", "expected.gptq_act_order")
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
    folder.fails(&format!("{linear} model --layer mxfp4 --expert 2"), &["experts are from 0 to 1"]);
    folder.fails("pack --weights model --layer awq --out p --quantize int4", &["quantized already, as awq"]);
    folder.fails("pack --weights model --layer awq --out p --quantize int3", &["int3", "nvfp4"]);
    folder.fails("pack --weights model --layer awq --out p --group 32", &["--quantize"]);
    folder.fails("pack --weights model --layer awq --out p --columns 0..65", &["--columns", "64 columns"]);
}

#[test]
fn x_scale_may_have_the_shape_of_the_rows() {
    let (folder, line) = (folder(), "linear --weights model --layer compressed_4 --args x --out y --device interp");
    let x: Vec<f32> = (0..6 * 64).map(|index| f32::from(index % 64 == 5)).collect();
    let (scales, weights) = ([1.0, 2.0, 4.0, 8.0, 16.0, 32.0], picked_column(&folder, "compressed_4"));
    let expected: Vec<f32> = scales.iter().flat_map(|scale| weights.iter().map(move |w| w * scale)).collect();
    for shape in [&[2, 3, 1][..], &[2, 3], &[6]] {
        write_all(&folder, "x", &[("x", &[2, 3, 64], &x), ("x_scale", shape, &scales)]);
        folder.succeeds(line);
        assert_eq!(read_floats(&folder, "y", "y"), expected);
    }
    write_all(&folder, "x", &[("x", &[2, 3, 64], &x), ("x_scale", &[3, 2], &scales)]);
    folder.fails(line, &["`x_scale` is [3, 2]", "[2, 3]"]);
}

#[test]
fn an_output_replaces_no_file_of_the_checkpoint() {
    let folder = folder();
    folder.write("config.json", "{}");
    folder.write("quantization_config.json", "{}");
    folder.write("model.safetensors.index.json", r#"{"weight_map": {"awq.qweight": "model", "other": "cut"}}"#);
    folder.write("cut", "a damaged shard");
    for out in ["./model", "config.json", "quantization_config.json", "model.safetensors.index.json", "cut"] {
        folder.fails(&format!("pack --weights . --layer awq --out {out}"), &["it is the input"]);
        folder.fails(&format!("linear --weights model --layer awq --args x --out {out}"), &["it is the input"]);
    }
    folder.fails("linear --weights model --layer awq --args x --out x", &["it is the input x"]);
    folder.succeeds("pack --weights model --layer awq --out packed");
    folder.fails("pack --weights packed --layer awq --rows 0..1 --out packed", &["it is the input packed"]);
}

#[test]
fn an_earlier_packed_copy_beside_its_original_is_replaced() {
    let (folder, pack) = (folder(), "pack --weights . --layer fc --out p.safetensors");
    write_floats(&folder, "m.safetensors", "fc.weight", &[1, 1], &[3.0]);
    folder.succeeds(&format!("{pack} --quantize int8"));
    folder.succeeds(&format!("{pack} --quantize int4"));
    folder.fails(&format!("{pack} --format packed"), &["it is the input"]);
    folder.fails("pack --weights . --layer fc --quantize int8 --out m.safetensors", &["it is the input"]);
}

#[test]
fn an_earlier_result_in_the_folder_of_the_weights_is_replaced() {
    let folder = folder();
    folder.write("model.safetensors", LIBRARIES);
    let line = |layer: &str| format!("linear --weights . --layer {layer} --args x --out y.safetensors --device interp");
    for layer in ["compressed_4", "compressed_4_zeros"] {
        folder.succeeds(&line(layer));
        assert_eq!(read_floats(&folder, "y.safetensors", "y"), picked_column(&folder, layer));
    }
    folder.fails(&line("y"), &["it is the input"]);
}

#[test]
fn pack_says_how_much_quantizing_loses() {
    let folder = folder();
    let pack = |flags: &str| folder.succeeds(&format!("pack --weights floats --layer fc --out p --quantize {flags}")).1;
    // An error of 1/4 in a norm of 13/4.
    write_floats(&folder, "floats", "fc.weight", &[1, 1], &[3.25]);
    assert_contains(&pack("int4 --group none"), &["fc: the relative error is 0.0769"]);

    write_floats(&folder, "floats", "fc.weight", &[1, 4], &[0.02, -0.02, 0.02, -0.02]);
    assert_contains(&pack("int4 --group none"), &["warning: the relative error is 1.0000", "--group channel"]);
    assert_contains(&pack("uint1"), &["warning", "--quantize int1"]);
    assert!(!pack("int1").contains("warning"));
}
