//! The programs and matrices of attention and its gradients. `chained` has their loops.
//!
//! A program keeps one tile of rows, and loops over the tiles of the same sequence in two other matrices.

use super::chained::{Pass, Problem, Work};
use super::dot::Tiles;
use super::fill::Fill;
use super::matrix::{Access, Axis, Edge, GRANULE, Layout, Matrix, Place};
use super::sequences::{Sequence, Sequences};
use super::{Element, Generator, Value};

/// Each has a row for each token, and a plane for each head.
struct Matrices {
    kept: Vec<Matrix>,
    streamed: [Matrix; 2],
    results: Vec<Matrix>,
    /// The length of a row.
    width: Value,
    heads: u32,
    /// No tile ends past this row.
    reach: u32,
}

impl Generator {
    pub(super) fn attention(&mut self) {
        let problem = &self.attention_problem();
        let m = problem.tiles.m;
        // More programs than the simulator keeps resident, but few enough to run quickly.
        let [row_tiles, count, heads] =
            self.pick(&[[1, 1, 1], [2, 1, 1], [3, 1, 1], [3, 2, 1], [2, 3, 1], [2, 2, 2], [1, 3, 3], [2, 1, 3]]);
        let granule = self.pick(&[1, GRANULE]);
        let longest = self.length(m, row_tiles, granule);
        let sequences = &self.sequences(count, longest);
        let matrices = &self.attention_matrices(problem, sequences, heads);
        self.for_each_row_tile(sequences, [row_tiles, count, heads], m, |g, first_row, sequence, head| {
            g.row_tile(problem, matrices, first_row, sequence, head, longest);
        });
    }

    fn attention_matrices(&mut self, problem: &Problem, sequences: &Sequences, heads: u32) -> Matrices {
        let Tiles { m, n, k: d, .. } = problem.tiles;
        let width = if d > GRANULE && self.one_in(6) { d - GRANULE } else { d };
        let columns = Axis::tiled(d, width, if width < d || self.one_in(8) { Edge::Masked } else { Edge::Unchecked });
        let usual = self.usual_access();
        let layout = |g: &mut Self, tile: u32, edge: Edge| {
            let rows = sequences.axis(tile, 2 * m + n, edge);
            Layout { axes: [rows, columns], fastest: 1, planes: heads, access: g.access_like(usual) }
        };
        let (element, fill) = (problem.ty.operands[0], Fill::whole(1));
        let kept_count = if problem.pass == Pass::Forward { 1 } else { 2 };
        let source = |g: &mut Self, tile: u32, usual_edge: Edge| {
            let edge = if g.one_in(6) { g.edge_of_rows() } else { usual_edge };
            let layout = layout(g, tile, edge);
            g.source_matrix(element, layout, fill)
        };
        let kept: Vec<Matrix> = (0..kept_count).map(|_| source(self, m, Edge::Masked)).collect();
        let streamed_edge = if self.rng.bool() { Edge::Masked } else { self.edge_of_rows() };
        let streamed = [(); 2].map(|()| source(self, n, streamed_edge));
        let result = |g: &mut Self| {
            let mut layout = layout(g, m, Edge::Masked);
            // A tile must not run on into the next sequence.
            if layout.access == Access::SharedDescriptor && sequences.count > 1 {
                layout.access = Access::OwnDescriptor;
            }
            let element = g.pick(&[Element::F16, Element::BF16, Element::F32]);
            g.result_matrix(element, layout)
        };
        let results: Vec<Matrix> =
            (0..if problem.pass == Pass::KeyGradient { 2 } else { 1 }).map(|_| result(self)).collect();
        let (width, reach) = (self.size(width), sequences.axis(m, 2 * m + n, Edge::Masked).reach);
        Matrices { kept, streamed, results, width, heads, reach }
    }

    /// All that a program does for the tile that starts at `first_row`. No sequence has more than `longest` rows.
    fn row_tile(
        &mut self,
        problem: &Problem,
        matrices: &Matrices,
        first_row: &Value,
        sequence: &Sequence,
        head: &Value,
        longest: u32,
    ) {
        let (Matrices { kept, streamed, results, width, heads, reach }, m) = (matrices, problem.tiles.m);
        let place = Place {
            plane: Some(head.clone()),
            start: sequence.start.clone(),
            limits: [sequence.length.clone(), width.clone()],
        };
        let zero = self.int(0);
        let load_kept = |matrix| {
            let view = self.view_at(matrix, place.clone());
            self.load_one(&view, [first_row, &zero])
        };
        let kept = kept.iter().map(load_kept).collect();
        let streamed = streamed.each_ref().map(|matrix| self.view_at(matrix, place.clone()));
        let vector = |g: &mut Self| {
            let base = g.buffer(Element::F32, *heads * *reach, Fill::whole(3), true);
            let plane = g.binary_with("muli", head, *reach);
            let start = sequence.start.iter().fold(plane, |plane, start| g.binary("addi", &plane, start));
            g.offset(&base, &start)
        };
        let statistics = if problem.pass == Pass::Forward { Vec::new() } else { vec![vector(self), vector(self)] };
        let work = &Work { first_row: first_row.clone(), length: sequence.length.clone(), kept, streamed, statistics };
        let sums = self.attention_loops(problem, work, longest);
        for (matrix, sum) in results.iter().zip(&sums) {
            let view = self.view_at(matrix, place.clone());
            self.store_one(&view, [first_row, &zero], sum);
        }
        if problem.pass == Pass::Forward {
            let (base, total) = (vector(self), self.binary("addf", &sums[1], &sums[2]));
            let (rows, mask) = (self.run_from(first_row, m), self.is_before(first_row, m, &work.length, 0, 1));
            let pointers = self.offset(&base, &rows);
            self.line(format_args!("tt.store {pointers}, {total}, {mask} : {}", pointers.ty));
        }
        self.maybe_count();
    }

    /// `sizes` counts the tiles of the longest sequence, the sequences and the heads. `body` gets the tile's first row,
    /// its sequence and its head.
    fn for_each_row_tile(
        &mut self,
        sequences: &Sequences,
        sizes: [u32; 3],
        tile: u32,
        body: impl FnOnce(&mut Self, &Value, &Sequence, &Value),
    ) {
        let visit = |g: &mut Self, [row_tile, index, head]: [Value; 3]| {
            let (first_row, sequence) = (g.binary_with("muli", &row_tile, tile), g.sequence(sequences, &index));
            if sequences.has_empty || g.one_in(3) {
                g.only_if_before(&first_row, &sequence.length, |g| body(g, &first_row, &sequence, &head));
            } else {
                body(g, &first_row, &sequence, &head);
            }
        };
        if !self.one_in(6) {
            let coordinates = self.program_in(sizes);
            return visit(self, coordinates);
        }
        let programs = self.rng.u32(1..=3);
        let ((program, programs), total) = (self.program_among(programs), self.size(sizes.iter().product()));
        self.for_range([&program, &total, &programs], &[], "", |g, number, _| {
            let [row_tiles, count] = [sizes[0], sizes[1]].map(|size| g.int(size));
            let (row_tile, rest) = g.split_index(number, &row_tiles);
            let (index, head) = g.split_index(&rest, &count);
            visit(g, [row_tile, index, head]);
            Vec::new()
        });
    }
}
