//! A linear layer on the GPU: tuned once, then captured in a CUDA graph.
//!
//!     cargo run --release --features cuda --example matmul
#![allow(unsafe_code)]

use warploom::cuda::cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use warploom::cuda::{self, Activation, DType, Library, Matmul, Matrix};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let context = cuda::open(0)?;
    // SAFETY: all buffers are used on one stream. cudarc's events, which order them between streams, cannot be captured.
    unsafe { context.disable_event_tracking() };
    let stream = context.new_stream()?;
    let library = Library::builder(&context).on_progress(|progress| eprintln!("{progress}")).build()?;

    let (m, n, k) = (32, 128, 64);
    let matrix = |rows, columns| Matrix::new(DType::F32, rows, columns);
    let layer = Matmul::new(matrix(m, k), matrix(n, k).transposed(), matrix(m, n));
    let layer = layer.bias(matrix(1, n)).activation(Activation::Relu);
    println!("chose {}", library.tune(&layer)?);

    let x = stream.clone_htod(&vec![1.0f32; m * k])?;
    let weights = stream.clone_htod(&vec![0.5f32; n * k])?;
    let bias = stream.clone_htod(&vec![10.0f32; n])?;
    let mut y = stream.alloc_zeros::<f32>(m * n)?;

    stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL)?;
    library.addmm(&stream, &layer, &x, &weights, &bias, &mut y)?;
    let graph = stream.end_capture(CUgraphInstantiate_flags(0))?.ok_or("nothing was captured")?;
    graph.launch()?;
    assert_eq!(stream.clone_dtoh(&y)?, vec![42.0; m * n]);
    Ok(())
}
