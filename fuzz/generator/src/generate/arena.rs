//! Memory that several parameters point into.
//!
//! Each program has a region of an arena to itself, so programs never race. Every view starts near the start of the
//! region, so views overlap.

use std::ops::Range;

use warploom_harness::alias::Place;

use super::fill::Fill;
use super::value::pointer_to;
use super::{Element, Generator, Input, Value};

/// Regions keep every alignment that a parameter is promised, also when counted in elements.
const REGION_ALIGNMENT: usize = 256;

pub struct Arena {
    /// The type of every view and the bound on the whole numbers in it, if dots need one. Stores keep to it.
    pub contents: Option<(Element, u64)>,
    /// The first has the buffer.
    views: Vec<View>,
    /// The bytes of one program's region that are in use.
    extent: usize,
}

#[derive(Clone)]
struct View {
    position: usize,
    pointer: Value,
    offset: usize,
    is_aligned: bool,
    /// The argument that holds the size of a region in elements, and its position.
    stride: Option<(Value, usize)>,
}

/// The bytes of a region that are reached through one parameter.
#[derive(Clone)]
pub struct Span {
    arena: usize,
    parameter: usize,
    bytes: Range<usize>,
}

pub struct Touch {
    span: Span,
    pub writes: bool,
    /// False inside a loop of no trips.
    runs: bool,
}

impl Generator {
    pub(super) fn new_arena(&mut self, contents: Option<(Element, u64)>) -> usize {
        self.arenas.push(Arena { contents, views: Vec::new(), extent: 0 });
        self.arenas.len() - 1
    }

    /// A pointer to `count` elements of this program's region: mostly through a new parameter.
    pub(super) fn view_of(&mut self, arena: usize, element: Element, count: u32, is_aligned: bool) -> (Value, Span) {
        let size = count as usize * element.bytes();
        let fits = |view: &&View| view.pointer.element == element && (view.is_aligned || !is_aligned);
        let old: Vec<View> = self.arenas[arena].views.iter().filter(fits).cloned().collect();
        let view = match !old.is_empty() && self.one_in(5) {
            true => self.pick(&old),
            false => self.new_view(arena, element, size, is_aligned),
        };
        let span = Span { arena, parameter: view.position, bytes: view.offset..view.offset + size };
        self.arenas[arena].extent = self.arenas[arena].extent.max(span.bytes.end);
        let Some((stride, _)) = view.stride else { return (view.pointer, span) };
        let start = self.binary("muli", &self.program.index.clone(), &stride);
        (self.offset(&view.pointer, &start), span)
    }

    fn new_view(&mut self, arena: usize, element: Element, size: usize, is_aligned: bool) -> View {
        let owner = self.arenas[arena].views.first().map(|view| view.position);
        let granule = if is_aligned { 16 } else { element.bytes() };
        let offset = match self.rng.u32(..4) {
            0 if owner.is_some() => self.rng.usize(..size.min(4 * granule)),
            1 if owner.is_some() => self.rng.usize(..=size / 2),
            _ => 0,
        };
        let (offset, position) = (offset / granule * granule, self.inputs.len());
        let alias = owner.map(|of| Place { of, offset });
        let input = Input { alias, ..Input::buffer(element, vec![0; element.bytes()]) };
        let pointer = self.param(input, pointer_to(element), is_aligned);
        let stride = (self.program.count > 1)
            .then(|| (self.param(Input::scalar(Element::I32, Vec::new()), "i32".into(), true), position + 1));
        let view = View { position, pointer, offset, is_aligned, stride };
        self.arenas[arena].views.push(view.clone());
        view
    }

    /// Gives the arguments their values, now that the size of each region is known.
    pub(super) fn fill_arenas(&mut self) {
        for Arena { contents, views, extent } in std::mem::take(&mut self.arenas) {
            let Some(owner) = views.first() else { continue };
            let (region, element) = (extent.next_multiple_of(REGION_ALIGNMENT), owner.pointer.element);
            let fill = contents.map_or(Fill::Any, |(_, bound)| Fill::whole(bound));
            let count = region * self.program.count as usize / element.bytes();
            self.inputs[owner.position].bytes = fill.bytes(&mut self.rng, element, count);
            for View { pointer, stride, .. } in &views {
                let Some((_, position)) = stride else { continue };
                self.inputs[*position].bytes = ((region / pointer.element.bytes()) as u32).to_le_bytes().into();
            }
        }
    }

    pub(super) fn touch(&mut self, span: &Span, writes: bool) {
        self.touches.push(Touch { span: span.clone(), writes, runs: self.loops.iter().all(|&trips| trips > 0) });
    }

    /// Whether a store overlaps an access through another parameter.
    pub(super) fn has_conflicting_parameters(&self) -> bool {
        let running = || self.touches.iter().filter(|touch| touch.runs);
        let conflict = |a: &Span, b: &Span| {
            let overlap = a.bytes.start < b.bytes.end && b.bytes.start < a.bytes.end;
            a.arena == b.arena && a.parameter != b.parameter && overlap
        };
        running().any(|store| store.writes && running().any(|other| conflict(&store.span, &other.span)))
    }
}
