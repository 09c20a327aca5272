use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

use warploom::{Options, Target};

const KERNEL: &str = "src/iota.ttir";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={KERNEL}");
    // PTX for sm_80 runs on every later GPU too.
    let options = Options::new(Target::Sm80).num_warps(2).file_name(KERNEL);
    let kernel = match warploom::compile(&fs::read_to_string(KERNEL)?, &options) {
        Ok(kernel) => kernel,
        Err(error) => {
            error.to_string().lines().for_each(|line| println!("cargo::error={line}"));
            return Ok(());
        }
    };

    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("iota.ptx"), kernel.ptx())?;
    fs::write(out.join("iota.json"), kernel.launch_json())?;
    Ok(())
}
