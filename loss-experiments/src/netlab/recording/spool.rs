//! One file that all processes of a run append timed records to, and that is read in time order.
//!
//! A process buffers its records, and appends them as one chunk in one write. So a record costs no
//! system call, chunks do not interleave, and every writer sees from the file's size when to stop.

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
use serde::{Deserialize, Serialize};
use tracing::debug;

const CHUNK_BYTES: usize = 256 << 10;
/// The writer's id, and the length of the records.
const CHUNK_HEADER_BYTES: usize = 4 + 4;
/// The record's time and length.
const RECORD_HEADER_BYTES: usize = 8 + 4;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum StopReason {
    AtLimit,
    Failed(String),
}

pub(crate) struct Writer {
    /// `None` once it has stopped.
    file: Option<Arc<File>>,
    limit: u64,
    chunk: Vec<u8>,
    pub failure: Option<StopReason>,
}

impl Writer {
    pub fn open(path: &Path, limit: u64) -> io::Result<Self> {
        let file = Arc::new(File::options().append(true).open(path)?);
        Ok(Self::new(Some(file), limit, std::process::id()))
    }

    /// Another writer on the same file, for records that are timed by another clock.
    pub fn sibling(&self, id: u32) -> Self {
        Self::new(self.file.clone(), self.limit, id)
    }

    fn new(file: Option<Arc<File>>, limit: u64, id: u32) -> Self {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES + (16 << 10));
        chunk.put_u32(id);
        chunk.put_u32(0);
        Self {
            file,
            limit,
            chunk,
            failure: None,
        }
    }

    /// Appends the concatenation of `parts`, at `nanos` since the Unix epoch.
    pub fn push(&mut self, nanos: u64, parts: &[&[u8]]) {
        if self.file.is_none() {
            return;
        }
        let length = parts.iter().map(|part| part.len() as u32).sum();
        self.chunk.put_u64(nanos);
        self.chunk.put_u32(length);
        for part in parts {
            self.chunk.put_slice(part);
        }
        if self.chunk.len() >= CHUNK_BYTES {
            self.flush();
        }
    }

    /// Writes the buffered chunk. A failure stops the recording, not the run.
    pub fn flush(&mut self) {
        let Some(file) = &mut self.file else {
            return;
        };
        let length = self.chunk.len() - CHUNK_HEADER_BYTES;
        if length == 0 {
            return;
        }
        self.chunk[4..CHUNK_HEADER_BYTES].copy_from_slice(&(length as u32).to_be_bytes());
        self.failure = match file.write_all(&self.chunk).and_then(|()| file.metadata()) {
            Ok(metadata) if metadata.len() < self.limit => None,
            Ok(_) => Some(StopReason::AtLimit),
            Err(error) => Some(StopReason::Failed(error.to_string())),
        };
        if let Some(reason) = &self.failure {
            debug!(?reason, "a recording stopped");
            self.file = None;
        }
        self.chunk.truncate(CHUNK_HEADER_BYTES);
    }
}

/// Where the records of a chunk are in the file.
struct Chunk {
    writer: u32,
    offset: u64,
    length: usize,
}

/// The unread records of one writer, which are in time order.
#[derive(Default)]
struct Source {
    chunks: VecDeque<Chunk>,
    records: Bytes,
}

impl Source {
    fn next(&mut self, file: &File) -> io::Result<Option<(u64, Bytes)>> {
        if self.records.is_empty() {
            let Some(chunk) = self.chunks.pop_front() else {
                return Ok(None);
            };
            let mut records = vec![0; chunk.length];
            file.read_exact_at(&mut records, chunk.offset)?;
            self.records = records.into();
        }
        // The lengths are checked, since another write may follow one that a full disk cut short.
        if self.records.len() < RECORD_HEADER_BYTES {
            return Ok(None);
        }
        let nanos = self.records.get_u64();
        let length = self.records.get_u32() as usize;
        if length > self.records.len() {
            return Ok(None);
        }
        Ok(Some((nanos, self.records.split_to(length))))
    }
}

fn chunks(file: &File) -> io::Result<impl Iterator<Item = Chunk>> {
    let size = file.metadata()?.len();
    let mut next = 0;
    Ok(std::iter::from_fn(move || {
        let mut header = [0; CHUNK_HEADER_BYTES];
        file.read_exact_at(&mut header, next).ok()?;
        let mut header = &header[..];
        let chunk = Chunk {
            writer: header.get_u32(),
            offset: next + CHUNK_HEADER_BYTES as u64,
            length: header.get_u32() as usize,
        };
        next = chunk.offset + chunk.length as u64;
        (next <= size).then_some(chunk)
    }))
}

/// Calls `visit` with each chunk and its header, which can be appended to another spool.
pub(super) fn each_chunk(
    file: &File,
    mut visit: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    for chunk in chunks(file)? {
        let mut bytes = vec![0; CHUNK_HEADER_BYTES + chunk.length];
        file.read_exact_at(&mut bytes, chunk.offset - CHUNK_HEADER_BYTES as u64)?;
        visit(&bytes)?;
    }
    Ok(())
}

/// Calls `visit` with the time and the bytes of each record, earliest first, until it returns false.
pub(crate) fn merge(
    file: &File,
    mut visit: impl FnMut(u64, Bytes) -> io::Result<bool>,
) -> io::Result<()> {
    let mut sources = BTreeMap::<u32, Source>::new();
    for chunk in chunks(file)? {
        let source = sources.entry(chunk.writer).or_default();
        source.chunks.push_back(chunk);
    }
    let mut sources: Vec<_> = sources.into_values().collect();
    let mut heads = BinaryHeap::new();
    for (index, source) in sources.iter_mut().enumerate() {
        if let Some((nanos, record)) = source.next(file)? {
            heads.push(Reverse((nanos, index, record)));
        }
    }
    while let Some(Reverse((nanos, index, record))) = heads.pop() {
        if !visit(nanos, record)? {
            break;
        }
        if let Some((nanos, record)) = sources[index].next(file)? {
            heads.push(Reverse((nanos, index, record)));
        }
    }
    Ok(())
}
