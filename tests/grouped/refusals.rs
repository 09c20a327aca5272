//! Problems and contents that are refused, and what the message says.

use warploom_kernels::DType::*;
use warploom_kernels::grouped::{Gating, Grouped, Lists, Operator, Scatter, Swiglu};
use warploom_kernels::weights::Format;
use warploom_kernels::{Error, Operation};

use crate::cases::{ENDS, gated, lists, matrix, packed, product};

fn assert_says<T>(outcome: Result<T, Error>, phrase: &str) {
    let message = outcome.err().map(|error| error.to_string()).unwrap_or_default();
    assert!(message.contains(phrase), "{message:?} lacks {phrase:?}");
}

#[test]
fn a_problem_that_does_not_fit_together_is_refused() {
    let plain = || product([3, 10, 25, 128], BF16, BF16, BF16);
    let low_bit = packed(&Format::mxfp4(), [4, 27, 48, 64], BF16, &ENDS).problem;
    for (problem, phrase) in [
        (Grouped { x: matrix(BF16, 10, 64), ..plain() }, "a column for each row of `w`"),
        (Grouped { x: matrix(F16, 10, 128), ..plain() }, "must have the type of `x`"),
        (Grouped { y: matrix(BF16, 11, 25), ..plain() }, "10 rows and 25 columns"),
        (Grouped { y: matrix(BF16, 25, 10).transposed(), ..plain() }, "row-major"),
        (gated(plain(), Swiglu::new(Gating::Halves)), "25 columns"),
        (gated(plain(), Swiglu::new(Gating::Separate)), "3 matrices"),
        (Grouped { w_scale: Some(matrix(F32, 3, 25)), ..plain() }, "`w_scale` is [3, 25]"),
        (Grouped { w_scale: Some(matrix(F32, 8, 25)), ..plain() }, "a multiple of 32"),
        (Grouped { w_scale: Some(matrix(F32, 2, 1)), w_block: Some([32, 1]), ..plain() }, "the stated size of 32"),
        (Grouped { w_scale: Some(matrix(F32, 2, 1)), w_block: Some([80, 1]), ..plain() }, "a multiple of 32"),
        (Grouped { x_block: Some(0), ..plain() }, "a size of 0"),
        (product([3, 10, 25, 128], U8, I8, U8), "`x` cannot be u8"),
        (Grouped { x_scale: Some(matrix(F32, 5, 1)), ..plain() }, "`x_scale` is [5, 1]"),
        (Grouped { x_scale: Some(matrix(I32, 1, 1)), ..plain() }, "float type"),
        (Grouped { bias: Some(matrix(F32, 1, 25).batched(2)), ..plain() }, "each of the 3"),
        (Grouped { y: matrix(I8, 10, 25), scatter: Some(Scatter::Sum), ..plain() }, "cannot be added up"),
        (gated(low_bit.clone(), Swiglu::new(Gating::Halves)), "separate SwiGLU"),
        (gated(low_bit, Swiglu::new(Gating::Interleaved).clamped(f32::NAN)), "limit"),
    ] {
        assert_says(problem.validate(), phrase);
    }
}

#[test]
fn a_block_size_is_taken_from_the_shape_only_where_that_settles_it() {
    let scaled = |[k, n]: [u32; 2], dtype, [down, across]: [u32; 2]| Grouped {
        w_scale: Some(matrix(dtype, down, across)),
        ..product([1, 4, n, k], BF16, I8, BF16)
    };
    // Exact tilings, DeepSeek's and gpt-oss's short last blocks, and MX.
    for problem in [
        scaled([4096, 1536], F32, [32, 12]),
        scaled([7168, 576], F32, [56, 5]),
        scaled([2880, 2880], F32, [23, 23]),
        scaled([48, 8], U8, [2, 8]),
    ] {
        assert_eq!(problem.validate(), Ok(()));
    }
    let halves = |problem| gated(problem, Swiglu::new(Gating::Halves));
    for (problem, phrase) in [
        (scaled([192, 16], F32, [2, 16]), "2 blocks over K = 192, and their size is ambiguous"),
        (scaled([280, 16], F32, [3, 16]), "96 or 112 or 128; give the size of a block as `w_block`"),
        (scaled([64, 1536], F32, [1, 2]), "2 blocks over N = 1536"),
        (halves(scaled([256, 1536], F32, [2, 2])), "2 blocks over N = 1536"),
        (halves(scaled([64, 2002], F32, [1, 16])), "across the halves of 1001"),
        (Grouped { x_offset: Some(matrix(I8, 4, 2)), ..scaled([192, 16], F32, [1, 1]) }, "`x_block`"),
    ] {
        assert_says(problem.validate(), phrase);
    }
}

#[test]
fn bad_ends_and_indices_are_found_where_the_host_has_them() {
    let problem = Grouped { gathers: true, scatter: Some(Scatter::Store), ..product([3, 3, 8, 8], F16, F16, F16) };
    for (name, values, phrase) in [
        ("ends", &[1, 2][..], "has 2 entries"),
        ("ends", &[2, 1, 3], "`ends[1]` is 1"),
        ("ends", &[-1, 1, 3], "`ends[0]` is -1"),
        ("ends", &[0, 0, 4], "`ends[2]` is 4"),
        ("gather", &[0, 3, 0], "`gather[1]` is 3"),
        ("scatter", &[0, -2, 1], "`scatter[1]` is -2"),
        ("scatter", &[1, 0, 1], "earlier"),
    ] {
        assert_says(problem.check_contents(name, values), phrase);
    }
    assert_eq!(problem.check_contents("scatter", &[-1, 2, -1]), Ok(()));
}

#[test]
fn a_list_names_the_tensor_at_fault() {
    let with = |list: usize, index: usize, matrix| {
        let mut lists = lists(Operator::Int8, None, &[2, 3], [8, 64]);
        lists.lists[list][index] = Some(matrix);
        lists.problem()
    };
    assert_says(with(0, 1, matrix(I8, 3, 32)), "`x[1]` is [3, 32]");
    assert_says(with(1, 1, matrix(I8, 64, 16)), "`w[1]` is [64, 16]");
    assert_says(with(1, 1, matrix(E4M3, 64, 8)), "`w[1]` is e4m3");
    assert_says(with(1, 1, matrix(I8, 8, 64).transposed()), "one order");
    assert_says(with(5, 1, matrix(F32, 2, 1)), "`x_scale[1]` is [2, 1]");
    let plain = lists(Operator::Plain, None, &[2, 3], [8, 64]);
    assert_says(Lists { swiglu: Some(Swiglu::new(Gating::Separate)), ..plain.clone() }.problem(), "needs 4");
    assert_says(Lists { operator: Operator::Fp8, ..plain.clone() }.problem(), "takes e4m3");
    assert_says(
        plain.locate((plain.problem().unwrap().y, 1 << 20), |_, _, _| Ok((0, 256)), |error| error),
        "`x[1]` needs 384 bytes",
    );
}
