//! Ops whose region runs on scalars: reductions, scans and maps.

use warploom_dialect::Op;
use warploom_dialect::ops::{MapElementwise, Reduce, Scan};

use super::Result;
use super::datum::{Axis, Data, Datum, Elements};
use super::machine::Machine;

/// One element of each operand.
type Tuple = smallvec::SmallVec<[u64; 4]>;

impl Machine<'_> {
    /// Combines neighbours in rounds, as a balanced tree that keeps their order.
    pub fn reduce(&mut self, op: Reduce) -> Result<Data> {
        let srcs = self.sources(*op)?;
        let axis = Axis::new(op.srcs(self.ir)[0].shape(self.ir), op.axis(self.ir) as usize);
        let mut reduced = Vec::new();
        for line in 0..srcs[0].len() / axis.size {
            let mut round: Vec<_> = (0..axis.size).map(|position| tuple(&srcs, axis.offset(line, position))).collect();
            while round.len() > 1 {
                let combine = |pair: &[Tuple]| match pair {
                    [left, right] => self.run_on_scalars(*op, left.iter().chain(right).copied()),
                    _ => Ok(pair[0].clone()),
                };
                round = round.chunks(2).map(combine).collect::<Result<_>>()?;
            }
            reduced.append(&mut round);
        }
        Ok(unzip(&reduced, srcs.len()))
    }

    /// The running value is the combiner's first argument, in either direction.
    pub fn scan(&mut self, op: Scan) -> Result<Data> {
        let srcs = self.sources(*op)?;
        let axis = Axis::new(op.srcs(self.ir)[0].shape(self.ir), op.axis(self.ir) as usize);
        let reverse = op.reverse(self.ir);
        let mut tuples: Vec<_> = (0..srcs[0].len()).map(|offset| tuple(&srcs, offset)).collect();
        for line in 0..tuples.len() / axis.size {
            let offset = |step| axis.offset(line, if reverse { axis.size - 1 - step } else { step });
            for step in 1..axis.size {
                let (running, next) = (&tuples[offset(step - 1)], &tuples[offset(step)]);
                tuples[offset(step)] = self.run_on_scalars(*op, running.iter().chain(next).copied())?;
            }
        }
        Ok(unzip(&tuples, srcs.len()))
    }

    /// The region takes `pack` neighbours of the first operand, then of the second, and gives its results likewise.
    pub fn map_elementwise(&mut self, op: MapElementwise) -> Result<Data> {
        let (srcs, pack) = (self.sources(*op)?, op.pack(self.ir) as usize);
        let count = srcs.first().map_or(0, |src| src.len());
        if count == 0 || !count.is_multiple_of(pack) {
            return Err(op.error(self.ir, format!("{count} elements cannot be mapped in packs of {pack}")));
        }
        let mut outs = vec![Vec::with_capacity(count); op.outs(self.ir).len()];
        for start in (0..count).step_by(pack) {
            let results = self.run_on_scalars(*op, srcs.iter().flat_map(|src| &src[start..start + pack]).copied())?;
            for (out, results) in outs.iter_mut().zip(results.chunks(pack)) {
                out.extend_from_slice(results);
            }
        }
        Ok(outs.into_iter().map(Datum::from_iter).collect())
    }

    fn sources(&self, op: Op) -> Result<Vec<Elements>> {
        op.operands(self.ir).iter().map(|&src| self.elements(src)).collect()
    }

    fn run_on_scalars(&mut self, op: Op, args: impl Iterator<Item = u64>) -> Result<Tuple> {
        let results = self.run_region(op, op.regions(self.ir)[0], args.map(Datum::scalar).collect())?;
        let scalar = |result| match result {
            Datum::Elements(elements) => Ok(elements[0]),
            _ => Err(self.unsupported(op)),
        };
        results.into_iter().map(scalar).collect()
    }
}

fn tuple(srcs: &[Elements], offset: usize) -> Tuple {
    srcs.iter().map(|src| src[offset]).collect()
}

fn unzip(tuples: &[Tuple], count: usize) -> Data {
    (0..count).map(|index| tuples.iter().map(|tuple| tuple[index]).collect()).collect()
}
