//! Compiled components on disk.
//!
//! A file is named by a hash of its source, the engine's version and settings, and [`FORMAT`]. It
//! holds a checksum keyed by that name, then the code. So a file that is stale, cut short, damaged
//! or misnamed is never loaded, and none needs a sync.

use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::time::SystemTime;

use tempfile::NamedTempFile;
use wasmtime::Engine;
use wasmtime::component::Component;

const FORMAT: &str = "tollgate compiled plugin, format 1";
/// Past this, the files that were used longest ago are removed.
const MAX_CACHE_BYTES: u64 = 4 << 30;

pub(super) struct CodeCache {
    folder: PathBuf,
    engine: Engine,
    /// Differs between engines that cannot run each other's code.
    engine_key: [u8; 32],
    limit: u64,
}

impl CodeCache {
    pub(super) fn new(folder: PathBuf, engine: Engine) -> Self {
        let mut settings = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut settings);
        let engine_key = blake3::derive_key(FORMAT, &settings.finish().to_le_bytes());
        Self { folder, engine, engine_key, limit: MAX_CACHE_BYTES }
    }

    #[allow(unsafe_code)]
    pub(super) fn get(&self, wasm: &[u8]) -> Option<Component> {
        let (key, path) = self.place(wasm);
        let mut file = File::open(path).ok()?;
        let mut contents = Vec::new();
        file.read_to_end(&mut contents).ok()?;
        let (checksum, code) = contents.split_first_chunk()?;
        if blake3::keyed_hash(&key, code) != *checksum {
            return None;
        }
        file.set_modified(SystemTime::now()).ok();
        // SAFETY: only this process's user can write to the folder, and the checksum shows that
        // these are the very bytes that `put` took from `Component::serialize`. They are a copy,
        // so no later change to the file reaches them.
        unsafe { Component::deserialize(&self.engine, code) }.ok()
    }

    pub(super) fn put(&self, wasm: &[u8], component: &Component) -> wasmtime::Result<()> {
        let (key, path) = self.place(wasm);
        let code = component.serialize()?;
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        self.trim_to(self.limit.saturating_sub(code.len() as u64))?;
        let mut file = NamedTempFile::new_in(&self.folder)?;
        file.write_all(blake3::keyed_hash(&key, &code).as_bytes())?;
        file.write_all(&code)?;
        file.persist(path)?;
        Ok(())
    }

    fn place(&self, wasm: &[u8]) -> ([u8; 32], PathBuf) {
        let key = blake3::keyed_hash(&self.engine_key, wasm);
        (key.into(), self.folder.join(format!("{key}.code")))
    }

    fn trim_to(&self, bytes: u64) -> io::Result<()> {
        let mut files = Vec::new();
        for entry in fs::read_dir(&self.folder)?.flatten() {
            // Another thread may have just removed or renamed it.
            if let Ok(metadata) = entry.metadata() {
                files.push((metadata.modified()?, metadata.len(), entry.path()));
            }
        }
        files.sort_unstable();
        let mut kept = 0;
        for (_, size, path) in files.into_iter().rev() {
            kept += size;
            if kept > bytes {
                fs::remove_file(path).ok();
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(cache: &CodeCache, name: &str) -> Vec<u8> {
        let wasm = wat::parse_str(format!("(component ${name})")).unwrap();
        cache.put(&wasm, &Component::new(&cache.engine, &wasm).unwrap()).unwrap();
        wasm
    }

    #[test]
    fn only_a_whole_file_for_this_source_and_engine_is_loaded() {
        let folder = tempfile::tempdir().unwrap();
        let cache = CodeCache::new(folder.path().into(), Engine::default());
        let (a, b) = (fill(&cache, "a"), fill(&cache, "b"));
        assert!(cache.get(&a).is_some());

        let other = Engine::new(wasmtime::Config::new().epoch_interruption(true)).unwrap();
        assert!(CodeCache::new(folder.path().into(), other).get(&a).is_none());

        let whole = fs::read(cache.place(&a).1).unwrap();
        let mut flipped = whole.clone();
        flipped[whole.len() / 2] ^= 1;
        let misnamed = fs::read(cache.place(&b).1).unwrap();
        for damaged in [&[][..], &whole[..whole.len() - 1], &flipped, &misnamed] {
            fs::write(cache.place(&a).1, damaged).unwrap();
            assert!(cache.get(&a).is_none());
        }
    }

    #[test]
    fn the_file_used_longest_ago_makes_room() {
        let folder = tempfile::tempdir().unwrap();
        let mut cache = CodeCache::new(folder.path().into(), Engine::default());
        let (a, b) = (fill(&cache, "a"), fill(&cache, "b"));
        let older = File::open(cache.place(&b).1).unwrap();
        older.set_modified(SystemTime::UNIX_EPOCH).unwrap();
        cache.limit = older.metadata().unwrap().len() * 5 / 2;
        let c = fill(&cache, "c");
        assert_eq!([a, b, c].map(|wasm| cache.get(&wasm).is_some()), [true, false, true]);
    }
}
