//! Parses, verifies, prints and parses again.

#![no_main]

#[path = "../../dialect/tests/text/exercise.rs"]
mod exercise;

libfuzzer_sys::fuzz_target!(|text: &str| {
    exercise::exercise(text, exercise::options(text.len()));
});
