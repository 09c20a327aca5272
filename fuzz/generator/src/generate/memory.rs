//! Arrays in global memory, and the ways to reach a tile of one.

use super::arena::Span;
use super::fill::Fill;
use super::value::{list, pointer_to, type_of};
use super::{Element, Family, Generator, Input, Value};

/// Fits an i32, but twice it does not.
const LEAP: i64 = 0x6000_0000;

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Pointers(Reach),
    BlockPointer,
    Descriptor,
}

/// How far offsets go. The base is moved back by as much, so the buffer stays small.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    Near,
    /// One i64 offset past 2^31.
    Wide,
    /// Two i32 offsets whose sum is past 2^31.
    TwoLeaps,
}

pub struct Array {
    /// Which argument holds it, unless it lies in an arena.
    pub position: usize,
    /// Its place in an arena, if it lies in one.
    span: Option<Span>,
    geometry: Geometry,
    access: Access,
    tile: Vec<u32>,
    /// The address of its first element, or its descriptor.
    base: Value,
    extents: Vec<Value>,
    strides: Vec<Value>,
    /// The axes, fastest first.
    order: Vec<usize>,
    /// The axes along which the last tile sticks out.
    ragged: Vec<usize>,
    bound: Option<u64>,
}

/// The numbers that the kernel gets as values, in elements.
struct Geometry {
    skipped: u32,
    extents: Vec<u32>,
    strides: Vec<u32>,
}

impl Array {
    /// Where an element lies in the argument, if it is inside the array.
    pub fn index(&self, at: &[u32]) -> Option<usize> {
        let Geometry { skipped, extents, strides } = &self.geometry;
        let offset: u32 = at.iter().zip(strides).map(|(position, stride)| position * stride).sum();
        at.iter().zip(extents).all(|(position, extent)| position < extent).then_some((skipped + offset) as usize)
    }

    /// What a load of real numbers finds before anything is stored.
    pub fn number(&self, inputs: &[Input], at: &[u32]) -> f64 {
        let input = &inputs[self.position];
        self.index(at).map_or(0.0, |index| input.number(&input.bytes, index))
    }

    pub fn is_descriptor(&self) -> bool {
        self.access == Access::Descriptor
    }
}

impl Generator {
    /// A new argument, as a pointer to its first element.
    pub(super) fn buffer(&mut self, element: Element, count: u32, fill: Fill, is_aligned: bool) -> Value {
        let bytes = fill.bytes(&mut self.rng, element, count as usize);
        self.param(Input::buffer(element, bytes), pointer_to(element), is_aligned)
    }

    pub(super) fn offset(&mut self, pointers: &Value, offsets: &Value) -> Value {
        let shape = if pointers.rank() == 0 { &offsets.shape } else { &pointers.shape };
        let (pointers, offsets) = (self.spread(pointers, shape), self.spread(offsets, shape));
        let out = self.renamed(&pointers);
        self.line(format_args!("{out} = tt.addptr {pointers}, {offsets} : {}, {}", out.ty, offsets.ty));
        out
    }

    /// An array that is `tiles` long along each axis, or a little less.
    pub(super) fn array(&mut self, element: Element, tile: &[u32], tiles: &[u32], fill: Fill) -> Array {
        self.array_in(None, element, tile, tiles, fill)
    }

