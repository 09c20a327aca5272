//! Mapped safetensors files. Only the header is read, and then the pages of the tensors that are used.

use std::collections::HashMap;
use std::fmt::Display;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use safetensors::Dtype;
use safetensors::tensor::TensorInfo;
use serde_json::Value;
use warploom_dialect::FloatKind;

use crate::weights::{Error, Floats, Result, ScaleType};

/// The tensors of one file, or of all the shards in a folder.
pub struct Files {
    /// What follows the header in each.
    data: Vec<(Mmap, usize)>,
    tensors: HashMap<String, (usize, TensorInfo)>,
    pub metadata: HashMap<String, String>,
}

impl Files {
    pub fn open(path: &Path) -> Result<Self> {
        let mut files = Self { data: Vec::new(), tensors: HashMap::new(), metadata: HashMap::new() };
        if !path.is_dir() {
            return files.add(path).map(|()| files);
        }
        let entries = fs::read_dir(path).map_err(|cause| Error::new(format!("cannot read the folder: {cause}")))?;
        let mut shards: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).collect();
        shards.retain(|shard| shard.extension().is_some_and(|extension| extension == "safetensors"));
        shards.sort();
        for shard in &shards {
            let name = shard.file_name().unwrap_or_default().display();
            files.add(shard).map_err(|cause| Error::new(format!("{name}: {cause}")))?;
        }
        if shards.is_empty() { Err(Error::new("the folder has no .safetensors file")) } else { Ok(files) }
    }

    /// The `safetensors` crate would refuse a short file without saying which tensor it cuts.
    fn add(&mut self, path: &Path) -> Result<()> {
        let map = map(path).map_err(|cause| Error::new(format!("cannot read the file: {cause}")))?;
        let unsound = |cause: &dyn Display| Error::new(format!("not a sound safetensors file: {cause}"));
        let (length, rest) = map.split_first_chunk().ok_or_else(|| unsound(&"it ends before its header"))?;
        let header = usize::try_from(u64::from_le_bytes(*length)).ok().and_then(|length| rest.get(..length));
        let header = header.ok_or_else(|| unsound(&"it ends inside its header"))?;
        let mut entries: HashMap<String, Value> = serde_json::from_slice(header).map_err(|cause| unsound(&cause))?;
        if let Some(Value::Object(metadata)) = entries.remove("__metadata__") {
            self.metadata.extend(metadata.into_iter().filter_map(|(key, text)| Some((key, text.as_str()?.into()))));
        }

        let mut tensors = Vec::new();
        for (name, entry) in entries {
            let info: TensorInfo = serde_json::from_value(entry).map_err(|cause| Error::in_tensor(&name, cause))?;
            tensors.push((name, info));
        }
        tensors.sort_by(|a, b| (a.1.data_offsets, &a.0).cmp(&(b.1.data_offsets, &b.0)));
        for (name, info) in tensors {
            check_extent(&info, rest.len() - header.len()).map_err(|cause| Error::in_tensor(&name, cause))?;
            if self.tensors.insert(name.clone(), (self.data.len(), info)).is_some() {
                return Err(Error::in_tensor(&name, "another file of the folder has it too; name one file"));
            }
        }
        let start = length.len() + header.len();
        self.data.push((map, start));
        Ok(())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tensors.keys().map(String::as_str)
    }

    pub fn find(&self, name: &str) -> Option<Tensor<'_>> {
        let (name, (file, info)) = self.tensors.get_key_value(name)?;
        let ((map, start), (from, to)) = (&self.data[*file], info.data_offsets);
        Some(Tensor { name, dtype: info.dtype, shape: &info.shape, bytes: &map[start + from..start + to] })
    }
}

#[allow(unsafe_code)]
fn map(path: &Path) -> std::io::Result<Mmap> {
    if !fs::metadata(path)?.is_file() {
        return Err(std::io::Error::other("it is not a regular file, so it cannot be mapped"));
    }
    // SAFETY: the map is only read, as bytes. That nobody rewrites a checkpoint in place while it is being loaded is
    // the caller's documented duty, as with every reader of safetensors.
    unsafe { Mmap::map(&File::open(path)?) }
}

