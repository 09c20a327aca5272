//! The operands of a library command as a safetensors file of named tensors.

use std::collections::BTreeMap;
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::TensorView;
use warploom_harness::failure::{InFile, Result};
use warploom_harness::files;
use warploom_kernels::{DType, MAX_SIZE, Matrix};

/// The name of the tensor that a command writes.
pub const RESULT: &str = "y";

const DTYPES: [(Dtype, DType); 12] = [
    (Dtype::F8_E4M3, DType::E4M3),
    (Dtype::F8_E5M2, DType::E5M2),
    (Dtype::F16, DType::F16),
    (Dtype::BF16, DType::BF16),
    (Dtype::F32, DType::F32),
    (Dtype::F64, DType::F64),
    (Dtype::I8, DType::I8),
    (Dtype::U8, DType::U8),
    // The library takes such scales as bytes.
    (Dtype::F8_E8M0, DType::U8),
    (Dtype::I16, DType::I16),
    (Dtype::I32, DType::I32),
    (Dtype::I64, DType::I64),
];

pub struct Named {
    pub dtype: DType,
    pub shape: Vec<u32>,
    pub bytes: Vec<u8>,
}

impl Named {
    /// As a matrix or a batch of them. A vector is one row.
    pub fn matrix(&self, name: &str) -> Result<Matrix, String> {
        match self.shape[..] {
            [] => Ok(Matrix::new(self.dtype, 1, 1)),
            [columns] => Ok(Matrix::new(self.dtype, 1, columns)),
            [rows, columns] => Ok(Matrix::new(self.dtype, rows, columns)),
            [batches, rows, columns] => Ok(Matrix::new(self.dtype, rows, columns).batched(batches)),
            _ => Err(format!("`{name}` is {:?}, but may have at most 3 dimensions", self.shape)),
        }
    }
}

/// The file must have each of `required`, and nothing beyond those and `optional`.
pub fn read(path: &Path, required: &[&str], optional: &[&str]) -> Result<BTreeMap<String, Named>> {
    let bytes = files::read(path)?;
    let file = warploom_harness::tensors::parse(path, &bytes)?;
    let mut names = file.names();
    names.sort_unstable();
    if let Some(missing) = required.iter().find(|name| !names.contains(name)) {
        return Err(format!("there is no tensor \"{missing}\" among {names:?}")).in_file(path);
    }
    let known = [required, optional].concat();
    if let Some(stray) = names.iter().find(|name| !known.contains(name)) {
        return Err(format!("the tensor \"{stray}\" means nothing to this command, which takes {known:?}"))
            .in_file(path);
    }
    file.iter().map(|(name, view)| Ok((name.to_owned(), convert(name, &view).in_file(path)?))).collect()
}

fn convert(name: &str, view: &TensorView<'_>) -> Result<Named, String> {
    let Some(&(_, dtype)) = DTYPES.iter().find(|(stored, _)| *stored == view.dtype()) else {
        return Err(format!("`{name}` has the type {}, which the library does not take", view.dtype()));
    };
    let shape = view.shape().iter().map(|&size| u32::try_from(size).ok().filter(|&size| size <= MAX_SIZE));
    let too_large = || format!("`{name}` is {:?}, but no size may be above {MAX_SIZE}", view.shape());
    Ok(Named { dtype, shape: shape.collect::<Option<_>>().ok_or_else(too_large)?, bytes: view.data().to_vec() })
}

/// Writes a file that holds only `y`.
pub fn write_result(path: &Path, y: &Named) -> Result<()> {
    let stored = DTYPES.iter().find(|(_, dtype)| *dtype == y.dtype).expect("the table has every type").0;
    let view = TensorView::new(stored, y.shape.iter().map(|&size| size as usize).collect(), &y.bytes).in_file(path)?;
    files::write(path, &safetensors::serialize([(RESULT, view)], None).in_file(path)?)
}
