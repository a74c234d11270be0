//! Reliable point-to-point message channels within a fixed group of peers.
//!
//! Each peer binds a [`Socket`], learns the others' addresses, and joins the group, which gives
//! it a [`Transport`]. A transport works while it is polled, on a tokio runtime.
//!
//! ```
//! use transports::{Config, Event, PeerId, Protocol, Socket};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let bind = || Socket::bind(Protocol::Sctp, ([127, 0, 0, 1], 0).into());
//! let (first, second) = (bind()?, bind()?);
//! let group = [(PeerId(0), first.address()), (PeerId(1), second.address())];
//! let mut first = first.join(Config::new(PeerId(0), group))?;
//! let mut second = second.join(Config::new(PeerId(1), group))?;
//!
//! first.send(PeerId(1), "hello".into())?;
//! tokio::spawn(async move { while first.recv().await.is_ok() {} });
//!
//! assert_eq!(second.recv().await?, Event::LinkUp(PeerId(0)));
//! let hello = Event::Message { from: PeerId(0), message: "hello".into() };
//! assert_eq!(second.recv().await?, hello);
//! # Ok(())
//! # }
//! ```
//!
//! The Cargo features `tls`, `quic`, `sctp`, `dtls` and `dpdk` are on by default. Without them, TCP
//! and RUDP need no C compiler or library, and the rest fails with [`SetupError::NotCompiled`].

// What the optional transports share is unused when they are left out.
#![cfg_attr(
    not(all(feature = "quic", feature = "sctp", feature = "dpdk")),
    allow(dead_code)
)]

mod clock;
mod config;
mod counters;
mod credentials;
pub mod datagram;
pub mod dpdk;
mod effective;
mod error;
mod factory;
mod framing;
#[cfg(all(feature = "sctp", feature = "dtls", feature = "dpdk"))]
#[doc(hidden)]
pub mod fuzzing;
mod lane;
pub mod link;
pub mod monitor;
mod output;
mod peer;
mod queue;
#[cfg(feature = "quic")]
pub mod quic;
pub mod rudp;
#[cfg(feature = "sctp")]
pub mod sctp;
#[cfg(feature = "tls")]
pub mod security;
mod socket;
mod sockopt;
mod stack;
pub mod tcp;
mod totals;
mod transport;

pub use clock::{Clock, Timer};
pub use config::Config;
pub use counters::Counters;
pub use credentials::Credentials;
pub use effective::{Effective, Setting, SocketBuffer};
pub use error::{SendError, SetupError};
pub use factory::datagram_protocol;
pub use lane::{Lane, Lanes, max_unreliable_bytes};
pub use peer::PeerId;
pub use profiles::Protocol;
pub use socket::Socket;
pub use stack::{Io, Stack};
pub use transport::{Event, MAX_MESSAGE_BYTES, Tap, Transport};
