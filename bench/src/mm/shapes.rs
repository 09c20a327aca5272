//! The products that are timed.

use crate::matmul::Shape;

pub const DENSE: [Shape; 8] = [
    Shape::new(8192, 8192, 8192),
    Shape::new(4096, 4096, 4096),
    Shape::new(2048, 28672, 4096),
    Shape::new(2048, 4096, 14336),
    Shape::new(1024, 1024, 1024),
    Shape::new(3000, 5008, 2064),
    Shape::new(128, 8192, 8192),
    Shape::new(16, 8192, 8192),
];

pub const F32: [Shape; 2] = [Shape::new(4096, 3072, 3072), Shape::new(1024, 12288, 3072)];

/// Layers of well-known models, from decoding one token to a long prompt.
pub const MODELS: [Shape; 20] = [
    // Llama 3 8B: QKV, the attention's output, gate and up, down, and the vocabulary.
    Shape::new(1, 6144, 4096),
    Shape::new(512, 4096, 4096),
    Shape::new(32, 28672, 4096),
    Shape::new(256, 4096, 14336),
    Shape::new(64, 128256, 4096),
    // Llama 3 70B on eight GPUs: QKV, gate and up, and down.
    Shape::new(4096, 1280, 8192),
    Shape::new(8, 7168, 8192),
    Shape::new(1000, 8192, 3584),
    // Qwen2.5 7B: QKV, gate and up, and down.
    Shape::new(1536, 4608, 3584),
    Shape::new(192, 37888, 3584),
    Shape::new(48, 3584, 18944),
    // DeepSeek-V3: the latent projections, the queries, and the router.
    Shape::new(128, 2112, 7168),
    Shape::new(4096, 24576, 1536),
    Shape::new(2048, 256, 7168),
    // BERT base on 32 texts of 128 tokens: both halves of the MLP.
    Shape::new(4096, 3072, 768),
    Shape::new(4096, 768, 3072),
    // GPT-2: the vocabulary, padded to a multiple of 64.
    Shape::new(1024, 50304, 768),
    // ViT-L/14 on eight images: QKV.
    Shape::new(2056, 3072, 1024),
    // Whisper large: the encoder's MLP.
    Shape::new(1500, 5120, 1280),
    // FLUX.1: the output of a single-stream block.
    Shape::new(4608, 3072, 15360),
];

const LAYERS: &str = include_str!("../../layers.txt");
const MAX_ROWS: usize = 8192;
/// A product with more multiplications takes over a millisecond, and tells no more than a smaller one.
const MAX_PRODUCTS: usize = 400_000_000_000;

/// Layers of real models with any number of rows. Half of those are uniform, and half uniform in their logarithm.
pub fn draw(count: usize, seed: u64) -> Vec<Shape> {
    let sizes = |line: &str| line.split_once(' ').and_then(|(n, k)| n.parse().ok().zip(k.parse().ok()));
    let layers: Vec<(usize, usize)> = LAYERS.lines().filter_map(sizes).collect();
    let mut rng = fastrand::Rng::with_seed(seed);
    let next = || {
        let (n, k) = layers[rng.usize(..layers.len())];
        let m = if rng.bool() { rng.usize(1..=MAX_ROWS) } else { (MAX_ROWS as f64).powf(rng.f64()) as usize };
        Shape::new(m, n, k)
    };
    std::iter::repeat_with(next).filter(|shape| shape.m * shape.n * shape.k <= MAX_PRODUCTS).take(count).collect()
}