    /// In an arena, each program has an array of its own, and `fill` only says what it may be taken to hold.
    pub(super) fn array_in(
        &mut self,
        arena: Option<usize>,
        element: Element,
        tile: &[u32],
        tiles: &[u32],
        fill: Fill,
    ) -> Array {
        let suits_descriptor = tile[tile.len() - 1] as usize * element.bytes() >= 16;
        let is_of_rows = self.family == Family::Rows;
        let access = match self.rng.u32(..16) {
            0..=3 if is_of_rows => Access::Pointers(Reach::Near),
            0..=3 if suits_descriptor => Access::Descriptor,
            5..=8 if suits_descriptor && self.seeks_producer => Access::Descriptor,
            4 | 5 => Access::BlockPointer,
            6 => Access::Pointers(Reach::Wide),
            7 => Access::Pointers(Reach::TwoLeaps),
            _ => Access::Pointers(Reach::Near),
        };
        let (rank, is_descriptor) = (tile.len(), access == Access::Descriptor);
        let mut order: Vec<usize> = (0..rank).rev().collect();
        if rank > 1 && !is_descriptor && self.one_in(3) {
            order.swap(0, 1);
        }
        // Padding would be a scale of 2^-127, among others near 1.
        let may_pad = !matches!(fill, Fill::Scales { .. });
        let ragged: Vec<usize> = (0..rank).filter(|_| may_pad && self.one_in(if is_of_rows { 2 } else { 4 })).collect();
        let mut extents: Vec<u32> = tile.iter().zip(tiles).map(|(size, count)| size * count).collect();
        for &axis in &ragged {
            let granule = if axis != order[0] || !self.seeks_producer { self.pick(&[1, 16]) } else { 16 };
            extents[axis] -= self.rng.u32(..tile[axis]) / granule * granule;
        }
        let is_aligned = is_descriptor || is_of_rows || !self.spoils_one_in(5);
        let (mut strides, mut stride) = (vec![0; rank], if !is_aligned && self.one_in(4) { 2 } else { 1 });
        for &axis in &order {
            strides[axis] = stride;
            stride *= extents[axis];
            stride = match is_aligned {
                true if is_of_rows => self.row_stride(stride),
                true => stride.next_multiple_of(16),
                false => stride + self.rng.u32(..3),
            };
        }
        let skipped = if is_aligned { 0 } else { self.pick(&[0, 1, 2, 4]) };
        let last: u32 = extents.iter().zip(&strides).map(|(extent, stride)| (extent - 1) * stride).sum();

        let (position, has_hint) = (self.inputs.len(), is_aligned || self.rng.bool());
        let (geometry, count) =
            (Geometry { skipped, extents: extents.clone(), strides: strides.clone() }, skipped + last + 1);
        let (view, span) = arena.map(|arena| self.view_of(arena, element, count, has_hint)).unzip();
        let mut base = view.unwrap_or_else(|| self.buffer(element, count, fill, has_hint));
        let is_far = matches!(access, Access::Pointers(Reach::Wide | Reach::TwoLeaps));
        let shift = i64::from(skipped) - if is_far { 2 * LEAP } else { 0 };
        if shift != 0 {
            let shift = self.number(Element::I64, shift);
            base = self.offset(&base, &shift);
        }
        let extent_type = if access == Access::BlockPointer { Element::I64 } else { Element::I32 };
        let stride_type = if matches!(access, Access::Pointers(_)) { Element::I32 } else { Element::I64 };
        let extents: Vec<Value> = extents.iter().map(|&extent| self.number(extent_type, extent.into())).collect();
        let stride = |&stride: &u32| match stride {
            1 => self.constant(&[], stride_type, 1.0),
            _ if is_of_rows => self.argument(stride_type, stride.into(), false),
            _ => self.number(stride_type, stride.into()),
        };
        let strides: Vec<Value> = strides.iter().map(stride).collect();
        if is_descriptor {
            base = self.descriptor(&base, &extents, &strides, tile);
        }
        Array {
            position,
            span,
            geometry,
            access,
            tile: tile.to_vec(),
            base,
            extents,
            strides,
            order,
            ragged,
            bound: fill.bound(),
        }
    }

    /// The coordinates along `axis` of the tile at `origin`.
    fn coordinates(&mut self, array: &Array, origin: &[Value], axis: usize) -> Value {
        let range = self.range(array.tile[axis]);
        let start = self.spread(&origin[axis], &range.shape);
        let coordinates = self.binary("addi", &start, &range);
        self.along(&coordinates, axis, array.tile.len())
    }

    /// What a load or store of the tile at `origin` takes: pointers, a block pointer or the descriptor.
    pub(super) fn address(&mut self, array: &Array, origin: &[Value]) -> Value {
        let Array { base, tile, .. } = array;
        let reach = match array.access {
            Access::Pointers(reach) => reach,
            Access::Descriptor => return base.clone(),
            Access::BlockPointer => {
                return self.block_pointer(base, &array.extents, &array.strides, origin, tile, &array.order);
            }
        };
        let mut terms = Vec::new();
        for axis in 0..tile.len() {
            let coordinates = self.coordinates(array, origin, axis);
            let stride = self.spread(&array.strides[axis], &coordinates.shape);
            terms.push(self.binary("muli", &coordinates, &stride));
        }
        let leaps: &[(Element, i64)] = match reach {
            Reach::Near => &[],
            Reach::Wide => &[(Element::I64, 2 * LEAP)],
            Reach::TwoLeaps => &[(Element::I32, LEAP); 2],
        };
        if terms.len() < leaps.len() {
            terms.push(self.constant(tile, Element::I32, 0.0));
        }
        for (term, &(element, leap)) in terms.iter_mut().zip(leaps) {
            let (near, leap) = (self.cast(term, element), self.number(element, leap));
            let leap = self.spread(&leap, &near.shape);
            *term = self.binary("addi", &near, &leap);
        }
        let mut pointers = self.offset(base, &terms[0]);
        pointers = self.spread(&pointers, tile);
        if reach == Reach::Near && terms.len() > 1 && self.rng.bool() {
            let terms: Vec<Value> = terms.iter().map(|term| self.spread(term, tile)).collect();
            let total = terms[1..].iter().fold(terms[0].clone(), |total, term| self.binary("addi", &total, term));
            return self.offset(base, &total);
        }
        terms[1..].iter().fold(pointers, |pointers, term| self.offset(&pointers, term))
    }

