//! `warploom._native`: what the Python package needs of the `warploom` crate. `_native.pyi` has its types.
#![cfg(feature = "bindings")]

mod arguments;
mod checkpoint;
mod compile;
mod experts;
mod grouped;
mod launcher;
mod library;
mod problem;
mod weights;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use super::checkpoint::Checkpoint;
    #[pymodule_export]
    use super::compile::{Kernel, compile, target_for_capability, targets};
    #[pymodule_export]
    use super::experts::grouped_linear;
    #[pymodule_export]
    use super::grouped::{grouped_lists, grouped_stack};
    #[pymodule_export]
    use super::launcher::Launcher;
    #[pymodule_export]
    use super::library::Library;
    #[pymodule_export]
    use super::problem::{Problem, matmul};
    #[pymodule_export]
    use super::weights::{Weights, current_type_json, describe_weights, linear};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
