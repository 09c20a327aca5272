//! Launching compiled kernels.

use cudarc::driver::sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT;
use warploom::cuda::{Argument, LoadedKernel};
use warploom::{Options, Target};

use crate::turn;

/// From sm_90 on, its descriptor needs global scratch memory.
pub const SCALE: &str = "
tt.func public @scale(%x: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %factor: f32, %count: i32 {tt.divisibility = 16 : i32}) {
  %unit = arith.constant 1 : i64
  %block = arith.constant 128 : i32
  %id = tt.get_program_id x : i32
  %start = arith.muli %id, %block : i32
  %tensor = tt.make_tensor_descriptor %x, [%count], [%unit] : <f32>, <tensor<128xf32>>
  %values = tt.descriptor_load %tensor[%start] : !tt.tensordesc<tensor<128xf32>> -> tensor<128xf32>
  %factors = tt.splat %factor : f32 -> tensor<128xf32>
  %scaled = arith.mulf %values, %factors : tensor<128xf32>
  tt.descriptor_store %tensor[%start], %scaled : !tt.tensordesc<tensor<128xf32>>, tensor<128xf32>
  tt.return
}";

#[test]
fn a_kernel_runs_on_checked_arguments() {
    let Some(gpu) = turn("a_kernel_runs_on_checked_arguments") else { return };
    let (major, minor) = gpu.context.compute_capability().unwrap();
    let target = Target::for_capability((10 * major + minor) as u32).unwrap();
    let scale = LoadedKernel::new(&gpu.context, &warploom::compile(SCALE, &Options::new(target)).unwrap()).unwrap();
    let mut x = gpu.stream.clone_htod(&[2.0f32; 256]).unwrap();
    let launch = |arguments: &mut [Argument<'_>]| unsafe { scale.launch(&gpu.stream, [2, 1, 1], arguments) };
    launch(&mut [Argument::output(&mut x), 1.5f32.into(), 144.into()]).unwrap();
    let refuses =
        |arguments: &mut [Argument<'_>], text| assert!(launch(arguments).unwrap_err().to_string().contains(text));
    refuses(
        &mut [Argument::output(&mut x), 3.into(), 144.into()],
        "argument 1 is an integer, and the kernel takes f32",
    );
    refuses(&mut [Argument::output(&mut x), 1.5f64.into(), 144.into()], "argument 1 has 8 bytes, and the PTX takes 4");
    refuses(
        &mut [Argument::output(&mut x), 1.5f32.into(), 145.into()],
        "is 145, and the kernel was promised a multiple",
    );
    refuses(&mut [Argument::output(&mut x.slice_mut(1..)), 1.5f32.into(), 144.into()], "not aligned to 16 bytes");
    assert_eq!(gpu.stream.clone_dtoh(&x).unwrap(), [[3.0; 144].as_slice(), &[2.0; 112]].concat());
}

/// Each program adds 1 to 16 elements. The kernel does not read the grid's y, so each row of programs does so again.
const COUNT: &str = "
tt.func public @count(%x: !tt.ptr<i32> {tt.divisibility = 16 : i32}) {
  %block = arith.constant 16 : i32
  %ones = arith.constant dense<1> : tensor<16xi32>
  %id = tt.get_program_id x : i32
  %start = arith.muli %id, %block : i32
  %first = tt.addptr %x, %start : !tt.ptr<i32>, i32
  %firsts = tt.splat %first : !tt.ptr<i32> -> tensor<16x!tt.ptr<i32>>
  %range = tt.make_range {start = 0 : i32, end = 16 : i32} : tensor<16xi32>
  %at = tt.addptr %firsts, %range : tensor<16x!tt.ptr<i32>>, tensor<16xi32>
  %old = tt.atomic_rmw add, relaxed, gpu, %at, %ones : (tensor<16x!tt.ptr<i32>>, tensor<16xi32>) -> tensor<16xi32>
  tt.return
}";

#[test]
fn a_launch_plan_is_followed() {
    let Some(gpu) = turn("a_launch_plan_is_followed") else { return };
    let (major, minor) = gpu.context.compute_capability().unwrap();
    let options = Options::new(Target::for_capability((10 * major + minor) as u32).unwrap()).launch_plan(true);
    let [scale, count] = [SCALE, COUNT].map(|text| warploom::compile(text, &options).unwrap());
    assert!(scale.global_scratch_size() == 0 && count.ptx().contains("count__packed"));
    let [scale, count] = [scale, count].map(|kernel| LoadedKernel::new(&gpu.context, &kernel).unwrap());

    // The maps of one launch must not serve the next.
    for length in [144, 0, 256, 144] {
        let mut x = gpu.stream.clone_htod(&[2.0f32; 256]).unwrap();
        let arguments = &mut [Argument::output(&mut x), 1.5f32.into(), (length as i32).into()];
        unsafe { scale.launch(&gpu.stream, [2, 1, 1], arguments) }.unwrap();
        assert_eq!(gpu.stream.clone_dtoh(&x).unwrap(), [vec![3.0; length], vec![2.0; 256 - length]].concat());
    }
    let multiprocessors = gpu.context.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT).unwrap() as usize;
    for programs in [3, 256 * multiprocessors + 5] {
        let mut x = gpu.stream.alloc_zeros::<i32>(16 * (programs + 128)).unwrap();
        unsafe { count.launch(&gpu.stream, [programs as u32, 2, 1], &mut [Argument::output(&mut x)]) }.unwrap();
        assert!(gpu.stream.clone_dtoh(&x).unwrap() == [vec![2; 16 * programs], vec![0; 16 * 128]].concat());
    }
}
