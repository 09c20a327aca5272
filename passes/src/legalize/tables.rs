//! A gather from one small table becomes a lookup among scalars, which stay in registers and suit any layout.

use warploom_dialect::ops::{Constant, Gather, Lookup, Reshape, Split};
use warploom_dialect::{AttrKind, Builder, Dims, Ir, Op, Opcode, Value};

use super::tensors::reshape;

pub fn run(ir: &mut Ir) {
    for gather in ir.root().find_all::<Gather>(ir) {
        let Some(table) = table_of(ir, gather) else { continue };
        let (indices, ty) = (gather.indices(ir), gather.out(ir).ty(ir));
        let b = &mut Builder::before(ir, *gather);
        let entries = entries(b, table);
        let lookup = Lookup::build(b, ty, indices, &entries);
        lookup.set_shared(ir, gather.get(ir, Lookup::SHARED_HINT).unwrap_or_default());
        ir.replace_op(*gather, &[lookup.out(ir)]);
    }
}

/// The one line of entries that the source of `gather` repeats.
fn table_of(ir: &Ir, gather: Gather) -> Option<Value> {
    let (mut table, size) = (gather.src(ir), gather.src(ir).shape(ir)[gather.axis(ir) as usize]);
    while let Some(op) = table.op(ir).filter(|op| op.opcode(ir) == Opcode::Broadcast) {
        table = op.operand(ir, 0);
    }
    let is_one_line =
        table.shape(ir)[gather.axis(ir) as usize] == size && table.shape(ir).iter().product::<u32>() == size;
    let fits = |value: Value| Lookup::BITS.contains(&value.ty(ir).element_bits(ir)) && value.encoding(ir).is_none();
    if !is_one_line || !(2..=Lookup::MAX_ENTRIES).contains(&size) || !fits(table) || !fits(gather.indices(ir)) {
        return None;
    }
    let keeps_order = |op: &Op| {
        op.opcode(ir) == Opcode::ExpandDims || op.view::<Reshape>(ir).is_some_and(|it| !it.allow_reorder(ir).0)
    };
    while let Some(op) = table.op(ir).filter(keeps_order) {
        table = op.operand(ir, 0);
    }
    Some(table)
}

fn entries(b: &mut Builder<'_>, table: Value) -> Vec<Value> {
    let (element, size) = (table.element(b.ir), table.shape(b.ir).iter().product::<u32>());
    if let Some(constant) = table.defining_op::<Constant>(b.ir)
        && let AttrKind::Dense { elements, .. } = constant.value(b.ir).kind(b.ir).clone()
    {
        return elements.iter().cycle().take(size as usize).map(|&bits| b.constant(element, bits)).collect();
    }
    let mut shape = Dims::from_elem(2, size.ilog2() as usize);
    shape.insert(0, 1);
    let mut parts = vec![reshape(b, table, &shape)];
    while shape.len() > 1 {
        shape.pop();
        let ty = b.ir.tensor_type(shape.clone(), element, None);
        let splits: Vec<Split> = parts.iter().map(|&part| Split::build(b, ty, ty, part)).collect();
        parts = splits.iter().map(|it| it.lhs(b.ir)).chain(splits.iter().map(|it| it.rhs(b.ir))).collect();
    }
    parts.into_iter().map(|part| b.simple(Opcode::Unsplat, element, &[part])).collect()
}
