//! One generated launch: a kernel, its options and its arguments.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use warploom::{Options, Target};
use warploom_dialect::number::decode;
use warploom_harness::alias::{Alias, Place};
use warploom_harness::failure::{InFile, Result};
use warploom_harness::files;
use warploom_harness::tensors::{self, Tensor};

use super::generate::Element;

pub struct Case {
    pub seed: u64,
    pub source: String,
    pub target: Target,
    pub num_warps: u32,
    pub num_stages: u32,
    pub num_ctas: u32,
    pub launch_plan: bool,
    pub grid: [u32; 3],
    pub inputs: Vec<Input>,
}

pub struct Input {
    pub element: Element,
    pub is_scalar: bool,
    pub bytes: Vec<u8>,
    /// The error allowed in a result, relative to its size or to 1, whichever is larger.
    pub tolerance: f64,
    pub alias: Option<Place>,
    /// By index, the results that are judged against a sum in f64 and not against the interpreter.
    pub sums: BTreeMap<usize, Sum>,
}

pub struct Sum {
    pub value: f64,
    /// How far a result may be from the value.
    pub error: f64,
}

impl Input {
    pub fn buffer(element: Element, bytes: Vec<u8>) -> Self {
        Self { element, is_scalar: false, bytes, tolerance: 0.0, alias: None, sums: BTreeMap::new() }
    }

    pub fn scalar(element: Element, bytes: Vec<u8>) -> Self {
        Self { is_scalar: true, ..Self::buffer(element, bytes) }
    }

    /// The value of an element of a buffer of floats with this input's type.
    pub fn number(&self, bytes: &[u8], index: usize) -> f64 {
        let Element::Float(kind) = self.element else { unreachable!("only floats are summed with rounding") };
        decode(kind, code(&bytes[index * self.element.bytes()..][..self.element.bytes()]))
    }
}

impl Case {
    pub fn options(&self) -> Options {
        let options = Options::new(self.target).num_warps(self.num_warps).num_stages(self.num_stages);
        options.num_ctas(self.num_ctas).launch_plan(self.launch_plan).file_name(self.file_name())
    }

    pub fn file_name(&self) -> String {
        format!("{}.ttir", self.seed)
    }

    pub fn tensors(&self) -> Vec<Tensor> {
        let tensor = |Input { element, is_scalar, bytes, alias, .. }: &Input| {
            let shape = if *is_scalar { Vec::new() } else { vec![bytes.len() / element.bytes()] };
            Tensor { dtype: element.dtype(), shape, bytes: bytes.clone(), alias: *alias }
        };
        self.inputs.iter().map(tensor).collect()
    }

    /// Describes the first sum that is further from its value in f64 than rounding explains.
    pub fn check_sums(&self, tensors: &[Tensor]) -> Result<(), String> {
        for (position, input) in self.inputs.iter().enumerate() {
            for (&index, Sum { value, error }) in &input.sums {
                let got = input.number(&tensors[position].bytes, index);
                if got.is_nan() || (got - value).abs() > *error {
                    return Err(format!("%arg{position}[{index}] is {got:?}, not within {error:.2e} of {value:?}"));
                }
            }
        }
        Ok(())
    }

    /// Describes the first buffer that differs. All NaNs are alike, and so are both zeros.
    pub fn compare(&self, expected: &[Tensor], actual: &[Tensor]) -> Result<(), String> {
        for (position, Input { element, tolerance, sums, .. }) in self.inputs.iter().enumerate() {
            if expected[position].bytes == actual[position].bytes {
                continue;
            }
            let [expected, actual] = [expected, actual].map(|tensors| codes(&tensors[position].bytes, *element));
            let differs = |&index: &usize| {
                !sums.contains_key(&index) && !agree(*element, expected[index], actual[index], *tolerance)
            };
            let wrong: Vec<usize> = (0..expected.len()).filter(differs).collect();
            if let Some(&first) = wrong.first() {
                let [wanted, got] = [expected[first], actual[first]].map(|code| match element {
                    Element::Int(_) => format!("{code:#x}"),
                    Element::Float(kind) => format!("{:?}", decode(*kind, code)),
                });
                let (count, total) = (wrong.len(), expected.len());
                return Err(format!("%arg{position}[{first}] is {got}, not {wanted}; {count} of {total} differ"));
            }
        }
        Ok(())
    }

    /// Writes the kernel, its arguments and a script, and returns the command in it.
    pub fn save(&self, folder: &Path, device: &str) -> Result<String> {
        let Self { seed, target, num_warps, num_stages, num_ctas, grid: [x, y, z], .. } = self;
        let stem = folder.join(seed.to_string());
        let name = stem.display();
        let alias = |(argument, input): (usize, &Input)| Some(format!(" {}", Alias { argument, place: input.alias? }));
        let aliases: String = self.inputs.iter().enumerate().filter_map(alias).collect();
        let plan = if self.launch_plan { "" } else { " --no-launch-plan" };
        let command = format!(
            "warploom run {name}.ttir --target {target} --num-warps {num_warps} --num-stages {num_stages} \
             --num-ctas {num_ctas} --grid {x},{y},{z} --seed {seed}{plan}{aliases} \
             --args {name}.safetensors --out {name}.out.safetensors --device {device}"
        );
        fs::create_dir_all(folder).in_file(folder)?;
        // The script is written first, and shows that the files of its name come from an earlier run.
        let (script, way_out) = (stem.with_extension("sh"), "give --out another folder");
        files::check_unasked(&script, |text| text.starts_with(b"warploom run "), way_out)?;
        for extension in ["ttir", "safetensors"] {
            files::check_unasked(&stem.with_extension(extension), |_| script.exists(), way_out)?;
        }
        files::write(&script, format!("{command}\n").as_bytes())?;
        files::write(&stem.with_extension("ttir"), self.source.as_bytes())?;
        tensors::write_arguments(&stem.with_extension("safetensors"), &self.tensors())?;
        Ok(command)
    }
}

fn code(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |code, &byte| code << 8 | u64::from(byte))
}

fn codes(bytes: &[u8], element: Element) -> Vec<u64> {
    bytes.chunks(element.bytes()).map(code).collect()
}

fn agree(element: Element, expected: u64, actual: u64, tolerance: f64) -> bool {
    let Element::Float(kind) = element else { return expected == actual };
    let (expected, actual) = (decode(kind, expected), decode(kind, actual));
    let is_near = expected.is_finite() && (expected - actual).abs() <= tolerance * expected.abs().max(1.0);
    expected == actual || is_near || (expected.is_nan() && actual.is_nan())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_zeros_nans_and_tolerated_errors_agree() {
        let agrees = |a: f32, b: f32, tolerance| agree(Element::F32, a.to_bits().into(), b.to_bits().into(), tolerance);
        assert!(agrees(0.0, -0.0, 0.0) && agrees(f32::NAN, -f32::NAN, 0.0) && agrees(100.0, 100.5, 0.01));
        assert!(!agrees(1.0, 1.0 + f32::EPSILON, 0.0) && !agrees(0.0, 1e-45, 0.0) && !agrees(100.0, 102.0, 0.01));
        assert!(!agrees(f32::INFINITY, f32::MAX, 0.01) && !agrees(1.0, f32::NAN, 0.01));
        assert!(!agree(Element::I32, 0, 1 << 31, 0.0));
    }
}
