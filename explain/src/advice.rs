//! What to change, from the most pressing. A change that helps in several places comes once.

use warploom_dialect::Diagnostic;

use super::report::{Advice, Conversion, Layout, MAX_REGISTERS, Place, Remark, Report, Route};

pub fn gather(report: &Report, overflow: Option<&Diagnostic>) -> Vec<Advice> {
    let mut all = Vec::new();
    if let Some((cause, Some(way_out))) = overflow.map(Diagnostic::cause_and_way_out) {
        add(&mut all, None, cause, way_out);
    }
    for dot in report.dots.iter().filter(|dot| dot.accumulator.registers > MAX_REGISTERS) {
        let registers = dot.accumulator.registers;
        let cause =
            format!("the accumulator needs {registers} registers, and a thread has {MAX_REGISTERS}, so it spills");
        add(&mut all, Some(&dot.place), &cause, "use more warps, or a smaller tile");
    }
    let dots = report.dots.iter().map(|dot| (&dot.place, &dot.remarks[..]));
    let accesses = report.loads.iter().chain(&report.stores).chain(&report.atomics);
    let accesses = accesses.map(|access| (&access.place, &access.remarks[..]));
    let others = report.remarks.iter().map(|other| (&other.place, std::slice::from_ref(&other.remark)));
    for (place, remarks) in dots.chain(accesses).chain(others) {
        for Remark { text, change } in remarks {
            change.iter().for_each(|change| add(&mut all, Some(place), text, change));
        }
    }
    for conversion in report.conversions.iter().filter(|it| is_costly(report, it)) {
        if let Some((cause, change)) = way_around(report, conversion) {
            add(&mut all, Some(&conversion.place), cause, &change);
        }
    }
    all
}

/// The cause of a conversion and the change that ends it, if there is one.
fn way_around(report: &Report, conversion: &Conversion) -> Option<(&'static str, String)> {
    let (from, to) = (&report.layouts[conversion.from], &report.layouts[conversion.to]);
    match (from.kind, to.kind) {
        ("accumulator", "operand A") if splits_rows(from) => {
            // Chained dots put their warps along M where it is no shorter than N.
            let is_split = |layout: usize| splits_rows(&report.layouts[layout]);
            let rows = report.dots.iter().filter(|dot| dot.accumulator.layout.is_some_and(is_split)).map(|dot| dot.n);
            let taller = rows.max().filter(|&rows| rows > from.shape[0]);
            let taller = taller.map(|rows| format!("make the tile's M at least {rows}, or ")).unwrap_or_default();
            let cause = "the warps are not along M, so each iteration passes one dot's result to the next through \
                         shared memory";
            Some((cause, taller + "use --num-warps 1"))
        }
        // The instruction fixes the layout of its operand.
        (_, "operand A" | "operand B") => None,
        _ => Some((
            "each iteration converts its layout through shared memory, behind barriers",
            "if you can, use the value in the shape in which it is made, or move its use out of the loop".into(),
        )),
    }
}

/// Whether several warps share each row.
fn splits_rows(layout: &Layout) -> bool {
    layout.warp.iter().any(|step| step.last() != Some(&0))
}

/// Whether it goes through shared memory in the innermost loops. A loaded tile has to in any case.
fn is_costly(report: &Report, conversion: &Conversion) -> bool {
    let deepest = report.loads.iter().map(|load| load.loop_depth).max().unwrap_or(0).max(1);
    matches!(conversion.method, Route::SharedMemory | Route::Cluster)
        && conversion.loop_depth >= deepest
        && report.loads.iter().all(|load| load.place != conversion.place)
}

fn add(all: &mut Vec<Advice>, place: Option<&Place>, cause: &str, change: &str) {
    let index = all.iter().position(|advice| advice.change == change).unwrap_or_else(|| {
        all.push(Advice { change: change.into(), because: Vec::new(), lines: Vec::new() });
        all.len() - 1
    });
    let Advice { because, lines, .. } = &mut all[index];
    if !because.iter().any(|known| known == cause) {
        because.push(cause.into());
    }
    if let Some(line) = place.and_then(|place| place.line).filter(|line| !lines.contains(line)) {
        lines.push(line);
    }
}
