//! The packets that a downlink dropped. Each was recorded as passed when it entered its link, before
//! its fate was known, so a later record in the same spool names it.

use std::{collections::BTreeSet, fs::File, io};

use super::spool;

/// The sender and the receiver. No other record is so short.
const RECORD_BYTES: usize = 4;

pub(super) fn record(from: u16, to: u16) -> [u8; RECORD_BYTES] {
    (u32::from(from) << 16 | u32::from(to)).to_be_bytes()
}

pub(super) fn is_record(bytes: &[u8]) -> bool {
    bytes.len() == RECORD_BYTES
}

#[derive(Default)]
pub(super) struct LateDrops(BTreeSet<(u64, [u8; RECORD_BYTES])>);

impl LateDrops {
    pub fn read(spool: &File) -> io::Result<Self> {
        let mut drops = Self::default();
        spool::merge(spool, |nanos, bytes| {
            if let Ok(ends) = bytes[..].try_into() {
                drops.0.insert((nanos, ends));
            }
            Ok(true)
        })?;
        Ok(drops)
    }

    /// Whether the packet that entered its link at `nanos` is among them.
    pub fn has(&self, nanos: u64, from: u16, to: u16) -> bool {
        self.0.contains(&(nanos, record(from, to)))
    }
}
