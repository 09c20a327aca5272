//! The executor, the tuner and the cache together.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};

use warploom_runtime::cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use warploom_runtime::{Buffer, CublasUse, Error, Event, Executor, Gpu, Origin, Plan, Settings, Span, Stream};

use crate::gpu_for;
use crate::toy::{Double, Way};

/// The compiler refuses it.
const THREE_WARPS: Way = Way::Warps(3);

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[allow(unsafe_code)]
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

type Log = Arc<Mutex<String>>;

fn executor(gpu: &Gpu, settings: Settings) -> (Executor, Log) {
    let log = Log::default();
    let kept = log.clone();
    let observer = Arc::new(move |event: Event<'_>| *kept.lock().unwrap() += &format!("{event}\n"));
    (Executor::new(gpu.context(), Settings { observer: Some(observer), ..settings }).unwrap(), log)
}

fn cached_in(folder: Option<&Path>) -> Settings {
    Settings {
        cache: folder.map(Into::into),
        compile_budget: std::time::Duration::MAX,
        cublas: CublasUse::Never,
        ..Settings::default()
    }
}

fn double(count: u32, candidates: &[Way]) -> Double {
    Double { count, candidates: candidates.into() }
}

fn floats(count: u32, factor: u32) -> Vec<u8> {
    (1..=count).flat_map(|index| ((index * factor) as f32).to_le_bytes()).collect()
}

fn buffers(gpu: &Gpu, count: u32) -> [Buffer<'_>; 2] {
    [1, 0].map(|factor| gpu.upload(&floats(count, factor)).unwrap())
}

fn contents(buffer: &Buffer<'_>) -> Vec<u8> {
    let mut bytes = vec![0; buffer.size()];
    buffer.read(0, &mut bytes).unwrap();
    bytes
}

#[allow(unsafe_code)]
fn enqueue(plan: &Plan, stream: Stream, spans: &[Span]) -> Result<(), Error> {
    unsafe { plan.enqueue(stream, spans, None) }
}

#[track_caller]
fn assert_doubles(gpu: &Gpu, plan: &Plan, count: u32) {
    let buffers = buffers(gpu, count);
    enqueue(plan, gpu.stream(), &buffers.each_ref().map(Span::from)).unwrap();
    assert_eq!(contents(&buffers[1]), floats(count, 2));
}

#[test]
fn any_size_runs_on_the_first_candidate_that_builds() {
    let Some((gpu, _alone)) = gpu_for("any_size_runs_on_the_first_candidate_that_builds") else { return };
    let (executor, log) = executor(&gpu, cached_in(None));
    for count in [300, 0, 1] {
        assert_doubles(&gpu, &executor.plan(&double(count, &[THREE_WARPS, Way::Warps(1)])).unwrap(), count);
    }
    assert!(log.lock().unwrap().contains("Warps(3) was passed over for double: the compiler refused"));
    let refusal = executor.plan(&double(1, &[THREE_WARPS])).err().unwrap().to_string();
    assert!(refusal.starts_with("no candidate can run double; the first, Warps(3), failed"), "{refusal}");
}

#[test]
fn a_prepared_problem_is_not_chosen_for_again_until_it_is_tuned() {
    let Some((gpu, _alone)) = gpu_for("a_prepared_problem_is_not_chosen_for_again_until_it_is_tuned") else { return };
    let (executor, log) = executor(&gpu, cached_in(None));
    // Each choice for a problem that is not empty warns of its first candidate.
    let problem = |count| double(count, &[THREE_WARPS, Way::Warps(1)]);
    let choices = || log.lock().unwrap().matches("passed over").count();
    let problems = [0, 1, 2, 300].map(problem);
    for _ in 0..2 {
        executor.prepare_all(&problems.each_ref()).unwrap();
    }
    for prepared in &problems {
        assert_doubles(&gpu, &executor.plan(prepared).unwrap(), prepared.count);
    }
    assert_eq!(choices(), 3);
    executor.plan(&problem(3)).unwrap();
    assert_eq!(choices(), 4);

    executor.tune(&problem(300), &[]).unwrap();
    assert_eq!(executor.plan(&problem(2)).unwrap().origin(), Origin::Tuning);
}

#[test]
fn cublas_is_the_fallback_and_says_so() {
    let Some((gpu, _alone)) = gpu_for("cublas_is_the_fallback_and_says_so") else { return };
    let Some(_) = crate::cublas::cublas_for(&gpu, "cublas_is_the_fallback_and_says_so") else { return };
    let (executor, log) = executor(&gpu, Settings { cublas: CublasUse::Fallback, ..cached_in(None) });
    assert_eq!(executor.plan(&double(8, &[Way::Warps(1)])).unwrap().origin(), Origin::CostModel);
    for plan in [executor.plan(&double(8, &[])), executor.tune(&double(8, &[THREE_WARPS]), &[])].map(Result::unwrap) {
        assert_eq!((plan.name(), plan.origin()), ("cuBLAS", Origin::Fallback));
        assert_doubles(&gpu, &plan, 8);
    }
    assert_eq!(log.lock().unwrap().matches("cuBLAS is used, as no ").count(), 2);
}

#[test]
fn bad_buffers_are_named() {
    let Some((gpu, _alone)) = gpu_for("bad_buffers_are_named") else { return };
    let (executor, _) = executor(&gpu, cached_in(None));
    let (plan, buffers) = (executor.plan(&double(8, &[Way::Warps(1)])).unwrap(), buffers(&gpu, 16));
    let [x, y] = buffers.each_ref().map(Span::from);
    let refusal = |spans: &[Span]| enqueue(&plan, gpu.stream(), spans).unwrap_err().to_string();
    assert_eq!(refusal(&[x]), "the operation takes 2 buffers, and 1 were given");
    assert_eq!(refusal(&[x, Span { bytes: 31, ..y }]), "`y` needs 32 bytes, but its buffer has 31");
    assert!(refusal(&[Span { address: x.address + 4, ..x }, y]).starts_with("`x` must start at a multiple of 16"));
    assert!(gpu.allocate(1 << 46).unwrap_err().to_string().starts_with("the GPU is out of memory: 70368744177664"));
}

#[test]
fn a_warm_call_allocates_nothing() {
    let Some((gpu, _alone)) = gpu_for("a_warm_call_allocates_nothing") else { return };
    let (executor, _) = executor(&gpu, cached_in(None));
    let (problem, buffers) = (double(8, &[Way::Warps(1)]), buffers(&gpu, 8));
    let allocations = [(); 2].map(|()| {
        let before = ALLOCATIONS.get();
        enqueue(&executor.plan(&problem).unwrap(), gpu.stream(), &buffers.each_ref().map(Span::from)).unwrap();
        ALLOCATIONS.get() - before
    });
    assert!(allocations[0] > 0 && allocations[1] == 0, "{allocations:?}");
}

#[test]
#[allow(unsafe_code)]
fn a_cold_call_can_be_captured_and_is_tuned_later() {
    let Some((gpu, _alone)) = gpu_for("a_cold_call_can_be_captured_and_is_tuned_later") else { return };
    let (executor, _) = executor(&gpu, Settings { autotune: true, ..cached_in(None) });
    let (problem, buffers) = (double(200, &[Way::Warps(1), Way::Warps(2)]), buffers(&gpu, 200));
    let stream = gpu.context().new_stream().unwrap();
    stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL).unwrap();
    let plan = unsafe { executor.plan_for(&problem, Stream::from(&*stream)) }.unwrap();
    enqueue(&plan, Stream::from(&*stream), &buffers.each_ref().map(Span::from)).unwrap();
    let graph = stream.end_capture(CUgraphInstantiate_flags(0)).unwrap().unwrap();
    assert_eq!((plan.origin(), contents(&buffers[1])), (Origin::CostModel, floats(200, 0)));

    assert_eq!(executor.plan(&problem).unwrap().origin(), Origin::Tuning);
    graph.launch().unwrap();
    stream.synchronize().unwrap();
    assert_eq!(contents(&buffers[1]), floats(200, 2));
}

