//! The little of a PTX text that a launcher must read: its target and an entry's parameters.
//!
//! The driver reads as many bytes for each parameter as the PTX declares, so a launch is checked against the PTX
//! itself and not only against its description.

use crate::error::Error;

/// Triton's ABI ends every parameter list with a global and a profiling scratch pointer.
const SCRATCH_POINTERS: usize = 2;
const TENSOR_MAP_BYTES: usize = 128;

/// What a module declares about one of its entries.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    /// As `.target` spells it: `sm_80`, `sm_90a`, `sm_100f`.
    pub target: String,
    /// The kernel's own parameters, without the scratch pointers.
    pub params: Vec<EntryParam>,
    /// How many follow the scratch pointers.
    pub tensor_maps: usize,
}

/// One `.param` of an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EntryParam {
    pub bytes: usize,
    /// Declared `.ptr`. Any other 8-byte parameter may be an address too.
    pub pointer: bool,
}

impl Header {
    /// Reads `ptx` up to the end of the parameters of `entry`.
    pub fn read(ptx: &str, entry: &str) -> Result<Self, Error> {
        let problem = |text: String| Error::Header(text);
        let mut words = words(ptx);
        let target = words.by_ref().skip_while(|&word| word != ".target").nth(1);
        let target = target.ok_or_else(|| problem("has no `.target` directive".into()))?.to_owned();
        loop {
            match words.by_ref().skip_while(|&word| word != ".entry").nth(1) {
                Some(name) if name == entry => break,
                Some(_) => {}
                None => return Err(problem(format!("has no entry named `{entry}`, as its launch description says"))),
            }
        }
        let list: Vec<&str> = words.take_while(|&word| word != ")" && word != "{").collect();
        let declarations = list.split(|&word| word == ".param").skip(1);
        let mut params: Vec<EntryParam> = (declarations.enumerate())
            .map(|(index, words)| {
                EntryParam::read(words).ok_or_else(|| problem(format!("gives parameter {index} no known type")))
            })
            .collect::<Result<_, _>>()?;
        let tensor_maps = params.iter().rev().take_while(|param| param.bytes == TENSOR_MAP_BYTES).count();
        params.truncate(params.len() - tensor_maps);
        let own = params.len().checked_sub(SCRATCH_POINTERS).filter(|&own| params[own..].iter().all(|p| p.bytes == 8));
        params.truncate(own.ok_or_else(|| problem(format!("entry `{entry}` does not end in two scratch pointers")))?);
        Ok(Self { target, params, tensor_maps })
    }

    /// Whether a GPU of this compute capability can run the module. See "PTX Module Directives: .target".
    pub fn runs_on(&self, capability: u32) -> bool {
        let name = self.target.trim_start_matches("sm_").trim_start_matches("compute_");
        // A target that we do not know is left to the driver.
        let Ok(wanted) = name.trim_end_matches(['a', 'f']).parse::<u32>() else { return true };
        match name.chars().last() {
            Some('a') => capability == wanted,
            Some('f') => capability >= wanted && capability / 10 == wanted / 10,
            _ => capability >= wanted,
        }
    }
}

impl EntryParam {
    /// Reads the words after `.param`, such as `.u64 .ptr .global .align 1 x` or `.align 64 .b8 map [ 128 ]`.
    fn read(words: &[&str]) -> Option<Self> {
        let modifiers = || words.iter().filter(|word| word.starts_with('.')).flat_map(|word| word.split('.'));
        let bits: usize = modifiers().find_map(|word| word.strip_prefix(['b', 'u', 's', 'f'])?.parse().ok())?;
        let count: usize = match words.iter().skip_while(|&&word| word != "[").nth(1) {
            Some(length) => length.parse().ok()?,
            None => 1,
        };
        Some(Self { bytes: (bits / 8).checked_mul(count)?, pointer: modifiers().any(|word| word == "ptr") })
    }
}

/// Splits PTX into words and single punctuation marks, without comments.
fn words(mut rest: &str) -> impl Iterator<Item = &str> {
    let in_word = |c: char| c.is_alphanumeric() || "._$%".contains(c);
    std::iter::from_fn(move || {
        loop {
            rest = rest.trim_start();
            let comment_end = match rest.as_bytes() {
                [b'/', b'/', ..] => "\n",
                [b'/', b'*', ..] => "*/",
                _ => break,
            };
            rest = rest[2..].split_once(comment_end)?.1;
        }
        let first = rest.chars().next()?;
        let length = if in_word(first) { rest.find(|c| !in_word(c)).unwrap_or(rest.len()) } else { first.len_utf8() };
        let word;
        (word, rest) = rest.split_at(length);
        Some(word)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const PTX: &str = "// .target sm_50
        .version 8.0
        .target sm_90a, debug
        .visible .entry other(.param .u32 x) { ret; }
        /* .entry wanted() */
        .visible .entry wanted(
            .param .u64 .ptr .global .align 1 a, // the input (first)
            .param .u64 .ptr.global b,
            .param .f32 s16,
            .param .align 64 .b8 map[128],
            .param .u64 scratch, .param .u64 profile, .param .align 64 .b8 hosted[128]
        ) { ret; }";

    #[test]
    fn reads_the_named_entry() {
        let header = Header::read(PTX, "wanted").unwrap();
        assert_eq!(header.target, "sm_90a");
        assert_eq!(header.tensor_maps, 1);
        let params: Vec<_> = header.params.iter().map(|param| (param.bytes, param.pointer)).collect();
        assert_eq!(params, [(8, true), (8, true), (4, false), (128, false)]);
    }

    #[test]
    fn says_what_is_missing() {
        let refusal = |ptx, entry| Header::read(ptx, entry).unwrap_err().to_string();
        assert!(refusal(PTX, "absent").contains("no entry named `absent`"));
        assert!(refusal(PTX, "other").contains("two scratch pointers"));
        assert!(refusal("é /* open", "wanted").contains("`.target`"));
        assert!(refusal(".target sm_80 .entry k(.param x)", "k").contains("parameter 0"));
    }

    #[test]
    fn specific_targets_do_not_run_on_later_gpus() {
        let runners = |target: &str| -> Vec<u32> {
            let header = Header { target: target.into(), params: Vec::new(), tensor_maps: 0 };
            [75, 80, 90, 100, 103, 120].into_iter().filter(|&capability| header.runs_on(capability)).collect()
        };
        assert_eq!(runners("sm_80"), [80, 90, 100, 103, 120]);
        assert_eq!(runners("sm_90a"), [90]);
        assert_eq!(runners("sm_100f"), [100, 103]);
    }
}
