//! Packing weights again: in another order, or a part of them for one GPU of several.

use std::ops::Range;

use super::strips::Unpacker;
use super::{Error, Group, MAX_EXTENT, Packing, Parts, Result, Shape, Weights, Zeros};

/// Groups that were padded to a multiple of this stay as fast to decode as those of the usual sizes.
const GROUP_STEP: usize = 16;

impl Weights {
    pub fn repacked(&self, packing: Packing) -> Result<Self> {
        self.with_codes(&self.parts(), packing, 0, |matrix, row| (matrix, row))
    }

    /// Some matrices of a stack.
    pub fn matrices(&self, matrices: Range<usize>) -> Result<Self> {
        self.part_of_rows(matrices, 0..self.ty.shape.rows)
    }

    /// Some output features.
    pub fn rows(&self, rows: Range<usize>) -> Result<Self> {
        self.part_of_rows(0..self.ty.shape.matrices, rows)
    }

    fn part_of_rows(&self, matrices: Range<usize>, rows: Range<usize>) -> Result<Self> {
        let (whole, shape) = (self.parts(), self.ty.shape);
        check_range("matrices", &matrices, shape.matrices)?;
        check_range("rows", &rows, shape.rows)?;
        let select = |values: &[f32]| -> Vec<f32> {
            let width = values.len() / shape.all_rows();
            let of_matrix = |matrix| &values[(matrix * shape.rows + rows.start) * width..][..rows.len() * width];
            matrices.clone().flat_map(of_matrix).copied().collect()
        };
        let parts = Parts {
            shape: Shape { matrices: matrices.len(), rows: rows.len(), ..shape },
            scales: select(&whole.scales),
            zeros: select(&whole.zeros),
            bias: select(&whole.bias),
            tensor_scales: whole.tensor_scales.get(matrices.clone()).unwrap_or_default().to_vec(),
            ..whole
        };
        self.with_codes(&parts, self.ty.packing, 0, |matrix, row| (matrices.start + matrix, rows.start + row))
    }

    /// Rows from anywhere in the stack as one matrix with no bias, in time that does not grow with the rest. Each is
    /// counted from the start of the stack. A tensor scale becomes 1.
    pub(super) fn sample(&self, rows: &[usize]) -> Result<Self> {
        let (ty, buffers) = (&self.ty, &self.buffers);
        let mut parts = Parts::new(ty.format.clone(), Shape::matrix(rows.len(), ty.shape.columns));
        parts.tensor_scales.extend(ty.format.has_tensor_scale().then_some(1.0));
        parts.order = super::words(&buffers.order, i32::from_le_bytes);
        if let Some(scaling) = ty.format.scaling {
            let places = || rows.iter().flat_map(|&row| (0..ty.groups()).map(move |group| ty.scale_index(row, group)));
            let float =
                |bytes: &[u8], place| scaling.ty.decode(&bytes[place * scaling.ty.bytes()..][..scaling.ty.bytes()]);
            parts.scales = places().map(|place| float(&buffers.scales, place)).collect();
            parts.zeros = match scaling.zeros {
                Zeros::None => Vec::new(),
                Zeros::Quantized => places().map(|place| buffers.zeros[place].into()).collect(),
                _ => places().map(|place| float(&buffers.zeros, place)).collect(),
            };
        }
        self.with_codes(&parts, Packing::ROWS, 0, |_, row| (rows[row] / ty.shape.rows, rows[row] % ty.shape.rows))
    }

