//! Compiles every file in `proto/tollgate/v1` with `protox`, so that no `protoc` is needed.

use std::error::Error;
use std::fs;

const ROOT: &str = "../../proto";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={ROOT}");
    let mut files = fs::read_dir(format!("{ROOT}/tollgate/v1"))?
        .map(|entry| entry.map(|entry| entry.path()))
        .collect::<Result<Vec<_>, _>>()?;
    files.retain(|path| path.extension().is_some_and(|extension| extension == "proto"));
    files.sort();
    tonic_prost_build::configure().bytes(".").compile_fds(protox::compile(files, [ROOT])?)?;
    Ok(())
}
