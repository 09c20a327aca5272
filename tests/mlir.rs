//! MLIR itself parses and verifies our generic form, and gives it back unchanged.

use std::fs;
use std::path::{Path, PathBuf};

use melior::Context;
use melior::dialect::DialectRegistry;
use melior::ir::operation::OperationLike;
use melior::pass::{PassManager, transform};
use warploom::{Module, Options, Pass, PrintOptions, Target};

/// What `Module::lower` runs, so that the last stages cross too.
const PLACEMENT: [&str; 4] =
    ["warploom-allocate-tensor-memory", "warploom-allocate-shared", "warploom-order-ctas", "warploom-place-barriers"];

/// It knows `arith`, `math`, `scf` and the rest, so their verifiers run.
fn context() -> Context {
    let registry = DialectRegistry::new();
    melior::utility::register_all_dialects(&registry);
    let context = Context::new_with_registry(&registry, false);
    context.set_allow_unregistered_dialects(true);
    context
}

fn modules_in(folder: &str) -> Vec<(PathBuf, Module)> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_file()).collect();
    paths.sort();
    let parse = |path: &Path| Module::parse(&fs::read_to_string(path).unwrap(), "k.ttir").unwrap();
    paths.iter().map(|path| (path.clone(), parse(path))).collect()
}

fn text(module: &Module) -> String {
    module.print(&PrintOptions::new().generic(true).locations(true))
}

#[track_caller]
fn cross(context: &Context, module: &Module, ours: &str, stage: &str) {
    let theirs = module.to_mlir(context).unwrap_or_else(|error| panic!("{stage}: {error}"));
    assert!(theirs.as_operation().verify(), "{stage}");
    let back = text(&Module::from_mlir(&theirs).unwrap_or_else(|error| panic!("{stage}: {error}")));
    let difference = ours.lines().zip(back.lines()).find(|(ours, back)| ours != back);
    assert!(ours == back, "{stage}: {difference:#?}");
}

/// Every `step`th kernel of the corpus, after each pass that changes it.
fn cross_each_stage(target: Target, step: usize) {
    let (context, corpus) = (context(), modules_in("tests/corpus/ttir"));
    assert_eq!(corpus.len(), 27);
    for (path, mut module) in corpus.into_iter().step_by(step) {
        let mut last = text(&module);
        cross(&context, &module, &last, &path.display().to_string());
        // Two stages of the widest tiles fit every one of these targets.
        let passes = module.default_passes(&Options::new(target).num_warps(8).num_stages(2)).unwrap();
        for pass in passes.into_iter().chain(PLACEMENT.map(|name| Pass::new(name, "").unwrap())) {
            module.run(&pass).unwrap();
            let now = text(&module);
            if now != last {
                cross(&context, &module, &now, &format!("{} after {}", path.display(), pass.name()));
            }
            last = now;
        }
    }
}

#[test]
fn each_stage_for_hopper() {
    cross_each_stage(Target::Sm90, 1);
}

#[test]
fn each_stage_for_ampere() {
    cross_each_stage(Target::Sm80, 4);
}

#[test]
fn each_stage_for_blackwell() {
    cross_each_stage(Target::Sm100, 3);
}

#[test]
fn what_mlir_has_rewritten_compiles() {
    let (context, source) = (context(), include_str!("corpus/ttir/matmul_f16_nn.ttir"));
    let mut theirs = Module::parse(source, "k.ttir").unwrap().to_mlir(&context).unwrap();
    let passes = PassManager::new(&context);
    passes.add_pass(transform::create_cse());
    passes.run(&mut theirs).unwrap();
    let options = Options::new(Target::Sm80);
    let kernel = Module::from_mlir(&theirs).unwrap().compile(&options).unwrap();
    assert_eq!(kernel.launch_json(), warploom::compile(source, &options).unwrap().launch_json());
}

#[test]
fn odd_names_cross() {
    let module = Module::build("k", |b| {
        b.locate("a\0\"b\\é\n", 1, 2);
        b.scalar_param("\0<矩>", warploom::ir::Element::I32, 1).map(drop)
    });
    let module = module.unwrap();
    cross(&context(), &module, &text(&module), "odd names");
}

#[test]
fn refusals_name_the_cause() {
    let (module, strict) = (Module::build("k", |_| Ok(())).unwrap(), Context::new());
    let error = module.to_mlir(&strict).unwrap_err();
    assert!(error.message().contains("unregistered dialect") && error.message().contains("set_allow_"), "{error}");

    let context = context();
    let foreign = melior::ir::Module::parse(&context, "func.func @f() { return }").unwrap();
    assert!(Module::from_mlir(&foreign).unwrap_err().message().contains("'func.func' is unknown"));
}
