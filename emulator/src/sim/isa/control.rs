//! Branches, exits, and calls of the driver's functions. Calls of the module's own functions are inlined beforehand.

use std::fmt::Write;

use super::unknown;
use crate::sim::decoder::{Address, Decoder, effect, no_effect, simple_effect};
use crate::sim::machine::{Context, Version, lanes};
use crate::sim::program::{Action, Call, Flow, Symbol};
use crate::sim::types::{B32, Space, from_bytes, sign_extend};
use crate::sim::{Result, ensure, fault};

/// Like the driver's buffer for `printf`, the report's is bounded.
const MAX_PRINTED_BYTES: usize = 64 << 20;

pub fn decode(d: &mut Decoder) -> Result<Action> {
    let is_uniform = d.flag("uni");
    match d.mnemonic {
        "bra" => {
            let label = d.name().and_then(|name| d.label_named(name))?;
            effect(move |_| Ok(Flow::Jump(label)))
        }
        "brx" => indexed_branch(d, is_uniform),
        "ret" | "exit" => {
            let caller = d.builder.return_label().filter(|_| d.mnemonic == "ret");
            effect(move |_| Ok(caller.map_or(Flow::Exit, Flow::Jump)))
        }
        "trap" => effect(|_| Err(fault!(Trap, "the kernel executed `trap`"))),
        "nanosleep" => {
            d.require(&["u32"])?;
            d.source(B32)?;
            effect(|_| Ok(Flow::Yield))
        }
        // There is no other grid to wait for or to start.
        "griddepcontrol" => d.one_of(&["wait", "launch_dependents"]).and_then(|_| no_effect()),
        "call" => call(d),
        _ => Err(unknown()),
    }
}

fn indexed_branch(d: &mut Decoder, is_uniform: bool) -> Result<Action> {
    d.require(&["idx"])?;
    let (index, table) = (d.source(B32)?, d.name()?);
    let Symbol::BranchTargets(names) = d.builder.resolve(table)? else {
        return Err(fault!(Syntax, "`{table}` is not a list of branch targets"));
    };
    let labels = names.iter().map(|name| d.label_named(name)).collect::<Result<Vec<_>>>()?;
    effect(move |cx| {
        if is_uniform {
            cx.uniform(index, "the target of a uniform branch")?;
        }
        let (indices, program) = (*cx.certain(index, "a branch")?, cx.device.program);
        let mut targets = Vec::new();
        for lane in lanes(cx.active) {
            let label = labels.get(indices[lane] as usize);
            let label = label.ok_or_else(|| fault!(Undefined, "there is no branch target {}", indices[lane]))?;
            targets.push((lane, program.labels[label.0]));
        }
        targets.into_iter().for_each(|(lane, pc)| cx.warp_mut().place(pc, 1 << lane, false));
        Ok(Flow::Placed)
    })
}

fn call(d: &mut Decoder) -> Result<Action> {
    let call = Call::new(d.remaining()).ok_or_else(|| fault!(Syntax, "indirect calls are not supported"))?;
    while d.operand().is_ok() {}
    let mut addresses = |operands: &[_]| -> Result<Vec<_>> {
        operands.iter().map(|operand| d.address_of(operand, Space::Param)).collect()
    };
    let (results, arguments) = (addresses(call.results)?, addresses(call.arguments)?);
    match (call.callee, &arguments[..]) {
        ("vprintf", &[format, values]) => simple_effect(move |cx| {
            for lane in lanes(cx.active) {
                let mut thread = Thread { cx, lane };
                let (format, values) = (thread.argument(format, 8)?, thread.argument(values, 8)?);
                let format = thread.string(format)?;
                let (text, count) = thread.format(&format, values)?;
                if cx.device.report.printed.len() < MAX_PRINTED_BYTES {
                    cx.device.report.printed += &text;
                }
                for &result in &results {
                    let place = cx.place(result.space, cx.addresses(result)?[lane], 4, 4)?;
                    cx.store(place, lane, &count.to_le_bytes(), Version::Actual)?;
                }
            }
            Ok(())
        }),
        ("__assertfail", &[message, file, line, ..]) => effect(move |cx| {
            let mut thread = Thread { lane: cx.active.trailing_zeros() as usize, cx };
            let (message, file) = (thread.argument(message, 8)?, thread.argument(file, 8)?);
            let (message, file, line) = (thread.string(message)?, thread.string(file)?, thread.argument(line, 4)?);
            Err(fault!(Trap, "{file}:{line}: assertion failed in lane {}: {message}", thread.lane))
        }),
        (name, _) => Err(fault!(Syntax, "`{name}` has no body, and is not `vprintf` or `__assertfail`")),
    }
}

