//! Lists of tensors at any addresses, as one [`Grouped`] problem.
//!
//! Each list becomes one operand, which starts at its lowest address. A table says where each tensor is from there, so
//! the problem, and with it the kernel and its tuning, depends on neither the addresses nor the groups' sizes.

use super::source::along_k;
use super::{Gating, Grouped, Nibble, Stack, Swiglu};
use crate::{Access, Contents, DType, Error, Matrix, Operand, Operation, Order, VECTOR_BYTES};

/// The lists, in the order of the operands.
pub const NAMES: [&str; 7] = ["x", "w", "bias", "w_scale", "w_offset", "x_scale", "x_offset"];
/// The `i64`s for a tensor in the table: its offset, and its strides across K and along K, all in elements.
pub const ENTRY: u32 = 3;
/// Of the lists, this many come first.
const FACTORS: usize = 2;
const ABSENT: [i64; 3] = [-1, 0, 0];

/// What the weights are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Plain,
    Int8,
    Int4,
    Fp8,
    Mxfp4,
}

/// One input. It is empty, or has an entry for each group or each matrix of weights.
pub type List = Vec<Option<Matrix>>;

#[derive(Clone, Debug)]
pub struct Lists {
    pub operator: Operator,
    /// `x`, `w`, `bias`, `w_scale`, `w_offset`, `x_scale` and `x_offset`.
    pub lists: [List; 7],
    /// As in [`Grouped`].
    pub w_block: Option<[u32; 2]>,
    pub x_block: Option<u32>,
    pub swiglu: Option<Swiglu>,
    /// By default that of `x`, or f32 if there is none.
    pub out_dtype: Option<DType>,
}

impl Lists {
    /// The valid problem that these make. Its `y` has the result's shape and type.
    pub fn problem(&self) -> Result<Grouped, Error> {
        self.check_lengths()?;
        let mut stacks = [None; 7];
        for (slot, stack) in stacks.iter_mut().enumerate() {
            *stack = self.stack(slot)?;
        }
        let [x, w, bias, w_scale, w_offset, x_scale, x_offset] = stacks;
        let nothing = Matrix::new(DType::F32, 0, 0);
        let (x, w) = (x.unwrap_or(nothing), w.map_or(Ok(Stack::Plain(nothing.batched(0))), |w| self.weights(w))?);
        let plain = Grouped { swiglu: self.swiglu, listed: true, ..Grouped::new(x, w, nothing) };
        let y = Matrix::new(self.out_dtype.unwrap_or(x.dtype), x.rows, plain.width());
        let (w_block, x_block) = (self.w_block, self.x_block);
        let problem = Grouped { y, bias, w_scale, w_offset, x_scale, x_offset, w_block, x_block, ..plain };
        problem.validate().map(|()| problem)
    }

    fn check_lengths(&self) -> Result<(), Error> {
        let (groups, is_separate) = (self.lists[0].len(), self.swiglu.is_some_and(|it| it.gating == Gating::Separate));
        for (name, list) in NAMES.into_iter().zip(&self.lists) {
            let is_doubled = is_separate && !name.starts_with('x');
            let (wanted, found) = (if is_doubled { 2 * groups } else { groups }, list.len());
            if found != wanted && (found > 0 || name == "w") {
                let each = if is_doubled { "the gate's and then the up part's" } else { "one" };
                return Err(Error::Shape(format!(
                    "`{name}` has {found} tensors, but needs {wanted}: {each} for each of the {groups} in `x`"
                )));
            }
        }
        Ok(())
    }

    fn weights(&self, w: Matrix) -> Result<Stack, Error> {
        let wanted = match self.operator {
            Operator::Int4 => return Ok(Stack::Nibbles(w, Nibble::Int4)),
            Operator::Mxfp4 => return Ok(Stack::Nibbles(w, Nibble::E2M1)),
            Operator::Int8 if w.dtype != DType::I8 => "i8",
            Operator::Fp8 if !w.dtype.is_fp8() => "e4m3 or e5m2",
            _ => return Ok(Stack::Plain(w)),
        };
        Err(Error::Type(format!("`w` is {}, but this operator takes {wanted}", w.dtype)))
    }

