//! Pictures of layouts and of shared memory.

use std::fmt::{self, Write};

use warploom_dialect::layout::{Layout, Level, WARP_SIZE};

use super::html::Text;
use super::prose;
use super::report::{Buffer, Purpose, SharedMemory};

/// The cells along each side of the corner that is shown in detail.
const CORNER_CELLS: u32 = 16;
/// The longer side of the picture of a whole tensor, in pixels, and the most patches along a side.
const WHOLE_PIXELS: u32 = 192;
const WHOLE_PATCHES: u32 = 64;

/// A tensor seen as a matrix. The last dimension gives the columns; a vector is wrapped into rows.
struct Matrix<'a> {
    layout: &'a Layout,
    /// Rows, then columns.
    size: [u32; 2],
    /// The elements that a thread holds in consecutive registers.
    cell: [u32; 2],
    /// The elements that are shown in detail.
    corner: [u32; 2],
}

impl<'a> Matrix<'a> {
    fn new(layout: &'a Layout) -> Self {
        let (shape, elements) = (layout.space.shape(), 1u32 << layout.space.bits());
        let run = |step: u32, limit: u32, skipped: u32| {
            let steps = (0..limit.ilog2()).map(|bit| step << bit);
            1 << steps
                .zip(&layout.register[skipped.ilog2() as usize..])
                .take_while(|(step, held)| step == *held)
                .count()
        };
        let columns = match *shape {
            [.., _, last] => last,
            _ => elements.min(CORNER_CELLS * run(1, elements, 1)),
        };
        let size = [elements / columns, columns];
        let cell = match run(1, columns, 1) {
            1 => [run(columns, size[0], 1), 1],
            width => [1, width],
        };
        Self { layout, size, cell, corner: [0, 1].map(|side| size[side].min(CORNER_CELLS * cell[side])) }
    }

    /// The number at `level` of the first holder of an element.
    fn holder(&self, level: Level, [row, column]: [u32; 2]) -> u32 {
        let index = row * self.size[1] + column;
        (0..).zip(self.layout.level(level)).map(|(bit, basis)| u32::from(index & basis != 0) << bit).sum()
    }

    /// The warp's number in its cluster.
    fn warp(&self, at: [u32; 2]) -> u32 {
        self.holder(Level::Warp, at) | self.holder(Level::Block, at) << self.layout.warp.len()
    }

    fn row_name(&self, row: u32) -> String {
        let coordinates = self.layout.space.coordinates(row * self.size[1]);
        let leading = &coordinates[..coordinates.len().max(2) - 1];
        let name = leading.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
        if coordinates.len() == 1 { name + "+" } else { name }
    }
}

