//! Session secrets in the NSS key log format.

use std::{
    fmt::Write as _,
    fs::{File, Permissions},
    io::{self, Write},
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::Path,
};

#[derive(Debug)]
pub(super) struct KeyLog(File);

impl KeyLog {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::options()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(path)?;
        if file.metadata()?.is_file() {
            file.set_permissions(Permissions::from_mode(0o600))?;
        }
        Ok(Self(file))
    }

    /// One write for each line, so that processes can share the file. A full disk must not break
    /// a handshake.
    pub fn append(&self, line: &str) {
        let _ = (&self.0).write_all(format!("{line}\n").as_bytes());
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
