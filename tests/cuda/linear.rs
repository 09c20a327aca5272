use warploom::cuda::{
    Checkpoint, Code, DType, ErrorKind, Input, Linear, Matrix, Propagation, ScaleType, WeightFormat, Weights, Zeros,
};

use crate::turn;

/// Two rows of 64 weights: all 3, and all -2. Their biases are 10 and 20.
pub fn layer() -> Weights {
    let format = WeightFormat::grouped(Code::Unsigned(4), 64, ScaleType::F16, Zeros::Quantized);
    let codes = [[0x77; 32], [0x11; 32]].concat();
    Weights::from_codes(&format, &[2, 64], &codes, &[0.5, 2.0], &[1.0, 2.0]).unwrap().with_bias(&[10.0, 20.0]).unwrap()
}

#[test]
fn weights_go_through_a_file_with_no_gpu() {
    let weights = layer().with_layout(Propagation::IntraWarp, DType::I8).unwrap();
    let path = std::env::temp_dir().join(format!("warploom-layer-{}.safetensors", std::process::id()));
    std::fs::write(&path, weights.to_safetensors("mlp.up").unwrap()).unwrap();
    let checkpoint = Checkpoint::open(&path).unwrap();
    assert_eq!(checkpoint.load("mlp.up").unwrap(), weights);
    let error = checkpoint.load_as("mlp.up", "awq").unwrap_err();
    assert!(error.kind() == ErrorKind::Data && error.to_string().contains("\"mlp.up.qweight\""), "{error}");
    assert_eq!(weights.select_rows(1..2).unwrap().dequantize(), [-2.0; 64]);
    drop(checkpoint);
    std::fs::remove_file(path).unwrap();
}

#[test]
fn a_layer_runs_with_its_bias() {
    let Some(turn) = turn("a_layer_runs_with_its_bias") else { return };
    let (library, stream) = (turn.builder().build().unwrap(), &turn.stream);
    let (weights, matrix) = (layer().upload(stream).unwrap(), |columns| Matrix::new(DType::F32, 1, columns));
    let (x, mut y) = (stream.clone_htod(&[1f32; 64]).unwrap(), stream.alloc_zeros::<f32>(2).unwrap());
    let problem = Linear::new(matrix(64), weights.ty(), matrix(2)).split_f32(true);
    library.linear(stream, &problem, &x, &weights, &mut y).unwrap();
    assert_eq!(stream.clone_dtoh(&y).unwrap(), [202.0, -108.0]);

    let half = stream.clone_htod(&[0.5f32]).unwrap();
    let inputs: Vec<&dyn Input> = [&x as &dyn Input].into_iter().chain(weights.inputs()).chain([&half as _]).collect();
    library.run(stream, &problem.clone().x_scale(matrix(1)), &inputs, &mut [&mut y]).unwrap();
    assert_eq!(stream.clone_dtoh(&y).unwrap(), [106.0, -44.0]);

    let other = layer().with_layout(Propagation::None, DType::F16).unwrap().upload(stream).unwrap();
    assert_eq!(library.linear(stream, &problem, &x, &other, &mut y).unwrap_err().kind(), ErrorKind::Argument);
}
