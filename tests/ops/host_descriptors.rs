//! Descriptors that are parameters, whose padding and rounding only the launch knows.

use warploom_passes::legalize::descriptor_params;

use super::*;

const TARGETS: [u32; 6] = [75, 80, 89, 90, 100, 120];

/// Copies a block of 8 rows of 32 to a dense tensor. It starts at column `%at`, which TMA needs to be aligned.
const COPY: &str = "
module attributes {warploom.tf32_descriptor_flag = true} {
tt.func public @k(%at: i32 HINT, %x: !tt.tensordesc<tensor<8x32xTYPE>>, %y: !tt.tensordesc<tensor<8x32xTYPE>>) {
  %0 = arith.constant 0 : i32
  %block = tt.descriptor_load %x[%0, %at] : !tt.tensordesc<tensor<8x32xTYPE>> -> tensor<8x32xTYPE>
  tt.descriptor_store %y[%0, %0], %block : !tt.tensordesc<tensor<8x32xTYPE>>, tensor<8x32xTYPE>
  tt.return
}
}";
const ALIGNED: &str = "{tt.divisibility = 16 : i32}";

/// `%c = %a @ %b`, in two steps of 32 along K.
const MATMUL: &str = "
module attributes {warploom.tf32_descriptor_flag = true} {
tt.func public @k(%depth: i32, %a: !tt.tensordesc<tensor<64x32xf32>>, %b: !tt.tensordesc<tensor<32x32xf32>>,
                  %c: !tt.tensordesc<tensor<64x32xf32>>) {
  %0 = arith.constant 0 : i32
  %step = arith.constant 32 : i32
  %zeros = arith.constant dense<0.0> : tensor<64x32xf32>
  %sums = scf.for %k = %0 to %depth step %step iter_args(%acc = %zeros) -> (tensor<64x32xf32>) : i32 {
    %left = tt.descriptor_load %a[%0, %k] : !tt.tensordesc<tensor<64x32xf32>> -> tensor<64x32xf32>
    %right = tt.descriptor_load %b[%k, %0] : !tt.tensordesc<tensor<32x32xf32>> -> tensor<32x32xf32>
    %next = tt.dot %left, %right, %acc, inputPrecision = tf32 : tensor<64x32xf32> * tensor<32x32xf32> -> tensor<64x32xf32>
    scf.yield %next : tensor<64x32xf32>
  }
  tt.descriptor_store %c[%0, %0], %sums : !tt.tensordesc<tensor<64x32xf32>>, tensor<64x32xf32>
  tt.return
}
}";

#[derive(Clone, Default)]
struct Matrix {
    bytes: Vec<u8>,
    shape: [u64; 2],
    pitch: u64,
    pads_with_nan: bool,
    rounds_to_tf32: bool,
}

impl Matrix {
    fn dense(element: &str, shape: [u64; 2], values: impl IntoIterator<Item = u64>) -> Self {
        let bytes = to_bytes(element, values.into_iter().take((shape[0] * shape[1]) as usize));
        Self { bytes, shape, pitch: shape[1], ..Self::default() }
    }
}

/// Runs in the simulator, or with no target in the interpreter, and gives the last matrix.
fn launch(text: &str, target: Option<u32>, number: i32, matrices: &[Matrix]) -> Result<Vec<u8>, String> {
    let scalars = |matrix: &Matrix| {
        let numbers = [matrix.shape[0], matrix.shape[1], matrix.pitch, 1].map(|number| number.to_le_bytes().to_vec());
        [numbers.to_vec(), vec![vec![matrix.pads_with_nan.into()], vec![matrix.rounds_to_tf32.into()]]].concat()
    };
    let (number, scalars): (_, Vec<_>) = (number.to_le_bytes(), matrices.iter().map(scalars).collect());
    let mut buffers: Vec<_> = matrices.iter().map(|matrix| matrix.bytes.clone()).collect();
    let mut args = vec![Argument::Scalar(&number)];
    for (buffer, scalars) in buffers.iter_mut().zip(&scalars) {
        args.push(Argument::Buffer(buffer));
        args.extend(scalars.iter().map(|bytes| Argument::Scalar(bytes)));
    }
    if let Some(target) = target {
        let Lowered { ptx, launch, .. } = compile(text, target);
        sim::run(&ptx, &launch, [1; 3], &mut args, &SimOptions::default()).map_err(|error| error.message)?;
    } else {
        let mut ir = parse(text, "k.ttir").unwrap();
        descriptor_params::run(&mut ir);
        interp::run(verify(&ir).unwrap(), [1; 3], &mut args).unwrap();
    }
    Ok(buffers.pop().unwrap())
}

fn compile(text: &str, target: u32) -> Lowered {
    let (mut ir, target) = (parse(text, "k.ttir").unwrap(), Target::from_capability(target).unwrap());
    pipeline::run(&mut ir, &pipeline::Options::new(target), &mut Vec::new()).unwrap();
    lower(verify(&ir).unwrap()).unwrap()
}

fn devices() -> impl Iterator<Item = Option<u32>> {
    TARGETS.into_iter().map(Some).chain([None])
}

