//! A folder as a zip archive, made while it is sent.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tollgate_dispatch::FileInfo;
use tollgate_sandbox::{Area, Workspace};
use zip::write::{SimpleFileOptions, StreamWriter};
use zip::{CompressionMethod, DateTime, ZipWriter};

use super::{CHUNK_BYTES, check_whole, listing};

/// Compression can make a file a little larger, and the format's limit is on both sizes.
const LARGE_FILE_BYTES: u64 = 2 << 30;

pub(super) struct Archive {
    workspace: Option<Workspace>,
    area: Area,
    waiting: std::vec::IntoIter<FileInfo>,
    current: Option<io::Take<File>>,
    /// Until it is finished.
    zip: Option<ZipWriter<StreamWriter<Written>>>,
    written: Written,
}

/// What the writer has made and nobody has taken yet.
#[derive(Clone, Default)]
struct Written(Arc<Mutex<Vec<u8>>>);

impl Write for Written {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Archive {
    /// A workspace that does not exist gives an empty archive.
    pub fn of(workspace: Option<Workspace>, area: Area, max_bytes: u64) -> io::Result<Self> {
        let listing = match &workspace {
            Some(workspace) => listing::list(&workspace.dir(area)?)?,
            None => Default::default(),
        };
        check_whole(&listing, max_bytes)?;
        let written = Written::default();
        let zip = Some(ZipWriter::new_stream(written.clone()));
        Ok(Self {
            workspace,
            area,
            waiting: listing.files.into_iter(),
            current: None,
            zip,
            written,
        })
    }

    pub fn next_chunk(&mut self) -> io::Result<Option<Bytes>> {
        while self.zip.is_some() && self.written.0.lock().len() < CHUNK_BYTES {
            self.advance()?;
        }
        let chunk = std::mem::take(&mut *self.written.0.lock());
        Ok((!chunk.is_empty()).then(|| chunk.into()))
    }

    fn advance(&mut self) -> io::Result<()> {
        let Some(zip) = &mut self.zip else { return Ok(()) };
        if let Some(chunk) = self.current.as_mut().map(next_chunk).transpose()?.flatten() {
            return zip.write_all(&chunk);
        }
        match (self.waiting.next(), &self.workspace) {
            (Some(info), Some(workspace)) => {
                let file = workspace.open_file(self.area, Path::new(&info.path))?;
                self.current = Some(file.take(info.size));
                let options = SimpleFileOptions::default()
                    .compression_method(CompressionMethod::Deflated)
                    .compression_level(Some(1))
                    .last_modified_time(zip_time(&info).unwrap_or_default())
                    .large_file(info.size >= LARGE_FILE_BYTES);
                zip.start_file(info.path, options)?;
            }
            _ => drop(self.zip.take().map(ZipWriter::finish).transpose()?),
        }
        Ok(())
    }
}

fn zip_time(info: &FileInfo) -> Option<DateTime> {
    let time = jiff::Timestamp::from_millisecond(info.modified.0.try_into().ok()?).ok()?;
    let time = jiff::tz::TimeZone::UTC.to_datetime(time);
    let [month, day, hour, minute, second] =
        [time.month(), time.day(), time.hour(), time.minute(), time.second()]
            .map(|part| part as u8);
    DateTime::from_date_and_time(time.year() as u16, month, day, hour, minute, second).ok()
}

fn next_chunk(reader: &mut io::Take<File>) -> io::Result<Option<Bytes>> {
    let mut chunk = vec![0; reader.limit().min(CHUNK_BYTES as u64) as usize];
    reader.read_exact(&mut chunk)?;
    Ok((!chunk.is_empty()).then(|| chunk.into()))
}
