//! The layouts that a report refers to, each listed once.

use std::collections::HashMap;

use warploom_dialect::layout::{self, Encoding, EncodingKind, Level};
use warploom_dialect::{Ir, Value};

use super::report::Layout;

#[derive(Default)]
pub struct Layouts {
    list: Vec<Layout>,
    numbers: HashMap<(layout::Layout, &'static str), usize>,
}

impl Layouts {
    /// Where the layout of `value` is in the list, if it is a tensor.
    pub fn number(&mut self, ir: &Ir, value: Value) -> Option<usize> {
        let (map, encoding) = (value.ty(ir).layout(ir)?, value.encoding(ir)?);
        Some(*self.numbers.entry((map.clone(), kind(ir, encoding))).or_insert_with(|| {
            let steps = |level| map.level(level).iter().map(|&basis| map.space.coordinates(basis).to_vec()).collect();
            let [register, lane, warp, block] = Level::ALL.map(steps);
            let (shape, kind, encoding) = (value.shape(ir).into(), kind(ir, encoding), encoding.display(ir));
            self.list.push(Layout { shape, kind, encoding, register, lane, warp, block, map });
            self.list.len() - 1
        }))
    }

    pub fn into_list(self) -> Vec<Layout> {
        self.list
    }
}

fn kind(ir: &Ir, encoding: Encoding) -> &'static str {
    match encoding.kind(ir) {
        EncodingKind::Blocked(_) => "blocked",
        EncodingKind::Slice { .. } => "slice",
        EncodingKind::DotOperand(operand) if operand.index == 0 => "operand A",
        EncodingKind::DotOperand(_) => "operand B",
        EncodingKind::NvidiaMma(_) => "accumulator",
        _ => "linear",
    }
}
