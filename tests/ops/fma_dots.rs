use super::{Kernel, random};

/// Operand `name` of `rows` by `columns`, which is stored transposed if `across`.
fn operand(kernel: Kernel, name: &str, [rows, columns]: [u32; 2], across: bool, seed: u64) -> Kernel {
    let values = random(seed).map(|bits| ((bits % 1001) as f32 - 500.0).to_bits().into());
    if !across {
        return kernel.load(name, &format!("{rows}x{columns}"), "f32", values);
    }
    kernel.load(&format!("{name}t"), &format!("{columns}x{rows}"), "f32", values).then(&format!(
        "%{name} = tt.trans %{name}t {{order = array<i32: 1, 0>}} \
         : tensor<{columns}x{rows}xf32> -> tensor<{rows}x{columns}xf32>"
    ))
}

#[test]
fn operands_are_read_in_vectors_in_a_loop_over_k() {
    for (number, (m, n, k, num_warps)) in
        [(128, 64, 16, 2), (32, 128, 32, 2), (128, 16, 64, 2), (64, 64, 64, 4)].into_iter().enumerate()
    {
        let kernel = operand(Kernel::default(), "a", [m, k], number & 1 == 1, 1);
        let kernel = operand(kernel, "b", [k, n], number & 2 == 0, 2);
        let kernel = kernel.then(&format!(
            "%zero = arith.constant dense<0.0> : tensor<{m}x{n}xf32>
             %y = tt.dot %a, %b, %zero : tensor<{m}x{k}xf32> * tensor<{k}x{n}xf32> -> tensor<{m}x{n}xf32>"
        ));
        let ptx = kernel.store("y", &format!("{m}x{n}"), "f32").check([90, 80][number % 2], num_warps).ptx;
        assert_eq!(ptx.matches("fma.rn.f32").count(), 1024, "{m}x{n}x{k}");
        let body = ptx.split_once("nounroll").unwrap().1.split_once("bra").unwrap().0;
        assert_eq!(body.matches("ld.shared").count(), body.matches("ld.shared.v4").count(), "{m}x{n}x{k}");
    }
}