fn words(element: &str, bytes: &[u8]) -> Vec<u64> {
    let word = |bytes: &[u8]| bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
    bytes.chunks(bytes_of(element)).map(word).collect()
}

#[test]
fn the_launch_chooses_the_padding() {
    // Each type with its infinity, above which all are NaN.
    for (element, infinity) in [("f16", 0x7c00), ("bf16", 0x7f80), ("f32", 0x7f80_0000), ("f64", 0x7ff << 52)] {
        for (device, hint) in devices().flat_map(|device| [(device, ALIGNED), (device, "")]) {
            let text = COPY.replace("TYPE", element).replace("HINT", hint);
            for pads_with_nan in [false, true] {
                let x = Matrix { shape: [5, 35], pads_with_nan, ..Matrix::dense(element, [5, 40], 1..) };
                let y = launch(&text, device, 16, &[x, Matrix::dense(element, [8, 32], 1..)]).unwrap();
                for (at, found) in (0..).zip(words(element, &y)) {
                    let (row, column) = (at / 32, 16 + at % 32);
                    let is_right = match (row < 5 && column < 35, pads_with_nan) {
                        (true, _) => found == 1 + 40 * row + column,
                        (false, true) => found > infinity && found & infinity == infinity,
                        (false, false) => found == 0,
                    };
                    assert!(is_right, "{element} on {device:?} {hint}: {found:#x} at {row}, {column}");
                }
            }
        }
    }
}

#[test]
fn bytes_are_padded_with_nan_or_the_launch_fails() {
    let text = COPY.replace("TYPE", "f8E4M3FN").replace("HINT", ALIGNED);
    let x = Matrix { pads_with_nan: true, ..Matrix::dense("i8", [7, 32], std::iter::repeat(1)) };
    let matrices = [x, Matrix::dense("i8", [8, 32], std::iter::repeat(0))];
    assert_eq!(launch(&text, Some(89), 0, &matrices).unwrap()[7 * 32..], [0x7f; 32]);
    assert!(launch(&text, Some(90), 0, &matrices).unwrap_err().contains("trap"));
}

#[test]
fn the_launch_chooses_to_round_to_tf32() {
    let cases: [(u64, u64); 9] = [
        (0x3f80_0fff, 0x3f80_0000),
        (0x3f80_1000, 0x3f80_0000), // a tie, down to the even one
        (0x3f80_1001, 0x3f80_2000),
        (0xbf80_3000, 0xbf80_4000), // a tie, up to the even one
        (0x3fff_f800, 0x4000_0000),
        (0x7f7f_ffff, 0x7f80_0000),
        (0x0000_1800, 0x0000_2000),
        (0xff80_0000, 0xff80_0000),
        (0x7f80_0001, 0x7f80_0001),
    ];
    let exact = Matrix::dense("f32", [8, 32], cases.iter().cycle().map(|case| case.0));
    let rounded = Matrix::dense("f32", [8, 32], cases.iter().cycle().map(|case| case.1));
    for (device, hint) in devices().flat_map(|device| [(device, ALIGNED), (device, "")]) {
        let text = COPY.replace("TYPE", "f32").replace("HINT", hint);
        for (rounds_to_tf32, wanted) in [(false, &exact), (true, &rounded)] {
            let matrices = [Matrix { rounds_to_tf32, ..exact.clone() }, Matrix::dense("f32", [8, 32], 0..)];
            assert_eq!(launch(&text, device, 0, &matrices).unwrap(), wanted.bytes, "{device:?} {hint}");
        }
    }
}

#[test]
fn a_pipelined_matmul_follows_the_flags() {
    // Tensor cores cut this down to 1, and the descriptor rounds it up to 1 + 2^-10.
    let (above_one, rounded_up) = (0x3f80_1800, 1.0 + 2f32.powi(-10));
    let a = Matrix::dense("f32", [60, 64], std::iter::repeat(above_one));
    let b = Matrix::dense("f32", [64, 32], std::iter::repeat(1f32.to_bits().into()));
    // Turing has no tf32.
    for device in devices().filter(|&device| device != Some(75)) {
        for (pads_with_nan, rounds_to_tf32) in [(false, false), (true, false), (false, true)] {
            let a = Matrix { pads_with_nan, rounds_to_tf32, ..a.clone() };
            let c = launch(MATMUL, device, 64, &[a, b.clone(), Matrix::dense("f32", [64, 32], 0..)]).unwrap();
            let sums: Vec<f32> = words("f32", &c).into_iter().map(|bits| f32::from_bits(bits as u32)).collect();
            let (inside, outside) = sums.split_at(60 * 32);
            let wanted = if rounds_to_tf32 { 64.0 * rounded_up } else { 64.0 };
            assert!(inside.iter().all(|&sum| sum == wanted), "{device:?}: {} for {wanted}", inside[0]);
            assert!(outside.iter().all(|&sum| if pads_with_nan { sum.is_nan() } else { sum == 0.0 }), "{device:?}");
        }
    }
    assert!(compile(MATMUL, 80).ptx.contains("cp.async.ca"));
    assert!(!compile(MATMUL, 90).ptx.contains("ld.global"));
}
