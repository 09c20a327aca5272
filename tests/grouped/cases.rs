//! The products that every machine must get right.

use warploom_kernels::DType::{self, *};
use warploom_kernels::Matrix;
use warploom_kernels::grouped::Gating::{self, *};
use warploom_kernels::grouped::{Grouped, Lists, Nibble, Operator, Scatter, Stack, Swiglu};
use warploom_kernels::linear::best_packing;
use warploom_kernels::weights::{Code, Format, Group, ScaleType, Zeros};

use crate::reference::{Case, quantized};

/// An empty group, one row, more than a tile of 16, and two rows past the last end.
pub const ENDS: [i32; 4] = [0, 1, 20, 25];
const ROWS: u32 = 27;

pub fn matrix(dtype: DType, rows: u32, columns: u32) -> Matrix {
    Matrix::new(dtype, rows, columns)
}

fn stack(dtype: DType, matrices: u32, rows: u32, columns: u32) -> Option<Matrix> {
    Some(matrix(dtype, rows, columns).batched(matrices))
}

/// With the weights stored as `[N, K]`.
pub fn product([groups, m, n, k]: [u32; 4], x: DType, w: DType, y: DType) -> Grouped {
    Grouped::new(matrix(x, m, k), Stack::Plain(matrix(w, n, k).transposed().batched(groups)), matrix(y, m, n))
}

pub fn gated(problem: Grouped, swiglu: Swiglu) -> Grouped {
    let problem = Grouped { swiglu: Some(swiglu), ..problem };
    Grouped { y: matrix(problem.y.dtype, problem.y.rows, problem.width()), ..problem }
}

fn ragged(problem: Grouped) -> Case {
    Case::new(problem, &ENDS)
}

pub fn packed(format: &Format, [groups, m, n, k]: [u32; 4], x: DType, ends: &[i32]) -> Case {
    let weights = quantized(format, [groups, n, k].map(|size| size as usize), best_packing(format, x));
    let problem = Grouped::new(matrix(x, m, k), Stack::Packed(weights.ty().clone()), matrix(F32, m, n));
    Case { weights: Some(weights), ..Case::new(problem, ends) }
}

pub fn int4(zeros: Zeros) -> Format {
    let code = if zeros == Zeros::None { Code::Signed(4) } else { Code::Unsigned(4) };
    Format::scaled(code, Group::Of(128), ScaleType::BF16, zeros)
}

impl Case {
    pub fn map(self, change: impl FnOnce(Grouped) -> Grouped) -> Self {
        Self { problem: change(self.problem.clone()), ..self }
    }

    /// Rows come from 9 tokens and go back to them, or to rows of their own. Some indices are none, or out of range.
    pub fn routed(self, scatter: Scatter) -> Self {
        let (rows, strays) = (self.problem.rows, [(2, -1), (5, i32::MAX), (7, i32::MIN)]);
        let out_rows = if scatter == Scatter::Sum { 9 } else { rows + 2 };
        let indices = |step: u32, count: u32, shift: usize| {
            let mut indices: Vec<i32> = (0..rows).map(|row| (row * step % count) as i32).collect();
            strays.into_iter().for_each(|(at, stray)| indices[at + shift] = stray);
            indices
        };
        let routed = |problem: Grouped| Grouped {
            x: Matrix { rows: 9, ..problem.x },
            y: Matrix { rows: out_rows, ..problem.y },
            gathers: true,
            scatter: Some(scatter),
            row_weights: Some(F32),
            ..problem
        };
        Self { gather: indices(4, 9, 0), scatter: indices(out_rows - 1, out_rows, 1), ..self.map(routed) }
    }
}

