//! Runs what the two expanding passes write through the interpreter, and compares it with references.

mod conversions;
mod math;

use warploom_dialect::{Ir, Opcode, parse, verify};
use warploom_emulator::interp;
use warploom_lowering::launch::Argument;

/// The elements that one program handles.
const LANES: usize = 1024;

/// A kernel that applies one op to arrays.
struct Kernel {
    ir: Ir,
    /// The bytes in an element of each operand, then of the result.
    sizes: Vec<usize>,
}

impl Kernel {
    /// `op` reads `%x0`, `%x1` and so on. `types` are those of their elements and of the result's, and `op` spells a
    /// tensor of each as `T0`, `T1` and so on. Any lines before its last define further operands.
    fn new(op: &str, types: &[&str]) -> Self {
        let (mut params, mut op) = (Vec::new(), op.to_owned());
        let mut body = format!(
            "%program = tt.get_program_id x : i32
            %lanes = arith.constant {LANES} : i32
            %start = arith.muli %program, %lanes : i32
            %range = tt.make_range {{end = {LANES} : i32, start = 0 : i32}} : tensor<{LANES}xi32>\n"
        );
        for (n, ty) in types.iter().enumerate() {
            let pointers = format!("tensor<{LANES}x!tt.ptr<{ty}>>");
            params.push(format!("%array{n}: !tt.ptr<{ty}>"));
            op = op.replace(&format!("T{n}"), &format!("tensor<{LANES}x{ty}>"));
            body += &format!(
                "%first{n} = tt.addptr %array{n}, %start : !tt.ptr<{ty}>, i32
                %firsts{n} = tt.splat %first{n} : !tt.ptr<{ty}> -> {pointers}
                %p{n} = tt.addptr %firsts{n}, %range : {pointers}, tensor<{LANES}xi32>\n"
            );
            body += &match n + 1 < types.len() {
                true => format!("%x{n} = tt.load %p{n} : {pointers}\n"),
                false => {
                    let (before, op) = op.rsplit_once('\n').unwrap_or(("", &op));
                    format!("{before}\n%y = {op}\ntt.store %p{n}, %y : {pointers}\n")
                }
            };
        }
        let text = format!("tt.func public @apply({}) {{\n{body}tt.return\n}}", params.join(", "));
        let ir = parse(&text, "apply.mlir").unwrap_or_else(|error| panic!("{error}\n{text}"));
        let params = ir.kernel().unwrap().entry(&ir).unwrap().args(&ir);
        let sizes =
            params.iter().map(|param| param.ty(&ir).pointee(&ir).unwrap().element_bytes(&ir) as usize).collect();
        Self { ir, sizes }
    }

    fn has(&self, opcode: Opcode) -> bool {
        self.ir.root().descendants(&self.ir).iter().any(|op| op.opcode(&self.ir) == opcode)
    }

    /// The bits of each result, for the bits of each operand.
    fn apply(&self, operands: &[&[u64]]) -> Vec<u64> {
        let (count, programs) = (operands[0].len(), operands[0].len().div_ceil(LANES));
        let mut arrays: Vec<_> = self.sizes.iter().map(|size| vec![0; programs * LANES * size]).collect();
        for ((array, operand), &size) in arrays.iter_mut().zip(operands).zip(&self.sizes) {
            for (slot, bits) in array.chunks_mut(size).zip(*operand) {
                slot.copy_from_slice(&bits.to_le_bytes()[..size]);
            }
        }
        let mut args: Vec<_> = arrays.iter_mut().map(|array| Argument::Buffer(array)).collect();
        interp::run(verify(&self.ir).unwrap(), [programs as u32, 1, 1], &mut args).unwrap();
        let results = arrays[operands.len()].chunks(self.sizes[operands.len()]).take(count);
        results.map(|bytes| bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte))).collect()
    }
}