    /// Some input features. The products of such parts add up to the whole, so only the first keeps the bias.
    pub fn columns(&self, columns: Range<usize>) -> Result<Self> {
        let mut parts = self.parts();
        check_range("columns", &columns, parts.shape.columns)?;
        parts.shape.columns = columns.len();
        if columns.start > 0 {
            parts.bias.clear();
        }
        let order = std::mem::take(&mut parts.order);
        if let Some(size) = parts.format.group() {
            let mut groups: Vec<usize> = (0..self.ty.shape.columns).map(|column| column / size).collect();
            for (stored, &column) in order.iter().enumerate().filter(|(_, column)| **column >= 0) {
                groups[column as usize] = stored / size;
            }
            parts.regroup(&groups[columns.clone()])?;
        }
        self.with_codes(&parts, self.ty.packing, columns.start, |matrix, row| (matrix, row))
    }

    /// `parts` with the codes of these weights from a column on. `origin` gives the matrix and row that each of its own is.
    fn with_codes(
        &self,
        parts: &Parts,
        packing: Packing,
        column: usize,
        origin: impl Fn(usize, usize) -> (usize, usize) + Sync,
    ) -> Result<Self> {
        let (unpacker, order) = (Unpacker::new(&self.ty, &self.buffers.codes), self.column_order());
        Self::assemble(parts, packing, |strip| {
            let matrix = strip.matrix;
            for (row, codes) in strip.each_row() {
                let (matrix, row) = origin(matrix, row);
                for (code, &source) in unpacker.row(matrix, row).zip(&order) {
                    if let Some(slot) = codes.get_mut((source as usize).wrapping_sub(column)) {
                        *slot = code;
                    }
                }
            }
        })
    }

    /// The column that each stored column is.
    pub(super) fn column_order(&self) -> Vec<i32> {
        match self.ty.reordered {
            Some(_) => super::words(&self.buffers.order, i32::from_le_bytes),
            None => (0..self.ty.shape.columns as i32).collect(),
        }
    }
}

fn check_range(what: &str, range: &Range<usize>, count: usize) -> Result<()> {
    match range.start < range.end && range.end <= count {
        true => Ok(()),
        false => Err(Error::new(format!("{range:?} is not a part of {count} {what}"))),
    }
}

impl Parts {
    /// Gives column `k` the scales and zeros of group `groups[k]`, which must be one of those present.
    ///
    /// Kernels know only groups of one size that follow each other. Runs of columns become such groups by repeating
    /// their scales. Scattered columns, as act-order leaves them, are sorted by group, and short groups are padded.
    pub(super) fn regroup(&mut self, groups: &[usize]) -> Result<()> {
        let count = self.scales.len() / self.shape.all_rows();
        let changes = (1..groups.len()).filter(|&column| groups[column] != groups[column - 1]);
        let run = changes.fold(0, gcd);
        let (group, kept): (Group, Vec<usize>) = if run == 0 {
            (Group::Channel, vec![groups[0]])
        } else if groups.is_sorted() && (run.is_multiple_of(GROUP_STEP) || groups.len().div_ceil(run) <= count) {
            (Group::Of(run), groups.iter().copied().step_by(run).collect())
        } else {
            let mut members = vec![Vec::new(); count];
            (0..).zip(groups).for_each(|(column, &group)| members[group].push(column));
            let kept: Vec<usize> = (0..count).filter(|&group| !members[group].is_empty()).collect();
            let size = members.iter().map(Vec::len).max().unwrap_or(0).next_multiple_of(GROUP_STEP);
            if size * kept.len() > MAX_EXTENT.min(2 * GROUP_STEP * groups.len()) {
                return Err(Error::new(format!(
                    "the groups are too uneven to sort: one of {count} has {size} columns"
                )));
            }
            let padded = |group: &usize| members[*group].iter().copied().chain(std::iter::repeat(-1)).take(size);
            self.order = kept.iter().flat_map(padded).collect();
            (Group::Of(size), kept)
        };
        for values in [&mut self.scales, &mut self.zeros] {
            *values = values.chunks(count).flat_map(|row| kept.iter().map(|&group| row[group])).collect();
        }
        self.format.scaling.iter_mut().for_each(|scaling| scaling.group = group);
        Ok(())
    }
}

pub(crate) fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}
