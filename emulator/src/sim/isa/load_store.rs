//! Loads, stores and address conversion.

use crate::sim::decoder::{Decoder, Fit, effect, lanewise, no_effect, pure, simple_effect};
use crate::sim::machine::{Context, LANES, LOCAL_WINDOW, PARAM_WINDOW, Place, RANK_SHIFT, Row, SHARED_WINDOW, lanes};
use crate::sim::program::{Action, Flow};
use crate::sim::types::{B32, B64, Space, Type, from_bytes, low_bits};
use crate::sim::{Result, ensure};

const MAX_VECTOR: usize = 8;
const MAX_BYTES: usize = 32;

/// How a strong access orders the accesses around it.
#[derive(Clone, Copy)]
pub struct Ordering {
    acquires: bool,
    releases: bool,
}

impl Ordering {
    /// The generic address that each active lane touches.
    fn flags(cx: &Context, space: Space, addresses: &Row) -> Result<Vec<u64>> {
        let flag = |lane: usize| {
            Ok(match cx.place(space, addresses[lane], 1, 1)? {
                Place::Shared { block, offset } => SHARED_WINDOW + (block << RANK_SHIFT | offset) as u64,
                _ => addresses[lane],
            })
        };
        lanes(cx.active).map(flag).collect()
    }

    pub fn after_read(self, cx: &mut Context, space: Space, addresses: &Row) -> Result<()> {
        for flag in Self::flags(cx, space, addresses)? {
            if let Some(released) = cx.cluster.flags.get(&flag) {
                cx.cluster.warps[cx.warp].acquire(released, !self.acquires);
            }
        }
        Ok(())
    }

    pub fn after_write(self, cx: &mut Context, space: Space, addresses: &Row) -> Result<()> {
        let released = cx.warp_mut().release(!self.releases);
        if !released.is_empty() {
            Self::flags(cx, space, addresses)?
                .into_iter()
                .for_each(|flag| cx.cluster.flags.entry(flag).or_default().join(&released));
        }
        Ok(())
    }
}

/// The modifiers that `ld`, `st`, `atom` and `red` have in common.
pub struct Transfer {
    pub space: Space,
    pub ty: Type,
    pub count: usize,
    /// None for a weak access.
    pub ordering: Option<Ordering>,
    pub has_policy: bool,
}

impl Transfer {
    pub fn decode(d: &mut Decoder) -> Result<Self> {
        let name = d.any_of(&["volatile", "relaxed", "acquire", "release", "acq_rel", "cv"]);
        let ordering = name.or(matches!(d.mnemonic, "atom" | "red").then_some("relaxed")).map(|name| Ordering {
            acquires: matches!(name, "acquire" | "acq_rel"),
            releases: matches!(name, "release" | "acq_rel"),
        });
        d.is_strong = ordering.is_some();
        d.ignore(&["weak", "mmio", "nc", "ca", "cg", "cs", "lu", "wb", "wt"]);
        d.ignore_scope();
        let (ty, count) = (d.ty()?, d.numbered("v").unwrap_or(1));
        let valid = count.is_power_of_two() && count <= MAX_VECTOR && count * ty.bytes() <= MAX_BYTES;
        ensure!(valid, Syntax, "there is no such vector");
        Ok(Self { space: d.space(), ty, count, ordering, has_policy: d.cache_hints() })
    }
}

pub fn load(d: &mut Decoder) -> Result<Action> {
    let Transfer { space, ty, count, ordering, has_policy } = Transfer::decode(d)?;
    let (results, address) = (d.destinations(count, ty, Fit::OrWider)?, d.address(space)?);
    d.optional_source(has_policy, B64)?;
    let size = count * ty.bytes();
    effect(move |cx| {
        let addresses = cx.addresses(address)?;
        let in_doubt = space != Space::Global && cx.cluster.blocks.iter().any(|block| block.shared.has_twins());
        for &version in cx.versions(&[], in_doubt) {
            let mut data = [[0; MAX_BYTES]; LANES];
            for lane in lanes(cx.active) {
                let place = cx.place(address.space, addresses[lane], size, size)?;
                cx.load(place, lane, &mut data[lane][..size], version)?;
            }
            for (index, &result) in results.iter().enumerate() {
                let element = |lane: usize| ty.extend(from_bytes(&data[lane][index * ty.bytes()..][..ty.bytes()]));
                cx.write_version(result, &std::array::from_fn(element), version);
            }
        }
        let Some(ordering) = ordering else { return Ok(Flow::Next) };
        ordering.after_read(cx, address.space, &addresses)?;
        Ok(cx.poll(&addresses))
    })
}

pub fn store(d: &mut Decoder) -> Result<Action> {
    let Transfer { space, ty, count, ordering, has_policy } = Transfer::decode(d)?;
    let (address, values) = (d.address(space)?, d.sources(count, ty, Fit::OrWider)?);
    d.optional_source(has_policy, B64)?;
    let size = count * ty.bytes();
    simple_effect(move |cx| {
        let addresses = cx.addresses(address)?;
        for &version in cx.versions(&values, false) {
            // Each element is written as eight bytes, of which the next one overwrites the excess.
            let mut data = [[0; MAX_BYTES + 8]; LANES];
            for (index, &value) in values.iter().enumerate() {
                for (bytes, element) in data.iter_mut().zip(cx.warp().registers.version(value, version)) {
                    bytes[index * ty.bytes()..][..8].copy_from_slice(&element.to_le_bytes());
                }
            }
            for lane in lanes(cx.active) {
                let place = cx.place(address.space, addresses[lane], size, size)?;
                cx.store(place, lane, &data[lane][..size], version)?;
            }
        }
        ordering.map_or(Ok(()), |ordering| ordering.after_write(cx, address.space, &addresses))
    })
}

pub fn cvta(d: &mut Decoder) -> Result<Action> {
    let (to_space, space, ty) = (d.flag("to"), d.space(), d.ty()?);
    let window = match space {
        Space::Generic | Space::Global => 0,
        Space::Shared | Space::SharedCluster => SHARED_WINDOW,
        Space::Local => LOCAL_WINDOW,
        Space::Param => PARAM_WINDOW,
    };
    d.destination(ty)?;
    let source = d.operand()?;
    let offset =
        d.address_of(source, space)?.offset.wrapping_add(if to_space { window.wrapping_neg() } else { window });
    lanewise(move |[address]| address.wrapping_add(offset))
}

pub fn mapa(d: &mut Decoder) -> Result<Action> {
    let (space, ty) = (d.space(), d.ty()?);
    d.destination(ty)?;
    let source = d.operand()?;
    let offset = d.address_of(source, space)?.offset;
    d.source(B32)?;
    let rank_bits = low_bits(32 - RANK_SHIFT) << RANK_SHIFT;
    lanewise(move |[address, rank]| address.wrapping_add(offset) & !rank_bits | rank << RANK_SHIFT & rank_bits)
}

pub fn prefetch(d: &mut Decoder) -> Result<Action> {
    let space = d.space();
    d.cache_hints();
    d.ignore(&["L1", "L2", "tensormap"]);
    d.address(space)?;
    no_effect()
}

/// A cache policy is opaque, and changes no result.
pub fn create_policy(d: &mut Decoder) -> Result<Action> {
    d.require(&["fractional", "b64"])?;
    d.cache_hints();
    d.destination(B64)?;
    d.optional_source(!d.remaining().is_empty(), B32)?;
    pure(|_, outputs, _| outputs[0] = [0; LANES])
}
