//! Input at a limit is read, on a thread's usual stack, and input past it is refused.

use warploom_dialect::limits::{MAX_ATTRIBUTE_DEPTH, MAX_OPERANDS, MAX_RANK, MAX_REGION_DEPTH, MAX_TEXT_BYTES};

use crate::exercise::{exercise, options};
use crate::refusal;

fn assert_limit(limit: usize, text: impl Fn(usize) -> String) {
    for flags in [2, 7] {
        assert!(exercise(&text(limit), options(flags)), "{}", refusal(&text(limit)));
    }
    for past in [limit + 1, limit * 50] {
        let error = refusal(&text(past));
        assert!(error.message.contains("limit of"), "{error}");
    }
}

fn nest(open: &str, inner: &str, close: &str, depth: usize) -> String {
    format!("{}{inner}{}", open.repeat(depth), close.repeat(depth))
}

#[test]
fn regions() {
    let function = |depth| format!("tt.func @f(%c: i1) {{ {} tt.return }}", nest("scf.if %c {", "", "}", depth - 2));
    assert_limit(MAX_REGION_DEPTH as usize, function);
    assert_limit(MAX_REGION_DEPTH as usize, |depth| nest("module {", "", "}", depth));
}

#[test]
fn types_attributes_and_locations() {
    let limit = MAX_ATTRIBUTE_DEPTH as usize;
    assert_limit(limit, |depth| format!("tt.func private @f({})", nest("!tt.ptr<", "i8", ">", depth - 1)));
    assert_limit(limit, |depth| format!("module attributes {{a = {}}} {{}}", nest("[", "", "]", depth)));
    assert_limit(limit, |depth| format!("module attributes {{a = {}}} {{}}", nest("#a.b<", "", ">", depth)));
    assert_limit(limit, |depth| format!("module {{}} loc({})", nest("\"x\"(", "unknown", ")", depth - 1)));
    assert_limit(limit, |depth| {
        let chain: String = (1..depth).map(|level| format!("#l{level} = loc(\"x\"(#l{}))\n", level - 1)).collect();
        format!("#l0 = loc(unknown)\n{chain}module {{}} loc(#l{})", depth - 1)
    });
    for open in ["#ttg.slice<{dim = 0, parent = ", "dense<[", "{a = ", "(", "tensor<1x"] {
        let repeated = if open == "dense<[" { "[" } else { open };
        assert!(refusal(&format!("#a = {open}{}", repeated.repeat(5000))).message.contains("limit of"), "{open}");
    }
}

#[test]
fn aliases_that_double() {
    for (sigil, first, next) in
        [("#", "1", "[X, X]"), ("!", "i1", "(X) -> (X)"), ("#", "loc(unknown)", "loc(fused[X, X])")]
    {
        let line = |level: u32| format!("{sigil}a{level} = {}\n", next.replace('X', &format!("{sigil}a{}", level - 1)));
        let text = format!("{sigil}a0 = {first}\n{}", (1..60).map(line).collect::<String>());
        assert!(refusal(&text).message.contains("aliases expand"));
    }
}

#[test]
fn shapes() {
    assert_limit(MAX_RANK, |rank| format!("tt.func private @f(tensor<{}i8>)", "1x".repeat(rank)));
    assert_limit(20, |bits| format!("tt.func private @f(tensor<{}x1024xi8>)", 1 << (bits - 10).min(31 - 1)));
}

#[test]
fn sizes() {
    let text = format!(
        "tt.func @f(%a: i1) {{ tt.return {0}%a : {1}i1 }}",
        "%a,".repeat(MAX_OPERANDS),
        "i1,".repeat(MAX_OPERANDS)
    );
    assert!(refusal(&text).message.contains("limit of"));
    let zeros = String::from_utf8(vec![0; MAX_TEXT_BYTES + 1]).unwrap();
    assert!(warploom_dialect::parse(&zeros, "").unwrap_err().message.contains("limit of"));
}