fn check_extent(info: &TensorInfo, available: usize) -> std::result::Result<(), String> {
    let ((from, to), TensorInfo { dtype, shape, .. }) = (info.data_offsets, info);
    let bits = shape.iter().try_fold(dtype.bitsize(), |bits, &size| bits.checked_mul(size));
    if from > to || bits.map(|bits| bits.div_ceil(8)) != Some(to - from) {
        return Err(format!("{dtype} {shape:?} is not what bytes {from} to {to} can hold"));
    }
    match to.checked_sub(available) {
        Some(missing @ 1..) => Err(format!("the file is truncated, {missing} bytes before this ends; fetch it again")),
        _ => Ok(()),
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Tensor<'a> {
    pub name: &'a str,
    pub dtype: Dtype,
    pub shape: &'a [usize],
    pub bytes: &'a [u8],
}

impl<'a> Tensor<'a> {
    pub fn error(self, cause: impl Display) -> Error {
        Error::in_tensor(self.name, cause)
    }

    pub fn of_type(self, allowed: &[Dtype]) -> Result<Self> {
        let names = || allowed.iter().map(Dtype::to_string).collect::<Vec<_>>().join(" or ");
        match allowed.contains(&self.dtype) {
            true => Ok(self),
            false => Err(self.error(format!("its type is {}, and this format has {}", self.dtype, names()))),
        }
    }

    pub fn of_shape(self, shape: &[usize]) -> Result<Self> {
        match self.shape == shape {
            true => Ok(self),
            false => {
                Err(self.error(format!("its shape is {:?}, and the rest of the layer needs {shape:?}", self.shape)))
            }
        }
    }

    /// The shape, which must have this rank and no size of zero.
    pub fn sizes<const RANK: usize>(self) -> Result<[usize; RANK]> {
        let sizes = self.shape.try_into().ok().filter(|_| !self.bytes.is_empty());
        sizes.ok_or_else(|| {
            self.error(format!("its shape is {:?}, and this format has {RANK} sizes above 0", self.shape))
        })
    }

    pub fn as_floats(self) -> Result<Floats<'a>> {
        let kind = match self.dtype {
            Dtype::F64 => FloatKind::F64,
            Dtype::F32 => FloatKind::F32,
            Dtype::F16 => FloatKind::F16,
            Dtype::BF16 => FloatKind::BF16,
            Dtype::F8_E4M3 => FloatKind::F8E4M3FN,
            Dtype::F8_E5M2 => FloatKind::F8E5M2,
            dtype => return Err(self.error(format!("its type is {dtype}, and this format has floats"))),
        };
        Ok(Floats { kind, bytes: self.bytes })
    }

    pub fn floats(self) -> Result<Vec<f32>> {
        Ok(self.as_floats()?.to_vec())
    }

    pub fn integers(self) -> Result<Vec<i64>> {
        Ok(match self.of_type(&[Dtype::I32, Dtype::I64, Dtype::I8])?.dtype {
            Dtype::I32 => self.bytes.as_chunks().0.iter().map(|&bytes| i32::from_le_bytes(bytes).into()).collect(),
            Dtype::I64 => self.bytes.as_chunks().0.iter().map(|&bytes| i64::from_le_bytes(bytes)).collect(),
            _ => self.bytes.iter().map(|&byte| (byte as i8).into()).collect(),
        })
    }

    /// Its values as scales, where a byte is a power of two.
    pub fn scales(self) -> Result<(ScaleType, Vec<f32>)> {
        let ty = match self.dtype {
            Dtype::F16 => ScaleType::F16,
            Dtype::BF16 => ScaleType::BF16,
            Dtype::F32 => ScaleType::F32,
            Dtype::F8_E4M3 => ScaleType::E4M3,
            Dtype::U8 | Dtype::F8_E8M0 => ScaleType::E8M0,
            dtype => return Err(self.error(format!("its type is {dtype}, which no scale has"))),
        };
        Ok((ty, self.bytes.chunks_exact(ty.bytes()).map(|bytes| ty.decode(bytes)).collect()))
    }
}
