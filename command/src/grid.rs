//! `--grid`: how many programs a launch has along each axis.

use warploom_lowering::launch::thread_blocks;

/// Reads `X[,Y[,Z]]`.
pub fn parse(text: &str) -> Result<[u32; 3], String> {
    let mut grid = [1; 3];
    for (axis, extent) in text.split(',').enumerate() {
        let slot = grid.get_mut(axis).ok_or("a grid has at most three axes")?;
        *slot = extent.trim().parse().map_err(|_| format!("`{extent}` is not a count of programs"))?;
    }
    thread_blocks(grid, 1).map_err(|error| error.to_string())
}
