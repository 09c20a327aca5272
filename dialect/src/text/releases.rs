//! Where later releases of Triton spell the same thing otherwise than 3.5 does.

use super::parse::{Parsed, error};
use crate::layout::{CtaLayout, Encoding, EncodingKind, TensorMemory};
use crate::limits::{MAX_CTAS, MAX_RANK};
use crate::ops::{AttrForm, Barrier, Opcode};
use crate::{AttrKind, Dims, Ir, NewOp, Op, Type};

/// For TTGIR that Triton may well have written, but that has no meaning here.
pub const WAY_OUT: &str = "if Triton wrote this, start from the kernel's TTIR";

/// From 3.6 on, `CGALayout` has for each bit of a thread block's rank the step that it takes among the tensor's parts.
/// A step of zero makes copies.
pub fn cta_layout(steps: &[Dims], default_rank: usize) -> Result<CtaLayout, String> {
    let rank = steps.first().map_or(default_rank, Dims::len);
    if !(1..=MAX_RANK).contains(&rank) || steps.iter().any(|step| step.len() != rank) {
        return Err(format!("the steps of CGALayout must have one rank, from 1 to {MAX_RANK}"));
    }
    if steps.len() > MAX_CTAS.ilog2() as usize {
        return Err(format!("CGALayout is for more than {MAX_CTAS} thread blocks"));
    }
    let irregular = || format!("CGALayout must run through one dimension after another; {WAY_OUT}");
    let uncut = (0..rank).find(|&dim| steps.iter().all(|step| step[dim] == 0));
    let (mut cta, mut dims) = (CtaLayout::single(rank), Vec::new());
    for step in steps {
        let cut = step.iter().position(|&parts| parts != 0);
        // Copies are counted along the dimension before them, or else along one that is never cut.
        let dim = cut.or(dims.last().copied()).or(uncut).ok_or_else(irregular)?;
        if cut.is_some() {
            let is_next = step[dim] == cta.ctas_per_cga[dim] && step[dim] == cta.split[dim];
            if !is_next || step[dim + 1..].iter().any(|&parts| parts != 0) || step[dim] > 1 && dims.last() != Some(&dim)
            {
                return Err(irregular());
            }
            cta.split[dim] *= 2;
        }
        cta.ctas_per_cga[dim] *= 2;
        dims.push(dim);
    }
    dims.dedup();
    let places = cta.order.iter_mut().filter(|dim| cta.ctas_per_cga[**dim as usize] > 1);
    places.zip(dims).for_each(|(place, dim)| *place = dim as u32);
    Ok(cta)
}

/// From 3.6 on, `colStride` counts the elements from one of a row in tensor memory to the next. It stands for
/// `unpacked`, which gives each a column of its own.
pub fn is_unpacked(column_stride: u32) -> Result<bool, String> {
    match column_stride {
        1 | 2 | 4 => Ok(column_stride > 1),
        _ => Err(format!("colStride must be 1, 2 or 4, not {column_stride}")),
    }
}

/// An element that fills a column of tensor memory has a `colStride` of 1, and yet 3.5 calls it unpacked.
pub fn buffer_encoding(ir: &mut Ir, encoding: Encoding, element: Type) -> Encoding {
    match *encoding.kind(ir) {
        EncodingKind::TensorMemory(memory) if element.element_bits(ir) == 32 => {
            ir.intern_encoding(EncodingKind::TensorMemory(TensorMemory { unpacked: true, ..memory }))
        }
        _ => encoding,
    }
}

/// From 3.7 on, the barrier names the memory that it orders.
pub const BARRIER_WITH_SPACES: &str = "ttg.barrier";

pub fn opcode_named(name: &str) -> Option<Opcode> {
    Opcode::named(name).filter(|&opcode| opcode != Opcode::Unregistered).or(match name {
        BARRIER_WITH_SPACES => Some(Opcode::Barrier),
        _ => None,
    })
}

pub fn name_of(ir: &Ir, op: Op) -> &'static str {
    match op.view::<Barrier>(ir).and_then(|barrier| barrier.spaces(ir)) {
        Some(_) => BARRIER_WITH_SPACES,
        None => op.name(ir),
    }
}

/// From 3.9 on, an address space is a word.
pub fn address_space(word: &str) -> Option<u32> {
    match word {
        "descriptor" => Some(0),
        // A `tl.const` pointer is to global memory too, and earlier releases print it as any other.
        "global" | "constant" => Some(1),
        _ => None,
    }
}

/// From 3.9 on, `cachePolicy = #tt.cache_policy<cache_modifier = cg, eviction_policy = evict_last>` stands for the
/// attributes `cache` and `evict`.
pub fn split_cache_policy(ir: &mut Ir, new: &mut NewOp, offset: u32) -> Parsed<()> {
    let def = new.opcode.def();
    let Some(index) = new.attrs.iter().position(|(name, _)| name.as_str(ir) == "cachePolicy") else { return Ok(()) };
    let AttrKind::Opaque { name, body, .. } = *new.attrs[index].1.kind(ir) else { return Ok(()) };
    if name.as_str(ir) != "tt.cache_policy" || def.attr("cache").is_none() {
        return Ok(());
    }
    new.attrs.remove(index);
    let fields = body.as_str(ir).to_owned();
    for field in fields.split(',') {
        let read = field.split_once('=').and_then(|(key, word)| {
            let name =
                [("cache_modifier", "cache"), ("eviction_policy", "evict")].iter().find(|pair| pair.0 == key.trim())?.1;
            let AttrForm::Enum(keywords) = def.attr(name)?.form else { return None };
            Some((name, keywords.storage, keywords.number(word.trim())?))
        });
        let Some((name, ty, number)) = read else {
            return error(offset, format!("unknown cache policy '{}'", field.trim()));
        };
        new.attrs.push((ir.symbol(name), ir.splat_attr(ty, number)));
    }
    Ok(())
}
