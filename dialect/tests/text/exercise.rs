//! What must hold for any text at all. The fuzzer runs this too.

use warploom_dialect::layout::Level;
use warploom_dialect::{Ir, PrintOptions, Strictness, parse_with_unregistered, print, verify_as};

/// Each combination of printing flags, by the low bits of `flags`.
pub fn options(flags: usize) -> PrintOptions {
    let [generic, debug_info, local_scope, source_names] = [1, 2, 4, 8].map(|bit| flags & bit != 0);
    PrintOptions { generic, debug_info, local_scope, source_names }
}

/// Panics if an error has no place in the text, or if valid IR does not survive printing. Says whether it is valid.
pub fn exercise(text: &str, options: PrintOptions) -> bool {
    let parse = |text| parse_with_unregistered(text, "input.mlir", true);
    let is_placed = |offset: Option<u32>| offset.is_some_and(|offset| text.is_char_boundary(offset as usize));
    let ir = match parse(text) {
        Ok(ir) => ir,
        Err(error) => {
            assert!(is_placed(error.offset), "{error} has no place");
            return false;
        }
    };
    let printed = print(&ir, &options);
    if let Err(error) = verify_as(&ir, Strictness::Readable) {
        assert!(is_placed(error.offset), "{error} has no place");
        return false;
    }
    if verify_as(&ir, Strictness::OpaqueOps).is_ok() {
        compute_layouts(&ir);
    }
    match parse(&printed) {
        // Another form can nest an attribute a little deeper.
        Err(error) => assert!(error.message.contains("limit of"), "{error} in\n{printed}"),
        Ok(again) => {
            verify_as(&again, Strictness::Readable).unwrap_or_else(|error| panic!("{error} in\n{printed}"));
            // Names come from locations, and the custom form does not print all of those.
            if !options.source_names || options.generic && options.debug_info {
                assert_eq!(print(&again, &options), printed);
            }
        }
    }
    true
}

fn compute_layouts(ir: &Ir) {
    let mut types = Vec::new();
    ir.root().walk(ir, &mut |op| {
        let arguments = op.blocks(ir).flat_map(|block| block.args(ir));
        types.extend(op.results(ir).iter().chain(arguments).map(|value| value.ty(ir)));
    });
    types.sort_unstable();
    types.dedup();
    for ty in types {
        if let Some(layout) = ty.layout(ir) {
            let held = Level::ALL.into_iter().fold(0, |held, level| held | layout.mask(level));
            assert_eq!(held + 1, ty.shape(ir).iter().product(), "no thread holds part of {}", ty.display(ir));
        }
        if let Some(layout) = ty.as_memdesc(ir).and_then(|buffer| buffer.shared_layout(ir)) {
            // Padded 4-bit numbers take twice the room.
            assert!(layout.size() <= 2 * ty.shape(ir).iter().product::<u32>(), "{} is too large", ty.display(ir));
        }
    }
}
