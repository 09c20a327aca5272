//! A pass of your own in the default pipeline: it turns each division by a constant into a multiplication.

use warploom::ir::{Binary, Builder};
use warploom::{Error, Kernel, Module, Options, Target};

pub const SOURCE: &str = "
tt.func public @quarter(%data: !tt.ptr<f32> {tt.divisibility = 16 : i32}) {
  %two = arith.constant dense<2.0> : tensor<512xf32>
  %four = arith.addf %two, %two : tensor<512xf32>
  %range = tt.make_range {start = 0 : i32, end = 512 : i32} : tensor<512xi32>
  %base = tt.splat %data : !tt.ptr<f32> -> tensor<512x!tt.ptr<f32>>
  %pointers = tt.addptr %base, %range : tensor<512x!tt.ptr<f32>>, tensor<512xi32>
  %x = tt.load %pointers : tensor<512x!tt.ptr<f32>>
  %y = arith.divf %x, %four : tensor<512xf32>
  tt.store %pointers, %y : tensor<512x!tt.ptr<f32>>
  tt.return
}";

fn multiply_by_reciprocals(b: &mut Builder<'_>) -> Result<(), Error> {
    for op in b.ops() {
        let ("arith.divf", &[dividend, divisor]) = (b.name(op), &b.operands(op)[..]) else { continue };
        let (Some(number), Some(element)) = (b.constant_float(divisor), b.element(divisor)) else { continue };
        b.move_before(op)?;
        let reciprocal = b.float(element, 1.0 / number)?;
        let product = b.binary(Binary::Mul, dividend, reciprocal)?;
        b.replace(op, &[product])?;
    }
    Ok(())
}

pub fn compile(source: &str, options: &Options) -> Result<Kernel, Error> {
    let mut module = Module::parse(source, "quarter.ttir")?;
    for pass in module.default_passes(options)? {
        // By here constants are folded, and tensors have no layouts yet.
        if pass.name() == "convert-triton-to-tritongpu" {
            module.edit(multiply_by_reciprocals)?;
        }
        module.run(&pass)?;
    }
    module.lower()
}

fn main() -> Result<(), Error> {
    print!("{}", compile(SOURCE, &Options::new(Target::Sm90))?.ptx());
    Ok(())
}
