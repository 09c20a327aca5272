//! The files that make up a checkpoint, and which of them a tensor comes from.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::ops::Bound;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::Value;

use super::shard::Shard;
use super::{Tensor, json};
use crate::weights::{Error, Result};

const USUAL_INDEX: &str = "model.safetensors.index.json";

/// One file, the shards that an index names or that are numbered as one set, or all the files of a folder that has no index.
#[derive(Default)]
pub struct Files {
    pub shards: Vec<Shard>,
    /// The files of the folder that its index does not name.
    pub left_out: Vec<String>,
    index: Index,
    /// The tensors that a shard has or the index lists. A model of many experts has a hundred thousand.
    names: BTreeSet<String>,
    /// Why a shard of the index could not be opened, which matters only to the layers that it has a part of.
    unread: HashMap<PathBuf, Error>,
}

#[derive(Default)]
struct Index {
    name: String,
    path: Option<PathBuf>,
    /// The shard of each tensor.
    places: HashMap<String, PathBuf>,
}

impl Files {
    pub fn open(path: &Path, folder: &Path) -> Result<Self> {
        let files = Self::choose(path, folder)?;
        let in_shards = files.shards.iter().flat_map(Shard::names).map(String::from);
        Ok(Self { names: in_shards.chain(files.index.places.keys().cloned()).collect(), ..files })
    }

    fn choose(path: &Path, folder: &Path) -> Result<Self> {
        if !path.is_dir() {
            let shard = Shard::open(path)?;
            // A folder that cannot be listed may still let the usual index be read.
            let beside = visible_names(folder).unwrap_or_else(|_| vec![USUAL_INDEX.into()]);
            let name = shard.file_name().to_string();
            if let Some(index) = Index::find(folder, &beside, |place| place == folder.join(&name))? {
                return Ok(Self::of_index(index));
            }
            return match Numbered::of(&name) {
                Some(numbered) => Self::of_names(folder, &numbered.whole_set(&beside)?),
                None => Ok(Self { shards: vec![shard], ..Self::default() }),
            };
        }
        let mut names = visible_names(folder)?;
        // An index none of whose shards is there was left behind by the model that this one was made from.
        let index = Index::find(folder, &names, Path::exists)?;
        names.retain(|name| name.ends_with(".safetensors"));
        if let Some(index) = index {
            let named = index.shards();
            names.retain(|name| !named.contains(folder.join(name).as_path()));
            return Ok(Self { left_out: names, ..Self::of_index(index) });
        }
        if names.is_empty() {
            return Err(Error::new("the folder has no .safetensors file"));
        }
        let mut sets: Vec<_> = names.iter().filter_map(|name| Numbered::of(name)).collect();
        sets.dedup_by_key(|numbered| numbered.set);
        sets.iter().try_for_each(|numbered| numbered.whole_set(&names).map(drop))?;
        Self::of_names(folder, &names)
    }

    fn of_names(folder: &Path, names: &[String]) -> Result<Self> {
        let open = |name: &String| Shard::open(&folder.join(name)).map_err(|it| Error::new(format!("{name}: {it}")));
        Ok(Self { shards: names.iter().map(open).collect::<Result<_>>()?, ..Self::default() })
    }

    fn of_index(index: Index) -> Self {
        let mut files = Self::default();
        for path in index.shards() {
            match Shard::open(path) {
                Ok(shard) => files.shards.push(shard),
                Err(cause) => _ = files.unread.insert(path.into(), cause),
            }
        }
        Self { index, ..files }
    }

    /// The shards, whether they could be read or not, and their index.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        let shards = self.shards.iter().map(|shard| &shard.path).chain(self.unread.keys());
        shards.chain(&self.index.path).map(PathBuf::as_path)
    }

    /// The names that begin with `start`, in order.
    pub fn names_from(&self, start: &str) -> impl Iterator<Item = &str> {
        let later = self.names.range::<str, _>((Bound::Included(start), Bound::Unbounded));
        later.map(String::as_str).take_while(move |name| name.starts_with(start))
    }

    pub fn has_name(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    /// Looks in the shards that `counts` accepts. A tensor that should be there and is not, or is there twice, is an error.
    pub fn find(&self, name: &str, counts: impl Fn(&Shard) -> bool) -> Result<Option<Tensor<'_>>> {
        let counted = || self.shards.iter().filter(|shard| counts(shard));
        let holders: Vec<_> = counted().filter_map(|shard| Some((shard, shard.find(name)?))).collect();
        if let Some(place) = self.index.places.get(name) {
            let (index, shard) = (&self.index.name, place.file_name().unwrap_or_default().display());
            let refuse = |why: String| Err(Error::in_tensor(name, format!("{index} places it in {shard}{why}")));
            if let Some((_, tensor)) = holders.iter().find(|(holder, _)| holder.path == *place) {
                return Ok(Some(*tensor));
            } else if let Some(cause) = self.unread.get(place) {
                return refuse(format!(", so that shard is needed: {cause}"));
            } else if holders.is_empty() && counted().any(|shard| shard.path == *place) {
                return refuse(", which does not have it; fetch both again, or remove the index".into());
            }
        }
        match holders[..] {
            [] => Ok(None),
            [(_, tensor)] => Ok(Some(tensor)),
            [(first, _), (second, _), ..] => {
                let (first, second) = (first.file_name(), second.file_name());
                Err(Error::in_tensor(name, format!("both {first} and {second} have it; name one file")))
            }
        }
    }
}

