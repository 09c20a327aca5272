//! Calls and drops leave the thread's stack of contexts as they found it.

use std::sync::Arc;
use std::time::Duration;

use warploom::cuda::cudarc::driver::{CudaContext, result, sys};
use warploom::cuda::lists::{self, Tensor};
use warploom::cuda::{self, Argument, CublasUse, Library, Linear, LoadedKernel, Matmul};
use warploom::{Options, Target};

use crate::kernel::SCALE;
use crate::matmul::{Zeros, f32s};
use crate::{linear, turn};

/// Empties the thread's stack, and gives what it held, from the bottom.
fn take_stack() -> Vec<sys::CUcontext> {
    let mut stack = Vec::new();
    while let Some(top) = result::ctx::get_current().unwrap() {
        unsafe { sys::cuCtxPopCurrent_v2(&mut std::ptr::null_mut()) }.result().unwrap();
        stack.insert(0, top);
    }
    stack
}

/// The contexts that a caller has on its stack.
struct Caller(Vec<sys::CUcontext>);

impl Caller {
    #[track_caller]
    fn calls<T>(&self, call: impl FnOnce() -> T) -> T {
        take_stack();
        self.0.iter().for_each(|&context| unsafe { sys::cuCtxPushCurrent_v2(context) }.result().unwrap());
        let outcome = call();
        assert_eq!(take_stack(), self.0);
        outcome
    }
}

/// Runs `test` for a thread with no context, and for one that is two deep in contexts of its own.
fn for_each_caller(test: impl Fn(&Caller)) {
    let others = [(); 2].map(|()| CudaContext::new_non_primary(0, 0).unwrap());
    test(&Caller(Vec::new()));
    test(&Caller(others.iter().map(|context| context.cu_ctx()).collect()));
}

fn load_scale(context: &Arc<CudaContext>) -> LoadedKernel {
    let (major, minor) = context.compute_capability().unwrap();
    let target = Target::for_capability((10 * major + minor) as u32).unwrap();
    LoadedKernel::new(context, &warploom::compile(SCALE, &Options::new(target)).unwrap()).unwrap()
}

#[test]
fn each_call_leaves_the_callers_contexts() {
    let Some(_gpu) = turn("each_call_leaves_the_callers_contexts") else { return };
    for_each_caller(|caller| {
        let context = caller.calls(|| cuda::open(0)).unwrap();
        // With a second stream, cudarc guards each buffer with events, and makes the context current for those.
        let stream = &context.new_stream().unwrap();
        let builder = Library::builder(&context).cache(None).cublas(CublasUse::Candidate).candidate("zeros", Zeros);
        let library = caller.calls(|| builder.compile_budget(Duration::ZERO).build()).unwrap();
        let (ones, mut y) = (stream.clone_htod(&[1f32; 256]).unwrap(), stream.alloc_zeros::<f32>(256).unwrap());
        let product = Matmul::new(f32s(4, 8), f32s(8, 4), f32s(4, 4));

        let choice = caller.calls(|| library.prepare(&product)).unwrap();
        caller.calls(|| library.mm(stream, &product, &ones, &ones, &mut y)).unwrap();
        assert_eq!(stream.clone_dtoh(&y).unwrap()[..16], [8.0; 16]);
        caller.calls(|| library.mm(stream, &product, &ones.slice(..1), &ones, &mut y)).unwrap_err();
        caller.calls(|| library.prepare(&product.bias(f32s(3, 3)))).unwrap_err();
        let tuned = caller.calls(|| library.tune(&product)).unwrap();
        let [input, output] = [&ones, &y].map(|slice| crate::raw(slice, stream));
        let handle = stream.cu_stream() as usize;
        caller.calls(|| unsafe { library.run_raw(handle, &product, &[input; 2], &[output], None) }).unwrap();

        let weights = caller.calls(|| linear::layer().upload(stream)).unwrap();
        let layer = Linear::new(f32s(1, 64), weights.ty(), f32s(1, 2));
        caller.calls(|| library.linear(stream, &layer, &ones, &weights, &mut y)).unwrap();

        let tensors = [Tensor::new(f32s(2, 2), &ones)];
        let call = lists::grouped_matmul(&tensors, &tensors, &[]).unwrap();
        caller.calls(|| library.run_lists(stream, &call, &mut y)).unwrap();
        caller.calls(|| unsafe { library.run_lists_raw(handle, &call, output) }).unwrap();

        let scale = caller.calls(|| load_scale(&context));
        let mut arguments = [Argument::output(&mut y), 1.5f32.into(), 16.into()];
        caller.calls(|| unsafe { scale.launch(stream, [1; 3], &mut arguments) }).unwrap();
        caller.calls(|| unsafe { scale.launch(stream, [0; 3], &mut arguments) }).unwrap_err();
        assert_eq!(stream.clone_dtoh(&y).unwrap()[..4], [3.0; 4]);

        caller.calls(|| drop(weights));
        caller.calls(|| drop(scale));
        caller.calls(|| drop(library));
        caller.calls(|| drop([choice, tuned]));
    });
}

/// Makes something that has a share of a context.
type MakeOwner<'a> = &'a dyn Fn(&Arc<CudaContext>) -> Box<dyn Send>;

/// cudarc makes a context current to release it, and the driver pops one that is destroyed.
#[test]
fn dropping_the_last_owner_of_a_context_leaves_the_callers_contexts() {
    let Some(_gpu) = turn("dropping_the_last_owner_of_a_context_leaves_the_callers_contexts") else { return };
    let product = Matmul::new(f32s(1, 1), f32s(1, 1), f32s(1, 1));
    let owners: [MakeOwner<'_>; 5] = [
        &|context| Box::new(Library::builder(context).candidate("zeros", Zeros)),
        &|context| Box::new(Library::new(context).unwrap()),
        &|context| Box::new(Library::builder(context).cache(None).build().unwrap().prepare(&product).unwrap()),
        &|context| Box::new(load_scale(context)),
        &|context| Box::new(linear::layer().upload(&context.default_stream()).unwrap()),
    ];
    for_each_caller(|caller| {
        for make_owner in owners {
            for context in [cuda::open(0).unwrap(), CudaContext::new_non_primary(0, 0).unwrap()] {
                let owner = make_owner(&context);
                drop(context);
                caller.calls(|| drop(owner));
            }
        }
    });
}
