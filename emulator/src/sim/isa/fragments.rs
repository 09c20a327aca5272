//! `ldmatrix`, `stmatrix` and `movmatrix`, on 8x8 matrices of 16-bit elements.
//!
//! Lanes `8i..8i + 8` give the addresses of the rows of matrix `i`. Lane `l` holds elements `2 * (l % 4)` and the next
//! of row `l / 4`, or with `.trans`, of column `l / 4`.

use crate::sim::decoder::{Decoder, Fit, pure, simple_effect};
use crate::sim::machine::{ALL_LANES, COLLECTIVE, Kind, LANES, Row, Version};
use crate::sim::program::Action;
use crate::sim::types::{B32, field};
use crate::sim::{Result, ensure};

const ROW_BYTES: usize = 16;

fn transposed(fragment: &Row) -> Row {
    let element = |row: usize, column: usize| field(fragment[4 * row + column / 2], 16 * (column as u32 % 2), 16);
    std::array::from_fn(|lane| element(2 * (lane % 4), lane / 4) | element(2 * (lane % 4) + 1, lane / 4) << 16)
}

pub fn transpose(d: &mut Decoder) -> Result<Action> {
    d.sync_aligned()?;
    d.require(&["m8n8", "trans", "b16"])?;
    d.signature(B32, [B32])?;
    pure(|inputs, outputs, _| outputs[0] = transposed(inputs[0]))
}

pub fn transfer(d: &mut Decoder) -> Result<Action> {
    d.sync_aligned()?;
    d.require(&["m8n8", "b16"])?;
    let (count, transposes, space) = (d.numbered("x").unwrap_or(0), d.flag("trans"), d.space());
    ensure!(matches!(count, 1 | 2 | 4), Syntax, "expected .x1, .x2 or .x4");
    let is_load = d.mnemonic == "ldmatrix";
    let (address, registers) = if is_load {
        let results = d.destinations(count, B32, Fit::Exact)?;
        (d.address(space)?, results)
    } else {
        (d.address(space)?, d.sources(count, B32, Fit::Exact)?)
    };
    let orient = move |fragment: Row| if transposes { transposed(&fragment) } else { fragment };
    simple_effect(move |cx| {
        ensure!(cx.active == ALL_LANES, Undefined, "some lanes of the warp have exited");
        // The other lanes' addresses are not used.
        cx.active = ALL_LANES >> (LANES - 8 * count);
        let addresses = cx.addresses(address)?;
        cx.active = ALL_LANES;
        let access = cx.access(if is_load { Kind::Read } else { Kind::Write }, COLLECTIVE);
        let versions = cx.versions(if is_load { &[] } else { &registers }, is_load && cx.block().shared.has_twins());
        for (&reg, addresses) in registers.iter().zip(addresses.chunks(8)) {
            for &version in versions {
                let mut fragment = if is_load { [0; LANES] } else { orient(cx.warp().registers.version(reg, version)) };
                for (words, &row_address) in fragment.as_chunks_mut::<4>().0.iter_mut().zip(addresses) {
                    let (block, offset) = cx.shared_place(address.space, row_address, ROW_BYTES, ROW_BYTES)?;
                    let mut bytes = words.map(|word| (word as u32).to_le_bytes());
                    if version == Version::Actual {
                        let data = (!is_load).then_some(bytes.as_flattened());
                        cx.observe_shared(block, (offset, ROW_BYTES), access, data, None)?;
                    }
                    let shared = &mut cx.cluster.blocks[block].shared;
                    if is_load {
                        shared.load(offset, bytes.as_flattened_mut(), version);
                        *words = bytes.map(|word| u32::from_le_bytes(word).into());
                    } else {
                        shared.store(offset, bytes.as_flattened(), version);
                    }
                }
                if is_load {
                    cx.write_version(reg, &orient(fragment), version);
                }
            }
        }
        Ok(())
    })
}
