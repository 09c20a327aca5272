//! Descriptors whose tensor maps the launcher makes, and stores whose rows have any length.

use super::*;

/// Copies a block of the second matrix of a stack to a dense tensor.
const COPY: &str = "
tt.func public @k(%x: !tt.ptr<i16> {tt.divisibility = 16 : i32}, %y: !tt.ptr<i16> {tt.divisibility = 16 : i32},
                  %rows: i32, %pitch: i32) {
  %0 = arith.constant 0 : i32
  %1 = arith.constant 1 : i32
  %2 = arith.constant 2 : i32
  %height = arith.constant 8 : i32
  %width = arith.constant 64 : i32
  %unit = arith.constant 1 : i64
  %dense = arith.constant 64 : i64
  %matrix = arith.constant 512 : i64
  %row = arith.extsi %pitch : i32 to i64
  %in = tt.make_tensor_descriptor %x, [%2, %rows, %width], [%matrix, %row, %unit] : <i16>, <tensor<1x8x64xsi16>>
  %out = tt.make_tensor_descriptor %y, [%height, %width], [%dense, %unit] : <i16>, <tensor<8x64xsi16>>
  %block = tt.descriptor_load %in[%1, %0, %0] : !tt.tensordesc<tensor<1x8x64xsi16>> -> tensor<1x8x64xi16>
  %flat = tt.reshape %block : tensor<1x8x64xi16> -> tensor<8x64xi16>
  tt.descriptor_store %out[%0, %0], %flat : !tt.tensordesc<tensor<8x64xsi16>>, tensor<8x64xi16>
  tt.return
}";

fn copy(rows: i32, pitch: i32) -> Result<Vec<u8>, SimError> {
    let mut ir = parse(COPY, "k.ttir").unwrap();
    let defaults = pipeline::Options::new(Target::from_capability(90).unwrap());
    let options = pipeline::Options { host_tensor_maps: true, dependent_launch: true, ..defaults };
    pipeline::run(&mut ir, &options, &mut Vec::new()).unwrap();
    let Lowered { ptx, launch, .. } = lower(verify(&ir).unwrap()).unwrap();
    assert_eq!((launch.tensor_maps.len(), launch.global_scratch_size), (2, 0));

    let (mut x, mut y) = (to_bytes("i16", 0..1024), vec![0xff; 1024]);
    let scalars = [rows, pitch].map(i32::to_le_bytes);
    let mut args = vec![Argument::Buffer(&mut x), Argument::Buffer(&mut y)];
    args.extend(scalars.iter().map(|bytes| Argument::Scalar(bytes)));
    assert_eq!(sim::run(&ptx, &launch, [1; 3], &mut args, &SimOptions::default())?.warnings, []);
    Ok(y)
}

#[test]
fn sizes_and_strides_come_from_the_arguments() {
    // A lone row may have any pitch.
    for (rows, pitch) in [(5, 72), (1, 3)] {
        let element = |at: u64| if at / 64 < rows { 512 + at / 64 * pitch + at % 64 } else { 0 };
        assert_eq!(copy(rows as i32, pitch as i32).unwrap(), to_bytes("i16", (0..512).map(element)));
    }
}

#[test]
fn a_pitch_that_tma_cannot_take_is_refused() {
    assert!(copy(5, 65).unwrap_err().message.contains("a stride in bytes of 130"));
}

/// Stores an 8x64 tile of a dense tensor at row 2 of the second matrix of a stack, whose rows have any length.
const STORE: &str = "
tt.func public @k(%x: !tt.ptr<i16> {tt.divisibility = 16 : i32}, %y: !tt.ptr<i16> {tt.divisibility = 16 : i32},
                  %columns: i32) {
  %0 = arith.constant 0 : i32
  %1 = arith.constant 1 : i32
  %2 = arith.constant 2 : i32
  %height = arith.constant 8 : i32
  %width = arith.constant 64 : i32
  %unit = arith.constant 1 : i64
  %dense = arith.constant 64 : i64
  %matrix = arith.constant 512 : i64
  %in = tt.make_tensor_descriptor %x, [%height, %width], [%dense, %unit] : <i16>, <tensor<8x64xsi16>>
  %out = tt.make_tensor_descriptor %y, [%2, %height, %columns], [%matrix, %dense, %unit] : <i16>, <tensor<1x8x64xsi16>>
  %tile = tt.descriptor_load %in[%0, %0] : !tt.tensordesc<tensor<8x64xsi16>> -> tensor<8x64xi16>
  tt.descriptor_store %out[%1, %2, %0], %tile : !tt.tensordesc<tensor<1x8x64xsi16>>, tensor<8x64xi16>
  tt.return
}";