#[test]
fn threads_share_an_executor_and_a_stream() {
    let Some((gpu, _alone)) = gpu_for("threads_share_an_executor_and_a_stream") else { return };
    let (executor, _) = executor(&gpu, cached_in(None));
    std::thread::scope(|scope| {
        for count in 100..104 {
            let (gpu, executor) = (&gpu, &executor);
            scope.spawn(move || assert_doubles(gpu, &executor.plan(&double(count, &[Way::Warps(1)])).unwrap(), count));
        }
    });
}

#[test]
fn tuning_rejects_wrong_candidates_and_its_result_is_kept() {
    let Some((gpu, _alone)) = gpu_for("tuning_rejects_wrong_candidates_and_its_result_is_kept") else { return };
    let folder = tempfile::tempdir().unwrap();
    let fresh = || executor(&gpu, cached_in(Some(folder.path())));
    let problem = double(200, &[Way::SkipsTheLast, Way::Overruns, THREE_WARPS, Way::Warps(1)]);
    let (executor, log) = fresh();
    assert_eq!(executor.plan(&problem).unwrap().name(), "SkipsTheLast");
    let tuned = executor.tune(&problem, &[Way::Warps(2)]).unwrap();
    assert_doubles(&gpu, &tuned, 200);
    assert_eq!(executor.plan(&problem).unwrap().name(), tuned.name());
    for line in [
        "tuning double: compiled 5 of 5",
        "SkipsTheLast was passed over for double: its result differs from that of Warps(2) and 1 more",
        "Overruns was passed over for double: it writes past the end",
    ] {
        assert!(log.lock().unwrap().contains(line), "{line} is not in {log:?}");
    }

    let recalled = fresh().0.plan(&double(300, &problem.candidates)).unwrap();
    assert_eq!((recalled.name(), recalled.origin()), (tuned.name(), Origin::Tuning));
    for entry in fs::read_dir(folder.path().join("v1/tuning")).unwrap() {
        fs::write(entry.unwrap().path(), "damaged").unwrap();
    }
    assert_eq!(fresh().0.plan(&problem).unwrap().origin(), Origin::CostModel);
}

