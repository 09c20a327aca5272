//! When the number of scales along an axis says how many elements share each, and when it does not.

use std::fmt;

/// Quantizers use blocks of a power of two, or of a multiple of this.
const USUAL_STEP: usize = 16;
/// How many of the possible sizes a message shows.
const SHOWN: usize = 3;

/// Some of the sizes that the blocks may have. It prints as a clause about them.
#[derive(Debug)]
pub struct Doubt(Vec<usize>);

/// The size of `count` blocks that cover `extent` elements, of which the last may be short, if only one reading is
/// plausible. Two scales over 256 elements cover 128 each, but over 192 they may cover 96 or 128.
///
/// 1. A power of two that tiles the extent exactly is taken.
/// 2. So is an even split, or a power of two with a short last block, if neither the other of these nor any multiple
///    of [`USUAL_STEP`] gives as many blocks.
pub fn evident(count: usize, extent: usize) -> Result<usize, Doubt> {
    if count == 1 {
        return Ok(extent);
    }
    if count == 0 || count > extent {
        return Err(Doubt(Vec::new()));
    }
    let smallest = extent.div_ceil(count);
    let even = Some(smallest).filter(|_| extent.is_multiple_of(count));
    if let Some(size) = even.filter(|size| size.is_power_of_two()) {
        return Ok(size);
    }
    let fits = |size: &usize| extent.div_ceil(*size) == count;
    let power = Some(smallest.next_power_of_two()).filter(fits);
    let multiples = (smallest.next_multiple_of(USUAL_STEP)..).step_by(USUAL_STEP).take_while(fits).take(SHOWN);
    let mut sizes: Vec<usize> = Vec::new();
    for size in even.into_iter().chain(power).chain(multiples) {
        if !sizes.contains(&size) && sizes.len() < SHOWN {
            sizes.push(size);
        }
    }
    sizes.sort_unstable();
    match sizes[..] {
        [size] if even.or(power).is_some() => Ok(size),
        _ => Err(Doubt(sizes)),
    }
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &Vec::from_iter(self.0.iter().map(usize::to_string))[..] {
            [] => f.write_str("no usual size gives that many blocks"),
            [size] => write!(f, "their size is ambiguous, though it may be {size}"),
            sizes => write!(f, "their size is ambiguous, as it may be {}", sizes.join(" or ")),
        }
    }
}
