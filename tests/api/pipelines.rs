//! Pipelines of one's own.

#[allow(dead_code, reason = "its `main`")]
#[path = "../../examples/custom_pass.rs"]
mod custom_pass;

use warploom::{Error, Kernel, Module, Options, Pass, Target};

use crate::{bytes, check_matmul, corpus, floats, matmul, simulate};

fn lower_after<'a>(mut module: Module, passes: impl IntoIterator<Item = &'a Pass>) -> Result<Kernel, Error> {
    passes.into_iter().try_for_each(|pass| module.run(pass))?;
    module.lower()
}

#[test]
fn the_default_passes_and_lower_are_compile() {
    let (source, options) = (corpus("matmul_f16_odd"), Options::new(Target::Sm90).file_name("odd.ttir"));
    let said = |kernel: Kernel| (kernel.ptx().to_owned(), kernel.launch_json(), kernel.remarks().collect::<String>());
    let expected = said(warploom::compile(&source, &options).unwrap());
    assert!(expected.2.contains("odd.ttir:"));

    let module = Module::parse(&source, "odd.ttir").unwrap();
    assert_eq!(said(module.compile(&options).unwrap()), expected);
    assert_eq!(said(lower_after(module.clone(), &module.default_passes(&options).unwrap()).unwrap()), expected);
}

#[test]
fn a_pipeline_that_lacks_a_pass_is_refused_or_right() {
    for target in [Target::Sm80, Target::Sm90, Target::Sm100] {
        let (mut module, mut seen) = (matmul(), Vec::new());
        let passes = module.default_passes(&Options::new(target)).unwrap();
        for (index, pass) in passes.iter().enumerate() {
            let without = module.clone();
            module.run(pass).unwrap();
            if module.to_string() != without.to_string()
                && let Ok(kernel) = lower_after(without, &passes[index + 1..])
                && !seen.iter().any(|ptx| ptx == kernel.ptx())
            {
                println!("{target} without {}", pass.name());
                check_matmul(&kernel);
                seen.push(kernel.ptx().to_owned());
            }
        }
        assert!(seen.len() > 1);
    }
}

#[test]
fn passes_by_name_take_their_options() {
    let passes = [
        ("convert-triton-to-tritongpu", "target=cuda:86 num-warps=2"),
        ("tritongpu-accelerate-matmul", ""),
        ("warploom-assign-layouts", ""),
    ];
    let kernel = lower_after(matmul(), &passes.map(|(name, options)| Pass::new(name, options).unwrap())).unwrap();
    assert_eq!((kernel.target(), kernel.num_warps()), (Target::Sm86, 2));
    check_matmul(&kernel);
}

#[test]
fn the_custom_pass_removes_the_division() {
    let options = Options::new(Target::Sm90);
    assert!(warploom::compile(custom_pass::SOURCE, &options).unwrap().ptx().contains("div."));
    let kernel = custom_pass::compile(custom_pass::SOURCE, &options).unwrap();
    assert!(!kernel.ptx().contains("div."));
    let mut buffers = [bytes((0..512).map(|index| index as f32))];
    simulate(&kernel, 1, &mut buffers, &[]);
    assert_eq!(floats(&buffers[0]), (0..512).map(|index| index as f32 / 4.0).collect::<Vec<_>>());
}

#[test]
fn an_attribute_that_a_pass_sets_reaches_the_ptx() {
    let mut module = Module::parse(custom_pass::SOURCE, "k.ttir").unwrap();
    let marked = module.edit(|b| {
        let load = b.ops().into_iter().find(|&op| b.name(op) == "tt.load").unwrap();
        b.set_attribute(load, "evict", "2 : i32")?;
        Ok(b.attribute(load, "evict"))
    });
    assert_eq!(marked.unwrap().as_deref(), Some("2 : i32"));
    assert!(module.compile(&Options::new(Target::Sm80)).unwrap().ptx().contains("evict_first"));
}
