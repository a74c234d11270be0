//! A run on the `uml` backend. The runner is in the guest, and passes on each report as it comes, so
//! the host has what was measured even if the guest dies.

use std::{
    ffi::OsString,
    fs::File,
    os::unix::fs::OpenOptionsExt,
    sync::atomic::AtomicBool,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use transports::Effective;

use super::{
    backend,
    control::{ProcessId, Report},
    record::{AbortReason, Record},
    recorded::with_recordings,
    role::Roles,
    runner::{self, Halt, Launcher},
    spec::{Backend, LabSpec},
    uml::{Guest, Task},
};
use crate::{LabError, Warnings, files};

#[derive(Serialize, Deserialize)]
pub(crate) struct GuestRun {
    spec: LabSpec,
    /// For the recordings.
    folder: OsString,
    roles: Roles,
    message_names: Vec<(u8, String)>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Event {
    /// Warm-up has begun, with these settings of the transport in force.
    Started(Option<Box<Effective>>),
    /// At this time since then.
    Reports(Duration, Vec<(ProcessId, Report)>),
}

impl Task for GuestRun {
    const NAME: &str = "run";
    type Event = Event;
    type Output = (Option<AbortReason>, Warnings);

    fn run(
        self,
        launcher: &Launcher,
        interrupt: &AtomicBool,
        emit: &mut dyn FnMut(Event),
    ) -> Result<Self::Output, Halt> {
        let mut record = Record::new(self.spec);
        record.spec.recordings.folder = self.folder.into();
        record.to_relay = Some(Vec::new());
        let mut has_started = false;
        let mut relay = |elapsed, record: &mut Record| {
            if !has_started {
                has_started = true;
                emit(Event::Started(record.effective.clone().map(Box::new)));
            }
            record.commits.clear();
            let reports = record.to_relay.replace(Vec::new()).unwrap_or_default();
            if !reports.is_empty() {
                emit(Event::Reports(elapsed, reports));
            }
        };
        with_recordings(&mut record, self.message_names, |record, recordings| {
            runner::run(
                record,
                &self.roles,
                recordings,
                launcher,
                interrupt,
                &mut relay,
            )
        })?;
        Ok((record.aborted, record.warnings))
    }
}

pub(super) fn run(
    record: &mut Record,
    roles: Roles,
    message_names: Vec<(u8, String)>,
    launcher: &Launcher,
    interrupt: &AtomicBool,
    on_progress: &mut dyn FnMut(Duration, &mut Record),
) -> Result<(), LabError> {
    let warnings = backend::settle(&mut record.spec, Backend::Uml)?;
    record.warnings.extend(warnings);
    let mut guest = Guest::new(&record.spec);
    let folder = record.spec.recordings.folder.clone();
    if !record.spec.recordings.kinds.is_empty() || record.spec.programs.is_some() {
        guest.writable.push(folder.clone());
    }
    if let Some(path) = &record.spec.transport.key_log {
        let created = File::options()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(path);
        created.map_err(|error| files::cannot_write(path, &error))?;
        guest.writable.push(path.clone());
    }
    let task = GuestRun {
        spec: guest.spec.clone(),
        folder: folder.into(),
        roles,
        message_names,
    };
    let outcome = guest.run(&task, launcher, interrupt, &mut |event| match event {
        Event::Started(effective) => {
            record.started = Some(Instant::now());
            record.set_effective(effective.map(|it| *it));
        }
        Event::Reports(elapsed, reports) => {
            for (id, report) in reports {
                record.add(id, report);
            }
            on_progress(elapsed, record);
        }
    });
    record.guest = guest.facts;
    if outcome.is_err() && record.started.is_some() {
        for kind in &record.spec.recordings.kinds {
            let text = format!("{kind} was lost with the guest, in whose memory it was");
            record.warnings.add(kind.incomplete(), text);
        }
    }
    match outcome {
        Ok((aborted, warnings)) => {
            record.aborted = aborted.or(record.aborted.take());
            record.warnings.extend(warnings);
        }
        Err(Halt::Interrupted) => record.abort(AbortReason::Interrupted),
        Err(Halt::Error(error)) if record.started.is_none() => return Err(error),
        Err(Halt::Error(error)) => record.abort(AbortReason::Failed(error.to_string())),
    }
    Ok(())
}