#[test]
fn a_store_takes_tma_and_still_stops_at_the_end_of_any_row() {
    for target in [90, 100, 120] {
        let mut ir = parse(STORE, "k.ttir").unwrap();
        pipeline::run(&mut ir, &pipeline::Options::new(Target::from_capability(target).unwrap()), &mut Vec::new())
            .unwrap();
        let Lowered { ptx, launch, .. } = lower(verify(&ir).unwrap()).unwrap();
        assert!(ptx.contains("cp.async.bulk.tensor.3d.global"));
        for columns in [40, 43, 3] {
            let (mut x, mut y, size) = (to_bytes("i16", 0..512), vec![0xff; 2048], (columns as i32).to_le_bytes());
            let args = &mut [Argument::Buffer(&mut x), Argument::Buffer(&mut y), Argument::Scalar(&size)];
            assert_eq!(sim::run(&ptx, &launch, [1; 3], args, &SimOptions::default()).unwrap().warnings, []);
            let element = |at: u64| at.checked_sub(512 + 2 * 64).filter(|_| at % 64 < columns).unwrap_or(0xffff);
            assert_eq!(y, to_bytes("i16", (0..1024).map(element)), "{columns} columns on sm_{target}");
        }
    }
}

#[test]
fn a_vector_that_is_stored_as_one_row_stops_at_its_end() {
    let text = "tt.func public @k(%y: !tt.ptr<i32> {tt.divisibility = 16 : i32}, %columns: i32) {
      %0 = arith.constant 0 : i32
      %1 = arith.constant 1 : i32
      %unit = arith.constant 1 : i64
      %dense = arith.constant 64 : i64
      %vector = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
      %row = tt.reshape %vector : tensor<64xi32> -> tensor<1x64xi32>
      %out = tt.make_tensor_descriptor %y, [%1, %columns], [%dense, %unit] : <i32>, <tensor<1x64xsi32>>
      tt.descriptor_store %out[%0, %0], %row : !tt.tensordesc<tensor<1x64xsi32>>, tensor<1x64xi32>
      tt.return
    }";
    let mut ir = parse(text, "k.ttir").unwrap();
    pipeline::run(&mut ir, &pipeline::Options::new(Target::from_capability(90).unwrap()), &mut Vec::new()).unwrap();
    let Lowered { ptx, launch, .. } = lower(verify(&ir).unwrap()).unwrap();
    for columns in [40, 43] {
        let (mut y, size) = (vec![0xff; 256], (columns as i32).to_le_bytes());
        let args = &mut [Argument::Buffer(&mut y), Argument::Scalar(&size)];
        sim::run(&ptx, &launch, [1; 3], args, &SimOptions::default()).unwrap();
        assert_eq!(y, to_bytes("i32", (0..64).map(|at| if at < columns { at } else { 0xffff_ffff })));
    }
}

fn ptx_of(text: &str, target: u32, num_warps: u32) -> String {
    let (mut ir, defaults) =
        (parse(text, "k.ttir").unwrap(), pipeline::Options::new(Target::from_capability(target).unwrap()));
    pipeline::run(&mut ir, &pipeline::Options { num_warps, ..defaults }, &mut Vec::new()).unwrap();
    lower(verify(&ir).unwrap()).unwrap().ptx
}

#[test]
fn an_atomic_that_releases_waits_until_tma_has_written() {
    let waits_for_writes = |semantic: &str| {
        let atomic =
            format!("%old = tt.atomic_rmw add, {semantic}, gpu, %flag, %1 : (!tt.ptr<i32>, i32) -> i32\ntt.return");
        let text = STORE
            .replace("%columns: i32", "%columns: i32, %flag: !tt.ptr<i32> {warploom.noalias}")
            .replace("tt.return", &atomic);
        ptx_of(&text, 90, 4).contains("cp.async.bulk.wait_group 0")
    };
    assert!(waits_for_writes("release") && !waits_for_writes("relaxed"));
}

#[test]
fn a_tile_that_is_larger_than_shared_memory_is_stored_in_pieces() {
    let text = "tt.func public @k(%y: !tt.tensordesc<tensor<128x256xf32>>, %value: f32) {
      %0 = arith.constant 0 : i32
      %tile = tt.splat %value : f32 -> tensor<128x256xf32>
      tt.descriptor_store %y[%0, %0], %tile : !tt.tensordesc<tensor<128x256xf32>>, tensor<128x256xf32>
      tt.return
    }";
    assert_eq!(ptx_of(text, 120, 8).matches("st.global").count(), 2, "a stand-in for each half");
}
