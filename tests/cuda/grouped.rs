use warploom::cuda::cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use warploom::cuda::lists::{self, Tensor};
use warploom::cuda::{DType, ErrorKind, GroupedMatmul, Matrix, Swiglu};

use crate::turn;

fn floats(rows: usize, columns: usize) -> Matrix {
    Matrix::new(DType::F32, rows, columns)
}

#[test]
fn each_operator_infers_its_result_with_no_gpu() {
    use DType::*;
    let meta = |dtype, rows, columns| Tensor::meta(Matrix::new(dtype, rows, columns));
    let x = |dtype| [meta(dtype, 3, 64), meta(dtype, 4, 64)];
    let (scales, blocks) = ([meta(F32, 1, 1); 4], [meta(U8, 2, 8); 4]);
    let [wide, bytes, nibbles, fp8] = [(F16, 64), (I8, 64), (U8, 32), (E4M3, 64)].map(|(t, k)| [meta(t, k, 8); 4]);
    let (two, separate, halves) = (&scales[..2], Swiglu::SEPARATE, Swiglu::HALVES);
    for (call, dtype, columns) in [
        (lists::grouped_matmul(&x(F16), &wide[..2], &[None, Some(meta(F32, 1, 8))]), F16, 8),
        (lists::grouped_matmul_quant(&x(I8), &bytes[..2], two, &[], two, &[], &[], None), I8, 8),
        (lists::grouped_matmul_quant_int4(&x(I8), &nibbles[..2], two, &[], two, &[], &[], Some(F16)), F16, 8),
        (lists::grouped_matmul_fp8(&x(E4M3), &fp8[..2], two, two, &[], None), E4M3, 8),
        (lists::grouped_matmul_mxfp4(&x(BF16), &nibbles[..2], &blocks[..2], &[], &[], None), BF16, 8),
        (lists::grouped_matmul_swiglu(&x(F16), &wide, &[], separate), F16, 8),
        (lists::grouped_matmul_quant_swiglu(&x(I8), &bytes, &scales, &[], two, &[], &[], Some(F32), separate), F32, 8),
        (lists::grouped_matmul_quant_int4_swiglu(&x(I8), &nibbles[..2], two, &[], two, &[], &[], None, halves), I8, 4),
        (lists::grouped_matmul_fp8_swiglu(&x(E4M3), &fp8, &scales, two, &[], Some(BF16), separate), BF16, 8),
        (lists::grouped_matmul_mxfp4_swiglu(&x(BF16), &nibbles, &blocks, two, &[], None, separate), BF16, 8),
    ] {
        let y = call.unwrap().y();
        assert_eq!((y.dtype(), y.rows(), y.columns()), (dtype, 7, columns));
    }
    assert_eq!(lists::grouped_matmul_swiglu(&[], &[], &[], separate).unwrap().y(), floats(0, 0));
    assert_eq!(lists::grouped_matmul(&x(F16), &wide, &[]).unwrap_err().kind(), ErrorKind::Shape);
}

#[test]
fn an_ambiguous_block_of_scales_can_be_stated() {
    let (x, w, scale) = (floats(3, 192), Matrix::new(DType::I8, 192, 8), floats(2, 8));
    let stack = GroupedMatmul::new(x, w, floats(3, 8)).w_scale(scale).x_scale(floats(3, 2));
    let check = |problem: GroupedMatmul| problem.check(None, None, None).map_err(|error| error.to_string());
    assert!(check(stack.clone()).unwrap_err().contains("`w_block`"));
    assert!(check(stack.clone().w_block(96, 1)).unwrap_err().contains("`x_block`"));
    assert_eq!(check(stack.w_block(96, 1).x_block(128)), Ok(()));

    let ([x, w], scale) = ([x, w].map(|matrix| [Tensor::meta(matrix); 2]), Tensor::meta(scale));
    let call = |scales: [Tensor<'static>; 2]| {
        let call = lists::grouped_matmul_quant(&x, &w, &scales, &[], &[], &[], &[], None);
        call.map(|call| call.y()).map_err(|error| error.to_string())
    };
    assert!(call([scale; 2]).unwrap_err().contains("ambiguous"));
    assert!(call([scale.in_blocks(96, 1), scale.in_blocks(128, 1)]).unwrap_err().contains("[96, 1] and of [128, 1]"));
    assert_eq!(call([scale.in_blocks(96, 1), scale]), Ok(floats(6, 8)));
}

