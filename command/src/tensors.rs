//! A launch's arguments as a safetensors file. Tensors are named by position, and a scalar has rank 0.

use std::path::Path;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensorError, SafeTensors};
use warploom_lowering::launch::Argument;

use crate::alias::Place;
use crate::failure::{Failure, InFile, Result};
use crate::files;

#[derive(Clone)]
pub struct Tensor {
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
    /// If set, a launch passes this place and not `bytes`.
    pub alias: Option<Place>,
}

impl Tensor {
    pub fn is_scalar(&self) -> bool {
        self.shape.is_empty()
    }

    pub fn as_argument(&mut self) -> Argument<'_> {
        match self.alias {
            Some(Place { of, offset }) => Argument::Alias { of, offset },
            None if self.is_scalar() => Argument::Scalar(&self.bytes),
            None => Argument::Buffer(&mut self.bytes),
        }
    }
}

pub fn arguments(tensors: &mut [Tensor]) -> Vec<Argument<'_>> {
    tensors.iter_mut().map(Tensor::as_argument).collect()
}

pub fn parse<'a>(path: &Path, bytes: &'a [u8]) -> Result<SafeTensors<'a>> {
    SafeTensors::deserialize(bytes).map_err(|cause| {
        let cause = match cause {
            SafeTensorError::MetadataIncompleteBuffer => {
                "its length is not what its header says; it may have been cut off".into()
            }
            other => other.to_string(),
        };
        Failure::at(path.display(), format_args!("not a sound safetensors file: {cause}"))
    })
}

/// The tensors "0", "1", ... in order.
pub fn read(path: &Path) -> Result<Vec<Tensor>> {
    let bytes = files::read(path)?;
    let file = parse(path, &bytes)?;
    let tensor = |position: usize| -> Result<Tensor, String> {
        let view = file.tensor(&position.to_string()).map_err(|_| {
            let mut names = file.names();
            names.sort_by_key(|name| (name.len(), *name));
            format!("there is no tensor \"{position}\" among {names:?}; name the arguments by position, from \"0\"")
        })?;
        Ok(Tensor { dtype: view.dtype(), shape: view.shape().to_vec(), bytes: view.data().to_vec(), alias: None })
    };
    (0..file.len()).map(tensor).collect::<Result<_, _>>().in_file(path)
}

/// Writes every buffer under its position.
pub fn write_buffers(path: &Path, tensors: &[Tensor]) -> Result<()> {
    write_some(path, tensors, |tensor| !tensor.is_scalar())
}

/// Writes what [`read`] reads.
pub fn write_arguments(path: &Path, tensors: &[Tensor]) -> Result<()> {
    write_some(path, tensors, |_| true)
}

fn write_some(path: &Path, tensors: &[Tensor], keep: fn(&Tensor) -> bool) -> Result<()> {
    let mut views = Vec::new();
    for (position, tensor) in tensors.iter().enumerate().filter(|(_, tensor)| keep(tensor)) {
        let view = TensorView::new(tensor.dtype, tensor.shape.clone(), &tensor.bytes).in_file(path)?;
        views.push((position.to_string(), view));
    }
    files::write(path, &safetensors::serialize(views, None).in_file(path)?)
}
