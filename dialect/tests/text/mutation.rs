//! Seeded damage to valid texts. Most of it keeps the syntax, so that it reaches the verifier.

use fastrand::Rng;

use crate::exercise::{exercise, options};
use crate::valid_inputs;

const NUMBERS: [&str; 12] = ["0", "1", "2", "3", "4", "8", "64", "-1", "1048576", "2147483648", "4294967295", "1.5"];

/// Words, and the single characters between them.
fn tokens(text: &str) -> Vec<&str> {
    let is_word = |c: char| c.is_alphabetic() || "%#^@_.".contains(c);
    let mut tokens = Vec::new();
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '0'..='9' => rest.find(|c: char| !c.is_ascii_digit()),
            'x' => Some(1),
            _ if is_word(first) => rest.find(|c: char| !is_word(c) && !c.is_ascii_digit()),
            _ => Some(first.len_utf8()),
        };
        let token;
        (token, rest) = rest.split_at(length.unwrap_or(rest.len()));
        tokens.push(token);
    }
    tokens
}

fn mutate(random: &mut Rng, text: &str) -> String {
    let mut tokens = tokens(text);
    let at = std::iter::repeat_with(|| random.usize(..tokens.len())).take(9).find(|&at| tokens[at] != " ").unwrap_or(0);
    let old = tokens[at];
    let kind =
        |token: &str| token.chars().next().map(|c| (c.is_ascii_digit(), if c.is_alphanumeric() { 'a' } else { c }));
    let similar: Vec<_> = tokens.iter().copied().filter(|token| kind(token) == kind(old) && *token != old).collect();
    let new = match random.choice(similar) {
        _ if old.starts_with(|c: char| c.is_ascii_digit()) && random.bool() => NUMBERS[random.usize(..NUMBERS.len())],
        Some(similar) => similar,
        None => tokens[random.usize(..tokens.len())],
    };
    match random.u32(..10) {
        0 => tokens.truncate(at + 1),
        1 => drop(tokens.drain(at..tokens.len().min(at + random.usize(1..6)))),
        2 => {
            let mut lines: Vec<_> = text.lines().collect();
            let (a, b) = (random.usize(..lines.len()), random.usize(..lines.len()));
            lines.swap(a, b);
            return lines.join("\n");
        }
        // Changing every occurrence keeps the uses of a type in step.
        3..6 => tokens.iter_mut().filter(|token| **token == old).for_each(|token| *token = new),
        _ => tokens[at] = new,
    }
    tokens.concat()
}

/// `WARPLOOM_MUTATIONS` sets the number of mutants of each input.
#[test]
fn damaged_text_is_refused_or_survives_printing() {
    let rounds = std::env::var("WARPLOOM_MUTATIONS").map_or(30, |rounds| rounds.parse().unwrap());
    let (mut valid, mut invalid) = (0, 0);
    let is_only_readable = |(name, _): &(String, String)| ["opaque-ops.mlir", "unregistered.mlir"].contains(&&name[..]);
    let inputs =
        valid_inputs().into_iter().chain(crate::files("../tests/lit/opt").into_iter().filter(is_only_readable));
    for (seed, (name, text)) in inputs.enumerate() {
        let mut random = Rng::with_seed(seed as u64);
        for round in 0..rounds {
            let mutant = mutate(&mut random, &text);
            let outcome = std::panic::catch_unwind(|| exercise(&mutant, options(round)));
            *if outcome.unwrap_or_else(|_| panic!("mutant {round} of {name}:\n{mutant}")) {
                &mut valid
            } else {
                &mut invalid
            } += 1;
        }
    }
    assert!(valid > invalid / 50 && invalid > valid / 2, "{valid} valid and {invalid} invalid mutants");
}
