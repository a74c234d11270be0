//! The `uml` backend: User-Mode Linux, whose clock skips every wait and in which computing takes no
//! time. The guest's init is this program, which carries out one [`Task`] on netem or the switch.

mod guest;
mod init;
pub mod kernel;
mod process;
mod protocol;
mod watchdog;

pub(crate) use guest::Guest;
pub(crate) use init::{is_init, serve};
pub(crate) use protocol::{Task, TaskFactory};
