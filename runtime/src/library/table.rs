//! A map whose keys are problems of any type. A look-up allocates nothing.

use std::any::Any;
use std::hash::{BuildHasher, Hash};
use std::sync::{PoisonError, RwLock};

use rustc_hash::{FxBuildHasher, FxHashMap};

/// Sizes are part of a problem, so a server may never stop seeing new ones. A full table starts again: its values are
/// cheap to remake while their code stays loaded.
const MAX_HASHES: usize = 1 << 14;

type Entries<V> = Vec<(Box<dyn Any + Send + Sync>, V)>;

pub struct Table<V> {
    entries: RwLock<FxHashMap<u64, Entries<V>>>,
    max_hashes: usize,
}

impl<V> Table<V> {
    pub fn with_limit(max_hashes: usize) -> Self {
        Self { entries: RwLock::default(), max_hashes }
    }
}

impl<V> Default for Table<V> {
    fn default() -> Self {
        Self::with_limit(MAX_HASHES)
    }
}

fn find<K: PartialEq + 'static, V: Clone>(entries: &Entries<V>, key: &K) -> Option<V> {
    entries.iter().find(|(known, _)| known.downcast_ref() == Some(key)).map(|(_, value)| value.clone())
}

impl<V: Clone> Table<V> {
    pub fn get<K: Hash + PartialEq + 'static>(&self, key: &K) -> Option<V> {
        find(self.entries.read().unwrap_or_else(PoisonError::into_inner).get(&FxBuildHasher.hash_one(key))?, key)
    }

    /// Returns what the table then has, which is another thread's value if that came first.
    pub fn insert<K: Hash + PartialEq + Clone + Send + Sync + 'static>(&self, key: &K, value: V) -> V {
        let mut table = self.entries.write().unwrap_or_else(PoisonError::into_inner);
        if table.len() >= self.max_hashes {
            table.clear();
        }
        let entries = table.entry(FxBuildHasher.hash_one(key)).or_default();
        find(entries, key).unwrap_or_else(|| {
            // A key with a NaN in it would never be found again.
            if key.clone() == *key {
                entries.push((Box::new(key.clone()), value.clone()));
            }
            value
        })
    }

    pub fn clear(&self) {
        self.entries.write().unwrap_or_else(PoisonError::into_inner).clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_of_different_types_are_apart_and_the_first_value_stays() {
        let table = Table::default();
        assert_eq!([table.insert(&7u32, 'a'), table.insert(&7i32, 'b'), table.insert(&7u32, 'c')], ['a', 'b', 'a']);
        assert_eq!([table.get(&7u32), table.get(&7i32), table.get(&7u64)], [Some('a'), Some('b'), None]);
    }

    #[test]
    fn it_does_not_grow_for_ever() {
        let table = Table::default();
        (0..=MAX_HASHES).for_each(|key| _ = table.insert(&key, key));
        assert_eq!([table.get(&0usize), table.get(&MAX_HASHES)], [None, Some(MAX_HASHES)]);
    }
}
