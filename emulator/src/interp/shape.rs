//! Ops that move elements between positions.

use warploom_dialect::ops::{self, Fp4ToFp, Histogram, Split};
use warploom_dialect::{Op, OpView, Opcode, number};

use super::Result;
use super::datum::{Axis, Data, Datum, at_element, element_count, offsets, strides, transposed};
use super::machine::Machine;

impl Machine<'_> {
    pub fn rearrange(&self, op: Op) -> Result<Datum> {
        let ir = self.ir;
        let shape = op.result(ir).shape(ir);
        if let Some(range) = op.view::<ops::MakeRange>(ir) {
            return Ok((range.start(ir)..range.end(ir)).map(|index| u64::from(index as u32)).collect());
        }
        let (src, src_shape) = (self.elements(op.operand(ir, 0))?, op.operand(ir, 0).shape(ir));
        let pick = |offsets: Vec<usize>| offsets.into_iter().map(|offset| src[offset]).collect();
        Ok(match op.opcode(ir) {
            Opcode::Splat => std::iter::repeat_n(src[0], element_count(shape)).collect(),
            Opcode::Broadcast => {
                let strides = strides(src_shape).into_iter().zip(src_shape);
                let strides: Vec<_> = strides.map(|(stride, &size)| if size == 1 { 0 } else { stride }).collect();
                pick(offsets(shape, &strides))
            }
            Opcode::Trans => pick(transposed(src_shape, &ops::Trans::wrap(op).order(ir))),
            Opcode::Join => src.iter().zip(&*self.elements(op.operand(ir, 1))?).flat_map(|(&a, &b)| [a, b]).collect(),
            Opcode::Cat => src.iter().chain(&*self.elements(op.operand(ir, 1))?).copied().collect(),
            // The others keep row-major order.
            _ => Datum::Elements(src),
        })
    }

    pub fn split(&self, op: Split) -> Result<Data> {
        let src = self.elements(op.src(self.ir))?;
        Ok((0..2).map(|half| src.chunks_exact(2).map(|pair| pair[half]).collect()).collect())
    }

    /// From a tensor or a buffer.
    pub fn gather(&self, op: Op, axis: u32) -> Result<Datum> {
        let ir = self.ir;
        let (src, shape, axis) = (self.read(op, op.operand(ir, 0))?, op.result(ir).shape(ir), axis as usize);
        let (from, to) = (Axis::new(op.operand(ir, 0).shape(ir), axis), Axis::new(shape, axis));
        let pick = |(offset, index): (usize, i64)| {
            if !(0..from.size as i64).contains(&index) {
                let (place, size) = (at_element(shape, offset), from.size);
                return Err(op.error(ir, format!("the index{place} is {index}, but the axis has {size} elements")));
            }
            Ok(src[from.offset(to.locate(offset).0, index as usize)])
        };
        self.signed_elements(op.operand(ir, 1))?.into_iter().enumerate().map(pick).collect()
    }

    pub fn histogram(&self, op: Histogram) -> Result<Datum> {
        let ir = self.ir;
        let src = self.elements(op.src(ir))?;
        let mut bins = vec![0; element_count(op.out(ir).shape(ir))];
        for (&value, &counted) in src.iter().zip(&*self.elements_or(op.mask(ir), 1, src.len())?) {
            if let Some(bin) = bins.get_mut(value as usize) {
                *bin += counted;
            }
        }
        Ok(bins.into_iter().collect())
    }

    pub fn fp4_to_fp(&self, op: Fp4ToFp) -> Result<Datum> {
        let ir = self.ir;
        let float = self.float(*op, op.out(ir))?;
        let values = unpack_e2m1(&self.elements(op.src(ir))?, op.src(ir).shape(ir), op.axis(ir) as usize);
        Ok(values.into_iter().map(|value| float.encode(value)).collect())
    }
}

/// Decodes two codes from each byte, low nibble first, doubling `axis`.
pub fn unpack_e2m1(bytes: &[u64], shape: &[u32], axis: usize) -> Vec<f64> {
    let mut values = Vec::with_capacity(2 * bytes.len());
    for run in bytes.chunks(Axis::new(shape, axis).stride) {
        for shift in [0, 4] {
            values.extend(run.iter().map(|&byte| number::decode_e2m1(byte as u8 >> shift)));
        }
    }
    values
}