pub fn layout(out: &mut impl Write, layout: &Layout) -> fmt::Result {
    let matrix = Matrix::new(layout);
    index_bits(out, layout)?;
    writeln!(out, r#"<div class="pictures"><div>"#)?;
    whole(out, &matrix)?;
    writeln!(out, r#"</div><div class="corner">"#)?;
    corner(out, &matrix)?;
    writeln!(out, "</div></div>")
}

/// The whole map: which bit of which number each bit of each coordinate is.
fn index_bits(out: &mut impl Write, layout: &Layout) -> fmt::Result {
    write!(out, r#"<p class="bits">"#)?;
    for dim in (0..layout.space.rank()).filter(|&dim| layout.space.shape()[dim] > 1) {
        match layout.space.rank() - dim {
            _ if layout.space.rank() == 1 => write!(out, "<span>Bits of the index")?,
            1 => write!(out, "<span>Bits of the column")?,
            2 => write!(out, "<span>Bits of the row")?,
            _ => write!(out, "<span>Bits of dimension {dim}")?,
        }
        for step in layout.space.steps(dim).collect::<Vec<_>>().into_iter().rev() {
            for (level, name) in Level::ALL.into_iter().zip(["reg", "lane", "warp", "block"]) {
                if let Some(bit) = layout.level(level).iter().position(|&basis| basis == step) {
                    write!(out, r#"<b class="{name}">{name}<sub>{bit}</sub></b>"#)?;
                }
            }
        }
        write!(out, "</span>")?;
    }
    writeln!(out, "</p>")
}

/// Hues a golden angle apart, so that neighbours differ however many warps there are.
fn colour(warp: u32, lane: u32) -> String {
    format!("hsl({} 65% {}%)", (210 + warp * 137) % 360, 90 - lane * 3 / 4)
}

/// The tensor by warp, with a frame around the corner that is shown in detail.
fn whole(out: &mut impl Write, matrix: &Matrix<'_>) -> fmt::Result {
    let ([rows, columns], varying) = (matrix.size, matrix.layout.mask(Level::Warp) | matrix.layout.mask(Level::Block));
    let patch = [(varying / columns, rows), (varying % columns, columns)].map(|(bits, size)| {
        let uniform = 1 << (bits | size).trailing_zeros();
        (uniform, size.min(uniform * WHOLE_PATCHES))
    });
    let [(height, shown_rows), (width, shown_columns)] = patch;
    let pixels = |size: u32| (size * WHOLE_PIXELS / shown_rows.max(shown_columns)).max(WHOLE_PIXELS / 4);
    let (across, down) = (pixels(shown_columns), pixels(shown_rows));
    write!(out, r#"<svg class="whole" width="{across}" height="{down}" viewBox="0 0 {shown_columns} {shown_rows}""#)?;
    writeln!(out, r#" preserveAspectRatio="none" role="img" aria-label="The tensor by warp">"#)?;
    let mut paths = std::collections::BTreeMap::<u32, String>::new();
    for row in (0..shown_rows).step_by(height as usize) {
        for column in (0..shown_columns).step_by(width as usize) {
            write!(paths.entry(matrix.warp([row, column])).or_default(), "M{column} {row}h{width}v{height}h-{width}z")?;
        }
    }
    for (&warp, path) in &paths {
        writeln!(out, r#"<path fill="{}" d="{path}"><title>warp {warp}</title></path>"#, colour(warp, WARP_SIZE / 2))?;
    }
    let [frame_rows, frame_columns] = matrix.corner;
    writeln!(out, r#"<rect class="frame" width="{frame_columns}" height="{frame_rows}"/></svg>"#)?;

    let part = match [shown_rows, shown_columns] == matrix.size {
        true => "The whole tensor".into(),
        false => format!("The first {}", prose::dimensions(&[shown_rows, shown_columns])),
    };
    let scope = if matrix.layout.block.is_empty() { "" } else { " of the cluster" };
    write!(out, r#"<p class="legend">{part}, by warp{scope}:<br>"#)?;
    let key = |&warp: &u32| {
        write!(out, r#"<span class="key" style="background:{}">{warp}</span>"#, colour(warp, WARP_SIZE / 2))
    };
    paths.keys().try_for_each(key)?;
    writeln!(out, "</p>")
}

fn corner(out: &mut impl Write, matrix: &Matrix<'_>) -> fmt::Result {
    let starts = |side: usize| (0..matrix.corner[side]).step_by(matrix.cell[side] as usize);
    let range = |first: u32, count: u32| {
        if count == 1 { first.to_string() } else { format!("{first}–{}", first + count - 1) }
    };
    let ([height, width], threads) = (matrix.cell, WARP_SIZE << matrix.layout.warp.len());
    write!(out, "<table><tr><th>")?;
    starts(1).try_for_each(|column| write!(out, "<th>{}", range(column, width)))?;
    for row in starts(0) {
        let last = if height > 1 { format!("–{}", matrix.row_name(row + height - 1)) } else { String::new() };
        write!(out, "\n<tr><th>{}{last}", matrix.row_name(row))?;
        for at in starts(1).map(|column| [row, column]) {
            let (warp, lane) = (matrix.warp(at), matrix.holder(Level::Lane, at));
            let (thread, registers) =
                ((warp * WARP_SIZE + lane) % threads, range(matrix.holder(Level::Register, at), height * width));
            let class = if (warp, lane) == (0, 0) { r#" class="first""# } else { "" };
            write!(
                out,
                r#"<td{class} style="background:{}">T{thread}<small>r{registers}</small>"#,
                colour(warp, lane)
            )?;
        }
    }
    writeln!(out, "</table>")
}

pub fn class_of(buffer: &Buffer) -> &'static str {
    match buffer.purpose {
        Purpose::Ring => "ring",
        Purpose::Tile => "tile",
        Purpose::Barriers | Purpose::TensorMap => "small",
        Purpose::Conversion | Purpose::Scratch => "scratch",
    }
}

/// Where each op at which something starts or ends is, from 0 to 1. Straight code is shortened and loops are stretched,
/// since that is where the time goes.
fn time_axis(memory: &SharedMemory) -> impl Fn(u32) -> f64 {
    const LONGEST_STRETCH: u32 = 12;
    const LOOP_WEIGHT: u32 = 5;
    let spans = memory.buffers.iter().map(|buffer| buffer.live).chain(memory.loops.iter().map(|it| it.ops));
    let mut events: Vec<u32> = spans.flat_map(|[first, last]| [first, last + 1]).chain([0, memory.ops]).collect();
    events.sort_unstable();
    events.dedup();
    let (mut positions, mut end) = (vec![0.0], 0.0);
    for pair in events.windows(2) {
        let is_in_loop = memory.loops.iter().any(|it| (it.ops[0]..=it.ops[1]).contains(&pair[0]));
        let length = (pair[1] - pair[0]).min(LONGEST_STRETCH) * if is_in_loop { LOOP_WEIGHT } else { 1 };
        // A conversion is one op, and still needs room for its number.
        let is_one_life = memory.buffers.iter().any(|buffer| buffer.live == [pair[0], pair[1] - 1]);
        end += f64::from(if is_one_life { length.max(LONGEST_STRETCH) } else { length });
        positions.push(end);
    }
    move |op| positions[events.partition_point(|&event| event < op)] / end
}

/// Each buffer as a box: its bytes upward, and its life from left to right.
pub fn lifetimes(out: &mut impl Write, memory: &SharedMemory) -> fmt::Result {
    const LEFT: f64 = 96.0;
    const WIDTH: f64 = 960.0;
    const HEIGHT: f64 = 260.0;
    /// One row of text, and about one of its characters.
    const ROW: f64 = 18.0;
    const CHARACTER: f64 = 6.6;

    let time = time_axis(memory);
    let x = |op: u32| LEFT + WIDTH * time(op);
    let around =
        |[first, last]: [u32; 2]| memory.loops.iter().filter(move |it| it.ops[0] <= first && last <= it.ops[1]).count();
    let top = ROW * (memory.loops.iter().map(|it| around(it.ops)).max().unwrap_or(0) as f64 + 0.5);
    let (bottom, y) = (top + HEIGHT, |offset: u64| top + HEIGHT * (1.0 - offset as f64 / memory.bytes as f64));
    let label =
        |choices: [String; 2], width: f64| choices.into_iter().find(|text| text.len() as f64 * CHARACTER + 6.0 < width);

    let (across, down) = (LEFT + WIDTH + 1.0, bottom + 1.5 * ROW);
    writeln!(
        out,
        r#"<svg class="lifetimes" viewBox="0 0 {across} {down}" role="img" aria-label="Lifetimes of buffers">"#
    )?;
    for it in &memory.loops {
        let (left, upper) = (x(it.ops[0]), ROW * (around(it.ops) - 1) as f64);
        let (width, height) = (x(it.ops[1] + 1) - left, bottom - upper);
        write!(out, r#"<rect class="loop" x="{left:.1}" y="{upper}" width="{width:.1}" height="{height}"/>"#)?;
        let name = label(
            [it.line.map_or("loop over programs".into(), |line| format!("loop at line {line}")), "loop".into()],
            width,
        );
        writeln!(out, r#"<text x="{:.1}" y="{}">{}</text>"#, left + 4.0, upper + 13.0, name.unwrap_or_default())?;
    }
    for (number, buffer) in memory.buffers.iter().enumerate() {
        let (left, lower, contents) = (x(buffer.live[0]), y(buffer.offset), prose::contents(buffer));
        let (width, height) = (x(buffer.live[1] + 1) - left, (lower - y(buffer.offset + buffer.bytes)).max(3.0));
        let name = format!("{}: {}, {contents}", number + 1, prose::size(buffer.bytes));
        write!(out, r##"<a href="#shared-memory-{number}"><title>{}</title>"##, Text(&name))?;
        let (class, upper) = (class_of(buffer), lower - height);
        write!(out, r#"<rect class="{class}" x="{left:.1}" y="{upper:.1}" width="{width:.1}" height="{height:.1}"/>"#)?;
        for slot in (1..buffer.slots).filter(|_| height > 4.0 * f64::from(buffer.slots)) {
            let level = lower - height * f64::from(slot) / f64::from(buffer.slots);
            write!(out, r#"<path class="slot" d="M{left:.1} {level:.1}h{width:.1}"/>"#)?;
        }
        let name = label([name, (number + 1).to_string()], width).filter(|_| height >= ROW - 4.0).unwrap_or_default();
        writeln!(
            out,
            r#"<text class="name" x="{:.1}" y="{:.1}">{}</text></a>"#,
            left + 4.0,
            upper + 12.0,
            Text(&name)
        )?;
    }

    for it in &memory.loops {
        let [left, right] = [it.ops[0], it.ops[1] + 1].map(x);
        writeln!(out, r#"<path class="edge" d="M{left:.1} {top}V{bottom}M{right:.1} {top}V{bottom}"/>"#)?;
    }

    let mut marks = vec![0, memory.bytes];
    for offset in memory.buffers.iter().map(|buffer| buffer.offset) {
        if marks.iter().all(|&mark| (y(mark) - y(offset)).abs() >= ROW) {
            marks.push(offset);
        }
    }
    for mark in marks {
        writeln!(
            out,
            r#"<text x="{}" y="{:.1}" text-anchor="end">{}</text>"#,
            LEFT - 6.0,
            y(mark) + 4.0,
            prose::size(mark)
        )?;
    }
    if !memory.fits {
        let (level, limit) = (y(memory.limit.into()), prose::size(memory.limit.into()));
        write!(out, r#"<path class="limit" d="M{LEFT} {level:.1}h{WIDTH}"/>"#)?;
        writeln!(
            out,
            r#"<text class="limit" x="{}" y="{:.1}" text-anchor="end">the limit, {limit}</text>"#,
            LEFT + WIDTH,
            level + 14.0
        )?;
    }
    write!(out, r#"<path class="axis" d="M{LEFT} {top}V{bottom}h{WIDTH}"/>"#)?;
    writeln!(
        out,
        r#"<text x="{LEFT}" y="{}">The kernel's text, in order but not to scale →</text></svg>"#,
        bottom + ROW
    )
}
