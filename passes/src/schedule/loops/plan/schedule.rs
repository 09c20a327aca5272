//! What planning decides, for all targets.

use warploom_dialect::ops::{For, Store, WarpGroupDot};

use super::capacity::Capacity;
use super::dots::Dots;
use super::transport::{Tile, Transport};
use crate::schedule::raise::Window;

#[derive(Debug)]
pub struct Schedule {
    pub roles: Roles,
    /// Those that get rings.
    pub loops: Vec<PipelinedLoop>,
    /// One for each channel.
    pub capacities: Vec<Capacity>,
    /// The stores through pointers that go to TMA.
    pub stores: Vec<(Store, Window)>,
    /// About how many a consumer needs. One role has no use for the estimate.
    pub registers: u32,
    /// What holds the assembler to the registers with which another thread block fits.
    pub register_limit: Option<u32>,
    /// Whether the epilogue takes over the bytes of the rings. The producer then cannot go on to another program.
    pub frees_rings: bool,
}

/// How the work is divided among the warps. Another division, such as with a warp that only issues `tcgen05` dots, is
/// another variant, with its own candidates and expansion over the same loops.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Roles {
    /// All warps do everything. Each loop has one group, with a channel of its own.
    One,
    /// Extra warps do the loads. With `takes_turns`, two warpgroups of consumers start their dots in turn.
    Producer { takes_turns: bool },
}

/// A loop whose loads go through rings.
#[derive(Debug)]
pub struct PipelinedLoop {
    pub for_op: For,
    pub stages: u32,
    /// The tiles of each trip.
    pub groups: Vec<Group>,
    /// The operands that are loaded once, before the loop, if it is the first to read them.
    pub preloaded: Vec<Group>,
    pub dots: Dots,
}

/// Tiles that arrive and are released together.
#[derive(Debug)]
pub struct Group {
    pub tiles: Vec<Tile>,
    /// The number of the rings and mbarriers that it goes through. With a producer, successive loops share them.
    pub channel: usize,
}

impl PipelinedLoop {
    pub fn all_groups(&self) -> impl Iterator<Item = &Group> {
        self.preloaded.iter().chain(&self.groups)
    }

    pub fn tiles(&self) -> impl Iterator<Item = &Tile> {
        self.all_groups().flat_map(|group| &group.tiles)
    }

    pub fn overlapped(&self) -> &[WarpGroupDot] {
        if let Dots::Independent { overlapped } = &self.dots { overlapped } else { &[] }
    }

    pub fn late(&self) -> Option<WarpGroupDot> {
        if let Dots::Chained { late } = self.dots { late } else { None }
    }
}

impl Schedule {
    pub fn new(roles: Roles, loops: Vec<PipelinedLoop>, capacities: Vec<Capacity>) -> Self {
        Self { roles, loops, capacities, stores: Vec::new(), registers: 0, register_limit: None, frees_rings: false }
    }

    pub fn tiles(&self) -> impl Iterator<Item = &Tile> {
        self.loops.iter().flat_map(PipelinedLoop::tiles)
    }

    /// Whether the producer is a whole warpgroup, whose threads copy some tiles.
    pub fn copies_by_threads(&self) -> bool {
        self.tiles().any(Tile::is_by_threads)
    }

    pub fn has_descriptors(&self) -> bool {
        self.tiles().any(|tile| matches!(tile.transport, Transport::Descriptor(_)))
    }

    pub fn is_all_late(&self) -> bool {
        self.loops.iter().all(|pipelined| pipelined.late().is_some())
    }

    pub fn has_chained_dots(&self) -> bool {
        self.loops.iter().any(|pipelined| matches!(pipelined.dots, Dots::Chained { .. }))
    }
}