/// One lane's view of memory.
struct Thread<'t, 'c, 'a> {
    cx: &'t mut Context<'c, 'a>,
    lane: usize,
}

impl Thread<'_, '_, '_> {
    fn read(&mut self, space: Space, address: u64, size: usize) -> Result<u64> {
        let mut bytes = [0; 8];
        let place = self.cx.place(space, address, size, size)?;
        self.cx.load(place, self.lane, &mut bytes[..size], Version::Actual)?;
        Ok(from_bytes(&bytes))
    }

    fn argument(&mut self, address: Address, size: usize) -> Result<u64> {
        self.read(address.space, self.cx.addresses(address)?[self.lane], size)
    }

    fn string(&mut self, address: u64) -> Result<String> {
        let mut bytes = Vec::new();
        loop {
            match self.read(Space::Generic, address.wrapping_add(bytes.len() as u64), 1)? as u8 {
                0 => return Ok(String::from_utf8_lossy(&bytes).into_owned()),
                byte => bytes.push(byte),
            }
        }
    }

    /// C's `printf`, on values that lie at their natural alignment from `next` on. Also gives their number.
    fn format(&mut self, format: &str, mut next: u64) -> Result<(String, u32)> {
        let (mut text, mut rest, mut count) = (String::new(), format, 0);
        while let Some((before, after)) = rest.split_once('%') {
            text += before;
            let end = after.find(|letter: char| !"-+ #0123456789.hlz".contains(letter));
            let (options, conversion) = after.split_at(end.unwrap_or(after.len()));
            let letter = conversion.chars().next().unwrap_or('?');
            ensure!("%diuxXocspfFeEgG".contains(letter), Undefined, "cannot print the format {format:?}");
            rest = &conversion[1..];
            if letter == '%' {
                text.push('%');
                continue;
            }
            let size = if options.contains(['l', 'z']) || "spfFeEgG".contains(letter) { 8 } else { 4 };
            next = next.wrapping_add(next.wrapping_neg() % size);
            let value = self.read(Space::Generic, next, size as usize)?;
            (next, count) = (next + size, count + 1);
            let options = options.trim_end_matches(['h', 'l', 'z']);
            let (width, precision) = options.split_once('.').unwrap_or((options, "6"));
            let precision = precision.parse::<u8>().unwrap_or(0).into();
            let mut item = match letter {
                'd' | 'i' => sign_extend(value, 8 * size as u32).to_string(),
                'u' => value.to_string(),
                'x' | 'X' => format!("{value:x}"),
                'o' => format!("{value:o}"),
                'p' => format!("{value:#x}"),
                'c' => char::from(value as u8).to_string(),
                's' => self.string(value)?,
                _ => format_float(f64::from_bits(value), letter.to_ascii_lowercase(), precision),
            };
            if letter.is_ascii_uppercase() {
                item.make_ascii_uppercase();
            }
            pad(&mut text, &item, width);
        }
        Ok((text + rest, count))
    }
}

fn format_float(value: f64, style: char, precision: usize) -> String {
    if style == 'f' || !value.is_finite() {
        return format!("{value:.precision$}").to_lowercase();
    }
    let decimals = if style == 'g' { precision.saturating_sub(1) } else { precision };
    let scientific = format!("{value:.decimals$e}");
    let (digits, exponent) = scientific.split_once('e').unwrap_or((&scientific, "0"));
    let exponent: i32 = exponent.parse().unwrap_or(0);
    let trim = |digits: &str| match style == 'g' && digits.contains('.') {
        true => digits.trim_end_matches('0').trim_end_matches('.').to_owned(),
        false => digits.to_owned(),
    };
    if style == 'g' && (-4..=decimals as i32).contains(&exponent) {
        return trim(&format!("{value:.*}", (decimals as i32 - exponent) as usize));
    }
    format!("{}e{exponent:+03}", trim(digits))
}

/// `options` holds a conversion's flags and width.
fn pad(text: &mut String, item: &str, options: &str) {
    let digits = options.trim_start_matches(['-', '+', ' ', '#', '0']);
    let (flags, width) = (&options[..options.len() - digits.len()], usize::from(digits.parse::<u8>().unwrap_or(0)));
    let (sign, magnitude) = match item.strip_prefix('-') {
        Some(magnitude) => ("-", magnitude),
        None => (if flags.contains('+') { "+" } else { "" }, item),
    };
    let fill = width.saturating_sub(sign.len() + magnitude.len());
    _ = match (flags.contains('-'), flags.contains('0')) {
        (true, _) => write!(text, "{sign}{magnitude}{:fill$}", ""),
        (false, true) => write!(text, "{sign}{:0>fill$}{magnitude}", ""),
        (false, false) => write!(text, "{:fill$}{sign}{magnitude}", ""),
    };
}
