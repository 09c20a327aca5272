//! The report as one page. It has no script and fetches nothing, and its policy forbids both.

use std::fmt::{self, Display, Write};

use super::pictures;
use super::prose::{self, Entry, SHARED_MEMORY, Section};
use super::report::{Layout, Report};

const STYLE: &str = include_str!("page.css");
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";
const LAYOUTS: &str = "Layouts";

/// Text that stays text, in an element or in a quoted attribute. Every string of the report goes through this.
pub struct Text<'a>(pub &'a str);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| match character {
            '&' => f.write_str("&amp;"),
            '<' => f.write_str("&lt;"),
            '>' => f.write_str("&gt;"),
            '"' => f.write_str("&quot;"),
            '\'' => f.write_str("&#39;"),
            _ => f.write_char(prose::visible(character)),
        })
    }
}

pub fn page(report: &Report) -> String {
    fmt::from_fn(|out| write_page(out, report)).to_string()
}

fn write_page(out: &mut impl Write, report: &Report) -> fmt::Result {
    let (kernel, sections) = (Text(&report.kernel), prose::sections(report));
    writeln!(out, "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">")?;
    writeln!(out, r#"<meta http-equiv="Content-Security-Policy" content="{POLICY}">"#)?;
    writeln!(out, r#"<meta name="viewport" content="width=device-width, initial-scale=1">"#)?;
    writeln!(out, "<title>{kernel}, explained</title>\n<style>\n{STYLE}</style>")?;
    writeln!(out, "<header><h1>{kernel}</h1><p>{} {}</p><nav>", Text(&report.file), Text(&prose::launch(report)))?;
    for title in sections.iter().map(|section| section.title).chain([LAYOUTS]) {
        writeln!(out, r##"<a href="#{}">{title}</a>"##, anchor(title))?;
    }
    writeln!(out, "</nav></header>")?;
    sections.iter().try_for_each(|it| section(out, it, report))?;

    writeln!(out, r#"<section id="{}"><h2>{LAYOUTS}</h2>"#, anchor(LAYOUTS))?;
    writeln!(
        out,
        "<p>Which thread holds each element, and in which of its registers. Thread 32w + l is lane l of warp w."
    )?;
    writeln!(out, "Registers are counted in elements. Each warp has a colour, which darkens from lane to lane.</p>")?;
    report.layouts.iter().enumerate().try_for_each(|(number, it)| layout(out, number, it, &sections))?;
    writeln!(out, "</section>\n</html>")
}

fn anchor(title: &str) -> String {
    title.to_lowercase().replace(' ', "-")
}

fn section(out: &mut impl Write, Section { title, summary, entries }: &Section, report: &Report) -> fmt::Result {
    writeln!(out, r#"<section id="{}"><h2>{title}</h2>"#, anchor(title))?;
    summary.iter().try_for_each(|summary| writeln!(out, "<p>{}</p>", Text(summary)))?;
    let has_picture = *title == SHARED_MEMORY && !entries.is_empty();
    if has_picture {
        write!(out, r#"<div class="wide">"#)?;
        pictures::lifetimes(out, &report.shared_memory)?;
        writeln!(out, "</div>")?;
    }
    for (number, Entry { place, heading, facts, picture, remarks, layouts }) in entries.iter().enumerate() {
        write!(out, r#"<article id="{}-{number}"><div class="place">{}</div><div><h3>"#, anchor(title), Text(place))?;
        if has_picture {
            let class = pictures::class_of(&report.shared_memory.buffers[number]);
            write!(out, r#"<span class="key {class}">{}</span> "#, number + 1)?;
        }
        writeln!(out, "{}</h3>", Text(heading))?;
        facts.iter().try_for_each(|fact| writeln!(out, "<p>{}</p>", Text(fact)))?;
        if !picture.is_empty() {
            writeln!(out, r#"<pre class="wide">"#)?;
            picture.iter().try_for_each(|line| writeln!(out, "{}", Text(line)))?;
            writeln!(out, "</pre>")?;
        }
        remarks.iter().try_for_each(|remark| writeln!(out, r#"<p class="remark">{}</p>"#, Text(remark)))?;
        write!(out, r#"</div><div class="links">"#)?;
        for (part, layout) in layouts {
            write!(out, r##"<a href="#layout-{layout}">{part}: layout {layout}</a>"##)?;
        }
        writeln!(out, "</div></article>")?;
    }
    writeln!(out, "</section>")
}

fn layout(out: &mut impl Write, number: usize, layout: &Layout, sections: &[Section]) -> fmt::Result {
    let (shape, held) = (prose::dimensions(&layout.shape), prose::count(layout.map.registers() as u32, "element"));
    write!(out, r#"<figure id="layout-{number}"><h3>Layout {number}: {shape}, {}</h3>"#, layout.kind)?;
    write!(out, "<p>{held} in each thread.")?;
    if let copies @ 2.. = 1u32 << layout.map.cluster_copy_bits().count_ones() {
        write!(out, " {copies} threads hold each element; the first is shown.")?;
    }
    write!(out, " Used at")?;
    for Section { title, entries, .. } in sections {
        let users = entries.iter().enumerate().filter(|(_, entry)| entry.layouts.iter().any(|used| used.1 == number));
        for (index, entry) in users {
            let line = entry.place.split(" (").next().unwrap_or_default();
            write!(out, r##" <a class="use" href="#{}-{index}">{title}, {}</a>"##, anchor(title), Text(line))?;
        }
    }
    writeln!(out, "</p>")?;
    pictures::layout(out, &layout.map)?;
    writeln!(out, "<details><summary>Encoding</summary><code>{}</code></details></figure>", Text(&layout.encoding))
}
