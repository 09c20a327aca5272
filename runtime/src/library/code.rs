//! From a configuration to loaded functions.
//!
//! Our compiler takes milliseconds and NVIDIA's assembler a hundred times that. So PTX is always made afresh, and its
//! fingerprint names the machine code: no change to the compiler or to a kernel can meet a stale entry.

use std::any::type_name;
use std::hash::Hash;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::{fs, io};

use rustc_hash::FxHashMap;
use warploom_dialect::{Diagnostic, Target, verify};
use warploom_kernels::{Operation, Program};
use warploom_lowering::{Lowered, lower};
use warploom_passes::driver::pipeline;

use super::cache::{Kind, fingerprint};
use super::{Event, Executor, lock};
use crate::{Error, Function};

/// Compiles one of the library's programs.
pub fn compile(program: Program, target: Target) -> Result<Lowered, Error> {
    let Program { mut ir, num_warps, num_stages, num_ctas } = program;
    let library =
        pipeline::Options { dependent_launch: true, host_tensor_maps: true, ..pipeline::Options::new(target) };
    let options = pipeline::Options { num_warps, num_stages, num_ctas, ..library };
    let refused = |diagnostic: Diagnostic| Error::Compile(diagnostic.message);
    verify(&ir).map_err(refused)?;
    pipeline::run(&mut ir, &options, &mut Vec::new()).map_err(refused)?;
    verify(&ir).and_then(lower).map_err(refused)
}

/// Values that are made once, however many threads ask at the same time. A failure is not kept.
struct Memo<K, V>(Mutex<FxHashMap<K, Arc<Mutex<Option<V>>>>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq, V: Clone> Memo<K, V> {
    fn get(&self, key: K, make: impl FnOnce() -> Result<V, Error>) -> Result<V, Error> {
        let slot = lock(&self.0).entry(key).or_default().clone();
        let mut slot = lock(&slot);
        match &*slot {
            Some(value) => Ok(value.clone()),
            None => Ok(slot.insert(make()?).clone()),
        }
    }
}

/// Nothing is unloaded before the executor goes, since a graph may hold it.
#[derive(Default)]
pub struct Code {
    by_config: Memo<String, Arc<[Arc<Function>]>>,
    by_fingerprint: Memo<u128, Arc<Function>>,
    has_warned_of_ptxas: AtomicBool,
}

impl Executor {
    pub(super) fn functions<O: Operation>(
        &self,
        operation: &O,
        config: &O::Config,
    ) -> Result<Arc<[Arc<Function>]>, Error> {
        self.code.by_config.get(format!("{} {} {config:?}", type_name::<O>(), operation.code_key()), || {
            operation.programs(config, &self.device).into_iter().map(|program| self.function(program)).collect()
        })
    }

    pub(crate) fn function(&self, program: Program) -> Result<Arc<Function>, Error> {
        let Lowered { ptx, launch, .. } = compile(program, self.device.target)?;
        self.code.by_fingerprint.get(fingerprint((launch.to_json() + &ptx).as_bytes()), || {
            let load = |cubin: Option<&[u8]>| Function::load(&self.gpu, &ptx, cubin, &launch).map(Arc::new);
            let Some(ptxas) = &self.settings.ptxas else { return load(None) };
            let cubin = self.cubin(ptxas, &ptx).map_err(|error| error.to_string());
            // It may be too old for the PTX, or too new for the driver.
            cubin.and_then(|cubin| load(Some(&cubin)).map_err(|error| error.to_string())).or_else(|cause| {
                let function = load(None)?;
                if !self.code.has_warned_of_ptxas.swap(true, Ordering::Relaxed) {
                    let warning = format!("the driver assembles kernels, as {} did not work: {cause}", ptxas.display());
                    self.tell(Event::Warning(&warning));
                }
                Ok(function)
            })
        })
    }

    fn cubin(&self, ptxas: &Path, ptx: &str) -> io::Result<Vec<u8>> {
        let architecture = match self.device.target.capability == self.gpu.capability() {
            true => self.device.target.ptx_name.to_owned(),
            false => format!("sm_{}", self.gpu.capability()),
        };
        // Asking it for its version would take as long as the rest of a cached load.
        let assembler = fs::metadata(ptxas)?;
        let (size, changed) = (assembler.len(), assembler.modified()?.duration_since(std::time::UNIX_EPOCH));
        let changed = changed.unwrap_or_default().as_secs();
        let key = format!("{architecture} ptxas {size} {changed} ptx {:032x}", fingerprint(ptx.as_bytes()));
        if let Some(cubin) = self.cache.get(Kind::Code, &key) {
            return Ok(cubin);
        }
        let cubin = assemble(ptxas, &architecture, ptx)?;
        self.store(Kind::Code, &key, &cubin);
        Ok(cubin)
    }

    pub(super) fn store(&self, kind: Kind, key: &str, value: &[u8]) {
        if let Some(warning) = self.cache.put(kind, key, value) {
            self.tell(Event::Warning(&warning));
        }
    }
}

/// The driver's own way to a cubin, its linker, makes relocatable code, in which `setmaxnreg` is ignored.
fn assemble(ptxas: &Path, architecture: &str, ptx: &str) -> io::Result<Vec<u8>> {
    let folder = tempfile::tempdir()?;
    let (source, cubin) = (folder.path().join("kernel.ptx"), folder.path().join("kernel.cubin"));
    fs::write(&source, ptx)?;
    let mut command = Command::new(ptxas);
    let output = command.args(["-arch", architecture, "-o"]).args([&cubin, &source]).stdin(Stdio::null()).output()?;
    if !output.status.success() {
        return Err(io::Error::other(format!("{}: {}", output.status, String::from_utf8_lossy(&output.stderr).trim())));
    }
    fs::read(cubin)
}