/// The script passes PTX through as its machine code, which the driver takes too, and counts its runs.
#[test]
#[cfg(unix)]
fn machine_code_is_assembled_once_and_again_after_damage() {
    use std::os::unix::fs::PermissionsExt;
    let Some((gpu, _alone)) = gpu_for("machine_code_is_assembled_once_and_again_after_damage") else { return };
    let folder = tempfile::tempdir().unwrap();
    let ptxas = folder.path().join("ptxas");
    let install = |script: &str| {
        fs::write(&ptxas, format!("#!/bin/sh\nprintf . >>\"$0.runs\"\n{script}\n")).unwrap();
        fs::set_permissions(&ptxas, fs::Permissions::from_mode(0o755)).unwrap();
    };
    let runs_so_far = || {
        let (executor, log) = executor(&gpu, Settings { ptxas: Some(ptxas.clone()), ..cached_in(Some(folder.path())) });
        assert_doubles(&gpu, &executor.plan(&double(8, &[Way::Warps(1)])).unwrap(), 8);
        (fs::read(folder.path().join("ptxas.runs")).unwrap().len(), log.lock().unwrap().clone())
    };
    install(r#"{ cat "$5"; printf '\0'; } >"$4""#);
    assert_eq!([runs_so_far(), runs_so_far()], [(1, String::new()), (1, String::new())]);
    for entry in fs::read_dir(folder.path().join("v1/code")).unwrap() {
        fs::File::options().write(true).open(entry.unwrap().path()).unwrap().set_len(200).unwrap();
    }
    assert_eq!([runs_so_far().0, runs_so_far().0], [2, 2]);

    install("echo too old >&2; exit 1");
    assert!(runs_so_far().1.contains("did not work: exit status: 1: too old"));
}
