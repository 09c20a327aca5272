//! The tensors whose names start with one prefix, and what one load wants of them.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ops::Range;

use super::config::Settings;
use super::scope::Scope;
use super::shard::Shard;
use super::{Checkpoint, Convention, Tensor, tensor_name};
use crate::weights::{Error, Packing, Result, Weights, packed_file};

/// The part that holds the weights themselves, in every convention but the packed one.
const BODIES: [&str; 4] = ["weight", "qweight", "weight_packed", "blocks"];

/// gpt-oss has the bias of `mlp1_weight` in `mlp1_bias`.
pub fn bias_beside(layer: &str) -> Option<String> {
    Some(format!("{}_bias", layer.strip_suffix("_weight")?))
}

/// Which matrices of a stack to load.
#[derive(Clone, Copy)]
pub enum Choice {
    All,
    /// The layer must not be a stack.
    Only,
    Expert(usize),
}

/// The chosen matrices, and how many the layer has.
pub struct Loaded {
    pub weights: Weights,
    pub matrices: usize,
}

impl From<Weights> for Loaded {
    fn from(weights: Weights) -> Self {
        Self { matrices: weights.ty().shape.matrices, weights }
    }
}

pub struct Layer<'a> {
    checkpoint: &'a Checkpoint,
    pub prefix: &'a str,
    pub packing: Packing,
    pub choice: Choice,
    /// The convention that the caller named.
    pub given: Option<Convention>,
    /// A packed file of this layer and a file with its original, if the folder has both. They share names such as `bias`.
    pub twins: Option<[&'a Shard; 2]>,
    scope: Scope<'a>,
    /// The tensors that have been handed out since [`Self::start_reading`].
    read: RefCell<Vec<&'a str>>,
}

impl<'a> Layer<'a> {
    pub fn new(checkpoint: &'a Checkpoint, prefix: &'a str) -> Self {
        let (prefix, packing) = (prefix.trim_end_matches('.'), Packing::default());
        let (scope, read) = (Scope::of(&checkpoint.config, prefix), RefCell::default());
        let layer = Self { checkpoint, prefix, packing, choice: Choice::All, given: None, twins: None, scope, read };
        let bodies: Vec<String> = BODIES.iter().flat_map(|part| layer.spellings(part)).chain([prefix.into()]).collect();
        let is_original =
            |shard: &&Shard| !layer.is_packed_in(shard) && bodies.iter().any(|it| shard.find(it).is_some());
        let shards = &checkpoint.files.shards;
        let twins = shards.iter().find(|shard| layer.is_packed_in(shard)).zip(shards.iter().find(is_original));
        Self { twins: twins.map(Into::into), ..layer }
    }

    pub fn name(&self, part: &str) -> String {
        tensor_name(self.prefix, part)
    }

    /// Transformers writes the parts of stacked experts with an underscore.
    fn spellings(&self, part: &str) -> [String; 2] {
        [self.name(part), format!("{}_{part}", self.prefix)]
    }

    /// Forgets the tensors that detection has looked at.
    pub fn start_reading(&self) {
        self.read.take();
    }

