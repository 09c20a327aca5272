//! What to change, from the most pressing. A change that helps in several places comes once.

use super::report::{Advice, Conversion, Place, Remark, Report, Route};

/// Of 32 bits.
const MAX_REGISTERS: u32 = 255;

pub fn gather(report: &Report, overflow: Option<&str>) -> Vec<Advice> {
    let mut all = Vec::new();
    if let Some((cause, way_out)) = overflow.and_then(|message| message.split_once("; ")) {
        add(&mut all, None, cause, way_out);
    }
    for dot in report.dots.iter().filter(|dot| dot.accumulator.registers > MAX_REGISTERS) {
        let registers = dot.accumulator.registers;
        let cause =
            format!("the accumulator needs {registers} registers, and a thread has {MAX_REGISTERS}, so it spills");
        add(&mut all, Some(&dot.place), &cause, "use more warps, or a smaller tile");
    }
    let dots = report.dots.iter().map(|dot| (&dot.place, &dot.remarks[..]));
    let accesses = report.loads.iter().chain(&report.stores).map(|access| (&access.place, &access.remarks[..]));
    let others = report.remarks.iter().map(|other| (&other.place, std::slice::from_ref(&other.remark)));
    for (place, remarks) in dots.chain(accesses).chain(others) {
        for Remark { text, change } in remarks {
            change.iter().for_each(|change| add(&mut all, Some(place), text, change));
        }
    }
    for Conversion { place, .. } in report.conversions.iter().filter(|it| is_avoidable(report, it)) {
        let change = "if you can, use the value in the shape in which it is made, or move its use out of the loop";
        add(&mut all, Some(place), "each iteration converts its layout through shared memory, behind barriers", change);
    }
    all
}

/// Whether it goes through shared memory in the innermost loops. A loaded tile has to in any case.
fn is_avoidable(report: &Report, conversion: &Conversion) -> bool {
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
