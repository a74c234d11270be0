//! SCTP: one association for each pair of peers, with a stream for each lane, and one SCTP message
//! for each message. With TLS, the SCTP messages carry its records instead, as in RFC 3436.
//!
//! There are two stacks. usrsctp runs in this process, in UDP as in RFC 6951. Linux's runs on IP.

mod association;
mod channel;
pub(crate) mod kernel;
mod settings;
mod status;
mod stream;
pub(crate) mod usrsctp;

pub use usrsctp::{SCTP_PORT, Sctp};
