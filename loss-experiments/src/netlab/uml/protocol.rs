//! What the host and its guest say to each other. The job goes in a file. The guest answers in JSON
//! lines on one terminal, and a line on another interrupts it.

use std::{ffi::OsString, io, path::PathBuf, sync::atomic::AtomicBool, time::Duration};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    LabError,
    netlab::runner::{Halt, Launcher},
};

/// The variable in init's environment that has the path of its [`Job`].
pub(super) const JOB_VARIABLE: &str = "TRANSPORT_LAB_JOB";
/// The virtual time from one [`Message::Tick`] to the next.
pub(super) const TICK: Duration = Duration::from_millis(100);

/// Work that can be done in a guest as well as here.
pub(crate) trait Task: Serialize + DeserializeOwned {
    const NAME: &str;
    /// The first one says that the set-up is over.
    type Event: Serialize + DeserializeOwned;
    type Output: Serialize + DeserializeOwned;

    fn run(
        self,
        launcher: &Launcher,
        interrupt: &AtomicBool,
        emit: &mut dyn FnMut(Self::Event),
    ) -> Result<Self::Output, Halt>;
}

type Run = fn(&str, &Launcher, &AtomicBool, &dyn Fn(Value)) -> Result<Value, Halt>;

/// Runs one kind of task in a guest, which learns its task at run time.
pub(crate) struct TaskFactory {
    pub(super) name: &'static str,
    pub(super) run: Run,
}

impl TaskFactory {
    pub const fn of<T: Task>() -> Self {
        Self {
            name: T::NAME,
            run: |task, launcher, interrupt, emit| {
                let task: T = serde_json::from_str(task).map_err(io::Error::from)?;
                let output = task.run(launcher, interrupt, &mut |event| {
                    emit(serde_json::to_value(event).expect("events are plain data"));
                })?;
                Ok(serde_json::to_value(output).map_err(io::Error::from)?)
            },
        }
    }
}

/// A task, and the surroundings that it would have on the host. Paths need not be UTF-8.
#[derive(Serialize, Deserialize)]
pub(super) struct Job {
    pub name: String,
    /// In JSON.
    pub task: String,
    pub user: User,
    pub environment: Vec<(OsString, OsString)>,
    pub current_dir: OsString,
    /// Canonical paths of files and folders.
    pub writable: Vec<OsString>,
    pub program: OsString,
    pub arguments: Vec<OsString>,
}

impl Job {
    pub fn launcher(&self) -> Launcher {
        Launcher::new(PathBuf::from(&self.program), &self.arguments)
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct User {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

/// From the guest.
#[derive(Serialize, Deserialize)]
pub(super) enum Message {
    /// It has read its job, and can be interrupted. With the kernel's release.
    Booted(String),
    Tick,
    /// What its processes wrote, in Base64.
    Stdout(String),
    Stderr(String),
    Event(Value),
    Done(Value),
    Interrupted,
    Failed(LabError),
}
