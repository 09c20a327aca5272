//! `warploom-opt`, and one more pass.

use warploom::Error;
use warploom::ir::{Binary, Builder};
use warploom::opt::{Opt, PassOptions};

/// Turns each product with a power of two, up to `2^max-shift`, into a shift.
fn products_to_shifts(b: &mut Builder<'_>, options: &PassOptions<'_>) -> Result<(), Error> {
    let max_shift: u32 = options.get("max-shift")?;
    for op in b.ops() {
        let ("arith.muli", &[value, factor]) = (b.name(op), &b.operands(op)[..]) else { continue };
        let (Some(factor @ 1..), Some(element)) = (b.constant_int(factor), b.element(factor)) else { continue };
        if factor.count_ones() == 1 && factor.ilog2() <= max_shift {
            b.move_before(op)?;
            let shift = b.int(element, factor.ilog2().into())?;
            let shifted = b.binary(Binary::Shl, value, shift)?;
            b.replace(op, &[shifted])?;
        }
    }
    Ok(())
}

fn main() -> std::process::ExitCode {
    let help = "Turns products with powers of two into shifts";
    Opt::new("my-opt").pass_with_options("products-to-shifts", help, &[("max-shift", "31")], products_to_shifts).main()
}