    /// The address of the next tile along `axis`.
    pub(super) fn advance(&mut self, array: &Array, address: &Value, axis: usize) -> Value {
        match array.access {
            Access::Descriptor => address.clone(),
            Access::Pointers(_) => {
                let step = self.binary_with("muli", &array.strides[axis], array.tile[axis]);
                self.offset(address, &step)
            }
            Access::BlockPointer => {
                let step = |(other, &size): (usize, &u32)| self.int(if other == axis { size } else { 0 });
                let steps = list(array.tile.iter().enumerate().map(step));
                let (out, block) = (self.renamed(address), type_of(&array.tile, address.element));
                self.line(format_args!("{out} = tt.advance {address}, [{steps}] : <{block}>"));
                out
            }
        }
    }

    fn mask(&mut self, array: &Array, origin: &[Value]) -> Option<Value> {
        let mut mask = None;
        for &axis in &array.ragged {
            let coordinates = self.coordinates(array, origin, axis);
            let extent = self.spread(&array.extents[axis], &coordinates.shape);
            let inside = self.compare("slt", &coordinates, &extent);
            let inside = self.spread(&inside, &array.tile);
            mask = Some(mask.map_or(inside.clone(), |mask| self.binary("andi", &mask, &inside)));
        }
        mask
    }

    pub(super) fn load_at(&mut self, array: &Array, origin: &[Value]) -> Value {
        let address = self.address(array, origin);
        self.load_tile(array, &address, origin)
    }

    pub(super) fn load_tile(&mut self, array: &Array, address: &Value, origin: &[Value]) -> Value {
        array.span.iter().for_each(|span| self.touch(span, false));
        let out = match array.access {
            Access::Descriptor => self.load_block(address, origin, &array.tile),
            Access::BlockPointer => self.load_checked(address, &array.tile, &array.ragged),
            Access::Pointers(_) => {
                let other = u32::from(array.bound.is_some() && self.spoils_one_in(4));
                let mask = self.mask(array, origin);
                self.load_masked(address, mask, other)
            }
        };
        out.within(array.bound)
    }

    pub(super) fn store_tile(&mut self, array: &Array, origin: &[Value], x: &Value) {
        array.span.iter().for_each(|span| self.touch(span, true));
        let address = self.address(array, origin);
        let rest = match array.access {
            Access::Descriptor => {
                if matches!(x.element, Element::I32 | Element::I64) && self.rng.bool() {
                    let kind = self.pick(&["add", "min", "max", "and", "or", "xor"]);
                    let (origin, types) = (list(origin), format!("{}, {}", address.ty, x.ty));
                    return self.line(format_args!("tt.descriptor_reduce {kind}, {address}[{origin}], {x} : {types}"));
                }
                return self.store_block(&address, origin, x);
            }
            _ if array.ragged.is_empty() => String::new(),
            Access::BlockPointer => format!(" {{boundaryCheck = array<i32: {}>}}", list(&array.ragged)),
            Access::Pointers(_) => format!(", {}", list(self.mask(array, origin))),
        };
        self.line(format_args!("tt.store {address}, {x}{rest} : {}", address.ty));
    }

    /// One tile for each slot along `axis`: how many there are along each axis, and the origin of the current one.
    pub(super) fn slot_tiles(&mut self, tile: &[u32], axis: usize) -> (Vec<u32>, Vec<Value>) {
        let (mut tiles, mut origin) = (vec![1; tile.len()], vec![self.int(0); tile.len()]);
        let slot = self.slot.clone();
        (tiles[axis], origin[axis]) = (slot.count, self.binary_with("muli", &slot.index, tile[axis]));
        (tiles, origin)
    }

    /// Pointers into a new buffer, which no other slot has.
    pub(super) fn own_pointers(&mut self, shape: &[u32], element: Element, fill: Fill) -> Value {
        if shape.is_empty() {
            let slot = self.slot.clone();
            let base = self.buffer(element, slot.count, fill, true);
            return self.offset(&base, &slot.index);
        }
        let (tiles, origin) = self.slot_tiles(shape, 0);
        let (count, position) = (shape.iter().product::<u32>(), self.rng.usize(..shape.len()));
        let base = self.buffer(element, count * tiles[0], fill, true);
        let start = self.binary_with("muli", &origin[0], count / shape[0]);
        let base = self.offset(&base, &start);
        self.dense_pointers(&base, shape, position)
    }

    /// Pointers to the elements from `base` on. Axis `fastest` is contiguous, and the others follow it in a cycle.
    pub(super) fn dense_pointers(&mut self, base: &Value, shape: &[u32], fastest: usize) -> Value {
        let (mut pointers, mut stride) = (base.clone(), 1);
        for axis in (0..shape.len()).map(|axis| (axis + fastest) % shape.len()) {
            let positions = self.positions(shape, axis);
            let offsets = self.binary_with("muli", &positions, stride);
            (pointers, stride) = (self.offset(&pointers, &offsets), stride * shape[axis]);
        }
        pointers
    }

