//! What is printed along the way: the module around passes, and the time of each phase.

use std::fmt::Write;
use std::time::{Duration, Instant};

use warploom_command::failure::note;
use warploom_dialect::{Ir, PrintOptions, print};

use crate::cli::Flags;

pub struct Trace<'a> {
    flags: &'a Flags,
    pub print_options: PrintOptions,
    start: Instant,
    lap_start: Instant,
    /// The total for each name, in order of first appearance.
    laps: Vec<(&'static str, Duration)>,
    /// The module before the running pass, if it is only to be printed after a change.
    text_before: Option<String>,
}

impl<'a> Trace<'a> {
    pub fn new(flags: &'a Flags) -> Self {
        let print_options = PrintOptions {
            generic: flags.mlir_print_op_generic,
            debug_info: flags.mlir_print_debuginfo,
            local_scope: flags.mlir_print_local_scope,
            source_names: flags.mlir_use_nameloc_as_prefix,
        };
        let start = Instant::now();
        Self { flags, print_options, start, lap_start: start, laps: Vec::new(), text_before: None }
    }

    pub fn timed<T>(&mut self, name: &'static str, work: impl FnOnce(&Self) -> T) -> T {
        self.lap_start = Instant::now();
        let result = work(self);
        self.end_lap(name);
        result
    }

    pub fn end_lap(&mut self, name: &'static str) {
        let time = self.lap_start.elapsed();
        match self.laps.iter_mut().find(|(known, _)| *known == name) {
            Some((_, total)) => *total += time,
            None => self.laps.push((name, time)),
        }
    }

    /// The table of `--mlir-timing`, in mlir-opt's form but to the microsecond.
    pub fn timing_report(&self) -> String {
        let total = self.start.elapsed();
        let rest = total.saturating_sub(self.laps.iter().map(|(_, time)| *time).sum());
        let rule = format!("==={}===", "-".repeat(73));
        let mut report = format!("{rule}\n{:25}... Execution time report ...\n{rule}\n", "");
        let _ = writeln!(report, "  Total Execution Time: {:.6} seconds\n", total.as_secs_f64());
        report += "  -----Wall Time-----  ----Name----\n";
        for (name, time) in self.laps.iter().chain(&[("Rest", rest), ("Total", total)]) {
            let _ =
                writeln!(report, "{:12.6} ({:5.1}%)  {name}", time.as_secs_f64(), 100.0 * time.div_duration_f64(total));
        }
        report
    }

    pub fn before(&mut self, pass: &str, ir: &Ir) {
        let flags = self.flags;
        if flags.mlir_print_ir_before_all || flags.mlir_print_ir_before.iter().any(|name| name == pass) {
            dump("Before", pass, &print(ir, &self.print_options));
        }
        let compares = flags.mlir_print_ir_after_change && self.prints_after(pass);
        self.text_before = compares.then(|| print(ir, &self.print_options));
        self.lap_start = Instant::now();
    }

    pub fn after(&mut self, pass: &'static str, ir: &Ir) {
        self.end_lap(pass);
        let text = self.prints_after(pass).then(|| print(ir, &self.print_options));
        if let Some(text) = text.filter(|text| self.text_before.as_ref() != Some(text)) {
            dump("After", pass, &text);
        }
        self.lap_start = Instant::now();
    }

    fn prints_after(&self, pass: &str) -> bool {
        let Flags { mlir_print_ir_after_all: all, mlir_print_ir_after: chosen, .. } = self.flags;
        // Alone, the flag for changes is about every pass.
        *all || chosen.iter().any(|name| name == pass) || self.flags.mlir_print_ir_after_change && chosen.is_empty()
    }
}

fn dump(when: &str, pass: &str, module: &str) {
    note(format_args!("// -----// IR Dump {when} {pass} //----- //\n{module}"));
}
