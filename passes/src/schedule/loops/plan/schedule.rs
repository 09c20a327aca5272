//! What planning decides, for all targets.

use warploom_dialect::Ir;
use warploom_dialect::budget::Copies;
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
    /// Whether each thread block does several programs.
    pub persists: bool,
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

impl Group {
    /// Which ring each tile would go through in a channel that was made for `owner`, if there is one for each.
    pub fn rings_in(&self, ir: &Ir, owner: &Self) -> Option<Vec<usize>> {
        let mut left = owner.tiles.iter().enumerate();
        let ring_for = |tile: &Tile| Some(left.find(|(_, other)| tile.is_like(ir, other))?.0);
        self.tiles.iter().map(ring_for).collect()
    }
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
        if let Dots::Chained { late, .. } = self.dots { late } else { None }
    }

    pub fn early(&self) -> &[WarpGroupDot] {
        if let Dots::Chained { early, .. } = &self.dots { early } else { &[] }
    }
}

/// What the threads of a producer copy for these loops.
pub fn copies_of(ir: &Ir, loops: &[PipelinedLoop]) -> Copies {
    loops.iter().flat_map(PipelinedLoop::tiles).map(|tile| tile.copies(ir)).max().unwrap_or(Copies::Nothing)
}

impl Schedule {
    pub fn new(roles: Roles, loops: Vec<PipelinedLoop>, capacities: Vec<Capacity>) -> Self {
        Self {
            roles,
            loops,
            capacities,
            stores: Vec::new(),
            registers: 0,
            register_limit: None,
            frees_rings: false,
            persists: false,
        }
    }

    pub fn tiles(&self) -> impl Iterator<Item = &Tile> {
        self.loops.iter().flat_map(PipelinedLoop::tiles)
    }

    /// Whether the producer is a whole warpgroup, whose threads copy some tiles.
    pub fn copies_by_threads(&self) -> bool {
        self.tiles().any(Tile::is_by_threads)
    }

    pub fn copies(&self, ir: &Ir) -> Copies {
        copies_of(ir, &self.loops)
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