    pub(super) fn load_through(&mut self, pointers: &Value, mask_and_other: &[Value]) -> Value {
        let out = self.fresh(&pointers.shape, pointers.element);
        let operands = list([pointers].into_iter().chain(mask_and_other));
        self.line(format_args!("{out} = tt.load {operands} : {}", pointers.ty));
        out
    }

    /// Lanes that are masked off get `other`.
    pub(super) fn load_masked(&mut self, pointers: &Value, mask: Option<Value>, other: u32) -> Value {
        let mask_and_other = mask.map(|mask| vec![mask, self.constant_like(pointers, other)]);
        self.load_through(pointers, &mask_and_other.unwrap_or_default())
    }

    pub(super) fn store_through(&mut self, pointers: &Value, x: &Value) {
        self.line(format_args!("tt.store {pointers}, {x} : {}", pointers.ty));
    }

    /// A load from a new buffer.
    pub(super) fn input(&mut self, shape: &[u32], element: Element, fill: Fill) -> Value {
        if shape.is_empty() {
            let pointer = self.own_pointers(shape, element, fill);
            return self.load_through(&pointer, &[]).within(fill.bound());
        }
        let axis = self.rng.usize(..shape.len());
        let (tiles, origin) = self.slot_tiles(shape, axis);
        let array = self.array(element, shape, &tiles, fill);
        self.load_at(&array, &origin)
    }

    pub(super) fn storable(&mut self, x: &Value) -> Value {
        if x.element == Element::I1 { self.cast(x, Element::I8) } else { x.clone() }
    }

    /// Stores to a new buffer, and returns its position among the arguments.
    pub(super) fn store(&mut self, x: &Value) -> usize {
        let (x, position) = (self.storable(x), self.inputs.len());
        if x.rank() == 0 {
            let pointer = self.own_pointers(&[], x.element, Fill::whole(3));
            self.store_through(&pointer, &x);
            return position;
        }
        let axis = self.rng.usize(..x.rank());
        let (tiles, origin) = self.slot_tiles(&x.shape, axis);
        let array = self.array(x.element, &x.shape, &tiles, Fill::whole(3));
        self.store_tile(&array, &origin, &x);
        array.position
    }

    /// Through global memory and back, where other threads may read each element.
    pub(super) fn round_trip(&mut self, x: &Value) -> Value {
        let x = self.storable(x);
        let mut pointers = self.own_pointers(&x.shape, x.element, Fill::whole(3));
        self.store_through(&pointers, &x);
        self.line("gpu.barrier");
        if x.rank() > 1 {
            pointers = self.transpose(&pointers);
        }
        self.load_through(&pointers, &[]).within(x.bound)
    }

    /// Adds to a tile that the program's other iterations add to as well, so its loads and stores must keep their order.
    pub(super) fn update_in_place(&mut self, x: &Value) {
        let x = self.computable(x);
        let pointers = self.program_pointers(&x.shape, x.element);
        let old = self.load_through(&pointers, &[]);
        let new = self.add_any(&old, &x);
        self.store_through(&pointers, &new);
    }

    fn program_pointers(&mut self, shape: &[u32], element: Element) -> Value {
        let slot = std::mem::replace(&mut self.slot, self.program.clone());
        let pointers = self.own_pointers(shape, element, Fill::whole(7));
        self.slot = slot;
        pointers
    }

    /// Indices below `count` that depend on `x`. Small integers keep their pattern, for axis analysis to find.
    pub(super) fn indices(&mut self, x: &Value, count: u32) -> Value {
        let integers =
            if x.element.is_float() { self.whole(x, Element::I32, 1000) } else { self.cast(x, Element::I32) };
        match count.is_power_of_two() && self.rng.bool() {
            true => self.binary_with("andi", &integers, count - 1),
            false => self.binary_with("remui", &integers, count),
        }
    }

    /// A load at computed addresses, under a computed mask.
    pub(super) fn look_up(&mut self, x: &Value) -> Value {
        let (count, element) = (self.pick(&[4, 24, 64, 1024]), self.element());
        let element = if element == Element::I1 { Element::I8 } else { element };
        let (table, indices) = (self.buffer(element, count, Fill::Any, true), self.indices(x, count));
        let pointers = self.offset(&table, &indices);
        if self.rng.bool() {
            return self.load_through(&pointers, &[]);
        }
        let like = Value::new(String::new(), &x.shape, element);
        let mask_and_other = [self.condition(x), self.partner(&like)];
        self.load_through(&pointers, &mask_and_other)
    }
}