    /// The tensors of the layer that no reader has asked for, each with the name of its part. That includes those of
    /// modules inside it, such as an adapter's. One that is in an absent shard is an error.
    pub fn unread(&self) -> Result<Vec<(&'a str, Tensor<'a>)>> {
        let (read, dotted) = (self.read.borrow(), self.name(""));
        let (underscored, bodies) = (format!("{}_", self.prefix), BODIES.map(|body| format!("_{body}")));
        let files = &self.checkpoint.files;
        // If the weights are spelled with an underscore, so are the other parts, and so are layers with longer names.
        let is_underscored = bodies.iter().any(|body| read.contains(&&*format!("{}{body}", self.prefix)));
        let layer_of = |name: &'a str| bodies.iter().find_map(|body| name.strip_suffix(body));
        let longer: Vec<_> = files
            .names_from(&underscored)
            .filter_map(layer_of)
            .filter(|other| other.starts_with(&underscored))
            .collect();
        let is_of_longer = |name: &str| longer.iter().any(|other| name.starts_with(&format!("{other}_")));
        let part_of = |name: &'a str| match name.strip_prefix(&dotted) {
            // With no prefix, longer names are those of other layers.
            Some(part) if self.prefix.is_empty() => {
                (!part.contains('.') || part.starts_with("weight.")).then_some(part)
            }
            Some(part) => Some(part),
            None => name
                .strip_prefix(&underscored)
                .filter(|part| is_underscored && !part.contains('.') && !is_of_longer(name)),
        };
        let names = files.names_from(self.prefix).filter(|name| !read.contains(name));
        let parts: BTreeSet<_> = names.filter_map(|name| Some((part_of(name)?, name))).collect();
        let mut unread = Vec::new();
        for (part, name) in parts {
            unread.extend(self.peek(name)?.map(|tensor| (part, tensor)));
        }
        Ok(unread)
    }

    fn is_packed_in(&self, shard: &Shard) -> bool {
        shard.metadata.contains_key(&packed_file::key(self.prefix))
    }

    /// Of twins, only the packed convention sees the packed one.
    fn sees(&self, shard: &Shard) -> bool {
        self.twins.is_none() || self.is_packed_in(shard) == (self.given == Some(Convention::Packed))
    }

    fn peek(&self, name: &str) -> Result<Option<Tensor<'a>>> {
        self.checkpoint.files.find(name, |shard| self.sees(shard))
    }

    fn first_of(&self, names: impl IntoIterator<Item = String>) -> Result<Option<Tensor<'a>>> {
        let found = names.into_iter().find_map(|name| self.peek(&name).transpose()).transpose()?;
        self.read.borrow_mut().extend(found.map(|tensor| tensor.name));
        Ok(found)
    }

    pub fn find(&self, part: &str) -> Result<Option<Tensor<'a>>> {
        self.first_of(self.spellings(part))
    }

    /// Also if the tensor cannot be read. This does not count as reading it.
    pub fn has(&self, part: &str) -> bool {
        self.spellings(part).iter().any(|name| !matches!(self.peek(name), Ok(None)))
    }

    pub fn tensor(&self, part: &str) -> Result<Tensor<'a>> {
        self.find(part)?.ok_or_else(|| self.missing(part))
    }

    /// `PREFIX.weight`, or the tensor that is named by the prefix itself.
    pub fn find_weight(&self) -> Result<Option<Tensor<'a>>> {
        self.first_of(self.spellings("weight").into_iter().chain([self.prefix.into()]))
    }

    pub fn weight(&self) -> Result<Tensor<'a>> {
        self.find_weight()?.ok_or_else(|| self.missing("weight"))
    }

    fn missing(&self, part: &str) -> Error {
        Error::in_tensor(&self.name(part), format!("it is missing; {}", self.listing()))
    }

    /// The value of `key` in each file that has one.
    pub fn metadata(&self, key: &str) -> impl Iterator<Item = &'a str> {
        let seen = self.checkpoint.files.shards.iter().filter(|shard| self.sees(shard));
        seen.filter_map(move |shard| shard.metadata.get(key)).map(String::as_str)
    }

    pub fn config(&self) -> Settings<'_> {
        Settings { config: &self.checkpoint.config, scope: &self.scope, is_format_given: self.given.is_some() }
    }

    /// The names that are most like the prefix.
    pub fn listing(&self) -> String {
        const SHOWN: usize = 6;
        let files = &self.checkpoint.files;
        let mut names: Vec<&str> = files.shards.iter().flat_map(Shard::names).collect();
        let common = |name: &str| name.bytes().zip(self.prefix.bytes()).take_while(|(a, b)| a == b).count();
        names.sort_by_key(|name| (!name.contains(self.prefix), std::cmp::Reverse(common(name)), *name));
        let more = if names.len() > SHOWN { format!(" and {} more", names.len() - SHOWN) } else { String::new() };
        let listing = format!("the checkpoint has {:?}{more}", &names[..names.len().min(SHOWN)]);
        match &files.left_out[..] {
            [] => listing,
            others => format!("{listing}; its index leaves out {others:?}, so name such a file to read it"),
        }
    }

    /// The matrices to load, of a stack of `count`.
    pub fn chosen(&self, count: usize) -> Result<Range<usize>> {
        match self.choice {
            Choice::Only if count > 1 => {
                Err(Error::new(format!("the layer is a stack of {count}; choose one with --expert")))
            }
            Choice::All | Choice::Only => Ok(0..count),
            Choice::Expert(index) if index < count => Ok(index..index + 1),
            Choice::Expert(_) if count == 1 => {
                Err(Error::new("the layer is not a stack, so it has no experts to choose from"))
            }
            Choice::Expert(index) => Err(Error::new(format!(
                "the layer is a stack of {count}, so its experts are from 0 to {}, not {index}",
                count - 1
            ))),
        }
    }

    pub fn add_bias(&self, Loaded { weights, matrices }: Loaded) -> Result<Weights> {
        let chosen = self.chosen(matrices)?;
        let names = self.spellings("bias").into_iter().chain(bias_beside(self.prefix));
        let Some(bias) = self.first_of(names)? else { return Ok(weights) };
        let shape = [matrices, weights.ty().shape.rows];
        let bias = bias.of_shape(&shape[usize::from(matrices == 1 && bias.shape.len() < 2)..])?;
        weights.with_bias(&bias.matrices(&chosen, matrices).floats()?)
    }
}
