//! The `compile` suite: Triton IR text to PTX text, inside a running process.

use std::fmt::{self, Display};
use std::time::{Duration, Instant};

use serde::Serialize;
use warploom::Target;
use warploom_harness::failure::Result;
use warploom_harness::files;

use super::Table;
use crate::matmul::Tile;

const RUNS: usize = 21;

#[derive(Serialize)]
pub struct Figures {
    milliseconds: f64,
    ptx_bytes: usize,
}

impl Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:8.3} ms {:8} bytes of PTX", self.milliseconds, self.ptx_bytes)
    }
}

pub(super) fn run(target: Target, tiles: &[Tile]) -> Result<Table<Figures>> {
    files::print(format_args!("compile: bf16 matmul to PTX for {target}, median of {RUNS}\n"))?;
    let mut table = Table::new(None, target);
    for &tile in tiles {
        table.add(None, tile.to_string(), measure(tile, target))?;
    }
    Ok(table)
}

fn measure(tile: Tile, target: Target) -> Result<Figures> {
    let (mut times, mut ptx_bytes) = ([Duration::ZERO; RUNS], 0);
    for time in &mut times {
        let start = Instant::now();
        ptx_bytes = tile.compile(target)?.ptx().len();
        *time = start.elapsed();
    }
    times.sort();
    Ok(Figures { milliseconds: times[RUNS / 2].as_secs_f64() * 1e3, ptx_bytes })
}
