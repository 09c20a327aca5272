//! Constraints and templates, which are spelled as in LLVM's inline assembly.

use crate::ptx::{Class, Fragment};

/// How one operand reaches the assembly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Constraint {
    Register(Class),
    Immediate,
    /// In the register of this output.
    Tied(usize),
}

#[derive(Debug, Default)]
pub struct Constraints {
    pub outputs: Vec<Class>,
    pub inputs: Vec<Constraint>,
}

impl Constraints {
    /// Every output gets a register of its own and nothing moves past assembly, so `&` and clobbers need no action.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut parsed = Self::default();
        for item in text.split(',').map(str::trim).filter(|item| !item.starts_with("~{")) {
            let unknown =
                || format!("the constraint '{item}' is unknown; use b, c, h, r, f, l or d, after `=` in outputs");
            if let Some(output) = item.strip_prefix('=') {
                if !parsed.inputs.is_empty() {
                    return Err(format!("the output constraint '{item}' follows an input; put the outputs first"));
                }
                parsed.outputs.push(class_of(output.trim_start_matches('&')).ok_or_else(unknown)?);
                continue;
            }
            let input = match item.parse::<usize>().map(Constraint::Tied) {
                Ok(tied @ Constraint::Tied(output))
                    if output < parsed.outputs.len() && !parsed.inputs.contains(&tied) =>
                {
                    tied
                }
                Ok(_) => return Err(format!("the constraint '{item}' must name an output that no other input names")),
                Err(_) if matches!(item, "n" | "i") => Constraint::Immediate,
                Err(_) => Constraint::Register(class_of(item).ok_or_else(unknown)?),
            };
            parsed.inputs.push(input);
        }
        Ok(parsed)
    }

    /// Cuts `text` at each `$N`, `${N}`, `${N:r}` and `${:uid}`. `$$` is a dollar sign.
    pub fn template(&self, mut text: &str) -> Result<Vec<Fragment>, String> {
        if let Some(foreign) = text.chars().find(|&character| !character.is_ascii() || character == '\0') {
            return Err(format!("the assembly has the character {foreign:?}, but PTX is ASCII, in comments too"));
        }
        let mut fragments = Vec::new();
        while let Some((before, after)) = text.split_once('$') {
            let digits = after.find(|character: char| !character.is_ascii_digit()).unwrap_or(after.len());
            let braced = after.strip_prefix('{').and_then(|inner| inner.split_once('}'));
            let (name, rest) = braced.unwrap_or(after.split_at(if after.starts_with('$') { 1 } else { digits }));
            let fragment = match name {
                "$" => Fragment::Text("$".into()),
                ":uid" => Fragment::Unique,
                _ => self.operand(name.strip_suffix(":r").unwrap_or(name))?,
            };
            fragments.extend([Fragment::Text(before.into()), fragment]);
            text = rest;
        }
        fragments.push(Fragment::Text(text.into()));
        Ok(fragments)
    }

    fn operand(&self, name: &str) -> Result<Fragment, String> {
        let count = self.outputs.len() + self.inputs.len();
        let Some(index) = name.parse::<usize>().ok().filter(|&index| index < count) else {
            return Err(format!("'${name}' is none of the assembly's {count} operands; write `$$` for a dollar sign"));
        };
        Ok(match index.checked_sub(self.outputs.len()).map(|input| self.inputs[input]) {
            Some(Constraint::Immediate) => Fragment::Literal(index),
            Some(Constraint::Tied(output)) => Fragment::Operand(output),
            _ => Fragment::Operand(index),
        })
    }
}

fn class_of(letter: &str) -> Option<Class> {
    match letter {
        "b" => Some(Class::Pred),
        "c" | "h" => Some(Class::B16),
        "r" | "f" => Some(Class::B32),
        "l" | "d" => Some(Class::B64),
        _ => None,
    }
}
