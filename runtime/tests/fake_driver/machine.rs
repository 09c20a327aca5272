//! The device's memory and streams.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex};
use std::thread::{self, ThreadId};

use cudarc::driver::sys::CUresult::{self, *};
use cudarc::driver::sys::CUstreamCaptureMode::{self, *};
use warploom_emulator::sim::allocation_address;

use crate::context;

const MAX_ALLOCATION: usize = 1 << 30;

pub type Outcome<T = ()> = Result<T, (CUresult, String)>;

thread_local! {
    pub static CAPTURE_MODE: Cell<CUstreamCaptureMode> = const { Cell::new(CU_STREAM_CAPTURE_MODE_GLOBAL) };
    static COMPLAINT: RefCell<String> = const { RefCell::new(String::new()) };
}

pub fn last_complaint() -> String {
    COMPLAINT.with_borrow(String::clone)
}

pub fn require(holds: bool, code: CUresult, complaint: &str) -> Outcome {
    if holds { Ok(()) } else { Err((code, complaint.into())) }
}

pub fn with_machine(call: impl FnOnce(&mut Machine) -> Outcome) -> CUresult {
    static MACHINE: LazyLock<Mutex<Machine>> = LazyLock::new(Mutex::default);
    let mut machine = MACHINE.lock().unwrap();
    let usable = require(context::current() != 0, CUDA_ERROR_INVALID_CONTEXT, "no context is current");
    let outcome = usable.and(machine.fault.clone().map_or(Ok(()), Err)).and_then(|()| call(&mut machine));
    outcome.err().map_or(CUDA_SUCCESS, |(code, complaint)| {
        COMPLAINT.set(complaint);
        code
    })
}

/// A freed allocation keeps its place, with no bytes.
#[derive(Default)]
pub struct Memory(pub Vec<Vec<u8>>);

impl Memory {
    fn index(address: u64) -> usize {
        (address.wrapping_sub(allocation_address(0)) / (allocation_address(1) - allocation_address(0))) as usize
    }

    pub fn at(&mut self, address: u64, size: usize) -> Outcome<&mut [u8]> {
        let index = Self::index(address);
        let bytes = self
            .0
            .get_mut(index)
            .and_then(|bytes| bytes.get_mut(address.wrapping_sub(allocation_address(index)) as usize..));
        bytes.and_then(|bytes| bytes.get_mut(..size)).ok_or((CUDA_ERROR_INVALID_VALUE, "out of bounds".into()))
    }
}

type Action = dyn Fn(&mut Memory) -> Outcome + Send + Sync;

#[derive(Clone)]
pub struct Work(Arc<Action>);

impl Work {
    pub fn new(action: impl Fn(&mut Memory) -> Outcome + Send + Sync + 'static) -> Self {
        Self(Arc::new(action))
    }
}

struct Capture {
    thread: ThreadId,
    /// None once it is spoilt.
    graph: Option<Vec<Work>>,
}

#[derive(Default)]
pub struct Machine {
    pub memory: Memory,
    /// The context of each stream.
    streams: HashMap<usize, usize>,
    captures: HashMap<usize, Capture>,
    fault: Option<(CUresult, String)>,
}

impl Machine {
    /// The lowest handles name the default streams.
    pub fn new_stream(&mut self) -> Outcome<usize> {
        let stream = self.streams.len() + 16;
        self.streams.insert(stream, context::current());
        Ok(stream)
    }

    /// A fault shows at the next call, and at all after it.
    pub fn enqueue(&mut self, stream: usize, work: Work) -> Outcome {
        self.streams.get(&stream).copied().map_or(Ok(()), context::require_current)?;
        match self.captures.get_mut(&stream) {
            Some(capture) => capture.graph.iter_mut().for_each(|graph| graph.push(work.clone())),
            None => self.fault = self.fault.take().or_else(|| work.0(&mut self.memory).err()),
        }
        Ok(())
    }

    pub fn is_capturing(&self, stream: usize) -> bool {
        self.captures.contains_key(&stream)
    }

    pub fn begin_capture(&mut self, stream: usize) -> Outcome {
        let earlier = self.captures.insert(stream, Capture { thread: thread::current().id(), graph: Some(Vec::new()) });
        require(earlier.is_none(), CUDA_ERROR_ILLEGAL_STATE, "the stream is captured already")
    }

    pub fn end_capture(&mut self, stream: usize) -> Outcome<Vec<Work>> {
        let graph = self.captures.remove(&stream).and_then(|capture| capture.graph);
        graph.ok_or((CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "the capture was spoilt".into()))
    }

    /// Spoils the captures of the streams that a call conflicts with.
    pub fn refuse_in_capture(&mut self, conflicts: impl Fn(usize) -> bool) -> Outcome {
        let spoilt = self.captures.iter_mut().filter(|(stream, _)| conflicts(**stream));
        let count = spoilt.map(|(_, capture)| capture.graph.take()).count();
        require(count == 0, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "not allowed during a capture")
    }

    /// For calls that take effect at once, which a capturing thread may make only in relaxed mode.
    pub fn refuse_unless_relaxed(&mut self) -> Outcome {
        let own = self.captures.iter().find(|(_, capture)| capture.thread == thread::current().id());
        let own = own.map(|(&stream, _)| stream).filter(|_| CAPTURE_MODE.get() != CU_STREAM_CAPTURE_MODE_RELAXED);
        self.refuse_in_capture(|stream| Some(stream) == own)
    }

    pub fn allocate(&mut self, size: usize) -> Outcome<u64> {
        self.refuse_unless_relaxed()?;
        require(size > 0, CUDA_ERROR_INVALID_VALUE, "a size of 0")?;
        require(size <= MAX_ALLOCATION, CUDA_ERROR_OUT_OF_MEMORY, "out of memory")?;
        self.memory.0.push(vec![0xa5; size]);
        Ok(allocation_address(self.memory.0.len() - 1))
    }

    pub fn free(&mut self, address: u64) -> Outcome {
        self.refuse_unless_relaxed()?;
        self.memory.at(address, 1)?;
        self.memory.0[Memory::index(address)] = Vec::new();
        Ok(())
    }
}
