use super::{Kernel, random, to_bytes};

/// `%y`, and `%z` if there are two results, from `%a` and `%b`, which are `random(1)` and `random(2)`.
fn kernel(size: &str, text: &str, constraints: &str, pack: u32, args: [&str; 2], outs: &[&str]) -> Kernel {
    let types =
        |elements: &[&str]| elements.iter().map(|e| format!("tensor<{size}x{e}>")).collect::<Vec<_>>().join(", ");
    let kernel =
        Kernel::default().load("a", size, args[0], random(1)).load("b", size, args[1], random(2)).then(&format!(
            r#"{} = tt.elementwise_inline_asm "{text}"
             {{constraints = "{constraints}", packed_element = {pack} : i32, pure = true}} %a, %b : {} -> {}"#,
            ["%y", "%z"][..outs.len()].join(", "),
            types(&args),
            types(outs)
        ));
    ["y", "z"].into_iter().zip(outs).fold(kernel, |kernel, (name, element)| kernel.store(name, size, element))
}

type Formula = fn(u64, u64) -> u64;

#[track_caller]
fn check(text: &str, constraints: &str, pack: u32, args: [&str; 2], outs: &[(&str, Formula)]) {
    // With 64 elements, a thread has fewer than a pack.
    for size in [64, 1024] {
        let elements: Vec<&str> = outs.iter().map(|out| out.0).collect();
        let kernel = kernel(&size.to_string(), text, constraints, pack, args, &elements);
        let buffers = kernel.simulate(&kernel.compile(80, 4).unwrap()).unwrap().buffers;
        for (got, &(element, formula)) in buffers[2..].iter().zip(outs) {
            let want = random(1).zip(random(2)).take(size).map(|(a, b)| formula(a, b));
            assert!(*got == to_bytes(element, want), "{text} on {size} elements");
        }
    }
}

#[test]
fn operands_reach_their_registers() {
    check("sub.s32 $0, $1, ${2};", "=r,r,r", 1, ["i32"; 2], &[("i32", u64::wrapping_sub)]);
    check("sub.s64 $0, $1, $2; // $$", "=&l,l,l,~{memory}", 1, ["i64"; 2], &[("i64", u64::wrapping_sub)]);
    check("sub.s16 $0, $1, $2;", "=c,h,c", 1, ["i16", "i8"], &[("i8", u64::wrapping_sub)]);
    check("add.s32 $0, $1, $2;", "=r,r,r", 1, ["i8", "i16"], &[("i32", |a, b| (a & 0xff) + (b & 0xffff))]);
    check("sub.s32 $0, $0, $2;", "=r,0,r", 1, ["i32"; 2], &[("i32", u64::wrapping_sub)]);
    check("setp.lt.u64 $0, $1, $2;", "=b,l,l", 1, ["i64"; 2], &[("i1", |a, b| (a < b).into())]);
    let branching = "mov.b32 $0, $1; bra skip${:uid}; mov.b32 $0, $2; skip${:uid}:";
    check(branching, "=r,r,r", 1, ["i32"; 2], &[("i32", |a, _| a)]);
}

#[test]
fn narrow_elements_share_registers() {
    check("xor.b32 $0, $1, $2;", "=r,r,r", 4, ["i8"; 2], &[("i8", |a, b| a ^ b)]);
    check("xor.b16 $0, $1, $2;", "=h,h,h", 2, ["i8"; 2], &[("i8", |a, b| a ^ b)]);
    let widening = "prmt.b32 $0, $3, 0, 0x4140; prmt.b32 $1, $3, 0, 0x4342; prmt.b32 $2, $4, $5, 0x7531;";
    check(widening, "=r,=r,=r,r,r,r", 4, ["i8", "i16"], &[("i16", |a, _| a & 0xff), ("i8", |_, b| b >> 8)]);
}

#[test]
fn impure_assembly_runs_though_nothing_uses_it() {
    let kernel = Kernel::default().buffer("x", "256", "i32", 0..).then(
        r#"%seven = arith.constant dense<7> : tensor<256xi32>
           %old = tt.elementwise_inline_asm "atom.global.add.u32 $0, [$1], $2;"
             {constraints = "=r,l,n", packed_element = 1 : i32, pure = false}
             %x_ptrs, %seven : tensor<256x!tt.ptr<i32>>, tensor<256xi32> -> tensor<256xi32>"#,
    );
    assert_eq!(kernel.simulate(&kernel.compile(90, 4).unwrap()).unwrap().buffers[0], to_bytes("i32", 7..263));
}

#[test]
fn bad_constraints_and_templates_are_errors() {
    for (text, constraints, wanted) in [
        ("", "=r,r", "name 1 outputs and 1 inputs, but packs of 1 need 1 and 2"),
        ("", "=r,r,x", "the constraint 'x' is unknown"),
        ("", "", "the constraint '' is unknown"),
        ("", "r,r,=r", "put the outputs first"),
        ("", "=r,0,0", "must name an output"),
        ("", "=r,h,r", "operand $1 has 32 bits, but its constraint holds 16"),
        ("", "=r,r,n", "operand $2 is no constant"),
        ("mov.b32 $0, $3;", "=r,r,r", "'$3' is none of the assembly's 3 operands"),
        ("${0", "=r,r,r", "write `$$` for a dollar sign"),
        ("// é", "=r,r,r", "PTX is ASCII"),
    ] {
        let error = kernel("64", text, constraints, 1, ["i32"; 2], &["i32"]).compile(80, 4).unwrap_err().to_string();
        assert!(error.contains(wanted), "{error}");
    }
}
