//! Passes that say rare things in common ops, so that the lowering to PTX knows fewer.

pub mod assumptions;
pub mod branches;
pub mod descriptor_params;
pub mod divisions;
pub mod expand_math;
pub mod f32_dot;
pub mod inline;
pub mod map_elementwise;
pub mod pack_programs;
pub mod products;
pub mod shapes;
pub mod tables;
mod tensors;
pub mod unswitch_padding;
pub mod windows;
