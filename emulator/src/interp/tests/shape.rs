use super::{assert_fails, check};

#[test]
fn elements_move_as_in_numpy() {
    check(
        "%range = tt.make_range {end = 8 : i32, start = 0 : i32} : tensor<8xi32>
        %cube = tt.reshape %range : tensor<8xi32> -> tensor<2x2x2xi32>
        %turned = tt.trans %cube {order = array<i32: 2, 0, 1>} : tensor<2x2x2xi32> -> tensor<2x2x2xi32>
        expect %turned = [[[0, 2], [4, 6]], [[1, 3], [5, 7]]] : tensor<2x2x2xi32>
        %even, %odd = tt.split %cube : tensor<2x2x2xi32> -> tensor<2x2xi32>
        expect %odd = [[1, 3], [5, 7]] : tensor<2x2xi32>
        %joined = tt.join %odd, %even : tensor<2x2xi32> -> tensor<2x2x2xi32>
        expect %joined = [[[1, 0], [3, 2]], [[5, 4], [7, 6]]] : tensor<2x2x2xi32>
        %thin = tt.expand_dims %odd {axis = 1 : i32} : tensor<2x2xi32> -> tensor<2x1x2xi32>
        %wide = tt.broadcast %thin : tensor<2x1x2xi32> -> tensor<2x2x2xi32>
        expect %wide = [[[1, 3], [1, 3]], [[5, 7], [5, 7]]] : tensor<2x2x2xi32>
        %two = tt.make_range {end = 7 : i32, start = 5 : i32} : tensor<2xi32>
        %fours = tt.splat %c4 : i32 -> tensor<2xi32>
        expect tt.cat %two, %fours : tensor<2xi32> -> tensor<4xi32> => [5, 6, 4, 4] : tensor<4xi32>",
    );
}

#[test]
fn gather_takes_along_an_axis() {
    let gather = |indices, axis, expected| {
        format!(
            "let %src = [[10, 11], [12, 13]] : tensor<2x2xi32>
            let %at = {indices}
            %r = tt.gather %src[%at] {{axis = {axis} : i32}} : (tensor<2x2xi32>, {ty}) -> {ty}
            expect %r = {expected} : {ty}",
            ty = str::split_once(indices, " : ").unwrap().1
        )
    };
    check(&gather("[[1, 0]] : tensor<1x2xi32>", 0, "[[12, 11]]"));
    check(&gather("[[1, 1, 0, 1], [0, 0, 1, 0]] : tensor<2x4xi32>", 1, "[[11, 11, 10, 11], [12, 12, 13, 12]]"));
    assert_fails(&gather("[[1, 2]] : tensor<1x2xi32>", 0, "0"), "tt.gather", "the index at [0, 1] is 2");
}

#[test]
fn a_histogram_skips_what_is_masked_or_has_no_bin() {
    check(
        "let %src = [0, 3, 3, 1, 4, -1, 3, 0] : tensor<8xi32>
        let %mask = [true, true, true, false, true, true, true, true] : tensor<8xi1>
        expect tt.histogram %src, %mask : tensor<8xi32> -> tensor<4xi32> => [2, 0, 0, 3] : tensor<4xi32>",
    );
}

#[test]
fn a_reduction_combines_tuples() {
    check(
        r#"let %values = [[3.0, 1.0], [9.0, 0.0], [9.0, 2.0], [4.0, 5.0]] : tensor<4x2xf32>
        let %rows = [[0, 0], [1, 1], [2, 2], [3, 3]] : tensor<4x2xi32>
        %r:2 = "tt.reduce"(%values, %rows) <{axis = 0 : i32}> ({
        ^bb0(%a: f32, %i: i32, %b: f32, %j: i32):
          %first = arith.cmpf oge, %a, %b : f32
          %value = arith.select %first, %a, %b : f32
          %row = arith.select %first, %i, %j : i32
          tt.reduce.return %value, %row : f32, i32
        }) : (tensor<4x2xf32>, tensor<4x2xi32>) -> (tensor<2xf32>, tensor<2xi32>)
        expect %r#0 = [9.0, 5.0] : tensor<2xf32>
        expect %r#1 = [1, 3] : tensor<2xi32>"#,
    );
}

#[test]
fn a_scan_passes_the_running_value_first() {
    for (reverse, expected) in
        [(false, "[[1, 12, 123, 1234], [5, 56, 567, 5678]]"), (true, "[[4321, 432, 43, 4], [8765, 876, 87, 8]]")]
    {
        check(&format!(
            r#"let %digits = [[1, 2, 3, 4], [5, 6, 7, 8]] : tensor<2x4xi32>
            let %ten = 10 : i32
            %r = "tt.scan"(%digits) <{{axis = 1 : i32, reverse = {reverse}}}> ({{
            ^bb0(%running: i32, %next: i32):
              %shifted = arith.muli %running, %ten : i32
              %sum = arith.addi %shifted, %next : i32
              tt.scan.return %sum : i32
            }}) : (tensor<2x4xi32>) -> tensor<2x4xi32>
            expect %r = {expected} : tensor<2x4xi32>"#
        ));
    }
}

#[test]
fn a_map_takes_its_operands_in_packs() {
    check(
        r#"let %a = [10, 20, 30, 40] : tensor<4xi32>
        let %b = [1, 2, 3, 4] : tensor<4xi32>
        %r = "tt.map_elementwise"(%a, %b) <{pack = 2 : i32}> ({
        ^bb0(%a0: i32, %a1: i32, %b0: i32, %b1: i32):
          %r0 = arith.subi %a0, %b0 : i32
          %r1 = arith.addi %a1, %b1 : i32
          tt.map_elementwise.return %r0, %r1 : i32, i32
        }) : (tensor<4xi32>, tensor<4xi32>) -> tensor<4xi32>
        expect %r = [9, 22, 27, 44] : tensor<4xi32>"#,
    );
}
