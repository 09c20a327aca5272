//! Where later releases of Triton spell the same thing otherwise than 3.5 does.

use super::parse::{Parsed, error};
use crate::ops::{AttrForm, Barrier, Opcode};
use crate::{AttrKind, Ir, NewOp, Op};

/// From 3.7 on, the barrier names the memory that it orders.
pub const BARRIER_WITH_SPACES: &str = "ttg.barrier";

pub fn opcode_named(name: &str) -> Option<Opcode> {
    Opcode::named(name).or(match name {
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
        "global" => Some(1),
        "constant" => Some(4),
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
