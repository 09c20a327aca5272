//! How each tile is moved into shared memory.

use warploom_dialect::budget::Copies;
use warploom_dialect::layout::{Encoding, EncodingKind, NvmmaShared, WARP_SIZE};
use warploom_dialect::ops::{DescriptorLoad, Load, LocalAlloc, Specialize};
use warploom_dialect::{Ir, Op, Opcode, Value};

use super::thread_copy::ThreadCopy;
use crate::analysis::access::CACHE_LINE_BYTES;
use crate::analysis::axis::AxisAnalysis;
use crate::analysis::buffers::SLOT_BYTES;
use crate::analysis::invariants::Invariants;
use crate::analysis::slice;
use crate::analysis::stages::STAGES;
use crate::schedule::raise::Window;
use crate::schedule::tma;

const COPYING_THREADS: u32 = Specialize::COPYING_WARPS * WARP_SIZE;

#[derive(Debug)]
pub enum Transport {
    /// TMA, through the kernel's own descriptor.
    Descriptor(DescriptorLoad),
    /// TMA, through a descriptor that is made for a tile of pointers.
    Raised(Box<Window>),
    /// `cp.async` by threads, from the addresses as they were written, in runs of `width` elements.
    Threads { load: Load, width: u32 },
}

/// A load that becomes a copy into a ring.
#[derive(Debug)]
pub struct Tile {
    pub load: Op,
    pub transport: Transport,
    /// Of a slot as the consumers see it.
    pub encoding: Encoding,
    /// The buffer that a slot replaces.
    pub direct: Option<LocalAlloc>,
    /// The bytes of a slot, if only the start of the tile is used.
    short_slot: Option<u32>,
}

