//! `warploom._native`: what the Python package needs of the `warploom` crate. `_native.pyi` has its types.
#![cfg(feature = "bindings")]

mod arguments;
mod candidate;
mod checkpoint;
mod codes;
mod compile;
mod dispatcher;
mod experts;
mod grouped;
mod launcher;
mod layout;
mod library;
mod linear;
mod matmul;
mod problem;
mod shortcut;
mod weights;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use super::checkpoint::Checkpoint;
    #[pymodule_export]
    use super::codes::{code_bits, weights_from_codes, weights_from_ternary, weights_with_layout};
    #[pymodule_export]
    use super::compile::{Kernel, compile, target_for_capability, targets};
    #[pymodule_export]
    use super::dispatcher::Dispatcher;
    #[pymodule_export]
    use super::experts::grouped_linear;
    #[pymodule_export]
    use super::grouped::{grouped_lists, grouped_stack};
    #[pymodule_export]
    use super::launcher::Launcher;
    #[pymodule_export]
    use super::layout::Layout;
    #[pymodule_export]
    use super::library::Library;
    #[pymodule_export]
    use super::linear::{WeightType, linear};
    #[pymodule_export]
    use super::matmul::matmul;
    #[pymodule_export]
    use super::problem::Problem;
    #[pymodule_export]
    use super::shortcut::Shortcut;
    #[pymodule_export]
    use super::weights::{Weights, current_type_json, describe_weights};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
