//! What the owner of an executor decides, and what it is told.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fmt};

use warploom_dialect::Target;

use super::Provider;

const MEBIBYTE: u64 = 1 << 20;
/// Room for some ten thousand kernels.
const DEFAULT_CACHE_MEBIBYTES: u64 = 1024;

pub type Observer = Arc<dyn Fn(Event<'_>) + Send + Sync>;

#[derive(Clone)]
pub struct Settings {
    /// What to compile for, in place of the target that suits the GPU best.
    pub target: Option<Target>,
    /// The folder for machine code and tuning results.
    pub cache: Option<PathBuf>,
    /// The bytes that the cache's entries may take together.
    pub cache_limit: u64,
    /// NVIDIA's assembler. Without it the driver assembles, one kernel at a time, and keeps a cache of its own.
    pub ptxas: Option<PathBuf>,
    /// Whether a problem with no tuning result is tuned on its first call.
    pub autotune: bool,
    /// A tuner starts to compile no more candidates once this has passed.
    pub compile_budget: Duration,
    pub cublas: CublasUse,
    pub providers: Vec<Provider>,
    pub observer: Option<Observer>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CublasUse {
    Never,
    /// Only where none of our candidates works.
    Fallback,
    /// As the fallback, and as one more candidate in tuning.
    Candidate,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            target: None,
            cache: default_cache(),
            cache_limit: default_cache_limit(),
            ptxas: find_ptxas(),
            autotune: false,
            compile_budget: Duration::from_secs(1),
            cublas: CublasUse::Fallback,
            providers: Vec::new(),
            observer: None,
        }
    }
}

/// A variable that is set but empty turns its feature off.
fn path_in(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn default_cache() -> Option<PathBuf> {
    if env::var_os("WARPLOOM_CACHE").is_some() {
        return path_in("WARPLOOM_CACHE");
    }
    let home = || env::home_dir().map(|home| home.join(".cache"));
    Some(path_in("XDG_CACHE_HOME").or_else(|| path_in("LOCALAPPDATA")).or_else(home)?.join("warploom"))
}

fn default_cache_limit() -> u64 {
    let stated = env::var("WARPLOOM_CACHE_MIB").ok().and_then(|text| text.trim().parse::<u64>().ok());
    stated.unwrap_or(DEFAULT_CACHE_MEBIBYTES).saturating_mul(MEBIBYTE)
}

fn find_ptxas() -> Option<PathBuf> {
    if env::var_os("WARPLOOM_PTXAS").is_some() {
        return path_in("WARPLOOM_PTXAS");
    }
    let toolkits = [path_in("CUDA_HOME"), path_in("CUDA_PATH"), Some("/usr/local/cuda".into())];
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).chain(toolkits.into_iter().flatten().map(|toolkit| toolkit.join("bin")));
    let name = format!("ptxas{}", env::consts::EXE_SUFFIX);
    folders.filter(|folder| folder.is_absolute()).map(|folder| folder.join(&name)).find(|file| file.is_file())
}

/// It may come from any thread.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    Compiled {
        problem: &'a str,
        done: usize,
        total: usize,
    },
    /// A candidate is about to run.
    Trying {
        problem: &'a str,
        candidate: &'a str,
        done: usize,
        total: usize,
    },
    Tuned {
        problem: &'a str,
        candidate: &'a str,
        time: Duration,
    },
    /// Something did not work, and the library went on without it.
    Warning(&'a str),
}

impl Event<'_> {
    /// How far a tuning has come. Compiling is taken to be half of it.
    pub fn fraction(&self) -> Option<f64> {
        match *self {
            Self::Compiled { done, total, .. } => Some(done as f64 / (2 * total) as f64),
            Self::Trying { done, total, .. } => Some((total + done) as f64 / (2 * total) as f64),
            Self::Tuned { .. } => Some(1.0),
            Self::Warning(_) => None,
        }
    }
}

impl fmt::Display for Event<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Compiled { problem, done, total } => write!(f, "tuning {problem}: compiled {done} of {total}"),
            Self::Trying { problem, candidate, done, total } => {
                write!(f, "tuning {problem}: tried {done} of {total}, now {candidate}")
            }
            Self::Tuned { problem, candidate, time } => write!(f, "tuned {problem}: {candidate} takes {time:.1?}"),
            Self::Warning(text) => f.write_str(text),
        }
    }
}
