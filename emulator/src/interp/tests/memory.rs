use super::{assert_fails, check};

/// Defines `%p`, four pointers into `%ints`.
fn pointers(offsets: &str, rest: &str) -> String {
    format!(
        "let %offsets = {offsets} : tensor<4xi64>
        let %mask = [true, false, true, false] : tensor<4xi1>
        %base = tt.splat %ints : !tt.ptr<i32> -> tensor<4x!tt.ptr<i32>>
        %p = tt.addptr %base, %offsets : tensor<4x!tt.ptr<i32>>, tensor<4xi64>
        {rest}"
    )
}

#[test]
fn masked_off_lanes_touch_no_memory() {
    let ints = check(&pointers(
        "[3, -1, 1, 4294967296]",
        "let %other = [-1, -2, -3, -4] : tensor<4xi32>
        expect tt.load %p, %mask : tensor<4x!tt.ptr<i32>> => [3, 0, 1, 0] : tensor<4xi32>
        expect tt.load %p, %mask, %other : tensor<4x!tt.ptr<i32>> => [3, -2, 1, -4] : tensor<4xi32>
        tt.store %p, %other, %mask : tensor<4x!tt.ptr<i32>>",
    ));
    assert_eq!(ints[..5], [0, -3, 2, -1, 4]);
}

#[test]
fn stray_accesses_are_errors() {
    let load = "%r = tt.load %p : tensor<4x!tt.ptr<i32>>";
    let beyond = "at [2] is out of bounds: byte 128 of argument 0, which has 128 bytes";
    assert_fails(&pointers("[0, 31, 32, 0]", load), "tt.load", beyond);
    assert_fails(&pointers("[-1, 0, 0, 0]", load), "tt.load", "byte -4 of argument 0");
    assert_fails(&pointers("[4294967296, 0, 0, 0]", load), "tt.load", "byte 17179869184 of argument 0");
    let null = "let %zero = 0 : i64\n%p = tt.int_to_ptr %zero : i64 -> !tt.ptr<i32>\ntt.store %p, %c1 : !tt.ptr<i32>";
    assert_fails(null, "tt.store", "no buffer lies at address 0x0");
    let odd = "%bytes = tt.bitcast %ints : !tt.ptr<i32> -> !tt.ptr<i8>
        %moved = tt.addptr %bytes, %c2 : !tt.ptr<i8>, i32
        %p = tt.bitcast %moved : !tt.ptr<i8> -> !tt.ptr<i32>
        %r = tt.load %p : !tt.ptr<i32>";
    assert_fails(odd, "tt.load", "is misaligned: 4 bytes at byte 2 of argument 0");
}

#[test]
fn atomics_apply_in_the_order_of_their_elements() {
    for (kind, old, new) in [
        ("add", "[6, 0, 3, 0]", 8),
        ("and", "[6, 0, 4, 0]", 4),
        ("or", "[6, 0, -1, 0]", -1),
        ("xor", "[6, 0, -5, 0]", -2),
        ("max", "[6, 0, 6, 0]", 6),
        ("min", "[6, 0, -3, 0]", -3),
        ("umax", "[6, 0, -3, 0]", -3),
        ("umin", "[6, 0, 6, 0]", 5),
        ("exch", "[6, 0, -3, 0]", 5),
    ] {
        let types = "(tensor<4x!tt.ptr<i32>>, tensor<4xi32>, tensor<4xi1>) -> tensor<4xi32>";
        let update = format!(
            "let %v = [-3, 100, 5, 100] : tensor<4xi32>
            expect tt.atomic_rmw {kind}, acq_rel, gpu, %p, %v, %mask : {types} => {old} : tensor<4xi32>"
        );
        assert_eq!(check(&pointers("6", &update))[6], new, "{kind}");
    }
    check(
        "let %half = 0.5 : f32
        %old = tt.atomic_rmw fadd, relaxed, gpu, %floats, %half : (!tt.ptr<f32>, f32) -> f32
        expect tt.load %floats : !tt.ptr<f32> => 0.5 : f32
        expect tt.atomic_cas acq_rel, gpu, %ints, %c1, %c2 : (!tt.ptr<i32>, i32, i32) -> i32 => 0 : i32
        expect tt.atomic_cas acq_rel, gpu, %ints, %c0, %c4 : (!tt.ptr<i32>, i32, i32) -> i32 => 0 : i32
        expect tt.load %ints : !tt.ptr<i32> => 4 : i32",
    );
}

