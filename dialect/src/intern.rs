//! Tables in which equal values share one index.

use std::hash::Hash;
use std::marker::PhantomData;
use std::ops::Index;

use cranelift_entity::EntityRef;
use indexmap::{Equivalent, IndexSet};
use rustc_hash::FxBuildHasher;

#[derive(Clone, Debug)]
pub(crate) struct Interner<K, V> {
    values: IndexSet<V, FxBuildHasher>,
    key: PhantomData<K>,
}

impl<K: EntityRef, V: Hash + Eq> Interner<K, V> {
    /// A table whose first indices are those of `values`, in order.
    pub fn starting_with(values: impl IntoIterator<Item = V>) -> Self {
        Self { values: values.into_iter().collect(), key: PhantomData }
    }

    pub fn intern(&mut self, value: V) -> K {
        K::new(self.values.insert_full(value).0)
    }

    pub fn find(&self, value: &(impl Hash + Equivalent<V> + ?Sized)) -> Option<K> {
        self.values.get_index_of(value).map(K::new)
    }
}

impl<K: EntityRef, V> Index<K> for Interner<K, V> {
    type Output = V;

    fn index(&self, key: K) -> &V {
        &self.values[key.index()]
    }
}

/// Declares a 32-bit index type.
macro_rules! entity {
    ($(#[$doc:meta])* $name:ident, $prefix:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(u32);
        cranelift_entity::entity_impl!($name, $prefix);
    };
}
pub(crate) use entity;
