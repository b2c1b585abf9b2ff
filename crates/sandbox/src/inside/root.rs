//! A sandbox's file system. It is put together out of sight, and then becomes the root.

use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use rustix::fs::Mode;
use rustix::mount::{
    MountFlags, MountPropagationFlags, UnmountFlags, mount, mount_change, unmount,
};
use rustix::process::{chdir, pivot_root, umask};

use crate::error::Context;
use crate::mounts::{self, DEVICE, READ_ONLY, WRITABLE};
use crate::procfs::Procfs;
use crate::spec::{INSIDE_ID, bytes_of};
use crate::{Area, HOME, OUTPUTS, SCRATCH, SKILLS, Spec, UPLOADS};

pub const HOSTNAME: &str = "sandbox";

/// Covered in this mount namespace alone. It always exists, and nothing in it is needed.
const STAGE: &str = "/sys";
const NEW_ROOT: &str = "/sys/root";
const IMAGE: &str = "/sys/image";
const WORKSPACE: &str = "/sys/workspace";
const MEMORY: &str = "/sys/memory";

const SYSTEM_FOLDERS: [&str; 7] = ["usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32"];

/// The parts of the host's `/etc` that programs under `/usr` need, and that describe no host.
const HOST_ETC: [&str; 17] = [
    "alternatives",
    "ld.so.cache",
    "os-release",
    "ssl/certs",
    "ssl/openssl.cnf",
    "pki/ca-trust/extracted",
    "pki/tls/certs",
    "ca-certificates/extracted",
    "crypto-policies",
    "fonts",
    "mime.types",
    "protocols",
    "services",
    "chromium.d",
    "libreoffice",
    "java-17-openjdk",
    "java-21-openjdk",
];

const DEVICES: [&str; 6] = ["null", "zero", "full", "random", "urandom", "tty"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("ptmx", "pts/ptmx"),
    ("fd", "/proc/self/fd"),
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
    ("stderr", "/proc/self/fd/2"),
];

/// The place of a path inside the sandbox, before the sandbox is entered.
fn staged(inside: impl AsRef<Path>) -> PathBuf {
    let inside = inside.as_ref();
    Path::new(NEW_ROOT).join(inside.strip_prefix("/").unwrap_or(inside))
}

/// Builds all that is the same for every tenant.
pub fn prepare(image: Option<OwnedFd>) -> io::Result<Procfs> {
    umask(Mode::from_raw_mode(0o022));
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
        .to("make mounts private")?;
    mount_new("tmpfs", STAGE, "mode=755")?;
    mount_new("tmpfs", NEW_ROOT, "mode=755")?;
    for folder in ["/etc", "/dev/shm", "/var", "/run", SCRATCH, HOME, OUTPUTS, UPLOADS, SKILLS] {
        fs::create_dir_all(staged(folder))?;
    }
    symlink(SCRATCH, staged("/var/tmp"))?;
    write_etc()?;

    match image {
        Some(image) => {
            fs::create_dir(IMAGE)?;
            mounts::attach(image, IMAGE.as_ref())?;
            for folder in ["", "etc", "var"] {
                let Ok(entries) = fs::read_dir(Path::new(IMAGE).join(folder)) else { continue };
                for entry in entries {
                    let name = Path::new(folder).join(entry?.file_name());
                    if !["proc", "sys"].iter().any(|special| name == Path::new(special)) {
                        show(IMAGE, &name)?;
                    }
                }
            }
        }
        None => {
            SYSTEM_FOLDERS.iter().try_for_each(|name| show("/", name.as_ref()))?;
            HOST_ETC.iter().try_for_each(|name| show("/", &Path::new("etc").join(name)))?;
        }
    }

    for name in DEVICES {
        let device = Path::new("/dev").join(name);
        File::create(staged(&device))?;
        mounts::attach(mounts::copy(&device, DEVICE)?, &staged(&device))?;
    }
    for (name, target) in DEVICE_LINKS {
        symlink(target, staged("/dev").join(name))?;
    }
    mount_new("devpts", staged("/dev/pts"), "newinstance,ptmxmode=0666,mode=0620,max=64")?;
    mount_new("proc", staged("/proc"), "")?;
    Ok(Procfs::new(File::open(staged("/proc"))?.into()))
}

