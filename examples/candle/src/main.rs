//! A quantized layer as a candle operation. It reads and writes candle's own memory, in candle's stream, with no copy.
//!
//!     cargo run --release --manifest-path examples/candle/Cargo.toml
//!
//! candle and Warploom both use cudarc, so the buffer inside a candle tensor is what Warploom's calls take.

use std::sync::Arc;

use candle_core::{CpuStorage, CudaStorage, CustomOp1, Device, Error, Layout, Result, Shape, Tensor, bail};
use half::bf16;
use warploom::cuda::{Code, DType, GpuWeights, Library, Linear, Matrix, ScaleType, WeightFormat, Weights, Zeros};

/// `x @ weights.T`, for bf16 `x` of `[..., K]`. All the layers of a model can share one `Library`.
struct QuantizedLinear {
    library: Arc<Library>,
    weights: GpuWeights,
}

impl CustomOp1 for QuantizedLinear {
    fn name(&self) -> &'static str {
        "quantized-linear"
    }

    fn cpu_fwd(&self, _: &CpuStorage, _: &Layout) -> Result<(CpuStorage, Shape)> {
        bail!("a quantized layer runs only on a GPU")
    }

    fn cuda_fwd(&self, storage: &CudaStorage, layout: &Layout) -> Result<(CudaStorage, Shape)> {
        let [_, n, k] = self.weights.ty().shape();
        let Some((_, outer)) = layout.dims().split_last().filter(|(columns, _)| **columns == k) else {
            bail!("x is {:?}, but the weights have {k} columns", layout.dims())
        };
        let Some((start, end)) = layout.contiguous_offsets() else { bail!("x must be contiguous") };
        let (m, device) = (outer.iter().product(), &storage.device);

        // A tensor may be a view that starts anywhere in its storage, and the kernel must know how that is aligned.
        let x = storage.as_cuda_slice::<bf16>()?.slice(start..end);
        let offset = start * size_of::<bf16>();
        let alignment = if offset.is_multiple_of(16) { 16 } else { size_of::<bf16>() };
        let x_matrix = Matrix::new(DType::BF16, m, k).alignment(alignment);
        let problem = Linear::new(x_matrix, self.weights.ty(), Matrix::new(DType::BF16, m, n));

        // SAFETY: the layer writes all of `y`.
        let mut y = unsafe { device.alloc::<bf16>(m * n) }?;
        self.library.linear(&device.cuda_stream(), &problem, &x, &self.weights, &mut y).map_err(Error::wrap)?;
        Ok((CudaStorage::wrap_cuda_slice(y, device.clone()), [outer, &[n]].concat().into()))
    }
}

fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    let device = Device::new_cuda(0)?;
    let stream = device.as_cuda_device()?.cuda_stream();
    let library = Arc::new(Library::new(stream.context())?);

    // A real model's layers would come from `warploom::cuda::Checkpoint`.
    let (n, k) = (256, 512);
    let floats = Tensor::randn(0f32, 1.0, n * k, &Device::Cpu)?.to_vec1::<f32>()?;
    let bytes: Vec<u8> = floats.iter().flat_map(|value| value.to_le_bytes()).collect();
    let format = WeightFormat::grouped(Code::Unsigned(4), 128, ScaleType::BF16, Zeros::Quantized);
    let weights = Weights::quantize(&format, &[n, k], DType::F32, &bytes)?;
    let layer = QuantizedLinear { library, weights: weights.upload(&stream)? };

    let x = Tensor::randn(0f32, 1.0, (3, 5, k), &Device::Cpu)?.to_dtype(candle_core::DType::BF16)?;
    let y = x.to_device(&device)?.narrow(0, 1, 2)?.apply_op1_no_bwd(&layer)?;

    // candle computes the same on the CPU, from the dequantized weights.
    let on_host = |tensor: &Tensor| tensor.to_device(&Device::Cpu)?.to_dtype(candle_core::DType::F32);
    let dequantized = Tensor::from_vec(weights.dequantize(), (n, k), &Device::Cpu)?;
    let wanted = on_host(&x.narrow(0, 1, 2)?)?.broadcast_matmul(&dequantized.t()?)?;
    let error = ((on_host(&y)? - &wanted)?.norm()? / wanted.norm()?)?.to_scalar::<f32>()?;
    println!("{y:?} has a relative error of {error:.1e}");
    assert!(error < 1e-2);
    Ok(())
}
