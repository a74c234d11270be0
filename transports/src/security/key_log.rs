//! Session secrets in the NSS key log format.

use std::{
    fs::File,
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::PathBuf,
};

#[derive(Debug)]
pub(super) struct KeyLog(Vec<File>);

impl KeyLog {
    pub fn open(paths: &[PathBuf]) -> io::Result<Self> {
        let mut options = File::options();
        options.append(true).create(true).mode(0o600);
        let files = paths.iter().map(|path| options.open(path));
        files.collect::<io::Result<_>>().map(Self)
    }

    /// One write for each line, so that processes can share the file. A full disk must not break
    /// a handshake.
    pub fn append(&self, line: &str) {
        let line = format!("{line}\n");
        for mut file in &self.0 {
            let _ = file.write_all(line.as_bytes());
        }
    }
}

impl rustls::KeyLog for KeyLog {
    fn log(&self, label: &str, client_random: &[u8], secret: &[u8]) {
        let hex = |bytes: &[u8]| -> String { bytes.iter().map(|b| format!("{b:02x}")).collect() };
        self.append(&format!("{label} {} {}", hex(client_random), hex(secret)));
    }
}
