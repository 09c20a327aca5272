//! The schedules that are weighed for a kernel, and the reasons for which one loses.

use std::fmt;

use warploom_dialect::Op;

/// From the most ambitious to the plainest, which is the order of preference.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A late dot, and two warpgroups that take turns at the tensor cores.
    Turns,
    /// A producer, and the last of some chained dots runs one trip late.
    LateDot,
    /// Warps that do nothing else fill the rings.
    Producer,
    /// All warps fill the rings, some trips ahead.
    OneRole,
    /// No rings. Dots are still waited for at their first use, and small loads run one trip ahead in registers.
    AsWritten,
}

#[derive(Clone, Debug)]
pub struct Candidate {
    pub kind: Kind,
    /// `None` for the winner.
    pub loss: Option<Reason>,
    /// An estimate for each thread that runs the dots, if planning got as far as to make one.
    pub registers: Option<u32>,
    /// Likewise for the shared memory of a thread block.
    pub shared_bytes: Option<u64>,
}

/// The op that stands in the way, and how. A way out follows a semicolon.
pub type Obstacle = (Op, &'static str);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    /// The target, the options or the kernel lack what it is built on.
    DoesNotApply(&'static str),
    /// At least one.
    Obstacles(Vec<Obstacle>),
    RingsDoNotFit,
    TooFewRegisters,
    LateDotSpills,
    FewerBlocks,
    IdleTensorCores,
    ShortLoops,
    ThinTiles,
    /// That candidate is legal too, fits, and is never slower.
    Outdone(Kind),
}

/// In the order in which they are made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    Legality,
    Resources,
    Profit,
}

impl Kind {
    pub const ALL: [Self; 5] = [Self::Turns, Self::LateDot, Self::Producer, Self::OneRole, Self::AsWritten];
}

impl Candidate {
    /// One that lost before its resources were counted.
    pub(super) fn lost(kind: Kind, reason: Reason) -> Self {
        Self { kind, loss: Some(reason), registers: None, shared_bytes: None }
    }
}

impl Reason {
    /// The one that the candidate failed.
    pub fn check(&self) -> Check {
        match self {
            Self::DoesNotApply(_) | Self::Obstacles(_) => Check::Legality,
            Self::RingsDoNotFit | Self::TooFewRegisters | Self::LateDotSpills => Check::Resources,
            Self::FewerBlocks | Self::IdleTensorCores | Self::ShortLoops | Self::ThinTiles | Self::Outdone(_) => {
                Check::Profit
            }
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Turns => "a producer, a late dot and warpgroups that take turns",
            Self::LateDot => "a producer and a late dot",
            Self::Producer => "a producer",
            Self::OneRole => "one role with rings",
            Self::AsWritten => "the loops as written",
        })
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::DoesNotApply(why) => why,
            Self::Obstacles(obstacles) => obstacles.first().map_or("", |&(_, why)| why),
            Self::RingsDoNotFit => "with a producer, the rings are in use for longer, and so they do not fit",
            Self::TooFewRegisters => "a producer would leave the consumers too few registers",
            Self::LateDotSpills => "the late dot holds its operand for a trip, and so one of the roles would spill",
            Self::FewerBlocks => "fewer thread blocks would have the registers to share a multiprocessor",
            Self::IdleTensorCores => "one warpgroup waits for its dots, and cp.async does its work in that time",
            Self::ShortLoops => "its loop is too short to gain from one",
            Self::ThinTiles => "its tiles are so small that other thread blocks hide their loads",
            Self::Outdone(other) => return write!(f, "the schedule with {other} is at least as fast"),
        })
    }
}
