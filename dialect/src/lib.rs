//! Internal to Warploom: the IR, its text and its layouts.