/// Stacks of weights, with the ends in memory.
pub fn engine() -> Vec<Case> {
    let sizes = [4, ROWS, 48, 80];
    let (bf16, bias) = (product(sizes, BF16, BF16, BF16), stack(F32, 4, 1, 48));
    let crosswise = |x, w, y| Grouped { w: Stack::Plain(matrix(w, 80, 48).batched(4)), ..product(sizes, x, w, y) };
    let nibbles = |x, nibble| Grouped {
        w: Stack::Nibbles(matrix(U8, 48, 48).transposed().batched(4), nibble),
        ..product([4, ROWS, 48, 96], x, I8, F32)
    };
    let by_rows = |problem| Grouped { x_scale: stack(F32, 1, ROWS, 1), w_scale: stack(F32, 4, 1, 48), ..problem };
    let clamped = Swiglu::new(Interleaved).clamped(7.0);
    let gpt_oss = packed(&Format::mxfp4(), [4, ROWS, 48, 96], BF16, &ENDS).map(|it| Grouped { bias, ..it });
    vec![
        ragged(Grouped { bias, ..bf16.clone() }),
        ragged(gated(Grouped { bias, ..crosswise(F16, F16, F16) }, Swiglu::new(Halves))),
        ragged(gated(product([8, ROWS, 24, 80], BF16, BF16, F32), Swiglu::new(Separate))),
        ragged(gated(Grouped { bias, ..bf16.clone() }, clamped)).routed(Scatter::Store),
        ragged(bf16).routed(Scatter::Sum),
        ragged(by_rows(product(sizes, E4M3, E5M2, BF16))),
        ragged(Grouped { bias: stack(I32, 4, 1, 48), ..crosswise(I8, I8, I32) }),
        ragged(Grouped { w_scale: stack(U8, 4, 3, 48), ..nibbles(BF16, Nibble::E2M1) }),
        ragged(gated(by_rows(nibbles(I8, Nibble::Int4)), Swiglu::new(Halves))),
        gpt_oss.clone().map(|it| gated(it, clamped)).routed(Scatter::Store),
        gpt_oss.routed(Scatter::Sum),
        packed(&int4(Zeros::Quantized), [4, ROWS, 128, 128], F16, &ENDS).map(|it| gated(it, Swiglu::new(Halves))),
    ]
}

/// The ten operators. Some of their optional tensors are absent, and some scales are one for a whole tensor.
pub fn operators() -> Vec<Case> {
    let operators = [Operator::Plain, Operator::Int8, Operator::Int4, Operator::Fp8, Operator::Mxfp4];
    let forms = [Separate, Halves, Interleaved, Separate, Halves].map(Some);
    let all = operators.into_iter().zip([None; 5]).chain(operators.into_iter().zip(forms));
    all.map(|(operator, gating)| Case::of_lists(lists(operator, gating, &[5, 0, 1, 18], [24, 96]))).collect()
}

