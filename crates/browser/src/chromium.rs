//! Finding a Chromium that a sandbox can run, and its command line.

use std::path::{Path, PathBuf};

use tollgate_sandbox::{PROXY_PORT, Program};

const NAMES: [&str; 5] = [
    "chromium",
    "chromium-browser",
    "chromium-headless-shell",
    "google-chrome-stable",
    "google-chrome",
];
const USUAL_FOLDERS: [&str; 2] = ["/usr/local/bin", "/usr/bin"];

/// In scratch space, so that it neither clutters the home folder nor is saved with it.
const PROFILE: &str = "/tmp/.browser";

const FLAGS: [&str; 23] = [
    "--headless",
    "--remote-debugging-pipe",
    // Its own sandbox needs nested user namespaces, which ours denies.
    "--no-sandbox",
    "--no-zygote",
    "--no-startup-window",
    "--no-first-run",
    "--disable-gpu",
    "--mute-audio",
    "--hide-scrollbars",
    "--password-store=basic",
    "--disk-cache-size=33554432",
    // Nothing may go out but what a page asks for.
    "--disable-background-networking",
    "--disable-component-update",
    // Some components ask for updates all the same.
    "--component-updater=url-source=data:,",
    "--disable-domain-reliability",
    "--disable-extensions",
    "--disable-sync",
    "--disable-quic",
    "--disable-breakpad",
    "--disable-features=Translate,OptimizationHints,AutofillServerCommunication,\
     NetworkTimeServiceQuerying,HttpsUpgrades,BackForwardCache,IsolateSandboxedIframes",
    // One process for a page and its frames: less memory, and one session sees them all.
    "--disable-site-isolation-trials",
    "--disable-popup-blocking",
    // Only the proxy can tell whether a loopback address means the sandbox's own server.
    "--proxy-bypass-list=<-loopback>",
];

#[derive(Debug, thiserror::Error)]
pub enum NotFound {
    #[error(
        "no Chromium was found under /usr or in the sandbox image; install it (`apt install \
         chromium`), or name it with --chromium. A snap cannot run in a sandbox"
    )]
    Anywhere,
    #[error(
        "--chromium {0} is not a file under /usr or in the sandbox image, so no sandbox sees it"
    )]
    Named(PathBuf),
}

/// A browser, by its path inside a sandbox.
#[derive(Debug, Clone)]
pub struct Chromium(PathBuf);

impl Chromium {
    /// The `setting` if there is one, or else the first on `PATH`.
    pub fn find(setting: Option<&Path>, image: Option<&Path>) -> Result<Self, NotFound> {
        if let Some(path) = setting {
            return Self::at(path, image).ok_or_else(|| NotFound::Named(path.into()));
        }
        let path = std::env::var_os("PATH").unwrap_or_default();
        let folders = std::env::split_paths(&path).chain(USUAL_FOLDERS.map(PathBuf::from));
        let mut candidates = folders.flat_map(|folder| NAMES.map(|name| folder.join(name)));
        candidates.find_map(|path| Self::at(&path, image)).ok_or(NotFound::Anywhere)
    }

    fn at(path: &Path, image: Option<&Path>) -> Option<Self> {
        if let Some(image) = image {
            // A link in an image points within the image, so it cannot be followed from here.
            let found = image.join(path.strip_prefix("/").ok()?).symlink_metadata().ok()?;
            return (!found.is_dir()).then(|| Self(path.into()));
        }
        let real = path.canonicalize().ok()?;
        (real.starts_with("/usr") && real.is_file() && !starts_a_snap(&real)).then_some(Self(real))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub(crate) fn program(&self) -> Program {
        let mut program = Program::new([self.0.to_string_lossy()]);
        program.argv.extend(FLAGS.map(String::from));
        program.argv.push(format!("--proxy-server=http://127.0.0.1:{PROXY_PORT}"));
        program.argv.push(format!("--user-data-dir={PROFILE}"));
        Program { env: vec![("HOME".into(), PROFILE.into())], extra_pipes: true, ..program }
    }
}

/// Ubuntu's `chromium-browser` is a short script that hands over to a snap.
fn starts_a_snap(path: &Path) -> bool {
    let is_short = path.metadata().is_ok_and(|file| file.len() < 64 << 10);
    let text = is_short.then(|| std::fs::read_to_string(path).ok()).flatten();
    path.ends_with("snap") || text.is_some_and(|text| text.contains("/snap/bin/"))
}
