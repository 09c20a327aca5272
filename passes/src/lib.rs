//! Internal to Warploom: analyses and IR-to-IR passes.
