//! The entry point of the processes that the lab starts.

use std::io::Write;

use crate::{
    LabError,
    bench::link::Measurement,
    netlab::{
        self, GuestRun,
        uml::{self, TaskFactory},
    },
    workload::{WORKLOADS, exec::Programs},
};

/// What a guest of the `uml` backend can be given to do.
const TASKS: &[TaskFactory] = &[
    TaskFactory::of::<GuestRun>(),
    TaskFactory::of::<Programs>(),
    TaskFactory::of::<Measurement>(),
];

/// Makes this process a node of a run. It takes its commands from standard input, and reports to
/// `output`. As the first process of a guest, it is that guest's runner instead.
pub fn serve_as_node(mut output: impl Write) -> Result<(), LabError> {
    if uml::is_init() {
        return uml::serve(TASKS);
    }
    netlab::serve(WORKLOADS, &mut output)
}
