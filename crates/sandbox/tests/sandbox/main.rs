//! Real sandboxes. As root the whole suite runs twice: once more as an ordinary user.

mod commands;
mod isolation;
mod lifecycle;
mod limits;
mod node;
mod workspaces;

use std::os::unix::process::CommandExt;

tollgate_sandbox::enter_before_main!();

/// An id that no account has.
const SPARE_USER: u32 = 54_321;

#[test]
fn everything_holds_for_an_ordinary_user_too() {
    if !node::is_root() {
        return;
    }
    // By this name the binary can be run even from a folder that the user cannot read.
    let mut suite = std::process::Command::new("/proc/self/exe");
    let output =
        suite.uid(SPARE_USER).gid(SPARE_USER).current_dir("/").env_clear().output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}
