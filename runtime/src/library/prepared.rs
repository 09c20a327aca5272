//! Problems that were prepared ahead in bulk, as for each M that a server may see.
//!
//! Choosing a configuration takes hundreds of microseconds, and a whole plan takes kilobytes. So only the choice is kept
//! for each problem, and its first call makes the plan from that.

use std::sync::{Arc, Mutex, Weak};

use rustc_hash::FxHashMap;

use super::plan::Recipe;
use super::table::Table;
use super::{Executor, Plan, Runnable, lock};
use crate::Error;
use crate::tuner::in_parallel;

/// Enough for the layers of a model at one M. With more, each plan would take fresh pages of memory, whose faults cost
/// more than making it again.
const RECENT_PLANS: usize = 128;

/// The choices for problems that differ only in M.
type ByRows = Mutex<FxHashMap<u32, Weak<Recipe>>>;

pub struct Prepared {
    /// By [`Runnable::without_rows`].
    families: Table<Arc<ByRows>>,
    /// Owns each distinct recipe, under the tuning key of the problems that use it.
    recipes: Mutex<FxHashMap<String, Vec<Arc<Recipe>>>>,
    /// Those that were made from recipes lately.
    pub(super) plans: Table<Arc<Plan>>,
}

impl Default for Prepared {
    fn default() -> Self {
        Self {
            families: Table::with_limit(usize::MAX),
            recipes: Mutex::default(),
            plans: Table::with_limit(RECENT_PLANS),
        }
    }
}

impl Prepared {
    /// The problem must be valid.
    pub(super) fn get<O: Runnable>(&self, operation: &O) -> Option<Arc<Recipe>> {
        let (family, rows) = operation.without_rows();
        let by_rows = self.families.get(&family)?;
        lock(&by_rows).get(&rows)?.upgrade()
    }

    fn insert<O: Runnable>(&self, operation: &O, recipe: &Recipe) {
        let mut recipes = lock(&self.recipes);
        let known = recipes.entry(operation.tuning_key()).or_default();
        let index = known.iter().position(|other| other.is_same_as(recipe)).unwrap_or_else(|| {
            known.push(Arc::new(recipe.clone()));
            known.len() - 1
        });
        let (family, rows) = operation.without_rows();
        let by_rows = self.families.insert(&family, Arc::default());
        lock(&by_rows).insert(rows, Arc::downgrade(&known[index]));
    }

    /// Drops the choices that a new tuning result replaces.
    pub(super) fn forget(&self, tuning_key: &str) {
        lock(&self.recipes).remove(tuning_key);
        self.plans.clear();
    }
}

impl Executor {
    /// Makes the choice that the first call would for each problem, and loads its code.
    pub fn prepare_all<O: Runnable>(&self, operations: &[&O]) -> Result<(), Error> {
        operations.iter().try_for_each(|operation| operation.validate())?;
        // Neighbours mostly share their kernels, so threads that took them in order would all wait for one compilation.
        let mut scattered: Vec<usize> = (0..operations.len()).collect();
        scattered.sort_unstable_by_key(|index| index.reverse_bits());
        // Loading code while another thread tunes would spoil its times.
        let threads = if self.settings.autotune { 1 } else { self.compile_threads() };
        in_parallel(threads, &scattered, |_, &index| self.prepare_one(operations[index])).into_iter().collect()
    }

    fn prepare_one<O: Runnable>(&self, operation: &O) -> Result<(), Error> {
        if self.prepared.get(operation).is_some() {
            return Ok(());
        }
        let _current = self.gpu.enter()?;
        // An external candidate has no recipe, and nothing to compile either.
        if let Some(recipe) = self.choose(operation, self.settings.autotune)?.recipe() {
            self.prepared.insert(operation, recipe);
        }
        Ok(())
    }
}
