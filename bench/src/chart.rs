//! Draws the `mm` suite as an SVG picture: a panel for each type, and two bars for each shape.

use std::fmt::Write;

use serde::Deserialize;

const PANEL_WIDTH: f64 = 450.0;
const LABEL_WIDTH: f64 = 125.0;
const LONGEST_BAR: f64 = 225.0;
const BAR_HEIGHT: f64 = 10.0;
const ROW_HEIGHT: f64 = 28.0;
const TITLE_HEIGHT: f64 = 32.0;
const MARGIN: f64 = 14.0;
const OURS: &str = "#0969da";
const THEIRS: &str = "#afb8c1";

/// What it reads of the table that `--json` writes.
#[derive(Deserialize)]
pub struct Results {
    gpu: String,
    rows: Vec<Row>,
}

/// One that failed has no figures.
#[derive(Deserialize)]
struct Row {
    shape: String,
    kernel: String,
    tflops: Option<f64>,
    microseconds: Option<f64>,
    cublas_microseconds: Option<f64>,
}

impl Row {
    /// Ours and cuBLAS's.
    fn rates(&self) -> [Option<f64>; 2] {
        let theirs = || Some(self.tflops? * self.microseconds? / self.cublas_microseconds?);
        [self.tflops, theirs()].map(|rate| rate.filter(|rate| rate.is_finite() && *rate > 0.0))
    }
}

struct Picture(String);

impl Picture {
    fn text(&mut self, [x, y]: [f64; 2], style: &str, text: &str) {
        let text = text.replace('&', "&amp;").replace('<', "&lt;").replace(char::is_control, " ");
        let _ = writeln!(self.0, r#"<text x="{x:.0}" y="{y:.0}"{style}>{text}</text>"#);
    }

    fn bar(&mut self, [x, y]: [f64; 2], width: f64, colour: &str) {
        let _ = writeln!(
            self.0,
            r#"<rect x="{x:.0}" y="{y:.0}" width="{width:.1}" height="{BAR_HEIGHT}" fill="{colour}"/>"#
        );
    }

    fn panel(&mut self, [left, top]: [f64; 2], rows: &[Row]) {
        let start = left + LABEL_WIDTH;
        self.text([start, top + TITLE_HEIGHT - 10.0], r#" font-size="14" font-weight="bold""#, &rows[0].kernel);
        let scale = LONGEST_BAR / rows.iter().flat_map(Row::rates).flatten().fold(0.0, f64::max);
        for (index, row) in rows.iter().enumerate() {
            let top = top + TITLE_HEIGHT + index as f64 * ROW_HEIGHT;
            let (middle, rates) = (top + BAR_HEIGHT + 4.0, row.rates());
            self.text([start - 8.0, middle], r#" text-anchor="end""#, &row.shape.replace('x', "×"));
            for ((rate, colour), y) in rates.into_iter().zip([OURS, THEIRS]).zip([top, top + BAR_HEIGHT + 1.0]) {
                let Some(rate) = rate else { continue };
                self.bar([start, y], rate * scale, colour);
                self.text(
                    [start + rate * scale + 4.0, y + BAR_HEIGHT - 1.0],
                    r#" font-size="10""#,
                    &format!("{rate:.0}"),
                );
            }
            let verdict = match rates {
                [Some(ours), Some(theirs)] => format!("{:.2}×", ours / theirs),
                [Some(_), None] => continue,
                [None, _] => "failed".into(),
            };
            self.text([start + LONGEST_BAR + 40.0, middle], r#" font-weight="bold""#, &verdict);
        }
    }
}

pub fn draw(Results { gpu, rows }: &Results) -> String {
    let (mut picture, width) = (Picture(String::new()), 2.0 * PANEL_WIDTH + MARGIN);
    picture.text([MARGIN, 24.0], r#" font-size="15""#, &format!("Matmul on the {gpu}, in TFLOP/s, by M×N×K"));
    for (name, colour, x) in [("Warploom", OURS, width - 200.0), ("cuBLAS", THEIRS, width - 100.0)] {
        picture.bar([x, 15.0], 16.0, colour);
        picture.text([x + 21.0, 24.0], "", name);
    }
    let mut height = TITLE_HEIGHT;
    for pair in Vec::from_iter(rows.chunk_by(|a, b| a.kernel == b.kernel)).chunks(2) {
        pair.iter().zip([0.0, PANEL_WIDTH]).for_each(|(rows, left)| picture.panel([left + MARGIN, height], rows));
        height += TITLE_HEIGHT + ROW_HEIGHT * pair.iter().map(|rows| rows.len()).max().unwrap_or(0) as f64;
    }
    let (height, shapes) = (height + MARGIN, picture.0);
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" height="{height}">
<rect width="100%" height="100%" fill="#fff"/>
<g font-family="Helvetica, Arial, sans-serif" font-size="12" fill="#1f2328">
{shapes}</g>
</svg>
"##
    )
}
