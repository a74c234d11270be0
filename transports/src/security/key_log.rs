//! Session secrets in the NSS key log format.

use std::{
    fmt::Write as _,
    fs::File,
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::PathBuf,
};

#[derive(Debug)]
pub(super) struct KeyLog(Vec<File>);

impl KeyLog {
    /// `None` without `paths`.
    pub fn open(paths: &[PathBuf]) -> io::Result<Option<Self>> {
        let mut options = File::options();
        options.append(true).create(true).mode(0o600);
        let files = paths.iter().map(|path| options.open(path));
        let files = files.collect::<io::Result<Vec<_>>>()?;
        Ok((!files.is_empty()).then_some(Self(files)))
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
        let mut line = label.to_owned();
        for bytes in [client_random, secret] {
            line.push(' ');
            let _ = bytes.iter().try_for_each(|byte| write!(line, "{byte:02x}"));
        }
        self.append(&line);
    }
}
