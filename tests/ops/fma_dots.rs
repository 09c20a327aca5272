use super::{Kernel, random};

/// Adds the buffer of operand `name`, which is stored transposed if `across`. Returns the text that reads it.
fn operand(kernel: Kernel, name: &str, [rows, columns]: [u32; 2], across: bool) -> (Kernel, String) {
    let values = random(rows.into()).map(|bits| ((bits % 601) as f32 - 300.0).to_bits().into());
    let (shape, order) =
        if across { (format!("{columns}x{rows}"), "1, 0") } else { (format!("{rows}x{columns}"), "0, 1") };
    let read = format!(
        "%{name}_moved = tt.splat %offset : i32 -> tensor<{shape}xi32>
         %{name}_now = tt.addptr %{name}_ptrs, %{name}_moved : tensor<{shape}x!tt.ptr<f32>>, tensor<{shape}xi32>
         %{name}_stored = tt.load %{name}_now : tensor<{shape}x!tt.ptr<f32>>
         %{name} = tt.trans %{name}_stored {{order = array<i32: {order}>}} \
         : tensor<{shape}xf32> -> tensor<{rows}x{columns}xf32>"
    );
    (kernel.buffer(name, &shape, "f32", values), read)
}

#[test]
fn operands_are_read_in_vectors_in_a_loop_over_k() {
    let tiles = [(128, 64, 16, 2), (32, 128, 32, 2), (128, 16, 64, 2), (64, 64, 64, 4)];
    for (number, (m, n, k, num_warps)) in tiles.into_iter().enumerate() {
        let (kernel, a) = operand(Kernel::default(), "a", [m, k], number & 1 == 1);
        let (kernel, b) = operand(kernel, "b", [k, n], number & 2 == 0);
        let sums = format!("tensor<{m}x{n}xf32>");
        let kernel = kernel.then(&format!(
            "%zero = arith.constant dense<0.0> : {sums}
             %c0 = arith.constant 0 : i32
             %c1 = arith.constant 1 : i32
             %c2 = arith.constant 2 : i32
             %pid = tt.get_program_id x : i32
             %c16 = arith.constant 16 : i32
             %pitch = arith.muli %pid, %c16 : i32
             %y = scf.for %i = %c0 to %c2 step %c1 iter_args(%acc = %zero) -> ({sums}) : i32 {{
                 %offset = arith.muli %i, %pitch : i32
                 {a}
                 {b}
                 %sum = tt.dot %a, %b, %acc : tensor<{m}x{k}xf32> * tensor<{k}x{n}xf32> -> {sums}
                 scf.yield %sum : {sums}
             }}"
        ));
        let ptx = kernel.store("y", &format!("{m}x{n}"), "f32").check([90, 80][number % 2], num_warps).ptx;
        assert_eq!(ptx.matches("fma.rn.f32").count(), 1024, "{m}x{n}x{k}");
        let body = ptx.split_once("nounroll").unwrap().1.split_once("bra").unwrap().0;
        assert_eq!(body.matches("ld.shared").count(), body.matches("ld.shared.v4").count(), "{m}x{n}x{k}");
    }
}
