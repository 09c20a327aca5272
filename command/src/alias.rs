//! `--alias`: arguments of a launch that point into the buffer of another.

use std::fmt;
use std::str::FromStr;

use crate::failure::{Failure, Result};
use crate::tensors::Tensor;

/// A byte of the buffer at argument position `of`.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub of: usize,
    pub offset: usize,
}

/// `A=B` or `A=B+BYTES`.
#[derive(Clone, Copy, Debug)]
pub struct Alias {
    pub argument: usize,
    pub place: Place,
}

impl FromStr for Alias {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "expected two argument positions and an optional offset in bytes, as in 3=2 or 5=4+256";
        let number = |text: &str| text.trim().parse().map_err(|_| FORM);
        let (argument, place) = text.split_once('=').ok_or(FORM)?;
        let (of, offset) = place.split_once('+').unwrap_or((place, "0"));
        Ok(Self { argument: number(argument)?, place: Place { of: number(of)?, offset: number(offset)? } })
    }
}

impl fmt::Display for Alias {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { argument, place: Place { of, offset } } = self;
        write!(f, "--alias {argument}={of}")?;
        if *offset > 0 { write!(f, "+{offset}") } else { Ok(()) }
    }
}

/// Points each aliased tensor at a tensor that has bytes of its own. An alias may name another alias.
pub fn apply(aliases: &[Alias], tensors: &mut [Tensor]) -> Result<()> {
    for alias in aliases {
        check_positions(alias, aliases, tensors).map_err(|problem| Failure::at(alias, problem))?;
    }
    for alias in aliases {
        let place = resolve(alias, aliases, tensors).map_err(|problem| Failure::at(alias, problem))?;
        tensors[alias.argument].alias = Some(place);
    }
    Ok(())
}

fn check_positions(alias: &Alias, aliases: &[Alias], tensors: &[Tensor]) -> Result<(), String> {
    for position in [alias.argument, alias.place.of] {
        let count = tensors.len();
        let tensor = tensors.get(position).ok_or(format!("there is no argument {position}; the file has {count}"))?;
        if tensor.is_scalar() {
            return Err(format!("argument {position} is a scalar, and only buffers can be shared"));
        }
    }
    match aliases.iter().filter(|other| other.argument == alias.argument).count() {
        1 => Ok(()),
        _ => Err(format!("argument {} is given more than one buffer", alias.argument)),
    }
}

fn resolve(alias: &Alias, aliases: &[Alias], tensors: &[Tensor]) -> Result<Place, String> {
    let Place { mut of, mut offset } = alias.place;
    let mut links = 0;
    while let Some(next) = aliases.iter().find(|other| other.argument == of) {
        (of, offset) = (next.place.of, offset.saturating_add(next.place.offset));
        links += 1;
        if links > aliases.len() {
            return Err("the aliases form a cycle, so none of them has a buffer".into());
        }
    }
    let (length, dtype) = (tensors[of].bytes.len(), tensors[alias.argument].dtype);
    if offset > 0 && offset >= length {
        return Err(format!("byte {offset} is past the end of argument {of}, which has {length} bytes"));
    }
    let size = dtype.bitsize().div_ceil(8);
    if !offset.is_multiple_of(size) {
        return Err(format!("an element of {dtype} must start at a multiple of {size} bytes, not at byte {offset}"));
    }
    Ok(Place { of, offset })
}

/// Gives each aliased tensor the bytes that it sees. One whose shape does not fit becomes a row that ends with the buffer.
pub fn fill_views(tensors: &mut [Tensor]) {
    for position in 0..tensors.len() {
        let Some(Place { of, offset }) = tensors[position].alias else { continue };
        let (view, rest) = (&tensors[position], &tensors[of].bytes[offset..]);
        let (shape, length) = if view.bytes.len() <= rest.len() {
            (view.shape.clone(), view.bytes.len())
        } else {
            let count = rest.len() * 8 / view.dtype.bitsize();
            (vec![count], count * view.dtype.bitsize() / 8)
        };
        tensors[position] = Tensor { shape, bytes: rest[..length].to_vec(), ..*view };
    }
}
