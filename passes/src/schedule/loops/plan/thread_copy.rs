//! One load as a copy by threads, and the layout of the buffers that it is copied into.

use warploom_dialect::layout::{Bases, Encoding, EncodingKind, Layout, SwizzledShared, Transfer};
use warploom_dialect::ops::{ConvertLayout, Load, LocalAlloc};
use warploom_dialect::{Dims, Ir, Value};

use crate::analysis::access;
use crate::analysis::axis::AxisAnalysis;
use crate::analysis::buffers::buffers_of;

const NO_LAYOUT: &str = "no layout of shared memory suits it";
/// One word from each bank.
const WAVEFRONT_BYTES: u32 = 128;
/// The widest copy, and one row of an `ldmatrix`.
const UNIT_BYTES: u32 = 16;

/// How threads copy a load into a ring with `cp.async`.
pub struct ThreadCopy {
    /// The elements of each instruction.
    pub width: u32,
    /// The buffer that a slot replaces.
    pub direct: Option<LocalAlloc>,
    pub encoding: Encoding,
}

impl ThreadCopy {
    pub fn of(ir: &mut Ir, axis: &AxisAnalysis, load: Load) -> Result<Self, &'static str> {
        let loaded = load.out(ir);
        let run = within_padding(ir, loaded, access::as_copy(ir, axis, load)?);
        let direct = direct_buffer(ir, loaded, &run);
        let encoding = match direct {
            Some(buffer) => buffer.out(ir).encoding(ir),
            None => swizzled_encoding(ir, loaded, &run),
        };
        Ok(Self { width: 1 << run.len(), direct, encoding: encoding.ok_or(NO_LAYOUT)? })
    }
}

/// The buffer that `loaded` fills and that a slot of its ring can stand in for, if the copies can write that layout.
fn direct_buffer(ir: &Ir, loaded: Value, run: &[u32]) -> Option<LocalAlloc> {
    let layout = loaded.ty(ir).layout(ir)?;
    let takes_the_copies = |alloc: &LocalAlloc| {
        let shared = alloc.out(ir).ty(ir).as_memdesc(ir).and_then(|ty| ty.shared_layout(ir));
        shared.is_some_and(|shared| access::copied_together(&layout, &shared, run).len() == run.len())
    };
    buffers_of(ir, loaded).find(takes_the_copies)
}

/// The part of `run` that one copy can move: no more than eight bytes, if `loaded` goes to a buffer of padded fp4.
fn within_padding(ir: &Ir, loaded: Value, mut run: Bases) -> Bases {
    let mut encodings = buffers_of(ir, loaded).filter_map(|buffer| buffer.out(ir).encoding(ir));
    if encodings.any(|it| matches!(it.kind(ir), EncodingKind::NvmmaShared(nvmma) if nvmma.fp4_padded)) {
        run.truncate((UNIT_BYTES / 2).ilog2() as usize);
    }
    run
}

/// The swizzle in which copying `loaded` in, and reading it in each layout that it is used in, costs least.
pub fn swizzled_encoding(ir: &mut Ir, loaded: Value, run: &[u32]) -> Option<Encoding> {
    let (ty, shape) = (loaded.ty(ir), Dims::from(loaded.shape(ir)));
    let (copied, bytes, cta) = (ty.layout(ir)?, ty.element_bytes(ir), ty.encoding(ir)?.cta_layout(ir));
    let read_as = |user: warploom_dialect::Op| user.view::<ConvertLayout>(ir).map_or(ty, |op| op.out(ir).ty(ir));
    let readers: Vec<Layout> = loaded.users(ir).filter_map(|user| read_as(user).layout(ir)).collect();

    let order = copied.order();
    let row_bytes = cta.shape_per_cta(&shape)[order[0] as usize] * bytes;
    let span = row_bytes.min(WAVEFRONT_BYTES);
    let unswizzled = SwizzledShared { vec: 1, per_phase: 1, max_phase: 1, order, cta };
    let swizzled = [1, 2, 4].map(|units| units * UNIT_BYTES).into_iter().filter(|&group| group < span).map(|group| {
        let per_phase = WAVEFRONT_BYTES / span;
        SwizzledShared { vec: group / bytes, per_phase, max_phase: span / group, ..unswizzled.clone() }
    });
    let candidates: Vec<Encoding> = std::iter::once(unswizzled.clone())
        .chain(swizzled)
        .map(|candidate| ir.intern_encoding(EncodingKind::SwizzledShared(candidate)))
        .collect();

    let cost = |encoding: Encoding| {
        let shared = encoding.shared_layout(ir, &shape)?;
        let writes = Transfer::plan(&copied, &shared, bytes, false).cost();
        let reads = readers.iter().map(|reader| Transfer::plan(reader, &shared, bytes, true).cost());
        (access::copied_together(&copied, &shared, run).len() == run.len()).then(|| writes + reads.sum::<u32>())
    };
    candidates.into_iter().filter_map(|encoding| Some((cost(encoding)?, encoding))).min().map(|(_, encoding)| encoding)
}