#[test]
fn lists_run_from_their_own_buffers() {
    let Some(turn) = turn("lists_run_from_their_own_buffers") else { return };
    let (library, stream) = (turn.builder().build().unwrap(), &turn.stream);
    let contents: [&[f32]; 5] = [&[5.0, 6.0], &[1.0, 2.0, 3.0, 4.0], &[1.0, 10.0], &[100.0, 1.0], &[0.5]];
    let [last, first, w0, w2, bias] = contents.map(|values| stream.clone_htod(values).unwrap());
    let x = [Tensor::new(floats(2, 2), &first), Tensor::meta(floats(0, 2)), Tensor::new(floats(1, 2), &last)];
    let mut w = [&w0, &w0, &w2].map(|buffer| Tensor::new(floats(2, 1), buffer));
    let (bias, mut y) = ([None, None, Some(Tensor::new(floats(1, 1), &bias))], stream.alloc_zeros::<f32>(3).unwrap());
    library.run_lists(stream, &lists::grouped_matmul(&x, &w, &bias).unwrap(), &mut y).unwrap();
    assert_eq!(stream.clone_dtoh(&y).unwrap(), [21.0, 43.0, 506.5]);
    library.run_lists(stream, &lists::grouped_matmul(&[], &[], &[]).unwrap(), &mut y).unwrap();

    w[2] = Tensor::meta(floats(2, 1));
    assert!(library.tune_lists(&lists::grouped_matmul(&x, &w, &bias).unwrap()).unwrap().is_tuned());
    let error = library.run_lists(stream, &lists::grouped_matmul(&x, &w, &bias).unwrap(), &mut y).unwrap_err();
    assert_eq!((error.kind(), error.to_string()), (ErrorKind::Argument, "`w[2]` has no memory".into()));
}

#[test]
fn a_graph_follows_the_ends_as_they_change() {
    let problem = GroupedMatmul::new(floats(3, 1), floats(1, 1).batched(2), floats(3, 1));
    assert_eq!(problem.check(Some(&[2, 1]), None, None).unwrap_err().kind(), ErrorKind::Data);
    let Some(turn) = turn("a_graph_follows_the_ends_as_they_change") else { return };
    // SAFETY: all buffers are used on one stream.
    unsafe { turn.context.disable_event_tracking() };
    let (library, stream) = (turn.builder().build().unwrap(), turn.context.new_stream().unwrap());
    let (x, w) = (stream.clone_htod(&[1f32, 2.0, 3.0]).unwrap(), stream.clone_htod(&[10f32, 100.0]).unwrap());
    let (mut ends, mut y) = (stream.alloc_zeros::<i32>(2).unwrap(), stream.alloc_zeros::<f32>(3).unwrap());

    stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL).unwrap();
    library.run(&stream, &problem, &[&x, &w, &ends], &mut [&mut y]).unwrap();
    let on_lists = library.run_lists(&stream, &lists::grouped_matmul(&[], &[], &[]).unwrap(), &mut y);
    let graph = stream.end_capture(CUgraphInstantiate_flags(0)).unwrap().unwrap();
    assert_eq!(on_lists.unwrap_err().kind(), ErrorKind::Unsupported);
    for (values, wanted) in [([1, 3], [10.0, 200.0, 300.0]), ([2, 2], [10.0, 20.0, 0.0])] {
        stream.memcpy_htod(&values, &mut ends).unwrap();
        graph.launch().unwrap();
        assert_eq!(stream.clone_dtoh(&y).unwrap(), wanted);
    }
}
