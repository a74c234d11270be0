//! One file that all processes of a run append timed records to, and that is read in time order.
//!
//! A process gathers its records, and appends them as one chunk in one write. So a record costs it
//! no system call, chunks do not mix, and the file's size tells all when the limit is reached.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap, VecDeque},
    fs::File,
    io::{self, Write},
    os::unix::fs::FileExt,
    path::Path,
    sync::Arc,
};

use bytes::{Buf, BufMut, Bytes};

const CHUNK_BYTES: usize = 256 << 10;
/// The writer, and the length of its records.
const CHUNK_HEADER_BYTES: usize = 4 + 4;
/// The time, and the length.
const RECORD_HEADER_BYTES: usize = 8 + 4;

pub(crate) struct Writer {
    /// `None` once it has stopped.
    file: Option<Arc<File>>,
    limit: u64,
    chunk: Vec<u8>,
    /// Why it has stopped.
    pub failure: Option<String>,
}

impl Writer {
    pub fn open(path: &Path, limit: u64) -> io::Result<Self> {
        let file = Arc::new(File::options().append(true).open(path)?);
        Ok(Self::new(Some(file), limit, std::process::id()))
    }

    /// Another on the same file, for records that are in an order of time of their own.
    pub fn sibling(&self, name: u32) -> Self {
        Self::new(self.file.clone(), self.limit, name)
    }

    fn new(file: Option<Arc<File>>, limit: u64, name: u32) -> Self {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES + (16 << 10));
        chunk.put_u32(name);
        chunk.put_u32(0);
        Self {
            file,
            limit,
            chunk,
            failure: None,
        }
    }

    /// `nanos` count from 1970. The record is `parts`, one after the other.
    pub fn push(&mut self, nanos: u64, parts: &[&[u8]]) {
        if self.file.is_some() {
            self.chunk.put_u64(nanos);
            self.chunk
                .put_u32(parts.iter().map(|part| part.len() as u32).sum());
            parts.iter().for_each(|part| self.chunk.put_slice(part));
            if self.chunk.len() >= CHUNK_BYTES {
                self.flush();
            }
        }
    }

    /// Whatever goes wrong stops the recording, and not the run.
    pub fn flush(&mut self) {
        let length = self.chunk.len() - CHUNK_HEADER_BYTES;
        let Some(file) = self.file.as_mut().filter(|_| length > 0) else {
            return;
        };
        self.chunk[4..CHUNK_HEADER_BYTES].copy_from_slice(&(length as u32).to_be_bytes());
        self.failure = match file.write_all(&self.chunk).and_then(|()| file.metadata()) {
            Ok(written) => (written.len() >= self.limit).then(|| AT_LIMIT.to_owned()),
            Err(error) => Some(error.to_string()),
        };
        self.file.take_if(|_| self.failure.is_some());
        self.chunk.truncate(CHUNK_HEADER_BYTES);
    }
}

pub(crate) const AT_LIMIT: &str = "it reached its limit";

/// What one writer has left to be read.
#[derive(Default)]
struct Source {
    /// Offsets and lengths.
    chunks: VecDeque<(u64, usize)>,
    records: Bytes,
}

impl Source {
    fn next(&mut self, file: &File) -> io::Result<Option<(u64, Bytes)>> {
        if self.records.is_empty() {
            let Some((offset, length)) = self.chunks.pop_front() else {
                return Ok(None);
            };
            let mut chunk = vec![0; length];
            file.read_exact_at(&mut chunk, offset)?;
            self.records = chunk.into();
        }
        // A write that a full disk cut short may have been followed by another's.
        let header = (self.records.len() >= RECORD_HEADER_BYTES)
            .then(|| (self.records.get_u64(), self.records.get_u32() as usize));
        let whole = header.filter(|(_, length)| *length <= self.records.len());
        Ok(whole.map(|(nanos, length)| (nanos, self.records.split_to(length))))
    }
}

/// The writer of each whole chunk, and the offset and the length of its records.
fn chunks(file: &File) -> io::Result<impl Iterator<Item = (u32, u64, usize)>> {
    let (mut offset, size) = (0, file.metadata()?.len());
    Ok(std::iter::from_fn(move || {
        let mut header = [0; CHUNK_HEADER_BYTES];
        file.read_exact_at(&mut header, offset).ok()?;
        let (writer, length) = ((&header[..]).get_u32(), (&header[4..]).get_u32());
        let start = offset + CHUNK_HEADER_BYTES as u64;
        offset = start + u64::from(length);
        (offset <= size).then_some((writer, start, length as usize))
    }))
}

/// Shows `take` each chunk, as it can be appended to another spool.
pub(super) fn each_chunk(
    file: &File,
    mut take: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    chunks(file)?.try_for_each(|(_, start, length)| {
        let mut chunk = vec![0; CHUNK_HEADER_BYTES + length];
        file.read_exact_at(&mut chunk, start - CHUNK_HEADER_BYTES as u64)?;
        take(&chunk)
    })
}

/// Shows `take` every record with its time, the earliest first, for as long as it wants more.
pub(crate) fn merge(
    file: &File,
    mut take: impl FnMut(u64, Bytes) -> io::Result<bool>,
) -> io::Result<()> {
    let mut sources = BTreeMap::<u32, Source>::new();
    for (writer, start, length) in chunks(file)? {
        sources
            .entry(writer)
            .or_default()
            .chunks
            .push_back((start, length));
    }
    let (mut sources, mut heads): (Vec<_>, _) =
        (sources.into_values().collect(), BinaryHeap::new());
    for (index, source) in sources.iter_mut().enumerate() {
        heads.extend(
            source
                .next(file)?
                .map(|(nanos, record)| Reverse((nanos, index, record))),
        );
    }
    while let Some(Reverse((nanos, index, record))) = heads.pop() {
        if !take(nanos, record)? {
            break;
        }
        heads.extend(
            sources[index]
                .next(file)?
                .map(|(nanos, record)| Reverse((nanos, index, record))),
        );
    }
    Ok(())
}
