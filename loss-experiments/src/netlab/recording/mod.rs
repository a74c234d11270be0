//! What a run keeps beside its result: a capture, a trace, and every request's latency.
//!
//! During the run its processes only spool these. The files are written afterwards, when that
//! costs the measurement nothing and all TLS secrets are known.

pub(crate) mod capture;
mod kind;
mod late_drops;
mod recorder;
mod recordings;
mod remote;
mod spool;
pub(crate) mod trace;

pub(crate) use kind::{Kind, RecordingSpec};
pub(crate) use recorder::{Recorder, Spools, nanos};
pub(crate) use recordings::Recordings;
pub(crate) use remote::{RemoteClock, RemoteSpool};
pub(crate) use spool::StopReason;
