//! Carries out one run on the backend that it names.

use std::{sync::atomic::AtomicBool, time::Duration};

use super::{
    guest_run,
    record::Record,
    recorded::with_recordings,
    role::{RoleSpec, Roles},
    runner::{self, Launcher},
    sim,
    spec::Backend,
};
use crate::LabError;

/// Carries out the spec in `record` with `roles`, one for each host from 0 on. Setting `interrupt`
/// ends the run early. `on_progress` is given the time since warm-up began, and the record so far.
///
/// An error means that nothing ran. Once the nodes are up, whatever happens is in the record.
pub(crate) fn run<S: RoleSpec>(
    record: &mut Record,
    roles: &[S],
    launcher: &Launcher,
    interrupt: &AtomicBool,
    on_progress: &mut dyn FnMut(Duration, &mut Record),
) -> Result<(), LabError> {
    let names = roles.first().map(S::message_names).unwrap_or_default();
    match record.spec.backend {
        Backend::Sim => with_recordings(record, names, |record, recordings| {
            sim::run(record, roles, recordings, interrupt, on_progress)
        }),
        Backend::Virtual => unreachable!("resolving the settings has chosen sim or uml"),
        Backend::Uml => {
            let roles = Roles::of(roles)?;
            guest_run::run(record, roles, names, launcher, interrupt, on_progress)
        }
        Backend::Auto | Backend::Netem | Backend::Switch | Backend::Loopback | Backend::Hosts => {
            let roles = Roles::of(roles)?;
            with_recordings(record, names, |record, recordings| {
                runner::run(record, &roles, recordings, launcher, interrupt, on_progress)
            })
        }
    }
}
