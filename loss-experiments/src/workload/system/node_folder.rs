//! A node's own folder and its logs: `nodes/r0/` and `nodes/r0.log` in the run's folder.

use std::{
    env,
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom, Write},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use itertools::Itertools;
use profiles::network::Node;

use crate::{LabError, files, result::NODES};

const SCRATCH: &str = "scratch";
/// How much of a log an error quotes.
const TAIL_LINES: usize = 10;
const TAIL_BYTES: u64 = 3_000;
/// How much of a log comes back from a real host.
const MAX_UPLOAD_BYTES: u64 = 16 << 20;
/// Removes its argument when its standard input ends without a line. Its own output stays open, so
/// that ssh waits for it.
const GUARD: &str = r#"trap '' HUP INT TERM PIPE; read -r _ || rm -rf -- "$1" 2>/dev/null"#;

pub(super) struct NodeFolder {
    node: Node,
    /// The one above the node's own.
    parent: PathBuf,
    /// On a real host, where nothing is to be left however this process ends.
    guard: Option<Child>,
}

impl NodeFolder {
    pub fn in_run_folder(node: Node, run: &Path) -> Result<Self, LabError> {
        Self::create(node, run.join(NODES), None)
    }

    /// Beside the lab's program, since /tmp may be in memory, where syncing costs nothing.
    pub fn on_real_host(node: Node, run_id: u64) -> Result<Self, LabError> {
        let parent = env::current_exe()?.with_file_name(format!("run-{run_id:x}-{node}"));
        let guard = Command::new("sh")
            .args(["-c", GUARD, "transport-lab-guard"])
            .arg(&parent)
            .stdin(Stdio::piped())
            .process_group(0)
            .spawn()?;
        Self::create(node, parent, Some(guard))
    }

    fn create(node: Node, parent: PathBuf, guard: Option<Child>) -> Result<Self, LabError> {
        let folder = Self {
            node,
            parent,
            guard,
        };
        for path in [folder.path(), folder.scratch()] {
            fs::create_dir_all(&path).map_err(|error| files::cannot_write(&path, &error))?;
        }
        Ok(folder)
    }

    pub fn path(&self) -> PathBuf {
        self.parent.join(self.node.to_string())
    }

    /// For what survives a restart, and not the run.
    pub fn scratch(&self) -> PathBuf {
        self.parent.join(SCRATCH).join(self.node.to_string())
    }

    /// Where a client writes its samples.
    pub fn samples(&self) -> PathBuf {
        self.parent.join(format!("{}.csv", self.node))
    }

    /// The log of the node's command.
    pub fn log(&self) -> Log {
        self.log_named(&self.node.to_string())
    }

    pub fn log_named(&self, name: &str) -> Log {
        Log(self.parent.join(format!("{name}.log")))
    }

    /// Leaves the folder on a real host for the node's next process.
    pub fn keep_for_restart(&mut self) -> io::Result<()> {
        match self.guard.as_mut().and_then(|guard| guard.stdin.as_mut()) {
            Some(guard) => writeln!(guard),
            None => Ok(()),
        }
    }

    /// The log, if the runner cannot read it where it is.
    pub fn log_to_upload(&self) -> Option<String> {
        self.guard.as_ref()?;
        self.log().last_bytes(MAX_UPLOAD_BYTES).ok()
    }
}

/// Once all nodes of the run in `run` have ended, however they did.
pub(crate) fn remove_scratch(run: &Path) {
    // What cannot be removed only takes room.
    let _ = fs::remove_dir_all(run.join(NODES).join(SCRATCH));
}

pub(super) struct Log(PathBuf);

impl Log {
    /// For appending, since a node that has restarted goes on with it.
    pub fn open(&self) -> Result<File, LabError> {
        let file = File::options().append(true).create(true).open(&self.0);
        file.map_err(|error| files::cannot_write(&self.0, &error))
    }

    /// Its last lines, as the rest of a sentence about it. `None` if there is no such log.
    pub fn tail(&self) -> Option<String> {
        let text = self.last_bytes(TAIL_BYTES).ok()?;
        let lines = Vec::from_iter(text.lines().filter(|line| !line.trim().is_empty()));
        if lines.is_empty() {
            return Some("is empty".to_owned());
        }
        // A terminal would act on the program's control characters.
        let mut last = lines[lines.len().saturating_sub(TAIL_LINES)..]
            .iter()
            .map(|line| line.replace(char::is_control, " "));
        Some(format!("ends:\n    {}", last.join("\n    ")))
    }

    fn last_bytes(&self, count: u64) -> io::Result<String> {
        let mut file = File::open(&self.0)?;
        let length = file.metadata()?.len();
        file.seek(SeekFrom::Start(length.saturating_sub(count)))?;
        let mut bytes = Vec::new();
        file.take(count).read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}
