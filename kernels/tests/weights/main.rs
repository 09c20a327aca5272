//! Weights on the host: formats, packing, and files.

mod checkpoints;
mod combining;
mod configuration;
mod contents;
mod formats;
mod gptqmodel;
mod packing;
mod shards;
mod unknown;

use std::path::{Path, PathBuf};

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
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

type Entry<'a> = (&'a str, Dtype, &'a [usize], &'a [u8]);

fn file_of(tensors: &[Entry<'_>]) -> Vec<u8> {
    let views =
        tensors.iter().map(|&(name, dtype, shape, bytes)| (name, TensorView::new(dtype, shape.into(), bytes).unwrap()));
    safetensors::serialize(views, None).unwrap()
}

/// A layer that another library packed, under the name `l`, and the values that the library unpacks it to.
struct Packed {
    parts: Vec<(String, Dtype, Vec<usize>, Vec<u8>)>,
    expected: Vec<f32>,
    /// The rounding of the type in which the library gave them.
    tolerance: f32,
}

impl Packed {
    fn named(layer: &str) -> Self {
        let bytes = std::fs::read(fixture("libraries.safetensors")).unwrap();
        let (file, prefix) = (SafeTensors::deserialize(&bytes).unwrap(), format!("{layer}."));
        let expected = file.tensor(&format!("expected.{layer}")).unwrap();
        let tolerance = if expected.dtype() == Dtype::F32 { 2e-7 } else { 8e-3 };
        let expected = match expected.dtype() {
            Dtype::F32 => expected.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect(),
            _ => expected.data().as_chunks().0.iter().map(|&[a, b]| f32::from_le_bytes([0, 0, a, b])).collect(),
        };
        let parts = file.iter().filter_map(|(name, view)| {
            Some((format!("l.{}", name.strip_prefix(&prefix)?), view.dtype(), view.shape().into(), view.data().into()))
        });
        Self { parts: parts.collect(), expected, tolerance }
    }

    fn without(mut self, part: &str) -> Self {
        self.parts.retain(|entry| entry.0 != format!("l.{part}"));
        self
    }

    fn with(self, part: &str, dtype: Dtype, shape: &[usize], bytes: &[u8]) -> Self {
        let mut layer = self.without(part);
        layer.parts.push((format!("l.{part}"), dtype, shape.into(), bytes.into()));
        layer
    }

    fn reshaped(mut self, part: &str, shape: &[usize]) -> Self {
        self.parts.iter_mut().find(|entry| entry.0 == format!("l.{part}")).unwrap().2 = shape.into();
        self
    }

    fn model(&self) -> Model {
        let entries = self.parts.iter().map(|(name, dtype, shape, bytes)| (&name[..], *dtype, &shape[..], &bytes[..]));
        Model::of(&entries.collect::<Vec<_>>())
    }

    #[track_caller]
    fn assert_is(&self, outcome: Result<Weights>) {
        let found = outcome.unwrap().dequantize();
        assert_eq!(found.len(), self.expected.len());
        for (found, expected) in found.iter().zip(&self.expected) {
            assert!((found - expected).abs() <= self.tolerance * expected.abs(), "{found} is not {expected}");
        }
    }
}

/// A folder with `model.safetensors`.
struct Model(TempDir);

impl Model {
    fn of_bytes(bytes: &[u8]) -> Self {
        let model = Self(TempDir::new().unwrap());
        std::fs::write(model.path(), bytes).unwrap();
        model
    }

    fn of(tensors: &[Entry<'_>]) -> Self {
        Self::of_bytes(&file_of(tensors))
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("model.safetensors")
    }

    fn with_file(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        std::fs::write(self.0.path().join(name), contents).unwrap();
        self
    }

    fn with_config(self, quantization: &str) -> Self {
        self.with_file("config.json", format!(r#"{{"quantization_config": {quantization}}}"#))
    }

    fn load_as(&self, format: &str) -> Result<Weights> {
        let options = LoadOptions { convention: Some(format.parse()?), ..LoadOptions::default() };
        Checkpoint::open(self.0.path())?.load("l", options)
    }

    fn load_folder(&self) -> Result<Weights> {
        Checkpoint::open(self.0.path())?.load("l", LoadOptions::default())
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