fn write_etc() -> io::Result<()> {
    let user = format!("assistant:x:{INSIDE_ID}:{INSIDE_ID}::{HOME}:/bin/bash");
    let files = [
        ("passwd", format!("{user}\nnobody:x:65534:65534::/:/usr/sbin/nologin\n")),
        ("group", format!("assistant:x:{INSIDE_ID}:\nnogroup:x:65534:\n")),
        ("hostname", format!("{HOSTNAME}\n")),
        ("hosts", format!("127.0.0.1 localhost {HOSTNAME}\n::1 localhost\n")),
        ("nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n".into()),
        ("resolv.conf", String::new()),
    ];
    files.iter().try_for_each(|(name, text)| fs::write(staged("/etc").join(name), text))?;
    symlink("/proc/self/mounts", staged("/etc/mtab"))
}

/// Shows `name` under `base` at the same place inside, unless it is missing or the place is taken.
fn show(base: &str, name: &Path) -> io::Result<()> {
    let (source, target) = (Path::new(base).join(name), staged(name));
    let (Ok(found), Err(_)) = (source.symlink_metadata(), target.symlink_metadata()) else {
        return Ok(());
    };
    if found.is_symlink() {
        fs::create_dir_all(target.parent().unwrap_or(&target))?;
        return symlink(fs::read_link(source)?, target);
    }
    make_mount_point(&target, &found)?;
    mounts::attach(mounts::copy(&source, READ_ONLY)?, &target)
}

fn make_mount_point(target: &Path, source: &fs::Metadata) -> io::Result<()> {
    if source.is_dir() {
        return fs::create_dir_all(target);
    }
    fs::create_dir_all(target.parent().unwrap_or(target))?;
    File::create(target).map(drop)
}

fn mount_new(kind: &str, at: impl AsRef<Path>, options: &str) -> io::Result<()> {
    let flags = match kind {
        "devpts" => MountFlags::NOSUID | MountFlags::NOEXEC,
        "proc" => MountFlags::NOSUID | MountFlags::NOEXEC | MountFlags::NODEV,
        _ => MountFlags::NOSUID | MountFlags::NODEV,
    };
    fs::create_dir_all(&at)?;
    mount(kind, at.as_ref(), kind, flags, CString::new(options)?.as_c_str())
        .to(format_args!("mount a new {kind}"))
}

/// Adds the tenant's folders, and leaves the host's file system for good.
pub fn enter(spec: &Spec, workspace: Option<OwnedFd>, extras: Vec<OwnedFd>) -> io::Result<()> {
    // Files in memory belong to no process that could be killed for them, so they get only half.
    let size = bytes_of(spec.memory_mb.max(1)) / 2;
    mount_new("tmpfs", MEMORY, &format!("size={size},nr_inodes={}", 64 + size / 4096))?;
    let in_memory = |name: &str| {
        let folder = Path::new(MEMORY).join(name);
        fs::create_dir(&folder).map(|()| folder)
    };
    let bind = |folder: &Path, inside: &str, attributes: u64| {
        mounts::attach(mounts::copy(folder, attributes)?, &staged(inside))
    };
    bind(&in_memory("tmp")?, SCRATCH, WRITABLE)?;
    bind(&in_memory("shm")?, "/dev/shm", WRITABLE)?;

    if let Some(workspace) = workspace {
        fs::create_dir(WORKSPACE)?;
        mounts::attach(workspace, WORKSPACE.as_ref())?;
        let folder = |area: Area| Path::new(WORKSPACE).join(area.folder());
        bind(&folder(Area::Home), HOME, WRITABLE)?;
        bind(&folder(Area::Outputs), OUTPUTS, WRITABLE)?;
        bind(&folder(Area::Uploads), UPLOADS, READ_ONLY)?;
    } else {
        bind(&in_memory("home")?, HOME, WRITABLE)?;
        bind(&in_memory("outputs")?, OUTPUTS, WRITABLE)?;
    }
    for (tree, extra) in extras.into_iter().zip(&spec.mounts) {
        let target = staged(&extra.inside);
        let tree = File::from(tree);
        make_mount_point(&target, &tree.metadata()?)
            .to(format_args!("create {}", extra.inside.display()))?;
        mounts::attach(tree, &target)?;
    }

    mounts::seal(File::open(NEW_ROOT)?)?;
    chdir(NEW_ROOT)?;
    // This stacks the old root on the new one, from where it can be dropped whole.
    pivot_root(".", ".").to("change the root")?;
    unmount(".", UnmountFlags::DETACH).to("drop the host's root")?;
    Ok(chdir("/")?)
}