pub fn lists(operator: Operator, gating: Option<Gating>, sizes: &[u32], [n, k]: [u32; 2]) -> Lists {
    let matrices = sizes.len() * if gating == Some(Separate) { 2 } else { 1 };
    let of_x = |make: &dyn Fn(usize, u32) -> Option<Matrix>| (0..sizes.len()).map(|at| make(at, sizes[at])).collect();
    let of_w = |make: &dyn Fn(usize) -> Option<Matrix>| (0..matrices).map(make).collect::<Vec<_>>();
    let (x, w, k_blocks) = match operator {
        Operator::Plain => (BF16, matrix(BF16, k, n), 1),
        Operator::Int8 => (I8, matrix(I8, k, n), 1),
        Operator::Int4 => (I8, matrix(U8, k / 2, n), k / 32),
        Operator::Fp8 => (E4M3, matrix(E4M3, n, k).transposed(), k.div_ceil(64)),
        Operator::Mxfp4 => (if gating.is_some() { E4M3 } else { BF16 }, matrix(U8, k / 2, n), k / 32),
    };
    let mut lists = [(); 7].map(|()| Vec::new());
    lists[0] = of_x(&|_, rows| Some(matrix(x, rows, k)));
    // Each has its own stride.
    lists[1] = of_w(&|at| Some(Matrix { leading: w.leading + 16 * (at as u64 % 2), ..w }));
    lists[2] = of_w(&|at| (at != 2).then_some(matrix(F32, 1, n)));
    if operator != Operator::Plain {
        let scale = if operator == Operator::Mxfp4 { U8 } else { F32 };
        lists[3] = of_w(&|at| Some(if at == 0 { matrix(scale, 1, 1) } else { matrix(scale, k_blocks, n) }));
        let x_blocks = if x == E4M3 { k_blocks } else { 1 };
        lists[5] = of_x(&|at, rows| Some(matrix(F32, if at == 0 { 1 } else { rows }, x_blocks)));
    }
    if matches!(operator, Operator::Int8 | Operator::Int4) {
        lists[4] = of_w(&|at| (at != 0).then_some(matrix(I32, n, k_blocks).transposed()));
        lists[6] = of_x(&|at, rows| (at != 2).then_some(matrix(F32, rows, 1)));
    }
    let x_block = (operator == Operator::Fp8).then_some(64);
    let w_block = x_block.map(|depth| [depth, 1]);
    Lists { operator, lists, w_block, x_block, swiglu: gating.map(Swiglu::new), out_dtype: (x != BF16).then_some(F32) }
}

/// Blocks that are no powers of two, with the scales on the weights, on each step's sums and on the finished sums.
pub fn stated_blocks() -> Vec<Case> {
    let in_blocks = |[depth, width]: [u32; 2], problem: Grouped| {
        let w_scale = stack(F32, 4, problem.x.columns.div_ceil(depth), problem.w.shape()[1].div_ceil(width));
        Grouped { w_scale, w_block: Some([depth, width]), ..problem }
    };
    let (sizes, halves) = ([4, ROWS, 48, 224], Swiglu::new(Halves));
    let fp8 = Grouped { x_scale: stack(F32, 1, ROWS, 2), x_block: Some(160), ..product(sizes, E4M3, E4M3, F32) };
    let mut listed = lists(Operator::Int4, None, &[5, 3], [24, 96]);
    listed.w_block = Some([32, 20]);
    listed.lists[3] = vec![Some(matrix(F32, 3, 2)); 2];
    vec![
        ragged(Grouped { w_offset: stack(I8, 4, 3, 48), ..in_blocks([96, 1], product(sizes, BF16, I8, F32)) }),
        ragged(in_blocks([96, 20], product(sizes, F16, I8, F32))),
        ragged(in_blocks([96, 24], fp8)),
        ragged(gated(in_blocks([64, 96], product([4, ROWS, 192, 64], F16, I8, F32)), halves)),
        ragged(gated(in_blocks([64, 96], product([4, ROWS, 240, 64], F16, I8, F32)), halves)),
        Case::of_lists(listed),
    ]
}