impl Index {
    /// The first index among `names` that has a shard which is `wanted`.
    fn find(folder: &Path, names: &[String], wanted: impl Fn(&Path) -> bool) -> Result<Option<Self>> {
        let mut names: Vec<_> = names.iter().filter(|name| name.ends_with(".safetensors.index.json")).collect();
        names.sort_by_key(|name| *name != USUAL_INDEX);
        for name in names {
            let index =
                Self::read(folder, name).map_err(|it| Error::new(format!("{it}; fetch it again, or remove it")))?;
            if index.shards().into_iter().any(&wanted) {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    fn read(folder: &Path, name: &str) -> Result<Self> {
        let (file, mut places) = (json::read(folder, name)?, HashMap::new());
        if file != Value::Null && !file["weight_map"].is_object() {
            return Err(Error::new(format!("{name} has no weight_map")));
        }
        let stays_inside =
            |path: &&Path| path.components().all(|it| matches!(it, Component::Normal(_) | Component::CurDir));
        for (tensor, shard) in file["weight_map"].as_object().into_iter().flatten() {
            let Some(path) = shard.as_str().map(Path::new).filter(stays_inside) else {
                return Err(Error::new(format!(
                    "{name} places \"{tensor}\" in {shard}, which is no file of its folder"
                )));
            };
            places.insert(tensor.clone(), folder.join(path));
        }
        Ok(Self { name: name.into(), path: Some(folder.join(name)), places })
    }

    fn shards(&self) -> BTreeSet<&Path> {
        self.places.values().map(PathBuf::as_path).collect()
    }
}

/// A name such as `model-00001-of-00004.safetensors`.
struct Numbered<'a> {
    /// What all the shards of its set have before and after their number.
    set: [&'a str; 2],
    number: &'a str,
    total: u64,
}

impl<'a> Numbered<'a> {
    fn of(name: &'a str) -> Option<Self> {
        static PATTERN: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"^(.*?)(\d+)(-of-(\d+).*\.safetensors)$").expect("the pattern is valid"));
        let (_, [before, number, after, total]) = PATTERN.captures(name)?.extract();
        Some(Self { set: [before, after], number, total: total.parse().ok()? })
    }

    /// The names of all its set. Without an index, a missing shard may hold a part of any layer, such as its bias.
    fn whole_set(&self, names: &[String]) -> Result<Vec<String>> {
        let number_in_set = |name| Numbered::of(name).filter(|other| other.set == self.set)?.number.parse::<u64>().ok();
        let members: Vec<_> = names.iter().filter_map(|name| Some((number_in_set(name)?, name))).collect();
        let numbers: BTreeSet<u64> = members.iter().map(|member| member.0).collect();
        if let Some(missing) = (1..=self.total).find(|number| !numbers.contains(number)) {
            let ([before, after], width) = (self.set, self.number.len());
            return Err(Error::new(format!(
                "the shard {before}{missing:0width$}{after} is missing, and no index says which layers have a part in \
                 it; fetch it, or the index"
            )));
        }
        Ok(members.into_iter().map(|member| member.1.clone()).collect())
    }
}

/// In order. Hidden files, such as the `._` companions that macOS writes, are no part of a model.
fn visible_names(folder: &Path) -> Result<Vec<String>> {
    let entries = fs::read_dir(folder).map_err(|cause| Error::new(format!("cannot read the folder: {cause}")))?;
    let mut names: Vec<String> = entries.flatten().map(|entry| entry.file_name().to_string_lossy().into()).collect();
    names.retain(|name| !name.starts_with('.'));
    names.sort();
    Ok(names)
}