impl Tile {
    pub fn by_tma(ir: &mut Ir, axis: &AxisAnalysis, invariants: &Invariants, load: Op) -> Result<Self, &'static str> {
        if let Some(load) = load.view::<DescriptorLoad>(ir) {
            return Self::by_descriptor(ir, load);
        }
        let window = Window::find(ir, axis, invariants, load)?;
        Self::in_tma_buffer(ir, load, Transport::Raised(Box::new(window)))
    }

    pub fn by_descriptor(ir: &mut Ir, load: DescriptorLoad) -> Result<Self, &'static str> {
        Self::in_tma_buffer(ir, *load, Transport::Descriptor(load))
    }

    fn in_tma_buffer(ir: &mut Ir, load: Op, transport: Transport) -> Result<Self, &'static str> {
        let loaded = load.result(ir);
        let nvmma = buffer_for(ir, loaded, transport.window())?;
        let encoding = ir.intern_encoding(EncodingKind::NvmmaShared(nvmma));
        let (direct, encoding) = tma::direct_buffer(ir, loaded, encoding);
        let short_slot = load.view(ir).zip(direct).and_then(|(load, buffer)| tma::filled_prefix(ir, load, buffer));
        Ok(Self { load, transport, encoding, direct, short_slot })
    }

    pub fn by_threads(ir: &mut Ir, axis: &AxisAnalysis, load: Load) -> Result<Self, &'static str> {
        let ThreadCopy { width, direct, encoding } = ThreadCopy::of(ir, axis, load)?;
        Ok(Self { load: *load, transport: Transport::Threads { load, width }, encoding, direct, short_slot: None })
    }

    pub fn is_by_threads(&self) -> bool {
        matches!(self.transport, Transport::Threads { .. })
    }

    /// Those of a slot.
    pub fn bytes(&self, ir: &Ir) -> u64 {
        self.short_slot.map_or_else(|| tma::bytes_in_one_block(ir, self.load.result(ir).ty(ir)), u64::from)
    }

    /// Notes on a new `ring` for it how far apart the slots are, and for how many stages.
    pub fn describe_ring(&self, ir: &mut Ir, ring: LocalAlloc, stages: u32) {
        ir.set_attr(*ring, STAGES, stages);
        self.short_slot.into_iter().for_each(|bytes| ir.set_attr(*ring, SLOT_BYTES, bytes));
    }

    /// Those that TMA counts on an mbarrier for it.
    pub fn fetched_bytes(&self, ir: &Ir) -> u32 {
        match self.transport {
            Transport::Descriptor(load) => tma::loaded_bytes(ir, load.desc(ir), load.out(ir).ty(ir)),
            _ => self.bytes(ir) as u32,
        }
    }

    /// The values that the producer needs in order to reach the load and do it.
    pub fn sources(&self, ir: &Ir) -> Vec<Value> {
        let inputs = self.transport.window().map_or_else(|| self.load.operands(ir).to_vec(), Window::scalars);
        slice::sources(ir, self.load.parent(ir).into_iter(), inputs.into_iter())
    }

    pub fn copies(&self, ir: &Ir) -> Copies {
        match self.transport {
            Transport::Threads { load, width } if copies_per_thread(ir, load, width) > 1 => Copies::Matrices,
            Transport::Threads { load, .. } if is_gathered(ir, load.ptr(ir)) => Copies::Matrices,
            Transport::Threads { .. } => Copies::Vectors,
            _ => Copies::Nothing,
        }
    }

    /// How many addresses each of the producer's threads computes from loaded indices, and so holds all at once. The
    /// further cache lines of a row are at constant offsets from its first.
    pub fn gathered_addresses(&self, ir: &Ir) -> u32 {
        let Transport::Threads { load, width } = self.transport else { return 0 };
        if !is_gathered(ir, load.ptr(ir)) {
            return 0;
        }
        let loaded = load.out(ir);
        let columns = loaded.encoding(ir).and_then(|encoding| encoding.as_blocked(ir)).map(|blocked| blocked.order[0]);
        let row_bytes = columns.map_or(0, |dim| loaded.shape(ir)[dim as usize] * loaded.ty(ir).element_bytes(ir));
        copies_per_thread(ir, load, width) / (row_bytes / CACHE_LINE_BYTES).max(1)
    }

    /// Whether one ring can hold both tiles in turn.
    pub fn is_like(&self, ir: &Ir, other: &Self) -> bool {
        let kind = |tile: &Self| {
            let loaded = tile.load.result(ir);
            (loaded.shape(ir), loaded.element(ir), tile.encoding, tile.is_by_threads(), tile.short_slot)
        };
        kind(self) == kind(other)
    }

    /// Whether the consumers load some of it into registers, rather than leave it all to tensor cores.
    pub fn is_read_by_threads(&self, ir: &Ir) -> bool {
        let is_only_for_its_buffer = self.load.result(ir).only_use(ir).is_some();
        self.direct.is_none_or(|buffer| !is_only_for_its_buffer || is_loaded(ir, buffer.out(ir)))
    }
}

impl Transport {
    pub fn window_mut(&mut self) -> Option<&mut Window> {
        if let Self::Raised(window) = self { Some(window) } else { None }
    }

    pub fn window(&self) -> Option<&Window> {
        if let Self::Raised(window) = self { Some(window) } else { None }
    }
}

fn copies_per_thread(ir: &Ir, load: Load, width: u32) -> u32 {
    load.out(ir).shape(ir).iter().product::<u32>() / (width * COPYING_THREADS)
}

/// Whether some of these `pointers` come from a tensor of loaded indices.
pub fn is_gathered(ir: &Ir, pointers: Value) -> bool {
    let is_index = |value: &Value| value.ty(ir).is_tensor(ir) && value.defining_op::<Load>(ir).is_some();
    slice::sources(ir, [].into_iter(), [pointers].into_iter()).iter().any(is_index)
}

/// The layout of the buffer through which TMA moves `tile`. A descriptor's tile has no window.
pub fn buffer_for(ir: &Ir, tile: Value, window: Option<&Window>) -> Result<NvmmaShared, &'static str> {
    let nvmma = match window.is_some_and(|window| window.is_transposed) {
        true => tma::transposed_buffer_encoding(ir, tile.ty(ir)),
        false => tma::buffer_encoding(ir, tile.ty(ir)),
    };
    nvmma.ok_or("its tile is too small")
}

fn is_loaded(ir: &Ir, buffer: Value) -> bool {
    buffer.users(ir).any(|user| match user.opcode(ir) {
        Opcode::MemDescTrans => is_loaded(ir, user.result(ir)),
        opcode => opcode == Opcode::LocalLoad,
    })
}
