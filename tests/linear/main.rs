//! Products with low-bit weights against a float64 reference: in the simulator, and on the GPU if there is one.

mod exact;
mod machine;
mod ranges;
mod reference;
mod sweep;
