//! The report in words, which the text and the page share.

use std::fmt::Write;

use super::report::*;
use super::schedule::picture;

pub struct Section {
    pub title: &'static str,
    /// What is said of the whole, or in place of no entries.
    pub summary: Option<String>,
    pub entries: Vec<Entry>,
}

#[derive(Default)]
pub struct Entry {
    pub place: String,
    pub heading: String,
    pub facts: Vec<String>,
    /// Lines whose columns must stay aligned.
    pub picture: Vec<String>,
    /// What was declined, and why.
    pub remarks: Vec<String>,
    /// Each with the part that it plays.
    pub layouts: Vec<(&'static str, usize)>,
}

pub const SHARED_MEMORY: &str = "Shared memory";

pub fn text(report: &Report) -> String {
    let mut lines = vec![format!("{} {}", report.kernel, launch(report))];
    for Section { title, summary, entries } in sections(report) {
        lines.extend([String::new(), summary.map_or(title.into(), |summary| format!("{title}: {summary}"))]);
        for Entry { place, heading, facts, picture, remarks, .. } in entries {
            lines.push(format!("  {place}: {heading}"));
            lines.extend(facts.iter().chain(&picture).map(|fact| format!("      {fact}")));
            lines.extend(remarks.iter().map(|remark| format!("    ! {remark}")));
        }
    }
    lines.iter().flat_map(|line| line.chars().map(visible).chain(['\n'])).collect()
}

/// Names come from the input. They may not move the cursor, or turn the text around them the other way.
pub fn visible(character: char) -> char {
    let sets_direction = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if character.is_control() || sets_direction { char::REPLACEMENT_CHARACTER } else { character }
}

pub fn launch(report: &Report) -> String {
    let mut text = format!("for {}: {}", report.target, count(report.num_warps, "warp"));
    if report.producer_warps > 0 {
        let _ = write!(text, " and {} more for a producer", report.producer_warps);
    }
    let stages = if report.schedule.by_hand { "scheduled by hand".into() } else { count(report.num_stages, "stage") };
    let _ = write!(text, ", {stages}");
    if report.num_ctas > 1 {
        let _ = write!(text, ", clusters of {} thread blocks", report.num_ctas);
    }
    text + if report.persistent { ", resident thread blocks take the programs in turn" } else { "" }
}

pub fn sections(report: &Report) -> Vec<Section> {
    fn section<T>(title: &'static str, if_none: &str, items: &[T], entry: impl Fn(&T) -> Entry) -> Section {
        Section { title, summary: items.is_empty().then(|| if_none.into()), entries: items.iter().map(entry).collect() }
    }
    let other =
        |it: &PlacedRemark| Entry { place: place(&it.place), heading: it.remark.text.clone(), ..Entry::default() };
    let mut sections = vec![
        section("What to change", "nothing that the compiler can see", &report.advice, advice),
        schedule(report),
        candidates(&report.schedule.candidates),
        section("Dots", "none", &report.dots, dot),
        section("Loads", "none", &report.loads, |load| access(load, true)),
        section("Stores", "none", &report.stores, |store| access(store, false)),
        section("Atomics", "none", &report.atomics, |atomic| access(atomic, false)),
        section("Layout conversions", "none", &report.conversions, |it| conversion(it, &report.layouts)),
        shared_memory(&report.shared_memory),
    ];
    sections.extend(Some(section("Other remarks", "", &report.remarks, other)).filter(|it| !it.entries.is_empty()));
    sections
}

fn advice(Advice { change, because, lines }: &Advice) -> Entry {
    let numbers: Vec<String> = lines.iter().map(usize::to_string).collect();
    let place = match &numbers[..] {
        [] => "the kernel".into(),
        [only] => format!("line {only}"),
        _ => format!("lines {}", numbers.join(", ")),
    };
    Entry { place, heading: change.clone(), facts: because.clone(), ..Entry::default() }
}

fn schedule(report: &Report) -> Section {
    let loops = &report.schedule.loops;
    let pipelined =
        if loops.is_empty() { "no pipelined loop".into() } else { count(loops.len() as u32, "pipelined loop") };
    let programs = if report.persistent {
        "persistent, so each thread block runs one program after another"
    } else {
        "not persistent, so each thread block runs one program"
    };
    let summary = Some(format!("{pipelined}; {programs}"));
    Section { title: "Schedule", summary, entries: loops.iter().map(pipelined_loop).collect() }
}

fn pipelined_loop(pipelined: &PipelinedLoop) -> Entry {
    let ring = |Ring { name, shape, element, slots, bytes }: &Ring| {
        format!("`{name}` has {} of {}, {} in all", count(*slots, "slot"), tensor(shape, element), size(*bytes))
    };
    let heading = match pipelined.roles.len() {
        1 => "trip i of the loop, from top to bottom",
        _ => "trip i of the loop, from top to bottom; each role goes at its own pace",
    };
    Entry {
        place: place(&pipelined.place),
        heading: heading.into(),
        facts: pipelined.rings.iter().map(ring).collect(),
        picture: picture::draw(pipelined),
        ..Entry::default()
    }
}

fn candidates(all: &[Candidate]) -> Section {
    let before = std::iter::once(None).chain(all.iter().map(Some));
    Section {
        title: "Candidate schedules",
        summary: all.is_empty().then(|| "none was weighed".into()),
        entries: all.iter().zip(before).map(|(this, before)| candidate(this, before)).collect(),
    }
}

fn candidate(candidate: &Candidate, before: Option<&Candidate>) -> Entry {
    let repeats = before.is_some_and(|before| before.loss == candidate.loss);
    let reason = candidate.loss.as_ref().map(|loss| match &loss.place {
        _ if repeats => "for the same reason".into(),
        Some(obstacle) => format!("{}: {}", place(obstacle), loss.text),
        None => loss.text.clone(),
    });
    let registers = candidate.registers.map(|registers| format!("{} in a thread", count(registers, "register")));
    let shared = candidate.shared_bytes.map(|bytes| format!("{} KiB of shared memory", bytes.div_ceil(1024)));
    let needs: Vec<String> = registers.into_iter().chain(shared).collect();
    let estimate = (!needs.is_empty()).then(|| format!("it needs about {}", needs.join(" and ")));
    Entry {
        place: if candidate.loss.is_some() { "lost" } else { "won" }.into(),
        heading: candidate.text.clone(),
        facts: reason.into_iter().chain(estimate).collect(),
        ..Entry::default()
    }
}

fn dot(dot: &Dot) -> Entry {
    let Dot { batch, m, n, k, types: [a, b, out], .. } = dot;
    let batch = if *batch > 1 { format!("{batch} of ") } else { String::new() };
    let timing = if dot.asynchronous { ", asynchronous" } else { "" };
    let mut facts = vec![format!("{}{timing}", dot.instruction)];
    if dot.transposed {
        facts.push("computed transposed, so that the second operand is the instruction's A".into());
    }
    if dot.products > 1 {
        facts.push(format!("split into {} products for its precision", dot.products));
    }
    let applies_scales = dot.instruction.contains("block_scale");
    if !applies_scales && [a, b].iter().any(|&own| ![&dot.a.element, &dot.b.element].contains(&own)) {
        facts.push(format!("threads first convert the operands to {}", dot.a.element));
    }
    let parts = [("A", &dot.a), ("B", &dot.b), ("accumulator", &dot.accumulator)];
    let storage = |(part, operand): (&str, &Operand)| match operand.storage {
        Storage::Registers => format!("{part} in {}", count(operand.registers, "register")),
        Storage::SharedMemory => format!("{part} in shared memory"),
        Storage::TensorMemory => format!("{part} in tensor memory"),
    };
    facts.push(parts.map(storage).join(", "));
    if dot.a.registers + dot.b.registers > MAX_REGISTERS {
        facts.push(format!("a thread has {MAX_REGISTERS}, so ptxas must put off reading the operands, or spill them"));
    }
    Entry {
        place: place(&dot.place),
        heading: format!("{batch}{m}x{n}x{k}, {a} by {b} into {out}"),
        facts,
        picture: Vec::new(),
        remarks: texts(&dot.remarks),
        layouts: parts.iter().filter_map(|&(part, operand)| Some((part, operand.layout?))).collect(),
    }
}

fn access(access: &Access, is_load: bool) -> Entry {
    let bytes = count(access.width_bytes.unwrap_or(0), "byte");
    let mut facts = vec![match access.method {
        Method::Threads if let Some(operation) = access.operation => format!("atomic {operation}, {bytes} at a time"),
        Method::Threads => format!("{}.global, {bytes} at a time", if is_load { "ld" } else { "st" }),
        Method::CpAsync => format!("cp.async, {bytes} at a time"),
        Method::CopyEngine if access.multicast => "TMA, multicast to the cluster".into(),
        Method::CopyEngine => "TMA, in whole tiles".into(),
    }];
    if let Some(aligned) = access.aligned_width_bytes.filter(|&aligned| Some(aligned) != access.width_bytes) {
        facts.push(format!("{} at a time if a check at run time finds the strides aligned", count(aligned, "byte")));
    }
    if access.guarded {
        facts.push("raised from pointers; threads copy any tile that fails a check at run time".into());
    }
    let ring = format!("a ring of {}", count(access.slots.unwrap_or(0), "buffer"));
    facts.extend(match access.pipelining {
        _ if !is_load => None,
        Pipelining::None if access.loop_depth == 0 => Some("not pipelined: it is in no loop".into()),
        Pipelining::None => Some("not pipelined".into()),
        Pipelining::Registers => Some("only prefetched: it runs ahead of its iteration, into registers".into()),
        Pipelining::Ring => Some(format!("pipelined through {ring}")),
        Pipelining::Producer => Some(format!("pipelined by the producer warp, through {ring}")),
    });
    let preposition = match access.operation {
        Some(_) => "in",
        None if is_load => "from",
        None => "to",
    };
    let through = access.parameter.as_ref().map(|name| format!(" {preposition} `{name}`"));
    Entry {
        place: place(&access.place),
        heading: tensor(&access.shape, &access.element) + &through.unwrap_or_default(),
        facts,
        picture: Vec::new(),
        remarks: texts(&access.remarks),
        layouts: access.layout.map(|layout| ("threads", layout)).into_iter().collect(),
    }
}

fn conversion(conversion: &Conversion, layouts: &[Layout]) -> Entry {
    let Conversion { from, to, cycles, scratch_bytes, .. } = *conversion;
    let often = if conversion.loop_depth > 0 { "in each iteration" } else { "once" };
    let cost = |route: &str| format!("{route}: about {} for each warp, {often}", count(cycles, "cycle"));
    let fact = match conversion.method {
        Route::Renaming => "free: each thread has its elements already".into(),
        Route::Shuffles => cost("by shuffles"),
        Route::SharedMemory => cost(&format!("through {} of shared memory", size(scratch_bytes))),
        Route::Cluster => cost(&format!("through {} of shared memory across the cluster", size(scratch_bytes))),
    };
    let (tensor, users) = (tensor(&conversion.shape, &conversion.element), conversion.users.join(", "));
    Entry {
        place: place(&conversion.place),
        heading: format!("{tensor}, from {} to {}, for {users}", layouts[from].kind, layouts[to].kind),
        facts: vec![fact],
        layouts: vec![("from", from), ("to", to)],
        ..Entry::default()
    }
}

fn shared_memory(memory: &SharedMemory) -> Section {
    let room = match (memory.blocks_per_multiprocessor, memory.fits) {
        // Threads and registers end before shared memory does.
        (17.., _) => String::new(),
        (_, true) => {
            format!(", room for {} in a multiprocessor", count(memory.blocks_per_multiprocessor, "thread block"))
        }
        (_, false) => ", so the kernel does not compile".into(),
    };
    let summary = Some(format!("{} of {} bytes{room}", memory.bytes, memory.limit));
    Section { title: SHARED_MEMORY, summary, entries: memory.buffers.iter().map(buffer).collect() }
}

fn buffer(buffer: &Buffer) -> Entry {
    let describe = |transfer: &Transfer| match transfer.bank_conflicts {
        1 => format!("{}, with no bank conflicts", transfer.instruction),
        ways => format!("{}, with {ways}-way bank conflicts", transfer.instruction),
    };
    let mut facts: Vec<String> = buffer.transfers.iter().map(describe).collect();
    facts.dedup();
    Entry {
        place: place(&buffer.place),
        heading: format!("{} at {}, {}", size(buffer.bytes), buffer.offset, contents(buffer)),
        facts,
        layouts: buffer.transfers.iter().map(|transfer| (transfer.instruction, transfer.layout)).collect(),
        ..Entry::default()
    }
}

pub fn contents(buffer: &Buffer) -> String {
    let tile = buffer.shape.as_ref().zip(buffer.element.as_ref()).map(|(shape, element)| tensor(shape, element));
    let tile = tile.unwrap_or_default();
    match (buffer.purpose, buffer.slots) {
        (Purpose::Ring, slots) | (Purpose::Tile, slots @ 2..) => {
            format!("a ring of {} of {tile}", count(slots, "tile"))
        }
        (Purpose::Tile, _) => format!("a tile of {tile}"),
        (Purpose::Barriers, slots) => count(slots, "mbarrier"),
        (Purpose::Conversion, _) => "scratch space for a layout conversion".into(),
        (Purpose::TensorMap, _) => "scratch space to make a tensor map".into(),
        (Purpose::Scratch, _) => format!("scratch space for {}", buffer.place.op),
    }
}

fn place(Place { line, op, name, source }: &Place) -> String {
    let line = line.map_or((*op).into(), |line| format!("line {line}"));
    let known: Vec<&str> = name.iter().chain(source).map(String::as_str).collect();
    if known.is_empty() { line } else { format!("{line} ({})", known.join(", ")) }
}

fn texts(remarks: &[Remark]) -> Vec<String> {
    remarks.iter().map(|remark| remark.text.clone()).collect()
}

pub fn dimensions(shape: &[u32]) -> String {
    shape.iter().map(u32::to_string).collect::<Vec<_>>().join("x")
}

pub fn tensor(shape: &[u32], element: &str) -> String {
    if shape.is_empty() { format!("one {element}") } else { format!("{} {element}", dimensions(shape)) }
}

pub fn size(bytes: u64) -> String {
    if bytes > 0 && bytes.is_multiple_of(1024) { format!("{} KiB", bytes / 1024) } else { format!("{bytes} bytes") }
}

pub fn count(number: u32, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
