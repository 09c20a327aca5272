//! The checks that an op's declaration names under `verify`.
