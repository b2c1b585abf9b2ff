//! `include_dir!` does not tell Cargo about files that are added to the folder it embeds.

fn main() {
    println!("cargo::rerun-if-changed=assets");
}
