//! Weights on the host: formats, packing, and files.

mod checkpoints;
mod formats;
mod packing;

use std::path::{Path, PathBuf};

use safetensors::Dtype;
use safetensors::tensor::TensorView;
use tempfile::TempDir;
use warploom_dialect::FloatKind;
use warploom_kernels::weights::checkpoint::{Checkpoint, LoadOptions};
use warploom_kernels::weights::{Floats, Format, Packing, Result, Shape, Weights};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/weights/fixtures").join(name)
}

fn f32_bytes(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn quantize(format: &Format, shape: Shape, values: &[f32]) -> Result<Weights> {
    Weights::quantize(format, shape, Packing::default(), Floats { kind: FloatKind::F32, bytes: &f32_bytes(values) })
}

fn random_floats(count: usize) -> Vec<f32> {
    let mut rng = fastrand::Rng::with_seed(count as u64);
    (0..count).map(|_| rng.f32() - 0.5).collect()
}

/// A folder with `model.safetensors`.
struct Model(TempDir);

impl Model {
    fn of_bytes(bytes: &[u8]) -> Self {
        let model = Self(TempDir::new().unwrap());
        std::fs::write(model.path(), bytes).unwrap();
        model
    }

    fn of(tensors: &[(&str, Dtype, &[usize], &[u8])]) -> Self {
        let views = tensors
            .iter()
            .map(|&(name, dtype, shape, bytes)| (name, TensorView::new(dtype, shape.into(), bytes).unwrap()));
        Self::of_bytes(&safetensors::serialize(views, None).unwrap())
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("model.safetensors")
    }

    fn with_config(self, quantization: &str) -> Self {
        std::fs::write(self.0.path().join("config.json"), format!(r#"{{"quantization_config": {quantization}}}"#))
            .unwrap();
        self
    }

    fn load(&self, layer: &str) -> Result<Weights> {
        Checkpoint::open(&self.path())?.load(layer, LoadOptions::default())
    }
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T>, words: &str) {
    let message = outcome.err().expect("it should be refused").to_string();
    assert!(message.contains(words), "{message:?} lacks {words:?}");
}