/// The tensor is 3 by 3, in rows of 4.
const SIZES: &str = "let %c3 = 3 : i32\nlet %minus = -1 : i32\nlet %l1 = 1 : i64\nlet %l3 = 3 : i64\nlet %l4 = 4 : i64";

#[test]
fn a_block_pointer_checks_the_dimensions_it_is_told_to() {
    let pointer = "!tt.ptr<tensor<2x2xf32>>";
    check(&format!(
        "{SIZES}
        %origin = tt.make_tensor_ptr %floats, [%l3, %l3], [%l4, %l1], [%c0, %c1] {{order = array<i32: 1, 0>}} : <tensor<2x2xf32>>
        %p = tt.advance %origin, [%c2, %c1] : <tensor<2x2xf32>>
        expect tt.load %p {{boundaryCheck = array<i32: 0>}} : {pointer} => [[10.0, 11.0], [0.0, 0.0]] : tensor<2x2xf32>
        %padded = tt.load %p {{boundaryCheck = array<i32: 1>, padding = 2 : i32}} : {pointer}
        expect %padded = [[10.0, 0x7FFFFFFF], [14.0, 0x7FFFFFFF]] : tensor<2x2xf32>
        let %ones = 1.0 : tensor<2x2xf32>
        tt.store %p, %ones {{boundaryCheck = array<i32: 0, 1>}} : {pointer}
        expect tt.load %p : {pointer} => [[1.0, 11.0], [14.0, 15.0]] : tensor<2x2xf32>"
    ));
}

fn descriptor(block: &str, stride: &str, rest: &str) -> String {
    let made = format!("%d = tt.make_tensor_descriptor %ints, [%c3, %c3], [{stride}, %l1] : <i32>, <tensor<{block}>>");
    format!("{SIZES}\n{made}\n{}", rest.replace("DESC", &format!("!tt.tensordesc<tensor<{block}>>")))
}

#[test]
fn a_descriptor_checks_every_bound() {
    let ints = check(&descriptor(
        "2x4xsi32",
        "%l4",
        "%top = tt.descriptor_load %d[%minus, %c0] : DESC -> tensor<2x4xi32>
        expect %top = [[0, 0, 0, 0], [0, 1, 2, 0]] : tensor<2x4xi32>
        let %v = [[-1, 50, -3, -4], [-5, -6, -7, -8]] : tensor<2x4xi32>
        tt.descriptor_store %d[%c2, %c0], %v : DESC, tensor<2x4xi32>
        tt.descriptor_reduce max, %d[%c0, %c0], %v : DESC, tensor<2x4xi32>",
    ));
    assert_eq!(ints[..13], [0, 50, 2, 3, 4, 5, 6, 7, -1, 50, -3, 11, 12]);
    let unsigned = "let %v = -1 : tensor<1x4xi32>\ntt.descriptor_reduce max, %d[%c0, %c0], %v : DESC, tensor<1x4xi32>";
    assert_eq!(check(&descriptor("1x4xui32", "%l4", unsigned))[..4], [-1, -1, -1, 3]);
    assert_fails(&descriptor("2x4xsi32", "%l3", ""), "make_tensor_descriptor", "multiples of 16 bytes");
}

#[test]
fn descriptors_gather_and_scatter_rows() {
    let ints = check(&descriptor(
        "1x8xsi32",
        "%l4",
        "let %from = [2, 9, 9, 9, 9, 9, 9, -1] : tensor<8xi32>
        let %to = [0, 1, 3, 3, 3, 3, 3, 3] : tensor<8xi32>
        %rows = tt.descriptor_gather %d[%from, %c0] : (DESC, tensor<8xi32>, i32) -> tensor<8x8xi32>
        tt.descriptor_scatter %d[%to, %c0], %rows : DESC, tensor<8xi32>, i32, tensor<8x8xi32>",
    ));
    assert_eq!(ints[..13], [8, 9, 10, 3, 0, 0, 0, 7, 8, 9, 10, 11, 12]);
}
