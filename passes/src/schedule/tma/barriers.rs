//! A ring of mbarriers, from its allocation to its end.

use warploom_dialect::layout::{CtaLayout, EncodingKind, SwizzledShared};
use warploom_dialect::ops::{InitBarrier, InvalBarrier, LocalDealloc};
use warploom_dialect::{Builder, Dims, Type, Value};

use crate::schedule::rings;

#[derive(Clone, Copy, Debug)]
pub struct Mbarriers {
    pub ring: Value,
    count: u32,
}

impl Mbarriers {
    /// Allocates and starts `count` mbarriers, each of whose phases ends with `arrivals`.
    pub fn start(b: &mut Builder<'_>, count: u32, arrivals: u32) -> Self {
        let order = Dims::from_slice(&[0]);
        let plain = SwizzledShared {
            vec: 1,
            per_phase: 1,
            max_phase: 1,
            order,
            cta: CtaLayout::along(1, None, b.ir.num_ctas()),
        };
        let encoding = b.ir.intern_encoding(EncodingKind::SwizzledShared(plain));
        let barriers = Self { ring: rings::allocate(b, count, &[1], Type::I64, encoding).out(b.ir), count };
        barriers.for_each(b, |b, barrier| _ = InitBarrier::build(b, barrier, arrivals));
        barriers
    }

    pub fn slot(self, b: &mut Builder<'_>, index: Value) -> Value {
        rings::slot(b, self.ring, index)
    }

    pub fn end(self, b: &mut Builder<'_>) {
        self.for_each(b, |b, barrier| _ = InvalBarrier::build(b, barrier));
        LocalDealloc::build(b, self.ring);
    }

    fn for_each(self, b: &mut Builder<'_>, build: impl Fn(&mut Builder<'_>, Value)) {
        for index in 0..self.count {
            let index = b.int(Type::I32, index.into());
            let barrier = self.slot(b, index);
            build(b, barrier);
        }
    }
}
