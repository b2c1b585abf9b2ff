//! Detached mounts. One lives only as long as its descriptor, so a killed node leaves none behind.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::CWD;
use rustix::mount::{MoveMountFlags, OpenTreeFlags, move_mount, open_tree};

use crate::error::{Context, checked};

pub(crate) const WRITABLE: u64 = libc::MOUNT_ATTR_NOSUID | libc::MOUNT_ATTR_NODEV;
pub(crate) const READ_ONLY: u64 = WRITABLE | libc::MOUNT_ATTR_RDONLY;
/// Read-only stops a change to the device's node, not a write to the device.
pub(crate) const DEVICE: u64 = libc::MOUNT_ATTR_NOSUID | libc::MOUNT_ATTR_RDONLY;

/// A copy of the tree at `path`, with `attributes` on every mount in it.
pub(crate) fn copy(path: &Path, attributes: u64) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE;
    let tree = open_tree(CWD, path, flags).to(format_args!("mount {}", path.display()))?;
    set(tree.as_fd(), attributes, libc::AT_RECURSIVE, 0).to("restrict a mount")?;
    Ok(tree)
}

pub(crate) fn attach(tree: impl AsFd, at: &Path) -> io::Result<()> {
    move_mount(tree, "", CWD, at, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)
        .to(format_args!("mount at {}", at.display()))
}

/// Makes one mount read-only, and leaves those beneath it as they are.
pub(crate) fn seal(mount: impl AsFd) -> io::Result<()> {
    set(mount.as_fd(), READ_ONLY, 0, 0).to("make a mount read-only")
}

/// Shows the owners of the files in `mount` as `user_namespace` maps them.
pub(crate) fn map_owners(mount: impl AsFd, user_namespace: impl AsFd) -> io::Result<()> {
    set(mount.as_fd(), libc::MOUNT_ATTR_IDMAP, 0, user_namespace.as_fd().as_raw_fd())
        .to("map a workspace's owner")
}

fn set(mount: BorrowedFd<'_>, attributes: u64, flags: i32, user_namespace: i32) -> io::Result<()> {
    // Private, or what is mounted on the copy would also appear on the original.
    let mount_attr: [u64; 4] = [attributes, 0, libc::MS_PRIVATE, user_namespace as u64];
    // SAFETY: the path is a C string, and `mount_attr` has the layout and size of the kernel's
    // struct of that name. The kernel only reads both.
    checked(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            mount.as_raw_fd(),
            c"".as_ptr(),
            libc::AT_EMPTY_PATH | flags,
            mount_attr.as_ptr(),
            size_of_val(&mount_attr),
        )
    })
    .map(drop)
}
