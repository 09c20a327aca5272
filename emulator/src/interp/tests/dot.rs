use super::check;

#[test]
fn every_operand_type_multiplies() {
    let types =
        [("f8E4M3FN", "f32"), ("f8E5M2", "f16"), ("f16", "f16"), ("bf16", "f32"), ("f32", "f32"), ("f64", "f64")];
    for (operand, result) in types {
        check(&format!(
            "let %a = [[1.0, 2.0, 3.0, 4.0], [-1.0, 0.5, 0.0, 6.0]] : tensor<2x4x{operand}>
            let %b = [[1.0, 0.0], [2.0, 1.0], [-3.0, 1.0], [0.25, 1.0]] : tensor<4x2x{operand}>
            let %c = [[10.0, 20.0], [30.0, 40.0]] : tensor<2x2x{result}>
            %r = tt.dot %a, %b, %c : tensor<2x4x{operand}> * tensor<4x2x{operand}> -> tensor<2x2x{result}>
            expect %r = [[7.0, 29.0], [31.5, 46.5]] : tensor<2x2x{result}>"
        ));
    }
}

#[test]
fn a_batch_of_integers_is_signed_and_wraps() {
    check(
        "let %a = [[[-128, 2]], [[3, 4]]] : tensor<2x1x2xi8>
        let %b = [[[-128], [-1]], [[1], [1]]] : tensor<2x2x1xi8>
        let %c = [[[0]], [[2147483647]]] : tensor<2x1x1xi32>
        %r = tt.dot %a, %b, %c : tensor<2x1x2xi8> * tensor<2x2x1xi8> -> tensor<2x1x1xi32>
        expect %r = [[[16382]], [[-2147483642]]] : tensor<2x1x1xi32>",
    );
}

#[test]
fn tf32_drops_the_low_bits_without_rounding() {
    for (precision, expected) in [("tf32", "0x3F802000"), ("tf32x3", "0x3F803FFF"), ("ieee", "0x3F803FFF")] {
        let ty = "tensor<1x1xf32>";
        check(&format!(
            "let %a = 0x3F803FFF : {ty}\nlet %b = 1.0 : {ty}\nlet %c = 0.0 : {ty}
            expect tt.dot %a, %b, %c, inputPrecision = {precision} : {ty} * {ty} -> {ty} => {expected} : {ty}"
        ));
    }
}

/// A row of 64 elements that all stand for 1.5, in each format.
const FORMATS: [(&str, &str, &str, u32); 5] = [
    ("e2m1", "51", "i8", 32),
    ("e4m3", "1.5", "f8E4M3FN", 64),
    ("e5m2", "62", "i8", 64),
    ("bf16", "1.5", "bf16", 64),
    ("fp16", "1.5", "f16", 64),
];

/// Each result is 32 * 1.5 * 1.5 = 72 times the sum, over two blocks, of the products of the scales.
#[test]
fn every_pair_of_formats_is_scaled_by_blocks() {
    for ((lhs, a, a_element, a_k), (rhs, b, b_element, b_k)) in FORMATS.iter().flat_map(|&a| FORMATS.map(|b| (a, b))) {
        let (a_type, b_type) = (format!("tensor<2x{a_k}x{a_element}>"), format!("tensor<{b_k}x2x{b_element}>"));
        check(&format!(
            "let %a = {a} : {a_type}
            let %b = {b} : {b_type}
            let %c = 0.0 : tensor<2x2xf32>
            let %sa = [[127, 126], [0, 0]] : tensor<2x2xi8>
            let %sb = [[-2, -3], [127, -1]] : tensor<2x2xi8>
            let %one = [[127, 125], [126, 127]] : tensor<2x2xi8>
            %r = tt.dot_scaled %a scale %sa, %b scale %sb, %c lhs = {lhs} rhs = {rhs} {{fastMath = false}} \
                : {a_type}, tensor<2x2xi8> * {b_type}, tensor<2x2xi8> -> tensor<2x2xf32>
            expect %r = [[0x7F800000, 0x7FFFFFFF], [108.0, 0x7FFFFFFF]] : tensor<2x2xf32>
            %s = tt.dot_scaled %a, %b scale %one, %c lhs = {lhs} rhs = {rhs} {{fastMath = false}} \
                : {a_type} * {b_type}, tensor<2x2xi8> -> tensor<2x2xf32>
            expect %s = [[90.0, 108.0], [90.0, 108.0]] : tensor<2x2xf32>"
        ));
    }
}

/// The byte 0x42 holds 1.0 and then 2.0, and 0x1E holds -4.0 and then 0.5.
#[test]
fn fp4_is_packed_low_nibble_first_along_either_dimension() {
    for (a_k_pack, b_k_pack, expected) in [
        (true, true, "-48.0"),
        (false, true, "[[-56.0, -56.0], [-112.0, -112.0]]"),
        (true, false, "[[-192.0, 24.0], [-192.0, 24.0]]"),
        (false, false, "[[-128.0, 16.0], [-256.0, 32.0]]"),
    ] {
        let a_type = if a_k_pack { "tensor<2x16xi8>" } else { "tensor<1x32xi8>" };
        let b_type = if b_k_pack { "tensor<16x2xi8>" } else { "tensor<32x1xi8>" };
        check(&format!(
            "let %a = 66 : {a_type}
            let %b = 30 : {b_type}
            let %c = 0.0 : tensor<2x2xf32>
            %r = tt.dot_scaled %a, %b, %c lhs = e2m1 rhs = e2m1 \
                {{fastMath = false, lhs_k_pack = {a_k_pack}, rhs_k_pack = {b_k_pack}}} \
                : {a_type} * {b_type} -> tensor<2x2xf32>
            expect %r = {expected} : tensor<2x2xf32>"
        ));
    }
}
