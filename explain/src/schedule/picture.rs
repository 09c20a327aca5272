//! A loop's roles as columns of plain text.

use crate::prose::count;
use crate::report::{PipelinedLoop, Role, RoleKind, Step, StepKind};

pub fn draw(pipelined: &PipelinedLoop) -> Vec<String> {
    let columns: Vec<Vec<String>> = pipelined.roles.iter().map(column).collect();
    let width = |column: &Vec<String>| column.iter().map(|cell| cell.chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = columns.iter().map(width).collect();
    let row = |row: usize| {
        let cell = |(column, &width): (&Vec<String>, &usize)| {
            let text = column.get(row).map_or("", String::as_str);
            format!("{text}{}", " ".repeat(width - text.chars().count()))
        };
        columns.iter().zip(&widths).map(cell).collect::<Vec<_>>().join(" | ").trim_end().to_owned()
    };
    let rule = widths.iter().map(|&width| "-".repeat(width)).collect::<Vec<_>>().join("-+-");
    let height = columns.iter().map(Vec::len).max().unwrap_or(0);
    [row(0), rule].into_iter().chain((1..height).map(row)).collect()
}

/// Its heading, and then its steps.
fn column(role: &Role) -> Vec<String> {
    let heading = match role.role {
        RoleKind::All => format!("one role, {}", count(role.warps, "warp")),
        RoleKind::Producer => format!("producer, {}", count(role.warps, "warp")),
        RoleKind::Consumers => format!("consumers, {}", count(role.warps, "warp")),
    };
    std::iter::once(heading).chain(role.steps.iter().map(cell)).collect()
}

fn cell(step: &Step) -> String {
    let preposition = match step.kind {
        StepKind::Copy | StepKind::Load | StepKind::Read | StepKind::Dot => "for",
        _ => "of",
    };
    let trip = step.trip.filter(|&trip| trip != 0).map(|trip| format!(" {preposition} trip i{trip:+}"));
    format!("{}{}{}", "  ".repeat(step.depth), step.text, trip.unwrap_or_default())
}