/// Shapes and options whose code does not differ much between targets.
pub fn variants() -> Vec<Case> {
    let (sizes, wide) = ([4, ROWS, 40, 80], [4, ROWS, 144, 160]);
    let bf16 = product(sizes, BF16, BF16, BF16);
    let odd = Grouped { w: Stack::Plain(matrix(F16, 19, 14).batched(4)), ..product([4, ROWS, 14, 19], F16, F16, F16) };
    let blocks = Grouped {
        x_scale: stack(F32, 1, ROWS, 2),
        w_scale: stack(F32, 4, 2, 2),
        w_block: Some([128, 128]),
        x_block: Some(128),
        ..product(wide, E4M3, E4M3, F32)
    };
    let many: Vec<i32> = (1..=1024).map(|group| group / 200).collect();
    let mut cases = vec![
        ragged(gated(odd.clone(), Swiglu::new(Halves))),
        ragged(Grouped { y: Matrix { leading: 17, alignment: 2, ..odd.y }, ..odd }),
        ragged(Grouped { x: matrix(BF16, 80, ROWS).transposed(), ..bf16.clone() }),
        ragged(product([4, ROWS, 20, 24], F32, F32, F32)),
        ragged(product(sizes, I8, I8, I8)),
        ragged(Grouped { w_scale: stack(F32, 1, 1, 1), ..product(sizes, BF16, I8, E4M3) }),
        ragged(Grouped {
            w_scale: stack(F16, 4, 4, 40),
            w_offset: stack(F16, 4, 2, 40),
            ..product([4, ROWS, 40, 128], F16, I8, F32)
        }),
        ragged(Grouped { w_scale: stack(F32, 4, 3, 5), w_offset: stack(I8, 4, 3, 1), ..product(sizes, BF16, I8, F32) }),
        ragged(Grouped { x_offset: stack(I8, 1, 1, 1), w_offset: stack(I8, 1, 1, 40), ..product(sizes, I8, I8, F32) }),
        ragged(blocks.clone()),
        ragged(gated(blocks.clone(), Swiglu::new(Halves))),
        ragged(Grouped { x_scale: stack(F32, 1, 9, 2), ..blocks }).routed(Scatter::Store),
        ragged(Grouped { x_offset: stack(I8, 1, 1, 1), ..product(sizes, I8, I8, F32) }).routed(Scatter::Store),
        Case::of_lists(lists(Operator::Mxfp4, None, &[3, 2], [24, 0])),
        ragged(Grouped { bias: stack(BF16, 1, 1, 40), ..product([4, ROWS, 40, 0], BF16, BF16, BF16) }),
        packed(&int4(Zeros::None), wide, I8, &ENDS).map(|it| Grouped { x_scale: stack(F32, 1, ROWS, 1), ..it }),
        packed(&Format::nvfp4(), sizes, E4M3, &ENDS),
        packed(&Format::nf4(), [8, ROWS, 24, 64], F32, &ENDS).map(|it| gated(it, Swiglu::new(Separate))),
        Case::new(product([1024, 6, 16, 16], BF16, BF16, BF16), &many),
        Case::new(product([1, 5, 16, 16], BF16, BF16, BF16), &[5]),
        Case::new(product([0, 5, 16, 16], BF16, BF16, BF16), &[]),
        Case::new(product([2, 0, 16, 16], BF16, BF16, BF16), &[0, 0]).map(|problem| Grouped {
            y: matrix(BF16, 3, 16),
            scatter: Some(Scatter::Sum),
            ..problem
        }),
    ];
    let bad_ends = [[0; 4], [9, 3, -5, 20], [i32::MIN, i32::MAX, 4, 1000]];
    cases.extend(bad_ends.map(|ends| Case::new(bf16.clone(), &ends)));
    // Empty groups are skipped in batches of 32. These have rows at both ends of a batch, and in a last one that is short.
    let end = |group: i32| 8 * [0, 31, 32, 33, 69].partition_point(|&occupied| occupied <= group) as i32;
    let (few, experts): (Vec<i32>, _) = ((0..70).map(end).collect(), [70, 45, 24, 64]);
    let unordered: Vec<i32> = (0..70).map(|group| [group / 2, -group, group / 3][group as usize % 3]).collect();
    cases.push(packed(&Format::mxfp4(), experts, BF16, &few));
    cases.extend([few, unordered].map(|ends| Case::new(product(experts, BF16, BF16, BF16), &ends)));
    let sparse: Vec<u32> = (0..1024).map(|group| u32::from(group % 300 == 1)).collect();
    let sizes = [&[][..], &[0, 0], &[1], &sparse];
    cases.extend(sizes.map(|sizes| Case::of_lists(lists(Operator::Plain, None, sizes, [8, 16]))));
    cases.push(Case::of_lists(lists(Operator::Plain, Some(Separate), &[3, 2], [5, 7])));
    cases
}