    /// One matrix that stands for a whole list, as if its tensors followed each other.
    fn stack(&self, slot: usize) -> Result<Option<Matrix>, Error> {
        let (name, list) = (NAMES[slot], &self.lists[slot]);
        let (is_factor, is_of_x) = (slot < FACTORS, name.starts_with('x'));
        let Some(&first) = list.iter().flatten().next() else { return Ok(None) };
        // The first tensor to have a size sets it. In a scale, 1 stands for any.
        let common = |size: fn(&Matrix) -> u32| list.iter().flatten().map(size).find(|&size| is_factor || size != 1);
        let (rows, columns) = (common(|it| it.rows).unwrap_or(1), common(|it| it.columns).unwrap_or(1));
        let order = list.iter().flatten().find(|matrix| !matrix.is_empty()).map_or(Order::RowMajor, |it| it.order);
        let mut alignment = if is_factor { VECTOR_BYTES } else { first.dtype.bytes() };
        for (index, matrix) in list.iter().enumerate().filter_map(|(index, matrix)| Some((index, (*matrix)?))) {
            let own = format!("{name}[{index}]");
            matrix.validate(&own)?;
            let rows = if is_of_x { self.lists[0][index].map_or(0, |x| x.rows) } else { rows };
            let fits = |size: u32, wanted: u32| size == wanted || size == 1 && !is_factor;
            if matrix.dtype != first.dtype {
                let (found, wanted) = (matrix.dtype, first.dtype);
                return Err(Error::Type(format!("`{own}` is {found}, but the first of its list is {wanted}")));
            }
            if matrix.batches != 1 || !fits(matrix.rows, rows) || !fits(matrix.columns, columns) {
                let or = if is_factor { "" } else { ", or 1 in place of either size" };
                return Err(Error::Shape(format!("`{own}` is {matrix}, but must be [{rows}, {columns}]{or}")));
            }
            if is_factor && !matrix.is_empty() {
                if matrix.order != order {
                    return Err(Error::Shape(format!("`{name}` mixes row-major and column-major; give all one order")));
                }
                alignment = alignment.min(matrix.line_alignment());
            }
        }
        let all_rows = self.lists[0].iter().flatten().fold(0, |sum: u32, x| sum.saturating_add(x.rows));
        let rows = if is_of_x { all_rows } else { rows };
        let mut stack = Matrix { order, alignment, ..Matrix::new(first.dtype, rows, columns) };
        stack.leading = u64::from(stack.line_length()).next_multiple_of(stack.vector().into());
        Ok(Some(if is_of_x { stack } else { stack.batched(list.len().try_into().unwrap_or(u32::MAX)) }))
    }

    /// The contents of `ends`.
    pub fn ends(&self) -> Vec<i32> {
        let mut end = 0;
        let next = |x: &Matrix| {
            end += x.rows.cast_signed();
            end
        };
        self.lists[0].iter().flatten().map(next).collect()
    }

    /// The address of each operand that is a list, and the contents of `table`. `buffer` gives the address and the
    /// bytes of a tensor from its name, its list and its index. None may overlap `y`, which is at `y_address`.
    pub fn locate<E>(
        &self,
        (y, y_address): (Matrix, u64),
        mut buffer: impl FnMut(&str, usize, usize) -> Result<(u64, u64), E>,
        refuse: impl Fn(Error) -> E,
    ) -> Result<(Vec<u64>, Vec<i64>), E> {
        let (mut bases, mut table, y) = (Vec::new(), Vec::new(), y.operand("y", Access::Write));
        for (slot, list) in self.lists.iter().enumerate() {
            // Even with no groups there is an `x` and a `w`.
            if slot >= FACTORS && list.iter().all(Option::is_none) {
                continue;
            }
            let mut found = vec![None; self.lists[1].len()];
            for (index, matrix) in list.iter().enumerate() {
                let Some(matrix) = matrix.filter(|matrix| !matrix.is_empty()) else { continue };
                let name = format!("{}[{index}]", NAMES[slot]);
                let (address, bytes) = buffer(&name, slot, index)?;
                let tensor = Operand { name: name.into(), ..matrix.operand("", Access::Read(Contents::Bits)) };
                tensor
                    .check(address, bytes)
                    .and_then(|()| y.check_apart(y_address, &tensor, address))
                    .map_err(&refuse)?;
                found[index] = Some((address, along_k(NAMES[slot], matrix)));
            }
            let base = found.iter().flatten().map(|&(address, _)| address).min().unwrap_or(0);
            let place =
                |(address, matrix): (u64, Matrix)| entry((address - base) / u64::from(matrix.dtype.bytes()), matrix);
            table.extend(found.into_iter().flat_map(|found| found.map_or(ABSENT, place)));
            bases.push(base);
        }
        Ok((bases, table))
    }
}

/// A size of 1 has the stride 0, and so stands for any.
fn entry(offset: u64, matrix: Matrix) -> [i64; 3] {
    let stride = |size: u32, row: u32| if size == 1 { 0 } else { matrix.offset(0, row, 1 - row) };
    [offset, stride(matrix.rows, 1), stride(matrix.columns, 0)].map(u64::cast_signed)
}

/// The table of tensors that lie as the problem's own matrices say, in groups of [`Grouped::typical_ends`].
pub fn stacked_table(problem: &Grouped) -> Vec<u8> {
    let starts: Vec<i32> = [0].into_iter().chain(problem.typical_ends()).collect();
    let mut table = Vec::new();
    for (name, matrix) in problem.matrices() {
        for index in 0..problem.w.shape()[0] {
            let start = starts.get(index as usize).filter(|_| name.starts_with('x') && matrix.rows > 1);
            let offset = matrix.offset(index, start.map_or(0, |start| start.cast_unsigned()), 0);
            table.extend(entry(offset, along_k(name, matrix)).into_iter().flat_map(i64::to_le_bytes));
        }
    }
    table
}
