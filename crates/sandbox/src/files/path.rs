//! From the path that a caller wrote to the file that it means, if the caller may have it.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};

use crate::{HOME, OUTPUTS, SCRATCH, SKILLS, UPLOADS};

const WRITABLE: [&str; 3] = [HOME, OUTPUTS, SCRATCH];
const READ_ONLY: [&str; 2] = [UPLOADS, SKILLS];
/// As many as the kernel follows.
const MAX_LINKS: usize = 40;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Intent {
    Read,
    Write,
    /// Move or delete the name itself, even if it is a link.
    Unlink,
}

pub(super) struct Target<'a> {
    /// As the caller wrote it, for messages.
    given: &'a str,
    /// With no link left in it.
    pub path: PathBuf,
}

impl<'a> Target<'a> {
    pub fn resolve(given: &'a str, intent: Intent) -> Result<Self, String> {
        if given.is_empty() {
            return Err("The path is empty".into());
        }
        let from_home =
            given.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/'));
        let whole =
            Path::new(HOME).join(from_home.map_or(given, |rest| rest.trim_start_matches('/')));
        let mut target = Self { given, path: PathBuf::new() };
        follow(&mut target.path, &whole, intent != Intent::Unlink, &mut 0)
            .map_err(|error| target.fail(error))?;

        let within = |roots: &[&str]| roots.iter().any(|root| target.path.starts_with(root));
        if intent == Intent::Unlink && WRITABLE.iter().any(|root| target.path == Path::new(root)) {
            Err(target.fail("this folder itself cannot be moved or deleted"))
        } else if within(&WRITABLE) || (within(&READ_ONLY) && intent == Intent::Read) {
            Ok(target)
        } else if within(&READ_ONLY) {
            Err(target.fail(format_args!("it is read-only; work on a copy in {HOME}")))
        } else {
            Err(target.fail(format_args!(
                "it leads outside the allowed folders, which are {} and, read-only, {}",
                WRITABLE.join(", "),
                READ_ONLY.join(", ")
            )))
        }
    }

    pub fn fail(&self, reason: impl Display) -> String {
        format!("{}: {reason}", self.given)
    }

    /// Runs `work`, and names the path in its error.
    pub fn attempt<T>(&self, work: impl FnOnce(&Path) -> io::Result<T>) -> Result<T, String> {
        work(&self.path).map_err(|error| match error.kind() {
            ErrorKind::StorageFull | ErrorKind::FileTooLarge => {
                self.fail(format_args!("{error}. The disk limit is reached; delete some files"))
            }
            _ => self.fail(error),
        })
    }
}

/// Like `canonicalize`, but the end of the path need not exist.
fn follow(
    resolved: &mut PathBuf,
    path: &Path,
    last_too: bool,
    links: &mut usize,
) -> io::Result<()> {
    let mut components = path.components().peekable();
    while let Some(component) = components.next() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(resolved.pop()),
            _ => resolved.push(component),
        }
        if (last_too || components.peek().is_some())
            && let Ok(destination) = fs::read_link(&*resolved)
        {
            *links += 1;
            if *links > MAX_LINKS {
                return Err(rustix::io::Errno::LOOP.into());
            }
            resolved.pop();
            follow(resolved, &destination, true, links)?;
        }
    }
    Ok(())
}

/// Opens a regular file, and refuses anything else without waiting on it.
pub(super) fn open_regular(path: &Path, options: &mut fs::OpenOptions) -> io::Result<File> {
    let special = || io::Error::other("it is a pipe, socket or device, not a regular file");
    let file = match options.custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path) {
        Err(error) if error.raw_os_error() == Some(libc::ENXIO) => return Err(special()),
        opened => opened?,
    };
    match file.metadata()?.file_type() {
        kind if kind.is_file() => Ok(file),
        kind if kind.is_dir() => Err(io::Error::other("it is a folder, not a file")),
        _ => Err(special()),
    }
}
