//! Shows how time and memory grow with the size of a module: `cargo run --release --example scaling [FILE.ttir]`.
//!
//! The input's one function is repeated, as many functions and as one long function. Each size is measured in a
//! process of its own, so that the peak memory is its own. Memory is shown on Linux only.

use std::error::Error;
use std::process::Command;
use std::time::Duration;

use cpu_time::ProcessTime;
use warploom_dialect::{Diagnostic, PrintOptions, parse, print, verify};
use warploom_passes::driver::manager::PassManager;
use warploom_passes::driver::registry::PassInfo;

/// The largest module of the corpus.
const DEFAULT_INPUT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/corpus/ttir/causal_attention.ttir");
const PASSES: [&str; 3] = ["convert-triton-to-tritongpu", "tritongpu-coalesce", "tritongpu-accelerate-matmul"];
const PHASES: [&str; 6] = ["parse", "to-gpu", "coalesce", "accelerate", "verify", "print"];

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    if let [file, form, copies] = args.as_slice() {
        return measure(file, form, copies.parse()?);
    }
    println!("CPU microseconds and kilobytes for each copy: a column that stays level is linear.");
    println!("{:10}{:>7}{}{:>11}", "", "copies", PHASES.map(|phase| format!("{phase:>11}")).concat(), "memory");
    for form in ["functions", "long"] {
        for copies in ["1", "10", "100", "1000"] {
            let file = args.first().map_or(DEFAULT_INPUT, String::as_str);
            if !Command::new(std::env::current_exe()?).args([file, form, copies]).status()?.success() {
                return Err("a measurement failed".into());
            }
        }
    }
    Ok(())
}

fn measure(file: &str, form: &str, copies: u32) -> Result<(), Box<dyn Error>> {
    let at_start = peak_kilobytes();
    let single = print(&parse(&std::fs::read_to_string(file)?, file)?, &PrintOptions::default());
    let text = repeated(&single, form == "long", copies).ok_or("the input must hold one function of one block")?;
    let mut best = time_phases(&text)?;
    let memory = peak_kilobytes().zip(at_start).map(|(peak, start)| ((peak - start) / copies).to_string());
    for _ in 0..(200 / copies).max(2) {
        best = best.into_iter().zip(time_phases(&text)?).map(|(old, new)| old.min(new)).collect();
    }
    let times: String = best.into_iter().map(|time| format!("{:11}", (time / copies).as_micros())).collect();
    println!("{form:10}{copies:7}{times}{:>11}", memory.unwrap_or_default());
    Ok(())
}

fn time_phases(text: &str) -> Result<Vec<Duration>, Box<dyn Error>> {
    let mut marks = vec![ProcessTime::now()];
    let ir = &mut parse(text, "repeated")?;
    marks.push(ProcessTime::now());
    let diagnostics = &mut Vec::<Diagnostic>::new();
    for name in PASSES {
        let pass = PassInfo::find(name).ok_or(name)?.with_options("")?;
        PassManager { ir, diagnostics, observer: &mut (), verify_each: false }.run(&[pass])?;
        marks.push(ProcessTime::now());
    }
    verify(ir)?;
    marks.push(ProcessTime::now());
    std::hint::black_box(print(ir, &PrintOptions::default()));
    marks.push(ProcessTime::now());
    Ok(marks.windows(2).map(|pair| pair[1].duration_since(pair[0])).collect())
}

/// In the long form all copies share the parameters, whose use lists therefore grow too.
fn repeated(module: &str, as_one_function: bool, copies: u32) -> Option<String> {
    let (header, rest) = module[module.find("tt.func")?..].split_once('\n')?;
    let (body, rest) = rest.rsplit_once("tt.return")?;
    let footer = format!("tt.return{}", rest.rsplit_once('}')?.0);
    if !as_one_function {
        let function = |copy| format!("{}\n{body}{footer}", header.replacen('@', &format!("@copy{copy}_"), 1));
        return Some((0..copies).map(function).collect());
    }
    let parameters: Vec<&str> = header.split('%').skip(1).map(value_name).collect();
    let mut text = format!("{header}\n");
    for copy in 0..copies {
        let mut pieces = body.split('%');
        text.extend(pieces.next());
        for piece in pieces {
            let is_shared = parameters.contains(&value_name(piece));
            text += &if is_shared { format!("%{piece}") } else { format!("%copy{copy}_{piece}") };
        }
    }
    Some(text + &footer)
}

fn value_name(after_percent: &str) -> &str {
    after_percent.split(|letter: char| !letter.is_alphanumeric() && letter != '_').next().unwrap_or_default()
}

fn peak_kilobytes() -> Option<u32> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()
}
