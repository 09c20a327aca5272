//! A back end for a toy language, in which a program is a formula for one row of a matrix, in reverse Polish notation.
//!
//! ```sh
//! cargo run --example front_end -- 'x x max - exp dup sum /'    # softmax
//! ```

use warploom::ir::{Binary, Builder, Element, Unary, Value};
use warploom::{Error, Module, Options, Target};

pub const COLUMNS: i32 = 512;

/// A kernel `formula(x, y)` of which each program does one row.
pub fn translate(formula: &str) -> Result<Module, Error> {
    Module::build("formula", |b| {
        let (x, y) = (b.pointer_param("x", Element::F32, 16)?, b.pointer_param("y", Element::F32, 16)?);
        let (row, width) = (b.program_id(0)?, b.int(Element::I32, COLUMNS.into())?);
        let (first, columns) = (b.binary(Binary::Mul, row, width)?, b.range(0, COLUMNS)?);
        let indices = b.binary(Binary::Add, first, columns)?;
        let (x, y) = (b.offset(x, indices)?, b.offset(y, indices)?);

        let (x, mut stack, mut column) = (b.load(x)?, Vec::new(), 1);
        for word in formula.split(' ') {
            b.locate("formula", 1, column);
            column += word.len() as u32 + 1;
            let value = evaluate(b, word, x, &mut stack)?;
            stack.push(value);
        }
        match stack[..] {
            [result] => b.store(y, result),
            _ => Err(b.error(format!("the formula leaves {} values, not one", stack.len()))),
        }
    })
}

fn evaluate<'m>(b: &mut Builder<'m>, word: &str, x: Value<'m>, stack: &mut Vec<Value<'m>>) -> Result<Value<'m>, Error> {
    let missing = b.error(format!("`{word}` lacks an operand"));
    let mut pop = || stack.pop().ok_or_else(|| missing.clone());
    let operation = match word {
        "+" => Binary::Add,
        "-" => Binary::Sub,
        "*" => Binary::Mul,
        "/" => Binary::Div,
        "x" => return Ok(x),
        "dup" => return stack.last().copied().ok_or(missing),
        "exp" => return b.unary(Unary::Exp, pop()?),
        "sum" => return b.reduce(Binary::Add, pop()?, 0),
        "max" => return b.reduce(Binary::Max, pop()?, 0),
        _ => return b.float(Element::F32, word.parse().map_err(|_| b.error(format!("unknown word `{word}`")))?),
    };
    let (rhs, lhs) = (pop()?, pop()?);
    b.binary(operation, lhs, rhs)
}

fn main() {
    let formula = std::env::args().nth(1).unwrap_or("x x max - exp dup sum /".into());
    match translate(&formula).and_then(|module| module.compile(&Options::new(Target::Sm90))) {
        Ok(kernel) => print!("{}", kernel.ptx()),
        Err(error) => {
            eprintln!("{error}");
            std::process::exit(1);
        }
    }
}
