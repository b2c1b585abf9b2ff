//! Has the linker put the functions in `hot-code.txt` side by side, and their jump tables too.
//! Scattered over the binary, they make a call touch about twice as many pages.

use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=hot-code.txt");
    // lld and GNU ld read this kind of script, but mold and gold do not.
    let chose_linker = env::var("CARGO_ENCODED_RUSTFLAGS")?.contains("-fuse-ld");
    if env::var("PROFILE")? != "release" || chose_linker {
        return Ok(());
    }
    let list = fs::read_to_string("hot-code.txt")?;
    let gather = |section: &str| {
        let symbols = list.lines().filter(|line| !line.starts_with('#'));
        let inputs: String = symbols.map(|symbol| format!("*({section}.{symbol})\n")).collect();
        format!("SECTIONS {{ {section}.hot : {{\n{inputs}}} }} INSERT BEFORE {section};\n")
    };
    let script = PathBuf::from(env::var("OUT_DIR")?).join("hot-code.ld");
    fs::write(&script, gather(".text") + &gather(".rodata"))?;
    println!("cargo::rustc-link-arg-bins=-T{}", script.display());
    Ok(())
}
